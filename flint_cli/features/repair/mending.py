"""From located shortcuts to a changed classifier, resumable after each round."""

from collections.abc import Iterator
from pathlib import Path

import torch
from torch import Tensor, nn

from flint_cli.classifiers.checkpoints import State
from flint_cli.classifiers.layers import choose_taps, survey_layers
from flint_cli.classifiers.predictor import Predictor
from flint_cli.config.repair import Tuning, default_steps
from flint_cli.data.factors import UNKNOWN
from flint_cli.data.imageset import ImageSet
from flint_cli.data.samples import sample_indices
from flint_cli.experiment import ERROR_RATE, mean_estimate
from flint_cli.features.repair.locating import FIELD_IMAGES, Locator
from flint_cli.features.repair.tuning.cut import Cut
from flint_cli.features.repair.tuning.held_out import HeldOut
from flint_cli.features.repair.tuning.last_layer import find_last_layer, inputs_of, last_layers
from flint_cli.features.repair.tuning.projection import project_out
from flint_cli.features.repair.tuning.swapper import Swapper
from flint_cli.features.repair.tuning.tuner import Tuner
from flint_cli.run.repair import Candidate
from flint_cli.run.run import Run
from flint_cli.run.scored import score_images
from flint_cli.support.distributed import from_rank_zero, rank
from flint_cli.support.progress import log
from flint_cli.support.tensor_files import read_tensors, write_tensors

PROBE_IMAGES = 3
# Each image of the sample is seen about this many times, with and without edits, so few need their subject found.
DRAWS_PER_IMAGE = 3
MOST_BYTES = 2**29
MOST_VALIDATION = 1000
MOST_PROJECTED = 4000
# Without edits the images are learnt sooner.
PLAIN_STEPS_DIVISOR = 3
CANDIDATES = {
    "edited": "the weights tuned on edited images",
    "reweighted": "the weights tuned without edits",
    "projected": "the original weights, less the factors",
    "original": "the original weights",
}


def settled(settings: Tuning, run: Run) -> Tuning:
    """`settings` with their defaults for this run filled in."""
    taps = [tap for tap in run.model.predictor.taps if tap.cells > 1] or run.model.predictor.taps
    layer = settings.layer or taps[max(len(taps) - 2, 0)].name
    steps = settings.steps or default_steps(len(run.classes), run.manifest.has_small_images)
    return settings.model_copy(update={"layer": layer, "steps": steps})


def cut_at(layer: str | None, run: Run, predictor: Predictor, images: ImageSet) -> Cut:
    taps = [tap for tap in predictor.taps if tap.name == layer]
    if not taps:
        wanted = run.recipe.interpreter.model_copy(update={"layers": [layer], "random_layers": None})
        taps = choose_taps(survey_layers(predictor, wanted.layouts), wanted, 0)
    return Cut(predictor, taps[0], images.probe(PROBE_IMAGES))


