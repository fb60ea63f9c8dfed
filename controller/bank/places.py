"""Where a horizon's bank is kept: in the project's tree, or in private."""

from collections.abc import Mapping
from typing import Protocol

from ...receipts.receipt import Receipt
from ...sandbox.git import Git
from .loading import read_commit
from .memory_bank import Bank

Files = Mapping[str, bytes | None]


class BankPlace(Protocol):
    def read(self) -> Bank:
        """The bank that the horizon works from, as of its last commit."""

    def in_tree(self, edits: Files) -> Files:
        """Those of these edits that go into a commit."""

    def in_private(self, edits: Files) -> dict[str, str] | None:
        """The private bank after these edits, if there is one."""


class TreeBank:
    def __init__(self, git: Git, receipt: Receipt) -> None:
        self._git = git
        self._receipt = receipt
        self._read: dict[str, Bank] = {}

    def read(self) -> Bank:
        head = self._receipt.head
        if head not in self._read:
            self._read = {head: read_commit(self._git, head)}
        return self._read[head]

    def in_tree(self, edits: Files) -> Files:
        return edits

    def in_private(self, edits: Files) -> None:
        return None


class PrivateBank:
    def __init__(self, receipt: Receipt) -> None:
        self._receipt = receipt

    def read(self) -> Bank:
        return Bank({path: text.encode() for path, text in self._receipt.bank.items()})

    def in_tree(self, edits: Files) -> Files:
        return {}

    def in_private(self, edits: Files) -> dict[str, str]:
        return {path: data.decode() for path, data in self.read().with_files(edits).files.items()}
