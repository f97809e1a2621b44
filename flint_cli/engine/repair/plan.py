"""What a repair will take out: the audit's shortcuts, or the attributes that the user names."""

from collections.abc import Sequence

from flint_cli.data.imageset import ImageSet
from flint_cli.engine.audit import Audit, AuditOptions, audit
from flint_cli.engine.concepts import Concept, Concepts, find_concepts
from flint_cli.engine.findings import Finding
from flint_cli.engine.kinds.looks import Look
from flint_cli.engine.pool import Pool
from flint_cli.engine.stored_audit import stored_audit
from flint_cli.run.repair import Shortcut
from flint_cli.run.run import Run
from flint_cli.support.errors import InputError, listing, suggestion
from flint_cli.support.progress import log
from flint_cli.support.records import Record

# Of the concepts that go, this many have their effect measured before and after.
MOST_TESTED = 8


class Target(Shortcut):
    """A `look` lies on the whole image, in these `shares` of some classes."""

    look: Look | None = None
    shares: dict[int, float] = {}


class Plan(Record):
    """`tested` are the concepts whose effect is measured, and `kept` the audit's shortcuts that are to stay."""

    targets: list[Target]
    concepts: Concepts
    tested: list[Concept]
    kept: list[Finding]


def audit_of(run: Run, images: ImageSet) -> Audit:
    """The stored audit of `images`, or a new one that is not stored."""
    return stored_audit(run, images) or audit(run, images, AuditOptions(pairs=False))


def plan_from_audit(found: Audit) -> Plan:
    """If any context sways the classifier, all of it goes: what was left would go on telling the class."""
    tested = [found.concept(finding) for finding in found.shortcuts]
    attributes = [attribute for concept in tested if not concept.look for attribute in concept.attributes]
    if any(concept.kind == "context" for concept in tested):
        attributes += found.concepts.of_kind("context")
    targets = _targets(found.run, found.concepts, attributes)
    targets += [_look_target(found.run, found.concepts, concept) for concept in tested if concept.look]
    return Plan(targets=targets, concepts=found.concepts, tested=tested[:MOST_TESTED], kept=[])


def plan_from_attributes(run: Run, attributes: list[int], training: Pool, test: ImageSet) -> Plan:
    found = stored_audit(run, test)
    concepts = found.concepts if found else find_concepts(run, training)
    targets = _targets(run, concepts, [attribute for attribute in attributes if not concepts.look_of(attribute)])
    tested = [concepts.gathered(group, training.readout) for target in targets for group in _parts(target, concepts)]
    wanted = [concepts.look_of(attribute) for attribute in attributes]
    looks = [concept for concept in concepts.concepts if concept.look and concept.look in wanted]
    targets += [_look_target(run, concepts, concept) for concept in looks]
    tested += looks
    removed = {attribute for target in targets for attribute in target.attributes}
    kept = [finding for finding in found.shortcuts if removed.isdisjoint(finding.attributes)] if found else []
    return Plan(targets=targets, concepts=concepts, tested=tested[:MOST_TESTED], kept=kept)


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
    if "object" in kinds:
        lines.append("An object attribute seems to be part of the subject, so removing it may cost accuracy.")
    if run.manifest.model.scores.outputs:
        lines.append("Only the run's outputs are tuned and checked. The model's other outputs will shift.")
    log.warning("\n  ".join(["The repaired classifier is to ignore:", *lines]))


def attribute_words(run: Run, attributes: list[int]) -> str:
    return listing(map(run.label, attributes), 3)


def concept_words(run: Run, concept: Concept) -> str:
    return f"the {concept.look.name}" if concept.look else attribute_words(run, concept.attributes)


def _targets(run: Run, concepts: Concepts, attributes: list[int]) -> list[Target]:
    """The context as one, each mark with all of its attributes, and each other attribute by itself."""
    marks = [concept.attributes for concept in concepts.concepts if concept.kind == "mark" and not concept.look]
    context = [attribute for attribute in dict.fromkeys(attributes) if concepts.kinds[attribute] == "context"]
    groups = [context] if context else []
    for attribute in attributes:
        if not any(attribute in group for group in groups):
            groups.append(next((mark for mark in marks if attribute in mark), [attribute]))
    return [Target(name=attribute_words(run, one), kind=concepts.kinds[one[0]], attributes=one) for one in groups]


def _look_target(run: Run, concepts: Concepts, concept: Concept) -> Target:
    """It keeps only the attributes that stand for the look. Others that respond to it may be the subject's."""
    attributes = [attribute for attribute in concept.attributes if concepts.kinds[attribute] == "mark"]
    shares = {concept.class_index: concept.share or 0}
    return Target(
        name=concept_words(run, concept), kind="mark", attributes=attributes, look=concept.look, shares=shares
    )


def _parts(target: Target, concepts: Concepts) -> list[list[int]]:
    """Context is tested class by class: sea and forest pull opposite ways."""
    if target.kind != "context":
        return [target.attributes]
    parts = [[j for j in concept.attributes if j in target.attributes] for concept in concepts.concepts]
    return [list(part) for part in dict.fromkeys(map(tuple, parts)) if part] or [target.attributes]
