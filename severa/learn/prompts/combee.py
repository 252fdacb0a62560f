"""Combee's aggregation (arXiv 2604.04247, section 3): many reflections become one update, and no call sees many."""

from __future__ import annotations

import math
import random
from collections.abc import Callable, Sequence
from typing import TypeVar

from severa.rollouts.threads import concurrently

Item = TypeVar("Item")
Update = TypeVar("Update")


def groups(items: Sequence[Item], rng: random.Random, copies: int = 2) -> list[list[Item]]:
    """The augmented shuffle: `copies` of each of n items, dealt into floor(sqrt(n)) groups. Under 4 stay as they are.

    >>> [len(group) for group in groups(range(10), random.Random(0))]
    [7, 7, 6]
    """
    if (count := math.isqrt(len(items))) < 2:
        return [list(items)] * count
    pool = list(items) * copies
    rng.shuffle(pool)
    size, larger = divmod(len(pool), count)
    ends = [place * size + min(place, larger) for place in range(count + 1)]
    return [pool[ends[place] : ends[place + 1]] for place in range(count)]


def aggregate(
    items: Sequence[Item],
    propose: Callable[[Sequence[Item]], Update | None],
    merge: Callable[[Sequence[Update]], Update | None],
    rng: random.Random,
    *,
    copies: int = 2,
    workers: int = 1,
) -> Update | None:
    """Each group proposes an update, and one more call merges them. A call that fails returns None.

    A failed group is dropped. If all fail, or the merge does, there is no update.
    """
    dealt = groups(items, rng, copies)
    proposals = [proposal for proposal in in_order(propose, dealt, workers) if proposal is not None]
    if not proposals:
        return None
    return merge(proposals) if len(dealt) > 1 else proposals[0]


def in_order(work: Callable[[Item], Update], items: Sequence[Item], workers: int) -> list[Update]:
    """Done at once, and given in the order of the items, so that nothing depends on which finishes first."""
    done = dict(concurrently(work, items, workers))
    return [done[place] for place in range(len(items))]
