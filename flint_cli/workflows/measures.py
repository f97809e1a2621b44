"""All the measures of a model on one set of images, with their warnings."""

from typing import Any

from flint_cli.data.imageset import ImageSet
from flint_cli.data.samples import sample_indices
from flint_cli.engine.deletion import DELETION_KEYS, deletion
from flint_cli.engine.diagnosis import metric_warnings
from flint_cli.engine.metrics import Outcomes, measure
from flint_cli.interpreter.model import Flint
from flint_cli.run.manifest import Manifest
from flint_cli.run.scan import Scan
from flint_cli.run.tree import Tree


def all_measures(
    model: Flint,
    images: ImageSet,
    manifest: Manifest,
    scan: Scan,
    tree: Tree,
    threshold: float,
    deletion_images: int | None = None,
) -> tuple[dict[str, Any], Outcomes]:
    """Deletion costs four passes of f, so it takes a sample: by default 1,000 small images or 128 large."""
    metrics, outcomes = measure(model, images, manifest.classes, scan, tree, threshold)
    if deletion_images is None:
        deletion_images = 1000 if manifest.has_small_images else 128
    sample = images.subset(sample_indices(len(images), deletion_images if model.has_maps else 0, 0))
    colour = manifest.data.appearance.colour
    metrics |= deletion(model, sample, colour, seed=0) if len(sample) else dict.fromkeys(DELETION_KEYS)
    metrics["deletion_images"] = len(sample)
    metrics["warnings"] = metric_warnings(metrics)
    return metrics, outcomes
