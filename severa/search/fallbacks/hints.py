"""What Dafny needs in order to prove a term: lemma calls, witnesses, specialised searches and lifted lambdas."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence, Set
from dataclasses import replace
from itertools import islice, product

from severa.analysis.terms import (
    TRUE,
    NameSupply,
    all_of,
    bind,
    binder_of,
    binds_variables,
    compare,
    conjuncts,
    free_names,
    number,
    reachable_routines,
    replace_terms,
    size,
    tidy_names,
    unique,
    uses,
    variables,
)
from severa.lang import tree as t
from severa.lang.loader import library_files
from severa.lang.program import callees
from severa.lang.types import BOOL, INT
from severa.lang.walk import rewrite, walk
from severa.search.fallbacks.facts import ContractReader
from severa.search.fallbacks.pruning import definedness, total_test
from severa.search.fallbacks.subgoals import range_of_variable
from severa.search.fallbacks.workspace import FallbackGoal, PlannerWorkspace

_INSTANCES_A_LEMMA = 6
_LARGEST_LEMMA_ARGUMENT = 11


def proof_hints(reader: ContractReader, goal: FallbackGoal, term: t.Expr, value: t.Expr) -> list[t.Stmt]:
    """Return ghost statements that help to prove the goal of `value`, which holds the term.

    They are calls of the spec's lemmas, of the library's on products and quotients, and of those about folds; and
    witnesses for the contract's existential quantifiers.
    """
    space = reader.space
    stated = all_of([*goal.premises, replace_terms(goal.contract, {goal.answer: value})])
    in_scope = free_names(stated).keys()
    opened = reader.unfold(stated, in_scope, reader.triggers)
    subterms = unique(n for n in walk(opened) if isinstance(n, t.Expr) and free_names(n).keys() <= in_scope)
    is_constant = not free_names(term)
    hints = list(_lemma_calls(space, stated, unique([value, *subterms]), axioms_only=is_constant))
    if not is_constant and free_names(value):
        about_value = [e for e in subterms if uses(e, free_names(value))]
        hints += _nonlinear_lemma_calls(space, [*about_value, *walk(term)], in_scope)
    for e in subterms:
        if isinstance(e, t.FunctionCall) and not is_constant and (fold := reader.folds.recognise(e.name)):
            hints.append(_provided(space.well_formed(e), t.Invoke((), fold.lemma, e.args, instance=e.instance)))
        elif isinstance(e, t.Comprehension) and e.kind == "exists" and len(e.binders) == 1 and callees(e):
            among = range_of_variable(space, e.binders[0], conjuncts(e.body))
            if among and uses(e, free_names(value)):
                # To mention the body at the first value is to offer Dafny that value as a witness.
                instance = total_test(space, space.simplify(bind(e.body, e.binders, [among.at(among.low)])))
                hints.append(t.Declare((t.Binder(space.reserve("witnessed"), BOOL),), (instance,), ghost=True))
    return hints


def _provided(condition: t.Expr, statement: t.Stmt) -> t.Stmt:
    """Return the statement, under a test of the condition unless that is `true`."""
    return statement if condition == TRUE else t.If(condition, t.Block((statement,)))


def _nonlinear_lemma_calls(space: PlannerWorkspace, nodes: Iterable[t.Node], in_scope: Set[str]) -> Iterator[t.Stmt]:
    """Call a lemma for each product or quotient of integers that is not linear."""
    for n in unique(nodes):
        if not (isinstance(n, t.Binary) and n.type.widened() == INT):
            continue
        if not free_names(n).keys() <= in_scope or not free_names(n.right):
            continue
        if n.op == "*" and free_names(n.left):
            yield _provided(space.well_formed(n), t.Invoke((), space.library_names["ProductBounds"], (n.left, n.right)))
        elif n.op == "/":
            applies = all_of([space.well_formed(n), compare(n.right, ">", number(0))])
            yield _provided(applies, t.Invoke((), space.library_names["QuotientBounds"], (n.left, n.right)))


def _lemma_calls(
    space: PlannerWorkspace, stated: t.Expr, terms: Sequence[t.Expr], *, axioms_only: bool
) -> Iterator[t.Stmt]:
    """Call, on some of these terms, the spec's lemmas that speak of the same functions as the contract."""
    topics = reachable_routines(space.program, [stated])
    for lemma in space.spec.routines.values():
        if not (isinstance(lemma, t.Method) and lemma.ghost) or lemma.results or lemma.type_params:
            continue
        # An axiom, or a lemma with no parameters, is always worth a call. Of the others, only the user's own are.
        if lemma.body and lemma.params and (axioms_only or lemma.span.source.name in library_files()):
            continue
        if not any(callees(clause) & topics for clause in lemma.ensures):
            continue
        choices = []
        for param in lemma.params:
            of_type = (e for e in terms if e.type.widened() == param.type.widened())
            choices.append([e for e in of_type if size(e) <= _LARGEST_LEMMA_ARGUMENT])
        instances = _INSTANCES_A_LEMMA if lemma.body is None or len(choices) < 2 else 1
        for args in islice(product(*choices), instances):
            demands = []
            for arg, param in zip(args, lemma.params, strict=True):
                demands += [space.well_formed(arg), space.fits(arg, param.type)]
            demands += [bind(clause.condition, lemma.params, args) for clause in lemma.requires]
            yield _provided(space.simplify(all_of(demands)), t.Invoke((), lemma.name, args))


