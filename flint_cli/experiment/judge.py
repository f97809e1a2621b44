"""The one judge: any cue's measurement is proven, cleared or undecided, by one table of limits."""

from dataclasses import dataclass
from typing import Literal

from flint_cli.experiment.statistics import Estimate
from flint_cli.support.records import Record

Ruling = Literal["proven", "cleared", "undecided"]
# How `flint probe` and `flint drift` give a ruling.
RELIED_ON = {"proven": True, "cleared": False, "undecided": None}

# A control that alone turns more of the answers than this has spoilt the images, and its experiment shows nothing.
MOST_DAMAGE = 0.5
# With the subject hidden, a classifier that keeps this share of the gap between classes has another way to tell them.
MOST_HIDDEN_SHIFT = 0.5
# No cue is cleared with an effect this large, so a clear classifier meets the requirement that flint suggests.
MOST_CLEARED = 0.15
# A trait is tested if its share in a class leads that in the others by this much.
LEAST_CORRELATION = 0.3


class Measurement(Record):
    """With the cue, a share of `images` is `turned` into a class, and without it the share `control`.

    `effect` is the lead in answers, `rise` in the class's probability, and `shift` in its score, as a share of the gap
    between classes. `is_significant` and `is_shifted` say that the effect, or the shift, is above 0 beyond chance.
    An edit replaces a share `area` of an image, and its control alone turns the share `damage`.
    Taking the cue from images of the class loses it the share `lost`, which `is_lost` beyond chance or not.
    With the subject painted out, the share `hidden_shift` of the gap is left.
    """

    images: int
    turned: float
    control: float
    effect: Estimate
    rise: Estimate | None = None
    shift: Estimate | None = None
    is_significant: bool = False
    is_shifted: bool = False
    area: float | None = None
    damage: float = 0
    lost: Estimate | None = None
    is_lost: bool = False
    hidden_shift: float | None = None

    @property
    def worst_effect(self) -> Estimate:
        """Answers that go with the cue count, whether it was put in or taken out."""
        return self.lost if self.lost and self.lost.value > self.effect.value else self.effect


@dataclass(frozen=True)
class Limits:
    """A cue is proven from an `effect` or a `shift`, and cleared once its upper bounds are under the `clear_` ones."""

    title: str
    effect: float
    clear_effect: float
    shift: float | None
    clear_shift: float | None
    measure: str = "effect"


# A classifier has no call to heed a small thing that was added to an image.
PASTED = Limits("A mark, or any pasted region", 0.05, 0.1, 0.1, 0.2)
# A filter changes the subject too, which moves any classifier's score a little.
FILTER = Limits("A filter of the whole image", 0.05, 0.1, 0.2, 0.25)
# Classifiers of everyday photos all lean a little on the background.
BACKGROUND = Limits("The background, or another object", 0.15, 0.15, 0.2, 0.25)
# An unusual image of a class scores lower for it even in a sound classifier, so only answers count.
# Counter-examples are too scarce to bound an effect as tightly as an edit does.
TRAIT = Limits("A trait, by its counter-examples", 0.3, 0.35, None, None)
# A correlation has no control to be set against. Its measure is how well the score tells the factor, 0.5 by chance.
FACTOR = Limits("A factor, by the score within each class", 0.6, 0.65, None, None, "AUC")
LIMITS = (PASTED, FILTER, BACKGROUND, TRAIT, FACTOR)


def judge(found: Measurement, limits: Limits) -> Ruling:
    if is_spoilt(found):
        return "undecided"
    turns = found.is_significant and found.effect.value >= limits.effect
    loses = found.is_lost and found.lost is not None and found.lost.value >= limits.effect
    if turns or loses or shifts(found, limits):
        return "proven"
    is_bounded = found.effect.high < limits.clear_effect and found.worst_effect.value < MOST_CLEARED
    # A reference that a trait misleads too is no excuse for failing on its counter-examples wholesale.
    is_bounded &= found.turned - found.control < limits.clear_effect
    if limits.clear_shift is not None:
        is_bounded &= found.shift is not None and found.shift.high < limits.clear_shift
    return "cleared" if is_bounded and not needs_no_subject(found) else "undecided"


def judge_factor(auc: Estimate) -> Ruling:
    """By the chance that an image with the factor outscores one of its class without it."""
    if auc.value >= FACTOR.effect and auc.low > 0.5:
        return "proven"
    return "cleared" if auc.high < FACTOR.clear_effect else "undecided"


def is_settled(found: Measurement, limits: Limits) -> bool:
    """Whether more trials would leave the ruling as it is."""
    ruling = judge(found, limits)
    if ruling != "proven":
        return ruling == "cleared" or found.shift is None or is_spoilt(found)
    surely_shifts = found.shift is not None and limits.shift is not None and found.shift.low >= limits.shift
    return found.effect.low >= limits.effect or surely_shifts


def shifts(found: Measurement, limits: Limits) -> bool:
    """A confident classifier may turn no answer here, and yet move far enough to fail on harder images."""
    if found.shift is None or limits.shift is None:
        return False
    return found.is_shifted and found.shift.value >= limits.shift


def is_spoilt(found: Measurement) -> bool:
    return found.damage > MOST_DAMAGE


def needs_no_subject(found: Measurement) -> bool:
    return (found.hidden_shift or 0) > MOST_HIDDEN_SHIFT
