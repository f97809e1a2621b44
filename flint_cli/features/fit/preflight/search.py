"""Finding the settings under which a classifier is clearly more accurate, one step of the preprocessing at a time."""

import torch
from scipy import stats
from sklearn.metrics import roc_auc_score
from torch import Tensor

from flint_cli.features.fit.preflight.candidates import Candidate
from flint_cli.features.fit.preflight.trials import Trials
from flint_cli.support.files import Json

MOST_STEPS = 3
# A candidate is first tried on so many wrong and right images, and dropped once it no longer promises enough.
HEATS = ((8, 0), (8, 12), (24, 32))
FINALISTS = 4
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


def merged(steps: dict[str, Json]) -> Json:
    return {key: value for settings in steps.values() for key, value in settings.items()}


def clearly_better(trials: Trials, candidates: list[Candidate], start: Json) -> Json | None:
    """The changes to `start` that make the classifier clearly more accurate, if any do."""
    rows = torch.arange(len(trials.labels))
    steps: dict[str, Json] = {}
    for _ in range(MOST_STEPS):
        options = [steps | {one.step: one.settings} for one in candidates if steps.get(one.step) != one.settings]
        if not (better := _best_step(trials, start, steps, options)):
            break
        steps = better
    for name in list(steps):
        fewer = {other: settings for other, settings in steps.items() if other != name}
        outcomes = (trials.are_right(start | merged(way), rows) for way in (steps, fewer))
        steps = steps if _p_value(*outcomes) < STEP_P else fewer
    found = merged(steps)
    if found and _is_clear(trials.logits(start | found, rows), trials.logits(start, rows), trials.labels):
        return found
    return None


def _best_step(trials: Trials, start: Json, steps: dict[str, Json], options: list[dict[str, Json]]) -> Json | None:
    rows = torch.arange(len(trials.labels))
    now = trials.are_right(start | merged(steps), rows)
    if _p_value(torch.ones_like(now), now) >= STEP_P:
        return None
    error = 1 - float(now.float().mean())

    def promise(option: dict[str, Json], wrong: int, right: int) -> float:
        """The share of all images that it would gain, to judge by so many."""
        mended = trials.are_right(start | merged(option), rows[~now][:wrong]).float().mean()
        broken = (~trials.are_right(start | merged(option), rows[now][:right])).float().mean().nan_to_num()
        return float(error * mended - (1 - error) * broken)

    needed = min(STEP_MISTAKES * error, STEP_IMAGES)
    for heat in HEATS:
        options = [option for option in options if promise(option, *heat) >= needed]
    ranked = sorted(options, key=lambda option: -promise(option, *HEATS[-1]))[:FINALISTS]
    finals = [(option, trials.are_right(start | merged(option), rows)) for option in options if option in ranked]
    finals = [(option, right) for option, right in finals if _p_value(right, now) < STEP_P]
    best = max((right for _, right in finals), key=lambda right: int(right.sum()), default=now)
    return next((option for option, right in finals if _p_value(best, right) > TIE_P), None)


def is_surer(trials: Trials, settings: Json, start: Json) -> bool:
    """Whether `settings` keep a classifier as accurate as it is with `start`, and make it surer of the labels."""
    rows = torch.arange(len(trials.labels))

    def gains(some: Tensor) -> Tensor:
        new, old = (_margins(trials.logits(way, some), trials.labels[some]) for way in (settings, start))
        return (new - old).nan_to_num()

    def recall(way: Json) -> float:
        return _mean_recall(trials.are_right(way, rows), trials.labels)

    # A model that is often wrong would only be less sure of its mistakes.
    if recall(start) <= _halfway(trials.labels) or gains(rows[:FIRST_HEAT]).median() <= 0:
        return False
    # A change that only hid a misleading cue would narrow the scores.
    spread, spread_before = (_spread(trials.logits(way, rows)) for way in (settings, start))
    p_value = stats.wilcoxon(gains(rows), alternative="greater").pvalue
    return bool(recall(settings) >= recall(start) and spread >= spread_before and p_value < CLEAR_P)


def _margins(logits: Tensor, labels: Tensor) -> Tensor:
    """The log-odds (N,) of the `labels` (N,). Each class's mean logit is taken off, so that leaning gains nothing."""
    centred = logits - logits.mean(0)
    own = centred.gather(1, labels[:, None])[:, 0]
    return own - centred.scatter(1, labels[:, None], -torch.inf).logsumexp(1)


def could_be_beaten(right: Tensor) -> bool:
    """Whether a classifier that is `right` (N,) on these makes mistakes enough for another to be clearly better."""
    return _p_value(torch.ones_like(right), right) < CLEAR_P


def _is_clear(new: Tensor, old: Tensor, labels: Tensor) -> bool:
    """From logits (N, C). Merely leaning towards the commonest class, or the rarest, is no gain."""
    right, right_before = (logits.nan_to_num().argmax(1) == labels for logits in (new, old))
    gain = float(right.float().mean() - right_before.float().mean())
    is_large = gain >= min(CLEAR_IMAGES, (1 - float(right_before.float().mean())) / 2)
    recall, recall_before = (_mean_recall(one, labels) for one in (right, right_before))
    is_sound = recall > max(recall_before, _halfway(labels)) and _auc(new, labels) > _auc(old, labels) - 0.01
    return is_large and is_sound and _p_value(right, right_before) < CLEAR_P


def could_be_bias(new: Tensor, old: Tensor, labels: Tensor) -> bool:
    """Whether the `old` logits (N, C) are those of a working classifier that ranks the images as well as the `new`.

    Then it may only lean against some class, and louder input would hide a real fault.
    """
    chance = 1 / len(labels.unique())
    works = _mean_recall(old.nan_to_num().argmax(1) == labels, labels) > chance + WORKING * (1 - chance)
    return works and 1 - _auc(new, labels) >= (1 - RANKING_GAIN) * (1 - _auc(old, labels))


def could_hide_cue(new: Tensor, old: Tensor) -> bool:
    """Whether the `new` logits (N, C) differ far less from image to image than the `old`.

    Input that blurs a misleading cue away is more accurate too, and an audit of it would miss the shortcut.
    """
    return _spread(new) < LESS_SPREAD * _spread(old)


def _spread(logits: Tensor) -> float:
    return float((logits - logits.mean(1, keepdim=True)).std(0).mean())


def _p_value(new: Tensor, old: Tensor) -> float:
    """Of McNemar's exact test, that `new` (N,) is right no more often than `old` (N,)."""
    mended = int((new & ~old).sum())
    return float(stats.binom.sf(mended - 1, int((new != old).sum()), 0.5))


def _halfway(labels: Tensor) -> float:
    """The balanced accuracy that lies halfway between chance and perfect."""
    return (1 + 1 / len(labels.unique())) / 2


def _mean_recall(right: Tensor, labels: Tensor) -> float:
    return float((labels.bincount(right.double()) / labels.bincount()).nanmean())


def _auc(logits: Tensor, labels: Tensor) -> float:
    # Less their mean, and not as probabilities, so that an offset for a class changes no ranking.
    scores = (logits - logits.mean(1, keepdim=True)).nan_to_num()
    return float(torch.tensor([roc_auc_score(labels == c, scores[:, c]) for c in labels.unique().tolist()]).mean())
