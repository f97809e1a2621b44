"""A segmenter: a class's score is pooled from its surest pixels."""

from typing import Any

import torch
from torch import Tensor

from flint_cli.classifiers.grids import is_like
from flint_cli.classifiers.tasks.locating import FLOOR, Found, Layout, main_tensor

# The mean over all pixels would go by a thing's size, and the largest by a speck.
POOLED_SHARE = 0.005
# Ends the name of a layout that has the classes on its last axis.
LAST = "-last"


def claims(output: Any) -> bool:
    planes = main_tensor(output)
    return planes is not None and planes.ndim == 4 and sum(side > 1 for side in planes.shape[1:]) > 1


def layouts(output: Any, classes: int, size: tuple[int, int]) -> list[Layout]:
    planes = main_tensor(output)
    if planes is None or not claims(output):
        return []
    grids = {"": planes.shape[2:], LAST: planes.shape[1:3]}
    endings = [ending for ending, grid in grids.items() if is_like(grid, size)] or list(grids)
    are_chances = planes.min() >= 0 and planes.max() <= 1
    names = ["probabilities"] if are_chances else ["sigmoid", "softmax"]
    layouts = [Layout(name + ending, planes.shape[3 if ending else 1]) for ending in endings for name in names]
    return [layout for layout in layouts if layout.width > 1 or "softmax" not in layout.name]


def pooled(output: Any, layout: Layout) -> Tensor:
    """A logit (N, width) for each class."""
    chances = _chances(output, layout).flatten(2)
    return chances.topk(max(round(POOLED_SHARE * chances.shape[2]), 1)).values.logit(FLOOR).mean(2)


def find(output: Any, layout: Layout, size: tuple[int, int]) -> list[list[Found]]:
    from torchvision.ops import masks_to_boxes

    found = []
    every = (_chances(output, layout) > 0.5).cpu()
    for masks, chances in zip(every, pooled(output, layout).sigmoid().cpu(), strict=True):
        present = [c for c in chances.argsort(descending=True).tolist() if masks[c].any()]
        corners = masks_to_boxes(masks[present]) + torch.tensor([0, 0, 1, 1])
        boxes = (corners / torch.tensor([masks.shape[2], masks.shape[1]] * 2)).tolist()
        found.append([Found(c, float(chances[c]), box, masks[c]) for c, box in zip(present, boxes, strict=True)])
    return found


def _chances(output: Any, layout: Layout) -> Tensor:
    """Each pixel's probabilities (N, width, h, w)."""
    planes = main_tensor(output)
    assert planes is not None
    planes = planes.float().movedim(3 if layout.name.endswith(LAST) else 1, 1)
    if "probabilities" in layout.name:
        return planes
    return planes.sigmoid() if "sigmoid" in layout.name else planes.softmax(1)
