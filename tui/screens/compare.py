"""The comparison screen. Curves update as seeds finish, and any seed can be opened as a run."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from textual.app import ComposeResult

from agent.analysis.comparison import Comparison, parse_vary
from agent.analysis.variants import Variant
from agent.curve_metrics import CURVE_METRICS
from agent.learning.registry import LEARNERS
from agent.plotting.figures import IMAGE_SUFFIXES as PICTURES
from agent.serialization.tables.writer import write_csv
from agent.settings import SETTING_SPECS, parse_setting
from envs import InputError
from tui.formatting.comparison import format_summary_rows, iter_csv_rows, iter_verdicts
from tui.formatting.spans import Span, make_line, make_muted_span
from tui.key_bindings import KeyBinding
from tui.rendering.canvas import Canvas, truncate_text
from tui.rendering.comparison_chart import (
    VARIANT_LETTERS,
    draw_comparison_chart,
    strip_setting_names,
)
from tui.rendering.text import compute_scroll_offset, lay_out_lines
from tui.screens.base_screen import BaseScreen
from tui.screens.dialogs import InputDialog, make_save_path_dialog
from tui.session.session import Session
from tui.widgets.panel import Panel

_CONTROL_CAPTION = "The return includes exploring. Success is of its best moves alone."
_QUESTIONS = {
    "vary": "Vary settings, as in: alpha=0.1,0.5 algo=sarsa,dyna-q",
    "seeds": "How many seeds?",
    "metric": f"Measure what? One of {', '.join(CURVE_METRICS)}.",
    "x_axis": "Plot each mean against which varied setting? Leave it empty for episodes.",
}


class _Options(NamedTuple):
    """The comparison's options, as typed."""

    vary: str
    seeds: Any = 30
    metric: str = ""
    x_axis: str = ""


