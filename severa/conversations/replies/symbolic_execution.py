"""Relational symbolic execution: runs a contract on two histories at once.

The histories are of any length, and differ only in how some calls of one tool were recorded. What is not understood
here becomes a term of which nothing is known, so a gap can make two values seem unrelated, but never alike.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, count, product
from typing import assert_never

from severa.conversations.replies.differences import (
    NUMBERS,
    SAME,
    CollectionDifference,
    Difference,
    DifferenceDomain,
    SimpleDifference,
    Unrelated,
    is_empty,
    is_history,
    join,
    order,
    widen,
)
from severa.conversations.replies.terms import FALSE, TRUE, SymbolicTerm, TermFactory, TermPair, first_atom
from severa.errors import SeveraError
from severa.lang import tree as t
from severa.lang.ghosts import cannot_run
from severa.lang.types import BOOL, COLLECTIONS, NAT, TUPLE, Type
from severa.lang.walk import children, free_variables, map_children, split, walk
from severa.runtime.machine import Machine
from severa.runtime.state import Compiled, RunState
from severa.runtime.values import Char, Undecided, Undefined

_EXACT_ROUNDS = 4
"""A recursive function's summary is widened after so many rounds."""
_MAX_RUNS = 2_000
"""An expression is run only if its operands' known values have at most so many combinations."""

AssumedComparison = Callable[[str, SymbolicTerm, SymbolicTerm], SymbolicTerm | None]
"""Gets `==`, `<=` on text, or `in`, and the operands. It may give the answer that is to be assumed."""


@dataclass(frozen=True)
class PairScope:
    """The values of the variables in scope, in both histories."""

    variables: Mapping[str, TermPair]
    depth: int = 0
    """The number of quantifiers round it, by which bound variables are named."""

    def adding(self, variables: Mapping[str, TermPair]) -> PairScope:
        """Return the scope with these variables too."""
        return replace(self, variables={**self.variables, **variables})


class ConcreteEvaluator:
    """Runs the parts of an expression whose operands have known values."""

    def __init__(self, machine: Machine) -> None:
        self.program = machine.program
        self._machine = machine
        # Both caches go by a node's identity: equal nodes may differ in their types, and hashing one walks all of it.
        self._compiled: dict[int, Compiled | None] = {}
        self._closed: dict[int, tuple[t.Comprehension, dict[str, t.Expr]]] = {}

    def closed(self, e: t.Comprehension) -> tuple[t.Comprehension, dict[str, t.Expr]]:
        """Put a variable in place of each path from outside, such as `h[i].outcome`.

        Returns the new comprehension, and what each of its free variables stands for. A path may be known where the
        variable that it starts from is not.
        """
        if id(e) in self._closed:
            return self._closed[id(e)]
        bound = {node.name for node in walk(e) if isinstance(node, t.Binder)}
        path_names: dict[t.Expr, str] = {}

        def name_paths(node: t.Node) -> t.Node:
            if isinstance(node, t.Field | t.Index) and bound.isdisjoint(free_variables(node)):
                name = path_names.setdefault(node, f"path'{len(self._closed)}'{len(path_names)}")
                return t.Name(name, type=node.type)
            return map_children(node, name_paths)

        closed = map_children(e, name_paths)
        paths = {name: path for path, name in path_names.items()}
        meanings = {name: paths.get(name, variable) for name, variable in free_variables(closed).items()}
        self._closed[id(e)] = closed, meanings
        return closed, meanings

    def values(self, e: t.Expr, operands: Sequence[SymbolicTerm]) -> frozenset[object] | None:
        """Return all that `e` may give, if it can be run. Its operands are its children, or a binder's free names."""
        known = [operand.values for operand in operands if operand.values]
        combinations = math.prod(len(values) for values in known)
        if len(known) < len(operands) or combinations > _MAX_RUNS:
            return None
        found: set[object] = set()
        state = RunState({}, check_seconds=self._machine.check_seconds)
        try:
            compiled = self._compile(e)
            if compiled is None:
                return None
            for args in product(*known):
                # Where a clause is undefined it is not met, so such a value releases nothing.
                with suppress(Undefined), state.budget():
                    found.add(compiled(state, 0, *args))
        except (Undecided, SeveraError):
            return None
        return frozenset(found) or None

    def _compile(self, e: t.Expr) -> Compiled | None:
        """Compile `e` as a function of its operands. None if it cannot be run."""
        if id(e) not in self._compiled:
            whole: t.Expr
            if isinstance(e, t.Comprehension):
                whole = e
                names = list(free_variables(e))
            else:
                names = [f"operand'{i}" for i in range(len(children(e)))]
                unused = iter(names)
                whole = map_children(e, lambda child: t.Name(next(unused), type=child.type))
            can_run = not cannot_run(self.program, whole)
            self._compiled[id(e)] = self._machine.compiler.expression(whole, names) if can_run else None
        return self._compiled[id(e)]


