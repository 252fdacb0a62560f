"""Picks a fallback from the solver's terms: last resorts that cover every input, and the repairs that keep the most.

Last resorts are found by CEGIS. A chain that passes every test goes to Z3, and an input on which Z3 breaks it becomes a
new test. A chain has several terms where no one term serves all inputs: `(None, Some(xs[0]))`, for a result that may be
`None` only if `xs` is empty.

Repairs are run on made-up samples that the guard would reject, and are chosen greedily by how much of those they keep.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations, islice
from typing import Any

from severa.analysis.terms import all_of, compare, conditions, let, negated, reachable_routines, size
from severa.analysis.values import Assignment
from severa.lang import tree as t
from severa.search.fallbacks.facts import ContractReader
from severa.search.fallbacks.solver import TermSolver
from severa.search.fallbacks.testing import Evaluator, TermTester, similarity
from severa.search.fallbacks.workspace import FallbackGoal

TermChain = tuple[t.Expr, ...]
"""Terms to try in turn, until one meets the contract."""

_MOST_REPAIRS = 60
_LONGEST_CHAIN = 5
_REJECTED_SAMPLES = 160
_SOLVER_QUESTIONS = 16
_REPAIRS_WITH_SOLVED_SAMPLE = 3
# What one node of a repair must add to the total similarity, so that a large term is not kept for a chance gain.
_NODE_COST = 0.002
# What one more repair in the chain must add to it.
_STEP_COST = 0.5
# Repairs are optional, so their search gets only this share of the time that is left.
_REPAIR_SHARE = 0.6
# A last resort that comes as close as a repair does so by luck.
_LAST_RESORT_DISCOUNT = 0.8


class FallbackSelector:
    """Chooses the terms of the fallback for one goal."""

    def __init__(self, reader: ContractReader, tester: TermTester, goal: FallbackGoal) -> None:
        self.tester = tester
        self.goal = goal
        self.solver = TermSolver(reader, goal, tester.check_time)
        self.rows = tester.rows_for(goal)
        self.unmet: Assignment | None = None
        """Inputs for which no term meets the contract."""
        self._space = reader.space
        self._is_testable = self._space.can_run(goal.contract)
        self._evaluators: dict[int, tuple[t.Expr, Evaluator]] = {}
        self._sample = goal.sample

    def outcome(self, term: t.Expr, row: Assignment) -> Any:
        """Return a term's value if it meets the goal, or else None."""
        # Hashing a term walks all of it. The entry holds the term, so its id stays its own.
        if id(term) not in self._evaluators:
            self._evaluators[id(term)] = term, self.tester.checked_evaluator(self.goal, term)
        _, evaluate = self._evaluators[id(term)]
        return evaluate(row)

    def _chain_outcome(self, terms: TermChain, row: Assignment) -> Any:
        """Return the value of the first term that meets the goal, or else None."""
        for term in terms:
            value = self.outcome(term, row)
            if value is not None:
                return value
        return None

    def _meets_goal(self, term: t.Expr) -> t.Expr:
        """Build the condition that a term is defined and meets the contract."""
        return all_of([self._space.well_formed(term), let(self.goal.answer, term, self.goal.contract)])

    # Last resorts

    def last_resorts(self) -> Iterator[TermChain]:
        """Yield chains that meet the contract on every test and that Z3 does not refute, the plainest first."""
        axioms = self._axioms()
        doubtful: list[TermChain] = []
        passed: list[set[t.Expr]] = []
        for asked, terms in enumerate(self._covering_chains(self.solver.last_resorts())):
            if any(earlier <= set(terms) for earlier in passed):
                continue  # it only adds to a chain that was enough
            all_fail = [negated(self._meets_goal(term)) for term in terms]
            answer = self.tester.solve(self.goal, [*axioms, *all_fail]) if asked < _SOLVER_QUESTIONS else "unknown"
            if not isinstance(answer, str) and self._chain_outcome(terms, answer) is None:
                # A counterexample, which running the chain has confirmed. It becomes the first test.
                self.rows.insert(0, answer)
            elif answer != "impossible" and self._contract_uses_externs():
                # An extern accepts it when run, but Dafny will believe only what the spec promises.
                doubtful.append(terms)
                if asked > _SOLVER_QUESTIONS:
                    break
            else:
                passed.append(set(terms))
                yield terms
        yield from doubtful

    def _axioms(self) -> list[t.Expr]:
        """Return what the spec's lemmas state outright, with no parameters and no `requires`."""
        found: list[t.Expr] = []
        for routine in self._space.spec.routines.values():
            is_lemma = isinstance(routine, t.Method) and routine.ghost
            if is_lemma and not (routine.params or routine.results or routine.requires):
                found += conditions(routine.ensures)
        return found

    def _contract_uses_externs(self) -> bool:
        program = self._space.program
        return any(program.routines[name].has("extern") for name in reachable_routines(program, [self.goal.contract]))

    def _covering_chains(self, terms: Sequence[t.Expr]) -> Iterator[TermChain]:
        """Yield chains that pass every test. `rows` may grow between one chain and the next."""
        # Only a few candidates go to Dafny, so the kinds are interleaved: single terms, joint chains, and guesses.
        for singles, term in enumerate(filter(self._covers, terms), start=1):
            yield (term,)
            if singles == 2:
                yield from islice(self._joint_chains(terms), 2)
        yield from islice(self._joint_chains(terms), 3)
        guesses = self.solver.guesses()
        yield from ((term,) for term in filter(self._covers, guesses))
        yield from islice(self._joint_chains(terms), 3, _SOLVER_QUESTIONS)
        self.unmet = next((row for row in self.rows if self._chain_outcome((*terms, *guesses), row) is None), None)

    def _covers(self, term: t.Expr) -> bool:
        """Whether one term meets the contract on every test."""
        for i, row in enumerate(self.rows):
            if self.outcome(term, row) is None:
                # A test that breaks one term is likely to break the next.
                self.rows.insert(0, self.rows.pop(i))
                return False
        return True

    def _joint_chains(self, terms: Sequence[t.Expr]) -> Iterator[TermChain]:
        """Yield chains of several terms, each of which is needed: pairs first, and then a greedy set cover."""
        if not self._is_testable:
            return
        tried: set[TermChain] = set()
        while True:
            # This is worked out afresh each time, since the caller may have added a test.
            every = frozenset(range(len(self.rows)))
            met = {e: frozenset(i for i in every if self.outcome(e, self.rows[i]) is not None) for e in terms}
            met = {e: rows for e, rows in met.items() if rows and rows != every}
            pairs = ((a, b) for a, b in combinations(met, 2) if met[a] | met[b] == every)
            covers: list[TermChain] = [*islice(pairs, len(tried) + 1), _greedy_cover(met, every)]
            new = next((cover for cover in covers if cover and cover not in tried), None)
            if new is None:
                return
            tried.add(new)
            yield new

    # Repairs

    def repairs(self, last_resort: TermChain, *, cautious: bool) -> TermChain:
        """Return the terms to try before the last resort, for the greatest similarity to rejected samples."""
        if not self._is_testable or not self.rows:
            return ()
        cases = self._rejected_samples(last_resort)
        sample_of = self.tester.evaluator(self.goal.sample)

        def scores(terms: TermChain) -> list[float | None]:
            # The chain's similarity to each sample, or None where it fails.
            results = ((case, self._chain_outcome(terms, case)) for case in cases)
            return [None if result is None else similarity(sample_of(case), result) for case, result in results]

        repairs: list[t.Expr] = []
        table: list[list[float | None]] = []
        with self.tester.optional_work(_REPAIR_SHARE):
            repairs = self.solver.repairs(cautious=cautious)[:_MOST_REPAIRS]
            for repair in repairs[:_REPAIRS_WITH_SOLVED_SAMPLE]:
                cases += self._near_miss(repair, last_resort, cases)
            for repair in repairs:
                table.append(scores((repair,)))  # one at a time, as the time may run out
        baseline = [score or 0.0 for score in scores(last_resort)]
        costs = [_STEP_COST + _NODE_COST * size(repair) for repair in repairs]
        return tuple(repairs[i] for i in _best_order(table, baseline, costs))

    def _near_miss(self, repair: t.Expr, last_resort: TermChain, cases: list[Assignment]) -> list[Assignment]:
        """Ask Z3 for a sample that the repair saves, if the contract is so narrow that chance has given none."""
        if repair == self._sample:
            return []
        if any(self.outcome(repair, case) not in (None, self._chain_outcome(last_resort, case)) for case in cases):
            return []
        is_saved = [negated(self._meets_goal(self._sample)), self._meets_goal(repair)]
        is_saved += [compare(repair, "!=", term) for term in last_resort]
        case = self.tester.solve(replace(self.goal, inputs=(*self.goal.inputs, *self.goal.results)), is_saved)
        return [] if isinstance(case, str) else [case]

    def _rejected_samples(self, last_resort: TermChain) -> list[Assignment]:
        """Return inputs, each with a reply that a model might give and that the guard would reject."""
        cases = []
        for turn in range(6 * _REJECTED_SAMPLES):
            row = self.rows[turn % len(self.rows)]
            # A right answer, as one value for each result. A near miss of it is a likely sample.
            good = self._chain_outcome(last_resort, row)
            if good is None:
                good = []
            elif len(self.goal.results) == 1:
                good = [good]
            case = self.tester.with_sample(row, self.goal.results, good)
            if self.outcome(self._sample, case) is None:
                cases.append(case)
            if len(cases) == _REJECTED_SAMPLES:
                break
        return cases


