"""Works out what each parameter of a spec's own loss function stands for: by its name, else by position and type.

For the agent `Stock(day) returns (y)`, the loss `Regret(y, expected, price)` gets the agent's output, the example's
`y`, and the data's column `price`. docs/reference/data.md lists the rules.
"""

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

ArgumentRole = Literal["input", "predicted", "expected", "column"]
_ROLE_WORDS: dict[ArgumentRole, re.Pattern[str]] = {
    "predicted": re.compile("pred(icted|iction)?|guess(ed)?|got|output|estimated?|proposed|.?hat"),
    "expected": re.compile("expected|want(ed)?|target|truth|true|label|gold|reference|correct|observed|measured"),
}
# The usual orders of parameters whose names say nothing.
_LAYOUTS: tuple[tuple[ArgumentRole, ...], ...] = (
    ("predicted", "expected"),
    ("input", "predicted", "expected"),
    ("input", "predicted"),
    ("predicted",),
)


@dataclass(frozen=True)
class LossArgument:
    """What one parameter of a loss function is given.

    `source` names the agent's parameter or result, or for a `column`, the column.
    """

    role: ArgumentRole
    source: str


@dataclass(frozen=True)
class LossSignature:
    """A spec's own loss function, and how to call it.

    `arguments` has an entry for each parameter of `function`, in order.

    If the data has one of `own_columns`, that comes before whatever the parameter of its name was taken for.
    """

    function: t.Function
    arguments: dict[str, LossArgument]
    own_columns: dict[str, Type]

    def needs(self, present: Container[str]) -> list[str]:
        """Return the columns that it reads beside the agent's inputs, from a file that has those `present`."""
        needed = []
        for name, argument in self.arguments.items():
            has_own_column = name in self.own_columns and name in present
            if argument.role in ("expected", "column") and not has_own_column:
                needed.append(argument.source)
        return needed


def agent_of(program: Program) -> t.Method:
    """Return the program's `{:agent}` method, which it must have."""
    assert program.agent is not None, "only a program with an agent has a task"
    return program.agent


def loss_signature(program: Program) -> LossSignature | None:
    """Match the spec's own loss function to the agent, or return None if the loss is a built-in one.

    Raises `SourceError` if the function cannot serve.
    """
    agent = agent_of(program)
    name = agent.setting("loss")
    if name is None or name in BUILT_IN:
        return None
    function = program.routines.get(name)
    if not isinstance(function, t.Function):
        names = [routine.name for routine in program.routines.values() if isinstance(routine, t.Function)]
        help = suggestion(name, [*BUILT_IN, *names], "name `nmse`, `mse`, `exact` or a function of the spec")
        span = next(attribute.span for attribute in agent.attributes if attribute.name == "loss")
        raise refusal("loss", f"there is no loss or function called `{name}`", span, help)
    if function.type_params or function.results[0].type.name not in ("real", "int", "nat", "bool"):
        help = "return a number (lower is better) or a `bool` (true is right), and use no type parameters"
        raise refusal("loss", f"`{name}` cannot be a loss", function.span, help)
    for reached in (name, *sorted(program.reached(name))):
        used = program.routines[reached]
        if isinstance(used, t.Function) and used.body is None and not used.has("extern"):
            message = f"`{used.name}` has no body, so the loss cannot be computed"
            raise refusal("loss", message, used.span, "give it one")
    return _match(agent, function)


def _match(agent: t.Method, function: t.Function) -> LossSignature:
    """Give each parameter of the loss function its argument, or refuse the function."""
    found = _by_name(agent, function.params)
    found |= _by_position(agent, function.params, found)
    if not any(argument.role == "predicted" for argument in found.values()):
        results = ", ".join(f"{result.name}: {result.type}" for result in agent.results)
        raise refusal("loss", f"`{function.name}` takes no result of the agent", function.span, f"give it `{results}`")
    agent_types = {binder.name: binder.type for binder in (*agent.params, *agent.results)}
    for param in function.params:
        if param.name in agent_types and param.name not in found:
            message = f"`{param.name}` is a `{agent_types[param.name]}` in the agent"
            raise refusal("loss", message, param.span, "give it that type, or another name")
    # Whatever is left over is a column of the data.
    arguments = {param.name: found.get(param.name, LossArgument("column", param.name)) for param in function.params}
    own_columns = {
        param.name: param.type
        for param in function.params
        if param.name not in agent_types and arguments[param.name].role != "predicted"
    }
    return LossSignature(function, arguments, own_columns)


