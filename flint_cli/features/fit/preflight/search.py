"""Finding the settings under which a classifier is clearly more accurate, one step of the preprocessing at a time.

Those that the user left open are used. For the user's own, flint stops.
"""

from operator import attrgetter

import torch
from scipy import stats
from torch import Tensor

from flint_cli.classifiers.weight_sets import AVERAGED, RAW
from flint_cli.config.recipe_files import is_set, typed_settings, with_settings
from flint_cli.features.fit.accuracy import better_order, mean_auc, mean_recall, p_better
from flint_cli.features.fit.preflight.candidates import Candidate, candidates, normalisations
from flint_cli.features.fit.preflight.trials import SAMPLE, Trials
from flint_cli.support.errors import InputError
from flint_cli.support.files import Json
from flint_cli.support.progress import log, track

MOST_STEPS = 3
# A candidate is first tried on so many wrong and right images, and dropped once it no longer promises enough.
HEATS = ((8, 0), (8, 12), (24, 32))
# So many of the most promising, and the likeliest, are then tried on all.
FINALISTS = 3
FIRST_HEAT = 16
# A step must promise to mend this share of the mistakes, or of all images.
STEP_MISTAKES = 0.25
STEP_IMAGES = 0.06
STEP_P = 0.02
# Of two candidates that differ by less than this p-value, the likelier is taken.
TIE_P = 0.1
# Clearly better: half of the mistakes are gone, or this share of the images mended, beyond chance among all tried.
CLEAR_IMAGES = 0.15
CLEAR_P = 0.0005
# A working classifier is this share of the way from chance to perfect.
WORKING = 0.25
# The share of the wrongly ranked pairs of images that a better ranking mends.
RANKING_GAIN = 0.25
LESS_SPREAD = 0.6
# Two explanations whose accuracies are this near are as good as each other.
AS_GOOD = 0.02
GEOMETRY = {"data.size", "data.resize", "data.crop", "data.padding"}
USED = "Those settings are used. To be sure, give --transform or --expect."
SURE = "If yours is right, prove it with --expect FILE, or pass --set data.search=false."
# The settings that are taken for each step.
Steps = dict[str, Json]


def more_accurate(trials: Trials, start: Json, guesses: Json, tests_input: bool) -> Json:
    """The changes to `start`. `guesses` has the values of each `model` setting that is open, the assumed one first."""
    if (~trials.are_right(start)).sum() <= 1:
        return {}
    trials.draw(SAMPLE)
    if not _could_be_beaten(trials.are_right(start), CLEAR_P):
        return {}
    log.info("Trying other preprocessing on a sample of the images.")
    every = [(key, {f"model.{key}": value}) for key, values in guesses.items() for value in values[1:]]
    every += candidates(trials, start) if tests_input else []
    free = [(step, settings) for step, settings in every if not _overrules(settings, trials, start)]
    found = _clearly_better(trials, free, start)
    overruled = _clearly_better(trials, every, start | found) if len(free) < len(every) else {}
    return _settle(trials, start, found | overruled, bool(overruled)) if found or overruled else {}


def _overrules(settings: Json, trials: Trials, known: Json) -> bool:
    """Whether the `settings` change one that the user gave, or a normalisation `known` from a batch norm."""
    recipe = trials.recipe
    changed = with_settings(recipe, settings)
    is_typed = any(is_set(recipe, key) and attrgetter(key)(recipe) != attrgetter(key)(changed) for key in settings)
    scales = {"data.mean", "data.std"} & known.keys() & settings.keys()
    return is_typed or any(sorted(settings[key]) != sorted(known[key]) for key in scales)


