"""Gates on a carried name, decided by its stored regions."""

from flint_cli.engine.findings import Finding
from flint_cli.engine.gates.gate import Gate, GateResult
from flint_cli.engine.gates.on_audit import Subject
from flint_cli.engine.specimens import Specimen, Sway

# The measures that a specimen's trials give.
DIRECT_MEASURES = ("flip", "effect", "drop", "strength")
# Regions that turn this share of images into one class count against it, whatever the audit found.
OVERWHELMING = 0.5


def is_direct(gate: Gate, subject: Subject) -> bool:
    """Whether regions can decide the gate. They show that a thing does no harm, but not that it is there."""
    return gate.is_upper_limit and (subject.gone or gate.measure in DIRECT_MEASURES)


def unexplained(subject: Subject, specimens: list[Specimen]) -> list[int]:
    """The attributes that got the name from a person and not from carrying, which are tested as well."""
    carried = {specimen.tag.attribute for specimen in specimens}
    return [attribute for attribute in subject.attributes or [] if attribute not in carried]


def check_gone(gate: Gate) -> GateResult:
    if gate.is_upper_limit:
        return gate.unmet("gone, and the run holds no regions of it to test; carry it again with flint name --from")
    return gate.unmet("gone")


def telling_sways(sways: list[Sway], own_class: str, tested: list[Finding]) -> list[Sway]:
    """Those that speak of a learnt shortcut.

    Any classifier has some class that spoilt images fall to, so a small sway to another class than the name's own
    counts only if the audit suspects that class too. If its own class was not measured, all count.
    """
    if all(sway.class_name != own_class for sway in sways):
        return sways
    suspected = {
        finding.class_name for finding in tested if finding.kind != "object" and (finding.proven or finding.left_out)
    }
    return [sway for sway in sways if sway.class_name in {own_class, *suspected} or sway.flip >= OVERWHELMING]


def check_sways(gate: Gate, subject: Subject, sways: list[Sway]) -> GateResult:
    if not sways:
        return gate.unmet("no images of another class to try its regions on", 0)
    results = []
    for sway in sways:
        note = f"its stored regions, towards {sway.class_name}"
        if gate.measure == "drop":
            results.append(gate.result(sway.rise, note, sway.images, sway.rise_interval))
        else:
            results.append(gate.share_result(sway.flip, sway.images, note))
    worst = gate.worst(results)
    return worst.model_copy(update={"note": "gone"}) if worst.met and subject.gone else worst
