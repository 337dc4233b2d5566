"""Autosave of runs on exit to the user's state directory, for `qscope --resume`.

Each run is an ordinary saved run. A `.map` file beside it holds the rest of its tab: an unsaved map
that was edited from it, and the options of manual mode.
"""

import json
import os
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import platformdirs

import agent
from agent.debugger.game import OPPONENTS, Game
from envs import InputError
from envs.errors import add_error_context
from envs.file_io import MEGABYTE, read_text, write_atomically
from tui.session.manual import ManualOptions
from tui.session.map_document import MapDocument
from tui.session.tabs import MAX_UNDO_DEPTH, Tab


def get_state_directory() -> Path:
    return platformdirs.user_state_path("qscope", appauthor=False)


@dataclass
class AutosaveStore:
    # Files whose runs are open in the app.
    superseded_paths: list[Path] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)
    saved_count: int = 0

    def load_tabs(
        self, world: str | None, options: Mapping[str, Any], algo: str | None = None
    ) -> list[Tab]:
        """Load the newest autosaved runs, oldest first.

        A file that fails to load is left as it is.
        """
        tabs: list[Tab] = []
        for path in sorted(get_state_directory().glob("*.json"), reverse=True):
            try:
                tabs.insert(0, _load_tab(path, world, options, algo))
                self.superseded_paths.append(path)
            except InputError as error:
                self.errors.append(str(error))
            if len(tabs) == MAX_UNDO_DEPTH:
                break
        if not tabs:
            empty_message = (
                "there is nothing to resume. A run that its seed can repeat is not kept."
            )
            raise InputError(self.errors[0] if self.errors else empty_message)
        return tabs

    def save_tabs(self, tabs: Iterable[Tab]) -> None:
        """Save the tabs that cannot be reproduced.

        Each failure is added to `errors` and skipped.
        """
        file_prefix = f"{datetime.now(UTC):%Y-%m-%d-%H%M%S-%f}-{os.getpid()}"
        written, self.errors = [], []
        for index, tab in enumerate(tab for tab in tabs if tab.is_irreplaceable()):
            path = get_state_directory() / f"{file_prefix}-{index:03}.json"
            try:
                _save_tab(tab, path)
                written.append(path)
            except InputError as error:
                self.errors.append(str(error))
        if not self.errors:
            for path in self.superseded_paths:
                path.unlink(missing_ok=True)
                path.with_suffix(".map").unlink(missing_ok=True)
            self.superseded_paths = []
        self.superseded_paths += written
        self.saved_count = len(written)


def _save_tab(tab: Tab, path: Path) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot make {path.parent}: {error.strerror}.") from None
    map_document = (
        tab.map_document.to_json() if tab.map_document and tab.map_document.is_unsaved else None
    )
    tab_state = {
        "has_unsaved_map": tab.has_unsaved_map,
        "sketch": map_document,
        "manual": asdict(tab.manual_options),
        "rival": tab.game.opponent_kind,
    }
    with write_atomically(path.with_suffix(".map")) as temporary_path:
        temporary_path.write_text(json.dumps(tab_state), encoding="utf-8")
    agent.save(tab.run, path)


def _load_tab(
    path: Path, world: str | None, options: Mapping[str, Any], algo: str | None = None
) -> Tab:
    # Imported here, so that it does not delay the first frame.
    from agent.serialization.saved_runs import UntrustedCodeError

    try:
        tab = Tab(Game(agent.load(path, algo=algo)))
    except UntrustedCodeError:
        tab = Tab(Game(agent.load(path, world, options, algo)))
    if (map_path := path.with_suffix(".map")).exists():
        with add_error_context(str(map_path)):
            text = read_text(map_path, MEGABYTE)
            try:
                tab_state = json.loads(text)
                tab.has_unsaved_map = bool(tab_state["has_unsaved_map"])
                tab.map_document = (
                    MapDocument.from_json(tab_state["sketch"]) if tab_state["sketch"] else None
                )
                tab.manual_options = ManualOptions(**tab_state.get("manual", {}))
                if tab_state.get("rival") in OPPONENTS:
                    tab.game.opponent_kind = tab_state["rival"]
            except (ValueError, TypeError, LookupError) as error:
                raise InputError(f"the file is damaged: {error}.") from None
    return tab
