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
Q=np.zeros((16,4)); alpha=.2; gamma=.9; lam=.8
for ep in range(60):
    E=np.zeros_like(Q); s=0; a=choose_action(Q[s]); d=False; old=0
    while not d:
        n,r,d=step(s,a); b=choose_action(Q[n]); q=Q[s,a]; q2=Q[n,b]; delta=r+gamma*q2-q
        e=E[s,a]; E*=gamma*lam; E[s,a]+=1-alpha*gamma*lam*e
        Q+=alpha*(delta+q-old)*E; Q[s,a]-=alpha*(q-old); old=q2; s,a=n,b
print(Q.sum())
