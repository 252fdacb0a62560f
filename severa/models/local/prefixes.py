"""A tree of token sequences, in which what they begin with in common is held once."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

ROOT = -1


class Tree:
    """Nodes are numbered in the order of their making, so a parent comes before its children."""

    def __init__(self) -> None:
        self.tokens: list[int] = []
        self.parents: list[int] = []
        self.depths: list[int] = []
        self._children: dict[tuple[int, int], int] = {}

    def __len__(self) -> int:
        return len(self.tokens)

    def add(self, tokens: Sequence[int], node: int = ROOT, *, last_from: int = 0) -> list[int]:
        """The path of `tokens` below `node`. Its last node is made anew if it would be numbered below `last_from`."""
        path = []
        for place, token in enumerate(tokens, 1):
            child = self._children.get((node, token))
            node = self._make(node, token) if child is None or (place == len(tokens) and child < last_from) else child
            path.append(node)
        return path

    def known(self, tokens: Iterable[int]) -> Iterator[int]:
        """The path of as many of the tokens as the tree holds."""
        node: int | None = ROOT
        for token in tokens:
            if node is None or (node := self._children.get((node, token))) is None:
                return
            yield node

    def above(self, tips: Iterable[int]) -> set[int]:
        """These nodes and their ancestors."""
        found: set[int] = set()
        for node in tips:
            while node != ROOT and node not in found:
                found.add(node)
                node = self.parents[node]
        return found

    def only(self, nodes: Sequence[int]) -> Tree:
        """The tree of these nodes, which are sorted and include their ancestors."""
        kept, numbers = Tree(), {ROOT: ROOT}
        for node in nodes:
            numbers[node] = kept._make(numbers[self.parents[node]], self.tokens[node])
        return kept

    def visible(self, nodes: range) -> NDArray[np.bool_]:
        """A row for each of the nodes, which is true at the node itself and at its ancestors."""
        rows, parents = np.zeros((len(nodes), nodes.stop), bool), self.parents
        for row, node in zip(rows, nodes, strict=True):
            if (above := parents[node]) >= nodes.start:
                row[:] = rows[above - nodes.start]
            else:
                line = []
                while above != ROOT:
                    line.append(above)
                    above = parents[above]
                row[line] = True
            row[node] = True
        return rows

    def _make(self, parent: int, token: int) -> int:
        node = self._children[parent, token] = len(self.tokens)
        self.tokens.append(token)
        self.parents.append(parent)
        self.depths.append(0 if parent == ROOT else self.depths[parent] + 1)
        return node


def batches(sequences: Sequence[Sequence[int]], tokens: int) -> list[list[int]]:
    """The positions of the sequences, in batches whose trees have at most `tokens` nodes, or else one sequence.

    >>> batches([[1, 2, 3], [7, 8], [1, 2, 4]], 5)
    [[0, 2], [1]]
    """
    found: list[list[int]] = []
    size, last = 0, list[int]()
    for position in sorted(range(len(sequences)), key=lambda position: list(sequences[position])):
        sequence = list(sequences[position])
        # In this order, no earlier sequence has more in common with this one than the last has.
        common = next((i for i, pair in enumerate(zip(last, sequence, strict=False)) if pair[0] != pair[1]), None)
        added = len(sequence) - (min(len(last), len(sequence)) if common is None else common)
        if not found or (added and size + added > tokens):
            found.append([])
            size, added = 0, len(sequence)
        found[-1].append(position)
        size, last = size + added, sequence
    return found
