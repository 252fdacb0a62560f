"""Written declarations to a checked `Program`: names, types, desugaring, then ghost code."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from severa.lang import tree as t
from severa.lang.check_statements import StatementChecker
from severa.lang.desugar import desugar
from severa.lang.ghosts import check_ghosts
from severa.lang.parser import parse
from severa.lang.program import Program
from severa.lang.source import Diagnostic, Source, SourceError, Span, refusal
from severa.lang.types import ARROWS, COLLECTIONS, INT, TUPLE, UNTYPED, Generic, Type
from severa.lang.walk import MAX_DEPTH, MAX_NODES, enforce_limits, walk, within_limits


def check(declarations: Sequence[t.Declaration]) -> Program:
    """Raises `SourceError` with every fault that the first failing phase finds."""
    program, errors = Program(tuple(declarations)), list[Diagnostic]()
    _enter_names(program, errors)
    for name, datatype in program.datatypes.items():
        with within_limits(datatype):
            program.datatypes[name] = _Checker(program, datatype, errors).datatype(datatype)
    signatures: list[t.Synonym | t.Routine] = [*program.synonyms.values(), *program.routines.values()]
    for declaration in signatures:
        with within_limits(declaration):
            _Checker(program, declaration, errors).signature(declaration)
    errors += [] if errors else [*empty_datatypes(program), *paradoxical_datatypes(program)]
    if errors:
        raise SourceError(errors)
    checked: dict[str, t.Routine] = {}
    for written in declarations:
        if isinstance(written, t.Routine):
            with within_limits(written):
                checked[written.name] = _Checker(program, written, errors).routine(written)
    if errors:
        raise SourceError(errors)
    program.routines.update(checked)
    for name, routine in checked.items():
        errors += _function_values(program, routine)
        with within_limits(routine):
            program.routines[name] = check_ghosts(program, routine, errors)
    if errors:
        raise SourceError(errors)
    return program


def check_expression(program: Program, text: str, variables: Mapping[str, Type], wanted: Type = UNTYPED) -> t.Expr:
    """The core form of one expression over these variables. It may use ghost functions."""
    source = Source("<expression>", f"const e :=\n{text}")
    match parse(source):
        case [t.Function(body=t.Expr() as written)]:
            pass
        case _:
            raise refusal("syntax", "expected one expression", Span(source, 0, len(source.text)), "remove the rest")
    errors: list[Diagnostic] = []
    checker = _Checker(program, t.Lambda(tuple(map(t.Binder, variables)), None, written), errors)
    for name, type in variables.items():
        checker.declare(t.Binder(name), type)
    typed = checker.finish(checker.expect(written, checker.unknown() if wanted == UNTYPED else wanted))
    if errors:
        raise SourceError(errors)
    return desugar(program, typed, checker.names)


def _duplicates(nodes: Sequence[t.Declaration | t.Constructor | t.Binder | t.TypeParameter]) -> Iterator[Diagnostic]:
    first: dict[str, t.Node] = {}
    for node in nodes:
        if node.name.startswith("_"):
            yield Diagnostic(
                "name", "a name cannot start with `_`", node.span, "rename it; `{:json}` keeps its JSON name"
            )
        if node.name and first.setdefault(node.name, node) is not node:
            earlier = ((first[node.name].span, "first declared here"),)
            yield Diagnostic("duplicate", f"`{node.name}` is declared twice", node.span, "rename one", earlier)


def _enter_names(program: Program, errors: list[Diagnostic]) -> None:
    for d in program.written:
        if isinstance(d, t.Datatype):
            program.datatypes[d.name] = d
            errors += _duplicates(d.constructors)
        elif isinstance(d, t.Synonym):
            program.synonyms[d.name] = d
        elif isinstance(d, t.Routine):
            program.routines[d.name] = d
    errors += _duplicates([d for d in program.written if isinstance(d, t.Routine)])
    errors += _duplicates([d for d in program.written if not isinstance(d, t.Routine)])
    for d in program.written:
        errors += _duplicates(d.type_params)
        for p in d.type_params:
            if p.name in program.datatypes or p.name in program.synonyms:
                errors.append(Diagnostic("duplicate", f"`{p.name}` is already a type", p.span, "rename the parameter"))


def _function_values(program: Program, routine: t.Routine) -> Iterator[Diagnostic]:
    """Python cannot tell whether two functions are equal, so nothing may depend on it."""
    for node in walk(routine):
        compared: Sequence[Type] = ()
        if isinstance(node, t.Binary) and node.op in ("==", "!=", "in", "!in", "<", "<="):
            compared = [node.left.type]
        elif isinstance(node, t.Call | t.Invoke):
            compared = node.instance
        elif isinstance(node, t.Expr) and (node.type.name in COLLECTIONS or _is_generic_value(program, node)):
            compared = node.type.args
        if any(program.contains(type, *ARROWS) for type in compared):
            message = "a function cannot be compared, put in a collection, or used as a type argument"
            yield Diagnostic("function-equality", message, node.span, "use a datatype that names the cases")


def _is_generic_value(program: Program, e: t.Expr) -> bool:
    return isinstance(e, t.FunctionValue) and bool(program.routines[e.name].type_params)


class _Checker(StatementChecker):
    inferring: tuple[str, ...] = ()

    def _formals(self, binders: Sequence[t.Binder]) -> tuple[t.Binder, ...]:
        for b in binders:
            if b.default:
                self.report(
                    "unsupported", "default values are not supported", b.default.span, "pass the value each time"
                )
        return tuple(b if b.type == UNTYPED else replace(b, type=self.resolve(b.type)) for b in binders)

    def datatype(self, datatype: t.Datatype) -> t.Datatype:
        constructors, types = [], dict[str, Type]()
        for constructor in datatype.constructors:
            self.errors += _duplicates(constructor.fields)
            fields = [
                replace(f, name=f.name or self.names.fresh(f"field{i}")) for i, f in enumerate(constructor.fields)
            ]
            constructors.append(replace(constructor, fields=self._formals(fields)))
            for f in constructors[-1].fields:
                if f.ghost:
                    self.report("unsupported", "ghost fields are not supported", f.span, "remove `ghost`")
                if f.name.endswith("?"):
                    self.report("name", "a field's name cannot end in `?`", f.span, "rename it")
                if types.setdefault(f.name, f.type) != f.type and not self.failed:
                    self.report("type", f"`{f.name}` has another type in an earlier constructor", f.span, "rename one")
        return replace(datatype, constructors=tuple(constructors))

    def signature(self, d: t.Synonym | t.Routine) -> None:
        if isinstance(d, t.Synonym):
            self.resolve(Type(d.name, tuple(Generic(p.name) for p in d.type_params), d.span))
        else:
            self.errors += _duplicates([*d.params, *d.results])
            for b in (*d.params, *d.results) if d.ghost else ():
                if b.ghost:
                    self.report("ghost", f"all of `{d.name}` is ghost already", b.span, "remove this `ghost`")
            self.program.routines[d.name] = replace(d, params=self._formals(d.params), results=self._formals(d.results))

    def constant_type(self, constant: t.Function) -> Type:
        [result] = constant.results
        if result.type != UNTYPED:
            return result.type
        if constant.body is None or constant.name in self.inferring:
            return self.report("type", f"cannot tell the type of `{constant.name}`", constant.span, "declare it")
        inner = _Checker(self.program, constant, self.errors)
        inner.inferring = (*self.inferring, constant.name)
        type = inner.finish(inner.infer(constant.body)).type
        if inner.failed:
            return self.unknown()
        self.program.routines[constant.name] = replace(constant, results=(replace(result, type=type),))
        return type

    def routine(self, written: t.Routine) -> t.Routine:
        d = self.program.routines[written.name]
        for param in d.params:
            self.declare(param, param.type, "it is a parameter")
        requires, decreases = self.clauses(d.requires), tuple(map(self.infer, d.decreases))
        if isinstance(d, t.Function):
            type = self.constant_type(d)
            with self.scope():
                result = self.declare(replace(d.results[0], name=d.results[0].name or self.names.fresh("result")), type)
                ensures = self.clauses(d.ensures)
            d = replace(d, results=(result,), body=self.optional(d.body, type))
        elif isinstance(d, t.Method):
            self.results = tuple(self.declare(result, result.type) for result in d.results)
            ensures = self.clauses(d.ensures)
            d = replace(d, body=d.body and self.block(d.body))
        d = self.finish(replace(d, requires=requires, ensures=ensures, decreases=decreases))
        if self.failed:
            return d
        try:
            d = desugar(self.program, d, self.names)
        except SourceError as error:
            self.errors += error.diagnostics
        enforce_limits(d, depth=2 * MAX_DEPTH, size=2 * MAX_NODES)
        return d


def empty_datatypes(program: Program) -> list[Diagnostic]:
    """Anything is true of all the values of a type that has none. A datatype needs its type arguments to have some."""
    empty = set(program.datatypes)

    def inhabited(type: Type) -> bool:
        needed = type.args if type.name == TUPLE or type.name in program.datatypes else ()
        return type.name not in empty and all(map(inhabited, type.args[-1:] if type.name in ARROWS else needed))

    def optional(type: Type) -> bool:
        return type.name not in empty and program.default(type.substitute(dict.fromkeys(generics, INT))) is not None

    generics = {p.name for d in program.datatypes.values() for p in d.type_params}
    while found := {
        name
        for name in empty
        for c in program.datatypes[name].constructors
        if all(inhabited(f.type) or optional(f.type) for f in c.fields)
    }:
        empty -= found
    help = "add a constructor that does not contain the type itself"
    return [
        Diagnostic("no-values", f"`{d.name}` has no values", d.span, help)
        for d in program.datatypes.values()
        if d.name in empty
    ]


def paradoxical_datatypes(program: Program) -> Iterator[Diagnostic]:
    """With `datatype D = D(f: D -> bool)`, `d => !d.f(d)` is Russell's paradox. A type parameter could be `D`."""
    for datatype in program.datatypes.values():
        for field in (f for constructor in datatype.constructors for f in constructor.fields):
            taken = [arg for part in field.type.parts() if part.name in ARROWS for arg in part.args[:-1]]
            generic = any(isinstance(part, Generic) for arg in taken for part in arg.parts())
            if generic or any(program.contains(arg, datatype.name) for arg in taken):
                message = f"a function in `{datatype.name}` cannot take that type or one of its type parameters"
                yield Diagnostic("paradox", message, field.span, "pass the function beside the value, not in it")
