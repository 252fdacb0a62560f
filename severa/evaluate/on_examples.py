"""The evaluation of an agent on examples."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from severa.agents.agent import Agent
from severa.agents.bundle import TEST_ROWS
from severa.agents.outputs import writing
from severa.confidence.options import Calibrating
from severa.confidence.summary import confidence_lines
from severa.conversations.conversation import dialogue_of
from severa.errors import DataError
from severa.evaluate.pool import Pool
from severa.evaluate.summary import summary
from severa.files import restrict
from severa.first_error.reports import FirstErrors
from severa.rollouts.figures import figures
from severa.rollouts.gathering import Progress, gather
from severa.rollouts.trials import Trial, losses
from severa.runtime.public import to_json
from severa.tasks.examples import Example, data_file, read_examples
from severa.tasks.inputs import row_inputs
from severa.tasks.losses import loss_for
from severa.tasks.parts import admitted_examples, is_labelled, split_for


@dataclass(frozen=True)
class Evaluation:
    figures: dict[str, Any]
    trials: Sequence[Trial]
    losses: Sequence[float]
    """One for each trial, or none if the data has no expected results."""
    counts_mistakes: bool = False
    first_errors: FirstErrors | None = None

    @property
    def exit_status(self) -> int:
        """1 if a guarded agent broke a contract, or if no run returned."""
        broke = self.figures["violations"] and not self.figures["unguarded"]
        return int(bool(broke) or self.figures["errors"] == len(self.trials))

    def to_json(self) -> dict[str, Any]:
        return self.figures

    def rows(self) -> list[dict[str, Any]]:
        """What happened on each example."""
        rows = [
            {
                "line": trial.example.line,
                "inputs": to_json(trial.example.inputs),
                "expected": to_json(trial.example.outputs),
                "outputs": to_json(trial.outputs),
                "loss": self.losses[i] if self.losses else None,
                "violated": list(trial.breaches),
                "error": trial.error,
                "trace": trial.trace.to_json(),
            }
            for i, trial in enumerate(self.trials)
        ]
        return self.first_errors.added_to(rows) if self.first_errors else rows

    def __str__(self) -> str:
        errors = self.first_errors.lines() if self.first_errors else ()
        return "\n".join([summary(self.figures), *confidence_lines(self.figures.get("confidence")), *errors])


def on_examples(
    pool: Pool,
    agent: Agent,
    unguarded: bool,
    data: Path | None,
    calibrating: Calibrating,
    workers: int | None,
    progress: Progress,
) -> Evaluation:
    def fault(trial: Trial) -> str:
        return f"{trial.name}: {trial.error}" if trial.failed else ""

    examples = _examples(agent, data, progress)
    loss = loss_for(agent.program, agent.folder) if is_labelled(agent.program, examples) else None
    calibrator = None
    if not unguarded and calibrating.apply_to(agent):
        from severa.confidence.abstention import Calibrator

        calibrator = Calibrator(agent, calibrating, workers, progress)
        if calibrator.learns and calibrator.file:
            with writing(calibrator.file):
                restrict(calibrator.file, row_inputs(agent.program, agent.folder, data or _own_data(agent)))
    running = pool.trials(agent, examples, unguarded=unguarded)
    trials, course = gather(running, f"{len(examples)} examples", fault, progress)
    if calibrator:
        trials, course = calibrator.apply(trials, loss, course)
    each = losses(agent.machine, loss, trials) if loss else []
    about = {"agent": agent.name, "unguarded": unguarded, **course}
    return Evaluation({**about, **figures(trials, loss, each)}, trials, each, bool(loss and loss.counts_mistakes))


def _own_data(agent: Agent) -> Path | None:
    """A bundle's test rows, or the data that a program names."""
    if not agent.manifest:
        return data_file(agent.program)
    return agent.folder / TEST_ROWS if TEST_ROWS in agent.manifest.get("files", ()) else None


def _examples(agent: Agent, data: Path | None, progress: Progress) -> list[Example]:
    if data is None and agent.manifest:
        data = _own_data(agent)
    if data is not None:
        return admitted_examples(agent.machine, read_examples(data, agent.program, labelled=False), data, progress)
    own = _own_data(agent)
    examples = admitted_examples(agent.machine, read_examples(own, agent.program), own, progress) if own else []
    if test := split_for(agent.program, examples).test:
        return test
    cause = "its data was too small to set any aside" if data_file(agent.program) else "its spec names no data"
    other = ", or an environment with `--environment NAME`" * bool(dialogue_of(agent.machine))
    raise DataError(f"`{agent.name}` has no test examples: {cause}\n  help: name some with `--data FILE`{other}")
