"""A detector: a class's score is that of its best box."""

from collections.abc import Mapping
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torchvision.ops import batched_nms, box_convert

from flint_cli.classifiers.tasks.multi_label import MultiLabel
from flint_cli.classifiers.tasks.task import Found, Layout, is_background, main_tensor
from flint_cli.support.errors import InputError

# The score of a class that has no box, and how near to 1 any may come.
FLOOR = 1e-6
# YOLO's usual settings for drawing.
LEAST_DRAWN = 0.25
MOST_OVERLAP = 0.45
MOST_FOUND = 100
# Layouts that have not been through non-maximum suppression.
RAW = ("yolo-v8", "yolo-v5")
MASK_COEFFICIENTS = 32


class Detection(MultiLabel):
    name = "detection"
    locates = True

    def claims(self, output: Any) -> bool:
        tensor = main_tensor(output)
        is_table = tensor is not None and tensor.ndim == 3 and min(tensor.shape[1:]) >= 5
        return _is_listed(output) or _has_queries(output) or is_table

    def layout(self, output: Any, names: list[str] | None, classes: list[str]) -> Layout:
        count = len(names or classes)
        if _has_queries(output):
            width = output["logits"].shape[2]
            # DETR's last logit is for no object. Its successors have a sigmoid for each class instead.
            is_sigmoid = width == count or (width != count + 1 and output["logits"][..., -1].median() < 0)
            return Layout("queries", width) if is_sigmoid else Layout("softmax-queries", width - 1)
        if _is_listed(output):
            _need(count)
            starts_at_0 = any((image["labels"] == 0).any() for image in output)
            return Layout("list", count + (not names and not starts_at_0 and not is_background(classes[0])))
        table = main_tensor(output)
        if table is None or table.ndim != 3:
            raise _unknown(table, count)
        _, rows, columns = table.shape
        if columns == 6 and (table[..., 5] % 1 == 0).all() and (table[..., 2:4] >= table[..., :2]).all():
            _need(count)
            return Layout("yolo-end-to-end", count)
        for name, numbers, extra in (("yolo-v8", rows, 4), ("yolo-v5", columns, 5)):
            if numbers - extra in (count, count + MASK_COEFFICIENTS):
                return Layout(name, count)
        if not count:
            return Layout("yolo-v8", rows - 4) if rows < columns else Layout("yolo-v5", columns - 5)
        raise _unknown(table, count)

    def pooled(self, output: Any, layout: Layout) -> Tensor:
        # An image may have no box at all.
        best = [F.pad(chances, (0, 0, 0, 1)).amax(0) for _, chances in _read(output, layout)]
        return torch.stack(best).logit(FLOOR)

    def find(self, output: Any, layout: Layout, size: tuple[int, int]) -> list[list[Found]]:
        found = []
        for boxes, chances in _read(output, layout):
            best, outputs = chances.max(1)
            kept = (best >= LEAST_DRAWN).nonzero()[:, 0]
            order = best[kept].argsort(descending=True, stable=True)
            order = batched_nms(boxes[kept], best[kept], outputs[kept], MOST_OVERLAP) if layout.name in RAW else order
            # Some exports give YOLO's boxes as fractions.
            is_in_pixels = "queries" not in layout.name and len(boxes) and boxes.max() > 2
            fractions = boxes / boxes.new_tensor([size[1], size[0]] * 2) if is_in_pixels else boxes
            rows = kept[order][:MOST_FOUND].tolist()
            found.append([Found(int(outputs[row]), float(best[row]), fractions[row].tolist()) for row in rows])
        return found


def _read(output: Any, layout: Layout) -> list[tuple[Tensor, Tensor]]:
    """Each image's boxes (Q, 4) as corners, and each box's probabilities (Q, width)."""
    width = layout.width
    if layout.name == "list":
        return [(image["boxes"], _spread(image["labels"], image["scores"], width)) for image in output]
    if "queries" in layout.name:
        logits = output["logits"].float()
        chances = logits.sigmoid() if layout.name == "queries" else logits.softmax(2)[..., :-1]
        return list(zip(box_convert(output["pred_boxes"].float(), "cxcywh", "xyxy"), chances, strict=True))
    table = main_tensor(output)
    assert table is not None
    table = (table.mT if layout.name == "yolo-v8" else table).float()
    if layout.name == "yolo-end-to-end":
        return [(rows[:, :4], _spread(rows[:, 5].long(), rows[:, 4], width)) for rows in table]
    chances = table[..., 4 : 4 + width] if layout.name == "yolo-v8" else table[..., 4:5] * table[..., 5 : 5 + width]
    if chances.min() < -0.01 or chances.max() > 1.01:
        raise InputError(
            f"The model's output has YOLO's shape, but its scores run from {chances.min():.3g} to {chances.max():.3g}. "
            "Export it with its last step, which decodes the boxes and applies a sigmoid."
        )
    return list(zip(box_convert(table[..., :4], "cxcywh", "xyxy"), chances, strict=True))


def _spread(labels: Tensor, scores: Tensor, width: int) -> Tensor:
    """Probabilities (Q, width) for boxes that have one of the `labels` (Q,) each."""
    if len(labels) and labels.max() >= width:
        raise InputError(
            f"The detector gives a box the label {int(labels.max())}, but only labels under {width} have a class. "
            "Name all of its classes in order with --classes."
        )
    return scores.new_zeros(len(labels), width).scatter(1, labels[:, None], scores[:, None]).float()


def _is_listed(output: Any) -> bool:
    """As torchvision's detectors answer."""
    first = output[0] if isinstance(output, list | tuple) and output else None
    return isinstance(first, Mapping) and {"boxes", "labels", "scores"} <= set(first)


def _has_queries(output: Any) -> bool:
    return isinstance(output, Mapping) and {"logits", "pred_boxes"} <= set(output)


def _need(classes: int) -> None:
    if not classes:
        raise InputError("This detector does not say which classes it has. Name them in order with --classes.")


def _unknown(table: Tensor | None, classes: int) -> InputError:
    found = "no tensor" if table is None else f"a tensor of {list(table.shape[1:])} for each image"
    return InputError(
        f"The model returns {found}, which is no detector's output for {classes} classes that flint knows: "
        f"YOLO's [{classes + 4}, boxes], [boxes, {classes + 5}] or [boxes, 6], DETR's logits and pred_boxes, or "
        "torchvision's list. Check --classes, or wrap the model in a module that returns one of these."
    )
