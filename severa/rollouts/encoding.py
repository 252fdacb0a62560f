"""Encodes a rollout as JSON that reads back exactly, for the journal and for the way home from a Ray worker.

The form is a table of nodes, each `[kind, parts]`, whose last is the whole. A part is a scalar, or `[n]` for an earlier
node. So the history that every guard call of an episode shares is written once, and no depth of nesting is too great.

The names of kinds and fields are a stored format. They are all spelled out in this module, and none is taken from a
class, so renaming a class changes no file. Reading builds nothing but what these tables list.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from fractions import Fraction
from itertools import chain
from typing import Any, NamedTuple

from severa import errors
from severa.conversations.conversation import Turn
from severa.models.chat import Call
from severa.rollouts.records import EpisodeRollout, ExampleRollout
from severa.runtime.public import Data, Form, Map, Multiset, PairMap, Seq
from severa.runtime.trace import Assessment, GuardCall, Route, Sample, ToolCall, Trace, Usage
from severa.tasks.environments.customers import CustomerError
from severa.tasks.environments.interface import Task, ToolReply
from severa.tasks.environments.play import Episode, Exchange
from severa.tasks.examples import Example

Nodes = list[list[Any]]


class StoredRecord(NamedTuple):
    """How a dataclass is stored."""

    type: type
    attributes: Mapping[str, str]
    """The attribute for each stored field, in the stored order. Other attributes are not stored."""


def _record(record_type: type, stored_fields: str, **renamed: str) -> StoredRecord:
    """A field is stored under its attribute's name, unless `renamed` gives another attribute for the stored name."""
    return StoredRecord(record_type, {name: renamed.get(name, name) for name in stored_fields.split()})


RECORDS = {
    "Trial": _record(ExampleRollout, "example outputs trace seconds breaches error"),
    "Attempt": _record(EpisodeRollout, "task trial episode baseline"),
    "Example": _record(Example, "inputs outputs line extras"),
    "Task": _record(Task, "id scenario needs_write reference factors family"),
    "Episode": _record(Episode, "score opening turns ended error seconds measures"),
    "Exchange": _record(Exchange, "turn reply broken"),
    "Turn": _record(Turn, "move action trace"),
    "Call": _record(Call, "name arguments"),
    "ToolReply": _record(ToolReply, "text error done critique"),
    "Trace": _record(Trace, "calls tools notes"),
    "GuardCall": _record(
        GuardCall, "site guard model args samples fell_back repaired output confidence assessment abstained withheld"
    ),
    "Sample": _record(Sample, "value accepted clause reason text usage queued reasoning route"),
    "Usage": _record(Usage, "input_tokens output_tokens reasoning_tokens"),
    "Route": _record(Route, "to why seconds"),
    "Assessment": _record(Assessment, "stated reflection recall reflect neighbours usage"),
    "ToolCall": _record(ToolCall, "name args output"),
    "Form": _record(Form, "kind fields position tagged nullable"),
}
_ERRORS: dict[str, type[errors.SeveraError]] = {
    "SeveraError": errors.SeveraError,
    "UsageError": errors.UsageError,
    "DataError": errors.DataError,
    "InputError": errors.InputError,
    "BundleError": errors.BundleError,
    "ResourceError": errors.ResourceError,
    "NotProvedError": errors.NotProvedError,
    "NoProgramError": errors.NoProgramError,
    "ContractError": errors.ContractError,
    "PreconditionError": errors.PreconditionError,
    "ExternError": errors.ExternError,
    "LimitError": errors.LimitError,
    "DafnyError": errors.DafnyError,
    "ModelError": errors.ModelError,
    "CustomerError": CustomerError,
}
_ERROR_ATTRIBUTES = ("clause", "trace")
_SEQUENCES: dict[str, Callable[..., Any]] = {"list": list, "tuple": tuple, "frozenset": frozenset, "Seq": Seq}
_MAPS: dict[str, Callable[..., Any]] = {"dict": dict, "Map": Map, "PairMap": PairMap, "Multiset": Multiset}

_RECORD_KINDS = {record.type: kind for kind, record in RECORDS.items()}
_ERROR_KINDS: dict[type, str] = {error_type: kind for kind, error_type in _ERRORS.items()}
_SEQUENCE_KINDS = {sequence_type: kind for kind, sequence_type in _SEQUENCES.items()}
_MAP_KINDS = {map_type: kind for kind, map_type in _MAPS.items()}

