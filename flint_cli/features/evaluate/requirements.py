"""What can be required of the measures. A gate is met only on images that could have failed it."""

from dataclasses import replace

from flint_cli.experiment import FEWEST_IMAGES
from flint_cli.features.evaluate.metrics import Groups
from flint_cli.features.evaluate.trust import like_control
from flint_cli.gates import Gate, GateResult, Measure
from flint_cli.run.measures import ClassMeasures, Measures
from flint_cli.support.errors import InputError

# These count what is right, and so have an interval.
HITS = (
    *("accuracy", "interpreter_accuracy", "accuracy_when_agreeing", "accuracy_when_disagreeing", "recall", "precision"),
    *("fidelity", "fidelity_baseline", "worst_class_fidelity", "tree_fidelity"),
    *("fidelity_top2", "fidelity_top3", "fidelity_top5"),
)
CLASS_MEANS = ("balanced_accuracy", "auc", "map", "average_precision")
DELETIONS = ("deletion", "deletion_random", "deletion_centre", "deletion_energy", "deletion_none")
SHARES = (*HITS, *CLASS_MEANS, *DELETIONS, "removal_agreement", "removal_control", "overlap")
AMOUNTS = ("disagreements", "score_correlation", "conciseness", "reconstruction_error", "parts_per_class")
CLASS_COUNTS = ("labelled_images", "predicted_groups", "negatives")
# These rest on no images.
COUNTS = (*CLASS_COUNTS, "images", "groups", "deletion_images", "removal_images", "threshold")
MEASURES = [
    Measure(name, name in SHARES, takes_subject=name in (*ClassMeasures.model_fields, "recall"))
    for name in (*SHARES, *AMOUNTS, "dead_attributes", *COUNTS)
]
GROUP_MEASURES = ("worst_group_accuracy", "group_accuracy")
WITH_GROUPS = [*MEASURES, *(Measure(name, True, True) for name in GROUP_MEASURES)]


def check_measures(
    gate: Gate, measures: Measures, groups: Groups | None = None, fitted: Measures | None = None
) -> GateResult:
    """`fitted` are the measures of the run's own test images, if these are others."""
    if gate.measure in ("precision", "recall", "average_precision") and gate.subject is None:
        results = []
        for name in measures.per_class:
            one = check_measures(replace(gate, subject=name), measures, None, fitted)
            results.append(one.model_copy(update={"note": f"{one.note or 'lowest'} in {name}"}))
        return gate.worst(results)
    result = _on_group(gate, groups) if _is_of_group(gate, measures, groups) else _on_measure(gate, measures, groups)
    if result.met and gate.measure not in COUNTS and (reason := _why_untested(gate, measures, fitted or measures)):
        return result.refused(reason)
    return result


def _on_measure(gate: Gate, measures: Measures, groups: Groups | None) -> GateResult:
    if gate.subject and gate.subject not in measures.per_class:
        known = [*measures.per_class, *(groups.per_group if groups else ())]
        raise gate.unknown("class or group" if groups else "class", gate.subject, known)
    if gate.measure in CLASS_COUNTS and not gate.subject:
        raise InputError(f"--require {gate.text}: that is of one class. Write {gate.measure}[CLASS].")
    figures = measures.per_class[gate.subject] if gate.subject else measures
    value = getattr(figures, gate.measure)
    if gate.measure in COUNTS:
        return gate.result(value)
    if gate.measure in CLASS_MEANS:
        # Each class counts alike in these, so they are only as sure as the rarest class, or absence, allows.
        rows = {name: row for name, row in measures.per_class.items() if gate.subject in (None, name)}
        counts = {f"of {name}": _positives(row) for name, row in rows.items()}
        counts |= {f"known not to be {name}": row.negatives or 0 for name, row in rows.items()}
        rarest = min(counts, key=counts.__getitem__)
        return gate.result(value, f"counting the images {rarest}, which are fewest", counts[rarest])
    images, units = _images_behind(gate.measure, figures)
    if gate.measure in HITS:
        return gate.share_result(value, images, groups=units)
    return gate.result(value, images=min(images, units or images))


