"""One episode's view of a database that all episodes share."""

from __future__ import annotations

import copy
import json
from collections.abc import Iterator, Mapping
from typing import Any

Record = dict[str, Any]
Tables = Mapping[str, Mapping[str, Record]]


class Database:
    """A record is copied when it is first edited, so that starting and comparing cost only as much as was changed."""

    def __init__(self, start: Tables) -> None:
        self._start = start
        self._edited: dict[str, dict[str, Record]] = {table: {} for table in start}

    def get(self, table: str, key: str) -> Record | None:
        """Only to be read."""
        return self._edited[table].get(key) or self._start[table].get(key)

    def rows(self, table: str) -> Iterator[Record]:
        """Only to be read."""
        return iter({**self._start[table], **self._edited[table]}.values())

    def edit(self, table: str, key: str) -> Record:
        if key not in self._edited[table]:
            self.add(table, key, copy.deepcopy(self._start[table][key]))
        return self._edited[table][key]

    def add(self, table: str, key: str, record: Record) -> None:
        self._edited[table][key] = record

    def changes(self) -> dict[tuple[str, str], str]:
        """The records that differ from the start. They are compared as JSON, because to τ² 50 is not 50.0."""
        texts = {(table, key): _text(row) for table, rows in self._edited.items() for key, row in rows.items()}
        return {
            (table, key): text for (table, key), text in texts.items() if text != _text(self._start[table].get(key))
        }


def _text(record: Record | None) -> str:
    return json.dumps(record, sort_keys=True)
