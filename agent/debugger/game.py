"""Manual play against an opponent, in matches of several rounds.

In each round both players start in the same state and share the environment's random numbers while
both are active. An opponent that finishes alone uses a separate generator, so that a round reveals
nothing about the next.
"""

from collections import deque
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from agent.debugger.episode_statistics import TIMED_OUT, get_end_reason
from agent.debugger.run import Run
from agent.debugger.turns import IN_PROGRESS, PlayerState, Turn
from agent.solver.policies import get_greedy_mask
from envs.model import GOAL, BoolArray, FloatArray, select_outcome_sampler
from envs.world import World

WON, DRAWN, LOST = 1, 0, -1
_MAX_SMALL_WORLD_STATES = 20
# The number of states kept for display when the opponent finishes alone.
_MAX_FINISH_PATH_LENGTH = 30


class OpponentSpec(NamedTuple):
    description: str
    is_expert: bool  # Whether it acts on the optimal policy instead of the agent's Q-table.
    epsilon: float = 0.0  # The probability of a random action.


OPPONENTS = {
    "agent": OpponentSpec("the agent as it is now", is_expert=False),
    "perfect": OpponentSpec("a perfect player", is_expert=True),
    "good": OpponentSpec("a good player, with one move in ten at random", True, 0.1),
    "clumsy": OpponentSpec("a clumsy player, with one move in three at random", True, 1 / 3),
}


def compute_round_result(world: World, player: PlayerState, opponent: PlayerState) -> int:
    """Return WON, DRAWN or LOST, comparing goal reached, then return, then fewer steps."""

    def get_rank(player_state: PlayerState) -> tuple[float, ...]:
        if not world.has_goal:
            return (round(player_state.total_reward, 9),)
        return (
            (1, round(player_state.total_reward, 9), -player_state.steps)
            if player_state.end_reason == GOAL
            else (0,)
        )

    if get_rank(player) == get_rank(opponent):
        return DRAWN
    return WON if get_rank(player) > get_rank(opponent) else LOST


class Match:
    """The turns of one match. Adding a turn and reading the score take constant time."""

    def __init__(self, world: World, number: int, turns: Iterable[Turn] = ()) -> None:
        self.world, self.number = world, number
        self.turns: list[Turn] = []
        self.final_turns: list[Turn] = []  # The final turn of each completed round.
        self.has_take_back = False
        for turn in turns:
            self.add_turn(turn)

    def add_turn(self, turn: Turn) -> None:
        self.turns.append(turn)
        self.has_take_back |= turn.follows_take_back
        if turn.player.has_ended:
            self.final_turns.append(turn)

    @property
    def last_turn(self) -> Turn | None:
        return self.turns[-1] if self.turns else None

    @property
    def round_count(self) -> int:
        """The rounds per match: 5, or 3 above `_MAX_SMALL_WORLD_STATES` states."""
        return 5 if self.world.n_states <= _MAX_SMALL_WORLD_STATES else 3

    @property
    def is_over(self) -> bool:
        return len(self.final_turns) >= self.round_count

    def get_results(self) -> list[int]:
        return [
            compute_round_result(self.world, turn.player, turn.opponent)
            for turn in self.final_turns
            if turn.opponent
        ]

    def get_score(self) -> tuple[int, int]:
        results = self.get_results()
        return results.count(WON), results.count(LOST)


