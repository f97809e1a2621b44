"""Where the classifier fails: groups of images, each a class with attributes present or absent."""

from dataclasses import dataclass

import torch
from torch import Tensor

from flint_cli.data.imageset import ImageSet
from flint_cli.engine.concepts import Concepts, find_concepts
from flint_cli.engine.mistakes import Mistake, confusion, find_mistakes
from flint_cli.engine.pool import Pool, open_pool, training_pool
from flint_cli.engine.shift import Shift, shifts
from flint_cli.engine.slice_search import Condition, confirmed, search
from flint_cli.engine.stored_audit import stored_audit
from flint_cli.run.images import own_split
from flint_cli.run.readout import Readout
from flint_cli.run.results import Provenance, provenance, stored_readout
from flint_cli.run.run import Run
from flint_cli.support.progress import log
from flint_cli.support.records import Record
from flint_cli.support.statistics import wilson_interval

# Of each class, this share chooses the slices, and the rest measures them.
CHOOSING_SHARE = 0.4


@dataclass(frozen=True)
class SlicesOptions:
    """`concepts` are an audit's, if one is at hand."""

    concepts: Concepts | None = None


class Slice(Record):
    """The `images` of a class that meet the `conditions`.

    `accuracy`, and the `rest_accuracy` of the class, are measured on the part that did not choose the slice, of which
    it has `measured`.
    """

    slice: int
    class_name: str
    attributes: list[int]
    images: int
    accuracy: float
    interval: list[float]
    measured: int
    rest_accuracy: float
    conditions: list[Condition]


@dataclass(frozen=True, eq=False, repr=False)
class Slices:
    """`members` has each slice's indices (n,) in `images`, and `confusion` (C, C) counts true by predicted classes.

    `shifts` is None where the training images are not known, or are these.
    """

    run: Run
    provenance: Provenance
    images: ImageSet
    labelled: int
    slices: list[Slice]
    members: list[Tensor]
    mistakes: list[Mistake]
    confusion: Tensor
    shifts: list[Shift] | None


def slices(run: Run, images: ImageSet, options: SlicesOptions) -> Slices:
    pool = open_pool(run, images, most=None)
    readout = pool.readout
    labelled = int((readout.labels >= 0).sum())
    if not labelled:
        log.warning("These images have no labels, so there are no mistakes or slices to find. A shift needs none.")
    mistakes = find_mistakes(run, pool)
    found = []
    if mistakes:
        conditions = _conditions(run, pool, options.concepts)
        found = sorted(_find(run, readout, conditions), key=lambda item: item[0].accuracy)
    training = _training_readout(run, images)
    return Slices(
        run=run,
        provenance=provenance(run, images),
        images=images,
        labelled=labelled,
        slices=[one.model_copy(update={"slice": number}) for number, (one, _) in enumerate(found, 1)],
        members=[readout.indices[rows] for _, rows in found],
        mistakes=mistakes,
        confusion=confusion(readout, len(run.classes)),
        shifts=shifts(training, readout, run.classes) if training else None,
    )


def _conditions(run: Run, pool: Pool, known: Concepts | None) -> list[list[list[int]]]:
    """The sets of attributes to slice by, in the order in which they are tried.

    Whole concepts come first, or "on land" would fall apart into bamboo and forest. The subject's come last:
    "a dog without a dog's face" is nearly just the mistakes over again.
    """
    alive = [j for j in range(run.attribute_count) if not run.scan.dead[j]]
    if not run.model.has_maps:
        return [[[j] for j in alive]]
    if known is None:
        audited = stored_audit(run)
        known = audited.concepts if audited else find_concepts(run, training_pool(run) or pool)
    groups = [concept.attributes for concept in known.concepts if concept.kind != "object"]
    subject = known.of_kind("object")
    return [groups, [[j] for j in alive if j not in subject], [[j] for j in alive if j in subject]]


def _find(run: Run, readout: Readout, tiers: list[list[list[int]]]) -> list[tuple[Slice, Tensor]]:
    """Each slice, with its rows (n,)."""
    right = readout.predicted == readout.labels
    order = torch.randperm(len(readout), generator=torch.Generator().manual_seed(0))
    classes = readout.labels[~right & (readout.labels >= 0)].unique().tolist()
    found: dict[int, list[tuple[Slice, Tensor]]] = {}
    for groups in filter(None, tiers):
        conditions, meets = Condition.all_of(groups, readout)
        for c in [c for c in classes if not found.get(c)]:
            rows = order[readout.labels[order] == c]
            choosing, measuring = rows.tensor_split([round(CHOOSING_SHARE * len(rows))])
            found[c] = []
            # A later slice must stand out among the images that the earlier ones leave.
            left = measuring
            for chosen in search(meets[choosing], right[choosing]):
                inside = meets[:, chosen].all(1)
                if confirmed(inside[left], right[left], len(classes)):
                    left = left[~inside[left]]
                    members = (inside & (readout.labels == c)).nonzero()[:, 0]
                    terms = [conditions[number] for number in chosen]
                    found[c].append(
                        (_slice(run.classes[c], terms, members, inside[measuring], right[measuring]), members)
                    )
    return [item for items in found.values() for item in items]


def _slice(name: str, conditions: list[Condition], members: Tensor, inside: Tensor, right: Tensor) -> Slice:
    hits = int(right[inside].sum())
    count = int(inside.sum())
    return Slice(
        slice=0,
        class_name=name,
        attributes=[attribute for condition in conditions for attribute in condition.attributes],
        images=len(members),
        accuracy=hits / count,
        interval=wilson_interval(hits, count),
        measured=count,
        rest_accuracy=int(right[~inside].sum()) / int((~inside).sum()),
        conditions=conditions,
    )


def _training_readout(run: Run, images: ImageSet) -> Readout | None:
    if own_split(run, images) == "train":
        return None
    if kept := stored_readout(run, run.manifest.data.fingerprints["train"]):
        return kept
    pool = training_pool(run)
    return pool.readout if pool else None
