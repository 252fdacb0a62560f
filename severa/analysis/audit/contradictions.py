"""Finds axioms and extern `ensures` that cannot all be true, whatever the externs do."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import islice

from severa.analysis.audit.bench import Bench
from severa.analysis.audit.facts import Fact
from severa.analysis.audit.findings import Finding, quoted, shown
from severa.analysis.audit.terms import opaque
from severa.analysis.audit.values import Row
from severa.lang import tree as t
from severa.lang.source import Span
from severa.lang.walk import substitute, walk

_MOST_INSTANCES = 150
_MOST_FOR_A_FACT = 27
_MOST_CLASHES = 5


def groups(bench: Bench, facts: Sequence[Fact]) -> list[list[Fact]]:
    """Facts can contradict each other only through a function that has no body."""
    found: list[tuple[set[str], list[Fact]]] = []
    for fact in (fact for fact in facts if not fact.is_about_method):
        names = opaque(bench.program, [fact.instance])
        linked = [group for group in found if group[0] & names]
        found = [group for group in found if group not in linked]
        found.append((names.union(*(group[0] for group in linked)), [f for g in linked for f in g[1]] + [fact]))
    return [sorted(members, key=facts.index) for _, members in found]


def contradictions(bench: Bench, group: list[Fact], *, tested: bool) -> Iterator[tuple[list[Fact], Finding]]:
    """Each minimal set that is found. `tested` says that running has already judged each of the group."""
    for _ in range(_MOST_CLASHES):
        core = bench.clash([fact.formula for fact in group], {})
        clashing = [] if isinstance(core, str) else [group[i] for i in core]
        instances = _instances(bench, clashing or group) if clashing or (core == "unknown" and not tested) else []
        clashing = clashing or list(dict.fromkeys(fact for fact, _ in instances))
        if not clashing:
            if core == "unknown" and not tested:
                names = ", ".join(dict.fromkeys(f"`{fact.owner.name}`" for fact in group))
                bench.undecided.append(f"whether what is trusted in {names} is consistent")
            return
        yield clashing, _finding(clashing, instances)
        group = [fact for fact in group if fact.span != clashing[-1].span]


def _instances(bench: Bench, facts: Sequence[Fact]) -> list[tuple[Fact, Row]]:
    """Cases of these facts that clash. Z3 can miss them among quantifiers, and they show a reader where to look."""
    each = min(_MOST_FOR_A_FACT, max(3, _MOST_INSTANCES // len(facts)))
    literals = dict.fromkeys((n.value, n.type) for f in facts for n in walk(f.instance) if isinstance(n, t.Literal))
    rows = (islice(bench.sampler.rows(fact.types, 3 * each, beside=literals), each) for fact in facts)
    cases = [(fact, row) for fact, its in zip(facts, rows, strict=True) for row in its]
    core = bench.clash([_instance(bench, fact, row) for fact, row in cases], {})
    return [] if isinstance(core, str) else [cases[i] for i in core]


def _instance(bench: Bench, fact: Fact, row: Row) -> t.Expr:
    literals = {name: bench.values.literal(row[name], type) for name, type in fact.types.items()}
    return substitute(fact.instance, literals)


def _finding(clashing: Sequence[Fact], instances: Sequence[tuple[Fact, Row]]) -> Finding:
    rows = {fact.span: row for fact, row in reversed(instances) if row}
    owners = {fact.span: fact.owner.name for fact in clashing}
    *others, last = owners

    def where(span: Span) -> str:
        return f" at {shown(rows[span])}" if span in rows else ""

    clauses = [f"{quoted(span)} of `{owners[span]}`" for span in owners]
    message = f"{clauses[-1]}{where(last)} " + (f"contradicts {' and '.join(clauses[:-1])}" if others else "is false")
    return Finding(
        "contradictory-axioms" if others else "false-axiom",
        f"{message}, so anything at all can be proved",
        last,
        "add a `requires` that keeps these apart, or remove the wrong one" if others else "correct it, or remove it",
        tuple((span, f"this is also trusted{where(span)}") for span in others),
        values=rows.get(last),
    )
