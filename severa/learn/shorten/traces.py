"""A file of traces for SFT to learn from: each row is an example, with the reasoning that solved it."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from severa.agents.agent import Agent
from severa.errors import DataError, UsageError
from severa.learn.prune_traces.rows import read_traces
from severa.models.callables import read_reasoned
from severa.models.prompting.replies import CLOSE, OPEN
from severa.progress import log
from severa.runtime.model import Reply, Request
from severa.runtime.public import dumps, to_json
from severa.tasks.environments.interface import Environment
from severa.tasks.examples import Example, Split, admitted_examples, read_examples

ReasonedReply = tuple[str, str]
"""Reasoning, and the reply that followed it."""


@dataclass(frozen=True)
class TracedExample:
    """An example, with what a model thought and said in solving it."""

    example: Example
    replies: Sequence[ReasonedReply]
    """One for each call of the model, in order."""


def read_traced_examples(path: Path, agent: Agent, material: Split | Environment) -> list[TracedExample]:
    """Read the rows that have reasoning, but not those on which the agent is validated or tested."""
    if not isinstance(material, Split):
        raise UsageError("`sft.traces` needs examples, and this agent has tasks\n  help: unset it, to use its own runs")
    spans = read_traces(path, None).spans
    examples = admitted_examples(agent.machine, read_examples(path, agent.program), path)
    # The two readings of the file are matched by line.
    by_line = {example.line: example for example in examples}
    places = {(span.line, span.field, span.start) for span in spans}
    if len(by_line) < len(examples) or len(places) < len(spans):
        raise DataError(f"{path} has several rows on one line\n  help: end each row with a line feed, as in JSON Lines")

    replies: dict[int, list[ReasonedReply]] = {}
    for span in spans:
        if span.line in by_line and span.text.strip():
            reply = _reply_text(span.answer, by_line[span.line])
            replies.setdefault(span.line, []).append((span.text, reply))

    held_out = {example.input_key for example in (*material.validation, *material.test)}
    traced = []
    for line, row_replies in replies.items():
        if by_line[line].input_key not in held_out:
            traced.append(TracedExample(by_line[line], row_replies))
    if not traced:
        raise DataError(f"{path} has no row with reasoning, other than those held out for validation and the test")
    if left_out := len(examples) - len(traced):
        log.info(f"leaving out {left_out:,} rows of {path}, which are held out or have no reasoning")
    return traced


def describe_traces(traces: Sequence[TracedExample]) -> str:
    """All that the traces hold, as text. Checkpoints store a digest of it, so its form is fixed."""
    if not traces:
        return ""
    rows = [f"Shown(example={traced.example!r}, replies={traced.replies!r})" for traced in traces]
    return f"[{', '.join(rows)}]"


class ReplayedModel:
    """A `Model` that gives a row's replies in turn, for the guard and the loss to judge before they are taught."""

    deterministic = False

    def __init__(self, replies: Iterable[ReasonedReply]) -> None:
        self._remaining = iter(replies)

    def sample(self, request: Request) -> Reply:
        """Give the next reply, or fail for good if there is none."""
        following = next(self._remaining, None)
        if following is None:
            return Reply(failure="the row has no further reply", final=True)
        reasoning, reply = following
        return read_reasoned(f"{OPEN}{reasoning}{CLOSE}{reply}", request)


def _reply_text(response: str, example: Example) -> str:
    """The row's response, or else its expected result. An input named `text` or `content` is no response."""
    if response and response not in example.inputs.values():
        return response
    value = next(iter(example.outputs.values())) if len(example.outputs) == 1 else example.outputs
    return value if isinstance(value, str) else dumps(to_json(value))
