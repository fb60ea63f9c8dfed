"""`setup`: one preview of a project's settings and image, then the build and a try of the checks."""

import math
import os
import re
import shlex
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

from ...errors import Exit, Stop, bad_usage
from ...images.build import pull
from ...images.environments import as_granted, saved_shares
from ...images.installer import StepFailed
from ...images.recipe import BuildOptions, Recipe, suggested_checks, tag_for
from ...images.services import Suggestion, require_readable_compose_files, set_service, suggested_services
from ...images.stacks import find_parts
from ...images.stacks.committed import last_commit
from ...images.stacks.part import Part
from ...receipts.lock import launcher_lock
from ...receipts.plan import Check, Limits, SandboxTerms
from ...receipts.settings import Saved, load_settings, save_settings
from ...receipts.stored import explain
from ..agent.providers.settings import VARIABLES, check_base
from ..evidence.check_copy import Terms
from ..evidence.checker import Checker, Job
from ..evidence.outcomes import UNLOADED
from ..evidence.telling import failing_tests, failure_detail
from ..evidence.trial import Trial
from ..text import some_of
from .image import install
from .options import PROVIDERS, Controls, LaunchOptions
from .projects import Where, project_root
from .wiring import Setting, engine_of, scratch_checker, usable_repository

TRIAL_SECONDS = 1800
# A run beside others, on a busy machine, takes longer than this one did.
TIME_MARGIN = 3


@dataclass(frozen=True, kw_only=True)
class SetupOptions(BuildOptions):
    image: str | None = None
    provider: str | None = None
    model: str | None = None
    api_base: str | None = None
    key_variable: str | None = None
    # An empty command drops that check.
    checks: Mapping[str, list[str]] = field(default_factory=dict)
    shares: Sequence[str] = ()
    # NAME=VALUE, or NAME to drop one.
    env: Sequence[str] = ()
    # NAME, NAME=IMAGE, or NAME= to drop one.
    services: Sequence[str] = ()
    cpus: int | None = None
    memory_gib: int | None = None
    processes: int | None = None
    fresh: bool = False


@dataclass(frozen=True)
class SetupPreview:
    project: Path
    saved: Saved
    parts: list[Part]
    # For each check, the commands to try, best first.
    candidates: list[list[Check]]
    # The sandbox as this engine can give it.
    granted: SandboxTerms
    pulls: list[str]
    # None where there is nothing to build.
    recipe: Recipe | None
    # The services that the project names, with their images, where none is chosen.
    named_services: str


@dataclass(frozen=True)
class Tried:
    check: Check
    trial: Trial
    is_first_guess: bool
    is_kept: bool
    # Its failing tests with their messages, or the end of its output.
    detail: str


class CannotRun(Stop):
    """The install or the tests failed, with this log."""

    def __init__(self, cause: str, fix: str, log: str, tried: Sequence[Tried] = ()) -> None:
        super().__init__(Exit.SETUP, cause, fix, details={"checks": results_of(tried)} if tried else None)
        self.log = log
        self.tried = tried


def results_of(tried: Sequence[Tried]) -> dict[str, object]:
    """As `--json` gives them."""
    unreported = dict.fromkeys(("passed", "failed", "skipped"))
    return {
        run.name: {
            "argv": run.argv,
            "status": run.status,
            **(run.tests.model_dump() if run.tests else unreported),
            "seconds": run.seconds,
        }
        for run in (one.trial.run for one in tried)
    }


def chosen_provider(project: Path, options: SetupOptions) -> str | None:
    saved = None if options.fresh else load_settings(project).provider
    return options.provider or os.environ.get("LLM_PROVIDER") or saved


