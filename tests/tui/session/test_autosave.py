"""Tabs, undo and autosave preserve the user's work."""

from pathlib import Path

import pytest

from agent import save
from envs import InputError
from tests.app_driver import run_app
from tests.helpers import USER_ENVS, make_run, snapshot_state
from tui.session.autosave import AutosaveStore, get_state_directory


def run_resumed_app(world=None):
    store = AutosaveStore()
    return run_app(store.load_tabs(world, {}), autosave=store)


async def test_each_tab_preserves_run_and_breakpoints():
    async with run_app() as app:
        await app.press_keys("n 2 e e k down space enter")
        lake = snapshot_state(app.run)
        await app.press_keys("1")
        assert app.header_fields[2] == 1 and not app.session.breakpoints
        await app.press_keys("2 2")
        assert snapshot_state(app.run) == lake and app.session.breakpoints


async def test_restart_supports_undo_and_redo():
    async with run_app("lake") as app:
        await app.press_keys("z")
        assert "nothing to undo" in app.text
        await app.press_keys("e e")
        before = snapshot_state(app.run)
        await app.press_keys("r r n z")
        assert snapshot_state(app.run) == before
        await app.press_keys("Z")
        assert app.header_fields[2] == 1


async def test_undone_run_persists_across_restart():
    async with run_app() as app:
        await app.press_keys("n r n n z r z z")
        assert app.header_fields[2] == 2


async def test_opening_file_can_be_undone():
    save(make_run("lake"), "run.json")
    async with run_app("lake") as app:
        await app.press_keys("n n 1 n ctrl+o")
        await app.set_input("run.json")
        await app.press_keys("enter z")
        assert (app.run.world.name, app.header_fields[2]) == ("corridor", 1)
        await app.press_keys("2")
        assert app.header_fields[2] == 2


async def test_undoing_lesson_restores_all_replaced_runs():
    async with run_app("gamble") as app:
        await app.press_keys("n n n 1 n l down down down enter enter enter enter")
        assert (app.run.world.name, app.header_fields[2]) == ("gamble", 0)
        await app.press_keys("z")
        assert (app.run.world.name, app.header_fields[2]) == ("corridor", 1)
        await app.press_keys("w " + "down " * 11 + "enter")
        assert (app.run.world.name, app.header_fields[2]) == ("gamble", 3)


async def test_undoing_branch_restores_moves_and_score():
    async with run_app(manual=True) as app:
        await app.press_keys("right " * 5)
        end = snapshot_state(app.run)
        await app.press_keys("b b b left left z")
        assert app.header_fields[2] == 2 and "3 back" in app.text
        await app.press_keys("n n n")
        assert snapshot_state(app.run) == end and "you 1 : 0 rival" in app.text


@pytest.mark.parametrize("keys", ["e e 2 f", "m right ctrl+s enter e", "i escape"])
async def test_reproducible_run_is_not_autosaved(keys):
    async with run_app() as app:
        await app.press_keys(keys)
        await app.pilot.press("q")
    with pytest.raises(InputError, match="nothing to resume"):
        run_resumed_app()


async def test_runs_with_manual_moves_survive_repeated_quits():
    async with run_app(manual=True) as app:
        await app.press_keys("right right 2 down")
        lake = snapshot_state(app.run)
        await app.pilot.press("q")
    async with run_app("lake", manual=True) as app:
        await app.press_keys("left left left")
        await app.pilot.press("q")
    for _ in range(2):
        async with run_resumed_app() as app:
            assert app.header_fields[2] == 3
            await app.press_keys("z")
            assert snapshot_state(app.run) == lake
            await app.press_keys("Z 1")
            assert app.header_fields[2] == 2
            await app.press_keys("2")
            await app.pilot.press("q")
        assert len(list(get_state_directory().glob("*.json"))) == 3


async def test_map_without_start_is_resumed_in_editor():
    async with run_app("lake") as app:
        await app.press_keys("i h i")
        await app.pilot.press("q")
    async with run_resumed_app() as app:
        assert "Map editor" in app.text and "no start" in app.text
        await app.press_keys("right s enter")
        world = app.run.world
        assert (world.grid.tiles[0], world.slip, world.rewards) == ("HSFF", 0, (20, -20, -1))
        await app.pilot.press("q")
    async with run_resumed_app() as app:
        assert app.run.world.grid.tiles[0] == "HSFF"
        await app.pilot.press("q")
    assert AutosaveStore().load_tabs(None, {})


async def test_user_environment_resumes_only_with_world_argument():
    name = f"{USER_ENVS}:LinearEnv"
    async with run_app(name) as app:
        await app.press_keys("n n")
        await app.pilot.press("q")
    with pytest.raises(InputError, match="name it: --world"):
        run_resumed_app()
    async with run_resumed_app(name) as app:
        assert app.header_fields[2] == 2


async def test_quit_confirms_only_if_autosave_fails(monkeypatch):
    Path("file").touch()
    monkeypatch.setenv("XDG_STATE_HOME", str(Path("file").resolve()))
    async with run_app(manual=True) as app:
        await app.press_keys("right q")
        assert "could not be kept" in app.unwrapped_text
        await app.press_keys("n right")
        assert app.header_fields[2] == 2


async def test_restarts_never_evict_manual_work():
    async with run_app("lake") as app:
        await app.press_keys("m right down m r")
        # Edit a map in a run that is then undone.
        await app.press_keys("n r i right h escape z r")
        for _ in range(25):
            app.session.take_step()
            app.session.restart_run()
        await app.pilot.press("q")
    manual_tab, editor_tab = AutosaveStore().load_tabs(None, {})
    assert (len(manual_tab.run.copy_interventions().moves), editor_tab.map_document.tiles[0]) == (
        2,
        "SHFF",
    )


async def test_slip_change_counts_as_map_edit():
    async with run_app("lake") as app:
        await app.press_keys("i i escape i")
        assert "succeeds 100%" in app.text
