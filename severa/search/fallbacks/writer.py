"""Writes a fallback as statements, and a whole candidate as text."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

from severa.lang import tree as t
from severa.lang.printer import show_program
from severa.lang.program import callees
from severa.lang.source import NOWHERE
from severa.lang.types import BOOL, REAL, STRING
from severa.lang.walk import join, rewrite, split, variable, walk
from severa.search.fallbacks.defined import defined, fits
from severa.search.fallbacks.facts import Reader
from severa.search.fallbacks.goal import Goal
from severa.search.fallbacks.hints import hints, specialised
from severa.search.fallbacks.lifting import Lifter
from severa.search.fallbacks.needs import Step
from severa.search.fallbacks.pruning import promised, pruned
from severa.search.fallbacks.selection import Chain
from severa.search.fallbacks.terms import (
    TRUE,
    all_of,
    bare,
    binder_of,
    bound_by,
    combine,
    compare,
    constant,
    number,
    put,
    tidy,
    unused_name,
)

_DEEPEST = 30
"""Well within the language's limit on nested brackets."""


@dataclass(frozen=True)
class Fallback:
    """Each term is tested as the agent runs, but for the last resort's last: Dafny must prove that one."""

    goal: Goal
    repairs: Chain
    resort: Chain
    is_a_choice: bool = False
    """Whether to return any reply at all is to choose one action of several."""


