"""Turns written declarations into a checked `Program`: names, signatures, bodies, then ghost code."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import assert_never

from severa.lang import tree as t
from severa.lang.check_statements import StatementChecker
from severa.lang.desugar import desugar
from severa.lang.ghosts import check_ghosts
from severa.lang.parser import parse
from severa.lang.program import Program, fields_of
from severa.lang.source import Diagnostic, Source, SourceError, Span, refusal
from severa.lang.types import ARROWS, COLLECTIONS, INT, TUPLE, UNTYPED, Generic, Type
from severa.lang.walk import MAX_CORE_DEPTH, MAX_CORE_NODES, enforce_limits, walk, within_limits


def check(declarations: Sequence[t.Declaration]) -> Program:
    """Check declarations and desugar them. Raises `SourceError` with every error that the first failing phase finds."""
    program = Program(tuple(declarations))
    for phase in (_check_signatures, _check_bodies, _check_ghost_code):
        errors: list[Diagnostic] = []
        phase(program, errors)
        if errors:
            raise SourceError(errors)
    return program


def _check_signatures(program: Program, errors: list[Diagnostic]) -> None:
    """Fill the program's tables, and resolve the types of all fields, parameters and results."""
    _enter_names(program, errors)
    for name, datatype in program.datatypes.items():
        with within_limits(datatype):
            program.datatypes[name] = _Checker(program, datatype, errors).datatype(datatype)
    signatures: list[t.Synonym | t.Routine] = [*program.synonyms.values(), *program.routines.values()]
    for declaration in signatures:
        with within_limits(declaration):
            _Checker(program, declaration, errors).signature(declaration)
    if not errors:
        errors += _empty_datatypes(program)
        errors += _paradoxical_datatypes(program)


def _check_bodies(program: Program, errors: list[Diagnostic]) -> None:
    """Replace each routine by its core form. Calls see only signatures, so the table changes only at the end."""
    checked: dict[str, t.Routine] = {}
    for written in program.written:
        if isinstance(written, t.Routine):
            with within_limits(written):
                checked[written.name] = _Checker(program, written, errors).routine(written.name)
    program.routines.update(checked)


def _check_ghost_code(program: Program, errors: list[Diagnostic]) -> None:
    """Refuse what the runtime could not do as the proof has it."""
    for name, routine in list(program.routines.items()):
        errors += _function_values(program, routine)
        with within_limits(routine):
            program.routines[name] = check_ghosts(program, routine, errors)


def check_expression(program: Program, text: str, variables: Mapping[str, Type], wanted: Type = UNTYPED) -> t.Expr:
    """The core form of one expression over these variables. It may use ghost functions."""
    # The parser reads only declarations, so the text is made the value of a constant.
    source = Source("<expression>", f"const e :=\n{text}")
    match parse(source):
        case [t.Function(body=t.Expr() as written)]:
            pass
        case _:
            raise refusal("syntax", "expected one expression", Span(source, 0, len(source.text)), "remove the rest")
    errors: list[Diagnostic] = []
    # The lambda only shows the checker which names are taken.
    with_variables = t.Lambda(tuple(map(t.Binder, variables)), requires=None, body=written)
    checker = _Checker(program, with_variables, errors)
    for name, type in variables.items():
        checker.declare(t.Binder(name), type)
    if wanted == UNTYPED:
        wanted = checker.unknown()
    typed = checker.finish(checker.expect(written, wanted))
    if errors:
        raise SourceError(errors)
    return desugar(program, typed, checker.names)


def _duplicates(nodes: Sequence[t.Declaration | t.Constructor | t.Binder | t.TypeParameter]) -> Iterator[Diagnostic]:
    """Errors for the names among these that are declared twice, or that start with `_`."""
    first: dict[str, t.Node] = {}
    for node in nodes:
        if node.name.startswith("_"):
            help = "rename it; `{:json}` keeps its JSON name"
            yield Diagnostic("name", "a name cannot start with `_`", node.span, help)
        if node.name and first.setdefault(node.name, node) is not node:
            earlier = ((first[node.name].span, "first declared here"),)
            yield Diagnostic("duplicate", f"`{node.name}` is declared twice", node.span, "rename one", earlier)


