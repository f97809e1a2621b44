"""How to read a detector or a segmenter: as its maker says, as its output's shape allows, or as the labels prove."""

from contextlib import suppress
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np
import torch
from torch import Tensor

from flint_cli.classifiers.predictor import Predictor
from flint_cli.classifiers.scores import Scores, stated_outputs
from flint_cli.classifiers.source import Classifier
from flint_cli.classifiers.tasks import LOCATING
from flint_cli.classifiers.tasks.locating import is_background, main_tensor
from flint_cli.config.model import Model
from flint_cli.data.imageset import ImageSet, to_float
from flint_cli.features.fit.accuracy import p_better
from flint_cli.support.errors import InputError

BEATEN_P = 0.01
MOST_IMAGES = 192
# Readings that give the same answers on so many images are one reading.
ALIKE_IMAGES = 48


def possible_scores(
    output: Any, settings: Model, classifier: Classifier, classes: list[str], size: tuple[int, int]
) -> list[Scores]:
    """Each reading of the `output`, for images of this `size`, that has one output for each of the run's `classes`."""
    task = settings.task or ""
    own = classifier.outputs or len(classifier.classes or ())
    layouts = LOCATING[task].layouts(output, own or len(classes), size)
    layouts = layouts or (LOCATING[task].layouts(output, 0, size) if settings.class_map and not own else [])
    stated = settings.layout or classifier.layout
    has_background = any(map(is_background, classifier.classes or classes))
    found = []
    for layout in [one for one in layouts if stated in (None, one.name) and own in (0, one.width)]:
        plain = Scores(task=task, layout=layout)
        is_spare = layout.width == len(classes) + 1 and not has_background and not settings.class_map
        if "sigmoid" in layout.name and (is_spare or has_background) and layout.width > 1 and not stated:
            continue  # Only classes that share a softmax need a plane for the background.
        if is_spare and classes:
            starts = (1, 0) if task == "segmentation" else (1,)
            found += [replace(plain, outputs=list(range(start, start + len(classes)))) for start in starts]
        elif settings.class_map or len(classes) in (0, layout.width):
            found.append(replace(plain, outputs=stated_outputs(settings, layout.width)))
    if not found:
        tensor = main_tensor(output)
        given = "a list" if tensor is None else f"a tensor of {list(tensor.shape[1:])}"
        raise InputError(
            f"The model returns {given} for each image, which is no {stated or task} output for "
            f"{own or len(classes) or 'unnamed'} classes with its scores and boxes decoded. Name all of its classes in "
            "order with --classes, export it with its last step, or wrap it to give a layout that model.layout lists."
        )
    return found


@torch.no_grad()
def proven_scores(rivals: list[Scores], predictor: Predictor, images: ImageSet) -> Scores:
    """The reading that gives clearly more right answers on the `images` than each rival that answers otherwise."""
    said: dict[int, list[Tensor]] = {number: [] for number in range(len(rivals))}
    ticks: list[Tensor] = []
    drawn = islice(images.readable(np.random.RandomState(0).permutation(len(images)).tolist()), MOST_IMAGES)
    while len(said) > 1 and (batch := dict(islice(drawn, predictor.batch_limit))):
        pixels = to_float(torch.from_numpy(np.stack(list(batch.values()))).to(images.device))
        output = predictor.run(pixels)
        ticks.append(images.targets[list(batch)].cpu())
        for number in said:
            with suppress(InputError):  # A label is beyond its classes.
                said[number].append(rivals[number].logits(output, len(batch)).cpu() > 0)
        said = _unbeaten({n: parts for n, parts in said.items() if len(parts) == len(ticks)} or said, torch.cat(ticks))
        if sum(map(len, ticks)) >= ALIKE_IMAGES and _are_alike(said):
            break
    if len(said) > 1 and not _are_alike(said):
        ways = " or ".join(_setting(rivals[number], rivals) for number in said)
        raise InputError(
            f"The model's output can be read in {len(said)} ways that give other answers, and no labels of these "
            f"images prove one. Pass {ways}. A name in --classes such as `background` marks a plane for nothing."
        )
    return rivals[min(said)]


def _unbeaten(said: dict[int, list[Tensor]], ticks: Tensor) -> dict[int, list[Tensor]]:
    if not (ticks >= 0).any():
        return said
    right = {number: (torch.cat(parts) == ticks).sum(1) for number, parts in said.items()}
    return {n: said[n] for n in said if all(p_better(other, right[n]) >= BEATEN_P for other in right.values())}


def _are_alike(said: dict[int, list[Tensor]]) -> bool:
    first, *others = map(torch.cat, said.values())
    return all(torch.equal(first, other) for other in others)


def _setting(scores: Scores, rivals: list[Scores]) -> str:
    assert scores.layout
    spare = f" with its classes from output {scores.outputs[0]}" if scores.outputs and scores.outputs[0] < 2 else ""
    differs = any(other.outputs != scores.outputs for other in rivals)
    return f"--set model.layout={scores.layout.name}" + (f"{spare} (model.class_map)" if differs and spare else "")
