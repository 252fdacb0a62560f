"""Keeps conversations between their requests."""

from __future__ import annotations

import threading
from collections import OrderedDict
from typing import Generic, TypeVar

Item = TypeVar("Item")


class Shelf(Generic[Item]):
    """An item is taken off while it is used, so no two threads share one. The oldest make room for new ones."""

    def __init__(self, max_items: int, max_weight: int) -> None:
        self._max_items, self._max_weight, self._weight = max_items, max_weight, 0
        self._items: OrderedDict[str, tuple[Item, int]] = OrderedDict()
        self._lock = threading.RLock()

    def take(self, key: str) -> Item | None:
        with self._lock:
            item, weight = self._items.pop(key, (None, 0))
            self._weight -= weight
            return item

    def put(self, key: str, item: Item, weight: int) -> None:
        with self._lock:
            self.take(key)
            self._items[key] = item, weight
            self._weight += weight
            while len(self._items) > self._max_items or self._weight > self._max_weight:
                self.take(next(iter(self._items)))
