"""Learners from a user's rule file, which defines one function that changes `q` in place:

def update(q, state, action, reward, next_state, terminated, alpha, gamma): ...

Only `load_rule_file` executes a file. Data files and `Settings` can name a learner that it has
registered, but never call it.
"""

import ast
import hashlib
import inspect
import random
import re
import sys
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from agent.learning.exploration import get_max_q
from agent.learning.learner import Learner, UpdateRule
from agent.learning.registry import LEARNERS
from agent.learning.step_size import advance_step_size
from agent.learning.types import NO_ACTION, Agent, Transition, Update
from envs.errors import InputError, add_error_context
from envs.file_io import MEGABYTE, read_bytes
from envs.gym.user_code import describe_user_error
from envs.gym.user_imports import prefer_user_imports

PARAMETERS = ("q", "state", "action", "reward", "next_state", "terminated", "alpha", "gamma")
SIGNATURE = f"def update({', '.join(PARAMETERS)}):"
MAX_MAGNITUDE = 1e200  # A larger value counts as diverged.
_MAX_FILE_BYTES = 5 * MEGABYTE
_random_state_lock = threading.Lock()


@dataclass(frozen=True)
class RuleFileLearner(Learner):
    """Its `Update` has what the file wrote as `q_after`, and Q-learning's target for comparison."""

    path: Path = Path()
    digest: str = ""  # Of the file's contents when it was executed.

    is_rule_file = True

    def has_changed(self) -> bool:
        with suppress(InputError):  # An editor may be replacing the file.
            return _compute_digest(read_bytes(self.path, _MAX_FILE_BYTES)) != self.digest
        return False


class RuleKey(str):
    """The key of a loaded rule file in `LEARNERS`, which must not be taken for a path."""


def is_rule_file_name(algo: object) -> bool:
    is_path = isinstance(algo, str | Path) and not isinstance(algo, RuleKey)
    return is_path and str(algo).strip().lower().endswith(".py")


def resolve_changes(changes: Mapping[str, Any]) -> Mapping[str, Any]:
    """Return setting `changes` with a rule file's path replaced by its key in `LEARNERS`."""
    return {**changes, "algo": resolve_algo(changes["algo"])} if "algo" in changes else changes


def resolve_algo(algo: Any) -> Any:
    """Return `algo`, or its key in `LEARNERS` if it is the path of a rule file."""
    return load_rule_file(algo) if is_rule_file_name(algo) else algo


def load_rule_file(name: str | Path) -> str:
    """Execute the file `name` unless it is unchanged, and return its key in `LEARNERS`.

    The key is the file's name. Another version or file of that name gets a suffix such as "#2", so
    that existing runs keep their rule.
    """
    path = Path(str(name).strip()).expanduser().resolve()
    with add_error_context(str(name)):
        source = read_bytes(path, _MAX_FILE_BYTES)
        digest = _compute_digest(source)
        for version in count(1):
            key = RuleKey(path.name if version == 1 else f"{path.name}#{version}")
            if not (learner := LEARNERS.get(key)):
                break
            if isinstance(learner, RuleFileLearner) and (learner.path, learner.digest) == (
                path,
                digest,
            ):
                return key
        rule = _make_rule(_execute_file(path, source, digest), source)
    LEARNERS[key] = RuleFileLearner(path.name, rule, "best Q in {s}", path=path, digest=digest)
    return key


def _compute_digest(source: bytes) -> str:
    return hashlib.sha256(source).hexdigest()


def _execute_file(path: Path, source: bytes, digest: str) -> ModuleType:
    module = ModuleType(f"qscope_rule_{digest[:12]}")
    # Printing to stderr keeps `--json` valid.
    vars(module).update(__file__=str(path), print=_print_to_stderr)
    sys.modules[module.__name__] = module
    try:
        with prefer_user_imports(path.parent):
            exec(compile(source, path, "exec"), vars(module))
    except (Exception, SystemExit) as error:
        raise InputError(f"{describe_user_error('importing the file', error)}.") from error
    try:
        inspect.signature(module.update).bind(*PARAMETERS)
    except (AttributeError, TypeError, ValueError):
        raise InputError(f"it must define a function with these parameters: {SIGNATURE}") from None
    if _only_returns_value(ast.parse(source)):
        raise InputError("update returns a value, but must assign it, as in q[state, action] = ...")
    return module


def _only_returns_value(tree: ast.Module) -> bool:
    """Return whether `update` returns a value, in a file that has no way to write to an array."""
    nodes = list(ast.walk(tree))
    has_write = any(
        isinstance(node, ast.AugAssign)
        or (isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Store))
        or (isinstance(node, ast.Expr) and isinstance(node.value, ast.Call))
        or isinstance(node, ast.ImportFrom)
        for node in nodes
    )
    return not has_write and any(isinstance(node, ast.Return) and node.value for node in nodes)


def _print_to_stderr(*values: object, **options: Any) -> None:
    options.setdefault("file", sys.stderr)
    print(*values, **options)


def _make_rule(module: ModuleType, source: bytes) -> UpdateRule:
    update: Callable[..., object] = module.update
    uses_random = re.search(rb"(?m)^[^#\n]*\brandom\b", source) is not None

    def apply_rule_file(agent: Agent, step: Transition) -> Update:
        q, gamma = agent.q, agent.hyperparameters.gamma
        old_q, alpha = (
            q[step.state, step.action],
            advance_step_size(agent, step.state, step.action, 0),
        )
        next_value = 0.0 if step.terminated else get_max_q(q, step.next_state)
        update(
            q, step.state, step.action, step.reward, step.next_state, step.terminated, alpha, gamma
        )
        new_q = q[step.state, step.action]
        if not abs(new_q) < MAX_MAGNITUDE:
            raise OverflowError
        target = step.reward + gamma * next_value
        return Update(old_q, next_value, target, new_q, NO_ACTION, 0, alpha)

    def apply_with_seed(agent: Agent, step: Transition) -> Update:
        """Seed the global generators from the run's own, so that a rewind repeats their numbers."""
        seed = int(agent.agent_rng.random() * 2**32)
        with _random_state_lock:
            random.seed(seed)
            np.random.seed(seed)
            return apply_rule_file(agent, step)

    rule = apply_with_seed if uses_random else apply_rule_file
    rule.__module__ = module.__name__  # The compiler then treats it as user code.
    vars(rule)["is_rule_file"] = True
    return rule
