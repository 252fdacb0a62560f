"""What a proof trusts, taken apart into single claims; and the claims that contradict each other."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from typing import NamedTuple

from severa.analysis.audit.findings import AuditFinding, quoted, shown
from severa.analysis.audit.prober import Prober
from severa.analysis.terms import (
    all_of,
    conditions,
    exists,
    for_all,
    implies,
    types_of,
    unfolded,
    uninterpreted_functions,
    unique,
    with_types,
)
from severa.analysis.values import Assignment
from severa.lang import tree as t
from severa.lang.bounds import finite_domains
from severa.lang.program import Program
from severa.lang.source import Span
from severa.lang.types import INT, Type
from severa.lang.walk import substitute, variable, walk
from severa.proof.admission import is_trusted

_MOST_INSTANCES = 150
_MOST_INSTANCES_A_CLAIM = 27
_MOST_CONTRADICTIONS = 5


@dataclass(frozen=True, eq=False)
class TrustedClaim:
    """The claim of an axiom or an extern that the `conclusion` holds for all `binders` which meet the `premises`."""

    owner: t.Routine
    span: Span
    """The clause that this is a part of."""
    binders: tuple[t.Binder, ...]
    premises: tuple[t.Expr, ...]
    conclusion: t.Expr
    """It may also name the owner's results."""

    @property
    def types(self) -> dict[str, Type]:
        return types_of(self.binders)

    @property
    def is_about_method(self) -> bool:
        return isinstance(self.owner, t.Method) and not self.owner.ghost

    @cached_property
    def body(self) -> t.Expr:
        """The claim over the `binders` alone: a function's result is its call, and a lemma's is some value."""
        owner = self.owner
        implication = implies(all_of(self.premises), self.conclusion)
        if not isinstance(owner, t.Function):
            return exists(owner.results, implication)
        [result] = owner.results
        args = tuple(map(variable, owner.params))
        call = t.FunctionCall(owner.name, args, instance=(INT,) * len(owner.type_params), type=result.type)
        return substitute(implication, {result.name: call})

    @property
    def formula(self) -> t.Expr:
        """The claim as a closed term."""
        return for_all(self.binders, self.body)


def trusted_claims(program: Program) -> dict[t.Routine, list[TrustedClaim]]:
    """Return the claims of each extern and axiom. A generic one is taken at `int`: what is false there is false."""
    claims: dict[t.Routine, list[TrustedClaim]] = {}
    for owner in filter(is_trusted, program.routines.values()):
        if owner.type_params:
            owner = with_types(owner, {param.name: INT for param in owner.type_params})
        premises = tuple(conditions(owner.requires))
        claims[owner] = []
        for clause in owner.ensures:
            whole = TrustedClaim(owner, clause.span, owner.params, premises, clause.condition)
            claims[owner] += _split(program, whole)
    return claims


def _split(program: Program, claim: TrustedClaim) -> Iterator[TrustedClaim]:
    """Take a claim apart, so that a conjunct which cannot be run hides no other."""
    match claim.conclusion:
        case t.Binary("&&", left, right):
            parts = [replace(claim, conclusion=left), replace(claim, conclusion=right)]
        case t.Binary("==>", left, right):
            parts = [replace(claim, premises=(*claim.premises, left), conclusion=right)]
        # A `forall` that cannot be run gives more variables to draw values for.
        case t.Comprehension("forall", binders, _, body) as quantifier if finite_domains(program, quantifier) is None:
            parts = [replace(claim, binders=(*claim.binders, *binders), conclusion=body)]
        case t.FunctionCall() if not isinstance(body := unfolded(program, claim.conclusion), t.FunctionCall):
            parts = [replace(claim, conclusion=body)]
        case _:
            yield claim
            return
    for part in parts:
        yield from _split(program, part)


class _Component(NamedTuple):
    """A connected component of claims, with the uninterpreted functions that connect them."""

    functions: set[str]
    claims: list[TrustedClaim]


