"""Naming attributes, by hand or from an earlier run."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from flint_cli.data.imageset import ImageSet
from flint_cli.data.samples import sample_indices
from flint_cli.engine.matching import similarity
from flint_cli.run.format import NAMES
from flint_cli.run.images import DataChoice, open_images
from flint_cli.run.names import JOIN
from flint_cli.run.run import Run
from flint_cli.support.errors import InputError
from flint_cli.workflows.illustrations import as_input


def set_name(run: Run, attribute: int, text: str) -> None:
    """Name an attribute; empty text removes its name."""
    run.check_attribute(attribute)
    run.names.by_attribute.pop(attribute, None)
    if text.strip():
        run.names.add(attribute, text.strip())
    run.names.write(run.path / NAMES)


def carry_names(old: Run, new: Run, choice: DataChoice, least: float) -> dict[str, Any]:
    """Give each of `old`'s names to the attribute of `new` most like it, if they correlate by `least` or more."""
    if not old.names.by_attribute:
        raise InputError(f"{old.path} has no names to carry. Give some with: flint name N TEXT --run {old.path}")
    alike = similarity(old.model, new.model, _shared_images(old, new, choice))
    matched, gone = [], []
    for source, name in sorted(old.names.by_attribute.items()):
        score, target = float(alike[source].max()), int(alike[source].argmax())
        entry = {"name": name, "old_attribute": source, "attribute": target, "similarity": score}
        if score >= least:
            new.names.add(target, name)
            matched.append(entry)
        else:
            new.names.gone += [name, *name.split(JOIN)]
            gone.append(entry | {"attribute": None})
    new.names.write(new.path / NAMES)
    unmatched = ((alike.amax(0) < least) & ~new.scan.dead).nonzero()[:, 0].tolist()
    return {"run": str(new.path), "from": str(old.path), "matched": matched, "gone": gone, "new": unmatched}


def _shared_images(old: Run, new: Run, choice: DataChoice) -> Iterator[tuple[Tensor, Tensor]]:
    """The new run's test images, then the old run's examples: what was named may be missing from the new data."""
    images, _ = open_images(new, choice, "test")
    images = images.subset(sample_indices(len(images), 5000 if new.manifest.has_small_images else 500, 0))
    as_old = ImageSet(images.samples, old.preprocessing, new.recipe.data, old.device)
    for indices, pixels in images.batches("Matching attributes"):
        yield as_old.pixels(indices), pixels
    for attribute in old.names.by_attribute:
        if old.examples and (examples := old.examples.of(attribute)):
            pixels = torch.stack([image for image, _ in examples])
            yield as_input(old, pixels), as_input(new, pixels)
