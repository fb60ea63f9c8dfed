"""From a request to a proposal, and from its confirmation, now or later, to a run."""

import os
from collections.abc import Collection, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Protocol, Self

from ...errors import Exit, Refusal, Stop, bad_usage, not_ready, stale
from ...images.environments import saved_shares
from ...images.recipe import OUTDATED
from ...images.stacks.committed import last_commit
from ...receipts.lock import launcher_lock
from ...receipts.plan import Check, ClaimTerms, Limits, Operation, Plan, PlanFile, text_digest
from ...receipts.receipt import Receipt
from ...receipts.stored import NewerFormat, Unreadable, encodable
from ...receipts.usage import Usage
from ..agent.providers.prices import require_prices
from ..bank.memory_bank import Bank, read_commit
from ..delivery.claims import Claims
from ..delivery.forges import forge_document
from ..delivery.users_git import UsersGit
from ..evidence.check_copy import Terms
from ..limits import default_limits, parse_limit
from ..named_files import read_json
from ..planning.bank_basis import basis_of
from ..planning.basis import Outline, PlanningContext
from ..planning.documents import Document, load_document
from ..planning.planner import KEPT, Planner
from ..planning.validation import InvalidProposal, validate
from ..workspace import Workspace
from .options import Controls, LaunchOptions, PlanOptions
from .projects import Where, project_root, receipts_of
from .run import Outcome, new_receipt, require_fresh, start
from .wiring import Run, Setting, open_run

PLAN_BYTES = 128 << 20
PLAN_AGAIN = "Nothing was changed. Run `tabilet plan` again, and approve the digest that it prints."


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
    outline: Outline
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
        self._launch = launch or LaunchOptions()
        self._controls = controls or Controls()
        self._interviewer = interviewer
        self._own_files = own_files

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            stack.enter_context(launcher_lock(self._project))
            run = self._run = stack.enter_context(open_run(self._project, self._launch, self._controls))
            self._context = self._prepare(stack)
            ask = self._interviewer.answer if self._interviewer else None
            planner = Planner(self._context, run.provider, self._documents, run.controls.listeners, ask)
            self._planner = stack.enter_context(closing(planner))
            run.provider.ready_wire()
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def _prepare(self, stack: ExitStack) -> PlanningContext:
        """All that can refuse the start comes before anything is paid for."""
        run, options, repository = self._run, self._options, self._run.repository
        run.check_ready([*self._own_files, *map(Path, options.context)], allow_dirty=options.allow_dirty)
        limits = {name: parse_limit(name, str(value)) for name, value in options.limits.items()}
        if "max_cost_usd" in limits:
            require_prices(run.provider.settings)
        image_name, base = self._image_name(), repository.git.resolve("HEAD")
        image = run.engine.image(image_name)
        if not options.unattended and run.environments.is_outdated(image):
            run.controls.notify(f"{OUTDATED} Run `tabilet image build`.")
        shares = saved_shares(repository, run.saved) if options.shares is None else options.shares
        seconds = int(limits.get("max_command_seconds", default_limits().max_command_seconds))
        setting = Setting(image.id, run.saved.sandbox, Terms(tuple(shares)), seconds)
        workspace = stack.enter_context(run.new_workspace(base, setting))
        operation = self._operation(read_commit(workspace.git, base))
        basis_of(operation).require_plannable(repository, base, operation, options.milestone, options.claim)
        if options.claim:
            UsersGit(repository).address(options.claim)
        for check in run.saved.checks:  # they run while the user types the request
            workspace.checker.start(workspace.checker.job_on(base, check, trusted=True))
        request, sources = self._request(operation)
        asked_for = forge_document(request, repository)
        documents = [*([Document(*asked_for)] if asked_for else []), *map(self._document, sources)]
        self._documents = {**_by_name(documents), **options.notes}
        for other in receipts_of(self._project):
            if isinstance(other, Receipt) and other.open and other.id != options.replaces:
                run.controls.notify(f"Horizon {other.id[:8]} is still open ({other.state}); `tabilet status` shows it.")
        context = PlanningContext(
            workspace=workspace,
            operation=operation,
            request=request,
            image=image_name,
            chosen_limits=limits,
            milestone=options.milestone,
            saved_checks=run.saved.checks,
            references=run.saved.references,
        )
        if not options.unattended:
            context.dependency_fault = partial(run.environments.dependency_fault, image)
            context.versions_of = partial(run.environments.versions, last_commit(run.repository), image)
        return context

    def _image_name(self) -> str:
        if name := self._options.image or self._run.saved.image or (self._interviewer and self._interviewer.image()):
            return name
        raise not_ready("No image is chosen.", "Run `tabilet setup`, or pass `--image IMAGE`.")

    def _document(self, source: str) -> Document:
        found = forge_document(source, self._run.repository)
        return Document(*found) if found else load_document(source, self._controls.cancel)

    def _claim(self, plan: Plan) -> ClaimTerms | None:
        if not (remote := self._options.claim):
            return None
        claims, names = Claims(UsersGit(self._run.repository), remote), [m.id for m in plan.proposal.milestones]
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
                raise bad_usage(
                    f"The operation {operation} needs a request.", "Pass `--request TEXT` or `--context FILE`."
                )
            request = self._interviewer.request(operation).strip()
            if operation == "reconcile" and os.path.isfile(request):
                return "", [request]
        return str(encodable(request)), sources

    def propose(self) -> Proposed:
        draft, context = self._planner.propose(), self._context
        draft.plan.claim = self._claim(draft.plan)
        texts, usage = {text_digest(text): text for text in self._documents.values()}, self._planner.usage
        new_files = [path for path in draft.outline.files if path not in context.bank.files]
        return Proposed(
            file=PlanFile.of(draft.plan, texts, usage),
            usage=usage,
            outline=draft.outline,
            tracked=context.tracked,
            excluded=list(context.workspace.git.ignore_sources(new_files)),
            saved_checks=context.saved_checks,
            default_limits=context.default_limits,
            chosen_limits=context.chosen_limits,
        )

    def reject(self, feedback: str) -> None:
        """The next `propose` revises the plan."""
        self._planner.reject(feedback)

    def cancel(self) -> None:
        """Forget the interview. Otherwise the same request goes on with it."""
        self._planner.forget()

    def confirm(self, proposed: Proposed) -> Outcome:
        """Run the horizon, to its end or its first stop."""
        try:
            require_fresh(self._run, proposed.plan)
        except Stop as stop:
            stop.fix = f"Nothing was changed. {KEPT}" if stop.code == Exit.STALE and self._interviewer else stop.fix
            raise
        self._planner.forget()
        receipt = new_receipt(self._run, proposed.file, self._context.workspace, self._options.replaces)
        return start(self._run, receipt, proposed.file.texts, self._context.workspace)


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


