"""What a repair is asked to do, and the steps that repairing and exporting share."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from flint_cli.config.repair import Tuning
from flint_cli.data.imageset import ImageSet, leaks
from flint_cli.features.audit import AuditRequest, current_audit
from flint_cli.features.drift import open_field
from flint_cli.features.repair.grouping import Known
from flint_cli.features.repair.plan import Plan, cues_of_attributes, find_attributes, make_plan
from flint_cli.run.images import DataChoice, are_trained_on, open_images
from flint_cli.run.remembered import remembered_review
from flint_cli.run.run import Run
from flint_cli.run.scored import ScoredImages, score_images
from flint_cli.support.errors import InputError

FEWEST_READ = 2000


@dataclass(frozen=True)
class RepairOptions:
    """`attributes` are numbers or names. `settings` are for the new run's recipe, by dotted key."""

    attributes: Sequence[str | int] = ()
    auto: bool = False
    data: DataChoice = field(default_factory=DataChoice)
    validation: DataChoice | None = None
    groups: Path | None = None
    factors: Path | None = None
    field_images: DataChoice | None = None
    labels: Path | None = None
    added: DataChoice | None = None
    tuning: Tuning = field(default_factory=Tuning)
    settings: Mapping[str, object] = field(default_factory=dict)
    resume: bool = False
    subject: str | None = None
    review: Path | None = None
    force: bool = False


@dataclass(frozen=True)
class Request:
    """`attributes` is empty where the audit is to choose."""

    run: Run
    attributes: list[int]
    train: ImageSet
    test: ImageSet
    options: RepairOptions

    @classmethod
    def of(cls, run: Run, options: RepairOptions) -> "Request":
        if options.auto == bool(options.attributes) and (options.auto or not options.factors):
            raise InputError("Say what to remove with either --attribute (a number or a name) or --auto, or --factors.")
        if options.labels and not options.field_images:
            raise InputError("--labels gives the classes of the images in --field. Add that, or drop it.")
        run.require_one_answer("A repair")
        if not run.is_repairable:
            raise InputError("A repair needs gradients, which ONNX lacks. Repair the original model, and export that.")
        attributes = find_attributes(run, options.attributes)
        if not run.model.has_maps or run.model.attributes.grid == (1, 1):
            raise InputError("A repair needs to know where attributes fire. Fit a run with interpreter.kind: maps.")
        choices = [DataChoice(options.data.data, split, options.data.skip_bad) for split in ("train", "test")]
        train, test = (labelled(open_images(run, choice, "train"), "A repair") for choice in choices)
        # What was accepted must stay, whether or not the file is named again.
        return cls(run, attributes, train, test, replace(options, review=options.review or remembered_review(run)))

    def training(self) -> ScoredImages:
        """All of a small set, and of a large one the sample that the run has read already."""
        return score_images(self.run, self.train, max(self.run.manifest.data.fitted or 0, FEWEST_READ))

    def plan(self, training: ScoredImages, known: Known, field: ImageSet | None = None) -> Plan:
        options = self.options
        request = AuditRequest(subject=options.subject, review=options.review, kept=False, field_images=field)
        found = current_audit(self.run, self.test, request)
        proven = [finding.cue for finding in found.shortcuts]
        chosen = proven if options.auto else cues_of_attributes(found, self.attributes, training)
        plan = make_plan(found, chosen, list(known.factors), adds_images=bool(options.added))
        if not plan.is_empty:
            return plan
        if not found.has_measured:
            raise InputError("The audit had too few images to measure anything. Add images, or use --attribute.")
        if blind := next((doubt for doubt in found.doubts if doubt.cause == "subject"), None):
            raise InputError(f"The audit proved no shortcut, but {blind.problem}. {blind.step}")
        return plan


@dataclass(frozen=True)
class OtherImages:
    """Images from the `field`, labelled ones to choose by, and labelled ones `added` to the training images."""

    field: ImageSet | None
    validation: ImageSet | None
    added: ImageSet | None

    @classmethod
    def of(cls, request: Request) -> "OtherImages":
        run, options = request.run, request.options
        field = open_field(run, options.field_images, options.labels) if options.field_images else None
        validation = added = None
        if options.added:
            added = open_field(run, options.added, None)
            added = _without(added, added.samples.labels < 0)
            if added is None:
                raise InputError("--tune-on has no labelled image. Fill in the column 'label', or use class folders.")
            if np.isin(added.digests, request.test.digests).any():
                raise InputError("--tune-on names test images, on which the repair is checked. Give others.")
        if options.validation:
            validation = labelled(open_images(run, options.validation, "test"), "--validation")
            if np.isin(validation.digests, request.test.digests).mean() > 0.5:
                raise InputError("--validation names the test images, on which the repair is checked. Give others.")
            validation = _apart(_without(validation, are_trained_on(run, validation)), added)
            if validation is None:
                raise InputError("--validation has only images that the classifier is trained on. Give others.")
        # Images that made or chose the weights cannot also verify them.
        return cls(_apart(_apart(field, validation), added), validation, added)


def _apart(images: ImageSet | None, others: ImageSet | None) -> ImageSet | None:
    """`images` less the copies of `others`, and those of the same groups."""
    return _without(images, np.logical_or(*leaks(others, images))) if images and others else images


def _without(images: ImageSet, dropped: np.ndarray | None) -> ImageSet | None:
    if dropped is None or not dropped.any():
        return images
    return None if dropped.all() else images.subset(np.flatnonzero(~dropped))


def labelled(images: ImageSet, purpose: str) -> ImageSet:
    if not images.samples.labelled:
        raise InputError(f"{purpose} needs each image's class, and some in {images.samples.origin} have none.")
    return images
