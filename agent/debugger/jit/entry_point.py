"""Source generation for the compiled function that calls the training loop.

It takes the loop's arguments as a flat list, and rebuilds their named tuples. Arrays and generators
are rebuilt from addresses, without an owner, because reference counting slows the loop (see
docs/code.md).
"""

import ctypes
import dataclasses
from functools import cache, lru_cache
from typing import Any, NamedTuple

import numpy as np

from agent.debugger.episode_probe import EpisodeProbe
from agent.debugger.jit.dependencies import is_user_code
from agent.debugger.loop import TrainingJob, run_training_loop
from agent.learning.learner import UpdateRule
from agent.learning.step import start_episode
from agent.learning.types import Hyperparameters
from envs.model import Model, sample_start_state, select_outcome_sampler

_TEMPLATE = """\
def train(
    {parameters}
):
    return run_training_loop(rule, sample_start_state, sample_outcome, {arguments})
"""
_STACKED_TEMPLATE = """\
def train(
    {parameters}
):
    for index in range(len(agent_q)):
        arguments = ({arguments})
        model, env_rng, agent = arguments[:3]
        if agent.counters.step == 0:
            start_episode(agent, sample_start_state, model, env_rng)
        if agent.counters.episode < job_until_episode:
            run_training_loop(rule, sample_start_state, sample_outcome, *arguments)
"""
_STACKED_ARGUMENTS = ("env_rng", "agent", "history", "probe")  # See stacked_runs.py.
# Each item of these is one argument.
_FLAT_TYPES = {Model, Hyperparameters, TrainingJob, EpisodeProbe, list}


class EntryPoint(NamedTuple):
    source: str  # Defines `train`, with Numba types as its annotations.
    namespace: dict[str, Any]  # The functions and classes that `source` refers to.


class BorrowedGenerator(NamedTuple):
    """The addresses from `BitGenerator.ctypes`. Its only compiled method is `random()`."""

    next_double: int
    state: int


@lru_cache(64)
def borrow_generator(generator: np.random.Generator) -> BorrowedGenerator:
    interface = generator.bit_generator.ctypes
    next_double = ctypes.cast(interface.next_double, ctypes.c_void_p).value
    return BorrowedGenerator(next_double or 0, interface.state_address)


def can_borrow_generators(rule: UpdateRule) -> bool:
    """Return whether `rule` is known to call no method of a generator except `random()`."""
    return not is_user_code(rule) or hasattr(rule, "is_rule_file")


def generate_entry_point(
    rule: UpdateRule,
    arguments: dict[str, Any],
    constants: dict[str, object],
    is_stacked: bool = False,
) -> EntryPoint:
    """Return the entry point for `arguments` of these types.

    `constants` fixes scalars or array shapes by path, such as "model_n_actions".
    """
    namespace: dict[str, Any] = {
        "run_training_loop": run_training_loop,
        "start_episode": start_episode,
        "rule": rule,
        "sample_start_state": sample_start_state,
        "sample_outcome": select_outcome_sampler(arguments["model"]),
    }
    parameters = []

    def generate_stacked_expression(value: Any, path: str) -> str:
        is_record = dataclasses.is_dataclass(value)
        dtype = get_record_dtype(value.__class__) if is_record else np.asarray(value).dtype
        dimensions = 0 if is_record else np.ndim(value)
        parameters.append(
            f"{path}: {_format_numba_type(np.empty((0,) * (dimensions + 1), dtype), None)},"
        )
        if not dimensions:
            return f"{path}[index]"
        shape = str(constants.get(f"{path}_shape", f"{path}.shape[1:]"))
        shape = shape.replace("len(agent_q)", "agent_q.shape[1]")
        return f"numba.carray(to_pointer({path}[index].ctypes.data), {shape}, {path}.dtype)"

    def generate_expression(value: Any, path: str, annotation: Any = None) -> str:
        if value is None or (isinstance(value, tuple) and not value):
            return repr(value)
        if isinstance(value, np.random.Generator) and can_borrow_generators(rule):
            value = borrow_generator(value)
        is_per_run = isinstance(value, np.ndarray) or dataclasses.is_dataclass(value)
        is_per_run |= path.endswith("rng_state")
        if is_stacked and is_per_run and path.startswith(_STACKED_ARGUMENTS):
            return generate_stacked_expression(value, path)
        if isinstance(value, tuple):
            namespace[f"{path}_class"] = record_class = type(value)
            hints = getattr(record_class, "__annotations__", {})
            fields = (
                generate_expression(field, f"{path}_{name}", hints.get(name))
                for name, field in value._asdict().items()  # type: ignore[attr-defined]
            )
            return f"{path}_class({', '.join(fields)})"
        parameters.append(f"{path}: {_format_numba_type(value, annotation)},")
        if isinstance(value, np.ndarray):
            shape = constants.get(f"{path}_shape", f"{path}.shape")
            return f"numba.carray(to_pointer({path}.ctypes.data), {shape}, {path}.dtype)"
        return str(constants.get(path, path))

    expressions = ", ".join(generate_expression(value, name) for name, value in arguments.items())
    template = _STACKED_TEMPLATE if is_stacked else _TEMPLATE
    source = template.format(parameters="\n    ".join(parameters), arguments=expressions)
    return EntryPoint(source, namespace)


def _format_numba_type(value: Any, annotation: Any) -> str:
    if isinstance(value, np.random.Generator):
        return "numba.typeof(np.random.default_rng(0))"
    if dataclasses.is_dataclass(value):
        return f"numba.from_dtype(np.{get_record_dtype(type(value))!r})"  # type: ignore[arg-type]
    if isinstance(value, np.ndarray):
        if not value.flags.c_contiguous:
            raise ValueError("its memory contains an array that is not C-contiguous")
        return f"numba.types.Array(numba.from_dtype(np.{value.dtype!r}), {value.ndim}, 'C')"
    return f"numba.from_dtype(np.{np.dtype(float if annotation is float else type(value))!r})"


@cache
def get_record_dtype(record_class: Any) -> np.dtype[Any]:
    fields = dataclasses.fields(record_class)
    return np.dtype([(field.name, type(field.default)) for field in fields], align=True)


def flatten_arguments(
    arguments: tuple[Any, ...], records: list[tuple[Any, np.void]], borrows_generators: bool
) -> list[Any]:
    """Return the entry point's arguments. Each dataclass and its copy are added to `records`."""
    leaves: list[Any] = []
    for value in arguments:
        if type(value) in _FLAT_TYPES:
            leaves += value
        elif isinstance(value, tuple):
            leaves += flatten_arguments(value, records, borrows_generators)
        elif borrows_generators and type(value) is np.random.Generator:
            leaves += borrow_generator(value)
        elif hasattr(value, "__dataclass_fields__"):
            dtype = get_record_dtype(value.__class__)
            leaves.append(
                np.array(tuple(map(value.__getattribute__, dtype.fields or ())), dtype)[()]
            )
            records.append((value, leaves[-1]))
        elif value is not None:
            leaves.append(value)
    return leaves
