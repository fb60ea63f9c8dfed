"""The real SDKs against a loopback server, through the model loop."""

import json
import threading
import time
from dataclasses import replace
from types import SimpleNamespace

import pytest

from support.project import WIRES
from support.server import chunk, frames
from support.story import call, turn
from tabilet.controller.model.loop import Brief, Loop, Task
from tabilet.controller.model.meter import Meter
from tabilet.controller.model.toolbox import Toolbox
from tabilet.controller.providers.prices import find_price
from tabilet.controller.providers.provider import Provider
from tabilet.controller.providers.settings import Settings, read_settings
from tabilet.controller.providers.wire import Request
from tabilet.controller.tools.tool import Tool
from tabilet.controller.tools.writing import Run
from tabilet.errors import Stop
from tabilet.receipts.ids import ConversationId
from tabilet.receipts.journal import Journal
from tabilet.receipts.plan import Limits
from tabilet.receipts.settings import Saved
from tabilet.receipts.usage import Tokens, Usage

RUN, DONE = turn(call("run", command="a")), turn(call("finish", command="end"))


class Talk:
    def __init__(self, project, monkeypatch):
        self.project, self.monkeypatch, self.ran, self.usage = project, monkeypatch, [], Usage()

        self.cancel = threading.Event()

    def __call__(self, replies, wire="chat", **variables):
        self.model = self.project.serve({"plan": replies}, wire)
        for name, value in (self.project.env | variables).items():
            self.monkeypatch.setenv(name, str(value))
        settings = read_settings({}, Saved())
        self.journal = Journal(self.project.home / "journal.jsonl", self.usage)
        meter = Meter(Limits(), self.journal, time.time())
        loop = Loop(Provider(settings), self.journal, meter, self.cancel, lambda: None)
        run = Tool("run", Run, lambda arguments: self.ran.append(arguments.command) or arguments.command * 2)
        toolbox = Toolbox([run], [replace(run, name="finish", handler=lambda arguments: arguments.command)])
        return loop.converse(
            Task(ConversationId(role="plan"), toolbox, lambda: Brief("Shared.", "Common.", "The task."))
        )

    def replayed(self):
        """The model's first reply, as it was sent back."""
        return [item for item in self.model.seen[-1].history if item.get("role") not in ("system", "user", "tool")]


@pytest.fixture
def talk(at_home, monkeypatch):
    return Talk(at_home, monkeypatch)


@pytest.mark.parametrize("wire", WIRES)
@pytest.mark.parametrize(
    "fault", [{"status": 429}, {"status": 529}, {"cut": True}, {"hang_after": 0}, {"hang_after": 2}], ids=str
)
def test_a_passing_fault_costs_one_attempt_and_runs_no_tool(talk, wire, fault):
    patience = (
        {"LLM_STALL_TIMEOUT" if fault["hang_after"] else "LLM_FIRST_EVENT_TIMEOUT": 2} if "hang_after" in fault else {}
    )
    assert talk([[turn(call("run", command="cut")) | fault, RUN], DONE], wire, **patience) == "end"
    assert (talk.ran, talk.usage.provider_attempts, len(talk.model.seen)) == (["a"], 3, 3)
    assert any("silent" in getattr(event, "text", "") for event in talk.journal.events) == bool(patience)


FATAL = [
    ({"status": 401}, 20, 1),
    ({"status": 429, "message": "insufficient_quota"}, 20, 1),
    ({"status": 503}, 20, 2),
    ({"stream": frames({"error": {"message": "overloaded"}})}, 20, 2),
    ({"stream": "data: {not json\n\n"}, 22, 2),
    ({"stream": "<html>A web page</html>"}, 22, 2),
    ({"stream": frames(chunk({"content": "no"}, "content_filter"))}, 22, 1),
]


@pytest.mark.parametrize(("reply", "code", "attempts"), FATAL)
def test_a_permanent_error_or_spent_retries_stop_with_their_own_code(talk, reply, code, attempts):
    with pytest.raises(Stop) as stopped:
        talk([reply], LLM_MAX_RETRIES=1)
    assert (stopped.value.code, talk.usage.provider_attempts) == (code, attempts)


def test_a_server_that_is_gone_is_unreachable(talk):
    gone = talk.project.serve({}).address
    with pytest.raises(Stop) as stopped:
        talk([], LLM_API_BASE=f"{gone}/v1", LLM_MAX_RETRIES=0)
    assert (stopped.value.code, talk.usage.reserved_tokens) == (21, 0)


