outcomes = {0: [(1, 1, 0)], 1: [(0, 0.5, 0), (2, 0.5, 1)], 2: []}
gamma = 0.8
V = {s: 0.0 for s in outcomes}
for sweep in range(50):
    V = {s: sum(p * (r + gamma * V[s2]) for p, r, s2 in outcomes[s]) for s in outcomes}  # here
print(V)
