"""The conformance suite for an engine. TABILET_TEST_SOCKET aims it at another one, such as Podman's."""

import os
import threading
import tracemalloc
from concurrent.futures import wait
from contextlib import ExitStack, closing

import pytest

from support.project import BASE_IMAGE, docker
from tabilet.errors import Stop
from tabilet.receipts.plan import SandboxTerms, Service
from tabilet.receipts.state import views_folder
from tabilet.sandbox.containers import probe, spec
from tabilet.sandbox.containers.engine import Engine
from tabilet.sandbox.containers.pool import Pool
from tabilet.sandbox.containers.probe import missing_programs, probe_sandbox
from tabilet.sandbox.containers.spec import Layout
from tabilet.sandbox.installed import Installed

SOCKET = os.environ.get("TABILET_TEST_SOCKET")
own_images = pytest.mark.skipif(bool(SOCKET), reason="builds its image in the default engine")


@pytest.fixture
def open_pool(image, tmp_path):
    (tmp_path / "work/.git").mkdir(parents=True)
    with ExitStack() as stack:

        def opened(name=BASE_IMAGE, **layout_fields):
            engine = stack.enter_context(Engine(SOCKET))
            layout = Layout(tmp_path / "work", tmp_path / "work/.git", tmp_path, tmp_path, **layout_fields)
            pool = stack.enter_context(closing(Pool(engine, engine.image(name), layout, spare=2)))
            pool.engine, pool.sh = (
                engine,
                lambda command, seconds=60, **more: pool.run(["/bin/sh", "-c", "--", command], seconds, **more),
            )
            return pool

        yield opened


