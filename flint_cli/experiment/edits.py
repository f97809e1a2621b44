"""Edits to images, each with its control: the same change but for the thing that is tested."""

import io
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import torch
from PIL import Image
from torch import Tensor
from torchvision.transforms.functional import gaussian_blur, pil_to_tensor, to_pil_image

from flint_cli.support.records import Record

FilterName = Literal["tint", "blur", "contrast", "compression"]
FEWEST_DONORS = 5


class ImageFilter(Record):
    """A `blur` has a deviation of that share of the side. A tint or contrast is colours times `matrix`, plus `offset`.

    Compression is JPEG of that `quality`, in a file `scale` times the size of the classifier's input.
    """

    name: FilterName
    blur: float = 0
    matrix: list[list[float]] = []
    offset: list[float] = []
    quality: int = 100
    scale: float = 1

    @property
    def steps(self) -> int:
        """How many times the filter's own change lies between it and its control."""
        return 1 if self.name == "compression" else 2

    def apply(self, pixels: Tensor) -> Tensor:
        """`pixels` (N, C, H, W), changed."""
        if self.name == "blur":
            return blurred(pixels, self.blur * max(pixels.shape[2:]))
        if self.name == "compression":
            return torch.stack([self._compressed(image) for image in pixels.cpu()]).to(pixels)
        colours = pixels.permute(0, 2, 3, 1) @ pixels.new_tensor(self.matrix) + pixels.new_tensor(self.offset)
        return colours.permute(0, 3, 1, 2).clamp(0, 1)

    def control(self, pixels: Tensor) -> Tensor:
        """`pixels` (N, C, H, W) changed as much the other way. The opposite of JPEG's blocks would be blocks too."""
        if self.name == "compression":
            return self.model_copy(update={"quality": 100}).apply(pixels)
        return (2 * pixels - self.apply(pixels)).clamp(0, 1)

    def _compressed(self, pixels: Tensor) -> Tensor:
        image = to_pil_image(pixels)
        stored = image.resize((round(image.width * self.scale), round(image.height * self.scale)))
        return pil_to_tensor(compressed(stored, self.quality).resize(image.size)) / 255


def compressed(image: Image.Image, quality: int) -> Image.Image:
    buffer = io.BytesIO()
    image.save(buffer, "JPEG", quality=quality)
    return Image.open(buffer)


def blurred(pixels: Tensor, deviation: float) -> Tensor:
    """A Gaussian blur of (N, C, H, W), with its standard deviation in pixels."""
    reach = min(int(3 * deviation) + 1, min(pixels.shape[2:]) - 1)
    across = gaussian_blur(pixels, [2 * reach + 1, 1], [deviation, deviation])
    return gaussian_blur(across, [1, 2 * reach + 1], [deviation, deviation])


@dataclass(frozen=True)
class TrialImages:
    """Images (n, C, H, W) of some trials. The `host` is `edited` with the `mask` (n, 1, H, W) of the `donor`.

    Only the trials that are `counted` (n,) are valid, if that is given. A picture shows any `outline` for the mask.
    """

    donor: Tensor
    mask: Tensor
    host: Tensor
    edited: Tensor
    control: Tensor
    counted: Tensor | None = None
    outline: Tensor | None = None


@dataclass(frozen=True)
class Design:
    """Trial n puts a cue into the row `hosts[n]`. `images` makes some trials (n,).

    Any `donors` (m,) take turns, of so many `repeats` each. A cue that comes from no image of the pool has none.
    A control that is the opposite change lies two `steps` from the edit, so only half of a score's gain is the edit's.
    """

    hosts: Tensor
    images: Callable[[Tensor], TrialImages]
    donors: Tensor | None = None
    repeats: int = 1
    steps: int = 1

    def __len__(self) -> int:
        return len(self.hosts) if self.donors is None or len(self.donors) >= FEWEST_DONORS else 0


def in_turn(trials: Tensor, *series: Tensor) -> list[Tensor]:
    """What each of the `series` (m, ...) gives to some `trials` (n,). One that runs out starts again."""
    return [items[trials % len(items)] for items in series]


def pasted(host: Tensor, donor: Tensor, mask: Tensor, stand_in: Tensor, its_mask: Tensor | None = None) -> TrialImages:
    """`donor` (n, C, H, W) is pasted within `mask` (n, 1, H, W), and for the control `stand_in` within `its_mask`."""
    mask = mask.to(host.device)
    its_mask = mask if its_mask is None else its_mask.to(host.device)
    return TrialImages(donor, mask, host, torch.where(mask, donor, host), torch.where(its_mask, stand_in, host))


def filtered(host: Tensor, donor: Tensor, change: ImageFilter) -> TrialImages:
    """The whole `host` (n, C, H, W) is changed. The `donor` only shows an image that is like that."""
    everywhere = torch.ones_like(host[:, :1], dtype=torch.bool)
    return TrialImages(donor, everywhere, host, change.apply(host), change.control(host))
