"""What a run of prompt learning has paid for. It resumes by starting again and finding the results here.

GEPA's own checkpoints are pickles, and hold nothing of a step that is under way.
"""

from __future__ import annotations

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from severa.store import Store, digest


class Journal:
    def __init__(self, folder: Path) -> None:
        self._store = Store(folder)
        self.misses = 0
        """How many results were made and not found. While it is 0, the run is only catching up."""

    def once(self, question: object, answer: Callable[[], Any]) -> Any:
        """The recorded answer, or else a new one, which is recorded. Both are plain JSON. Safe in many threads."""
        key = digest(json.dumps(question))
        if (entry := self._store.read(key)) is None:
            self.misses += 1
            entry = json.loads(json.dumps([answer()]))
            self._store.write(key, entry)
        return entry[0]
