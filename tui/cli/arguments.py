"""The argument parser."""

import argparse
import glob
import os
import re
from collections.abc import Sequence

from agent.curve_metrics import CURVE_METRICS
from agent.settings import SETTING_SPECS
from envs import InputError

_COMMANDS = {
    "train": "train without a screen, and print the table",
    "solve": "print the true values, V* and Q*",
    "compare": "train with different settings many times, and say which is better",
    "check": "check a table of Q or V that you trained with your own code",
    "debug": "run your own program, as python would, and say what is wrong with it",
    "worlds": "list the worlds",
}
_ENVIRONMENT_SETTINGS = ("gamma", "slip", "rewards", "limit", "seed", "policy")
_BOOLEAN_FLAGS = (
    *("--json", "--manual", "--paused", "--ascii", "--light", "--open", "--resume", "--help"),
    *("--report", "--watch"),
)
_METAVARS = {"rewards": "GOAL,HOLE,STEP", "policy": "optimal|random|P1,P2,..."}


def parse_arguments(argv: Sequence[str]) -> argparse.Namespace:
    """Parse `argv`. For `debug`, the arguments after `--` go to the program."""
    end = argv.index("--") if "--" in argv and "debug" in argv[: argv.index("--")] else len(argv)
    args = _build_parser().parse_args(_normalize_arguments(argv[:end]))
    args.program_arguments = argv[end + 1 :]
    if "files" in args:
        args.files = [name for pattern in args.files for name in _expand_glob(pattern)]
    return args


def _expand_glob(pattern: str) -> list[str]:
    """Expand the glob `pattern`, which Windows shells pass through unexpanded."""
    if os.path.lexists(pattern):
        return [pattern]
    names = sorted(glob.glob(pattern))
    if not names and "*" in pattern:
        raise InputError(f"no file matches {pattern}.")
    return names or [pattern]


def _normalize_arguments(argv: Sequence[str]) -> list[str]:
    """Move the command first, and join `--rewards -1,0,0` so that the value is not a flag."""
    tokens: list[str] = []
    command = None
    for token in argv:
        follows_flag = bool(tokens) and re.fullmatch(r"--[a-z-]+", tokens[-1]) is not None
        takes_value = follows_flag and tokens[-1] not in _BOOLEAN_FLAGS
        if takes_value and re.match(r"-(\d|\.|inf|nan)", token, re.IGNORECASE):
            tokens[-1] += f"={token}"
        elif command is None and not takes_value and not token.startswith("-"):
            command = token
        else:
            tokens.append(token)
    return [command, *tokens] if command else tokens


def _build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="qscope",
        usage="qscope [COMMAND] [OPTIONS]",
        description="A debugger for Q-learning. With no command, it opens the app.",
        allow_abbrev=False,
    )
    parser.set_defaults(command="app")
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND", prog="qscope")
    commands = {}
    for name, description in _COMMANDS.items():
        commands[name] = subparsers.add_parser(
            name, help=description, description=description, allow_abbrev=False
        )
        commands[name].set_defaults(command=name)
    train, solve, compare, check, debug, _ = commands.values()

    parser.add_argument("--resume", action="store_true", help="open the work kept on quitting")
    parser.add_argument("--manual", action="store_true", help="start in manual mode")
    parser.add_argument("--paused", action="store_true", help="start paused")
    parser.add_argument("--speed", metavar="N|max", help="how many steps to take a second")
    parser.add_argument("--lesson", metavar="N|FILE", help="start a lesson")
    train.add_argument("--steps", metavar="N", help="train exactly N more steps")
    train.add_argument("--trace", metavar="F.csv", help="write a row for each step")
    train.add_argument("--table", metavar="F.csv|F.npy", help="write the table of Q or V")
    train.add_argument("--save", metavar="F.json", help="save the run, to --load later")

    compare.add_argument(
        "--vary",
        action="append",
        required=True,
        metavar="NAME=A,B,...",
        help="a setting and the values to try, as in alpha=0.1,0.5",
    )
    compare.add_argument(
        "--seeds",
        default="30",
        metavar="N",
        help="train each variant N times, on the seeds from --seed up (30 by default)",
    )
    compare.add_argument(
        "--metric",
        metavar="|".join(CURVE_METRICS),
        help="what to measure in each episode",
    )
    compare.add_argument(
        "--x-axis",
        metavar="SETTING",
        help="plot the metric's mean over all episodes against this varied setting",
    )
    compare.add_argument("--threads", metavar="N", help="use N cores, which changes only the speed")
    compare.add_argument("--csv", metavar="F", help="write each variant's average learning curve")
    check.add_argument(
        "files",
        nargs="+",
        metavar="TABLE",
        help="a .npy, .npz, text or pickle file, or a pattern such as *.csv",
    )
    check.add_argument("--csv", metavar="F", help="write a row for each table")
    for command in (train, solve, compare):
        command.add_argument("--plot", metavar="F.png|F.svg|F.pdf", help="write a picture")
    check.add_argument("--open", action="store_true", help="open the table in the app")
    _add_debug_options(debug)
    for app_parser in (parser, check, debug):
        app_parser.add_argument("--ascii", action="store_true", help="draw nothing but ASCII")
        app_parser.add_argument("--light", action="store_true", help="use the light theme")
    for command in (train, solve, compare, check, debug):
        command.add_argument("--json", action="store_true", help="print one JSON object")
    for command in (parser, train, solve, compare, check):
        _add_run_options(command, trains=command not in (solve, check))
    return parser


