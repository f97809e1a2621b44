"""From a table, examples, words or a patch to factors, each with what it does to the classifier."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import torch
from torch import Tensor

from flint_cli.config.naming import DEFAULT_NAMER
from flint_cli.cues import Bench, CueTest, Reliance
from flint_cli.cues.located import LocatedThing
from flint_cli.data.factors import UNKNOWN, read_factors
from flint_cli.data.folders import image_files
from flint_cli.data.imageset import ImageSet
from flint_cli.data.samples import Samples
from flint_cli.experiment import Estimate
from flint_cli.experiment.pool import ImagePool
from flint_cli.features.probe.examples import find_by_examples
from flint_cli.features.probe.factors import Associations, Factor, Probed, Source
from flint_cli.features.probe.matches import Matches
from flint_cli.features.probe.patch import probe_patch
from flint_cli.features.probe.words import find_by_words
from flint_cli.gates import Gate, GateResult, Measure, parse_gates
from flint_cli.run.cache import Provenance, provenance
from flint_cli.run.run import Run
from flint_cli.support.errors import InputError
from flint_cli.support.statistics import presence_levels

SHOWN = 6
MEASURES = [Measure(name, name in ("auc", "effect"), True) for name in ("auc", "effect", "shift", "relied_on")]


@dataclass(frozen=True)
class ProbeOptions:
    """`name` is that of the factor which the images in `like` show."""

    factors: Path | None = None
    like: Sequence[Path] = ()
    words: Sequence[str] = ()
    patches: Sequence[Path] = ()
    name: str = "like"
    namer: str = DEFAULT_NAMER
    require: Sequence[str] = ()


@dataclass(frozen=True, eq=False, repr=False)
class Probe:
    """What the classifier relies on most comes first in `probed`."""

    run: Run
    provenance: Provenance
    images: ImagePool
    probed: list[Probed]
    gates: list[GateResult]


def probe(run: Run, images: ImageSet, options: ProbeOptions) -> Probe:
    run.require_one_answer("flint probe")
    gates = parse_gates(options.require, MEASURES)
    if not (options.factors or options.like or options.words or options.patches):
        raise InputError("Say what to test, with --factors FILE, --like IMAGE, --words PHRASE or --patch FILE.")
    if not all(phrase.strip() for phrase in options.words):
        raise InputError("--words needs a phrase, such as 'ruler'.")
    prober = _Prober(run, ImagePool.of(run, images), options)
    probed = [*prober.of_table(), *prober.of_examples(), *prober.of_words()]
    probed += [probe_patch(prober.bench, path, prober.tests) for path in options.patches]
    probed.sort(key=lambda one: (not one.factor.relied_on, -(one.factor.auc or 0)))
    factors = [one.factor for one in probed]
    return Probe(run, provenance(run, images), prober.images, probed, [_decided(gate, factors) for gate in gates])


class _Prober:
    def __init__(self, run: Run, images: ImagePool, options: ProbeOptions):
        self.run = run
        self.images = images
        self.bench = Bench(run, images)
        self.options = options
        parts = [scored.images.samples.subset(scored.predictions.indices.numpy()) for scored in images.splits]
        self.table = read_factors(options.factors, parts) if options.factors else {}
        self.tests = len(self.table) + bool(options.like) + len(options.words) + len(options.patches)

    def of_table(self) -> list[Probed]:
        columns = {name: torch.from_numpy(values).long() for name, values in self.table.items()}
        if not columns:
            return []
        known = (torch.stack(list(columns.values())) != UNKNOWN).any(0)
        associations = Associations(self.run, self.images, known, self.tests)
        order = self.images.audited_first
        probed = []
        for name, values in columns.items():
            factor = associations.factor(name, "table", values)
            having, lacking = (order[values[order] == value][:SHOWN] for value in (1, 0))
            probed.append(Probed(factor, values, shown=[("With it", having, None), ("Without it", lacking, None)]))
        return probed

    def of_examples(self) -> list[Probed]:
        if not self.options.like:
            return []
        paths = [file for path in self.options.like for file in (image_files(path) if path.is_dir() else [path])]
        if not paths:
            raise InputError(f"--like {self.options.like[0]} holds no images.")
        own = self.images.audited.images
        examples = ImageSet(Samples.of_files(paths, None, Path()), own.preprocessing, own.settings, own.device)
        pixels = examples.pixels(torch.arange(len(paths)))
        matches, given = find_by_examples(self.run, self.images, pixels)
        found = self._located(self.options.name, "like", matches)
        return [replace(found, given=list(zip(pixels[:SHOWN], _raised(given), strict=False)))]

    def of_words(self) -> list[Probed]:
        phrases = [phrase.strip() for phrase in self.options.words]
        if not phrases:
            return []
        found = find_by_words(self.run, self.images, phrases, self.options.namer)
        return [self._located(phrase, "words", matches) for phrase, matches in zip(phrases, found, strict=True)]

    def _located(self, name: str, source: Source, matches: Matches) -> Probed:
        images = self.images
        rows, fit, maps = matches.rows, matches.fit, matches.cells
        raised = (fit - fit.min()).square()
        has = raised > presence_levels(raised[:, None])
        values = torch.full((len(images),), UNKNOWN).index_put((rows,), has.long())
        scores = torch.full((len(images),), torch.nan).index_put((rows,), fit)
        factor = Associations(self.run, images, values != UNKNOWN, self.tests).factor(name, source, values)
        order = fit.argsort(descending=True, stable=True)
        found = int(has.sum())
        places = _raised(maps)
        position = torch.zeros(len(images), dtype=torch.long).index_put((rows,), torch.arange(len(rows)))
        cue = LocatedThing(donors=rows[order[:found]], lacking=values == 0, cells=lambda own: places[position[own]])
        test = CueTest(self.bench, cue, self.tests, any_class=True)
        if maps[0].numel() > 1:
            factor = _with_experiment(factor, Reliance.of(test.run()))
        else:
            factor = _with_experiment(factor, None)
        best, weakest, lacking = order[: min(SHOWN, found)], order[:found][SHOWN:][-SHOWN:], order[found:]
        shown = [
            ("The best matches", rows[best], places[best]),
            ("The weakest that still count", rows[weakest], places[weakest]),
            ("Taken to lack it", rows[lacking[:: max(len(lacking) // SHOWN, 1)][:SHOWN]], None),
        ]
        return Probed(factor, values, scores, shown, test.example() if test.found else None)


def _decided(gate: Gate, factors: list[Factor]) -> GateResult:
    chosen = [factor for factor in factors if gate.subject in (None, factor.name, factor.name.partition("=")[0])]
    if not chosen:
        raise gate.unknown("factor", gate.subject or "", [factor.name for factor in factors])
    if gate.measure != "relied_on":
        return gate.worst([_on_figure(gate, factor) for factor in chosen])
    result = gate.result(sum(factor.relied_on is True for factor in chosen))
    undecided = [factor.name for factor in chosen if factor.relied_on is None]
    is_doubted = result.met and undecided and gate.is_upper_limit
    return result.refused(f"{undecided[0]} could not be cleared") if is_doubted else result


def _on_figure(gate: Gate, factor: Factor) -> GateResult:
    tried = factor.experiment
    if gate.measure == "auc":
        value, interval, images = factor.auc, factor.interval, factor.images + factor.images_without
    elif tried is None:
        return gate.unmet(f"no experiment was made on {factor.name}; gate on auc")
    else:
        value, interval, images = getattr(tried, gate.measure), getattr(tried, f"{gate.measure}_interval"), tried.trials
    if value is None or interval is None:
        return gate.unmet(f"it could not be measured for {factor.name}")
    return gate.bounded_result(Estimate(value, *interval), images, f"of {factor.name}")


def _with_experiment(factor: Factor, reliance: Reliance | None) -> Factor:
    """The region is flint's guess. So an idle experiment clears the thing only if there is no association either."""
    if reliance and reliance.relied_on:
        return factor.model_copy(update={"evidence": "experiment", "experiment": reliance, "relied_on": True})
    is_unrelated = factor.relied_on is False and factor.interval is not None and factor.interval[0] <= 0.5
    if reliance and reliance.relied_on is False and is_unrelated:
        return factor.model_copy(update={"evidence": "experiment", "experiment": reliance})
    return factor.model_copy(update={"relied_on": factor.relied_on or None})


def _raised(maps: Tensor) -> Tensor:
    """`maps` (n, h, w) from halfway between each one's middle and its peak."""
    flat = maps.flatten(1)
    return (maps - ((flat.median(1).values + flat.amax(1)) / 2).view(-1, 1, 1)).clamp_min(0)
