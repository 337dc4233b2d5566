"""Compilation of the training loop with Numba. The loop itself is in loop.py.

A worker process compiles each variant of the loop into Numba's disk cache, and this process only
loads it. A slow or failing compiler therefore neither blocks nor crashes a run.

    dispatcher.py    starts the compilation of a variant, loads it and calls it
    entry_point.py   generates the function that passes the arguments to the loop
    dependencies.py  finds and hashes everything that a function refers to
    cache.py         names and verifies the cache files
    worker_pool.py   sends compile jobs to worker processes
    worker.py        the worker process
"""
