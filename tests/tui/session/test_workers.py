import threading

from tui.session.workers import WorkerPool


def test_result_is_stable_until_collected():
    """A frame reads a result several times, and every read must return the same value."""
    completed = threading.Semaphore(0)
    worker_pool = WorkerPool(completed.release)
    for key, previous_result in ((1, (None, None)), (2, (1, "10"))):
        worker_pool.request_result("curve", key, lambda key=key: lambda: f"{key}0")
        assert completed.acquire(timeout=30)
        assert worker_pool.get_latest_result("curve") == previous_result and worker_pool.is_busy
        worker_pool.collect_results()
        assert worker_pool.get_result("curve", key) == f"{key}0" and not worker_pool.is_busy
