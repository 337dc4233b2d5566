"""Every equation on screen holds as printed, to its last printed digit."""

import re
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pytest

import agent
from agent.learning.registry import LEARNERS
from tests.app_driver import run_app
from tests.helpers import make_random_world, make_run
from tui.dashboard.update_panel import draw_update_panel
from tui.formatting.bellman_backup import BellmanBackup, format_bellman_equations
from tui.rendering.canvas import Canvas

NUMBER = r"\d+(?:\.\d+)?(?:e-?\d+)?"
SIGNED = f"-?{NUMBER}"
PANEL_SIZES = [(40, 7), (40, 9), (50, 9), (60, 13), (70, 13)]


def evaluate_exactly(expression):
    expression = re.sub(NUMBER, r"Fraction('\g<0>')", re.sub("[×·]", "*", expression))
    return eval(expression, {"Fraction": Fraction})


def assert_holds(expression, result):
    last_digit = Fraction(10) ** min(Decimal(result).as_tuple().exponent, 0)
    error = abs(evaluate_exactly(expression) - Fraction(result))
    assert error < last_digit / 2, f"{expression} = {result}"


def render_update_panel(run, size):
    canvas = Canvas(*size)
    draw_update_panel(canvas, run, lambda: None)
    rows = ("".join(text for text, _, _ in row) for row in canvas.iter_rows())
    return " ".join(re.sub("[│╭╮╰╯─]", " ", " ".join(rows)).split())


def check_update(text, step):
    """Check the equations in `text`, and return how many there are."""
    targets = re.findall(rf"({SIGNED} \+ {NUMBER} × )<({SIGNED})> = ({SIGNED})", text)
    for prefix, next_value, target in targets:
        assert_holds(f"{prefix}({next_value})", target)
    if "hardly changes" in text and " = [" not in text:
        assert step.q_after == pytest.approx(step.q_before, rel=1e-10)
        return len(targets)
    pattern = rf"({SIGNED}) \+ (α|{NUMBER}) ?× ?\(?({SIGNED})\)? = \[({SIGNED})\]"
    old, alpha, error, new = re.search(pattern, text).groups()
    alpha = re.search(f"α ({NUMBER})", text)[1] if alpha == "α" else alpha
    assert_holds(f"{old} + {alpha} × ({error})", new)
    target = re.search(rf"target .*?= ({SIGNED})", text)[1]
    assert_holds(f"{target} - ({old})", error)
    assert (old != new) == (step.q_before != step.q_after)
    assert float(new) == pytest.approx(step.q_after, rel=5e-3, abs=1e-10)
    return len(targets) + 1


@pytest.mark.usefixtures("disable_jit")
@pytest.mark.parametrize("algo", LEARNERS)
@pytest.mark.parametrize("world", ["corridor", "lake", "cliff", "gamble", "4x3"])
def test_update_equations_hold_as_printed(algo, world):
    rng, equation_count = np.random.default_rng(25), 0
    for alpha in (0.5, 0.0031, 0.123456):
        run = make_run(world, algo=algo, alpha=alpha, episodes=10**5, seed=int(rng.integers(10**6)))
        for _ in range(25):
            run.train(steps=int(rng.integers(1, 80)))
            if np.isnan(run.last.target):
                run.train(episodes=1)
            size = PANEL_SIZES[rng.integers(len(PANEL_SIZES))]
            equation_count += check_update(render_update_panel(run, size), run.last)
    assert equation_count > 30


@pytest.mark.parametrize("seed", range(10))
def test_bellman_equations_hold_as_printed(seed):
    world, _ = make_random_world(np.random.default_rng(seed))
    solution = agent.solve(world, policy="random", gamma=0.9)
    backup = BellmanBackup(world, 0.9, solution.probabilities, solution.v, solution.q)
    for state in range(6):
        for line in format_bellman_equations(backup, state, 0, has_spacing=False)[1::2]:
            assert_holds(*"".join(span.text for span in line.spans).split(" = "))


async def test_small_step_size_shows_table_value_and_number_line():
    async with run_app("lake", settings={"seed": 703962}) as app:
        await app.press_keys("f")
        panel = " ".join(re.sub("[│╭╮╰╯─]", " ", " ".join(x[:40] for x in app.lines)).split())
        assert check_update(panel, app.run.last) and "[-14.15]" in app.lines[-4][:40]
        assert re.search(rf"target {SIGNED} ◆.*○ was -14\.1\d", app.text)
        assert re.search(r"chance .*best 74%", app.text) and "gathering pace" not in app.text
