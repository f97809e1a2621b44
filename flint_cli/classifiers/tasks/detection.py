"""A detector: a class's score is that of its best box."""

import math
from collections.abc import Mapping
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from flint_cli.classifiers.tasks.locating import FLOOR, Found, Layout, main_tensor
from flint_cli.support.errors import InputError

# YOLO's usual settings for drawing.
LEAST_DRAWN = 0.25
MOST_OVERLAP = 0.45
MOST_FOUND = 100
MASK_COEFFICIENTS = 32
YOLOX_STRIDES = (8, 16, 32)
# How far a box may stick out of the image, as a share of its side.
OVERHANG = 0.1
# The centres of boxes that cover an image evenly lie 0.25 from its middle, on average.
SPREAD = 0.05
# The column at which the scores start, in tables with one for each class. The fifth of five is the objectness.
FIRST_SCORE = {"yolo-v8": 4, "yolox": 5, "yolo-v5": 5, "rt-detr": 4}
# In these tables a row is a box, its score and its class.
END_TO_END = ("yolo-end-to-end", "rt-detr-end-to-end")
UNSUPPRESSED = ("yolo-v8", "yolo-v5", "yolox")


def claims(output: Any) -> bool:
    """Whether the shape of a model's `output` shows that this is its task."""
    tensor = main_tensor(output)
    is_table = tensor is not None and tensor.ndim == 3 and max(tensor.shape[1:]) >= 5
    return _is_listed(output) or _has_queries(output) or is_table


def layouts(output: Any, classes: int, size: tuple[int, int]) -> list[Layout]:
    """Each that could be the `output`'s for images of this `size`, the likeliest first. 0 `classes` is unknown."""
    if _has_queries(output):
        width = output["logits"].shape[2]
        return [Layout("softmax-queries", width - 1), Layout("queries", width)]
    if _is_listed(output):
        labels = _padded(output, "labels", -1)
        # The labels count from 1, after the background, or from 0.
        widths = (classes,) if (labels == 0).any() else (classes + 1, classes)
        return [Layout("list", width) for width in widths if classes and (labels < width).all()]
    table = main_tensor(output)
    shaped = _table_layouts(table, classes, size) if table is not None and table.ndim == 3 else []
    shares = {layout: _share_in_image(output, layout, size) for layout in shaped}
    return sorted((layout for layout in shaped if shares[layout] > 0.5), key=lambda layout: -shares[layout])


def pooled(output: Any, layout: Layout) -> Tensor:
    """A logit (N, width) for each class."""
    # An image may have no box at all.
    return F.pad(_chances(output, layout), (0, 0, 0, 1)).amax(1).logit(FLOOR)


def find(output: Any, layout: Layout, size: tuple[int, int]) -> list[list[Found]]:
    """The things in each image of this `size`, the likeliest first."""
    from torchvision.ops import batched_nms  # torchvision takes as long to import as torch.

    found = []
    for boxes, chances in zip(_boxes(output, layout, size).cpu(), _chances(output, layout).cpu(), strict=True):
        best, outputs = chances.max(1)
        kept = (best >= LEAST_DRAWN).nonzero()[:, 0]
        overlap = MOST_OVERLAP if layout.name in UNSUPPRESSED else math.inf
        rows = kept[batched_nms(boxes[kept], best[kept], outputs[kept], overlap)][:MOST_FOUND].tolist()
        found.append([Found(int(outputs[row]), float(best[row]), boxes[row].tolist()) for row in rows])
    return found


def _table_layouts(table: Tensor, classes: int, size: tuple[int, int]) -> list[Layout]:
    """Those that the shape of `table` (N, A, B) and the range of its scores allow."""
    if table.shape[2] - 6 in (0, MASK_COEFFICIENTS) and _are_chances(table[..., 4]):
        labels = table[..., 5]
        if ((labels % 1 == 0) & (labels < classes)).all():
            return [Layout(name, classes) for name in END_TO_END]
    layouts = []
    for name, first in FIRST_SCORE.items():
        rows = table.mT if name == "yolo-v8" else table
        spare = rows.shape[2] - first
        width = classes or spare
        fits = spare - classes in (0, MASK_COEFFICIENTS) if classes else 0 < spare < rows.shape[1]
        if fits and (name != "yolox" or _are_offsets(rows, size)) and _are_chances(rows[..., 4 : first + width]):
            layouts.append(Layout(name, width))
    return layouts


def _are_offsets(rows: Tensor, size: tuple[int, int]) -> bool:
    """Whether `rows` (N, Q, ...) are one for each of YOLOX's cells, and their centres do not follow those cells."""
    cells = _cells(size)
    if rows.shape[1] != len(cells):
        return False
    across = torch.stack([rows[..., 0].float().mean(0).cpu(), cells[:, 0] * cells[:, 2]])
    return not across.corrcoef()[0, 1] > 0.8


