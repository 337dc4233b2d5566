"""Manual mode: action keys, hints, and the animation at the end of a round."""

from dataclasses import dataclass, field
from time import perf_counter
from typing import NamedTuple

import numpy as np

from agent.analysis.grading import BEST, WEAK, Grade, grade_turn
from agent.debugger.game import OPPONENTS, Game, Match
from agent.debugger.turns import PlayerState, Turn
from agent.solver.policies import drop_full_ties
from envs import InputError, World
from tui.session.solution_cache import SolutionCache

# A held key first repeats after a delay, and then at a shorter interval.
_REPEAT_DELAY_SECONDS, _REPEAT_INTERVAL_SECONDS = 0.7, 0.25
_OPPONENT_STEP_SECONDS, _MAX_FINISH_SECONDS, _RESULT_DISPLAY_SECONDS = 0.15, 2.0, 1.2
_REVIEW_KEYS = "789"  # 1 and 2 switch worlds.
_GENERIC_ACTION_KEYS = ("left", "right", "down", "up", "5", "6", "7", "8", "9")
_MAX_KEYED_ACTIONS = 16  # Above this, every state uses the list, so that keys keep their meaning.


def get_action_keys(world: World, state: int) -> dict[str, int]:
    """Map keys to actions: arrows by direction and initials otherwise, or a fixed key order.

    The result is empty if there are too many actions, which are then chosen from a list.
    """
    if world.directions:
        return {
            direction or world.actions[action][0]: action
            for action, direction in enumerate(world.directions)
        }
    actions = world.get_available_actions(state)
    if len(actions) > len(_GENERIC_ACTION_KEYS) or len(world.actions) > _MAX_KEYED_ACTIONS:
        return {}
    return dict(zip(_GENERIC_ACTION_KEYS, actions, strict=False))


@dataclass
class ManualOptions:
    """The toggles of manual mode, which apply to every open run."""

    is_learning: bool = True
    shows_hints: bool = True


class Walk(NamedTuple):
    """The options of one manual episode in a lesson."""

    opponent_kind: str | None
    shows_grades: bool


class GradedTurn(NamedTuple):
    turn: Turn
    grade: Grade


@dataclass
class MatchGrades:
    match: Match
    turns: list[GradedTurn] = field(default_factory=list)
    best_count: int = 0


