"""Proposes terms for a contract, by the type of the unknown. Tests then weed them, and Dafny decides.

This is deductive synthesis with unsound rules. Each rule recognises a form of fact, and proposes a term that is likely
to meet it. A compound value is written as a sketch with holes, such as `Refund(?)`, and each hole is a smaller subgoal.
Terms that the spec itself mentions are added as guesses.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, combinations, islice, product

from severa.analysis.terms import (
    FALSE,
    TRUE,
    all_of,
    as_real,
    bind,
    binder_of,
    combine,
    compare,
    components,
    conjuncts,
    construct,
    display,
    element,
    fields_of,
    free_names,
    if_then_else,
    is_constructor,
    is_empty,
    is_number,
    keys,
    length,
    let,
    mentions,
    number,
    numeric_value,
    same_up_to_nat,
    size,
    text,
    types_of,
    unique,
    uses,
)
from severa.lang import tree as t
from severa.lang.types import BOOL, CHAR, INT, REAL, STRING, TUPLE, Type
from severa.lang.walk import walk
from severa.models.prompting.turns import APOLOGY
from severa.search.fallbacks.facts import ContractFact, ContractReader
from severa.search.fallbacks.linear import project, solve_for
from severa.search.fallbacks.pruning import pruned, with_total_elements
from severa.search.fallbacks.scalars import choice_options, demanded_bounds, is_choice, number_options
from severa.search.fallbacks.sequences import SequenceRules
from severa.search.fallbacks.sets_and_maps import map_options, multiset_option, set_options
from severa.search.fallbacks.subgoals import Subgoal
from severa.search.fallbacks.workspace import FallbackGoal, PlannerWorkspace

# Limits on the search. A term's size is its number of nodes.
_DEEPEST = 4  # levels of subgoals
_COMBINATIONS = 24  # completions of a sketch, for each order of its holes
_LAYOUTS = 8  # completions of a list or a map that is written out
_LARGEST_TERM = 1500
_MOST_TERMS = 120
_MOST_PARTS = 6  # entries of a list or a map that is written out
_MOST_VALUES = 16  # values of a sketch that are all tried
_MOST_CLEANERS = 3  # calls of the spec's functions on the sample, from which repairs also start
_MOST_PROJECTED = 12  # demands that one hole passes on to those before it
_POOL_TERMS_A_TYPE = 24
_LARGEST_POOL_TERM = 40


class TermSolver:
    """Proposes terms for one goal. It calls `check_time` often, which raises when the time is up."""

    def __init__(self, reader: ContractReader, goal: FallbackGoal, check_time: Callable[[], None]) -> None:
        self._reader = reader
        self._space = reader.space
        self._goal = goal
        self._check_time = check_time
        self._pool = _TermPool(self._space, goal)

    def repairs(self, *, cautious: bool) -> list[t.Expr]:
        """Return terms over the inputs and the sample."""
        goal = self._goal
        whole = Subgoal(self._reader, goal.answer, goal.sample, goal.contract, cautious=cautious)
        # One of the spec's own functions may be there to clean a sample up.
        calls = self._pool.calls(goal.answer.type, [goal.sample, *self._pool.inputs])
        on_sample = (call for call in calls if mentions(call, goal.sample))
        starts = [goal.sample, *islice(on_sample, _MOST_CLEANERS)]
        terms = (e for start in starts for e in [*self._options(replace(whole, start=start)), start])
        return [e for e in self._usable(terms) if uses(e, free_names(goal.sample))]

    def last_resorts(self) -> list[t.Expr]:
        """Return terms over the inputs alone, the plainest first."""
        goal = self._goal
        default = self._space.default(goal.answer.type)
        terms = self._options(Subgoal(self._reader, goal.answer, default, goal.contract))
        # A datatype's default is an arbitrary choice of constructor, so it gets no head start.
        if not self._space.program.constructors(goal.answer.type):
            terms = [default, *terms]
        return sorted(self._with_apology(self._usable(terms)), key=self._searches_blindly)

    def guesses(self) -> list[t.Expr]:
        """Return more terms over the inputs, which no clause has suggested."""
        return self._usable(self._pool.compounds(self._goal.answer.type))

    def _with_apology(self, terms: list[t.Expr]) -> list[t.Expr]:
        """Put `Say(APOLOGY)` before all terms that have fields, if the result is a move in a conversation.

        Words are a better way out than a tool call with made-up arguments.
        """
        program, type = self._space.program, self._goal.answer.type
        speech = program.constructors(type).get("Say")
        if speech is None or [field.type for field in speech.fields] != [STRING]:
            return terms
        without_fields = [e for e in terms if isinstance(e, t.Construct) and not e.args]
        return unique([*without_fields, program.construct(type, "Say", (text(APOLOGY),)), *terms])

    def _searches_blindly(self, e: t.Expr) -> bool:
        """Whether it searches by arithmetic alone. With no trigger, Dafny seldom sees that it finds something."""
        for call in walk(e):
            if isinstance(call, t.FunctionCall) and self._space.is_call(call, "FirstInRange"):
                _, _, test = call.args
                if not any(isinstance(n, t.Index | t.FunctionCall | t.Comprehension) for n in walk(test)):
                    return True
        return False

    def _usable(self, terms: Iterable[t.Expr]) -> list[t.Expr]:
        """Return the distinct terms that are small enough and can run, each made total and pruned."""
        space = self._space
        finished = []
        small = (e for e in unique(terms) if size(e) <= _LARGEST_TERM)
        for e in islice(small, _MOST_TERMS):
            self._check_time()
            finished.append(pruned(space, with_total_elements(space, e), self._goal.premises))
        return [e for e in unique(finished) if space.can_run(e)]

    def _options(self, goal: Subgoal) -> list[t.Expr]:
        """Return values for a subgoal, the likeliest first. There is always one."""
        self._check_time()
        program, type = self._space.program, goal.target.type
        if goal.depth and type.name in program.datatypes and program.is_recursive(type):
            return self._tree_options(goal)
        # A fact that only ranges over the target, as `forall x :: x in r ==> x > 0` does, is no demand. So if the
        # contract has nothing else, the start is not repaired.
        if goal.depth > _DEEPEST or (not goal.demands and not program.constructors(type)):
            return [goal.start]
        # A name or an index is only ever corrected to the one that was meant, never moved to a neighbour.
        if goal.cautious and type != CHAR and is_choice(goal):
            return unique([*choice_options(goal), goal.start])
        options = list(choice_options(goal))
        # A text that must be one of some others is not helped by being cut or padded.
        if not (options and type == STRING and goal.is_repair):
            options += self._options_by_type(goal)
        if goal.demands and not goal.cautious:
            options += self._options_from_pool(goal, options[0] if options else None)
        unknowns = [goal.target.name, *goal.later]
        return unique(e for e in options if not uses(e, unknowns)) or [goal.start]

    def _options_from_pool(self, goal: Subgoal, likeliest: t.Expr | None) -> list[t.Expr]:
        """Return values made of the spec's own terms. `likeliest` is the best that the rules proposed, if any."""
        type = goal.target.type
        offered = self._pool.terms(type)
        if goal.is_repair:
            # These keep nothing of the sample, so they only stand in for a part whose own repair fails.
            if goal.depth and likeliest:
                return [goal.first_fitting([likeliest, e]) for e in offered[:4]]
            return []
        options = list(offered)
        # A collection among the inputs may need only a repair.
        if type.name in ("seq", "set", "map"):
            for start in filter(free_names, offered[:4]):
                options += self._options_by_type(replace(goal, start=start))
        if goal.depth:
            options += self._pool.compounds(type)[:8]
        return options

    def _options_by_type(self, goal: Subgoal) -> Iterator[t.Expr]:
        """Yield what the rules for the target's type propose."""
        type = goal.target.type
        if layout := _spelled_out(goal):
            sketch, starts = layout
            contract = self._space.substituted(goal.contract, goal.target, sketch)
            yield from self.fill_holes(replace(goal, contract=contract), sketch, starts)[:_LAYOUTS]
        if is_number(type):
            yield from number_options(goal)
        elif type.name == "seq":
            yield from SequenceRules(goal, self._options).options()
        elif type.name == "set":
            yield from set_options(goal, self._options)
        elif type.name == "multiset":
            yield multiset_option(goal)
        elif type.name == "map":
            yield from map_options(goal, self._options)
        else:
            if type != CHAR and (equations := list(goal.equations())):
                yield goal.after(equations)
            if type.name == TUPLE or self._space.program.constructors(type):
                yield from self._datatype_options(goal)
            else:
                yield self._first_allowed(goal)

    def _first_allowed(self, goal: Subgoal) -> t.Expr:
        """Build a term that tries a few values in turn, for a type with no rules, such as `bool` or `char`."""
        values = [goal.start]
        if goal.target.type == CHAR and goal.is_repair:
            values += self._lookalikes(goal.start)
        if not goal.cautious:
            values += self._pool.terms(goal.target.type)[:12]
        return goal.first_fitting(values)

    def _lookalikes(self, character: t.Expr) -> list[t.Expr]:
        """Return the characters that may have been meant: the other case of a letter, or another gap between words."""
        gaps = (self._space.call("Respaced", character, t.Literal("char", gap, type=CHAR)) for gap in " -_")
        return [self._space.call("Recased", character), *gaps]

    # Datatypes and tuples

    def _tree_options(self, goal: Subgoal) -> list[t.Expr]:
        """Return values for a recursive datatype inside a larger value. It is kept whole, or replaced by a leaf."""
        program, type = self._space.program, goal.target.type
        constructors = sorted(program.constructors(type).values(), key=lambda c: len(c.fields))
        leaves: list[t.Expr] = []
        for constructor in constructors:
            if not any(program.contains(field.type, type.name) for field in constructor.fields):
                leaves += self._constructor_options(goal, constructor.name, start=None)[:2]
        if not goal.statements or not leaves:
            return [goal.start]
        return [goal.first_fitting([goal.start, *leaves])] if goal.is_repair else leaves

    def _datatype_options(self, goal: Subgoal) -> Iterator[t.Expr]:
        """Yield values of a datatype or a tuple: the start with its fields repaired, and then values built anew.

            r: Decision ensures r.Refund? ==> 0 < r.amount <= n
            -> if r.Refund? then Refund(AtMost(r.amount, n)) else r

        A refund of 0 is not raised to 1. Where there is a choice of constructors, a repair is cautious.
        """
        start = goal.start
        constructors = self._space.program.constructors(goal.target.type)
        if len(constructors) <= 1:
            yield from self._constructor_options(goal, next(iter(constructors), TUPLE), start)
            return
        # A constructor with no fields does nothing that could be wrong, and the last is usually the way out.
        order = sorted(constructors, key=lambda name: not constructors[name].fields)[::-1]
        built_anew: list[list[t.Expr]] = []
        if goal.depth or not goal.is_repair:
            built_anew = [self._constructor_options(goal, name, start=None) for name in order]
        repaired: dict[str, list[t.Expr]] = {}
        if goal.is_repair:
            for name in order:
                options = self._constructor_options(replace(goal, cautious=True), name, start)
                if options and constructors[name].fields:
                    repaired[name] = options
        # This keeps whichever constructor the start has, and gives it the likeliest repair of its fields.
        same_constructor = start
        for name, options in repaired.items():
            same_constructor = if_then_else(is_constructor(start, name), options[0], same_constructor)
        likeliest_anew = [options[0] for options in built_anew if options]
        if goal.depth and goal.demands:
            yield goal.first_fitting([same_constructor, *likeliest_anew])
        elif goal.depth or goal.is_repair:
            yield same_constructor
        for name, options in repaired.items():
            yield from (if_then_else(is_constructor(start, name), e, start) for e in options)
        yield from likeliest_anew
        yield from chain.from_iterable(built_anew)

    def _constructor_options(self, goal: Subgoal, name: str, start: t.Expr | None) -> list[t.Expr]:
        """Return values of one constructor, or tuples, with fields that stay close to those of `start`."""
        space, type = self._space, goal.target.type
        if name == TUPLE:
            fields = tuple(t.Binder("part", part) for part in type.args)
            starts = components(goal.start)
        else:
            constructor = space.program.constructors(type)[name]
            fields = constructor.fields
            if start:
                starts = [space.simplify(field) for field in fields_of(start, constructor)]
            else:
                starts = [space.default(field.type) for field in fields]
        holes = tuple(space.variable(field.name, field.type.widened()) for field in fields)
        sketch = construct(space.program, type, name, holes)
        stated = space.substituted(goal.contract, goal.target, sketch)
        if self._reader.unfold(stated, [hole.name for hole in holes]) == FALSE:
            return []  # the contract rules this constructor out
        of_holes = replace(goal, contract=all_of([space.all_fit(holes, fields), stated]))
        options = self.fill_holes(of_holes, sketch, dict(zip(holes, starts, strict=True)))
        if len(holes) > 1 and not goal.is_repair and (values := _all_completions(of_holes, sketch, holes)):
            options.insert(1, goal.first_fitting(values))
        return options

    def fill_holes(self, goal: Subgoal, sketch: t.Expr, starts: dict[t.Name, t.Expr]) -> list[t.Expr]:
        """Return completions of a sketch, whose holes have these `starts`. Each is chosen knowing those before it.

            r: (int, int) ensures 0 <= r.0 <= r.1 <= n
            -> var part := AtMost(AtLeast(r.0, 0), n); (part, AtMost(AtLeast(r.1, part), n))

        No clause says `r.0 <= n`. It is what the first hole must meet to leave room for the second.
        """
        by_order = [self._fill_in_order(goal, sketch, order, starts) for order in _hole_orders(goal, list(starts))]
        # The best of each order come first, then the second best of each, and so on.
        interleaved = []
        for rank in range(_COMBINATIONS):
            interleaved += [options[rank] for options in by_order if rank < len(options)]
        return unique(interleaved)[: 2 * _COMBINATIONS]

    def _fill_in_order(
        self, goal: Subgoal, sketch: t.Expr, order: Sequence[t.Name], starts: dict[t.Name, t.Expr]
    ) -> list[t.Expr]:
        """Return completions that compute the holes in this order, each in a `var` that the later ones may use."""
        options: dict[t.Name, list[t.Expr]] = {}
        contract = goal.contract
        # The last hole is solved first, so that the earlier ones learn what they must leave room for.
        for position, hole in reversed(list(enumerate(order))):
            later = (*goal.later, *(other.name for other in order[position + 1 :]))
            of_hole = replace(goal.part(hole, starts[hole], contract), later=later)
            options[hole] = self._options(of_hole)
            contract = all_of([contract, *_demands_on_earlier(of_hole)])
        completions = []
        for ranks in islice(_by_total_rank([len(options[hole]) for hole in order]), _COMBINATIONS):
            value = sketch
            for hole, rank in reversed(list(zip(order, ranks, strict=True))):
                value = let(hole, options[hole][rank], value)
            completions.append(value)
        return completions


