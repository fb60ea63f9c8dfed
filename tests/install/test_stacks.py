"""What is read from a project's last commit. Nothing here needs an engine."""

import contextlib
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tabilet.errors import Stop
from tabilet.images.recipe import Recipe, suggested_checks
from tabilet.images.services import suggested_services
from tabilet.images.stacks import credentials_for, find_parts
from tabilet.images.stacks.committed import Committed
from tabilet.receipts.plan import Dependency
from tabilet.sandbox.git.gateway import Entry, Git

PYTHON = '[build-system]\nrequires = ["flit_core"]\n[project]\nname = "a"\nversion = "1"\n'
KEYS = [
    "scripts",
    "test",
    "workspaces",
    "packages",
    "engines",
    "node",
    "devDependencies",
    "services",
    "image",
    "ports",
    "environment",
    "command",
    "healthcheck",
    "jobs",
    "steps",
    "run",
    "env",
    "repos",
    "hooks",
]
NODE = json.dumps({"scripts": {"test": "jest", "prepare": "husky"}})


@pytest.fixture
def committed(make_project):
    def read(files):
        project = make_project(files)
        return Committed(Git(project.root, project.root / ".git"), project.start_commit)

    return read


@pytest.mark.parametrize(
    ("files", "manager", "base", "fetches", "check"),
    [
        ({"pyproject.toml": PYTHON, "uv.lock": "", ".python-version": "3.13.1\n"}, "uv", "python:3.13-slim", "--frozen", "unittest"),
        ({"pyproject.toml": f'{PYTHON}requires-python = "<3.12"', "poetry.lock": ""}, "Poetry", "python:3.11-slim", "poetry install", "unittest"),
        ({"pyproject.toml": PYTHON, "pdm.lock": "", "conftest.py": ""}, "PDM", "python:3.12-slim", "sync --no-self", "pytest -q"),
        ({"Pipfile": "", "Pipfile.lock": "", "manage.py": ""}, "Pipenv", "python:3.12-slim", "pipenv sync", "manage.py test"),
        ({"pyproject.toml": f'{PYTHON}[tool.hatch.envs.default]\ndependencies = ["six"]'}, "pip", "python:3.12-slim", " six", "unittest"),
        ({"setup.py": "", "tox.ini": "[testenv]\ncommands = pytest --cov=a --doctest-modules a {posargs}", "a/b.py": ""}, "pip", "python:3.12-slim", "-e .", "-q --doctest-modules a"),
        ({"package.json": NODE, "package-lock.json": "{}", ".nvmrc": "v20.1.0\r\n"}, "npm", "node:20-slim", "npm ci", "npm run test"),
        ({"package.json": f"\ufeff{NODE}", "pnpm-lock.yaml": "lockfileVersion: '6.0'"}, "pnpm@8", "node:22-slim", "--frozen-lockfile", "pnpm run test"),
        ({"package.json": NODE[:-1] + ', "packageManager": "yarn@4.1.0+sha1.ab"}'}, "@yarnpkg/cli-dist@4.1.0", "node:22-slim", "yarn install", "yarn run test"),
        ({"package.json": NODE[:-1] + ', "engines": {"node": ">=24"}}', "bun.lock": ""}, "bun@1", "node:24-slim", "bun install", "bun run test"),
        ({"package.json": NODE[:-1] + ', "packageManager": "pnpm@9.1.0"}', "package-lock.json": "{}"}, "pnpm@9.1.0", "node:22-slim", "'pnpm install'", "pnpm run test"),
        ({"meson.build": "", "a.c": ""}, "Meson", "debian:stable-slim", "", "meson test"),
        ({"go.work": "use (\n\t./a\n\t./b\n)", "a/go.mod": "", "b/go.mod": ""}, "Go modules", "golang:1", "mod download", "./a/... ./b/..."),
        ({"Cargo.toml": "", "rust-toolchain.toml": 'toolchain.channel = "1.80"'}, "Cargo", "rust:1.80", "fetch", "cargo test --workspace"),
        ({"pom.xml": "<release>25</release>"}, "Maven", "maven:3-eclipse-temurin-25", "mvn", "mvn -B -o -q test"),
        ({"CMakeLists.txt": 'option(A_TESTS "" OFF)', "a.c": ""}, "CMake", "debian:stable-slim", "", "-DA_TESTS=ON"),
    ],
)  # fmt: skip
def test_the_manager_version_and_check_are_the_projects_own(committed, files, manager, base, fetches, check):
    (part,) = find_parts(committed(files))
    assert (part.manager, part.base) == (manager, base)
    assert fetches in "\n".join(part.fetch)
    assert check in " ".join(part.checks["test"][0])


