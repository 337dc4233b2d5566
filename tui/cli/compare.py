"""The `compare` command."""

from argparse import Namespace
from typing import Any

from agent.analysis.comparison import Comparison, parse_vary
from agent.analysis.variants import CURVE_NAMES, METRIC_NAMES, Variant
from agent.debugger.signals import defer_signals
from agent.serialization.tables.writer import write_csv
from agent.settings import make_int_parser, parse_setting, reject_inapplicable_settings
from envs import InputError
from tui.cli import output
from tui.cli.options import get_setting_overrides, list_world_files, load_world_and_settings
from tui.cli.output_errors import OutputErrorCollector, check_outputs, check_plot_path
from tui.cli.progress import describe_slowdown, show_progress
from tui.formatting.comparison import format_summary_rows, iter_csv_rows, iter_verdicts


def main(args: Namespace) -> int:
    vary = parse_vary(args.vary)
    threads = (
        None
        if args.threads is None
        else parse_setting("threads", make_int_parser(1, 256), args.threads)
    )
    check_plot_path(args.plot)
    check_outputs([args.csv, args.plot], [*list_world_files(args), args.load])
    world, settings = load_world_and_settings(args)
    # A varied α or ε is constant, unless its `_end` setting is given too.
    end_settings = {
        name: [value]
        for name, value in get_setting_overrides(args).items()
        if name.endswith("_end")
    }
    vary = end_settings | vary
    comparison = Comparison(world, vary, settings, args.seeds, args.metric, args.x_axis)
    reject_inapplicable_settings(
        [*get_setting_overrides(args), *vary], [variant.settings for variant in comparison.variants]
    )
    errors = OutputErrorCollector()

    def describe_progress() -> str:
        suffix = describe_slowdown(world, comparison.is_compiling)
        return (
            f"Comparing: {comparison.completed_seed_count:,} of {comparison.seed_count:,} seeds "
            f"done{suffix}"
        )

    with defer_signals(comparison.cancel) as interrupts:
        try:
            with show_progress(describe_progress):
                comparison.run_to_completion(threads)
        except InputError as error:
            errors.messages.append(str(error))
        if args.csv and comparison.completed_seed_count:
            with errors.catch_write_errors():
                write_csv(args.csv, iter_csv_rows(comparison))
        if args.plot and comparison.completed_seed_count:
            with errors.catch_write_errors(), show_progress(f"Drawing {args.plot}"):
                comparison.plot(args.plot)
    if comparison.completed_seed_count < comparison.seed_count:
        output.print_to_stderr(
            f"Stopped with {comparison.completed_seed_count:,} of {comparison.seed_count:,} "
            "seeds finished."
        )
    if comparison.completed_seed_count:
        with errors.catch_print_errors():
            (_print_json if args.json else _print_text)(comparison)
    return errors.report_errors(bool(interrupts))


def _print_text(comparison: Comparison) -> None:
    world, first_seed = comparison.variants[0].world, comparison.variants[0].settings.seed or 0
    print(
        f"{world.name}, seeds {first_seed} to {first_seed + comparison.completed_seed_count - 1}, ",
        end="",
    )
    print("means with their 95% intervals\n")
    output.print_rows(format_summary_rows(comparison))
    print("", *iter_verdicts(comparison), sep="\n")
    output.print_model_assumptions(world)


def _print_json(comparison: Comparison) -> None:
    variants = [_encode_variant(comparison, variant) for variant in comparison.variants]
    document: dict[str, Any] = {"seeds": comparison.completed_seed_count, "variants": variants}
    if comparison.metric:
        document |= {"metric_name": comparison.metric, "x_axis": comparison.x_axis}
    output.print_json(document)


def _encode_variant(comparison: Comparison, variant: Variant) -> dict[str, Any]:
    document: dict[str, Any] = {
        "label": variant.label,
        "settings": output.encode_settings(variant.world, variant.settings),
    }
    for metric in METRIC_NAMES if comparison.metric else METRIC_NAMES[:-1]:
        document[metric], document[f"{metric}_margin"] = variant.estimate(metric) or (None, None)
    leader, success = comparison.leader(comparison.main_metric), variant.estimate("success_rate")
    curves = CURVE_NAMES if comparison.metric else CURVE_NAMES[:-1]
    return document | {
        "success_rate_interval": success.get_rate_bounds() if success else None,
        "within_noise_of_best": comparison.within_noise(
            variant, leader or variant, comparison.main_metric
        ),
        "worst_seed": comparison.rank_seeds(variant)[0],
        "episodes": variant.episodes,
        **{curve: variant.mean(curve) for curve in curves},
        **{f"{curve}_margin": variant.band(curve) for curve in curves},
    }
