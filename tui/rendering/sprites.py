"""Images as arrays of colour roles, and the loading and blitting of sprites."""

import tomllib
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

Pixels = NDArray[np.object_]  # "" is transparent.
# Upscaling loses detail, so it is used only for a sprite that becomes this much taller.
_MIN_UPSCALE_GAIN, _MIN_UPSCALED_HEIGHT = 1.3, 12


@cache
def _load_sprites() -> dict[str, list[Pixels]]:
    document = tomllib.loads(Path(__file__).with_name("sprites.toml").read_text("utf-8"))
    colours = document["colours"] | {".": ""}

    def parse_pixels(text: str) -> Pixels:
        rows = text.replace("/", " ").split()
        return np.array([[colours[letter] for letter in row] for row in rows], object)

    definitions = document["sprites"] | document["terrain"]
    return {name: list(map(parse_pixels, variants)) for name, variants in definitions.items()}


def _select_variant(name: str, width: int, height: int) -> Pixels:
    variants = _load_sprites()[name]
    fitting = [
        variant for variant in variants if variant.shape[0] <= height and variant.shape[1] <= width
    ]
    return fitting[-1] if fitting else variants[0]


@cache
def get_sprite(name: str, width: int, height: int, **colour_overrides: str) -> Pixels:
    """Return the largest variant of sprite `name` within `width` by `height` pixels.

    `colour_overrides` maps palette roles to their replacements.
    """
    pixels = _select_variant(name, width, height)
    doubled = _select_variant(name, width // 2, height // 2).repeat(2, axis=0).repeat(2, axis=1)
    if len(doubled) > _MIN_UPSCALE_GAIN * len(pixels) and len(doubled) > _MIN_UPSCALED_HEIGHT:
        pixels = doubled
    for old, new in colour_overrides.items():
        pixels = np.where(pixels == old, new, pixels)
    return pixels


@cache
def get_terrain(name: str, width: int, height: int) -> Pixels:
    """Return the terrain sprite `name`, scaled to exactly `width` by `height`."""
    pixels = _select_variant(name, width, height)
    rows, columns = (
        ((np.arange(target_size) + 0.5) * source_size / target_size).astype(int)
        for target_size, source_size in zip((height, width), pixels.shape, strict=True)
    )
    return pixels[rows][:, columns]


def blit(image: Pixels, pixels: Pixels, left: float, top: float) -> None:
    """Copy the opaque `pixels` onto `image` at (left, top), clipped to its bounds."""
    x, y = round(left), round(top)
    pixels = pixels[max(0, -y) :, max(0, -x) :]
    destination = image[max(0, y) :, max(0, x) :][: pixels.shape[0], : pixels.shape[1]]
    pixels = pixels[: destination.shape[0], : destination.shape[1]]
    np.copyto(destination, pixels, where=pixels != "")


def blit_centred(image: Pixels, pixels: Pixels, x_offset: int = 0, y_offset: int = 0) -> None:
    slack_y, slack_x = np.subtract(image.shape, pixels.shape)
    blit(image, pixels, (slack_x + 1) // 2 + x_offset, (slack_y + 1) // 2 + y_offset)
