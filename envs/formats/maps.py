"""Parser for tile maps, as plain text or as pasted Python lists."""

import re
from collections import Counter

from envs.errors import InputError

MAX_MAP_SIDE = 200
TILES = "SFHG#"
NumberedLines = list[tuple[int, str]]  # (line number, text) pairs.

_MAX_TITLE_LINES = 5
_LEGEND = "Use S (start), F (ice), H (hole), G (goal) or # (wall)."
_INVALID_TILE = re.compile(f"[^{TILES}{TILES.lower()}.]")
_SEPARATOR = re.compile(r"[\s,;|/]+")
_QUOTED = re.compile(r"""b?(["'])(.*?)\1""")
_CODE_WRAPPER = re.compile(r"""^\s*\w+\s*(:[^=]*)?=|\"\"\"|'''|^\s*```\w*|dtype=[^)]*""")
_RULE_LINE = re.compile(r"\s*(slip|rewards|gamma)\s*[:=]\s*(.*?)\s*", re.IGNORECASE)
_PYTHON_TOKEN = re.compile(_QUOTED.pattern + r"|#.*|\w+\s*[=:]|[\w.]*\(|[\w.|]+|[^\s,]")


def parse_map(text: str) -> tuple[str, ...]:
    """Return the rows of the map in `text`, in upper case and with "." replaced by "F"."""
    if '"qscope-run"' in text[:200]:
        raise InputError("this is a saved run, not a map. Open it with --load.")
    # Exceeds the size limit even with one tile per line.
    if text.strip().count("\n") > 2 * MAX_MAP_SIDE**2:
        raise InputError(f"the map has too many lines. The limit is {MAX_MAP_SIDE} rows.")
    rows = _extract_rows(text)
    if not rows:
        raise InputError(f"the map is empty. {_LEGEND}")
    for line_number, row in rows:
        if invalid_tile := _INVALID_TILE.search(row):
            raise InputError(f'"{invalid_tile[0]}" is not a tile. {_LEGEND}', f"line {line_number}")
    width = Counter(len(row) for _, row in rows).most_common(1)[0][0]
    for line_number, row in rows:
        if len(row) != width:
            raise InputError(
                f"this row has {len(row)} tiles, but others have {width}. A map is a rectangle.",
                f"line {line_number}",
            )
    check_map_size(len(rows), width)
    tiles = tuple(row.upper().replace(".", "F") for _, row in rows)
    if not any("S" in row for row in tiles):
        raise InputError(
            "there is no start. Mark one with S.", f"line {rows[0][0]} to {rows[-1][0]}"
        )
    return tiles


def is_map_text(text: str) -> bool:
    """Return whether `text` is a map instead of a numeric table. Title lines may contain digits."""
    lines = [
        line for line in split_rules(text[-100_000:])[0].splitlines() if re.search(r"[\w#.]", line)
    ]
    digit_line_count = sum(bool(re.search(r"\d", line)) for line in lines)
    return not digit_line_count or (
        digit_line_count <= _MAX_TITLE_LINES and not re.search(r"\d", lines[-1])
    )


def split_rules(text: str) -> tuple[str, dict[str, str]]:
    """Split `text` into the map and its trailing rule lines, such as `slip: 0`."""
    lines, rules = text.rstrip().splitlines(), {}
    while lines and ((match := _RULE_LINE.fullmatch(lines[-1])) or not lines[-1].strip()):
        if match and match[1].lower() in rules:
            raise InputError(f"{match[1]} is given twice.", f"line {len(lines)}")
        if match:
            rules[match[1].lower()] = match[2]
        lines.pop()
    return "\n".join(lines) + "\n" if rules else text, rules


def check_map_ambiguity(text: str) -> str:
    """Raise `InputError` if the map in `text` is ambiguous. Otherwise return a warning, or ""."""
    text, _ = split_rules(text)
    rows = _extract_rows(text)
    lines = text.splitlines()
    for line_number, line in enumerate(lines[: rows[0][0] - 1], 1):
        if _RULE_LINE.fullmatch(line):
            raise InputError(f'put "{line.strip():.40}" below the map.', f"line {line_number}")

    raw_rows = [
        (line_number, raw_row)
        for line_number in sorted({line_number for line_number, _ in rows})
        for line in [_CODE_WRAPPER.sub("", lines[line_number - 1])]
        for raw_row in [match[2] for match in _QUOTED.finditer(line)] or [line]
    ]
    if any(re.search("[Ff.]", row) for _, row in rows):
        # Ice is written explicitly, so spaces are separators if they separate every tile.
        has_one_row_per_line = len(raw_rows) == len(rows)
        ambiguous_lines = [
            line_number
            for line_number, row in raw_rows
            if has_one_row_per_line and " " in row.strip(" ,;|/\t") and re.search(r"[\w#.]{2}", row)
        ]
    else:
        width = len(rows[0][1])
        blank_lines = [
            line_number
            for line_number in range(rows[0][0], rows[-1][0])
            if lines[line_number - 1] == " " * width
        ]
        uniform_spacing = re.compile(r"[^ ]+|[^ ,;|/]([,;|/]? [^ ,;|/])+")
        has_uniform_indent = len({len(row) - len(row.lstrip(" ")) for _, row in raw_rows}) == 1
        ambiguous_lines = blank_lines + [
            line_number
            for line_number, row in raw_rows
            if not uniform_spacing.fullmatch(row.lstrip(" ") if has_uniform_indent else row)
        ]
        if not ambiguous_lines and any(re.search(r"[\w#] [\w#]", row) for _, row in raw_rows):
            return (
                "Spaces were read as gaps between tiles, so this map has no ice. Write F for ice."
            )
    if ambiguous_lines:
        raise InputError(
            "a space here could be ice, or only a separator. Write F or . for ice.",
            f"line {min(ambiguous_lines)}",
        )
    return ""