def test_a_container_is_closed_fresh_and_the_callers(open_pool, monkeypatch):
    monkeypatch.setenv("HOST_SECRET", "1")
    pool = open_pool()
    probe_sandbox(pool)
    expectations = {
        "ls /sys/class/net": "lo",
        "getent hosts localhost | wc -l": "1",
        "grep -c '^Cap...:.0*$' /proc/self/status; grep NoNewPrivs /proc/self/status": "5 NoNewPrivs: 1",
        "for f in /x /usr/x /etc/passwd .git/x; do touch $f 2>/dev/null || printf no; done": "nononono",
        "cp /bin/true /tmp/t && cp /bin/true ~/t && /tmp/t && ~/t && echo ran": "ran",
        "ls -A /tmp ~ | grep -cx t": "0",
        "cat /proc/*/environ | grep -c HOST_SECRET": "0",
        "getent passwd $(id -u) | cut -d: -f6": spec.HOME,
        "git init -q /tmp/r && git -C /tmp/r commit -qm a --allow-empty && git -C /tmp/r log --format=%ae": spec.ADDRESS,
        '[ "$USER" = "$(id -un)" ] && echo $LANG $(date +%Z)': "C.UTF-8 UTC",
        "grep SigIgn /proc/self/status": "SigIgn: 0000000000000000",
        "cat; printf '%s|' 'a\n\"b\"' \"\\$nl\" é": 'a "b"|$nl|é|',
        "ulimit -f": str(spec.FILE_BYTES // 512),
        "touch made": "",
    }
    for command, expected in expectations.items():
        assert " ".join(pool.sh(command).output.decode().split()) == expected, command
    assert (pool.layout.tree / "made").stat().st_uid == os.getuid()
    assert missing_programs(pool, ["python3", "cd", "./made", "$(touch injected)"]) == [
        "cd",
        "./made",
        "$(touch injected)",
    ]


def test_the_status_and_both_streams_come_back(open_pool):
    pool = open_pool()
    for verified in (False, True):
        result = pool.sh("echo out; echo err >&2; printf 123; exit 42", verified=verified)
        assert (result.status, result.output, result.cause) == (42, b"out\nerr\n123", "")
    assert pool.run(["absent-program"], 60, verified=True).status == 127


def test_a_storm_of_orphans_ends_no_command_early(open_pool):
    pool, storm = open_pool(), "for i in $(seq 300); do (true &); done; echo File too large"
    results = [pool.sh(storm, verified=True) for _ in range(8)]
    assert {(result.status, result.output, result.cause) for result in results} == {(0, b"File too large\n", "")}


RUNAWAYS = {
    "echo so far; sleep 999": "timed out",
    "echo so far; kill -9 -1; kill -STOP 1; sleep 999": "timed out",
    "echo so far; f() { f | f & }; f & while :; do :; done": "timed out",
    "echo so far; while sleep 99 & do :; done": "processes",
    "echo so far; truncate -s 3G big": "size limit",
    "echo so far; python3 -c 'b\"x\" * (1200 << 20)'": "memory limit",
}


@pytest.mark.parametrize("command", RUNAWAYS)
def test_a_runaway_ends_with_its_cause_and_its_output(open_pool, command):
    result = open_pool(terms=SandboxTerms(memory_gib=1)).sh(command, 2 if RUNAWAYS[command] == "timed out" else 60)
    assert (result.status != 0, result.output[:6]) == (True, b"so far")
    assert RUNAWAYS[command] in result.cause


def test_a_flood_is_stopped_in_bounded_memory(open_pool):
    pool = open_pool()
    tracemalloc.start()
    result = pool.sh("echo first; head -c 2G /dev/zero", 200)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (result.output[:5], "printing more than" in result.cause, peak < 100 << 20) == (b"first", True, True)


def test_a_forged_report_fools_no_gate_and_outlives_no_settle(open_pool, monkeypatch):
    # The token is handed over, as reading it from PID 1's memory depends on the kernel's ptrace rules.
    monkeypatch.setattr("secrets.token_hex", lambda _: "f" * 24)
    pool, forgery = open_pool(), f"echo {'f' * 24}000; while :; do date +%N >> alive; done"
    assert pool.sh(forgery, verified=True).status != 0
    assert pool.sh(forgery).status == 0
    pool.wait_for_stop()
    assert pool.sh("touch alive; a=$(wc -c < alive); sleep 0.3; test $a = $(wc -c < alive)").status == 0


def test_background_processes_end_with_their_command(open_pool):
    pool = open_pool()
    assert pool.sh("setsid sh -c 'sleep 1; touch late' & echo started").output == b"started\n"
    assert pool.sh("sleep 1.5; ls").output == b""


def test_idle_containers_that_died_are_passed_over(open_pool):
    pool = open_pool()
    pool.sh("true")
    for starting in list(pool._fresh):
        pool.engine.api.remove_container(starting.result().id, force=True)
    assert pool.sh("echo fine").output == b"fine\n"


def test_starts_that_failed_while_the_engine_was_away_are_tried_again(open_pool):
    pool = open_pool()
    wait(pool._fresh)
    usable, pool._spec = pool._spec, pool._spec | {"Image": "absent:1"}
    pool.sh("true")
    with pytest.raises(Stop, match="absent"):
        pool.sh("true")
    pool._spec = usable
    assert pool.sh("echo fine").output == b"fine\n"


@own_images
def test_an_images_settings_change_nothing_but_its_tool_variables(open_pool, derived_image):
    lines = [
        "RUN mkdir /data && echo kept > /data/file && chmod -R 777 /data",
        "VOLUME /data",
        'ENTRYPOINT ["false"]',
        "HEALTHCHECK --interval=1s CMD touch /workspace/checked",
        "USER nobody",
        "ENV https_proxy=http://user:secret@proxy.invalid HOME=/nowhere GOFLAGS=-x PATH=/opt/tool:/usr/bin:/bin",
    ]
    result = open_pool(derived_image("\n".join(lines))).sh(
        "cat /data/file; touch /data/x 2>&1 | wc -l; sleep 1.5; ls; env | sort"
    )
    seen = result.output.decode().split()
    assert seen[:2] == ["kept", "1"]
    assert {"GOFLAGS=-x", "PATH=/opt/tool:/usr/bin:/bin", f"HOME={spec.HOME}"} <= set(seen)
    assert not [word for word in seen if "secret" in word or word == "checked"]


@own_images
@pytest.mark.parametrize("lost", ["/bin/sh", "/usr/bin/env", "/usr/bin/mkfifo"])
def test_an_image_without_a_shell_or_env_is_refused(open_pool, derived_image, lost):
    with pytest.raises(Stop, match=r"needs /bin/sh and /usr/bin/env"):
        probe_sandbox(open_pool(derived_image(f"RUN rm {lost}")))


@pytest.mark.parametrize(
    ("change", "why"), [({"PidsLimit": None}, "pids"), ({"Memory": 0, "MemorySwap": 0}, "memory"), ({}, "user 4242")]
)
def test_the_probe_finds_a_dropped_limit_or_the_wrong_owner(open_pool, change, why):
    pool = open_pool()
    pool._fresh.pop().result().remove()
    pool._spec["HostConfig"] |= change
    if not change:
        pool._spec["User"] = "4242:4242"
        pool.layout.tree.chmod(0o777)
    with pytest.raises(Stop, match=why):
        probe_sandbox(pool)


@own_images
def test_nothing_is_left_after_an_orderly_end(image, tmp_path, derived_image):
    (tmp_path / "work/.git").mkdir(parents=True)
    layout = Layout(tmp_path / "work", tmp_path / "work/.git", tmp_path, tmp_path)
    with Engine() as engine, closing(Pool(engine, engine.image(derived_image("VOLUME /data")), layout)) as pool:
        pool.run(["true"], 60)
        owned = ["--filter", f"label=tabilet.owner={engine.owner}"]
        assert docker("volume", "ls", "-q", *owned)
    assert (docker("ps", "-aq", *owned), docker("volume", "ls", "-q", *owned)) == ("", "")


@pytest.mark.parametrize("overlays", [True, False])
def test_writes_to_what_was_installed_last_as_long_as_the_pool_and_leave_nothing(
    image, tmp_path, overlays, monkeypatch
):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    for name in ("installed/opt", "work/.git"):
        (tmp_path / name).mkdir(parents=True)
    for name in ("kept", "gone"):
        (tmp_path / "installed/opt" / name).write_text("pristine")
    installed = Installed(tmp_path / "installed", [], [])
    layout = Layout(tmp_path / "work", tmp_path / "work/.git", tmp_path, tmp_path, installed=installed)
    with Engine(SOCKET) as engine:
        engine.mounts_overlays &= overlays
        with closing(Pool(engine, engine.image(BASE_IMAGE), layout)) as pool:
            # To hide a deleted file, the kernel makes one of root's.
            pool.run(["sh", "-c", "cd /opt/tabilet; echo spoilt > kept; rm gone; touch new"], 60)
            assert pool.run(["sh", "-c", "cat /opt/tabilet/*"], 60, verified=True).output == b"spoilt\n"
        with closing(Pool(engine, engine.image(BASE_IMAGE), layout)) as pool:
            assert pool.run(["sh", "-c", "cd /opt/tabilet; ls; cat kept"], 60).output == b"gone\nkept\npristine"
    assert list(views_folder().glob("*")) == []


def test_closing_one_engine_leaves_the_containers_of_another(open_pool):
    pool = open_pool()
    (starting,) = pool._fresh
    container = starting.result()
    with Engine(SOCKET):
        pass
    assert pool.engine.api.inspect_container(container.id)["State"]["Running"]


@pytest.mark.parametrize("health", [["false"], ["sleep", "999"]])
def test_cancel_ends_the_wait_for_a_service(open_pool, health):
    with Engine(SOCKET) as engine:
        image_id = engine.image(BASE_IMAGE).id
    slow = Service(name="slow", image=BASE_IMAGE, image_id=image_id, command=["sleep", "999"], health=health)
    pool = open_pool(terms=SandboxTerms(services=[slow]))
    threading.Timer(0.5, pool.engine.cancel.set).start()
    with pytest.raises(Stop, match="Interrupted"):
        pool.sh("true")
    assert not pool._surroundings.done(), "it waited for the service's deadline"


def test_cancel_ends_a_command_and_the_next_one_runs(open_pool):
    pool, cancel = open_pool(), threading.Event()
    threading.Timer(0.3, cancel.set).start()
    with pytest.raises(Stop, match="Interrupted"):
        pool.sh("sleep 5; touch late", cancel=cancel)
    assert pool.sh("ls", verified=True).output == b""


def test_a_container_that_sees_stale_bytes_is_found_out(open_pool, tmp_path, monkeypatch):
    for name, text in {"work/file": "new", "stale": "old"}.items():
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(probe, "LATE_WRITE_SECONDS", 0.2)
    probe.probe_fresh_writes(pool := open_pool(readable={"/workspace/file": tmp_path / "stale"}))
    with pytest.raises(Stop, match="latest writes"):
        probe.await_writes(pool, ["file"])
