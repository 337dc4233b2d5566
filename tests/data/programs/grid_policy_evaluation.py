import numpy as np

MOVES = [np.array(move) for move in ((0, 1), (1, 0), (0, -1), (-1, 0))]
GAMMA = 0.9


def step(state, action):
    row, column = (np.array(state) + action).tolist()
    if 0 <= row < 3 and 0 <= column < 3:
        return [row, column], float((row, column) == (2, 2))
    return state, -1.0


values = np.zeros((3, 3))
for _ in range(100):
    updated = np.zeros_like(values)
    for row in range(3):
        for column in range(3):
            for action in MOVES:
                (next_row, next_column), reward = step([row, column], action)
                updated[row, column] += 0.25 * (reward + GAMMA * values[next_row, next_column])
    values = updated
print(values.round(2))
