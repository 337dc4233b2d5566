"""A program behaves under the recorder as it does under `python`, IPython or legacy `gym`."""

import os
from importlib.util import find_spec
from pathlib import Path

import pytest

from agent.tracing import launcher
from agent.tracing.launcher import LaunchOptions, record_program
from agent.tracing.source_loader import read_notebook_cells
from tests.sample_programs import write_notebook, write_program

requires_posix = pytest.mark.skipif(os.name != "posix", reason="It needs fork or pass_fds.")
requires_gym_substitute = pytest.mark.skipif(bool(find_spec("gym")), reason="gym is installed.")

STEP_FUNCTION = "def step(state, action): return state, 0.0, False\n"

LEGACY_WRAPPERS = """\
import copy, gym, pickle
from gym.envs.toy_text.frozen_lake import FrozenLakeEnv
from gym.wrappers.time_limit import TimeLimit
gym.logger.set_level(40)
'''
a, b, c, d, e = env.step(0)
'''
class Shift(gym.ObservationWrapper):
    def observation(self, state): return state + 100
class Penalty(gym.RewardWrapper):
    def reward(self, reward): return reward - 1
class Mirror(gym.ActionWrapper):
    def action(self, action): return 2 - action
class Counter(gym.Wrapper):
    def reset(self):
        self.count = 0
        return self.env.reset()
    def step(self, action):
        state, reward, done, info = super().step(action)
        self.count += 1
        return state, reward, done, info
env = TimeLimit(Counter(Mirror(Penalty(Shift(gym.make("FrozenLake-v0", is_slippery=False))))), 2)
env.seed(1)
state, done = env.reset(), False
assert state == 100 and isinstance(env, gym.Env)
assert env.step(0)[:3] == (101, -1, False)
assert copy.deepcopy(env).step(0)[0] == 102
assert env.step(0)[3]["TimeLimit.truncated"] and env.count == 2
assert (env.nS, env.nA, env.unwrapped.s, env.isd[0], len(env.P)) == (16, 4, 2, 1, 16)
env.render(mode="ansi"), env.close()
assert pickle.loads(pickle.dumps(gym.make("CliffWalking-v0"))).reward_range == (-float("inf"), float("inf"))
class Lake(FrozenLakeEnv):
    def __init__(self): super().__init__(is_slippery=False)
    def step(self, action): return super().step(action)[:3]
lake = Lake()
assert lake.reset() == 0 and lake.step(2) == (1, 0, False)
"""

LEGACY_ENVIRONMENTS = """\
from six import StringIO
import gym
from gym import spaces
from gym.envs.registration import register
from gym.envs.toy_text import discrete
from gym.utils import seeding
class Chain(discrete.DiscreteEnv):
    def __init__(self, size):
        P = {s: {0: [(1.0, min(s + 1, size - 1), -1, s == size - 2)]} for s in range(size)}
        super().__init__(size, 1, P, [1] + [0] * (size - 1))
class Coin(gym.Env):
    action_space = observation_space = spaces.Discrete(2)
    def seed(self, seed=None): self.np_random, _ = seeding.np_random(seed)
    def reset(self): return self.np_random.randint(10**9)
    def step(self, action): return 0, self.np_random.rand(), False, {}
register(id="Chain-v0", entry_point="__main__:Chain", kwargs={"size": 2})
register(id="Coin-v0", entry_point=Coin, max_episode_steps=1)
register(id="Dry-v0", entry_point="gym.envs.toy_text:FrozenLakeEnv", kwargs={"is_slippery": False})
chain, coin, lake = gym.make("Chain-v0"), gym.make("Coin-v0"), gym.make("Dry-v0")
assert chain.reset() == 0 and chain.step(0) == (1, -1, True, {"prob": 1.0})
assert len({(coin.seed(3), coin.reset())[1] for _ in range(2)}) == 1
state, reward, done, info = coin.step(0)
assert done and type(coin.unwrapped) is Coin and coin.spec.id == "Coin-v0"
assert lake.reset() == 0 and lake.step(2)[:3] == (1, 0, False)
"""

MODERN_API = """\
import gym
class Shift(gym.ObservationWrapper):
    def observation(self, state): return state + 100
env = gym.wrappers.TimeLimit(Shift(gym.make("FrozenLake-v1", is_slippery=False)), 1)
assert env.reset(seed=1) == (100, {"prob": 1})
(state, reward,
 terminated, truncated, info) = env.step(2)
assert (state, terminated, truncated) == (101, False, True)
"""


def record_source(source, **options):
    return record_program(write_program(source), LaunchOptions(**options))


def assert_finished(recording):
    assert not recording.stop_reason, recording.traceback


@pytest.fixture
def stdin_pipe():
    """Redirect stdin from a pipe, and yield the pipe's write end."""
    original_stdin, (read_end, write_end) = os.dup(0), os.pipe()
    os.dup2(read_end, 0)
    with open(write_end, "wb", buffering=0) as pipe:
        yield pipe
    os.dup2(original_stdin, 0)
    os.close(original_stdin)
    os.close(read_end)


