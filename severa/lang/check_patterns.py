"""Checks patterns, and refuses a `case` that no value can reach."""

from __future__ import annotations

import difflib
from collections.abc import Callable, Sequence
from dataclasses import replace

from severa.lang import tree as t
from severa.lang.inference import TypeInference, is_unknown
from severa.lang.source import suggestion
from severa.lang.types import BOOL, STRING, TUPLE, UNTYPED, Type

_ANY = t.Binder("_")
_Row = tuple[t.Pattern, ...]


def literal_type(literal: t.Literal) -> Type:
    return STRING if literal.kind == "string" else Type(literal.kind)


def check_binding(c: TypeInference, pattern: t.Pattern, value: t.Expr, fixed: str) -> t.Pattern:
    """The left side of one `var pattern := value`."""
    if not isinstance(pattern, t.Binder):
        return _check(c, pattern, value.type, fixed)
    type = c.resolve(pattern.type)
    c.demand(value, type)
    return c.declare(pattern, type, fixed)


def check_cases(
    c: TypeInference, subject: t.Expr, cases: Sequence[t.Case], check_body: Callable[..., t.Expr | t.Block]
) -> tuple[t.Case, ...]:
    checked, rows = [], list[_Row]()
    for case in cases:
        with c.scope():
            patterns = tuple(_check(c, p, subject.type, "a pattern binds it") for p in case.patterns)
            if len(patterns) > 1 and c.scopes[-1]:
                c.report(
                    "pattern", "alternatives cannot bind variables", case.patterns[0].span, "write `_`, or two cases"
                )
            for pattern in patterns:
                if not c.failed and not _useful(c, rows, (pattern,)):
                    help = "remove it, or check the spelling above: an unknown name is a variable that matches anything"
                    c.report("unreachable-case", "no value reaches this case", pattern.span, help)
                rows.append((pattern,))
            checked.append(replace(case, patterns=patterns, body=check_body(case.body)))
    return tuple(checked)


def _check(c: TypeInference, p: t.Pattern, type: Type, fixed: str) -> t.Pattern:
    c.catch_up()
    if isinstance(p, t.Literal):
        p = replace(p, type=literal_type(p))
        c.demand(p, type)
        return p
    owners = c.program.owners.get(p.name, [])
    if is_unknown(c.head(type)) and len(owners) == 1:
        params = c.program.datatypes[owners[0]].type_params
        c.unify(type, Type(owners[0], tuple(c.unknown(may_be_nat=True) for _ in params)))
    type = c.known(type)
    constructors = c.program.constructors(type)
    if isinstance(p, t.Binder):
        if p.type != UNTYPED:
            c.report("typed-pattern", "a variable in a pattern cannot have a type", p.span, "remove the type")
        if p.name not in constructors:
            _refuse_lookalike(c, p, list(constructors), is_unknown(type))
            return c.declare(p, type, fixed)
        p = t.Shape(p.name, (), span=p.span)
    types = [c.unknown(may_be_nat=True) for _ in p.parts]
    if p.name == TUPLE:
        c.demand(t.Name("", type=Type(TUPLE, tuple(types)), span=p.span), type)
    elif p.name not in constructors:
        help = suggestion(p.name, constructors, "match on a datatype value whose type is declared")
        c.report("unknown-name", f"{c.describe(type)} has no constructor `{p.name}`", p.span, help)
    elif len(fields := constructors[p.name].fields) != len(p.parts):
        help = f"write `{p.name}({', '.join('_' * len(fields))})`"
        c.report("pattern", f"`{p.name}` has {len(fields)} fields, not {len(p.parts)}", p.span, help)
    else:
        types = [f.type for f in fields]
    return replace(p, type=type, parts=tuple(_check(c, *pair, fixed) for pair in zip(p.parts, types, strict=True)))


def _refuse_lookalike(c: TypeInference, p: t.Binder, constructors: list[str], untyped: bool) -> None:
    """Refuse a variable that its author took for something to compare with: it would match everything."""
    routine = c.program.routines.get(p.name)
    if isinstance(routine, t.Function) and routine.kind == "const":
        c.report("pattern", "a `const` cannot be a pattern", p.span, "write its value, or compare with `if`")
    elif untyped and p.name in c.program.owners:
        c.report("type", "cannot tell what type this matches", p.span, "declare the type of the value")
    elif p.name[0].isupper() and (close := difflib.get_close_matches(p.name, constructors, n=1, cutoff=0.75)):
        c.report("unknown-name", f"no constructor is called `{p.name}`", p.span, f"did you mean `{close[0]}`?")


def _head(p: t.Pattern) -> object:
    return None if isinstance(p, t.Binder) else p.name if isinstance(p, t.Shape) else p.value


def _useful(c: TypeInference, rows: Sequence[_Row], row: _Row) -> bool:
    """Whether some values match `row` and none of `rows` (Maranget's usefulness)."""
    if not rows or any(all(isinstance(p, t.Binder) for p in other) for other in rows):
        return not rows
    first = row[0]
    present = {_head(r[0]): r[0] for r in rows if not isinstance(r[0], t.Binder)}
    if isinstance(first, t.Binder):
        type = c.known(next(iter(present.values())).type) if present else UNTYPED
        total = 1 if type.name == TUPLE else 2 if type == BOOL else len(c.program.constructors(type))
        if not present or len(present) != total:
            return _useful(c, [r[1:] for r in rows if isinstance(r[0], t.Binder)], row[1:])
    for pattern in present.values() if isinstance(first, t.Binder) else [first]:
        width = len(pattern.parts) if isinstance(pattern, t.Shape) else 0
        opened = [
            (*(r[0].parts if isinstance(r[0], t.Shape) else (_ANY,) * width), *r[1:])
            for r in [*rows, row]
            if _head(r[0]) in (None, _head(pattern))
        ]
        if _useful(c, opened[:-1], opened[-1]):
            return True
    return False
