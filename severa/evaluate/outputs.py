"""The files that an evaluation writes. They are checked before any run, so that none replaces or exposes an input."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from severa.agents.agent import Agent
from severa.agents.bundle import BANK
from severa.agents.outputs import OutputFile, check_not_used, json_lines
from severa.agents.records import EVALUATION, RecordFile, program_json
from severa.evaluate.results import EvaluationResult

_TRACE = json_lines(
    "a trace of `severa eval`",
    "line inputs expected outputs loss violated error trace first_error",
    "format id task_id trial needs_write factors score measures ended error violated messages steps first_error",
)


class EvaluationOutputs:
    """The record that `severa report` reads, and the trace of every run.

    Making it checks each output against the inputs, and against the outputs before it.

    Args:
        agent: The agent that is evaluated.
        agent_path: Where that was opened from.
        inputs: The files that the evaluation reads.
        bank: The experience bank that it may add to.
        out: The folder for the record.
        trace: The file for the trace.
    """

    def __init__(
        self,
        agent: Agent,
        agent_path: Path,
        inputs: Sequence[Path | None],
        *,
        bank: str | os.PathLike[str] | None,
        out: str | os.PathLike[str] | None,
        trace: str | os.PathLike[str] | None,
    ) -> None:
        if bank:
            if Path(bank).name != BANK:  # a bundle's own bank may be added to
                check_not_used([Path(bank)], inputs)
            inputs = [Path(bank), *inputs]
        self._record = RecordFile(Path(out) / EVALUATION, "evaluation", inputs) if out else None
        self._trace = OutputFile(Path(trace), _TRACE, inputs) if trace else None
        if self._record:
            self._record.check()
        if self._trace:
            self._trace.check(self._record.path if self._record else None)
        # The program is described now, since its files may be edited while it is evaluated.
        self._program = program_json(agent.bundle.proof, agent_path) if self._record else {}

    def write(self, result: EvaluationResult[Any]) -> None:
        """Write those that were asked for."""
        if self._record:
            self._record.write(self._program, result.to_json(), result.rows())
        if self._trace:
            self._trace.write_lines(result.rows())
