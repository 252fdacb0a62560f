"""The commands that put an agent to work: `run` and `serve`."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from severa.cli import options
from severa.cli.console import console
from severa.cli.options import PATH, input_file, model_sources, read_input
from severa.errors import SeveraError

_TRACE_KEYS = "format calls tools notes first_try_rate fallback_rate confidence abstained"
"""The keys of a trace, by which an earlier one is recognised, so that `--trace` replaces no other file."""


@click.command()
@click.argument("path", type=PATH, metavar="AGENT")
@click.option(
    "--input",
    default="{}",
    metavar="JSON",
    help="The agent's arguments, as a JSON object. @FILE reads it from a file, and - from standard input.",
)
@options.models
@options.seed
@click.option(
    "--trace", type=PATH, metavar="FILE", help="Write the run's trace, with every sample, to this file as JSON."
)
@options.bank
@options.reflector
@options.as_json
def run(
    path: Path,
    input: str,
    models: tuple[str, ...],
    seed: int,
    trace: Path | None,
    bank: Path | None,
    reflector: str | None,
    as_json: bool,
) -> None:
    """Run an agent on one input, and print its result as JSON.

    AGENT is a bundle, or a .dfy program, which is proved first.
    """
    with console(as_json) as out:
        from severa.agents.agent import load_agent
        from severa.agents.outputs import OutputFile, json_lines
        from severa.confidence.experience import BankOptions, attach_bank

        inputs = read_input(input)
        agent = load_agent(path, model_sources(models), seed=seed)
        trace_file = None
        if trace:
            from severa.tasks.inputs import agent_inputs

            files_read = [input_file(input), bank, *agent_inputs(path, agent, reflector)]
            trace_file = OutputFile(trace, json_lines("a trace of `severa run`", _TRACE_KEYS), files_read)
            trace_file.check()
        attach_bank(agent, BankOptions(bank, reflector))

        try:
            done = agent.run(**inputs)
        except SeveraError as error:
            for note in agent.stale_copies:  # which may well be the cause
                out.say(f"note: {note}")
            if trace_file and error.trace:
                trace_file.write_lines([error.trace.to_json()])
            raise

        if trace_file:
            trace_file.write_lines([done.trace.to_json()])
        for remark in done.trace.remarks():
            out.say(f"note: {remark}")
        if done.trace.confidence is not None and not done.trace.abstained:
            out.say(f"confidence: {done.trace.confidence:.3f}")
        out.write_json(agent.readable(inputs, done))


@click.command()
@click.argument("path", type=PATH, metavar="AGENT")
@options.models
@click.option("--host", default="127.0.0.1", metavar="ADDRESS", help="The address to listen on.")
@click.option(
    "--port",
    type=click.IntRange(0, 65_535),
    default=8400,
    metavar="N",
    help="The port to listen on. 0 takes any free one.",
)
@click.option(
    "--key",
    envvar="SEVERA_SERVE_KEY",
    show_envvar=True,
    metavar="KEY",
    help="The API key that clients must send. Other users can read a command line, so prefer the variable.",
)
@click.option(
    "--max-bytes",
    type=click.IntRange(1),
    default=4 * 2**20,
    metavar="N",
    help="The largest body that a request may have.",
)
@click.option(
    "--timeout",
    type=click.IntRange(1, 86_400),
    default=300,
    metavar="SECONDS",
    help="The longest that one request may take, with all of its samples.",
)
@click.option("--log-text", is_flag=True, help="Also log what was said, and the arguments of calls.")
@options.bank
@options.reflector
@options.seed
@options.as_json
def serve(
    path: Path,
    models: tuple[str, ...],
    host: str,
    port: int,
    bank: Path | None,
    reflector: str | None,
    seed: int,
    as_json: bool,
    **settings: Any,
) -> None:
    """Put an agent behind an OpenAI-compatible endpoint.

    AGENT is a bundle, or a .dfy program, which is proved first. Each request is logged to standard error.
    """
    with console(as_json) as out:
        from severa.agents.agent import load_agent
        from severa.confidence.experience import BankOptions, attach_bank
        from severa.serve import create_app
        from severa.serve.server import Listener

        sources = model_sources(models)
        # The port is taken first, so that a busy one is reported before a proof or a model is waited for.
        listener = Listener(host, port)
        for warning in listener.warnings(keyed=settings["key"] is not None):
            out.say(f"warning: {warning}")
        agent = load_agent(path, sources, seed=seed)
        attach_bank(agent, BankOptions(bank, reflector))
        for note in agent.notes:
            out.say(f"warning: {note}")
        app = create_app(agent, **settings)
        address = {"url": listener.url, "host": listener.host, "port": listener.port, "model": agent.name}
        out.result(f"Serving {agent.name} at {listener.url}", address)
        listener.serve(app)


COMMANDS = (run, serve)
