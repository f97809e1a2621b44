"""What a repair will take out: the audit's shortcuts, or the attributes that the user names."""

from collections.abc import Sequence

from flint_cli.cues import AllBackgrounds, AnyCue, Background, Cue
from flint_cli.cues.traits import KnownTrait
from flint_cli.features.audit import Audit
from flint_cli.run.repair import Shortcut
from flint_cli.run.run import Run
from flint_cli.run.scored import ScoredImages
from flint_cli.support.errors import InputError, listing, suggestion
from flint_cli.support.progress import log
from flint_cli.support.records import Record
from flint_cli.verdict import Doubt, Finding


class Plan(Record):
    """The `cues` go, and so do the user's `factors`. The effect of the `tested` cues is measured before and after.

    `shortcuts` are all that the audit found, which was given this `subject`, and `doubts` what it could not rule out.
    One that `adds_images` tunes on the user's new ones, even with no cue to remove.
    """

    cues: list[AnyCue]
    tested: list[AnyCue]
    shortcuts: list[Finding]
    subject: str | None = None
    factors: list[str] = []
    doubts: list[Doubt] = []
    adds_images: bool = False

    @property
    def is_empty(self) -> bool:
        return not (self.cues or self.factors or self.adds_images)

    @property
    def kinds(self) -> set[str]:
        return {cue.kind for cue in self.cues}

    @property
    def edits_regions(self) -> bool:
        """Whether any cue is edited away, which a trait cannot be."""
        return bool(self.kinds - {"trait"})

    @property
    def nothing_found(self) -> str:
        """What to say if it is empty. That is no all-clear."""
        words = "The audit proved no shortcut that has not been accepted, so nothing was changed."
        return " ".join([words, *(f"One cannot be ruled out, as {one.problem}. {one.step}" for one in self.doubts[:1])])

    def removed(self, run: Run) -> list[Shortcut]:
        factors = [Shortcut(name=name, kind="factor", attributes=[]) for name in self.factors]
        return [as_shortcut(run, cue) for cue in self.cues] + factors


def as_shortcut(run: Run, cue: Cue) -> Shortcut:
    is_attributes = cue.region in ("mark", "attributes")
    name = listing(map(run.label, cue.attributes), 3) if is_attributes else cue.words(run)
    return Shortcut(name=name, kind=cue.kind, attributes=cue.attributes)


def cues_of_attributes(found: Audit, attributes: list[int], training: ScoredImages) -> list[Cue]:
    """An attribute stands for the whole of its mark, its filter or the background."""
    known = found.cues
    chosen: list[Cue] = []
    for attribute in attributes:
        if known.kinds[attribute] == "context":
            chosen += [one for one in known.cues if isinstance(one, Background)]
            continue
        marks = [one for one in known.cues if one.kind == known.kinds[attribute] == "mark"]
        own = [one for one in marks if attribute in one.attributes]
        chosen += own or [known.gathered(found.run, [attribute], training.predictions)]
    return [one for number, one in enumerate(chosen) if one not in chosen[:number]]


def make_plan(found: Audit, chosen: list[Cue], factors: list[str], adds_images: bool) -> Plan:
    """If any background goes, so do all that nobody accepted: the rest would go on telling the class."""
    fair = [finding.cue.class_index for finding in found.accepted if isinstance(finding.cue, Background)]
    tested = [one for one in chosen if not isinstance(one, Background) or one.class_index not in fair]
    inside = [_as_removed(found, one) for one in chosen if one.kind != "context" and not isinstance(one, Background)]
    # A mark that speaks for two classes is pasted once.
    marks = [one.attributes for one in inside]
    cues = [one for place, one in enumerate(inside) if not one.attributes or one.attributes not in marks[:place]]
    if len(inside) < len(chosen):
        outside = [one for one in found.cues.cues if isinstance(one, Background) and one.class_index not in fair]
        if len(outside) < 2:
            accepted = listing(found.run.classes[c] for c in fair)
            raise InputError(
                f"The backgrounds of {accepted} were accepted, so there are none to swap in: "
                "what speaks for one class speaks against another. Accept or reject them alike with flint review."
            )
        cues.insert(0, AllBackgrounds(attributes=found.cues.of_kind("context"), fair=fair))
        tested += [one for one in outside if not any(map(one.is_same, tested))]
    subject = found.subject.given if found.subject else None
    return Plan(
        cues=cues,
        tested=tested,
        shortcuts=found.shortcuts,
        subject=subject,
        factors=factors,
        doubts=found.doubts,
        adds_images=adds_images,
    )


def _as_removed(found: Audit, cue: Cue) -> Cue:
    """A trait gets its scores. Attributes that only respond to a filter may be the subject's, so it loses those."""
    if cue.kind == "trait":
        scores = found.traits.scores[next(one.number for one in found.tested if one.cue == cue)]
        known = {"splits": found.traits.splits, "indices": found.traits.indices, "scores": scores}
        return KnownTrait.model_validate({name: value for name, value in cue if name != "region"} | known)
    own = [attribute for attribute in cue.attributes if found.cues.kinds[attribute] == cue.kind]
    return cue.model_copy(update={"attributes": own})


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
    lines = [f"{one.name} ({one.kind})" for one in plan.removed(run)]
    if not lines:
        return
    if plan.kinds & {"context", "trait"}:
        lines.append(
            "A background or a trait can be fair evidence. If it is here, stop, and accept it with flint review."
        )
    if plan.kinds & {"object", "unknown"}:
        lines.append("An object or unknown attribute may be part of the subject, so removing it may cost accuracy.")
    if run.manifest.model.scores.outputs:
        lines.append("Only the run's outputs are tuned and checked. The model's other outputs will shift.")
    log.warning("\n  ".join(["The repaired classifier is to ignore:", *lines]))
