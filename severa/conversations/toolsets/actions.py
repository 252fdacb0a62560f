"""Reads a file of tool schemas, and writes the `Action` and `Outcome` datatypes of an agent with those tools."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from severa.conversations.toolsets.names import comment, field_name, unused_name, with_json_name
from severa.conversations.toolsets.schemas import JsonSchema
from severa.conversations.toolsets.types import ReplyType, TypeBuilder
from severa.errors import DataError
from severa.lang.source import read_text

MAX_TOOLS = 500
_PARAMETERS = ("parameters", "input_schema", "inputSchema")
_OUTPUTS = ("outputSchema", "output_schema")
_OUTCOME_NAMES = ("Outcome", "Heard", "Replied", "Failed")
_ABOUT_REPLIES = """\
// `Replied` is not a success: it holds a reply that nothing describes, which may be an error in any words. So
// `severa audit` and `severa synthesize` refuse a rule that lets an action out on it. For such a rule, say what a
// good reply is: declare a datatype, add an outcome such as `Found(order: Order)`, and name that in the tool's
// `{:result}`. For text, add `{:reply "IsGood"}` to the tool, and declare `predicate IsGood(reply: string)`."""
_OPTION = "datatype Option<T> = None | Some(value: T)"


@dataclass(frozen=True)
class ActionTypes:
    """The Dafny text for some tools, and where it falls short of their schemas."""

    text: str
    """Dafny: `Action` and `Outcome`, after the types that they need."""
    warnings: tuple[str, ...]


@dataclass(frozen=True)
class _Tool:
    name: str
    description: str
    parameters: JsonSchema
    reply: object
    """Its output schema, or None."""


def read_actions(path: Path, taken: Iterable[str]) -> ActionTypes:
    """Read a JSON file of tools, in OpenAI's, Anthropic's or MCP's form. Raises `DataError`.

    `taken` are the names that the rest of the program declares.
    """
    try:
        found = json.loads(read_text(path))
        json.dumps(found, ensure_ascii=False).encode()  # refuses half of a surrogate pair
        return _actions(found, TypeBuilder([*taken, "Action", "Say", *_OUTCOME_NAMES, "Option", "None", "Some"]))
    except json.JSONDecodeError as error:
        raise DataError(f"{path}:{error.lineno}:{error.colno}: this is not JSON: {error.msg}") from None
    except UnicodeEncodeError:
        raise DataError(f"{path} holds half of a surrogate pair, which is not a character") from None
    except (RecursionError, ValueError):
        raise DataError(f"{path} is nested too deep, or holds too long a number") from None
    except DataError as error:
        raise DataError(f"{path}: {error}") from None


def _actions(found: object, types: TypeBuilder) -> ActionTypes:
    """Write the datatypes for the tools in a decoded file."""
    tools: dict[str, _Tool] = {}
    for tool in _tools(found, types.warnings):
        if tool.name in tools:
            raise DataError(f"two tools are called `{tool.name}`")
        tools[tool.name] = tool
    if not 0 < len(tools) <= MAX_TOOLS:
        raise DataError(f"it must hold from 1 to {MAX_TOOLS} function tools, and holds {len(tools):,}")

    # The tools are named first, so that they get the plain names and their types the numbered ones.
    constructors = {name: types.fresh(name) for name in tools}
    say_in_json = unused_name("Say", lambda name: name not in tools)  # a tool may be called `Say`
    lines = ["datatype Action =", f"  | {with_json_name('Say', say_in_json)}(text: string)"]
    outcomes = ["Heard(text: string)", "Replied(reply: string)"]
    for name, tool in tools.items():
        result = "Replied"
        if record := _reply_record(tool, types):
            verb = "replied" if record.fits_errors else "succeeded"
            result = types.fresh(f"{name} {verb}")
            outcomes.append(f"{result}({field_name(result)}: {record.name})")
        arguments = types.arguments(name, tool.parameters)
        lines += comment(tool.description, "  ")
        lines.append(f'  | {{:result "{result}"}} {with_json_name(constructors[name], name)}{arguments}')
    outcomes.append("Failed")
    outcome = f"{_ABOUT_REPLIES}\ndatatype Outcome = {' | '.join(outcomes)}"
    text = "\n\n".join([_OPTION, *types.declarations, "\n".join(lines), outcome])
    return ActionTypes(text, tuple(dict.fromkeys(types.warnings)))


def _reply_record(tool: _Tool, types: TypeBuilder) -> ReplyType | None:
    """The datatype for a tool's output schema, if every good reply fits it and no plain text does."""
    if tool.reply is None:
        return None
    # A first try with a builder of its own leaves no declarations or warnings behind if the schema does not serve.
    scratch = TypeBuilder(())
    with suppress(DataError):
        record = scratch.reply(tool.name, tool.reply)
        if record and not scratch.narrowed:
            if record.fits_errors:
                types.warnings.append(
                    f"`{tool.name}`: an error could fit its output schema too, so a rule has to test the reply's fields"
                )
            return types.reply(tool.name, tool.reply)
    types.warnings.append(
        f"`{tool.name}`: its output schema gives no exact record with a required field, so its reply is text"
    )
    return None


def _tools(found: object, warnings: list[str]) -> Iterator[_Tool]:
    """Yield the function tools of a decoded file, and add a warning for each tool of another type."""
    if isinstance(found, dict):
        found = found.get("tools", found.get("functions", [found]))  # a request's body, or else one tool alone
    if not isinstance(found, list):
        raise DataError("expected an array of tools, or an object that has one as `tools`")
    for i, item in enumerate(found):
        kind = item.get("type") if isinstance(item, dict) else None
        if isinstance(kind, str) and kind.lower() != "function":
            warnings.append(f"tools[{i}] is left out: it is of type `{kind[:40]}`, and not a function")
            continue
        # OpenAI's chat format wraps each tool in `function`; the others do not.
        function = item.get("function", item) if isinstance(item, dict) else None
        if not (isinstance(function, dict) and isinstance(function.get("name"), str) and function["name"]):
            raise DataError(f"tools[{i}] must be an object with a `name`, or with a `function` that has one")
        parameters: JsonSchema = next((function[key] for key in _PARAMETERS if function.get(key)), {})
        reply = next((function[key] for key in _OUTPUTS if function.get(key)), None)
        yield _Tool(function["name"], str(function.get("description") or ""), parameters, reply)
