import os
import shutil
import subprocess
import sys
import tempfile

import pytest
from hypothesis import settings

from support import ordinary_user
from support.project import BASE_IMAGE, IMAGE, Project, docker
from support.set_up_image import build_once, share_installed

ALL_ON_ENGINE = bool(os.environ.get("TABILET_TEST_ALL_ON_ENGINE"))
settings.register_profile("seeded", derandomize=True, max_examples=150, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config):
    if os.geteuid() or sys.platform != "linux":
        return
    ordinary_user.open_the_way(sys.base_prefix, sys.prefix, config.rootpath)
    is_worker = hasattr(config, "workerinput")
    if is_worker or not config.getoption("numprocesses"):
        config.option.basetemp = None  # the one that was handed over is root's
        home = tempfile.mkdtemp(prefix="tabilet-test-home-")
        config.add_cleanup(lambda: shutil.rmtree(home, ignore_errors=True))
        ordinary_user.become(home)


def is_of_logic(test):
    """Such a test's projects get the stand-in of `support/no_engine.py`."""
    is_marked = test.get_closest_marker("logic") and not test.get_closest_marker("engine")
    return bool(is_marked) and "image" not in test.fixturenames and not ALL_ON_ENGINE


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if {"image", "project"} & set(item.fixturenames) and not is_of_logic(item):
            item.add_marker("engine")


@pytest.fixture(autouse=True)
def engine_if_marked(request):
    if request.node.get_closest_marker("engine"):
        request.getfixturevalue("image")


@pytest.fixture(scope="session")
def image(testrun_uid):
    """The name of an image that `setup` has built on the base image, as a user's would be."""
    try:
        docker("image", "inspect", BASE_IMAGE)
    except (OSError, subprocess.CalledProcessError):
        reason = f"needs a Docker engine with the image {BASE_IMAGE}: run ./install/bootstrap test"
        pytest.fail(reason) if os.environ.get("CI") else pytest.skip(reason)
    build_once(testrun_uid)
    return IMAGE


@pytest.fixture
def make_project(tmp_path, request):
    made = []

    def make(*args, **options):
        usual = {"has_engine": not is_of_logic(request.node), "forks": not ALL_ON_ENGINE}
        made.append(Project(tmp_path / str(len(made)), *args, **usual | options))
        if made[-1].has_engine and request.node.get_closest_marker("engine"):
            share_installed(made[-1])
        return made[-1]

    yield make
    for project in made:
        project.close()


@pytest.fixture
def offline(make_project):
    """A project for tests that need no engine."""
    return make_project()


@pytest.fixture
def project(make_project):
    return make_project()


@pytest.fixture
def at_home(offline, monkeypatch):
    """This process lives in the project's home folder, with none of the developer's settings."""
    for name in list(os.environ):
        if name.startswith(("XDG_", "LLM_", "OPENAI_", "ANTHROPIC_", "DOCKER_", "MAX_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(offline.home))
    return offline


@pytest.fixture(scope="session")
def derived_image(image):
    """Builds variants of the test image, and removes them afterwards."""
    built = []

    def derive(lines, base=BASE_IMAGE):
        unique = f"FROM {base}\n{lines}\nLABEL test={os.urandom(6).hex()}\n"
        built.append(
            docker("build", "-q", "--network", "none", "-", input=unique, env=os.environ | {"DOCKER_BUILDKIT": "0"})
        )
        return built[-1]

    yield derive
    for made in built:
        subprocess.run(["docker", "rmi", made], capture_output=True)
