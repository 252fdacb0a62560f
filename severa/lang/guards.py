"""The shape of a guard, and its expansion into the sampling loop that Dafny checks."""

from __future__ import annotations

from dataclasses import dataclass, replace
from fractions import Fraction

from severa.lang import tree as t
from severa.lang.program import FreshNames, Program
from severa.lang.source import refusal
from severa.lang.types import BOOL, INT
from severa.lang.walk import number, relation, variable, walk

DEFAULT_SAMPLES = 5
MAX_SAMPLES = 1_000


@dataclass(frozen=True)
class GuardParts:
    """A guard's body: what prepares the prompt, the one model call, and the fallback."""

    prepare: tuple[t.Stmt, ...]
    call: t.Invoke
    fallback: tuple[t.Stmt, ...]


def samples(guard: t.Method) -> int:
    return int(guard.setting("samples") or DEFAULT_SAMPLES)


def threshold(guard: t.Method) -> Fraction | None:
    """The confidence below which it abstains, if it is marked `{:abstain}`."""
    return Fraction(setting) if (setting := guard.setting("abstain")) else None


def take_apart(program: Program, guard: t.Method, body: t.Block) -> GuardParts:
    """Split a guard's body, or refuse it. The runtime and the expansion agree only on bodies of this shape."""
    results = [t.Name(result.name) for result in guard.results]
    example = f"`{', '.join(r.name for r in results) or 'result'} := Model(...);`"
    calls = [n for n in walk(body) if isinstance(n, t.Invoke) and program.routines[n.name].has("model")]
    if not calls:
        raise refusal(
            "guard", f"the guard `{guard.name}` calls no model", guard.span, f"add {example}, or remove `{{:guard}}`"
        )
    at = next((i for i, s in enumerate(body.statements) if s is calls[0]), None)
    if at is None:
        raise refusal(
            "guard", "a guard calls its model at its top level", calls[0].span, "branch in the guard's caller"
        )
    prepare, call, fallback = body.statements[:at], calls[0], body.statements[at + 1 :]
    if list(call.targets) != results or not results:
        raise refusal("guard", "a guard's model call must assign exactly its results", call.span, f"write {example}")
    for n in (n for part in (*prepare, *call.args) for n in walk(part)):
        if isinstance(n, t.Return) or (isinstance(n, t.Name) and n in results):
            message = "before its model call, a guard cannot return or touch its results"
            raise refusal("guard", message, n.span, "use local variables, and branch in the guard's caller")
    for n in (n for part in fallback for n in walk(part)):
        if isinstance(n, t.Invoke) and program.reaches_model(n.name):
            raise refusal(
                "guard", "a fallback cannot reach a model", n.span, "call a second guard from this one's caller"
            )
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

    The check promises `ok ==>` and not `ok <==>`, because the runtime may reject a good sample when it cannot decide.
    Whether a guard abstains is the result of a method that promises nothing, so the proof holds for any confidence.
    """
    assert guard.body is not None
    parts, span = take_apart(program, guard, guard.body), guard.span
    ok, tries = t.Binder(names.fresh("ok"), BOOL, span=span), t.Binder(names.fresh("tries"), INT, span=span)
    accepted = tuple(replace(c, condition=relation("==>", variable(ok), c.condition, c.span)) for c in guard.ensures)
    seen = (*guard.params, *guard.results)
    check = t.Method(checker, seen, (ok,), guard.requires, accepted, attributes=(t.Attribute("axiom"),), span=span)
    limit, count = number(samples(guard), span), variable(tries)
    reset = t.Assign(parts.call.targets, defaults(program, parts.call), span=parts.call.span)
    helpers, before, after, released = [check], list[t.Stmt](), list[t.Stmt](), t.Block((t.Return(span=span),))
    if guard.has("abstain"):
        unsure = t.Binder(names.fresh("abstains"), BOOL, span=span)
        helpers.append(t.Method(names.fresh(f"{guard.name}Abstains"), (), (unsure,), span=span))
        before += [t.Declare((unsure,), span=span), t.Invoke((variable(unsure),), helpers[1].name, (), span=span)]
        sure = t.Unary("!", variable(unsure), type=BOOL, span=span)
        released = t.Block((t.If(sure, released, span=span),))
        after.append(t.If(variable(unsure), t.Block((reset,)), span=span))
    turn = (
        parts.call,
        t.Declare((ok,), span=span),
        t.Invoke((variable(ok),), checker, tuple(map(variable, seen)), span=span),
        t.If(variable(ok), released, span=span),
        t.Assign((count,), (t.Binary("+", count, number(1, span), type=INT),), span=span),
    )
    statements = (
        *parts.prepare,
        *before,
        reset,
        t.Declare((tries,), (number(0, span),), span=span),
        t.While(
            relation("<", count, limit),
            (),
            (t.Binary("-", limit, count, type=INT, span=span),),
            t.Block(turn),
            span=span,
        ),
        *after,
        *parts.fallback,
    )
    return *helpers, replace(guard, body=replace(guard.body, statements=statements))