def _hole_orders(goal: Subgoal, holes: list[t.Name]) -> list[tuple[t.Name, ...]]:
    """Return the orders in which to choose values. A hole that a clause defines by the others comes after them."""
    facts = replace(goal, later=tuple(hole.name for hole in holes)).facts
    # The order matters only if some fact relates two holes.
    if not any(sum(mentions(fact.expr, hole) for hole in holes) > 1 for fact in facts):
        return [tuple(holes)]
    defined = set()
    for claim in [*conjuncts(goal.contract), *(fact.claim for fact in facts if not fact.binders)]:
        if isinstance(claim, t.Binary) and claim.op == "==":
            for side, value in ((claim.left, claim.right), (claim.right, claim.left)):
                if value not in holes and any(mentions(value, hole) for hole in holes):
                    defined.add(side)
    last = [hole for hole in holes if hole in defined]
    others = [hole for hole in holes if hole not in defined]
    # There are too many permutations, so try forwards, backwards, and each of the first few moved to the end.
    orders = [others, others[::-1]]
    for moved in others[:4]:
        rest = [hole for hole in others if hole != moved]
        orders.append([*rest, moved])
    return unique((*order, *last) for order in orders)


def _demands_on_earlier(goal: Subgoal) -> Iterator[t.Expr]:
    """Yield what earlier unknowns must meet for this one to have a value, by eliminating it.

    For the target `b`, both `a <= b && b <= n` and `b == a && b <= n` give `a <= n`.
    """
    target = goal.target
    facts = [fact for fact in goal.demands if not fact.binders and not mentions(all_of(fact.premises), target)]
    # An equation eliminates it by substitution.
    for fact in facts:
        value = _defined_value(fact.claim, target) if fact.is_unconditional else None
        if value and not mentions(value, target):
            for other in goal.facts:
                if mentions(other.expr, target):
                    yield goal.space.substituted(other.expr, target, value)
            return
    # Inequalities do so by Fourier-Motzkin elimination, once for each set of premises.
    if is_number(target.type):
        for premises in unique(fact.premises for fact in facts):
            claims = [fact.claim for fact in facts if fact.premises in ((), premises)]
            for claim in islice(project(claims, target), _MOST_PROJECTED):
                yield ContractFact(claim, premises).expr


