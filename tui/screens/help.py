"""The help screen: the previous screen's clickable key bindings, a legend and the glossary."""

from functools import partial

from textual.app import ComposeResult

from tui.formatting.glossary import GLOSSARY
from tui.formatting.spans import (
    Span,
    make_bold_span,
    make_line,
    mark_bootstrap_value,
    mark_updated_value,
)
from tui.key_bindings import KeyBinding
from tui.rendering.canvas import measure_spans, truncate_text
from tui.rendering.text import lay_out_lines
from tui.screens.base_screen import BaseScreen
from tui.widgets.scroll_panel import ScrollPanel

_LEGEND = [
    (mark_updated_value("9"), "the value just updated"),
    (mark_bootstrap_value("9"), "the value it learned from"),
    (make_bold_span("← *"), "a state's best known move"),
    (make_bold_span("bright"), "a state that is worth more"),
    (Span("»»", "slip bold"), "a slip on the ice"),
    (make_bold_span("▸"), "the row of the agent's state"),
    (Span("•", "updated bold"), "also updated in this step"),
    (Span("x", "bad bold reverse"), "a move that is truly wrong"),
    (make_bold_span("o r"), "the agent and the rival"),
    (make_bold_span("H G C"), "a hole, the goal, the cliff"),
]
_COLUMN_WIDTH = 37


class HelpScreen(BaseScreen):
    def __init__(self, bindings: list[KeyBinding]) -> None:
        super().__init__()
        self._listed_bindings = [binding for binding in bindings if binding.description]
        self._scroll_panel = ScrollPanel(self._lay_out_rows, "Help", "the glossary is at the end")

    def compose_body(self) -> ComposeResult:
        yield self._scroll_panel

    def get_key_bindings(self) -> list[KeyBinding]:
        return self._scroll_panel.get_key_bindings()

    def _show_help(self) -> None:
        self.close()

    def _lay_out_rows(self, width: int) -> list[list[Span]]:
        groups: dict[str, list[tuple[Span, Span]]] = {}
        for binding in self._listed_bindings:
            click = partial(self.close, binding.callback)
            entry = (
                Span(binding.display_name, "accent bold", click),
                Span(binding.description, "", click),
            )
            groups.setdefault(binding.group or "Here", []).append(entry)
        sections = list(groups.items())
        sections.insert(1, ("What you see", [(mark, Span(meaning)) for mark, meaning in _LEGEND]))
        rows = [
            row
            for title, entries in sections
            for row in ([Span(title, "source bold")], *_arrange_in_columns(entries, width), [])
        ]
        glossary_lines = [make_line(word, meaning) for word, meaning in GLOSSARY.items()]
        return [*rows, [Span("Glossary", "source bold")], *lay_out_lines(glossary_lines, width)]


def _arrange_in_columns(entries: list[tuple[Span, Span]], width: int) -> list[list[Span]]:
    column_count = max(1, min(3, width // _COLUMN_WIDTH))
    column_width, height = width // column_count, -(-len(entries) // column_count)
    rows: list[list[Span]] = [[] for _ in range(height)]
    for index, (key, description) in enumerate(entries):
        row = rows[index % height]
        indent = index // height * column_width - measure_spans(row) + 6 - measure_spans([key])
        row += [
            Span(" " * indent),
            key,
            Span(" "),
            description._replace(text=truncate_text(description.text, column_width - 7)),
        ]
    return rows