def _by_name(agent: t.Method, params: Sequence[t.Binder]) -> dict[str, LossArgument]:
    """Match the parameters whose names tell what they are."""
    inputs = {binder.name: binder for binder in agent.params}
    results = {binder.name: binder for binder in agent.results}
    found: dict[str, LossArgument] = {}

    # First, those named after an input.
    for param in params:
        if param.name in inputs and _fits(param, inputs[param.name]):
            found[param.name] = LossArgument("input", param.name)

    # Then those with a word for their role, such as `predictedLow` or `y_true`.
    for param in params:
        words = [word.lower() for word in re.findall("[A-Z]?[a-z]+|[A-Z]+", param.name)]
        roles = [role for role, pattern in _ROLE_WORDS.items() if any(map(pattern.fullmatch, words))]
        if len(roles) != 1 or param.name in found or param.name in results:
            continue
        [role] = roles
        free = [
            name
            for name, result in results.items()
            if _fits(param, result) and LossArgument(role, name) not in found.values()
        ]
        if free:
            mentioned = [name for name in free if _mentions(param.name, words, name)]
            found[param.name] = LossArgument(role, max(mentioned, key=len, default=free[0]))

    # Last, those named after a result. In `Loss(p, y)`, `y` is the column of that name; in `Loss(y, best)` and
    # `Loss(y)` it is the prediction.
    for position, param in enumerate(params):
        if param.name not in results or not _fits(param, results[param.name]):
            continue
        predicted = LossArgument("predicted", param.name)
        expected = LossArgument("expected", param.name)
        rivals = [
            index
            for index, other in enumerate(params)
            if other.type == param.type and other.name not in found and other.name not in results
        ]
        follows_rivals = bool(rivals) and rivals[-1] < position
        is_expected = predicted in found.values() or (follows_rivals and expected not in found.values())
        found[param.name] = expected if is_expected else predicted
    return found


def _mentions(name: str, words: Sequence[str], result: str) -> bool:
    """Whether `name` is made from a result's, as `expectedLow` and `y2_true` are."""
    return result.lower() in words or name.lower().startswith(result.lower()) or name.lower().endswith(result.lower())


def _by_position(
    agent: t.Method, params: Sequence[t.Binder], named: dict[str, LossArgument]
) -> dict[str, LossArgument]:
    """Lay the other parameters over the layout that takes the most of them, and of several such the first."""
    unmatched = [param for param in params if param.name not in named]
    best: dict[str, LossArgument] = {}
    for layout in _LAYOUTS:
        laid = _lay_over(layout, agent, unmatched, taken=named.values())
        if len(laid) <= len(best):
            continue
        # Inputs come before the prediction in every layout, so the named parameters must leave them there.
        matched = named | laid
        roles = [matched[param.name].role for param in params if param.name in matched]
        input_follows_prediction = "predicted" in roles and "input" in roles[roles.index("predicted") :]
        if not ("input" in layout and input_follows_prediction):
            best = laid
    return best


def _lay_over(
    layout: Sequence[ArgumentRole], agent: t.Method, params: Sequence[t.Binder], taken: Container[LossArgument]
) -> dict[str, LossArgument]:
    """Give the first parameters the layout's arguments that are not `taken`. Empty unless each of those finds one."""
    laid = {}
    remaining = iter(params)
    for role in layout:
        binders = agent.params if role == "input" else agent.results
        for binder in binders:
            argument = LossArgument(role, binder.name)
            if argument in taken:
                continue
            param = next(remaining, None)
            if param is None or not _fits(param, binder):
                return {}
            laid[param.name] = argument
    return laid


def _fits(param: t.Binder, binder: t.Binder) -> bool:
    """Whether a loss's parameter can take a value of the agent's. A `nat` and an `int` may stand for each other."""
    return _nat_as_int(param.type) == _nat_as_int(binder.type)


def _nat_as_int(type: Type) -> Type:
    return INT if type == NAT else Type(type.name, tuple(map(_nat_as_int, type.args)))
