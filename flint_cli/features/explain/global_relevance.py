"""Which attributes each class relies on."""

from dataclasses import dataclass, field

import torch.nn.functional as F
from torch import Tensor

from flint_cli.data.imageset import ImageSet
from flint_cli.interpreter.relevance import contributions, local_relevance, relevant_attributes
from flint_cli.output.pictures.style import PictureStyle
from flint_cli.run.cache import Provenance, provenance
from flint_cli.run.images import own_split
from flint_cli.run.predictions import Predictions, joined, read_images
from flint_cli.run.run import Run
from flint_cli.run.scan import Scan, scan
from flint_cli.support.errors import InputError
from flint_cli.support.records import Record


@dataclass(frozen=True)
class RelevanceOptions:
    """`threshold` is the recipe's unless given."""

    threshold: float | None = None
    per_sample: bool = False
    style: PictureStyle = field(default_factory=PictureStyle)


class RelevantPair(Record):
    """`samples` counts the images that g gives the class."""

    class_name: str
    attribute: int
    relevance: float
    samples: int


@dataclass(frozen=True)
class SampleRelevance:
    """Each image's name, its answers and activations, and its local `relevance` (N, J)."""

    images: list[str]
    predictions: Predictions
    relevance: Tensor


@dataclass(frozen=True, eq=False, repr=False)
class Relevance:
    """`relevance` (C, J) is NaN for a class that g never predicts; `samples` (C,) counts its predictions."""

    run: Run
    provenance: Provenance
    threshold: float
    relevance: Tensor
    samples: Tensor
    pairs: list[RelevantPair]
    never_predicted: list[str]
    per_sample: SampleRelevance | None
    style: PictureStyle


def relevance(run: Run, images: ImageSet | None, options: RelevanceOptions) -> Relevance:
    """With no `images`, the relevance that training stored, which needs neither the data nor the model."""
    threshold = run.threshold if options.threshold is None else options.threshold
    if not 0 <= threshold <= 1:
        raise InputError(f"--threshold {threshold} is not between 0 and 1.")
    found = run.scan if images is None else scan_of(run, images, top=1)
    counts = found.samples.tolist()
    pairs = [
        RelevantPair(class_name=run.classes[c], attribute=j, relevance=float(found.relevance[c, j]), samples=counts[c])
        for c, attributes in enumerate(relevant_attributes(found.relevance, threshold))
        for j in attributes
    ]
    never_predicted = [name for name, count in zip(run.classes, counts, strict=True) if not count]
    per_sample = _per_sample(run, images) if images is not None and options.per_sample else None
    data = run.manifest.data.fingerprints["train"] if images is None else images.fingerprint
    source = provenance(run, data)
    return Relevance(
        run, source, threshold, found.relevance, found.samples, pairs, never_predicted, per_sample, options.style
    )


def scan_of(run: Run, images: ImageSet, top: int) -> Scan:
    """A scan of `images` with `top` samples per pair: the stored one if that will do."""
    if own_split(run, images) == "train" and top <= run.scan.top_images.shape[2]:
        return run.scan
    return scan(read_images(run.model, images, "Finding relevance"), run.model.head, top)


def _per_sample(run: Run, images: ImageSet) -> SampleRelevance:
    predictions = joined(read_images(run.model, images, "Reading each image"))
    head = F.pad(run.model.head.cpu(), (0, 1))  # Nothing counts towards no class.
    alpha = contributions(predictions.activations, head, predictions.interpreted)
    return SampleRelevance(
        [images.samples.name(index) for index in range(len(images))], predictions, local_relevance(alpha)
    )
