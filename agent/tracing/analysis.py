"""The lazily computed analyses of one training run, which the checks read."""

from functools import cached_property

import numpy as np

from agent.learning.registry import LEARNERS
from agent.learning.step import compute_decayed_value
from agent.settings import Settings
from agent.solver.ground_truth import GroundTruth
from agent.solver.tolerances import INFINITY_SENTINEL
from agent.tracing.environment_matching import EnvironmentMapping, match_environment
from agent.tracing.epsilon_inference import ExplorationAnalysis
from agent.tracing.training_runs import TrainingRun
from agent.tracing.update_analysis import UpdateAnalysis
from envs.model import FloatArray, IntArray
from envs.world import World

_MAX_EPSILON_ERROR = 0.02  # The mean difference up to which two ε schedules count as the same.
# The rules whose settings a recording reveals. It shows neither a fixed policy nor a planned n.
_REFERENCE_RULES = [
    name
    for name, learner in LEARNERS.items()
    if not learner.predicts_v and "n_steps" not in learner.specific_settings
]


class TrainingAnalysis:
    def __init__(self, training: TrainingRun, world: World | None) -> None:
        self.training, self._requested_world = training, world
        self.recording, self.group = training.recording, training.table.group
        self.updates = UpdateAnalysis(training)

    @property
    def name(self) -> str:
        return self.training.table.name

    @property
    def rule_name(self) -> str | None:
        return self.updates.rule_name

    @cached_property
    def exploration(self) -> ExplorationAnalysis:
        return ExplorationAnalysis(self.training)

    @cached_property
    def mapping(self) -> EnvironmentMapping:
        return match_environment(self.training, self._requested_world)

    @cached_property
    def q(self) -> FloatArray:
        """The final table, indexed by the world's states and actions."""
        return self.mapping.convert_table(self.training.table.get_final_values().mean(axis=0))

    @cached_property
    def effective_q(self) -> FloatArray:
        """`q`, with the actions that the program masks set to the lowest value."""
        table, mapping = self.training.table, self.mapping
        availability = np.ones(table.shape[1:])
        if self.exploration.masks_actions:
            is_visited = table.updated_mask.any(axis=1, keepdims=True)
            availability = np.where(
                is_visited, table.updated_mask, table.updated_mask.any(axis=0)
            ).astype(float)
        is_available = mapping.convert_table(availability) > 0
        if self.exploration.masks_actions and mapping.world.gym_action_mask is not None:
            is_available = mapping.world.gym_action_mask
        is_available = np.where(
            is_available.any(1, keepdims=True), is_available, is_available.any(axis=0)
        )
        return np.where(is_available, self.q, -INFINITY_SENTINEL)

    @cached_property
    def states(self) -> tuple[IntArray, IntArray]:
        """Each step's (state, next state). An unknown state is replaced by the last known one."""
        training, mapping = self.training, self.mapping

        def resolve_states(names: IntArray, rows: IntArray) -> IntArray:
            reported = mapping.state_of_name[names]
            return np.where(reported >= 0, reported, mapping.state_of_row[rows])

        state = resolve_states(training.state, training.row)
        known_steps = np.where(state >= 0, np.arange(len(state), dtype=np.int32), 0)
        state = np.maximum(state[np.maximum.accumulate(known_steps)], 0)
        next_state = resolve_states(training.next_state, training.next_row)
        return state, np.where(next_state >= 0, next_state, state)

    @cached_property
    def actions(self) -> IntArray:
        return np.maximum(self.mapping.action_of_column[self.training.column], 0).astype(np.int16)

    def format_step_cell(self, step: int) -> str:
        return self.format_cell(self.states[0][step], self.actions[step])

    def format_cell(self, state: int, action: int) -> str:
        world = self.mapping.world
        if self.training.table.has_actions:
            return world.format_cell_name(state, action)
        return f"V({world.get_state_name(int(state))})"

    @cached_property
    def episode_epsilons(self) -> FloatArray | None:
        schedule, training = self.exploration.schedule, self.training
        return schedule.get_epsilons(training.tick[training.is_episode_start]) if schedule else None

    @cached_property
    def settings(self) -> Settings:
        """The closest equivalent of the program's intended settings. Others are defaults."""
        training, updates = self.training, self.updates
        changes: dict[str, object] = {"episodes": training.episode_count, "seed": 0}
        changes["algo"] = self.rule_name if self.rule_name in _REFERENCE_RULES else "q-learning"
        if training.table.shape[0] == 2:
            changes["algo"] = "double-q"
        if updates.samples:
            first, last = np.clip([alpha.value for alpha in updates.alpha_range], 1e-9, 1)
            changes |= {"alpha": first, "alpha_end": None if first == last else last}
            changes["gamma"] = updates.rule.gamma
            changes["planning"] = min(round(updates.replay_count / len(training)), 1000)
        if (epsilons := self.episode_epsilons) is not None:
            is_decaying = epsilons != epsilons[-1]
            changes |= {"epsilon": epsilons[0], "epsilon_end": None}
            if is_decaying.any():
                changes |= {"epsilon_end": epsilons[-1], "decay": is_decaying.mean()}
        initial_values = training.table.initial[0][training.table.updated_mask]
        changes["initial_q"] = (
            float(np.clip(np.median(initial_values), -1e6, 1e6)) if len(initial_values) else 0.0
        )
        return Settings.for_world(self.mapping.world, **changes)

    @property
    def has_exact_settings(self) -> bool:
        """Whether `settings` has the program's own rule, α, ε and planned number of episodes."""
        settings, epsilons = self.settings, self.episode_epsilons
        if epsilons is None or self.recording.stop_reason or settings.algo != self.rule_name:
            return False
        # Nothing shows the program's λ, or whether it counts first visits or every visit.
        if settings.algo in ("sarsa-lambda", "monte-carlo") or settings.alpha_end is not None:
            return False
        episodes = np.arange(0, len(epsilons), len(epsilons) // 1000 + 1)
        schedule = epsilons[0], epsilons[-1]
        reference_epsilons = [
            compute_decayed_value(*schedule, x, settings.decay * len(epsilons))
            for x in episodes.tolist()
        ]
        return (
            self.training.known_episode_count is not None
            and self.training.delay is not None
            and np.array_equal(self.effective_q, self.q)
            and bool(np.mean(abs(reference_epsilons - epsilons[episodes])) < _MAX_EPSILON_ERROR)
        )

    @cached_property
    def truth(self) -> GroundTruth | None:
        world = self.mapping.world
        has_truth = world.has_model and self.training.table.has_actions
        return GroundTruth(world, self.settings) if has_truth else None