def test_until_a_provider_has_answered_its_delay_is_obeyed_within_a_bound(talk, monkeypatch):
    waits = []
    monkeypatch.setattr(talk.cancel, "wait", waits.append)
    faults = [{"status": 429, "headers": {"Retry-After": value}} for value in ("7", "86400", "soon")]
    talk([[*faults, DONE]])
    assert waits[:2] == [7, 120]
    assert 1 <= waits[2] <= 2


def use(index, arguments):
    return [
        {
            "type": "content_block_start",
            "index": index,
            "content_block": {"type": "tool_use", "id": "u", "name": "run", "input": {}},
        },
        {"type": "content_block_delta", "index": index, "delta": {"partial_json": arguments}},
    ]


WHOLE_CALL = {"id": "u", "function": {"name": "run", "arguments": '{"command": "cut"}'}}
CUT_OFF = {
    "anthropic": [*use(0, '{"command": "cut"}'), {"type": "message_delta", "delta": {"stop_reason": "max_tokens"}}],
    "chat": [chunk({"tool_calls": [WHOLE_CALL]}, "length")],
    "responses": [
        {"type": "response.output_item.done", "item": {"type": "function_call", **WHOLE_CALL["function"]}},
        {"type": "response.incomplete", "response": {"incomplete_details": {"reason": "max_output_tokens"}}},
    ],
}


@pytest.mark.parametrize("wire", WIRES)
def test_a_reply_cut_at_the_token_limit_runs_no_tool(talk, wire):
    talk([[{"stream": frames(*CUT_OFF[wire])}, DONE]], wire)
    assert (talk.ran, "cut off" in talk.model.seen[1].latest) == ([], True)


def test_anthropic_replays_thinking_sets_breakpoints_and_sums_its_input(talk):
    usage = {"input_tokens": 5, "cache_read_input_tokens": 70, "cache_creation_input_tokens": 25, "output_tokens": 1}
    thinking, redacted = (
        {"type": "thinking", "thinking": "", "signature": ""},
        {"type": "redacted_thinking", "data": "x"},
    )
    stream = frames(
        {"type": "message_start", "message": {"usage": usage}},
        {"type": "content_block_start", "index": 0, "content_block": thinking},
        {"type": "content_block_delta", "index": 0, "delta": {"signature": "sig"}},
        {"type": "content_block_start", "index": 1, "content_block": redacted},
        *use(2, '{"command": "a"}'),
        {
            "type": "message_delta",
            "delta": {"stop_reason": "tool_use"},
            "usage": {"output_tokens": 9, "input_tokens": None},
        },
    )
    talk([{"stream": stream}, DONE], "anthropic", LLM_PROMPT_CACHE_TTL="1h", ANTHROPIC_CUSTOM_HEADERS="x-private: 1")
    call_block = {"type": "tool_use", "id": "u", "name": "run", "input": {"command": "a"}}
    assert talk.replayed()[0]["content"] == [thinking | {"signature": "sig"}, redacted, call_block]
    assert talk.usage.tokens == Tokens(input=200, cached=70, cache_write=25, output=19)
    last = talk.model.seen[-1]
    assert (last.path, last.raw.count(b'"cache_control":{"type":"ephemeral","ttl":"1h"}')) == ("/v1/messages", 4)
    assert not {"temperature", "tool_choice", "x-private"} & {*last.body, *last.headers}


def test_responses_replays_reasoning_and_stores_nothing(talk):
    items = [
        {"type": "reasoning", "id": "r", "summary": [], "encrypted_content": "sealed"},
        {"type": "function_call", "call_id": "c", "name": "run", "arguments": '{"command":"a"}', "phase": "x"},
    ]
    done = [{"type": "response.output_item.done", "item": item} for item in items]
    talk(
        [{"stream": frames(*done, {"type": "response.completed", "response": {}})}, DONE],
        "responses",
        OPENAI_ORG_ID="org-1",
    )
    first, last = talk.model.seen
    assert (talk.replayed()[:2], last.body["store"]) == (items, False)
    assert first.body["prompt_cache_key"] == last.body["prompt_cache_key"]
    assert "openai-organization" not in last.headers


def piece(name=None, arguments=None, **more):
    return chunk({"tool_calls": [{"function": {"name": name, "arguments": arguments}, **more}]})