def _defined_value(claim: t.Expr, target: t.Name) -> t.Expr | None:
    """Return the value that an equation gives the target."""
    if not (isinstance(claim, t.Binary) and claim.op == "=="):
        return None
    if bound := solve_for(claim, target):
        return bound.value
    return claim.right if claim.left == target else None


def _by_total_rank(counts: list[int]) -> Iterator[tuple[int, ...]]:
    """Yield every choice of one rank below each count, those with the least total first.

    >>> list(_by_total_rank([2, 3]))
    [(0, 0), (0, 1), (1, 0), (0, 2), (1, 1), (1, 2)]
    """

    def adding_to(total: int, counts: list[int]) -> Iterator[tuple[int, ...]]:
        if counts:
            for first in range(min(total + 1, counts[0])):
                yield from ((first, *others) for others in adding_to(total - first, counts[1:]))
        elif total == 0:
            yield ()

    return chain.from_iterable(adding_to(total, counts) for total in range(sum(counts) - len(counts) + 1))


# Results that are small enough to write out


def _spelled_out(goal: Subgoal) -> tuple[t.Expr, dict[t.Name, t.Expr]] | None:
    """If a clause relates named entries of a list or a map, return it as a display of holes, with each hole's start.

    For `|r| == 2 && r[0] < r[1]` the sketch is `[?, ?]`, which is then solved as a pair would be.
    """
    target, start, type = goal.target, goal.start, goal.target.type

    def relates_entries(fact: ContractFact) -> bool:
        return len({n.index for n in walk(fact.claim) if isinstance(n, t.Index) and n.target == target}) > 1

    if not any(relates_entries(fact) for fact in goal.demands if not fact.binders):
        return None
    places = _fixed_keys(goal)
    if not 0 < len(places) <= _MOST_PARTS:
        return None
    blank = goal.space.default(type.args[-1])
    starts: dict[t.Name, t.Expr] = {}
    items: list[t.Expr] = []
    for place in places:
        hole = goal.space.variable("part", type.args[-1].widened())
        is_present = compare(place, "in", start) if type.name == "map" else compare(place, "<", length(start))
        starts[hole] = blank if is_empty(start) else if_then_else(is_present, element(start, place), blank)
        items += [place, hole] if type.name == "map" else [hole]
    return display(type, *items), starts


