"""Runs each command of docs/figures.md, and compares its numbers with the book's."""

import re
import shlex
from pathlib import Path

import numpy as np
import pytest
from pytest import approx

from tests.helpers import ROOT

COMMANDS = {
    match[2]: shlex.split(match[1])
    for match in re.finditer(
        r"(?m)^qscope (.* --plot (.+)\.png)$", (ROOT / "docs/figures.md").read_text("utf-8")
    )
}
MAX_SEEDS = {"figure-7.2": 30, "figure-6.3": 10, "figure-6.5": 600, "example-6.6": 30}
SOFT_13_AGAINST_2 = (13 * 11 + 2) * 2 + 1


def get_variants(result, key):
    return {variant["label"]: np.array(variant[key]) for variant in result["variants"]}


def check_figure_3_2(result):
    assert result["v"][:5] == approx([3.3, 8.8, 4.4, 5.3, 1.5], abs=0.05)


def check_figure_3_5(result):
    assert result["v"][:5] == approx([22.0, 24.4, 22.0, 19.4, 17.5], abs=0.05)


def check_figure_4_1(result):
    assert result["v"][:8] == approx([0, -14, -20, -22, -14, -18, -20, -20])


def check_figure_4_3(result):
    assert result["v"][25:76:25] == approx([0.16, 0.4, 0.64])


def check_figure_5_1(result):
    assert result["expected_return"] == approx(-0.350111, abs=1e-6)
    assert result["v"][SOFT_13_AGAINST_2] == approx(-0.2772, abs=0.12)


def check_figure_5_2(result):
    hits = np.reshape(result["policy"], (32, 11, 2))[12:22, 1:]
    # The lowest sum on which to stick, for the dealer's cards from ace to 10.
    assert (12 + hits[..., 0].sum(axis=0)).tolist() == [17, 13, 13, 12, 12, 12, 17, 17, 17, 17]
    assert (12 + hits[..., 1].sum(axis=0)).tolist() == [19, 18, 18, 18, 18, 18, 18, 18, 19, 19]


def check_example_6_2(result):
    errors = {label: curve[-1] for label, curve in get_variants(result, "metric").items()}
    assert errors["algo=td0 alpha=0.05"] == approx(0.035, abs=0.005)
    assert errors["algo=td0 alpha=0.15"] == approx(0.070, abs=0.01)
    assert errors["algo=mc-prediction alpha=0.01"] == approx(0.129, abs=0.005)


def check_figure_7_2(result):
    errors = get_variants(result, "metric_mean")
    assert errors["n_steps=1 alpha=0.8"] == approx(0.345, abs=0.01)
    assert errors["n_steps=4 alpha=0.4"] == approx(0.264, abs=0.025) == min(errors.values())
    assert errors["n_steps=64 alpha=0.1"] == approx(0.447, abs=0.03)


def check_example_6_5(result):
    assert 15 < get_variants(result, "metric")["algo=sarsa"][-50:].mean() < 24


def check_example_6_6(result):
    returns = get_variants(result, "returns")
    assert returns["algo=sarsa"][-100:].mean() == approx(-25, abs=6)
    assert returns["algo=q-learning"][-100:].mean() == approx(-50, abs=6)


def check_figure_6_3(result):
    means = get_variants(result, "metric_mean")
    ranking = [
        means[f"algo={algo} alpha=0.5"] for algo in ("q-learning", "sarsa", "expected-sarsa")
    ]
    assert ranking == sorted(ranking) and ranking == approx([-80, -70, -55], abs=6)


def check_figure_6_5(result):
    single, double = (1 - curve for curve in get_variants(result, "metric").values())
    assert [single[20], single[-10:].mean()] == approx([0.94, 0.12], abs=0.035)
    assert [double[45:55].mean(), double[-10:].mean()] == approx([0.14, 0.07], abs=0.035)


def check_figure_8_2(result):
    lengths = get_variants(result, "metric")
    assert lengths["planning=50"][3] < 25 < 100 < lengths["planning=0"][3]
    assert all(14 < curve[-10:].mean() < 20 for curve in lengths.values())


def test_page_has_every_figure():
    assert len(COMMANDS) == 13


@pytest.mark.parametrize("name", COMMANDS)
def test_figure_matches_book(name, run_cli):
    command, *arguments = COMMANDS[name]
    seeds = ["--seeds", MAX_SEEDS[name]] if name in MAX_SEEDS else []
    status, result, _ = run_cli(command, *arguments, *seeds, "--json")
    assert status == 0 and Path(f"{name}.png").read_bytes().startswith(b"\x89PNG")
    globals()["check_" + re.sub(r"\W", "_", name)](result)
