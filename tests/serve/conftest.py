import os
import threading
from contextlib import ExitStack

import pytest

from severa.models.providers import remote
from severa.serve import create_app
from severa.serve.server import Listener
from tests.models.server import Server
from tests.serve.clients import Served, unproved


@pytest.fixture(autouse=True)
def _own_settings(monkeypatch):
    """No test sees the developer's keys or servers."""
    for name in list(os.environ):
        if name.startswith(("OPENAI_", "ANTHROPIC_", "SEVERA_SERVE", "SEVERA_TIMEOUT", "SEVERA_REPLY")):
            monkeypatch.delenv(name)
    monkeypatch.setattr(remote, "INITIAL_BACKOFF", 0.001)


@pytest.fixture
def upstream(request, monkeypatch):
    with Server(getattr(request, "param", "openai")) as server:
        monkeypatch.setenv(server.url_name, server.url)
        yield server


@pytest.fixture
def serve():
    """Starts real servers on loopback."""
    with ExitStack() as stack:

        def start(program, model, listener=None, **settings):
            app = create_app(unproved(program, model), **settings)
            listener = listener or Listener("127.0.0.1", 0)
            server = listener.server(app)
            thread = threading.Thread(target=server.run, args=([listener.socket],), daemon=True)
            thread.start()
            stack.callback(thread.join)
            stack.callback(setattr, server, "should_exit", True)
            served = Served(listener, settings.get("key"))
            stack.enter_context(served.client)
            return served

        yield start