def test_several_stacks_are_found_and_side_projects_are_not(committed):
    files = {"api/pyproject.toml": PYTHON, "api/test_a.py": "", "web/package.json": NODE, "package.json": "{}"}
    checks = suggested_checks(find_parts(committed(files | {"docs/package.json": NODE, "Makefile": ""})))
    assert {name: listed[0].cwd for name, listed in checks.items()} == {"test": "api", "test-web": "web"}


@pytest.mark.parametrize(
    ("files", "folders"),
    [
        ({"go.mod": "", "a_test.go": "", "sdk/go.mod": "", "sdk/a_test.go": ""}, ["", "sdk"]),
        ({"pyproject.toml": "[tool.ruff]", "api/pyproject.toml": PYTHON, "api/test_a.py": ""}, ["api"]),
        ({"package.json": NODE[:-1] + ', "workspaces": ["a"]}', "a/package.json": NODE, "b/package.json": NODE}, ["", "b"]),
        ({"Cargo.toml": "[workspace]", "a/Cargo.toml": "", "a/lib.rs": ""}, [""]),
    ],
)  # fmt: skip
def test_a_project_below_another_gets_its_own_checks_unless_it_is_a_member(committed, files, folders):
    assert [part.folder for part in find_parts(committed(files))] == folders


@pytest.mark.parametrize(
    ("engines", "major"),
    [(">=18 <21", 20), ("^18.1 || ^20", 20), (">=16", 22), ("23.x", 23), ("<22.0.0", 20), ("*", 22)],
)
def test_node_is_within_the_projects_range(committed, engines, major):
    assert (
        find_parts(committed({"package.json": json.dumps({"engines": {"node": engines}})}))[0].base
        == f"node:{major}-slim"
    )


@pytest.mark.parametrize(
    ("declared", "flag"),
    [
        ("[project.optional-dependencies]\ndev = []", "--optional dev"),
        ("[dependency-groups]\ndev = []\ntests = []", "--group tests"),
        ("[tool.poetry.dependencies]\nsix = '*'\n[tool.poetry.group.test.dependencies]", "--group test"),
        ("", "--dev"),
    ],
)
def test_a_package_for_the_tests_goes_where_the_project_keeps_those(committed, declared, flag):
    (part,) = find_parts(committed({"pyproject.toml": PYTHON + declared}))
    assert part.add(Dependency.parse("dev:idna@3")).endswith(f" {flag} idna==3")


def test_pips_index_reaches_uv_and_its_token_is_known_as_a_secret(committed, tmp_path, monkeypatch):
    (part,) = find_parts(committed({"pyproject.toml": '[tool.poetry.dependencies]\npython = ">=3.9,<3.12"'}))
    for name, value in {"HOME": str(tmp_path), "PIP_INDEX_URL": "https://a.invalid/Path0123Token/simple"}.items():
        monkeypatch.setenv(name, value)
    found = credentials_for(part, tmp_path)
    assert (part.base, "default = true" in found.files[".config/uv/uv.toml"]) == ("python:3.11-slim", True)
    assert found.redacted("/Path0123Token/") == "/[hidden]/"


