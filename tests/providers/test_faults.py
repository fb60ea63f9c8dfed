"""What is retried, waited out, started anew or given up."""

import pytest

from support.project import WIRES
from support.server import chunk, frames
from support.story import call, turn
from support.talk import CUT_OFF, DONE, RUN
from tabilet.errors import Stop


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


@pytest.mark.parametrize("wire", WIRES)
def test_a_reply_cut_at_the_token_limit_runs_no_tool(talk, wire):
    talk([[{"stream": frames(*CUT_OFF[wire])}, DONE]], wire)
    assert (talk.ran, "cut off" in talk.model.seen[1].latest) == ([], True)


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


@pytest.mark.parametrize("hang_up", [True, False])
def test_a_whole_chat_reply_stands_whatever_the_connection_does_next(talk, hang_up):
    assert talk([RUN | {"headers": {"Content-Length": 10**6}, "hang_up": hang_up}, DONE], LLM_STALL_TIMEOUT=5) == "end"
    assert talk.usage.provider_attempts == 2


def test_a_web_page_in_place_of_a_stream_points_to_the_address(talk):
    with pytest.raises(Stop, match="answered with a web page") as stopped:
        talk([{"stream": "<html>", "headers": {"Content-Type": "text/html"}}], LLM_MAX_RETRIES=0)
    assert "--api-base" in stopped.value.fix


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
