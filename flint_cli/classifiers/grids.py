"""The ways in which a layer's cells might form a grid. Each is an array (rows, columns) of the cells' indices."""

import math
from collections.abc import Iterator

import numpy as np

# How many times wider than tall a cell may be, or taller than wide, where shapes offer many choices.
MOST_STRETCH = 4


def channel_axes(shape: tuple[int, ...], image: tuple[int, int]) -> tuple[int, ...]:
    """The axes of one image's output that could be channels with cells beside them, the likeliest first."""
    long = [axis for axis, length in enumerate(shape) if length > 1]
    if len(long) < 2:
        return ()
    if len(long) == 2:
        lone_channel = [axis for axis in (0, len(shape) - 1) if shape[axis] == 1]
        return (*lone_channel[:1], *reversed(long))
    # The wrong axis leaves a great many cells, which are slow to try.
    ends = sorted((long[0], long[-1]), key=lambda axis: _stretch(cell_shape(shape, axis), image))
    if is_like(cell_shape(shape, ends[0]), image) and _stretch(cell_shape(shape, ends[1]), image) > MOST_STRETCH:
        return (ends[0],)
    return tuple(ends)


def cell_shape(shape: tuple[int, ...], channel_axis: int) -> tuple[int, ...]:
    return tuple(length for axis, length in enumerate(shape) if axis != channel_axis and length > 1)


def usual_grids(shape: tuple[int, ...], image: tuple[int, int]) -> Iterator[np.ndarray]:
    """Row by row, for cells of `shape`: two axes as they stand, or tokens with others before or after them."""
    count = math.prod(shape)
    if len(shape) == 2:
        yield np.arange(count).reshape(shape)
    if len(shape) > 1:
        return
    for rows, columns in sizes_like(image, count):
        spare = count - rows * columns
        for first in sorted({0, min(1, spare), min(2, spare), spare}, reverse=True):
            yield np.arange(first, first + rows * columns).reshape(rows, columns)


def stretched_grids(shape: tuple[int, ...], image: tuple[int, int]) -> Iterator[np.ndarray]:
    """Row by row, for tokens whose patches are not square."""
    count = shape[0] if len(shape) == 1 else 0
    for first in (0, 1):
        cells = count - first
        for rows in range(2, cells // 2 + 1):
            if cells % rows == 0 and _stretch((rows, cells // rows), image) <= MOST_STRETCH:
                yield np.arange(first, count).reshape(rows, -1)


def turned(grid: np.ndarray) -> Iterator[np.ndarray]:
    """The seven other ways to turn or mirror `grid`."""
    yield grid.T
    for form in (grid, grid.T):
        yield from (form[::-1], form[:, ::-1], form[::-1, ::-1])


def sizes_like(image: tuple[int, int], tokens: int) -> list[tuple[int, int]]:
    """Grids with the proportions of `image` that hold over half of `tokens`, the largest first."""
    sizes = []
    for rows in range(1, math.isqrt(tokens * image[0] // image[1]) + 2):
        near = rows * image[1] // image[0]
        reach = math.ceil(image[1] / image[0])
        for columns in range(max(near - reach, 1), near + reach + 1):
            if max(tokens / 2, 1) < rows * columns <= tokens and is_like((rows, columns), image):
                sizes.append((rows, columns))
    return sorted(sizes, key=math.prod, reverse=True)


def is_like(size: tuple[int, ...], image: tuple[int, int]) -> bool:
    """Whether one stride on both sides of `image` gives a grid of `size`, but for rounding."""
    return len(size) == 2 and abs(size[0] * image[1] - size[1] * image[0]) < max(image)


def _stretch(size: tuple[int, ...], image: tuple[int, int]) -> float:
    """The longer side of a cell over its shorter, if a grid of `size` covers `image`."""
    ratio = size[0] * image[1] / (size[-1] * image[0])
    return max(ratio, 1 / ratio)
