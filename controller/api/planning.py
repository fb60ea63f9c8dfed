"""From a request to a proposal, and from its confirmation to a run."""

import os
from collections.abc import Collection, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Protocol, Self

from ...errors import Exit, Stop
from ...install.recipe import OUTDATED
from ...install.sandboxes import as_granted
from ...receipts.lock import launcher_lock
from ...receipts.plan import Check, ClaimTerms, Limits, Operation, Plan
from ...receipts.plan_file import PlanFile, text_digest
from ...receipts.receipt import Receipt
from ...receipts.record import encodable
from ...receipts.usage import Usage
from ..bank.loading import read_commit
from ..bank.memory_bank import Bank
from ..delivery.claims import Claims
from ..delivery.forge_documents import forge_document
from ..delivery.users_git import UsersGit
from ..evidence.lane import Terms
from ..limits import default_limits, parse_limit
from ..planning.documents import Document, load_document
from ..planning.planner import KEPT, Planner
from ..planning.preconditions import require_plannable
from ..planning.saved_checks import SavedChecks
from ..planning.validation import PlanningContext
from ..providers.prices import require_prices
from .launch import Launch, notify
from .options import Controls, LaunchOptions, PlanOptions
from .projects import Where, project_root, receipts_of
from .results import Outcome


class Interviewer(Protocol):
    """Asks a person for what the options leave open."""

    def image(self) -> str: ...

    def operation(self) -> Operation: ...

    def request(self, operation: Operation) -> str: ...

    def answer(self, question: str) -> str: ...


@dataclass(frozen=True)
class Proposed:
    """A plan that awaits approval, with what a person needs to judge it."""

    file: PlanFile
    usage: Usage
    # The bank as the plan leaves it.
    bank: Bank
    tracked: Sequence[str]
    # The plan's new bank files that Git is told to ignore.
    excluded: Sequence[str]
    saved_checks: Sequence[Check]
    default_limits: Limits
    chosen_limits: Mapping[str, float]

    @property
    def plan(self) -> Plan:
        return self.file.plan

    @property
    def digest(self) -> str:
        return self.file.digest

    def save(self, path: Where) -> None:
        Path(path).write_text(self.file.model_dump_json(indent=2) + "\n", encoding="utf-8")