A, B = '{"command": "a"}', '{"command": "b"}'
QUIRKS = {
    "no index": [piece("run", A[:4], id="1"), piece(None, A[4:]), piece("run", B, id="2")],
    "every index is zero": [piece("run", A, id="1", index=0), piece("run", B, id="2", index=0)],
    "no ids": [piece("run", A, index=0), piece("run", B, index=1)],
    "neither": [piece("run", A), piece("run", B)],
    "the same id": [piece("run", A, id="1", index=0), piece("run", B, id="1", index=1)],
    "id and name repeated": [
        piece("run", A[:4], id="1", index=0),
        piece("run", A[4:], id="1", index=0),
        piece("run", B, id="2"),
    ],
    "interleaved": [
        piece("run", A[:4], id="1", index=0),
        piece("run", B, id="2", index=1),
        piece(None, A[4:], index=0),
    ],
    "arguments as objects": [piece("run", json.loads(A), id="1"), piece("run", json.loads(B), id="2")],
}


@pytest.mark.parametrize("name", QUIRKS)
def test_compatible_servers_quirks_give_the_same_two_calls(talk, name):
    talk([{"stream": ": comment\n\n" + frames(*QUIRKS[name], chunk({}, "stop"))}, DONE | {"tokens": None}])
    sent = talk.model.seen[1].history
    ids = [made["id"] for made in sent[-3]["tool_calls"]]
    assert (talk.ran, len(set(ids)), [result["tool_call_id"] for result in sent[-2:]]) == (["a", "b"], 2, ids)
    assert talk.usage.tokens.shown()["input"] == "unknown"


def test_chat_returns_vendors_fields_and_survives_malformed_calls(talk):
    extra = {"google": {"thought_signature": "sig"}}
    stream = frames(
        chunk({"reasoning_content": "", "reasoning_details": [{"n": 1}]}),
        chunk({"reasoning_details": [{"n": 2}], "content": "half a pair: \ud83d"}),
        piece("run", '{"command": ', id="1", extra_content=extra),
        piece("run", '{"command": 5}', id="2"),
        piece("dance", "", id="3"),
        chunk({}, "tool_calls"),
    )
    talk([{"stream": stream}, DONE])
    (message,) = talk.replayed()
    assert (message["reasoning_content"], message["reasoning_details"]) == ("", [{"n": 1}, {"n": 2}])
    assert (message["tool_calls"][0]["extra_content"], message["tool_calls"][0]["function"]["arguments"]) == (
        extra,
        "{}",
    )
    assert (talk.ran, talk.model.seen[1].latest.count("Error:")) == ([], 3)


@pytest.mark.parametrize("wire", WIRES)
def test_each_request_extends_the_last_on_the_same_connection(talk, wire):
    talk([turn(call("run", command=str(n))) for n in range(3)] + [DONE], wire)
    for earlier, later in zip(talk.model.seen, talk.model.seen[1:], strict=False):
        assert later.raw.startswith(earlier.raw[: earlier.raw.rindex(b'],"stream"')])
    assert len({seen.port for seen in talk.model.seen}) == 1


@pytest.mark.parametrize("told", [False, True], ids=["before it is full", "when the provider says so"])
def test_a_full_context_starts_anew_from_the_task_and_a_summary(talk, told):
    first = [turn(call("run", command="x" * 9000), text="Halfway there."), DONE]
    talk([first, {"status": 400, "message": "prompt is too long"}], MAX_HISTORY_CHARS=10**6 if told else 20_000)
    brief = talk.model.seen[-1].brief
    assert all(part in brief for part in ("Conversation: plan\n\nThe task.", "Halfway there."))
    assert (len(brief) < 2000, len(talk.model.seen)) == (True, 2 + told)


def test_starting_anew_is_bounded(talk):
    with pytest.raises(Stop, match="outgrown its context"):
        talk([turn(call("run", command="x" * 9000))], MAX_HISTORY_CHARS=20_000)
    assert len(talk.ran) == 6


def test_a_flag_beats_a_variable_beats_saved_settings(at_home, monkeypatch):
    saved = Saved(provider="anthropic", model="saved", key_variable="MINE", api_base="http://127.0.0.1:1/v1")
    for name, value in {"MINE": "own-key", "OPENAI_BASE_URL": "http://127.0.0.1:2/v1", "OPENAI_MODEL": "other"}.items():
        monkeypatch.setenv(name, value)
    settings = read_settings({}, saved)
    assert (settings.model, settings.base, settings.api_key.get_secret_value()) == ("saved", saved.api_base, "own-key")
    switched = read_settings({"provider": "openai"}, saved)
    assert (switched.model, switched.wire, switched.api_key.get_secret_value()) == ("other", "chat", "")
    monkeypatch.setenv("LLM_MODEL", "variable")
    assert [read_settings(flags, saved).model for flags in ({}, {"model": "flag"})] == ["variable", "flag"]
    with pytest.raises(Stop, match="no API key"):
        read_settings({"provider": "anthropic"}, Saved())
    monkeypatch.setenv("LLM_MAX_TOKENS", "many")
    with pytest.raises(Stop, match="LLM_MAX_TOKENS is 'many'"):
        read_settings({}, saved)