def _enter_names(program: Program, errors: list[Diagnostic]) -> None:
    """Put each declaration into the program's table for its kind, and refuse names that clash."""
    for d in map(t.concrete, program.written):
        match d:
            case t.Datatype():
                program.datatypes[d.name] = d
                errors += _duplicates(d.constructors)
            case t.Synonym():
                program.synonyms[d.name] = d
            case t.Function() | t.Method():
                program.routines[d.name] = d
            case t.Include():
                pass  # It declares nothing. The loader puts the file's declarations in its place.
            case _:
                assert_never(d)
    # Routines and types have a name space each.
    errors += _duplicates([d for d in program.written if isinstance(d, t.Routine)])
    errors += _duplicates([d for d in program.written if not isinstance(d, t.Routine)])
    for declaration in program.written:
        errors += _duplicates(declaration.type_params)
        for param in declaration.type_params:
            if param.name in program.datatypes or param.name in program.synonyms:
                message = f"`{param.name}` is already a type"
                errors.append(Diagnostic("duplicate", message, param.span, "rename the parameter"))


def _function_values(program: Program, routine: t.Routine) -> Iterator[Diagnostic]:
    """Errors for what would compare functions. Python cannot tell whether two are equal."""
    for node in walk(routine):
        compared: Sequence[Type] = ()
        if isinstance(node, t.Binary) and node.op in ("==", "!=", "in", "!in", "<", "<="):
            compared = [node.left.type]
        elif isinstance(node, t.FunctionCall | t.Invoke):
            compared = node.instance
        elif isinstance(node, t.Expr) and (node.type.name in COLLECTIONS or _is_generic_value(program, node)):
            compared = node.type.args
        if any(program.contains(type, *ARROWS) for type in compared):
            message = "a function cannot be compared, put in a collection, or used as a type argument"
            yield Diagnostic("function-equality", message, node.span, "use a datatype that names the cases")


def _is_generic_value(program: Program, e: t.Expr) -> bool:
    """Whether this is a function with type parameters that is passed as a value."""
    return isinstance(e, t.FunctionValue) and bool(program.routines[e.name].type_params)


