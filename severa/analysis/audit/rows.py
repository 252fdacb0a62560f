"""Finds the training rows that break the spec. Data may be noisy, so these are only warnings."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path

from severa.analysis.audit.contracts import Contract
from severa.analysis.audit.findings import Finding, quoted, shown
from severa.lang.source import NOWHERE, Source, Span, encoding_of
from severa.lang.walk import free_variables
from severa.tasks.examples import Example

_MOST_LINES = 8


def broken_rows(contract: Contract, examples: Sequence[Example], file: Path | None) -> Iterator[Finding]:
    """One for each clause, at the first row that breaks it."""
    bench, agent = contract.bench, contract.routine
    clauses = [*agent.requires, *agent.ensures]
    tests = [(free_variables(c.condition).keys(), bench.test([c.condition])) for c in clauses]
    breaking: dict[int, list[Example]] = {}
    checked = 0
    for example in bench.while_time(examples, 10 if bench.effort.thorough else 2):
        row, checked = example.inputs | example.outputs, checked + 1
        for i, (needs, holds) in enumerate(tests):
            if needs <= row.keys() and holds(row) is False:
                breaking.setdefault(i, []).append(example)
                if i < len(agent.requires):
                    break
    if checked < len(examples):
        bench.undecided.append(f"whether the last {len(examples) - checked:,} rows of the data meet the spec")
    for i, rows in breaking.items():
        first, lines = (
            rows[0],
            ", ".join(str(row.line) for row in rows[:_MOST_LINES]) + ", ..." * (len(rows) > _MOST_LINES),
        )
        count = f"{len(rows):,} of {checked:,} rows break" if len(rows) > 1 else "a row of the data breaks"
        values = first.inputs | first.outputs
        yield Finding(
            "row-breaks-spec",
            f"{count} {quoted(clauses[i].span)}, on line{'s' * (len(rows) > 1)} {lines}: {shown(values)}",
            _line(file, first.line) if file else NOWHERE,
            "correct the data or the clause: no agent can take, or give, what the spec forbids",
            ((clauses[i].span, "the clause"),),
            "warning",
            values,
        )


def _line(file: Path, line: int) -> Span:
    try:
        raw = file.read_bytes()
    except OSError:
        return NOWHERE
    lines = Source("", raw.decode(encoding_of(raw), "replace")).text
    text = "\n" * (line - 1) + "".join(lines.split("\n")[line - 1 : line])
    return Span(Source(str(file), text), line - 1, len(text))
