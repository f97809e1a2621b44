"""The analyses of `flint check`, and what they return. The terminal, Markdown, JSON and the page all draw that."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from importlib import import_module
from pathlib import Path
from typing import Any

from flint_cli.data.imageset import ImageSet
from flint_cli.gates import Gate, GateResult, Measure, parse_gates
from flint_cli.output.cards import Card, Strip, Tone
from flint_cli.run.run import Run
from flint_cli.support.deadline import NEVER, Deadline
from flint_cli.support.files import Json
from flint_cli.verdict.decisions import Entry, decided, decisions_for
from flint_cli.verdict.finding import Doubt, Finding
from flint_cli.verdict.requirements import covered, kinds_of, on_finding, unless_doubted


@dataclass(frozen=True)
class Fact:
    """A question that the first screen answers beside the verdict."""

    question: str
    answer: str
    detail: str
    tone: Tone = "plain"


@dataclass(frozen=True)
class Alert:
    """Bad news that is no shortcut, as a few words for the verdict's `label` and a `sentence` for its headline."""

    label: str
    sentence: str


@dataclass(frozen=True)
class PageSection:
    """A part of the page. `cards` is told whether to draw pictures, which reads images."""

    label: str
    heading: str
    cards: Callable[[bool], list[Card]]


@dataclass(frozen=True, eq=False)
class Result:
    """`keys` join the check's JSON, `write` puts files in a folder, and `strips` gives a finding's pictures.

    `detail` is the analysis's own typed result, for later analyses and for parts of the page that know it.
    """

    findings: list[Finding] = field(default_factory=list)
    doubts: list[Doubt] = field(default_factory=list)
    gates: list[GateResult] = field(default_factory=list)
    facts: list[Fact] = field(default_factory=list)
    alerts: list[Alert] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)
    keys: Json = field(default_factory=dict)
    section: PageSection | None = None
    strips: Callable[[Finding], list[Strip]] = lambda finding: []
    write: Callable[[Path], object] | None = None
    detail: Any = None


@dataclass(frozen=True)
class Context:
    """What a check was given. A page can be made without the `images`. `results` has those of earlier analyses.

    Without `download`, a helper model is used only if it is cached. `phrases` are the user's own, with their texts.
    """

    run: Run
    images: ImageSet | None
    field_images: ImageSet | None = None
    subject: str | None = None
    review: Path | None = None
    phrases: dict[str, str] | None = None
    download: bool = False
    deadline: Deadline = NEVER
    results: dict[str, Result] = field(default_factory=dict)


@dataclass(frozen=True)
class Analysis:
    """`analyse` is given the gates on its `measures`, and returns None if it has nothing to look at.

    Analyses run, and are shown, in their `order`.
    """

    name: str
    analyse: Callable[[Context, list[Gate]], Result | None]
    measures: Sequence[Measure] = ()
    order: int = 100


def registered() -> list[Analysis]:
    """One for each folder of `features/` whose `analysis.py` defines an `ANALYSIS`."""
    features = import_module("flint_cli.features")
    names = sorted(file.parent.name for folder in features.__path__ for file in Path(folder).glob("*/analysis.py"))
    found = [import_module(f"{features.__name__}.{name}.analysis").ANALYSIS for name in names]
    assert "audit" in names, "With no audit there would be no doubt, and every verdict would be clear."
    return sorted(found, key=lambda analysis: analysis.order)


def all_measures() -> list[Measure]:
    """All that `flint check --require` takes."""
    return [measure for analysis in registered() for measure in analysis.measures]


def analyse(context: Context, require: Sequence[str]) -> dict[str, Result]:
    """Each analysis's result, by its name. A gate that none decided is not met."""
    gates = parse_gates(require, all_measures())
    entries = decisions_for(context.run, context.review)
    results: dict[str, Result] = {}
    for analysis in registered():
        own = [gate for gate in gates if gate.declared in analysis.measures]
        result = analysis.analyse(replace(context, results=dict(results)), own)
        judged = {one.require for one in result.gates} if result else set()
        undecided = [gate.unmet("the images are not at hand") for gate in own if gate.text not in judged]
        if result or undecided:
            result = _settled(result or Result(), entries)
            results[analysis.name] = replace(result, gates=result.gates + undecided)
    return _across_results(gates, results)


def _settled(result: Result, entries: list[Entry]) -> Result:
    """With people's decisions, and without its questions if those decisions have answered them all."""
    findings = decided(result.findings, entries)
    is_answered = findings != result.findings and all(one.decision for one in findings if one.is_reviewable)
    doubts = [doubt for doubt in result.doubts if not (is_answered and doubt.cause == "question")]
    return replace(result, findings=findings, doubts=doubts)


def _across_results(gates: Sequence[Gate], results: dict[str, Result]) -> dict[str, Result]:
    """`results`, in which a gate on findings is met only if those of the other analyses allow it too."""
    wide = {gate.text: gate for gate in gates if kinds_of(gate)}

    def widened(own: Result, decided: GateResult) -> GateResult:
        gate = wide.get(decided.require)
        others = [other for other in results.values() if other is not own]
        if gate is None or not decided.met:
            return decided
        theirs = [on_finding(gate, one) for other in others for one in covered(gate, other.findings)]
        return unless_doubted(gate, gate.worst([decided, *theirs]), [one for other in others for one in other.doubts])

    return {name: replace(own, gates=[widened(own, one) for one in own.gates]) for name, own in results.items()}
