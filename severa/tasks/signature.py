"""Works out what each parameter of a spec's own loss function stands for: by its name, else by position and type."""

from __future__ import annotations

import re
from collections.abc import Container, Sequence
from dataclasses import dataclass
from typing import Literal

from severa.lang import tree as t
from severa.lang.program import Program
from severa.lang.source import refusal, suggestion
from severa.lang.types import INT, NAT, Type

BUILT_IN = ("nmse", "mse", "exact")

Role = Literal["input", "predicted", "expected", "column"]
_WORDS: dict[Role, re.Pattern[str]] = {
    "predicted": re.compile("pred(icted|iction)?|guess(ed)?|got|output|estimated?|proposed|.?hat"),
    "expected": re.compile("expected|want(ed)?|target|truth|true|label|gold|reference|correct|observed|measured"),
}
_LAYOUTS: tuple[tuple[Role, ...], ...] = (
    ("predicted", "expected"),
    ("input", "predicted", "expected"),
    ("input", "predicted"),
    ("predicted",),
)


@dataclass(frozen=True)
class Argument:
    """`source` names the agent's parameter or result, or for a `column`, the column."""

    role: Role
    source: str


@dataclass(frozen=True)
class Signature:
    """`arguments` has an entry for each parameter of `function`, in order.

    If the data has one of `own_columns`, that comes before whatever the parameter of its name was taken for.
    """

    function: t.Function
    arguments: dict[str, Argument]
    own_columns: dict[str, Type]

    def needs(self, present: Container[str]) -> list[str]:
        """The columns that it reads beside the agent's inputs, from a file that has those `present`."""
        return [
            argument.source
            for name, argument in self.arguments.items()
            if argument.role in ("expected", "column") and not (name in self.own_columns and name in present)
        ]


def agent_of(program: Program) -> t.Method:
    assert program.agent is not None, "only a program with an agent has a task"
    return program.agent


def loss_signature(program: Program) -> Signature | None:
    """None if the agent's loss is a built-in one. Raises `SourceError` if its function cannot serve."""
    agent = agent_of(program)
    name = agent.setting("loss")
    if name is None or name in BUILT_IN:
        return None
    function = program.routines.get(name)
    if not isinstance(function, t.Function):
        names = [r.name for r in program.routines.values() if isinstance(r, t.Function)]
        help = suggestion(name, [*BUILT_IN, *names], "name `nmse`, `mse`, `exact` or a function of the spec")
        span = next(attribute.span for attribute in agent.attributes if attribute.name == "loss")
        raise refusal("loss", f"there is no loss or function called `{name}`", span, help)
    if function.type_params or function.results[0].type.name not in ("real", "int", "nat", "bool"):
        help = "return a number (lower is better) or a `bool` (true is right), and use no type parameters"
        raise refusal("loss", f"`{name}` cannot be a loss", function.span, help)
    for used in (program.routines[other] for other in (name, *sorted(program.reached(name)))):
        if isinstance(used, t.Function) and used.body is None and not used.has("extern"):
            raise refusal(
                "loss", f"`{used.name}` has no body, so the loss cannot be computed", used.span, "give it one"
            )
    return _match(agent, function)


def _match(agent: t.Method, function: t.Function) -> Signature:
    found = _by_name(agent, function.params)
    found |= _by_position(agent, function.params, found)
    if not any(argument.role == "predicted" for argument in found.values()):
        results = ", ".join(f"{result.name}: {result.type}" for result in agent.results)
        raise refusal("loss", f"`{function.name}` takes no result of the agent", function.span, f"give it `{results}`")
    taken = {binder.name: binder.type for binder in (*agent.params, *agent.results)}
    for param in function.params:
        if param.name in taken and param.name not in found:
            message = f"`{param.name}` is a `{taken[param.name]}` in the agent"
            raise refusal("loss", message, param.span, "give it that type, or another name")
    arguments = {p.name: found.get(p.name, Argument("column", p.name)) for p in function.params}
    own = {p.name: p.type for p in function.params if p.name not in taken and arguments[p.name].role != "predicted"}
    return Signature(function, arguments, own)


def _by_name(agent: t.Method, params: Sequence[t.Binder]) -> dict[str, Argument]:
    inputs, results = ({b.name: b for b in binders} for binders in (agent.params, agent.results))
    found = {p.name: Argument("input", p.name) for p in params if p.name in inputs and _fits(p, inputs[p.name])}
    for param in params:
        words = [word.lower() for word in re.findall("[A-Z]?[a-z]+|[A-Z]+", param.name)]
        roles = [role for role, pattern in _WORDS.items() if any(map(pattern.fullmatch, words))]
        if len(roles) == 1 and param.name not in found and param.name not in results:
            free = [
                r.name for r in agent.results if _fits(param, r) and Argument(roles[0], r.name) not in found.values()
            ]
            if free:
                named = max(free, key=lambda result: len(result) * _mentions(param.name, words, result))
                found[param.name] = Argument(roles[0], named)
    for position, param in enumerate(params):
        if param.name in results and _fits(param, results[param.name]):
            # In `Loss(p, y)`, `y` is the column of that name. In `Loss(y, best)` and `Loss(y)` it is the result.
            rivals = [i for i, p in enumerate(params) if p.type == param.type and p.name not in (*found, *results)]
            taken = Argument("predicted", param.name) in found.values()
            second = bool(rivals) and rivals[-1] < position and Argument("expected", param.name) not in found.values()
            found[param.name] = Argument("expected" if taken or second else "predicted", param.name)
    return found


def _mentions(name: str, words: Sequence[str], result: str) -> bool:
    """Whether `name` is made from a result's, as `expectedLow` and `y2_true` are."""
    return result.lower() in words or name.lower().startswith(result.lower()) or name.lower().endswith(result.lower())


def _by_position(agent: t.Method, params: Sequence[t.Binder], named: dict[str, Argument]) -> dict[str, Argument]:
    """Lay the other parameters over the first layout that fits, preferring one that leaves fewest over."""
    rest = [p for p in params if p.name not in named]
    best: dict[str, Argument] = {}
    for layout in _LAYOUTS:
        slots = [
            (Argument(role, binder.name), binder)
            for role in layout
            for binder in (agent.params if role == "input" else agent.results)
            if Argument(role, binder.name) not in named.values()
        ]
        pairs = list(zip(rest, slots, strict=False))
        if len(best) < len(slots) <= len(rest) and all(_fits(param, binder) for param, (_, binder) in pairs):
            laid = {param.name: argument for param, (argument, _) in pairs}
            roles = [argument.role for p in params if (argument := laid.get(p.name) or named.get(p.name))]
            late_input = "input" in layout and "predicted" in roles and "input" in roles[roles.index("predicted") :]
            best = best if late_input else laid
    return best


def _fits(param: t.Binder, binder: t.Binder) -> bool:
    return _plain(param.type) == _plain(binder.type)


def _plain(type: Type) -> Type:
    return INT if type == NAT else Type(type.name, tuple(map(_plain, type.args)))