def _is_of_group(gate: Gate, measures: Measures, groups: Groups | None) -> bool:
    if not groups or gate.subject not in groups.per_group or gate.measure not in ("accuracy", "images"):
        return gate.measure in GROUP_MEASURES
    if gate.subject in measures.per_class:
        raise InputError(
            f"--require {gate.text}: '{gate.subject}' is both a class and a group. "
            f"Write group_accuracy[{gate.subject}] for the group, or gate the class without --groups."
        )
    return True


def _on_group(gate: Gate, groups: Groups | None) -> GateResult:
    if groups is None:
        raise InputError(f"--require {gate.text} needs --groups FILE, a table of image and group.")
    if gate.subject and gate.subject not in groups.per_group:
        raise gate.unknown("group", gate.subject, list(groups.per_group))
    if gate.measure == "images":
        return gate.result(groups.per_group[gate.subject or ""].images)
    # Every group must hold, so one with too few images cannot hide behind a larger, worse one that passes.
    names = [gate.subject] if gate.subject else list(groups.per_group)
    if gate.measure == "worst_group_accuracy" and gate.is_upper_limit and groups.worst_group:
        names = [groups.worst_group]
    rows = [(name, groups.per_group[name]) for name in names]
    return gate.worst([gate.share_result(row.accuracy, row.images, f"in {name}", row.groups) for name, row in rows])


def _images_behind(measure: str, figures: Measures | ClassMeasures) -> tuple[int, int | None]:
    """How many images, and how many groups those fall in, if they have groups."""
    if isinstance(figures, ClassMeasures):
        if measure in ("fidelity", "precision"):
            return figures.images, figures.predicted_groups
        return figures.labelled_images or 0, figures.groups
    if measure == "worst_class_fidelity":
        return _images_behind("fidelity", figures.per_class[figures.worst_class])
    if measure in DELETIONS:
        return figures.deletion_images, figures.groups
    if measure.startswith("removal"):
        return figures.removal_images, figures.groups
    if "accuracy" not in measure:
        return figures.images, figures.groups
    rows = figures.per_class.values()
    labelled = sum(row.labelled_images or 0 for row in rows)
    among = {
        "accuracy_when_agreeing": figures.images - figures.disagreements,
        "accuracy_when_disagreeing": figures.disagreements,
    }
    groups = figures.groups and min(figures.groups, sum(row.groups or 0 for row in rows))
    return min(labelled, among.get(measure, labelled)), groups


def _positives(row: ClassMeasures) -> int:
    """A class's labelled images, each group counting once."""
    return row.groups or row.labelled_images or 0


def _why_untested(gate: Gate, measures: Measures, fitted: Measures) -> str | None:
    """Why a model that tells nothing apart could meet `gate` on these images."""
    row = measures.per_class.get(gate.subject or "")
    if row and gate.measure in ("recall", "accuracy", "interpreter_accuracy") and not row.negatives:
        # The images of one class do test its recall, if the model is known to withhold that answer elsewhere.
        withholds = not _is_constant(fitted) and fitted.per_class[gate.subject or ""].auc is not None
        return None if withholds else f"no image is known not to be {gate.subject}"
    if _is_constant(measures):
        return "the classifier gives every image the same answer"
    if gate.measure == "removal_agreement":
        return like_control(measures)
    if row and gate.measure == "precision" and (row.negatives or 0) < gate.needs:
        return f"{row.negatives or 0} images are known not to be {gate.subject}, and it needs {gate.needs}"
    if not row and "accuracy" in gate.measure and _has_one_class(gate, measures):
        return "the images are all, or nearly all, of one class"
    return None


def _is_constant(measures: Measures) -> bool:
    """Where an image can have several classes, the likeliest may be the same for all while the others vary."""
    rows = measures.per_class.values()
    varies = any(0 < row.images < (row.labelled_images or 0) + (row.negatives or 0) for row in rows)
    return measures.fidelity_baseline == 1 and not varies


def _has_one_class(gate: Gate, measures: Measures) -> bool:
    """Whether so few images differ from the commonest labels that always giving those would do."""
    rows = measures.per_class.values()
    # Each such image counts twice: as a positive of its own class, and as a negative of the commonest.
    others = sum(min(_positives(row), row.negatives or 0) for row in rows) / 2
    return not others or (others < FEWEST_IMAGES and gate.holds(1 - others / sum(map(_positives, rows))))