def check_map_size(row_count: int, column_count: int) -> None:
    if max(row_count, column_count) > MAX_MAP_SIDE:
        raise InputError(
            f"the map is {row_count}x{column_count}. The limit is {MAX_MAP_SIDE}x{MAX_MAP_SIDE}."
        )


def _extract_rows(text: str) -> NumberedLines:
    lines = [
        (line_number, _CODE_WRAPPER.sub("", line))
        for line_number, line in enumerate(text.splitlines(), 1)
    ]
    lines = [(line_number, line) for line_number, line in lines if line.strip()]
    is_list = any(re.search(r"""[\[(]\s*($|[\[("'#]|b["'])""", line) for _, line in lines)
    return (
        _extract_list_rows(lines) if is_list and _QUOTED.search(text) else _extract_text_rows(lines)
    )


def _extract_text_rows(lines: NumberedLines) -> NumberedLines:
    """Return one row per line, unless a line contains several complete rows, as in "SFF, FFG"."""
    words = [
        (line_number, _SEPARATOR.split(_QUOTED.sub(r" \2 ", line))) for line_number, line in lines
    ]
    words = [(line_number, [word for word in parts if word]) for line_number, parts in words]
    words = [(line_number, parts) for line_number, parts in words if parts]
    for _ in range(_MAX_TITLE_LINES):
        if len(words) > 1 and _is_title("".join(words[0][1]), len("".join(words[-1][1]))):
            del words[0]
    rows: NumberedLines = []
    texts = dict(lines)
    for line_number, parts in words:
        line = texts[line_number]
        if re.search(r"^\s*[,;]|[,;]\s*[,;]\s*[^\s,;]", line):
            raise InputError("a cell is empty. Write F for ice.", f"line {line_number}")
        may_hold_several_rows = len(words) == 1 or len(_QUOTED.findall(line)) > 1
        has_complete_rows = may_hold_several_rows and min(map(len, parts)) > 1
        rows += (
            [(line_number, part) for part in parts]
            if has_complete_rows
            else [(line_number, "".join(parts))]
        )
    return rows


def _is_title(line: str, width: int) -> bool:
    """Return whether `line` is mostly non-tile characters.

    A row with a few typos is not a title.
    """
    invalid_characters = _INVALID_TILE.findall(line)
    min_distinct_count = 2 if re.match(r"#|\d+x\d", line) or len(line) != width else 4
    return (
        2 * len(invalid_characters) >= len(line)
        and len(set(invalid_characters)) >= min_distinct_count
    )


def _extract_list_rows(lines: NumberedLines) -> NumberedLines:
    """Return the rows of a Python list of strings, or of a list of lists of single tiles."""
    rows: NumberedLines = []
    tiles: list[str] = []
    depth, is_closed = 0, False
    for line_number, line in lines:
        for token in _PYTHON_TOKEN.finditer(line):
            text = token[0]
            if token[1] and is_closed:
                raise InputError(
                    "a second map begins here. Use one file per map.", f"line {line_number}"
                )
            if token[1] and depth:
                row = _SEPARATOR.sub("", token[2])
                if len(row) == 1 and depth > 1:
                    tiles.append(row)
                elif row:
                    rows.append((line_number, row))
            elif text in ("]", ")"):
                depth -= 1
                rows += [(line_number, "".join(tiles))] if tiles else []
                tiles, is_closed = [], depth <= 0 and bool(rows)
            elif text[0] != "#" and text[-1] in "[(":
                depth += 1
            elif depth and text[0] != "#" and text[-1] not in "=:":
                raise InputError(
                    f'"{text}" is not a row in quotes. '
                    "Keep only the list of rows, "
                    "and give the rest as --slip, --rewards or --limit.",
                    f"line {line_number}",
                )
    return rows
