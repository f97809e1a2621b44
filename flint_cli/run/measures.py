"""The measures of an interpreter, as metrics.json and `flint evaluate` give them. See docs/reference.md."""

from statistics import fmean

from pydantic import computed_field

from flint_cli.support.records import Record

# Under this, the interpreter too often does not speak for the classifier.
LOW_FIDELITY = 0.9


class ClassMeasures(Record):
    """Fidelity is over the `images` that f gives the class, and accuracy (recall) over the `labelled_images`.

    Where images belong together, as a patient's or near copies do, the labelled ones fall in so many `groups`, and
    the others in `predicted_groups`. `negatives` counts the images, or their groups, known not to be of the class.
    """

    images: int
    fidelity: float | None
    accuracy: float | None
    interpreter_accuracy: float | None
    labelled_images: int | None
    precision: float | None = None
    auc: float | None = None
    average_precision: float | None = None
    groups: int | None = None
    predicted_groups: int | None = None
    negatives: int | None = None

    @computed_field  # type: ignore[prop-decorator]
    @property
    def recall(self) -> float | None:
        return self.accuracy


class Agreement(Record):
    """What follows from the labels and the answers alone. A measure over no images is None."""

    images: int
    accuracy: float | None
    interpreter_accuracy: float | None
    fidelity: float
    fidelity_interval: list[float]
    fidelity_baseline: float
    worst_class: str
    worst_class_fidelity: float
    tree_fidelity: float
    disagreements: int
    accuracy_when_agreeing: float | None
    accuracy_when_disagreeing: float | None
    per_class: dict[str, ClassMeasures]
    groups: int | None = None

    @computed_field  # type: ignore[prop-decorator]
    @property
    def balanced_accuracy(self) -> float | None:
        """The mean recall. It follows from `per_class`, so that runs of every release have it."""
        recalls = [row.accuracy for row in self.per_class.values() if row.accuracy is not None]
        return fmean(recalls) if recalls else None


class Measures(Agreement):
    auc: float | None = None
    map: float | None = None
    score_correlation: float | None = None
    fidelity_top2: float
    fidelity_top3: float
    fidelity_top5: float
    conciseness: float
    conciseness_curve: dict[str, float]
    reconstruction_error: float
    parts_per_class: int | float
    overlap: float | None
    dead_attributes: int
    threshold: float
    deletion: float | None = None
    deletion_random: float | None = None
    deletion_centre: float | None = None
    deletion_energy: float | None = None
    deletion_none: float | None = None
    deletion_images: int = 0
    removal_agreement: float | None = None
    removal_interval: list[float] | None = None
    removal_control: float | None = None
    removal_images: int = 0
    warnings: list[str] = []


class TrainingMeasures(Measures):
    """`classifier_warnings` are those raised before fitting; `warnings` holds them too."""

    classifier_warnings: list[str]
    training_seconds: float
