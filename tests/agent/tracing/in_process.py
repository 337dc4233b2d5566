"""Records a program in the test's own process, which is much faster than in a subprocess."""

import ast
import os
import random
import tempfile
import textwrap
import warnings
from pathlib import Path
from unittest import mock

import numpy as np

from agent.serialization.recordings import Recording
from agent.tracing.recorder.data_flow import DataFlow
from agent.tracing.recorder.instrumentation import Instrumenter
from agent.tracing.recorder.protocol import MessageWriter
from agent.tracing.recorder.tracer import Tracer
from agent.tracing.report import analyze_recording
from agent.tracing.trace_reader import TraceReader

NAME = "homework.py"


class StepLimitError(Exception):
    pass


def _raise_step_limit(reason):
    raise StepLimitError(reason)


def execute_code(code):
    """Run `code` with seeded generators, and return its variables."""
    random.seed(1)
    np.random.seed(1)
    variables = {"__name__": "__main__"}
    entropy = mock.patch("numpy.random.bit_generator.randbits", random.Random(1).getrandbits)
    with entropy, warnings.catch_warnings(action="ignore"):
        exec(code, variables)
    return variables


def record_source(source, max_steps=30_000):
    source, recording = textwrap.dedent(source), Recording(NAME)
    with tempfile.TemporaryFile() as file:
        writer = MessageWriter(os.dup(file.fileno()))
        tracer = Tracer(writer, max_steps, _raise_step_limit)
        tracer.files.add(NAME)
        writer.send("source", path=str(Path(NAME).absolute()), cell=None, text=source)
        instrumenter = Instrumenter(tracer, DataFlow(tracer), 0, "step")
        try:
            execute_code(instrumenter.compile_module(ast.parse(source), NAME))
        except StepLimitError:
            recording.stop_reason = "It was cut short."
        tracer.send_tables()
        file.seek(0)
        reader = TraceReader(recording, Path(NAME))
        reader.read_messages(file)
    return reader.build_recording()


def analyze_source(source, world=None, max_steps=30_000):
    report = analyze_recording(record_source(source, max_steps), world)
    assert not report.internal_error
    return report


def list_faults(report):
    return [(x.code, x.location.line) for result in report.results for x in result.faults]
