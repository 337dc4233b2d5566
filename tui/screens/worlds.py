"""The world picker."""

import secrets
from collections.abc import Callable
from functools import cache, partial

from agent.analysis.formatting import format_count
from agent.settings import make_int_parser, parse_setting
from envs import World, list_builtin_worlds, make_world
from envs.formats.maps import MAX_MAP_SIDE
from tui.formatting.spans import Span, make_line, make_muted_span
from tui.rendering.board import BoardRenderer
from tui.rendering.canvas import Canvas
from tui.rendering.scene import Scene
from tui.rendering.text import draw_lines
from tui.screen_ids import OpenScreen, ScreenId
from tui.screens.dialogs import InputDialog, PathSuggester
from tui.screens.picker import PickerOption, PickerScreen
from tui.session.session import Session
from tui.session.tabs import Tab

_get_cached_world = cache(make_world)


def make_world_picker(session: Session, open_screen: OpenScreen) -> PickerScreen:
    def make_switch_command(world: World) -> Callable[[], None]:
        return partial(session.switch_world, world)

    def make_builtin_option(name: str) -> PickerOption:
        return PickerOption(
            name,
            partial(_draw_world_preview, name, ""),
            lambda: make_switch_command(_get_cached_world(name))(),
        )

    def parse_random_lake(size: str) -> Callable[[], None]:
        side = parse_setting("the size", make_int_parser(2, MAX_MAP_SIDE), size)
        return make_switch_command(make_world(f"random:{side}:{secrets.randbelow(1000)}"))

    builtin_names = {name for entry in list_builtin_worlds() for name in (entry.name, entry.gym_id)}
    tabs = session.tabs
    custom_tabs = [
        tab
        for tab in tabs.open_tabs.values()
        if tab is not tabs.current
        and (tab.run.world.name not in builtin_names or tab.run.world.source.options)
    ]
    names = [entry.name for entry in list_builtin_worlds()]
    size_dialog = InputDialog(
        f"How many tiles a side, from 2 to {MAX_MAP_SIDE}?", parse_random_lake, "8"
    )
    name_prompt = "A map or world file, a Gymnasium id such as Blackjack-v1, or FILE.py:Class."
    name_dialog = InputDialog(
        name_prompt, lambda name: make_switch_command(make_world(name)), suggester=PathSuggester()
    )
    options = [
        *(
            PickerOption(
                tab.run.world.title, partial(_draw_run_preview, tab), partial(session.show_tab, tab)
            )
            for tab in custom_tabs
        ),
        *map(make_builtin_option, names),
        PickerOption(
            "random lake…",
            partial(
                _draw_world_preview,
                "random:8:1",
                "A new lake of any size, always with a way through.",
            ),
            lambda: picker.open_screen(size_dialog),
        ),
        PickerOption(
            "draw a map…",
            partial(
                _draw_world_preview,
                "random:5:3",
                "Draw your own, and watch the best policy follow.",
            ),
            partial(open_screen, ScreenId.EDITOR),
        ),
        PickerOption(
            "your own…",
            partial(_draw_description, name_prompt),
            lambda: picker.open_screen(name_dialog),
        ),
    ]
    current = session.run.world.name
    indices = (
        i for i, entry in enumerate(list_builtin_worlds()) if current in (entry.name, entry.gym_id)
    )
    picker: PickerScreen = PickerScreen("Worlds", options, len(custom_tabs) + next(indices, 0))
    return picker


def _draw_world_preview(name: str, description: str, canvas: Canvas) -> None:
    world = _get_cached_world(name)
    start = int(world.require_model().start_states[0])
    board = canvas.get_region(0, 0, canvas.width, canvas.height - 7)
    BoardRenderer().draw(board, Scene(world, start, agent=start))
    lines = [make_line("", description)]
    if not description:
        size = f"{world.n_states} states, {format_count(len(world.actions), 'action')}"
        lines = [
            make_line("Rules", world.description),
            make_line("Teaches", Span(world.teaching_note, "bold")),
            make_line("", make_muted_span(size), drop_priority=1),
        ]
    draw_lines(canvas.get_region(0, canvas.height - 7, canvas.width, 7).draw_frame("About"), lines)


def _draw_run_preview(tab: Tab, canvas: Canvas) -> None:
    run = tab.run
    scene = Scene(
        run.world,
        run.counters.state,
        agent=run.counters.state,
        action_scores=run.action_scores,
        values=run.q,
    )
    BoardRenderer().draw(canvas, scene, [make_muted_span(f"your run, at step {run.steps:,}")])


def _draw_description(text: str, canvas: Canvas) -> None:
    draw_lines(canvas.draw_frame("Your own world"), [make_line("", text)])