def test_prices_come_from_the_user_or_the_list():
    tokens = Tokens(input=1_000_000, cached=400_000, output=100_000)
    assert find_price(Settings(price_input=2, price_output=10, price_cached=0.5))(tokens) == pytest.approx(2.4)
    assert find_price(Settings(model="gpt-4o"))(tokens) == pytest.approx(3.0)
    with pytest.raises(Stop, match="cannot be measured"):
        find_price(Settings(model="gpt-4o", api_base="http://127.0.0.1:1/v1"))


@pytest.mark.parametrize("hang_up", [True, False])
def test_a_whole_chat_reply_stands_whatever_the_connection_does_next(talk, hang_up):
    assert talk([RUN | {"headers": {"Content-Length": 10**6}, "hang_up": hang_up}, DONE], LLM_STALL_TIMEOUT=5) == "end"
    assert talk.usage.provider_attempts == 2


def test_a_web_page_in_place_of_a_stream_points_to_the_address(talk):
    with pytest.raises(Stop, match="answered with a web page") as stopped:
        talk([{"stream": "<html>", "headers": {"Content-Type": "text/html"}}], LLM_MAX_RETRIES=0)
    assert "--api-base" in stopped.value.fix


def test_a_query_in_the_api_base_stays_a_query(at_home):
    model = at_home.serve({"k": [DONE]})
    wire = Provider(Settings(model="m", api_base=f"{model.address}/v1?api-version=preview")).ready_wire()
    wire.ask(Request("k", 0, "", [], wire.user("Conversation: k"), 10, ""), lambda: None)
    assert model.seen[0].path == "/v1/chat/completions?api-version=preview"


def test_a_client_that_cannot_be_set_up_names_the_variables(talk):
    with pytest.raises(Stop, match="cannot be set up") as stopped:
        talk([DONE], SSL_CERT_FILE="/absent.pem")
    assert "SSL_CERT_FILE" in stopped.value.fix


LIMITED = {
    "type": "response.failed",
    "response": {"error": {"code": "rate_limit_exceeded", "message": "Please try again in 1m20.5s."}},
}


def test_an_outage_is_waited_out_for_nothing_once_the_provider_has_answered(talk, monkeypatch):
    waits = []
    monkeypatch.setattr(talk.cancel, "wait", waits.append)
    outage = [{"status": 503, "headers": {"Retry-After": ""}}] * 12
    assert talk([RUN, [*outage, {"stream": frames(LIMITED)}, DONE]], "responses") == "end"
    assert (waits[0] < 1 < 60 <= waits[11] <= 120, waits[12], talk.usage.reserved_tokens) == (True, 80.5, 0)


@pytest.mark.parametrize(
    ("fault", "variables"),
    [
        ({"status": 503}, {"LLM_MAX_RETRIES": 0}),
        ({"status": 401}, {}),
        ({"stream": frames({"error": {"type": "billing_error"}})}, {}),
        ({"stream": frames({"error": {"code": "cyber_policy"}})}, {}),
    ],
)
def test_what_waiting_cannot_fix_fails_at_once(talk, fault, variables):
    with pytest.raises(Stop):
        talk([RUN, fault], **variables)
    assert talk.usage.provider_attempts == 2


def test_a_stream_that_pings_is_not_stalled(talk):
    assert talk([DONE | {"pings": 8}], "anthropic", LLM_FIRST_EVENT_TIMEOUT=1.5, LLM_STALL_TIMEOUT=1.5) == "end"
    assert talk.usage.provider_attempts == 1


def test_the_reply_limit_fits_the_model_grows_after_a_cut_and_shrinks_when_refused(talk):
    refused = {"status": 400, "message": "max_tokens: 128000 > 70000, which is the maximum allowed"}
    talk([[{"stream": frames(*CUT_OFF["anthropic"])}, refused, DONE]], "anthropic", LLM_MODEL="claude-opus-5")
    assert [seen.body["max_tokens"] for seen in talk.model.seen] == [64_000, 128_000, 70_000]


