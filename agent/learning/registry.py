"""The registry of learners, keyed by the name that `--algo` accepts."""

from agent.learning.double_q import DoubleQ, apply_double_q
from agent.learning.dyna_q import DynaQ, apply_dyna_q
from agent.learning.learner import Learner
from agent.learning.mc_prediction import McPrediction, apply_mc_prediction
from agent.learning.monte_carlo import MonteCarlo, apply_monte_carlo
from agent.learning.n_step import NStepLearner
from agent.learning.n_step_sarsa import apply_n_step_sarsa
from agent.learning.n_step_td import NStepTd, apply_n_step_td
from agent.learning.one_step import apply_expected_sarsa, apply_q_learning, apply_sarsa
from agent.learning.sarsa_lambda import SarsaLambda, apply_sarsa_lambda
from agent.learning.td0 import Td0, apply_td0

LEARNERS = {
    "q-learning": Learner("Q-learning", apply_q_learning, "best Q in {s}"),
    "sarsa": Learner("SARSA", apply_sarsa, "Q({s}, {a})", on_policy=True),
    "expected-sarsa": Learner(
        "Expected SARSA", apply_expected_sarsa, "average Q in {s}", on_policy=True
    ),
    "double-q": DoubleQ("Double Q-learning", apply_double_q, "{other}({s}, {a})"),
    "monte-carlo": MonteCarlo("Monte Carlo", apply_monte_carlo, "V({s})", on_policy=True),
    "sarsa-lambda": SarsaLambda("SARSA(λ)", apply_sarsa_lambda, "Q({s}, {a})", on_policy=True),
    "dyna-q": DynaQ("Dyna-Q", apply_dyna_q, "best Q in {s}"),
    "n-step-sarsa": NStepLearner("n-step SARSA", apply_n_step_sarsa, "Q({s}, {a})", on_policy=True),
    "td0": Td0("TD(0)", apply_td0, "V({s})", on_policy=True),
    "mc-prediction": McPrediction(
        "Monte Carlo prediction", apply_mc_prediction, "V({s})", on_policy=True
    ),
    "n-step-td": NStepTd("n-step TD", apply_n_step_td, "V({s})", on_policy=True),
}
