import os

import pytest

from severa.models.providers import remote
from tests.models.server import KEY, Server

SETTINGS = ("SEVERA_TIMEOUT", "SEVERA_REPLY_TOKENS", "SEVERA_REASONING")


@pytest.fixture(autouse=True)
def _own_settings(monkeypatch, tmp_path):
    """No test sees the developer's keys, servers or cache."""
    for name in list(os.environ):
        if name.startswith(("OPENAI_", "ANTHROPIC_")) or name in SETTINGS:
            monkeypatch.delenv(name)
    monkeypatch.setenv("SEVERA_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(remote, "INITIAL_BACKOFF", 0.001)


@pytest.fixture(params=["openai", "anthropic"])
def server(request, monkeypatch):
    with Server(request.param) as server:
        monkeypatch.setenv(server.url_name, server.url)
        monkeypatch.setenv(server.key_name, KEY)
        yield server
