"""The main screen's key bindings. Lesson and manual-mode bindings override the defaults."""

from collections.abc import Callable
from functools import partial

from envs import make_world
from envs.model import DIRECTIONS
from tui.dashboard.lesson_keymap import get_lesson_bindings
from tui.formatting.spans import ARROWS
from tui.key_bindings import KeyBinding, override_bindings
from tui.lessons.lesson_state import LessonState
from tui.screen_ids import OpenScreen, ScreenId
from tui.session.manual import get_action_keys
from tui.session.session import Session


def get_main_bindings(
    session: Session, lesson_state: LessonState, open_screen: OpenScreen
) -> list[KeyBinding]:
    run, view_state, navigation = session.run, session.view_state, session.navigation
    move_selection, seek_breakpoint = (
        partial(view_state.move_selection, run),
        session.seek_breakpoint,
    )

    def make_world_switcher(name: str) -> Callable[[], None]:
        return lambda: session.switch_world(make_world(name))

    pause_label = "pause" if session.scheduler.is_active else "run"
    mode_bindings = override_bindings(
        _get_manual_bindings(session), get_lesson_bindings(session, lesson_state, open_screen)
    )
    groups = {
        "Start here": [
            KeyBinding("space", "Pause or resume", session.toggle_pause, pause_label),
            KeyBinding("n", "Take one step", session.take_step, "step"),
            KeyBinding("b", "Go one step back", navigation.step_back, "back"),
            KeyBinding("f", "Finish the run at full speed", session.run_to_end, "finish"),
            KeyBinding("m", "Play it yourself", session.toggle_manual, "play"),
            KeyBinding("l", "Lessons", partial(open_screen, ScreenId.LESSONS), "lessons"),
        ],
        "Look closer": [
            KeyBinding(
                "d",
                "Diagnose: is it right yet?",
                partial(open_screen, ScreenId.DIAGNOSIS),
                "diagnose",
            ),
            KeyBinding("v", "Next view of the board", partial(view_state.cycle_board_view, run)),
            KeyBinding("a", "Show the route it would take", view_state.toggle_path),
            KeyBinding("t", "Exact values in the table", partial(view_state.cycle_table_view, run)),
            KeyBinding("h", "Next chart", partial(view_state.cycle_chart, run)),
            *(
                KeyBinding(
                    direction,
                    "Pick a state (any arrow)" if direction == "left" else "",
                    partial(move_selection, direction),
                )
                for direction in DIRECTIONS
            ),
            KeyBinding(
                "pagedown", "Pick 16 rows down", partial(view_state.scroll_selection, run, 16)
            ),
            KeyBinding("pageup", "Pick 16 rows up", partial(view_state.scroll_selection, run, -16)),
            KeyBinding(
                "tab", "Pick the state's next action", partial(view_state.cycle_action, run)
            ),
            KeyBinding("escape", "Unpick the state", partial(view_state.select_cell, None)),
            KeyBinding(
                "enter", "Explain the state's value", partial(open_screen, ScreenId.EXPLAIN)
            ),
        ],
        "Experiment": [
            KeyBinding("s", "Settings", partial(open_screen, ScreenId.SETTINGS), "settings"),
            KeyBinding("r", "Restart with the same seed", session.restart_run),
            KeyBinding("z ctrl+z", "Undo a restart or a load", session.undo),
            KeyBinding("Z ctrl+y", "Redo it", session.redo),
            KeyBinding("c", "Compare over many seeds", partial(open_screen, ScreenId.COMPARE)),
            KeyBinding("p", "See how V* is worked out", partial(open_screen, ScreenId.PLANNING)),
        ],
        "Move through time": [
            KeyBinding("plus equals_sign", "Faster", partial(session.change_speed, True), "faster"),
            KeyBinding("minus", "Slower", partial(session.change_speed, False), "slower"),
            KeyBinding("e", "Run to the episode's end", session.run_episode),
            KeyBinding("B", "Go back an episode", navigation.seek_previous_episode),
            KeyBinding("g", "Go to a step or an episode", partial(open_screen, ScreenId.GO_TO)),
            KeyBinding("u", "Go to its last update", navigation.seek_last_update),
            KeyBinding("k", "Set breakpoints", partial(open_screen, ScreenId.BREAKPOINTS)),
            KeyBinding(
                "right_square_bracket", "Run to the next breakpoint", partial(seek_breakpoint, True)
            ),
            KeyBinding(
                "left_square_bracket",
                "Back to the last breakpoint",
                partial(seek_breakpoint, False),
            ),
        ],
        "Worlds and files": [
            KeyBinding("1", "Open the corridor", make_world_switcher("corridor")),
            KeyBinding("2", "Open the lake", make_world_switcher("lake")),
            KeyBinding("w", "All worlds", partial(open_screen, ScreenId.WORLDS)),
            KeyBinding("i", "Draw a map", partial(open_screen, ScreenId.EDITOR)),
            KeyBinding("ctrl+s", "Save the run or its table", partial(open_screen, ScreenId.SAVE)),
            KeyBinding("ctrl+o", "Open a run, table or map", partial(open_screen, ScreenId.OPEN)),
        ],
    }
    default_bindings = [
        binding._replace(group=group) for group, bindings in groups.items() for binding in bindings
    ]
    if session.program:
        default_bindings = _adapt_to_recording(default_bindings, session, open_screen)
    if mode_bindings:  # The mode's bindings take over the footer.
        default_bindings = [binding._replace(footer_label="") for binding in default_bindings]
    return override_bindings(default_bindings, mode_bindings)


