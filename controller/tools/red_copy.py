"""The second copy, in which tests run without the work that they are to prove."""

import threading
from concurrent.futures import Future

from ...sandbox.checkout import Checkout
from ...sandbox.working_copy import WorkingCopy
from ..background import in_background


class RedCopy:
    """On a large repository a checkout takes seconds, so it is made ahead, while something else is waited for."""

    def __init__(self, copy: WorkingCopy) -> None:
        self._copy = copy
        self._coming: Future[str] | None = None
        self._wanted = threading.Event()

    def expect(self, tree: str) -> None:
        self._take_ready_tree()
        self._wanted.clear()
        second = self._copy.second_checkout()

        def check_out() -> str:
            second.force_to(tree)
            if not self._wanted.wait(1):
                second.refresh_index()
            return tree

        self._coming = in_background(check_out)

    def holding(self, tree: str) -> Checkout:
        """The copy with exactly `tree` in it, for one use."""
        second = self._copy.second_checkout()
        if self._take_ready_tree() != tree:
            second.force_to(tree)
        return second

    def _take_ready_tree(self) -> str:
        self._wanted.set()
        coming, self._coming = self._coming, None
        return coming.result() if coming and not coming.exception() else ""
