"""Compiles expressions, from which hints have been erased, to Python with Dafny's meaning."""

from __future__ import annotations

import ast
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from fractions import Fraction
from functools import partial
from typing import Any, assert_never

from severa.errors import LimitError
from severa.lang import tree as t
from severa.lang.bounds import FiniteDomain, finite_domains
from severa.lang.ghosts import cannot_run, erase
from severa.lang.program import instantiation
from severa.lang.types import BOOL, CHAR, NAT, REAL, TUPLE, Type
from severa.lang.walk import free_variables, join, substitute, walk
from severa.runtime import quantifiers, values
from severa.runtime import syntax as py
from severa.runtime.boundary import Boundary
from severa.runtime.provenance import Provenance
from severa.runtime.public import nearest_float

_COMPARISONS: dict[str, type[ast.cmpop]] = {
    "==": ast.Eq,
    "<==>": ast.Eq,
    "!=": ast.NotEq,
    "in": ast.In,
    "<": ast.Lt,
    "<=": ast.LtE,
    ">": ast.Gt,
    ">=": ast.GtE,
}
_ARITHMETIC: dict[str, type[ast.operator]] = {"+": ast.Add, "-": ast.Sub, "*": ast.Mult}
_SET_ALGEBRA: dict[str, type[ast.operator]] = {"+": ast.BitOr, "-": ast.Sub, "*": ast.BitAnd}
# The operations in which Python's meaning is not Dafny's, by the kind of the left operand, or for `in`, of the right.
_OPERATIONS: dict[tuple[str, str], Callable[..., Any]] = {
    ("int", "/"): values.quotient,
    ("int", "%"): values.remainder,
    ("real", "/"): values.ratio,
    ("seq", "+"): values.concatenate,
    ("seq", "in"): values.occurs,
    ("seq", "<"): values.is_proper_prefix,
    ("seq", "<="): values.is_prefix,
    ("set", "!!"): values.are_disjoint,
    ("map", "+"): values.merge,
    ("map", "-"): values.without,
    ("multiset", "+"): values.bag_union,
    ("multiset", "-"): values.bag_difference,
    ("multiset", "*"): values.bag_intersection,
    ("multiset", "<"): values.is_proper_subbag,
    ("multiset", "<="): values.is_subbag,
    ("multiset", ">"): values.is_proper_superbag,
    ("multiset", ">="): values.is_superbag,
    ("multiset", "!!"): values.are_disjoint,
}
# By the kind of collection: what builds a literal such as `[a, b]`, reads `c[i]`, and makes `c[i := v]`.
_DISPLAYS: dict[str, Callable[..., Any]] = {
    "seq": values.sequence,
    "set": frozenset,
    "multiset": values.bag,
    "map": values.frozen_map,
}
_INDEXERS: dict[str, Callable[..., Any]] = {"seq": values.element_at, "multiset": values.count}
_UPDATERS: dict[str, Callable[..., Any]] = {"seq": values.replace_at, "multiset": values.recount, "map": values.store}
# The built-in members of maps and of reals, as in `m.Keys`.
_MEMBERS: dict[str, Callable[..., Any]] = {
    "Keys": frozenset,
    "Values": values.values_of,
    "Items": values.items_of,
    "Floor": math.floor,
}
# The method of `RunState` that loops for each quantifier. A set or a map comprehension uses `gather`.
_QUANTIFIER_LOOPS = {"forall": "every", "exists": "some"}
# Inlining spares a Python call. These bound how much it can grow the code: a body's size, and bodies within bodies.
_INLINE_NODES = 40
_INLINE_DEPTH = 2
_MAX_NESTED_DOMAINS = 1_000


