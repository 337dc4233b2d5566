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
Q=np.zeros((16,4)); n=3; alpha=0.2; gamma=0.9
def get_probs(s):
    p=np.zeros(4); p[Q[s].argmax()]=1; return p
for ep in range(80):
    S=[0]; A=[choose_action(Q[0])]; R=[0]; T=10**9; t=0
    while True:
        if t<T:
            s2,r,d=step(S[t],A[t]); S.append(s2); R.append(r)
            if d: T=t+1
            else: A.append(choose_action(Q[s2]))
        tau=t-n+1
        if tau>=0:
            G=R[T] if t+1>=T else R[t+1]+gamma*get_probs(S[t+1])@Q[S[t+1]]
            for k in range(min(t,T-1),tau,-1):
                p=get_probs(S[k])
                G=R[k]+gamma*sum(p[a]*Q[S[k],a] for a in range(4) if a!=A[k])+gamma*p[A[k]]*G
            Q[S[tau],A[tau]]+=alpha*(G-Q[S[tau],A[tau]])
        if tau==T-1: break
        t+=1
print(Q.sum())
