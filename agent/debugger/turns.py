"""Records of manual play. The timeline stores them, so they are rewound and saved with the run."""

from typing import NamedTuple

IN_PROGRESS = -1  # The end reason of a round that has not ended.


class PlayerState(NamedTuple):
    """One player's progress in a round."""

    state: int
    steps: int = 0
    total_reward: float = 0.0
    end_reason: int = IN_PROGRESS  # An event, TIMED_OUT or IN_PROGRESS.

    @property
    def has_ended(self) -> bool:
        return self.end_reason != IN_PROGRESS


class Turn(NamedTuple):
    """One manual move, and both players' states after it."""

    step: int
    match_number: int  # Matches are numbered from 1.
    state: int
    action: int
    reward: float
    slip: int
    q_before: float  # Values of the displayed table, `agent.q`.
    q_after: float
    player: PlayerState
    opponent_kind: str
    opponent: PlayerState | None  # None if the environment's random state cannot be copied.
    # The opponent's last states, if it continued after the player's round ended.
    opponent_finish_path: tuple[int, ...]
    follows_take_back: bool = False  # Whether the player had already seen this step's outcome.
