"""From a table, examples, words or a patch to factors, each with what it does to the classifier."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from flint_cli.config.naming import DEFAULT_NAMER
from flint_cli.cues import Bench, Reliance, located, try_edit
from flint_cli.data.factors import UNKNOWN, read_factors
from flint_cli.data.folders import image_files
from flint_cli.data.imageset import ImageSet
from flint_cli.data.samples import Samples
from flint_cli.experiment import Estimate, ImagePool, evenly
from flint_cli.features.probe.factors import Associations, Factor, Probed, Source
from flint_cli.features.probe.output import Probe
from flint_cli.features.probe.patch import probe_patch
from flint_cli.features.probe.search import Matches, find_by_examples, find_by_words
from flint_cli.gates import Gate, GateResult, Measure, parse_gates
from flint_cli.run.cache import provenance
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


def probe(run: Run, images: ImageSet, options: ProbeOptions) -> Probe:
    run.require_one_answer("flint probe")
    gates = parse_gates(options.require, MEASURES)
    if not (options.factors or options.like or options.words or options.patches):
        raise InputError("Say what to test, with --factors FILE, --like IMAGE, --words PHRASE or --patch FILE.")
    if not all(phrase.strip() for phrase in options.words):
        raise InputError("--words needs a phrase, such as 'ruler'.")
    pool = ImagePool.of(run, images)
    bench = Bench(run, pool)
    samples = [scored.images.samples.subset(scored.predictions.indices.numpy()) for scored in pool.splits]
    table = read_factors(options.factors, samples) if options.factors else {}
    tests = len(table) + bool(options.like) + len(options.words) + len(options.patches)
    probed = _of_table(bench, table, tests) if table else []
    if options.like:
        pixels = _examples(options.like, images)
        matches, given = find_by_examples(run, pool, pixels)
        found = _of_matches(bench, options.name, "like", matches, tests)
        probed.append(replace(found, given=list(zip(pixels[:SHOWN], _raised(given), strict=False))))
    if phrases := [phrase.strip() for phrase in options.words]:
        searched = zip(phrases, find_by_words(run, pool, phrases, options.namer), strict=True)
        probed += [_of_matches(bench, phrase, "words", matches, tests) for phrase, matches in searched]
    probed += [probe_patch(bench, path, tests) for path in options.patches]
    probed.sort(key=lambda one: (not one.factor.relied_on, -(one.factor.auc or 0)))
    factors = [one.factor for one in probed]
    return Probe(run, provenance(run, images), pool, probed, [_decided(gate, factors) for gate in gates])


def _of_table(bench: Bench, table: dict[str, np.ndarray], tests: int) -> list[Probed]:
    columns = torch.from_numpy(np.stack(list(table.values()))).long()
    associations = Associations(bench.run, bench.images, (columns != UNKNOWN).any(0), tests)
    probed = []
    for name, values in zip(table, columns, strict=True):
        having, lacking = (bench.images.as_hosts(values == value)[:SHOWN] for value in (1, 0))
        factor = associations.factor(name, "table", values)
        probed.append(Probed(factor, values, shown=[("With it", having, []), ("Without it", lacking, [])]))
    return probed


def _examples(like: Sequence[Path], images: ImageSet) -> Tensor:
    """The pixels (k, C, H, W) of some files and folders, read as the `images` are."""
    paths = [file for path in like for file in (image_files(path) if path.is_dir() else [path])]
    if not paths:
        raise InputError(f"--like {like[0]} holds no images.")
    examples = ImageSet(Samples.of_files(paths, None, Path()), images.preprocessing, images.settings, images.device)
    return examples.pixels(torch.arange(len(paths)))


def _of_matches(bench: Bench, name: str, source: Source, matches: Matches, tests: int) -> Probed:
    rows, fit, places = matches.rows, matches.fit, _raised(matches.cells)
    raised = (fit - fit.min()).square()
    has = raised > presence_levels(raised[:, None])
    values = torch.full((len(bench.images),), UNKNOWN).index_put((rows,), has.long())
    scores = torch.full((len(bench.images),), torch.nan).index_put((rows,), fit)
    factor = Associations(bench.run, bench.images, values != UNKNOWN, tests).factor(name, source, values)
    having, lacking = fit.argsort(descending=True, stable=True).tensor_split([int(has.sum())])
    # A single cell has no region to paste.
    donors = rows[having] if places[0].numel() > 1 else rows[:0]
    design = located(bench, donors, values == 0, lambda own: places[torch.searchsorted(rows, own)])
    reliance, tried = try_edit(bench, design, tests)
    best, weakest = having[:SHOWN], having[SHOWN:][-SHOWN:]
    shown: list[tuple[str, Tensor, Iterable[Tensor]]] = [
        ("The best matches", rows[best], places[best]),
        ("The weakest that still count", rows[weakest], places[weakest]),
        ("Taken to lack it", rows[evenly(lacking, SHOWN)], []),
    ]
    example = tried.example(bench.run.classes.index(reliance.class_name)) if reliance else None
    return Probed(_with_experiment(factor, reliance), values, scores, shown, example)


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
