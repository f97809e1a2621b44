"""Each layer's grid, measured: which axis holds its channels, and where in the image each of its cells lies.

A grid is taken only if the cells answer to the parts of the image that it puts them in. Shapes alone mislead:
attention weights, a pooled vector and a mixer's channels all look like grids.
"""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from flint_cli.classifiers.grids import cell_shape, is_like, sizes_like, stretched_grids, turned, usual_grids
from flint_cli.classifiers.places import BANDS, LONGEST_SIDE, Places, bands, sorted_grid, stripes
from flint_cli.classifiers.predictor import Predictor
from flint_cli.classifiers.probing import LayerShape, Responses, measure_responses
from flint_cli.classifiers.taps import Tap

# Agreements. Eight bands give a perfect grid 0.99; a wrong order or a wrong axis gives under 0.4.
CLEAR = 0.93
PLAUSIBLE = 0.6
# The share of its cells that must be sharp for a layer to count as sharp.
MOSTLY = 0.5
# In a deep network, each cell of so small a grid sees the whole image, and its place may not show.
FEW_CELLS = 9
# Class and register tokens, beside a grid whose order has to be found.
MOST_SPARE = 16


@dataclass(frozen=True)
class _Reading:
    """One way to read a layer, with `axis` as its channels; `grid` (rows, columns) holds its cells' indices."""

    axis: int
    grid: np.ndarray
    agreement: float
    places: Places

    @property
    def is_local(self) -> bool:
        """Four cells could agree by chance."""
        return self.grid.size > 4 and (self.agreement >= CLEAR or self.places.sharpness > MOSTLY)


