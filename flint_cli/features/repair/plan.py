"""What a repair will take out: the audit's shortcuts, or the attributes that the user names."""

from collections.abc import Sequence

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
    """A `look` lies on the whole image, in these `shares` of some classes."""

    look: ImageFilter | None = None
    shares: dict[int, float] = {}


class Plan(Record):
    """`tested` are the concepts whose effect is measured, and `kept` the audit's shortcuts that are to stay.

    `subject` is the `--subject` that the audit was given.
    """

    targets: list[Target]
    concepts: Concepts
    tested: list[Concept]
    kept: list[Finding]
    subject: str | None = None


def plan_from_audit(found: Audit) -> Plan:
    """If any context sways the classifier, all that nobody accepted goes: the rest would go on telling the class."""
    tested = [found.concept(finding) for finding in found.shortcuts]
    has_context = bool(found.concepts.of_kind("context"))
    unlocated = [one for one in found.shortcuts if not one.attributes and not has_context]
    attributes = [attribute for concept in tested if not concept.look for attribute in concept.attributes]
    if any(concept.region == "outside" for concept in tested):
        fair = {attribute for finding in found.accepted for attribute in finding.attributes}
        attributes += [attribute for attribute in found.concepts.of_kind("context") if attribute not in fair]
    targets = _targets(found.run, found.concepts, attributes)
    targets += [_filter_target(found.run, found.concepts, concept) for concept in tested if concept.look]
    return _plan(found, targets, tested, unlocated)


def plan_from_attributes(found: Audit, attributes: list[int], training: ScoredImages) -> Plan:
    run = found.run
    concepts = found.concepts
    targets = _targets(run, concepts, [attribute for attribute in attributes if not concepts.filter_of(attribute)])
    tested = [concept for target in targets for concept in _tested(target, concepts, training)]
    wanted = [concepts.filter_of(attribute) for attribute in attributes]
    looks = [concept for concept in concepts.concepts if concept.look and concept.look in wanted]
    targets += [_filter_target(run, concepts, concept) for concept in looks]
    removed = {attribute for target in targets for attribute in target.attributes}
    return _plan(found, targets, tested + looks, [one for one in found.shortcuts if removed.isdisjoint(one.attributes)])


def _plan(found: Audit, targets: list[Target], tested: list[Concept], kept: list[Finding]) -> Plan:
    subject = found.subject.given if found.subject else None
    return Plan(targets=targets, concepts=found.concepts, tested=tested[:MOST_TESTED], kept=kept, subject=subject)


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
        lines.append("Context can be fair evidence. If it is here, stop, and name what should go with --attribute.")
        taken = {attribute for target in plan.targets for attribute in target.attributes}
        if left := [run.label(attribute) for attribute in plan.concepts.of_kind("context") if attribute not in taken]:
            lines.append(f"The rest of the context stays, and may go on telling the class: {listing(left, 6)}.")
    if kinds & {"object", "unknown"}:
        lines.append("An object or unknown attribute may be part of the subject, so removing it may cost accuracy.")
    if run.manifest.model.scores.outputs:
        lines.append("Only the run's outputs are tuned and checked. The model's other outputs will shift.")
    log.warning("\n  ".join(["The repaired classifier is to ignore:", *lines]))


def attribute_words(run: Run, attributes: list[int]) -> str:
    return listing(map(run.label, attributes), 3)


def concept_words(run: Run, concept: Concept) -> str:
    if concept.look:
        return f"the {concept.look.name}"
    return "the surroundings" if concept.region == "outside" else attribute_words(run, concept.attributes)


def _targets(run: Run, concepts: Concepts, attributes: list[int]) -> list[Target]:
    """The context as one, each mark with all of its attributes, and each other attribute by itself."""
    marks = [concept.attributes for concept in concepts.concepts if concept.kind == "mark" and not concept.look]
    context = [attribute for attribute in dict.fromkeys(attributes) if concepts.kinds[attribute] == "context"]
    groups = [context] if context else []
    for attribute in attributes:
        if not any(attribute in group for group in groups):
            groups.append(next((mark for mark in marks if attribute in mark), [attribute]))
    return [Target(name=attribute_words(run, one), kind=concepts.kinds[one[0]], attributes=one) for one in groups]


def _filter_target(run: Run, concepts: Concepts, concept: Concept) -> Target:
    """It keeps only the attributes that stand for the look. Others that respond to it may be the subject's."""
    attributes = [attribute for attribute in concept.attributes if concepts.kinds[attribute] == "mark"]
    shares = {concept.class_index: concept.share or 0}
    return Target(
        name=concept_words(run, concept), kind="mark", attributes=attributes, look=concept.look, shares=shares
    )


def _tested(target: Target, concepts: Concepts, training: ScoredImages) -> list[Concept]:
    """The audit's own concepts where it has them, so that the figures agree. Sea and forest pull opposite ways."""
    region = {"context": "outside", "mark": "mark"}.get(target.kind)
    own = [one for one in concepts.concepts if one.region == region and set(one.attributes) & set(target.attributes)]
    return own or [concepts.gathered(target.attributes, training.predictions)]