def _are_chances(scores: Tensor) -> bool:
    return bool(((scores >= -0.01) & (scores <= 1.01)).all())


def _share_in_image(output: Any, layout: Layout, size: tuple[int, int]) -> float:
    """Of the likely boxes, those that are boxes in the image. Unlikely ones may be anything."""
    boxes = _boxes(output, layout, size)
    # A dense table's boxes lie all over the image. Offsets from cells, taken for boxes, lie in one place.
    usual = boxes.mean(0)
    centres = ((usual[:, :2] + usual[:, 2:]) / 2)[(usual[:, 2:] > usual[:, :2]).all(1)]
    are_spread = len(centres) and (centres - centres.median(0).values).abs().mean() > SPREAD
    if layout.name in UNSUPPRESSED and not are_spread:
        return 0.0
    likely = boxes[_chances(output, layout).amax(2) >= LEAST_DRAWN]
    is_inside = ((likely >= -OVERHANG) & (likely <= 1 + OVERHANG)).all(1) & (likely[:, 2:] > likely[:, :2]).all(1)
    return float(is_inside.float().mean().nan_to_num(1))


def _chances(output: Any, layout: Layout) -> Tensor:
    """Each box's probabilities (N, Q, width)."""
    if "queries" in layout.name:
        logits = output["logits"].float()
        return logits.sigmoid() if layout.name == "queries" else logits.softmax(2)[..., :-1]
    if layout.name == "list":
        return _spread(_padded(output, "labels"), _padded(output, "scores").float(), layout.width)
    rows = _rows(output, layout)
    if layout.name in END_TO_END:
        return _spread(rows[..., 5].long(), rows[..., 4], layout.width)
    first = FIRST_SCORE[layout.name]
    return rows[..., 4:first].prod(2, keepdim=True) * rows[..., first : first + layout.width]


def _boxes(output: Any, layout: Layout, size: tuple[int, int]) -> Tensor:
    """Each box's corners (N, Q, 4), as fractions of the input."""
    from torchvision.ops import box_convert

    if "queries" in layout.name:
        return box_convert(output["pred_boxes"].float(), "cxcywh", "xyxy")
    boxes = _padded(output, "boxes") if layout.name == "list" else _rows(output, layout)[..., :4]
    if layout.name == "yolox":
        cells = _cells(size).to(boxes)
        boxes = torch.cat([boxes[..., :2] + cells[:, :2], boxes[..., 2:].exp()], 2) * cells[:, 2:]
    # RT-DETR's boxes are fractions, as are those of some exports of YOLO.
    if "detr" not in layout.name and (boxes > 2).any():
        boxes = boxes / boxes.new_tensor([size[1], size[0]] * 2)
    return boxes if layout.name in ("list", "yolo-end-to-end") else box_convert(boxes, "cxcywh", "xyxy")


def _rows(output: Any, layout: Layout) -> Tensor:
    table = main_tensor(output)
    assert table is not None
    return (table.mT if layout.name == "yolo-v8" else table).float()


def _cells(size: tuple[int, int]) -> Tensor:
    """The column, row and stride (Q, 3) of each cell for which YOLOX gives a box."""
    grids = [(size[0] // stride, size[1] // stride, stride) for stride in YOLOX_STRIDES]
    return torch.tensor([(x, y, stride) for tall, wide, stride in grids for y in range(tall) for x in range(wide)])


def _padded(output: Any, key: str, filling: int = 0) -> Tensor:
    """One entry of torchvision's list, as (N, Q, ...). The whole batch then waits for the device only once."""
    return pad_sequence([image[key] for image in output], batch_first=True, padding_value=filling)


def _spread(labels: Tensor, scores: Tensor, width: int) -> Tensor:
    """Probabilities (N, Q, width) for boxes that have one of the `labels` (N, Q) each. Padding may have −1."""
    if (labels >= width).any():
        raise InputError(
            f"The detector gives a box the label {int(labels.max())}, but only labels under {width} have a class. "
            "Name all of its classes in order with --classes."
        )
    return scores[..., None].clamp_min(0) * (labels[..., None] == torch.arange(width, device=labels.device))


def _is_listed(output: Any) -> bool:
    """As torchvision's detectors answer."""
    first = output[0] if isinstance(output, list | tuple) and output else None
    return isinstance(first, Mapping) and {"boxes", "labels", "scores"} <= set(first)


def _has_queries(output: Any) -> bool:
    return isinstance(output, Mapping) and {"logits", "pred_boxes"} <= set(output)
