"""The spec together with everything that a candidate might add to it, and the goal that a fallback must meet."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import cast

from severa.analysis.simplify import simplify
from severa.analysis.terms import (
    NameSupply,
    all_of,
    bind,
    compare,
    components,
    display,
    fields_of,
    for_all,
    free_names,
    is_empty,
    joint_type,
    keys,
    number,
    numeric_value,
    replace_terms,
    seq_of,
    text,
    types_of,
    unique,
    unused_name,
    variables,
)
from severa.analysis.wellformedness import WellFormedness
from severa.lang import tree as t
from severa.lang.bounds import finite_domains
from severa.lang.checker import check
from severa.lang.loader import general_files, load_text
from severa.lang.program import Program, callees
from severa.lang.source import Source
from severa.lang.types import INT, STRING, TUPLE, Generic, Type
from severa.lang.walk import map_children, rewrite, variable, walk

NO_ANSWER = text("(no answer)")

# Calls that are evaluated as they are built: these leave an empty first argument as it is, and the clamps of constants
# are constants.
_KEEP_EMPTY = ("Filter", "Dedupe", "SortBy", "Truncate", "TruncateToFit", "Redact", "CapSum", "Rescale", "TopUp")
_CLAMPS = {"AtLeast": max, "AtMost": min}


@cache
def _library() -> tuple[t.Declaration, ...]:
    includes = "".join(f'include "{name}"\n' for name in general_files() if name.startswith("fallbacks/"))
    return load_text(Source("<library>", includes))


def written_agent(spec: Program) -> t.Method:
    """Return the agent as the user wrote it, not in core form."""
    [agent] = [d for d in spec.written if isinstance(d, t.Method) and d.has("agent")]
    return agent


def agent_with_body(spec: Program, body: Sequence[t.Stmt], *attributes: t.Attribute) -> t.Method:
    """Return the agent as a candidate declares it: with a body, and without the clauses, which come from the spec."""
    marks = (t.Attribute("agent"), *attributes)
    return replace(written_agent(spec), attributes=marks, requires=(), ensures=(), body=t.Block(tuple(body)), doc="")


class PlannerWorkspace:
    """A spec, the library of fallbacks, and the routines that the planner defines, under names that cannot clash.

    Library routines are copied into a candidate, not included: Dafny then proves only those that it uses.
    """

    def __init__(self, spec: Program) -> None:
        assert spec.agent is not None
        self.spec = spec
        self.agent = spec.agent
        self._names = NameSupply([*spec.global_names, *types_of(self.agent.params), *types_of(self.agent.results)])
        self.library_names: dict[str, str] = {}
        """What each routine of the library is called here."""
        self.listings: dict[t.Expr, t.Name] = {}
        """Sets that a fallback lists before it starts, each with the variable that holds the list."""
        self._twins: dict[str, str | None] = {}
        self._added = self._adopt_library()
        self.program = check([*spec.written, *self._added.values()])
        self._well_formedness = WellFormedness(self.program, self.variable)

    def _adopt_library(self) -> dict[str, t.Declaration]:
        """Fill `library_names`, and return the library's declarations under those names, less any that the spec has."""
        names = self.library_names
        library = _library()
        generics = {
            param.name: unused_name(param.name, self.taken) for routine in library for param in routine.type_params
        }

        def retyped(type: Type) -> Type:
            return replace(type, name=generics.get(type.name, type.name), args=tuple(map(retyped, type.args)))

        def renamed(n: t.Node) -> t.Node:
            if isinstance(n, t.TypeParameter):
                return replace(n, name=generics[n.name])
            if isinstance(n, t.Binder):
                return replace(n, type=retyped(n.type))
            if isinstance(n, t.Name | t.Routine):
                return replace(n, name=names.get(n.name, n.name))
            return n

        # A routine whose name is taken gets another: `Filter` becomes `LibraryFilter`.
        for routine in library:
            stem = f"Library{routine.name}" if routine.name in self.taken else routine.name
            names[routine.name] = self.reserve(stem)
        # But the spec may have included this very routine, with all that it calls. Then that copy is used.
        for routine in library:
            others = (n.name for n in walk(routine) if isinstance(n, t.Name) and n.name != routine.name)
            if routine in self.spec.written and all(names.get(other, other) == other for other in others):
                names[routine.name] = routine.name
        missing = [routine for routine in library if names[routine.name] not in self.spec.routines]
        return {names[routine.name]: rewrite(routine, renamed) for routine in missing}

    # Names and definitions

    @property
    def taken(self) -> set[str]:
        """Every name that is in use so far."""
        return self._names.taken

    def reserve(self, stem: str) -> str:
        """Return a name that nothing else has, for a declaration or a variable of the agent."""
        return self._names.fresh(stem)

    def variable(self, stem: str, type: Type) -> t.Name:
        """Return a new variable. A `#` keeps it apart from the spec's until the candidate is written."""
        return t.Name(self.reserve(f"{stem.partition('#')[0]}#"), type=type)

    def define(self, routine: t.Routine) -> None:
        """Add a routine that is already in core form."""
        self._added[routine.name] = self.program.routines[routine.name] = routine
        self.program.calls[routine.name] = callees(routine)

    def needed_by(self, nodes: Iterable[t.Node]) -> list[t.Declaration]:
        """Return the added routines that these nodes reach."""
        # `Program.reached` caches its answers, which `define` would make stale.
        found: set[str] = set()
        stack = [name for node in nodes for name in callees(node)]
        while stack:
            name = stack.pop()
            if name not in found:
                found.add(name)
                stack += self.program.calls.get(name, ())
        return [declaration for name, declaration in self._added.items() if name in found]

    # Calls

    def call(self, name: str, *args: t.Expr) -> t.Expr:
        """Build a call of a library function, or of its variant for reals if that is what the first argument holds."""
        if name in _KEEP_EMPTY and is_empty(args[0]):
            return args[0]
        if name in _CLAMPS:
            values = [value for value in map(numeric_value, args) if value is not None]
            if len(values) == len(args):
                return number(_CLAMPS[name](values), args[0].type)
        if args[0].type.mentions("real") and f"{name}Real" in self.library_names:
            name += "Real"
        return self.apply(self.library_names[name], args)

    def apply(self, name: str, args: Sequence[t.Expr]) -> t.Expr:
        """Build a call of any function, and infer its type arguments."""
        function = self.program.function(name)
        inferred: dict[str, Type] = {}
        for param, arg in zip(function.params, args, strict=True):
            _unify(param.type, arg.type.widened(), inferred)
        instance = tuple(inferred.get(param.name, INT) for param in function.type_params)
        # Dafny could infer `nat` for a type argument, and then refuse a function that takes any `int`.
        explicit = instance if any(type.mentions("int") for type in instance) else ()
        type = function.results[0].type.substitute(inferred)
        return t.FunctionCall(name, tuple(args), explicit, instance, constant=function.kind == "const", type=type)

    def is_call(self, e: t.Node, *names: str) -> bool:
        """Whether this is a call of one of these library functions, or of its variant for reals."""
        if not isinstance(e, t.FunctionCall):
            return False
        return any(e.name in (self.library_names[name], self.library_names.get(f"{name}Real")) for name in names)

    def is_library(self, name: str) -> bool:
        """Whether the planner brought this routine in from the library."""
        return name not in self.spec.routines and name in self.library_names.values()

    # Terms

    def simplify(self, e: t.Expr) -> t.Expr:
        """Simplify a term, with the spec's and the planner's definitions in view."""
        return simplify(self.program, e)

    def substituted(self, e: t.Expr, old: t.Expr, new: t.Expr) -> t.Expr:
        """Replace one subterm, and simplify."""
        return self.simplify(replace_terms(e, {old: new}))

    def well_formed(self, e: t.Expr) -> t.Expr:
        """Return the condition under which a term is defined."""
        return self._well_formedness.condition(e)

    def fits(self, e: t.Expr, type: Type) -> t.Expr:
        """Return the condition under which a term may be stored as a `type`."""
        return self._well_formedness.fits(e, type)

    def all_fit(self, values: Iterable[t.Expr], binders: Iterable[t.Binder]) -> t.Expr:
        """Return the condition under which each term may be stored in its variable."""
        return all_of(self.fits(value, binder.type) for value, binder in zip(values, binders, strict=True))

    def default(self, type: Type) -> t.Expr:
        """Return the type's default value, such as `0` or `[]`."""
        value = self.program.default(type)
        assert value is not None, "admission lets only data cross an agent's boundary"
        return value

    def sure_parts(self, e: t.Expr, depth: int = 2) -> Iterator[t.Expr]:
        """Yield a value, and the components and fields that it is sure to have: `order`, `order.id`, and so on."""
        yield e
        if not depth:
            return
        constructors = list(self.program.constructors(e.type).values())
        parts: Sequence[t.Expr] = ()
        if e.type.name == TUPLE:
            parts = components(e)
        elif len(constructors) == 1:
            parts = fields_of(e, constructors[0])
        for part in parts:
            yield from self.sure_parts(part, depth - 1)

    def input_parts(self, binders: Iterable[t.Binder]) -> list[t.Expr]:
        """Return the `sure_parts` of some variables."""
        return [part for binder in binders for part in self.sure_parts(variable(binder))]

    def listing(self, collection: t.Expr) -> t.Expr | None:
        """Return the members of a collection as a sequence, where code can list them. Those of a map are its keys.

        The list may hold more than the members: for a set of an enumeration, it has all the constructors.
        """
        if collection.type.name == "seq":
            return collection
        member = collection.type.args[0].widened()
        while isinstance(collection, t.FunctionCall) and collection.constant:
            value = self.program.function(collection.name).body
            if value is None:
                break
            collection = value
        if isinstance(collection, t.Display):
            # In a map's display, keys and values alternate.
            items = collection.items[::2] if collection.kind == "map" else collection.items
            return display(seq_of(member), *items)
        constructors = self.program.constructors(member)
        if constructors and not any(constructor.fields for constructor in constructors.values()):
            return display(seq_of(member), *(self.program.construct(member, name, ()) for name in constructors))
        # The library can list a set of integers or strings, once, before anything else is computed.
        is_of_inputs = free_names(collection).keys() <= types_of(self.agent.params).keys()
        is_listable = member in (INT, STRING) and collection.type.name != "multiset"
        if not (is_of_inputs and is_listable and self.can_run(collection)):
            return None
        members = keys(collection) if collection.type.name == "map" else collection
        if members not in self.listings:
            self.listings[members] = t.Name(self.reserve("listed"), type=seq_of(member))
        return self.listings[members]

    # Ghost functions in code that runs

    def can_run(self, e: t.Expr) -> bool:
        """Whether `compilable` can turn this into something that compiled code may hold."""
        return all(map(self._can_run_node, walk(self.simplify(e))))

    def _can_run_node(self, n: t.Node) -> bool:
        match n:
            case t.FunctionCall(name) | t.FunctionValue(name):
                return self._twin(name) is not None
            case t.Comprehension():
                return finite_domains(self.program, n) is not None
            case t.LetSuchThat() | t.Field(_, "requires"):
                return False
        return True

    def compilable(self, e: t.Expr) -> t.Expr:
        """Replace each ghost function in a term by a compiled twin that is proved equal to it."""

        def visit(n: t.Node) -> t.Node:
            if isinstance(n, t.Hinted):
                return replace(n, body=self.compilable(n.body))
            new = map_children(n, visit)
            if isinstance(new, t.FunctionCall | t.FunctionValue):
                return replace(new, name=self._twin(new.name) or new.name)
            if isinstance(n, t.Comprehension) and isinstance(new, t.Comprehension) and not n.range and new != n:
                # Dafny instantiates a quantifier only where it sees its calls, so it must see both kinds together.
                same = for_all(n.binders, compare(new.body, "<==>", n.body))
                return t.Hinted(t.Assert(same), new, type=new.type)
            return new

        is_finite = all(finite_domains(self.program, n) is not None for n in walk(e) if isinstance(n, t.Comprehension))
        return cast(t.Expr, visit(e if is_finite else self.simplify(e)))

    def _twin(self, name: str) -> str | None:
        """Return the name of a compiled function that equals this one, defining it if need be; or None."""
        function = self.program.function(name)
        if not function.ghost:
            return name
        if name not in self._twins:
            # The entry is made first, as the body may call the function itself.
            prefix = "Test" if function.kind == "predicate" else "Compute"
            self._twins[name] = twin = self.reserve(prefix + name)
            if function.body is not None and self.can_run(function.body):
                self._define_twin(function, twin, self.compilable(function.body))
            else:
                self._twins[name] = None
        return self._twins[name]

    def _define_twin(self, function: t.Function, twin: str, body: t.Expr) -> None:
        """Define `twin` as a compiled copy of a ghost function, with an `ensures` that the two are equal."""
        original = self_call(function)
        is_equal = t.Clause(compare(replace(original, name=twin), "==", original))
        self.define(
            replace(
                function,
                name=twin,
                ghost=False,
                body=body,
                ensures=() if function.kind == "const" else (is_equal,),
                results=(replace(function.results[0], name=""),),
                # Compiled code may compare only values of a type that is declared to have equality.
                type_params=tuple(replace(p, traits=tuple(unique(["==", *p.traits]))) for p in function.type_params),
                attributes=(),
                doc=f"`{function.name}`, for code that runs.",
            )
        )


