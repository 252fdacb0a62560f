"""Evaluates an agent on examples: those of a file, or else the part of its own data that nothing has learnt from."""

from __future__ import annotations

from pathlib import Path

from severa.agents.agent import Agent
from severa.agents.bundle import TEST_ROWS
from severa.conversations.conversation import dialogue_of
from severa.errors import DataError
from severa.evaluate.metrics import example_metrics
from severa.evaluate.results import Evaluation
from severa.rollouts.datasets import ExampleDataset, example_losses
from severa.rollouts.executor import Executor, gather
from severa.rollouts.intervals import BootstrapPreloader
from severa.rollouts.sections import RolloutReviser
from severa.tasks.examples import Example, admitted_examples, data_file, is_labelled, read_examples, split_for
from severa.tasks.losses import loss_for


def evaluate_examples(
    executor: Executor, agent: Agent, data: Path | None, *, unguarded: bool, reviser: RolloutReviser | None = None
) -> Evaluation:
    """Run the agent on each example of `data`, or by default on its test examples, and score it.

    A `reviser` may change the rollouts before they are scored. Its report is the result's `confidence`.
    """
    examples = _read_examples(agent, data)
    loss = loss_for(agent.program, agent.folder) if is_labelled(agent.program, examples) else None
    if reviser:
        reviser.prepare(data or _own_data(agent))

    running = executor.run(agent, ExampleDataset(loss), examples, unguarded=unguarded)
    preloader = BootstrapPreloader(len(examples))
    batch = gather(preloader.during(running), f"{len(examples)} examples")
    preloader.wait()

    confidence = None
    if reviser:
        batch, confidence = reviser.revise(batch, loss)

    losses = example_losses(agent.machine, loss, batch.rollouts) if loss else []
    figures = {"agent": agent.name, "unguarded": unguarded, "stopped": batch.stopped, "seconds": batch.seconds}
    if confidence is not None:
        figures["confidence"] = confidence.to_json()
    return Evaluation(
        figures=figures | example_metrics(batch.rollouts, loss, losses),
        rollouts=batch.rollouts,
        confidence=confidence,
        losses=losses,
        counts_mistakes=loss is not None and loss.counts_mistakes,
    )


def _own_data(agent: Agent) -> Path | None:
    """A bundle's test rows, or the data that a program names."""
    if not agent.manifest:
        return data_file(agent.program)
    return agent.folder / TEST_ROWS if TEST_ROWS in agent.manifest.get("files", ()) else None


def _read_examples(agent: Agent, data: Path | None) -> list[Example]:
    # A bundle's rows are its test part already, whereas a program's data has yet to be split.
    if data is None and agent.manifest:
        data = _own_data(agent)
    if data is not None:
        return admitted_examples(agent.machine, read_examples(data, agent.program, labelled=False), data)

    examples = []
    own = _own_data(agent)
    if own:
        examples = admitted_examples(agent.machine, read_examples(own, agent.program), own)
    test = split_for(agent.program, examples).test
    if test:
        return test

    cause = "its data was too small to set any aside" if data_file(agent.program) else "its spec names no data"
    help = "name some with `--data FILE`"
    if dialogue_of(agent.machine):
        help += ", or an environment with `--environment NAME`"
    raise DataError(f"`{agent.name}` has no test examples: {cause}\n  help: {help}")
