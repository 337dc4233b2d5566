"""`check` on Q-tables in common user formats. Expected values are analytic or from Gymnasium."""

import collections
import csv
import functools
import json
import pickle
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

from agent import check
from envs import InputError
from tests.helpers import MODEL_FREE_WORLD

POND = ["SFF", "FFG"]
ACTION_NAMES = ["left", "down", "right", "up"]


def compute_optimal_q(gamma, **options):
    table = gym.make("FrozenLake-v1", is_slippery=False, **options).unwrapped.P
    q = np.zeros((len(table), 4))
    for _ in range(50):
        v = q.max(axis=1)
        q = np.array(
            [
                [
                    r + gamma * v[next_state] * (not terminated)
                    for ((_, next_state, r, terminated),) in row.values()
                ]
                for row in table.values()
            ]
        )
    return q


Q, DETERMINISTIC_Q = compute_optimal_q(0.9, desc=POND), compute_optimal_q(0.95)
CELLS = [(s, a) for s in range(5) for a in range(4)]


def make_pickle_writer(data):
    return lambda name: Path(name).write_bytes(pickle.dumps(data))


def make_text_writer(content):
    return lambda name: Path(name).write_text(content, "utf-8")


def check_on_pond(table):
    return check(table, POND, slip=0, gamma=0.9)


WRITERS = {
    "board.npy": lambda name: np.save(name, Q.reshape(2, 3, 4)),
    "dict.npy": lambda name: np.save(name, dict(enumerate(Q))),
    "one.npz": lambda name: np.savez(name, anything=Q),
    "several.npz": lambda name: np.savez_compressed(name, visits=Q + 1, Q=Q, gamma=0.9),
    "default.pkl": make_pickle_writer(
        collections.defaultdict(float, {cell: Q[cell] for cell in CELLS})
    ),
    "factory.pkl": make_pickle_writer(
        collections.defaultdict(functools.partial(np.zeros, 4), enumerate(Q))
    ),
    "places.pkl": make_pickle_writer({(divmod(s, 3), a): Q[s, a] for s, a in CELLS}),
    "flat keys.pkl": make_pickle_writer(
        {(*divmod(s, 3), ACTION_NAMES[a]): Q[s, a] for s, a in CELLS}
    ),
    "keys.json": make_text_writer(
        json.dumps({str((divmod(s, 3), ACTION_NAMES[a])): Q[s, a] for s, a in CELLS})
    ),
    "lists.json": make_text_writer(json.dumps(Q.reshape(2, 3, 4).tolist())),
    "rows.txt": make_text_writer("".join(f"{row}\n" for row in Q)),
    "lists.txt": make_text_writer(str([list(row) for row in Q])),
    "melted.csv": make_text_writer(
        "state,variable,value\n" + "".join(f"{s},{ACTION_NAMES[a]},{Q[s, a]}\n" for s, a in CELLS)
    ),
}


@pytest.mark.parametrize("name", WRITERS)
def test_each_format_loads_same_table(name):
    WRITERS[name](name)
    report = check_on_pond(name)
    assert np.allclose(report.q, Q) and report.success_rate == 1 and not report.findings


def test_unknown_column_names_are_mapped_by_position():
    rows = "".join(f"{s},{','.join(map(str, row))}\n" for s, row in enumerate(Q))
    Path("q.csv").write_text("estado,izquierda,abajo,derecha,arriba\n" + rows)
    report = check_on_pond("q.csv")
    assert np.array_equal(report.q, Q) and "taken by position" in repr(report)


def test_missing_state_is_allowed_in_dict_but_not_in_csv():
    report = check_on_pond({divmod(s, 3): Q[s].tolist() for s in (0, 1, 2, 4)})
    assert report.success_rate == pytest.approx(1) and "State 3 was never visited" in repr(report)
    Path("q.csv").write_text("".join(f"{s},{','.join(map(str, Q[s]))}\n" for s in (0, 1, 2, 4)))
    with pytest.raises(InputError, match=r"Q\(3, left\) is missing"):
        check_on_pond("q.csv")


@pytest.mark.parametrize(
    ("name", "write", "cause"),
    [
        ("q.npy", lambda name: np.save(name, Q.reshape(3, 2, 4)), "will not guess"),
        ("q.npz", lambda name: np.savez(name, a=Q, b=Q), "several arrays"),
        (
            "q.pkl",
            lambda name: Path(name).write_bytes(b"\x80\x04\x8c\x13joblib.numpy_pickle"),
            "joblib",
        ),
    ],
)
def test_ambiguous_file_error_names_cause(name, write, cause):
    write(name)
    with pytest.raises(InputError, match=cause):
        check_on_pond(name)


def test_flags_override_file_metadata(run_cli):
    make_pickle_writer(
        {"env_id": "FrozenLake-v1", "gamma": 0.95, "slippery": False, "qtable": DETERMINISTIC_Q}
    )("q.pkl")
    _, out, _ = run_cli("check q.pkl --json")
    assert (out["success_rate"], out["settings"]["gamma"]) == (1, 0.95) and out["max_error"] < 1e-9
    assert run_cli("check q.pkl --json --slip 2/3")[1]["success_rate"] < 0.05


