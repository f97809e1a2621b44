"""On a plain background, the subject is what is not background."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from flint_cli.data.appearance import SAME_COLOUR
from flint_cli.regions.masks import border, inside_band, main_parts

# Pixels along the edge typically lie within this of one colour. In photos they lie about 0.25 from it.
MOST_NOISE = 0.05
# A picture with bars beside it is no subject on a background. It fills its own box, and most of the width or height.
FILLED = 0.9


@dataclass(frozen=True)
class PlainBackground:
    """Pixels within `tolerance` of the `colour` (C,) are background."""

    colour: Tensor
    tolerance: float

    def things(self, pixels: Tensor) -> Tensor:
        """Where (N, 1, H, W) images (N, C, H, W) are not background."""
        return (pixels.cpu() - self.colour.view(-1, 1, 1)).abs().amax(1, keepdim=True) > self.tolerance

    def subject(self, pixels: Tensor) -> Tensor:
        """The main things (N, 1, H, W), with a pixel's margin for their smeared outlines.

        An image that does not show the background has background of its own, so its outer band is tested.
        """
        things = self.things(pixels)
        masks = F.max_pool2d(main_parts(things).float(), 3, 1, 1) > 0
        middle = inside_band((pixels.shape[2], pixels.shape[3]))
        return torch.where(_shows_background(things[:, 0]).view(-1, 1, 1, 1), masks, middle)


def plain_background(pixels: Tensor) -> PlainBackground | None:
    """The background that nearly all images (N, C, H, W) show along their edges, if they do."""
    edges = border(pixels.cpu()).transpose(1, 2)
    colour = edges.flatten(0, 1).median(0).values
    noise = float((edges - colour).abs().amax(2).median())
    background = PlainBackground(colour, SAME_COLOUR + 2 * noise)
    things = background.things(pixels)[:, 0]
    has_subject = things.flatten(1).any(1)
    is_plain = noise < MOST_NOISE and (_shows_background(things) & has_subject).float().mean() > 0.9
    return background if is_plain and _is_picture(things).float().mean() < 0.5 else None


def _shows_background(things: Tensor) -> Tensor:
    """Which images (N,) have background along a third of their edge, given their `things` (N, H, W)."""
    return border(things).float().mean(1) < 2 / 3


def _is_picture(things: Tensor) -> Tensor:
    """Which `things` (N, H, W) are a letterboxed or framed picture, as (N,)."""
    height = things.any(2).float().mean(1)
    width = things.any(1).float().mean(1)
    filled = things.float().mean((1, 2)) / (height * width).clamp_min(1e-6)
    return (filled > FILLED) & (torch.maximum(height, width) > 0.75)
