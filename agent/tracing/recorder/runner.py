"""Runs the program as `python` would, instrumenting its own modules as they are imported.

The job arrives as a line of JSON on stdin, and closing stdin requests a stop. Trace messages are
written to stdout.
"""

from __future__ import annotations

import ast
import atexit
import builtins
import importlib.machinery
import importlib.util
import json
import linecache
import os
import signal
import sys
import threading
import types
from contextlib import suppress
from typing import Any

from .crash_report import describe_crash
from .data_flow import DataFlow
from .file_backups import FileBackups
from .instrumentation import Instrumenter
from .protocol import PROGRAM_END_REASONS, MessageWriter, RecordingJob
from .shims import Shims, install_notebook_builtins
from .tracer import Tracer

_STANDARD_LIBRARY = os.path.dirname(os.__file__)
_QSCOPE_PACKAGES = ("agent", "envs", "tui")
_QSCOPE_ROOT = os.path.realpath(os.path.join(os.path.dirname(__file__), "../../.."))
_GYMNASIUM_PACKAGES = ("gymnasium", "farama_notifications", "cloudpickle", "typing_extensions")
# The time allowed for the final messages after the parent closes stdin.
_SHUTDOWN_TIMEOUT_SECONDS = 10


def main() -> None:
    control_pipe, writer = os.fdopen(os.dup(0), "rb", buffering=0), MessageWriter(os.dup(1))
    job = RecordingJob(*json.loads(control_pipe.readline()))
    os.dup2(job.stdin_descriptor or os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    for stream in (sys.stdout, sys.stderr):
        # The parent decodes UTF-8, whereas a pipe defaults to the locale's encoding.
        stream.reconfigure(encoding="utf-8", errors="backslashreplace")  # type: ignore[union-attr]
    Runner(job, writer).run(control_pipe)


class Runner:
    def __init__(self, job: RecordingJob, writer: MessageWriter) -> None:
        self._job, self._writer = job, writer
        self._tracer = Tracer(writer, job.max_steps, self.stop)
        self._flow = DataFlow(self._tracer)
        self.shims = Shims(job.seed, lambda text: writer.send("warning", text=text))
        self._stop_lock = threading.Lock()
        self._file_count = 0
        self._backups = FileBackups(job.backup_directory)
        self._original_input, self._is_at_prompt = input, False
        self._future_imports: list[ast.stmt] = []

    def run(self, control_pipe: Any) -> None:
        job = self._job
        threading.Thread(target=self._wait_for_stop, args=[control_pipe], daemon=True).start()
        threading.Thread(target=self._report_progress, daemon=True).start()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._tracer.disable_probes)
        # Python runs this last, once the program's threads and exit handlers have finished.
        atexit.register(self._finish)
        builtins.input = self._read_input
        sys.meta_path[:] = [
            _InstrumentingFinder(self),
            *sys.meta_path,
            _FallbackFinder(self.shims, job.site_packages),
        ]
        sys.argv = [job.name, *job.arguments]
        sys.path.insert(0, os.path.dirname(os.path.realpath(job.path)))
        module = sys.modules["__main__"] = types.ModuleType("__main__")
        try:
            if job.cells is None:
                module.__file__ = job.path
                codes: Any = [self.compile_file(job.path)]
            else:
                install_notebook_builtins()
                for text, _ in job.cells:
                    with suppress(SyntaxError, ValueError):  # Raised again when the cell runs.
                        self.shims.gym_api.scan_tree(ast.parse(text))
                codes = (
                    self._compile_cell(cell_number, *cell)
                    for cell_number, cell in enumerate(job.cells, 1)
                )
            for code in codes:
                exec(code, vars(module))

        except BaseException as error:
            if not self._writer.is_owner_process:
                raise  # The interpreter sets the exit status of a forked process.
            if not isinstance(error, SystemExit):
                self.stop(*describe_crash(error))
            elif error.code not in (0, None):
                self.stop("exit", str(error.code))

    def _finish(self) -> None:
        if not self._stop_lock.locked():
            self.stop("finished")

    def _read_input(self, prompt: object = "", /) -> str:
        """Replace `input`, and stop the program if stdin has no more lines."""
        self._is_at_prompt = True
        try:
            return self._original_input(prompt)
        except EOFError:
            self.stop("input")
            raise
        finally:
            self._is_at_prompt = False

    def stop(self, reason: str, detail: str = "") -> None:
        """Send the final messages and exit. An early stop raises no catchable exception.

        In a forked process it returns instead, because only the owner process is recorded.
        """
        self._tracer.disable_probes()
        if not self._writer.is_owner_process:
            return
        self._stop_lock.acquire()
        if reason == "input":
            self._backups.discard_for_completed_files()
        with suppress(OSError):
            self._tracer.send_tables()
            self._writer.send("end", reason=reason, detail=detail)
        for stream in (sys.stdout, sys.stderr):
            with suppress(Exception):
                stream.flush()
        if reason in PROGRAM_END_REASONS:
            # At exit, Python clears the modules that are still referenced, which closes their open
            # files.
            self._modules = list(sys.modules.values())
            if reason != "finished":
                sys.exit()
        else:
            os._exit(0)

    def _wait_for_stop(self, control_pipe: Any) -> None:
        control_pipe.read()
        timer = threading.Timer(_SHUTDOWN_TIMEOUT_SECONDS, _kill_process_group)
        timer.daemon = True
        timer.start()
        if self._is_at_prompt and not self._stop_lock.locked():
            self.stop("input")
        if not self._stop_lock.locked():
            # The program then stops before its next step, if it takes one.
            self._tracer.max_steps = 0
            if not threading.Event().wait(0.3) and self._stop_lock.acquire(blocking=False):
                with suppress(OSError):
                    self._tracer.send_tables()
                _kill_process_group()

    def _report_progress(self) -> None:
        with suppress(OSError):
            while not threading.Event().wait(0.2):
                self._writer.send(
                    "progress",
                    steps=self._tracer.step_count,
                    writes=self._writer.count_rows("write"),
                )

    def compile_file(self, path: str) -> types.CodeType:
        self._writer.send("file", path=path)
        with open(path, "rb") as file:
            data = file.read()
        tree = ast.parse(data, path)
        source = importlib.util.decode_source(data)
        self.shims.gym_api.scan_tree(tree)
        return self._compile_tree(tree, path, path, None, source)

    def _compile_cell(self, cell: int, python: str, original_source: str) -> types.CodeType:
        name = f"{self._job.name}, cell {cell}"
        linecache.cache[name] = len(python), None, python.splitlines(True), name
        tree = ast.parse(python, name)
        # In IPython, a future import may be anywhere in a cell, and applies to later cells too.
        imports = [node for node in tree.body if getattr(node, "module", "") == "__future__"]
        self._future_imports += imports
        tree.body = self._future_imports + [node for node in tree.body if node not in imports]
        return self._compile_tree(tree, name, self._job.path, cell, original_source)

    def _compile_tree(
        self, tree: ast.Module, name: str, path: str, cell: int | None, source: str
    ) -> types.CodeType:
        self._writer.send("source", path=path, cell=cell, text=source)
        self._tracer.files.add(name)
        self._file_count += 1
        instrumenter = Instrumenter(
            self._tracer, self._flow, self._file_count - 1, self._job.step_function
        )
        return instrumenter.compile_module(tree, name)


