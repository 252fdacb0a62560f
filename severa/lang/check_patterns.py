"""Checks patterns, and refuses a `case` that no value can reach."""

from __future__ import annotations

import difflib
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import assert_never

from severa.lang import tree as t
from severa.lang.inference import TypeInference, is_unknown, placeholder
from severa.lang.source import suggestion
from severa.lang.types import BOOL, STRING, TUPLE, UNTYPED, Type

_WILDCARD = t.Binder("_")
# How like a constructor's name, from 0 to 1, a capitalised variable must be to be taken for a misspelling of it.
_LOOKALIKE_SIMILARITY = 0.75
_Row = tuple[t.Pattern, ...]
"""Patterns for several values at once, as the parts of a constructor are."""


def literal_type(literal: t.Literal) -> Type:
    """The type of a literal."""
    return STRING if literal.kind == "string" else Type(literal.kind)


def check_binding(checker: TypeInference, pattern: t.Pattern, value: t.Expr, fixed: str) -> t.Pattern:
    """Check the left side of one `var pattern := value`, and declare its variables."""
    if not isinstance(pattern, t.Binder):
        return _check_pattern(checker, pattern, value.type, fixed)
    type = checker.resolve(pattern.type)
    checker.demand(value, type)
    return checker.declare(pattern, type, fixed)


def check_cases(
    checker: TypeInference, subject: t.Expr, cases: Sequence[t.Case], check_body: Callable[..., t.Expr | t.Block]
) -> tuple[t.Case, ...]:
    """Check the cases of a `match`, each with its pattern's variables in scope."""
    checked = []
    earlier: list[_Row] = []
    for case in cases:
        with checker.scope():
            patterns = tuple(_check_pattern(checker, p, subject.type, "a pattern binds it") for p in case.patterns)
            if len(patterns) > 1 and checker.scopes[-1]:
                help = "write `_`, or two cases"
                checker.report("pattern", "alternatives cannot bind variables", case.patterns[0].span, help)
            for pattern in patterns:
                # Rule 8: Dafny takes a misspelt constructor for a variable, which then hides the cases below it.
                if not checker.failed and not _useful(checker, earlier, (pattern,)):
                    help = "remove it, or check the spelling above: an unknown name is a variable that matches anything"
                    checker.report("unreachable-case", "no value reaches this case", pattern.span, help)
                earlier.append((pattern,))
            checked.append(replace(case, patterns=patterns, body=check_body(case.body)))
    return tuple(checked)


def _check_pattern(checker: TypeInference, pattern: t.Pattern, type: Type, fixed: str) -> t.Pattern:
    """Check a pattern against the type of what it takes apart, and declare its variables."""
    checker.run_deferred()
    if isinstance(pattern, t.Literal):
        pattern = replace(pattern, type=literal_type(pattern))
        checker.demand(pattern, type)
        return pattern

    owners = checker.program.owners.get(pattern.name, [])
    if is_unknown(checker.head(type)) and len(owners) == 1:
        # The constructor tells what the type is.
        params = checker.program.datatypes[owners[0]].type_params
        checker.unify(type, Type(owners[0], tuple(checker.unknown(may_be_nat=True) for _ in params)))
    type = checker.known(type)
    constructors = checker.program.constructors(type)

    if isinstance(pattern, t.Binder):
        if pattern.type != UNTYPED:  # Rule 8: Dafny would believe the type.
            message = "a variable in a pattern cannot have a type"
            checker.report("typed-pattern", message, pattern.span, "remove the type")
        if pattern.name not in constructors:
            _refuse_lookalike(checker, pattern, list(constructors), untyped=is_unknown(type))
            return checker.declare(pattern, type, fixed)
        # The parser cannot tell a constructor with no fields from a variable.
        pattern = t.Shape(pattern.name, (), span=pattern.span)

    # After an error the parts are still checked, against unknown types, so that their variables are declared.
    part_types = [checker.unknown(may_be_nat=True) for _ in pattern.parts]
    if pattern.name == TUPLE:
        checker.demand(placeholder(Type(TUPLE, tuple(part_types)), pattern.span), type)
    elif pattern.name not in constructors:
        help = suggestion(pattern.name, constructors, "match on a datatype value whose type is declared")
        message = f"{checker.describe(type)} has no constructor `{pattern.name}`"
        checker.report("unknown-name", message, pattern.span, help)
    else:
        fields = constructors[pattern.name].fields
        if len(fields) == len(pattern.parts):
            part_types = [field.type for field in fields]
        else:
            message = f"`{pattern.name}` has {len(fields)} fields, not {len(pattern.parts)}"
            wildcards = ", ".join("_" for _ in fields)
            checker.report("pattern", message, pattern.span, f"write `{pattern.name}({wildcards})`")
    parts = [_check_pattern(checker, part, of, fixed) for part, of in zip(pattern.parts, part_types, strict=True)]
    return replace(pattern, type=type, parts=tuple(parts))


