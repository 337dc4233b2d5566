"""The open runs, one per world, with undo and redo of replaced runs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, NamedTuple

from agent import Breakpoint, Run
from agent.debugger.game import Game
from envs import World
from tui.session.manual import ManualOptions
from tui.session.map_document import MapDocument

if TYPE_CHECKING:
    from tui.session.program import RecordedProgram

MAX_UNDO_DEPTH = 20


@dataclass(eq=False)
class Tab:
    """A run with its breakpoints and editor state."""

    game: Game
    breakpoints: list[Breakpoint] = field(default_factory=list)
    map_document: MapDocument | None = None  # The map being edited from this world.
    has_unsaved_map: bool = False  # Whether the world was drawn in the editor and never saved.
    program: RecordedProgram | None = None  # Set if the run is a recording.
    manual_options: ManualOptions = field(default_factory=ManualOptions)
    _saved_state: object = None

    @property
    def run(self) -> Run:
        return self.game.run

    @property
    def key(self) -> str:
        return "a recording" if self.program else get_world_key(self.run.world)

    def fork(self) -> Tab:
        return replace(self, game=self.game.fork(), map_document=None)

    def mark_saved(self) -> None:
        self._saved_state, self.has_unsaved_map = self._get_unsaved_state(), False

    def is_irreplaceable(self) -> bool:
        """Return whether the tab has state that no seed or file can reproduce."""
        run = self.run
        if self.program:
            return False  # Running the program again reproduces it.
        if self.has_unsaved_map or (self.map_document and self.map_document.is_unsaved):
            return True
        # A user-defined environment may not be reproducible from a seed.
        is_unreproducible = run.initial_table is not None or (run.steps and not run.can_rewind)
        has_interventions = any(run.copy_interventions())
        return (
            bool(is_unreproducible or has_interventions)
            and self._get_unsaved_state() != self._saved_state
        )

    def _get_unsaved_state(self) -> object:
        return self.run.copy_interventions(), 0 if self.run.can_rewind else self.run.steps


def get_world_key(world: World) -> str:
    """Return the tab key of `world`. A built-in world may have two names, so use its title."""
    name = world.title if world.description else world.name
    return f"{name} {world.source.options}" if world.source.options else name


class UndoEntry(NamedTuple):
    label: str  # Such as "the restart".
    tabs: list[Tab]  # The tabs to restore. The last one was current.
    is_minor: bool = False  # Such as a few moves that were taken back.

    def has_irreplaceable_tab(self) -> bool:
        return not self.is_minor and any(tab.is_irreplaceable() for tab in self.tabs)


class TabManager:
    def __init__(self, tabs: Sequence[Tab]) -> None:
        """Open `tabs` and show the last. Earlier tabs of the same world become undo entries."""
        self.open_tabs: dict[str, Tab] = {}
        self._undo_stack: list[UndoEntry] = []
        self._redo_stack: list[UndoEntry] = []
        for tab in tabs:
            if tab.key in self.open_tabs:
                self.push_undo_entry("the change to a newer run", [self.open_tabs[tab.key]])
            self.show_tab(tab)

    def list_tabs(self) -> list[Tab]:
        """Return the tabs of undo entries without `is_minor`, then the open tabs.

        The current tab is last.
        """
        replaced_tabs = [
            tab
            for entry in self._undo_stack + self._redo_stack
            if not entry.is_minor
            for tab in entry.tabs
        ]
        newest_first = dict.fromkeys(
            reversed([*replaced_tabs, *self.open_tabs.values(), self.current])
        )
        return list(newest_first)[::-1]

    def find_tab(self, world: World) -> Tab | None:
        """Return the open tab whose world has the same source as `world`, or None."""
        tab = self.open_tabs.get(get_world_key(world))
        return tab if tab and tab.run.world.source.text == world.source.text else None

    def show_tab(self, tab: Tab) -> None:
        self.current = self.open_tabs[tab.key] = tab

    def replace_tab(self, tab: Tab, undo_label: str | None) -> None:
        """Show `tab`, and record an undo entry. If `undo_label` is None, extend the last entry."""
        displaced = [self.open_tabs[tab.key]] if tab.key in self.open_tabs else []
        if undo_label is None and self._undo_stack:
            earlier = self._undo_stack[-1].tabs
            earlier[:0] = [
                old
                for old in displaced
                if old.key not in {earlier_tab.key for earlier_tab in earlier}
            ]
        else:
            self.push_undo_entry(undo_label or "", [*displaced, self.current])
        self.show_tab(tab)

    def push_undo_entry(self, undo_label: str, tabs: list[Tab], is_minor: bool = False) -> None:
        # Redo entries become unreachable, so move those with progress to the undo stack.
        for entry in self._redo_stack:
            if entry.tabs[-1].run.max_step or entry.has_irreplaceable_tab():
                self._undo_stack.append(entry._replace(label="the undo"))
        self._redo_stack = []
        self._undo_stack.append(UndoEntry(undo_label, tabs, is_minor))
        older, newest = self._undo_stack[:-MAX_UNDO_DEPTH], self._undo_stack[-MAX_UNDO_DEPTH:]
        self._undo_stack = [entry for entry in older if entry.has_irreplaceable_tab()] + newest

    def undo(self) -> str | None:
        """Undo the last replacement. Return its label, or None if there is none."""
        return self._restore_entry(self._undo_stack, self._redo_stack)

    def redo(self) -> str | None:
        return self._restore_entry(self._redo_stack, self._undo_stack)

    def _restore_entry(
        self, source_stack: list[UndoEntry], destination_stack: list[UndoEntry]
    ) -> str | None:
        if not source_stack:
            return None
        undo_label, tabs, _ = source_stack.pop()
        destination_stack.append(
            UndoEntry(undo_label, [*(self.open_tabs[tab.key] for tab in tabs), self.current])
        )
        for tab in tabs:
            self.show_tab(tab)
        return undo_label
