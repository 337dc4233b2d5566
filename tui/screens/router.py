"""Maps a `ScreenId` to its screen. Each is imported on first use, to speed up the first frame."""

from tui.lessons.lesson_state import LessonState
from tui.screen_ids import OpenScreen, ScreenId
from tui.screens.base_screen import BaseScreen
from tui.session.session import Session


def create_screen(
    screen_id: ScreenId, session: Session, lesson_state: LessonState, open_screen: OpenScreen
) -> BaseScreen:
    match screen_id:
        case ScreenId.BREAKPOINTS:
            from tui.screens.breakpoints import BreakpointsScreen

            return BreakpointsScreen(session)
        case ScreenId.COMPARE:
            from tui.screens.compare import CompareScreen

            return CompareScreen(session)
        case ScreenId.DIAGNOSIS:
            from tui.screens.diagnosis import DiagnosisScreen

            return DiagnosisScreen(session)
        case ScreenId.EDITOR:
            from tui.screens.editor import EditorScreen

            return EditorScreen(session)
        case ScreenId.EXPLAIN:
            from tui.screens.explain import ExplainScreen

            return ExplainScreen(session)
        case ScreenId.GO_TO:
            from tui.screens.dialogs import make_seek_dialog

            return make_seek_dialog(session)
        case ScreenId.LESSONS:
            from tui.screens.lessons import make_lesson_picker

            return make_lesson_picker(lesson_state)
        case ScreenId.OPEN:
            from tui.screens.files import make_open_dialog

            return make_open_dialog(session, lesson_state)
        case ScreenId.PLANNING:
            from tui.screens.planning import PlanningScreen

            return PlanningScreen(session)
        case ScreenId.REPORT:
            from tui.screens.report import ReportScreen

            assert session.program
            return ReportScreen(
                session.program.report, session.program.result, session.navigation.seek_step
            )
        case ScreenId.SAVE:
            from tui.screens.files import make_save_dialog

            return make_save_dialog(session)
        case ScreenId.SETTINGS:
            from tui.screens.settings import SettingsScreen

            return SettingsScreen(session)
        case ScreenId.WORLDS:
            from tui.screens.worlds import make_world_picker

            return make_world_picker(session, open_screen)
        case ScreenId.WRITE_RULE:
            from tui.screens.lessons import make_rule_dialog

            return make_rule_dialog(lesson_state)
