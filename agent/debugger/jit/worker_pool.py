"""A pool of worker processes. A worker's first job takes about twice as long as its later ones."""

import os
import pickle
import subprocess
import sys
import threading
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import NamedTuple

from agent.debugger.jit.cache import hash_entry_point
from agent.debugger.jit.dependencies import find_user_modules, is_user_code
from agent.debugger.jit.entry_point import EntryPoint

_MAX_WORKERS = 4
_IDLE_TIMEOUT_SECONDS = 2


class CompileJob(NamedTuple):
    code_hash: str
    pickled_entry_point: bytes
    has_user_code: bool


class WorkerPool:
    def __init__(self, fork_lock: threading.Lock) -> None:
        self._fork_lock = fork_lock  # A fork during `Popen` would inherit and block its pipe.
        # User code needs bounds checks, which a worker applies to all its jobs or to none.
        self._queues = {
            checks_bounds: SimpleQueue[tuple[Path, CompileJob, Future[str]]]()
            for checks_bounds in (False, True)
        }
        self._slots = threading.Semaphore(min(os.cpu_count() or 1, _MAX_WORKERS))

    def submit_job(self, manifest_path: Path, job: CompileJob) -> Future[str]:
        """Return the future of the worker's error message, which is "" on success."""
        response = Future[str]()
        self._queues[job.has_user_code].put((manifest_path, job, response))
        threading.Thread(
            target=self._serve_jobs, args=[job.has_user_code], name="compiler", daemon=True
        ).start()
        return response

    def _serve_jobs(self, checks_bounds: bool) -> None:
        """Send queued jobs to one worker, until the queue stays empty or the worker fails."""
        worker, jobs = None, self._queues[checks_bounds]
        with self._slots, suppress(Empty):
            while True:
                *request, response = jobs.get(timeout=_IDLE_TIMEOUT_SECONDS if worker else 0)
                try:
                    if worker is None:
                        with self._fork_lock:
                            worker = _start_worker(checks_bounds)
                    assert worker.stdin and worker.stdout
                    pickle.dump(request, worker.stdin)
                    worker.stdin.flush()
                    response.set_result(pickle.load(worker.stdout))
                except Exception as error:
                    response.set_result(f"the compiler process failed ({error})")
                    break
        if worker:
            worker.kill()
            worker.communicate()


def make_compile_job(entry_point: EntryPoint) -> CompileJob:
    """Pickle user code by value, because importing it in the worker could have side effects."""
    import cloudpickle

    registered_names = cloudpickle.list_registry_pickle_by_value()
    user_modules = find_user_modules(tuple(entry_point.namespace.values()))
    modules = [module for module in user_modules if module.__name__ not in registered_names]
    for module in modules:
        cloudpickle.register_pickle_by_value(module)
    try:
        return CompileJob(
            hash_entry_point(entry_point),
            cloudpickle.dumps(entry_point),
            is_user_code(entry_point.namespace["rule"]),
        )
    finally:
        for module in modules:
            cloudpickle.unregister_pickle_by_value(module)


def _start_worker(checks_bounds: bool) -> subprocess.Popen[bytes]:
    """Start a worker that receives no Ctrl+C, and imports nothing from the working directory."""
    paths = str(Path(__file__).parents[3]), os.environ.get("PYTHONPATH")
    variables = {"PYTHONPATH": os.pathsep.join(filter(None, paths)), "OPENBLAS_NUM_THREADS": "1"}
    # Level 2 compiles sooner than the default, and the loop is no slower.
    variables |= {"NUMBA_OPT": "2", "NUMBA_BOUNDSCHECK": str(int(checks_bounds))}
    return subprocess.Popen(
        [sys.executable, "-P", "-m", "agent.debugger.jit.worker"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env=os.environ | variables,
        start_new_session=True,
    )
