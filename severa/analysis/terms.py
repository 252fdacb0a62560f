"""Builders of typed core expressions (terms), with substitution, fresh names and unfolding.

Every untrusted analysis builds its terms here. The logical builders simplify as they go, and keep the order of their
operands, since in Dafny an earlier conjunct may be what makes a later one well-formed. The few builders that the
trusted core needs are in `severa.lang.walk`.
"""

from __future__ import annotations

from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from fractions import Fraction
from itertools import chain, count, islice
from typing import TypeVar, cast

from severa.lang import tree as t
from severa.lang.ghosts import erase
from severa.lang.program import Program, callees, instantiation
from severa.lang.source import NOWHERE
from severa.lang.types import BOOL, INT, NAT, REAL, STRING, TUPLE, Type
from severa.lang.walk import children, join, map_children, rename, rewrite, split, substitute, variable, walk

N = TypeVar("N", bound=t.Node)
R = TypeVar("R", bound=t.Routine)
H = TypeVar("H", bound=Hashable)

TRUE = t.Literal("bool", True, type=BOOL)
FALSE = t.Literal("bool", False, type=BOOL)
ORDERS = ("<", "<=", ">", ">=")

_OPPOSITE = {"<": ">=", "<=": ">", ">": "<=", ">=": "<", "==": "!=", "!=": "==", "in": "!in", "!in": "in"}
_UNFOLDING_BUDGET = 3_000
_serial_numbers = count()


def unique(items: Iterable[H]) -> list[H]:
    """Return the items without repeats, in the order in which each first occurs."""
    return list(dict.fromkeys(items))


# Types


def is_number(type: Type) -> bool:
    """Whether the type is `int`, `nat` or `real`."""
    return type in (INT, NAT, REAL)


def same_up_to_nat(a: Type, b: Type) -> bool:
    """Whether two types are the same but for `nat` and `int`."""
    if a.name != b.name and {a.name, b.name} != {"int", "nat"}:
        return False
    return len(a.args) == len(b.args) and all(map(same_up_to_nat, a.args, b.args))


def seq_of(element: Type) -> Type:
    """Return the type `seq<element>`."""
    return Type("seq", (element,))


def types_of(binders: Iterable[t.Binder]) -> dict[str, Type]:
    """Return each variable's type, by its name."""
    return {binder.name: binder.type for binder in binders}


def joint_type(binders: Sequence[t.Binder]) -> Type:
    """Return the type of one variable, or the tuple type of several."""
    return binders[0].type if len(binders) == 1 else Type(TUPLE, tuple(binder.type for binder in binders))


def result_type(routine: t.Routine) -> Type:
    """Return the type of a routine's results, taken as one value."""
    return joint_type(routine.results)


# Numbers and collections


def number(value: int | Fraction, type: Type = INT) -> t.Expr:
    """Build a numeric literal. A negative one is a minus sign before a literal, as the parser would give it."""
    if value < 0:
        return t.Unary("-", number(-value, type), type=type.widened())
    if type == REAL:
        return t.Literal("real", Fraction(value), type=REAL)
    return t.Literal("int", int(value), type=INT)


def numeric_value(e: t.Expr) -> Fraction | None:
    """Return the value of a numeric literal, with or without a minus sign, or None for any other term."""
    match e:
        case t.Literal("int" | "real", value):
            return Fraction(value)
        case t.Unary("-", t.Literal("int" | "real", value)):
            return -Fraction(value)
    return None


def text(value: str) -> t.Expr:
    """Build a string literal."""
    return t.Literal("string", value, type=STRING)


def display(type: Type, *items: t.Expr) -> t.Expr:
    """Build a collection or tuple of this type from its items. Literal characters become a string literal."""
    if type == STRING and all(isinstance(item, t.Literal) for item in items):
        return text("".join(str(item.value) for item in items if isinstance(item, t.Literal)))
    return t.Display(type.name, items, type=type)


def is_empty(e: t.Expr) -> bool:
    """Whether the term is an empty collection, written out."""
    return e == text("") or (isinstance(e, t.Display) and not e.items)


