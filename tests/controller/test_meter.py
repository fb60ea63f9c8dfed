"""The budget under any order of parallel requests and failures, and the clock across a sleep."""

import tempfile
import threading
import time
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

from hypothesis import given
from hypothesis import strategies as st

from tabilet.controller.agent import meter as metering
from tabilet.controller.agent.providers.settings import Settings
from tabilet.errors import Stop
from tabilet.receipts.events import RequestFailed
from tabilet.receipts.journal import Journal
from tabilet.receipts.plan import ConversationId, Limits
from tabilet.receipts.usage import Tokens, Usage

# A dollar for each token, so that both caps count alike.
PROVIDER = SimpleNamespace(settings=Settings(), reply_tokens=8000, price=lambda tokens: float(tokens.total))
MOST_INPUT = 1000
STEPS = st.tuples(st.sampled_from(["send", "reply", "refuse", "lose"]), st.floats(0, 1), st.integers(0, 3))


@given(st.integers(1000, 40_000), st.sampled_from(["max_total_tokens", "max_cost_usd"]), st.lists(STEPS, max_size=30))
def test_no_order_of_requests_overspends_or_stops_with_room_left(cap, name, steps):
    flying, billed, impatient = [], 0, threading.Event()
    impatient.set()
    with tempfile.TemporaryDirectory() as folder, closing(Journal(Path(folder, "journal"), Usage())) as journal:
        journal.sync = lambda: None
        meter = metering.Meter(Limits(**{name: cap}), journal, time.time())
        for step, share, which in steps:
            if step == "send":
                try:
                    flying.append(meter.reserve(ConversationId(role="plan"), MOST_INPUT, PROVIDER, impatient))
                except metering.CapReached:
                    left = cap - journal.usage.capped_tokens
                    assert (flying, left < MOST_INPUT + metering.SHORTEST_USEFUL_REPLY) == ([], True)
                except Stop:  # it would have waited
                    assert flying
            elif flying:
                held = flying.pop(which % len(flying))
                used = Tokens(input=MOST_INPUT, output=int(held.max_tokens * share))
                billed += used.total if step != "refuse" else 0
                charge = meter.charge(held, used if step == "reply" else Tokens(), free=step == "refuse")
                journal.record(RequestFailed(reason=step, **charge))
                meter.release()
            assert billed <= cap


def test_time_asleep_is_not_counted(tmp_path, monkeypatch):
    with closing(Journal(tmp_path / "journal", Usage())) as journal:
        meter, now = metering.Meter(Limits(), journal, time.time()), time.time
        monkeypatch.setattr(metering.time, "time", lambda: now() + 30_000)
        assert (round(meter.seconds_left, -2), round(journal.usage.slept_seconds)) == (7200, 30_000)
