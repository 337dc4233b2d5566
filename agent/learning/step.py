"""One training step, and the start of an episode. The training loop alternates these."""

from collections.abc import Callable
from typing import Any

from numpy.random import Generator

from agent.learning.exploration import choose_action
from agent.learning.learner import UpdateRule
from agent.learning.types import HUMAN, NO_ACTION, Agent, Step, Transition, make_pending_update
from envs.model import Outcome

# Functional forms of Gymnasium's `reset` and `step`, with the environment and its generator as
# arguments.
EnvReset = Callable[[Any, Generator], int]
EnvStep = Callable[[Any, int, int, Generator], Outcome]

# Leaves an index unchanged. When compiled, the result is a signed integer that needs no
# negative-index check.
_INDEX_MASK = 2**31 - 1


def take_step(
    agent: Agent,
    rule: UpdateRule,
    env_step: EnvStep,
    env: Any,
    env_rng: Generator,
    human_action: int,
    learn: bool,
) -> Step:
    """Select an action, take it and update Q. `human_action` overrides it unless NO_ACTION."""
    counters, state = agent.counters, agent.counters.state & _INDEX_MASK

    # Select an action, unless the previous update already did.
    if counters.next_action == NO_ACTION:
        selected_action, choice_type = choose_action(agent, state)
    else:
        selected_action, choice_type = counters.next_action, counters.next_choice_type
    action = selected_action
    if human_action != NO_ACTION:
        action, choice_type = human_action, HUMAN
    action &= _INDEX_MASK

    # Step the environment.
    next_state, reward, terminated, truncated, event, slip = env_step(env, state, action, env_rng)
    next_state &= _INDEX_MASK
    truncated = truncated or counters.episode_step + 1 >= agent.hyperparameters.max_episode_steps

    # Update. The learner's recent steps must be consecutive learning steps of one episode.
    counters.next_action = NO_ACTION
    if counters.episode_step == 0 or not learn:
        counters.recent_count = 0
    if learn:
        overridden = action != selected_action
        transition = Transition(
            state, action, reward, next_state, terminated, truncated, overridden
        )
        update = rule(agent, transition)
        agent.visits[state, action] += 1
    else:
        update = make_pending_update(agent, agent.q[state, action])

    # Advance the counters, and return the step's record.
    counters.state = next_state
    counters.step += 1
    counters.episode_step += 1
    counters.episode_return += reward
    return Step(  # Positional arguments: this many keywords are slow in the interpreter.
        counters.step,
        counters.episode + 1,
        state,
        action,
        reward,
        next_state,
        terminated,
        truncated,
        update.q_before,
        update.target,
        update.q_after,
        update.next_value,
        update.next_action,
        update.table_index,
        choice_type,
        event,
        slip,
        learn,
        update.alpha,
        agent.hyperparameters.gamma,
        counters.episode_step,
        counters.episode_return,
    )


def start_episode(agent: Agent, env_reset: EnvReset, env: Any, env_rng: Generator) -> None:
    counters = agent.counters
    counters.episode_step, counters.episode_return, counters.next_action = 0, 0.0, NO_ACTION
    apply_schedules(agent)
    counters.state = env_reset(env, env_rng)


def apply_schedules(agent: Agent) -> None:
    """Set α and ε to their scheduled values for the current episode."""
    hyperparameters, counters = agent.hyperparameters, agent.counters
    episode, decay_episodes = counters.episode, hyperparameters.decay_episodes
    counters.alpha = compute_decayed_value(
        hyperparameters.alpha, hyperparameters.alpha_end, episode, decay_episodes
    )
    counters.epsilon = compute_decayed_value(
        hyperparameters.epsilon, hyperparameters.epsilon_end, episode, decay_episodes
    )


def compute_decayed_value(start: float, end: float, episode: int, decay_episodes: float) -> float:
    """Interpolate from `start` to `end`: geometrically, or linearly if either is 0."""
    if start == end or episode >= decay_episodes:
        return end
    if start == 0 or end == 0:
        return start + (end - start) * (episode / decay_episodes)
    return start * (end / start) ** (episode / decay_episodes)
