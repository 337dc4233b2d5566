"""The worker process. It reads compile jobs from stdin, and writes an error message or "" for each.

If its parent exits first, it still finishes the current job, for the next run.
"""

import faulthandler
import gc
import os
import pickle
import sys
from functools import cache
from pathlib import Path
from types import FunctionType
from typing import Any

from llvmlite import ir
from numba import extending, literal_unroll, types

from agent.debugger.jit import cache as disk_cache
from agent.debugger.jit.dependencies import is_user_code, iter_dependencies
from agent.debugger.jit.worker_pool import CompileJob
from agent.debugger.loop import write_step_row

_TIMEOUT_SECONDS = 180


def compile_job(manifest_path: Path, job: CompileJob) -> None:
    entry_point = pickle.loads(job.pickled_entry_point)
    if disk_cache.hash_entry_point(entry_point) != job.code_hash:
        raise ValueError("its source has changed since it was imported")
    for value in iter_dependencies(tuple(entry_point.namespace.values()), set()):
        if isinstance(value, FunctionType):
            _register_function(value)
    namespace = entry_point.namespace | {"to_pointer": extending.intrinsic(_type_pointer_cast)}
    disk_cache.compile_entry(manifest_path, entry_point.source, namespace)


@cache
def _register_function(function: FunctionType) -> None:
    if function is write_step_row:
        extending.overload(function, jit_options={"forceinline": True})(_overload_write_step_row)
        return
    error_model = "python" if is_user_code(function) else "numpy"
    if is_user_code(function):
        function.__module__ = "__main__"  # Numba's cache needs a module that any process has.
    # No fastmath, so that every bit matches the interpreter.
    extending.register_jitable(forceinline=True, error_model=error_model)(function)


def _overload_write_step_row(row, step):  # type: ignore[no-untyped-def]
    """Numba cannot assign a tuple of mixed types to a slice, so unroll that assignment."""

    def write_fields(row, step):  # type: ignore[no-untyped-def]
        column = 0
        for value in literal_unroll(step):
            row[column] = value
            column += 1  # noqa: SIM113 (`literal_unroll` does not support `enumerate`.)

    return write_fields


def _type_pointer_cast(typing_context: Any, address: Any) -> Any:
    """Return the signature and code generator of a cast from an integer to a pointer."""

    def generate_cast(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], context.get_value_type(types.voidptr))

    return types.voidptr(address), generate_cast


@extending.intrinsic  # type: ignore[untyped-decorator]
def _call_next_double(typing_context: Any, function_address: Any, state_address: Any) -> Any:
    """Return the signature and code generator of a call to C's `double next_double(void *)`."""

    def generate_call(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer_type = context.get_value_type(types.voidptr)
        function_type = ir.FunctionType(ir.DoubleType(), [pointer_type])
        function = builder.inttoptr(arguments[0], function_type.as_pointer())
        return builder.call(function, [builder.inttoptr(arguments[1], pointer_type)])

    return types.float64(function_address, state_address), generate_call


@extending.overload_method(types.NamedUniTuple, "random", jit_options={"forceinline": True})
def _overload_random(generator):  # type: ignore[no-untyped-def]
    """Implement `BorrowedGenerator.random`."""
    return lambda generator: _call_next_double(generator.next_double, generator.state)


def main() -> None:
    gc.disable()
    responses, sys.stdout = sys.stdout.buffer, sys.stderr
    try:
        while True:
            request, error_message = pickle.load(sys.stdin.buffer), ""
            faulthandler.dump_traceback_later(_TIMEOUT_SECONDS, exit=True)
            try:
                compile_job(*request)
            except Exception as error:
                error_message = f"{type(error).__name__}: {error}"
            pickle.dump(error_message, responses)
            responses.flush()
    finally:
        os._exit(0)  # Skips a slow interpreter shutdown.


if __name__ == "__main__":
    main()
