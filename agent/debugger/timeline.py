"""A run's timeline: the log of interventions, and the checkpoints from which to replay."""

from bisect import bisect_left, bisect_right, insort
from copy import copy
from typing import NamedTuple

from agent.debugger.stepper import Checkpoint
from agent.debugger.turns import Turn
from agent.settings import Settings

NEVER = 2**62
_CHECKPOINTS_PER_DOUBLING = 64  # A replay then covers at most 1/64 of the steps taken.
_CHECKPOINT_BUDGET_BYTES = 8_000_000
# For a large table, the larger budget applies until `_MIN_CHECKPOINTS` fit.
_MIN_CHECKPOINTS, _LARGE_BUDGET_BYTES = 32, 250_000_000
_CHECKPOINT_OVERHEAD_BYTES = 3000


class ManualMove(NamedTuple):
    action: int
    learn: bool


class Timeline:
    """Interventions are keyed by completed steps: a change or a move at key 7 affects step 8."""

    def __init__(self, cell_count: int) -> None:
        self.moves: dict[int, ManualMove] = {}
        self.changes: dict[int, list[Settings]] = {}
        self.turns: list[Turn] = []  # Sorted by step.
        self.checkpoints: list[Checkpoint] = []
        self.max_step = 0
        self.unreplayed_steps = range(0)  # Steps of a loaded run that have not been replayed yet.
        self._intervention_steps: list[int] = []  # The sorted keys of `moves` and `changes`.
        # Keeps the cost of copying small relative to the steps between checkpoints.
        self._min_checkpoint_interval = max(1, cell_count // 16)

    def copy(self) -> "Timeline":
        duplicate = copy(self)
        duplicate.moves, duplicate.checkpoints = dict(self.moves), list(self.checkpoints)
        duplicate.changes = {step: list(changes) for step, changes in self.changes.items()}
        duplicate._intervention_steps, duplicate.turns = (
            list(self._intervention_steps),
            list(self.turns),
        )
        return duplicate

    def mark_traversed(self, first_step: int, last_step: int) -> None:
        """Record that the run advanced from `first_step` to `last_step`."""
        self.max_step = max(self.max_step, last_step)
        if first_step < self.unreplayed_steps.start <= last_step:
            self.unreplayed_steps = range(last_step + 1, self.unreplayed_steps.stop)

    def get_earlier_checkpoints(self, step: int) -> list[Checkpoint]:
        """Return the checkpoints before `step` that no unreplayed range separates from it."""
        first_step = (
            self.unreplayed_steps.stop
            if self.unreplayed_steps and step >= self.unreplayed_steps.stop
            else 0
        )
        return [
            checkpoint
            for checkpoint in self.checkpoints
            if first_step <= checkpoint.counters.step < step
        ]

    def add_move(self, step: int, move: ManualMove) -> None:
        self.moves[step] = move
        insort(self._intervention_steps, step)

    def add_settings_change(self, step: int, settings: Settings) -> None:
        self.changes.setdefault(step, []).append(settings)
        insort(self._intervention_steps, step)

    def count_turns_until(self, step: int) -> int:
        return bisect_right(self.turns, step, key=lambda turn: turn.step)

    def add_turn(self, turn: Turn) -> None:
        """Add `turn`, and discard later turns unless it repeats the recorded one."""
        index = self.count_turns_until(turn.step - 1)
        recorded = self.turns[index : index + 1]
        is_repeat = bool(recorded) and turn == recorded[0]._replace(
            follows_take_back=turn.follows_take_back
        )
        self.turns[index : index + 1 if is_repeat else None] = [turn]

    def truncate(self, step: int) -> None:
        """Discard the interventions and checkpoints after `step`."""
        for later in self._intervention_steps[bisect_left(self._intervention_steps, step) :]:
            self.moves.pop(later, None)
            if later > step:
                self.changes.pop(later, None)
        del self._intervention_steps[bisect_right(self._intervention_steps, step) :]
        del self.checkpoints[bisect_right(self.checkpoints, step, key=_get_checkpoint_step) :]
        del self.turns[self.count_turns_until(step) :]
        self.max_step = step
        if step < self.unreplayed_steps.stop:
            self.unreplayed_steps = range(0)

    def get_next_intervention_step(self, step: int) -> int:
        index = bisect_right(self._intervention_steps, step)
        return self._intervention_steps[index] if index < len(self._intervention_steps) else NEVER

    def get_next_checkpoint_step(self, step: int) -> int:
        interval = (
            1
            << max(
                step // (2 * _CHECKPOINTS_PER_DOUBLING), self._min_checkpoint_interval - 1
            ).bit_length()
        )
        return (step // interval + 1) * interval

    def find_checkpoint(self, step: int = NEVER, episode: int = NEVER) -> Checkpoint:
        """Return the latest checkpoint with at most `step` steps and under `episode` episodes."""
        by_step = bisect_right(self.checkpoints, step, key=_get_checkpoint_step)
        by_episode = bisect_left(
            self.checkpoints, episode, key=lambda checkpoint: checkpoint.counters.episode
        )
        return self.checkpoints[max(min(by_step, by_episode), 1) - 1]

    def add_checkpoint(self, checkpoint: Checkpoint) -> None:
        """Insert `checkpoint`.

        Above the memory budget, evict from the most densely covered range.
        """
        checkpoints, step = self.checkpoints, checkpoint.counters.step
        index = bisect_left(checkpoints, step, key=_get_checkpoint_step)
        checkpoints[index : bisect_right(checkpoints, step, key=_get_checkpoint_step)] = [
            checkpoint
        ]
        byte_count = _CHECKPOINT_OVERHEAD_BYTES + sum(
            array.nbytes for array in checkpoint.arrays.values()
        )
        capacity = max(
            _CHECKPOINT_BUDGET_BYTES // byte_count,
            min(_MIN_CHECKPOINTS, _LARGE_BUDGET_BYTES // byte_count),
            3,
        )
        while len(checkpoints) > capacity:
            steps = [_get_checkpoint_step(checkpoint) for checkpoint in checkpoints]
            candidates = (i for i in range(1, len(checkpoints) - 1) if steps[i] != step)
            del checkpoints[min(candidates, key=lambda i: steps[i + 1] - steps[i - 1], default=1)]


def _get_checkpoint_step(checkpoint: Checkpoint) -> int:
    return checkpoint.counters.step
