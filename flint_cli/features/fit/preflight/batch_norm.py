"""The input that a model's batch norms remember. This needs no labels, and no mistakes."""

from contextlib import ExitStack, suppress

import torch
from torch import Tensor, nn

from flint_cli.config.recipe_files import typed_settings
from flint_cli.features.fit.accuracy import p_better
from flint_cli.features.fit.preflight.candidates import normalisations, other_order
from flint_cli.features.fit.preflight.search import CLEAR_P, STEP_P, TIE_P, USED, is_surer
from flint_cli.features.fit.preflight.trials import Trials
from flint_cli.support.errors import InputError
from flint_cli.support.files import Json
from flint_cli.support.progress import log, track

# A `distance` below the first is that of the input that the layer was trained on, and one above the second is not.
NEAR = 0.5
FAR = 0.9
FORGOTTEN = 1e-4
# The squared `colour_distance`, in standard errors, that chance exceeds once in a thousand for three colours.
UNLIKE = 16
# A `misfit` is about 0.5 for the very images of the training, and over 10 for other images of their kind.
FITTING = 3
# A batch norm prefers the order of the channels whose colours are this many times nearer to those that it remembers.
NEARER = 3
# The later batch norms decide for an input if every other has this many times its misfit.
LEAD = 1.5


class _Reached(Exception):
    """Ends the forward pass at the batch norm."""


class Memory:
    """How the first batch norm's input, under some `settings`, compares with its running statistics."""

    @torch.no_grad()
    def __init__(self, trials: Trials, settings: Json):
        self.settings = settings
        predictor, _ = trials.build(settings)
        layer = _settled_norm(trials)
        assert layer is not None and layer.running_mean is not None and layer.running_var is not None
        moments: list[Tensor] = []

        def note(module: nn.Module, arguments: tuple[Tensor, ...]) -> None:
            moments.append(torch.stack(torch.var_mean(arguments[0], (2, 3), correction=0)))
            raise _Reached

        for batch in trials.pixels().split(predictor.batch_limit):
            with suppress(_Reached), layer.register_forward_pre_hook(note):
                predictor.run(batch)
        variances, means = torch.cat(moments, 1).cpu() if moments else torch.ones(2, 2, layer.num_features) * torch.nan
        usual = (layer.running_var.cpu() + layer.eps).sqrt()
        self.shifts = ((means - layer.running_mean.cpu()) / usual).nan_to_num(FAR)
        self.spreads = (variances.mean(0) + means.var(0, correction=0)).sqrt() / usual

    @property
    def distance(self) -> float:
        """In natural logarithms of the spread, or in spreads: the median over the layer's channels."""
        return float(torch.hypot(self.spreads.log(), self.shifts.mean(0)).nanmedian())

    @property
    def colour_distance(self) -> float:
        """Hotelling's T² of the running mean, along the three ways in which the images' mean colours move the layer."""
        _, spreads, directions = torch.linalg.svd(self.shifts - self.shifts.mean(0), full_matrices=False)
        errors = (spreads[:3] / len(self.shifts)).clamp_min(1e-3)
        return float((directions[:3] @ self.shifts.mean(0) / errors).square().sum())


def remembered_input(trials: Trials) -> tuple[Json, bool]:
    """The settings that the batch norms call for, and whether they settle the order of the channels."""
    data = trials.recipe.data
    classifier = trials.ready.classifier
    is_stated = data.mean or data.std or data.transform
    can_tell = _settled_norm(trials) and not (data.transform or data.channel_order)
    memories = []
    if can_tell and not (is_stated or classifier.expects.get("mean")):
        memories = [Memory(trials, way if way["data.std"] != [1.0] else {}) for way in normalisations(trials.pixels())]
    later = _from_later_norms(trials, memories) if can_tell else None
    assumed = next((memory.distance for memory in memories if not memory.settings), FAR)
    found = later or {}
    if later is None and memories and assumed >= FAR:
        found = _from_first_norm(memories, trials.is_labelled)
    if later is None and not found and not is_stated and assumed >= NEAR and classifier.mean_warning:
        log.warning(classifier.mean_warning)
    if found and trials.is_labelled and p_better(trials.are_right({}), trials.are_right(found)) < STEP_P:
        raise InputError(
            f"The model's batch norms were trained with {typed_settings(found)}, but it is more accurate without. "
            "Give the settings that it was trained with, or --set data.search=false."
        )
    if found:
        log.warning(f"The model's batch norms were trained on other input. Using: {typed_settings(found)}")
    return found, later is not None