class Geometry:
    """Measures on creation. `taps` holds the layers that are a vector or a grid of local cells, in their order."""

    def __init__(self, predictor: Predictor, outputs: Mapping[str, LayerShape]):
        self.predictor = predictor
        self.outputs = outputs
        self.image = predictor.input_shape[1:]
        self.taps: dict[str, Tap] = {}
        self._rows, self._columns = (bands(min(BANDS, side), side) for side in self.image)
        self._known: dict[tuple[int, ...], np.ndarray] = {}
        self._fine: dict[tuple[int, ...], dict[str, Responses]] = {}
        shaped = {name: output for name, output in outputs.items() if output.channel_axes}
        self.responses = measure_responses(predictor, shaped, self._rows, self._columns, seed=1) if shaped else {}
        for name, output in outputs.items():
            tap = self._grid_tap(name) if name in shaped else _vector_tap(name, output)
            if tap:
                self.taps[name] = tap

    def _grid_tap(self, name: str) -> Tap | None:
        shape = self.outputs[name].shape
        readings = []
        for axis, responses in self.responses[name].items():
            places = Places.of(responses, len(self._rows))
            if places.is_silent:
                return self._as_before(name)
            reading = self._read(name, axis, places)
            if reading.agreement >= PLAUSIBLE:
                readings.append(reading)
                if reading.agreement >= CLEAR and shape.count(shape[axis]) == 1:
                    break
        if not readings:
            return self._as_before(name) if len(shape) == 3 and math.prod(shape[1:]) <= FEW_CELLS else None
        # Attention weights are local along both their axes.
        if sum(reading.is_local for reading in readings) > 1:
            return None
        best = max(readings, key=lambda reading: reading.agreement + reading.places.sharpness)
        self._known[cell_shape(shape, best.axis)] = best.grid
        return _tap(name, self.outputs[name], best.axis, best.grid)

    def _read(self, name: str, axis: int, places: Places) -> _Reading:
        """The best grid for the layer's cells if `axis` holds its channels. With none, its agreement is −1."""
        nothing = _Reading(axis, np.empty((0, 0)), -1, places)

        def best_of(grids: Iterable[np.ndarray]) -> _Reading:
            readings = (_Reading(axis, grid, places.agreement(grid), places) for grid in grids)
            # Rounded, so that noise does not choose a part of a grid over the whole.
            return max(readings, key=lambda reading: (round(reading.agreement, 2), reading.grid.size), default=nothing)

        shape = cell_shape(self.outputs[name].shape, axis)
        if math.prod(shape) > 4 * math.prod(self.image):
            return nothing
        known = best_of([self._known[shape]] if shape in self._known else [])
        if known.agreement >= CLEAR:
            return known
        usual = list(usual_grids(shape, self.image))
        best = best_of(usual)
        if best.agreement >= CLEAR:
            return best
        # Layers mostly keep the order of those before them, where it showed more clearly.
        if known.agreement >= max(PLAUSIBLE, best.agreement - 0.05):
            return known
        other = best_of(form for grid in usual[:4] for form in turned(grid))
        # A known grid may be cut into windows, inside a block that soon joins them again.
        is_detour = len(shape) > 1 and any(tap.cells == math.prod(shape) for tap in self.taps.values())
        is_sortable = not is_detour and places.sharpness > MOSTLY and places.moves_along_every_axis(shape)
        if other.agreement < CLEAR and is_sortable:
            other = best_of(self._measured_order(name, axis))
        if other.agreement < CLEAR:
            # Tried last, as tokens in small windows also pass for these.
            other = best_of(stretched_grids(shape, self.image))
        return other if other.agreement >= CLEAR else best

    def _measured_order(self, name: str, axis: int) -> list[np.ndarray]:
        """The grid, if any, that gives each place the cell that answers most to it, on a second image."""
        shape = cell_shape(self.outputs[name].shape, axis)
        count = math.prod(shape)
        sizes = sizes_like(self.image, count)
        most_spare = MOST_SPARE if len(shape) == 1 else 0
        if not sizes or max(sizes[0]) > LONGEST_SIDE or count - math.prod(sizes[0]) > most_spare:
            return []
        size = sizes[0]
        rows, columns = (stripes(cells, side) for cells, side in zip(size, self.image, strict=True))
        if shape not in self._fine:
            self._fine[shape] = measure_responses(self.predictor, self._with_cells(shape), rows, columns, seed=2)
        responses = self._fine[shape][name][axis]
        grid = sorted_grid(responses[: len(rows)], responses[len(rows) :], size)
        return [] if grid is None else [grid]

    def _with_cells(self, shape: tuple[int, ...]) -> dict[str, LayerShape]:
        """The layers that can be read as cells of `shape`, each with only the channel axes that do so."""
        alike = {}
        for name, output in self.outputs.items():
            if axes := tuple(axis for axis in output.channel_axes if cell_shape(output.shape, axis) == shape):
                alike[name] = replace(output, channel_axes=axes)
        return alike

    def _as_before(self, name: str) -> Tap | None:
        """A layer that cannot be measured, as behind an untrained weight of zero, goes on from the grid before it."""
        output = self.outputs[name]
        for earlier in reversed([tap for tap in self.taps.values() if tap.cells > 1]):
            if self.outputs[earlier.name] == output:
                return replace(earlier, name=name)
            is_plain = earlier.layout == "channels-first" and earlier.order is None
            if is_plain and len(output.shape) == 3 and is_like((output.shape[1], output.shape[2]), self.image):
                return _tap(name, output, 0, np.arange(math.prod(output.shape[1:])).reshape(output.shape[1:]))
        return None


def _vector_tap(name: str, output: LayerShape) -> Tap:
    is_pooled_map = output.batch_axis == 0 and output.shape[1:] == (1, 1)
    return Tap(name, "channels-first" if is_pooled_map else "flat", output.shape.numel(), (1, 1), output.batch_axis)


def _tap(name: str, output: LayerShape, axis: int, grid: np.ndarray) -> Tap:
    """`axis` counts in one image's output; a tap's own axes count in the raw tensor."""
    shape = output.shape
    is_last = axis == len(shape) - 1
    layout = "tokens" if len(shape) == 2 else "channels-last" if is_last else "channels-first"
    raw_axis = axis + 1 if axis >= output.batch_axis else axis
    implied_axis = 1 if layout == "channels-first" else len(shape)
    count = shape.numel() // shape[axis]
    order = tuple(grid.ravel().tolist())
    return Tap(
        name,
        layout,
        channels=shape[axis],
        grid=(grid.shape[0], grid.shape[1]),
        batch_axis=output.batch_axis,
        channel_axis=None if raw_axis == implied_axis else raw_axis,
        order=None if order == tuple(range(count - grid.size, count)) else order,
    )
