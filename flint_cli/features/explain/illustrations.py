"""Images paired with attributes: where each fires, and its AM+PI."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from flint_cli.config.recipe import Ampi
from flint_cli.data.imageset import inference_batch
from flint_cli.features.explain.maximisation import maximise
from flint_cli.run.run import Run
from flint_cli.support.sharing import shared


@dataclass(frozen=True)
class Amplified:
    """An AM+PI picture (C, H, W), with the attribute's value at its start and at its end."""

    pixels: Tensor
    before: float
    after: float
    failed: bool


@dataclass(frozen=True)
class Sample:
    """An image (C, H, W), an attribute's map (h, w) and value on it, and maybe its AM+PI picture."""

    pixels: Tensor
    attribute_map: Tensor | None
    activation: float | None = None
    amplified: Amplified | None = None


def make_samples(run: Run, pixels: Tensor, attributes: list[int], ampi: Ampi | None) -> list[Sample]:
    """For each image of `pixels` (N, C, H, W), its attribute's map and value, and AM+PI if `ampi` is given."""
    samples = []
    size = inference_batch(run.preprocessing, run.device, run.recipe.data.inference_batch)
    for start in range(0, len(attributes), size):
        batch = pixels[start : start + size].to(run.device)
        chosen = attributes[start : start + size]
        with torch.no_grad():
            found = run.model.attributes_of(batch)
        result = None
        if ampi:
            references = [_references(run, j, image) for j, image in zip(chosen, batch, strict=True)]
            result = maximise(run.model, batch, torch.tensor(chosen), ampi, references)
        for i, j in enumerate(chosen):
            amplified = None
            if result:
                failed = bool(result.failed[i])
                amplified = Amplified(result.pixels[i], float(result.before[i]), float(result.after[i]), failed)
            attribute_map = None if found.maps is None else found.maps[i, :, :, j].cpu().clone()
            samples.append(Sample(batch[i].cpu(), attribute_map, float(found.values[i, j]), amplified))
    return samples


def _references(run: Run, attribute: int, image: Tensor) -> Tensor:
    """Real images (n, C, H, W) that show the attribute: its stored examples, or else the `image` (C, H, W) itself."""
    examples = run.examples.of(attribute) if run.examples else []
    return as_input(run, torch.stack([pixels for pixels, _ in examples])) if examples else image[None]


def as_input(run: Run, thumbnails: Tensor) -> Tensor:
    """Stored thumbnails (N, C, h, w) at the size and channels that `run` takes."""
    pixels = F.interpolate(thumbnails, run.preprocessing.size, mode="bilinear", antialias=True)
    if pixels.shape[1] != run.preprocessing.channels:
        pixels = pixels.mean(1, keepdim=True).expand(-1, run.preprocessing.channels, -1, -1)
    return pixels.to(run.device)


def example_samples(run: Run, attributes: list[int], amplified: int) -> dict[int, list[Sample]]:
    """Each attribute's stored examples, the first `amplified` of them with AM+PI. Needs no data."""
    found = shared(lambda attribute: _examples(run, attribute, amplified), attributes, "Drawing attributes")
    return dict(zip(attributes, found, strict=True))


def _examples(run: Run, attribute: int, amplified: int) -> list[Sample]:
    examples = run.examples.of(attribute) if run.examples else []
    if not examples:
        return []
    pixels = torch.stack([image for image, _ in examples])
    count = min(amplified, len(examples))
    made = make_samples(run, as_input(run, pixels[:count]), [attribute] * count, run.recipe.ampi)
    results = [sample.amplified for sample in made] + [None] * (len(examples) - count)
    return [Sample(image, cells, amplified=result) for (image, cells), result in zip(examples, results, strict=True)]
