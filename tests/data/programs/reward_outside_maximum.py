import random
import numpy as np
random.seed(0); np.random.seed(0)
states=[(x,y) for x in range(4) for y in range(3) if (x,y)!=(1,1)]
R={s:-.04 for s in states}; R[3,2]=1; R[3,1]=-1
def move_agent(s,a):
    n=(s[0]+a[0],s[1]+a[1]); return n if n in R else s
U={s:0 for s in states}
while True:
    old=U.copy()
    for s in states:
        if s in [(3,2),(3,1)]: U[s]=R[s]; continue
        U[s]=R[s]+.9*max(.8*old[move_agent(s,(x,y))]+.1*old[move_agent(s,(y,x))]+.1*old[move_agent(s,(-y,-x))] for x,y in [(0,1),(1,0),(0,-1),(-1,0)])
    if max(abs(U[s]-old[s]) for s in states)<1e-6: break
print(U)
