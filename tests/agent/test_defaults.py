"""Default settings learn every built-in world, and explicit settings override them."""

from dataclasses import replace

import pytest

from agent import Settings, compare, evaluate, solve
from agent.learning.registry import LEARNERS
from envs import InputError, make_world
from envs.registry import list_builtin_worlds
from tests.helpers import make_trained_run, parse_world

WORLDS = [entry.name for entry in list_builtin_worlds()]
CONTROL_LEARNERS = [algo for algo, learner in LEARNERS.items() if not learner.predicts_v]
CORRIDOR = 'map = "S.G"\n[defaults]\nalpha = 0.5\nepisodes = 20\n'


def compute_optimality_fractions(name, algo, seeds):
    """Return each seed's greedy success rate (or return) as a fraction of the optimal policy's."""
    world = make_world(name)
    settings = Settings.for_world(world, algo=algo, seed=seeds.start)
    solution = solve(world, settings)
    if solution.success_rate is None:
        runs = (make_trained_run(name, algo=algo, seed=seed) for seed in seeds)
        return [evaluate(run).expected_return / solution.expected_return for run in runs]
    (variant,) = compare(world, {"algo": [algo]}, settings, len(seeds), threads=1).variants
    return list(variant.get_seed_values("success_rate") / solution.success_rate)


@pytest.mark.parametrize("algo", CONTROL_LEARNERS)
@pytest.mark.parametrize("name", [name for name in WORLDS if name != "maximization-bias"])
def test_defaults_learn_on_9_of_10_seeds(name, algo):
    """Maximization bias is left out, because its defaults are meant to mislead a learner."""
    if name in ("gambler", "blackjack") and algo not in ("q-learning", "monte-carlo"):
        pytest.skip("each learner would need a compilation for this table shape alone")
    fractions = compute_optimality_fractions(name, algo, range(9))
    if min(fractions) < 0.9:  # The tenth seed matters only if one of the first nine failed.
        fractions += compute_optimality_fractions(name, algo, range(9, 10))
    assert sum(fraction >= 0.9 for fraction in fractions) >= 9, fractions


@pytest.mark.parametrize("name", WORLDS)
def test_problem_settings_are_equal_across_learners(name):
    world = make_world(name)
    all_settings = [Settings.for_world(world, algo=algo) for algo in LEARNERS]
    assert (
        len(
            {
                (settings.gamma, settings.rewards, settings.slip, settings.limit)
                for settings in all_settings
            }
        )
        == 1
    )


def test_sarsa_cliff_return_is_about_minus_25():
    world = make_world("cliff")
    settings = Settings.for_world(world, algo="sarsa")
    assert (settings.epsilon, settings.final_epsilon, settings.episodes) == (0.1, 0.1, 500)
    (sarsa,) = compare(world, {"algo": ["sarsa"]}, settings, 100, threads=1).variants
    assert sarsa.mean()[-100:].mean() == pytest.approx(-25, abs=5)


def test_varying_learner_keeps_other_settings():
    world = make_world("cliff")
    shared = Settings.for_world(world, seed=0)
    assert Settings.for_world(world, algo="sarsa").alpha_end != shared.alpha_end
    variants = compare(world, {"algo": CONTROL_LEARNERS}, seeds=1, threads=1).variants
    assert [variant.settings for variant in variants] == [
        replace(shared, algo=algo) for algo in CONTROL_LEARNERS
    ]


def test_compare_command_keeps_other_settings(run_cli):
    command_line = "compare --world cliff --vary algo=q-learning,sarsa --seeds 3 --json"
    status, default, _ = run_cli(command_line)
    _, explicit, _ = run_cli(command_line, "--alpha", 0.5, "--decay", 0.7)
    assert status == 0 and default["variants"] == explicit["variants"]


def test_setting_precedence_is_explicit_then_learner_then_world():
    world = parse_world(CORRIDOR + "[defaults.sarsa]\nalpha_end = 0.01\nepisodes = 40")

    def resolve_settings(**overrides):
        settings = Settings.for_world(world, **overrides)
        return settings.alpha, settings.alpha_end, settings.episodes

    assert resolve_settings() == resolve_settings(algo="dyna-q") == (0.5, None, 20)
    assert resolve_settings(algo="sarsa") == (0.5, 0.01, 40)
    assert resolve_settings(algo="sarsa", episodes=7) == (0.5, 0.01, 7)
    assert resolve_settings(algo="sarsa", alpha=0.3) == (0.3, None, 40)


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("[defaults.sarsa]\nalpha = 2", "alpha must be a finite number above 0, up to 1"),
        ("[defaults.sarsa]\nalhpa = 0.1", '"alhpa" is not a setting'),
        ("sarsa = 3", "must be a table"),
    ],
)
def test_invalid_defaults_table_error_names_table(text, expected_message):
    with pytest.raises(InputError) as error:
        Settings.for_world(parse_world(CORRIDOR + text), algo="sarsa")
    assert "[defaults.sarsa]" in str(error.value) and expected_message in str(error.value)
