"""A loopback model server that speaks the three wire formats, so that tests use the real SDKs."""

import base64
import io
import json
import re
import struct
import tarfile
import threading
import time
import zlib
from collections import Counter
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def strings(value):
    if isinstance(value, dict):
        value = [value.get(name) for name in ("content", "text", "output")]
    if isinstance(value, list):
        return "\n".join(filter(None, map(strings, value)))
    return value or ""


@dataclass
class Seen:
    path: str
    headers: dict
    raw: bytes
    port: int
    arrived: float
    replied: float = 0.0
    body: dict = field(init=False)

    def __post_init__(self):
        self.body = json.loads(self.raw)
        self.history = self.body.get("messages") or self.body.get("input") or []
        spoke = [
            item.get("role") == "assistant" or item.get("type") in ("function_call", "reasoning")
            for item in self.history
        ]
        self.turn = sum(now and not before for before, now in zip([False, *spoke], spoke, strict=False))
        self.brief = strings(next((item for item in self.history if item.get("role") == "user"), ""))
        self.key = (re.findall(r"^Conversation: (.*)$", self.brief, re.MULTILINE) or [""])[0]
        self.latest = strings(self.history[len(spoke) - spoke[::-1].index(True) :] if any(spoke) else self.history)


def frames(*events):
    return "".join((f"event: {e['type']}\n" if "type" in e else "") + f"data: {json.dumps(e)}\n\n" for e in events)


def chunk(delta, finish=None):
    return {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}


def chat_events(text, calls, usage):
    yield chunk({"role": "assistant", "content": text})
    for index, (call_id, name, arguments) in enumerate(calls):
        yield chunk(
            {"tool_calls": [{"index": index, "id": call_id, "function": {"name": name, "arguments": arguments[:5]}}]}
        )
        yield chunk({"tool_calls": [{"index": index, "function": {"arguments": arguments[5:]}}]})
    counts = {"prompt_tokens": usage[0], "completion_tokens": usage[1]} if usage else None
    yield chunk({}, "tool_calls" if calls else "stop") | {"usage": counts}


def whole_completion(calls):
    made = [{"id": i, "type": "function", "function": {"name": name, "arguments": a}} for i, name, a in calls]
    choice = {"index": 0, "message": {"role": "assistant", "tool_calls": made}, "finish_reason": "tool_calls"}
    return {"choices": [choice], "usage": {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110}}


def anthropic_events(text, calls, usage):
    yield {"type": "message_start", "message": {"usage": {"input_tokens": usage[0], "output_tokens": 1}}}
    blocks = [({"type": "text", "text": ""}, {"type": "text_delta", "text": text})] * bool(text)
    for call_id, name, arguments in calls:
        blocks.append(({"type": "tool_use", "id": call_id, "name": name, "input": {}}, {"partial_json": arguments}))
    for index, (block, delta) in enumerate(blocks):
        yield {"type": "content_block_start", "index": index, "content_block": block}
        yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    ending = {"stop_reason": "tool_use" if calls else "end_turn"}
    yield {"type": "message_delta", "delta": ending, "usage": {"output_tokens": usage[1]}}


