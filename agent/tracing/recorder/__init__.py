"""Runs a user's program in the user's interpreter. It logs every step and table write, and traces
the data flow of a sample of them.

It requires only the Python 3.9 standard library, and imports nothing else from qscope.

Running the program:
    runner.py               runs it as `python` would, and stops it at a limit
    shims.py                patches for deprecated ids, blocking GUI calls and Numba
    gym_substitute.py, gym_adapter.py    old `gym`, on top of Gymnasium
    file_backups.py         keeps the files that a stopped program had begun to overwrite
    crash_report.py         attributes a crash to the program or to a shim
    protocol.py             the messages to and from the parent process

Inserting probes, as pytest does for `assert`:
    instrumentation.py, expression_rewriter.py    rewrite statements and expressions
    source_analysis.py      the static facts that they need

Logging:
    tracer.py               the state that the probes share
    call_probe.py           logs calls to `step` and `reset`, and thresholds such as ε
    write_probe.py          logs writes to tables
    containers.py           identifies tables and their cells
    encoding.py, environments.py    convert states, tables and models to numbers

Tracing:
    sampler.py              opens and closes the tracing windows
    data_flow.py            the probes for reads, operators and calls
    library_calls.py        the data flow through `max`, `sum`, `np.dot` and their kin
    shadows.py              links the program's values to their nodes
    tape.py                 the nodes
"""
