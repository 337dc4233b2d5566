"""Saved runs."""

import json
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent import Run, load, save
from agent.learning.registry import LEARNERS
from envs import InputError, make_world
from envs.registry import build_world
from envs.world import WorldSource
from tests.helpers import DATA, USER_ENVS, make_run, snapshot_state


def make_run_with_changes(name, algo):
    run = make_run(name, algo=algo)
    run.change(alpha=0.4)
    run.train(steps=150)
    run.step(0)
    run.change(epsilon=0.5)
    run.train(steps=150)
    while run.counters.episode_step < 1:
        run.step()
    return run


@pytest.mark.parametrize("name", ["lake", "Blackjack-v1"])
@pytest.mark.parametrize("algo", LEARNERS)
def test_mid_episode_save_resumes_identically(algo, name):
    run = make_run_with_changes(name, algo)
    save(run, "run.json")
    loaded = load("run.json")
    assert snapshot_state(loaded) == snapshot_state(run)
    for step in (900, 151, 0, 400) if run.can_rewind else (900,):
        run.seek(step)
        loaded.seek(step)
        assert snapshot_state(loaded) == snapshot_state(run)


def test_save_after_rewind_preserves_later_steps():
    run = make_run_with_changes("lake", "sarsa")
    final_state, steps = snapshot_state(run), run.steps
    run.seek(20)
    save(run, "run.json")
    loaded = load("run.json")
    loaded.seek(steps)
    assert snapshot_state(loaded) == final_state


@pytest.mark.parametrize("algo", LEARNERS)
def test_masked_actions_round_trip(algo):
    run = make_run("homework", algo=algo)
    run.train(steps=31)
    save(run, "run.json")
    assert snapshot_state(load("run.json")) == snapshot_state(run)


def test_map_is_embedded_in_file():
    Path("pond.txt").write_text("S.H\n..G")
    save(make_run("pond.txt"), "run.json")
    Path("pond.txt").unlink()
    assert load("run.json").world.grid.tiles == ("SFH", "FFG")


@pytest.mark.parametrize("path", sorted(DATA.glob("format-*.json")), ids=lambda path: path.stem)
def test_released_format_loads_and_replays(path):
    """These fixtures represent users' saved files and must never be regenerated."""
    document, run = json.loads(path.read_text("utf-8")), load(path)
    assert (run.q.tolist(), run.steps) == (document["q"], document["now"]["step"])
    run.seek(0)
    run.seek(document["now"]["step"])
    assert run.q.tolist() == [pytest.approx(row, rel=1e-12) for row in document["q"]]


@pytest.mark.parametrize("path", sorted(DATA.glob("format-1-*.json")), ids=lambda path: path.stem)
def test_format_1_round_trips_unchanged(path):
    save(load(path), "run.json")
    assert json.loads(Path("run.json").read_text("utf-8")) == json.loads(path.read_text("utf-8"))


def test_failed_save_preserves_file_and_run(monkeypatch):
    run = make_run_with_changes("lake", "q-learning")
    save(run, "run.json")
    old_content = Path("run.json").read_bytes()
    run.train(steps=10)
    before = snapshot_state(run)

    def raise_disk_full(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("os.fsync", raise_disk_full)
    with pytest.raises(InputError, match="No space left"):
        save(run, "run.json")
    assert [path.read_bytes() for path in Path().iterdir()] == [old_content]
    assert snapshot_state(run) == before


@pytest.mark.parametrize(
    ("corrupt", "cause"),
    [
        (lambda text: text[: len(text) // 2], "cut off"),
        (lambda text: "[1, 2]", "not a saved qscope run"),
        (lambda text: "hello", "not a saved qscope run"),
        (lambda text: text.replace('"version": 1', '"version": 2'), "newer qscope"),
        (lambda text: text.replace('"luck"', '"lock"'), "'luck' is missing"),
        (lambda text: text.replace('"state": 0', '"state": 99'), "the state does not fit"),
    ],
)
def test_invalid_file_error_names_cause(corrupt, cause):
    save(make_run("lake"), "run.json")
    Path("run.json").write_text(corrupt(Path("run.json").read_text()))
    with pytest.raises(InputError, match=cause):
        load("run.json")


@pytest.mark.parametrize("name", ["payload.py:Env", "payload:Env-v0", "GymV21Environment-v0"])
def test_load_executes_no_code_without_world_argument(name):
    Path("payload.py").write_text("open('executed', 'w')")
    save(make_run("Blackjack-v1"), "run.json")
    Path("run.json").write_text(Path("run.json").read_text().replace("Blackjack-v1", name))
    with pytest.raises(InputError, match=f"--world {name}"):
        load("run.json")
    assert not Path("executed").exists()


def test_user_environment_resumes_with_world_argument():
    run = make_run(f"{USER_ENVS}:LinearEnv")
    run.train(steps=42)
    save(run, "run.json")
    assert snapshot_state(load("run.json", f"{USER_ENVS}:LinearEnv")) == snapshot_state(run)


def test_unseeded_environment_preserves_table():
    run = make_run(f"{USER_ENVS}:UnseededEnv")
    run.train(steps=42)
    save(run, "run.json")
    loaded = load("run.json", f"{USER_ENVS}:UnseededEnv")
    assert (loaded.q.tolist(), loaded.steps) == (run.q.tolist(), 42)
    assert "did not repeat" in loaded.world.warning


@given(st.sampled_from(sorted(DATA.glob("format-*.json"))), st.data())
def test_corrupt_file_loads_or_raises_input_error(disable_jit, path, data):
    """Runs interpreted, because compiled code does not check array bounds."""
    document = container = json.loads(path.read_text("utf-8"))
    while True:
        key = data.draw(
            st.sampled_from(
                list(container) if isinstance(container, dict) else range(len(container))
            )
        )
        if not (
            isinstance(container[key], dict | list)
            and container[key]
            and data.draw(st.integers(0, 4))
        ):
            break
        container = container[key]
    container[key] = data.draw(
        st.sampled_from([None, -1, 0, 3, 99, 2**40, 1e308, 0.5, "x", [], {}, True])
    )
    Path("run.json").write_text(json.dumps(document))
    with suppress(InputError):
        run = load("run.json")
        steps = run.steps
        run.train(steps=120)
        run.curve()
        assert run.steps == steps + 120


def test_random_world_is_restored_or_rejected():
    run = Run(make_world("FrozenLake-v1", {"map_name": None}))
    save(run, "run.json")
    assert load("run.json").world.grid == run.world.grid
    save(make_run(f"{USER_ENVS}:make_nonreproducible_env"), "run.json")
    with pytest.raises(InputError, match="transitions differ"):
        load("run.json", f"{USER_ENVS}:make_nonreproducible_env")


def test_run_with_failed_reset_loads_all_steps():
    name = f"{USER_ENVS}:FailingResetEnv"
    run = make_run(name)
    with pytest.raises(InputError, match="third reset"):
        run.train()
    save(run, "run.json")
    loaded = load("run.json", name)
    assert (loaded.episodes, loaded.q.tolist()) == (2, run.q.tolist())
    assert loaded.last.step == loaded.steps == loaded.visits.sum()

    document = json.loads(Path("run.json").read_text())
    document["last"]["step"] -= 1  # As release 0.1.0 wrote it.
    Path("run.json").write_text(json.dumps(document))
    assert load("run.json", name).q.tolist() == run.q.tolist()


def test_saved_ambiguous_map_still_loads():
    save(Run(build_world(WorldSource("pond.txt", "S  H\n#  G"))), "run.json")
    assert load("run.json").world.grid.tiles == ("SH", "#G")
