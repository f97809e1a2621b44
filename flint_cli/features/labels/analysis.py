"""Ranking the labels of both splits by how likely each is to be wrong, by itself or as part of a check."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import torch

from flint_cli.data.copies import copy_sets, units
from flint_cli.data.image_table import read_image_table
from flint_cli.data.imageset import ImageSet
from flint_cli.data.labels import meaning
from flint_cli.data.samples import UNLABELLED, sample_indices
from flint_cli.data.sketches import sketch
from flint_cli.embeddings.vectors import Embedder, embedder_for
from flint_cli.features.labels.output import PIXELS, LabelCheck, LabelledSplit
from flint_cli.features.labels.scoring import FOLDS, described, plain_vectors, score_labels
from flint_cli.gates import Gate
from flint_cli.run.images import DataChoice, own_split, training_images
from flint_cli.run.remembered import Suspect, Suspects, remember_suspects, remembered_suspects
from flint_cli.run.run import Run
from flint_cli.support.errors import InputError, suggestion
from flint_cli.verdict import Analysis, Context, Fact, PageSection, Result

LISTED_FROM = 0.05
PROBABLE_FROM = 0.5
# The head must be this far on the way from chance to no mistake.
LEAST_SKILL = 0.6


Splits = dict[str, LabelledSplit]
# Of each split, where there is no helper model.
MOST_BY_PIXELS = 2500


def check_labels(run: Run, parts: Splits, embedders: list[Embedder], table: Path | None = None) -> LabelCheck:
    parts = _reviewed(parts, table, run.classes) if table else parts
    known = {split: replace(one, indices=one.indices[one.labels[one.indices] >= 0]) for split, one in parts.items()}
    found = _ranked(run, {split: part for split, part in known.items() if len(part.indices)}, embedders)
    return LabelCheck(run, known, found, table)


def _ranked(run: Run, parts: Splits, embedders: list[Embedder]) -> Suspects:
    rows = [(split, index) for split, part in parts.items() for index in part.indices.tolist()]
    found = partial(Suspects, images=len(rows), features=" + ".join(one.model for one in embedders) or PIXELS)
    if not rows:
        return found(unmeasured="no image has a label")
    subsets = [part.images.subset(part.indices.numpy()) for part in parts.values()]
    sketches = np.concatenate([sketch(images.samples, images.settings) for images in subsets])
    copies = copy_sets(sketches, np.concatenate([images.digests for images in subsets]))
    together = torch.from_numpy(units(copies, np.concatenate([images.samples.group_names for images in subsets])))
    labels = torch.cat([part.labels[part.indices] for part in parts.values()])
    # Every fold must leave the head some images of each class.
    judged = [c for c in labels.unique().tolist() if len(together[labels == c].unique()) >= FOLDS]
    found = partial(found, unjudged=[run.classes[c] for c in labels.unique().tolist() if c not in judged])
    if len(judged) < 2:
        return found(unmeasured=f"it needs two classes with {FOLDS} independent images each")
    kept = torch.isin(labels, torch.tensor(judged)).nonzero()[:, 0]
    chosen = [(part.images, part.indices) for part in parts.values()]
    vectors, backgrounds = described(embedders, chosen) if embedders else (plain_vectors(sketches), None)
    numbers = labels[kept].unique(return_inverse=True)[1]
    scores = score_labels(vectors[kept], numbers, together[kept], None if backgrounds is None else backgrounds[kept])
    found = partial(found, images=len(kept), accuracy=scores.accuracy)
    if scores.accuracy < LEAST_SKILL + (1 - LEAST_SKILL) / len(judged):
        return found(unmeasured=f"a head that never saw a label gets only {scores.accuracy:.0%} right")
    suspects = []
    for row in ((scores.wrong >= LISTED_FROM) & (scores.suggested != numbers)).nonzero()[:, 0].tolist():
        split, index = rows[kept[row]]
        suspect = Suspect(
            image=parts[split].images.samples.name(index),
            split=split,
            index=index,
            label=run.classes[labels[kept[row]]],
            suggested=run.classes[judged[scores.suggested[row]]],
            score=float(scores.wrong[row]),
            # Pixels cannot tell a wrong label from a rare appearance.
            probable=bool(embedders) and float(scores.wrong[row]) >= PROBABLE_FROM,
        )
        suspects += [] if parts[split].reviewed[index] else [suspect]
    return found(suspects=sorted(suspects, key=lambda suspect: -suspect.score))


def _reviewed(parts: Splits, table: Path, classes: list[str]) -> Splits:
    """The `parts` with the labels that the `table` gives some of their images."""
    columns = read_image_table(table, [part.images.samples for part in parts.values()], 1)
    texts = next((values for heading, values in columns.items() if meaning(heading) == "label"), None)
    if texts is None:
        raise InputError(f"--labels {table} has no filled column 'label'. Write each image's right class there.")
    known = {meaning(name): c for c, name in enumerate(classes)} | {name: c for c, name in enumerate(classes)}
    numbers = {text: known.get(text, known.get(meaning(text))) for text in set(texts) - {""}}
    if unknown := sorted(text for text, number in numbers.items() if number is None):
        raise InputError(f"--labels {table}: the run has no class '{unknown[0]}'. {suggestion(unknown[0], classes)}")
    sizes = [len(part.labels) for part in parts.values()]
    given = torch.tensor([numbers.get(text, UNLABELLED) for text in texts]).split(sizes)
    return {
        split: replace(part, labels=own.where(own >= 0, part.labels), reviewed=own >= 0)
        for (split, part), own in zip(parts.items(), given, strict=True)
    }


def analyse(context: Context, gates: list[Gate]) -> Result | None:
    """It judges the images that cost the check no further pass of a helper model."""
    run = context.run
    if context.images is None or not run.task.has_one_answer:
        return None
    split = own_split(run, context.images) or "data"
    splits = {"train": training_images(run, DataChoice()), split: context.images}
    audit = context.results["audit"].detail
    described = set(audit.traits.images) if audit else set()
    embedder = embedder_for(run, download=False)
    embedders = [embedder] if embedder and described else []
    parts = {name: _part(images, embedders, described) for name, images in splits.items() if images}
    fuller = remembered_suspects(run, "labels") if set(parts) == {"train", "test"} else None
    checked = LabelCheck(run, parts, fuller) if fuller else check_labels(run, parts, embedders)
    if checked.is_of_own_images:
        remember_suspects(run, checked.found, "check")
    card = checked.verdict()
    suspects = checked.found.suspects
    fact = Fact("Are the labels right?", card.title, " ".join([*card.lines, "See flint labels."]), card.tone)
    section = PageSection("Labels", "Labels that may be wrong", lambda pictures: [card, *checked.cards(pictures)])
    return Result(
        facts=[fact] if any(suspect.probable for suspect in suspects) else [],
        keys={"suspects": None if checked.found.unmeasured else checked.rows(), "labels_judged": checked.found.images},
        section=section if suspects else None,
        write=(lambda folder: checked.write_tables(folder / "labels")) if suspects else None,
        detail=checked,
    )


def _part(images: ImageSet, embedders: list[Embedder], described: set[str]) -> LabelledSplit:
    if not embedders:
        return LabelledSplit.of(images, torch.from_numpy(sample_indices(len(images), MOST_BY_PIXELS, 0)))
    indices = [index for index in range(len(images)) if images.samples.name(index) in described]
    return LabelledSplit.of(images, torch.tensor(indices, dtype=torch.long))


ANALYSIS = Analysis("labels", analyse, order=25)
