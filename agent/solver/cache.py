"""A per-world cache, so that all callers share one computation of each solver result."""

import threading
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Generic, TypeVar
from weakref import WeakKeyDictionary

from envs.world import World

T = TypeVar("T")


@dataclass
class _CacheEntry(Generic[T]):
    lock: threading.Lock = field(default_factory=threading.Lock)
    result: tuple[T] | None = None


class LruCache(Generic[T]):
    """A thread-safe LRU cache with `max_size` entries per world. Worlds are weakly referenced."""

    def __init__(self, max_size: int = 1) -> None:
        self._max_size, self._lock = max_size, threading.Lock()
        self._entries: WeakKeyDictionary[World, dict[Hashable, _CacheEntry[T]]] = (
            WeakKeyDictionary()
        )

    def get_or_compute(self, world: World, key: Hashable, compute: Callable[[], T]) -> T:
        """Return the cached value, or compute it.

        Wait if another thread is already computing it.
        """
        with self._lock:
            entries = self._entries.setdefault(world, {})
            # Reinsert as the most recently used.
            entries[key] = entry = entries.pop(key, None) or _CacheEntry()
            if len(entries) > self._max_size:
                del entries[next(iter(entries))]
        with entry.lock:
            if entry.result is None:
                entry.result = (compute(),)
            return entry.result[0]
