import random
import numpy as np
random.seed(0); np.random.seed(0)
MOVES = [(-1,0),(0,1),(1,0),(0,-1)]
def step(s, a):
    r, c = divmod(s, 4)
    r = min(3, max(0, r+MOVES[a][0])); c = min(3, max(0, c+MOVES[a][1]))
    s2 = r*4+c
    return s2, (10 if s2 == 15 else -1), s2 == 15
def choose_action(q, eps=0.3):
    if random.random() < eps:
        return random.randrange(len(q))
    return int(np.random.choice(np.flatnonzero(q == q.max())))
def train_agent(alpha,gamma):
    Q=np.zeros((16,4)); rewards=[]
    for ep in range(25):
        s=0; total=0
        for t in range(30):
            a=choose_action(Q[s]); s2,r,d=step(s,a); total+=r
            Q[s,a]=(1-alpha)*Q[s,a]+alpha*(r+gamma*Q[s2].max()); s=s2
            if d: break
        rewards.append(total)
    return rewards
for alpha in (0.1,0.5,1.0):
    for gamma in (0.0,0.5,1.0):
        rewards=train_agent(alpha,gamma); smooth=np.zeros(25)
        for i in range(1,25): smooth[i]=0.9*smooth[i-1]+0.1*rewards[i]
        print(smooth[-1])
