"""Tabular learners, the exact solver and the debugger. docs/python.md describes the public API.

The learning algorithms are in `learning/`.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from agent.debugger.breakpoints import Breakpoint
from agent.debugger.run import Run
from agent.learning.types import Step
from agent.settings import Settings

if TYPE_CHECKING:
    from agent.analysis.comparison import compare
    from agent.analysis.diagnosis import diagnose
    from agent.analysis.solution import evaluate, solve
    from agent.analysis.table_report import check
    from agent.serialization.saved_runs import load, save
    from agent.serialization.tables.reader import read_table
    from agent.serialization.tables.writer import write_table
    from agent.tracing.program_report import debug

__all__ = [
    "Breakpoint",
    "Run",
    "Settings",
    "Step",
    "check",
    "compare",
    "debug",
    "diagnose",
    "evaluate",
    "load",
    "read_table",
    "save",
    "solve",
    "write_table",
]

# Imported lazily: most of these modules import SciPy, which would delay the app's first frame.
_LAZY_MODULES = {
    "check": "analysis.table_report",
    "compare": "analysis.comparison",
    "debug": "tracing.program_report",
    "diagnose": "analysis.diagnosis",
    "evaluate": "analysis.solution",
    "solve": "analysis.solution",
    "load": "serialization.saved_runs",
    "save": "serialization.saved_runs",
    "read_table": "serialization.tables.reader",
    "write_table": "serialization.tables.writer",
}


def __getattr__(name: str) -> Any:
    if name not in _LAZY_MODULES:
        raise AttributeError(f"module 'agent' has no attribute {name!r}")
    return getattr(import_module(f"agent.{_LAZY_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
