"""Chooses a model's arguments: the agent's inputs where they fit, and its task and rules for the prompt.

For the agent `Quote(request: string, budget: int)` and the model `Llm(prompt: string, request: string)`, `request` is
passed on. `prompt` gets the agent's doc comment, its `ensures` as a list of rules, and a line that gives `budget`.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import reduce

from severa.analysis.terms import (
    as_real,
    combine,
    compare,
    components,
    display,
    element,
    fields_of,
    if_then_else,
    is_constructor,
    is_number,
    length,
    reachable_routines,
    tabulate,
    text,
    unique,
    variables,
)
from severa.lang import tree as t
from severa.lang.printer import show
from severa.lang.types import BOOL, CHAR, INT, REAL, STRING, TUPLE, Type
from severa.search.fallbacks.replies import normalised
from severa.search.fallbacks.workspace import PlannerWorkspace, written_agent

_DEEPEST = 4
_LONGEST_GLOSSARY = 2500
_PROMPT_WORDS = ("instruction", "system", "prompt")


def model_arguments(
    space: PlannerWorkspace, model: t.Method, inputs: Sequence[t.Binder], advice: Sequence[str]
) -> list[t.Expr]:
    """Match the inputs to a model's parameters, by name and then by type.

    The first text parameter that is left takes the instructions, with the `advice`, and every input that has no place.
    """
    chosen: dict[str, t.Expr] = {}

    def match(param: t.Binder, offers: Iterable[t.Expr], names_suit: Callable[[str, str], bool]) -> None:
        for offer in offers:
            if param.name in chosen:
                return
            name = offer.name if isinstance(offer, t.Name | t.Field) else ""
            is_suitable = offer not in chosen.values() and names_suit(normalised(param.name), normalised(name))
            if is_suitable and (argument := _as_argument(space, offer, param.type)):
                chosen[param.name] = argument

    def inputs_of_type(param: t.Binder) -> list[t.Expr]:
        return [e for e in variables(inputs) if e.type.widened() == param.type.widened()]

    # First by equal names. Then the prompt is set aside, and the rest are matched by similar names, and by type alone.
    for param in model.params:
        match(param, space.input_parts(inputs), str.__eq__)
    texts = [param for param in model.params if param.type == STRING and param.name not in chosen]
    named_as_prompt = [param for param in texts if any(word in normalised(param.name) for word in _PROMPT_WORDS)]
    prompt = next(iter(named_as_prompt or texts), None)
    others = [param for param in model.params if param is not prompt]
    for param in others:
        match(param, inputs_of_type(param), lambda a, b: a in b or b in a)
    for param in others:
        match(param, inputs_of_type(param), lambda a, b: True)

    # The inputs that are left are written out, in a text parameter of their own if one is spare.
    unplaced = [given for given in variables(inputs) if given not in chosen.values()]
    details = _joined([part for given in unplaced for part in _labelled_line(space, given)])
    spare = next((param for param in texts if param is not prompt and param.name not in chosen), None)
    if spare:
        chosen[spare.name] = details
    if prompt:
        instructions = text(_instructions(space, advice))
        chosen[prompt.name] = space.simplify(instructions if spare else _joined([instructions, details]))
    return [chosen.get(param.name) or space.default(param.type) for param in model.params]


def _as_argument(space: PlannerWorkspace, value: t.Expr, type: Type) -> t.Expr | None:
    """Convert a value for a parameter of this type, if that can be done."""
    given, wanted = value.type.widened(), type.widened()
    if given == wanted:
        return value
    if given == INT and wanted == REAL:
        return as_real(value)
    if given.name == "set" and wanted == Type("seq", given.args):
        return space.listing(value)
    return _as_text(space, value, 0) if wanted == STRING else None


def _instructions(space: PlannerWorkspace, advice: Sequence[str]) -> str:
    """Write the prompt's fixed text. A `{:repair}` clause is left out of the rules, as the fallback sees to it."""
    agent = written_agent(space.spec)
    lines = [agent.doc or f"Work out the result of {agent.name}.", *advice]
    rules = [f"- {clause.setting('error') or show(clause)}" for clause in agent.ensures if not clause.has("repair")]
    if rules:
        names = ", ".join(f"`{result.name}`" for result in agent.results)
        lines += [f"Rules for {names}:", *unique(rules)]
    return "\n".join([*lines, *_glossary(space)])


