import random
import numpy as np
random.seed(0); np.random.seed(0)
import gymnasium as gym
envs=[gym.make('CliffWalking-v1') for _ in range(4)]; S=np.array([e.reset(seed=i)[0] for i,e in enumerate(envs)]); Q=np.zeros((48,4))
for t in range(700):
    A=np.where(np.random.rand(4)<.2,np.random.randint(4,size=4),Q[S].argmax(1))
    N,R,D=map(np.array,zip(*[e.step(a)[:3] for e,a in zip(envs,A)]))
    Q[S,A]+=.5*(R+.9*Q[N].max(1)*~D-Q[S,A])
    S=np.array([e.reset()[0] if d else n for e,n,d in zip(envs,N,D)])
print(Q.sum())
