"""Moves the bodies of lambdas into functions of their own. Dafny 2.3 can crash on a lambda that binds variables."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from severa.lang import tree as t
from severa.lang.types import BOOL
from severa.lang.walk import rewrite, walk
from severa.search.fallbacks.defined import defined
from severa.search.fallbacks.pruning import pruned
from severa.search.fallbacks.terms import TRUE, all_of, binder_of, bound_by, conjuncts, free, put, tidy, unused_name
from severa.search.fallbacks.workspace import Workspace


class Lifter:
    def __init__(self, space: Workspace) -> None:
        self.space = space
        self._names: dict[tuple[t.Expr, str], str] = {}

    def lifted(self, e: t.Expr) -> t.Expr:
        """The expression as code that runs."""
        return self.space.running(rewrite(e, self._visit))

    def _visit(self, n: t.Node) -> t.Node:
        is_function = isinstance(n, t.Lambda) or (isinstance(n, t.Comprehension) and n.kind == "map")
        if is_function and isinstance(n, t.Lambda | t.Comprehension) and _binds(n.body):
            n = replace(n, body=self._call(n.body))
        if isinstance(n, t.Comprehension) and n.range:
            parts = (self._call(e) if _binds(e) and not _is_membership(e) else e for e in conjuncts(n.range))
            n = replace(n, range=all_of(parts))
        return n

    def _call(self, body: t.Expr) -> t.Expr:
        space, used = self.space, tuple(free(body).values())
        params = plain_names(used, space.spec.global_names)
        own = tidy(put(body, dict(zip(used, params, strict=True))), {*space.taken, *(p.name for p in params)})
        key = own, repr([p.type for p in params])
        if key not in self._names:
            self._names[key] = name = space.reserve("Fits" if body.type == BOOL else "Mend")
            legal = pruned(space, defined(space, own))
            requires = (t.Clause(legal),) * (legal != TRUE)
            result, kind = t.Binder("", body.type.widened()), "predicate" if body.type == BOOL else "function"
            space.define(
                t.Function(name, tuple(map(binder_of, params)), (result,), requires, body=space.running(own), kind=kind)
            )
        return t.Call(self._names[key], used, type=body.type)


def plain_names(variables: Iterable[t.Name], taken: Iterable[str]) -> list[t.Name]:
    """The variables under names that are distinct and fit to print."""
    used, found = set(taken), []
    for old in variables:
        found.append(replace(old, name=unused_name(old.name.partition("#")[0], used)))
        used.add(found[-1].name)
    return found


def _binds(e: t.Expr) -> bool:
    return any(map(bound_by, walk(e)))


def _is_membership(e: t.Expr) -> bool:
    """Dafny must see such a condition to know that a comprehension is finite."""
    return isinstance(e, t.Binary) and e.op == "in"
