"""The shape of a guard, and its expansion into the sampling loop that Dafny checks.

`severa.runtime.guards` is the loop that runs. The proof covers it because the loop here allows all that it can do:
the model may return anything, the check may reject anything, and the fallback may see any sample or the default.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from fractions import Fraction

from severa.lang import tree as t
from severa.lang.program import FreshNames, Program
from severa.lang.source import refusal
from severa.lang.types import BOOL, INT
from severa.lang.walk import number, relation, variable, walk, walk_all

DEFAULT_SAMPLES = 5
MAX_SAMPLES = 1_000


@dataclass(frozen=True)
class GuardParts:
    """A guard's body: what prepares the prompt, the one model call, and the fallback."""

    prepare: tuple[t.Stmt, ...]
    call: t.Invoke
    fallback: tuple[t.Stmt, ...]


def samples(guard: t.Method) -> int:
    """How many samples a guard may ask for before it falls back."""
    return int(guard.setting("samples") or DEFAULT_SAMPLES)


def threshold(guard: t.Method) -> Fraction | None:
    """The confidence below which a guard abstains, if it is marked `{:abstain}`."""
    setting = guard.setting("abstain")
    return Fraction(setting) if setting else None


def take_apart(program: Program, guard: t.Method, body: t.Block) -> GuardParts:
    """Split a guard's body, or refuse it. The runtime and the expansion agree only on bodies of this shape."""
    results = [t.Name(result.name) for result in guard.results]
    example = f"`{', '.join(target.name for target in results) or 'result'} := Model(...);`"
    calls = [node for node in walk(body) if isinstance(node, t.Invoke) and program.routines[node.name].has("model")]
    if not calls:
        help = f"add {example}, or remove `{{:guard}}`"
        raise refusal("guard", f"the guard `{guard.name}` calls no model", guard.span, help)
    call = calls[0]
    position = next((i for i, s in enumerate(body.statements) if s is call), None)
    if position is None:
        raise refusal("guard", "a guard calls its model at its top level", call.span, "branch in the guard's caller")
    prepare = body.statements[:position]
    fallback = body.statements[position + 1 :]

    if list(call.targets) != results or not results:
        raise refusal("guard", "a guard's model call must assign exactly its results", call.span, f"write {example}")
    # The runtime evaluates the call's arguments once, where the expansion does so at each turn.
    for node in walk_all([*prepare, *call.args]):
        if isinstance(node, t.Return) or (isinstance(node, t.Name) and node in results):
            message = "before its model call, a guard cannot return or touch its results"
            raise refusal("guard", message, node.span, "use local variables, and branch in the guard's caller")
    for node in walk_all(fallback):
        if isinstance(node, t.Invoke) and program.reaches_model(node.name):
            help = "call a second guard from this one's caller"
            raise refusal("guard", "a fallback cannot reach a model", node.span, help)
    if guard.name in program.reached(guard.name):
        raise refusal("guard", f"the guard `{guard.name}` is recursive", guard.span, "put the recursion in its caller")
    return GuardParts(prepare, call, fallback)


def defaults(program: Program, call: t.Invoke) -> tuple[t.Expr, ...]:
    """What the fallback sees if no reply decoded, or if the guard abstains."""
    values = [program.default(result.type) for result in program.routines[call.name].results]
    assert all(values), "admission refuses a model whose results have no default"
    return tuple(value for value in values if value)


def expand(program: Program, guard: t.Method, checker: str, names: FreshNames) -> tuple[t.Method, ...]:
    """The run-time check as a bodyless method called `checker`, and the guard with its loop written out.

    The guard's body becomes this, where the parts in brackets are only for `{:abstain}`:

        <prepare>
        [var abstains := GuardAbstains();]
        results := <defaults>;
        var tries := 0;
        while tries < <samples> {
          results := Model(...);
          var ok := Checker(params, results);
          if ok { [if !abstains] return; }
          tries := tries + 1;
        }
        [if abstains { results := <defaults>; }]
        <fallback>

    Whether a guard abstains is the result of a method that promises nothing, so the proof holds for any confidence.
    """
    assert guard.body is not None
    parts = take_apart(program, guard, guard.body)
    span = guard.span
    ok = t.Binder(names.fresh("ok"), BOOL, span=span)
    tries = t.Binder(names.fresh("tries"), INT, span=span)
    check = _check_method(guard, checker, ok)
    reset = t.Assign(parts.call.targets, defaults(program, parts.call), span=parts.call.span)

    helpers = [check]
    before_loop: list[t.Stmt] = []
    after_loop: list[t.Stmt] = []
    release = t.Block((t.Return(span=span),))
    if guard.has("abstain"):
        abstains = t.Binder(names.fresh("abstains"), BOOL, span=span)
        oracle = t.Method(names.fresh(f"{guard.name}Abstains"), params=(), results=(abstains,), span=span)
        helpers.append(oracle)
        before_loop.append(t.Declare((abstains,), span=span))
        before_loop.append(t.Invoke((variable(abstains),), oracle.name, args=(), span=span))
        confident = t.Unary("!", variable(abstains), type=BOOL, span=span)
        release = t.Block((t.If(confident, release, span=span),))
        after_loop.append(t.If(variable(abstains), t.Block((reset,)), span=span))

    limit = number(samples(guard), span)
    count = variable(tries)
    check_args = tuple(map(variable, check.params))
    incremented = t.Binary("+", count, number(1, span), type=INT)
    turn = (
        parts.call,
        t.Declare((ok,), span=span),
        t.Invoke((variable(ok),), checker, check_args, span=span),
        t.If(variable(ok), release, span=span),
        t.Assign((count,), (incremented,), span=span),
    )
    tries_left = t.Binary("-", limit, count, type=INT, span=span)
    loop = t.While(relation("<", count, limit), invariants=(), decreases=(tries_left,), body=t.Block(turn), span=span)
    first_try = t.Declare((tries,), (number(0, span),), span=span)
    statements = (*parts.prepare, *before_loop, reset, first_try, loop, *after_loop, *parts.fallback)
    return *helpers, replace(guard, body=replace(guard.body, statements=statements))


def _check_method(guard: t.Method, name: str, ok: t.Binder) -> t.Method:
    """What Dafny is told of the run-time check of a guard's `ensures`.

    It promises `ok ==>` and not `ok <==>`, because the runtime may reject a good sample when it cannot decide.
    """
    ensures = []
    for clause in guard.ensures:
        if_accepted = relation("==>", variable(ok), clause.condition, clause.span)
        ensures.append(replace(clause, condition=if_accepted))
    return t.Method(
        name,
        params=(*guard.params, *guard.results),
        results=(ok,),
        requires=guard.requires,
        ensures=tuple(ensures),
        attributes=(t.Attribute("axiom"),),
        span=guard.span,
    )
