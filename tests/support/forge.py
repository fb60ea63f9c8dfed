"""A stand-in for GitHub Enterprise on loopback. It gives one item on each page, so that paging is always tried."""

import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

TOKEN = "forge-token-0123456789"


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def _answer(self):
        forge, address = self.server, urlsplit(self.path)
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length") or 0)) or "null")
        forge.seen.append((self.command, self.path, body, self.headers.get("Authorization")))
        found = forge.answer(self.command, address.path.removeprefix("/api/v3").removeprefix("/repos/team/app"), body)
        page = int(parse_qs(address.query).get("page", [0])[0])
        if page and isinstance(found, dict):
            found = {name: listed[page - 1 : page] for name, listed in found.items()}
        elif page:
            found = found[page - 1 : page]
        data = (found if isinstance(found, str) else json.dumps(found)).encode()
        self.send_response(404 if found is None else 200)
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    do_GET = do_POST = do_PUT = do_PATCH = _answer


class Forge(ThreadingHTTPServer):
    def __init__(self, tip_of):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.address = f"http://127.0.0.1:{self.server_port}/team/app"
        self.workflows = []
        self.seen, self.pulls, self.runs, self.required, self._tip_of = [], [], {}, [], tip_of
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def report(self, commit, **conclusions):
        self.runs[commit] = [{"id": 7, "name": name, "conclusion": found} for name, found in conclusions.items()]

    def answer(self, method, path, body):
        if (method, path) == ("POST", "/pulls"):
            head = {"ref": body["head"], "repo": {"full_name": "team/app"}}
            self.pulls.append(body | {"number": 2, "html_url": f"{self.address}/pull/2", "state": "open", "head": head})
        elif method in ("PATCH", "PUT"):
            self.pulls[0] |= body if method == "PATCH" else {"merged": body["sha"], "state": "closed"}
        for pull in self.pulls:
            pull["head"]["sha"] = self._tip_of(pull["head"]["ref"])
        answers = {
            "/meta": {"verifiable_password_authentication": True},
            "": {"allow_merge_commit": True},
            "/pulls": self.pulls[-1] if method == "POST" else self.pulls,
            "/pulls/2(/merge)?": self.pulls and self.pulls[0],
            r"/issues/\d": {"title": "One is missing", "body": "Please name it."},
            r"/issues/\d/comments": [{"body": "First page."}, {"body": "Second page."}],
            r"/pulls/2/(reviews|comments)|/commits/\w+/statuses": [],
            r"/commits/\w+/check-runs": {"check_runs": self.runs.get(path.split("/")[-2:][0], [])},
            "/actions/runs": {"workflow_runs": self.workflows},
            "/actions/jobs/7/logs": "The linter wants a comment.",
            "/branches/main": {"protection": {"required_status_checks": {"contexts": self.required}}},
        }
        return next((found for pattern, found in answers.items() if re.fullmatch(pattern, path)), None)

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