class CompareScreen(BaseScreen):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session, self._selected_index, self._scroll_offset = session, 0, 0
        self._curve = "metric"
        settings = session.run.settings
        algos = ("td0", "mc-prediction") if settings.predicts_v else ("q-learning", "sarsa")
        other = algos[1] if settings.algo == algos[0] else settings.algo
        self._options = _Options(f"algo={algos[0]},{other}")
        self._comparison = self._create_comparison(self._options)

    def compose_body(self) -> ComposeResult:
        yield Panel(self._draw_comparison)

    def get_key_bindings(self) -> list[KeyBinding]:
        cancel = [
            KeyBinding("x", "Cancel, keeping the finished seeds", self._comparison.cancel, "cancel")
        ]
        return [
            *(cancel if self.worker_pool.is_busy else []),
            KeyBinding("v", "Choose what to vary", partial(self._ask, "vary"), "vary"),
            KeyBinding("n", "Choose how many seeds", partial(self._ask, "seeds"), "seeds"),
            KeyBinding("m", "Choose what to measure", partial(self._ask, "metric"), "metric"),
            KeyBinding("a", "Plot against a setting", partial(self._ask, "x_axis"), "x-axis"),
            KeyBinding(
                "w",
                "Debug the variant's worst seed",
                partial(self._open_ranked_seed, 0),
                "worst seed",
            ),
            KeyBinding("h", "Chart the metric or steps", self._toggle_curve, "chart"),
            KeyBinding("b", "Debug the variant's best seed", partial(self._open_ranked_seed, -1)),
            KeyBinding("o", "Debug any seed of the variant", self._ask_seed),
            KeyBinding("ctrl+s", "Save the curves, or a picture", self._ask_file, "save"),
            KeyBinding("down", "Next variant", partial(self._move_selection, 1)),
            KeyBinding("up", "Previous variant", partial(self._move_selection, -1)),
        ]

    def on_mount(self) -> None:
        self.set_interval(0.1, lambda: self.repaint_panels() if self.worker_pool.is_busy else None)

    def prepare_frame(self) -> None:
        self.worker_pool.request_result(
            "work", self._comparison, lambda: self._comparison.run_to_completion
        )

    def on_unmount(self) -> None:
        self._comparison.cancel()

    def _create_comparison(self, options: _Options) -> Comparison:
        run, vary = self._session.run, parse_vary(options.vary.replace(", ", ",").split())
        if "algo" in vary:  # A rule file that is already loaded may be in another directory.
            keys = {key: key for key in LEARNERS}
            vary["algo"] = [keys.get(name, name) for name in vary["algo"]]
        return Comparison(
            run.base_world,
            vary,
            run.settings,
            options.seeds,
            options.metric or None,
            options.x_axis,
        )

    def _ask(self, name: str) -> None:
        """Ask for the option `name`, and restart the comparison with it."""

        def parse_answer(text: str) -> Callable[[], None]:
            options = self._options._replace(**{name: text.strip()})
            if name == "vary" and f"{options.x_axis}=" not in text:
                options = options._replace(x_axis="")
            return partial(self._restart_comparison, options, self._create_comparison(options))

        current = str(getattr(self._options, name))
        self.open_screen(InputDialog(_QUESTIONS[name], parse_answer, current))

    def _restart_comparison(self, options: _Options, comparison: Comparison) -> None:
        self._comparison.cancel()
        self._comparison, self._options, self._selected_index = comparison, options, 0

    def _ask_seed(self) -> None:
        def parse_seed(text: str) -> Callable[[], None]:
            return partial(
                self._open_seed, parse_setting("the seed", SETTING_SPECS["seed"].parser, text)
            )

        self.open_screen(
            InputDialog(
                f"Which seed of {self._selected_variant.label}?",
                parse_seed,
                str(self._selected_variant.settings.seed),
            )
        )

    def _ask_file(self) -> None:
        def write_file(name: str) -> None:
            if name.lower().endswith(PICTURES):
                self._comparison.plot(name)
            else:
                write_csv(name, iter_csv_rows(self._comparison.take_snapshot()))
            self.show_message(f"Saved {name}.")

        self.open_screen(
            make_save_path_dialog(
                "Save the mean curves as .csv, or as a picture: .png, .svg or .pdf.",
                "comparison.csv",
                write_file,
            )
        )

    @property
    def _selected_variant(self) -> Variant:
        return self._comparison.variants[self._selected_index]

    def _toggle_curve(self) -> None:
        self._curve = "lengths" if self._curve == "metric" else "metric"

    def _move_selection(self, offset: int) -> None:
        self._selected_index = (self._selected_index + offset) % len(self._comparison.variants)

    def _open_ranked_seed(self, rank: int) -> None:
        if not self._selected_variant.completed_seed_count:
            raise InputError("No seed has finished yet.")
        self._open_seed(self._comparison.rank_seeds(self._selected_variant)[rank])

    def _open_seed(self, seed: int) -> None:
        session, variant = self._session, self._selected_variant

        def open_seed_run() -> None:
            session.open_run(variant.run_of(seed), f"opening seed {seed}")
            session.run_to_end()
            session.show_message(
                f"This is seed {seed} of {variant.label}. Rewind it with b, B or g."
            )

        self.close(open_seed_run)

    def _draw_comparison(self, canvas: Canvas) -> None:
        live = self._comparison
        # Re-raises any unexpected exception from the worker.
        self.worker_pool.get_result("work", live)
        comparison, width = live.take_snapshot(), canvas.width
        message = self.message or self.worker_pool.get_error_message("work", live)
        lines = (
            [make_line("", Span(message, "warn bold"))]
            if message
            else [make_line("", text) for text in iter_verdicts(comparison)]
        )
        text_rows = lay_out_lines(lines, width - 4)[:4]
        visible_count = min(len(comparison.variants), max(2, canvas.height // 4))
        results_height = 3 + visible_count + max(2, len(text_rows))
        completed_count = comparison.completed_seed_count
        status = ""
        if completed_count != live.seed_count:
            status = ", working…" if self.worker_pool.is_busy else ", cancelled"
        progress = [
            Span(
                f"{completed_count} of {live.seed_count} seeds{status}",
                "warn" if status else "muted",
            )
        ]
        chart = canvas.get_region(0, 0, width, canvas.height - results_height)
        draw_comparison_chart(chart, comparison, self._curve, self._selected_index, progress)
        scroll_hint = (
            f", {visible_count} of {len(comparison.variants)}: up and down show more"
            if visible_count < len(comparison.variants)
            else ""
        )
        inside = canvas.get_region(
            0, canvas.height - results_height, width, results_height
        ).draw_frame(
            f"Results{scroll_hint}",
            [make_muted_span("means, with 95% intervals")],
            [] if comparison.predicts_v else [make_muted_span(_CONTROL_CAPTION)],
        )
        self._draw_rows(inside, format_summary_rows(comparison), visible_count)
        for y, row in enumerate(text_rows, 1 + visible_count):
            inside.draw_spans(1, y, row)

    def _draw_rows(self, canvas: Canvas, rows: list[list[str]], visible_count: int) -> None:
        """Draw the results table. To fit, drop the setting names and then the last columns."""
        self._scroll_offset = compute_scroll_offset(
            self._scroll_offset, self._selected_index, visible_count, len(rows) - 1
        )
        widths = [max(len(row[i]) for row in rows) + 2 for i in range(len(rows[0]))]
        if sum(widths[:4]) > canvas.width - 3:
            rows = [[strip_setting_names(label), *values] for label, *values in rows]
            widths[0] = min(max(len(row[0]) for row in rows), canvas.width // 2)
        while sum(widths) > canvas.width - 3 and len(widths) > 2:
            widths.pop()
        for y, index in enumerate(
            [-1, *range(self._scroll_offset, self._scroll_offset + visible_count)]
        ):
            label, *values = rows[index + 1]
            if index == self._selected_index:
                canvas.fill_background(0, y, canvas.width, 1, "row")
                canvas.draw_text(0, y, "▸", "accent bold")
            if index >= 0:
                canvas.draw_text(
                    1,
                    y,
                    VARIANT_LETTERS[index % 26],
                    "bold" if self._comparison.x_axis else f"series{index % 6} bold",
                )
                canvas.add_click_handler(
                    0, y, canvas.width, 1, partial(setattr, self, "_selected_index", index)
                )
            text = truncate_text(label, widths[0]).ljust(widths[0]) + "".join(
                map(str.rjust, values, widths[1:])
            )
            canvas.draw_text(3, y, text, "muted" if index < 0 else "")
