"""Conversion between elements of discrete Gymnasium spaces and integer indices."""

import math
from typing import Any

import numpy as np
from gymnasium import spaces

from envs.errors import InputError
from envs.world import Grid, Layer

_MAX_LAYERS = 1000


class SpaceIndexer:
    """Maps a space's elements to indices in C order, as `numpy.ravel_multi_index` does."""

    def __init__(self, space: Any, label: str) -> None:
        self._label = label
        self._space = space
        self.minimums, self.sizes = zip(*self._get_dimensions(space), strict=True)
        self.count: int = math.prod(self.sizes)

    def _get_dimensions(self, space: Any) -> list[tuple[int, int]]:
        if isinstance(space, spaces.Discrete):
            return [(int(space.start), int(space.n))]
        if isinstance(space, spaces.MultiDiscrete) and space.nvec.size:
            return list(zip(space.start.ravel().tolist(), space.nvec.ravel().tolist(), strict=True))
        if isinstance(space, spaces.Tuple) and len(space):
            return [dimension for subspace in space for dimension in self._get_dimensions(subspace)]
        if isinstance(space, spaces.Dict) and len(space):
            return [
                dimension
                for subspace in space.values()
                for dimension in self._get_dimensions(subspace)
            ]
        if isinstance(space, spaces.MultiBinary):
            return [(0, 2)] * math.prod(space.shape)
        if isinstance(space, spaces.Box) and space.dtype.kind in "iub" and space.low.size:
            bounds = zip(space.low.ravel().tolist(), space.high.ravel().tolist(), strict=True)
            return [(int(low), high - low + 1) for low, high in bounds]
        if isinstance(space, spaces.Box):
            cause = "continuous (a Box of floats)"
        elif type(space).__module__.startswith("gym."):
            cause = "from the old gym package (import gymnasium instead)"
        else:
            cause = "missing" if space is None else f"a {type(space).__name__}"
        raise InputError(
            f"its {self._label} space is {cause}. "
            "A table needs Discrete, MultiDiscrete, a Box of integers, or a Tuple or Dict of those."
        )

    def get_index(self, element: Any) -> int:
        try:
            index = 0
            for component, minimum, size in zip(
                _flatten_value(element, self._space), self.minimums, self.sizes, strict=True
            ):
                if not (minimum <= component < minimum + size and component == int(component)):
                    raise ValueError
                index = index * size + int(component) - minimum
        except (TypeError, ValueError, LookupError):
            raise InputError(
                f"the {self._label} {element!r:.60} is not in {self._space}."
            ) from None
        return index

    def format_index(self, index: int) -> str:
        coordinates = np.unravel_index(index, self.sizes)
        return ",".join(
            str(coordinate + minimum)
            for coordinate, minimum in zip(coordinates, self.minimums, strict=True)
        )

    def make_grid(self) -> Grid:
        """Return a default layout, with the first two dimensions as rows and columns."""
        layer_count = math.prod(self.sizes[2:])
        if len(self.sizes) > 1 and layer_count <= _MAX_LAYERS:
            captions = (
                f"state: row,column,{self.format_index(layer).split(',', 2)[-1]}"
                for layer in range(layer_count)
            )
            layers = tuple(map(Layer, captions)) if layer_count > 1 else (Layer(),)
            tiles = ("F" * self.sizes[1],) * self.sizes[0]
            return Grid(
                tiles, layers, scenery="stone", axis_origin=(self.minimums[0], self.minimums[1])
            )
        column_count = self.count if self.count <= 6 else math.isqrt(self.count - 1) + 1
        full_row_count, remainder = divmod(self.count, column_count)
        last_row = [("F" * remainder).ljust(column_count)] if remainder else []
        return Grid((*["F" * column_count] * full_row_count, *last_row), scenery="stone")


def _flatten_value(element: Any, space: Any = None) -> list[Any]:
    if isinstance(space, spaces.Dict):
        return [
            component for key in space for component in _flatten_value(element[key], space[key])
        ]
    if isinstance(element, np.ndarray):
        return element.ravel().tolist()
    if isinstance(element, tuple | list):
        subspaces = space if isinstance(space, spaces.Tuple) else [None] * len(element)
        return [
            component
            for pair in zip(element, subspaces, strict=True)
            for component in _flatten_value(*pair)
        ]
    return [element]
