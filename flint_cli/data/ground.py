"""Sets whose subjects stand on a plain ground, such as scans, drawings and product photos."""

import torch
from torch import Tensor

# Photos have about a tenth of their pixels as flat as this, and a plain ground over PLAIN_SHARE.
FLAT_WITHIN = 0.004
PLAIN_SHARE = 0.3
SAME_COLOUR = 0.04


def is_plain(pixels: Tensor) -> bool:
    """Whether images (N, C, H, W) are largely flat."""
    across = pixels.diff(dim=3)[:, :, 1:].abs().amax(1)
    down = pixels.diff(dim=2)[:, :, :, 1:].abs().amax(1)
    return bool((torch.maximum(across, down) < FLAT_WITHIN).float().mean() > PLAIN_SHARE)


def one_ground(pixels: Tensor) -> list[float] | None:
    """The colour of the plain ground that nearly all images (N, C, H, W) share, if they do."""
    corners = pixels[:, :, [0, 0, -1, -1], [0, -1, 0, -1]]
    colour = corners.transpose(0, 1).flatten(1).median(1).values
    is_ground = (pixels - colour.view(-1, 1, 1)).abs().amax(1) < SAME_COLOUR
    has_it = is_ground.flatten(1).float().mean(1) > 0.1
    return colour.tolist() if is_plain(pixels) and has_it.float().mean() > 0.9 else None