def responses_events(text, calls, usage):
    items = [{"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}]}] * bool(text)
    items += [{"type": "function_call", "call_id": i, "name": name, "arguments": a} for i, name, a in calls]
    yield {"type": "response.created", "response": {}}
    yield from ({"type": "response.output_item.done", "item": item} for item in items)
    counts = {"input_tokens": usage[0], "output_tokens": usage[1]}
    yield {"type": "response.completed", "response": {"output": items, "usage": counts}}


ENCODERS = {"completions": chat_events, "messages": anthropic_events, "responses": responses_events}


def bedrock_frame(event):
    names = {b":message-type": b"event", b":event-type": b"chunk"}
    headers = b"".join(
        bytes([len(name)]) + name + struct.pack(">BH", 7, len(value)) + value for name, value in names.items()
    )
    body = json.dumps({"bytes": base64.b64encode(json.dumps(event).encode()).decode()}).encode()
    frame = struct.pack(">II", 16 + len(headers) + len(body), len(headers))
    frame += struct.pack(">I", zlib.crc32(frame)) + headers + body
    return frame + struct.pack(">I", zlib.crc32(frame))


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def _send(self, status, text, headers):
        data = text if isinstance(text, bytes) else text.encode()
        head = "".join(f"{name}: {value}\r\n" for name, value in ({"Content-Length": len(data)} | headers).items())
        self.wfile.write(f"HTTP/1.1 {status} -\r\n{head}\r\n".encode() + data)

    def do_GET(self):
        media_type, data = self.server.pages.get(self.path.partition("?")[0], ("", None))
        self._send(404 if data is None else 200, data or b"", {"Content-Type": media_type})

    def do_POST(self):
        server, arrived = self.server, time.perf_counter()
        raw = self.rfile.read(int(self.headers["Content-Length"]))
        seen = Seen(self.path, {k.lower(): v for k, v in self.headers.items()}, raw, self.client_address[1], arrived)
        server.seen.append(seen)
        reply = server.reply_to(seen)
        if "status" in reply:
            error = json.dumps({"error": {"message": reply.get("message", "scripted")}})
            return self._send(
                reply["status"],
                error,
                {"Content-Type": "application/json", "Retry-After": "0"} | reply.get("headers", {}),
            )
        calls = [
            (f"c{seen.turn}x{n}", c["name"], json.dumps(c["arguments"])) for n, c in enumerate(reply.get("calls", []))
        ]
        wire = self.path.partition("?")[0].rpartition("/")[2]
        events = list(
            ENCODERS.get(wire, anthropic_events)(reply.get("text", ""), calls, reply.get("tokens", (100, 10)))
        )
        if wire == "invoke-with-response-stream":
            return self._send(
                200, b"".join(map(bedrock_frame, events)), {"Content-Type": "application/vnd.amazon.eventstream"}
            )
        if "hang_after" in reply:
            if reply["hang_after"]:
                self._send(200, frames(*events[: reply["hang_after"]]), {"Content-Length": 10**6})
            self.close_connection = True
            return server.closed.wait(60)
        time.sleep(server.delay)
        seen.replied = time.perf_counter()
        if not seen.body.get("stream"):  # as the benchmark's rival asks
            return self._send(200, json.dumps(whole_completion(calls)), {"Content-Type": "application/json"})
        stream = reply.get("stream") or frames(*events[: -1 if reply.get("cut") else None])
        done = "data: [DONE]\n\n" * (wire == "completions" and not reply.get("cut"))
        if pings := reply.get("pings", 0):
            ping = b'event: ping\ndata: {"type": "ping"}\n\n'
            self._send(200, "", {"Content-Length": len(ping) * pings + len(stream + done)})
            for _ in range(pings):
                self.wfile.write(ping)
                time.sleep(0.3)
            return self.wfile.write((stream + done).encode())
        self._send(200, stream + done, {"Content-Type": "text/event-stream"} | reply.get("headers", {}))
        self.close_connection |= reply.get("hang_up", False)
        return None


class Model(ThreadingHTTPServer):
    """Plays a script as the fake provider does. A reply may be a function, or a list with one for each attempt."""

    daemon_threads = True

    def __init__(self, script, delay=0.0):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.script, self.delay, self.pages = script, delay, {}
        self.seen, self._attempts, self.closed = [], Counter(), threading.Event()
        self.address = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def reply_to(self, seen):
        replies = self.script.get(seen.key) or next((r for k, r in self.script.items() if fnmatchcase(seen.key, k)), [])
        if seen.turn >= len(replies):
            return {"status": 400, "message": f"the script has no turn {seen.turn} for {seen.key}"}
        reply, attempt = replies[seen.turn], self._attempts[seen.key, seen.turn]
        self._attempts[seen.key, seen.turn] += 1
        reply = reply[min(attempt, len(reply) - 1)] if isinstance(reply, list) else reply
        return reply(seen) if callable(reply) else reply

    def asked(self, key):
        return [seen for seen in self.seen if seen.key == key]

    def handle_error(self, *_):
        """Clients are killed on purpose."""

    def close(self):
        self.closed.set()
        self.shutdown()
        self.server_close()


class _IndexHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        index = self.server
        version = {"name": index.package, "version": "1.0.0", "dist": {"tarball": f"{index.address}/package.tgz"}}
        listing = json.dumps({"name": index.package, "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": version}})
        body = index.archive() if self.path.endswith(".tgz") else listing.encode()
        self.send_response(200 if self.headers.get("Authorization") == f"Bearer {index.token}" else 401)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


class Index(ThreadingHTTPServer):
    """A private npm registry with one package, which has too many files to be copied for each check."""

    def __init__(self, package, token):
        super().__init__(("127.0.0.1", 0), _IndexHandler)
        self.package, self.token, self.address = package, token, f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def archive(self):
        files = {"package.json": json.dumps({"name": self.package, "version": "1.0.0"}), "index.js": ""}
        with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w:gz") as archive:
            for name, text in (files | {f"{number}.js": "" for number in range(200)}).items():
                entry = tarfile.TarInfo(f"package/{name}")
                entry.size = len(text)
                archive.addfile(entry, io.BytesIO(text.encode()))
        return buffer.getvalue()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
