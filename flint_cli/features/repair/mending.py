"""From located shortcuts to a changed classifier, resumable after each round."""

from pathlib import Path

from flint_cli.classifiers.layers import choose_taps, survey_layers
from flint_cli.classifiers.predictor import Predictor
from flint_cli.config.repair import Tuning, default_steps
from flint_cli.data.imageset import ImageSet
from flint_cli.features.repair.tuning.cut import Cut
from flint_cli.features.repair.tuning.last_layer import refit_last_layer
from flint_cli.features.repair.tuning.located import Located
from flint_cli.features.repair.tuning.offsets import centre_classes
from flint_cli.features.repair.tuning.swapper import Swapper
from flint_cli.features.repair.tuning.tuner import Tuner
from flint_cli.run.run import Run
from flint_cli.support.distributed import from_rank_zero, rank
from flint_cli.support.errors import InputError
from flint_cli.support.progress import log
from flint_cli.support.tensor_files import read_tensors, write_tensors

PROBE_IMAGES = 3
# The sample is drawn from about this many times over, each time with other edits, so few files need decoding.
DRAWS_PER_IMAGE = 3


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


def swappers(cut: Cut, training: Located, validation: Located | None, settings: Tuning) -> tuple[Swapper, Swapper]:
    """For a bounded sample to tune on, and for the images that choose the stopping point."""
    assert settings.steps
    if validation is None:
        training, validation = training.split(settings.seed)
    if not len(validation):
        raise InputError("There are too few training images to hold any out. Add more, or give --validation.")
    sample = training.sample(settings.steps * settings.batch_size // DRAWS_PER_IMAGE, settings.seed)
    return Swapper(cut, sample, sample), Swapper(cut, validation, sample)


def mend(swapper: Swapper, held_out: Swapper, settings: Tuning, checkpoint: Path | None = None) -> None:
    """Change the swappers' classifier in place. Only the first process touches the `checkpoint`."""
    if settings.method == "last-layer":
        refit_last_layer(swapper, held_out, settings)
        return
    log.info(f"Tuning what follows {settings.layer} on {len(swapper.located):,} images, for {settings.steps:,} steps.")
    checkpoint = checkpoint if rank() == 0 else None
    tuner = Tuner(swapper, held_out, settings)
    if state := from_rank_zero(read_tensors(checkpoint) if checkpoint and checkpoint.exists() else None):
        tuner.restore(state)
        log.info(f"Resuming after round {len(tuner.losses)}.")
    for _ in tuner.rounds():
        if checkpoint:
            write_tensors(checkpoint, tuner.state())
    log.info(f"Kept the weights of step {tuner.best_step:,}, the best on {len(held_out.located):,} held-out images.")
    if swapper.located.context is not None:
        centre_classes(held_out)
