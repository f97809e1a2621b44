"""What the images are like: their common shape, any plain background, and what counts as far from them."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from flint_cli.config.data import Data
from flint_cli.config.fields import MAX_SIDE
from flint_cli.data.images import open_image
from flint_cli.data.imageset import ImageSet, fastest_batch
from flint_cli.data.samples import Samples, sample_indices
from flint_cli.support.errors import InputError, listing

BORDER_MARGIN = 0.15
BACKGROUND_IMAGES = 96
# Photos have about a tenth of their pixels as flat as this, and a plain background over PLAIN_SHARE.
FLAT_WITHIN = 0.004
PLAIN_SHARE = 0.3
# Less will do where nearly every image shows the same colour: large subjects leave little background.
SHARED_PLAIN_SHARE = 0.2
SAME_COLOUR = 0.04
# In pixels. Resampling smears an outline over more than one.
OUTLINE_WIDTH = 2


def native_shapes(samples: Samples, settings: Data) -> Counter[tuple[int, int, int]]:
    """How often each (height, width, channels) occurs in a sample of the images."""
    if not samples.are_files:
        _, height, width, channels = samples.images.shape
        return Counter([(height, width, channels)])
    shapes: Counter[tuple[int, int, int]] = Counter()
    fault = None
    for row in samples.rows[sample_indices(len(samples), 200, 0)]:
        try:
            image = open_image(samples.images[row], settings.range, extra_bands=None)
            shapes[image.height, image.width, len(image.getbands())] += 1
        except InputError as error:
            fault = error  # Reported with all the others when the set is checked.
    if fault and not shapes:
        raise fault
    return shapes


def common_size(shapes: Counter[tuple[int, int, int]]) -> tuple[int, int]:
    sizes = list(dict.fromkeys(shape[:2] for shape, _ in shapes.most_common()))
    if len(sizes) > 1 or max(sizes[0]) > MAX_SIDE or min(sizes[0]) < 4:
        raise InputError(
            f"The images measure {listing((f'{h}x{w}' for h, w in sizes), 4)}, and the model does not say "
            "what size it takes. Give the size, such as --set data.size=224."
        )
    return sizes[0]


@dataclass(frozen=True)
class Appearance:
    """The training images' mean colour, the range of brightness along their borders, and any plain background."""

    colour: list[float]
    border: list[float]
    ground: list[float] | None = None

    @property
    def fill(self) -> list[float]:
        """What hides a thing. On a plain background, any other colour would leave its shape to be seen."""
        return self.ground or self.colour

    @classmethod
    def measure(cls, images: ImageSet) -> "Appearance":
        sample = images.subset(sample_indices(len(images), 16 * fastest_batch(images.preprocessing, images.device), 0))
        parts = sample.mapped(lambda _, x: (x.mean((2, 3)).cpu(), _border(x).cpu()), "Measuring the images")
        colours, borders = (torch.cat(column) for column in zip(*parts, strict=True))
        ground = one_ground(sample.pixels(torch.from_numpy(sample_indices(len(sample), BACKGROUND_IMAGES, 0))))
        return cls(colours.mean(0).tolist(), borders.quantile(torch.tensor([0.002, 0.998])).tolist(), ground)

    def warnings(self, pixels: Tensor, inverted: bool, in_colour: list[bool]) -> list[str | None]:
        """For each image (N, C, H, W), why it is unlike the training images, or None."""
        low = self.border[0] - BORDER_MARGIN
        high = self.border[1] + BORDER_MARGIN
        found: list[str | None] = []
        for value, is_colour in zip(_border(pixels).tolist(), in_colour, strict=True):
            tone = "lighter" if value > high else "darker"
            message = f"This image is far from the training data: its background is much {tone}."
            # Inverting mends a drawing in the other ink, but makes a colour photo a negative.
            if low <= 1 - value <= high and (inverted or not is_colour):
                message += f" Try it {'without' if inverted else 'with'} --invert."
            found.append(None if low <= value <= high else message)
        return found


def _border(pixels: Tensor) -> Tensor:
    """The mean brightness (N,) along the edges of images (N, C, H, W)."""
    edges = (pixels[:, :, 0], pixels[:, :, -1], pixels[..., 0], pixels[..., -1])
    return torch.cat(edges, 2).mean((1, 2))


def is_plain(pixels: Tensor, share: float = PLAIN_SHARE) -> bool:
    """Whether over a `share` of images (N, C, H, W) is flat."""
    across = pixels.diff(dim=3)[:, :, 1:].abs().amax(1)
    down = pixels.diff(dim=2)[:, :, :, 1:].abs().amax(1)
    return bool((torch.maximum(across, down) < FLAT_WITHIN).float().mean() > share)


def one_ground(pixels: Tensor) -> list[float] | None:
    """The colour of the plain background that nearly all images (N, C, H, W) share, if they do."""
    corners = pixels[:, :, [0, 0, -1, -1], [0, -1, 0, -1]]
    colour = corners.transpose(0, 1).flatten(1).median(1).values
    has_it = is_ground(pixels, colour.tolist()).flatten(1).float().mean(1) > 0.1
    return colour.tolist() if is_plain(pixels, SHARED_PLAIN_SHARE) and has_it.float().mean() > 0.9 else None


def is_ground(pixels: Tensor, ground: list[float]) -> Tensor:
    """Where (N, H, W) images (N, C, H, W) have the colour of the background, `ground`."""
    return (pixels - pixels.new_tensor(ground).view(-1, 1, 1)).abs().amax(1) < SAME_COLOUR


def outlines(pixels: Tensor, ground: list[float]) -> Tensor:
    """Masks (N, 1, H, W) of the rim of the largest thing on the background in each of the images (N, C, H, W)."""
    from scipy import ndimage

    rims = []
    for bare in is_ground(pixels, ground).cpu().numpy():
        things, _ = ndimage.label(~bare)
        largest = np.bincount(things[~bare], minlength=1).argmax()
        rims.append((things == largest) & ndimage.binary_dilation(bare, iterations=OUTLINE_WIDTH))
    return torch.from_numpy(np.stack(rims))[:, None]
