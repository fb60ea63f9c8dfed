"""What each API and vendor is sent, and how its habits are read."""

import json
from dataclasses import replace
from types import SimpleNamespace

import pytest

from support.project import WIRES
from support.server import chunk, frames
from support.story import call, turn
from support.talk import DONE, RUN, WHOLE_CALL, use
from tabilet.controller.agent.providers import vendors
from tabilet.controller.agent.providers.settings import Settings
from tabilet.controller.agent.providers.wire import reported_error
from tabilet.receipts.usage import Tokens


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


def test_azure_gets_the_key_in_its_own_header(talk, monkeypatch):
    monkeypatch.setattr(
        vendors, "VENDORS", [replace(vendor, host=".*") for vendor in vendors.VENDORS if "azure" in vendor.host]
    )
    talk([DONE], LLM_API_KEY="azure-key")
    assert talk.model.seen[0].headers["api-key"] == "azure-key"


def test_geminis_words_for_a_full_context_are_known():
    said = "The input token count (1200000) exceeds the maximum number of tokens allowed (1048576)."
    assert reported_error([{"error": {"message": said}}], 400).trouble == "context_full"
