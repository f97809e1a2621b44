"""What lies behind an answer: proven shortcuts, the answer without a region, and the training images most like it."""

from functools import cached_property

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from flint_cli.data.copies import copies_of
from flint_cli.data.imageset import ImageSet
from flint_cli.data.samples import Samples
from flint_cli.interpreter.local import Interpretation
from flint_cli.interpreter.regions import resize_grid
from flint_cli.interpreter.relevance import local_relevance
from flint_cli.interpreter.removal import take_out
from flint_cli.run.format import read_record
from flint_cli.run.images import DataChoice, KnownLabels, training_images
from flint_cli.run.predictions import Predictions
from flint_cli.run.remembered import stored_suspects
from flint_cli.run.run import Run
from flint_cli.run.scored import predictions_of, stored_predictions
from flint_cli.support.devices import average_pool
from flint_cli.support.progress import log
from flint_cli.support.records import Record

NEIGHBOURS = 5
# So many are the nearest of any class. The rest are of the answer's class, as only those can have taught it.
OF_ANY_CLASS = 2
# The stored activations choose this many training images of each sort, and only those are read.
SHORTLIST = 20
# Where the run has no stored activations that still hold.
MOST_READ = 2000
MOST_COARSE_CHANGE = 0.025


class WithoutRegion(Record, arbitrary_types_allowed=True):
    """f on the `pixels` (C, H, W) without an attribute's region: its answer, and the explained one's `probability`."""

    pixels: Tensor = Field(exclude=True)
    predicted: str
    probability: float


class Neighbour(Record, arbitrary_types_allowed=True):
    """A training image (C, H, W). If `flint labels` doubts its label it is a `suspect`, and another is `suggested`."""

    pixels: Tensor = Field(exclude=True)
    image: str
    label: str | None
    suspect: bool
    suggested: str | None
    near_copy: bool
    attribute_map: Tensor | None = Field(exclude=True)


class Trace(Record):
    """An attribute that has no map has no region to do `without`."""

    attribute: int
    without: WithoutRegion | None
    neighbours: list[Neighbour]


class KnownShortcut(Record):
    """A cue that sways the classifier towards a class, in `words`, and the `attributes` that fire on it."""

    class_name: str
    attributes: list[int]
    kind: str
    words: str | None = None
    proven: bool = False
    decision: str | None = None


class _AuditFile(Record):
    """The audit's JSON is read, as its code is slow to import."""

    findings: list[KnownShortcut] = []
    provenance: dict[str, str | None] = {}