def _with_provider(saved: Saved, provider: str, options: SetupOptions) -> Saved:
    if provider not in PROVIDERS:
        raise bad_usage(f"There is no provider {provider!r}.", f"Choose one of {', '.join(PROVIDERS)}.")
    own = saved if provider == saved.provider else Saved()
    model = options.model or os.environ.get(VARIABLES["model"]) or own.model
    if api_base := options.api_base or os.environ.get(VARIABLES["api_base"]) or own.api_base:
        check_base(api_base)
        if (address := urlsplit(api_base)).username or address.query:
            cause = "An API base with a credential or query in it is not saved."
            raise bad_usage(cause, "Give it as LLM_API_BASE at each launch.")
    key_variable = options.key_variable or own.key_variable
    if key_variable and not re.fullmatch(r"[A-Z_][A-Z0-9_]*", key_variable):
        raise bad_usage("--key-variable takes a variable's name, never the key.", "Give one like MY_API_KEY.")
    chosen = {"provider": provider, "model": model, "api_base": api_base, "key_variable": key_variable}
    return saved.model_copy(update=chosen)


def _candidates(saved: Saved, given: Mapping[str, list[str]], parts: list[Part]) -> list[list[Check]]:
    """The user's own checks take the place of all guesses."""
    saved.checks = [check for check in saved.checks if check.name in saved.chosen_checks]
    saved.remember([Check(name=name, argv=argv) for name, argv in given.items() if argv])
    lists = [[check] for check in saved.checks] or list(suggested_checks(parts).values())
    lists = [listed for listed in lists if given.get(listed[0].name) != []]
    saved.checks = [listed[0] for listed in lists]
    return lists


def _sandbox_terms(before: SandboxTerms, options: SetupOptions, suggested: dict[str, Suggestion]) -> SandboxTerms:
    terms = before.model_copy(deep=True)
    size = {"cpus": options.cpus, "memory_gib": options.memory_gib, "processes": options.processes}
    try:
        for text in options.services:
            set_service(terms, text, suggested)
        for name, has_value, value in (text.partition("=") for text in options.env):
            if not re.fullmatch(r"[A-Za-z_]\w*", name) or not (has_value or name in terms.env):
                raise bad_usage(f"--env takes NAME=VALUE, and not {name!r}.", "Write it as: --env TZ=UTC")
            if has_value:
                terms.env[name] = value
            else:
                del terms.env[name]
        return SandboxTerms.model_validate(terms.model_dump() | {name: n for name, n in size.items() if n is not None})
    except ValueError as error:
        raise bad_usage(f"That sandbox is not possible: {explain(error)}.", "Correct that flag.") from error


def plan_setup(
    project: Where, options: SetupOptions, launch: LaunchOptions | None = None, controls: Controls | None = None
) -> SetupPreview:
    """It reads the last commit, and changes nothing."""
    root = project_root(project)
    repository, before = usable_repository(root), Saved() if options.fresh else load_settings(root)
    engine = engine_of(launch or LaunchOptions(), controls or Controls())
    tree, build = last_commit(repository), options.over(before.build)
    parts, suggested = find_parts(tree, build.get("stack")), suggested_services(tree)
    saved = _with_provider(before, chosen_provider(root, options) or "openai", options)
    if any("=" not in text and text not in suggested for text in options.services):
        require_readable_compose_files(tree)
    saved.shares = repository.check_shares(options.shares) if options.shares else saved_shares(repository, before)
    saved.build = build
    saved.sandbox = _sandbox_terms(before.sandbox, options, suggested)
    saved.image = options.image or before.image or tag_for(root)
    recipe = Recipe(tree, build, saved.sandbox.env) if saved.image == tag_for(root) else None
    recipe = None if recipe and recipe.is_built(engine, saved.image) else recipe
    wanted = [*([] if recipe else [saved.image]), *(service.image for service in saved.sandbox.services)]
    has_chosen = options.services or before.sandbox.services
    return SetupPreview(
        project=root,
        saved=saved,
        parts=parts,
        candidates=_candidates(saved, options.checks, parts),
        granted=as_granted(engine, saved.sandbox, may_lack_images=True),
        pulls=[name for name in wanted if not engine.find_image(name)],
        recipe=recipe,
        named_services=""
        if has_chosen
        else ", ".join(f"{name} ({one.service.image})" for name, one in suggested.items()),
    )