class Game:
    def __init__(self, run: Run) -> None:
        self.run = run
        turn = run.get_latest_turn()
        self.opponent_kind = turn.opponent_kind if turn else "agent"
        self.has_opponent = run.can_rewind
        self._next_match: tuple[int, int] | None = None  # (first step, match number).
        self._match = Match(run.world, 0)

    def fork(self) -> "Game":
        fork = Game(self.run.fork())
        fork.opponent_kind = self.opponent_kind
        return fork

    def get_last_turn(self) -> Turn | None:
        """Return the turn of the run's last step, or None if that step was not manual."""
        turn = self.run.get_latest_turn()
        return turn if turn and turn.step == self.run.steps else None

    def get_match(self) -> Match:
        """Return the current match. It is the same object until the run seeks or it ends."""
        match, number, turn = self._match, self._get_match_number(), self.run.get_latest_turn()
        last_turn = turn if turn and turn.match_number == number else None
        if not (
            match.number == number
            and match.last_turn is last_turn
            and match.world is self.run.world
        ):
            turns = (turn for turn in self.run.get_turns() if turn.match_number == number)
            self._match = Match(self.run.world, number, turns)
        return self._match

    @property
    def is_practice(self) -> bool:
        """Whether a take-back has let the player see this match's random numbers in advance."""
        return self.get_match().has_take_back or self._is_rewound

    @property
    def _is_rewound(self) -> bool:
        """Whether the next move would repeat a step that the player has already seen."""
        run, match = self.run, self.get_match()
        if run.steps == run.max_step or match.is_over:
            return False
        return bool(match.turns) or run.has_later_turns

    def start_new_match(self) -> None:
        """Start a new match at the next move."""
        if self.get_match().turns:
            self._next_match = self.run.steps, self._get_match_number() + 1

    def get_players(self) -> tuple[PlayerState, PlayerState | None]:
        """Return the player's and the opponent's states before the next move."""
        turn = self.get_last_turn()
        if turn and not turn.player.has_ended and turn.match_number == self._get_match_number():
            return turn.player, turn.opponent
        start = PlayerState(self.run.counters.state)
        return start, start if self.has_opponent else None

    def get_suggested_actions(self) -> BoolArray:
        state = self.run.counters.state
        return get_greedy_mask(self.run.action_scores[state], self.run.world.action_mask[state])

    def play_move(
        self, action: int | None, expert_policy: FloatArray | None = None, learn: bool = True
    ) -> Turn:
        """Play `action`, or a greedy action if None. `expert_policy` drives an expert opponent."""
        run = self.run
        if self.get_match().is_over:
            self.start_new_match()
        (player, opponent), match = self.get_players(), self.get_match()
        follows_take_back = self._is_rewound
        steps_left = run.world.limit - run.counters.episode_step + player.steps
        choice_rng = np.random.default_rng([run.settings.seed or 0, run.steps])
        if action is None:
            action = _sample_action(self.get_suggested_actions(), choice_rng)
        if opponent and not opponent.has_ended:
            shared_env_rng = np.random.default_rng()
            shared_env_rng.bit_generator.state = run.create_checkpoint().rng_states[0]
            opponent = self._step_opponent(
                opponent, expert_policy, choice_rng, shared_env_rng, steps_left
            )

        q_row_before = run.q[player.state].copy()
        step = run.step(action, learn)
        end_reason = get_end_reason(step) if step.ended else IN_PROGRESS
        player = PlayerState(
            step.next_state, player.steps + 1, player.total_reward + step.reward, end_reason
        )
        finish_path: deque[int] = deque(maxlen=_MAX_FINISH_PATH_LENGTH)
        while player.has_ended and opponent and not opponent.has_ended:
            finish_path.append(opponent.state)
            opponent = self._step_opponent(
                opponent, expert_policy, choice_rng, choice_rng, steps_left
            )
        turn = Turn(
            step=step.step,
            match_number=match.number,
            state=step.state,
            action=step.action,
            reward=step.reward,
            slip=step.slip,
            q_before=float(q_row_before[step.action]),
            q_after=float(run.q[step.state, step.action]),
            player=player,
            opponent_kind=self.opponent_kind,
            opponent=opponent,
            opponent_finish_path=tuple(finish_path),
            follows_take_back=follows_take_back,
        )
        run.add_turn(turn)
        match.add_turn(turn)
        return turn

    def _get_match_number(self) -> int:
        if self._next_match and self._next_match[0] == self.run.steps:
            return self._next_match[1]
        if not (turn := self.run.get_latest_turn()):
            return 1
        # An automatic training step ends the previous match.
        return turn.match_number + (turn.step < self.run.steps)

    def _step_opponent(
        self,
        opponent: PlayerState,
        expert_policy: FloatArray | None,
        choice_rng: np.random.Generator,
        env_rng: np.random.Generator,
        max_steps: int,
    ) -> PlayerState:
        world, spec = self.run.world, OPPONENTS[self.opponent_kind]
        table = (
            expert_policy
            if spec.is_expert and expert_policy is not None
            else self.run.action_scores
        )
        choices = world.action_mask[opponent.state]
        if choice_rng.random() >= spec.epsilon:
            choices = get_greedy_mask(table[opponent.state], choices)
        action = _sample_action(choices, choice_rng)
        model = world.require_model()
        outcome = select_outcome_sampler(model)(model, opponent.state, action, env_rng)
        end_reason = TIMED_OUT if opponent.steps + 1 >= max_steps else IN_PROGRESS
        end_reason = int(outcome.event) if outcome.terminated else end_reason
        total_reward = opponent.total_reward + float(outcome.reward)
        return PlayerState(int(outcome.next_state), opponent.steps + 1, total_reward, end_reason)


def _sample_action(action_mask: BoolArray, rng: np.random.Generator) -> int:
    choices = action_mask.nonzero()[0]
    return int(choices[int(rng.random() * len(choices))])
