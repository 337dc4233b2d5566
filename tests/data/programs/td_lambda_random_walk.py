import random
import numpy as np
random.seed(0); np.random.seed(0)
def step(s):
    n=s+random.choice([-1,1]); return n,float(n==6),n in (0,6)
V=np.full(7,.5); V[0]=V[6]=0; gamma=1.0; lam=.7; alpha=.1
for ep in range(100):
    z=np.zeros(7); s=3; d=False
    while not d:
        n,r,d=step(s); delta=r+gamma*V[n]-V[s]; z*=gamma*lam; z[s]+=1
        V+=alpha*delta*z
        s=n
print(V)
