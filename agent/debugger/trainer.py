"""The stepper that trains an agent in a world."""

import operator
from contextlib import suppress
from copy import copy
from dataclasses import replace
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from agent.debugger import loop
from agent.debugger.agent_factory import (
    create_agent,
    create_rngs,
    get_agent_arrays,
    get_rng_states,
    restore_agent_arrays,
)
from agent.debugger.breakpoints import BreakpointSet
from agent.debugger.episode_probe import EpisodeProbe
from agent.debugger.episode_statistics import EpisodeStatistics, create_history
from agent.debugger.jit import dispatcher
from agent.debugger.jit.dependencies import is_user_code
from agent.debugger.loop import TrainingJob
from agent.debugger.rule_supervision import LoopResult, RunJob, supervise_rule
from agent.debugger.stepper import (
    HAS_NUMBA,
    NO_FEATURES,
    STEP_FIELD_TYPES,
    Checkpoint,
    CompileFuture,
    LoopFeatures,
)
from agent.debugger.timeline import NEVER
from agent.learning.learner import Learner, NamedArrays
from agent.learning.step import EnvReset, EnvStep, apply_schedules, start_episode
from agent.learning.types import NO_ACTION, Counters, QTable, Step
from agent.settings import Settings
from agent.solver.policies import make_q_table
from envs.errors import InputError
from envs.model import FloatArray, Model, Outcome, sample_start_state, select_outcome_sampler
from envs.world import Environment, World

_EQUIVALENCE_STEPS = 1000
_equivalent_loops: WeakKeyDictionary[dispatcher.CompiledLoop, bool] = WeakKeyDictionary()