def _glossary(space: PlannerWorkspace) -> list[str]:
    """Return the definitions that the rules with no `{:error}` text depend on, unless they would swamp the prompt."""
    used = reachable_routines(space.spec, (clause for clause in space.agent.ensures if not clause.attributes))
    functions = (d for d in space.spec.written if isinstance(d, t.Function) and d.name in used and d.body)
    texts = [" ".join(show(replace(function, ensures=(), decreases=())).split()) for function in functions]
    return ["In these rules:", *texts] if 0 < sum(map(len, texts)) <= _LONGEST_GLOSSARY else []


def _labelled_line(space: PlannerWorkspace, given: t.Name) -> list[t.Expr]:
    """Return the parts of the line `name: value`, or none if the value cannot be written."""
    value = _as_text(space, given, 0)
    return [text(f"\n{given.name}: "), value] if value else []


def _joined(texts: Sequence[t.Expr]) -> t.Expr:
    return reduce(lambda front, back: combine(front, "+", back), texts) if texts else text("")


def _as_text(space: PlannerWorkspace, e: t.Expr, depth: int) -> t.Expr | None:
    """Build code that writes a value as text, if there can be any."""
    type = e.type.widened()
    if type == STRING:
        return e
    if type == CHAR:
        return display(STRING, e)
    if type == BOOL:
        return if_then_else(e, text("true"), text("false"))
    if is_number(type):
        return space.call("DescribeInt" if type == INT else "DescribeReal", e)
    if depth > _DEEPEST:
        return None
    if type.name == TUPLE:
        return _record_as_text(space, "", [("", part) for part in components(e)], depth)
    if constructors := space.program.constructors(type):
        result = None
        for name, constructor in reversed(constructors.items()):
            fields = [(f"{field.name}: ", field) for field in fields_of(e, constructor)]
            own = _record_as_text(space, name, fields, depth) if fields else text(name)
            result = if_then_else(is_constructor(e, name), own, result) if result else own
        return result
    return _collection_as_text(space, e, depth)


def _record_as_text(space: PlannerWorkspace, name: str, fields: Sequence[tuple[str, t.Expr]], depth: int) -> t.Expr:
    """Build code that writes `Name(field: value, ...)`. Each field comes with its label."""
    texts = [text(f"{name}(")]
    for position, (label, value) in enumerate(fields):
        texts.append(text(f", {label}" if position else label))
        texts.append(_as_text(space, value, depth + 1) or text("..."))
    return _joined([*texts, text(")")])


def _collection_as_text(space: PlannerWorkspace, e: t.Expr, depth: int) -> t.Expr | None:
    """Build code that writes `[a, b]`, or `[key: value, ...]` for a map, if the members can be listed."""
    # A listing is made before anything is tested, so only what is sure to exist can have one.
    can_be_listed = e.type.name == "seq" or e in space.input_parts(space.agent.params)
    items = space.listing(e) if can_be_listed else None
    if items is None:
        return None
    index = space.variable("i", INT)
    item = element(items, index)
    each = _as_text(space, item, depth + 1)
    if each is None:
        return None
    if e.type.name == "map":
        each = _joined([each, text(": "), _as_text(space, element(e, item), depth + 1) or text("...")])
    if e.type.name != "seq":
        each = if_then_else(compare(item, "in", e), each, text(""))  # a listing may hold more than the members
    return _joined([text("["), space.call("Commas", tabulate(length(items), index, each)), text("]")])