def components(e: t.Expr) -> list[t.Expr]:
    """Return a term for each component of a tuple."""
    if isinstance(e, t.Display):
        return list(e.items)
    return [t.Field(e, str(i), type=part) for i, part in enumerate(e.type.args)]


def construct(program: Program, type: Type, constructor: str, args: tuple[t.Expr, ...]) -> t.Expr:
    """Build a datatype value or, if the constructor is `TUPLE`, a tuple."""
    return t.Display(TUPLE, args, type=type) if constructor == TUPLE else program.construct(type, constructor, args)


def fields_of(e: t.Expr, constructor: t.Constructor) -> list[t.Field]:
    """Return a term for each field of a value that has this constructor."""
    return [t.Field(e, field.name, type=field.type) for field in constructor.fields]


def minus(e: t.Expr) -> t.Expr:
    """Build `-e`."""
    return t.Unary("-", e, type=e.type.widened())


def combine(left: t.Expr, op: str, right: t.Expr | int) -> t.Expr:
    """Build `left op right`, for arithmetic or an operation on collections."""
    type = INT if left.type == NAT else left.type
    operand = number(right, type) if isinstance(right, int) else right
    return t.Binary(op, left, operand, type=type)


def as_real(e: t.Expr) -> t.Expr:
    """Build `e as real`, unless it is a real already."""
    return e if e.type == REAL else t.Convert(e, REAL, type=REAL)


def real(value: Fraction | float) -> t.Expr:
    """Build a real literal, with any sign inside it. A float stands for its shortest decimal form."""
    return t.Literal("real", Fraction(str(value)), type=REAL)


def promoted(e: t.Expr) -> t.Expr:
    """Return a number as a real. Unlike `as_real`, this writes `2.0` for `2`."""
    return real(Fraction(e.value)) if isinstance(e, t.Literal) else as_real(e)


def arithmetic(left: t.Expr, op: str, right: t.Expr) -> t.Expr:
    """Build `left op right` as in mathematics: in the reals if either is a real, or if it divides."""
    if REAL in (left.type, right.type) or op == "/":
        return combine(promoted(left), op, promoted(right))
    return combine(left, op, right)


def opposite(e: t.Expr) -> t.Expr:
    """Build `-e`, where two minus signs cancel."""
    return e.operand if isinstance(e, t.Unary) and e.op == "-" else minus(e)


def floor(e: t.Expr) -> t.Expr:
    """Build `e.Floor`."""
    return t.Field(e, "Floor", type=INT)


def length(e: t.Expr) -> t.Expr:
    """Build `|e|`."""
    return t.Unary("|", e, type=INT)


def element(collection: t.Expr, index: t.Expr) -> t.Expr:
    """Build `collection[index]`, of a sequence or a map."""
    return t.Index(collection, index, type=collection.type.args[-1])


def keys(e: t.Expr) -> t.Expr:
    """Build `e.Keys`."""
    return t.Field(e, "Keys", type=Type("set", e.type.args[:1]))


def set_comprehension(name: t.Name, range: t.Expr, value: t.Expr | None = None) -> t.Expr:
    """Build `set name | range :: value`. The value is by default the variable itself."""
    value = value or name
    return t.Comprehension("set", (binder_of(name),), range, value, type=Type("set", (value.type,)))


def tabulate(size: t.Expr, index: t.Name, body: t.Expr) -> t.Expr:
    """Build `seq(size, index => body)`, or the sequence that this would only copy."""
    if isinstance(body, t.Index) and body.index == index and size == length(body.target):
        return body.target
    function = lambda_(index, body, requires=in_range(number(0), index, size))
    return t.Tabulate(size, function, type=seq_of(body.type))


# Logic


def conditions(clauses: Iterable[t.Clause]) -> list[t.Expr]:
    """Return the condition of each clause."""
    return [clause.condition for clause in clauses]


