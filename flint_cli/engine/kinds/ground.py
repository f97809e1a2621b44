"""Sets whose subjects stand on a plain ground, such as scans, drawings and product photos."""

import torch
from torch import Tensor

from flint_cli.interpreter.regions import enlarge

# Photos have about a tenth of their pixels as flat as this, and a plain ground over PLAIN_SHARE.
FLAT_WITHIN = 0.004
PLAIN_SHARE = 0.3
SAME_COLOUR = 0.04


def is_plain(pixels: Tensor) -> bool:
    """Whether images (N, C, H, W) are largely flat."""
    across = pixels.diff(dim=3)[:, :, 1:].abs().amax(1)
    down = pixels.diff(dim=2)[:, :, :, 1:].abs().amax(1)
    return bool((torch.maximum(across, down) < FLAT_WITHIN).float().mean() > PLAIN_SHARE)


def shared_ground(pixels: Tensor) -> Tensor | None:
    """The colour (C, 1, 1) of the ground of images (N, C, H, W), if nearly all have the same one."""
    corners = pixels[:, :, [0, 0, -1, -1], [0, -1, 0, -1]]
    colour = corners.transpose(0, 1).flatten(1).median(1).values.view(-1, 1, 1)
    has_it = _is_colour(pixels, colour).flatten(1).float().mean(1) > 0.1
    return colour if is_plain(pixels) and has_it.float().mean() > 0.9 else None


def is_empty(pixels: Tensor, cells: Tensor, ground: Tensor) -> bool:
    """Whether `cells` (N, h, w) lie mostly on that `ground` of images (N, C, H, W). It shows only an outline."""
    weights = enlarge(cells, pixels.shape[2:]).to(pixels.device)
    return bool((weights * _is_colour(pixels, ground)).sum() > 0.4 * weights.sum())


def _is_colour(pixels: Tensor, colour: Tensor) -> Tensor:
    return (pixels - colour).abs().amax(1, keepdim=True) < SAME_COLOUR
