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
Q=np.zeros((16,4)); model={}; t=0
for ep in range(40):
    s=0; done=False
    while not done:
        t+=1; a=choose_action(Q[s]); s2,r,done=step(s,a)
        Q[s,a]+=0.5*(r+0.95*Q[s2].max()-Q[s,a]); model[s,a]=(r,s2,t)
        for _ in range(5):
            (ps,pa),(pr,pn,pt)=random.choice(list(model.items()))
            Q[ps,pa]+=0.5*(r+0.95*Q[pn].max()-Q[ps,pa])  # here
        s=s2
print(Q.sum())
