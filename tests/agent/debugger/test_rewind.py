"""Rewind, breakpoints and episode statistics."""

import signal
import threading

import numpy as np
import pytest

from agent import Breakpoint, Run, Settings
from agent.debugger.episode_statistics import compute_row_schedule
from agent.debugger.stepper import LoopFeatures
from agent.learning.registry import LEARNERS
from agent.learning.types import EXPLORED
from envs import InputError, corridor
from tests.helpers import make_run, record_steps, snapshot_state

LEFT, RIGHT = 0, 1
RIGHT_GREEDY_Q = [[-1, 0]] * 6  # A corridor Q-table whose greedy action is right.
CHANGES = [
    {"alpha": 0.7},
    {"gamma": 0.5},
    {"epsilon": 0.8, "epsilon_end": 0.1},
    {"slip": 0.1},
    {"rewards": (5, -1, 0)},
    {"limit": 7},
    {"limit": 60},
    {"seed": 99},
    {"initial_q": 3},
    {"planning": 2},
    {"exploration": "softmax"},
    *({"algo": algo} for algo in LEARNERS),
]


def execute_script(script):
    """Return a run that executed the steps, moves and changes of `script` without rewinding."""
    run = make_run("lake", episodes=50)
    for entry in script:
        if isinstance(entry, dict):
            run.change(**entry)
        else:
            run.step(*entry)
    return run


def truncate_script(script, steps):
    """Return the prefix of `script` up to step `steps`, including changes made at that step."""
    indices = [index for index, entry in enumerate(script) if not isinstance(entry, dict)]
    return (
        script[: indices[steps]] if steps < len(indices) else script + [()] * (steps - len(indices))
    )


@pytest.mark.parametrize("seed", range(12))
def test_random_commands_match_sequential_reference(seed):
    rng = np.random.default_rng(seed)
    run, script = make_run("lake", episodes=50), []
    if seed % 2:
        run.start_compilation().result()
    for _ in range(30):
        kind, current_step = (
            rng.choice(["step", "forward", "move", "change", "seek", "episode"]),
            run.steps,
        )
        if kind == "step":
            run.step()
        elif kind == "forward":
            run.train(steps=int(rng.integers(150)))
        elif kind == "seek":
            run.seek(int(rng.integers(current_step + 20)))
        elif kind == "episode":
            episode = int(rng.integers(1, run.episodes + 3))
            run.seek_episode(episode)
            assert (run.last.episode, run.last.episode_step) == (episode, 1)
        elif kind == "move":
            move = int(rng.integers(4)), bool(rng.integers(2))
            old = execute_script(truncate_script(script, current_step + 1)).last
            is_past = len(truncate_script(script, current_step)) < len(script)
            if not (is_past and (old.action, old.learned) == move):
                script = [*truncate_script(script, current_step), move]
            run.step(*move)
        else:
            change = CHANGES[rng.integers(len(CHANGES))]
            if run.settings.apply_changes(**change) != run.settings:
                script = [*truncate_script(script, current_step), change]
            run.change(**change)
        script = max(script, truncate_script(script, run.steps), key=len)
        assert snapshot_state(run) == snapshot_state(
            execute_script(truncate_script(script, run.steps))
        )


def test_only_different_move_creates_branch():
    run = make_run("lake")
    action = record_steps(run, 100)[40].action
    end = snapshot_state(run)
    run.seek(40)
    run.step(int(action))
    run.seek(100)
    assert (run.branch_count, snapshot_state(run)) == (0, end)
    run.seek(40)
    run.step(int(action + 1) % 4)
    assert (run.branch_count, run.max_step) == (1, 41)


def test_long_run_bounds_checkpoint_memory_and_rewinds_exactly():
    run, reference_run = make_run("taxi"), make_run("taxi")
    run.train(steps=20_000_000)
    assert (
        sum(
            a.nbytes
            for checkpoint in run.get_earlier_checkpoints(run.steps + 1)
            for a in checkpoint.arrays.values()
        )
        < 8e6
    )
    for step in (3, 12_345_678):
        run.seek(step)
        reference_run.train(steps=step - reference_run.steps)
        assert snapshot_state(run) == snapshot_state(reference_run)


def test_rejected_change_preserves_state():
    run = make_run("homework")
    run.train(steps=10)
    run.seek(5)
    before = snapshot_state(run)
    for change in ({"slip": 0.5}, {"alpha": 2}):
        with pytest.raises(InputError):
            run.change(**change)
    assert (snapshot_state(run), run.max_step) == (before, 10)


BREAKPOINT_PREDICATES = [
    (Breakpoint("goal"), lambda s, *_: s.next_state == 15),
    (Breakpoint("hole"), lambda s, *_: s.next_state in (5, 7, 11, 12)),
    (
        Breakpoint("timeout"),
        lambda s, *_: s.episode_step == 25 and s.next_state not in (5, 7, 11, 12, 15),
    ),
    (Breakpoint("slip"), lambda s, *_: s.slip >= 0),
    (Breakpoint("explore"), lambda s, *_: s.choice_type == EXPLORED),
    (Breakpoint("state", 10), lambda s, *_: s.next_state == 10),
    (Breakpoint("cell", 4, 1), lambda _, old, new: old[4, 1] != new[4, 1]),
    (
        Breakpoint("best", 8),
        lambda _, old, new: any((old[8] == max(old[8])) != (new[8] == max(new[8]))),
    ),
    (Breakpoint("error", value=15), lambda s, *_: abs(s.target - s.q_before) > 15),
    (Breakpoint("episode", value=17), lambda s, *_: s.episode == 17 and s.episode_step == 1),
    (Breakpoint("reward"), lambda s, *_: s.reward > 0),
]


