"""The disk cache. An entry is a manifest that names a source file and checksums its compiled files.

Numba detects neither edits to other modules nor corrupt files. The manifest's name covers the
first, and the checksum the second. Every compilation writes new files and then replaces the
manifest, so concurrent processes never modify a file that another is loading.
"""

import hashlib
import os
import sys
import tempfile
from contextlib import suppress
from functools import cache
from importlib import import_module
from importlib.metadata import version
from pathlib import Path
from typing import Any
from uuid import uuid4

import numpy as np
from platformdirs import user_cache_dir

from agent.debugger.jit.dependencies import hash_dependencies
from agent.debugger.jit.entry_point import EntryPoint
from envs.file_io import write_atomically

_JIT_SOURCES = [path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py"))]


def _describe_toolchain() -> tuple[object, ...]:
    """Return everything besides the Python code that determines the machine code."""
    import llvmlite.binding as llvm

    processor = llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()
    variables = sorted(item for item in os.environ.items() if item[0].startswith("NUMBA_"))
    return sys.version, version("numba"), version("llvmlite"), np.__version__, processor, *variables


def hash_entry_point(entry_point: EntryPoint) -> str:
    return hash_dependencies((entry_point.source, *entry_point.namespace.values(), *_JIT_SOURCES))


def get_manifest_path(code_hash: str) -> Path:
    key = hash_dependencies((code_hash, _describe_toolchain()))
    return _get_cache_directory() / f"loop_{key[:24]}"


def _get_cache_directory() -> Path:
    directory = Path(os.environ.get("NUMBA_CACHE_DIR") or user_cache_dir("qscope", appauthor=False))
    with suppress(OSError):
        directory.mkdir(parents=True, exist_ok=True)
    is_writable = directory.is_dir() and os.access(directory, os.W_OK)
    return directory.absolute() if is_writable else Path(_get_temporary_directory().name)


@cache
def _get_temporary_directory() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(ignore_cleanup_errors=True)


def _compute_checksum(source_path: Path) -> str:
    paths = [source_path, *sorted(source_path.parent.glob(f"*/{source_path.stem}.*.nb[ic]"))]
    return hashlib.sha256(b"".join(path.read_bytes() for path in paths)).hexdigest()


def compile_entry(manifest_path: Path, source: str, namespace: dict[str, Any]) -> None:
    source_path = manifest_path.with_name(f"{manifest_path.name}_{uuid4().hex[:8]}.py")
    source_path.write_text(source, "utf-8")
    try:
        _compile_source(source_path, namespace)
    except Exception:
        source_path.unlink()
        raise
    with write_atomically(manifest_path) as temporary_path:
        temporary_path.write_text(f"{source_path.name} {_compute_checksum(source_path)}")


def load_entry(manifest_path: Path) -> Any:
    """Return the compiled entry point. Raise an exception if the entry is missing or corrupt."""
    source_name, checksum = manifest_path.read_text().split()
    source_path = manifest_path.with_name(source_name)
    if _compute_checksum(source_path) != checksum:
        raise OSError(f"the compiled files of {source_path} are corrupt")
    # The namespace is empty, so a miss in Numba's cache fails instead of compiling here.
    return _compile_source(source_path, {})


def import_numba() -> Any:
    # Numba imports scipy.linalg. Importing in the solver's order avoids a cycle between threads.
    import_module("scipy.sparse.linalg")
    return import_module("numba")


def _compile_source(source_path: Path, namespace: dict[str, Any]) -> Any:
    numba = import_numba()
    namespace = {**namespace, "__name__": __name__, "numba": numba, "np": np}
    exec(compile(source_path.read_bytes(), source_path, "exec"), namespace)
    signature = tuple(namespace["train"].__annotations__.values())
    return numba.njit([signature], cache=True, nogil=True)(namespace["train"])