def compare(left: t.Expr, op: str, right: t.Expr) -> t.Expr:
    """Build `left op right`, for an operator whose result is a `bool`."""
    return t.Binary(op, left, right, type=BOOL)


def in_range(low: t.Expr, index: t.Expr, high: t.Expr) -> t.Expr:
    """Build `low <= index < high`."""
    return all_of([compare(low, "<=", index), compare(index, "<", high)])


def is_constructor(e: t.Expr, constructor: str) -> t.Expr:
    """Build the test `e.constructor?`."""
    return t.Field(e, f"{constructor}?", type=BOOL)


def conjuncts(e: t.Expr) -> list[t.Expr]:
    """Return the operands of a conjunction, however it is nested. `true` has none."""
    return [part for part in split("&&", e) if part != TRUE]


def all_of(parts: Iterable[t.Expr]) -> t.Expr:
    """Build the conjunction of the parts: flat, in order, and without `true` or repeats."""
    flat = unique(conjunct for part in parts for conjunct in conjuncts(part))
    return FALSE if FALSE in flat else join("&&", flat, NOWHERE)


def any_of(parts: Iterable[t.Expr]) -> t.Expr:
    """Build the disjunction of the parts: flat, in order, and without `false` or repeats."""
    flat = unique(disjunct for part in parts for disjunct in split("||", part) if disjunct != FALSE)
    return TRUE if TRUE in flat else join("||", flat, NOWHERE)


def implies(premise: t.Expr, claim: t.Expr) -> t.Expr:
    """Build `premise ==> claim`, or something simpler that means the same."""
    # A claim follows at once if each of its conjuncts is among the premise's.
    if premise == FALSE or set(conjuncts(claim)) <= set(conjuncts(premise)):
        return TRUE
    if claim == FALSE:
        return negated(premise)
    return claim if premise == TRUE else compare(premise, "==>", claim)


def not_(e: t.Expr) -> t.Expr:
    """Build `!e`, and leave the inside of `e` as it is. A double negation cancels."""
    match e:
        case t.Literal():
            return FALSE if e.value else TRUE
        case t.Unary("!", operand):
            return operand
    return t.Unary("!", e, type=BOOL, span=e.span)


def negated(e: t.Expr) -> t.Expr:
    """Build the negation of `e`, pushed inwards through connectives, quantifiers and comparisons."""
    match e:
        case t.Binary("&&", left, right):
            return any_of([negated(left), negated(right)])
        case t.Binary("||", left, right):
            return all_of([negated(left), negated(right)])
        case t.Binary("==>", left, right):
            return all_of([left, negated(right)])
        # On collections `<` is a partial order, so its negation is not `>=`.
        case t.Binary(op, left) if op in _OPPOSITE and (op not in ORDERS or not left.type.args):
            return replace(e, op=_OPPOSITE[op])
        case t.Comprehension("forall", _, _, body):
            return replace(e, kind="exists", body=negated(body))
        case t.Comprehension("exists", _, _, body):
            # `exists x :: p && q` becomes `forall x :: p ==> !q`, so that `p` still bounds `x`.
            *premises, last = split("&&", body)
            return replace(e, kind="forall", body=implies(all_of(premises), negated(last)))
    return not_(e)


def if_then_else(condition: t.Expr, then: t.Expr, otherwise: t.Expr) -> t.Expr:
    """Build a conditional, or the one branch that it always equals."""
    if condition == TRUE or then == otherwise:
        return then
    if condition == FALSE:
        return otherwise
    type = then.type if then.type == otherwise.type else then.type.widened()
    return t.Conditional(condition, then, otherwise, type=type)


def for_all(binders: Iterable[t.Binder], body: t.Expr) -> t.Expr:
    """Build `forall binders :: body`, over those of the variables that the body uses."""
    return _quantified("forall", binders, body)


def exists(binders: Iterable[t.Binder], body: t.Expr) -> t.Expr:
    """Build `exists binders :: body`, over those of the variables that the body uses."""
    return _quantified("exists", binders, body)


