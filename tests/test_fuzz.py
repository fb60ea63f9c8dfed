"""Whatever text reaches a small parser, it gives a value or an error that names the next step."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tabilet.controller.agent.providers.settings import check_base
from tabilet.controller.agent.providers.wire import reported_error
from tabilet.controller.cli.flags import named_commands
from tabilet.controller.delivery.description import in_template, inert
from tabilet.controller.delivery.forges import item_at, place_of
from tabilet.controller.evidence.steps import programs_in
from tabilet.controller.lab.harness import parse_arm
from tabilet.controller.limits import parse_limit
from tabilet.errors import Stop
from tabilet.images.credentials import Credentials
from tabilet.receipts.debug_log import without_credentials

PIECES = [
    *("https://", "ssh://", "git@", "a", ".git", "/issues/", "/pull/", "model", "try again in ", "1", "9" * 5000),
    *("1e999", "nan", "ms", "## Summary\n", "token", "${", "\u0663", "\u2100", "\0", "\n", " ", *"/:@[]=,.'\"\\#?-"),
]
TEXTS = st.lists(st.sampled_from(PIECES), max_size=9).map("".join)
PARSERS = {
    "an arm": parse_arm,
    "a check": lambda text: named_commands("--check", [text]),
    "a check's scripts": lambda text: list(programs_in(text, "")),
    "a limit": lambda text: parse_limit("max_cost_usd", text),
    "a count": lambda text: parse_limit("max_rows", text),
    "a remote": place_of,
    "a web remote": lambda text: place_of(f"https://{text}/a/b"),
    "an issue's address": lambda text: item_at(f"https://{text}/a/b/issues/{text}"),
    "an API base": lambda text: check_base(f"https://{text}"),
    "a template": lambda text: in_template(text, inert(text)),
    "a server's error": lambda text: reported_error(text, 429, {"retry-after": text}),
    "index settings": lambda text: Credentials({".npmrc": text}).redacted(text),
}


@pytest.mark.parametrize("name", PARSERS)
@given(TEXTS)
def test_any_text_is_read_or_refused(name, text):
    fix = "none is needed"
    try:
        PARSERS[name](text)
    except Stop as stop:
        fix = stop.fix
    assert fix


@given(st.text("ab:%!.-_~", min_size=1), TEXTS)
def test_a_password_never_survives_in_an_address(password, rest):
    assert "SECRET" not in without_credentials(f"https://me:SECRET{password}@host/{rest}")
