"""One image as a tile: plain, or showing where an attribute fires."""

import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor

from flint_cli.interpreter.regions import REGION_ABOVE

TILE = 144
GLOW = torch.tensor([1.0, 0.45, 0.0]).view(3, 1, 1)


def tile(pixels: Tensor, side: int = TILE) -> Image.Image:
    """Pixels (C, H, W) in [0, 1], scaled so that the longer side is `side`."""
    return _picture(_scaled(pixels, side))


def map_tile(pixels: Tensor, attribute_map: Tensor | None, side: int = TILE) -> Image.Image:
    """The image, dimmed except where the map (h, w) is strong, and outlined there."""
    image = _scaled(pixels, side)
    if attribute_map is None:
        return _picture(image)
    heat = F.interpolate(attribute_map.cpu().float()[None, None], image.shape[1:], mode="bilinear")[0]
    heat = heat / heat.max().clamp_min(1e-12)
    lit = (heat / REGION_ABOVE).clamp(0, 1).square()
    image = image * (0.45 + 0.55 * lit)
    if len(pixels) == 1:
        # Dimming cannot show on a black background, so grey images are tinted as well.
        image = torch.lerp(image, GLOW, 0.4 * heat)
    inside = (heat > REGION_ABOVE).float()
    edge = F.max_pool2d(inside, 3, 1, 1) - (-F.max_pool2d(-inside, 3, 1, 1))
    return _picture(torch.lerp(image, GLOW, 0.9 * edge))


def _scaled(pixels: Tensor, side: int) -> Tensor:
    size = [max(round(length * side / max(pixels.shape[1:])), 1) for length in pixels.shape[1:]]
    return F.interpolate(pixels.cpu()[None], size, mode="bicubic", antialias=True)[0].clamp(0, 1).expand(3, -1, -1)


def _picture(image: Tensor) -> Image.Image:
    return Image.fromarray((image * 255).round().byte().permute(1, 2, 0).numpy())
