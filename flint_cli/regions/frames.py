"""A frame, or the bars of a letterbox: an even strip along the edge that ends in a straight line."""

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from flint_cli.data.appearance import is_ground

DEEPEST = 0.25
EVEN_WITHIN = 0.03
# The line is a step of at least this much, along this share of the side.
STEP = 0.06
LINE_SHARE = 0.6


def has_frame(pixels: Tensor, background: list[float] | None = None) -> Tensor:
    """Which images (N, C, H, W) have such a strip on two opposite sides, as (N,).

    The set's own `background` beside a straight subject, such as a trouser leg, is none.
    """
    top, bottom, left, right = (depth > 0 for depth in _depths(pixels))
    framed = (top & bottom) | (left & right)
    return framed & ~is_ground(pixels.cpu(), background)[:, 0, 0] if background else framed


def frame_masks(pixels: Tensor) -> Tensor:
    """Masks (N, 1, H, W) of the strips of images (N, C, H, W), with their lines."""
    top, bottom, left, right = (torch.where(depth > 0, depth + 1, 0).view(-1, 1, 1, 1) for depth in _depths(pixels))
    rows = torch.arange(pixels.shape[2])[:, None]
    columns = torch.arange(pixels.shape[3])
    return (rows < top) | (rows.flip(0) < bottom) | (columns < left) | (columns.flip(0) < right)


def control_pixels(hosts: Tensor, masks: Tensor, stand_ins: Tensor) -> Tensor:
    """What (N, C, H, W) a control pastes into `hosts` within a mark's `masks` (N, 1, H, W): as a rule, `stand_ins`.

    Another image's strips would be a frame themselves, so in a frame's place the host is mirrored outwards.
    """
    controls = stand_ins.clone()
    for control, host, mask in zip(controls, hosts.cpu().numpy(), masks[:, 0].cpu().numpy(), strict=True):
        for rows, columns in ndimage.find_objects(~mask * 1):
            if not mask[rows, columns].any():
                depths = [(rows.start, len(mask) - rows.stop), (columns.start, len(mask.T) - columns.stop)]
                control.copy_(torch.from_numpy(np.pad(host[:, rows, columns], [(0, 0), *depths], "symmetric")))
    return controls


def _depths(pixels: Tensor) -> list[Tensor]:
    """The strip's depth (N,) at the top, bottom, left and right, or 0 where there is none."""
    pixels = pixels.cpu()
    turned = pixels.transpose(2, 3)
    return [_top_strip(side) for side in (pixels, pixels.flip(2), turned, turned.flip(2))]


def _top_strip(pixels: Tensor) -> Tensor:
    rows = pixels[:, :, : max(round(DEEPEST * pixels.shape[2]), 3)]
    colour = rows[:, :, :1].median(3, keepdim=True).values
    distance = (rows - colour).abs().amax(1)
    is_even = distance.mean(2) < EVEN_WITHIN
    depth = is_even.int().cumprod(1).sum(1)
    # Resampling smears the line over a row, so look at the one after.
    beyond = distance[torch.arange(len(rows)), (depth + 1).clamp_max(rows.shape[2] - 1)]
    return depth.where((depth < rows.shape[2]) & ((beyond > STEP).float().mean(1) > LINE_SHARE), 0)