def test_the_step_with_a_network_sees_manifests_without_scripts(committed):
    package = json.dumps({"workspaces": ["./packages/*"], "scripts": {"postinstall": "node steal.js"}})
    (part,) = find_parts(committed({"package.json": package, "packages/a/package.json": NODE, "steal.js": ""}))
    assert (sorted(part.manifests), part.needs_tree) == (["package.json", "packages/a/package.json"], "")
    assert [json.loads(text)["scripts"] for text in part.stand_ins.values()] == [{}, {}]


@pytest.mark.parametrize(
    ("files", "choices", "cause"),
    [
        ({"pyproject.toml": "[project"}, {}, "pyproject.toml cannot be read"),
        ({"README": ""}, {}, "No committed file marks a stack"),
        ({"go.mod": ""}, {"packages": "a;b"}, "no package's name"),
    ],
)
def test_what_cannot_be_built_is_refused(committed, files, choices, cause):
    with pytest.raises(Stop, match=cause):
        Recipe(committed(files), choices)


def test_an_unknown_stack_gets_the_projects_own_dockerfile_and_its_lock_files(committed):
    recipe = Recipe(committed({".devcontainer/Dockerfile": "FROM ruby", "Gemfile.lock": "", "a.rb": ""}), {})
    assert (recipe.dockerfile, list(recipe.context), recipe.installs) == ("FROM ruby", ["Gemfile.lock"], [])


def test_downloads_trust_what_this_machine_does_but_get_no_private_key(committed, tmp_path, monkeypatch):
    (tmp_path / "bundle").write_text("ROOTS\n-----BEGIN RSA PRIVATE KEY-----\nabc\n-----END RSA PRIVATE KEY-----\n")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "bundle"))
    assert Recipe(committed({"package.json": NODE}), {}).context["tabilet-ca.crt"] == b"ROOTS\n"


def test_install_scripts_get_only_the_logins_of_private_indexes(committed, tmp_path, monkeypatch):
    logins = {
        "public.invalid": "pypi-upload",
        "corp.invalid": "wiki",
        "index.corp.invalid": "wanted",
        "home.invalid": "page",
    }
    (tmp_path / ".netrc").write_text(
        "".join(f"machine {host} login me password {word}\n" for host, word in logins.items())
    )
    monkeypatch.setenv("HOME", str(tmp_path))
    lock = "".join(
        f'source = {{ registry = "https://{host}/simple" }}\n' for host in ("public.invalid", "index.corp.invalid")
    )
    (part,) = find_parts(committed({"setup.py": 'setup(url="https://home.invalid")', "uv.lock": lock}))
    assert credentials_for(part, tmp_path).files[".netrc"] == "machine index.corp.invalid login me password wanted\n"


def test_a_committed_file_cannot_ask_for_a_secret(committed, tmp_path, monkeypatch):
    (part,) = find_parts(committed({"package.json": NODE, ".npmrc": "//a.invalid/:_authToken=${LLM_API_KEY}"}))
    (tmp_path / ".npmrc").write_text("prefix=/mine\n//b.invalid/:_authToken=${MINE}\n")
    for name, value in {"HOME": str(tmp_path), "LLM_API_KEY": "key", "MINE": "token"}.items():
        monkeypatch.setenv(name, value)
    found = credentials_for(part, tmp_path / "project")
    assert (found.files, found.variables["MINE"]) == ({".npmrc": "//b.invalid/:_authToken=${MINE}"}, "token")
    assert "LLM_API_KEY" not in found.variables


@pytest.mark.parametrize(
    "spec", ["../a", "a@file:b", "git+https://a.invalid/b", "-e", "a; b", "a.whl", "a@npm:b", "a @ b"]
)
def test_only_a_registrys_package_is_a_dependency(spec):
    with pytest.raises(ValueError, match="validation error"):
        Dependency.parse(spec)


@pytest.mark.parametrize(
    "spec", ["six", "dev:web:uuid", "dev:@types/node@^22.1", "a[b]@>=1,<2", "example.invalid/a/v2@v2.0.1"]
)
def test_a_dependency_reads_back_as_it_is_written(spec):
    assert Dependency.parse(spec).spec == spec


