"""A restricted unpickler that executes no code from the file.

No global in the file is imported. The few that NumPy writes map to stubs, which build numeric
arrays from bytes that the file contains. Calling any other global raises `InputError`.
"""

import io
import pickle
import pickletools
import re
from collections.abc import Callable
from typing import Any

import numpy as np

from envs.errors import InputError

_MAX_NESTING = 20


class _DtypeStub:
    """A stub for `numpy.dtype`."""

    __slots__ = ("dtype",)

    def __init__(self, code: Any, *_: Any) -> None:
        if not (isinstance(code, str) and re.fullmatch(r"[fiub][1248]|O[48]|U\d{1,4}", code)):
            raise InputError("it holds an array of something other than numbers or text.")
        self.dtype = np.dtype(code)

    def __setstate__(self, state: Any) -> None:
        self.dtype = self.dtype.newbyteorder(state[1])


class _ArrayStub:
    """A stub for the empty array that a pickle creates and then fills through `__setstate__`."""

    __slots__ = ("values",)
    values: Any

    def __setstate__(self, state: Any) -> None:
        _, shape, dtype_stub, is_fortran_order, data = state
        if isinstance(data, list):  # An object array, which is how numpy.save stores a dict.
            self.values = data if shape else data[0]
        else:
            self.values = _decode_array(data, dtype_stub, shape, "F" if is_fortran_order else "C")


class _FactoryStub:
    """A stub for a defaultdict's factory."""

    def __setstate__(self, state: Any) -> None:
        pass


def _decode_array(
    data: Any, dtype_stub: _DtypeStub, shape: Any, order: Any, axes: Any = None
) -> np.ndarray:
    array = np.frombuffer(data, dtype_stub.dtype).reshape(shape, order="F" if order == "F" else "C")
    return array if axes is None else array.transpose(axes)


def _wrap_array(array: np.ndarray) -> _ArrayStub:
    wrapped = _ArrayStub()
    wrapped.values = array
    return wrapped


_STUBS: dict[str, Callable[..., Any]] = {
    "numpy.ndarray": lambda *_: None,
    "numpy.dtype": _DtypeStub,
    "numpy.core.multiarray._reconstruct": lambda *_: _ArrayStub(),
    "numpy.core.multiarray.scalar": lambda dtype_stub, data: _decode_array(
        data, dtype_stub, (), "C"
    ).item(),
    "numpy.core.numeric._frombuffer": lambda *parts: _wrap_array(_decode_array(*parts)),
    "_codecs.encode": lambda text, _: str.encode(text, "latin-1"),  # Bytes, in protocols 0 to 2.
    "collections.defaultdict": lambda *_: {},
    "collections.OrderedDict": lambda: {},
    "functools.partial": lambda *_: _FactoryStub(),
    "__builtin__.bytes": lambda: b"",
}


class _RestrictedUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        stub = _STUBS.get(f"{module.replace('numpy._core', 'numpy.core')}.{name}")

        def reject_call(*_: Any) -> None:
            raise InputError(
                f"this pickle needs {module}.{name}. Only plain data and NumPy arrays of numbers "
                "are read, as anything else could run code. Save the table with numpy.save."
            )

        if stub is None:
            return type("Refused", (), {"__new__": reject_call})
        # A new function each time, because a pickle can set attributes on it.
        return lambda *arguments: stub(*arguments)


def unpickle_safely(data: bytes) -> Any:
    try:
        _validate_opcodes(data)
        return _unwrap_stubs(_RestrictedUnpickler(io.BytesIO(data)).load(), {})
    except InputError:
        raise
    except Exception as error:  # A corrupt pickle can raise almost any exception.
        raise InputError(f"this pickle is cut off or damaged: {error}.") from None


def _validate_opcodes(data: bytes) -> None:
    """Raise `ValueError` if `data` would allocate more than its size or exceed `_MAX_NESTING`."""
    nesting = 0
    for opcode, argument, _ in pickletools.genops(data):
        if opcode.name.endswith(("PUT", "FRAME")) and not 0 <= int(argument or 0) <= len(data):
            raise ValueError(f"the argument of {opcode.name} exceeds the file size")
        if opcode.name.startswith(("EXT", "DUP")):
            raise ValueError(f"the opcode {opcode.name} is not allowed")
        if "TUPLE" in opcode.name:
            nesting += 1
        elif not opcode.name.endswith(("PUT", "GET", "MEMOIZE")):
            nesting = 0
        if nesting > _MAX_NESTING:
            raise ValueError(f"its nesting depth exceeds {_MAX_NESTING}")


def _unwrap_stubs(data: Any, memo: dict[int, Any]) -> Any:
    """Replace array stubs with arrays. `memo` ensures that a shared object is converted once."""
    if id(data) not in memo:
        if isinstance(data, _ArrayStub):
            memo[id(data)] = _unwrap_stubs(data.values, memo)
        elif isinstance(data, dict):
            memo[id(data)] = {key: _unwrap_stubs(value, memo) for key, value in data.items()}
        elif isinstance(data, list):
            memo[id(data)] = [_unwrap_stubs(value, memo) for value in data]
    return memo.get(id(data), data)
