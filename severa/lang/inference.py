"""Type inference by unification, and the scope of one declaration.

Unification takes `nat` for `int` and `-->` for `->`: as in Dafny, those differences are proved, not type-checked.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import TypeVar

from severa.lang import tree as t
from severa.lang.program import FreshNames, Program, instantiation
from severa.lang.source import MAX_ERRORS, Diagnostic, SourceError, Span, suggestion
from severa.lang.types import ARROWS, COLLECTIONS, INT, NAT, REAL, SCALARS, TUPLE, UNTYPED, Generic, Type
from severa.lang.walk import rewrite

N = TypeVar("N", bound=t.Node)
MAX_TYPE_SIZE = 500
_ARITY = {**dict.fromkeys((*SCALARS, "string"), 0), **dict.fromkeys(COLLECTIONS, 1), "map": 2}
_FROM_PYTHON = {
    "str": 'to write a number, `include "fallbacks/describe.dfy"` and call `DescribeInt`',
    "len": "a length is written `|s|`",
}
_ALIKE = {"nat": "int", "-->": "->"}


def is_unknown(type: Type) -> bool:
    return type.name.startswith("?")


@dataclass
class ScopedVariable:
    binder: t.Binder
    fixed: str
    """Why it cannot be assigned, or "" if it can."""


class TypeInference:
    """What is known while one declaration is checked. Faults are collected, not raised, to report several at once."""

    def __init__(self, program: Program, node: t.Node, errors: list[Diagnostic]) -> None:
        self.program, self.errors, self.clean_at = program, errors, len(errors)
        self.names = FreshNames(program, node)
        self.generics = {p.name for p in node.type_params} if isinstance(node, t.Declaration) else set()
        self.scopes: list[dict[str, ScopedVariable]] = [{}]
        self.declared: set[str] = set()
        self.solved: dict[str, Type] = {}
        self.waiting: list[tuple[t.Expr, Callable[[Type], object]]] = []
        self.unknowns = 0
        self.passed_as_nat: set[str] = set()
        self.quantified: set[str] = set()

    @property
    def failed(self) -> bool:
        return len(self.errors) > self.clean_at

    def report(self, code: str, message: str, span: Span, help: str) -> Type:
        self.errors.append(Diagnostic(code, message, span, help))
        if len(self.errors) > MAX_ERRORS:
            raise SourceError(self.errors)
        return self.unknown()

    # Types

    def unknown(self, *, may_be_nat: bool = False) -> Type:
        """A type still to be found. Only an element type or a type argument may turn out to be `nat`."""
        self.unknowns += 1
        return Type(f"?{'n' * may_be_nat}{self.unknowns}")

    def resolve(self, type: Type, expanding: tuple[str, ...] = ()) -> Type:
        """A written type, with its names looked up and its synonyms replaced."""
        if type == UNTYPED:
            return self.unknown()
        name, args = type.name, tuple([self.resolve(arg, expanding) for arg in type.args])
        if name in (TUPLE, *ARROWS):
            return Type(name, args)
        declared = self.program.synonyms.get(name) or self.program.datatypes.get(name)
        arity = 0 if name in self.generics else len(declared.type_params) if declared else _ARITY.get(name)
        if arity is None:
            known = [*_ARITY, *self.program.datatypes, *self.program.synonyms, *self.generics]
            usual = {"float": "real", "double": "real", "str": "string", "list": "seq"}.get(name.lower())
            help = f"write `{usual}`" if usual else suggestion(name, known, "declare it with `datatype` or `type`")
            if owners := [d.name for d in self.program.datatypes.values() if name in (c.name for c in d.constructors)]:
                help = f"`{name}` is a case of `{owners[0]}`; to have a type of that name, give it its own `datatype`"
            return self.report("unknown-name", f"no type called `{name}`", type.span, help)
        if len(args) != arity:
            help = f"write `{name}<{', '.join('TUVW'[:arity])}>` with real types" if arity else f"write `{name}`"
            return self.report("type", f"`{name}` takes {arity} type arguments, not {len(args)}", type.span, help)
        if name in self.generics:
            return Generic(name)
        if not isinstance(declared, t.Synonym):
            return Type(name, args)
        if name in expanding:
            return self.report(
                "type", f"`{name}` is defined by itself", declared.span, "use a `datatype` for recursion"
            )
        outer, self.generics = self.generics, {p.name for p in declared.type_params}
        meaning = self.resolve(declared.meaning, (*expanding, name))
        self.generics = outer
        return self.known(meaning.substitute(instantiation(declared, args)))

    def head(self, type: Type) -> Type:
        while type.name in self.solved:
            type = self.solved[type.name]
        return type

    def known(self, type: Type) -> Type:
        """The type with all that has been found put in."""
        room = MAX_TYPE_SIZE

        def fill(part: Type) -> Type:
            nonlocal room
            room -= 1
            if room < 0:
                raise OverflowError
            part = self.head(part)
            return Type(part.name, tuple([fill(arg) for arg in part.args])) if part.args else part

        return fill(type)

    def unify(self, a: Type, b: Type, nested: bool = False) -> bool:
        a, b = self.head(a), self.head(b)
        if is_unknown(b) and (not is_unknown(a) or b.name.startswith("?n")):
            a, b = b, a
        if is_unknown(a):
            if a != b:
                if self.known(b).mentions(a.name):
                    return False
                self.solved[a.name] = INT if b == NAT and not (nested and a.name.startswith("?n")) else b
            return True
        same = _ALIKE.get(a.name, a.name) == _ALIKE.get(b.name, b.name) and len(a.args) == len(b.args)
        return same and all(self.unify(x, y, True) for x, y in zip(a.args, b.args, strict=True))

    def demand(self, e: t.Expr, wanted: Type) -> t.Expr:
        if not self.unify(e.type, wanted):
            found, wanted = self.known(e.type), self.known(wanted)
            help = {
                (INT, REAL): "write `1.0` for a real literal, or convert with `as real`",
                (REAL, INT): "make the other side real, as in `0.0` or `n as real`; or round down with `.Floor`",
            }.get((found.widened(), wanted.widened()), "change the expression, or the type that is declared")
            self.report("type", f"expected {self.describe(wanted)}, found {self.describe(found)}", e.span, help)
        return e

    def describe(self, type: Type) -> str:
        text = repr(self.known(type))
        for part in sorted({p.name for p in self.known(type).parts() if is_unknown(p)}, key=len, reverse=True):
            text = text.replace(part, "_")
        return f"`{text}`"

    def joined(self, *exprs: t.Expr) -> Type:
        """The one type of several expressions: with `nat` in it only where all of them have it."""
        for other in exprs[1:]:
            self.demand(other, exprs[0].type)
        first = self.known(exprs[0].type)
        return first if first != NAT and all(self.known(e.type) == first for e in exprs) else first.widened()

    def once_known(self, e: t.Expr, action: Callable[[Type], object]) -> None:
        """Run `action` as soon as it is known what kind of type `e` has."""
        if is_unknown(self.head(e.type)):
            self.waiting.append((e, action))
        else:
            action(self.known(e.type))

    def catch_up(self) -> None:
        while any(not is_unknown(self.head(e.type)) for e, _ in self.waiting):
            waiting, self.waiting = self.waiting, []
            for e, action in waiting:
                self.once_known(e, action)

    def finish(self, node: N) -> N:
        """Put the types that were found into the tree. One that nothing depends on, as in `|[]|`, becomes `int`."""
        self.catch_up()
        if self.waiting and not self.failed:
            self.report("type", "cannot tell the type of this", self.waiting[0][0].span, "declare the variable's type")
        return rewrite(node, self._finish) if not self.failed else node

    def _settled(self, type: Type) -> Type:
        type = self.head(type)
        if is_unknown(type):
            return INT
        return Type(type.name, tuple([self._settled(arg) for arg in type.args])) if type.args else type

    def _finish(self, node: t.Node) -> t.Node:
        if isinstance(node, t.Call | t.Invoke) and node.instance:
            vague = any(is_unknown(part) for arg in node.instance for part in self.known(arg).parts())
            instance = tuple(map(self._settled, node.instance))
            node = replace(node, instance=instance, type_args=instance if vague else node.type_args)
        if not isinstance(node, t.Expr | t.Binder | t.Shape) or node.type == UNTYPED:
            return node
        known = self.known(node.type)
        node = replace(node, type=self._settled(known))
        if isinstance(node, t.Binder) and node.name in self.quantified:
            if is_unknown(known):
                self.report("type", f"cannot tell the type of `{node.span.text}`", node.span, "declare it, as `x: int`")
            # Dafny reads `exists n :: Small(n)` as being about a `nat` if that is what `Small` takes.
            return replace(node, type=NAT) if node.name in self.passed_as_nat else node
        if isinstance(node, t.Lambda):
            widened = [
                replace(b, type=b.type.widened()) if b.name in self.quantified and b.type != NAT else b
                for b in node.binders
            ]
            return replace(node, binders=tuple(widened))
        if isinstance(node, t.Display | t.Construct) and any(map(is_unknown, known.parts())):
            binder = t.Binder(self.names.fresh("typed"), node.type, span=node.span)
            value = t.Name(binder.name, type=node.type, span=node.span)
            return t.Let((binder,), (node,), value, type=node.type, span=node.span)
        return node

    # Variables

    @contextmanager
    def scope(self) -> Iterator[None]:
        self.scopes.append({})
        yield
        self.scopes.pop()

    def check_name(self, name: str, span: Span) -> None:
        if name.startswith("_"):
            self.report(
                "name", "a name cannot start with `_`", span, f'rename it; `{{:json "{name}"}}` keeps it in JSON'
            )

    def declare(self, binder: t.Binder, type: Type, fixed: str = "") -> t.Binder:
        """Bring a variable into scope, under a name that no other variable of this declaration has."""
        name = binder.name
        if name == "_":
            return replace(binder, name=self.names.fresh("unused"), type=type)
        self.check_name(name, binder.span)
        if name in self.scopes[-1]:
            self.report("duplicate", f"`{name}` is declared twice", binder.span, "rename one, or assign without `var`")
        binder = replace(binder, name=self.names.fresh(name) if name in self.declared else name, type=type)
        self.declared.add(name)
        self.scopes[-1][name] = ScopedVariable(binder, fixed)
        return binder

    def bind(self, binders: tuple[t.Binder, ...], fixed: str = "it is a bound variable") -> tuple[t.Binder, ...]:
        """Declare the variables of a quantifier, a comprehension or a lambda."""
        bound = tuple(self.declare(b, self.resolve(b.type), fixed) for b in binders)
        self.quantified |= {new.name for new, old in zip(bound, binders, strict=True) if old.type == UNTYPED}
        return bound

    def lookup(self, name: str) -> ScopedVariable | None:
        return next((scope[name] for scope in reversed(self.scopes) if name in scope), None)

    def no_such_name(self, name: str, span: Span) -> Type:
        known = [*(name for scope in self.scopes for name in scope), *self.program.routines, *self.program.owners]
        help = _FROM_PYTHON.get(name) or suggestion(name, known, "declare it, or include the file that does")
        return self.report("unknown-name", f"nothing is called `{name}` here", span, help)
