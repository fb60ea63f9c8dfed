"""Provider settings and prices."""

import pytest

from support.talk import DONE
from tabilet.controller.agent.providers.prices import find_price
from tabilet.controller.agent.providers.provider import Provider
from tabilet.controller.agent.providers.settings import Settings, read_settings
from tabilet.controller.agent.providers.wire import Request
from tabilet.errors import Stop
from tabilet.receipts.settings import Saved
from tabilet.receipts.usage import Tokens


def test_a_flag_beats_a_variable_beats_saved_settings(at_home, monkeypatch):
    saved = Saved(provider="anthropic", model="saved", key_variable="MINE", api_base="http://127.0.0.1:1/v1")
    for name, value in {"MINE": "own-key", "OPENAI_BASE_URL": "http://127.0.0.1:2/v1", "OPENAI_MODEL": "other"}.items():
        monkeypatch.setenv(name, value)
    settings = read_settings({}, saved)
    assert (settings.model, settings.base, settings.api_key.get_secret_value()) == ("saved", saved.api_base, "own-key")
    switched = read_settings({"provider": "openai"}, saved)
    assert (switched.model, switched.wire, switched.api_key.get_secret_value()) == ("other", "chat", "")
    monkeypatch.setenv("LLM_MODEL", "variable")
    assert [read_settings(flags, saved).model for flags in ({}, {"model": "flag"})] == ["variable", "flag"]
    with pytest.raises(Stop, match="no API key"):
        read_settings({"provider": "anthropic"}, Saved())
    monkeypatch.setenv("LLM_MAX_TOKENS", "many")
    with pytest.raises(Stop, match="LLM_MAX_TOKENS is 'many'"):
        read_settings({}, saved)


def test_prices_come_from_the_user_or_the_list():
    tokens = Tokens(input=1_000_000, cached=400_000, output=100_000)
    assert find_price(Settings(price_input=2, price_output=10, price_cached=0.5))(tokens) == pytest.approx(2.4)
    assert find_price(Settings(model="gpt-4o"))(tokens) == pytest.approx(3.0)
    with pytest.raises(Stop, match="cannot be measured"):
        find_price(Settings(model="gpt-4o", api_base="http://127.0.0.1:1/v1"))


def test_a_query_in_the_api_base_stays_a_query(at_home):
    model = at_home.serve({"k": [DONE]})
    wire = Provider(Settings(model="m", api_base=f"{model.address}/v1?api-version=preview")).ready_wire()
    wire.ask(Request("k", 0, "", [], wire.user("Conversation: k"), 10, ""), lambda: None)
    assert model.seen[0].path == "/v1/chat/completions?api-version=preview"


def test_a_client_that_cannot_be_set_up_names_the_variables(talk):
    with pytest.raises(Stop, match="cannot be set up") as stopped:
        talk([DONE], SSL_CERT_FILE="/absent.pem")
    assert "SSL_CERT_FILE" in stopped.value.fix


def test_listed_prices_know_the_hour_long_cache_and_never_guess_fast_mode():
    def price(**more):
        return find_price(Settings(provider="anthropic", model="claude-sonnet-4-5", **more))(
            Tokens(input=1000, cache_write=1000, output=0)
        )

    assert price(prompt_cache_ttl="1h") == pytest.approx(price() * 2 / 1.25)
    with pytest.raises(Stop, match="no price is known"):
        price(speed="fast")