def prepared(
    cut: Cut, locator: Locator, settings: Tuning, field: ImageSet | None, validation: ImageSet | None
) -> tuple[Swapper, HeldOut]:
    """The images to tune on, with some of the `field`'s but not their labels, and those to choose by."""
    assert settings.steps
    most = min(settings.steps * settings.batch_size // DRAWS_PER_IMAGE, MOST_BYTES // cut.probe[0].numel())
    located, held, spare = locator.split(most, settings.seed)

    def beside(images: ImageSet, count: int) -> Locator:
        scored = score_images(locator.run, images, count)
        return Locator(locator.run, locator.plan, locator.grouper, scored, locator.training)

    everything = located
    if field and any(target.kind != "factor" for target in locator.plan.targets):
        everything = located + beside(field, FIELD_IMAGES).unlabelled(float(located.weights.sum()))
    materials = locator.materials(everything, settings.seed)
    # An image with no label can only be tuned on as one of a pair. Otherwise the field just lends its surroundings.
    located = everything if materials.makes_pairs else located
    given = None
    if validation:
        given = Swapper(cut, beside(validation, MOST_VALIDATION).labelled(MOST_VALIDATION), materials)
    held_out = HeldOut(Swapper(cut, held, materials), Swapper(cut, spare, materials), given)
    return Swapper(cut, located, materials), held_out


def mend(
    locator: Locator, swapper: Swapper, held_out: HeldOut, settings: Tuning, checkpoint: Path | None = None
) -> Candidate:
    """Leave the repaired weights in the swapper's classifier, and name them."""
    name = _choose(swapper, held_out, settings, checkpoint)
    if _project_factors(swapper.cut, locator) and name == "original":
        name = "projected"
    if name != "original" and (locator.grouper.evens_classes or held_out.has_validation):
        held_out.centre_classes()
    log.info(f"Kept {CANDIDATES[name]}, chosen on {held_out.images:,} held-out images.")
    return name


def _choose(swapper: Swapper, held_out: HeldOut, settings: Tuning, checkpoint: Path | None) -> Candidate:
    """Leave the candidate that does best on the held-out images in the classifier.

    The original weights were trained on those images, which flatters them, so they must surely be better to stay.
    """
    net = swapper.cut.predictor.net
    original = _weights(net)
    before = held_out.losses()
    best: tuple[Tensor, Candidate, State] | None = None
    names: list[Candidate] = ["edited", "reweighted"] if swapper.materials else ["reweighted"]
    for name in names:
        for _ in _fits(swapper, held_out, settings, name == "edited", checkpoint if name == names[0] else None):
            losses = held_out.losses()
            if best is None or losses.sum() < best[0].sum():
                best = (losses, name, _weights(net))
        net.load_state_dict(original)
    assert best
    losses, name, weights = best
    if not losses.isfinite().all() or mean_estimate(losses - before, 2 * ERROR_RATE, torch.arange(len(losses))).low > 0:
        return "original"
    net.load_state_dict(weights)
    return name


@torch.no_grad()
def _project_factors(cut: Cut, locator: Locator) -> bool:
    """Whether any went. That takes a last dense layer."""
    known = locator.grouper.known
    layer = find_last_layer(cut.predictor, cut.probe) if known.factors else None
    if layer is None:
        return False

    def layer_inputs(pixels: Tensor) -> Tensor:
        with inputs_of(layer) as found:
            cut.logits(cut.features(pixels))
        return found[-1]

    training = locator.training
    factors = torch.stack([known.values(name, training) for name in known.factors], 1)
    listed = (factors != UNKNOWN).any(1).nonzero()[:, 0]
    if not len(listed):
        return False
    rows = listed[sample_indices(len(listed), MOST_PROJECTED, 0)]
    inputs = locator.images.mapped(layer_inputs, locator.training_rows[rows], "Projecting the factors out")
    return project_out(layer, inputs, training.predictions.labels[rows], factors[rows])


def _fits(
    swapper: Swapper, held_out: HeldOut, settings: Tuning, with_edits: bool, checkpoint: Path | None
) -> Iterator[None]:
    """Pause with each fit in the classifier. Only the first process touches the `checkpoint`."""
    assert settings.steps
    if settings.method == "last-layer":
        yield from last_layers(swapper, settings, with_edits)
        return
    if swapper.materials and not with_edits:
        settings = settings.model_copy(update={"steps": max(settings.steps // PLAIN_STEPS_DIVISOR, 1)})
    how = "with" if with_edits else "without"
    log.info(f"Tuning what follows {settings.layer} {how} edits, for {settings.steps:,} steps.")
    checkpoint = checkpoint if rank() == 0 else None
    tuner = Tuner(swapper, held_out, settings, with_edits)
    if state := from_rank_zero(read_tensors(checkpoint) if checkpoint and checkpoint.exists() else None):
        tuner.restore(state)
        log.info(f"Resuming after round {len(tuner.losses)}.")
    for _ in tuner.rounds():
        if checkpoint:
            write_tensors(checkpoint, tuner.state())
    yield


def _weights(net: nn.Module) -> State:
    return {key: value.to("cpu", copy=True) for key, value in net.state_dict().items()}
