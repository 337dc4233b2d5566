import numpy as np

rng = np.random.default_rng(0)
q_east, q_south = np.zeros((3, 4)), np.zeros((3, 4))
alpha, gamma, epsilon = 0.5, 0.9, 0.2


def step(action, y, x):
    return (y, min(x + 1, 3)) if action == 0 else (min(y + 1, 2), x)


for _ in range(200):
    y = x = 0
    while (y, x) != (2, 3):
        a = int(rng.integers(2) if rng.random() < epsilon else q_south[y, x] > q_east[y, x])
        y2, x2 = step(a, y, x)
        target = -1 + gamma * max(q_east[y2, x2], q_south[y2, x2])
        if a == 0:
            q_east[y, x] += alpha * (target - q_east[y, x])
        else:
            q_south[y, x] += alpha * (target - q_south[y, x])
        y, x = y2, x2
