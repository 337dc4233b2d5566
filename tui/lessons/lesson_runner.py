"""The state machine that runs a lesson on the live session."""

import math

from agent import Run, Settings
from envs import InputError
from envs.number_parsing import parse_number
from envs.registry import build_world
from tui.formatting.updates import has_updated
from tui.lessons.answer_grading import grade_calculation
from tui.lessons.loader import Lesson, LessonStep
from tui.lessons.template_variables import (
    TemplateValue,
    evaluate_condition,
    evaluate_variable,
    find_mentioned_states,
    render_template,
)
from tui.lessons.written_rules import WrittenRule
from tui.session.scheduler import Task
from tui.session.session import Session


class LessonRunner:
    """Its phases are asking, writing, running, calculating, playing and explaining."""

    def __init__(self, lesson: Lesson, session: Session) -> None:
        self.lesson, self._session = lesson, session
        self.phase, self.choice_index, self.typed_answer = "explaining", 0, ""
        self.answers: list[bool] = []  # Whether each answer so far was correct.
        self.text, self.feedback = "", ""
        self.choices: list[str] = []
        self.mentioned_states: list[int] = []  # The states that `text` refers to.
        self.is_finished = False
        self._step_index = -1
        self._stored_values: dict[str, TemplateValue] = {}
        self.run, self._target, self._speed = session.run, (0, 0), math.inf
        self._task: Task | None = None
        # The lesson's position in the run. The user may seek elsewhere.
        self._lesson_position = session.run.steps
        self.advance_phase()

    @property
    def step(self) -> LessonStep:
        return self.lesson.steps[self._step_index]

    @property
    def progress(self) -> str:
        return f"{self._step_index + 1} of {len(self.lesson.steps)}"

    def move_choice(self, offset: int) -> None:
        self.choice_index = (self.choice_index + offset) % len(self.choices)

    def type_character(self, character: str) -> None:
        """Append `character` to the typed answer. "" deletes the last character."""
        self.typed_answer = (
            (self.typed_answer + character)[:12] if character else self.typed_answer[:-1]
        )

    def handle_command_end(self) -> None:
        if self.phase != "playing":
            return
        turn = self._session.manual.game.get_last_turn()
        if (
            turn and turn.player.has_ended and turn.step > self._lesson_position
        ) or not self._session.is_manual:
            self._session.is_manual = False
            self._session.manual.set_walk(None)
            self._handle_training_end(None)

    def toggle_pause(self) -> None:
        if self._session.scheduler.is_active:
            if self._owns_task:
                self._lesson_position = self.run.steps
            self._session.pause()
        else:
            self._restore_position()
            self._start_training(self._speed)

    def change_speed(self, factor: float) -> None:
        self._speed = max(self._speed * factor, 0.5)
        if self._owns_task:
            self._start_training(self._speed)

    def use_written_rule(self, rule: WrittenRule) -> None:
        """Grade `rule`, and go on with a new run that learns by it."""
        self.answers.append(not rule.mistake)
        self.feedback = rule.mistake
        settings = self.run.settings.apply_changes(algo=rule.algo)
        self._session.open_run(Run(self.run.base_world, settings), None)
        self.run, self._lesson_position = self._session.run, 0
        self._start_running()

    def advance_phase(self) -> None:
        if self.phase == "explaining" and self._step_index + 1 == len(self.lesson.steps):
            self.phase, self.is_finished = "over", True
            return
        self._restore_position()
        if self.phase == "running":
            self._start_training(math.inf)
        elif self.phase == "asking":
            self._start_running()
        elif self.phase == "calculating":
            self._grade_calculation()
        else:
            self._step_index += 1
            self._set_up_step()

    @property
    def _owns_task(self) -> bool:
        """Whether the current task is the lesson's, as opposed to the user's."""
        return self._session.scheduler.is_running_task(self._task)

    def _restore_position(self) -> None:
        if self._step_index >= 0 and not self._owns_task:
            self._session.pause()
            self.run.seek(self._lesson_position)

    def _handle_training_end(self, _: object) -> None:
        try:
            if self.step.calculation_prompt:
                self._ask_for_calculation()
            else:
                self._show_explanation()
        except InputError as error:
            self.phase = "over"
            self._session.show_message(f"The lesson cannot go on: {error}")

    def _ask_for_calculation(self) -> None:
        """Ask for the last update, and rewind one step so that the screen hides the answer."""
        if not has_updated(self.run.last):
            raise InputError("its last step made no update for `sum` to calculate.")
        self._show_text(self.step.calculation_prompt, "calculating")
        self.typed_answer = ""
        self._lesson_position = self.run.steps - 1
        self.run.seek(self._lesson_position)

    def _grade_calculation(self) -> None:
        if math.isnan(answer := parse_number(self.typed_answer)):
            raise InputError("Type a number, such as 0.25, and then press enter.")
        is_correct, self.feedback = grade_calculation(self.run.step(), self.typed_answer, answer)
        self.answers.append(is_correct)
        if self.feedback:
            self.feedback = f"You said {self.typed_answer}. {self.feedback}"
        self._show_explanation()

    def _set_up_step(self) -> None:
        session, step = self._session, self.step
        self.feedback, self.phase = "", "over"  # Remains "over" if setup raises.
        undo_label = None if self._step_index else "opening the lesson"
        if step.world and step.recording:
            # Imported here, as only some lessons need it.
            from tui.session.program import open_recording

            program = open_recording(step.recording, build_world(step.world))
            session.open_run(program.run, undo_label, program)
        elif step.world:
            world = build_world(step.world)
            settings = Settings.for_world(world, **{"seed": 0} | step.settings)
            session.open_run(Run(world, settings), undo_label)
        elif step.settings:
            session.change_settings(session.run.settings.apply_changes(**step.settings))
        self.run, self._lesson_position = session.run, session.run.steps
        session.is_manual = False
        session.show_message("")
        if step.world:
            session.view_state.reset_views()
        if (
            step.selected_state is not None
            and not 0 <= step.selected_state < self.run.world.n_states
        ):
            raise InputError(f"{self.run.world.name} has no state {step.selected_state} to pick.")
        session.view_state.select_cell(step.selected_state)
        if step.question:
            self._show_text(step.question, "asking")
            self.choices = [self._render_template(choice.text) for choice in step.choices]
            self.choice_index = 0
        elif step.write_prompt:
            self._show_text(step.write_prompt, "writing")
        else:
            self._start_running()

    def _start_running(self) -> None:
        # Switch views only now, as they could reveal the answer.
        for name, view in self.step.views.items():
            setattr(self._session.view_state, name, view)
        if segment := self.step.segment:
            self._target, self._speed = (
                self.run.get_stop_target(segment.steps, segment.episodes),
                segment.speed,
            )
            self.phase, self.mentioned_states = "running", []
            self._start_training(segment.speed)
        elif self.step.play_prompt and not self._session.program:
            self._show_text(self.step.play_prompt, "playing")
            self._session.manual.set_walk(self.step.walk)
            self._session.is_manual = True
        else:
            self._show_explanation()

    def _start_training(self, speed: float) -> None:
        until = self.step.segment.until if self.step.segment else None
        breakpoints = [until] if until else []
        self._task = self._session.start_training(
            self._target, speed, breakpoints, self._handle_training_end
        )

    def _show_explanation(self) -> None:
        step, self._lesson_position = self.step, self.run.steps
        for name, variable in step.stored_variables.items():
            self._stored_values[name] = evaluate_variable(variable, self.run, self._stored_values)
        if step.question:
            condition = step.choices[self.choice_index].condition
            self.answers.append(
                condition
                if isinstance(condition, bool)
                else evaluate_condition(condition, self.run, self._stored_values)
            )
        self._show_text(step.explanation, "explaining")

    def _show_text(self, template: str, phase: str) -> None:
        self.text, self.phase = self._render_template(template), phase
        self.mentioned_states = find_mentioned_states(template, self.text, self.run.world)

    def _render_template(self, text: str) -> str:
        return render_template(text, self.run, self._stored_values)
