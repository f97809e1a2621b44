"""repair.json: what a repair did to the classifier, as measured on images that it was not tuned on."""

import json
from pathlib import Path
from typing import Literal

from pydantic import computed_field, model_validator

from flint_cli.run.format import REPAIR, read_record
from flint_cli.run.privacy import without_paths
from flint_cli.run.run import Run
from flint_cli.support.files import Json, write_text
from flint_cli.support.records import Record

# A smaller slice is named, but its accuracy is too unsure to be called the worst.
LEAST_IMAGES = 20
# A paired test tells even a rounding error from chance, so a gain must also be this share of what there was to gain.
LEAST_GAIN = 0.1

Candidate = Literal["edited", "reweighted", "projected", "original"]
Outcome = Literal["verified", "unverified", "data_must_change", "failed"]
CueRuling = Literal["proven", "cleared", "undecided"]


class Figure(Record):
    """A share of so many `images`, with its 95% interval."""

    value: float
    interval: list[float]
    images: int


class Change(Record):
    """One share before and after. `interval` is that of `change`, paired: only images that changed widen it."""

    before: Figure
    after: Figure
    change: float
    interval: list[float]

    @property
    def rose(self) -> bool:
        return self.interval[0] > 0

    @property
    def fell(self) -> bool:
        return self.interval[1] < 0

    def fell_towards(self, ideal: float) -> bool:
        """By more than chance, and by enough to matter."""
        excess = self.before.value - ideal
        return self.fell and excess > 0 and -self.change >= LEAST_GAIN * excess


class SliceChange(Change):
    """The accuracy on a group of images."""

    slice: str

    @computed_field  # type: ignore[prop-decorator]
    @property
    def too_small(self) -> bool:
        return self.before.images < LEAST_IMAGES


class SliceFigure(Figure):
    slice: str


class Shortcut(Record):
    """`name` is how people are shown it."""

    name: str
    kind: str
    attributes: list[int]


class EffectChange(Shortcut):
    """A shortcut's effect, and its `shift`, as the audit measures them. None is not measured.

    `interval` is that of the change, and `control` the same for regions that lack the shortcut. A trait has neither.
    `ruling` is the judge's on the repaired classifier.
    """

    class_name: str
    before: Figure | None = None
    after: Figure | None = None
    interval: list[float] | None = None
    control: Change | None = None
    shift: Change | None = None
    ruling: CueRuling | None = None

    @property
    def fell(self) -> bool:
        """A trait has too few images for a paired test, so it must be unproven, and under its old interval."""
        if not (self.before and self.after):
            return False
        change = self.after.value - self.before.value
        if self.interval is None:
            return self.ruling != "proven" and self.after.value < self.before.interval[0]
        found = Change(before=self.before, after=self.after, change=change, interval=self.interval)
        return found.fell_towards(0) and (self.shift is None or self.shift_fell)

    @property
    def shift_fell(self) -> bool:
        return self.shift is not None and self.shift.fell_towards(0)


class Remaining(Shortcut):
    """A finding in the repaired model. Its `attributes` are the new run's."""

    class_name: str
    effect: Figure


class ChangedImage(Record):
    """An image, at `index` in its set, that was `mended` or else broken. `before` and `after` are the answers."""

    image: str
    index: int
    class_name: str
    before: str
    after: str
    mended: bool


class Standing(Record):
    """`worst_slice` is None if no slice has enough images, and `effect`, the largest, if none was measured."""

    accuracy: Figure
    worst_slice: SliceFigure | None
    effect: Figure | None


class Judged(Record):
    """Both classifiers on labelled images of the `field`, the `validation` or `test` ones, or `swapped` test images.

    `worst_class` is the lowest recall, of whichever class. Only two classes have an `auc`.
    """

    on: Literal["field", "validation", "swapped", "test"]
    images: int
    balanced_accuracy: Change
    worst_class: Change
    auc: Change | None

    @property
    def decisive(self) -> Change:
        """The figure that a moved threshold changes least."""
        return self.auc or self.balanced_accuracy

    @property
    def improved(self) -> bool:
        return self.decisive.rose and self.decisive.change >= LEAST_GAIN * (1 - self.decisive.before.value)


class FactorChange(Record):
    """How well the score tells a factor among the test images of one class. Not at all is an `auc` of 0.5."""

    name: str
    auc: Change


class RepairRecord(Record):
    """`original` is the folder of the run that was repaired, whose attributes `removed` and `effects` name.

    `verdict` says in a sentence or two whether it `helped`. `slices` are worst first, as they were before.
    `moved` says that one of the `remaining` is new, and as strong as the old. `changed` are of the run's test images.
    `judged` leads with the images that decided. `remains` says what still gives the class away.
    The `candidate` was `chosen_on` so many validation images. `to_label` are the field's images that would help most.
    """

    helped: bool
    verdict: str
    original: str
    removed: list[Shortcut]
    before: Standing
    after: Standing
    accuracy: Change
    mended: int
    broken: int
    slices: list[SliceChange]
    effects: list[EffectChange]
    moved: bool = False
    remaining: list[Remaining]
    notes: list[str]
    changed: list[ChangedImage] = []
    outcome: Outcome = "unverified"
    candidate: Candidate | None = None
    chosen_on: int = 0
    judged: list[Judged] = []
    factors: list[FactorChange] = []
    remains: list[str] = []
    collect: str | None = None
    to_label: list[str] = []

    @model_validator(mode="before")
    @classmethod
    def _with_outcome(cls, stored: Json) -> Json:
        """Release 0.2.0 stored none."""
        return {"outcome": "unverified" if stored.get("helped") else "failed"} | stored


def read_repair(folder: Path) -> RepairRecord | None:
    """None unless the run in `folder` came from a repair."""
    return read_record(folder / REPAIR, RepairRecord) if (folder / REPAIR).exists() else None


def write_repair(run: Run, record: RepairRecord, places: list[Path]) -> None:
    """`places` are the folders, beside the run's own, that `record` may name."""
    text = json.dumps(record.to_dict(), indent=1, allow_nan=False) + "\n"
    write_text(run.path / REPAIR, without_paths(text, [run], places))
