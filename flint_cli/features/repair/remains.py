"""What still gives the class away after a repair, and which images would mend it."""

from dataclasses import dataclass
from pathlib import Path

from flint_cli.cues.traits import Trait
from flint_cli.experiment import Estimate
from flint_cli.experiment.judge import judge_factor
from flint_cli.features.audit import Audit
from flint_cli.features.repair.plan import Plan
from flint_cli.output.plain_words import quoted, rounded
from flint_cli.run.predictions import Predictions
from flint_cli.run.repair import EffectChange, FactorChange, Judged
from flint_cli.run.run import Run
from flint_cli.run.scored import ScoredImages
from flint_cli.support.files import write_csv
from flint_cli.verdict import Finding

# Of each kind that is lacking. It is a first batch, after which a repair tells whether more are needed.
WANTED = 30
TO_LABEL = "to-label.csv"
FEWEST_IN_FIELD = 50
# In balanced accuracy, below the test images'.
STILL_POOR = 0.1
# In a class's share of the answers, above the test images'.
LOPSIDED = 0.35


@dataclass(frozen=True)
class Remainder:
    """What is left, and the images that would mend it."""

    what: str
    collect: str


def in_audit(audited: Audit, shortcuts: list[Finding], plan: Plan) -> list[Remainder]:
    """The new run's `shortcuts`, and after a change to the whole image, traits that no image tells from the class.

    If each class has a source of its own, then whatever else differs between the sources is a shortcut too.
    """
    run = audited.run
    remains = [Remainder(one.title(run) + _size(one), _lacking(run, one)) for one in shortcuts]
    if plan.kinds & {"context", "trait"}:
        unknown = [one for one in audited.undecided if one.found is None and one.decision is None]
        words = "next to no image tells {} from the class {}"
        remains += [
            Remainder(words.format(one.cue.words(run), quoted(one.class_name)), _lacking(run, one)) for one in unknown
        ]
    return remains


def in_effects(effects: list[EffectChange], shortcuts: list[Finding]) -> list[Remainder]:
    """Cues that the judge still calls proven. The new interpreter may lack the attribute to list one in `shortcuts`."""
    listed = {(one.kind, one.class_name) for one in shortcuts}
    return [
        Remainder(f"{one.class_name} still relies on {one.name}", _both_ways(one.name, one.kind))
        for one in effects
        if one.ruling == "proven" and one.kind != "trait" and (one.kind, one.class_name) not in listed
    ]


def in_factors(factors: list[FactorChange]) -> list[Remainder]:
    return [
        Remainder(
            f"within a class the score still tells {quoted(one.name)} (AUC {one.auc.after.value:.2f})",
            _both_ways(quoted(one.name), "factor"),
        )
        for one in factors
        if judge_factor(Estimate(one.auc.after.value, *one.auc.after.interval)) == "proven"
    ]


def in_field(
    field: Judged | None, test: Judged | None, answers: ScoredImages | None, usual: Predictions, classes: list[str]
) -> Remainder | None:
    """From labelled images of the `field`, or else from the new classifier's `answers` there and on the test images."""
    collect = f"about {WANTED} labelled images of each class from the field"
    if field and test:
        here, there = field.balanced_accuracy.after, test.balanced_accuracy.after
        what = f"its balanced accuracy is {rounded(here.value)} in the field, against {rounded(there.value)} in testing"
        return Remainder(what, collect) if here.interval[1] < there.value - STILL_POOR else None
    if answers is None or len(answers) < FEWEST_IN_FIELD:
        return None
    shares, expected = (
        one.predicted.bincount(minlength=len(classes)) / len(one) for one in (answers.predictions, usual)
    )
    c = int((shares - expected).argmax())
    what = f"it answers {quoted(classes[c])} for {rounded(float(shares[c]))} of the field's images"
    return Remainder(what, collect) if shares[c] - expected[c] > LOPSIDED else None


def worth_labelling(field: ScoredImages) -> list[str]:
    """The unlabelled images of which the classifier is least sure: what it has learnt does not settle them."""
    order = field.predictions.probability.argsort(stable=True)
    return [field.name(row) for row in order[field.predictions.labels[order] < 0][:WANTED].tolist()]


def write_to_label(folder: Path, images: list[str]) -> None:
    """One that is there may have been filled in, so it stays."""
    if images and not (folder / TO_LABEL).exists():
        write_csv(folder / TO_LABEL, ("image", "label"), ([name, ""] for name in images))


def _lacking(run: Run, finding: Finding) -> str:
    if isinstance(finding.cue, Trait):
        return f"about {WANTED} {finding.cue.described[0]}"
    return _both_ways(finding.cue.words(run), finding.kind)


def _size(finding: Finding) -> str:
    """A cue whose effect is gone can still be proven by its shift, so both are given."""
    found = finding.found
    return f" (effect {found.effect.value:z.2f}, shift {found.shift.value:z.2f})" if found and found.shift else ""


def _both_ways(cue: str, kind: str) -> str:
    if kind in ("context", "unknown"):
        return f"about {WANTED} images of each class from where another class's were taken"
    return f"about {WANTED} images of each class with {cue}, and as many without"
