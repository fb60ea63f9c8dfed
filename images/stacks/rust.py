"""Rust, with workspaces and a pinned toolchain."""

import re
import shlex

from ...receipts.plan import Dependency
from ..credentials import users_settings
from . import ci
from .committed import Folder, dig
from .part import DOWNLOADS, INSTALLED, Part, Stack, commands

CARGO = "cargo $([ ! -f ~/.cargo/config.toml ] || echo --config ~/.cargo/config.toml)"


def _toolchain(folder: Folder) -> str:
    said = dig(folder.parsed("rust-toolchain.toml", "toml"), "toolchain", "channel") or folder.text("rust-toolchain")
    return found[0] if (found := re.search(r"\d+\.\d+(\.\d+)?|(nightly|beta)[\d-]*", str(said))) else ""


def _add(dependency: Dependency) -> str:
    spec = shlex.quote(f"{dependency.name}@{dependency.version}".rstrip("@"))
    return f"{CARGO} add -q {'--dev' if dependency.dev else ''} {spec} && {CARGO} fetch -q"


def read(folder: Folder) -> Part:
    top, toolchain = Folder(folder.tree, ""), _toolchain(folder)
    takes_all = any("--all-features" in words for words in ci.arguments_after(folder, "cargo test"))
    choices = [*(["--workspace --all-features"] if takes_all else []), "--workspace", "", "--lib"]
    return Part(
        "rust",
        manager="Cargo",
        folder=folder.path,
        base=f"rust:{toolchain}" if toolchain[:1].isdigit() else "rust:1",
        has_tests=bool(folder.matching("**/*.rs")),
        manifests=top.files(
            "**/Cargo.toml", "**/Cargo.lock", "**/.cargo/config", "**/.cargo/config.toml", "**/rust-toolchain*"
        ),
        # Cargo reads no manifest without its targets.
        stand_ins=dict.fromkeys(top.matching("**/*.rs"), b""),
        tools=[f"provide_rust {toolchain}", "provide 'cc --version' gcc libc6-dev"],
        covers=lambda path: (
            "workspace" in (manifest := folder.parsed("Cargo.toml", "toml"))
            and path not in map(folder.whole, dig(manifest, "workspace", "exclude"))
        ),
        package_name=r"[\w-]+",
        settings=[
            f"export CARGO_HOME={DOWNLOADS}/cargo CARGO_NET_OFFLINE=false",
            "export CARGO_RESOLVER_INCOMPATIBLE_RUST_VERSIONS=fallback",
        ],
        fetch=[f"mkdir -p $CARGO_HOME; {CARGO} fetch -q; cp -a $CARGO_HOME/. {INSTALLED}/cargo"],
        # Only to compile the dependencies once. A check's files are newer, so it compiles the project's own again.
        build=[f"cargo test -q --no-run {choices[0]} >/dev/null 2>&1 || true"],
        environment={
            "CARGO_HOME": f"{INSTALLED}/cargo",
            "CARGO_TARGET_DIR": f"{INSTALLED}/target",
            "CARGO_NET_OFFLINE": "true",
            "CARGO_INCREMENTAL": "0",
        },
        programs=["/opt/rust/bin"],
        checks={"test": commands(*(f"cargo test {choice}".strip() for choice in choices))},
        add=_add,
        version_of=lambda _, name: "".join(re.findall(rf'"{name}"\s+version = "(.+)"', folder.text("Cargo.lock"))[-1:]),
    )


STACK = Stack("rust", ("Cargo.toml",), read, lambda *_: users_settings([".cargo/config.toml"], r"CARGO_REGISTRIES_\w+"))
