"""ASCII transliteration of symbols that the output encoding lacks, such as α and γ in cp1252."""

_TRANSLITERATIONS = {
    "α": "alpha", "γ": "gamma", "ε": "epsilon", "λ": "lambda", "π": "pi", "Σ": "sum",
    "×": "x", "·": "*", "−": "-", "±": "+/-", "…": "...", "✓": "yes", "✗": "no",
    "←": "<", "→": ">", "↑": "^", "↓": "v", "▸": ">",
    "─": "-", "│": "|", "├": "+", "┬": "+", "╰": "+",
    **dict(zip("▁▂▃▄▅▆▇█", "__..--##", strict=True)),
}  # fmt: skip


def transliterate_symbols(error: UnicodeError) -> tuple[str, int]:
    """A `codecs` error handler that transliterates the unencodable characters."""
    if not isinstance(error, UnicodeEncodeError):
        raise error
    unencodable = error.object[error.start : error.end]
    return "".join(_TRANSLITERATIONS.get(symbol, "?") for symbol in unencodable), error.end