def _quantified(kind: str, binders: Iterable[t.Binder], body: t.Expr) -> t.Expr:
    free = free_names(body)
    used = tuple(binder for binder in binders if binder.name in free)
    return t.Comprehension(kind, used, None, body, type=BOOL) if used else body


# Variables and their scopes


def binder_of(name: t.Name) -> t.Binder:
    """Return the binder that declares a variable."""
    return t.Binder(name.name, name.type)


def variables(binders: Iterable[t.Binder]) -> tuple[t.Name, ...]:
    """Return the variables that these binders declare."""
    return tuple(map(variable, binders))


def bare_binders(binders: Iterable[t.Binder]) -> tuple[t.Binder, ...]:
    """Return parameters without their attributes and default values."""
    return tuple(t.Binder(binder.name, binder.type) for binder in binders)


def lambda_(parameter: t.Name, body: t.Expr, requires: t.Expr | None = None) -> t.Expr:
    """Build `parameter requires ... => body`."""
    type = Type("-->" if requires else "->", (parameter.type, body.type))
    return t.Lambda((binder_of(parameter),), requires, body, type=type)


def let(name: t.Name, value: t.Expr, body: t.Expr) -> t.Expr:
    """Build `var name := value; body`, or the body with the value put in where that reads no worse."""
    occurrences = sum(node == name for node in walk(body))
    # Under a binder the value would be computed again for each element.
    is_under_binder = any(isinstance(node, t.Lambda | t.Comprehension) and mentions(node, name) for node in walk(body))
    is_used_once = occurrences == 1 and not is_under_binder and not isinstance(value, t.Let)
    is_tiny = size(value) <= 2  # such as `x` or `|s|`
    if is_tiny or occurrences == 0 or is_used_once:
        return replace_terms(body, {name: value})
    if isinstance(value, t.Let) and not uses(body, [binder.name for binder in bound_by(value)]):
        # `var a := (var b := x; y); z` reads better as `var b := x; var a := y; z`.
        return replace(value, body=let(name, value.body, body), type=body.type)
    return t.Let((binder_of(name),), (value,), body, type=body.type)


def size(e: t.Node) -> int:
    """Count the nodes of a tree."""
    return sum(1 for _ in walk(e))


def bound_by(node: t.Node) -> tuple[t.Binder, ...]:
    """Return the variables that this very node binds."""
    if isinstance(node, t.Comprehension | t.Lambda | t.LetSuchThat | t.Forall):
        return node.binders
    if isinstance(node, t.Let):
        return tuple(pattern for pattern in node.patterns if isinstance(pattern, t.Binder))
    return ()


def binds_variables(node: t.Node) -> bool:
    """Whether any part of a term binds a variable."""
    return any(map(bound_by, walk(node)))


def free_names(node: t.Node) -> dict[str, t.Name]:
    """Return the free variables of a term, in the order of their first use.

    Unlike `lang.walk.free_variables`, this allows for shadowing, which a built term may have and a checked one may not.
    """
    if isinstance(node, t.Name):
        return {node.name: node}
    found: dict[str, t.Name] = {}
    for child in children(node):
        found |= free_names(child)
    for binder in bound_by(node):
        found.pop(binder.name, None)
    return found


def uses(e: t.Node, names: Iterable[str]) -> bool:
    """Whether any of these variables is free in the term."""
    return not free_names(e).keys().isdisjoint(names)


def mentions(e: t.Node, part: t.Expr) -> bool:
    """Whether `part` is a subterm of `e`."""
    return any(node == part for node in walk(e))


def subterms_over(names: Iterable[str], expressions: Iterable[t.Expr]) -> Iterator[t.Expr]:
    """Yield the distinct subterms that use some of these variables and no others."""
    allowed = set(names)
    nodes = chain.from_iterable(map(walk, expressions))
    for subterm in unique(node for node in nodes if isinstance(node, t.Expr)):
        used = free_names(subterm).keys()
        if used and used <= allowed:
            yield subterm


