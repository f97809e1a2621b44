"""Changes to the whole image, the subject included."""

import io
from typing import Literal

import torch
from PIL import Image
from torch import Tensor
from torchvision.transforms.functional import gaussian_blur, pil_to_tensor, to_pil_image

from flint_cli.support.records import Record

FilterName = Literal["tint", "blur", "contrast", "compression"]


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
