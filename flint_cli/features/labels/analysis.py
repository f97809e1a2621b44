"""Wrong labels, as part of a check. It judges the images that cost it no further pass of a helper model."""

import torch

from flint_cli.data.imageset import ImageSet
from flint_cli.data.samples import sample_indices
from flint_cli.embeddings.vectors import Embedder, embedder_for
from flint_cli.features.labels.finding import check_labels
from flint_cli.features.labels.output import LabelCheck, LabelledSplit
from flint_cli.gates import Gate
from flint_cli.run.images import DataChoice, own_split, training_images
from flint_cli.run.remembered import remember_suspects, remembered_suspects
from flint_cli.verdict import Analysis, Context, Fact, PageSection, Result

# Of each split, where there is no helper model.
MOST_BY_PIXELS = 2500


def analyse(context: Context, gates: list[Gate]) -> Result | None:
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
