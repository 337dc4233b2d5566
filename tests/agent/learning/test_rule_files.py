"""`--algo FILE.py`: a user's update function as a learner."""

import textwrap
from pathlib import Path

import numpy as np
import pytest

from agent import Run, compare, diagnose, load, save
from agent.learning.rule_files import SIGNATURE
from envs import InputError
from tests.app_driver import run_app
from tests.helpers import make_run, snapshot_state
from tui.lessons.loader import read_lesson
from tui.lessons.written_rules import load_written_rule

RIGHT = 1
Q_LEARNING = """\
best = 0.0 if terminated else np.max(q[next_state])
q[state, action] += alpha * (reward + gamma * best - q[state, action])
"""
FAILS_ON_REWARD = Q_LEARNING + "if reward > 0:\n    raise ValueError('too good')\n"


def write_rule(body=Q_LEARNING, name="rule.py", header="import numpy as np"):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(f"{header}\n{SIGNATURE}\n{textwrap.indent(body, '    ')}")
    return name


def train_run(algo, world="lake", steps=3000):
    run = Run(world, algo=algo, seed=0)
    run.train(steps=steps)
    return run


@pytest.mark.parametrize("world", ["lake", "gambler", "Blackjack-v1"])
def test_written_q_learning_equals_built_in(world, disable_jit):
    assert np.array_equal(train_run(write_rule(), world).q, train_run("q-learning", world).q)


def test_compiled_rule_has_same_numbers_and_error(monkeypatch):
    body = Q_LEARNING + "if q[state, action] > 9:\n    raise ValueError('too good')\n"
    runs = [Run("lake", algo=write_rule(body), seed=0) for _ in range(2)]
    for run in runs:
        if run is runs[1]:
            assert run.start_compilation().result() and run.is_compiled
        else:
            monkeypatch.setattr("agent.debugger.trainer.HAS_NUMBA", False)
        with pytest.raises(InputError, match=r"ValueError: too good \(rule.py, line 6\)"):
            run.train()
        monkeypatch.undo()
    assert runs[0].steps > 1000 and snapshot_state(runs[0]) == snapshot_state(runs[1])


def test_exception_keeps_run_at_previous_step(disable_jit, run_cli):
    write_rule(FAILS_ON_REWARD)
    status, _, error = run_cli("train --algo rule.py --seed 0 --save run.json")
    reference = make_run("corridor")
    while not reference.step().reward:
        pass
    assert status == 2 and f"at step {reference.steps}, update raised ValueError" in error
    write_rule()
    run = load("run.json", algo="rule.py")
    assert run.steps == reference.steps - 1 and not run.q.any()
    assert run.step() == reference.last
    with pytest.raises(InputError, match="earlier version of the rule"):
        run.seek(0)


@pytest.mark.parametrize(
    ("body", "world", "expected_message"),
    [
        ("q[state, action] = 1 + 1e9 * q[state].sum()", "lake", "blown up"),
        ("q[9] = np.nan", "lake", r"set Q\(9, left\) to nan"),
        ("q[state] = 0", "gambler", "must stay -inf"),
        ("q[state, action] = q[next_state].mean()", "gambler", "leave them out"),
        ("q[state, 99] = 1", "lake", r"IndexError.*line 3"),
    ],
)
def test_invalid_write_is_undone(body, world, expected_message, disable_jit):
    run = Run(world, algo=write_rule(body), seed=0)
    with pytest.raises(InputError, match=expected_message):
        run.train()
    assert np.isfinite(run.q[run.world.action_mask]).all()


@pytest.mark.parametrize(
    ("source", "expected_message"),
    [
        ("def update(q, s): pass", "must define a function"),
        (f"{SIGNATURE}\n    return q[state, action] + alpha", "must assign it"),
        ("x = 1", "must define a function"),
        ("def update(:", r"SyntaxError.*line 1"),
        ("\n1 / 0", r"ZeroDivisionError.*line 2"),
    ],
)
def test_invalid_file_is_rejected(source, expected_message):
    Path("rule.py").write_text(source)
    with pytest.raises(InputError, match=expected_message):
        Run("lake", algo="rule.py")


def test_data_files_never_execute_rule(run_cli, disable_jit):
    save(train_run(write_rule(), steps=10), "run.json")
    write_rule(name="other.py", header="open('executed', 'w')")
    Path("run.json").write_text(Path("run.json").read_text().replace("rule.py", "other.py"))
    Path("w.toml").write_text('map = "SG"\n[defaults]\nalgo = "other.py"')
    Path("l.toml").write_text(
        'title = "t"\n[[steps]]\nworld = "lake"\nsay = "x"\nsettings = { algo = "other.py" }'
    )
    assert "name it: --algo other.py" in run_cli("train --load run.json")[2]
    assert run_cli("train --world w.toml")[0] == 2
    with pytest.raises(InputError, match="name with --algo"):
        read_lesson("l.toml")
    assert not Path("executed").exists()


def test_rewind_and_saving_repeat_random_rule(disable_jit):
    run = train_run(write_rule("q[state, action] += np.random.random()", "sub/rule.py"), steps=300)
    expected = snapshot_state(run)
    save(run, "run.json")
    loaded = load("run.json", algo="sub/rule.py")
    loaded.seek(7)
    loaded.seek(300)
    assert snapshot_state(loaded) == expected and "sub" not in Path("run.json").read_text()


def test_comparison_keeps_files_of_one_name_apart(disable_jit):
    algos = [write_rule(name="a/rule.py"), write_rule("pass", "b/rule.py"), "q-learning"]
    first, second, built_in = compare("corridor", {"algo": algos}, seeds=2).variants
    assert np.array_equal(first.mean("lengths"), built_in.mean("lengths"))
    assert second.estimate("max_error").mean == 1


def test_diagnosis_reports_rule_that_writes_nothing(disable_jit):
    assert diagnose(train_run(write_rule("q = q + 1"), "corridor", 200))[0].code == "no-update"


def test_printing_keeps_json_valid(run_cli, disable_jit):
    write_rule("print('seen')")
    status, result, error = run_cli("train --algo rule.py --steps 2 --json")
    assert (status, result["steps"], error.count("seen")) == (0, 2, 2)


async def test_panel_compares_rule_and_restart_reloads_it(disable_jit):
    write_rule("q[state, action] = reward\nq[0, 0] -= 1")
    async with run_app(settings={"algo": "rule.py"}, manual=True) as app:
        await app.press_keys("right " * 5 + "m")
        assert "Q(4, right): 0 → [1]" in app.text and "0.9 above Q-learning" in app.text
        assert "also    Q(0, left)" in app.text and "0 + 0.1 × 1 = 0.1" in app.text
        write_rule()
        await app.wait_until(lambda: "rule.py has changed" in app.text)
        await app.press_keys("r n")
        assert "the same as Q-learning" in app.text


@pytest.mark.parametrize(
    ("text", "expected_mistake"),
    [
        ("new = (1 - α) × old + α × (reward + γ × best)", ""),
        ("old + alpha * (reward + best - old)", "it gives 2.3, not 2.1"),
    ],
)
def test_lesson_answer_is_graded_by_value(text, expected_mistake):
    mistake = load_written_rule(text).mistake
    assert expected_mistake in mistake and bool(mistake) == bool(expected_mistake)


@pytest.mark.parametrize("text", ["", "old +", "q + 1", "alpha (old)", "1 / old", "open('x')"])
def test_lesson_answer_must_be_arithmetic(text):
    with pytest.raises(InputError):
        load_written_rule(text)