def self_call(function: t.Function) -> t.FunctionCall:
    """Build the call of a function on its own parameters."""
    generics = tuple(Generic(param.name) for param in function.type_params)
    return t.FunctionCall(function.name, variables(function.params), instance=generics, type=function.results[0].type)


def _unify(pattern: Type, actual: Type, inferred: dict[str, Type]) -> None:
    """Bind the type parameters in `pattern` to the matching parts of `actual`. The first binding of each stands."""
    if isinstance(pattern, Generic):
        inferred.setdefault(pattern.name, actual)
    for inner, given in zip(pattern.args, actual.args, strict=False):
        _unify(inner, given, inferred)


@dataclass(frozen=True)
class FallbackGoal:
    """A contract that a fallback must meet, stated about one unknown."""

    inputs: tuple[t.Binder, ...]
    premises: tuple[t.Expr, ...]
    results: tuple[t.Binder, ...]
    clauses: tuple[t.Clause, ...]
    answer: t.Name
    """The unknown: a tuple if there are several results. It has `int` for `nat`, so that a step may go below 0."""
    contract: t.Expr
    """The clauses, and what the results' `nat`s demand, said of `answer`."""

    @classmethod
    def of(
        cls,
        space: PlannerWorkspace,
        inputs: tuple[t.Binder, ...],
        premises: tuple[t.Expr, ...],
        results: tuple[t.Binder, ...],
        clauses: tuple[t.Clause, ...],
    ) -> FallbackGoal:
        """Make the goal for these clauses, with a new unknown in place of the results."""
        answer = space.variable("mended", joint_type(results).widened())
        values = [answer] if len(results) == 1 else components(answer)
        stated = [bind(clause.condition, results, values) for clause in clauses]
        contract = space.simplify(all_of([space.all_fit(values, results), *stated]))
        return cls(inputs, premises, results, clauses, answer, contract)

    @property
    def sample(self) -> t.Expr:
        """The results as one value. In a fallback they hold the sample that was rejected."""
        values = variables(self.results)
        return values[0] if len(values) == 1 else t.Display(TUPLE, values, type=joint_type(self.results))

    def spread(self, answer: t.Expr) -> list[t.Expr]:
        """Take an answer apart into one value for each result."""
        return [answer] if len(self.results) == 1 else components(answer)
