"""The spec together with everything that a candidate might add to it, under names that cannot clash."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache

from severa.lang import tree as t
from severa.lang.bounds import stocks
from severa.lang.checker import check
from severa.lang.loader import general_files, load_text
from severa.lang.program import Program, callees, instantiation
from severa.lang.source import Source
from severa.lang.types import INT, STRING, Generic, Type
from severa.lang.walk import map_children, rewrite, variable, walk
from severa.search.fallbacks.simplify import simplify
from severa.search.fallbacks.terms import (
    bind,
    compare,
    constant,
    for_all,
    free,
    is_empty,
    keys,
    listed,
    number,
    seq_of,
    unused_name,
)

_KEEP_EMPTY = ("Filter", "Dedupe", "SortBy", "Truncate", "TruncateToFit", "Redact", "CapSum", "Rescale", "TopUp")
_BOUNDS = {"AtLeast": max, "AtMost": min}


@cache
def _library() -> tuple[t.Declaration, ...]:
    includes = "".join(f'include "{name}"\n' for name in general_files() if name.startswith("fallbacks/"))
    return load_text(Source("<library>", includes))


class Workspace:
    """Library routines are copied into a candidate, not included: Dafny then proves only those that it uses."""

    def __init__(self, spec: Program) -> None:
        assert spec.agent is not None
        self.spec, self.agent = spec, spec.agent
        self.taken = {*spec.global_names, *(b.name for b in (*self.agent.params, *self.agent.results))}
        self.names: dict[str, str] = {}
        self.added: dict[str, t.Declaration] = {}
        self.listings: dict[t.Expr, t.Name] = {}
        """Sets that a fallback lists before it starts, each with the variable that holds the list."""
        self._twins: dict[str, str | None] = {}
        self._adopt_library()
        self.program = check([*spec.written, *self.added.values()])

    def _adopt_library(self) -> None:
        generics = {p.name: unused_name(p.name, self.taken) for d in _library() for p in d.type_params}

        def retyped(type: Type) -> Type:
            return replace(type, name=generics.get(type.name, type.name), args=tuple(map(retyped, type.args)))

        def renamed(n: t.Node) -> t.Node:
            if isinstance(n, t.TypeParameter):
                return replace(n, name=generics[n.name])
            if isinstance(n, t.Binder):
                return replace(n, type=retyped(n.type))
            return replace(n, name=self.names.get(n.name, n.name)) if isinstance(n, t.Name | t.Routine) else n

        for d in _library():
            self.names[d.name] = self.reserve(f"Library{d.name}" if d.name in self.taken else d.name)
        for d in _library():
            # The spec may have included this very routine.
            if d in self.spec.written and all(
                self.names.get(n.name, n.name) == n.name for n in walk(d) if isinstance(n, t.Name) and n.name != d.name
            ):
                self.names[d.name] = d.name
        self.added = {
            self.names[d.name]: rewrite(d, renamed) for d in _library() if self.names[d.name] not in self.spec.routines
        }

    def reserve(self, stem: str) -> str:
        """A name for a declaration or a variable of the agent that nothing else has."""
        name = unused_name(stem, self.taken)
        self.taken.add(name)
        return name

    def variable(self, stem: str, type: Type) -> t.Name:
        """A variable of the planner's own. The `#` keeps it apart from the spec's until the candidate is written."""
        return t.Name(self.reserve(f"{stem.partition('#')[0]}#"), type=type)

    def define(self, routine: t.Routine) -> None:
        """Add a routine that is already in core form."""
        self.added[routine.name] = self.program.routines[routine.name] = routine
        self.program.calls[routine.name] = callees(routine)

    def call(self, name: str, *args: t.Expr) -> t.Expr:
        """A call of a library function, or of its twin for reals if that is what the first argument holds."""
        if name in _KEEP_EMPTY and is_empty(args[0]):
            return args[0]
        if name in _BOUNDS and None not in (values := [constant(arg) for arg in args]):
            return number(_BOUNDS[name](value for value in values if value is not None), args[0].type)
        if args[0].type.mentions("real") and f"{name}Real" in self.names:
            name += "Real"
        return self.apply(self.names[name], args)

    def apply(self, name: str, args: Sequence[t.Expr]) -> t.Expr:
        function, found = self.program.function(name), dict[str, Type]()
        for param, arg in zip(function.params, args, strict=True):
            _unify(param.type, arg.type.widened(), found)
        instance = tuple(found.get(p.name, INT) for p in function.type_params)
        # Dafny could infer `nat` for a type argument, and then refuse a function that takes any `int`.
        explicit = instance if any(part.mentions("int") for part in instance) else ()
        return t.Call(
            name,
            tuple(args),
            explicit,
            instance,
            function.kind == "const",
            type=function.results[0].type.substitute(found),
        )

    def is_call(self, e: t.Node, name: str) -> bool:
        return isinstance(e, t.Call) and e.name in (self.names[name], self.names.get(f"{name}Real"))

    def simplify(self, e: t.Expr) -> t.Expr:
        return simplify(self.program, e)

    def instantiate(self, call: t.Call, part: t.Expr) -> t.Expr:
        """The body or a clause of the called function, for the call's arguments."""
        function = self.program.function(call.name)
        types = instantiation(function, call.instance)

        def typed(n: t.Node) -> t.Node:
            if isinstance(n, t.Call):
                n = replace(n, instance=tuple(arg.substitute(types) for arg in n.instance), type_args=())
            return replace(n, type=n.type.substitute(types)) if isinstance(n, t.Expr | t.Binder) else n

        return self.simplify(bind(rewrite(part, typed) if types else part, function.params, call.args))

    def default(self, type: Type) -> t.Expr:
        value = self.program.default(type)
        assert value is not None, "admission lets only data cross an agent's boundary"
        return value

    def listing(self, collection: t.Expr) -> t.Expr | None:
        """The members of a collection as a sequence, where code can list them."""
        item = collection.type.args[0].widened()
        if collection.type.name == "seq":
            return collection
        while (
            isinstance(collection, t.Call)
            and collection.constant
            and (body := self.program.function(collection.name).body)
        ):
            collection = body
        if isinstance(collection, t.Display):
            return listed(seq_of(item), *collection.items[:: 1 + (collection.kind == "map")])
        constructors = self.program.constructors(item)
        if constructors and not any(c.fields for c in constructors.values()):
            return listed(seq_of(item), *(self.program.construct(item, name, ()) for name in constructors))
        known = free(collection).keys() <= {b.name for b in self.agent.params}
        if item not in (INT, STRING) or not known or collection.type.name == "multiset" or not self.can_run(collection):
            return None
        collection = keys(collection) if collection.type.name == "map" else collection
        if collection not in self.listings:
            self.listings[collection] = t.Name(self.reserve("listed"), type=seq_of(item))
        return self.listings[collection]

    def is_library(self, name: str) -> bool:
        return name not in self.spec.routines and name in self.names.values()

    def is_recursive(self, name: str) -> bool:
        return name in self.program.reached(name)

    def can_run(self, e: t.Expr) -> bool:
        """Whether `running` can turn this into something that compiled code may hold."""
        return all(self._can_run(n) for n in walk(self.simplify(e)))

    def _can_run(self, n: t.Node) -> bool:
        match n:
            case t.Call(name) | t.FunctionValue(name):
                return self._twin(name) is not None
            case t.Comprehension():
                return stocks(self.program, n) is not None
            case t.LetSuchThat() | t.Field(_, "requires"):
                return False
        return True

    def running(self, e: t.Expr) -> t.Expr:
        """The same expression with each ghost function replaced by a compiled one that is proved equal to it."""

        def visit(n: t.Node) -> t.Node:
            if isinstance(n, t.Hinted):
                return replace(n, body=self.running(n.body))
            new = map_children(n, visit)
            if isinstance(new, t.Call | t.FunctionValue):
                return replace(new, name=self._twin(new.name) or new.name)
            if isinstance(n, t.Comprehension) and isinstance(new, t.Comprehension) and not n.range and new != n:
                # Dafny instantiates a quantifier only where it sees its calls, so it must see both kinds together.
                same = for_all(n.binders, compare(new.body, "<==>", n.body))
                return t.Hinted(t.Assert(same), new, type=new.type)
            return new

        is_bounded = all(stocks(self.program, n) is not None for n in walk(e) if isinstance(n, t.Comprehension))
        result = visit(e if is_bounded else self.simplify(e))
        assert isinstance(result, t.Expr)
        return result

    def _twin(self, name: str) -> str | None:
        function = self.program.function(name)
        if not function.ghost:
            return name
        if name not in self._twins:
            self._twins[name] = twin = self.reserve(f"{'Test' if function.kind == 'predicate' else 'Compute'}{name}")
            if function.body is None or not self.can_run(function.body):
                self._twins[name] = None
                return None
            params = tuple(map(variable, function.params))
            generics = tuple(Generic(p.name) for p in function.type_params)
            original = t.Call(name, params, instance=generics, type=function.results[0].type)
            same = (
                () if function.kind == "const" else (t.Clause(compare(replace(original, name=twin), "==", original)),)
            )
            self.define(
                replace(
                    function,
                    name=twin,
                    ghost=False,
                    body=self.running(function.body),
                    ensures=same,
                    results=(replace(function.results[0], name=""),),
                    type_params=tuple(
                        replace(p, traits=tuple({"==": 0, **dict.fromkeys(p.traits)})) for p in function.type_params
                    ),
                    attributes=(),
                    doc=f"`{name}`, for code that runs.",
                )
            )
        return self._twins[name]

    def needed(self, nodes: Iterable[t.Node]) -> list[t.Declaration]:
        """The added routines that these nodes reach."""
        found: set[str] = set()
        stack = [name for node in nodes for name in callees(node)]
        while stack:
            if (name := stack.pop()) not in found:
                found.add(name)
                stack += self.program.calls.get(name, ())
        return [d for name, d in self.added.items() if name in found]


def _unify(pattern: Type, actual: Type, found: dict[str, Type]) -> None:
    if isinstance(pattern, Generic):
        found.setdefault(pattern.name, actual)
    for inner, given in zip(pattern.args, actual.args, strict=False):
        _unify(inner, given, found)