class Writer:
    def __init__(self, reader: Reader) -> None:
        self.reader, self.space = reader, reader.space
        self.lifted = Lifter(self.space).lifted
        self._tests: dict[Goal, str] = {}
        self._repairs: dict[t.Expr, str] = {}
        self._specialised: dict[t.Expr, t.Expr] = {}

    def program(self, methods: Sequence[t.Method]) -> str:
        """The methods, after all that they need."""
        finished = [self._finished(method) for method in methods]
        needed = [self._finished(d) if not self.space.is_library(d.name) else d for d in self.space.needed(finished)]
        return show_program([*needed, *finished])

    def _finished(self, d: t.Declaration) -> t.Declaration:
        def subtracted(n: t.Node) -> t.Node:
            # Dafny 2.3 takes the negative of a `nat` for a `nat`.
            if isinstance(n, t.Unary) and n.op == "-" and n.type != REAL and constant(n) is None:
                return combine(number(0), "-", n.operand)
            return n

        return tidy(rewrite(d, subtracted), self.space.taken)

    def asking(self, goal: Goal, model: t.Method, args: Sequence[t.Expr]) -> list[t.Stmt]:
        """The model's call. Text that takes work to write comes from a method, which keeps it out of the proof."""
        space = self.space
        prepared: list[t.Stmt] = []
        passed: list[t.Expr] = []
        for param, arg in zip(model.params, map(self.lifted, args), strict=True):
            if arg.type == STRING and callees(arg):
                result, name = (
                    t.Binder(unused_name("text", space.taken), STRING),
                    space.reserve(f"Write{param.name.title()}"),
                )
                body = t.Block(tuple(self.body(_appending(variable(result), arg))))
                space.define(t.Method(name, bare(goal.inputs), (result,), body=body))
                written = t.Call(name, tuple(map(variable, goal.inputs)))
                arg = t.Name(space.reserve(param.name), type=STRING)
                prepared.append(t.Declare((binder_of(arg),), (written,)))
            passed.append(arg)
        return self.body([*prepared, t.Invoke(tuple(map(variable, goal.results)), model.name, tuple(passed))])

    def body(self, statements: Iterable[t.Stmt], after: Sequence[t.Stmt] = ()) -> list[t.Stmt]:
        """The statements, after those that list the sets which they use and which `after` has not listed."""
        statements = list(statements)
        wanted, done = (
            {n.name for s in part for n in walk(s) if isinstance(n, t.Name)} for part in (statements, after)
        )
        lists = [
            t.Declare(
                (binder_of(listed),),
                (
                    t.Call(
                        self.space.names["ListStrings" if listed.type.args[0].args else "ListIntegers"],
                        (self.space.running(members),),
                    ),
                ),
            )
            for members, listed in self.space.listings.items()
            if listed.name in wanted - done
        ]
        return [*lists, *statements]

    def acceptable(self, goal: Goal, values: Sequence[t.Expr]) -> t.Expr:
        """A test, for code that runs, of whether these results meet the goal."""
        space = self.space
        if goal not in self._tests:
            self._tests[goal] = name = space.reserve(
                "AcceptableReply" if goal.results != space.agent.results else "Acceptable"
            )
            conditions = [clause.condition for clause in goal.clauses]
            groups = [join("&&", conditions[at : at + _DEEPEST], NOWHERE) for at in range(0, len(conditions), _DEEPEST)]
            body = space.running(join("&&", groups, NOWHERE))
            params = bare((*goal.inputs, *goal.results))
            requires = tuple(map(t.Clause, goal.premises))
            space.define(t.Function(name, params, (t.Binder("", BOOL),), requires, body=body, kind="predicate"))
        typed = [fits(space, value, result.type) for value, result in zip(values, goal.results, strict=True)]
        return all_of([*typed, t.Call(self._tests[goal], (*map(variable, goal.inputs), *values), type=BOOL)])

    def fallback(self, fallback: Fallback) -> list[t.Stmt]:
        goal, space = fallback.goal, self.space
        repairs = [self._repair(goal, term) for term in fallback.repairs]
        local, found = set(space.taken), list[t.Stmt]()
        for repair in repairs:
            found += self._returning(goal, _local("repaired", goal.answer, local), repair)
        blank = space.default(goal.sample.type)
        is_a_choice = isinstance(blank, t.Construct) and blank.args and len(space.program.constructors(blank.type)) > 1
        if found and (is_a_choice or fallback.is_a_choice):
            # This is what the fallback sees when there was no reply. The model did not make that choice.
            found = [t.If(compare(goal.sample, "!=", blank), t.Block(tuple(found)))]
        *tested, last = fallback.resort
        given = hints(self.reader, replace(goal, contract=TRUE), last, TRUE)
        for term in tested:
            found += self._proposal(goal, term, local)
        found += [*given, *self._steps(last, local, None, lambda e: self.assign(goal, e, local), self._provable)]
        return [*found, *(s for s in hints(self.reader, goal, last, goal.sample) if s not in given)]

    def _repair(self, goal: Goal, term: t.Expr) -> t.Expr:
        """The term, or the call of a method that computes it and so keeps it out of the guard's proof."""
        space = self.space
        is_simple = not any(bound_by(n) or (isinstance(n, t.Call) and space.is_recursive(n.name)) for n in walk(term))
        if is_simple and pruned(space, defined(space, term), goal.premises) == TRUE:
            return self.lifted(term)
        if term not in self._repairs:
            self._repairs[term] = name = space.reserve("Repair")
            local = set(space.taken)
            result = _local("repaired", goal.answer, local)
            steps = self._steps(term, local, goal.premises, lambda e: [t.Assign((result,), (e,))], self.lifted)
            unchanged = [t.Assign((result,), (goal.sample,))] * isinstance(steps[-1], t.If)
            params, body = bare((*goal.inputs, *goal.results)), t.Block(tuple(self.body([*unchanged, *steps])))
            space.define(t.Method(name, params, (binder_of(result),), tuple(map(t.Clause, goal.premises)), body=body))
        return t.Call(self._repairs[term], tuple(map(variable, (*goal.inputs, *goal.results))))

    def _proposal(self, goal: Goal, term: t.Expr, local: set[str]) -> list[t.Stmt]:
        """A last resort that is tested. Dafny must know what follows if the test fails."""
        name = _local("proposal", goal.answer, local)
        told = hints(self.reader, goal, term, name)
        return self._steps(term, local, goal.premises, lambda e: self._returning(goal, name, e, told), self._provable)

    def _returning(self, goal: Goal, name: t.Name, value: t.Expr, told: Sequence[t.Stmt] = ()) -> list[t.Stmt]:
        """Return the value if it meets the goal."""
        leave = t.Block((t.Assign(tuple(map(variable, goal.results)), tuple(goal.spread(name))), t.Return()))
        return [*_unnested(name, value), *told, t.If(self.acceptable(goal, goal.spread(name)), leave)]

    def _provable(self, term: t.Expr) -> t.Expr:
        if term not in self._specialised:
            self._specialised[term] = self.lifted(specialised(self.space, term))
        return self._specialised[term]

    def assign(self, goal: Goal, value: t.Expr, local: set[str]) -> list[t.Stmt]:
        targets = tuple(map(variable, goal.results))
        if len(targets) == 1 or isinstance(value, t.Display):
            return [t.Assign(targets, tuple(goal.spread(value)))]
        name = _local("results", goal.answer, local)
        return [t.Declare((binder_of(name),), (value,)), t.Assign(targets, tuple(goal.spread(name)))]

    def _steps(
        self,
        term: t.Expr,
        local: set[str],
        known: Sequence[t.Expr] | None,
        finish: Callable[[t.Expr], list[t.Stmt]],
        runnable: Step,
    ) -> list[t.Stmt]:
        """A statement for each of the term's variables. Unless `known` is None, each runs only if it is defined."""
        space, value = self.space, term.values[0] if isinstance(term, t.Let) else term
        legal = TRUE if known is None else pruned(space, defined(space, value), known)
        if isinstance(term, t.Let):
            old = variable(bound_by(term)[0])
            name = _local(old.name.partition("#")[0], old, local)
            more = None if known is None else [*known, legal, promised(space, name, value)]
            rest = self._steps(put(term.body, {old: name}), local, more, finish, runnable)
            found = [t.Declare((binder_of(name),), (runnable(value),)), *rest]
        else:
            found = finish(runnable(value))
        return found if legal == TRUE else [t.If(self.lifted(legal), t.Block(tuple(found)))]


def _local(stem: str, like: t.Name, local: set[str]) -> t.Name:
    local.add(name := unused_name(stem, local))
    return replace(like, name=name)


def _unnested(name: t.Name, value: t.Expr) -> list[t.Stmt]:
    """Declares the name. A value that passes through a call for each of very many rules gets there in several steps."""
    calls: list[t.Call] = []
    while isinstance(value, t.Call) and value.args and value.args[0].type == name.type:
        calls.append(value)
        value = value.args[0]
    steps = []
    for depth, call in enumerate(reversed(calls)):
        if depth and not depth % _DEEPEST:
            steps.append(value)
            value = name
        value = replace(call, args=(value, *call.args[1:]))
    first, *later = [*steps, value]
    return [t.Declare((binder_of(name),), (first,)), *(t.Assign((name,), (step,)) for step in later)]


def _appending(result: t.Name, value: t.Expr) -> list[t.Stmt]:
    """Statements that write a text, one for each of its labelled lines."""
    lines: list[t.Expr] = []
    for part in split("+", value):
        starts_line = isinstance(part, t.Literal) and str(part.value).startswith("\n")
        lines += (
            [combine(result, "+", part) if lines else part]
            if starts_line or not lines
            else [combine(lines.pop(), "+", part)]
        )
    return [t.Assign((result,), (line,)) for line in lines]