def _best_order(table: list[list[float | None]], baseline: list[float], costs: list[float]) -> tuple[int, ...]:
    """Choose and order repairs greedily, by their positions in the table.

    It has each repair's similarity on each sample, or None where it fails. `baseline` has the last resort's.
    """
    # A repair is of no use if, wherever it succeeds, it does just as the last resort would.
    useful = []
    for i, scores in enumerate(table):
        if any(score not in (None, other) for score, other in zip(scores, baseline, strict=True)):
            useful.append(i)
    discounted = [_LAST_RESORT_DISCOUNT * score for score in baseline]
    cheapest = min(costs, default=0.0)

    def worth(order: tuple[int, ...]) -> float:
        # Each sample is scored by the first repair that succeeds on it, or else by the last resort.
        by_sample = zip(*(table[i] for i in order), discounted, strict=True)
        kept = sum(next(score for score in scores if score is not None) for scores in by_sample)
        # The first repair is nearly free: to have one is the point.
        return kept - sum(costs[i] for i in order) + (cheapest if order else 0.0)

    best: tuple[int, ...] = ()
    # Insert whichever repair, at whichever place, adds the most, until none adds anything.
    while len(best) < _LONGEST_CHAIN:
        longer = ((*best[:at], i, *best[at:]) for i in useful if i not in best for at in range(len(best) + 1))
        better = max([best, *longer], key=worth)
        if better == best:
            break
        best = better
    return best


def _greedy_cover(met: dict[t.Expr, frozenset[int]], wanted: frozenset[int]) -> TermChain:
    """Return terms that between them meet all the wanted tests, in their own order; or none.

    `met` has the tests that each term meets.
    """
    chosen: list[t.Expr] = []
    while wanted and met and len(chosen) < _LONGEST_CHAIN:
        gains = {term: len(rows & wanted) for term, rows in met.items()}
        chosen.append(max(gains, key=gains.__getitem__))
        wanted -= met[chosen[-1]]
    return () if wanted else tuple(term for term in met if term in chosen)
