"""A segmenter: a class's score is pooled from its surest pixels."""

from typing import Any

import torch
from torch import Tensor
from torchvision.ops import masks_to_boxes

from flint_cli.classifiers.tasks.multi_label import MultiLabel
from flint_cli.classifiers.tasks.task import Found, Layout, is_background, main_tensor
from flint_cli.support.errors import InputError

# The mean over all pixels would go by a thing's size, and the largest by a speck.
POOLED_SHARE = 0.005
FLOOR = 1e-6


class Segmentation(MultiLabel):
    name = "segmentation"
    locates = True

    def claims(self, output: Any) -> bool:
        tensor = main_tensor(output)
        return tensor is not None and tensor.ndim == 4 and min(tensor.shape[2:]) > 1

    def layout(self, output: Any, names: list[str] | None, classes: list[str]) -> Layout:
        planes = main_tensor(output)
        if planes is None or not self.claims(output):
            raise InputError("A segmenter returns scores shaped (images, classes, height, width). Check model.task.")
        width = planes.shape[1]
        if planes.min() >= 0 and planes.max() <= 1:
            return Layout("probabilities", width)
        # Classes that share a softmax need one more for the background.
        has_none = not names and width == len(classes) and not any(map(is_background, classes))
        return Layout("sigmoid" if width == 1 or has_none else "softmax", width)

    def pooled(self, output: Any, layout: Layout) -> Tensor:
        logits = _chances(output, layout).flatten(2)
        return logits.topk(max(round(POOLED_SHARE * logits.shape[2]), 1)).values.logit(FLOOR).mean(2)

    def find(self, output: Any, layout: Layout, size: tuple[int, int]) -> list[list[Found]]:
        found = []
        for chances, pooled in zip(_chances(output, layout), self.pooled(output, layout).sigmoid(), strict=True):
            masks = (chances > 0.5).cpu()
            present = [c for c in pooled.argsort(descending=True).tolist() if masks[c].any()]
            corners = masks_to_boxes(masks[present]) + torch.tensor([0, 0, 1, 1])
            boxes = (corners / torch.tensor([masks.shape[2], masks.shape[1]] * 2)).tolist()
            found.append([Found(c, float(pooled[c]), box, masks[c]) for c, box in zip(present, boxes, strict=True)])
        return found


def _chances(output: Any, layout: Layout) -> Tensor:
    """Each pixel's probabilities (N, width, h, w)."""
    planes = main_tensor(output)
    assert planes is not None
    if layout.name == "probabilities":
        return planes.float()
    return planes.float().sigmoid() if layout.name == "sigmoid" else planes.float().softmax(1)
