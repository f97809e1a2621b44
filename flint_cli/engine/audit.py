"""What the attributes do to the classifier itself."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from flint_cli.data.imageset import ImageSet
from flint_cli.data.samples import sample_indices
from flint_cli.engine.gates import Gate, GateResult, check_audit
from flint_cli.engine.pairs import Auditor, Demonstration, Pair
from flint_cli.run.run import Run
from flint_cli.support.errors import InputError

MAX_IMAGES = 20_000
DRAWN = 8


@dataclass(frozen=True)
class AuditOptions:
    """By default each pair is tried on 100 small images or 16 large ones."""

    require: Sequence[str] = ()
    trials: int | None = None


@dataclass(frozen=True, eq=False, repr=False)
class Audit:
    run: Run
    images: int
    pairs: list[Pair]
    demonstrations: list[tuple[Pair, Demonstration]]
    gates: list[GateResult]


def audit(run: Run, images: ImageSet, options: AuditOptions) -> Audit:
    gates = [Gate.parse(text) for text in options.require]
    for gate in gates:
        check_audit(gate, [], run.names, run.attribute_count)  # An unknown name is refused before the work.
    if not run.model.has_maps:
        raise InputError("An audit needs to know where attributes fire. Train with interpreter.kind: maps.")
    trials = options.trials or (100 if run.manifest.has_small_images else 16)
    sample = images.subset(sample_indices(len(images), MAX_IMAGES, 0))
    auditor = Auditor(run.model, sample, run.scan, run.manifest.data.appearance.colour, trials, seed=0)
    pairs = []
    ranks: Counter[int] = Counter()
    for found in auditor.findings():
        c = found.class_index
        ranks[c] += 1
        relevance = run.scan.value(c, found.attribute)
        pairs.append(
            Pair(class_name=run.classes[c], relevance=relevance, rank=ranks[c], strength=found.strength, **vars(found))
        )
    strongest = sorted(pairs, key=lambda pair: -pair.strength)[:DRAWN]
    shown = [(pair, auditor.test(run.classes.index(pair.class_name), pair.attribute)[1]) for pair in strongest]
    results = [check_audit(gate, pairs, run.names, run.attribute_count) for gate in gates]
    return Audit(run, len(sample), pairs, shown, results)