def _refuse_lookalike(checker: TypeInference, binder: t.Binder, constructors: list[str], untyped: bool) -> None:
    """Refuse a variable that its author took for something to compare with: it would match everything."""
    routine = checker.program.routines.get(binder.name)
    if isinstance(routine, t.Function) and routine.kind == "const":
        checker.report("pattern", "a `const` cannot be a pattern", binder.span, "write its value, or compare with `if`")
    elif untyped and binder.name in checker.program.owners:
        checker.report("type", "cannot tell what type this matches", binder.span, "declare the type of the value")
    elif binder.name[0].isupper():
        close = difflib.get_close_matches(binder.name, constructors, n=1, cutoff=_LOOKALIKE_SIMILARITY)
        if close:
            help = f"did you mean `{close[0]}`?"
            checker.report("unknown-name", f"no constructor is called `{binder.name}`", binder.span, help)


def _head(p: t.Pattern) -> object:
    """What a pattern tests first: a constructor's name or a literal's value. None for one that matches anything."""
    match p:
        case t.Binder():
            return None
        case t.Shape():
            return p.name
        case t.Literal():
            return p.value
        case _:
            assert_never(p)


def _useful(checker: TypeInference, rows: Sequence[_Row], row: _Row) -> bool:
    """Whether some values match `row` and none of `rows`.

    This is the usefulness algorithm of Maranget's "Warnings for pattern matching". It goes one column at a time, and
    tries each constructor or literal that a value could have there.
    """
    if not rows:
        return True
    if any(all(isinstance(p, t.Binder) for p in other) for other in rows):
        return False  # An earlier row matches everything, as any does once no columns are left.

    first = row[0]
    if isinstance(first, t.Binder):
        tested = {_head(other[0]): other[0] for other in rows if not isinstance(other[0], t.Binder)}
        heads: list[t.Pattern] = list(tested.values())
        if not _cover_their_type(checker, heads):
            # A value with a head that no row tests gets past all rows but those that start with a variable.
            return _useful(checker, [other[1:] for other in rows if isinstance(other[0], t.Binder)], row[1:])
    else:
        heads = [first]
    for head in heads:
        *specialized_rows, specialized_row = _specialize([*rows, row], head)
        if _useful(checker, specialized_rows, specialized_row):
            return True
    return False


def _cover_their_type(checker: TypeInference, heads: Sequence[t.Pattern]) -> bool:
    """Whether every value starts with one of these distinct heads."""
    if not heads:
        return False
    type = checker.known(heads[0].type)
    if type.name == TUPLE:
        return len(heads) == 1
    if type == BOOL:
        return len(heads) == 2
    return len(heads) == len(checker.program.constructors(type))


def _specialize(rows: Sequence[_Row], head: t.Pattern) -> list[_Row]:
    """The rows that a value with this head could match, each with its first pattern replaced by that one's parts."""
    width = len(head.parts) if isinstance(head, t.Shape) else 0
    specialized = []
    for first, *rest in rows:
        if _head(first) in (None, _head(head)):
            parts = first.parts if isinstance(first, t.Shape) else (_WILDCARD,) * width
            specialized.append((*parts, *rest))
    return specialized
