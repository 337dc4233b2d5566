import random


class Track:
    position = 0

    def apply(self, action):
        self.position = max(0, self.position + (1 if action else -1))

    def reward(self):
        return 0 if self.position == 5 else -1


def revised(s, a):
    return Q[s][a] + alpha * (track.reward() + gamma * max(Q[track.position]) - Q[s][a])


random.seed(0)
track = Track()
Q = [[0.0, 0.0] for _ in range(6)]
alpha, gamma, epsilon = 1, 0.9, 0.2
for _ in range(200):
    track.position = 0
    while track.position != 5:
        s = track.position
        a = random.randrange(2) if random.random() < epsilon else Q[s].index(max(Q[s]))
        track.apply(a)
        Q[s][a] = revised(s, a)