def _clearly_better(trials: Trials, tried: list[Candidate], start: Json) -> Json:
    """The changes to `start`, if any, that make the classifier clearly more accurate."""
    taken: Steps = {}
    for _ in range(MOST_STEPS):
        options = [_without(taken, step) | {step: settings} for step, settings in tried if taken.get(step) != settings]
        if not (better := _best_step(trials, start, taken, options)):
            break
        taken = better
    for step in list(taken):
        fewer = _without(taken, step)
        if p_better(*(trials.are_right(start | _merged(way)) for way in (taken, fewer))) >= STEP_P:
            taken = fewer
    found = _merged(taken)
    return found if found and _is_clear(trials.logits(start | found), trials.logits(start), trials.targets) else {}


def _without(steps: Steps, left_out: str) -> Steps:
    return {step: settings for step, settings in steps.items() if step != left_out}


def _merged(steps: Steps) -> Json:
    return {key: value for settings in steps.values() for key, value in settings.items()}


def _best_step(trials: Trials, start: Json, taken: Steps, options: list[Steps]) -> Steps:
    now = trials.are_right(start | _merged(taken))
    if not _could_be_beaten(now, STEP_P):
        return {}
    error = 1 - float(now.float().mean())

    def promise(option: Steps, wrong: int, right: int) -> float:
        """The share of all images that it would gain, to judge by so many."""
        mended = trials.are_right(start | _merged(option), trials.rows[~now][:wrong]).float().mean()
        broken = (~trials.are_right(start | _merged(option), trials.rows[now][:right])).float().mean().nan_to_num()
        return float(error * mended - (1 - error) * broken)

    needed = min(STEP_MISTAKES * error, STEP_IMAGES)
    for heat in HEATS:
        options = [one for one in track(options, "Trying preprocessing", len(options)) if promise(one, *heat) >= needed]
    ranked = options[:1] + sorted(options, key=lambda option: -promise(option, *HEATS[-1]))[:FINALISTS]
    options = [option for option in options if option in ranked]
    finals = [(one, trials.are_right(start | _merged(one))) for one in track(options, "Trying the best", len(options))]
    finals = [(option, right) for option, right in finals if p_better(right, now) < STEP_P]
    best = max((right for _, right in finals), key=lambda right: int(right.sum()), default=now)
    return next((option for option, right in finals if p_better(best, right) > TIE_P), {})


def _could_be_beaten(right: Tensor, p_value: float) -> bool:
    """Whether a classifier that is `right` (N,) on these makes mistakes enough for another to be clearly better."""
    return p_better(torch.ones_like(right), right) < p_value


def _is_clear(new: Tensor, old: Tensor, labels: Tensor) -> bool:
    """From logits (N, C). Merely leaning towards the commonest class, or the rarest, is no gain."""
    right, right_before = (logits.nan_to_num().argmax(1) == labels for logits in (new, old))
    gain = float(right.float().mean() - right_before.float().mean())
    is_large = gain >= min(CLEAR_IMAGES, (1 - float(right_before.float().mean())) / 2)
    recall, recall_before = (mean_recall(one, labels) for one in (right, right_before))
    is_sound = recall > max(recall_before, _halfway(labels)) and _auc(new, labels) > _auc(old, labels) - 0.01
    return is_large and is_sound and p_better(right, right_before) < CLEAR_P