@requires_gym_substitute
@pytest.mark.parametrize(
    "source", [LEGACY_WRAPPERS, LEGACY_ENVIRONMENTS, MODERN_API], ids=["wrappers", "envs", "modern"]
)
def test_gym_program_runs_on_substitute(source):
    assert_finished(record_source(source))


@requires_gym_substitute
@pytest.mark.parametrize("statement", ["env.misspelled", "env.reset(misspelled=1)"])
def test_program_crash_names_the_substitute(statement):
    recording = record_source(f"import gym\nenv = gym.make('FrozenLake-v1')\n{statement}")
    assert "substitute for gym" in recording.stop_reason and "misspelled" in recording.traceback


@requires_gym_substitute
def test_shim_crash_is_attributed_to_qscope():
    recording = record_source(
        "import gym\nenv = gym.make('FrozenLake-v1')\ndel vars(env)['_api'].is_modern\nenv.reset()"
    )
    assert "bug in qscope" in recording.stop_reason and not recording.traceback


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ('"""\n!..G\n%time x\n"""', None),
        ("x = (7\n%size\n!= 1)", None),
        ("x = 7 \\\n%size", None),
        ("\n x = 1\n if x:\n     !echo it's (\n len?", "\nx = 1\nif x:\n    pass\npass"),
        ("!pip install \\\n  gym\npip install gym\nx = 1", "pass\n\npass\nx = 1"),
        ("%%time\nfiles = !ls\na, b = %time f()", "pass\nfiles = []\na, b = f()"),
    ],
)
def test_ipython_syntax_is_removed_only_from_statements(cell, expected):
    assert read_notebook_cells(Path(write_notebook(cell))) == [(expected or cell, cell)]


def test_notebook_supports_future_imports_and_display():
    name = write_notebook(
        "%matplotlib inline\nimport os\nfrom __future__ import annotations",
        "def f(x: undefined): pass\ndisplay(1, display_id=True)",
        "from IPython import display\ndisplay.clear_output(wait=True)",
        "import matplotlib.pyplot as plt\nplt.plot([1, 2])\nplt.show()",
    )
    assert_finished(record_program(name, LaunchOptions()))


def test_program_modules_shadow_qscope_packages():
    Path("course").mkdir()
    write_program("SIZE = 3", "course/envs/grid.py")
    write_program("SIZE = 4", "library/agent.py")
    source = "import sys\nsys.path.append('library')\nimport agent, envs.grid\nassert agent.SIZE > envs.grid.SIZE"
    assert_finished(record_program(write_program(source, "course/main.py"), LaunchOptions()))


def test_output_is_utf8_for_any_locale(monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "cp1252")
    assert record_source("print('\\u03b5', flush=True)\nexit(1)").stop_reason.endswith(": ε")


@requires_posix
def test_forked_process_keeps_its_exit_status():
    source = """\
        import os, sys
        def train(): return len([step(0, 0) for _ in range(9)])
        def step(state, action): return state, 0.0, False
        for action, expected in [(lambda: sys.exit(train()), 9), (lambda: 1 / 0, 1)]:
            if not os.fork(): action()
            assert os.waitstatus_to_exitcode(os.wait()[1]) == expected
        """
    assert_finished(record_source(source, max_steps=5))


@requires_posix
@pytest.mark.parametrize("is_closed", [True, False])
def test_piped_stdin_is_read_until_exhausted(stdin_pipe, is_closed, monkeypatch):
    stdin_pipe.write(b"first\nsecond\n")
    if is_closed:
        stdin_pipe.close()
    else:
        monkeypatch.setattr(launcher, "STEP_TIMEOUT_SECONDS", 2)
    recording = record_source(
        "import sys, pathlib\npathlib.Path('out').write_text(input('?') + sys.stdin.readline())\ninput()"
    )
    assert Path("out").read_text() == "firstsecond\n" and "asked for input" in recording.stop_reason


@pytest.mark.parametrize(
    ("ending", "expected_open", "expected_closed"),
    [
        ("pass", "new", "new"),
        ("1 / 0", "new", "new"),
        ("input()", "old", "new"),
        ("while True: step(0, 0)", "old", "old"),
        ("while True: pass", "old", "old"),
    ],
)
def test_early_stop_restores_overwritten_files(ending, expected_open, expected_closed, monkeypatch):
    if ending == "while True: pass":
        monkeypatch.setattr(launcher, "STEP_TIMEOUT_SECONDS", 2)
    Path("open").write_text("old")
    Path("closed").write_text("old")
    recording = record_source(
        f"{STEP_FUNCTION}from pathlib import Path\n"
        "for text in 'first', 'new': Path('closed').write_text(text), Path('created').write_text(text)\n"
        f"file = open('open', 'w')\nfile.write('new')\n{ending}",
        max_steps=5,
    )
    contents = [Path(name).read_text() for name in ("open", "closed", "created")]
    assert contents == [expected_open, expected_closed, "new"]
    assert len(recording.warnings) == contents.count("old")