def _add_debug_options(debug: argparse.ArgumentParser) -> None:
    debug.epilog = (
        "The program's own arguments go last, after --. With several files, --csv or --feedback, "
        "each runs in a temporary copy of its directory. That is not a sandbox: a program can do "
        "anything that you can."
    )
    debug.add_argument(
        "files",
        nargs="+",
        metavar="FILE",
        help="a .py file, a notebook, a saved recording, or a pattern such as *.py",
    )
    debug.add_argument("--report", action="store_true", help="print a report, and open no app")
    debug.add_argument("--watch", action="store_true", help="run it again on every save")
    debug.add_argument(
        "--expect", metavar="RULE", help="fail a program that implements another rule, or none"
    )
    debug.add_argument("--csv", metavar="F", help="write a row for each program")
    debug.add_argument(
        "--feedback", metavar="DIRECTORY", help="write each program's report there, in Markdown"
    )
    debug.add_argument(
        "--jobs", metavar="N", help="mark N programs at a time (by default, one for each core)"
    )
    debug.add_argument("--save", metavar="F.npz", help="keep the recording")
    debug.add_argument("--steps", metavar="N", help="stop the program after N steps")
    debug.add_argument(
        "--seed", metavar="N", help="make the run repeatable, if the program sets no seed"
    )
    debug.add_argument(
        "--step-function",
        metavar="NAME",
        help="the name of your function that makes a move, if it is not `step`",
    )
    debug.add_argument("--python", metavar="PATH", help="the Python or environment to run it in")
    debug.add_argument(
        "--world",
        metavar="NAME|FILE",
        help="if the program has its own copy of a known world, name that world",
    )
    debug.add_argument(
        "--option",
        action="append",
        metavar="KEY=VALUE",
        help="pass an argument to that world's Gymnasium environment",
    )


def _add_run_options(parser: argparse.ArgumentParser, trains: bool) -> None:
    """Add the world and setting options.

    Unless `trains`, learner settings are hidden from the help.
    """
    group = parser.add_argument_group("the run (each world has its own defaults)")
    group.add_argument(
        "--world",
        metavar="NAME|FILE|GYM_ID|FILE.py:Class",
        help="the world to use; `qscope worlds` lists the built-in ones",
    )
    group.add_argument(
        "--option",
        action="append",
        metavar="KEY=VALUE",
        help="pass an argument to a Gymnasium environment, as in is_slippery=false",
    )
    group.add_argument("--load", metavar="F.json", help="carry on from a saved run")
    for name, spec in SETTING_SPECS.items():
        choices = f" It is one of {', '.join(spec.choices)}." if spec.choices else ""
        choices += " Or name a .py file with your own update function." * (name == "algo")
        symbol = f"This is {spec.label}. " if len(spec.label) == 1 else ""
        is_relevant = trains or name in _ENVIRONMENT_SETTINGS
        group.add_argument(
            f"--{name.replace('_', '-')}",
            metavar=_METAVARS.get(name, "X"),
            help=symbol + spec.description + choices if is_relevant else argparse.SUPPRESS,
        )
