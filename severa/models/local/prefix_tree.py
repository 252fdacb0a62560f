"""A trie of token sequences, in which a prefix that they have in common is held once."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from severa.models.local.sequences import Tokens

ROOT = -1
"""The parent of every sequence's first token. It is not a node itself."""


class PrefixTree:
    """A trie with one token at each node.

    Nodes are numbered in the order of their making, so a parent comes before its children. A node's number is also its
    position in the KV cache, and its depth is its position in its own sequence.
    """

    def __init__(self) -> None:
        self.tokens: list[int] = []
        self.parents: list[int] = []
        self.depths: list[int] = []
        self._children: dict[tuple[int, int], int] = {}

    def __len__(self) -> int:
        return len(self.tokens)

    def add(self, tokens: Tokens, node: int = ROOT, *, last_from: int = 0) -> list[int]:
        """Add `tokens` below `node`, and return their path.

        The last node is made anew if it would be numbered below `last_from`. That is for a caller that needs its
        logits, which the KV cache does not hold for the nodes that earlier passes computed.

        >>> tree = PrefixTree()
        >>> tree.add([7, 8, 9]), tree.add([7, 8, 5]), tree.add([7, 8], last_from=4)
        ([0, 1, 2], [0, 1, 3], [0, 4])
        """
        path = []
        for count, token in enumerate(tokens, 1):
            child = self._children.get((node, token))
            if child is None or (count == len(tokens) and child < last_from):
                child = self._make(node, token)
            node = child
            path.append(node)
        return path

    def longest_prefix(self, tokens: Iterable[int]) -> Iterator[int]:
        """Yield the path of as many of the tokens as the tree holds."""
        node = ROOT
        for token in tokens:
            child = self._children.get((node, token))
            if child is None:
                return
            node = child
            yield node

    def with_ancestors(self, nodes: Iterable[int]) -> set[int]:
        """These nodes and their ancestors."""
        found: set[int] = set()
        for node in nodes:
            while node != ROOT and node not in found:
                found.add(node)
                node = self.parents[node]
        return found

    def subtree(self, nodes: Sequence[int]) -> PrefixTree:
        """A new tree of these nodes alone, which must be sorted and include their ancestors."""
        kept = PrefixTree()
        renumbered = {ROOT: ROOT}
        for node in nodes:
            renumbered[node] = kept._make(renumbered[self.parents[node]], self.tokens[node])
        return kept

    def attention_mask(self, nodes: range) -> NDArray[np.bool_]:
        """A row for each of the nodes, which is true at the node itself and at its ancestors."""
        mask = np.zeros((len(nodes), nodes.stop), bool)
        parents = self.parents
        for row, node in zip(mask, nodes, strict=True):
            ancestor = parents[node]
            if ancestor >= nodes.start:  # its row is done already
                row[:] = mask[ancestor - nodes.start]
            else:
                ancestors = []
                while ancestor != ROOT:
                    ancestors.append(ancestor)
                    ancestor = parents[ancestor]
                row[ancestors] = True
            row[node] = True
        return mask

    def _make(self, parent: int, token: int) -> int:
        node = self._children[parent, token] = len(self.tokens)
        self.tokens.append(token)
        self.parents.append(parent)
        self.depths.append(0 if parent == ROOT else self.depths[parent] + 1)
        return node


def tree_batches(sequences: Sequence[Tokens], max_tokens: int) -> list[list[int]]:
    """Group the sequences' positions into batches whose trees have at most `max_tokens` nodes, or else one sequence.

    >>> tree_batches([[1, 2, 3], [7, 8], [1, 2, 4]], 5)
    [[0, 2], [1]]
    """
    batches: list[list[int]] = []
    previous: list[int] = []
    size = 0
    # In sorted order, no earlier sequence has more in common with this one than the previous one has.
    for position in sorted(range(len(sequences)), key=lambda position: list(sequences[position])):
        sequence = list(sequences[position])
        added = len(sequence) - _common_length(previous, sequence)
        if not batches or (added and size + added > max_tokens):
            batches.append([])
            size = 0
            added = len(sequence)
        batches[-1].append(position)
        size += added
        previous = sequence
    return batches


def _common_length(first: Tokens, second: Tokens) -> int:
    for position, (one, other) in enumerate(zip(first, second, strict=False)):
        if one != other:
            return position
    return min(len(first), len(second))