class Planning:
    """One planning conversation. Inside `with` it holds the project's lock, so a proposal can run where it was made."""

    def __init__(
        self,
        project: Where,
        options: PlanOptions,
        launch: LaunchOptions | None = None,
        controls: Controls | None = None,
        interviewer: Interviewer | None = None,
        own_files: Collection[Path] = (),
    ) -> None:
        self._project = project_root(project)
        self._options = options
        self._launch_options = launch or LaunchOptions()
        self._controls = controls or Controls()
        self._interviewer = interviewer
        self._own_files = own_files
        self._stack = ExitStack()

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            stack.enter_context(launcher_lock(self._project))
            self._launch = stack.enter_context(Launch(self._project, self._launch_options, self._controls))
            self._prepare()
            stack.callback(self._saved_checks.keep_results)
            stack.callback(self._planner.close)
            self._launch.provider.ready_wire()
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def _prepare(self) -> None:
        launch, options = self._launch, self._options
        launch.check_ready([*self._own_files, *map(Path, options.context)], allow_dirty=options.allow_dirty)
        limits = {name: parse_limit(name, str(value)) for name, value in options.limits.items()}
        if "max_cost_usd" in limits:
            require_prices(launch.provider.settings)
        image_name = options.image or launch.saved.image or (self._interviewer.image() if self._interviewer else "")
        if not image_name:
            raise Stop(Exit.SETUP, "No image is chosen.", "Run `tabilet setup`, or pass `--image IMAGE`.")
        image = launch.engine.image(image_name)
        if not options.unattended and launch.environments.is_outdated(image):
            notify(self._controls, f"{OUTDATED} Run `tabilet image build`.")
        terms = as_granted(launch.engine, launch.saved.sandbox)
        workspace = launch.planning_workspace(image, options.shares, terms)
        base = workspace.objects.head()
        bank = read_commit(workspace.git, base)
        operation = self._operation(bank)
        if options.claim and operation == "do":
            raise Stop(
                Exit.USAGE, "`do` has no milestone that others could know.", "Use `tabilet chat` with `--claim`."
            )
        if options.claim:
            UsersGit(launch.repository).address(options.claim)
        require_plannable(launch.repository, base, bank, operation, options.milestone)
        shares, defaults = list(workspace.containers.layout.shares), default_limits()
        checker = launch.checker(
            workspace, Terms(tuple(shares)), int(limits.get("max_command_seconds", defaults.max_command_seconds))
        )
        tree = workspace.objects.tree_with_files(base, {})
        self._saved_checks = SavedChecks(checker, launch.saved.checks, tree, base)
        request, sources = self._request(operation)
        asked_for = forge_document(request, launch.repository)
        self._documents = _by_name([*([Document(*asked_for)] if asked_for else []), *map(self._document, sources)])
        self._documents |= options.notes
        for other in receipts_of(self._project):
            if isinstance(other, Receipt) and other.open and other.id != options.replaces:
                notify(
                    self._controls, f"Horizon {other.id[:8]} is still open ({other.state}); `tabilet status` shows it."
                )
        self._context = PlanningContext(
            workspace,
            bank,
            operation,
            request,
            image_name,
            shares,
            defaults,
            limits,
            options.milestone,
            launch.saved.checks,
            terms,
            (lambda _: "No package can be added here.")
            if options.unattended
            else partial(launch.environments.dependency_fault, image),
            launch.saved.references,
        )
        ask = self._interviewer.answer if self._interviewer else None
        self._planner = Planner(
            self._context, launch.provider, self._documents, self._saved_checks, self._controls.listeners, ask
        )

    def _document(self, source: str) -> Document:
        found = forge_document(source, self._launch.repository)
        return Document(*found) if found else load_document(source, self._controls.cancel)

    def _claim(self, plan: Plan) -> ClaimTerms | None:
        if not (remote := self._options.claim):
            return None
        claims, names = Claims(UsersGit(self._launch.repository), remote), [m.id for m in plan.proposal.milestones]
        return claims.terms(names, take_over=self._options.take_over, ours=self._options.replaces)

    def _operation(self, bank: Bank) -> Operation:
        options = self._options
        if options.operation or not bank.exists:
            return options.operation or "init"
        if options.request or options.context:
            return "propose"
        return self._interviewer.operation() if self._interviewer and not options.milestone else "next"

    def _request(self, operation: Operation) -> tuple[str, list[str]]:
        request, sources = self._options.request, list(self._options.context)
        while operation != "next" and not request.strip() and not sources:
            if not self._interviewer:
                raise Stop(
                    Exit.USAGE,
                    f"The operation {operation} needs a request.",
                    "Pass `--request TEXT` or `--context FILE`.",
                )
            request = self._interviewer.request(operation).strip()
            if operation == "reconcile" and os.path.isfile(request):
                return "", [request]
        return str(encodable(request)), sources

    def propose(self) -> Proposed:
        draft, context = self._planner.propose(), self._context
        draft.plan.claim = self._claim(draft.plan)
        draft.plan.references = self._launch.saved.references
        new_files = (
            []
            if draft.plan.keeps_bank_private
            else [path for path in draft.bank.files if path not in context.bank.files]
        )
        return Proposed(
            PlanFile.of(
                draft.plan, {text_digest(text): text for text in self._documents.values()}, self._planner.usage
            ),
            self._planner.usage,
            draft.bank,
            context.tracked,
            list(context.workspace.git.ignore_sources(new_files)),
            context.saved_checks,
            context.default_limits,
            context.chosen_limits,
        )

    def reject(self, feedback: str) -> None:
        """The next `propose` revises the plan."""
        self._planner.reject(feedback)

    def cancel(self) -> None:
        """Forget the interview. Otherwise the same request goes on with it."""
        self._planner.forget()

    def confirm(self, proposed: Proposed) -> Outcome:
        try:
            receipt = self._launch.approve(
                proposed.file, proposed.bank, self._context.workspace, replaces=self._options.replaces
            )
        except Stop as stop:
            stop.fix = f"Nothing was changed. {KEPT}" if stop.code == Exit.STALE and self._interviewer else stop.fix
            raise
        self._planner.forget()
        return self._launch.begin(receipt, self._context.workspace)


def _by_name(documents: Sequence[Document]) -> dict[str, str]:
    named: dict[str, str] = {}
    for number, document in enumerate(documents, 1):
        named[f"{document.name} ({number})" if document.name in named else document.name] = document.text
    return named


def plan(
    project: Where, options: PlanOptions, launch: LaunchOptions | None = None, controls: Controls | None = None
) -> Proposed:
    """Plan a horizon, asking nobody and writing nothing to the project."""
    with Planning(project, options, launch, controls) as planning:
        return planning.propose()