def load_plan(path: Where) -> PlanFile:
    try:
        return PlanFile.read(read_json(Path(path), "plan", PLAN_BYTES))
    except Unreadable as why:
        fix = "Upgrade Tabilet, or plan again." if isinstance(why, NewerFormat) else PLAN_AGAIN
        raise stale(f"{path} is not a plan that can be run: {why}.", fix) from why


def run(
    project: Where,
    plan: Proposed | PlanFile,
    approve: str,
    launch: LaunchOptions | None = None,
    controls: Controls | None = None,
    *,
    allow_dirty: bool = False,
    own_files: Collection[Path] = (),
) -> Outcome:
    """Run a plan that was made earlier, if it still holds. `approve` is its digest, in the place of `confirm`."""
    # Read afresh from its JSON, which is all that the digest covers.
    saved = PlanFile.read((plan.file if isinstance(plan, Proposed) else plan).model_dump())
    if not saved.is_intact():
        raise stale("The plan has been changed since it was made.", PLAN_AGAIN)
    if saved.digest != approve.strip():
        fix = "Nothing was changed. Give all 64 characters of the digest that `tabilet plan` printed for it."
        raise stale(f"{approve} is not the digest of this plan.", fix)
    root, approved = project_root(project), saved.plan
    with launcher_lock(root), open_run(root, launch or LaunchOptions(), controls or Controls()) as this:
        this.check_ready(own_files, allow_dirty=allow_dirty)
        require_fresh(this, approved)
        if approved.limits.max_cost_usd:
            require_prices(this.provider.settings)
        # Its caches are mounted only once they are known to be valid.
        with this.new_workspace(
            approved.base, replace(Setting.of(approved), terms=Terms(tuple(approved.shares)))
        ) as workspace:
            _require_valid(this, approved, workspace)
            require_fresh(this, approved)
            return start(this, new_receipt(this, saved, workspace), saved.texts, workspace)


def _require_valid(run: Run, plan: Plan, workspace: Workspace) -> None:
    context = PlanningContext(
        workspace=workspace,
        operation=plan.operation,
        request=plan.request,
        image=plan.image,
        chosen_limits=plan.limits.model_dump(),
        milestone=plan.milestone,
        dependency_fault=partial(run.environments.dependency_fault, workspace.sandbox.image),
    )
    try:
        draft = validate(context, plan.proposal, approved=True)
        if (draft.plan.diff, draft.plan.shares) != (plan.diff, plan.shares):
            raise Refusal("Its diff is not the one that its files make here.")
    except Refusal as refusal:
        faults = f"\n{refusal.faults}" if isinstance(refusal, InvalidProposal) else refusal.text
        raise stale(f"The plan does not hold in this project. {faults}", PLAN_AGAIN) from None
