"""Gives a reviewed milestone's closing summary, and nothing else, to the memory services that the user chose."""

import threading
from collections.abc import Sequence

from ...errors import Refusal
from ...receipts.events import Notice
from ...receipts.plan import ReferenceServer
from ..references import call_tool
from ..text import one_line
from .ledger import Ledger


def retain_summary(ledger: Ledger, milestone: str, servers: Sequence[ReferenceServer], cancel: threading.Event) -> None:
    own = [commit for commit in ledger.receipt.standing_commits if commit.milestone == milestone]
    # Under `do` there is no closing commit, and the rows' summaries stand for it.
    summaries = [commit for commit in own if commit.kind == "close"] or own
    text = one_line(" ".join(f"{commit.subject}: {''.join(commit.body[:1])}" for commit in summaries), 2000)
    for server in (server for server in servers if server.retain_tool and text and not ledger.receipt.arm_ref):
        try:
            call_tool(server, server.retain_tool, {"content": text}, cancel)
            ledger.record(Notice(text=f"Given to {server.name}: {text}"))
        except Refusal as refusal:
            ledger.record(Notice(text=f"The closing summary was not retained. {refusal.text}"))
