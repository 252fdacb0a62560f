"""Chooses a model's arguments: the agent's inputs where they fit, and its task and rules for the prompt."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

from severa.lang import tree as t
from severa.lang.printer import show
from severa.lang.program import callees
from severa.lang.types import BOOL, CHAR, INT, REAL, STRING, TUPLE, Type
from severa.lang.walk import variable
from severa.search.fallbacks.pool import parts
from severa.search.fallbacks.readings import spelling
from severa.search.fallbacks.terms import (
    as_real,
    choice,
    combine,
    compare,
    element,
    length,
    listed,
    parts_of,
    tabulate,
    text,
)
from severa.search.fallbacks.workspace import Workspace

_DEEPEST = 4
_LONGEST_GLOSSARY = 2500
_PROMPT_WORDS = ("instruction", "system", "prompt")


def arguments(space: Workspace, model: t.Method, inputs: Sequence[t.Binder], advice: Sequence[str]) -> list[t.Expr]:
    """By name, then by type. The first text that is left takes the instructions and every input that has no place."""
    given: list[t.Expr] = [variable(binder) for binder in inputs]
    chosen: dict[str, t.Expr] = {}

    def match(params: Sequence[t.Binder], offers: Sequence[t.Expr], suits: Callable[[str, str], bool]) -> None:
        for param in params:
            for offer in offers:
                name = offer.name if isinstance(offer, t.Name | t.Field) else ""
                if (
                    param.name not in chosen
                    and offer not in chosen.values()
                    and suits(spelling(param.name), spelling(name))
                ):
                    chosen.update({param.name: passed} if (passed := _passed(space, offer, param.type)) else {})

    match(model.params, [part for e in given for part in parts(space, e)], str.__eq__)
    texts = [param for param in model.params if param.type == STRING and param.name not in chosen]
    prompt = next(
        (p for p in texts if any(word in spelling(p.name) for word in _PROMPT_WORDS)), next(iter(texts), None)
    )
    others = [param for param in model.params if param is not prompt]
    for param in others:
        same = [e for e in given if e.type.widened() == param.type.widened()]
        match([param], same, lambda a, b: a in b or b in a)
    for param in others:
        match([param], [e for e in given if e.type.widened() == param.type.widened()], lambda a, b: True)
    unplaced = [binder for binder in inputs if variable(binder) not in chosen.values()]
    spare = [param for param in texts if param is not prompt and param.name not in chosen]
    details = _joined([e for binder in unplaced for e in _line(space, binder)])
    if spare:
        chosen[spare[0].name] = details
    if prompt:
        chosen[prompt.name] = space.simplify(_joined([text(_instructions(space, advice)), *[details] * (not spare)]))
    return [chosen.get(param.name) or space.default(param.type) for param in model.params]


def _passed(space: Workspace, value: t.Expr, type: Type) -> t.Expr | None:
    """The value as an argument of this type."""
    have, want = value.type.widened(), type.widened()
    if have == want:
        return value
    if (have, want) == (INT, REAL):
        return as_real(value)
    if have.name == "set" and want == Type("seq", have.args):
        return space.listing(value)
    return _described(space, value, 0) if want == STRING else None


def _instructions(space: Workspace, advice: Sequence[str]) -> str:
    [agent] = [d for d in space.spec.written if isinstance(d, t.Method) and d.has("agent")]
    rules = [f"- {clause.setting('error') or show(clause)}" for clause in agent.ensures if not clause.has("repair")]
    task = agent.doc or f"Work out the result of {agent.name}."
    names = ", ".join(f"`{result.name}`" for result in agent.results)
    return "\n".join([task, *advice, *[f"Rules for {names}:"] * bool(rules), *dict.fromkeys(rules), *_glossary(space)])


def _glossary(space: Workspace) -> list[str]:
    """The definitions that the rules with no `{:error}` text depend on, unless they would swamp the prompt."""
    used = {name for clause in space.agent.ensures if not clause.attributes for name in callees(clause)}
    used |= {name for callee in used for name in space.spec.reached(callee)}
    functions = (d for d in space.spec.written if isinstance(d, t.Function) and d.name in used and d.body)
    texts = [" ".join(show(replace(d, ensures=(), decreases=())).split()) for d in functions]
    return ["In these rules:", *texts] if 0 < sum(map(len, texts)) <= _LONGEST_GLOSSARY else []


def _line(space: Workspace, binder: t.Binder) -> list[t.Expr]:
    value = _described(space, variable(binder), 0)
    return [text(f"\n{binder.name}: "), value] if value else []


def _joined(texts: Sequence[t.Expr]) -> t.Expr:
    result = texts[0] if texts else text("")
    for more in texts[1:]:
        result = combine(result, "+", more)
    return result


def _described(space: Workspace, e: t.Expr, depth: int) -> t.Expr | None:
    """Code that writes a value as text, if there can be any."""
    type = e.type.widened()
    if type in (STRING, CHAR):
        return e if type == STRING else listed(STRING, e)
    if type == BOOL:
        return choice(e, text("true"), text("false"))
    if type in (INT, REAL):
        return space.call("DescribeInt" if type == INT else "DescribeReal", e)
    if depth > _DEEPEST:
        return None
    if type.name == TUPLE:
        return _record(space, "", [("", part) for part in parts_of(e)], depth)
    if constructors := space.program.constructors(type):
        result = None
        for name, constructor in reversed(constructors.items()):
            fields = [(f"{f.name}: ", t.Field(e, f.name, type=f.type)) for f in constructor.fields]
            own = _record(space, name, fields, depth) if fields else text(name)
            result = choice(t.Field(e, f"{name}?", type=BOOL), own, result) if result else own
        return result
    return _items(space, e, depth)


def _record(space: Workspace, name: str, fields: Sequence[tuple[str, t.Expr]], depth: int) -> t.Expr:
    texts = [text(f"{name}(")]
    for at, (label, value) in enumerate(fields):
        texts += [text(", " * bool(at) + label), _described(space, value, depth + 1) or text("...")]
    return _joined([*texts, text(")")])


def _items(space: Workspace, e: t.Expr, depth: int) -> t.Expr | None:
    # A listing is made before anything is tested, so only what is sure to exist can have one.
    inputs = [part for param in space.agent.params for part in parts(space, variable(param))]
    items = space.listing(e) if e.type.name == "seq" or e in inputs else None
    if items is None:
        return None
    index = space.variable("i", INT)
    item = element(items, index)
    each = _described(space, item, depth + 1)
    if each and e.type.name == "map":
        value = _described(space, element(e, item), depth + 1) or text("...")
        each = _joined([each, text(": "), value])
    if each and e.type.name != "seq":
        each = choice(compare(item, "in", e), each, text(""))
    return _joined([text("["), space.call("Commas", tabulate(length(items), index, each)), text("]")]) if each else None
