"""Dafny's precedence, and the grouping of a flat list of operators by it."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise

from severa.lang import tree as t
from severa.lang.source import Span, refusal

COMPARISONS = ("==", "!=", "<", "<=", ">", ">=", "in", "!in", "!!")
LEVELS = (("<==>",), ("==>", "<=="), ("&&", "||"), COMPARISONS, ("+", "-"), ("*", "/", "%"))
LEVEL = {op: level for level, ops in enumerate(LEVELS) for op in ops}


def group(operands: Sequence[t.Expr], operators: Sequence[tuple[str, Span]]) -> t.Expr:
    if not operators:
        return operands[0]
    level = min(LEVEL[op] for op, _ in operators)
    cuts = [i for i, (op, _) in enumerate(operators) if LEVEL[op] == level]
    parts = [group(operands[a + 1 : b + 1], operators[a + 1 : b]) for a, b in pairwise([-1, *cuts, len(operators)])]
    ops = [operators[i][0] for i in cuts]
    span = parts[0].span.to(parts[-1].span)
    if ops[0] in COMPARISONS and len(ops) > 1:
        chains = any(set(ops) <= allowed for allowed in ({"<", "<=", "==", "!="}, {">", ">=", "==", "!="}, {"!!"}))
        if not chains or ops.count("!=") > 1:
            raise refusal("syntax", "these comparisons do not chain", span, "join them with `&&`, or add parentheses")
        return t.Chain(tuple(ops), tuple(parts), span=span)
    if level in (LEVEL["==>"], LEVEL["&&"]) and len(set(ops)) > 1:
        other, place = next(operators[i] for i in cuts if operators[i][0] != ops[0])
        raise refusal("syntax", f"`{ops[0]}` and `{other}` cannot be mixed", place, "add parentheses")
    if ops[0] == "==>":
        result = parts[-1]
        for part in reversed(parts[:-1]):
            result = t.Binary("==>", part, result, span=part.span.to(span))
        return result
    result = parts[0]
    for op, part in zip(ops, parts[1:], strict=True):
        result = t.Binary(op, result, part, span=span.to(part.span))
    return result
