"""What a repair is asked to do, and the steps that repairing and exporting share."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from flint_cli.config.repair import Tuning
from flint_cli.data.imageset import ImageSet
from flint_cli.engine.pool import Pool
from flint_cli.engine.repair.plan import Plan, audit_of, find_attributes, plan_from_attributes, plan_from_audit
from flint_cli.run.images import DataChoice, open_images
from flint_cli.run.run import Run
from flint_cli.support.errors import InputError

NOTHING_FOUND = "The audit found no mark or context that sways the classifier, so nothing was changed."


@dataclass(frozen=True)
class RepairOptions:
    """`attributes` are numbers or names. `settings` are for the new run's recipe, by dotted key."""

    attributes: Sequence[str | int] = ()
    auto: bool = False
    data: DataChoice = field(default_factory=DataChoice)
    validation: DataChoice | None = None
    groups: Path | None = None
    tuning: Tuning = field(default_factory=Tuning)
    settings: Mapping[str, object] = field(default_factory=dict)
    resume: bool = False


@dataclass(frozen=True)
class Request:
    """`attributes` is empty where the audit is to choose."""

    run: Run
    attributes: list[int]
    train: ImageSet
    test: ImageSet

    @classmethod
    def of(cls, run: Run, options: RepairOptions) -> "Request":
        if options.auto == bool(options.attributes):
            raise InputError("Say what to remove with either --attribute (a number or a name) or --auto.")
        attributes = find_attributes(run, options.attributes)
        if not run.model.has_maps or run.model.attributes.grid == (1, 1):
            raise InputError("A repair needs to know where attributes fire. Fit a run with interpreter.kind: maps.")
        choices = [DataChoice(options.data.data, split, options.data.skip_bad) for split in ("train", "test")]
        train, test = (labelled(open_images(run, choice, "train"), "A repair") for choice in choices)
        return cls(run, attributes, train, test)

    def plan(self, training: Pool) -> Plan:
        if self.attributes:
            return plan_from_attributes(self.run, self.attributes, training, self.test)
        found = audit_of(self.run, self.test)
        if all(finding.effect is None for finding in found.tested):
            raise InputError("The audit had too few images to measure anything. Add images, or use --attribute.")
        return plan_from_audit(found)


def labelled(images: ImageSet, purpose: str) -> ImageSet:
    if not images.samples.labelled:
        raise InputError(f"{purpose} needs each image's class, and some in {images.samples.origin} have none.")
    return images