@pytest.mark.parametrize("algo", ["q-learning", "dyna-q"])
@pytest.mark.parametrize(
    ("condition", "predicate"),
    BREAKPOINT_PREDICATES,
    ids=[condition.kind for condition, _ in BREAKPOINT_PREDICATES],
)
def test_breakpoint_stops_match_trace_scan(condition, predicate, algo):
    reference_run, run, expected = (
        make_run("lake", limit=25, algo=algo),
        make_run("lake", limit=25, algo=algo),
        [],
    )
    run.start_compilation(LoopFeatures(breakpoints=True)).result()
    for _ in range(3000):
        old, step = reference_run.q.copy(), reference_run.step()
        if predicate(step, old, reference_run.q):
            expected.append(step.step)
    expected = expected[:1] if condition.kind == "reward" else expected
    forward_stops, backward_stops = [], []
    while stop := run.train(steps=3000 - run.steps, breakpoints=[condition]):
        assert (stop.step, stop.breakpoints) == (run.steps, [condition])
        forward_stops.append(stop.step)
    run.step()
    while len(backward_stops) < 40 and (stop := run.search_back(condition)):
        assert stop.step == run.steps
        backward_stops.append(stop.step)
    assert forward_stops == expected != []
    assert backward_stops == expected[::-1][:40]


def test_reward_breakpoint_ignores_zero_reward():
    run = Run(corridor(), Settings(epsilon=0, seed=0), RIGHT_GREEDY_Q)
    run.train(steps=20, breakpoints=[Breakpoint("reward")])
    assert run.steps == 5


def test_error_breakpoint_threshold_is_exclusive():
    run = Run(corridor(), Settings(epsilon=0, seed=0), RIGHT_GREEDY_Q)
    run.train(steps=20, breakpoints=[Breakpoint("error", value=0)])
    assert run.steps == 5  # The TD error of the first four steps is 0.


def test_softmax_non_greedy_action_counts_as_exploration():
    settings = Settings(exploration="softmax", temperature=100, alpha=0.001, seed=0)
    reference_run, run = (Run(corridor(), settings, RIGHT_GREEDY_Q) for _ in range(2))
    left_steps = [step.step for step in record_steps(reference_run, 40) if step.action == LEFT]
    stops = []
    while stop := run.train(steps=40 - run.steps, breakpoints=[Breakpoint("explore")]):
        stops.append(stop.step)
    assert stops == left_steps != []


def test_slip_records_actual_direction():
    moves = [(0, -1), (1, 0), (0, 1), (-1, 0)]
    for step in record_steps(make_run("lake"), 500):
        direction = int(step.action if step.slip < 0 else step.slip)
        row, column = np.clip(np.add(divmod(step.state, 4), moves[direction]), 0, 3)
        assert step.next_state == 4 * row + column
        assert step.slip < 0 or (step.slip - step.action) % 2 == 1


@pytest.mark.parametrize(
    ("episodes", "width"), [(7, 1), (1000, 1), (1001, 2), (2000, 2), (4003, 8)]
)
def test_curve_is_mean_return_of_equal_bins(episodes, width):
    run = make_run("gamble")
    returns = [step.episode_return for step in record_steps(run, 5000)][:episodes]
    run.seek(episodes)
    expected = [np.mean(returns[first : first + width]) for first in range(0, episodes, width)]
    assert run.curve().returns == pytest.approx(expected)
    assert compute_row_schedule(episodes) == (
        run.statistics.row_count,
        run.statistics.next_row_episode,
        run.statistics.row_interval,
    )
    assert (run.statistics.last_return, run.statistics.best_return) == (returns[-1], max(returns))


@pytest.mark.parametrize(("limit", "goals", "timeouts"), [(4, 0, 1), (5, 1, 0)])
def test_goal_at_step_limit_is_not_timeout(limit, goals, timeouts):
    run = Run(corridor(), Settings(epsilon=0, limit=limit, seed=0), RIGHT_GREEDY_Q)
    run.train(episodes=1)
    assert (run.curve().goals.tolist(), run.curve().timeouts.tolist()) == ([goals], [timeouts])


def test_curve_excludes_incomplete_episode():
    run = Run(corridor(), Settings(epsilon=0, seed=0), RIGHT_GREEDY_Q)
    run.train(steps=1001 * 5 + 3)  # The last bin has one of its two episodes.
    assert (run.curve().steps[-1], set(run.curve().lengths)) == (1001 * 5, {5})


def test_sigint_leaves_run_consistent():
    run, reference_run = make_run("lake"), make_run("lake")
    run.start_compilation().result()
    threading.Timer(0.2, signal.raise_signal, [signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        run.train(steps=10**14)
    reference_run.train(steps=run.steps)
    assert snapshot_state(run) == snapshot_state(reference_run)
