"""The solver's per-world cache."""

import gc
import threading
import time
import weakref

import pytest

from agent import solve
from agent.solver.cache import LruCache
from envs import corridor


def test_mutating_result_does_not_affect_cache():
    world = corridor()
    solve(world, gamma=0.9).q[:] = 7
    assert solve(world, gamma=0.9).q[0, 1] == pytest.approx(0.9**4)
    assert solve(world, gamma=0.5).q[0, 1] == pytest.approx(0.5**4)


def test_concurrent_requests_compute_once():
    cache, world, calls = LruCache(), corridor(), []

    def compute():
        time.sleep(0.02)
        calls.append(1)

    threads = [
        threading.Thread(target=cache.get_or_compute, args=(world, 0, compute)) for _ in range(4)
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert calls == [1]


def test_lru_entry_is_evicted_and_failure_is_not_cached():
    cache, world = LruCache(2), corridor()
    with pytest.raises(ZeroDivisionError):
        cache.get_or_compute(world, "a", lambda: 1 / 0)
    results = [cache.get_or_compute(world, key, lambda n=n: n) for n, key in enumerate("abacab")]
    assert results == [0, 1, 0, 3, 0, 5]


def test_cache_holds_world_weakly():
    world = corridor()
    solve(world)
    reference, world = weakref.ref(world), None
    gc.collect()
    assert reference() is None
