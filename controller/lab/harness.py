"""The one harness of `compare` and `eval`: each arm attempts each task, and one budget covers them all."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self, TypeVar

from ...errors import Exit, bad_usage
from ...receipts.journal import journal_path, read_journal
from ...receipts.ledger import in_flight
from ...receipts.plan import Check
from ...receipts.receipt import Receipt
from ...receipts.settings import load_settings
from ...receipts.usage import Usage
from ...sandbox.git.gateway import Change
from ..agent.providers.prices import require_prices
from ..agent.providers.settings import VARIABLES, Settings, read_settings
from ..evidence.checker import Checker, Job
from ..limits import USER_ONLY
from ..operations.options import LaunchOptions

# These may hold a key, and an arm is stored and shown.
SECRET = ("api_key", "extra_headers")
# The provider settings in which one contestant differs from the others.
ArmSettings = Mapping[str, str]
AnyTask = TypeVar("AnyTask")


def parse_arm(text: str) -> dict[str, str]:
    pairs = [part.partition("=") for part in text.split(",")]
    settings = {name.strip().replace("-", "_"): value for name, _, value in pairs}
    known = [name for name in VARIABLES if name not in SECRET] + ["key_variable"]
    if not (settings.keys() <= set(known) and all(settings.values())) or "@" in settings.get("api_base", ""):
        cause = "--arm takes NAME=VALUE pairs with no key in them, such as model=M,effort=low."
        raise bad_usage(cause, f"The names are: {', '.join(known)}.")
    return settings


def label_of(arm: ArmSettings) -> str:
    return ",".join(f"{name}={value}" for name, value in arm.items())


def settings_of(arm: ArmSettings, launch: LaunchOptions, project: Path) -> Settings:
    return read_settings(replace(launch, overrides=arm).settings, load_settings(project))


def require_budget(
    arms: Sequence[ArmSettings], limits: Mapping[str, float], launch: LaunchOptions, project: Path
) -> None:
    """Before anything is spent."""
    if not any(name in limits for name in USER_ONLY):
        fix = "Pass `--limit max_total_tokens=N` or `--limit max_cost_usd=X`."
        raise bad_usage("This spends money several times over, so it needs a cap.", fix)
    for settings in (settings_of(arm, launch, project) for arm in arms):
        if "max_cost_usd" in limits:
            require_prices(settings)


@dataclass(frozen=True)
class ArmRun:
    """How one arm's horizon on one task ended."""

    exit: Exit
    reason: str
    usage: Usage
    seconds: float
    # True where it stopped by its own fault. Any other stop says nothing of the arm, and ends the whole trial.
    has_lost: bool = False
    # By checks that no model saw.
    is_solved: bool = False

    @classmethod
    def of(cls, receipt: Receipt) -> Self:
        if not (stopped := receipt.stopped):
            return cls(Exit.OK, "", receipt.usage, receipt.elapsed_seconds)
        own_limit = stopped.exit == Exit.CAP and stopped.limit not in USER_ONLY
        failed = stopped.exit in (Exit.GATES, Exit.REVIEW) and not in_flight(read_journal(journal_path(receipt.id))[0])
        has_lost = own_limit or failed or bool(stopped.waits_for)
        return cls(Exit(stopped.exit), stopped.reason, receipt.usage, receipt.elapsed_seconds, has_lost)


@dataclass
class Harness:
    limits: Mapping[str, float]
    spent: Usage = field(default_factory=Usage)
    # The attempt that ended the trial early, if one did.
    cut_by: ArmRun | None = None

    @property
    def limits_left(self) -> dict[str, float]:
        return {name: value - self.spent.against_caps().get(name, 0) for name, value in self.limits.items()}

    def run(
        self, tasks: Iterable[AnyTask], arms: int, attempt: Callable[[AnyTask, int], ArmRun]
    ) -> Iterator[tuple[AnyTask, list[ArmRun]]]:
        """Each task with its attempts, in the arms' order. One that not every arm could finish compares nothing."""
        for task in tasks:
            attempts = []
            for arm in range(arms):
                if any(self.limits_left.get(name, 1) <= 0 for name in USER_ONLY):
                    self.cut_by = ArmRun(Exit.CAP, "The cap is used up.", Usage(), 0)
                    return
                attempts.append(made := attempt(task, arm))
                self.spent = Usage(
                    reserved_tokens=self.spent.capped_tokens + made.usage.capped_tokens,
                    reserved_usd=self.spent.capped_usd + made.usage.capped_usd,
                )
                if made.exit and not made.has_lost:
                    self.cut_by = made
                    return
            yield task, attempts


def passing(checker: Checker, checks: Sequence[Check], commit: str, test_changes: Sequence[Change] = ()) -> set[str]:
    """The tests that pass on a commit, once these changes of another's are made to it."""
    tree = checker.source.tree_with_changes(commit, list(test_changes))
    return {test for check in checks for test in checker.wait(Job(check, tree, commit)).passed_ids}
