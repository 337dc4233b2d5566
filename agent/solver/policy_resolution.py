"""Resolution of what `--policy` accepts into a table of action probabilities."""

from agent.solver.policies import Policy, PolicyLike, make_random_policy, parse_policy
from envs.world import World


def get_policy_name(policy: PolicyLike) -> str:
    """Return the name of a named `policy`, and otherwise "given"."""
    name = policy.strip().lower() if isinstance(policy, str) else ""
    return name if name[:1].isalpha() else "given"


def resolve_policy(world: World, policy: PolicyLike, gamma: float) -> Policy:
    """Return the probabilities of "optimal", "random", or what `parse_policy` accepts."""
    name = get_policy_name(policy)
    if name == "optimal":
        from agent.solver.values import compute_optimal_values  # It imports SciPy.

        return compute_optimal_values(world, gamma).policy
    return make_random_policy(world) if name == "random" else parse_policy(world, policy)
