"""The step size of one update: the scheduled α, or 1/n for sample averages. Section 2.4."""

from agent.learning.types import Agent


def advance_step_size(agent: Agent, state: int, action: int, table_index: int) -> float:
    """Count one update of a cell, and return its step size."""
    if agent.hyperparameters.uses_sample_average:
        agent.update_counts[table_index, state, action] += 1
    return get_step_size(agent, state, action, table_index)


def get_step_size(agent: Agent, state: int, action: int, table_index: int) -> float:
    """Return the step size of a cell's latest update."""
    if agent.hyperparameters.uses_sample_average:
        return 1 / max(agent.update_counts[table_index, state, action], 1)
    return agent.counters.alpha
