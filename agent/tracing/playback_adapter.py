"""Conversion of an analysed training run to a `Run` that can be stepped and rewound."""

import numpy as np

from agent.debugger.playback import Playback, RecordedTrajectory
from agent.debugger.run import Run
from agent.solver.tolerances import INFINITY_SENTINEL
from agent.tracing.analysis import TrainingAnalysis
from agent.tracing.verification import UpdateStatus
from envs.model import FloatArray


@np.errstate(all="ignore")
def make_playback_run(analysis: TrainingAnalysis) -> Run:
    training, table, mapping = analysis.training, analysis.training.table, analysis.mapping
    updates, positions = analysis.updates, analysis.updates.step_positions
    table_index, row, column = table.locate_cells(table.cell)
    state, action = mapping.state_of_row[row], mapping.action_of_column[column]
    step = training.step_of_write.copy()
    step[training.write_index[positions >= 0]] = np.flatnonzero(positions >= 0)
    is_shown = (state >= 0) & (action >= 0)
    cell = np.ravel_multi_index(
        (table_index, state, action), (table.shape[0], *mapping.world.shape), "clip"
    )

    def get_step_values(values: FloatArray) -> FloatArray:
        return np.where(positions >= 0, values[positions], np.nan)

    next_value = target = alpha = reward = np.full(len(training), np.nan)
    if updates.samples:
        result = updates.verification
        is_correct = result.status <= UpdateStatus.OTHER_REWARD
        next_value = get_step_values(
            np.where(is_correct, result.bootstrap * (result.discount > 0), np.nan)
        )
        target, alpha = get_step_values(updates.implied_targets), get_step_values(updates.alpha)
        reward = get_step_values(updates.used_rewards)
    epsilons = analysis.episode_epsilons
    is_sarsa = analysis.rule_name == "sarsa"
    trajectory = RecordedTrajectory(
        initial_tables=np.array([mapping.convert_table(values) for values in table.initial]),
        state=analysis.states[0],
        action=analysis.actions,
        reward=np.nan_to_num(reward) if training.reward is None else training.reward,
        next_state=analysis.states[1],
        terminated=training.terminated,
        is_episode_end=training.is_episode_end,
        learned=positions >= 0,
        next_value=next_value,
        next_action=mapping.action_of_column[
            training.next_column if is_sarsa else np.full(len(training), -1, np.int8)
        ],
        target=target,
        alpha=alpha,
        epsilon=np.array([analysis.settings.epsilon]) if epsilons is None else epsilons,
        write_step=np.maximum.accumulate(step)[is_shown],
        write_cell=cell[is_shown].astype(np.int32),
        write_value=np.nan_to_num(
            table.new[is_shown].astype(float), posinf=INFINITY_SENTINEL, neginf=-INFINITY_SENTINEL
        ),
    )
    initial_table = trajectory.initial_tables.mean(axis=0)
    return Run(
        mapping.world,
        analysis.settings,
        initial_table,
        stepper=lambda world, settings, _: Playback(world, settings, trajectory),
    )
