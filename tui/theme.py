"""Resolution of colour roles, such as "updated" or "ice:7", to the colours in palette.toml."""

import math
import tomllib
from functools import cache
from pathlib import Path
from typing import NamedTuple

from rich.color import Color as TerminalColor
from rich.style import Style
from textual.color import Color
from textual.theme import Theme

MAX_BRIGHTNESS = 15  # A ramp has levels from 0 to this.
_PALETTE = tomllib.loads(Path(__file__).with_name("palette.toml").read_text("utf-8"))
_CONTRAST_ROLES = {"auto": ("black", "white", "foreground"), "soft": ("shade", "gleam", "muted")}
_ATTRIBUTES = ("bold", "reverse", "underline")


class ThemeVariant(NamedTuple):
    is_dark: bool
    colour_count: int  # 16, 256 or 2**24.

    @property
    def name(self) -> str:
        return "dark" if self.is_dark else "light"


def get_colour_count(color_system: str | None, no_color: bool) -> int:
    """Return the colour count for Rich's `color_system`. NO_COLOR renders 16 colours as greys."""
    return 16 if no_color else {"truecolor": 2**24, "256": 256}.get(color_system or "", 16)


def make_theme(variant: ThemeVariant) -> Theme:
    """Return the theme for Textual's built-in widgets."""

    def get_hex(role: str) -> str:
        return resolve_colour(role, variant).hex

    return Theme(
        f"qscope-{variant.name}",
        primary=get_hex("chart"),
        accent=get_hex("accent"),
        error=get_hex("bad"),
        warning=get_hex("warn"),
        foreground=get_hex("foreground"),
        background=get_hex("background"),
        surface=get_hex("bar" if variant.colour_count > 16 else "background"),
        panel=get_hex("row" if variant.colour_count > 16 else "background"),
        dark=variant.is_dark,
        variables={"text-muted": get_hex("muted"), "frame": get_hex("faint")},
    )


@cache
def resolve_colour(role: str, variant: ThemeVariant) -> Color:
    if variant.colour_count == 16:
        basic_palette = _PALETTE[f"{variant.name}-16"]
        return Color.parse(basic_palette.get(role, basic_palette["foreground"]))
    name, _, level = role.partition(":")
    if level:
        return _interpolate_ramp(
            f"glow-{variant.name}" if name == "glow" else name, int(level), variant
        )
    true_colour, ansi_code = _PALETTE[variant.name].get(name) or _PALETTE["board"][name]
    return (
        _convert_ansi_colour(ansi_code) if variant.colour_count == 256 else Color.parse(true_colour)
    )


def _interpolate_ramp(name: str, level: int, variant: ThemeVariant) -> Color:
    anchors, ansi_codes = _PALETTE["ramps"][name]
    if variant.colour_count == 256:  # Round up, so that the smallest nonzero level differs from 0.
        return _convert_ansi_colour(
            ansi_codes[math.ceil(level / MAX_BRIGHTNESS * (len(ansi_codes) - 1))]
        )
    position = level / MAX_BRIGHTNESS * (len(anchors) - 1)
    lower_index = min(int(position), len(anchors) - 2)
    return Color.parse(anchors[lower_index]).blend(
        Color.parse(anchors[lower_index + 1]), position - lower_index
    )


def _convert_ansi_colour(ansi_code: int) -> Color:
    return Color(*TerminalColor.from_ansi(ansi_code).get_truecolor())


@cache
def resolve_style(style: str, background: str, variant: ThemeVariant) -> Style:
    """Return the Rich style for `style`, a role and attributes such as "accent bold".

    The roles "auto" and "soft" select a colour that contrasts with `background`.
    """
    words = style.split()
    role = next((word for word in words if word not in _ATTRIBUTES), "foreground")
    background_colour = resolve_colour(
        background if background and variant.colour_count > 16 else "background", variant
    )
    if role in _CONTRAST_ROLES:
        on_bright, on_dark, without_background = _CONTRAST_ROLES[role]
        role = on_bright if background_colour.brightness > 0.5 else on_dark
        role = role if variant.colour_count > 16 else without_background
    attributes = {word: True for word in words if word in _ATTRIBUTES}
    foreground = resolve_colour(role, variant).rich_color
    return Style(color=foreground, bgcolor=background_colour.rich_color, **attributes)  # type: ignore[arg-type]