class Tracer:
    """It opens the training images once, and does without neighbours if they are gone."""

    def __init__(self, run: Run):
        self.run = run
        self.labels = KnownLabels(run)
        path = run.path / "audit" / "audit.json"
        audit = read_record(path, _AuditFile) if path.exists() else _AuditFile()
        proven = [one for one in audit.findings if one.proven and one.decision != "accepted"]
        faults = [one for one in proven if one.kind in ("mark", "context", "trait") or one.decision == "rejected"]
        self.faults = faults if faults and audit.provenance.get("weights") == run.weights_digest else []

    def shortcuts(self, found: Interpretation) -> list[KnownShortcut]:
        """Those of f's class that nobody has accepted, and that have an attribute which is relevant to it here."""
        run = self.run
        own = [one for one in self.faults if one.class_name == run.classes[found.predicted]]
        relevance = local_relevance(found.values[None] * run.model.head[:, found.predicted].cpu())[0]
        return [one for one in own if (relevance[one.attributes] > run.threshold).any()]

    @torch.no_grad()
    def trace(self, pixels: Tensor, found: Interpretation, attribute: int) -> Trace:
        """Of an image (C, H, W)."""
        without = self._without(pixels, found, attribute)
        return Trace(attribute=attribute, without=without, neighbours=self._neighbours(pixels, found, attribute))

    def _without(self, pixels: Tensor, found: Interpretation, attribute: int) -> WithoutRegion | None:
        if found.maps is None:
            return None
        run = self.run
        edited = take_out(pixels[None], found.maps[attribute, None].to(run.device), run.manifest.data.appearance.fill)
        logits = run.model.predictor.logits(edited)
        answer = run.answers[int(run.task.foremost(logits))]
        probability = float(run.task.chances(logits)[0, found.predicted])
        return WithoutRegion(pixels=edited[0], predicted=answer, probability=probability)

    def _neighbours(self, pixels: Tensor, found: Interpretation, attribute: int) -> list[Neighbour]:
        if self._training is None:
            return []
        images, stored = self._training
        is_teacher = stored.members(len(self.run.classes))[:, found.predicted]
        ranked = _ranked(found.values, stored.activations, attribute)
        rows = torch.cat([ranked[:SHORTLIST], ranked[is_teacher[ranked]][:SHORTLIST]]).unique()
        if not len(rows):
            return []
        both = torch.cat([pixels[None], images.pixels(stored.indices[rows])])
        distances, maps = _distances(self.run, both, attribute)
        order = distances[1:].argsort(stable=True)
        is_wanted = is_teacher[rows[order]] | (torch.arange(len(order)) < OF_ANY_CLASS)
        copies = _are_copies(pixels, both[1:], images)
        neighbours = []
        for place in order[is_wanted][:NEIGHBOURS].tolist():
            index = int(stored.indices[rows[place]])
            classes = images.targets[index, None] if images.targets.ndim == 1 else (images.targets[index] > 0).nonzero()
            neighbour = Neighbour(
                pixels=both[1 + place].clone(),
                image=images.samples.name(index),
                label=", ".join(self.run.classes[c] for c in classes.flatten().tolist() if c >= 0) or None,
                suspect=index in self._suspects,
                suggested=self._suspects.get(index),
                near_copy=bool(copies[place]),
                attribute_map=maps[1 + place] if found.maps is not None else None,
            )
            neighbours.append(neighbour)
        return neighbours

    @cached_property
    def _training(self) -> tuple[ImageSet, Predictions] | None:
        images = training_images(self.run, DataChoice())
        if images is None:
            log.info("The training images have moved or changed, so none are shown as most like an image.")
            return None
        return images, stored_predictions(self.run, images.fingerprint) or predictions_of(self.run, images, MOST_READ)

    @cached_property
    def _suspects(self) -> dict[int, str | None]:
        suspects = stored_suspects(self.run)
        return {one.index: one.suggested for one in suspects if one.split == "train" and one.probable}


def _ranked(values: Tensor, training: Tensor, attribute: int) -> Tensor:
    """The rows of the `training` activations (N, J) that have the attribute, nearest to `values` (J,) first."""
    gaps = (training.clamp_min(0).sqrt() - values.clamp_min(0).sqrt()).square()
    rows = (gaps.sum(1) + gaps[:, attribute]).argsort(stable=True)
    return rows[training[rows, attribute] > 0]


def _distances(run: Run, pixels: Tensor, attribute: int) -> tuple[Tensor, Tensor]:
    """How far (N,) each image's features are from the first's where the attribute fires, and its maps (N, h, w)."""
    taps = run.model.predictor.tapped(pixels)
    found = run.model.attributes(taps)
    maps = torch.ones_like(pixels[:, 0, :1, :1]) if found.maps is None else found.maps[..., attribute]
    total = torch.zeros(len(pixels))
    for tap in taps:
        weights = resize_grid(maps[..., None], (tap.shape[1], tap.shape[2]))
        weights = weights / weights.abs().sum((1, 2), keepdim=True).clamp_min(1e-12)
        features = (weights * tap).sum((1, 2)).cpu()
        gaps = (features - features[0]).square().sum(1)
        total += gaps / gaps.mean().clamp_min(1e-30)
    return total, maps.cpu()


def _are_copies(image: Tensor, others: Tensor, images: ImageSet) -> np.ndarray:
    """Which of the `others` (N, C, H, W) are the `image` (C, H, W), as the model sees them."""
    # The full test needs scipy, whose import would take longer than the rest of an explanation.
    coarse, *flips = (average_pool(x.cpu(), (8, 8)) for x in (image[None], others, others.flip(3)))
    if min(float((flip - coarse).abs().mean((1, 2, 3)).min()) for flip in flips) > MOST_COARSE_CHANGE:
        return np.zeros(len(others), bool)

    def samples(pixels: Tensor) -> Samples:
        values = (255 * pixels).round().byte().permute(0, 2, 3, 1).cpu().numpy()
        return Samples.of_pixels(values, np.zeros(len(pixels)), [], "")

    return copies_of(samples(image[None]), samples(others), images.settings)
