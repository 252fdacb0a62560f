"""Audits what a proof takes on faith: externs and axioms."""

from __future__ import annotations

from collections.abc import Collection

from severa.analysis.audit.bench import Bench
from severa.analysis.audit.contradictions import contradictions, groups
from severa.analysis.audit.externs import Trials
from severa.analysis.audit.facts import Fact
from severa.analysis.audit.findings import Finding
from severa.analysis.audit.terms import opaque
from severa.lang import tree as t


def audit_trusted(bench: Bench, facts: dict[t.Routine, list[Fact]], ours: Collection[str]) -> list[Finding]:
    """Only the routines that are named are tested, but they must agree with all the rest."""
    trials, thorough = Trials(bench), bench.effort.thorough
    own = {routine: its for routine, its in facts.items() if routine.name in ours}
    if not thorough:
        # A tool may be slow or cost money, and an extern of which nothing is claimed can break no proof.
        own = {routine: its for routine, its in own.items() if its and not its[0].is_about_method}
    relied_on = opaque(bench.program, [fact.instance for its in own.values() for fact in its])
    relied_on |= {routine.name for routine, its in own.items() if its}
    externs = [routine for routine in facts if routine.has("extern") and (routine in own or routine.name in relied_on)]
    # One that starts Dafny, say, and of which nothing is claimed, is worth a single call.
    bench.sandbox.allowance |= {e.name: bench.effort.seconds for e in externs if e.name not in relied_on}
    findings = [finding for extern in externs for finding in trials.imports(extern)]
    false = dict(pair for routine, its in own.items() for pair in trials.falsehoods(routine, its))
    findings += false.values()
    for extern in externs:
        findings += trials.misbehaviour(extern, relied_on=extern.name in relied_on)
    accused = {fact.span for fact in false}
    for group in groups(bench, [fact for its in facts.values() for fact in its]):
        mine = [fact for fact in group if fact.owner in own]
        tested = all(trials.passes[fact] or fact.span in accused for fact in mine)
        for clashing, finding in contradictions(bench, group, tested=tested) if mine else ():
            if finding.related or finding.span not in accused:
                findings.append(finding)
            accused |= {fact.span for fact in clashing}
    unaccused = [fact for its in own.values() for fact in its if fact.span not in accused]
    untested = {fact.owner: warning for fact in reversed(unaccused) if (warning := trials.untested(fact))}
    return [*findings, *untested.values()]