class ExpressionCompiler:
    """Compiles core expressions to Python's. The code can use the variables `state` and `depth`.

    `namespace` is the generated code's globals. `needed` collects the routines that it refers to.

    `depth` counts the Python frames in use, so that a deep recursion can move to a new stack before this one overflows.
    Code that adds frames of its own must say so, with `nested` or with the argument of `self.depth`.
    """

    def __init__(self, boundary: Boundary, provenance: Provenance) -> None:
        self.boundary = boundary
        self.program = boundary.program
        self.provenance = provenance
        self.namespace: dict[str, Any] = {"__builtins__": {}}
        self.needed: list[str] = []
        self._frames = 1
        """How many Python frames the code being compiled is below the start of its routine."""
        self._inlining = 0
        """How many inlined bodies the code being compiled is inside."""
        self._nested_domains = 0
        """How many domains have been compiled since the outermost one began."""
        self._unprotected = False
        """Whether the code being compiled may run where the conditions that protect its calls are false."""
        self._valueless: set[str] = set()
        """The variables that have no default value, and so hold None until they are assigned."""

    def constant(self, value: object) -> ast.expr:
        """Any Python object, as a global of the generated code."""
        # The namespace keeps the object alive, so no other can get its id.
        name = f"constant {id(value)}"
        self.namespace[name] = value
        return py.load(name)

    def apply(self, function: Callable[..., Any], *args: ast.expr) -> ast.expr:
        """A call of a Python function."""
        return py.call(self.constant(function), *args)

    def routine(self, name: str) -> ast.expr:
        """A reference to one of the program's routines, which must be compiled before the code runs."""
        self.needed.append(name)
        return py.load(py.ROUTINE + name)

    def depth(self, more: int = 0) -> ast.expr:
        """The number of frames that a routine called from here will find in use."""
        return py.plus(py.load("depth"), self._frames + more)

    @contextmanager
    def nested(self) -> Iterator[None]:
        """Compile the code of a closure that a helper calls, and which thus runs two frames further down."""
        self._frames += 2
        try:
            yield
        finally:
            self._frames -= 2

    @contextmanager
    def in_method(self, method: t.Method) -> Iterator[None]:
        """Compile a method's code, in which reading a variable that was never assigned is `Undefined`."""
        variables: list[t.Pattern] = list(method.results)
        for node in walk(method):
            if isinstance(node, t.Declare) and not node.values:
                variables += node.patterns
        unassigned = [binder for binder in variables if isinstance(binder, t.Binder) and not binder.ghost]
        self._valueless = {binder.name for binder in unassigned if self.program.default(binder.type) is None}
        try:
            yield
        finally:
            self._valueless = set()

    def exprs(self, exprs: Sequence[t.Expr]) -> list[ast.expr]:
        """Compile each of several expressions."""
        return [self.expr(e) for e in exprs]

    def expr(self, e: t.Expr) -> ast.expr:
        """Compile a core expression from which `erase` has removed the hints."""
        e = t.concrete(e)
        match e:
            case t.Literal():
                return self._literal(e)
            case t.Name(name):
                if name in self._valueless:
                    check = partial(_assigned, e.span.text or name)
                    return self.apply(check, py.load(py.VARIABLE + name))
                return py.load(py.VARIABLE + name)
            case t.Unary():
                return self._unary(e)
            case t.Binary():
                return self._binary(e)
            case t.Conditional(condition, then, otherwise):
                return ast.IfExp(self.expr(condition), self.expr(then), self.expr(otherwise))
            case t.Let([t.Binder(name)], [value], body):
                # `(x := value, body)[1]`. No variable shadows another, so it does no harm that `x` lives on.
                bound = ast.NamedExpr(py.store(py.VARIABLE + name), self.expr(value))
                return py.item(py.pack([bound, self.expr(body)]), 1)
            case t.LetSuchThat():
                return self.undecided("it chooses a value with `:|`")
            case t.Comprehension():
                return self._comprehension(e)
            case t.Lambda(binders, _, body):
                # A function value is called as a compiled function is: with the state and the depth first.
                params = ["state", "depth", *(py.VARIABLE + binder.name for binder in binders)]
                captured = [py.VARIABLE + name for name in free_variables(e)]
                return py.closure(params, self.expr(body), captured)
            case t.Apply(target, args):
                return py.call(self.expr(target), py.load("state"), self.depth(), *self.exprs(args))
            case t.FunctionCall():
                return self._call(e)
            case t.FunctionValue(name):
                return self.routine(name)
            case t.Construct(name, args):
                parts = py.pack([ast.Constant(name), *self.exprs(args)])
                nests = self.boundary.variants(e.type)[name].nests
                return self.apply(values.RecursiveValue, parts) if nests else parts
            case t.Field():
                return self._field(e)
            case t.Index(target, index):
                if target.type.name == "map":  # A `FrozenMap` raises `Undefined` itself.
                    return ast.Subscript(self.expr(target), self.expr(index), ast.Load())
                return self.apply(_INDEXERS[target.type.name], *self.exprs([target, index]))
            case t.Update(target, index, value):
                return self.apply(_UPDATERS[target.type.name], *self.exprs([target, index, value]))
            case t.Slice(target, low, high):
                start = self.expr(low) if low else ast.Constant(0)
                stop = self.expr(high) if high else ast.Constant(None)
                return self.apply(values.subsequence, self.expr(target), start, stop)
            case t.Convert(operand, to):
                return self.apply(self._converter(to), self.expr(operand))
            case t.Display(kind, items):
                parts = py.pack(self.exprs(items))
                return parts if kind == TUPLE else self.apply(_DISPLAYS[kind], parts)
            case t.Tabulate(size, function):
                return py.on_state("tabulate", self.depth(2), self.expr(size), self.expr(function))
            case t.Let() | t.Hinted() | t.Chain() | t.Match() | t.FieldUpdate():
                raise AssertionError(f"this {type(e).__name__} is not in the core")
            case _:
                assert_never(e)

    def undecided(self, reason: str) -> ast.expr:
        """Code for what cannot be evaluated. It raises `Undecided` only if it is reached."""
        return self.apply(_raise_undecided, self.constant(reason))

    def _converter(self, to: Type) -> Callable[..., Any]:
        """The Python function for `as` with this type."""
        if to == REAL:
            return float if self.boundary.approximate else Fraction
        if to == CHAR:
            return values.to_char
        return values.to_nat if to == NAT else values.to_int

    def _call(self, call: t.FunctionCall) -> ast.expr:
        """A call of a named function, or the value of a `const`."""
        # A constant that reads abstract functions changes with the facts, so it is not kept.
        if call.constant and not self.provenance.used_by(call):
            return py.on_state("constant", self.routine(call.name), self.depth(1))
        if self._unprotected:
            return self._checked_call(call)
        if inlined := self._inlined(call):
            return inlined
        return py.call(self.routine(call.name), py.load("state"), self.depth(), *self.exprs(call.args))

    def _inlined(self, call: t.FunctionCall) -> ast.expr | None:
        """A small function's body in place of its call. It binds no names, so none of the caller's can be captured."""
        function = self.program.function(call.name)
        if not function.body or function.type_params or self._inlining == _INLINE_DEPTH:
            return None
        # Any other argument would be evaluated once for each use, or not at all.
        plain_arguments = all(isinstance(arg, t.Name | t.Literal) for arg in call.args)
        if not plain_arguments or call.name in self.program.reached(call.name):
            return None
        body = erase(self.program, function.body)
        nodes = list(walk(body))
        if len(nodes) > _INLINE_NODES or any(isinstance(node, t.Binder) for node in nodes):
            return None
        arguments = {param.name: arg for param, arg in zip(function.params, call.args, strict=True)}
        self._inlining += 1
        try:
            return self.expr(substitute(body, arguments))
        finally:
            self._inlining -= 1

    def _checked_call(self, call: t.FunctionCall) -> ast.expr:
        """A call that is undefined, and so is not made, if its `requires` is false. Outside that it might never end."""
        function = self.program.function(call.name)
        args = self.exprs(call.args)
        # Only the clauses that can run are tested. The rest are taken to hold.
        ghosts = {param.name for param in function.params if param.ghost}
        conditions = [
            erase(self.program, clause.condition)
            for clause in function.requires
            if ghosts.isdisjoint(free_variables(clause)) and not cannot_run(self.program, clause.condition)
        ]
        # Dafny has proved that a `requires` protects its own calls.
        self._unprotected = False
        with self.nested():
            requires = self.expr(join("&&", conditions, call.span))
        self._unprotected = True
        # A `nat` in a parameter's type is a precondition too. A ghost argument has no value, so its type is
        # replaced by one that anything fits.
        bindings = instantiation(function, call.instance)
        types = [BOOL if param.ghost else param.type.substitute(bindings) for param in function.params]
        return self.apply(
            partial(quantifiers.call_if_allowed, self.boundary, types),
            py.closure([py.VARIABLE + param.name for param in function.params], requires),
            self.routine(call.name),
            py.load("state"),
            self.depth(1),
            *args,
        )

    def _literal(self, e: t.Literal) -> ast.expr:
        if isinstance(e.value, str):
            if e.kind == "char":
                return self.constant(values.Char(ord(e.value)))
            return self.constant(e.value or ())  # Every empty sequence is `()`: see `values`.
        if e.kind == "real":
            exact = Fraction(e.value)
            return self.constant(nearest_float(exact) if self.boundary.approximate else exact)
        return ast.Constant(bool(e.value) if e.kind == "bool" else int(e.value))

    def _unary(self, e: t.Unary) -> ast.expr:
        operand = self.expr(e.operand)
        if e.op == "|":
            size = values.bag_size if e.operand.type.name == "multiset" else len
            return self.apply(size, operand)
        if e.op == "multiset":
            return self.apply(values.bag, operand)
        if e.op == "!":
            return py.negate(operand)
        return ast.UnaryOp(ast.USub(), operand)

    def _binary(self, e: t.Binary) -> ast.expr:
        left = self.expr(e.left)
        right = self.expr(e.right)
        # These short-circuit, as in Dafny, where the left side may protect the right.
        if e.op == "&&":
            return ast.BoolOp(ast.And(), [left, right])
        if e.op == "||":
            return ast.BoolOp(ast.Or(), [left, right])
        if e.op == "==>":
            return ast.BoolOp(ast.Or(), [py.negate(left), right])

        op = "in" if e.op == "!in" else e.op
        deciding_operand = e.right if op == "in" else e.left
        kind = deciding_operand.type.widened().name
        if (kind, op) in _OPERATIONS:
            result = self.apply(_OPERATIONS[kind, op], left, right)
        elif op in _COMPARISONS:
            result = ast.Compare(left, [_COMPARISONS[op]()], [right])
        else:
            operators = _SET_ALGEBRA if kind == "set" else _ARITHMETIC
            result = ast.BinOp(left, operators[op](), right)
            if kind == "char":  # The sum of two `Char`s is a plain int, and may be no character.
                result = self.apply(values.to_char, result)
        return py.negate(result) if e.op == "!in" else result

    def _field(self, e: t.Field) -> ast.expr:
        """`target.name`: a part of a tuple, a built-in member, a test of the constructor, or a datatype's field."""
        target = self.expr(e.target)
        if e.target.type.name == TUPLE:
            return py.item(target, int(e.name))
        variants = self.boundary.variants(e.target.type)
        if not variants:
            if e.name in _MEMBERS:
                return self.apply(_MEMBERS[e.name], target)
            return self.undecided("it uses `.requires`")

        # A datatype value is its constructor's name, and then its fields.
        if e.name.endswith("?"):
            return py.equals(py.item(target, 0), e.name.removesuffix("?"))
        positions = {}
        for variant in variants.values():
            if e.name in variant.fields:
                positions[variant.name] = 1 + list(variant.fields).index(e.name)
        places = set(positions.values())
        if len(variants) == 1:
            return py.item(target, *places)
        # With several constructors, the field may be missing, or lie at another place in each.
        checked = self.apply(values.field, target, self.constant(positions))
        if not isinstance(e.target, t.Name) or len(places) > 1:
            return checked
        # A variable can be read twice, which spares the call wherever the field is there.
        present = ast.Compare(py.item(target, 0), [ast.In()], [self.constant(frozenset(positions))])
        return ast.IfExp(present, py.item(target, *places), checked)

    def _comprehension(self, e: t.Comprehension) -> ast.expr:
        """Loops over finite domains if there are any, and otherwise, for a quantifier, a question to Z3."""
        domains = finite_domains(self.program, e)
        if not domains:
            # The facts that externs have established may bound what the program's text does not.
            domains = finite_domains(self.program, self.provenance.over_known_values(e))
        is_quantifier = e.kind in _QUANTIFIER_LOOPS
        if domains is not None:
            loops = self._loops(e, domains)
            if is_quantifier:
                return loops
            return self.apply(values.FrozenMap if e.kind == "map" else frozenset, loops)
        if not is_quantifier:
            return self.undecided(f"it builds a `{e.kind}` with no bounds")
        question = quantifiers.UnboundedQuantifier(self.boundary, e)
        with self.nested():
            known = [py.closure([], self.expr(part)) for part in question.known]
        return self.apply(question.answer, py.load("state"), *known)

    def _loops(self, e: t.Comprehension, domains: Sequence[FiniteDomain]) -> ast.expr:
        """One loop for each domain, and the body inside them all.

        `forall i | 0 <= i < n :: P(i)` becomes `state.every(candidates, lambda i: body)`. The candidates may be too
        many, as the body still tests the range.
        """
        if domains:
            outermost, *inner = domains
            with self.nested():
                candidates = self._counted_domain(outermost)
                rest = self._loops(e, inner)
            method = _QUANTIFIER_LOOPS.get(e.kind, "gather")
            turn = py.closure([py.VARIABLE + outermost.binder.name], rest)
            return py.on_state(method, candidates, turn)

        body = self.expr(e.body)
        if e.kind in _QUANTIFIER_LOOPS:
            return body
        # For `gather`: a tuple of the one element or entry, or an empty one if the range does not hold.
        element = body
        if e.kind == "map":
            key = py.load(py.VARIABLE + e.binders[0].name)
            element = py.pack([key, body])
        if not e.range:
            return py.pack([element])
        return ast.IfExp(self.expr(e.range), py.pack([element]), py.pack([]))

    def _counted_domain(self, domain: FiniteDomain) -> ast.expr:
        """A domain's values, within a limit on the domains inside it.

        A bound is compiled as the domain and again in the condition, so bounds within bounds double the code.
        """
        outermost = not self._nested_domains
        self._nested_domains += 1
        try:
            if self._nested_domains > _MAX_NESTED_DOMAINS:
                line = domain.binder.span.line
                raise LimitError(f"the bound on line {line} is too large to run; name its parts with functions")
            return self._domain_values(domain)
        finally:
            if outermost:
                self._nested_domains = 0

    def _domain_values(self, domain: FiniteDomain) -> ast.expr:
        """The values to try for one variable."""
        type = domain.binder.type

        def part(e: t.Expr) -> ast.expr:
            return self.expr(erase(self.program, e))  # it may come from the body of a predicate

        # The bounds are lifted out of the range, and so may run where the conditions before them are false.
        outer = self._unprotected
        self._unprotected = outer or domain.unprotected
        if domain.collection:
            members = partial(quantifiers.members_of_type, self.boundary, type)
            source = self.apply(members, part(domain.collection))
        else:
            lows = [py.plus(part(bound.value), bound.offset) for bound in domain.bounds if not bound.upper]
            highs = [py.plus(part(bound.value), bound.offset) for bound in domain.bounds if bound.upper]
            source = self.apply(partial(quantifiers.integers_between, type), py.pack(lows), py.pack(highs))
        self._unprotected = outer
        # The domain is empty unless all of these hold. The first is outermost, so each protects those after it.
        for condition in reversed(domain.provided):
            source = ast.IfExp(part(condition), source, py.pack([]))
        return self.apply(quantifiers.unless_undefined, py.closure([], source))


def _assigned(name: str, value: Any) -> Any:
    """The value of a variable that holds None until it is assigned."""
    if value is None:
        raise values.Undefined(f"`{name}` is read before it is given a value")
    return value


def _raise_undecided(reason: str) -> Any:
    raise values.Undecided(reason)
