"""Resolves the names in an expression and finds its type."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import assert_never

from severa.lang import tree as t
from severa.lang.check_patterns import check_binding, check_cases, literal_type
from severa.lang.inference import TypeInference, is_unknown, placeholder
from severa.lang.program import instantiation
from severa.lang.source import Span, suggestion
from severa.lang.types import ARROWS, BOOL, COLLECTIONS, INT, NAT, REAL, TUPLE, UNTYPED, Type

_NUMBERS = ("int", "nat", "real")
_BAGS = ("set", "multiset")
# The kinds of type that each operator works on.
_OPERANDS = {
    "+": (*_NUMBERS, "char", *COLLECTIONS),
    "-": (*_NUMBERS, "char", *_BAGS, "map"),
    "*": (*_NUMBERS, *_BAGS),
    "/": _NUMBERS,
    "%": ("int", "nat"),
    "!!": _BAGS,
    **dict.fromkeys(("<", "<="), (*_NUMBERS, "char", "seq", *_BAGS)),
    **dict.fromkeys((">", ">="), (*_NUMBERS, "char", *_BAGS)),
}
_CONVERSIONS = {("int", "int"), ("int", "real"), ("int", "char"), ("real", "int"), ("real", "real")}
_CONVERSIONS |= {("char", "int"), ("char", "char")}
LOGICAL = ("&&", "||", "==>", "<==", "<==>")


class ExpressionChecker(TypeInference, ABC):
    """Checks expressions. Each method returns its expression with names resolved and types filled in."""

    @abstractmethod
    def statement(self, s: t.Stmt) -> list[t.Stmt]:
        """Check a statement. An expression holds one as a hint."""

    @abstractmethod
    def constant_type(self, constant: t.Function) -> Type:
        """The type of a `const`, which may have to be inferred from its value."""

    def expect(self, e: t.Expr, wanted: Type) -> t.Expr:
        """Check an expression that must have the wanted type."""
        return self.demand(self.infer(e), wanted)

    def optional(self, e: t.Expr | None, wanted: Type) -> t.Expr | None:
        """As `expect`, for an expression that may be absent."""
        return e and self.expect(e, wanted)

    def infer(self, e: t.Expr) -> t.Expr:
        """Check a written expression of any type."""
        e = t.concrete(e)
        match e:
            case t.Literal():
                return replace(e, type=literal_type(e))
            case t.Name():
                return self._variable(e) or self._global(e, call=None)
            case t.Field():
                return self._qualified_constructor(e, call=None) or self._access(e)
            case t.Apply():
                return self._call_by_name(e) or self._apply(e)
            case t.Unary():
                return self._unary(e)
            case t.Binary(op, left, right):
                left = self.infer(left)
                right = self.infer(right)
                return replace(e, left=left, right=right, type=self.operate(op, left, right, e.span))
            case t.Chain(ops, operands):
                operands = self.infer_all(operands)
                for op, (left, right) in zip(ops, pairwise(operands), strict=True):
                    self.operate(op, left, right, e.span)
                return replace(e, operands=operands, type=BOOL)
            case t.Conditional(condition, then, otherwise):
                condition = self.expect(condition, BOOL)
                then = self.infer(then)
                otherwise = self.infer(otherwise)
                return t.Conditional(condition, then, otherwise, type=self.joined(then, otherwise), span=e.span)
            case t.Match():
                return self._match(e)
            case t.Let():
                return self._let(e)
            case t.LetSuchThat():
                return self._let_such_that(e)
            case t.Comprehension():
                return self._comprehension(e)
            case t.Lambda():
                return self._lambda(e)
            case t.Index() | t.Slice() | t.Update() | t.FieldUpdate():
                return self._access(e)
            case t.Convert():
                return self._convert(e)
            case t.Display():
                return self._display(e)
            case t.Tabulate():
                return self._tabulate(e)
            case t.Hinted():
                return self._hinted(e)
            case t.FunctionCall() | t.FunctionValue() | t.Construct():
                raise AssertionError(f"the parser makes no {type(e).__name__}")
            case _:
                assert_never(e)

    def infer_all(self, exprs: Sequence[t.Expr]) -> tuple[t.Expr, ...]:
        """Check each of several expressions, in order."""
        # A list and not a generator, so that deep nesting uses no C stack.
        return tuple([self.infer(e) for e in exprs])

    def _match(self, e: t.Match) -> t.Expr:
        subject = self.infer(e.subject)
        cases = check_cases(self, subject, e.cases, self.infer)
        bodies = [case.body for case in cases if isinstance(case.body, t.Expr)]
        type = self.joined(*bodies) if bodies else self.report("type", "no cases", e.span, "add a `case`")
        return replace(e, subject=subject, cases=cases, type=type)

    def _display(self, e: t.Display) -> t.Expr:
        items = self.infer_all(e.items)
        if e.kind == TUPLE:
            args = [self.joined(item) for item in items]
        elif e.kind == "map":
            args = [self._element_type(items[::2]), self._element_type(items[1::2])]
        else:
            args = [self._element_type(items)]
        return replace(e, items=items, type=Type(e.kind, tuple(args)))

    def _element_type(self, elements: Sequence[t.Expr]) -> Type:
        """The type that a collection's elements share. That of an empty one is left to be found from its use."""
        return self.joined(*elements) if elements else self.unknown(may_be_nat=True)

    def _tabulate(self, e: t.Tabulate) -> t.Expr:
        function = e.function
        if isinstance(function, t.Lambda):
            # It is called only with indices, so a parameter with no type is a `nat`.
            binders = tuple(replace(b, type=NAT) if b.type == UNTYPED else b for b in function.binders)
            function = replace(function, binders=binders)
        element = self.unknown()
        size = self.expect(e.size, INT)
        function = self.expect(function, Type("-->", (INT, element)))
        return t.Tabulate(size, function, type=Type("seq", (element,)), span=e.span)

    def _hinted(self, e: t.Hinted) -> t.Expr:
        hints = self.statement(e.hint)
        body = self.infer(e.body)
        if not hints:  # The hint had an error.
            return body
        hint = hints[0]
        if isinstance(hint, t.Invoke) and not self.program.routines[hint.name].ghost:
            self.report("type", "only a lemma can be called inside an expression", e.hint.span, "use a statement")
        return replace(e, hint=hint, body=body, type=body.type)

    def _wrong(self, e: t.Expr, code: str, message: str, help: str) -> t.Expr:
        """Report an error, and return a stand-in for the expression."""
        return placeholder(self.report(code, message, e.span, help), e.span)

    def _require_kind(
        self, e: t.Expr, kinds: Sequence[str], what: str, then: Callable[[Type], object] | None = None
    ) -> None:
        """Once its type is known, demand that `e` is of a kind that `what` works on, and run `then`."""

        def check(type: Type) -> None:
            if type.name not in kinds:
                help = "it works on " + ", ".join(f"`{kind}`" for kind in kinds if kind != "nat")
                self.report("type", f"{what} does not apply to {self.describe(type)}", e.span, help)
            elif then:
                then(type)

        self.once_known(e, check)

    # Names and calls

    def _variable(self, e: t.Name) -> t.Expr | None:
        """The variable of this name, or None if there is none in scope."""
        found = self.lookup(e.name)
        return replace(e, name=found.binder.name, type=found.binder.type) if found else None

    def _qualified_constructor(self, e: t.Field, call: t.Apply | None) -> t.Expr | None:
        """`Datatype.Constructor`, with the arguments of `call` if there is one. None if `e` is some other field."""
        if not isinstance(e.target, t.Name) or self.lookup(e.target.name):
            return None
        if e.target.name not in self.program.owners.get(e.name, ()):
            return None
        return self._construct(e.target.name, e.name, call or t.Apply(e, (), span=e.span))

    def _call_by_name(self, call: t.Apply) -> t.Expr | None:
        """A call of a declared function or a constructor. None if a variable or a `const` is called."""
        target = call.target
        if isinstance(target, t.Field):
            return self._qualified_constructor(target, call)
        if not isinstance(target, t.Name) or self.lookup(target.name):
            return None
        routine = self.program.routines.get(target.name)
        if isinstance(routine, t.Function) and routine.kind == "const":
            return None
        return self._global(target, call)

    def _global(self, e: t.Name, call: t.Apply | None) -> t.Expr:
        """A name that is no variable's, with the arguments of `call` if there is one."""
        routine = self.program.routines.get(e.name)
        owners = self.program.owners.get(e.name, [])
        if isinstance(routine, t.Function):
            return self._function(routine, e, call)
        if routine:
            if owners:
                help = f"for the constructor, write `{owners[0]}.{e.name}`"
            else:
                help = f"call it as a statement of its own: `var x := {e.name}(...);`"
            return self._wrong(e, "type", f"`{e.name}` is a method or lemma, so it cannot be in an expression", help)
        if len(owners) > 1:
            return self._wrong(e, "ambiguous", f"several datatypes have a `{e.name}`", f"write `{owners[0]}.{e.name}`")
        if owners:
            return self._construct(owners[0], e.name, call or t.Apply(e, (), span=e.span))
        if call:
            self.infer_all(call.args)  # for their own errors
        return replace(e, type=self.no_such_name(e.name, e.span))

    def _function(self, function: t.Function, name: t.Name, call: t.Apply | None) -> t.Expr:
        """A use of a declared function: a constant's value, a call, or with no `call`, the function as a value."""
        if function.kind == "const":
            return t.FunctionCall(name.name, (), constant=True, type=self.constant_type(function), span=name.span)
        instance = self.instantiate(function, call or t.Apply(name, (), span=name.span))
        bindings = instantiation(function, instance)
        result = function.results[0].type.substitute(bindings)
        if call is None:
            params = [p.type.substitute(bindings) for p in function.params]
            type = Type("-->" if function.requires else "->", (*params, result))
            return t.FunctionValue(name.name, type=type, span=name.span)
        args = self.arguments(name.name, function.params, bindings, call)
        type_args = instance if call.type_args else ()
        return t.FunctionCall(name.name, args, type_args, instance, type=result, span=call.span)

    def _construct(self, datatype: str, name: str, call: t.Apply) -> t.Expr:
        """A datatype value. A constructor with no parentheses comes as a `call` with no arguments."""
        if call.type_args:
            help = "declare the variable's type"
            self.report("unsupported", "a constructor takes no type arguments", call.span, help)
        type_params = self.program.datatypes[datatype].type_params
        type = Type(datatype, tuple(self.unknown(may_be_nat=True) for _ in type_params))
        args = self.arguments(name, self.program.constructors(type)[name].fields, {}, call)
        return replace(self.program.construct(type, name, args), span=call.span)

    def instantiate(self, routine: t.Routine, call: t.Apply) -> tuple[Type, ...]:
        """A call's type arguments: those that are written, or else type variables."""
        if call.type_args:
            if len(call.type_args) == len(routine.type_params):
                return tuple(map(self.resolve, call.type_args))
            message = f"`{routine.name}` takes {len(routine.type_params)} type arguments"
            self.report("type", message, call.span, "omit them")
        return tuple(self.unknown(may_be_nat=True) for _ in routine.type_params)

    def arguments(
        self, name: str, params: Sequence[t.Binder], bindings: dict[str, Type], call: t.Apply
    ) -> tuple[t.Expr, ...]:
        """Check a call's arguments, named or not, and return them in the order of the parameters."""
        labels = call.labels or [""] * len(call.args)
        # An argument with no label goes to the parameter at its position.
        given = {label or param.name: arg for label, param, arg in zip(labels, params, call.args, strict=False)}
        if len(call.args) != len(params) or given.keys() != {p.name for p in params}:
            signature = ", ".join(f"{p.name}: {self.describe(p.type)[1:-1]}" for p in params)
            self.report("arguments", f"these arguments do not fit `{name}`", call.span, f"it takes ({signature})")
            return self.infer_all(call.args)
        args = [self.infer(given[param.name]) for param in params]
        # In `Cons(n, rest)` it is `rest` that tells whether the elements are `nat`, so a bare `T` is settled last.
        pairs = list(zip(params, args, strict=True))
        compound = [(param, arg) for param, arg in pairs if param.type.args]
        bare = [(param, arg) for param, arg in pairs if not param.type.args]
        for param, arg in compound + bare:
            self.demand(arg, param.type.substitute(bindings))
            if param.type == NAT and isinstance(arg, t.Name):
                self.passed_as_nat.add(arg.name)
        return tuple(args)

    def _apply(self, e: t.Apply) -> t.Expr:
        """A call of a function value."""
        target = self.infer(e.target)
        args = self.infer_all(e.args)
        if e.labels or e.type_args:
            help = "remove the names and types"
            self.report("arguments", "a function value takes plain arguments only", e.span, help)
        params = [self.unknown(may_be_nat=True) for _ in args]
        result = self.unknown(may_be_nat=True)
        if self.unify(target.type, Type("->", (*params, result))):
            for arg, param in zip(args, params, strict=True):
                self.demand(arg, param)
        else:
            message = f"{self.describe(target.type)} cannot be called with {len(args)} arguments"
            self.report("type", message, e.span, "check the name and the number of arguments")
        return t.Apply(target, args, type=result, span=e.span)

    # Operators

    def _unary(self, e: t.Unary) -> t.Expr:
        operand = self.infer(e.operand)
        if e.op == "!":
            type = self.demand(operand, BOOL).type
        elif e.op == "-":
            self._require_kind(operand, _NUMBERS, "`-`")
            type = self.joined(operand)
        elif e.op == "|":
            self._require_kind(operand, COLLECTIONS, "size (`|x|`)")
            type = INT
        else:
            element = self.unknown(may_be_nat=True)
            type = Type("multiset", (element,))

            def share_element_type(collection: Type) -> None:
                self.unify(collection.args[0], element, nested=True)

            self._require_kind(operand, ("seq", "set"), "`multiset`", share_element_type)
        return replace(e, operand=operand, type=type)

    def operate(self, op: str, left: t.Expr, right: t.Expr, span: Span) -> Type:
        """Check the types of a binary operator's inferred operands, and return the type of its result."""
        if op in LOGICAL:
            self.demand(left, BOOL)
            self.demand(right, BOOL)
            return BOOL
        if op in ("in", "!in"):
            self._require_kind(right, COLLECTIONS, f"`{op}`", lambda of: self._member(left, of))
            return BOOL
        if op in _OPERANDS:
            self._require_kind(placeholder(left.type, span), _OPERANDS[op], f"`{op}`")
        left_kind = self.head(left.type)
        may_be_map = left_kind.name == "map" or (is_unknown(left_kind) and self.head(right.type).name == "set")
        if op == "-" and may_be_map:
            # A map less a set of keys is the one operation whose operands differ in type.
            self.once_known(left, lambda of: self._subtrahend(right, of))
            return left.type
        type = self.joined(left, right)
        return type if op in ("+", "-", "*", "/", "%") else BOOL

    def _subtrahend(self, right: t.Expr, left_type: Type) -> None:
        """Check the right side of a `-`, once the type of the left is known."""
        if left_type.name == "map":
            self.demand(right, Type("set", left_type.args[:1]))
        else:
            self.demand(right, left_type)

    def _member(self, element: t.Expr, collection: Type) -> None:
        """Check the left side of an `in`, once the type of the right is known."""
        if collection.name == "seq" and self.known(element.type) == collection:
            help = "`in` finds one element; for a substring or a run, use `Contains` from contracts/text.dfy"
            self.report("type", f"expected an element of {self.describe(collection)}", element.span, help)
        else:
            self.demand(element, collection.args[0])

    def _convert(self, e: t.Convert) -> t.Expr:
        operand = self.infer(e.operand)
        to = self.resolve(e.to)

        def check(type: Type) -> None:
            if (type.widened().name, to.widened().name) not in _CONVERSIONS:
                message = f"cannot convert {self.describe(type)} to {self.describe(to)}"
                self.report("type", message, e.span, "`as` converts between `int` or `nat` and `real` or `char`")

        self.once_known(operand, check)
        return replace(e, operand=operand, to=to, type=to)

    # Parts of values

    def _access(self, written: t.Field | t.Index | t.Slice | t.Update | t.FieldUpdate) -> t.Expr:
        """A part of a value, or the value with a part changed. Its type may have to wait for that of the target."""
        target = self.infer(written.target)
        result = self.unknown(may_be_nat=True)
        e = replace(written, target=target, type=result)
        match e:
            case t.Field(_, name):
                span = e.span
                self.once_known(target, lambda of: self._resolve_result(result, self._field(of, name, span), span))
                return e
            case t.Slice(_, low, high):
                self._require_kind(target, ("seq",), "slicing")
                return replace(e, low=self.optional(low, INT), high=self.optional(high, INT), type=target.type)
            case t.FieldUpdate():
                update = replace(e, values=self.infer_all(e.values), type=target.type)
                self.once_known(target, lambda of: self._field_update(of, update))
                return update
            case t.Index():
                return self._indexing(replace(e, index=self.infer(e.index)))
            case t.Update():
                return self._indexing(replace(e, index=self.infer(e.index), value=self.infer(e.value)))
            case _:
                assert_never(e)

    def _indexing(self, e: t.Index | t.Update) -> t.Expr:
        """Check `c[i]` or `c[i := v]`, whose parts are inferred, once the type of `c` is known."""

        def check(of: Type) -> None:
            self.demand(e.index, INT if of.name == "seq" else of.args[0])
            element = NAT if of.name == "multiset" else of.args[-1]
            if isinstance(e, t.Update):
                self.demand(e.value, element)
                self._resolve_result(e.type, of.widened(), e.span)
            else:
                self._resolve_result(e.type, element, e.span)

        self._require_kind(e.target, ("seq", "map", "multiset"), "indexing", check)
        return e

    def _resolve_result(self, result: Type, type: Type, span: Span) -> None:
        """Solve the type variable of an access, which keeps a `nat`. Its use may already have given it another type."""
        if not self.unify(result, type, nested=True):
            self.demand(placeholder(type, span), result)

    def _field(self, of: Type, name: str, span: Span) -> Type:
        """The type of a field, a constructor's test or a built-in member of a value of type `of`."""
        members: dict[str, Type] = {}
        if of.name == TUPLE:
            members = {str(i): arg for i, arg in enumerate(of.args)}
        elif of.name == "map":
            parts = {"Keys": of.args[0], "Values": of.args[1], "Items": Type(TUPLE, of.args)}
            members = {member: Type("set", (part,)) for member, part in parts.items()}
        elif of.name in ARROWS:
            members = {"requires": Type("->", (*of.args[:-1], BOOL))}
        elif of == REAL:
            members = {"Floor": INT}
        for constructor in self.program.constructors(of).values():
            members[f"{constructor.name}?"] = BOOL
            members |= {field.name: field.type for field in constructor.fields}
        if name in members:
            return members[name]
        otherwise = "for its size, write `|x|`" if of.name in COLLECTIONS else "check the declaration of its type"
        help = suggestion(name, members, otherwise)
        return self.report("unknown-name", f"{self.describe(of)} has no `{name}`", span, help)

    def _field_update(self, of: Type, e: t.FieldUpdate) -> None:
        """Check `d.(f := v, ...)`, once `d` is known to have the type `of`."""
        field_sets = []
        for constructor in self.program.constructors(of).values():
            field_sets.append({field.name for field in constructor.fields})
        if of.name == TUPLE:
            field_sets.append({str(i) for i in range(len(of.args))})

        errors_before = len(self.errors)
        for name, value in zip(e.names, e.values, strict=True):
            self.demand(value, self._field(of, name, e.span))
        updated = set(e.names)
        together = len(updated) == len(e.names) and any(updated <= fields for fields in field_sets)
        if not together and len(self.errors) == errors_before:
            self.report("type", "these are not distinct fields of one constructor", e.span, "update one at a time")

    # Expressions that bind variables

    def bindings(self, patterns: Sequence[t.Pattern], values: Sequence[t.Expr], fixed: str) -> tuple[t.Pattern, ...]:
        """Declare the variables of `var patterns := values`. `fixed` says why they cannot be assigned, if so."""
        if len(patterns) != len(values):
            message = f"{len(patterns)} on the left, but {len(values)} on the right"
            self.report("arguments", message, patterns[0].span, "give one value for each variable")
            values = [placeholder(self.unknown()) for _ in patterns]
        pairs = zip(patterns, values, strict=True)
        return tuple(check_binding(self, pattern, value, fixed) for pattern, value in pairs)

    def _let(self, e: t.Let) -> t.Expr:
        values = self.infer_all(e.values)
        with self.scope():
            patterns = self.bindings(e.patterns, values, fixed="it is bound in an expression")
            body = self.infer(e.body)
        return replace(e, patterns=patterns, values=values, body=body, type=body.type)

    def _let_such_that(self, e: t.LetSuchThat) -> t.Expr:
        with self.scope():
            binders = self.bind(e.binders)
            condition = self.expect(e.condition, BOOL)
            body = self.infer(e.body)
        return replace(e, binders=binders, condition=condition, body=body, type=body.type)

    def _lambda(self, e: t.Lambda) -> t.Expr:
        with self.scope():
            binders = self.bind(e.binders)
            requires = self.optional(e.requires, BOOL)
            body = self.infer(e.body)
        params = [binder.type for binder in binders]
        type = Type("-->" if requires else "->", (*params, self.joined(body)))
        return replace(e, binders=binders, requires=requires, body=body, type=type)

    def _comprehension(self, e: t.Comprehension) -> t.Expr:
        with self.scope():
            binders = self.bind(e.binders)
            range = self.optional(e.range, BOOL)
            body = self.infer(e.body)
        if e.kind == "map":
            # Rule 5: with any other key, Dafny derives a contradiction from two uses of the map.
            if len(binders) > 1 or e.key not in (None, t.Name(e.binders[0].name)):
                help = "write `map k | range :: value`, or build the map with a recursive function"
                self.report("map-key", "the key of a map comprehension must be its one variable", e.span, help)
            type = Type("map", (binders[0].type, self.joined(body)))
        elif e.kind == "set":
            type = Type("set", (self.joined(body),))
        else:
            self.demand(body, BOOL)
            type = BOOL
        return replace(e, binders=binders, range=range, body=body, key=None, type=type)