class ManualMode:
    def __init__(self, solutions: SolutionCache, game: Game, options: ManualOptions) -> None:
        self.solutions, self.game, self.options = solutions, game, options
        self.walk: Walk | None = None
        game.has_opponent = game.run.can_rewind  # A lesson may have left the run during a walk.
        self._grades = MatchGrades(game.get_match())
        self.previewed_action: int | None = None  # The action whose outcomes the board shows.
        self._round_end: tuple[Turn, float] | None = None  # A round's last turn, and its time.
        # The key that ended the round, and the deadline for treating it as a repeat.
        self._held_key: tuple[str, float] | None = None

    def is_key_repeat(self, key: str) -> bool:
        """Return whether `key` ended the last round and is still held down."""
        if self._held_key and key == self._held_key[0] and perf_counter() < self._held_key[1]:
            self._held_key = key, max(self._held_key[1], perf_counter() + _REPEAT_INTERVAL_SECONDS)
            return True
        self._held_key = None
        return False

    def play_move(self, action: int | None, key: str) -> None:
        reference = self.solutions.get_grading_reference()
        needs_reference = self.game.has_opponent and OPPONENTS[self.game.opponent_kind].is_expert
        if needs_reference and reference is None:
            raise InputError("The rival is still working out its moves. Try again in a moment.")
        if action is None and not self.options.shows_hints:
            raise InputError("Hints are hidden. Press h to see the agent's suggestion.")
        if action is None and not self.get_suggestions():
            raise InputError("The agent has no suggestion here yet. Choose a move yourself.")
        turn = self.game.play_move(
            action, reference.values.policy if reference else None, self.options.is_learning
        )
        self.previewed_action = None
        if turn.player.has_ended:
            self._round_end, self._held_key = (
                (turn, perf_counter()),
                (key, perf_counter() + _REPEAT_DELAY_SECONDS),
            )

    def set_walk(self, walk: Walk | None) -> None:
        """Start a lesson's `walk` or, if None, return to ordinary matches."""
        self.walk, game = walk, self.game
        game.has_opponent = game.run.can_rewind and not (walk and walk.opponent_kind is None)
        if walk and walk.opponent_kind:
            game.opponent_kind = walk.opponent_kind
        self.start_rematch()

    @property
    def shows_grades(self) -> bool:
        return self.walk is None or self.walk.shows_grades

    def cycle_opponent(self) -> str:
        """Start a new match against the next opponent, and return its description."""
        if not self.game.run.can_rewind:
            raise InputError("There is no rival here, as only your own code can take a step.")
        kinds = list(OPPONENTS)
        self.game.opponent_kind = kinds[(kinds.index(self.game.opponent_kind) + 1) % len(kinds)]
        self.start_rematch()
        return OPPONENTS[self.game.opponent_kind].description

    def start_rematch(self) -> None:
        self.game.start_new_match()
        self.skip_round_end()

    def skip_round_end(self) -> None:
        self._round_end = None

    @property
    def is_showing_round_end(self) -> bool:
        """Whether the end of a round is still displayed, while the opponent finishes."""
        if not self._round_end or self._round_end[0] != self.game.get_last_turn():
            return False
        turn, start_time = self._round_end
        return perf_counter() < start_time + _get_finish_duration(turn) + _RESULT_DISPLAY_SECONDS

    @property
    def is_opponent_finishing(self) -> bool:
        opponent = self.get_displayed_players()[1]
        return bool(self.is_showing_round_end and opponent and not opponent.has_ended)

    @property
    def is_reviewing(self) -> bool:
        """Whether the match is over and its final animation has ended."""
        return self.game.get_match().is_over and not self.is_showing_round_end

    def get_displayed_players(self) -> tuple[PlayerState, PlayerState | None]:
        """Return the player's and the opponent's states as currently displayed."""
        turn = self.game.get_last_turn()
        if not (turn and (self.is_showing_round_end or self.game.get_match().is_over)):
            return self.game.get_players()
        if (
            self._round_end
            and self.is_showing_round_end
            and turn.opponent
            and turn.opponent_finish_path
        ):
            progress = (perf_counter() - self._round_end[1]) / _get_finish_duration(turn)
            if progress < 1:
                remaining_steps = len(turn.opponent_finish_path) - int(
                    progress * len(turn.opponent_finish_path)
                )
                return turn.player, PlayerState(
                    turn.opponent_finish_path[-remaining_steps],
                    turn.opponent.steps - remaining_steps,
                )
        return turn.player, turn.opponent

    def get_suggestions(self) -> list[int]:
        """Return the greedy actions, or an empty list if all actions are tied."""
        available = self.game.run.world.action_mask[self.game.run.counters.state]
        greedy_mask = self.game.get_suggested_actions()
        return np.flatnonzero(
            greedy_mask if available.sum() == 1 else drop_full_ties(greedy_mask, available)
        ).tolist()

    def get_highlighted_action(self) -> int:
        run = self.game.run
        available = run.world.get_available_actions(run.counters.state)
        if self.previewed_action is not None and self.previewed_action in available:
            return self.previewed_action
        return int([*(self.get_suggestions() if self.options.shows_hints else []), *available][0])

    @property
    def has_action_list(self) -> bool:
        return not get_action_keys(self.game.run.world, self.game.run.counters.state)

    def preview_next_action(self, offset: int = 1) -> None:
        run = self.game.run
        available = run.world.get_available_actions(run.counters.state)
        self.previewed_action = available[
            (available.index(self.get_highlighted_action()) + offset) % len(available)
        ]

    def get_displayed_results(self) -> list[int]:
        """Return the rounds' results. The last is withheld until the opponent has finished."""
        results = self.game.get_match().get_results()
        return results[:-1] if self.is_opponent_finishing else results

    def get_grades(self) -> MatchGrades:
        """Return the grades of this match's turns, each under the settings of its step."""
        match = self.game.get_match()
        if self._grades.match is not match:
            self._grades = MatchGrades(match)
        grades = self._grades
        for turn in match.turns[len(grades.turns) :]:
            if not (reference := self.solutions.get_grading_reference(turn.step)):
                break
            grades.turns.append(GradedTurn(turn, grade_turn(reference, turn)))
            grades.best_count += grades.turns[-1].grade.level == BEST
        return grades

    def get_worst_moves(self) -> dict[str, GradedTurn]:
        """Return up to three distinct moves with the highest regret, keyed by review key."""
        weak_moves = (graded for graded in self.get_grades().turns if graded.grade.level >= WEAK)
        distinct: dict[tuple[int, int], GradedTurn] = {}
        for graded in sorted(weak_moves, key=lambda graded: -graded.grade.regret):
            distinct.setdefault((graded.turn.state, graded.turn.action), graded)
        return dict(zip(_REVIEW_KEYS, distinct.values(), strict=False))


def _get_finish_duration(turn: Turn) -> float:
    return min(_OPPONENT_STEP_SECONDS * len(turn.opponent_finish_path), _MAX_FINISH_SECONDS)