class _Checker(StatementChecker):
    """Checks one declaration."""

    inferring: tuple[str, ...] = ()
    """The constants whose types wait for this one's. Meeting one of them again is a cycle."""

    def _formals(self, binders: Sequence[t.Binder]) -> tuple[t.Binder, ...]:
        """Parameters, results or fields, with their types resolved."""
        for binder in binders:
            if binder.default:
                help = "pass the value each time"
                self.report("unsupported", "default values are not supported", binder.default.span, help)
        resolved = []
        for binder in binders:
            if binder.type != UNTYPED:  # The result of a `const` may have no type yet.
                binder = replace(binder, type=self.resolve(binder.type))
            resolved.append(binder)
        return tuple(resolved)

    def datatype(self, datatype: t.Datatype) -> t.Datatype:
        """The datatype with its fields named and their types resolved."""
        constructors = []
        types: dict[str, Type] = {}  # Constructors may share a field, if they give it the same type.
        for constructor in datatype.constructors:
            self.errors += _duplicates(constructor.fields)
            fields = []
            for i, field in enumerate(constructor.fields):
                fields.append(replace(field, name=field.name or self.names.fresh(f"field{i}")))
            constructors.append(replace(constructor, fields=self._formals(fields)))
            for field in constructors[-1].fields:
                if field.ghost:
                    self.report("unsupported", "ghost fields are not supported", field.span, "remove `ghost`")
                if field.name.endswith("?"):
                    self.report("name", "a field's name cannot end in `?`", field.span, "rename it")
                if types.setdefault(field.name, field.type) != field.type and not self.failed:
                    message = f"`{field.name}` has another type in an earlier constructor"
                    self.report("type", message, field.span, "rename one")
        return replace(datatype, constructors=tuple(constructors))

    def signature(self, declaration: t.Synonym | t.Routine) -> None:
        """Resolve the types of a routine's signature in the program's table, or check what a synonym stands for."""
        name = declaration.name
        if isinstance(declaration, t.Synonym):
            generics = tuple(Generic(param.name) for param in declaration.type_params)
            self.resolve(Type(name, generics, declaration.span))
            return

        formals = [*declaration.params, *declaration.results]
        self.errors += _duplicates(formals)
        for binder in formals:
            if declaration.ghost and binder.ghost:
                self.report("ghost", f"all of `{name}` is ghost already", binder.span, "remove this `ghost`")
        params = self._formals(declaration.params)
        results = self._formals(declaration.results)
        self.program.routines[name] = replace(declaration, params=params, results=results)

    def constant_type(self, constant: t.Function) -> Type:
        """A function's or a constant's result type. One that is not written is inferred, and kept in the table."""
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

    def routine(self, name: str) -> t.Routine:
        """The core form of a routine whose signature has been checked."""
        routine = t.concrete(self.program.routines[name])
        for param in routine.params:
            self.declare(param, param.type, fixed="it is a parameter")
        requires = self.clauses(routine.requires)
        decreases = self.infer_all(routine.decreases)
        match routine:
            case t.Function():
                type = self.constant_type(routine)
                [result] = routine.results
                with self.scope():  # Only its `ensures` can name a function's result.
                    named = replace(result, name=result.name or self.names.fresh("result"))
                    result = self.declare(named, type)
                    ensures = self.clauses(routine.ensures)
                routine = replace(routine, results=(result,), body=self.optional(routine.body, type))
            case t.Method():
                self.results = tuple(self.declare(result, result.type) for result in routine.results)
                ensures = self.clauses(routine.ensures)
                routine = replace(routine, body=routine.body and self.block(routine.body))
            case _:
                assert_never(routine)
        routine = self.finish(replace(routine, requires=requires, ensures=ensures, decreases=decreases))
        if self.failed:
            return routine
        try:
            routine = desugar(self.program, routine, self.names)
        except SourceError as error:
            self.errors += error.diagnostics
        enforce_limits(routine, depth=MAX_CORE_DEPTH, size=MAX_CORE_NODES)
        return routine


def _empty_datatypes(program: Program) -> Iterator[Diagnostic]:
    """Rule 8: errors for datatypes with no values. Anything is true of all the values of such a type.

    All start as empty, and one is struck off when a constructor of it needs only types that are known to have values.
    """
    empty = set(program.datatypes)
    generics_as_int = {p.name: INT for d in program.datatypes.values() for p in d.type_params}

    def inhabited(type: Type) -> bool:
        if type.name in empty:
            return False
        if type.name in ARROWS:
            return inhabited(type.args[-1])
        # A datatype is taken to need values of its type arguments. A collection can be empty.
        if type.name == TUPLE or type.name in program.datatypes:
            return all(map(inhabited, type.args))
        return True

    def has_default(type: Type) -> bool:
        """Whether it can do without its type arguments, as an option can."""
        return type.name not in empty and program.default(type.substitute(generics_as_int)) is not None

    def can_be_made(name: str) -> bool:
        for constructor in program.datatypes[name].constructors:
            if all(inhabited(field.type) or has_default(field.type) for field in constructor.fields):
                return True
        return False

    # Iterate to a fixed point.
    while found := set(filter(can_be_made, empty)):
        empty -= found
    for name, datatype in program.datatypes.items():
        if name in empty:
            help = "add a constructor that does not contain the type itself"
            yield Diagnostic("no-values", f"`{name}` has no values", datatype.span, help)


def _paradoxical_datatypes(program: Program) -> Iterator[Diagnostic]:
    """Rule 8: errors for datatypes that hold a function which takes the datatype.

    With `datatype D = D(f: D -> bool)`, `d => !d.f(d)` is Russell's paradox. A type parameter could be `D`.
    """
    for datatype in program.datatypes.values():
        for field in fields_of(datatype):
            functions = [part for part in field.type.parts() if part.name in ARROWS]
            params = [param for function in functions for param in function.args[:-1]]
            if any(param.has_generic() or program.contains(param, datatype.name) for param in params):
                message = f"a function in `{datatype.name}` cannot take that type or one of its type parameters"
                yield Diagnostic("paradox", message, field.span, "pass the function beside the value, not in it")