class PairedEvaluator:
    """Evaluates an expression to its value in the actual history and in the baseline.

    `recorded` gives the two ways in which an event of the history, which is a term, may have been recorded. `assumed`
    may answer comparisons that would otherwise stay unknown.
    """

    def __init__(
        self,
        concrete: ConcreteEvaluator,
        terms: TermFactory,
        recorded: Callable[[SymbolicTerm], TermPair],
        assumed: AssumedComparison | None = None,
    ) -> None:
        self._concrete = concrete
        self._program = concrete.program
        self._terms = terms
        self._recorded = recorded
        self._assumed = assumed
        self._differences = DifferenceDomain(self._program, terms)
        self._calls: dict[Hashable, TermPair] = {}
        self._runs: dict[Hashable, SymbolicTerm | None] = {}
        self._summaries: dict[Hashable, Difference] = {}
        self._unfinished: dict[Hashable, Sequence[Difference]] = {}
        """The arguments of each function whose summary is being worked out."""

    def history(self) -> TermPair:
        """Return the whole history, of any length, in its two recordings."""
        return self._differences.history(self._terms.make("events"))

    def value(self, e: t.Expr, scope: PairScope) -> TermPair:
        """Evaluate `e` on both sides."""
        terms = self._terms
        terms.step()
        e = t.concrete(e)
        match e:
            case t.Name(name):
                return scope.variables[name]
            case t.Literal(kind, value):
                return _on_both_sides(terms.constant(_compiled_literal(kind, value)))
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
                return _on_each_side(partial(self._of_record, e), *self._operands(e, scope))
            case t.Construct(name, args) | t.Display(name, args) if tags := self._differences.constructors(e.type):
                tag = next(tag for tag in tags if tag.name == name)
                return self._uninterpreted(tag, [self.value(arg, scope) for arg in args])
            case t.Comprehension(kind) if kind != "map":
                return self._quantifier(e, scope)
            case t.Comprehension() | t.Lambda() | t.LetSuchThat() | t.FunctionValue():
                # All that is known of these is that they depend only on their free variables.
                variables = [scope.variables[name] for name in free_variables(e)]
                return self._uninterpreted(("node", id(e)), variables)
            case t.FunctionCall():
                return self._by_cases(e, self._operands(e, scope), lambda pairs: self._call(e, pairs, scope.depth))
            case (
                t.Unary()
                | t.Binary()
                | t.Chain()
                | t.Let()
                | t.Match()
                | t.Apply()
                | t.Construct()
                | t.Field()
                | t.Index()
                | t.Slice()
                | t.Update()
                | t.FieldUpdate()
                | t.Convert()
                | t.Display()
                | t.Tabulate()
            ):
                # Each is a function of its operands. One that `_operation` does not know is left uninterpreted.
                return self._by_cases(e, self._operands(e, scope), lambda pairs: self._operation(e, pairs, scope.depth))
            case _:
                assert_never(e)

    def _operands(self, e: t.Expr, scope: PairScope) -> list[TermPair]:
        return [self.value(child, scope) for child in children(e) if isinstance(child, t.Expr)]

    def _uninterpreted(self, label: Hashable, operands: Sequence[TermPair], *, is_natural: bool = False) -> TermPair:
        """Apply an operation of which nothing is known but that equal operands give equal results."""
        return _on_each_side(partial(self._terms.make, label, is_natural=is_natural), *operands)

    def _choice(
        self, condition: t.Expr, then: t.Expr | SymbolicTerm, otherwise: t.Expr | SymbolicTerm, scope: PairScope
    ) -> TermPair:
        """Evaluate an if-then-else, as which the boolean connectives are evaluated too."""

        def branch(e: t.Expr | SymbolicTerm) -> TermPair:
            return _on_both_sides(e) if isinstance(e, SymbolicTerm) else self.value(e, scope)

        holds = self.value(condition, scope)
        if holds == _on_both_sides(TRUE):
            return branch(then)
        if holds == _on_both_sides(FALSE):
            return branch(otherwise)
        return _on_each_side(self._terms.choice, holds, branch(then), branch(otherwise))

    def _by_cases(
        self, e: t.Expr, operands: Sequence[TermPair], symbolic: Callable[[Sequence[TermPair]], TermPair]
    ) -> TermPair:
        """Split on the choices in operands that differ, and run `e` on a side where all are then known.

        Where they are not, `symbolic` gives the value from the operands.
        """
        terms = self._terms
        differing = [pair for pair in operands if pair.differs]
        atom = first_atom(chain.from_iterable(differing))
        if atom:
            if_true = [terms.assume_in_pair(pair, atom, True) for pair in operands]
            if_false = [terms.assume_in_pair(pair, atom, False) for pair in operands]
            branches = self._by_cases(e, if_true, symbolic), self._by_cases(e, if_false, symbolic)
            return _on_each_side(terms.choice, _on_both_sides(atom), *branches)
        actual = self._run(e, tuple(pair.actual for pair in operands))
        baseline = self._run(e, tuple(pair.baseline for pair in operands))
        if actual and baseline:
            return TermPair(actual, baseline)
        if actual in (TRUE, FALSE) and isinstance(e, t.FunctionCall):
            # Only the baseline is left to work out, so nothing need be compared inside the function.
            baselines = [_on_both_sides(pair.baseline) for pair in operands]
            return TermPair(actual, symbolic(baselines).baseline)
        found = symbolic(operands)
        return TermPair(actual or found.actual, baseline or found.baseline)

    def _run(self, e: t.Expr, operands: tuple[SymbolicTerm, ...]) -> SymbolicTerm | None:
        """The term for `e` on one side, if its operands' values are known well enough to run it."""
        key = id(e), operands
        if key not in self._runs:
            values = self._concrete.values(e, operands)
            if values is None:
                self._runs[key] = None
            elif all(operand.is_constant for operand in operands):
                self._runs[key] = self._terms.constant(*values)
            else:
                self._runs[key] = self._terms.one_of(values, self._terms.make(("node", id(e)), *operands))
        return self._runs[key]

    # Datatypes

    def _of_record(self, e: t.Field | t.FieldUpdate, record: SymbolicTerm, *values: SymbolicTerm) -> SymbolicTerm:
        """A field, a constructor's test or an update, as a choice among the constructors that the record may have."""
        terms = self._terms
        constructors = self._differences.constructors(e.target.type)
        declared = self._program.constructors(e.target.type)
        found: SymbolicTerm | None = None
        for tag, types in constructors.items():
            if tag.name == TUPLE:
                names = [str(position) for position in range(len(types))]
            else:
                names = [field.name for field in declared[tag.name].fields]
            if isinstance(e, t.FieldUpdate):
                updates = dict(zip(e.names, values, strict=True))
                fields = []
                for position, name in enumerate(names):
                    old = terms.part(record, tag, position, is_natural=types[position] == NAT)
                    fields.append(updates.get(name, old))
                value = terms.make(tag, *fields)
            elif e.name == f"{tag.name}?":
                return terms.has_tag(record, tag)
            elif e.name in names:
                position = names.index(e.name)
                value = terms.part(record, tag, position, is_natural=types[position] == NAT)
            else:
                continue
            found = terms.choice(terms.has_tag(record, tag), value, found) if found else value
        assert found
        return found

    # Operators

    def _operation(self, e: t.Expr, operands: Sequence[TermPair], depth: int) -> TermPair:
        """Apply an operator to symbolic operands. `depth` is the number of quantifiers round it."""
        terms = self._terms
        differences = self._differences
        # Operations with one label and equal operands are one term. By default, a node is like no other.
        label: Hashable = ("node", id(e))
        match e:
            case t.Binary("==" | "<==>" | "!=" | "in" | "!in" as op, left):
                first, second = operands
                positive_op = "in" if op in ("in", "!in") else "=="
                holds = self._comparison(positive_op, left.type, first, second, depth)
                return self._negation(holds) if op in ("!=", "!in") else holds
            case t.Binary("<" | "<=" | ">" | ">=" as op, left) if left.type.name in NUMBERS:
                # `a >= b` is `!(a < b)`, and `a <= b` is `!(b < a)`.
                low, high = operands if op in ("<", ">=") else reversed(operands)
                is_less = self._less(low, high)
                return is_less if op in ("<", ">") else self._negation(is_less)
            case t.Binary("<=", left) if left.type.name == "seq":
                return _on_each_side(self._is_prefix, *operands)
            case t.Binary(op, left):
                label = op, "number" if left.type.name in NUMBERS else left.type.name
            case t.Unary("|", operand):
                return differences.size(operands[0], operand.type)
            case t.Index(target) if target.type.name == "map":
                return _on_each_side(differences.at, *operands)
            case t.Index() if is_history(operands[0]) and not operands[1].differs:
                history, index = operands
                return self._recorded(terms.make("event", _events_of(history), index.actual))
            case t.Slice(_, low, high):
                label = "slice", low is None, high is None
                whole, *ends = operands
                # A slice of the history is a history too, if both sides cut it at the same places.
                if is_history(whole) and not any(end.differs for end in ends):
                    events = terms.make(label, _events_of(whole), *[end.actual for end in ends])
                    return differences.history(events)
            case t.Index(target):
                label = "index", target.type.name
            case t.Update(target):
                label = "update", target.type.name
            case t.Field(target, name):
                label = name, target.type.name
            case t.Display(kind):
                label = "display", kind
        return self._uninterpreted(label, operands)

    def _negation(self, holds: TermPair) -> TermPair:
        return _on_each_side(self._terms.negation, holds)

    def _is_prefix(self, start: SymbolicTerm, whole: SymbolicTerm) -> SymbolicTerm:
        return self._assumption("<=", start, whole) or self._terms.make("prefix", start, whole)

    def _comparison(self, op: str, type: Type, left: TermPair, right: TermPair, depth: int) -> TermPair:
        """`==` or `in`, where `type` is that of the left operand."""
        terms = self._terms
        differences = self._differences
        if op == "in" and is_history(right):
            # `x in history` is `exists event in history :: x == event`.
            event = self._recorded(terms.make(("bound", depth, 0)))
            return self._exists(_on_each_side(terms.equal, left, event), depth, [_events_of(right)])
        if op == "==" and type.name in COLLECTIONS:
            # `s == {}` is `!(0 < |s|)`, in which form it shows how the two sides are related.
            for one, other in (left, right), (right, left):
                if not other.differs and is_empty(other.actual):
                    size = differences.size(one, type)
                    is_filled = _on_each_side(lambda side: terms.make("<", terms.constant(0), side), size)
                    return self._negation(self._monotonic(is_filled, differences.of(size, NAT)))

        def compared(x: SymbolicTerm, y: SymbolicTerm) -> SymbolicTerm:
            if assumed := self._assumption(op, x, y):
                return assumed
            return differences.has(y, x) if op == "in" else terms.equal(x, y)

        return _on_each_side(compared, left, right)

    def _assumption(self, op: str, left: SymbolicTerm, right: SymbolicTerm) -> SymbolicTerm | None:
        return self._assumed(op, left, right) if self._assumed else None

    def _less(self, low: TermPair, high: TermPair) -> TermPair:
        """Evaluate `low < high`, which stays true as `high - low` grows."""
        margin = self._uninterpreted(("-", "number"), [high, low])
        test = self._uninterpreted("<", [low, high])
        return self._monotonic(test, (order(margin) or Unrelated(),))

    def _monotonic(self, test: TermPair, number: Difference) -> TermPair:
        """Relate the sides of a test that stays true as a number grows, given how that number differs."""
        ways = set(number) - {SimpleDifference.SAME}
        is_weaker = ways <= {SimpleDifference.MORE}
        is_stronger = ways <= {SimpleDifference.LESS}
        return self._related(test.actual, test.baseline, is_weaker=is_weaker, is_stronger=is_stronger)

    def _related(self, actual: SymbolicTerm, baseline: SymbolicTerm, *, is_weaker: bool, is_stronger: bool) -> TermPair:
        """Write two atoms so as to show that the actual one follows from the baseline, or implies it.

        Atoms are independent to `TermFactory.implies`, so the relation goes into the term: if `b` implies `a`, then `a`
        is the same as `b || a`.
        """
        if is_weaker and is_stronger:
            return _on_both_sides(baseline)
        if is_weaker:
            return TermPair(self._terms.disjunction([baseline, actual]), baseline)
        if is_stronger:
            return TermPair(self._terms.conjunction([baseline, actual]), baseline)
        return TermPair(actual, baseline)

    # Quantifiers

    def _quantifier(self, e: t.Comprehension, scope: PairScope) -> TermPair:
        """Evaluate a quantifier or a set comprehension: by running it, if all that it reads from outside is known."""
        closed, paths = self._concrete.closed(e)

        def symbolic(values: Sequence[TermPair]) -> TermPair:
            variables = dict(zip(paths, values, strict=True))
            return self._comprehension(closed, PairScope(variables, scope.depth))

        return self._by_cases(closed, [self.value(path, scope) for path in paths.values()], symbolic)

    def _comprehension(self, e: t.Comprehension, scope: PairScope) -> TermPair:
        """Evaluate `exists`, and `forall` and `set` by way of it."""
        terms = self._terms
        depth = scope.depth
        all_conditions, last = _conditions(e)
        # Bound variables are named by depth and position, so that quantifiers written alike are one term.
        bound = {binder.name: _on_both_sides(terms.make(("bound", depth, i))) for i, binder in enumerate(e.binders)}
        # A variable that ranges over the history is one event, in its two recordings.
        history_ranges: list[SymbolicTerm] = []
        conditions = all_conditions
        for condition in all_conditions:
            match condition:
                case t.Binary("in", t.Name(name), source) if name in bound and not bound[name].differs:
                    if not bound.keys().isdisjoint(free_variables(source)):
                        continue
                    among = self.value(source, scope)
                    if is_history(among):
                        history_ranges.append(terms.make("in", bound[name].actual, _events_of(among)))
                        bound[name] = self._recorded(bound[name].actual)
                        conditions = [other for other in conditions if other is not condition]

        inner = PairScope({**scope.variables, **bound}, depth + 1)
        parts = [self.value(condition, inner) for condition in conditions]
        if last is not None:
            member = _on_both_sides(terms.make(("member", depth)))
            value = self.value(last, inner)
            if e.kind == "set":  # some choice of the variables gives this member
                parts.append(_on_each_side(terms.equal, value, member))
            else:  # some choice of them is a counterexample
                parts.append(self._negation(value))
        types = terms.make(tuple(binder.type for binder in e.binders))
        body = _on_each_side(lambda *sides: terms.conjunction(sides), *parts)
        found = self._exists(body, depth, [types, *history_ranges])

        if e.kind == "forall":
            return self._negation(found)
        if e.kind != "set":
            return found
        # Two sets differ at a member just as the conditions for being one do.
        difference = SAME
        if found.differs:
            difference = (CollectionDifference(members=self._differences.of(found, BOOL), size=(Unrelated(),)),)
        return self._differences.instance(difference, e.type, terms.make("set", *found))

    def _exists(self, body: TermPair, depth: int, ranges: Sequence[SymbolicTerm]) -> TermPair:
        """Make an atom for `exists` on each side. It is monotonic: if one body implies the other, so does its atom."""
        terms = self._terms

        def atom(holds: SymbolicTerm) -> SymbolicTerm:
            return FALSE if holds is FALSE else terms.make(("exists", depth), holds, *ranges)

        actual = atom(body.actual)
        baseline = atom(body.baseline)
        is_weaker = terms.implies(body.baseline, body.actual)
        is_stronger = terms.implies(body.actual, body.baseline)
        return self._related(actual, baseline, is_weaker=is_weaker, is_stronger=is_stronger)

    # Functions

    def _call(self, call: t.FunctionCall, args: Sequence[TermPair], depth: int) -> TermPair:
        """Unfold a call. A recursive function is uninterpreted if its arguments are the same, and else summed up."""
        function = self._program.function(call.name)
        label = "call", call.name, call.instance
        is_recursive = call.name in self._program.reached(call.name)
        args_differ = any(arg.differs for arg in args)
        if function.body is None or (is_recursive and not args_differ):
            return self._uninterpreted(label, args, is_natural=call.type == NAT)
        key = call.name, tuple(args), depth
        if key not in self._calls:
            if is_recursive:
                # Abstract the arguments, look up or work out the summary, and go back to terms.
                given = [self._differences.of(arg, e.type) for arg, e in zip(args, call.args, strict=True)]
                source = self._terms.make(label, *chain.from_iterable(args))
                found = self._differences.instance(self._summary(call, given), call.type, source)
            else:
                found = self._body(function, args, depth)
            self._calls[key] = found
        return self._calls[key]

    def _body(self, function: t.Function, args: Sequence[TermPair], depth: int) -> TermPair:
        assert function.body is not None
        variables = {param.name: arg for param, arg in zip(function.params, args, strict=True)}
        return self.value(function.body, PairScope(variables, depth))

    def _summary(self, call: t.FunctionCall, given: Sequence[Difference]) -> Difference:
        """How a recursive function's result may differ, when its arguments do so: a fixed point."""
        types = [arg.type for arg in call.args]
        function = (call.name, call.type, *types)
        unfinished = self._unfinished
        if function in unfinished:
            # An argument that changes with each call, such as an accumulator, would need a summary for each.
            given = [_covering(outer, inner) for outer, inner in zip(unfinished[function], given, strict=True)]
        key = (function, *given)
        if key in self._summaries:
            return self._summaries[key]
        params = []
        for position, difference in enumerate(given):
            source = self._terms.make(("parameter", key, position))
            params.append(self._differences.instance(difference, types[position], source))

        # Kleene iteration: guess that the sides are the same, evaluate the body with that guess for its recursive
        # calls, and join in the result until nothing is added. Widening makes sure of an end.
        settled = self._summaries
        calls = self._calls
        found = SAME
        self._unfinished = unfinished | {function: given}
        for rounds in count(1):
            # What was worked out from the last guess at this summary does not hold of the next.
            self._summaries = settled | {key: found}
            self._calls = dict(calls)
            result = self._body(self._program.function(call.name), params, depth=0)
            grown = join(found, self._differences.of(result, call.type))
            if rounds >= _EXACT_ROUNDS:
                grown = widen(grown)
            if grown == found:
                break
            found = grown
        self._unfinished = unfinished
        return found


