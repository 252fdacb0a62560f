"""Audits what a proof takes on faith: property tests of externs and axioms against the Python behind them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import chain, cycle, islice
from typing import Any, NamedTuple

from severa.analysis.audit.claims import TrustedClaim, contradictions, related_groups
from severa.analysis.audit.findings import AuditFinding, quoted, shown
from severa.analysis.audit.prober import NO_ANSWER, Prober, Tester
from severa.analysis.audit.sandbox import ExternOutcome
from severa.analysis.generate import HUGE
from severa.analysis.terms import conditions, not_, subterms_over, types_of, uninterpreted_functions, unique
from severa.analysis.values import Assignment
from severa.lang import tree as t
from severa.lang.types import INT, NAT, Type
from severa.lang.walk import free_variables, walk
from severa.runtime.values import Undefined


class _ErrorWording(NamedTuple):
    code: str
    verb: str
    help: str


_HANDLE_IT = "handle this input in Python, or exclude it with a `requires`"
# For each kind of outcome that is the extern's own error.
_ERRORS = {
    "raised": _ErrorWording("extern-raises", "raised", _HANDLE_IT),
    "crashed": _ErrorWording("extern-raises", "failed:", _HANDLE_IT),
    "mistyped": _ErrorWording(
        "extern-wrong-type", "returned a value of the wrong type:", "mend the Python, or the result's type"
    ),
}
_PURITY_REPEATS = 40
_ENOUGH_PASSES = 10
"""A claim that passed fewer of the shared tests gets values of its own."""
_MOST_CALLS_SHOWN = 3


def audit_trusted(
    prober: Prober, claims: Mapping[t.Routine, list[TrustedClaim]], audited: Collection[str]
) -> list[AuditFinding]:
    """Test the `audited` externs and axioms, and check that their claims agree with all the rest.

    The prober's program must promise nothing of its externs, or the runtime would check that in the audit's place.
    """
    tester = _PropertyTester(prober)
    own = _claims_to_test(claims, audited, thorough=prober.budget.thorough)
    own_claims = list(chain.from_iterable(own.values()))
    relied_on = uninterpreted_functions(prober.program, [claim.body for claim in own_claims])
    relied_on |= {claim.owner.name for claim in own_claims}
    externs = [routine for routine in claims if routine.has("extern") and (routine in own or routine.name in relied_on)]
    for extern in externs:
        if extern.name not in relied_on:
            # One that starts Dafny, say, and of which nothing is claimed, is worth a single call.
            prober.sandbox.allowance[extern.name] = prober.budget.seconds

    # 1. Import the externs, and test each claim on them.
    findings = [warning for warning in map(tester.load, externs) if warning]
    for routine, its_claims in own.items():
        findings += tester.false_claims(routine, its_claims)
    blamed = {finding.span for finding in findings if finding.severity == "error"}

    # 2. Look through the calls that those tests made, for externs that fail, hang or are not pure.
    for extern in externs:
        findings += tester.misbehaviour(extern, is_relied_on=extern.name in relied_on)

    # 3. Ask Z3 whether the claims can be true together. The library's take part, though they are not tested.
    for group in related_groups(prober.program, list(chain.from_iterable(claims.values()))):
        own_in_group = [claim for claim in group if claim.owner in own]
        if not own_in_group:
            continue
        is_tested = all(tester.passes[claim] or claim.span in blamed for claim in own_in_group)
        for clashing, finding in contradictions(prober, group, is_tested=is_tested):
            if finding.related or finding.span not in blamed:  # else it only says again that one clause is false
                findings.append(finding)
            blamed |= {claim.span for claim in clashing}

    # 4. Give each axiom one warning, for its first claim that met no test.
    untested = {}
    for claim in reversed(own_claims):
        if claim.span not in blamed and (warning := tester.untested(claim)):
            untested[claim.owner] = warning
    return [*findings, *untested.values()]


def _claims_to_test(
    claims: Mapping[t.Routine, list[TrustedClaim]], audited: Collection[str], *, thorough: bool
) -> dict[t.Routine, list[TrustedClaim]]:
    chosen = {}
    for routine, its_claims in claims.items():
        # A tool may be slow or cost money, and an extern of which nothing is claimed can break no proof.
        is_for_quick_audit = bool(its_claims) and not its_claims[0].is_about_method
        if routine.name in audited and (thorough or is_for_quick_audit):
            chosen[routine] = its_claims
    return chosen


class _PropertyTester:
    """Tests claims by calling the externs in the sandbox."""

    def __init__(self, prober: Prober) -> None:
        self._prober = prober
        self._program = prober.program
        self._sandbox = prober.sandbox
        self.passes: Counter[TrustedClaim] = Counter()
        """How many tests each claim has passed."""

    def load(self, extern: t.Routine) -> AuditFinding | None:
        """Import an extern, and favour the constants in its code. Returns a warning if it cannot be imported."""
        outcome = self._sandbox.load(extern.name)
        if outcome.has_value:
            self._prober.generator.favour(outcome.content)
            return None
        message = (
            f"the extern `{extern.name}` was not tested, "
            f"as it cannot be imported from `{extern.setting('extern')}`: {outcome.content}"
        )
        help = "install that module, or put it beside the program, in the current folder or on PYTHONPATH"
        return AuditFinding("extern-not-imported", message, extern.span, help, severity="warning")

    def _call(self, extern: t.Routine, row: Assignment) -> ExternOutcome:
        return self._sandbox.call(extern.name, tuple(row[param.name] for param in extern.params))

    def _results(self, routine: t.Routine, row: Assignment) -> Assignment | None:
        """Return an extern's results by name. An axiom has none, nor has a call that failed."""
        if not routine.has("extern"):
            return None
        outcome = self._call(routine, row)
        if not outcome.has_value:
            return None
        results = [outcome.content] if len(routine.results) == 1 else outcome.content
        return dict(zip(types_of(routine.results), results, strict=True))

    # False claims

    def false_claims(self, owner: t.Routine, claims: Sequence[TrustedClaim]) -> Iterator[AuditFinding]:
        """Yield at most one finding for each clause. The claims share their test values, which spares calls."""
        prober = self._prober
        testers = {claim: self._tester(claim) for claim in claims if self._can_run(claim)}
        failures: dict[TrustedClaim, Assignment] = {}

        def attempt(claim: TrustedClaim, row: Assignment) -> None:
            if claim in failures:
                return
            outcome = testers[claim](row)
            if outcome is True:
                self.passes[claim] += 1
            elif outcome is False:
                failures[claim] = row

        if testers or owner.has("extern"):
            rows = prober.rows_meeting(conditions(owner.requires), types_of(owner.params), prober.budget.rows)
            for row in prober.timed(rows, share=2):
                self._results(owner, row)  # even with no claim to test, `misbehaviour` reads the calls
                for claim in testers:
                    if claim.binders == owner.params:  # else it has a `forall`, whose variables these rows lack
                        attempt(claim, row)
        for claim in testers:
            if claim not in failures:
                for row in prober.timed(self._targeted_rows(claim)):
                    attempt(claim, row)
        first_of_each_clause = {claim.span: claim for claim in reversed(failures)}
        for claim in first_of_each_clause.values():
            yield self._false_claim_finding(claim, testers[claim], failures[claim])

    def _can_run(self, claim: TrustedClaim) -> bool:
        """Whether there is Python behind each function with no body that the claim depends on."""
        needed = uninterpreted_functions(self._program, [claim.body])
        if claim.is_about_method:
            needed.add(claim.owner.name)
        return all(self._program.routines[name].has("extern") and self._sandbox.load(name).has_value for name in needed)

    def _targeted_rows(self, claim: TrustedClaim) -> Iterator[Assignment]:
        """Yield values for a claim that Z3 can judge by itself, or whose own premises few of the shared values met."""
        prober = self._prober
        if not claim.binders:
            return
        is_transparent = not claim.is_about_method and not uninterpreted_functions(self._program, [claim.body])
        if is_transparent and (row := prober.solve([not_(claim.body)], claim.types)):
            yield row
        if self.passes[claim] < _ENOUGH_PASSES:
            premises = [premise for premise in claim.premises if free_variables(premise).keys() <= claim.types.keys()]
            yield from prober.rows_meeting(premises, claim.types, prober.budget.rows)

    def _tester(self, claim: TrustedClaim) -> Tester:
        """Compile a claim. Where its premises do not hold, the result is None."""
        owner, prober = claim.owner, self._prober
        if not owner.has("extern"):
            # A premise may name the axiom's results, which have no values. The body has the premises too.
            applies = prober.tester(() if owner.results else claim.premises)
            holds = prober.tester([claim.body])
            return lambda row: holds(row) if applies(row) else None
        admits = prober.tester(conditions(owner.requires))
        applies = prober.tester(claim.premises)
        holds = prober.tester([claim.conclusion])

        def test(row: Assignment) -> bool | None:
            results = self._results(owner, row) if admits(row) else None
            if results is None or not applies(row | results):
                return None
            return holds(row | results)

        return test

    def _false_claim_finding(self, claim: TrustedClaim, holds: Tester, row: Assignment) -> AuditFinding:
        owner = claim.owner
        row = self._prober.shrink(row, claim.types, lambda smaller: holds(smaller) is False)
        given = f" for {shown(row)}" if row else ""
        if results := self._results(owner, row):
            returned = shown(next(iter(results.values())) if len(results) == 1 else results)
            message = f"the extern `{owner.name}` breaks {quoted(claim.span)}{given}: it returned {returned}"
            help = "mend the Python, weaken the clause, or exclude this input with a `requires`"
            return AuditFinding("extern-breaks-ensures", message, claim.span, help, values=row)
        message = f"the axiom `{owner.name}` is false{given}"
        if calls := list(islice(self._extern_values(claim, row), _MOST_CALLS_SHOWN)):
            message += f", where {' and '.join(calls)}"
        help = "state only what is true of the implementation, or exclude this input with a `requires`"
        return AuditFinding("false-axiom", message, claim.span, help, values=row)

    def _extern_values(self, claim: TrustedClaim, row: Assignment) -> Iterator[str]:
        """Say what each call of an extern in the claim returns."""
        closed = (n for n in walk(claim.conclusion) if isinstance(n, t.FunctionCall) and not free_variables(n))
        for call in unique([*subterms_over(row, [claim.conclusion]), *closed]):
            if isinstance(call, t.FunctionCall) and self._program.routines[call.name].has("extern"):
                with suppress(Undefined, *NO_ANSWER):
                    yield f"{quoted(call.span)} is {shown(self._prober.evaluator(call)(row))}"

    # Externs that fail, hang or are not pure

    def misbehaviour(self, extern: t.Routine, *, is_relied_on: bool) -> Iterator[AuditFinding]:
        """Yield what is wrong among all the calls so far, whichever test made them."""
        types = types_of(extern.params)
        admits = self._prober.tester(conditions(extern.requires))
        answered: list[Assignment] = []
        first_failures: dict[str, Assignment] = {}
        for args, outcome in list(self._sandbox.outcomes[extern.name].items()):
            row = dict(zip(types, args, strict=True))
            if outcome.has_value:
                answered.append(row)
                continue
            kind = self._failure_kind(outcome, row, types)
            if kind not in first_failures and admits(row):
                first_failures[kind] = row
        if isinstance(extern, t.Function) and (impurity := self._impurity(extern, answered, admits)):
            yield impurity
        for kind, row in first_failures.items():
            if kind in _ERRORS:
                yield self._error_finding(extern, kind, row, admits)
                continue
            details = f"for {shown(row)}: {self._call(extern, row).content}"
            if kind == "too large" or not is_relied_on:
                self._prober.undecided.append(f"how `{extern.name}` behaves {details}")
            else:
                message = f"the extern `{extern.name}` gave no answer {details}"
                help = "see whether it hangs there, or needs something that this machine lacks"
                yield AuditFinding("extern-no-answer", message, extern.span, help, severity="warning", values=row)

    def _failure_kind(self, outcome: ExternOutcome, row: Assignment, types: Mapping[str, Type]) -> str:
        """Return the outcome's kind, or "too large": an extern may fairly run out of time or room on a huge integer."""
        is_overflow = str(outcome.content).startswith("OverflowError")
        if not (is_overflow or outcome.kind in ("timed out", "crashed", "unavailable")):
            return outcome.kind
        for name, type in types.items():
            for part, part_type in self._prober.values.descendants(row[name], type):
                if part_type in (INT, NAT) and abs(part) > HUGE:
                    return "too large"
        return outcome.kind

    def _error_finding(self, extern: t.Routine, kind: str, row: Assignment, admits: Tester) -> AuditFinding:
        def fails_alike(smaller: Assignment) -> bool:
            return bool(admits(smaller)) and self._call(extern, smaller).kind == kind

        code, verb, help = _ERRORS[kind]
        if kind != "crashed":  # each crash costs a new process
            row = self._prober.shrink(row, types_of(extern.params), fails_alike)
        given = f"for {shown(row)}"
        if extern.requires:
            given += ", which meets its `requires`"
        message = f"{given}, the extern `{extern.name}` {verb} {self._call(extern, row).content}"
        return AuditFinding(code, message, extern.span, help, values=row)

    def _impurity(self, extern: t.Function, rows: list[Assignment], admits: Tester) -> AuditFinding | None:
        """Call a function again on some of the arguments that it has answered, and see whether an answer changes."""
        answers: dict[tuple[Any, ...], tuple[Any, Any]] = {}

        def differs(row: Assignment) -> bool:
            args = tuple(row.values())
            if admits(row):
                first = self._call(extern, row)
                second = self._sandbox.call_again(extern.name, args)
                if first.has_value and second.has_value and first.content != second.content:
                    answers[args] = first.content, second.content
            return args in answers

        # An even sample of the rows, gone through again if it is short.
        stride = max(1, len(rows) // _PURITY_REPEATS)
        repeats = islice(cycle(rows[::stride]), _PURITY_REPEATS)
        row = next(filter(differs, self._prober.timed(repeats)), None)
        if row is None:
            return None
        row = self._prober.shrink(row, types_of(extern.params), differs)
        first, second = map(shown, answers[tuple(row.values())])
        message = f"the extern `{extern.name}` is not pure: for {shown(row)} it returned {first}, and then {second}"
        help = "a proof takes a function to give one value for the same arguments; declare it as a method"
        return AuditFinding("extern-not-pure", message, extern.span, help, values=row)

    # Claims that met no test

    def untested(self, claim: TrustedClaim) -> AuditFinding | None:
        """Return a warning if an axiom's claim met no test. For an extern's, that is only an open question."""
        if self.passes[claim]:
            return None
        owner = claim.owner
        needed = sorted(uninterpreted_functions(self._program, [claim.body]))
        abstract = [name for name in needed if not self._program.routines[name].has("extern")]
        # An extern's own claims about an abstract function are what defines it.
        if owner.has("extern") and (abstract or not self._can_run(claim)):
            return None
        # What Z3 proves needs no test.
        if not needed and not claim.is_about_method and self._prober.is_unsatisfiable(not_(claim.body), claim.types):
            return None
        if owner.has("extern"):
            self._prober.undecided.append(f"whether `{owner.name}` meets {quoted(claim.span)}: no test reached it")
            return None
        if abstract:
            reason = f"`{abstract[0]}` has no implementation"
        elif missing := [name for name in needed if not self._sandbox.load(name).has_value]:
            reason = f"`{missing[0]}` cannot be imported"
        else:
            reason = "no input was found on which it could be run"
        message = f"the axiom `{owner.name}` could not be tested: {reason}"
        help = "every proof takes it on faith, so check it by hand"
        return AuditFinding("untested-axiom", message, claim.span, help, severity="warning")