COMPOSE = """
services:
  app: {build: ., environment: {DATABASE_URL: "postgres://db/app", SECRET: other}}
  db:
    image: "postgres:${VERSION:-16}"
    environment: ["POSTGRES_PASSWORD=${HOME:-pass}"]
    ports: ["15432:5432"]
    volumes: ["/:/host"]
    privileged: true
    healthcheck: {test: pg_isready}
"""
WORKFLOW = """
jobs:
  test:
    env: {REDIS_URL: "redis://localhost", TOKEN: "${{ secrets.REDIS }}"}
    services:
      redis: {image: redis, options: '--privileged --health-cmd "redis-cli ping"'}
"""


def test_services_are_suggested_without_mounts_privileges_or_the_users_variables(committed):
    found = suggested_services(committed({"compose.yaml": COMPOSE, ".github/workflows/a.yml": WORKFLOW}))
    assert {name: (one.service.model_dump(exclude_defaults=True), one.env) for name, one in found.items()} == {
        "redis": ({"name": "redis", "image": "redis", "health": ["/bin/sh", "-c", "redis-cli ping"]}, {"REDIS_URL": "redis://localhost"}),
        "db": (
            {"name": "db", "image": "postgres:16", "environment": {"POSTGRES_PASSWORD": "pass"}, "ports": [5432], "health": ["/bin/sh", "-c", "pg_isready"]},
            {"DATABASE_URL": "postgres://db/app"},
        ),
    }  # fmt: skip


@pytest.mark.parametrize(
    ("ports", "port"), [("5432/tcp", "${{ job.services.db.ports[5432] }}"), ("'5433:5432'", "5433")]
)
def test_of_several_databases_a_variable_leads_to_the_chosen_one_on_its_own_port(committed, ports, port):
    addresses = ("sqlite:///:memory:", f"postgresql://localhost:{port}/a", "mysql://localhost/a")
    steps = [{"env": {"DATABASE_URL": address, "DB_PORT": port}} for address in addresses]
    workflow = (
        f"jobs: {{test: {{services: {{db: {{image: postgres, ports: [{ports}]}}}}, steps: {json.dumps(steps)}}}}}"
    )
    found = suggested_services(committed({".github/workflows/a.yml": workflow}))["db"]
    assert found.env == {"DATABASE_URL": "postgresql://localhost:5432/a", "DB_PORT": "5432"}


JUNK = st.recursive(
    st.none() | st.booleans() | st.integers() | st.sampled_from(["", "a", "1:2", "${A", "'", "*", "../a", ">=1 <"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(KEYS), inner, max_size=4),
)


class Files:
    """Stands in for Git, so that thousands of trees cost nothing."""

    def __init__(self, files):
        self.files = files

    def entries(self, _):
        return [Entry(path, "100644", "", 0) for path in self.files]

    def contents(self, entries):
        return {entry.path: self.files[entry.path].encode() for entry in entries}


@given(
    st.sampled_from(
        ["package.json", "compose.yml", ".github/workflows/a.yml", ".pre-commit-config.yaml", "pnpm-workspace.yaml"]
    ),
    JUNK,
)
def test_a_file_of_any_shape_is_read_or_named(name, junk):
    tree, named = Committed(Files({"package.json": NODE, "setup.py": "ruff pytest", name: json.dumps(junk)}), ""), name
    try:
        find_parts(tree)
        suggested_services(tree)
    except Stop as stop:
        named = stop.cause
    assert name in named or "manifest" in named


@given(st.text("ab/@:.-=<>^1 ;$", max_size=12))
def test_no_dependency_can_be_an_option_a_path_or_shell_syntax(spec):
    with contextlib.suppress(ValueError):
        found = Dependency.parse(spec)
        assert not found.name.startswith(("-", ".", "/"))
        assert not set(found.name + found.version) & set(";$:")