_LARGEST_INLINE = 2**53
"""Larger integers are written in hex, for which Python sets no limit on the digits."""


def encode(value: object, known: Sequence[object] = ()) -> Nodes:
    """The nodes of a value. The reader has the `known` objects, which are numbered before the nodes.

    Raises TypeError if the value holds something that cannot be stored.
    """
    # Each object stays in this table, so that no other can take its id.
    numbered = {id(one): (number, one) for number, one in enumerate(known)}
    nodes: Nodes = []
    # A post-order walk with its own stack, each frame of which is a value, its kind, its parts to go and those done.
    stack: list[tuple[object, str, Iterator[object], list[Any]]] = [(value, *_take_apart(value), [])]
    while stack:
        whole, kind, remaining, parts = stack[-1]
        for part in remaining:
            if _is_inline(part):
                parts.append(part)
            elif id(part) in numbered:
                number, _ = numbered[id(part)]
                parts.append([number])
            else:
                # Descend. This frame's iterator keeps its place until the part has a node.
                stack.append((part, *_take_apart(part), []))
                break
        else:
            # All the parts are done, so the whole gets the next node.
            number = len(known) + len(nodes)
            numbered[id(whole)] = number, whole
            nodes.append([kind, parts])
            stack.pop()
            if stack:
                *_, parts_of_parent = stack[-1]
                parts_of_parent.append([number])
    return nodes


def decode(nodes: Nodes, known: Sequence[object] = ()) -> Any:
    """The value that `encode` was given, with the same `known` objects. Raises ValueError if the nodes are damaged."""
    values = list(known)
    try:
        for kind, parts in nodes:
            resolved = [values[part[0]] if type(part) is list else part for part in parts]
            values.append(_build(kind, resolved))
        return values[len(known) :][-1]
    except (LookupError, TypeError, ArithmeticError) as error:
        raise ValueError(str(error)) from None


def _is_inline(value: object) -> bool:
    """Whether a value is written as the JSON scalar that it is, and gets no node."""
    if isinstance(value, int):
        return abs(value) < _LARGEST_INLINE
    return isinstance(value, str | float | None)


def _take_apart(value: Any) -> tuple[str, Iterator[object]]:
    """A value's kind and its parts. Those of a map or a record are keys and values in turn."""
    value_type = type(value)
    if isinstance(value, int):
        return "int", iter([hex(value)])
    if isinstance(value, Fraction):
        return "Fraction", iter(value.as_integer_ratio())
    if isinstance(value, Data):
        return "Data", iter([value.constructor, value.fields, value._form])
    if value_type in _MAP_KINDS:
        return _MAP_KINDS[value_type], chain.from_iterable(value.items())
    if value_type in _SEQUENCE_KINDS:
        return _SEQUENCE_KINDS[value_type], iter(value)
    # An environment's reply or error may be of its own subclass, and is stored as the nearest base that is known.
    for base in value_type.__mro__:
        if base in _RECORD_KINDS:
            kind = _RECORD_KINDS[base]
            stored = [(name, getattr(value, attribute)) for name, attribute in RECORDS[kind].attributes.items()]
            return kind, chain.from_iterable(stored)
        if base in _ERROR_KINDS:
            details = {name: getattr(value, name, None) for name in _ERROR_ATTRIBUTES}
            return _ERROR_KINDS[base], iter([str(value), details])
    if value_type.__module__ == "numpy" and not value.shape:
        return "scalar", iter([value.item()])
    raise TypeError(f"a Python {value_type.__name__} cannot be part of a run's record")


def _build(kind: str, parts: list[Any]) -> object:
    """The inverse of `_take_apart`."""
    if kind in _SEQUENCES:
        return _SEQUENCES[kind](parts)
    if kind == "int":
        return int(parts[0], 16)
    if kind == "scalar":
        return parts[0]
    if kind == "Fraction":
        return Fraction(*parts)
    if kind == "Data":
        return Data(*parts)
    if kind in _MAPS:
        return _MAPS[kind](_paired(parts))
    if kind in RECORDS:
        record = RECORDS[kind]
        return record.type(**{record.attributes[name]: value for name, value in _paired(parts).items()})
    message, attributes = parts
    error = _ERRORS[kind](message)
    vars(error).update(attributes)
    return error


def _paired(parts: list[Any]) -> dict[Any, Any]:
    """The dictionary of some keys and values in turn."""
    return dict(zip(parts[::2], parts[1::2], strict=True))
