"""Picks a fallback from the solver's terms: last resorts that cover every input, and the repairs that keep the most."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import combinations, islice
from typing import Any

from severa.lang import tree as t
from severa.lang.program import callees
from severa.search.fallbacks.defined import defined
from severa.search.fallbacks.facts import Reader
from severa.search.fallbacks.goal import Goal
from severa.search.fallbacks.samples import closeness
from severa.search.fallbacks.solver import Solver
from severa.search.fallbacks.terms import all_of, compare, let, negated, size
from severa.search.fallbacks.trials import Case, Trials

Chain = tuple[t.Expr, ...]
"""Terms to try in turn."""


_REPAIRS = 60
_LONGEST_CHAIN = 5
_SAMPLES = 160
_QUESTIONS = 16
_ASSISTED = 3
# What one node of a repair must add to the total closeness, so that a large term is not kept for a chance gain.
_NODE_COST = 0.002
_STEP_COST = 0.5
# A last resort that comes as close as a repair does so by luck.
_DISCARDING = 0.8


class Selection:
    def __init__(self, reader: Reader, trials: Trials, goal: Goal) -> None:
        self.space, self.trials, self.goal = reader.space, trials, goal
        self.solver = Solver(reader, goal, trials.keep_time)
        self.rows = trials.rows_of(goal)
        self.testable = self.space.can_run(goal.contract)
        self.unmet: Case | None = None
        """Inputs for which no term meets the contract."""
        self._outcomes: dict[int, tuple[t.Expr, Callable[[Case], Any]]] = {}
        self._sample = goal.sample

    def outcome(self, term: t.Expr, case: Case) -> Any:
        # Hashing a term walks all of it. The entry holds the term, so its id stays its own.
        if id(term) not in self._outcomes:
            self._outcomes[id(term)] = term, self.trials.outcome(self.goal, term)
        return self._outcomes[id(term)][1](case)

    def _first(self, chain: Chain, case: Case) -> Any:
        return next((value for term in chain if (value := self.outcome(term, case)) is not None), None)

    def resorts(self) -> Iterator[Chain]:
        """Chains that meet the contract on every test and that Z3 does not refute, the plainest first."""
        lemmas = (r for r in self.space.spec.routines.values() if isinstance(r, t.Method) and r.ghost)
        axioms = [c.condition for r in lemmas if not (r.params or r.results or r.requires) for c in r.ensures]
        doubtful: list[Chain] = []
        passed: list[set[t.Expr]] = []
        for asked, chain in enumerate(self._covers(self.solver.resorts())):
            if any(earlier <= set(chain) for earlier in passed):
                continue
            failure = [negated(self._meets(term)) for term in chain]
            row = self.trials.solve(self.goal, [*axioms, *failure]) if asked < _QUESTIONS else "unknown"
            if not isinstance(row, str) and self._first(chain, row) is None:
                self.rows.insert(0, row)
            elif row != "impossible" and self._uses_externs():
                # An extern accepts it when run, but Dafny will believe only what the spec promises.
                doubtful.append(chain)
                if asked > _QUESTIONS:
                    break
            else:
                passed.append(set(chain))
                yield chain
        yield from doubtful

    def _uses_externs(self) -> bool:
        program = self.space.program
        reached = {name for callee in callees(self.goal.contract) for name in (callee, *program.reached(callee))}
        return any(program.routines[name].has("extern") for name in reached)

    def _meets(self, term: t.Expr) -> t.Expr:
        return all_of([defined(self.space, term), let(self.goal.answer, term, self.goal.contract)])

    def _covers(self, terms: Sequence[t.Expr]) -> Iterator[Chain]:
        """`rows` may grow between one chain and the next."""

        def covers(chain: Chain) -> bool:
            missed = next((i for i, row in enumerate(self.rows) if self._first(chain, row) is None), None)
            if missed:
                self.rows.insert(0, self.rows.pop(missed))
            return missed is None

        singles = 0
        for term in terms:
            if covers((term,)):
                singles += 1
                yield (term,)
                if singles == 2:
                    yield from islice(self._joint(terms), 2)
        yield from islice(self._joint(terms), 3)
        guesses = self.solver.guesses()
        yield from ((term,) for term in guesses if covers((term,)))
        yield from islice(self._joint(terms), 3, _QUESTIONS)
        self.unmet = next((row for row in self.rows if self._first((*terms, *guesses), row) is None), None)

    def _joint(self, terms: Sequence[t.Expr]) -> Iterator[Chain]:
        """Chains of several terms, each of which is needed."""
        tried: set[Chain] = set()
        while self.testable:
            every = frozenset(range(len(self.rows)))
            met = {e: frozenset(i for i in every if self.outcome(e, self.rows[i]) is not None) for e in terms}
            partial = {e: rows for e, rows in met.items() if rows and rows != every}
            pairs = (pair for pair in combinations(partial, 2) if partial[pair[0]] | partial[pair[1]] == every)
            chain = next(
                (c for c in (*islice(pairs, len(tried) + 1), _greedy(partial, every)) if c and c not in tried), None
            )
            if chain is None:
                return
            tried.add(chain)
            yield chain

    def repairs(self, resort: Chain, cautious: bool) -> Chain:
        """The terms to try before the last resort, for the greatest closeness to rejected samples."""
        if not self.testable or not self.rows:
            return ()
        cases, sample_of = self._rejected(resort), self.trials.runner(self.goal.sample)

        def scores(chain: Chain) -> list[float | None]:
            results = ((case, self._first(chain, case)) for case in cases)
            return [None if result is None else closeness(sample_of(case), result) for case, result in results]

        terms = list[t.Expr]()
        table: list[list[float | None]] = []
        with self.trials.spending(0.6):
            terms = self.solver.repairs(cautious)[:_REPAIRS]
            for term in terms[:_ASSISTED]:
                cases += self._near_miss(term, resort, cases)
            for term in terms:
                table.append(scores((term,)))
        last = [score or 0.0 for score in scores(resort)]
        costs = [_STEP_COST + _NODE_COST * size(term) for term in terms]
        cheapest = min(costs, default=0.0)
        useful = [
            n for n, column in enumerate(table) if any(a not in (None, b) for a, b in zip(column, last, strict=True))
        ]
        last = [_DISCARDING * score for score in last]

        def worth(chain: tuple[int, ...]) -> float:
            columns = zip(*(table[n] for n in chain), last, strict=True)
            return (
                sum(next(score for score in column if score is not None) for column in columns)
                - sum(costs[n] for n in chain)
                + cheapest * bool(chain)
            )

        # The first repair is nearly free: to have one is the point.
        best: tuple[int, ...] = ()
        while len(best) < _LONGEST_CHAIN:
            longer = ((*best[:at], n, *best[at:]) for n in useful if n not in best for at in range(len(best) + 1))
            if (better := max([best, *longer], key=worth)) == best:
                break
            best = better
        return tuple(terms[n] for n in best)

    def _near_miss(self, repair: t.Expr, resort: Chain, cases: list[Case]) -> list[Case]:
        """A sample that the repair saves, from Z3 if the contract is so narrow that chance has given none."""
        if repair == self._sample or any(
            self.outcome(repair, case) not in (None, self._first(resort, case)) for case in cases
        ):
            return []
        goal = self.goal
        saved = [negated(self._meets(self._sample)), self._meets(repair), *(compare(repair, "!=", e) for e in resort)]
        case = self.trials.solve(replace(goal, inputs=(*goal.inputs, *goal.results)), saved)
        return [] if isinstance(case, str) else [case]

    def _rejected(self, resort: Chain) -> list[Case]:
        goal, cases = self.goal, []
        for turn in range(6 * _SAMPLES):
            row = self.rows[turn % len(self.rows)]
            good = self._first(resort, row)
            known = [] if good is None else [good] if len(goal.results) == 1 else good
            case = self.trials.with_sample(row, goal.results, known)
            if self.outcome(self._sample, case) is None:
                cases.append(case)
            if len(cases) == _SAMPLES:
                break
        return cases


def _greedy(met: dict[t.Expr, frozenset[int]], wanted: frozenset[int]) -> Chain:
    chain: list[t.Expr] = []
    while wanted and met and len(chain) < _LONGEST_CHAIN:
        gains = {term: len(rows & wanted) for term, rows in met.items()}
        chain.append(max(gains, key=gains.__getitem__))
        wanted -= met[chain[-1]]
    return () if wanted else tuple(term for term in met if term in chain)