def _adapt_to_recording(
    default_bindings: list[KeyBinding], session: Session, open_screen: OpenScreen
) -> list[KeyBinding]:
    """Replace the bindings that modify a run with those for navigating a recording's faults."""
    program, seek_step = session.program, session.navigation.seek_step
    assert program

    def reject_change() -> None:
        session.show_message("A recording cannot be changed. Edit the program, and run it again.")

    mode_bindings = [
        KeyBinding(
            "x",
            "Go to the next fault",
            lambda: seek_step(program.find_next_fault_step(session.run.steps)),
            "next fault",
        ),
        KeyBinding("d", "Read the report", partial(open_screen, ScreenId.REPORT), "report"),
        KeyBinding("r", "Go back to the beginning", partial(seek_step, 0)),
        KeyBinding("m s c i", "", reject_change),
    ]
    overrides = [binding._replace(group="Start here") for binding in mode_bindings]
    return override_bindings(default_bindings, overrides)


def _get_action_list_bindings(session: Session) -> list[KeyBinding]:
    """Return the bindings for a state that has more actions than there are keys for."""
    manual = session.manual

    def play_highlighted_move() -> None:
        session.play_move(manual.get_highlighted_action(), "right")

    choose = manual.preview_next_action
    return [
        KeyBinding("down", "Choose the next move", choose, "choose", footer_key="↓↑"),
        KeyBinding("up", "Choose the previous move", partial(choose, -1)),
        KeyBinding("pagedown", "Choose ten moves on", partial(choose, 10)),
        KeyBinding("pageup", "Choose ten moves back", partial(choose, -10)),
        KeyBinding("right", "Play the chosen move", play_highlighted_move, "play", footer_key="→"),
        KeyBinding(
            "left", "", lambda: session.show_message("Choose with ↓ and ↑, and play with →.")
        ),
    ]


def _get_manual_bindings(session: Session) -> list[KeyBinding]:
    if not session.is_manual:
        return []
    run, world, manual = session.run, session.run.world, session.manual
    action_keys = get_action_keys(world, run.counters.state)
    is_over = manual.is_reviewing

    def reject_direction(direction: str) -> None:
        session.show_message(f"There is no move {direction} here.")

    move_bindings = [
        KeyBinding(key, f"Move: {world.actions[action]}", partial(session.play_move, action, key))
        for key, action in action_keys.items()
    ]
    if manual.has_action_list:
        move_bindings = _get_action_list_bindings(session)
    arrows = "".join(ARROWS[direction] for direction in DIRECTIONS if direction in action_keys)
    if not (is_over or manual.has_action_list):
        move_bindings[0] = move_bindings[0]._replace(footer_label="move", footer_key=arrows)
    enter_label = "suggestion" if manual.options.shows_hints and manual.get_suggestions() else ""
    if manual.is_showing_round_end:
        enter_label = "go on"
    elif is_over:
        enter_label = "rematch"
    bindings = [
        *(
            KeyBinding(key, "Go back to that costly move", partial(session.seek_before_turn, turn))
            for key, (turn, _) in (manual.get_worst_moves() if is_over else {}).items()
        ),
        *move_bindings,
        *(
            KeyBinding(direction, "", partial(reject_direction, direction))
            for direction in DIRECTIONS
            if direction not in action_keys and not manual.has_action_list
        ),
        KeyBinding(
            "enter",
            "Take the suggestion, or go on",
            partial(session.play_move, None, "enter"),
            enter_label,
        ),
        KeyBinding("b", "Take your move back", session.navigation.step_back, "take back"),
        KeyBinding("m", "Watch the agent learn", session.toggle_manual, "watch"),
        KeyBinding("o", "Another rival", session.cycle_opponent, "rival"),
        KeyBinding("h", "Hide or show the hints", session.toggle_hints, "hints"),
        KeyBinding("x", "Turn its learning off or on", session.toggle_learning),
        KeyBinding("tab", "See where a move can lead", manual.preview_next_action),
        KeyBinding(
            "full_stop",
            "Play that move",
            lambda: session.play_move(manual.get_highlighted_action(), "full_stop"),
        ),
        KeyBinding(
            "end", "Go to your latest move", lambda: session.navigation.seek_step(run.max_step)
        ),
    ]
    return [binding._replace(group="Playing") for binding in bindings]