def replace_terms(node: N, values: Mapping[t.Expr, t.Expr]) -> N:
    """Replace subterms, all at once and without capture: a bound variable that is in the way is renamed."""
    if not values:
        return node
    # A binder of one of these names would capture a variable of a replacement, or make a false match of a subterm.
    involved: set[str] = set()
    for old, new in values.items():
        involved.update(free_names(old), free_names(new))
    # Hashing a node takes as long as walking it, so only nodes of a class that could match are looked up.
    classes = {type(key) for key in values}

    def visit(n: t.Node) -> t.Node:
        if type(n) in classes and isinstance(n, t.Expr) and n in values:
            return values[n]
        for binder in bound_by(n):
            if binder.name in involved:  # alpha-renaming
                taken = involved | {inner.name for inner in walk(n) if isinstance(inner, t.Name | t.Binder)}
                n = rename(n, {binder.name: unused_name(binder.name, taken)})
        return map_children(n, visit)

    return cast(N, visit(node))


def bind(node: N, params: Iterable[t.Binder], args: Iterable[t.Expr]) -> N:
    """Put arguments in place of parameters, without capture."""
    return replace_terms(node, {variable(param): arg for param, arg in zip(params, args, strict=True)})


# Fresh names. A name with a `#` is one that no source can spell; `tidy_names` makes such names fit to print.


def unused_name(stem: str, taken: Collection[str], *, numbered: bool = False) -> str:
    """Return the first of `stem`, `stem2`, `stem3`... that is not taken. If `numbered`, the first is `stem1`.

    >>> unused_name("x", {"x", "x2"}), unused_name("x", {"x"}, numbered=True)
    ('x3', 'x1')
    """
    name = f"{stem}1" if numbered else stem
    serial = 1
    while name in taken:
        serial += 1
        name = f"{stem}{serial}"
    return name


class NameSupply:
    """Hands out readable names, each of them once, and none of those that were taken at the start."""

    def __init__(self, taken: Iterable[str]) -> None:
        self.taken = set(taken)

    def fresh(self, stem: str, *, numbered: bool = False) -> str:
        name = unused_name(stem, self.taken, numbered=numbered)
        self.taken.add(name)
        return name


def fresh_name(stem: str = "") -> str:
    """Return a name that is in no program and is never returned again."""
    return f"{stem}#{next(_serial_numbers)}"


def fresh_variable(stem: str, type: Type) -> t.Name:
    """Return a variable with a `fresh_name`."""
    return t.Name(fresh_name(stem), type=type)


def renamed_apart(routine: R) -> R:
    """Return a copy of a routine whose variables occur in no other term."""
    suffix = fresh_name()

    def renamed(n: t.Node) -> t.Node:
        return replace(n, name=n.name + suffix) if isinstance(n, t.Name | t.Binder) else n

    return rewrite(routine, renamed)


def tidy_names(node: N, taken: Collection[str]) -> N:
    """Give each bound variable a plain name that hides no other, and is none of those `taken`."""

    def visit(n: t.Node, outer: dict[str, str]) -> t.Node:
        """`outer` has the new name of each variable that is in scope."""
        if isinstance(n, t.Name):
            return replace(n, name=outer.get(n.name, n.name))
        inner = dict(outer)
        for binder in bound_by(n):
            stem = binder.name.partition("#")[0]
            plain = unused_name(stem, {*taken, *inner.values()})
            inner[binder.name] = plain
            # A second entry keeps the new name in use even where the variable is shadowed.
            inner[f"#{plain}"] = plain

        def visit_child(child: t.Node) -> t.Node:
            if isinstance(child, t.Binder) and child in bound_by(n):
                return replace(child, name=inner[child.name])
            # A `var` is not in scope in its own value.
            is_let_value = isinstance(n, t.Let) and child is not n.body
            return visit(child, outer if is_let_value else inner)

        return map_children(n, visit_child)

    return cast(N, visit(node, {}))


# Calls and unfolding


def reachable_routines(program: Program, nodes: Iterable[t.Node]) -> set[str]:
    """Return the names of all the routines that these nodes call, directly or not."""
    called = {name for node in nodes for name in callees(node)}
    return called.union(*map(program.reached, called))


