"""Marks that lie on the whole image, the subject included: a tint, or blur."""

from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor

from flint_cli.support.records import Record

# Blurs to choose from, as shares of the image's side.
BLURS = (0.003, 0.005, 0.007, 0.01, 0.014, 0.02, 0.03)
COLOUR_SIDE = 48
HUES = 12
FURTHEST_COLOURS = 6


class Look(Record):
    """A `blur` whose deviation is that share of the side, or a `tint`: colours times `matrix`, plus `offset`."""

    name: Literal["tint", "blur"]
    blur: float = 0
    matrix: list[list[float]] = []
    offset: list[float] = []

    def apply(self, pixels: Tensor) -> Tensor:
        """`pixels` (N, C, H, W) with the look."""
        if self.name == "blur":
            return blurred(pixels, self.blur * max(pixels.shape[2:]))
        colours = pixels.permute(0, 2, 3, 1) @ pixels.new_tensor(self.matrix) + pixels.new_tensor(self.offset)
        return colours.permute(0, 3, 1, 2).clamp(0, 1)

    def opposite(self, pixels: Tensor) -> Tensor:
        """`pixels` (N, C, H, W) changed as much the other way: the control for a look."""
        return (2 * pixels - self.apply(pixels)).clamp(0, 1)


def oddness(pixels: Tensor) -> Tensor:
    """How far (N, 2 + HUES) each image (N, C, H, W) is blurred, is colourless, and is tinted in each of some hues.

    A blue sky leaves the subject its own colours. A tint moves even those that lie furthest from it.
    """
    colours = _colours(pixels).expand(-1, -1, 3)
    angles = torch.arange(HUES) * 2 * torch.pi / HUES
    hues = (angles - torch.arange(3)[:, None] * 2 * torch.pi / 3).cos()
    casts = (colours @ hues).topk(FURTHEST_COLOURS, 1, largest=False).values[:, -1]
    return torch.cat([-sharpness(pixels)[:, None], casts.amin(1, keepdim=True), casts], 1)


def fit_look(name: str, plain: Tensor, marked: Tensor) -> Look:
    """The look of that name which best turns images like `plain` into images like `marked`, both (N, C, H, W)."""
    if name == "tint":
        return _fit_tint(_colours(plain).flatten(0, 1).double(), _colours(marked).flatten(0, 1).double())
    wanted = sharpness(marked).median()
    looks = [Look(name="blur", blur=blur) for blur in BLURS]
    return min(looks, key=lambda look: float((sharpness(look.apply(plain[:16])).median() - wanted).abs()))


def sharpness(pixels: Tensor) -> Tensor:
    """The finest detail over the next coarser (N,), at the sharpest edges of each image (N, C, H, W).

    A photo with a soft background still has a sharp subject.
    """
    grey = pixels.mean(1, keepdim=True)
    soft = blurred(grey, 1)
    layers = (grey - soft, soft - blurred(soft, 2))
    count = max(grey[0].numel() // 100, 4)
    fine, coarse = (layer.abs().flatten(1).topk(count).values.mean(1) for layer in layers)
    return (fine / coarse.clamp_min(1e-6)).cpu()


def blurred(pixels: Tensor, deviation: float) -> Tensor:
    """A Gaussian blur of (N, C, H, W), with its standard deviation in pixels."""
    reach = int(3 * deviation) + 1
    kernel = (-torch.arange(-reach, reach + 1).square() / (2 * deviation**2)).softmax(0).to(pixels)
    planes = F.pad(pixels.flatten(0, 1)[:, None], [reach] * 4, mode="replicate")
    planes = F.conv2d(F.conv2d(planes, kernel.view(1, 1, 1, -1)), kernel.view(1, 1, -1, 1))
    return planes.reshape(pixels.shape)


def _colours(pixels: Tensor) -> Tensor:
    """A grid of each image's colours, as (N, n, C)."""
    return F.interpolate(pixels, (COLOUR_SIDE, COLOUR_SIDE)).flatten(2).transpose(1, 2).cpu()


def _fit_tint(plain: Tensor, marked: Tensor) -> Look:
    """The least affine change that gives colours `plain` (n, C) the mean and covariance of `marked` (m, C)."""
    root = _power(_covariance(plain), 0.5)
    inverse = _power(_covariance(plain), -0.5)
    matrix = inverse @ _power(root @ _covariance(marked) @ root, 0.5) @ inverse
    offset = marked.mean(0) - plain.mean(0) @ matrix
    return Look(name="tint", matrix=matrix.tolist(), offset=offset.tolist())


def _covariance(colours: Tensor) -> Tensor:
    return torch.atleast_2d(colours.T.cov()) + 1e-6 * torch.eye(colours.shape[1])


def _power(matrix: Tensor, exponent: float) -> Tensor:
    values, vectors = torch.linalg.eigh(matrix)
    return vectors * values.clamp_min(1e-18) ** exponent @ vectors.T
