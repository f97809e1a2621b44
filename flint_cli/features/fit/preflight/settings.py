"""Deciding what to do about better settings: use those that the user left open, and stop for the user's own."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import islice
from operator import attrgetter

import numpy as np
import torch

from flint_cli.classifiers.predictor import Predictor
from flint_cli.classifiers.source import Classifier
from flint_cli.classifiers.weight_sets import AVERAGED, RAW
from flint_cli.config.recipe import Recipe
from flint_cli.config.recipe_files import is_set, typed_settings, with_settings
from flint_cli.data.images import Header, Preprocessing
from flint_cli.data.imageset import ImageSet, to_float
from flint_cli.features.fit.accuracy import best_order
from flint_cli.features.fit.classifier import resolve_preprocessing
from flint_cli.features.fit.preflight.batch_norm import remembered_normalisation
from flint_cli.features.fit.preflight.candidates import Candidate, candidates, normalisations, other_order
from flint_cli.features.fit.preflight.search import (
    clearly_better,
    could_be_beaten,
    could_be_bias,
    could_hide_cue,
    is_surer,
)
from flint_cli.features.fit.preflight.trials import Trials
from flint_cli.support.errors import InputError, listing
from flint_cli.support.files import Json
from flint_cli.support.progress import hushed, log

SAMPLE = 192
# With at most one mistake among the first so many, nothing else could be clearly better.
FIRST = 64
STATISTICS_IMAGES = 24
# Two explanations whose accuracies are this near are as good as each other.
AS_GOOD = 0.02
GEOMETRY = ("data.size", "data.resize", "data.crop", "data.padding")
USED = "Those settings are used. To be sure, give --transform or --expect."
SURE = "If yours is right, prove it with --expect FILE, or pass --set data.search=false."


@dataclass(frozen=True)
class Assumed:
    """A classifier as the recipe sets it up. `reload` gives it anew for other `model` settings."""

    recipe: Recipe
    classifier: Classifier
    predictor: Predictor
    images: ImageSet
    classes: list[str]
    shapes: Counter[tuple[int, int, int]]
    reload: Callable[[Recipe], Classifier]


def better_settings(assumed: Assumed) -> Json:
    """The changes to the recipe that the training images call for, by dotted key."""
    images = assumed.images
    guesses = assumed.classifier.guesses
    is_labelled = images.samples.labelled and len(images.labels.unique()) > 1
    if guesses and not is_labelled:
        key, values = next(iter(guesses.items()))
        raise InputError(
            f"The weights do not record model.{key}, and without labels it cannot be tested. Give labelled images, "
            f"or set it to one of {listing(str(value).lower() for value in values)} with --set model.{key}=VALUE."
        )
    trials = _trials(assumed, FIRST)
    found = _from_batch_norm(assumed, trials, is_labelled)
    if is_labelled and int((~trials.are_right(found, _rows(trials))).sum()) > 1:
        found |= _from_accuracy(assumed, _trials(assumed, SAMPLE, trials), found)
    if is_labelled and "data.channel_order" not in found:
        found |= _from_confidence(assumed, trials, found)
    if guesses and not any(key.startswith("model.") for key in found):
        guessed = typed_settings({f"model.{key}": values[0] for key, values in guesses.items()})
        log.info(f"The weights do not record this, and no other value does clearly better on the images: {guessed}")
    return found


def _trials(assumed: Assumed, count: int, earlier: Trials | None = None) -> Trials:
    """On the first `count` readable images of a fixed shuffle."""
    images = assumed.images
    order = np.random.RandomState(0).permutation(len(images)).tolist()
    decoded = dict(islice(images.readable(order), count))
    sample = images.subset(np.array(list(decoded), np.int64))
    trials = earlier or Trials(sample, _builder(assumed), len(assumed.classes))
    trials.use(sample, list(decoded.values()))
    return trials


def _builder(assumed: Assumed) -> Callable[[Json], tuple[Predictor, Preprocessing]]:
    predictors = {"{}": assumed.predictor}

    def build(settings: Json) -> tuple[Predictor, Preprocessing]:
        recipe = with_settings(assumed.recipe, settings)
        model = repr({key: value for key, value in settings.items() if key.startswith("model.")})
        with hushed():
            steps = resolve_preprocessing(recipe.data, assumed.classifier, assumed.shapes, assumed.images.preprocessing)
            if model not in predictors:
                net = assumed.reload(recipe).net
                assert net is not None
                is_channels_last = assumed.predictor.memory_format == torch.channels_last
                predictors[model] = Predictor(net, steps, is_channels_last).to(assumed.images.device).eval()
        predictor = predictors[model].with_preprocessing(steps)
        predictor.scores = replace(assumed.predictor.scores, thresholds=None)
        return predictor, steps

    return build


def _rows(trials: Trials) -> torch.Tensor:
    return torch.arange(len(trials.labels))


def _sample_pixels(trials: Trials) -> torch.Tensor:
    """Pixels (n, C, H, W) as the recipe prepares them."""
    pixels = trials.pixels(trials.images.preprocessing, _rows(trials)[:STATISTICS_IMAGES].tolist())
    return to_float(torch.from_numpy(np.stack(pixels)).to(trials.images.device))


def _from_batch_norm(assumed: Assumed, trials: Trials, is_labelled: bool) -> Json:
    """For a model whose source gives no normalisation."""
    data = assumed.recipe.data
    if data.mean or data.std or data.transform:
        return {}
    found = None
    if assumed.classifier.expects.mean is None and not data.channel_order:
        pixels = _sample_pixels(trials)
        # The last is the images' own, which would also suit images unlike those that the model was trained on.
        found = remembered_normalisation(
            assumed.predictor, pixels, normalisations(pixels)[: None if is_labelled else -1]
        )
    if found and is_labelled:
        right, right_before = (int(trials.are_right(way, _rows(trials)).sum()) for way in (found, {}))
        found = found if right >= right_before else None
    if found:
        log.warning(f"The model's first batch norm was trained on other input. Using: {typed_settings(found)}")
    elif found is None and assumed.classifier.mean_warning:
        log.warning(assumed.classifier.mean_warning)
    return found or {}


def _from_confidence(assumed: Assumed, trials: Trials, start: Json) -> Json:
    """With its channels swapped a model is often as accurate, and only less sure."""
    data = assumed.recipe.data
    steps = trials.images.preprocessing
    if steps.channels != 3 or data.channel_order or data.transform:
        return {}
    other = other_order(steps, _sample_pixels(trials), start)
    if not is_surer(trials, start | other, start):
        return {}
    log.warning(
        f"On {len(trials.labels):,} training images, the model is clearly surer of the right class with: "
        f"{typed_settings(other)}\n{USED}"
    )
    return other


def _from_accuracy(assumed: Assumed, trials: Trials, start: Json) -> Json:
    if not could_be_beaten(trials.are_right(start, _rows(trials))):
        return {}
    log.info("Trying other preprocessing on a sample of the images.")
    samples = trials.images.samples
    headers = [Header.of(path) for path in samples.images[samples.rows]] if samples.are_files else []
    native = list(dict.fromkeys(shape[:2] for shape in assumed.shapes))
    every = list(candidates(trials.images.preprocessing, assumed.classifier, _sample_pixels(trials), headers, native))
    free = [candidate for candidate in every if not _overruled(candidate, assumed.recipe)]
    found = clearly_better(trials, free, start) or {}
    overruled = clearly_better(trials, every, start | found) if len(free) < len(every) else None
    best = found | (overruled or {})
    return _settle(assumed, trials, start, best, bool(overruled)) if best else {}


def _settle(assumed: Assumed, trials: Trials, start: Json, best: Json, overruled: bool) -> Json:
    """`best`, unless something else explains the mistakes as well. It is `overruled` if the user set otherwise."""

    def accuracy(changes: Json) -> float:
        return float(trials.are_right(start | changes, _rows(trials)).float().mean())

    after = accuracy(best)
    other_weights = [{"model.weight_set": name} for name in (RAW, AVERAGED)] if assumed.recipe.model.weights else []
    if any(accuracy(changes) > after - AS_GOOD for changes in other_weights):
        return {}  # The checkpoint's other set has been named, and shows that the input suits the model.
    gain = (
        f"On {len(trials.labels):,} training images, the model is right on {after:.0%}, not {accuracy({}):.0%}, with:"
    )
    old, new = (trials.logits(start | way, _rows(trials)) for way in ({}, best))
    order, reordered = best_order(old.nan_to_num().argmax(1), trials.labels, len(assumed.classes))
    if reordered > after + AS_GOOD:
        return {}  # The check of the classes' order will say so.
    if reordered > after - AS_GOOD and assumed.recipe.data.classes:
        names = ",".join(assumed.classes[c] for c in order)
        raise InputError(f"{gain} {typed_settings(best)}\nSo it is with --classes {names}. Give the one that is true.")
    # Other settings change how loud the input or the head is, and with it the spread of any model's scores.
    if set(best) <= set(GEOMETRY) and could_hide_cue(new, old):
        log.warning(f"{gain} {typed_settings(best)}\nBut they may only blur a cue away, so they are not used.")
        return {}
    if overruled:
        raise InputError(f"Your preprocessing does not suit this model. {gain} {typed_settings(best)}\n{SURE}")
    if "data.std" in best and could_be_bias(new, old, trials.labels):
        raise InputError(
            f"{gain} {typed_settings(best)}\nBut it tells the classes apart as well without, so it may only lean "
            "against some. Give those settings if it was trained with them, and else --set data.search=false."
        )
    log.warning(f"{gain} {typed_settings(best)}\n{USED}")
    return best


def _overruled(candidate: Candidate, recipe: Recipe) -> bool:
    """Whether the user has set something that the candidate would change."""
    changed = with_settings(recipe, candidate.settings)
    return any(
        is_set(recipe, key) and attrgetter(key)(recipe) != attrgetter(key)(changed) for key in candidate.settings
    )
