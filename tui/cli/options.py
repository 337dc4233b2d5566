"""Conversion of the shared command-line options to a world, settings or a run."""

import ast
import json
import sys
from argparse import Namespace
from typing import Any

import agent
from agent import Run, Settings
from agent.learning.rule_files import resolve_changes
from agent.settings import SETTING_SPECS, reject_inapplicable_settings
from envs import InputError, World, make_world
from tui.cli.progress import show_progress

_LITERAL_ALIASES = {"true": "True", "yes": "True", "false": "False", "no": "False", "none": "None"}


def get_setting_overrides(args: Namespace) -> dict[str, Any]:
    overrides = {
        name: getattr(args, name) for name in SETTING_SPECS if getattr(args, name) is not None
    }
    overrides = dict(resolve_changes(overrides))
    Settings(**overrides)  # Validate before the world is built.
    return overrides


def load_world_and_settings(args: Namespace) -> tuple[World, Settings]:
    overrides = get_setting_overrides(args)
    if args.load:
        run = _load_saved_run(args)
        return run.base_world, run.settings.apply_changes(**overrides)
    world = load_named_world(args)
    _print_world_warning(world)
    return world, Settings.for_world(world, **overrides)


def load_named_world(args: Namespace) -> World:
    name = "corridor" if args.world is None else args.world
    with show_progress(f"Opening {name}"):
        return make_world(name, parse_env_options(args))


def open_run(args: Namespace, rewind: bool = True) -> Run:
    if not args.load:
        world, settings = load_world_and_settings(args)
        reject_inapplicable_settings(get_setting_overrides(args), [settings])
        with show_progress(f"Starting {world.name}"):
            return Run(world, settings, rewind=rewind)
    overrides, run = get_setting_overrides(args), _load_saved_run(args)
    reject_inapplicable_settings(overrides, [run.settings.apply_changes(**overrides)])
    run.change(**overrides)
    return run


def list_world_files(args: Namespace) -> list[str | None]:
    """Return the arguments that may name files from which the world is built."""
    code_path = args.world.rpartition(":")[0] if args.world else None
    return [args.world, code_path, *(text.partition("=")[2].strip() for text in args.option or ())]


def _load_saved_run(args: Namespace) -> Run:
    from agent.serialization.recordings import is_recording

    if is_recording(args.load):
        raise InputError(f"{args.load} is a recording. Open it with: qscope debug {args.load}")
    with show_progress(f"Opening {args.load}"):
        run = agent.load(args.load, args.world, parse_env_options(args), args.algo)
    _print_world_warning(run.world)
    if run.first_step:
        message = f"The rule has changed. It applies from step {run.steps + 1:,}, with no rewind."
        print(message, file=sys.stderr)
    return run


def _print_world_warning(world: World) -> None:
    if world.warning:
        print(world.warning, file=sys.stderr)


def parse_env_options(args: Namespace) -> dict[str, Any]:
    options = {}
    for text in args.option or ():
        key, equals, value = (part.strip() for part in text.partition("="))
        if not (equals and key.isidentifier()):
            raise InputError(f'--option takes KEY=VALUE, as in is_slippery=false, not "{text}".')
        literal = _LITERAL_ALIASES.get(value.lower(), value)
        try:
            options[key] = ast.literal_eval(literal)
            json.dumps(options[key], allow_nan=False)  # A saved run must be able to store it.
        except (ValueError, SyntaxError, TypeError, RecursionError):
            options[key] = value
    return options
