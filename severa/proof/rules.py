"""Refuses the forms of which some Dafny proves what is false. The rules are numbered as in docs/internals/guarantee.md.

The other rules change the text that Dafny is given, and are in `severa.lang.lower`.
"""

from __future__ import annotations

from collections.abc import Iterator

from severa.lang import tree as t
from severa.lang.bounds import ranges_over_parameter
from severa.lang.program import Program
from severa.lang.risks import is_printed_as_call, is_risky_range, may_not_exist
from severa.lang.source import Diagnostic, SourceError
from severa.lang.types import ARROWS, SCALARS
from severa.lang.walk import children, free_variables, split, walk, walk_all


def check_rules(program: Program) -> None:
    """Raise `SourceError` with every form that a rule refuses."""
    rules = (_recursion, _measures, _generic_values, _forall_ranges, _lambda_parameters, _generic_choices)
    errors: list[Diagnostic] = []
    for routine in program.routines.values():
        for rule in rules:
            errors += rule(program, routine)
    if errors:
        raise SourceError(errors)


def _recursion(program: Program, r: t.Routine) -> Iterator[Diagnostic]:
    """Rule 1: the ways in which Dafny believes a function's `ensures` while it is still proving it (#6343, #6405).

    A call on the function's own parameters is not among them: desugaring has turned that into its result.
    """

    def leads_back(name: str) -> bool:
        return name == r.name or r.name in program.reached(name)

    clauses = (*r.requires, *r.ensures, *r.decreases) if isinstance(r, t.Function) else ()
    in_clauses = {id(n) for n in walk_all(clauses)}
    for n in walk(r):
        if not (isinstance(n, t.FunctionCall | t.FunctionValue | t.Invoke) and leads_back(n.name)):
            continue
        if id(n) in in_clauses:
            message = f"a clause of `{r.name}` calls back into it, other than on its own parameters"
            yield Diagnostic("recursive-clause", message, n.span, "state this fact as a lemma")
        elif isinstance(n, t.FunctionValue):
            message = f"`{n.name}` leads back to `{r.name}`, so here it can only be called"
            yield Diagnostic("recursive-value", message, n.span, f"pass a lambda that calls `{n.name}`")


def _measures(program: Program, r: t.Routine) -> Iterator[Diagnostic]:
    """Rule 4. At a recursive call of a method, Dafny assumes that the measure is defined for the call's arguments.

    That would excuse the call's own precondition. A measure that holds a function is unsound anywhere (#1049).
    """
    if isinstance(r, t.Method):
        for n in walk_all(r.decreases):
            if cause := _unfit_for_a_measure(program, n):
                message = f"the `decreases` of a method or lemma cannot {cause}"
                yield Diagnostic("measure", message, n.span, "pass its value as a (ghost) parameter")
    measures = [measure for n in walk(r) if isinstance(n, t.Routine | t.While) for measure in n.decreases]
    for measure in measures:
        if program.contains(measure.type, *ARROWS):
            yield Diagnostic("measure", "a function is no measure", measure.span, "use a number or a size")


def _unfit_for_a_measure(program: Program, n: t.Node) -> str:
    """What this one node does that a method's measure may not, or nothing."""
    if isinstance(n, t.Apply | t.Invoke | t.Tabulate) or (isinstance(n, t.FunctionCall) and not n.constant):
        return "hold a call"
    if is_printed_as_call(n):
        return "compute a map"
    if isinstance(n, t.LetSuchThat):
        return "hold `:|`"
    if any(may_not_exist(program, operand) for operand in children(n)):
        return "look inside an element, or a field that only some constructors have"
    return ""


def _generic_values(program: Program, r: t.Routine) -> Iterator[Diagnostic]:
    """Rule 6. Such a function needs its type arguments printed, and those of a function value cannot be."""
    for n in walk(r):
        if isinstance(n, t.FunctionValue) and ranges_over_parameter(program, n.name):
            message = f"`{n.name}` quantifies over a type parameter, so it can only be called"
            yield Diagnostic("generic-value", message, n.span, f"pass a lambda that calls `{n.name}`")


def _forall_ranges(program: Program, r: t.Routine) -> Iterator[Diagnostic]:
    """Rule 7. With no `ensures`, Dafny assumes that the range is defined even for values of other types."""
    for n in walk(r):
        if not isinstance(n, t.Forall) or n.ensures or all(b.type.name in SCALARS for b in n.binders):
            continue
        if n.range and is_risky_range(program, n.range):
            message = "a `forall` statement with such a range must say what it proves"
            yield Diagnostic("forall-range", message, n.span, "add an `ensures`")


def _lambda_parameters(program: Program, r: t.Routine) -> Iterator[Diagnostic]:
    """Rule 10. Dafny 2.3 does not check a lambda's argument against `nat` inside a datatype."""
    binders = [binder for n in walk(r) if isinstance(n, t.Lambda) for binder in n.binders]
    for binder in binders:
        # Any other `nat` is gone from the widened type, and becomes a `requires`.
        if binder.type.widened().mentions("nat"):
            message = "a lambda's parameter cannot have `nat` as a type argument"
            yield Diagnostic("lambda-nat", message, binder.span, "use a named function, or `int`")


def _generic_choices(program: Program, r: t.Routine) -> Iterator[Diagnostic]:
    """Rule 13. Dafny 2.3 makes one choice for all the types that a type parameter may stand for (#1256)."""
    for n in walk(r):
        if not isinstance(n, t.LetSuchThat):
            continue
        for binder in n.binders:
            if binder.type.has_generic() and not _is_drawn(binder, n):
                written = binder.span.text
                message = f"`{written}` has a type parameter in its type, so it must be drawn from a collection"
                yield Diagnostic("generic-choice", message, n.span, f"begin with `{written} in ...`")


def _is_drawn(binder: t.Binder, choice: t.LetSuchThat) -> bool:
    """Whether the condition begins with `x in s`, for a collection that does not depend on what is chosen."""
    match split("&&", choice.condition)[0]:
        case t.Binary("in", t.Name(binder.name), collection):
            return free_variables(collection).keys().isdisjoint(other.name for other in choice.binders)
    return False