def related_groups(program: Program, claims: Sequence[TrustedClaim]) -> list[list[TrustedClaim]]:
    """Group the claims that share a function with no body. Only through one can they contradict each other."""
    components: list[_Component] = []
    for claim in claims:
        if claim.is_about_method:
            continue
        merged = _Component(uninterpreted_functions(program, [claim.body]), [claim])
        touched = [component for component in components if component.functions & merged.functions]
        for component in touched:
            components.remove(component)
            merged.functions.update(component.functions)
            merged.claims.extend(component.claims)
        components.append(merged)
    return [sorted(component.claims, key=claims.index) for component in components]


def contradictions(
    prober: Prober, group: list[TrustedClaim], *, is_tested: bool
) -> Iterator[tuple[list[TrustedClaim], AuditFinding]]:
    """Yield minimal sets of claims that cannot all be true, whatever the externs do, each with its finding.

    `is_tested` says that running has already judged each of the group, so that Z3's silence is no cause for doubt.
    """
    for _ in range(_MOST_CONTRADICTIONS):
        core = prober.unsat_core([claim.formula for claim in group], {})
        if isinstance(core, list) and core:
            clashing = [group[i] for i in core]
            instances = _clashing_instances(prober, clashing)
        elif core == "unknown" and not is_tested:
            instances = _clashing_instances(prober, group)
            clashing = unique(claim for claim, _ in instances)
            if not clashing:
                owners = ", ".join(unique(f"`{claim.owner.name}`" for claim in group))
                prober.undecided.append(f"whether what is trusted in {owners} is consistent")
                return
        else:
            return
        yield clashing, _contradiction_finding(clashing, instances)
        # Drop the clause that was blamed, and see whether the rest still clash.
        group = [claim for claim in group if claim.span != clashing[-1].span]


def _clashing_instances(prober: Prober, claims: Sequence[TrustedClaim]) -> list[tuple[TrustedClaim, Assignment]]:
    """Find ground instances that clash. Z3 can miss them among quantifiers, and they show a reader where to look."""
    each = min(_MOST_INSTANCES_A_CLAIM, max(3, _MOST_INSTANCES // len(claims)))
    literals = []
    for claim in claims:
        literals += [(node.value, node.type) for node in walk(claim.body) if isinstance(node, t.Literal)]
    instances = []
    for claim in claims:
        # The sampler starts with a third of the smallest and the known values, and only those are wanted.
        rows = prober.sampler.rows(claim.types, 3 * each, known=unique(literals))
        instances += [(claim, row) for row in islice(rows, each)]
    ground_terms = [prober.with_values(claim.body, row, claim.types) for claim, row in instances]
    core = prober.unsat_core(ground_terms, {})
    return [instances[i] for i in core] if isinstance(core, list) else []


def _contradiction_finding(
    clashing: Sequence[TrustedClaim], instances: Sequence[tuple[TrustedClaim, Assignment]]
) -> AuditFinding:
    """Blame the last of the clashing clauses, and name the others."""
    first_rows = {claim.span: row for claim, row in reversed(instances) if row}
    owners = {claim.span: claim.owner.name for claim in clashing}
    *others, last = owners

    def clause(span: Span) -> str:
        return f"{quoted(span)} of `{owners[span]}`"

    def where(span: Span) -> str:
        return f" at {shown(first_rows[span])}" if span in first_rows else ""

    if others:
        code = "contradictory-axioms"
        verdict = f"contradicts {' and '.join(map(clause, others))}"
        help = "add a `requires` that keeps these apart, or remove the wrong one"
    else:
        code = "false-axiom"
        verdict = "is false"
        help = "correct it, or remove it"
    message = f"{clause(last)}{where(last)} {verdict}, so anything at all can be proved"
    related = tuple((span, f"this is also trusted{where(span)}") for span in others)
    return AuditFinding(code, message, last, help, related, values=first_rows.get(last))
