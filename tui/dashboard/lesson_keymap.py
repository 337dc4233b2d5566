"""The key bindings of a lesson. Each key has one meaning from its first step to its last."""

from functools import partial

from tui.key_bindings import KeyBinding
from tui.lessons.lesson_state import LessonState
from tui.screen_ids import OpenScreen, ScreenId
from tui.session.session import Session

_DIGITS = "0123456789"
_TYPED_CHARACTERS = {"full_stop": ".", "comma": ".", "minus": "-", "slash": "/", "backspace": ""}
_TRAINING_KEYS = "space n f e m right_square_bracket"
_MATCH_KEYS = "o h x"


def get_lesson_bindings(
    session: Session, lesson_state: LessonState, open_screen: OpenScreen
) -> list[KeyBinding]:
    runner = lesson_state.runner
    if not runner:
        return []

    def reject_keys(keys: str, message: str) -> KeyBinding:
        return KeyBinding(keys, "", partial(session.show_message, message))

    pause_label = "pause" if session.scheduler.is_active else "run"
    typed_characters = {digit: digit for digit in _DIGITS} | _TYPED_CHARACTERS
    by_phase = {
        "running": [
            KeyBinding("space", "Pause or resume the lesson", runner.toggle_pause, pause_label),
            KeyBinding("f", "Skip ahead", runner.advance_phase),
            KeyBinding("plus equals_sign", "Faster", partial(runner.change_speed, 2), "faster"),
            KeyBinding("minus", "Slower", partial(runner.change_speed, 0.5), "slower"),
        ],
        "asking": [
            KeyBinding("down", "Next answer", partial(runner.move_choice, 1), "choose", "↑↓"),
            KeyBinding("up", "Previous answer", partial(runner.move_choice, -1)),
            *(
                KeyBinding(str(index + 1), "", partial(setattr, runner, "choice_index", index))
                for index in range(len(runner.choices))
            ),
        ],
        "calculating": [
            KeyBinding(key, "", partial(runner.type_character, text))
            for key, text in typed_characters.items()
        ],
    }
    go_on = KeyBinding("enter", "Go on with the lesson", lesson_state.advance_lesson, "go on")
    if runner.phase == "writing":
        go_on = go_on._replace(callback=partial(open_screen, ScreenId.WRITE_RULE))
    if runner.phase == "playing":
        hint = "Play to the end of the episode to go on, or press esc to leave the lesson."
        bindings = [reject_keys(f"enter {_TRAINING_KEYS} {_MATCH_KEYS}", hint)]
    elif session.is_manual:
        bindings = [go_on]
    else:
        bindings = [go_on, *by_phase.get(runner.phase, [])]
    if runner.phase == "explaining" and runner.step.play_prompt and not session.is_manual:
        bindings.append(reject_keys("left down right up", "The episode is over. Press enter."))
    bindings += [
        # Outside a lesson, these keys switch worlds.
        reject_keys("1 2", "To open another world, first press esc to leave the lesson."),
        KeyBinding("escape", "Leave the lesson", lesson_state.leave_lesson, "leave lesson"),
    ]
    return [binding._replace(group="In a lesson") for binding in bindings]
