"""Reading, writing and checking Q-table files."""

import io
import json
import os
import pickle
from contextlib import suppress
from pathlib import Path

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent import Settings, check, read_table, solve, write_table
from envs import InputError, list_builtin_worlds, make_world
from tests.helpers import make_run, make_trained_run, parse_world

LAKE = make_world("FrozenLake-v1")
ACTION_NAMES = ["left", "down", "right", "up"]
Q = (np.random.default_rng(0).normal(size=(16, 4)) * ~LAKE.terminal_mask[:, None]).round(4) + 0.0
ROWS = Q.tolist()
SHUFFLED_ACTIONS = [3, 0, 2, 1]
CELLS = [(s, a) for a in SHUFFLED_ACTIONS for s in reversed(range(16))]


def format_rows(rows, separator=","):
    return "\n".join(separator.join(map(str, row)) for row in rows) + "\n"


def write_to_bytes(write, *arguments, **options):
    file = io.BytesIO()
    write(file, *arguments, **options)
    return file.getvalue()


INDEXED_ROWS = [[state, *row] for state, row in enumerate(ROWS)]
FILE_CONTENTS = {
    "plain.npy": write_to_bytes(np.save, Q),
    "fortran.npy": write_to_bytes(np.save, np.asfortranarray(Q.astype(">f8"))),
    "savetxt.txt": write_to_bytes(np.savetxt, Q),
    "savetxt-header.txt": write_to_bytes(
        np.savetxt, Q[:, SHUFFLED_ACTIONS], header="up left right down"
    ),
    "savetxt-comment.txt": write_to_bytes(np.savetxt, Q, header="my table for the lake"),
    "savetxt-states.txt": write_to_bytes(np.savetxt, INDEXED_ROWS, delimiter=","),
    "printed.txt": str(Q),
    "bare.csv": format_rows(ROWS),
    "states.csv": format_rows(INDEXED_ROWS[::-1]),
    "from-one.csv": format_rows([state + 1, *row] for state, row in enumerate(ROWS)),
    "header.csv": format_rows([ACTION_NAMES, *ROWS]),
    "shuffled.csv": format_rows(
        [
            ["State", "UP", "Left", "right", "Down"],
            *([s, *Q[s, SHUFFLED_ACTIONS]] for s in range(16)),
        ]
    ),
    "state-last.csv": format_rows(
        [[*ACTION_NAMES, "state"], *([*ROWS[s], s] for s in reversed(range(16)))]
    ),
    "initials.csv": format_rows([["s", "L", "D", "R", "U"], *INDEXED_ROWS]),
    "pandas.csv": format_rows([["", 0, 1, 2, 3], *INDEXED_ROWS]),
    "pandas-no-index.csv": format_rows([[0, 1, 2, 3], *ROWS]),
    "remarks.csv": format_rows(
        [["state", *ACTION_NAMES, "best"], *([*row, "left"] for row in INDEXED_ROWS)]
    ),
    "german.csv": format_rows([["state", *ACTION_NAMES], *INDEXED_ROWS], ";").replace(".", ","),
    "title.csv": "\ufeffMy table, run 3\r\n\r\n"
    + format_rows([["state", *ACTION_NAMES], *INDEXED_ROWS]).replace("\n", "\r\n"),
    "extra.csv": format_rows(
        [["state", *ACTION_NAMES, "status"], *([*row, "checked"] for row in INDEXED_ROWS)]
    ),
    "tabs.tsv": format_rows([ACTION_NAMES, *ROWS], "\t"),
    "long.csv": format_rows(
        [["value", "Action", "state"], *((Q[s, a], ACTION_NAMES[a], s) for s, a in CELLS)]
    ),
    "long-bare.csv": format_rows((a, Q[s, a], s) for s, a in CELLS),
    "slashes.txt": write_to_bytes(
        np.savetxt, Q[:, SHUFFLED_ACTIONS], header="columns: up/left/right/down"
    ),
    "commas.txt": write_to_bytes(
        np.savetxt, Q[:, SHUFFLED_ACTIONS], header="up, left, right, down"
    ),
    "four-words.txt": write_to_bytes(np.savetxt, Q, header="My final Q table"),
    "with-count.txt": "Q-table after 10000 episodes\n" + format_rows(ROWS, " "),
    "with-settings.csv": "alpha,0.1,,,\n" + format_rows([["state", *ACTION_NAMES], *INDEXED_ROWS]),
    "printed-title.txt": f"Q-table:\n{Q!r}",
    "numbers-shuffled.csv": format_rows([SHUFFLED_ACTIONS, *Q[:, SHUFFLED_ACTIONS]]),
    "stacked.csv": format_rows([["level_0", "level_1", 0], *((s, a, Q[s, a]) for s, a in CELLS)]),
    "triples.json": json.dumps([[s, a, Q[s, a]] for s, a in CELLS]),
    "states.json": json.dumps({"states": list(range(15, -1, -1)), "q": ROWS[::-1]}),
    "actions.pkl": pickle.dumps(
        {"action_names": ("up", "left", "right", "down"), "qtable": Q[:, SHUFFLED_ACTIONS]}
    ),
    "rows.pkl": pickle.dumps({"qtable": list(Q)}),
    "labelled.npz": write_to_bytes(
        np.savez, q=Q[:, SHUFFLED_ACTIONS], actions=["up", "left", "right", "down"]
    ),
    "labelled-grid.npz": write_to_bytes(
        np.savez, q=Q[:, SHUFFLED_ACTIONS].reshape(4, 4, 4), actions=["up", "left", "right", "down"]
    ),
    "labelled-grid.json": json.dumps(
        {"q": Q[:, SHUFFLED_ACTIONS].reshape(4, 4, 4).tolist(), "actions": SHUFFLED_ACTIONS}
    ),
    "unnamed-labels.npz": write_to_bytes(
        np.savez, Q[:, SHUFFLED_ACTIONS], ["up", "left", "right", "down"]
    ),
    "with-mask.npz": write_to_bytes(np.savez, values=Q, visited=Q != 0),
    **{
        f"numpy-strings-{n}.pkl": pickle.dumps(
            {(s, np.str_(ACTION_NAMES[a])): Q[s, a] for s, a in CELLS}, n
        )
        for n in (2, 5)
    },
    "footer-labels.txt": write_to_bytes(
        np.savetxt, Q[:, SHUFFLED_ACTIONS], footer="up left right down"
    ),
    "footer.txt": write_to_bytes(np.savetxt, Q, footer="trained for 1000 episodes\nalpha 0.1"),
    "multi-index.csv": pd.DataFrame(
        Q, pd.MultiIndex.from_product([range(4)] * 2, names=["row", "col"]), ACTION_NAMES
    )[::-1].to_csv(),
    "unnamed-multi-index.csv": pd.DataFrame(Q, pd.MultiIndex.from_product([range(4)] * 2)).to_csv(),
    "lists.json": json.dumps(ROWS),
    "wrapped.json": json.dumps({"seed": 1, "q": ROWS}),
    "sorted-keys.json": json.dumps({str(s): ROWS[s] for s in range(16)}, sort_keys=True),
    "objects.json": json.dumps(
        {s: {ACTION_NAMES[a]: Q[s, a] for a in SHUFFLED_ACTIONS} for s in reversed(range(16))}
    ),
    "by-action.json": json.dumps(
        {ACTION_NAMES[a]: dict(enumerate(Q[:, a])) for a in SHUFFLED_ACTIONS}
    ),
    "records.json": json.dumps([{"action": a, "q": Q[s, a], "state": s} for s, a in CELLS]),
    **{f"array-{n}.pkl": pickle.dumps(np.asfortranarray(Q) if n % 2 else Q, n) for n in range(6)},
    **{
        f"course-{n}.pkl": pickle.dumps(
            {"gamma": np.float64(0.95), "eval_seed": [], "qtable": Q}, n
        )
        for n in range(6)
    },
}


