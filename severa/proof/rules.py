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


def _recursion(program: Program, routine: t.Routine) -> Iterator[Diagnostic]:
    """Rule 1: the ways in which Dafny believes a function's `ensures` while it is still proving it (#6343, #6405).

    A call on the function's own parameters is not among them: desugaring has turned that into its result.
    """

    def leads_back(name: str) -> bool:
        return name == routine.name or routine.name in program.reached(name)

    clauses = (*routine.requires, *routine.ensures, *routine.decreases) if isinstance(routine, t.Function) else ()
    in_clauses = {id(node) for node in walk_all(clauses)}
    for node in walk(routine):
        if not (isinstance(node, t.FunctionCall | t.FunctionValue | t.Invoke) and leads_back(node.name)):
            continue
        if id(node) in in_clauses:
            message = f"a clause of `{routine.name}` calls back into it, other than on its own parameters"
            yield Diagnostic("recursive-clause", message, node.span, "state this fact as a lemma")
        elif isinstance(node, t.FunctionValue):
            message = f"`{node.name}` leads back to `{routine.name}`, so here it can only be called"
            yield Diagnostic("recursive-value", message, node.span, f"pass a lambda that calls `{node.name}`")


def _measures(program: Program, routine: t.Routine) -> Iterator[Diagnostic]:
    """Rule 4. At a recursive call of a method, Dafny assumes that the measure is defined for the call's arguments.

    That would excuse the call's own precondition. A measure that holds a function is unsound anywhere (#1049).
    """
    if isinstance(routine, t.Method):
        for node in walk_all(routine.decreases):
            if cause := _unfit_for_a_measure(program, node):
                message = f"the `decreases` of a method or lemma cannot {cause}"
                yield Diagnostic("measure", message, node.span, "pass its value as a (ghost) parameter")
    for node in walk(routine):
        if not isinstance(node, t.Routine | t.While):
            continue
        for measure in node.decreases:
            if program.contains(measure.type, *ARROWS):
                yield Diagnostic("measure", "a function is no measure", measure.span, "use a number or a size")


def _unfit_for_a_measure(program: Program, node: t.Node) -> str:
    """What this one node does that a method's measure may not, or nothing."""
    if isinstance(node, t.Apply | t.Invoke | t.Tabulate) or (isinstance(node, t.FunctionCall) and not node.constant):
        return "hold a call"
    if is_printed_as_call(node):
        return "compute a map"
    if isinstance(node, t.LetSuchThat):
        return "hold `:|`"
    if any(may_not_exist(program, operand) for operand in children(node)):
        return "look inside an element, or a field that only some constructors have"
    return ""


def _generic_values(program: Program, routine: t.Routine) -> Iterator[Diagnostic]:
    """Rule 6. A function that quantifies over a type parameter needs its type arguments printed.

    Those of a function value cannot be.
    """
    for node in walk(routine):
        if isinstance(node, t.FunctionValue) and ranges_over_parameter(program, node.name):
            message = f"`{node.name}` quantifies over a type parameter, so it can only be called"
            yield Diagnostic("generic-value", message, node.span, f"pass a lambda that calls `{node.name}`")


def _forall_ranges(program: Program, routine: t.Routine) -> Iterator[Diagnostic]:
    """Rule 7. With no `ensures`, Dafny assumes that the range is defined even for values of other types."""
    for node in walk(routine):
        if not isinstance(node, t.Forall) or node.ensures:
            continue
        only_scalars = all(binder.type.name in SCALARS for binder in node.binders)
        if not only_scalars and node.range and is_risky_range(program, node.range):
            message = "a `forall` statement with such a range must say what it proves"
            yield Diagnostic("forall-range", message, node.span, "add an `ensures`")


def _lambda_parameters(program: Program, routine: t.Routine) -> Iterator[Diagnostic]:
    """Rule 10. Dafny 2.3 does not check a lambda's argument against `nat` inside a datatype."""
    binders = [binder for node in walk(routine) if isinstance(node, t.Lambda) for binder in node.binders]
    for binder in binders:
        # Any other `nat` is gone from the widened type, and becomes a `requires`.
        if binder.type.widened().mentions("nat"):
            message = "a lambda's parameter cannot have `nat` as a type argument"
            yield Diagnostic("lambda-nat", message, binder.span, "use a named function, or `int`")


def _generic_choices(program: Program, routine: t.Routine) -> Iterator[Diagnostic]:
    """Rule 13. Dafny 2.3 makes one choice for all the types that a type parameter may stand for (#1256)."""
    for node in walk(routine):
        if not isinstance(node, t.LetSuchThat):
            continue
        for binder in node.binders:
            if binder.type.has_generic() and not _is_drawn(binder, node):
                written = binder.span.text
                message = f"`{written}` has a type parameter in its type, so it must be drawn from a collection"
                yield Diagnostic("generic-choice", message, node.span, f"begin with `{written} in ...`")


def _is_drawn(binder: t.Binder, choice: t.LetSuchThat) -> bool:
    """Whether the condition begins with `x in s`, for a collection that does not depend on what is chosen."""
    match split("&&", choice.condition)[0]:
        case t.Binary("in", t.Name(binder.name), collection):
            return free_variables(collection).keys().isdisjoint(other.name for other in choice.binders)
    return False