def with_specialised_searches(space: PlannerWorkspace, term: t.Expr) -> t.Expr:
    """Replace each search by a call of a copy that has its lambdas written in.

    What the library promises of all the numbers that a search passed over is said of `fits(k)`. The contract never
    mentions that, so Dafny would not use it.
    """

    def visit(n: t.Node) -> t.Node:
        is_search = space.is_call(n, "FirstInRange", "BestInRange")
        return _specialise(space, n) if isinstance(n, t.FunctionCall) and is_search else n

    return rewrite(term, visit)


def _specialise(space: PlannerWorkspace, call: t.FunctionCall) -> t.Expr:
    """Define a copy of a search with its lambdas inlined (partial evaluation), and return the call of that.

    `FirstInRange(0, |xs|, k => xs[k] > n)` becomes `Search(0, |xs|, xs, n)`, whose `ensures` speak of `xs[k] > n`.
    """
    general = space.program.function(call.name)
    assert general.body is not None
    name = space.reserve("Search")
    # The copy takes the range, and then the variables that the lambdas capture.
    lambdas = {p.name: arg for p, arg in zip(general.params, call.args, strict=True) if isinstance(arg, t.Lambda)}
    captured = unique(v for function in lambdas.values() for v in free_names(function).values())
    own = variables((*general.params[:2], *general.results))
    *params, low, high, result = _plain_names([*captured, *own], space.spec.global_names)
    taken = {*space.spec.global_names, *(v.name for v in (*params, low, high, result))}
    renaming: dict[t.Expr, t.Expr] = dict(zip(own, (low, high, result), strict=True))
    # Each lambda's parameter gets a fresh name, so that the library's local names capture nothing that it brings in.
    bodies: dict[t.Expr, t.Lambda] = {}
    for param_name, function in lambdas.items():
        renaming[t.Name(param_name)] = placeholder = space.variable(param_name, INT)
        bodies[placeholder] = bind(function, map(binder_of, captured), params)

    def written_in(n: t.Node) -> t.Node:
        # A call of a lambda becomes its body, and the recursive call goes to the copy.
        if isinstance(n, t.Apply) and isinstance(n.target, t.Name):
            return bind(bodies[n.target].body, bodies[n.target].binders, n.args)
        if isinstance(n, t.FunctionCall) and n.name == general.name:
            return t.FunctionCall(name, (*n.args[:2], *params), type=INT)
        return n

    def adapted(e: t.Expr) -> t.Expr:
        return tidy_names(rewrite(tidy_names(replace_terms(e, renaming), taken), written_in), taken)

    copy = replace(
        general,
        name=name,
        params=tuple(map(binder_of, (low, high, *params))),
        results=(binder_of(result),),
        ensures=tuple(t.Clause(adapted(clause.condition)) for clause in general.ensures),
        decreases=tuple(map(adapted, general.decreases)),
        doc=f"`{general.name}`, for one condition.",
    )
    space.define(copy)
    # Only now can the body, which calls the copy, be made to run.
    space.define(replace(copy, body=space.compilable(adapted(general.body))))
    return t.FunctionCall(name, (*call.args[:2], *captured), type=INT)


class LambdaLifter:
    """Moves the bodies of lambdas into functions of their own. Dafny 2.3 can crash on a lambda that binds variables."""

    def __init__(self, space: PlannerWorkspace) -> None:
        self._space = space
        self._functions: dict[tuple[t.Expr, str], str] = {}

    def lifted(self, e: t.Expr) -> t.Expr:
        """Return the term as code that runs."""
        return self._space.compilable(rewrite(e, self._visit))

    def _visit(self, n: t.Node) -> t.Node:
        match n:
            case t.Lambda(body=body) | t.Comprehension("map", body=body) if binds_variables(body):
                n = replace(n, body=self._as_call(body))
        if isinstance(n, t.Comprehension) and n.range:
            n = replace(n, range=all_of(map(self._lift_condition, conjuncts(n.range))))
        return n

    def _lift_condition(self, e: t.Expr) -> t.Expr:
        # Dafny must see a membership to know that a comprehension is finite.
        is_membership = isinstance(e, t.Binary) and e.op == "in"
        return self._as_call(e) if binds_variables(e) and not is_membership else e

    def _as_call(self, body: t.Expr) -> t.Expr:
        """Return a call that equals `body`, of a function whose parameters are its free variables."""
        space = self._space
        args = tuple(free_names(body).values())
        params = _plain_names(args, space.spec.global_names)
        own_body = tidy_names(bind(body, map(binder_of, args), params), {*space.taken, *(p.name for p in params)})
        key = own_body, repr([param.type for param in params])  # terms that are equal may differ in their types
        if key not in self._functions:
            stem, kind = ("Fits", "predicate") if body.type == BOOL else ("Mend", "function")
            self._functions[key] = name = space.reserve(stem)
            is_defined = definedness(space, own_body)
            space.define(
                t.Function(
                    name,
                    tuple(map(binder_of, params)),
                    results=(t.Binder("", body.type.widened()),),
                    requires=() if is_defined == TRUE else (t.Clause(is_defined),),
                    body=space.compilable(own_body),
                    kind=kind,
                )
            )
        return t.FunctionCall(self._functions[key], args, type=body.type)


def _plain_names(names: Iterable[t.Name], taken: Iterable[str]) -> list[t.Name]:
    """Return the variables under names that are distinct and fit to print."""
    supply = NameSupply(taken)
    return [replace(old, name=supply.fresh(old.name.partition("#")[0])) for old in names]
