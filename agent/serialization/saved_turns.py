"""Conversion between manual turns and the "turns" key of a saved run."""

from typing import Any

from agent.debugger.episode_statistics import TIMED_OUT
from agent.debugger.game import OPPONENTS
from agent.debugger.turns import IN_PROGRESS, PlayerState, Turn
from envs.model import DIRECTIONS, NO_SLIP
from envs.world import World


def encode_turns(turns: list[Turn]) -> list[dict[str, Any]]:
    return [
        {
            "step": turn.step,
            "match": turn.match_number,
            "move": [turn.state, turn.action, turn.reward, turn.slip],
            "q": [turn.q_before, turn.q_after],
            "you": list(turn.player),
            "against": turn.opponent_kind,
            "rival": list(turn.opponent) if turn.opponent else None,
            "finish": list(turn.opponent_finish_path),
            **({"take_back": True} if turn.follows_take_back else {}),
        }
        for turn in turns
    ]


def decode_turns(saved: list[dict[str, Any]], world: World) -> list[Turn]:
    turns: list[Turn] = []
    for entry in saved:
        state, action, reward, slip = entry["move"]
        turn = Turn(
            step=_require_in_range(entry["step"], turns[-1].step + 1 if turns else 1, 2**53),
            match_number=_require_in_range(entry["match"], 1, 2**53),
            state=_require_in_range(state, 0, world.n_states),
            action=_require_in_range(action, 0, len(world.actions)),
            reward=float(reward),
            slip=_require_in_range(slip, NO_SLIP, len(DIRECTIONS)),
            q_before=float(entry["q"][0]),
            q_after=float(entry["q"][1]),
            player=_decode_player_state(entry["you"], world),
            opponent_kind=entry["against"],
            opponent=None
            if entry["rival"] is None
            else _decode_player_state(entry["rival"], world),
            opponent_finish_path=tuple(
                _require_in_range(path_state, 0, world.n_states) for path_state in entry["finish"]
            ),
            follows_take_back=bool(entry.get("take_back")),
        )
        if turn.opponent_kind not in OPPONENTS or not world.action_mask[turn.state, turn.action]:
            raise ValueError("a turn has an unknown opponent or an unavailable action")
        turns.append(turn)
    return turns


def _decode_player_state(saved: list[Any], world: World) -> PlayerState:
    state, steps, total_reward, end_reason = saved
    player = PlayerState(
        _require_in_range(state, 0, world.n_states),
        _require_in_range(steps, 0, 2**53),
        float(total_reward),
        _require_in_range(end_reason, IN_PROGRESS, TIMED_OUT + 1),
    )
    if world.terminal_mask[player.state] and not player.has_ended:
        raise ValueError(f"a turn continues from the terminal state {player.state}")
    return player


def _require_in_range(value: Any, low: int, high: int) -> int:
    if type(value) is not int or not low <= value < high:
        raise ValueError(f"a turn holds {value!r:.40}, not an integer from {low} to {high - 1}")
    return value
