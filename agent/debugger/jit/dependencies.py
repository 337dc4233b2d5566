"""The functions and constants that a function refers to. Numba compiles them all into it."""

import dis
import hashlib
import inspect
import sys
from collections.abc import Iterator
from enum import Enum, EnumType
from functools import cache
from types import CodeType, FunctionType, ModuleType, NoneType
from typing import Any

import numpy as np

_LIBRARIES = {"numba", "numpy", "scipy", *sys.stdlib_module_names}
_NON_USER_PACKAGES = {"agent", "envs", *_LIBRARIES}
_CONSTANT_TYPES = (
    NoneType,
    int,
    float,
    complex,
    str,
    bytes,
    np.generic,
    np.ndarray,
    np.dtype,
    Enum,
)


class UnsupportedDependencyError(ValueError):
    """A compiled rule could silently differ from the interpreted one because of this value."""


def is_user_code(value: Any) -> bool:
    return _get_module_name(value).partition(".")[0] not in _NON_USER_PACKAGES


def _get_module_name(value: Any) -> str:
    is_module = isinstance(value, ModuleType)
    return str(value.__name__ if is_module else getattr(value, "__module__", ""))


def _is_library_member(value: Any) -> bool:
    """Numba's `random` modules are excluded, because they ignore the interpreter's seed."""
    name = _get_module_name(value)
    is_exported = getattr(sys.modules.get(name), getattr(value, "__name__", ""), None) is value
    return is_exported and name.partition(".")[0] in _LIBRARIES and "random" not in name


def iter_dependencies(value: Any, seen: set[object]) -> Iterator[Any]:
    """Yield `value` and all that it refers to. Library members are yielded as their names."""
    value = getattr(value, "py_func", value)  # Unwraps a function decorated with `numba.njit`.
    if isinstance(value, tuple):
        yield from (type(value), len(value))
        for item in value:
            yield from iter_dependencies(item, seen)
    elif isinstance(value, _CONSTANT_TYPES):
        yield value
    elif isinstance(value, np.ufunc) or _is_library_member(value):
        yield f"{_get_module_name(value)}.{value.__name__}"
    elif isinstance(value, type) and issubclass(value, tuple | Enum | BaseException):
        yield value
    elif isinstance(value, FunctionType):
        yield value
        if value not in seen:
            seen.add(value)
            yield from _iter_function_dependencies(value, seen)
    else:
        raise UnsupportedDependencyError(f"it uses {value!r:.60}")


def _iter_function_dependencies(function: FunctionType, seen: set[object]) -> Iterator[Any]:
    cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
    variables = function.__globals__ | {name: cell.cell_contents for name, cell in cells}
    bytecode, paths = _inspect_code(function.__code__)
    yield bytecode
    for name, *attributes in paths:
        value = variables.get(name)
        while isinstance(value, ModuleType) and attributes:
            yield value
            value = getattr(value, attributes.pop(0), None)
        yield from iter_dependencies(value, seen)
    yield from iter_dependencies(function.__defaults__, seen)


@cache
def _inspect_code(code: CodeType) -> tuple[str, list[list[str]]]:
    """Return a description of `code`, and its non-local dotted names, such as ["np", "max"]."""
    descriptions: list[object] = [code.co_code, code.co_names, code.co_varnames]
    paths: list[list[str]] = []
    path: list[str] = []
    for instruction in dis.get_instructions(code):
        if instruction.opname in ("LOAD_GLOBAL", "LOAD_DEREF"):
            paths.append(path := [instruction.argval])
        elif instruction.opname in ("LOAD_ATTR", "LOAD_METHOD"):
            path.append(instruction.argval)
        elif instruction.opname != "EXTENDED_ARG":
            path = []
    for constant in code.co_consts:
        description, inner_paths = (
            _inspect_code(constant) if isinstance(constant, CodeType) else (constant, [])
        )
        descriptions.append(description)
        paths += inner_paths
    return repr(descriptions), paths


def find_user_modules(value: Any) -> set[ModuleType]:
    """Return the modules outside qscope and its libraries that define a dependency of `value`."""
    definitions = (
        item
        for item in iter_dependencies(value, set())
        if isinstance(item, FunctionType | ModuleType | type)
    )
    return set(filter(None, map(inspect.getmodule, filter(is_user_code, definitions))))


def hash_dependencies(value: Any) -> str:
    """Return a hash that is the same in any process in which `value` behaves the same."""
    digest = hashlib.sha256()
    for item in iter_dependencies(value, set()):
        if isinstance(item, np.ndarray):
            item = item.dtype, item.shape, item.tobytes()
        elif isinstance(item, EnumType):
            item = list(item.__members__.values())
        elif isinstance(item, type):
            item = item.__name__, getattr(item, "_fields", ()), getattr(item, "_field_defaults", ())
        elif isinstance(item, FunctionType | ModuleType):
            item = item.__name__
        digest.update(f"{item!r},".encode())
    return digest.hexdigest()
