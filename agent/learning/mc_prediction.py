"""First-visit Monte Carlo prediction. Sutton & Barto, section 5.1 and equation 6.1."""

from agent.learning.episode_buffer import append_step, compute_returns
from agent.learning.monte_carlo import MonteCarlo
from agent.learning.prediction import get_v, update_v
from agent.learning.types import Agent, Transition, Update, make_pending_update


def apply_mc_prediction(agent: Agent, step: Transition) -> Update:
    """At the end of an episode, move each V(state) toward the return after its first visit."""
    append_step(agent, step)
    reported_update = make_pending_update(agent, get_v(agent, step.state))
    if step.terminated or step.truncated:
        # After truncation, bootstrap from the last state's value.
        next_value = 0.0 if step.terminated else get_v(agent, step.next_state)
        compute_returns(agent, 0, next_value)
        episode, length = agent.memory, agent.counters.recent_count
        for t in range(length):
            episode.first_visit_done[episode.states[t], 0] = False
        for t in range(length):
            state = episode.states[t]
            if not episode.first_visit_done[state, 0]:
                episode.first_visit_done[state, 0] = True
                update = update_v(agent, state, episode.returns[t], next_value)
                if state == step.state:
                    reported_update = update
    return reported_update


class McPrediction(MonteCarlo):
    predicts_v = True
