"""Symbolic execution of a contract on two histories at once.

The histories are of any length, and differ only in how some calls of one tool were recorded. What is not understood
here becomes a term of which nothing is known, so a gap can make two values seem unrelated, but never alike.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import count, product

from severa.conversations.replies.differences import (
    NUMBERS,
    SAME,
    Contents,
    Difference,
    Differences,
    Plain,
    Unrelated,
    is_empty,
    is_history,
    joined,
    order,
    widened,
)
from severa.conversations.replies.terms import FALSE, TRUE, Pair, Term, Terms, first_atom
from severa.errors import SeveraError
from severa.lang import tree as t
from severa.lang.ghosts import cannot_run
from severa.lang.types import BOOL, COLLECTIONS, NAT, TUPLE, Type
from severa.lang.walk import children, free_variables, map_children, split, walk
from severa.runtime.machine import Machine
from severa.runtime.state import Compiled, State
from severa.runtime.values import Char, Undecided, Undefined

_EXACT_ROUNDS = 4
"""A recursive function's summary is widened after so many rounds."""
_MOST_RUNS = 2_000

Comparison = Callable[[str, Term, Term], Term | None]
"""Gets `==`, `<=` on text, or `in`, and the operands. It may give the answer that is to be assumed."""


@dataclass(frozen=True)
class Scope:
    variables: Mapping[str, Pair]
    depth: int = 0
    """The number of quantifiers round it, by which bound variables are named."""

    def adding(self, variables: Mapping[str, Pair]) -> Scope:
        return replace(self, variables={**self.variables, **variables})


class Runner:
    """Runs the parts of an expression whose operands have known values."""

    def __init__(self, machine: Machine) -> None:
        self.program, self._machine = machine.program, machine
        self._compiled: dict[int, Compiled | None] = {}
        self._closed: dict[int, tuple[t.Comprehension, dict[str, t.Expr]]] = {}

    def closed(self, e: t.Comprehension) -> tuple[t.Comprehension, dict[str, t.Expr]]:
        """It with a variable for each path from outside, such as `h[i].outcome`, and what its variables stand for.

        A path may be known where the variable that it starts from is not.
        """
        if id(e) not in self._closed:
            bound, paths = {node.name for node in walk(e) if isinstance(node, t.Binder)}, dict[t.Expr, str]()

            def named(node: t.Node) -> t.Node:
                if isinstance(node, t.Field | t.Index) and bound.isdisjoint(free_variables(node)):
                    return t.Name(paths.setdefault(node, f"path'{len(self._closed)}'{len(paths)}"), type=node.type)
                return map_children(node, named)

            closed = map_children(e, named)
            meanings = {name: path for path, name in paths.items()}
            self._closed[id(e)] = closed, {name: meanings.get(name, v) for name, v in free_variables(closed).items()}
        return self._closed[id(e)]

    def values(self, e: t.Expr, operands: Sequence[Term]) -> frozenset[object] | None:
        """All that `e` may give, if it can be run. Its operands are its children, or a binder's free variables."""
        known = [operand.values for operand in operands if operand.values]
        if len(known) < len(operands) or math.prod(map(len, known)) > _MOST_RUNS:
            return None
        found, state = set[object](), State({}, check_seconds=self._machine.check_seconds)
        try:
            if (compiled := self._compile(e)) is None:
                return None
            for args in product(*known):
                # Where a clause is undefined it is not met, so such a value releases nothing.
                with suppress(Undefined), state.budget():
                    found.add(compiled(state, 0, *args))
        except (Undecided, SeveraError):
            return None
        return frozenset(found) or None

    def _compile(self, e: t.Expr) -> Compiled | None:
        if id(e) not in self._compiled:
            whole: t.Expr
            if isinstance(e, t.Comprehension):
                whole, names = e, list(free_variables(e))
            else:
                names = [f"operand'{i}" for i in range(len(children(e)))]
                unused = iter(names)
                whole = map_children(e, lambda child: t.Name(next(unused), type=child.type))
            can_run = not cannot_run(self.program, whole)
            self._compiled[id(e)] = self._machine.compiler.expression(whole, names) if can_run else None
        return self._compiled[id(e)]