@pytest.mark.parametrize(
    ("wire", "variables", "sent"),
    [
        ("anthropic", {"LLM_MODEL": "claude-opus-5", "LLM_EFFORT": "high"}, '"output_config":{"effort":"high"},"thinking":{"type":"adaptive"}'),
        ("anthropic", {"LLM_SPEED": "fast"}, '"speed":"fast"'),
        ("anthropic", {"LLM_MODEL": "us.anthropic.claude-x"}, 'The task.","cache_control":{"type":"ephemeral"}}]}],"stream":true,"max_tokens":64000}'),
        ("responses", {"LLM_EFFORT": "low", "LLM_EXTRA_BODY": '{"reasoning": {"summary": "auto"}}'}, '"reasoning":{"effort":"low","summary":"auto"}'),
        ("responses", {"LLM_MODEL": "gpt-5.6"}, '"input_text","text":"Shared.","prompt_cache_breakpoint":{"mode":"explicit"}'),
        ("chat", {"LLM_MODEL": "gpt-5", "LLM_EFFORT": "low"}, '"max_completion_tokens":32000,"reasoning_effort":"low"'),
        ("chat", {"LLM_MODEL": "anthropic/claude-opus-5"}, '"text":"Shared.","cache_control":{"type":"ephemeral"}'),
    ],
)  # fmt: skip
def test_each_vendor_gets_its_own_fields(talk, wire, variables, sent):
    talk([DONE], wire, LLM_EXTRA_HEADERS='{"X-Team": "blue"}', **variables)
    assert (sent in talk.model.seen[0].raw.decode(), talk.model.seen[0].headers["x-team"]) == (True, "blue")


@pytest.mark.parametrize("host", ["eu.api.openai.com", "mine.openai.azure.com"])
def test_regional_hosts_and_azure_get_the_newer_reply_limit(host):
    assert (
        Settings(api_base=f"https://{host}/v1", model="my-deployment").habits.reply_limit_field
        == "max_completion_tokens"
    )


def test_what_groq_openrouter_and_gemini_stream_is_taken_as_they_mean_it(talk):
    details = [
        chunk({"reasoning_details": [{"type": "reasoning.text", "index": 0} | part]})
        for part in ({"text": "a"}, {"text": "b"}, {"signature": "s"})
    ]
    usage = {"usage": {"prompt_tokens": 10, "completion_tokens": 1, "total_tokens": 50}}
    stream = frames(*details, chunk({"channel": "analysis", "tool_calls": [WHOLE_CALL]}, "tool_calls") | usage)
    talk([[{"status": 400, "message": "tool_use_failed"}, {"stream": stream}], DONE])
    (sent_back,) = talk.replayed()
    assert sent_back["reasoning_details"] == [{"type": "reasoning.text", "index": 0, "text": "ab", "signature": "s"}]
    assert ("channel" in sent_back, talk.usage.tokens.output) == (False, 40 + 10)


def test_mistral_never_gets_a_user_message_straight_after_a_tools(talk):
    talk([RUN, RUN, RUN, DONE, DONE], LLM_MODEL="devstral-latest")
    assert [item["role"] for item in talk.model.seen[-1].history[-3:]] == ["tool", "assistant", "user"]


def test_listed_prices_know_the_hour_long_cache_and_never_guess_fast_mode():
    def price(**more):
        return find_price(Settings(provider="anthropic", model="claude-sonnet-4-5", **more))(
            Tokens(input=1000, cache_write=1000, output=0)
        )

    assert price(prompt_cache_ttl="1h") == pytest.approx(price() * 2 / 1.25)
    with pytest.raises(Stop, match="no price is known"):
        price(speed="fast")


def test_vertex_is_asked_through_its_own_client(talk, monkeypatch):
    google = pytest.importorskip("google.auth")
    monkeypatch.setattr(
        google, "default", lambda **_: (SimpleNamespace(token="cloud", expired=False, refresh=lambda _: None), "mine")
    )
    cloud = {"LLM_PROVIDER": "vertex", "CLOUD_ML_REGION": "global", "ANTHROPIC_VERTEX_PROJECT_ID": "mine"}
    assert talk([DONE], "anthropic", **cloud) == "end"
    (seen,) = talk.model.seen
    assert (seen.path.endswith("/models/scripted:streamRawPredict"), seen.headers["authorization"]) == (
        True,
        "Bearer cloud",
    )


def test_bedrock_is_asked_through_its_own_client(talk):
    pytest.importorskip("botocore")
    cloud = {"LLM_PROVIDER": "bedrock", "AWS_REGION": "us-east-1", "AWS_BEARER_TOKEN_BEDROCK": "cloud"}
    assert talk([DONE], "anthropic", LLM_MODEL="us.anthropic.claude-x", **cloud) == "end"
    (seen,) = talk.model.seen
    assert ("cache_control" in seen.body, seen.headers["authorization"]) == (False, "Bearer cloud")
