import random
import numpy as np
random.seed(0); np.random.seed(0)
MOVES = [(-1,0),(0,1),(1,0),(0,-1)]
def step(s, a):
    r, c = divmod(s, 4)
    r = min(3, max(0, r+MOVES[a][0])); c = min(3, max(0, c+MOVES[a][1]))
    s2 = r*4+c
    return s2, (10 if s2 == 15 else -1), s2 == 15
Q=np.full((16,4),-20.0); C=np.zeros((16,4)); gamma=0.9; eps=0.4
for ep in range(100):
    s=0; episode=[]; done=False
    while not done:
        b=np.ones(4)*eps/4; b[Q[s].argmax()]+=1-eps
        if ep<10: b=np.ones(4)/4
        a=np.random.choice(4,p=b); s2,r,done=step(s,a); episode.append((s,a,r,b[a])); s=s2
    G=0; W=1
    for s,a,r,p in reversed(episode):
        G=gamma*G+r; C[s,a]+=W
        Q[s,a]+=W/C[s,a]*(G-Q[s,a])
        if a!=Q[s].argmax(): break
        W/=p
print(Q.sum())
