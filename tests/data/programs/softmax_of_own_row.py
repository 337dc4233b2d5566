import random
import numpy as np
random.seed(0); np.random.seed(0)
MOVES = [(-1,0),(0,1),(1,0),(0,-1)]
def step(s, a):
    r, c = divmod(s, 4)
    r = min(3, max(0, r+MOVES[a][0])); c = min(3, max(0, c+MOVES[a][1]))
    s2 = r*4+c
    return s2, (10 if s2 == 15 else -1), s2 == 15
Q=np.zeros((16,4))
def get_probs(q):
    z=np.exp((q-q.max())/0.8); return z/z.sum()
for ep in range(100):
    s=0; d=False
    while not d:
        a=np.random.choice(4,p=get_probs(Q[s])); s2,r,d=step(s,a)
        Q[s,a]+=0.3*(r+0.9*get_probs(Q[s])@Q[s2]-Q[s,a]); s=s2  # here
print(Q.sum())