def setup(preview: SetupPreview, launch: LaunchOptions | None = None, controls: Controls | None = None) -> list[Tried]:
    """The call is the confirmation. Only the checks that work, or that the user chose, are saved."""
    launch, controls, project, saved = launch or LaunchOptions(), controls or Controls(), preview.project, preview.saved
    for name in preview.pulls:
        pull(engine_of(launch, controls), name)
    if preview.recipe:
        try:
            controls.notify(f"Image {tag_for(project)} is {install(project, preview.recipe, launch, controls)}")
        except StepFailed as failure:
            raise CannotRun(failure.cause, failure.fix, failure.cause) from None
    save_settings(project, saved)
    tried = _try_checks(preview, launch, controls) if preview.candidates else []
    save_settings(project, saved.model_copy(update={"checks": [one.check for one in tried if one.is_kept]}))
    tests = [one for one in tried if one.check.name.startswith("test") or one.trial.run.tests] or tried
    chosen_but_broken = [one for one in tried if one.is_kept and not one.trial.can_run]
    if broken := chosen_but_broken or (tests if not any(one.trial.can_run for one in tests) else []):
        raise CannotRun(
            f"The settings are saved, but these checks cannot run: {some_of([one.check.name for one in broken])}.",
            "Give a command that works with `tabilet setup --check NAME=COMMAND`, or add what the tests lack "
            "with `--package`, `--env` or `--service`.",
            "\n\n".join(f"$ {shlex.join(one.check.argv)}\n{one.detail}" for one in broken),
            tried,
        )
    if unloaded := [test for one in tried if one.is_kept for test in one.trial.unloaded_files]:
        raise CannotRun(
            f"The settings are saved, but whole files of tests do not load: {some_of([t.id for t in unloaded])}.",
            "Add what they lack with `--package`, `--env` or `--service`, or leave them out with `--check`. "
            "Until then `tabilet do` works, but those tests guard nothing.",
            failing_tests(unloaded, 8000),
            tried,
        )
    return tried


def _worth(trial: Trial) -> tuple[bool, int]:
    return trial.can_run, trial.run.tests.passed if trial.run.tests else 0


def _is_good_enough(trial: Trial) -> bool:
    """Many failures, or a file that does not load, suggest that another command is the project's real one."""
    if not trial.can_run or trial.tests is None:
        return trial.can_run
    few_fail = len(trial.failures) * 10 <= len(trial.tests)
    return bool(trial.tests) and few_fail and all(test.outcome != UNLOADED for test in trial.failures)


def _try_checks(preview: SetupPreview, launch: LaunchOptions, controls: Controls) -> list[Tried]:
    saved = preview.saved
    setting = Setting(saved.image or "", saved.sandbox, Terms(tuple(saved.shares)), TRIAL_SECONDS)
    controls.notify("Trying the checks on the last commit")
    with launcher_lock(preview.project), scratch_checker(preview.project, "HEAD", setting, launch, controls) as checker:
        commit = checker.source.head()
        jobs = [[checker.job_on(commit, check, trusted=True) for check in listed] for listed in preview.candidates]
        for listed in jobs:
            checker.start(listed[0])
        return [_best_of(listed, checker, saved.chosen_checks) for listed in jobs]


def _best_of(jobs: list[Job], checker: Checker, chosen: Collection[str]) -> Tried:
    trials = []
    for job in jobs:
        trials.append((job.check, checker.wait(job)))
        if _is_good_enough(trials[-1][1]):
            break
    check, trial = max(trials, key=lambda pair: _worth(pair[1]))
    checker.keep([trial.run])  # so that the first horizon on this commit has its baseline at once
    needed = math.ceil(trial.run.seconds * TIME_MARGIN)
    return Tried(
        check=check.model_copy(
            update={"seconds": needed if trial.can_run and needed > Limits().max_command_seconds else None}
        ),
        trial=trial,
        is_first_guess=check is jobs[0].check,
        # A guess that fails is a linter which the project does not keep to, or tests that cannot run here.
        is_kept=trial.can_run or check.name in chosen,
        detail=failure_detail(trial.run, checker.outputs),
    )
