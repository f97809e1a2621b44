"""Whether a repair helped, in a sentence or two."""

from pathlib import Path

from flint_cli.features.repair.remains import TO_LABEL
from flint_cli.run.repair import Judged, Outcome, Remaining, RepairRecord, Standing
from flint_cli.support.errors import listing

SHARED_SHORTCUT = (
    "Accuracy can fall on test images that share the shortcut: the model no longer gets those right for the wrong "
    "reason. Judge it on swapped images, or better on labelled images from the field."
)
NO_CHOICE = (
    "There were no images that the original was not trained on to choose among candidates, so one was tuned and kept. "
    "Give some as --validation."
)
PLACES = {"field": "in the field", "swapped": "on swapped test images"}
TO_VERIFY = "To verify it, label a few dozen images from the field, and give them as --field."


def verdict(record: RepairRecord, moved: list[Remaining], classes: int) -> tuple[Outcome, str]:
    """From all of a `record` but its outcome. `moved` are the new run's findings that are as strong as the old."""
    field = _telling_field(record)
    gains = _gains(record, field)
    left = f"{'; '.join(record.remains)}. Collect {record.collect}." if record.remains else ""
    if not (record.removed or field or record.candidate == "original"):
        return (
            "unverified",
            f"The added images were tuned on, but nothing here shows if that helped. {TO_VERIFY}",
        )
    if failure := _failure(record, moved, field, gains, classes):
        must_change = f" The data must change: {left}" if left else ""
        return "failed", f"The repair did not help: {failure}.{must_change}"
    helped = ", and ".join(gains)
    if left:
        removed = listing(one.name for one in record.removed) or "the added images"
        return "data_must_change", (
            f"The repair is no cure, and the data must change. It worked on {removed}: {helped}. "
            f"But the class is still given away: {left}"
        )
    if field:
        return "verified", f"The repair helped, and the field agrees: {helped}."
    return "unverified", f"The repair helped on these images, but is unverified in the field: {helped}. {TO_VERIFY}"


def has_helped(record: RepairRecord, outcome: Outcome) -> bool:
    return outcome != "failed" and bool(_gains(record, _telling_field(record)))


def label_these(images: list[str], folder: Path) -> str:
    return (
        f"Label the {len(images)} field images in {folder / TO_LABEL}, and repair again with --tune-on and that file."
    )


def _telling_field(record: RepairRecord) -> Judged | None:
    """The field's labelled images, if either classifier fares otherwise there than in testing."""
    judged = {one.on: one for one in record.judged}
    if (field := judged.get("field")) is None:
        return None
    is_broken = "test" in judged and field.decisive.before.interval[1] < judged["test"].decisive.before.value
    return field if is_broken or field.improved or field.decisive.fell else None


def _failure(
    record: RepairRecord, moved: list[Remaining], field: Judged | None, gains: list[str], classes: int
) -> str | None:
    if record.candidate == "original":
        return "every tuning did worse on the validation images, so the weights are the original ones"
    if field and not field.improved:
        if field.decisive.rose:
            return f"{_moved(field)}, which is too little"
        chance = ", which may be chance" if field.decisive.change > 0 else ""
        return f"{_moved(field)}{chance}"
    # Labelled images from the field outrank the test images, which share the shortcut.
    if not field and (harm := _harm(record.before, record.after, classes)):
        return harm
    if moved and not field:
        found = moved[0]
        figure = f"the effect of {found.name} on {found.class_name} is {found.effect.value:z.2f}"
        return f"the shortcut has only moved. In the new run, {figure}"
    return None if gains else "no effect fell and no accuracy rose, by more than chance and by enough to matter"


def _moved(judged: Judged) -> str:
    balanced = judged.balanced_accuracy
    words = f"balanced accuracy went from {balanced.before.value:.0%} to {balanced.after.value:.0%}"
    if judged.auc:
        words += f" and the AUC from {judged.auc.before.value:.2f} to {judged.auc.after.value:.2f}"
    return f"{PLACES[judged.on]}, {words}"


def notes(record: RepairRecord, folder: Path) -> list[str]:
    said = [SHARED_SHORTCUT] if record.accuracy.change < 0 else []
    said += [] if record.chosen_on else [NO_CHOICE]
    for effect in record.effects:
        if effect.ruling in (None, "undecided"):
            state = "is neither proven nor cleared" if effect.ruling else "was not measured: too few images show it"
            said.append(f"The new effect of {effect.name} on {effect.class_name} {state}.")
    said += [
        f"The new run still has a shortcut: {found.class_name} relies on {found.name}." for found in record.remaining
    ]
    return said + ([label_these(record.to_label, folder)] if record.to_label else [])


def _harm(before: Standing, after: Standing, classes: int) -> str | None:
    """Some loss is due wherever the shortcut gave right answers. Half the way to guessing is more than that."""
    old = before.worst_slice or before.accuracy
    new = after.worst_slice or after.accuracy
    if new.interval[1] >= min(old.value, (old.value + 1 / classes) / 2):
        return None
    where = f" on {after.worst_slice.slice}" if after.worst_slice else ""
    return f"accuracy{where} is now {new.value:.0%}, and none was below {old.value:.0%} before"


def _gains(record: RepairRecord, field: Judged | None) -> list[str]:
    """Only what a moved threshold could not have done."""
    swapped = next((one for one in record.judged if one.on == "swapped"), None)
    gains = [_moved(one) for one in [field or swapped] if one and one.improved]
    fallen = [one for one in record.effects if one.fell]
    if figures := [(one.before.value, one.after.value, one) for one in fallen if one.before and one.after]:
        old, new, effect = max(figures, key=lambda entry: entry[0])
        gains.append(f"the effect of {effect.name} on {effect.class_name} fell from {old:z.2f} to {new:z.2f}")
    elif shifted := [(effect, effect.shift) for effect in record.effects if effect.shift and effect.shift_fell]:
        effect, shift = max(shifted, key=lambda entry: entry[1].before.value)
        words = f"from {shift.before.value:z.2f} to {shift.after.value:z.2f}"
        gains.append(f"the shift of {effect.name} on {effect.class_name} fell {words}")
    elif weakened := [one for one in record.factors if one.auc.fell_towards(0.5)]:
        factor = max(weakened, key=lambda one: one.auc.before.value)
        words = f"from an AUC of {factor.auc.before.value:.2f} to {factor.auc.after.value:.2f}"
        gains.append(f"the score's correlation with {factor.name} fell {words}")
    return gains