def _from_later_norms(trials: Trials, memories: list[Memory]) -> Json | None:
    """The normalisation and order of channels that they were trained with. None if they do not say clearly."""
    pixels = trials.pixels()
    # The first batch norm cheaply rules out those of quite another scale.
    nearest = min((memory.distance for memory in memories), default=0)
    ways = [memory.settings for memory in memories if memory.distance < nearest + FAR / 2] or [{}]
    if not torch.equal(pixels, pixels.flip(1)):
        ways += [way | other_order(trials.sample.preprocessing, pixels, way) for way in ways]
    if len(ways) < 2:
        return None
    misfits = [_misfit(trials, way) for way in track(ways, "Comparing with the batch norms", len(ways))]
    best, second = sorted(misfits)[:2]
    return ways[misfits.index(best)] if best < FITTING and second > LEAD * best else None


def _from_first_norm(memories: list[Memory], is_labelled: bool) -> Json:
    """Edge filters ignore an offset, so of the normalisations with the right scale the colours decide."""
    *usual, own = memories
    if near := [memory for memory in usual if memory.distance < NEAR]:
        return min(near, key=lambda memory: memory.colour_distance).settings
    # The images' own would also suit images unlike those that the model was trained on.
    return own.settings if is_labelled and own.distance < NEAR else {}


def channel_order(trials: Trials, start: Json) -> Json:
    """With its channels swapped a model is often as accurate. It may be less sure, or remember other colours."""
    data = trials.recipe.data
    if trials.sample.preprocessing.channels != 3 or data.channel_order or data.transform:
        return {}
    other = other_order(trials.sample.preprocessing, trials.pixels(), start)
    is_remembered = False
    if _settled_norm(trials):
        own, swapped = (Memory(trials, start | way) for way in ({}, other))
        is_remembered = swapped.distance < NEAR and own.colour_distance > max(UNLIKE, NEARER * swapped.colour_distance)
    if trials.is_labelled and is_surer(trials, start | other, start, TIE_P if is_remembered else CLEAR_P):
        log.warning(f"The model is clearly surer of the right class with: {typed_settings(other)}\n{USED}")
        return other
    if is_remembered and not (trials.is_labelled and is_surer(trials, start, start | other, CLEAR_P)):
        raise InputError(
            "The model's first batch norm remembers the images' colours in the other order, and no labels prove "
            f"either. If it was trained so, pass {typed_settings(start | other)}, and else set data.channel_order as "
            f"it was trained: {typed_settings({'data.channel_order': 'bgr' if 'rgb' in other.values() else 'rgb'})}."
        )
    return {}


@torch.no_grad()
def _misfit(trials: Trials, settings: Json) -> float:
    """How far the later batch norms' input under the `settings` is from their running means, in squared errors.

    Fine-tuning often freezes the early ones, which then remember other images. It is a median over channels and layers.
    """
    trials.check_time()
    predictor, _ = trials.build(settings)
    layers = [one for one in predictor.net.modules() if isinstance(one, nn.BatchNorm2d) and one.track_running_stats]
    shifts: dict[nn.Module, list[Tensor]] = {}

    def note(layer: nn.BatchNorm2d, arguments: tuple[Tensor, ...]) -> None:
        assert layer.running_mean is not None
        shifts.setdefault(layer, []).append(arguments[0].mean((2, 3)) - layer.running_mean)

    with ExitStack() as hooks:
        for layer in layers[len(layers) // 2 :]:
            hooks.enter_context(layer.register_forward_pre_hook(note))
        predictor.logits(trials.pixels())
    squares = [(len(one) * one.mean(0).square() / one.var(0)).nanmedian() for one in map(torch.cat, shifts.values())]
    return float(torch.stack(squares).nanmedian().nan_to_num(torch.inf)) if squares else torch.inf


def _settled_norm(trials: Trials) -> nn.BatchNorm2d | None:
    """The first, if it has forgotten the statistics that it began with. Old checkpoints did not count their steps."""
    layer = next((layer for layer in trials.ready.predictor.modules() if isinstance(layer, nn.BatchNorm2d)), None)
    if layer is None or layer.running_var is None or bool((layer.running_var == 1).all()):
        return None
    steps = int(layer.num_batches_tracked or 0)
    return layer if not steps or not layer.momentum or (1 - layer.momentum) ** steps < FORGOTTEN else None
