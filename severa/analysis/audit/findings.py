"""What an audit says, and the wording that its checks share."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from severa.lang.source import Diagnostic, Span
from severa.runtime.public import dumps, to_json

_LONGEST_VALUE = 400
_LONGEST_CLAUSE = 100


@dataclass(frozen=True)
class Finding(Diagnostic):
    """A diagnostic with the values that show it, by name."""

    values: Mapping[str, Any] | None = field(default=None, compare=False)

    def to_json(self) -> dict[str, object]:
        return super().to_json() | {"values": to_json(self.values)}


def shown(value: Any) -> str:
    """A public value, or several by name, as JSON."""
    return _cut(dumps(to_json(value)), _LONGEST_VALUE)


def quoted(span: Span) -> str:
    return f"`{_cut(' '.join(span.text.split()), _LONGEST_CLAUSE)}`"


def _cut(text: str, most: int) -> str:
    return text if len(text) <= most else text[:most] + "..."