class _InstrumentingFinder:
    """An import hook that instruments the program's modules and patches some libraries."""

    def __init__(self, runner: Runner) -> None:
        self._runner = runner

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name in sys.builtin_module_names:
            return None
        spec: Any = importlib.machinery.PathFinder.find_spec(name, path)
        if name in _QSCOPE_PACKAGES:
            spec = _find_program_module(name) or spec
            if spec and not spec.origin:  # A namespace package, which `PathFinder` would skip.
                return spec
        if spec is None or type(spec.loader) is not importlib.machinery.SourceFileLoader:
            return None
        if spec.origin.startswith(_STANDARD_LIBRARY) or "-packages" in spec.origin:
            return _add_import_patch(spec, self._runner.shims)
        vars(spec.loader)["get_code"] = lambda _: self._runner.compile_file(spec.origin)
        return spec


class _FallbackFinder:
    """An import hook, consulted last, for modules that the user's interpreter lacks."""

    def __init__(self, shims: Shims, site_packages: str) -> None:
        self._shims, self._qscope_site_packages = shims, site_packages

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name in _GYMNASIUM_PACKAGES and sys.version_info >= (3, 10):
            spec = importlib.machinery.PathFinder.find_spec(name, [self._qscope_site_packages])
            return (_add_import_patch(spec, self._shims) or spec) if spec else None
        module = self._shims.create_missing_module(name)
        loader: Any = types.SimpleNamespace(create_module=lambda _: module, exec_module=id)
        return importlib.machinery.ModuleSpec(name, loader, is_package=True) if module else None


def _find_program_module(name: str) -> Any:
    """Return the spec of the module `name` outside qscope's installation, or None."""
    entries = [entry for entry in sys.path if os.path.realpath(entry) != _QSCOPE_ROOT]
    spec = importlib.machinery.PathFinder.find_spec(name, entries)
    # A directory without Python files holds data, so the import means qscope's package.
    directories = (spec and spec.submodule_search_locations) or []
    names = (name for entry in directories for *_, files in os.walk(entry) for name in files)
    return spec if not directories or any(name.endswith(".py") for name in names) else None


def _add_import_patch(spec: Any, shims: Shims) -> Any:
    patch, execute = shims.import_patches.get(spec.name), spec.loader.exec_module
    if patch is None:
        return None
    spec.loader.exec_module = lambda module: (execute(module), patch(module))
    return spec


def _kill_process_group() -> None:
    if hasattr(os, "killpg") and os.getpgrp() == os.getpid():
        os.killpg(0, signal.SIGKILL)
    os._exit(0)
