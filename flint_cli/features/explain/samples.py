"""An attribute on an image: where it fires, its AM+PI picture, and the tiles that show those."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from flint_cli.config.recipe import Ampi
from flint_cli.data.imageset import inference_batch
from flint_cli.features.explain.maximisation import Amplified, maximise
from flint_cli.output.pictures.drawing import MUTED, Drawing, bar, captioned, row, text
from flint_cli.output.pictures.style import PictureStyle
from flint_cli.output.pictures.tiles import TILE, around_peak
from flint_cli.run.cache import Cache
from flint_cli.run.run import Run
from flint_cli.support.deadline import Deadline
from flint_cli.support.records import Record
from flint_cli.support.sharing import shared

WHERE = "The orange outline is where the attribute fires."
AMPI = "AM+PI is synthetic: it fades the image, and redraws it to show what the attribute responds to."


@dataclass(frozen=True)
class Sample:
    """An attribute's map (h, w) and value on an image. It has no pixels, as hundreds of photos would fill memory."""

    attribute_map: Tensor | None
    activation: float
    amplified: Amplified | None

    def tiles(self, pixels: Tensor, style: PictureStyle) -> list[Drawing]:
        """Of the image (C, H, W). People read real crops better than AM+PI, so one stands beside that."""
        tiles = [captioned(style.tile(pixels, self.attribute_map), f"activation {self.activation:.1f}")]
        if result := self.amplified:
            crop = style.tile(around_peak(pixels, self.attribute_map))
            tiles.append(captioned(crop, "real crop; AM+PI failed" if result.failed else "real crop"))
            if not result.failed:
                tiles.append(captioned(style.tile(result.pixels), f"AM+PI: {result.before:.1f} → {result.after:.1f}"))
        return tiles


def make_samples(run: Run, pixels: Tensor, attributes: list[int], ampi: Ampi | None) -> list[Sample]:
    """For each image of `pixels` (N, C, H, W), its attribute's sample, with AM+PI if `ampi` is given."""
    samples = []
    size = inference_batch(run.preprocessing, run.device, run.recipe.data.inference_batch)
    for start in range(0, len(attributes), size):
        batch, chosen = pixels[start : start + size].to(run.device), attributes[start : start + size]
        found = run.model.attributes_of(batch)
        redrawn = []
        if ampi:
            stored = [_examples(run, j) for j in chosen]
            references = [image[None] if own is None else own for own, image in zip(stored, batch, strict=True)]
            redrawn = maximise(run.model, batch, torch.tensor(chosen), ampi, references)
        for i, j in enumerate(chosen):
            attribute_map = None if found.maps is None else found.maps[i, :, :, j].cpu().clone()
            samples.append(Sample(attribute_map, float(found.values[i, j]), redrawn[i] if ampi else None))
    return samples


def as_input(run: Run, thumbnails: Tensor) -> Tensor:
    """Stored thumbnails (N, C, h, w) at the size and channels that `run` takes."""
    pixels = F.interpolate(thumbnails, run.preprocessing.size, mode="bilinear", antialias=True)
    if pixels.shape[1] != run.preprocessing.channels:
        pixels = pixels.mean(1, keepdim=True).expand(-1, run.preprocessing.channels, -1, -1)
    return pixels.to(run.device)


def _examples(run: Run, attribute: int) -> Tensor | None:
    """The attribute's stored examples as inputs (n, C, H, W), if it has any."""
    examples = run.examples.of(attribute) if run.examples else []
    return as_input(run, torch.stack([pixels for pixels, _ in examples])) if examples else None


def redrawn_examples(run: Run, attributes: list[int], count: int) -> dict[int, list[Tensor | None]]:
    """The AM+PI pictures (C, H, W) of each attribute's first examples, and None for each that failed."""

    def redraw(attribute: int) -> list[Tensor | None]:
        if (pixels := _examples(run, attribute)) is None:
            return []
        samples = make_samples(run, pixels[:count], [attribute] * len(pixels[:count]), run.recipe.ampi)
        return [one.amplified.pixels if one.amplified and not one.amplified.failed else None for one in samples]

    return dict(zip(attributes, shared(redraw, attributes, "Drawing attributes"), strict=True))


def cached_redrawn(run: Run, attributes: list[int], deadline: Deadline) -> dict[int, Tensor]:
    """The AM+PI picture (C, H, W) of each attribute's first example that there is time for. A failure is empty."""
    cache = Cache(run, "redrawn")
    cached = entry.tensors if (entry := cache.read(Record)) else {}
    missing = [attribute for attribute in attributes if str(attribute) not in cached]
    for group in [[attribute] for attribute in missing] if deadline.is_set else [missing]:
        if not group or deadline.left() <= 0:
            break
        for attribute, pictures in redrawn_examples(run, group, 1).items():
            # A failure is cached too, so that it is not tried again.
            pixels = next((one for one in pictures if one is not None), torch.empty(0))
            cached[str(attribute)] = (pixels * 255).round().byte()
        cache.write(tensors=cached)
    return {attribute: cached[str(attribute)] / 255 for attribute in attributes if str(attribute) in cached}


def attribute_heading(label: str, relevance: float | None) -> Drawing:
    measure = [] if relevance is None else [bar(relevance, 110), text(f"relevance {relevance:.2f}", 13, MUTED)]
    return row([text(f"Attribute {label}", 16, bold=True, width=460), *measure], 12, middle=True)


def example_strip(run: Run, attribute: int, style: PictureStyle, side: int = TILE) -> Drawing:
    """The attribute's strongest training images, if the run keeps any."""
    examples = run.examples.of(attribute) if run.examples else []
    return row([style.tile(pixels, attribute_map, side) for pixels, attribute_map in examples], 3)
