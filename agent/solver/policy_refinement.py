"""Policy iteration in decimal arithmetic, for γ at or near 1.

In float64, an improvement below the rounding error of a value is invisible. Over a long enough
episode, such improvements add up to a visible error.
"""

from decimal import Context, Decimal, localcontext

import numpy as np

from agent.solver.dynamics import Dynamics
from agent.solver.elimination import (
    DecimalArray,
    convert_to_decimals,
    plan_elimination,
    solve_by_elimination,
)
from agent.solver.errors import make_precision_error
from agent.solver.policies import Policy
from agent.solver.policy_iteration import MAX_ITERATIONS
from envs.model import IntArray

# Every policy has finite values at this γ. They equal those at γ = 1 in float64, unless episodes
# are longer than 1e60 steps.
_MAX_GAMMA = Decimal("0." + "9" * 80)
_CONTEXT = Context(prec=220)
_MIN_RELATIVE_GAIN = Decimal("1e-200")
# These limits keep the refinement within about a second.
_MAX_STATES, _MAX_OPERATIONS = 500, 50_000


def refine_policy(dynamics: Dynamics, gamma: float, actions: IntArray) -> Policy | None:
    """Return an optimal policy, starting from `actions`, or None if the world is too large."""
    is_available, states = dynamics.action_mask, np.arange(len(actions))
    if len(states) > _MAX_STATES:
        return None
    plan = plan_elimination(dynamics.apply_policy(1.0 * is_available.T).transitions)
    if plan.operation_count > _MAX_OPERATIONS:
        return None
    entries = dynamics.transitions.tocoo()
    action, state = np.divmod(entries.row, len(states))
    probability, reward, termination_probability = map(
        convert_to_decimals, (entries.data, dynamics.reward, dynamics.termination_probability)
    )
    discount = min(Decimal(gamma), _MAX_GAMMA)
    with localcontext(_CONTEXT):
        stop_probability = 1 - discount + discount * termination_probability
        for _ in range(MAX_ITERATIONS):
            policy = np.eye(len(is_available))[actions] * is_available.T
            chain = dynamics.apply_policy(policy)
            v = solve_by_elimination(chain, discount, convert_to_decimals(chain.reward), plan.order)
            advantage: DecimalArray = reward - stop_probability * v
            differences = v[entries.col] - v[state]
            np.add.at(advantage, (action, state), discount * probability * differences)
            advantage[~is_available] = 0
            min_gain = _MIN_RELATIVE_GAIN * (abs(v).max() + abs(reward).max())
            is_improvable = advantage.max(axis=0) > min_gain
            if not is_improvable.any():
                return policy
            actions = np.where(is_improvable, advantage.argmax(axis=0), actions)
    raise make_precision_error(f"policy iteration did not converge in {MAX_ITERATIONS} iterations")
