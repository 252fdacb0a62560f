"""Property tests of the trusted list against the Python that implements it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, islice
from typing import Any

from severa.analysis.audit.bench import NO_ANSWER, Bench, Test
from severa.analysis.audit.facts import Fact
from severa.analysis.audit.findings import Finding, quoted, shown
from severa.analysis.audit.sampling import HUGE
from severa.analysis.audit.sandbox import Reply
from severa.analysis.audit.terms import conditions, negation, opaque, parts_over, types_of
from severa.analysis.audit.values import Row
from severa.lang import tree as t
from severa.lang.types import INT, NAT, Type
from severa.lang.walk import free_variables, walk
from severa.runtime.values import Undefined

_FAULTS = {
    "raised": ("extern-raises", "raised", "handle this input in Python, or exclude it with a `requires`"),
    "died": ("extern-raises", "failed:", "handle this input in Python, or exclude it with a `requires`"),
    "mistyped": ("extern-wrong-type", "returned a value of the wrong type:", "mend the Python, or the result's type"),
}
_REPEATS = 40
_FEW_CASES = 10


class Trials:
    """The bench's program must promise nothing of its externs, or the runtime would check that in our place."""

    def __init__(self, bench: Bench) -> None:
        self.bench, self.sandbox = bench, bench.sandbox
        self.passes: Counter[Fact] = Counter()

    def imports(self, extern: t.Routine) -> Iterator[Finding]:
        reply = self.sandbox.load(extern.name)
        if reply.kind == "value":
            self.bench.sampler.learn(reply.content)
            return
        message = (
            f"the extern `{extern.name}` was not tested, as it cannot be imported from `{extern.setting('extern')}`"
        )
        help = "install that module, or put it beside the program, in the current folder or on PYTHONPATH"
        yield Finding("extern-not-imported", f"{message}: {reply.content}", extern.span, help, severity="warning")

    def falsehoods(self, owner: t.Routine, facts: Sequence[Fact]) -> Iterator[tuple[Fact, Finding]]:
        """At most one for each clause. The facts share rows, which spares calls."""
        bench, types, requires = self.bench, types_of(owner.params), conditions(owner.requires)
        tests = {fact: self._test(fact) for fact in facts if self.can_run(fact)}
        failures: dict[Fact, Row] = {}

        def attempt(fact: Fact, row: Row) -> None:
            if fact not in failures:
                outcome = tests[fact](row)
                self.passes[fact] += outcome is True
                if outcome is False:
                    failures[fact] = row

        if tests or owner.has("extern"):
            for row in bench.while_time(bench.meeting(requires, types, bench.effort.rows), 2):
                self._results(owner, row)
                for fact in (fact for fact in tests if fact.binders == owner.params):
                    attempt(fact, row)
        for fact in tests:
            for row in bench.while_time(self._aimed(fact) if fact not in failures else ()):
                attempt(fact, row)
        for fact in {fact.span: fact for fact in reversed(failures)}.values():
            yield fact, self._false(fact, tests[fact], failures[fact])

    def can_run(self, fact: Fact) -> bool:
        needed = opaque(self.bench.program, [fact.instance]) | ({fact.owner.name} if fact.is_about_method else set())
        return all(
            self.bench.program.routines[n].has("extern") and self.sandbox.load(n).kind == "value" for n in needed
        )

    def _aimed(self, fact: Fact) -> Iterator[Row]:
        """Rows for a fact whose own premises few of the shared rows met, or that Z3 can judge by itself."""
        bench, premises = self.bench, [p for p in fact.premises if free_variables(p).keys() <= fact.types.keys()]
        if fact.binders and not fact.is_about_method and not opaque(bench.program, [fact.instance]):
            yield from filter(None, [bench.solve([negation(fact.instance)], fact.types)])
        if fact.binders and self.passes[fact] < _FEW_CASES:
            yield from bench.meeting(premises, fact.types, bench.effort.rows)

    def _test(self, fact: Fact) -> Test:
        """None also where the premises do not hold."""
        owner, bench = fact.owner, self.bench
        if not owner.has("extern"):
            applies, holds = bench.test(() if owner.results else fact.premises), bench.test([fact.instance])
            return lambda row: holds(row) if applies(row) else None
        admits, applies, holds = map(bench.test, (conditions(owner.requires), fact.premises, [fact.claim]))

        def test(row: Row) -> bool | None:
            results = self._results(owner, row) if admits(row) else None
            return holds(row | results) if results is not None and applies(row | results) else None

        return test

    def _results(self, routine: t.Routine, row: Row) -> Row | None:
        if not routine.has("extern") or (reply := self._call(routine, row)).kind != "value":
            return None
        results = [reply.content] if len(routine.results) == 1 else reply.content
        return dict(zip(types_of(routine.results), results, strict=True))

    def _call(self, extern: t.Routine, row: Row) -> Reply:
        return self.sandbox.call(extern.name, tuple(row[param.name] for param in extern.params))

    def _shrunk(self, row: Row, types: dict[str, Type], fails: Callable[[Row], bool]) -> Row:
        return self.bench.values.shrunk(row, types, fails, self.bench.timer(2))

    def _false(self, fact: Fact, test: Test, row: Row) -> Finding:
        row, owner = self._shrunk(row, fact.types, lambda smaller: test(smaller) is False), fact.owner
        given = f" for {shown(row)}" if row else ""
        if results := self._results(owner, row):
            returned = shown(next(iter(results.values())) if len(results) == 1 else results)
            message = f"the extern `{owner.name}` breaks {quoted(fact.span)}{given}: it returned {returned}"
            help = "mend the Python, weaken the clause, or exclude this input with a `requires`"
            return Finding("extern-breaks-ensures", message, fact.span, help, values=row)
        calls = list(islice(self._calls(fact, row), 3))
        message = f"the axiom `{owner.name}` is false{given}" + f", where {' and '.join(calls)}" * bool(calls)
        help = "state only what is true of the implementation, or exclude this input with a `requires`"
        return Finding("false-axiom", message, fact.span, help, values=row)

    def _calls(self, fact: Fact, row: Row) -> Iterator[str]:
        closed = (n for n in walk(fact.claim) if isinstance(n, t.Call) and not free_variables(n))
        for call in dict.fromkeys(chain(parts_over(row, [fact.claim]), closed)):
            if isinstance(call, t.Call) and self.bench.program.routines[call.name].has("extern"):
                try:
                    yield f"{quoted(call.span)} is {shown(self.bench.evaluator(call)(row))}"
                except (Undefined, *NO_ANSWER):
                    continue

    def misbehaviour(self, extern: t.Routine, *, relied_on: bool) -> Iterator[Finding]:
        """What is wrong among all the calls so far, whichever test made them."""
        types, admits = types_of(extern.params), self.bench.test(conditions(extern.requires))
        replies = [(dict(zip(types, args, strict=True)), r) for args, r in self.sandbox.replies[extern.name].items()]
        by_kind: dict[str, Row] = {}
        for row, reply in replies:
            if reply.kind != "value" and self._kind(reply, row, types) not in by_kind and admits(row):
                by_kind[self._kind(reply, row, types)] = row
        if isinstance(extern, t.Function):
            yield from self._impurity(extern, [row for row, reply in replies if reply.kind == "value"], admits)
        for kind, row in by_kind.items():
            if kind in _FAULTS:
                yield self._fault(extern, kind, row, admits)
                continue
            message = f"`{extern.name}` gave no answer for {shown(row)}: {self._call(extern, row).content}"
            if kind == "strained" or not relied_on:
                self.bench.undecided.append(f"how {message}".replace("gave no answer", "behaves", 1))
            else:
                help = "see whether it hangs there, or needs something that this machine lacks"
                yield Finding("extern-no-answer", f"the extern {message}", extern.span, help, (), "warning", row)

    def _kind(self, reply: Reply, row: Row, types: dict[str, Type]) -> str:
        """An extern may fairly run out of time or room on a huge integer."""
        parts = (part for name, type in types.items() for part in self.bench.values.inside(row[name], type))
        exhausted = reply.kind in ("late", "died", "hindered") or str(reply.content).startswith("OverflowError")
        return "strained" if exhausted and any(of in (INT, NAT) and abs(n) > HUGE for n, of in parts) else reply.kind

    def _fault(self, extern: t.Routine, kind: str, row: Row, admits: Test) -> Finding:
        code, verb, help = _FAULTS[kind]
        if kind != "died":
            row = self._shrunk(
                row, types_of(extern.params), lambda r: bool(admits(r)) and self._call(extern, r).kind == kind
            )
        given = f"for {shown(row)}" + ", which meets its `requires`" * bool(extern.requires)
        message = f"{given}, the extern `{extern.name}` {verb} {self._call(extern, row).content}"
        return Finding(code, message, extern.span, help, values=row)

    def _impurity(self, extern: t.Function, rows: list[Row], admits: Test) -> Iterator[Finding]:
        answers: dict[tuple[Any, ...], tuple[Any, Any]] = {}

        def differs(row: Row) -> bool:
            args = tuple(row.values())
            if admits(row):
                first, second = self._call(extern, row), self.sandbox.call_again(extern.name, args)
                if first.kind == second.kind == "value" and first.content != second.content:
                    answers[args] = first.content, second.content
            return args in answers

        spread = rows[:: max(1, len(rows) // _REPEATS)]
        again = (spread[i % len(spread)] for i in range(_REPEATS if spread else 0))
        if (row := next(filter(differs, self.bench.while_time(again)), None)) is not None:
            row = self._shrunk(row, types_of(extern.params), differs)
            first, second = map(shown, answers[tuple(row.values())])
            message = f"the extern `{extern.name}` is not pure: for {shown(row)} it returned {first}, and then {second}"
            help = "a proof takes a function to give one value for the same arguments; declare it as a method"
            yield Finding("extern-not-pure", message, extern.span, help, values=row)

    def untested(self, fact: Fact) -> Finding | None:
        """Why an axiom's claim met no test. An extern's own claims about a ghost function are what defines it."""
        program, name = self.bench.program, fact.owner.name
        needed = sorted(opaque(program, [fact.instance]))
        ghosts = [other for other in needed if not program.routines[other].has("extern")]
        if self.passes[fact] or (fact.owner.has("extern") and (ghosts or not self.can_run(fact))):
            return None
        if (
            not needed
            and not fact.is_about_method
            and isinstance(self.bench.clash([negation(fact.instance)], fact.types), list)
        ):
            return None
        if fact.owner.has("extern"):
            self.bench.undecided.append(f"whether `{name}` meets {quoted(fact.span)}: no test reached it")
            return None
        missing = [other for other in needed if other not in ghosts and self.sandbox.load(other).kind != "value"]
        why = "no input was found on which it could be run"
        why = (
            f"`{ghosts[0]}` has no implementation"
            if ghosts
            else f"`{missing[0]}` cannot be imported"
            if missing
            else why
        )
        help = "every proof takes it on faith, so check it by hand"
        return Finding(
            "untested-axiom", f"the axiom `{name}` could not be tested: {why}", fact.span, help, (), "warning"
        )
