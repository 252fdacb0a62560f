"""A file of traces, as what the first stage teaches: each row is an example, with the reasoning that solved it."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from severa.errors import DataError, UsageError
from severa.learn.method import TrainingJob
from severa.learn.prune_traces.rows import read_traces
from severa.models.callables import read_reasoned
from severa.models.prompting.replies import CLOSE, OPEN
from severa.runtime.guards import Reply, Request
from severa.runtime.public import dumps, to_json
from severa.tasks.examples import Example, Split, read_examples
from severa.tasks.parts import admitted_examples

Said = tuple[str, str]
"""Reasoning, and the reply that followed it."""


@dataclass(frozen=True)
class Shown:
    example: Example
    replies: Sequence[Said]
    """One for each call of the model, in order."""


def read_shown(path: Path, job: TrainingJob) -> list[Shown]:
    """Without the rows on which the agent is validated or tested."""
    if not isinstance(job.material, Split):
        raise UsageError("`sft.traces` needs examples, and this agent has tasks\n  help: unset it, to use its own runs")
    thoughts = read_traces(path, None).thoughts
    examples = admitted_examples(job.agent.machine, read_examples(path, job.agent.program), path, job.progress)
    by_line = {example.line: example for example in examples}
    if len(by_line) < len(examples) or len({(one.line, one.field, one.start) for one in thoughts}) < len(thoughts):
        raise DataError(f"{path} has several rows on one line\n  help: end each row with a line feed, as in JSON Lines")
    replies: dict[int, list[Said]] = {}
    for thought in thoughts:
        if (example := by_line.get(thought.line)) and thought.text.strip():
            replies.setdefault(thought.line, []).append((thought.text, _reply(thought.answer, example)))
    held = {example.input_key for example in (*job.material.validation, *job.material.test)}
    shown = [Shown(by_line[line], own) for line, own in replies.items() if by_line[line].input_key not in held]
    if not shown:
        raise DataError(f"{path} has no row with reasoning, other than those held out for validation and the test")
    if left := len(examples) - len(shown):
        job.progress(f"leaving out {left:,} rows of {path}, which are held out or have no reasoning")
    return shown


class Replay:
    """Stands in for the model in one run, so that the guard and the loss judge a trace before it is taught."""

    deterministic = False

    def __init__(self, replies: Iterable[Said]) -> None:
        self._left = iter(replies)

    def sample(self, request: Request) -> Reply:
        if (said := next(self._left, None)) is None:
            return Reply(failure="the row has no further reply", final=True)
        return read_reasoned(f"{OPEN}{said[0]}{CLOSE}{said[1]}", request)


def _reply(found: str, example: Example) -> str:
    """The row's response, or else its expected result. An input named `text` or `content` is no response."""
    if found and found not in example.inputs.values():
        return found
    value = next(iter(example.outputs.values())) if len(example.outputs) == 1 else example.outputs
    return value if isinstance(value, str) else dumps(to_json(value))
