"""Type inference by unification, and the scopes of one declaration.

Unification takes `nat` for `int` and `-->` for `->`: as in Dafny, those differences are proved, not type-checked.
A type that is not known yet is a type variable, named `?1`, or `?n1` if it may turn out to be `nat`.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import TypeVar

from severa.lang import tree as t
from severa.lang.program import FreshNames, Program, instantiation
from severa.lang.source import MAX_ERRORS, NOWHERE, Diagnostic, SourceError, Span, suggestion
from severa.lang.types import ARROWS, COLLECTIONS, INT, NAT, REAL, SCALARS, TUPLE, UNTYPED, Generic, Type
from severa.lang.walk import rewrite, variable

N = TypeVar("N", bound=t.Node)
MAX_TYPE_SIZE = 500
_ARITY = {**dict.fromkeys((*SCALARS, "string"), 0), **dict.fromkeys(COLLECTIONS, 1), "map": 2}
_FROM_PYTHON = {
    "str": 'to write a number, `include "fallbacks/describe.dfy"` and call `DescribeInt`',
    "len": "a length is written `|s|`",
}
_FOREIGN_TYPES = {"float": "real", "double": "real", "str": "string", "list": "seq"}
_MISMATCH_HELP = {
    (INT, REAL): "write `1.0` for a real literal, or convert with `as real`",
    (REAL, INT): "make the other side real, as in `0.0` or `n as real`; or round down with `.Floor`",
}
# For unification, each of these types is the same as another.
_ALIKE = {"nat": "int", "-->": "->"}


def is_unknown(type: Type) -> bool:
    """Whether this is a type variable."""
    return type.name.startswith("?")


def _may_be_nat(type: Type) -> bool:
    return type.name.startswith("?n")


def placeholder(type: Type, span: Span = NOWHERE) -> t.Expr:
    """A stand-in for a value of which only the type matters. It never reaches a checked program."""
    return t.Name("", type=type, span=span)


@dataclass
class ScopedVariable:
    """A variable that is in scope, under the unique name that it has in the core."""

    binder: t.Binder
    fixed: str
    """Why it cannot be assigned, or "" if it can."""


class TypeInference:
    """What is known while one declaration is checked.

    Errors are collected in `errors`, which all declarations share, so that several are reported at once.
    """

    def __init__(self, program: Program, node: t.Node, errors: list[Diagnostic]) -> None:
        self.program = program
        self.errors = errors
        self._errors_before = len(errors)
        self.names = FreshNames(program, node)
        self.generics = {p.name for p in node.type_params} if isinstance(node, t.Declaration) else set()
        self.scopes: list[dict[str, ScopedVariable]] = [{}]
        self.declared: set[str] = set()
        """The written names of all variables so far, in scope or not."""
        self.solved: dict[str, Type] = {}
        """What each type variable has been unified with."""
        self.deferred: list[tuple[t.Expr, Callable[[Type], object]]] = []
        """The checks that wait for the type of an expression."""
        self._unknowns = 0
        self.passed_as_nat: set[str] = set()
        """The variables that are the argument for some `nat` parameter."""
        self.untyped_bound: set[str] = set()
        """The bound variables whose type was not written."""

    @property
    def failed(self) -> bool:
        """Whether this declaration has an error."""
        return len(self.errors) > self._errors_before

    def report(self, code: str, message: str, span: Span, help: str) -> Type:
        """Record an error. The type that is returned unifies with anything, so that no second error follows from it."""
        self.errors.append(Diagnostic(code, message, span, help))
        if len(self.errors) > MAX_ERRORS:
            raise SourceError(self.errors)
        return self.unknown()

    # Types

    def unknown(self, *, may_be_nat: bool = False) -> Type:
        """A type still to be found. Only an element type or a type argument may turn out to be `nat`."""
        self._unknowns += 1
        prefix = "?n" if may_be_nat else "?"
        return Type(f"{prefix}{self._unknowns}")

    def resolve(self, type: Type, expanding: tuple[str, ...] = ()) -> Type:
        """A written type, with its names looked up and its synonyms replaced. `expanding` is the synonyms round it."""
        if type == UNTYPED:
            return self.unknown()
        name = type.name
        args = tuple([self.resolve(arg, expanding) for arg in type.args])
        if name in (TUPLE, *ARROWS):
            return Type(name, args)

        declared = self.program.synonyms.get(name) or self.program.datatypes.get(name)
        if name in self.generics:
            arity = 0
        elif declared:
            arity = len(declared.type_params)
        elif name in _ARITY:
            arity = _ARITY[name]
        else:
            return self.report("unknown-name", f"no type called `{name}`", type.span, self._unknown_type_help(name))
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
        # A synonym's meaning sees its own type parameters, and not those of the declaration that uses it.
        outer_generics = self.generics
        self.generics = {p.name for p in declared.type_params}
        meaning = self.resolve(declared.meaning, (*expanding, name))
        self.generics = outer_generics
        return self.known(meaning.substitute(instantiation(declared, args)))

    def _unknown_type_help(self, name: str) -> str:
        for datatype in self.program.datatypes.values():
            if any(constructor.name == name for constructor in datatype.constructors):
                return (
                    f"`{name}` is a case of `{datatype.name}`; to have a type of that name, give it its own `datatype`"
                )
        if usual := _FOREIGN_TYPES.get(name.lower()):
            return f"write `{usual}`"
        known = [*_ARITY, *self.program.datatypes, *self.program.synonyms, *self.generics]
        return suggestion(name, known, "declare it with `datatype` or `type`")

    def head(self, type: Type) -> Type:
        """The type with what has been found put in at its top, and not in its arguments."""
        while type.name in self.solved:
            type = self.solved[type.name]
        return type

    def known(self, type: Type) -> Type:
        """The type with all that has been found put in. Raises OverflowError if it has grown too large."""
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
        """Make two types the same, if they can be. `nested` says that they are arguments of other types."""
        a = self.head(a)
        b = self.head(b)
        # Of two variables, one that may be `nat` is solved as the other, so that the stricter one stays.
        if is_unknown(b) and (not is_unknown(a) or _may_be_nat(b)):
            a, b = b, a
        if is_unknown(a):
            if a == b:
                return True
            if self.known(b).mentions(a.name):  # the occurs check
                return False
            # `var n := someNat;` makes an `int`, so that `n := n - 1` needs no proof.
            keeps_nat = nested and _may_be_nat(a)
            self.solved[a.name] = INT if b == NAT and not keeps_nat else b
            return True
        if _ALIKE.get(a.name, a.name) != _ALIKE.get(b.name, b.name) or len(a.args) != len(b.args):
            return False
        return all(self.unify(left, right, nested=True) for left, right in zip(a.args, b.args, strict=True))

    def demand(self, e: t.Expr, wanted: Type) -> t.Expr:
        """Report an error unless an inferred expression can have the wanted type. Returns the expression."""
        if not self.unify(e.type, wanted):
            found = self.known(e.type)
            wanted = self.known(wanted)
            usual_help = "change the expression, or the type that is declared"
            help = _MISMATCH_HELP.get((found.widened(), wanted.widened()), usual_help)
            self.report("type", f"expected {self.describe(wanted)}, found {self.describe(found)}", e.span, help)
        return e

    def describe(self, type: Type) -> str:
        """A type for a message: in backticks, with `_` for what is not known."""
        known = self.known(type)
        text = repr(known)
        variables = {part.name for part in known.parts() if is_unknown(part)}
        for name in sorted(variables, key=len, reverse=True):  # `?12` before `?1`
            text = text.replace(name, "_")
        return f"`{text}`"

    def joined(self, *exprs: t.Expr) -> Type:
        """The one type of several expressions: with `nat` in it only where all of them have it."""
        for other in exprs[1:]:
            self.demand(other, exprs[0].type)
        first = self.known(exprs[0].type)
        if first != NAT and all(self.known(e.type) == first for e in exprs):
            return first
        return first.widened()

    def once_known(self, e: t.Expr, action: Callable[[Type], object]) -> None:
        """Run `action` as soon as it is known what kind of type `e` has."""
        if is_unknown(self.head(e.type)):
            self.deferred.append((e, action))
        else:
            action(self.known(e.type))

    def run_deferred(self) -> None:
        """Run each deferred check whose type has become known. One may make another's known."""
        while any(not is_unknown(self.head(e.type)) for e, _ in self.deferred):
            checks = self.deferred
            self.deferred = []
            for e, action in checks:
                self.once_known(e, action)

    def finish(self, node: N) -> N:
        """Put the types that were found into the tree. One that nothing depends on, as in `|[]|`, becomes `int`."""
        self.run_deferred()
        if self.deferred and not self.failed:
            stuck, _ = self.deferred[0]
            self.report("type", "cannot tell the type of this", stuck.span, "declare the variable's type")
        return node if self.failed else rewrite(node, self._with_final_types)

    def _settled(self, type: Type) -> Type:
        """The type with `int` for whatever is still unknown."""
        type = self.head(type)
        if is_unknown(type):
            return INT
        return Type(type.name, tuple([self._settled(arg) for arg in type.args])) if type.args else type

    def _with_final_types(self, node: t.Node) -> t.Node:
        """One node with its solved types, and with a type written out wherever Dafny might infer another."""
        if isinstance(node, t.FunctionCall | t.Invoke) and node.instance:
            # Where severa chose `int` for want of anything better, Dafny is told so: it could not infer that.
            guessed = any(is_unknown(part) for arg in node.instance for part in self.known(arg).parts())
            instance = tuple(map(self._settled, node.instance))
            node = replace(node, instance=instance, type_args=instance if guessed else node.type_args)
        if not isinstance(node, t.Expr | t.Binder | t.Shape) or node.type == UNTYPED:
            return node
        known = self.known(node.type)
        node = replace(node, type=self._settled(known))

        if isinstance(node, t.Binder) and node.name in self.untyped_bound:
            if is_unknown(known):
                self.report("type", f"cannot tell the type of `{node.span.text}`", node.span, "declare it, as `x: int`")
            # Rule 6: Dafny reads `exists n :: Small(n)` as being about a `nat` if that is what `Small` takes.
            return replace(node, type=NAT) if node.name in self.passed_as_nat else node
        if isinstance(node, t.Lambda):
            return replace(node, binders=tuple(map(self._lambda_parameter, node.binders)))
        if isinstance(node, t.Display | t.Construct) and any(map(is_unknown, known.parts())):
            # Likewise for a value such as `[]`, whose type can be written only on a variable.
            binder = t.Binder(self.names.fresh("typed"), node.type, span=node.span)
            return t.Let((binder,), (node,), variable(binder), type=node.type, span=node.span)
        return node

    def _lambda_parameter(self, binder: t.Binder) -> t.Binder:
        """A lambda's parameter, without any `nat` inside its type that was only inferred."""
        if binder.name in self.untyped_bound and binder.type != NAT:
            return replace(binder, type=binder.type.widened())
        return binder

    # Variables

    @contextmanager
    def scope(self) -> Iterator[None]:
        """The variables that are declared inside go out of scope at the end."""
        self.scopes.append({})
        yield
        self.scopes.pop()

    def declare(self, binder: t.Binder, type: Type, fixed: str = "") -> t.Binder:
        """Bring a variable into scope, under a name that no other variable of this declaration has.

        `fixed` says why it cannot be assigned, if it cannot. Later passes rely on there being no shadowing.
        """
        name = binder.name
        if name == "_":
            return replace(binder, name=self.names.fresh("unused"), type=type)
        if name.startswith("_"):
            help = f'rename it; `{{:json "{name}"}}` keeps it in JSON'
            self.report("name", "a name cannot start with `_`", binder.span, help)
        if name in self.scopes[-1]:
            self.report("duplicate", f"`{name}` is declared twice", binder.span, "rename one, or assign without `var`")
        unique_name = self.names.fresh(name) if name in self.declared else name
        binder = replace(binder, name=unique_name, type=type)
        self.declared.add(name)
        self.scopes[-1][name] = ScopedVariable(binder, fixed)
        return binder

    def bind(self, binders: tuple[t.Binder, ...], fixed: str = "it is a bound variable") -> tuple[t.Binder, ...]:
        """Declare the variables of a quantifier, a comprehension or a lambda."""
        bound = []
        for written in binders:
            binder = self.declare(written, self.resolve(written.type), fixed)
            bound.append(binder)
            if written.type == UNTYPED:
                self.untyped_bound.add(binder.name)
        return tuple(bound)

    def lookup(self, name: str) -> ScopedVariable | None:
        """The innermost variable in scope that is written with this name."""
        for scope in reversed(self.scopes):
            if name in scope:
                return scope[name]
        return None

    def no_such_name(self, name: str, span: Span) -> Type:
        """Report a name that is neither in scope nor declared."""
        variables = [written for scope in self.scopes for written in scope]
        known = [*variables, *self.program.routines, *self.program.owners]
        help = _FROM_PYTHON.get(name) or suggestion(name, known, "declare it, or include the file that does")
        return self.report("unknown-name", f"nothing is called `{name}` here", span, help)
