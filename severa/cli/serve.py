"""`severa serve`."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from severa.cli import options
from severa.cli.console import console


@click.command()
@click.argument("agent", type=options.PATH)
@options.models
@click.option("--host", default="127.0.0.1", metavar="ADDRESS", help="The address to listen on.")
@click.option("--port", type=click.IntRange(0, 65_535), default=8400, metavar="N", help="0 takes any free port.")
@click.option("--key", envvar="SEVERA_SERVE_KEY", show_envvar=True, metavar="KEY", help="The API key of clients.")
@click.option("--max-bytes", type=click.IntRange(1), default=4 * 2**20, metavar="N", help="For a request's body.")
@click.option("--timeout", type=click.IntRange(1, 86_400), default=300, metavar="SECONDS", help="For one request.")
@click.option("--log-text", is_flag=True, help="Log what was said and the calls' arguments too.")
@options.bank
@options.reflector
@options.seed
@options.as_json
def serve(
    agent: Path, models: tuple[str, ...], host: str, port: int, seed: int, as_json: bool, **settings: Any
) -> None:
    """Put an agent behind an OpenAI-compatible endpoint.

    AGENT is a bundle, or a .dfy program, which is proved first. Each request is logged to standard error.
    """
    with console(as_json) as out:
        from severa.agents.agent import load
        from severa.confidence.loading import Experience, consult
        from severa.serve.app import create_app
        from severa.serve.server import Listener

        sources, listener = options.model_sources(models), Listener(host, port)
        for warning in listener.warnings(keyed=settings["key"] is not None):
            out.say(f"warning: {warning}")
        loaded = load(agent, sources, seed=seed)
        consult(loaded, Experience(settings.pop("bank"), settings.pop("reflector")))
        for note in loaded.notes:
            out.say(f"warning: {note}")
        app = create_app(loaded, **settings)
        address = {"url": listener.url, "host": listener.host, "port": listener.port, "model": loaded.name}
        out.result(f"Serving {loaded.name} at {listener.url}", address)
        listener.serve(app)
