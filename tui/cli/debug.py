"""The `debug` command."""

import threading
from argparse import Namespace
from importlib import import_module

from agent.serialization.recordings import is_recording
from agent.tracing.launcher import make_launch_options
from agent.tracing.verdicts import parse_rule_name
from envs import InputError
from tui.cli.options import list_world_files, load_named_world
from tui.cli.output_errors import EXIT_INTERRUPTED, OutputErrorCollector, check_outputs


def main(args: Namespace) -> int:
    options = make_launch_options(
        args.steps, args.seed, args.step_function, args.python, args.program_arguments
    )
    args.expect = parse_rule_name(args.expect)
    is_marking = len(args.files) > 1 or args.csv is not None or args.feedback is not None
    if args.save and len(args.files) > 1:
        raise InputError("--save keeps one recording, so it takes one program.")
    if args.watch and (is_marking or is_recording(args.files[0])):
        raise InputError("--watch takes one program's source, and no --csv or --feedback.")
    check_outputs([args.csv, args.save], [*args.files, *list_world_files(args)])
    world = None if args.world is None else load_named_world(args)
    if world:
        world.require_model()
    errors = OutputErrorCollector()
    if is_marking:
        from tui.cli.marking import mark_programs

        status = mark_programs(args, options, errors)
    else:
        from tui.cli.single_program import debug_program

        # Import SciPy while the program runs.
        threading.Thread(target=import_module, args=["tui.cli.debug_reports"], daemon=True).start()
        status = debug_program(args, options, world, errors)
    error_status = errors.report_errors(interrupted=False)
    return status if status == EXIT_INTERRUPTED else error_status or status
