"""Tells whether a search has the data that an earlier bundle was fitted to, so that a new fit loses nothing."""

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
from severa.runtime.machine import Machine
from severa.search.scoring import score_on_examples, scored_sample
from severa.tasks.examples import Example, read_examples, split_for
from severa.tasks.losses import Loss
from severa.tasks.signature import agent_of

ScoredRows = Mapping[str, Sequence[Example]]
"""The examples behind each of a bundle's scores: `train`, `validation` and `test`."""


@dataclass(frozen=True)
class RefitCheck:
    """Compares old bundles with a search of `spec`, which lies in `folder`, on the `examples` of the file `data`."""

    spec: Program
    folder: Path
    data: Path
    examples: Sequence[Example]
    loss: Loss

    def has_data_of(self, bundle: Path, manifest: Mapping[str, Any]) -> bool:
        """Whether the search's data is the bundle's. Data that nothing shows to be the same is other data."""
        origins = Origins.read(manifest, bundle)
        if origins.data_hash and origins.data_hash.opens(self.data):
            return True
        try:
            return self._has_rows_of(bundle, manifest, origins)
        except (SeveraError, LookupError, TypeError):  # the bundle is damaged, or does not fit these examples
            return False

    def _has_rows_of(self, bundle: Path, manifest: Mapping[str, Any], origins: Origins) -> bool:
        """Without a hash that matches, the evidence is the bundle's test rows and its recorded scores."""
        test_rows = read_examples(bundle / TEST_ROWS, self.spec) if (bundle / TEST_ROWS).is_file() else []
        known = {example.key for example in self.examples}
        still_there = sum(row.key in known for row in test_rows)
        is_same_file = origins.data is not None and same_place(origins.data, self.data)
        if is_same_file and test_rows and still_there >= len(test_rows) / 2:
            return True  # the file was edited, and not replaced
        if still_there < len(test_rows):
            return False
        if asks_language_model(self.spec):  # its scores would cost calls, and might not repeat
            return bool(test_rows) and not origins.data_hash

        scores = manifest["scores"]
        split = split_for(self.spec, self.examples)
        split_by_input = {"train": split.seen, "validation": split.validation, "test": split.test}
        split_by_row = _split_by_row(self.examples, has_test=bool(test_rows) or "test" in scores)
        return any(self._repeats_scores(bundle, scores, rows) for rows in (split_by_input, split_by_row))

    def _repeats_scores(self, bundle: Path, scores: Mapping[str, Any], rows: ScoredRows) -> bool:
        """Whether the old agent has, on these rows, the very losses that its manifest records."""
        old = read_bundle(bundle)
        if agent_of(old.program).results != agent_of(self.spec).results:
            return False
        machine = Machine(old.program, self.folder)
        models = with_weights(old.program, {}, old.weights)

        def repeats(part: str) -> bool:
            examples = scored_sample(rows[part])
            if len(examples) != scores[part]["examples"]:
                return False
            return math.isclose(score_on_examples(machine, models, examples, self.loss).loss, scores[part]["loss"])

        # The validation score is from before the last fit, if there was one.
        parts = ["train" if "train" in scores else "validation"]
        if "test" in scores:
            parts.append("test")
        return all(map(repeats, parts))


def _split_by_row(examples: Sequence[Example], *, has_test: bool) -> ScoredRows:
    """The rows behind each score of an older bundle, whose split did not keep equal inputs together."""
    # The rows are shuffled by a hash of each, in which copies of one row are numbered.
    copies: Counter[str] = Counter()
    hashes = []
    for example in examples:
        copies[example.key] += 1
        hashes.append(hashlib.sha256(f"{copies[example.key]} {example.key}".encode()).digest())
    order = sorted(range(len(examples)), key=hashes.__getitem__)

    def in_file_order(positions: Sequence[int]) -> list[Example]:
        return [examples[position] for position in sorted(positions)]

    # A tenth is for the test, a fifth for validation, and the rest for training.
    test_size = max(1, round(len(order) / 10)) if has_test else 0
    held_out = test_size + max(1, round(len(order) / 5))
    validation = in_file_order(order[test_size:held_out])
    train = in_file_order(order[held_out:]) or validation
    return {"train": train + validation, "validation": validation, "test": in_file_order(order[:test_size])}
