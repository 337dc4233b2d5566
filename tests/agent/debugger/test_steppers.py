"""`Run` supports any stepper, and a world with a model need not be sampled from that model."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pytest

from agent import Run, Settings, evaluate, load, save, solve
from agent.debugger.episode_statistics import record_episode
from agent.debugger.trainer import Trainer
from agent.learning.learner import Learner
from agent.learning.one_step import apply_q_learning
from agent.learning.registry import LEARNERS
from envs import InputError, make_world
from envs.gym.env_wrapper import IndexedEnv
from envs.gym_env import WorldEnv
from tests.app_driver import run_app
from tests.helpers import make_run, snapshot_state


def make_playback_class(steps):
    class PlaybackStepper(Trainer):
        """Writes recorded steps into the Q-table, without action selection or learning."""

        def is_compiled(self, *_):
            return False

        def start_compilation(self, *_):
            return None

        def create_empty_copy(self):
            return PlaybackStepper(self.base_world, self.settings)

        def advance(self, job, watch, step_log):
            counters = self.agent.counters
            self.last_step = step = steps[counters.step]
            self.agent.q[step.state, step.action] = step.q_after
            counters.step, counters.state = step.step, step.next_state
            if step.ended:
                counters.episode += 1
                record_episode(self.history, step)
            return 0, 0

    return PlaybackStepper


async def test_recorded_steps_play_and_rewind_in_app():
    source, steps, tables = make_run("lake", seed=5), [], []
    for _ in range(200):
        steps.append(source.step())
        tables.append(source.q.tolist())
    run = Run(
        source.base_world, source.settings.apply_changes(seed=6), stepper=make_playback_class(steps)
    )
    run.seek(200)
    assert run.curve().returns.tolist() == source.curve().returns.tolist()
    async with run_app(run) as app:
        await app.press_keys("b b b")
        assert (app.header_fields[2], run.q.tolist()) == (197, tables[196])
        assert evaluate(run) is not None and not run.is_compiled


def test_model_does_not_imply_rewind_or_compilation():
    lake = make_world("lake")
    world = replace(lake, open_env=lambda: IndexedEnv(WorldEnv(lake)))
    run, model_run = Run(world, Settings(seed=0)), Run(lake, Settings(seed=0))
    run.train(steps=300)
    model_run.train(steps=300)
    assert run.q.tolist() == model_run.q.tolist()
    assert solve(world).start_value == pytest.approx(-8.124909)
    assert run.start_compilation() is None
    with pytest.raises(InputError, match="cannot be rewound"):
        run.seek(0)


def test_stateful_learner_needs_only_registry_entry(monkeypatch, disable_jit):
    class RewardTotals(NamedTuple):
        rewards: np.ndarray

    def accumulate_rewards(agent, step):
        agent.memory.rewards[step.state] += step.reward
        return apply_q_learning(agent, step)

    class AccumulatingLearner(Learner):
        def create_memory(self, agent, world):
            return RewardTotals(np.zeros(world.n_states))

    monkeypatch.setitem(
        LEARNERS,
        "accumulating",
        AccumulatingLearner("Accumulating", accumulate_rewards, "max Q({s})"),
    )
    run = make_run("cliff", algo="accumulating")
    total_reward = sum(run.step().reward for _ in range(40))
    run.change(alpha=0.3)
    save(run, "run.json")
    loaded = load("run.json")
    run.train(steps=50)
    run.seek(40)
    assert loaded.agent.memory.rewards.sum() == total_reward
    assert snapshot_state(loaded) == snapshot_state(run)
