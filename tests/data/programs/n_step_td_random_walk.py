import random
import numpy as np
random.seed(0); np.random.seed(0)
def step(s):
    n=s+random.choice([-1,1]); return n,(1 if n==10 else -1 if n==0 else 0),n in (0,10)
V=np.zeros(11); n=4
for ep in range(60):
    S=[5]; R=[0]; T=10**9; t=0
    while True:
        if t<T:
            x,r,d=step(S[t]); S.append(x); R.append(r)
            if d: T=t+1
        tau=t-n+1
        if tau>=0:
            G=sum(R[tau+1:min(tau+n,T)+1])
            if tau+n<T: G+=V[S[tau+n]]
            V[S[tau]]+=0.1*(G-V[S[tau]])
        if tau==T-1: break
        t+=1
print(V)
