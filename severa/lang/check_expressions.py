"""Resolves the names in an expression and finds its type."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace

from severa.lang import tree as t
from severa.lang.check_patterns import check_binding, check_cases, literal_type
from severa.lang.inference import TypeInference, is_unknown
from severa.lang.program import instantiation
from severa.lang.source import Span, suggestion
from severa.lang.types import ARROWS, BOOL, COLLECTIONS, INT, NAT, REAL, TUPLE, UNTYPED, Type

_NUMBERS = ("int", "nat", "real")
_BAGS = ("set", "multiset")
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
    @abstractmethod
    def statement(self, s: t.Stmt) -> list[t.Stmt]: ...

    @abstractmethod
    def constant_type(self, constant: t.Function) -> Type: ...

    def expect(self, e: t.Expr, wanted: Type) -> t.Expr:
        return self.demand(self.infer(e), wanted)

    def optional(self, e: t.Expr | None, wanted: Type) -> t.Expr | None:
        return e and self.expect(e, wanted)

    def infer(self, e: t.Expr) -> t.Expr:
        match e:
            case t.Literal():
                return replace(e, type=literal_type(e))
            case t.Name() | t.Field() if (named := self._named(e, None)) is not None:
                return named
            case t.Apply():
                return self._named(e.target, e) or self._apply(e)
            case t.Unary():
                return self._unary(e)
            case t.Binary(op, left, right):
                left, right = self.infer(left), self.infer(right)
                return replace(e, left=left, right=right, type=self.operate(op, left, right, e.span))
            case t.Chain(ops, operands):
                operands = tuple([self.infer(operand) for operand in operands])
                for i, op in enumerate(ops):
                    self.operate(op, operands[i], operands[i + 1], e.span)
                return replace(e, operands=operands, type=BOOL)
            case t.Conditional(condition, then, otherwise):
                condition, then, otherwise = self.expect(condition, BOOL), self.infer(then), self.infer(otherwise)
                return t.Conditional(condition, then, otherwise, type=self.joined(then, otherwise), span=e.span)
            case t.Match(subject, cases):
                subject = self.infer(subject)
                cases = check_cases(self, subject, cases, self.infer)
                bodies = [case.body for case in cases if isinstance(case.body, t.Expr)]
                type = self.joined(*bodies) if bodies else self.report("type", "no cases", e.span, "add a `case`")
                return replace(e, subject=subject, cases=cases, type=type)
            case t.Let() | t.LetSuchThat() | t.Comprehension() | t.Lambda():
                return self._binding(e)
            case t.Field() | t.Index() | t.Slice() | t.Update() | t.FieldUpdate():
                return self._access(replace(e, target=self.infer(e.target), type=self.unknown(may_be_nat=True)))
            case t.Convert():
                return self._convert(e)
            case t.Display(kind, items):
                items = tuple([self.infer(item) for item in items])
                if kind == TUPLE:
                    args = [self.joined(item) for item in items]
                else:
                    columns = [items[::2], items[1::2]] if kind == "map" else [items]
                    args = [self.joined(*column) if column else self.unknown(may_be_nat=True) for column in columns]
                return replace(e, items=items, type=Type(kind, tuple(args)))
            case t.Tabulate(size, function):
                if isinstance(function, t.Lambda):
                    binders = tuple(replace(b, type=NAT) if b.type == UNTYPED else b for b in function.binders)
                    function = replace(function, binders=binders)
                element = self.unknown()
                size, function = self.expect(size, INT), self.expect(function, Type("-->", (INT, element)))
                return t.Tabulate(size, function, type=Type("seq", (element,)), span=e.span)
            case t.Hinted(hint, body):
                hints, body = self.statement(hint), self.infer(body)
                if hints and isinstance(hints[0], t.Invoke) and not self.program.routines[hints[0].name].ghost:
                    self.report("type", "only a lemma can be called inside an expression", hint.span, "use a statement")
                return replace(e, hint=hints[0], body=body, type=body.type) if hints else body
        raise AssertionError(e)

    def _wrong(self, e: t.Expr, code: str, message: str, help: str) -> t.Expr:
        return t.Name("", type=self.report(code, message, e.span, help), span=e.span)

    def _only(self, e: t.Expr, kinds: Sequence[str], what: str, then: Callable[[Type], object] | None = None) -> None:
        def check(type: Type) -> None:
            if type.name not in kinds:
                help = "it works on " + ", ".join(f"`{kind}`" for kind in kinds if kind != "nat")
                self.report("type", f"{what} does not apply to {self.describe(type)}", e.span, help)
            elif then:
                then(type)

        self.once_known(e, check)

    # Names and calls

    def _named(self, e: t.Expr, call: t.Apply | None) -> t.Expr | None:
        """A variable, a function or a constructor, perhaps with arguments. None if `e` is some other expression."""
        if isinstance(e, t.Field) and isinstance(e.target, t.Name) and not self.lookup(e.target.name):
            if e.target.name in self.program.owners.get(e.name, ()):
                return self._construct(e.target.name, e.name, call or t.Apply(e, (), span=e.span))
            return None
        if not isinstance(e, t.Name):
            return None
        if variable := self.lookup(e.name):
            return None if call else replace(e, name=variable.binder.name, type=variable.binder.type)
        routine, owners = self.program.routines.get(e.name), self.program.owners.get(e.name, [])
        if isinstance(routine, t.Function):
            return self._function(routine, e, call)
        if routine:
            help = f"call it as a statement of its own: `var x := {e.name}(...);`"
            help = f"for the constructor, write `{owners[0]}.{e.name}`" if owners else help
            return self._wrong(e, "type", f"`{e.name}` is a method or lemma, so it cannot be in an expression", help)
        if len(owners) > 1:
            return self._wrong(e, "ambiguous", f"several datatypes have a `{e.name}`", f"write `{owners[0]}.{e.name}`")
        if owners:
            return self._construct(owners[0], e.name, call or t.Apply(e, (), span=e.span))
        for arg in call.args if call else ():
            self.infer(arg)
        return replace(e, type=self.no_such_name(e.name, e.span))

    def _function(self, function: t.Function, name: t.Name, call: t.Apply | None) -> t.Expr | None:
        if function.kind == "const":
            constant = t.Call(name.name, (), constant=True, type=self.constant_type(function), span=name.span)
            return None if call else constant
        instance = self.instantiate(function, call or t.Apply(name, (), span=name.span))
        bindings = instantiation(function, instance)
        result = function.results[0].type.substitute(bindings)
        if call is None:
            params = [p.type.substitute(bindings) for p in function.params]
            type = Type("-->" if function.requires else "->", (*params, result))
            return t.FunctionValue(name.name, type=type, span=name.span)
        args = self.arguments(name.name, function.params, bindings, call)
        return t.Call(name.name, args, instance * bool(call.type_args), instance, type=result, span=call.span)

    def _construct(self, datatype: str, name: str, call: t.Apply) -> t.Expr:
        if call.type_args:
            self.report(
                "unsupported", "a constructor takes no type arguments", call.span, "declare the variable's type"
            )
        type = Type(
            datatype, tuple(self.unknown(may_be_nat=True) for _ in self.program.datatypes[datatype].type_params)
        )
        fields = self.program.constructors(type)[name].fields
        return replace(self.program.construct(type, name, self.arguments(name, fields, {}, call)), span=call.span)

    def instantiate(self, routine: t.Routine, call: t.Apply) -> tuple[Type, ...]:
        if call.type_args and len(call.type_args) == len(routine.type_params):
            return tuple(map(self.resolve, call.type_args))
        if call.type_args:
            self.report(
                "type", f"`{routine.name}` takes {len(routine.type_params)} type arguments", call.span, "omit them"
            )
        return tuple(self.unknown(may_be_nat=True) for _ in routine.type_params)

    def arguments(
        self, name: str, params: Sequence[t.Binder], bindings: dict[str, Type], call: t.Apply
    ) -> tuple[t.Expr, ...]:
        labels = [label or (params[i].name if i < len(params) else "") for i, label in enumerate(call.labels)]
        given = dict(zip(labels or [p.name for p in params], call.args, strict=False))
        if len(call.args) != len(params) or given.keys() != {p.name for p in params}:
            signature = ", ".join(f"{p.name}: {self.describe(p.type)[1:-1]}" for p in params)
            self.report("arguments", f"these arguments do not fit `{name}`", call.span, f"it takes ({signature})")
            return tuple([self.infer(arg) for arg in call.args])
        args = [self.infer(given[param.name]) for param in params]
        # In `Cons(n, rest)` it is `rest` that tells whether the elements are `nat`, so a bare `T` is settled last.
        for param, arg in sorted(zip(params, args, strict=True), key=lambda pair: not pair[0].type.args):
            self.demand(arg, param.type.substitute(bindings))
            if param.type == NAT and isinstance(arg, t.Name):
                self.passed_as_nat.add(arg.name)
        return tuple(args)

    def _apply(self, e: t.Apply) -> t.Expr:
        target, args = self.infer(e.target), tuple([self.infer(arg) for arg in e.args])
        if e.labels or e.type_args:
            self.report(
                "arguments", "a function value takes plain arguments only", e.span, "remove the names and types"
            )
        params, result = [self.unknown(may_be_nat=True) for _ in args], self.unknown(may_be_nat=True)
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
            self._only(operand, _NUMBERS, "`-`")
            type = self.joined(operand)
        elif e.op == "|":
            self._only(operand, COLLECTIONS, "size (`|x|`)")
            type = INT
        else:
            type = Type("multiset", (self.unknown(may_be_nat=True),))
            self._only(operand, ("seq", "set"), "`multiset`", lambda of: self.unify(of.args[0], type.args[0], True))
        return replace(e, operand=operand, type=type)

    def operate(self, op: str, left: t.Expr, right: t.Expr, span: Span) -> Type:
        if op in LOGICAL:
            self.demand(left, BOOL)
            self.demand(right, BOOL)
            return BOOL
        if op in ("in", "!in"):
            self._only(right, COLLECTIONS, f"`{op}`", lambda of: self._member(left, of))
            return BOOL
        whole = t.Name("", type=left.type, span=span)
        if op in _OPERANDS:
            self._only(whole, _OPERANDS[op], f"`{op}`")
        kinds = self.head(left.type), self.head(right.type)
        if op == "-" and (kinds[0].name == "map" or (is_unknown(kinds[0]) and kinds[1].name == "set")):
            self.once_known(left, lambda of: self.demand(right, Type("set", of.args[:1]) if of.name == "map" else of))
            return left.type
        type = self.joined(left, right)
        return type if op in ("+", "-", "*", "/", "%") else BOOL

    def _member(self, element: t.Expr, collection: Type) -> None:
        if collection.name == "seq" and self.known(element.type) == collection:
            help = "`in` finds one element; for a substring or a run, use `Contains` from contracts/text.dfy"
            self.report("type", f"expected an element of {self.describe(collection)}", element.span, help)
        else:
            self.demand(element, collection.args[0])

    def _convert(self, e: t.Convert) -> t.Expr:
        operand, to = self.infer(e.operand), self.resolve(e.to)

        def check(type: Type) -> None:
            if (type.widened().name, to.widened().name) not in _CONVERSIONS:
                message = f"cannot convert {self.describe(type)} to {self.describe(to)}"
                self.report("type", message, e.span, "`as` converts between `int` or `nat` and `real` or `char`")

        self.once_known(operand, check)
        return replace(e, operand=operand, to=to, type=to)

    # Parts of values

    def _access(self, e: t.Field | t.Index | t.Slice | t.Update | t.FieldUpdate) -> t.Expr:
        target, result = e.target, e.type
        if isinstance(e, t.Field):
            name, span = e.name, e.span
            self.once_known(target, lambda of: self._found(result, self._field(of, name, span), span))
            return e
        if isinstance(e, t.Slice):
            self._only(target, ("seq",), "slicing")
            return replace(e, low=self.optional(e.low, INT), high=self.optional(e.high, INT), type=target.type)
        if isinstance(e, t.FieldUpdate):
            update = replace(e, values=tuple([self.infer(value) for value in e.values]), type=target.type)
            self.once_known(target, lambda of: self._field_update(of, update))
            return update
        index = self.infer(e.index)
        value = self.infer(e.value) if isinstance(e, t.Update) else None

        def check(of: Type) -> None:
            self.demand(index, INT if of.name == "seq" else of.args[0])
            element = NAT if of.name == "multiset" else of.args[-1]
            if value:
                self.demand(value, element)
            self._found(result, of.widened() if value else element, e.span)

        self._only(target, ("seq", "map", "multiset"), "indexing", check)
        return replace(e, index=index, value=value) if isinstance(e, t.Update) and value else replace(e, index=index)

    def _found(self, result: Type, type: Type, span: Span) -> None:
        if not self.unify(result, type, nested=True):
            self.demand(t.Name("", type=type, span=span), result)

    def _field(self, of: Type, name: str, span: Span) -> Type:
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
            members |= {f"{constructor.name}?": BOOL, **{f.name: f.type for f in constructor.fields}}
        if name in members:
            return members[name]
        otherwise = "for its size, write `|x|`" if of.name in COLLECTIONS else "check the declaration of its type"
        return self.report(
            "unknown-name", f"{self.describe(of)} has no `{name}`", span, suggestion(name, members, otherwise)
        )

    def _field_update(self, of: Type, e: t.FieldUpdate) -> None:
        owners = [{f.name for f in c.fields} for c in self.program.constructors(of).values()]
        owners += [set(map(str, range(len(of.args))))] * (of.name == TUPLE)
        before = len(self.errors)
        for name, value in zip(e.names, e.values, strict=True):
            self.demand(value, self._field(of, name, e.span))
        together = len(set(e.names)) == len(e.names) and any(set(e.names) <= fields for fields in owners)
        if not together and len(self.errors) == before:
            self.report("type", "these are not distinct fields of one constructor", e.span, "update one at a time")

    # Expressions that bind variables

    def bindings(self, patterns: Sequence[t.Pattern], values: Sequence[t.Expr], fixed: str) -> tuple[t.Pattern, ...]:
        if len(patterns) != len(values):
            message = f"{len(patterns)} on the left, but {len(values)} on the right"
            self.report("arguments", message, patterns[0].span, "give one value for each variable")
            values = [t.Name("", type=self.unknown()) for _ in patterns]
        return tuple(check_binding(self, p, value, fixed) for p, value in zip(patterns, values, strict=True))

    def _binding(self, e: t.Let | t.LetSuchThat | t.Comprehension | t.Lambda) -> t.Expr:
        values = tuple([self.infer(value) for value in e.values]) if isinstance(e, t.Let) else ()
        with self.scope():
            if isinstance(e, t.Let):
                patterns, body = self.bindings(e.patterns, values, "it is bound in an expression"), self.infer(e.body)
                return replace(e, patterns=patterns, values=values, body=body, type=body.type)
            binders = self.bind(e.binders)
            if isinstance(e, t.LetSuchThat):
                condition, body = self.expect(e.condition, BOOL), self.infer(e.body)
                return replace(e, binders=binders, condition=condition, body=body, type=body.type)
            if isinstance(e, t.Lambda):
                requires, body = self.optional(e.requires, BOOL), self.infer(e.body)
                type = Type("-->" if requires else "->", (*(b.type for b in binders), self.joined(body)))
                return replace(e, binders=binders, requires=requires, body=body, type=type)
            range, body, type = self.optional(e.range, BOOL), self.infer(e.body), BOOL
            if e.kind == "map":
                if len(binders) > 1 or e.key not in (None, t.Name(e.binders[0].name)):
                    help = "write `map k | range :: value`, or build the map with a recursive function"
                    self.report("map-key", "the key of a map comprehension must be its one variable", e.span, help)
                type = Type("map", (binders[0].type, self.joined(body)))
            elif e.kind == "set":
                type = Type("set", (self.joined(body),))
            else:
                self.demand(body, BOOL)
            return replace(e, binders=binders, range=range, body=body, key=None, type=type)
