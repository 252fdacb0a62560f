"""A `requires` or an `ensures` in words. Its own text always stands beside them."""

from __future__ import annotations

from collections.abc import Mapping

from severa.lang import tree as t
from severa.lang.printer import show
from severa.lang.types import INT, NAT, REAL
from severa.lang.walk import walk
from severa.report.page.blocks import Clause
from severa.report.page.words import line, sentence

_RELATIONS = {
    "<": "is less than",
    "<=": "is at most",
    ">": "is more than",
    ">=": "is at least",
    "==": "is",
    "!=": "is not",
    "in": "is in",
    "!in": "is not in",
}
_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<="}
_JOINS = {"&&": "and", "||": "or"}


def in_words(clause: t.Clause, checked: t.Clause, declarations: Mapping[str, t.Declaration]) -> Clause:
    """A reading of it if it is simple, and what its author says of it. `checked` is the same clause with its types."""
    condition, said = clause.condition, clause.setting("error")
    if not said and isinstance(condition, t.Apply) and isinstance(condition.target, t.Name):
        predicate = declarations.get(condition.target.name)
        # Its comment speaks of its own parameters.
        if isinstance(predicate, t.Function) and [*map(show, condition.args)] == [p.name for p in predicate.params]:
            said = predicate.doc
    reading = _rule(condition) if _orders_only_numbers(checked) else ""
    return Clause(sentence(line(reading, 600)) if reading else "", show(condition), line(said or "", 600))


def _orders_only_numbers(clause: t.Clause) -> bool:
    """Of sequences `<` means a prefix, and of sets a subset."""
    orderings = [e for e in walk(clause) if isinstance(e, t.Binary) and e.op in _MIRRORED]
    return all(e.left.type in (INT, NAT, REAL) for e in orderings)


def _rule(e: t.Expr) -> str:
    if isinstance(e, t.Binary) and e.op == "==>":
        premise, conclusion = _facts(e.left), _facts(e.right)
        return f"if {premise}, then {conclusion}" if premise and conclusion else ""
    return _facts(e)


def _facts(e: t.Expr, joined_by: str = "") -> str:
    """Nothing for a mixture of `and` and `or`, which words would make ambiguous."""
    match e:
        case t.Binary(op=op) if op in _JOINS and joined_by in ("", op):
            sides = _facts(e.left, op), _facts(e.right, op)
            return f" {_JOINS[op]} ".join(sides) if all(sides) else ""
        case t.Binary(op=op) if op in _RELATIONS:
            return _relation(e.left, op, e.right)
        case t.Chain() if joined_by != "||" and set(e.ops) <= _RELATIONS.keys():
            links = [*map(_relation, e.operands, e.ops, e.operands[1:])]
            return " and ".join(links) if all(links) else ""
        case t.Field() if e.name.endswith("?"):
            return f"`{show(e.target)}` is `{e.name[:-1]}`"
        case t.Unary(op="!", operand=t.Field() as test) if test.name.endswith("?"):
            return f"`{show(test.target)}` is not `{test.name[:-1]}`"
    return ""


def _relation(left: t.Expr, op: str, right: t.Expr) -> str:
    if isinstance(left, t.Literal) and op in _MIRRORED:
        left, op, right = right, _MIRRORED[op], left
    return f"`{show(left)}` {_RELATIONS[op]} `{show(right)}`"