def _settle(trials: Trials, start: Json, best: Json, overruled: bool) -> Json:
    """`best`, unless something else explains the mistakes as well. It is `overruled` if it undoes a known setting."""

    def accuracy(changes: Json) -> float:
        return float(trials.are_right(start | changes).float().mean())

    recipe = trials.recipe
    after = accuracy(best)
    if recipe.model.weights and any(accuracy({"model.weight_set": one}) > after - AS_GOOD for one in (RAW, AVERAGED)):
        return {}  # The checkpoint's other set has been named, and shows that the input suits the model.
    gain = f"On {len(trials.rows):,} training images, the model is right on {after:.0%}, not {accuracy({}):.0%}, with: "
    gain += typed_settings(best)
    old, new = (trials.logits(start | way).nan_to_num() for way in ({}, best))
    if order := better_order(old.log_softmax(1), trials.targets):
        reordered = float((old.new_tensor(order)[old.argmax(1)] == trials.targets).float().mean())
        if reordered > after + AS_GOOD:
            return {}  # The check of the classes' order will say so.
        if reordered > after - AS_GOOD and recipe.data.classes:
            names = ",".join(trials.classes[c] for c in order)
            raise InputError(f"{gain}\nSo it is with --classes {names}. Give the one that is true.")
    # Input that blurs a misleading cue away is more accurate too, and an audit of it would miss the shortcut.
    # Other settings change how loud the input or the head is, and with it the spread of any model's scores.
    if set(best) <= GEOMETRY and _spread(new) < LESS_SPREAD * _spread(old):
        log.warning(f"{gain}\nBut they may only blur a cue away, so they are not used.")
        return {}
    if overruled:
        raise InputError(f"The preprocessing does not suit this model. {gain}\n{SURE}")
    is_rescaled = "data.std" in best and not start
    if is_rescaled and _could_be_bias(new, old, trials.targets):
        raise InputError(
            f"{gain}\nBut it tells the classes apart as well without, so it may only lean against some. Give those "
            "settings if it was trained with them, and else --set data.search=false."
        )
    for likelier in normalisations(trials.pixels()) if is_rescaled else ():
        if sorted(likelier["data.std"]) == sorted(best["data.std"]):
            break
        if p_better(trials.are_right(start | best), trials.are_right(start | best | likelier)) > CLEAR_P:
            raise InputError(f"{gain}\nIt is nearly as good with {typed_settings(likelier)}. Give the true settings.")
    log.warning(f"{gain}\n{USED}")
    return best


def _could_be_bias(new: Tensor, old: Tensor, labels: Tensor) -> bool:
    """Whether the `old` logits (N, C) are those of a working classifier that ranks the images as well as the `new`.

    Then it may only lean against some class, and louder input would hide a real fault.
    """
    chance = 1 / len(labels.unique())
    works = mean_recall(old.nan_to_num().argmax(1) == labels, labels) > chance + WORKING * (1 - chance)
    return works and 1 - _auc(new, labels) >= (1 - RANKING_GAIN) * (1 - _auc(old, labels))


def is_surer(trials: Trials, settings: Json, start: Json, p_value: float) -> bool:
    """Whether `settings` keep a classifier as accurate as it is with `start`, and make it surer of the labels."""

    def gains(rows: Tensor) -> Tensor:
        new, old = (_margins(trials.logits(way, rows), trials.targets[rows]) for way in (settings, start))
        return (new - old).nan_to_num()

    def recall(way: Json) -> float:
        return mean_recall(trials.are_right(way), trials.targets)

    # A model that is often wrong would only be less sure of its mistakes.
    if recall(start) <= _halfway(trials.targets) or gains(trials.rows[:FIRST_HEAT]).median() <= 0:
        return False
    # A change that only hid a misleading cue would narrow the scores.
    if recall(settings) < recall(start) or _spread(trials.logits(settings)) < _spread(trials.logits(start)):
        return False
    return bool(stats.wilcoxon(gains(trials.rows), alternative="greater").pvalue < p_value)


def _margins(logits: Tensor, labels: Tensor) -> Tensor:
    """The log-odds (N,) of the `labels` (N,). Each class's mean logit is taken off, so that leaning gains nothing."""
    centred = logits - logits.mean(0)
    own = centred.gather(1, labels[:, None])[:, 0]
    return own - centred.scatter(1, labels[:, None], -torch.inf).logsumexp(1)


def _spread(logits: Tensor) -> float:
    return float((logits - logits.mean(1, keepdim=True)).std(0).mean())


def _halfway(labels: Tensor) -> float:
    """The balanced accuracy that lies halfway between chance and perfect."""
    return (1 + 1 / len(labels.unique())) / 2


def _auc(logits: Tensor, labels: Tensor) -> float:
    # Less their mean, and not as probabilities, so that an offset for a class changes no ranking.
    return mean_auc(logits - logits.mean(1, keepdim=True), labels)[0]
