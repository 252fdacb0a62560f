"""Calls of the spec's lemmas and axioms, on the terms that a proof has in it. Dafny never calls a lemma by itself."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from severa.lang import tree as t
from severa.lang.printer import show
from severa.lang.source import NOWHERE
from severa.lang.types import REAL
from severa.lang.walk import free_variables, join, substitute, walk
from severa.search.formulas.expressions import unfolded
from severa.search.formulas.intervals import Ranges, instantiated

_MOST_CALLS = 16
_ROUNDS = 2
"""A lemma may bring in a term, as `Sqrt(x) == Pow(x, 0.5)` does, that another one has something to say about."""

_Binding = dict[str, t.Expr]


def lemma_calls(ranges: Ranges, defined: Sequence[t.Expr], others: Sequence[t.Expr]) -> list[str]:
    """Statements about the calls in some expressions. Those in `others` may be undefined, so only plain ones count."""
    program = ranges.program
    terms = [n for e in defined for n in walk(e) if isinstance(n, t.Call)]
    terms += [n for e in others for n in walk(e) if isinstance(n, t.Call) and all(map(_is_plain, n.args))]
    lemmas = [r for r in program.routines.values() if isinstance(r, t.Method) and r.ghost and not r.results]
    statements: dict[str, None] = {}
    for _ in range(_ROUNDS):
        for lemma in lemmas:
            if not lemma.params or any(param.type != REAL for param in lemma.params):
                continue
            promised = [unfolded(program, clause.condition) for clause in lemma.ensures]
            patterns = list(dict.fromkeys(n for e in promised for n in walk(e) if isinstance(n, t.Call)))
            for binding in list(_bindings(patterns, list(dict.fromkeys(terms)), {})):
                args = [binding.get(param.name) for param in lemma.params]
                given = [arg for arg in dict.fromkeys(args) if arg is not None]
                if len(given) == len(args) and len(statements) < _MOST_CALLS and (call := _call(ranges, lemma, given)):
                    statements[call] = None
                    found = (substitute(pattern, binding) for pattern in patterns)
                    terms += [term for term in found if all(arg in given or _is_plain(arg) for arg in term.args)]
    return list(statements)


def _call(ranges: Ranges, lemma: t.Method, args: Sequence[t.Expr]) -> str | None:
    needs = instantiated(ranges.program, lemma, lemma.requires, args)
    if any(ranges.holds(need) is False for need in needs):
        return None
    call = f"{lemma.name}({', '.join(map(show, args))});"
    doubtful = [need for need in needs if not (_is_plain(need) and ranges.holds(need))]
    return f"if {show(join('&&', doubtful, NOWHERE))} {{ {call} }}" if doubtful else call


def _is_plain(e: t.Expr) -> bool:
    """Whether an expression is defined everywhere."""
    return all(
        isinstance(n, t.Name | t.Literal | t.Unary) or (isinstance(n, t.Binary) and n.op not in ("/", "%"))
        for n in walk(e)
    )


def _bindings(patterns: Sequence[t.Call], terms: Sequence[t.Call], binding: _Binding) -> Iterator[_Binding]:
    """Each way to match some of the patterns, whose variables are a lemma's parameters, with terms."""
    if not patterns:
        yield binding
        return
    first, *rest = patterns
    yield from _bindings(rest, terms, binding)
    if free_variables(first).keys() - binding.keys():
        for term in terms:
            extended = dict(binding)
            if term.name == first.name and all(
                (extended.setdefault(slot.name, arg) if isinstance(slot, t.Name) else slot) == arg
                for slot, arg in zip(first.args, term.args, strict=True)
            ):
                yield from _bindings(rest, terms, extended)
