"""Definitions of the terms that the screens and lessons use."""

GLOSSARY = {
    "agent": "The player that learns by trying moves.",
    "state": "A situation that the agent can be in. On a board, it is a numbered tile.",
    "move": "Something that the agent can do in a state. Books call it an action.",
    "reward": "The number that the world pays for one move. It can be 0, or negative.",
    "episode": "One try, from the start until it ends or runs out of steps.",
    "return": "All the rewards of an episode, added up.",
    "Q-value": "The agent's guess of how much reward a move leads to, now and later.",
    "Q-table": "All the Q-values: a row for each state, and a column for each move.",
    "target": "What a step suggests a Q-value should be: reward + γ × the next state's value.",
    "error": "In an update, target minus old Q-value. Elsewhere, a Q-value minus the exact one.",
    "α": "Alpha, the learning rate: how far an update moves a Q-value towards its target.",
    "γ": "Gamma, the discount: how much a reward counts if it comes one step later.",
    "greedy": "Taking the move with the highest Q-value: the best known move.",
    "exploring": "Taking a random move, to find out what it leads to.",
    "ε": "Epsilon: the chance of exploring on each step.",
    "policy": "A way of choosing a move in every state. Books write it π.",
    "optimal": "As good as any policy can be, for these rewards and this γ.",
    "V": "The value of a state: how much reward a policy gets from there on.",
    "Q*": "The exact Q-values of the optimal policy. V* is the same for states.",
    "seed": "Where a run's random numbers start. The same seed repeats the same run.",
}
