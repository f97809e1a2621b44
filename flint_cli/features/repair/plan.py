"""What a repair will take out: the audit's shortcuts, or the attributes that the user names."""

from collections.abc import Iterable, Sequence

from flint_cli.experiment import ImageFilter
from flint_cli.features.audit import Audit, Concept, Concepts, Finding
from flint_cli.run.repair import Shortcut
from flint_cli.run.run import Run
from flint_cli.run.scored import ScoredImages
from flint_cli.support.errors import InputError, listing, suggestion
from flint_cli.support.progress import log
from flint_cli.support.records import Record

# Of the concepts that go, this many have their effect measured before and after.
MOST_TESTED = 8


class Target(Shortcut):
    """A mark is located as its `concept` is. A `look` lies on the whole image, in these `shares` of some classes."""

    concept: Concept | None = None
    look: ImageFilter | None = None
    shares: dict[int, float] = {}


class Plan(Record):
    """`tested` are the concepts whose effect is measured, and `kept` the audit's shortcuts that are to stay.

    `subject` is the `--subject` that the audit was given. The surroundings of the `fair` classes were accepted.
    """

    targets: list[Target]
    concepts: Concepts
    tested: list[Concept]
    kept: list[Finding]
    subject: str | None = None
    fair: list[int] = []

    @property
    def swaps(self) -> bool:
        """Whether the surroundings go."""
        return any(target.kind == "context" for target in self.targets)

    @property
    def marks(self) -> list[Target]:
        """What is pasted and covered."""
        return [target for target in self.targets if target.concept]


def plan_from_audit(found: Audit) -> Plan:
    return _plan(found, [found.concept(finding) for finding in found.shortcuts])


def plan_from_attributes(found: Audit, attributes: list[int], training: ScoredImages) -> Plan:
    """An attribute stands for the whole of its mark, its filter or the surroundings."""
    known = found.concepts
    chosen = []
    for attribute in attributes:
        if known.kinds[attribute] == "context":
            chosen += [one for one in known.concepts if one.region == "outside"]
            continue
        marks = [one for one in known.concepts if one.kind == known.kinds[attribute] == "mark"]
        own = [one for one in marks if attribute in one.attributes]
        chosen += own or [known.gathered([attribute], training.predictions)]
    return _plan(found, [one for number, one in enumerate(chosen) if one not in chosen[:number]])


def with_factors(plan: Plan, names: Iterable[str]) -> Plan:
    factors = [Target(name=name, kind="factor", attributes=[]) for name in names]
    return plan.model_copy(update={"targets": plan.targets + factors})


def _plan(found: Audit, chosen: list[Concept]) -> Plan:
    """If any surroundings go, so do all that nobody accepted: the rest would go on telling the class."""
    run = found.run
    fair = [found.concept(finding).class_index for finding in found.accepted if finding.region == "outside"]
    pasted = {tuple(one.attributes): one for one in reversed(chosen) if one.region != "outside" and not one.look}
    targets = [
        Target(name=concept_words(run, one), kind=one.kind, attributes=one.attributes, concept=one)
        for one in reversed(pasted.values())
    ]
    targets += [_filter_target(run, found.concepts, one) for one in chosen if one.look]
    tested = [one for one in chosen if one.region != "outside" or one.class_index not in fair]
    if any(one.region == "outside" for one in chosen):
        outside = [one for one in found.concepts.concepts if one.region == "outside" and one.class_index not in fair]
        if len(outside) < 2:
            raise InputError(
                f"The surroundings of {listing(run.classes[c] for c in fair)} were accepted, so there are none to swap "
                "in: what speaks for one class speaks against another. Accept or reject them alike with flint review."
            )
        attributes = list(dict.fromkeys(j for one in outside for j in one.attributes))
        targets.insert(0, Target(name="the surroundings", kind="context", attributes=attributes))
        tested += [one for one in outside if one not in tested]
    return Plan(
        targets=targets,
        concepts=found.concepts,
        tested=tested[:MOST_TESTED],
        kept=[finding for finding in found.shortcuts if found.concept(finding) not in tested],
        subject=found.subject.given if found.subject else None,
        fair=fair,
    )


def find_attributes(run: Run, given: Sequence[str | int]) -> list[int]:
    """The attributes that `--attribute` means, each by its name or its number."""
    attributes: list[int] = []
    for text in (str(one).strip() for one in given):
        number = text.removeprefix("#")
        found = run.names.find(text) or ([int(number)] if number.isdecimal() else [])
        if not found:
            advice = suggestion(text, run.names.by_attribute.values()) if run.names.by_attribute else "Give its number."
            raise InputError(f"--attribute {text}: no attribute of {run.path} has that name. {advice}")
        for attribute in found:
            run.check_attribute(attribute)
            if run.scan.dead[attribute]:
                raise InputError(
                    f"--attribute {text}: {run.label(attribute)} never fires, so there is nothing to remove."
                )
        attributes += found
    return list(dict.fromkeys(attributes))


def announce(run: Run, plan: Plan) -> None:
    """A warning, so that it shows under --quiet too."""
    lines = [f"{target.name} ({target.kind})" for target in plan.targets]
    kinds = {target.kind for target in plan.targets}
    if "context" in kinds:
        lines.append("Surroundings can be fair evidence. If they are here, stop, and accept them with flint review.")
    if kinds & {"object", "unknown"}:
        lines.append("An object or unknown attribute may be part of the subject, so removing it may cost accuracy.")
    if run.manifest.model.scores.outputs:
        lines.append("Only the run's outputs are tuned and checked. The model's other outputs will shift.")
    log.warning("\n  ".join(["The repaired classifier is to ignore:", *lines]))


def concept_words(run: Run, concept: Concept) -> str:
    if concept.look:
        return f"the {concept.look.name}"
    return "the surroundings" if concept.region == "outside" else listing(map(run.label, concept.attributes), 3)


def _filter_target(run: Run, concepts: Concepts, concept: Concept) -> Target:
    """It keeps only the attributes that stand for the look. Others that respond to it may be the subject's."""
    attributes = [attribute for attribute in concept.attributes if concepts.kinds[attribute] == "mark"]
    shares = {concept.class_index: concept.share or 0}
    return Target(
        name=concept_words(run, concept), kind="mark", attributes=attributes, look=concept.look, shares=shares
    )
