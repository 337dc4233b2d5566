"""The learning algorithms. Section numbers refer to Sutton & Barto, second edition.

Suggested reading order:

    step.py         one step: select an action, take it and update the table
    exploration.py  action selection: ε-greedy and softmax
    one_step.py     update rules: Q-learning, SARSA and Expected SARSA
    types.py        the record types that those modules share

Each other learner has its own module: double_q.py, monte_carlo.py, n_step_sarsa.py,
sarsa_lambda.py and dyna_q.py learn Q, and td0.py, mc_prediction.py and n_step_td.py learn V for a
fixed policy. registry.py lists all learners, and rule_files.py adds a user's own.

Steps and rules use only numbers, arrays and plain loops, so that Numba can compile them.
"""
