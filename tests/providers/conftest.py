import pytest

from support.talk import Talk


@pytest.fixture
def talk(at_home, monkeypatch):
    return Talk(at_home, monkeypatch)