def _fixed_keys(goal: Subgoal) -> Sequence[t.Expr]:
    """Return the keys or the positions, if the contract fixes them, as `r.Keys == {"a", "b"}` and `|r| == 2` do."""
    for fact in (fact for fact in goal.demands if fact.is_unconditional):
        match fact.claim:
            case t.Binary("==", left, t.Display("set", items)) if left == keys(goal.target):
                return items
            case t.Binary("==", left, t.Literal("int", int(count))) if left == length(goal.target):
                if goal.target.type.name != "seq":
                    return []
                # One more than the limit is enough for the caller to see that there are too many.
                return [number(i) for i in range(min(count, _MOST_PARTS + 1))]
    return []


def _all_completions(goal: Subgoal, sketch: t.Expr, holes: Sequence[t.Name]) -> list[t.Expr]:
    """Return all that a sketch can be, if its holes are integers between constants and few, as on a small board."""
    ranges = []
    for hole in holes:
        ends: dict[str, int] = {}
        for bound in demanded_bounds(replace(goal, target=hole), hole):
            value = numeric_value(bound.value)
            if bound.is_firm and value is not None:
                ends[bound.op] = int(value)
        least, greatest = ends.get(">="), ends.get("<=")
        if hole.type != INT or least is None or greatest is None or greatest - least >= _MOST_VALUES:
            return []
        ranges.append(range(least, greatest + 1))
    if math.prod(map(len, ranges)) > _MOST_VALUES:
        return []
    return [bind(sketch, map(binder_of, holes), map(number, values)) for values in product(*ranges)]