class PairedEvaluator:
    """`recorded` gives the two ways in which an event of the history, which is a term, may have been recorded."""

    def __init__(
        self, runner: Runner, terms: Terms, recorded: Callable[[Term], Pair], assumed: Comparison | None = None
    ) -> None:
        self._runner, self._program, self._terms = runner, runner.program, terms
        self._recorded, self._assumed = recorded, assumed
        self._differences = Differences(self._program, terms)
        self._calls: dict[Hashable, Pair] = {}
        self._runs: dict[Hashable, Term | None] = {}
        self._summaries: dict[Hashable, Difference] = {}
        self._unfinished: dict[Hashable, Sequence[Difference]] = {}
        """The arguments of each function whose summary is being worked out."""

    def history(self) -> Pair:
        return self._differences.history(self._terms.make("events"))

    def value(self, e: t.Expr, scope: Scope) -> Pair:
        terms = self._terms
        terms.step()
        match e:
            case t.Name(name):
                return scope.variables[name]
            case t.Literal(kind, value):
                return _both(terms.constant(Char(ord(str(value))) if kind == "char" else () if value == "" else value))
            case t.Hinted(_, body):
                return self.value(body, scope)
            case t.Let([t.Binder(name)], [value], body):
                return self.value(body, scope.adding({name: self.value(value, scope)}))
            case t.Conditional(condition, then, otherwise):
                return self._choice(condition, then, otherwise, scope)
            case t.Binary("&&", left, right):
                return self._choice(left, right, FALSE, scope)
            case t.Binary("||", left, right):
                return self._choice(left, TRUE, right, scope)
            case t.Binary("==>", left, right):
                return self._choice(left, right, TRUE, scope)
            case t.Unary("!", operand):
                return self._choice(operand, FALSE, TRUE, scope)
            case t.Field(target) | t.FieldUpdate(target) if self._differences.constructors(target.type):
                return _each(lambda *sides: self._of_record(e, *sides), *self._operands(e, scope))
            case t.Construct(name, args) | t.Display(name, args) if tags := self._differences.constructors(e.type):
                tag = next(tag for tag in tags if tag.name == name)
                return _each(lambda *sides: terms.make(tag, *sides), *(self.value(arg, scope) for arg in args))
            case t.Comprehension(kind) if kind != "map":
                closed, paths = self._runner.closed(e)
                return self._by_cases(
                    closed,
                    [self.value(path, scope) for path in paths.values()],
                    lambda pairs: self._comprehension(closed, Scope(dict(zip(paths, pairs, strict=True)), scope.depth)),
                )
            case t.Comprehension() | t.Lambda() | t.LetSuchThat() | t.FunctionValue():
                variables = (scope.variables[name] for name in free_variables(e))
                return _each(lambda *sides: terms.make(("node", id(e)), *sides), *variables)
            case t.Call():
                return self._by_cases(e, self._operands(e, scope), lambda pairs: self._call(e, pairs, scope.depth))
        return self._by_cases(e, self._operands(e, scope), lambda pairs: self._operation(e, pairs, scope.depth))

    def _operands(self, e: t.Expr, scope: Scope) -> list[Pair]:
        return [self.value(child, scope) for child in children(e) if isinstance(child, t.Expr)]

    def _choice(self, condition: t.Expr, then: t.Expr | Term, otherwise: t.Expr | Term, scope: Scope) -> Pair:
        def branch(e: t.Expr | Term) -> Pair:
            return _both(e) if isinstance(e, Term) else self.value(e, scope)

        holds = self.value(condition, scope)
        if holds in (_both(TRUE), _both(FALSE)):
            return branch(then if holds.actual is TRUE else otherwise)
        return _each(self._terms.choice, holds, branch(then), branch(otherwise))

    def _by_cases(self, e: t.Expr, operands: Sequence[Pair], symbolic: Callable[[Sequence[Pair]], Pair]) -> Pair:
        """Splits on the choices in operands that differ, and runs `e` on a side where all are then known."""
        terms = self._terms
        if atom := first_atom(side for pair in operands if pair.differs for side in pair):
            cases = [
                [Pair(*(terms.assume(s, atom, holds) for s in pair)) for pair in operands] for holds in (True, False)
            ]
            return _each(terms.choice, _both(atom), *(self._by_cases(e, case, symbolic) for case in cases))
        actual, baseline = (self._run(e, tuple(pair[side] for pair in operands)) for side in (0, 1))
        if actual and baseline:
            return Pair(actual, baseline)
        if actual in (TRUE, FALSE) and isinstance(e, t.Call):
            # Only the baseline is left to work out, so nothing need be compared inside the function.
            return Pair(actual, symbolic([_both(pair.baseline) for pair in operands]).baseline)
        found = symbolic(operands)
        return Pair(actual or found.actual, baseline or found.baseline)

    def _run(self, e: t.Expr, operands: tuple[Term, ...]) -> Term | None:
        if (key := (id(e), operands)) not in self._runs:
            if (values := self._runner.values(e, operands)) is None:
                self._runs[key] = None
            elif all(operand.is_constant for operand in operands):
                self._runs[key] = self._terms.constant(*values)
            else:
                self._runs[key] = self._terms.one_of(values, self._terms.make(("node", id(e)), *operands))
        return self._runs[key]

    # Datatypes

    def _of_record(self, e: t.Field | t.FieldUpdate, record: Term, *values: Term) -> Term:
        terms, constructors = self._terms, self._differences.constructors(e.target.type)
        declared = self._program.constructors(e.target.type)
        found: Term | None = None
        for tag, types in constructors.items():
            names = [str(i) for i in range(len(types))] if tag.name == TUPLE else _field_names(declared[tag.name])
            if isinstance(e, t.FieldUpdate):
                parts = [terms.part(record, tag, i, is_natural=type == NAT) for i, type in enumerate(types)]
                given = dict(zip(e.names, values, strict=True))
                value = terms.make(tag, *(given.get(name, part) for name, part in zip(names, parts, strict=True)))
            elif e.name == f"{tag.name}?":
                return terms.has_tag(record, tag)
            elif e.name in names:
                value = terms.part(record, tag, place := names.index(e.name), is_natural=types[place] == NAT)
            else:
                continue
            found = terms.choice(terms.has_tag(record, tag), value, found) if found else value
        assert found
        return found

    # Operators

    def _operation(self, e: t.Expr, operands: Sequence[Pair], depth: int) -> Pair:
        terms, differences = self._terms, self._differences
        label: Hashable = ("node", id(e))
        match e:
            case t.Binary("!=" | "!in" as op, left):
                positive = self._comparison("==" if op == "!=" else "in", left.type, operands[0], operands[1], depth)
                return _each(terms.negation, positive)
            case t.Binary("==" | "<==>" | "in" as op, left):
                return self._comparison("in" if op == "in" else "==", left.type, operands[0], operands[1], depth)
            case t.Binary("<" | "<=" | ">" | ">=" as op, left) if left.type.name in NUMBERS:
                low, high = operands if op in ("<", ">=") else reversed(operands)
                return self._less(low, high) if op in ("<", ">") else _each(terms.negation, self._less(low, high))
            case t.Binary("<=", left) if left.type.name == "seq":
                return _each(lambda x, y: self._assumption("<=", x, y) or terms.make("prefix", x, y), *operands)
            case t.Binary(op, left):
                label = op, "number" if left.type.name in NUMBERS else left.type.name
            case t.Unary("|", operand):
                return differences.size(operands[0], operand.type)
            case t.Index(target) if target.type.name == "map":
                return _each(differences.at, *operands)
            case t.Index() if is_history(operands[0]) and not operands[1].differs:
                return self._recorded(terms.make("event", operands[0].actual.args[0], operands[1].actual))
            case t.Slice(_, low, high):
                label = "slice", low is None, high is None
                if is_history(operands[0]) and not any(end.differs for end in operands[1:]):
                    ends = (end.actual for end in operands[1:])
                    return differences.history(terms.make(label, operands[0].actual.args[0], *ends))
            case t.Index(target):
                label = "index", target.type.name
            case t.Update(target):
                label = "update", target.type.name
            case t.Field(target, name):
                label = name, target.type.name
            case t.Display(kind):
                label = "display", kind
        return _each(lambda *sides: terms.make(label, *sides), *operands)

    def _comparison(self, op: str, type: Type, left: Pair, right: Pair, depth: int) -> Pair:
        """`==` or `in`, where `type` is that of the left operand."""
        terms, differences = self._terms, self._differences
        if op == "in" and is_history(right):
            events = right.actual.args[0]
            event = self._recorded(terms.make(("bound", depth, 0)))
            return self._exists(_each(terms.equal, left, event), depth, [events])
        if op == "==" and type.name in COLLECTIONS:
            for one, other in (left, right), (right, left):
                if not other.differs and is_empty(other.actual):
                    size = differences.size(one, type)
                    is_filled = _each(lambda side: terms.make("<", terms.constant(0), side), size)
                    return _each(terms.negation, self._growing(is_filled, differences.of(size, NAT)))

        def compared(x: Term, y: Term) -> Term:
            return self._assumption(op, x, y) or (differences.has(y, x) if op == "in" else terms.equal(x, y))

        return _each(compared, left, right)

    def _assumption(self, op: str, left: Term, right: Term) -> Term | None:
        return self._assumed(op, left, right) if self._assumed else None

    def _less(self, low: Pair, high: Pair) -> Pair:
        terms = self._terms
        margin = _each(lambda x, y: terms.make(("-", "number"), y, x), low, high)
        return self._growing(_each(lambda x, y: terms.make("<", x, y), low, high), (order(margin) or Unrelated(),))

    def _growing(self, test: Pair, number: Difference) -> Pair:
        """A test that stays true as a number grows."""
        ways = set(number) - {Plain.SAME}
        return self._tied(*test, is_weaker=ways <= {Plain.MORE}, is_stronger=ways <= {Plain.LESS})

    def _tied(self, actual: Term, baseline: Term, *, is_weaker: bool, is_stronger: bool) -> Pair:
        """Two atoms, written so as to show that the actual one follows from the baseline, or implies it."""
        if is_weaker and is_stronger:
            return _both(baseline)
        if is_weaker:
            return Pair(self._terms.disjunction([baseline, actual]), baseline)
        return Pair(self._terms.conjunction([baseline, actual]) if is_stronger else actual, baseline)

    # Quantifiers

    def _comprehension(self, e: t.Comprehension, scope: Scope) -> Pair:
        """`forall` and `set` are both read by `exists`."""
        terms, depth = self._terms, scope.depth
        conditions, last = _conditions(e)
        bound = {binder.name: _both(terms.make(("bound", depth, i))) for i, binder in enumerate(e.binders)}
        histories = list[Term]()
        for condition in list(conditions):
            match condition:
                case t.Binary("in", t.Name(name), source) if name in bound and not bound[name].differs:
                    if bound.keys().isdisjoint(free_variables(source)) and is_history(
                        among := self.value(source, scope)
                    ):
                        histories.append(terms.make("in", bound[name].actual, among.actual.args[0]))
                        bound[name] = self._recorded(bound[name].actual)
                        conditions = [other for other in conditions if other is not condition]
        inner = Scope({**scope.variables, **bound}, depth + 1)
        parts = [self.value(condition, inner) for condition in conditions]
        if last is not None:
            member = _both(terms.make(("member", depth)))
            value = self.value(last, inner)
            parts.append(_each(terms.equal, value, member) if e.kind == "set" else _each(terms.negation, value))
        types = terms.make(tuple(binder.type for binder in e.binders))
        found = self._exists(_each(lambda *sides: terms.conjunction(sides), *parts), depth, [types, *histories])
        if e.kind != "set":
            return _each(terms.negation, found) if e.kind == "forall" else found
        difference = (Contents(self._differences.of(found, BOOL), (Unrelated(),)),) if found.differs else SAME
        return self._differences.instance(difference, e.type, terms.make("set", *found))

    def _exists(self, body: Pair, depth: int, ranges: Sequence[Term]) -> Pair:
        terms = self._terms
        actual, baseline = (FALSE if side is FALSE else terms.make(("exists", depth), side, *ranges) for side in body)
        is_weaker, is_stronger = terms.implies(body.baseline, body.actual), terms.implies(body.actual, body.baseline)
        return self._tied(actual, baseline, is_weaker=is_weaker, is_stronger=is_stronger)

    # Functions

    def _call(self, call: t.Call, args: Sequence[Pair], depth: int) -> Pair:
        terms, function = self._terms, self._program.function(call.name)
        is_recursive = call.name in self._program.reached(call.name)
        if function.body is None or (is_recursive and not any(arg.differs for arg in args)):
            label = "call", call.name, call.instance
            return _each(lambda *sides: terms.make(label, *sides, is_natural=call.type == NAT), *args)
        if (key := (call.name, tuple(args), depth)) not in self._calls:
            if is_recursive:
                given = [self._differences.of(arg, e.type) for arg, e in zip(args, call.args, strict=True)]
                source = terms.make(("call", call.name, call.instance), *(side for arg in args for side in arg))
                found = self._differences.instance(self._summary(call, given), call.type, source)
            else:
                found = self._body(function, args, depth)
            self._calls[key] = found
        return self._calls[key]

    def _body(self, function: t.Function, args: Sequence[Pair], depth: int) -> Pair:
        assert function.body is not None
        return self.value(
            function.body, Scope({p.name: arg for p, arg in zip(function.params, args, strict=True)}, depth)
        )

    def _summary(self, call: t.Call, given: Sequence[Difference]) -> Difference:
        """How a recursive function's result may differ, when its arguments do so: a fixed point."""
        types = [arg.type for arg in call.args]
        function, unfinished = (call.name, call.type, *types), self._unfinished
        if function in unfinished:
            # An argument that changes with each call, such as an accumulator, would need a summary for each.
            both = zip(unfinished[function], given, strict=True)
            given = [outer if set(inner) <= set(outer) else widened(joined(outer, inner)) for outer, inner in both]
        if (key := (function, *given)) in self._summaries:
            return self._summaries[key]
        args = [
            self._differences.instance(difference, type, self._terms.make(("parameter", key, i)))
            for i, (difference, type) in enumerate(zip(given, types, strict=True))
        ]
        settled, calls, found = self._summaries, self._calls, SAME
        self._unfinished = unfinished | {function: given}
        for rounds in count(1):
            # What was worked out from the last guess at this summary does not hold of the next.
            self._summaries, self._calls = settled | {key: found}, dict(calls)
            result = self._differences.of(self._body(self._program.function(call.name), args, 0), call.type)
            grown = joined(found, result) if rounds < _EXACT_ROUNDS else widened(joined(found, result))
            if grown == found:
                break
            found = grown
        self._unfinished = unfinished
        return found


def _both(term: Term) -> Pair:
    return Pair(term, term)


def _each(operation: Callable[..., Term], *operands: Pair) -> Pair:
    actual = operation(*(pair.actual for pair in operands))
    if not any(pair.differs for pair in operands):
        return _both(actual)
    return Pair(actual, operation(*(pair.baseline for pair in operands)))


def _field_names(constructor: t.Constructor) -> list[str]:
    return [field.name for field in constructor.fields]


def _conditions(e: t.Comprehension) -> tuple[list[t.Expr], t.Expr | None]:
    """What picks out the values of the bound variables, and what is then said or made of them."""
    if e.kind == "exists":
        return split("&&", e.body), None
    conditions, last = split("&&", e.range) if e.range else [], e.body
    while e.kind == "forall" and isinstance(last, t.Binary) and last.op == "==>":
        conditions, last = conditions + split("&&", last.left), last.right
    return conditions, last
