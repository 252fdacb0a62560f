"""What Dafny needs to be told about a last resort: lemma calls, witnesses, and searches in the contract's own words."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence, Set
from dataclasses import replace
from itertools import islice, product

from severa.lang import tree as t
from severa.lang.loader import library_files
from severa.lang.program import callees
from severa.lang.types import BOOL, INT
from severa.lang.walk import rewrite, variable, walk
from severa.search.fallbacks.defined import defined, fits, total
from severa.search.fallbacks.facts import Reader
from severa.search.fallbacks.goal import Goal
from severa.search.fallbacks.lifting import plain_names
from severa.search.fallbacks.needs import range_of
from severa.search.fallbacks.terms import (
    TRUE,
    all_of,
    bind,
    binder_of,
    compare,
    conjuncts,
    free,
    number,
    put,
    size,
    tidy,
    unique,
    uses,
)
from severa.search.fallbacks.workspace import Workspace

_INSTANCES = 6


def hints(reader: Reader, goal: Goal, term: t.Expr, value: t.Expr) -> list[t.Stmt]:
    """Ghost statements about `value`, which holds the term."""
    space = reader.space
    stated = all_of([*goal.premises, put(goal.contract, {goal.answer: value})])
    known = free(stated).keys()
    opened = reader.unfold(stated, known, reader.triggers)
    closed = unique(n for n in walk(opened) if isinstance(n, t.Expr) and free(n).keys() <= known)
    found = list(_lemmas(space, stated, unique([value, *closed]), axioms_only=not free(term)))
    if free(term) and free(value):
        found += _arithmetic(space, [*(e for e in closed if uses(e, free(value))), *walk(term)], known)
    for e in closed:
        if isinstance(e, t.Call) and free(term) and (fold := reader.folds.of(e.name)):
            found.append(_provided(defined(space, e), t.Invoke((), fold.lemma, e.args, instance=e.instance)))
        elif isinstance(e, t.Comprehension) and e.kind == "exists" and len(e.binders) == 1 and callees(e):
            span = range_of(space, e.binders[0], conjuncts(e.body))
            if span and uses(e, free(value)):
                instance = total(space, space.simplify(bind(e.body, e.binders, [span.at(span.low)])))
                found.append(t.Declare((t.Binder(space.reserve("witnessed"), BOOL),), (instance,), ghost=True))
    return found


def _arithmetic(space: Workspace, nodes: Iterable[t.Node], known: Set[str]) -> Iterator[t.Stmt]:
    """A lemma for each product or quotient of integers that is not linear."""
    for n in unique(nodes):
        if not (isinstance(n, t.Binary) and n.type.widened() == INT and free(n).keys() <= known and free(n.right)):
            continue
        if n.op == "*" and free(n.left):
            yield _provided(defined(space, n), t.Invoke((), space.names["ProductBounds"], (n.left, n.right)))
        elif n.op == "/":
            legal = all_of([defined(space, n), compare(n.right, ">", number(0))])
            yield _provided(legal, t.Invoke((), space.names["QuotientBounds"], (n.left, n.right)))


def _provided(condition: t.Expr, statement: t.Stmt) -> t.Stmt:
    return statement if condition == TRUE else t.If(condition, t.Block((statement,)))


def _lemmas(space: Workspace, stated: t.Expr, terms: Sequence[t.Expr], axioms_only: bool) -> Iterator[t.Stmt]:
    """Calls of the spec's lemmas that speak of the same functions as the contract."""
    topics = {name for callee in callees(stated) for name in (callee, *space.program.reached(callee))}
    for lemma in space.spec.routines.values():
        if not (isinstance(lemma, t.Method) and lemma.ghost) or lemma.results or lemma.type_params:
            continue
        if (lemma.body and lemma.params and (axioms_only or lemma.span.source.name in library_files())) or not any(
            callees(c) & topics for c in lemma.ensures
        ):
            continue
        choices = [[e for e in terms if e.type.widened() == p.type.widened() and size(e) < 12] for p in lemma.params]
        for args in islice(product(*choices), _INSTANCES if lemma.body is None or len(choices) < 2 else 1):
            legal = [
                all_of([defined(space, a), fits(space, a, p.type)]) for a, p in zip(args, lemma.params, strict=True)
            ]
            demands = [bind(clause.condition, lemma.params, args) for clause in lemma.requires]
            yield _provided(space.simplify(all_of([*legal, *demands])), t.Invoke((), lemma.name, args))


def specialised(space: Workspace, term: t.Expr) -> t.Expr:
    """Replace each search by a copy that has its lambdas written in.

    What the library promises of all the numbers that a search passed over is said of `fits(k)`. The contract never
    mentions that, so Dafny would not use it.
    """

    def visit(n: t.Node) -> t.Node:
        searches = space.is_call(n, "FirstInRange") or space.is_call(n, "BestInRange")
        return _copy(space, n) if searches and isinstance(n, t.Call) else n

    return rewrite(term, visit)


def _copy(space: Workspace, call: t.Call) -> t.Expr:
    general, name = space.program.function(call.name), space.reserve("Search")
    lambdas = {p.name: arg for p, arg in zip(general.params, call.args, strict=True) if isinstance(arg, t.Lambda)}
    captured = unique(v for arg in lambdas.values() for v in free(arg).values())
    inner = [variable(binder) for binder in (*general.params[:2], *general.results)]
    *params, low, high, result = plain_names([*captured, *inner], space.spec.global_names)
    taken = {*space.spec.global_names, *(v.name for v in (*params, low, high, result))}
    outer: dict[t.Expr, t.Expr] = dict(zip(captured, params, strict=True))
    own: dict[t.Expr, t.Expr] = dict(zip(inner, (low, high, result), strict=True))
    # The library's local names must not capture what the lambdas bring in.
    marks = {key: space.variable(key, INT) for key in lambdas}

    def written_in(n: t.Node) -> t.Node:
        if isinstance(n, t.Apply) and isinstance(n.target, t.Name):
            function = put(next(lambdas[key] for key, mark in marks.items() if mark == n.target), outer)
            return bind(function.body, function.binders, n.args)
        if isinstance(n, t.Call) and n.name == general.name:
            return t.Call(name, (*n.args[:2], *outer.values()), type=INT)
        return n

    def adapted(e: t.Expr) -> t.Expr:
        renamed = tidy(put(e, own | {t.Name(key): mark for key, mark in marks.items()}), taken)
        return tidy(rewrite(renamed, written_in), taken)

    assert general.body is not None
    space.define(
        replace(
            general,
            name=name,
            params=tuple(map(binder_of, (low, high, *params))),
            results=(binder_of(result),),
            ensures=tuple(t.Clause(adapted(clause.condition)) for clause in general.ensures),
            decreases=tuple(map(adapted, general.decreases)),
            doc=f"`{general.name}`, for one condition.",
        )
    )
    # Only now can the body, which calls the copy, be made to run.
    space.define(replace(space.program.function(name), body=space.running(adapted(general.body))))
    return t.Call(name, (*call.args[:2], *captured), type=INT)
