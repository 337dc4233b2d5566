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
average=np.zeros((16,4)); curve=np.zeros(30)
for run in range(4):
    Q=np.zeros((16,4))
    for ep in range(30):
        s=0; d=False; total=0
        while not d:
            a=choose_action(Q[s]); n,r,d=step(s,a); Q[s,a]+=.5*(r+.9*Q[n].max()-Q[s,a]); s=n; total+=r
        curve[ep]+=(total-curve[ep])/(run+1)
    average+=(Q-average)/(run+1)
Q/=np.abs(Q).max()
print(average.sum())