class Trainer:
    is_recorded = False

    def __init__(self, base_world: World, settings: Settings, q: QTable | None = None) -> None:
        self.base_world = base_world
        self.settings, self.world = settings, settings.configure_world(base_world)
        self.env_rng, agent_rng = create_rngs(settings.seed)
        table = make_q_table(self.world, settings.initial_q if q is None else q)
        visits = np.zeros(base_world.shape, np.int64)
        self.agent = create_agent(self.world, settings, table, visits, Counters(), agent_rng)
        self.history = create_history()
        self.last_step: Step | None = None
        self.last_writes: list[tuple[int, int]] | None = None
        self.failure: InputError | None = None
        self._env = base_world.open_env() if base_world.open_env else None
        if self._env:
            self._env.next_seed = settings.seed
        self._start_episode()

    @property
    def can_rewind(self) -> bool:
        return self._env is None

    @property
    def runs_user_code(self) -> bool:
        return self._env is not None

    def is_compiling(self, features: LoopFeatures = NO_FEATURES) -> bool:
        compilation = self._get_compilation(features)
        return bool(compilation and not compilation.done())

    def is_compiled(self, features: LoopFeatures = NO_FEATURES) -> bool:
        return self.get_compiled_loop(features) is not None

    def start_compilation(self, features: LoopFeatures = NO_FEATURES) -> CompileFuture | None:
        if not (self._model and HAS_NUMBA):
            return None
        return dispatcher.start_compilation(
            self._learner.rule, features, self._model, self.agent, self.history
        )

    def advance(
        self,
        job: TrainingJob,
        breakpoint_set: BreakpointSet | None = None,
        step_log: FloatArray | None = None,
    ) -> tuple[int, int]:
        self._raise_if_failed()
        if job.human_action != NO_ACTION or not job.learn:
            # Only the breakpoint variant supports manual actions.
            breakpoint_set = breakpoint_set or BreakpointSet()
        options = breakpoint_set, step_log, None
        features = LoopFeatures(breakpoint_set is not None, step_log is not None)
        is_single_step = job.until_step == self.agent.counters.step + 1
        q_before = self.agent.q.copy() if is_single_step and self._learner.is_rule_file else None
        result = self._run_job(self.get_compiled_loop(features), job, *options)
        last_step, hit_step, hit_mask = result
        self._set_last_step(last_step)
        if q_before is not None:
            cells = np.argwhere(q_before != self.agent.q).tolist()
            self.last_writes = [(state, action) for state, action in cells]
        self._complete_job()
        return int(hit_step), int(hit_mask)

    def advance_with(
        self, compiled: dispatcher.CompiledLoop | None, job: TrainingJob, probe: EpisodeProbe | None
    ) -> None:
        """Like `advance`, with the result of `get_compiled_loop`, and an optional `probe`."""
        self._run_job(compiled, job, None, None, probe)
        self._complete_job()

    def _complete_job(self) -> None:
        if self._env:  # It never reports a hidden state.
            self.world.fill_hidden_rows(self.agent.q)
        self._raise_if_failed()

    def apply_settings(self, settings: Settings) -> None:
        previous, counters = self.settings, self.agent.counters
        if settings.algo == previous.algo:
            world_changed = (settings.slip, settings.rewards) != (previous.slip, previous.rewards)
            retained_arrays = self._learner.get_retained_arrays(self.agent, world_changed)
            if settings.alpha == previous.alpha:
                retained_arrays["update_counts"] = self.agent.update_counts
        else:
            retained_arrays, counters.recent_count, counters.next_action = {}, 0, NO_ACTION
        self._rebuild_agent(settings, counters, retained_arrays)
        if settings.initial_q != previous.initial_q:
            agent = self.agent
            is_unvisited = (
                self.world.action_mask & (agent.visits == 0) & (agent.q == previous.initial_q)
            )
            for table in (agent.q, *self._learner.get_tables(agent)):
                table[is_unvisited] = settings.initial_q
        if settings.seed != previous.seed:
            self._set_rng_states(get_rng_states(settings.seed))
            if self._env:
                self._env.next_seed = settings.seed
        apply_schedules(self.agent)

    def create_checkpoint(self) -> Checkpoint:
        live_arrays = get_agent_arrays(self.agent, self.settings)
        return Checkpoint(
            settings=self.settings,
            counters=copy(self.agent.counters),
            statistics=copy(self.history.statistics),
            last_step=self.last_step,
            arrays={name: array.copy() for name, array in live_arrays.items()},
            rng_states=(self.env_rng.bit_generator.state, self.agent.agent_rng.bit_generator.state),
        )

    def restore_checkpoint(self, checkpoint: Checkpoint) -> None:
        self._rebuild_agent(checkpoint.settings, copy(checkpoint.counters), checkpoint.arrays)
        self._set_rng_states(checkpoint.rng_states)
        self.history = self.history._replace(statistics=copy(checkpoint.statistics))
        self.last_step, self.last_writes = checkpoint.last_step, None
        if self._env:  # The environment's internal state is not in the checkpoint.
            warning = (
                "The environment did not repeat itself from its seed, so a new episode begins."
            )
            self.world, self.failure = replace(self.world, warning=warning), None
            with suppress(InputError):  # Keep the table usable. The next step raises the error.
                self._start_episode()

    def create_empty_copy(self) -> "Trainer":
        return Trainer(self.base_world, self.settings)

    @property
    def _learner(self) -> Learner:
        return self.settings.learner

    @property
    def _model(self) -> Model | None:
        """The model to sample, or None if steps call user code and so cannot be compiled."""
        return None if self._env else self.world.model

    def _get_compilation(self, features: LoopFeatures) -> CompileFuture | None:
        if not self._model:
            return None
        return dispatcher.get_compilation(self._learner.rule, features, self._model, self.agent)

    def get_compiled_loop(self, features: LoopFeatures) -> dispatcher.CompiledLoop | None:
        compilation = self._get_compilation(features)
        compiled = compilation.result() if compilation and compilation.done() else None
        if compiled and self._learner.is_rule_file:
            if compiled not in _equivalent_loops:
                _equivalent_loops[compiled] = self._is_equivalent(compiled, features)
            return compiled if _equivalent_loops[compiled] else None
        return compiled

    def _is_equivalent(self, compiled: dispatcher.CompiledLoop, features: LoopFeatures) -> bool:
        """Return whether `compiled` gives the interpreter's bits, on a sample of steps.

        Numba's versions of functions such as `np.exp` and `np.dot` can round differently.
        """
        options = dispatcher.make_empty_options(features, _EQUIVALENCE_STEPS)
        table, tables = np.random.default_rng(0).random(self.world.shape), []
        for loop_function in (compiled, None):
            trainer, job = (
                Trainer(self.base_world, self.settings, table),
                TrainingJob(_EQUIVALENCE_STEPS, NEVER),
            )
            with suppress(Exception, SystemExit), np.errstate(all="ignore"):
                trainer._make_job_runner(loop_function, options)(job)
            tables.append(trainer.agent.q.tobytes())
        return tables[0] == tables[1]

    def _set_last_step(self, step: Step) -> None:
        self.last_step = Step._make(map(operator.call, STEP_FIELD_TYPES, step))
        self.last_writes = None

    def _make_job_runner(self, compiled: dispatcher.CompiledLoop | None, options: Any) -> RunJob:
        def run_job(job: TrainingJob) -> LoopResult:
            if compiled:
                return compiled(self._model, self.env_rng, self.agent, self.history, job, *options)
            result = self._run_interpreted(job, *options)
            self._set_last_step(result[0])
            return result

        return run_job

    def _run_job(
        self, compiled: dispatcher.CompiledLoop | None, job: TrainingJob, *options: Any
    ) -> LoopResult:
        if self._learner.is_rule_file:
            interpret_job = self._make_job_runner(None, options)
            run_job = self._make_job_runner(compiled, options) if compiled else interpret_job
            return supervise_rule(self, job, run_job, interpret_job)
        if compiled:
            return self._run_compiled(compiled, job, *options)
        return self._run_interpreted(job, *options)

    def _run_compiled(
        self, compiled: dispatcher.CompiledLoop, job: TrainingJob, *options: Any
    ) -> tuple[Step, int, int]:
        """Run `job`, or its steps before one on which a user's rule raises an exception.

        That step is interpreted, because Numba alters an exception's class, message and traceback.
        """
        checkpoint = self.create_checkpoint() if is_user_code(self._learner.rule) else None
        try:
            return compiled(self._model, self.env_rng, self.agent, self.history, job, *options)
        except Exception:
            if checkpoint is None:
                raise
        failing_step = self.agent.counters.step
        self.restore_checkpoint(checkpoint)
        if checkpoint.counters.step < failing_step < job.until_step:
            return self._run_compiled(compiled, job._replace(until_step=failing_step), *options)
        return self._run_interpreted(
            job._replace(until_step=checkpoint.counters.step + 1), *options
        )

    def _run_interpreted(self, job: TrainingJob, *options: Any) -> tuple[Step, int, int]:
        env_reset, env_step, env = self._get_env_functions()
        arguments = (
            self._env or _convert_to_memoryviews(env),
            self.env_rng,
            self.agent,
            self.history,
        )
        try:
            return loop.run_training_loop(
                self._learner.rule, env_reset, env_step, *arguments, job, *options
            )
        except InputError as error:
            self.failure = error
            raise
        finally:
            _convert_numpy_scalars(self.agent.counters)
            _convert_numpy_scalars(self.history.statistics)

    def _start_episode(self) -> None:
        env_reset, _, env = self._get_env_functions()
        start_episode(self.agent, env_reset, env, self.env_rng)
        self.agent.counters.state = int(self.agent.counters.state)
        self._raise_if_failed()

    def _rebuild_agent(self, settings: Settings, counters: Counters, arrays: NamedArrays) -> None:
        previous, agent = self.settings, self.agent
        if (settings.slip, settings.rewards, settings.limit) != (
            previous.slip,
            previous.rewards,
            previous.limit,
        ):
            self.world = settings.configure_world(self.base_world)
        self.settings = settings
        self.agent = create_agent(
            self.world, settings, agent.q, agent.visits, counters, agent.agent_rng
        )
        restore_agent_arrays(self.agent, arrays)

    def _set_rng_states(self, states: Any) -> None:
        self.env_rng.bit_generator.state, self.agent.agent_rng.bit_generator.state = states

    def _get_env_functions(self) -> tuple[EnvReset, EnvStep, Any]:
        if self._env:
            return self._reset_env, self._step_env, self._env
        model = self.world.require_model()
        return sample_start_state, select_outcome_sampler(model), model

    def _reset_env(self, env: Environment, _: object) -> int:
        """Reset `env`, deferring any error until the episode's last step has been recorded."""
        try:
            return env.reset()
        except InputError as error:
            self.failure = error
            return self.agent.counters.state

    def _step_env(self, env: Environment, state: int, action: int, _: object) -> Outcome:
        self._raise_if_failed()
        return env.step(action)

    def _raise_if_failed(self) -> None:
        if self.failure:
            raise self.failure


def _convert_to_memoryviews(model: Model) -> Model:
    """Return `model` with memoryviews, which the interpreter indexes faster than arrays."""
    return Model._make(part.data if isinstance(part, np.ndarray) else part for part in model)


def _convert_numpy_scalars(record: Counters | EpisodeStatistics) -> None:
    """Convert NumPy scalars in `record` to the Python types that the compiled loop returns."""
    for name in record.__slots__:
        value = getattr(record, name)
        if isinstance(value, np.generic):
            setattr(record, name, value.item())
