import random
import numpy as np
random.seed(0); np.random.seed(0)
MOVES = [(-1,0),(0,1),(1,0),(0,-1)]
def step(s, a):
    r, c = divmod(s, 4)
    r = min(3, max(0, r+MOVES[a][0])); c = min(3, max(0, c+MOVES[a][1]))
    s2 = r*4+c
    return s2, (10 if s2 == 15 else -1), s2 == 15
V=np.zeros(16)
for ep in range(80):
    s=0; d=False
    while not d:
        a=random.randrange(4) if random.random()<.2 else int(np.argmax([step(s,b)[1]+.9*V[step(s,b)[0]] for b in range(4)]))
        n,r,d=step(s,a); V[s]+=.2*(r+.9*V[n]-V[s]); s=n
print(V)
