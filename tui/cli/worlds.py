"""The `worlds` command."""

from argparse import Namespace

from envs import list_builtin_worlds
from tui.cli.output import print_rows

_CUSTOM_WORLD_ROWS = [
    ["random:SIZE:SEED", "A random lake that has a way through, up to 200x200."],
    ["FILE.txt", "Your map: S start, F or . ice, H hole, G goal, # wall."],
    ["FILE.toml", "Your world, as states, actions and outcomes."],
    ["GYM_ID", "A Gymnasium environment with discrete spaces, such as Blackjack-v1."],
    ["FILE.py:Class", "Your own Gymnasium environment."],
]


def main(_: Namespace) -> None:
    print_rows(
        [
            *([entry.name, entry.description] for entry in list_builtin_worlds()),
            [""],
            *_CUSTOM_WORLD_ROWS,
        ],
        left_aligned_count=2,
    )
