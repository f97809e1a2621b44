"""Whether a repair helped, in a sentence or two."""

from flint_cli.run.repair import Change, EffectChange, Remaining, SliceChange, Standing

SHARED_SHORTCUT = (
    "Accuracy can fall on test images that share the shortcut: the model no longer gets those right for the wrong "
    "reason. Judge it by the worst slice, or on images from elsewhere with flint compare --data."
)


def verdict(
    before: Standing,
    after: Standing,
    slices: list[SliceChange],
    effects: list[EffectChange],
    moved: list[Remaining],
    classes: int,
) -> tuple[bool, str]:
    """It helped if an effect fell or the worst slice rose, beyond doubt, unless the shortcut moved or a slice broke."""
    if harm := _harm(before, after, classes):
        return False, f"The repair did not help: {harm}."
    if moved:
        found = moved[0]
        return False, (
            f"The repair did not help: the shortcut has only moved. In the new run, the effect of {found.name} "
            f"on {found.class_name} is {found.effect.value:z.2f}."
        )
    gains = _gains(before, after, slices, effects)
    if not gains:
        return False, "The repair did not help: no effect fell, and the worst slice did not rise, by more than chance."
    return True, f"The repair helped: {', and '.join(gains)}."


def notes(accuracy: Change, effects: list[EffectChange], remaining: list[Remaining]) -> list[str]:
    said = [SHARED_SHORTCUT] if accuracy.change < 0 else []
    said += [
        f"The effect of {effect.name} on {effect.class_name} was not measured: too few images show it."
        for effect in effects
        if effect.after is None
    ]
    said += [
        f"The new run still has a {found.kind} finding: the effect of {found.name} "
        f"on {found.class_name} is {found.effect.value:z.2f}."
        for found in remaining
    ]
    return said


def _harm(before: Standing, after: Standing, classes: int) -> str | None:
    """Some loss is due wherever the shortcut gave right answers. Half the way to guessing is more than that."""
    old = before.worst_slice or before.accuracy
    new = after.worst_slice or after.accuracy
    if new.interval[1] >= min(old.value, (old.value + 1 / classes) / 2):
        return None
    where = f" on {after.worst_slice.slice}" if after.worst_slice else ""
    return f"accuracy{where} is now {new.value:.0%}, and none was below {old.value:.0%} before"


def _gains(before: Standing, after: Standing, slices: list[SliceChange], effects: list[EffectChange]) -> list[str]:
    gains = []
    fallen = [(effect.before.value, effect.after.value, effect) for effect in effects if effect.before and effect.after]
    if fallen := [entry for entry in fallen if entry[2].fell]:
        old, new, effect = max(fallen, key=lambda entry: entry[0])
        gains.append(f"the effect of {effect.name} on {effect.class_name} fell from {old:z.2f} to {new:z.2f}")
    elif shifted := [(effect, effect.shift) for effect in effects if effect.shift and effect.shift.fell]:
        effect, shift = max(shifted, key=lambda entry: entry[1].before.value)
        figures = f"from {shift.before.value:z.2f} to {shift.after.value:z.2f}"
        gains.append(f"the shift of {effect.name} on {effect.class_name} fell {figures}")
    if before.worst_slice and after.worst_slice and after.worst_slice.value > before.worst_slice.value:
        worst = next(change for change in slices if change.slice == before.worst_slice.slice)
        if worst.rose:
            gains.append(f"the worst slice rose from {before.worst_slice.value:.0%} to {after.worst_slice.value:.0%}")
    return gains