def test_file_metadata_cannot_execute_code(run_cli):
    Path("trap.py").write_text("open('ran', 'w')")
    make_pickle_writer({"env_id": "trap.py:Env", "qtable": DETERMINISTIC_Q})("q.pkl")
    assert run_cli("check q.pkl")[0] == 2 and not Path("ran").exists()


def test_world_is_inferred_from_unique_shape():
    assert check(np.zeros((48, 4))).world.name == "cliff"


def test_exact_match_for_other_settings_is_reported_first():
    first, second, *_ = check(DETERMINISTIC_Q, "FrozenLake-v1").get_ordered_findings()
    assert (first.title, first.certain) == ("It is exact for firm ice at γ 0.95", True)
    assert "4.1%" in second.evidence


def test_slip_mismatch_is_reported_first():
    q = np.random.default_rng(0).random((16, 4)) / 100
    q[[0, 4, 8, 9, 13, 14], [1, 1, 2, 1, 2, 2]] = 0.9 ** np.arange(5, -1, -1)
    first = check(q, "FrozenLake-v1").get_ordered_findings()[0]
    assert (first.code, first.advice) == ("other-slip", {"gamma": 0.9, "slip": 0})


@pytest.mark.parametrize(
    ("table", "expected_text"),
    [
        (np.zeros((16, 4), int), "holds integers"),
        (DETERMINISTIC_Q * [1, 1, 1, 0], '"up" was never tried'),
        (np.where(DETERMINISTIC_Q > 0.9, np.inf, DETERMINISTIC_Q), "blew up"),
        (DETERMINISTIC_Q * np.nan, "blew up"),
        (DETERMINISTIC_Q * (np.arange(16) == 14)[:, None], "Only one row"),
        (DETERMINISTIC_Q + [9, 0, 0, 0] * (np.arange(16) == 0)[:, None], "goes left, into a wall"),
    ],
)
def test_faulty_table_finding_names_cause(table, expected_text):
    assert expected_text in " ".join(
        repr(check(table, "FrozenLake-v1", slip=0, gamma=0.95)).split()
    )


def test_multiple_tables_produce_one_row_each(run_cli):
    (
        np.save("ann.npy", DETERMINISTIC_Q),
        np.save("ben.npy", DETERMINISTIC_Q.T),
        np.save("cy.npy", DETERMINISTIC_Q * 0),
    )
    status, out, _ = run_cli(
        "check ann.npy ben.npy cy.npy --world FrozenLake-v1 --slip 0 --gamma 0.95 --csv m.csv"
    )
    ann, ben, cy = csv.DictReader(Path("m.csv").read_text("utf-8").splitlines())
    assert status == 2 and len(out.splitlines()) == 4 and "transposed" in ben["error"]
    assert (float(ann["success_rate"]), ann["findings"]) == (1, "") and "ties" in cy["findings"]


def test_blackjack_is_evaluated_by_sampling(run_cli):
    """In Gymnasium, sticking from 17 has a mean return of -0.075 ± 0.004."""
    hands = [
        (total, card, bool(ace))
        for total in range(4, 22)
        for card in range(1, 11)
        for ace in (0, 1)
    ]
    Path("q.json").write_text(
        json.dumps({str(hand): [int(hand[0] >= 17), int(hand[0] < 17)] for hand in hands})
    )
    _, out, _ = run_cli(f"check q.json --world {MODEL_FREE_WORLD} --option sab=true --json")
    assert abs(out["expected_return"] + 0.075) < out["expected_return_margin"] + 0.004 < 0.02
    assert out["max_error"] is None and 0 < out["success_rate_margin"] < 0.01


@pytest.mark.parametrize("blank", ["null", '"n/a"', '""'])
def test_blank_json_value_is_reported_as_empty(tmp_path, blank):
    path = tmp_path / "q.json"
    path.write_text(f'{{"0": [{blank}, 1, 0, 0]}}')
    with pytest.raises(InputError, match=r"Q\(0, left\) is empty"):
        check(path, "lake")


@pytest.mark.parametrize("value", ["NaN", "Infinity", "-Infinity"])
def test_non_finite_value_has_infinite_error(tmp_path, value):
    path = tmp_path / "q.json"
    path.write_text(f'{{"0": [{value}, 1, 0, 0]}}')
    report = check(path, "lake")
    summary = " ".join(repr(report).split())
    assert report.max_error == np.inf and "blew up" in summary and "e+300" not in summary


def test_metadata_stored_as_text_is_used(run_cli):
    document = {
        "discount": "exponential",
        "gamma": "0.95",
        "slippery": "False",
        "qtable": DETERMINISTIC_Q.tolist(),
    }
    Path("q.json").write_text(json.dumps(document))
    _, result, _ = run_cli("check q.json --world FrozenLake-v1 --json")
    assert result["settings"]["gamma"] == 0.95 and result["max_error"] < 1e-9


def test_negative_state_component_is_not_read_as_positive():
    with pytest.raises(InputError, match='"12,5,-1" is not a state of Blackjack-v1'):
        check({(12, 5, 1): [0, 1], (12, 5, -1): [1, 0]}, "Blackjack-v1")
