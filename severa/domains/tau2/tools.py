"""What the tools of both domains share: the database, the dispatch of a call, and the calculator.

Replies are part of the benchmark, so the wording of errors, and the order in which they are found, follow τ²'s. The
names of the classes and of the tools' parameters show in those errors too.
"""

from __future__ import annotations

import ast
import copy
import inspect
import json
import operator
from collections.abc import Callable, Iterator, Mapping
from typing import Any, ClassVar

from severa.models.chat import Call
from severa.tasks.environments.interface import ToolReply

JsonRecord = dict[str, Any]
Tables = Mapping[str, Mapping[str, JsonRecord]]

_MAX_EXPRESSION_LENGTH = 2_000
_MAX_POWER_BITS = 4_096


class Database:
    """One episode's copy-on-write view of a database that all episodes share.

    A record is copied when it is first edited, so that starting and comparing cost only as much as was changed.
    """

    def __init__(self, start: Tables) -> None:
        self._start = start
        self._edited: dict[str, dict[str, JsonRecord]] = {table: {} for table in start}

    def get(self, table: str, key: str) -> JsonRecord | None:
        """Return a record, which must only be read."""
        return self._edited[table].get(key) or self._start[table].get(key)

    def rows(self, table: str) -> Iterator[JsonRecord]:
        """Iterate over a table's records, which must only be read."""
        return iter({**self._start[table], **self._edited[table]}.values())

    def edit(self, table: str, key: str) -> JsonRecord:
        """Return this episode's own copy of a record, which may be changed."""
        if key not in self._edited[table]:
            self.add(table, key, copy.deepcopy(self._start[table][key]))
        return self._edited[table][key]

    def add(self, table: str, key: str, record: JsonRecord) -> None:
        self._edited[table][key] = record

    def changes(self) -> dict[tuple[str, str], str]:
        """Return the JSON of each record that differs from the start, by its table and key.

        Records are compared as JSON, because to τ² 50 is not 50.0.
        """
        changed = {}
        for table, records in self._edited.items():
            for key, record in records.items():
                text = _canonical_json(record)
                if text != _canonical_json(self._start[table].get(key)):
                    changed[table, key] = text
        return changed


def _canonical_json(record: JsonRecord | None) -> str:
    return json.dumps(record, sort_keys=True)


class Tools:
    """The tools of one episode. Each public method is a tool, which reports a failure by raising."""

    TABLES: ClassVar[tuple[str, ...]]
    UNSET: ClassVar[Mapping[str, tuple[str, ...]]]
    """By table, the fields that are null until a write sets them, and that the data file leaves out."""

    def __init__(self, start: Tables) -> None:
        self.db = Database(start)
        self.transferred = False

    def __contains__(self, name: str) -> bool:
        return not name.startswith("_") and inspect.ismethod(getattr(self, name, None))

    def __call__(self, call: Call) -> ToolReply:
        try:
            require(call.name in self, f"Tool '{call.name}' not found.")
            result = getattr(self, call.name)(**json.loads(call.arguments))
        except Exception as error:  # τ² checks no types: whatever Python makes of a wrong one is the reply
            return ToolReply(f"Error: {error}", error=True)
        return ToolReply(result if isinstance(result, str) else json.dumps(result))

    def calculate(self, expression: str) -> str:
        return calculate(expression)

    def transfer_to_human_agents(self, summary: str) -> str:
        self.transferred = True
        return "Transfer successful"

    def _find(self, table: str, key: str, missing: str) -> JsonRecord:
        """Return a record, or fail the call with the message `missing`."""
        record = self.db.get(table, key)
        if record is None:
            raise ValueError(missing)
        return record


def require(holds: object, otherwise: str) -> None:
    """Fail the tool's call with the message `otherwise`, unless the condition holds."""
    if not holds:
        raise ValueError(otherwise)


def _power(base: Any, exponent: Any) -> Any:
    """Raise to a power. One that no float could hold is refused at once, since `9**9**9` would take hours."""
    if isinstance(base, int) and isinstance(exponent, int):
        fewest_bits = (abs(base).bit_length() - 1) * exponent
        if fewest_bits > _MAX_POWER_BITS:
            raise OverflowError("int too large to convert to float")
    return base**exponent


_OPERATORS: dict[type[ast.AST], Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Pow: _power,
    ast.UAdd: operator.pos,
    ast.USub: operator.neg,
}


def calculate(expression: str) -> str:
    """Work out an expression to two decimal places. It is walked as a tree, so that a model's text is never run.

    >>> calculate("2 * (350 - 122) / 7")
    '65.14'
    """
    if not set(expression) <= set("0123456789+-*/(). "):
        raise ValueError("Invalid characters in expression")
    if len(expression) > _MAX_EXPRESSION_LENGTH:
        raise ValueError(f"The expression is longer than {_MAX_EXPRESSION_LENGTH} characters")
    tree = ast.parse(expression.lstrip(), filename="<string>", mode="eval")
    return str(round(float(_evaluate(tree.body)), 2))


def _evaluate(node: ast.expr) -> Any:
    match node:
        case ast.Constant(value=int() | float() as number):
            return number
        case ast.UnaryOp(op=sign, operand=operand):
            return _OPERATORS[type(sign)](_evaluate(operand))
        case ast.BinOp(left=left, op=op, right=right):
            return _OPERATORS[type(op)](_evaluate(left), _evaluate(right))
    raise ValueError("The expression is not arithmetic")