def _covering(outer: Difference, inner: Difference) -> Difference:
    """A difference for a recursive call's argument that also covers that of the call round it."""
    return outer if set(inner) <= set(outer) else widen(join(outer, inner))


def _events_of(history: TermPair) -> SymbolicTerm:
    """The events of which the pair's sides are the two recordings."""
    events, _ = history.actual.args
    return events


def _on_both_sides(term: SymbolicTerm) -> TermPair:
    return TermPair(term, term)


def _on_each_side(operation: Callable[..., SymbolicTerm], *operands: TermPair) -> TermPair:
    """Apply an operation to the operands' actual sides, and to their baselines."""
    actual = operation(*(pair.actual for pair in operands))
    if not any(pair.differs for pair in operands):
        return _on_both_sides(actual)
    return TermPair(actual, operation(*(pair.baseline for pair in operands)))


def _compiled_literal(kind: str, value: object) -> object:
    """A literal's value as compiled code holds it, where the empty string is the empty sequence."""
    if kind == "char":
        return Char(ord(str(value)))
    return () if value == "" else value


def _conditions(e: t.Comprehension) -> tuple[list[t.Expr], t.Expr | None]:
    """What picks out the values of the bound variables, and what is then said or made of them.

    Of `forall x :: p && q ==> r` those are `[p, q]` and `r`. An `exists` has only conditions.
    """
    if e.kind == "exists":
        return split("&&", e.body), None
    conditions = split("&&", e.range) if e.range else []
    last = e.body
    while e.kind == "forall" and isinstance(last, t.Binary) and last.op == "==>":
        conditions = conditions + split("&&", last.left)
        last = last.right
    return conditions, last
