"""The Python API: results out, nothing printed, from any thread."""

import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.project import IMAGE
from support.story import FINISH, UNIT, deliver, propose, shell, story
from tabilet.controller import api
from tabilet.receipts.settings import load_settings


@pytest.fixture
def launch(image, at_home):
    def scripted(script):
        at_home.script(script)
        return api.LaunchOptions(provider="fake", script=at_home.env["LLM_SCRIPT"])

    return scripted


def options(**limits):
    return api.PlanOptions(request="Name numbers", image=IMAGE, limits=limits)


def test_a_horizon_from_plan_to_its_end_off_the_main_thread(at_home, launch, capfd):
    fake, events = launch(story(plan=propose("one", "two", milestone={"manual_evidence": ["Fine"]}))), []

    def whole_life():
        proposed = api.plan(at_home.root, options(max_rows=1), fake)
        with pytest.raises(api.Stop, match="not the digest"):
            api.run(at_home.root, proposed, "0" * 64, fake)
        outcomes = [api.run(at_home.root, proposed, proposed.digest, fake, api.Controls(listeners=[events.append]))]
        api.extend_limit(at_home.root, "max_rows", 2)
        api.amend(at_home.root, api.Changes(add_paths=["extra.py"]))
        outcomes.append(api.resume(str(at_home.root), launch=fake))
        return [*outcomes, api.resume(at_home.root, launch=fake, evidence={"Fine": "Seen"})]

    handler = signal.getsignal(signal.SIGINT)
    with ThreadPoolExecutor(1) as thread:
        outcomes = thread.submit(whole_life).result()
    assert [outcome.exit for outcome in outcomes] == [api.Exit.CAP, api.Exit.SETUP, api.Exit.OK]
    assert "extend-limit" in outcomes[0].next_command
    assert [event.commit.subject for event in events if event.event == "committed"] == ["Plan: Numbers", "Add one"]
    assert {(event.role, event.model) for event in events if event.event == "requested"} == {("row", "fake")}
    assert api.status(at_home.root)["receipt"][0]["state"] == "completed"
    assert (capfd.readouterr(), signal.getsignal(signal.SIGINT)) == (("", ""), handler)


def test_cancel_ends_a_running_command_and_recover_goes_on(at_home, launch):
    fake, cancel = launch(story([deliver("one"), shell("sleep 200"), FINISH])), threading.Event()

    def cancel_in_the_command(event):
        if event.event == "call_started" and event.tool == "run":
            threading.Timer(0.2, cancel.set).start()

    proposed = api.plan(at_home.root, options(), fake)
    proposed.save(at_home.home / "plan.json")
    controls = api.Controls(listeners=[cancel_in_the_command], cancel=cancel)
    stopped = api.run(at_home.root, api.load_plan(at_home.home / "plan.json"), proposed.digest, fake, controls)
    assert (stopped.exit, stopped.state) == (api.Exit.INTERRUPTED, "needs_review")
    assert api.resume(at_home.root, launch=fake).exit == api.Exit.REVIEW
    assert api.recover(at_home.root, "continue", launch=fake).state == "completed"


def test_setup_shows_first_and_saves_when_called(image, at_home, capfd):
    choices = api.SetupOptions(image=IMAGE, provider="fake", checks={"unit": UNIT["argv"]})
    preview = api.plan_setup(at_home.root, choices)
    assert load_settings(at_home.root).image is None
    (tried,) = api.setup(preview)
    assert tried.trial.passed_ids == {"test_zero.Case.test"}
    assert load_settings(at_home.root).image == IMAGE
    assert capfd.readouterr() == ("", "")