class _TermPool:
    """The terms that the spec itself offers: its inputs and their parts, its constants and its functions."""

    def __init__(self, space: PlannerWorkspace, goal: FallbackGoal) -> None:
        self._space = space
        self.inputs = space.input_parts(goal.inputs)
        self._terms = [
            e
            for e in unique(self._gather(goal))
            if size(e) <= _LARGEST_POOL_TERM and e.type != BOOL and space.can_run(e)
        ]

    def _gather(self, goal: FallbackGoal) -> list[t.Expr]:
        """Return terms of every type, those nearest to the contract first."""
        space = self._space
        terms: list[t.Expr] = []
        # The parts of the clauses that depend on the inputs alone.
        input_names = types_of(goal.inputs).keys()
        for clause in (goal.contract, *goal.premises):
            terms += [n for n in walk(clause) if isinstance(n, t.Expr) and free_names(n).keys() <= input_names]
        # The spec's constants, and the literals in its functions and lemmas.
        routines = [
            routine for routine in space.spec.routines.values() if isinstance(routine, t.Function) or routine.ghost
        ]
        for routine in routines:
            if isinstance(routine, t.Function) and not routine.params:
                terms.append(space.apply(routine.name, ()))
        for routine in routines:
            terms += [n for n in walk(routine) if isinstance(n, t.Literal | t.Construct) and not free_names(n)]
        # The inputs, and the first and last element of each that is a list.
        terms += self.inputs
        for items in self.inputs:
            if items.type.name == "seq" and items.type != STRING:
                for end in (number(0), combine(length(items), "-", 1)):
                    terms += space.sure_parts(element(items, end))
        return terms

    def terms(self, type: Type) -> list[t.Expr]:
        """Return the plain terms of a type, and then calls of the spec's functions on the inputs."""
        if type == BOOL:
            return [FALSE, TRUE]
        found = [e for e in self._terms if same_up_to_nat(e.type, type)][:_POOL_TERMS_A_TYPE]
        if type == REAL:
            found += [as_real(e) for e in self.inputs if e.type.widened() == INT]
        if type == CHAR:
            found = [*(t.Literal("char", c, type=CHAR) for c in " a0A"), *found]
        return unique([*found, *islice(self.calls(type, self.inputs), _POOL_TERMS_A_TYPE)])

    def calls(self, type: Type, values: list[t.Expr]) -> Iterator[t.Expr]:
        """Yield calls, on these values, of the spec's own functions that give this type."""
        for function in self._space.spec.routines.values():
            if isinstance(function, t.Function) and function.params and same_up_to_nat(function.results[0].type, type):
                choices = [[e for e in values if same_up_to_nat(e.type, param.type)] for param in function.params]
                calls = (self._space.apply(function.name, args) for args in islice(product(*choices), 4))
                yield from filter(self._space.can_run, calls)

    def compounds(self, type: Type) -> list[t.Expr]:
        """Return guesses that are one operation away from the plain terms."""
        plain = self.terms(type)[:8]
        if is_number(type):
            if type != REAL:
                plain += [length(e) for e in self.inputs if e.type.name in ("seq", "set", "map")]
            return self._numeric_compounds(plain, type)
        if type.name not in ("seq", "set"):
            return []
        if type == STRING:
            plain += [text("a"), text("0")]
        return unique([*plain, *(self._space.simplify(combine(a, "+", b)) for a, b in product(plain[:5], repeat=2))])

    def _numeric_compounds(self, plain: list[t.Expr], type: Type) -> list[t.Expr]:
        """Return `a + 1`, `|a|`, `a * b` and the like. They meet contracts that only ask for a number large enough."""
        varying = [e for e in plain if free_names(e)]
        neighbours = [combine(e, op, 1) for e in plain for op in "+-"]
        magnitudes = [self._space.call("AtLeast", e, t.Unary("-", e, type=type)) for e in varying]
        pairs = [combine(a, op, b) for a, b in combinations(plain, 2) for op in "+-*"]
        sums = [combine(a, "+", b) for a, b in combinations(plain, 2)]
        just_above = [combine(e, "+", 1) for e in [*magnitudes, *sums]]
        near = unique(map(self._space.simplify, [*neighbours, *magnitudes, *just_above, *pairs]))
        quotients = [combine(a, "/", b) for a, b in product(varying, plain) if (numeric_value(b) or 0) > 1]
        far = [guess for e in varying for guess in (combine(e, "*", e), combine(number(-1, type), "-", e))]
        return [*near[: 4 * _POOL_TERMS_A_TYPE], *quotients, *far]