def uninterpreted_functions(program: Program, nodes: Iterable[t.Node]) -> set[str]:
    """Return the names of the functions with no body that these nodes depend on."""
    routines = (program.routines[name] for name in reachable_routines(program, nodes))
    return {routine.name for routine in routines if isinstance(routine, t.Function) and routine.body is None}


def is_recursive(program: Program, name: str) -> bool:
    """Whether a routine calls itself, directly or not."""
    return name in program.reached(name)


def with_types(node: N, bindings: Mapping[str, Type]) -> N:
    """Put types in place of the type parameters that they are bound to."""

    def retyped(n: t.Node) -> t.Node:
        if isinstance(n, t.FunctionCall | t.Invoke):
            n = replace(n, instance=tuple(type.substitute(bindings) for type in n.instance))
        if isinstance(n, t.Expr | t.Binder):
            n = replace(n, type=n.type.substitute(bindings))
        return n

    return rewrite(node, retyped)


def monomorphic(routine: R, types: Sequence[Type] | None = None) -> R:
    """Return a generic routine with these types, or else `int`, in place of its type parameters."""
    if not routine.type_params:
        return routine
    bindings = instantiation(routine, tuple(types or [INT] * len(routine.type_params)))
    return replace(with_types(routine, bindings), type_params=())


def definition(program: Program, name: str) -> t.Expr | None:
    """Return the body that a call of this function unfolds to. A recursive or uninterpreted function has none."""
    return None if is_recursive(program, name) else program.function(name).body


def predicate_body(program: Program, call: t.FunctionCall) -> t.Expr | None:
    """Return the `definition` of the predicate that is called, without its ghost parts; None for any other call."""
    body = definition(program, call.name) if call.type == BOOL else None
    return erase(program, body) if body else None


def inlined(program: Program, call: t.FunctionCall, body: t.Expr) -> t.Expr:
    """Unfold one call, with each parameter of the `body` bound to its argument by a `var`, so that none is copied."""
    function = renamed_apart(replace(program.function(call.name), body=body))
    assert function.body is not None
    result = function.body
    for param, arg in zip(function.params, call.args, strict=True):
        result = t.Let((param,), (arg,), result, type=call.type, span=call.span)
    return result


def unfolded(program: Program, e: t.Expr, *, budget: int = _UNFOLDING_BUDGET, with_binders: bool = True) -> t.Expr:
    """Put the definitions of functions in place of their calls, and values in place of the variables that name them.

    Unfolding can grow a term exponentially, so it stops once it has made `budget` nodes in all. Without
    `with_binders`, a function whose body has a quantifier, a comprehension or a lambda stays a call.
    """

    def is_affordable(bigger: t.Expr) -> bool:
        """Charge for a term's nodes. Counting stops just past the budget, as the term may be huge."""
        nonlocal budget
        budget -= sum(1 for _ in islice(walk(bigger), max(budget, 0) + 1))
        return budget >= 0

    def unfold_call(call: t.FunctionCall) -> t.Expr:
        written = definition(program, call.name)
        if written is None:
            return call
        if not with_binders and any(isinstance(part, t.Comprehension | t.Lambda) for part in walk(written)):
            return call
        # With its variables renamed apart, the body can capture none of the arguments'.
        function = renamed_apart(monomorphic(program.function(call.name), call.instance))
        assert function.body is not None
        arguments = {param.name: arg for param, arg in zip(function.params, call.args, strict=True)}
        result = substitute(function.body, arguments)
        return rewrite(result, unfold) if is_affordable(result) else call

    def unfold(n: t.Node) -> t.Node:
        match n:
            case t.Hinted(_, body):
                return body
            case t.Let([t.Binder(name)], [value], body):
                result = substitute(body, {name: value})
                return result if is_affordable(result) else n
            case t.FunctionCall() if budget >= 0:
                return unfold_call(n)
        return n

    return rewrite(e, unfold)
