"""Whether a search has the data that an earlier bundle was fitted to, so that a new fit loses nothing."""

from __future__ import annotations

import hashlib
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from severa.agents.bundle import TEST_ROWS, read_bundle
from severa.agents.origins import Origins, same_place
from severa.errors import SeveraError
from severa.lang.program import Program
from severa.models.registry import asks_language_model, with_weights
from severa.rollouts.scores import measure, sampled
from severa.runtime.machine import Machine
from severa.tasks.examples import Example, read_examples
from severa.tasks.losses import Loss
from severa.tasks.parts import split_for
from severa.tasks.signature import agent_of


@dataclass(frozen=True)
class Refit:
    """A search of `spec`, which lies in `folder`, on the `examples` of the file `data`."""

    spec: Program
    folder: Path
    data: Path
    examples: Sequence[Example]
    loss: Loss

    def has_data_of(self, bundle: Path, manifest: Mapping[str, Any]) -> bool:
        """Data that nothing shows to be the bundle's is other data."""
        origins = Origins.read(manifest, bundle)
        if origins.data_hash and origins.data_hash.opens(self.data):
            return True
        try:
            found = self._test_rows_found(bundle)
            if origins.data and same_place(origins.data, self.data) and 2 * sum(found) >= len(found) > 0:
                return True  # the file was edited
            if not all(found):
                return False
            if asks_language_model(self.spec):  # its scores would cost calls, and might not repeat
                return bool(found) and not origins.data_hash
            scores, parts = manifest["scores"], split_for(self.spec, self.examples)
            now = {"train": parts.seen, "validation": parts.validation, "test": parts.test}
            earlier = _dealt_by_row(self.examples, tested=bool(found) or "test" in scores)
            return any(self._repeats_scores(bundle, scores, rows) for rows in (now, earlier))
        except (SeveraError, LookupError, TypeError):  # the bundle is damaged, or does not fit these examples
            return False

    def _test_rows_found(self, bundle: Path) -> list[bool]:
        """For each of the bundle's test rows, whether it is among the examples."""
        rows = read_examples(bundle / TEST_ROWS, self.spec) if (bundle / TEST_ROWS).is_file() else []
        known = {example.key for example in self.examples}
        return [row.key in known for row in rows]

    def _repeats_scores(self, bundle: Path, scores: Mapping[str, Any], parts: Mapping[str, list[Example]]) -> bool:
        """Whether the old agent has, on these parts, the very losses that its manifest records."""
        old = read_bundle(bundle)
        if agent_of(old.program).results != agent_of(self.spec).results:
            return False
        machine, models = Machine(old.program, self.folder), with_weights(old.program, {}, old.weights)

        def repeats(part: str) -> bool:
            rows = sampled(parts[part])
            if len(rows) != scores[part]["examples"]:
                return False
            return math.isclose(measure(machine, models, rows, self.loss).loss, scores[part]["loss"])

        # The validation score is from before the last fit, if there was one.
        return repeats("train" if "train" in scores else "validation") and ("test" not in scores or repeats("test"))


def _dealt_by_row(examples: Sequence[Example], *, tested: bool) -> dict[str, list[Example]]:
    """The rows behind each score of an older bundle, whose split did not keep equal inputs together."""
    copies, hashes = Counter[str](), []
    for example in examples:
        copies[example.key] += 1
        hashes.append(hashlib.sha256(f"{copies[example.key]} {example.key}".encode()).digest())
    order = sorted(range(len(examples)), key=hashes.__getitem__)
    test = max(1, round(len(order) / 10)) if tested else 0
    held = test + max(1, round(len(order) / 5))
    parts = [[examples[i] for i in sorted(part)] for part in (order[held:], order[test:held], order[:test])]
    return {"train": (parts[0] or parts[1]) + parts[1], "validation": parts[1], "test": parts[2]}