def write_and_read_table(name, content, world=LAKE):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_table(name, world)


@pytest.mark.parametrize("name", FILE_CONTENTS)
def test_each_format_loads_same_table(name):
    assert write_and_read_table(name, FILE_CONTENTS[name]).tolist() == ROWS


@pytest.mark.parametrize("suffix", [".csv", ".npy"])
@pytest.mark.parametrize("name", [entry.name for entry in list_builtin_worlds()])
def test_written_table_round_trips_exactly(name, suffix, disable_jit):
    run = make_run(name, algo="q-learning")
    run.train(steps=500)
    write_table(f"q{suffix}", run.q, run.world)
    assert check(f"q{suffix}", run.world).q.tobytes() == run.q.tobytes()


def test_csv_action_names_are_escaped():
    world = parse_world("""
        start = "a"
        states.a = { "=1+1" = { to = "a" }, "[b], c;" = { to = "a" }, value = { to = "a" } }
    """)
    write_table("q.csv", np.array([[1.0, -2, 3]]), world)
    assert Path("q.csv").read_text().startswith("state,'=1+1,")
    assert read_table("q.csv", world).tolist() == [[1, -2, 3]]


class MaliciousPickle:
    def __reduce__(self):
        return os.mkdir, ("executed",)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("q.npy", write_to_bytes(np.save, np.zeros((500, 6))), "500x6.*would fit --world taxi"),
        ("q.csv", format_rows(np.ones((64, 4))), "would fit --world lake8"),
        (
            "q.csv",
            format_rows([["state", *ACTION_NAMES], *([s, 1, 2, 3, 4] for s in range(64))]),
            "lake8",
        ),
        ("q.csv", format_rows(Q.T), "transposed"),
        ("q.csv", format_rows([[0, 1, 2, 3], *ROWS[:15]]), "15x4"),
        ("q.csv", format_rows(row[:4] for row in INDEXED_ROWS), "16x3"),
        ("q.csv", format_rows([[np.nan] * 4, *ROWS[1:]]), r"Q\(0, left\) is empty or NaN"),
        ("q.csv", format_rows([ROWS[0][:3], *ROWS[1:]]), "line 1: this row has 3 cells"),
        (
            "q.csv",
            format_rows([["left", "down", "right", "jump"], *ROWS]),
            '"jump" is not an action',
        ),
        ("q.csv", format_rows([["left", "left", "right", "up"], *ROWS]), "given twice"),
        (
            "q.csv",
            format_rows([["state", *ACTION_NAMES], *INDEXED_ROWS[1:]]),
            r"Q\(0, left\) is missing",
        ),
        ("q.csv", format_rows([["1,234", 0.5, 0, 0], *ROWS[1:]], ";"), "ambiguous"),
        ("q.csv", "", "empty"),
        ("q.csv", FILE_CONTENTS["multi-index.csv"].replace("row,col", "x,y"), "either order"),
        ("q.json", '{"0": [1], "0": [2]}', "twice"),
        ("q.npy", write_to_bytes(np.save, Q)[:-8], "cut off"),
        (
            "q.npy",
            write_to_bytes(np.save, Q).replace(b"(16, 4), }    ", b"(99999999, 4),}"[:14]),
            "damaged|limit",
        ),
        ("q.npy", write_to_bytes(np.save, np.array([MaliciousPickle()])), "mkdir"),
        ("q.pkl", pickle.dumps(MaliciousPickle()), "mkdir"),
        ("q.pkl", pickle.dumps({"qtable": Q, "more": MaliciousPickle()}, 0), "mkdir"),
        ("q.pkl", pickle.dumps(np.array(["text"])), "plain array of numbers"),
        ("q.pkl", pickle.dumps(np.array([1j])), "other than numbers"),
        ("q.npy", write_to_bytes(np.save, Q > 0), "holds bool values"),
        *(
            (name, "version https://git-lfs.github.com/spec/v1\nsize 640\n", "Git LFS")
            for name in ("q.pkl", "q.npy", "q.csv")
        ),
        ("q.pkl", b"\x80\x05\x96" + (2**40).to_bytes(8, "little"), "cut off"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_invalid_table_error_names_cause(name, content, cause):
    with pytest.raises(InputError, match=cause):
        write_and_read_table(name, content)
    assert not Path("executed").exists()


def test_oversized_file_is_rejected_before_reading():
    with Path("q.csv").open("wb") as file:
        file.truncate(10**9)
    with pytest.raises(InputError, match="larger than the limit"):
        read_table("q.csv", LAKE)


@given(st.sampled_from(sorted(FILE_CONTENTS)), st.data())
def test_corrupt_table_is_finite_or_raises_input_error(name, data):
    content = (
        FILE_CONTENTS[name]
        if isinstance(FILE_CONTENTS[name], bytes)
        else FILE_CONTENTS[name].encode()
    )
    offset, deleted_length = (
        data.draw(st.integers(0, len(content))),
        data.draw(st.sampled_from([0, 1, 7, 9999])),
    )
    inserted = data.draw(
        st.binary(max_size=2) | st.sampled_from([b",", b"\n", b'"', b"[", b"{}", b"nan"])
    )
    with suppress(InputError):
        q = write_and_read_table(
            name, content[:offset] + inserted + content[offset + deleted_length :]
        )
        assert q.shape == (16, 4)
        assert np.isfinite(q).all()


def get_findings_by_code(q, **changes):
    return {
        finding.code: finding
        for finding in check(q, LAKE, Settings.for_world(LAKE, **changes)).findings
    }


def test_optimal_table_has_no_findings():
    report = check(solve(LAKE).q.round(12), LAKE)
    assert report.success_rate == pytest.approx(0.7402, abs=5e-5)
    assert (report.max_error < 1e-9, report.wrong_states, report.findings) == (True, [], [])


def test_converged_table_has_no_findings():
    assert [
        get_findings_by_code(make_trained_run("FrozenLake-v1", seed=seed).q) for seed in range(10)
    ] == [{}] * 10


def test_certain_findings():
    q = solve(LAKE).q
    q[3], q[14, 0], q[5] = 0, 1.5, 0.3
    report, findings = check(q, LAKE), get_findings_by_code(q)
    assert report.wrong_states == [3, 14] and not report.q[5].any()
    assert "State 5." in findings["terminal-values"].evidence
    assert findings["never-updated"].certain and "State 3:" in findings["never-updated"].evidence
    assert (
        findings["impossible-values"].certain
        and "from 0 to 1" in findings["impossible-values"].evidence
    )


def test_hypotheses_are_marked_uncertain():
    other = get_findings_by_code(make_trained_run("FrozenLake-v1", gamma=0.9).q)["other-gamma"]
    assert (other.certain, other.advice) == (False, {"gamma": 0.9})
    order = get_findings_by_code(make_trained_run("FrozenLake-v1").q[:, [3, 2, 1, 0]])[
        "other-order"
    ]
    assert not order.certain
    assert "up, right, down, left" in order.evidence
    assert (
        get_findings_by_code(make_trained_run("FrozenLake-v1", slip=0).q)["other-slip"].advice[
            "slip"
        ]
        == 0
    )


def test_gamma_mismatch_is_detected_on_large_table():
    world = make_world("random:60:1")
    settings = Settings(gamma=0.9, limit=10)
    report = check(solve(world, settings.apply_changes(gamma=0.99)).q, world, settings)
    assert [finding.advice for finding in report.findings if finding.code == "other-gamma"] == [
        {"gamma": 0.99}
    ]


def compute_optimal_q(env, gamma):
    """Run value iteration on Gymnasium's transition table."""
    table = env.unwrapped.P
    q = np.zeros((len(table), len(table[0])))
    for _ in range(40):
        v = q.max(axis=1).tolist()
        for s, row in table.items():
            q[s] = [
                sum(p * (r + gamma * v[n] * (not terminated)) for p, n, r, terminated in row[a])
                for a in row
            ]
    return q


def test_both_tie_breaking_rules_are_reported(run_cli):
    q = compute_optimal_q(gym.make("FrozenLake-v1", is_slippery=False), 0.95)
    q[0] = 0
    np.save("q.npy", q)
    line = "check q.npy --world FrozenLake-v1 --slip 0"
    result, text = run_cli(f"{line} --json")[1], " ".join(run_cli(line)[1].split())
    assert (result["success_rate"], result["success_rate_argmax"]) == (pytest.approx(1), 0)
    assert "np.argmax, it succeeds 0%" in text and "at random, it succeeds 100%" in text
    assert "stays in state 0" in text


def test_taxi_table_is_evaluated_with_action_mask(run_cli):
    env = gym.make("Taxi-v4")
    mask = np.array([env.unwrapped.action_mask(state) for state in range(500)], bool)
    np.save("q.npy", np.where(mask, compute_optimal_q(env, 0.95), 0))
    line = "check q.npy --world taxi --gamma 0.95"
    result, text = run_cli(f"{line} --json")[1], " ".join(run_cli(line)[1].split())
    assert (result["wrong_states"], result["expected_return_masked"]) == ([], pytest.approx(7.93))
    assert result["success_rate"] < 0.9
    assert "mask, it succeeds 100% of the time and earns 7.93" in text and "Without the" in text


def test_optimal_values_with_looping_policy_have_findings():
    q = compute_optimal_q(gym.make("FrozenLake-v1", is_slippery=False), 1)
    q[0, 0] += 1e-12
    report = check(q, LAKE, Settings(gamma=1, slip=0))
    assert (report.success_rate, report.wrong_states) == (0, [])
    assert [finding.code for finding in report.findings] == ["loops", "gamma-one"]
