import random
import numpy as np
random.seed(0); np.random.seed(0)
V=np.full(7,0.5); V[0]=0; V[6]=1
for ep in range(100):
    s=3
    while s not in (0,6):
        old=s
        s+=1 if np.random.binomial(1,.5) else -1
        reward=0
        V[old]+=0.1*(reward+V[s]-V[old])
print(V)
