"""A trial or an attempt as JSON that reads back exactly, for the journal and for the way home from a worker.

The form is a table of nodes, each `[kind, parts]`, whose last is the whole. A part is a scalar, or `[n]` for an earlier
node. So the history that every guard call of an episode shares is written once, and no depth of nesting is too great.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import fields, is_dataclass
from fractions import Fraction
from itertools import chain
from typing import Any

from severa import errors
from severa.conversations import conversation
from severa.rollouts import episodes, trials
from severa.runtime import public, trace
from severa.tasks.environments import customers, interface, play

Nodes = list[list[Any]]

# Reading makes only the records and errors that these modules define or import, whatever fields they have.
_RECORDS: dict[str, type] = {
    kind.__name__: kind
    for module in (conversation, customers, episodes, errors, interface, play, public, trace, trials)
    for kind in vars(module).values()
    if isinstance(kind, type) and (is_dataclass(kind) or issubclass(kind, errors.SeveraError))
}
_SEQUENCES: dict[str, Callable[..., Any]] = {kind.__name__: kind for kind in (list, tuple, frozenset, public.Seq)}
_MAPS: dict[str, Callable[..., Any]] = {
    kind.__name__: kind for kind in (dict, public.Map, public.PairMap, public.Multiset)
}
_LARGEST_INLINE = 2**53


def encode(value: object, known: Sequence[object] = ()) -> Nodes:
    """The reader has the `known` objects, which are numbered before the nodes. Raises TypeError."""
    # Each object stays in this table, so that no other can take its id.
    numbered = {id(one): (number, one) for number, one in enumerate(known)}
    nodes: Nodes = []
    stack: list[tuple[object, str, Iterator[object], list[Any]]] = [(value, *_opened(value), [])]
    while stack:
        whole, kind, rest, parts = stack[-1]
        for part in rest:
            if _is_inline(part):
                parts.append(part)
            elif id(part) in numbered:
                parts.append([numbered[id(part)][0]])
            else:
                stack.append((part, *_opened(part), []))
                break
        else:
            numbered[id(whole)] = (number := len(known) + len(nodes)), whole
            nodes.append([kind, parts])
            stack.pop()
            if stack:
                stack[-1][3].append([number])
    return nodes


def decode(nodes: Nodes, known: Sequence[object] = ()) -> Any:
    """Raises ValueError if the nodes are damaged."""
    made = list(known)
    try:
        for kind, parts in nodes:
            made.append(_built(kind, [made[part[0]] if type(part) is list else part for part in parts]))
        return made[len(known) :][-1]
    except (LookupError, TypeError, ArithmeticError) as error:
        raise ValueError(str(error)) from None


def _is_inline(value: object) -> bool:
    return abs(value) < _LARGEST_INLINE if isinstance(value, int) else isinstance(value, str | float | None)


def _opened(value: Any) -> tuple[str, Iterator[object]]:
    """Its kind and its parts."""
    kind = type(value).__name__
    if isinstance(value, int):
        return "int", iter([hex(value)])
    if isinstance(value, Fraction):
        return "Fraction", iter(value.as_integer_ratio())
    if isinstance(value, public.Data):
        return "Data", iter([value.constructor, value.fields, value._form])
    if _MAPS.get(kind) is type(value):
        return kind, chain.from_iterable(value.items())
    if _SEQUENCES.get(kind) is type(value):
        return kind, iter(value)
    # An environment's reply may be of its own subclass, and hold NumPy's scalars.
    record = next((base for base in type(value).__mro__ if _RECORDS.get(base.__name__) is base), object)
    if is_dataclass(record):
        return record.__name__, chain.from_iterable((one.name, getattr(value, one.name)) for one in fields(record))
    if issubclass(record, errors.SeveraError):
        return record.__name__, iter([str(value), {name: getattr(value, name, None) for name in ("clause", "trace")}])
    if type(value).__module__ == "numpy" and not value.shape:
        return "scalar", iter([value.item()])
    raise TypeError(f"a Python {kind} cannot be part of a run's record")


def _built(kind: str, parts: list[Any]) -> object:
    if kind in _SEQUENCES:
        return _SEQUENCES[kind](parts)
    if kind == "int":
        return int(parts[0], 16)
    if kind == "scalar":
        return parts[0]
    if kind == "Fraction":
        return Fraction(*parts)
    if kind == "Data":
        return public.Data(*parts)
    if kind in _MAPS:
        return _MAPS[kind](_paired(parts))
    if is_dataclass(record := _RECORDS[kind]):
        return record(**_paired(parts))
    error = record(parts[0])
    vars(error).update(parts[1])
    return error


def _paired(parts: list[Any]) -> dict[Any, Any]:
    return dict(zip(parts[::2], parts[1::2], strict=True))
