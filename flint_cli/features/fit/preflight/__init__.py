"""Before a fit: is this the model that the user runs, and does it get the pixels that it was trained on?"""

import torch

from flint_cli.classifiers.linear_head import Headed
from flint_cli.classifiers.source import Classifier
from flint_cli.config.recipe import Recipe
from flint_cli.config.recipe_files import is_set, typed_settings
from flint_cli.data.labels import class_for
from flint_cli.features.fit.accuracy import OVERRULE, better_order, mean_auc, order_error
from flint_cli.features.fit.preflight.batch_norm import channel_order, remembered_input
from flint_cli.features.fit.preflight.search import more_accurate
from flint_cli.features.fit.preflight.trials import SAMPLE, Trials
from flint_cli.features.fit.ready import Ready
from flint_cli.support.deadline import NEVER
from flint_cli.support.errors import InputError, listing
from flint_cli.support.files import Json
from flint_cli.support.progress import log
from flint_cli.support.randomness import keeping_random_state

BUDGET_SHARE = 0.15
INPUT_SETTINGS = ("size", "resize", "crop", "mean", "std", "channel_order", "transform")
# With an AUC below this on the first images, more are drawn to judge by.
SURE_AUC = 0.9
# One that a working classifier reaches. A model is at chance only on images enough to rule that out.
WORKING_AUC = 0.75
# A head whose likeliest class usually leads by more, in logits, was fitted to shorter embeddings.
LARGEST_LEAD = 50


@keeping_random_state()
def preflight(ready: Ready) -> tuple[Json, str]:
    """The settings that the training images call for, by dotted key, and the evidence for the reading, in words."""
    job, classifier, predictor, images = ready
    settings = job.recipe.model
    is_labelled = images.train.samples.labelled and len(images.train.labels.unique()) > 1
    if classifier.guesses and not is_labelled:
        key, values = next(iter(classifier.guesses.items()))
        raise InputError(
            f"The weights do not record model.{key}, and without labels it cannot be tested. Give labelled images, "
            f"or set it to one of {listing(str(value).lower() for value in values)} with --set model.{key}=VALUE."
        )
    guesses = dict(classifier.guesses)
    if settings.head and isinstance(predictor.net, Headed):
        # A head's file does not say which embedding it was fitted to.
        ways: Json = {"embedding": predictor.net.fitting(), "unit_embedding": [False, True]}
        guesses |= {key: values for key, values in ways.items() if getattr(settings, key) is None}
    has_own_input = classifier.has_own_input and not any(is_set(job.recipe, f"data.{key}") for key in INPUT_SETTINGS)
    trials = Trials(ready)
    # A Dataset gives the model's input itself.
    found = _better_settings(trials, guesses, tests_input=not has_own_input and job.images is None)
    if guessed := {f"model.{key}": values[0] for key, values in classifier.guesses.items()}:
        log.info(f"The weights do not record this, and no other value does better: {typed_settings(guessed | found)}")
    if "unit_embedding" in guesses:
        _check_scale(trials.logits(found))
    if job.expect or not (is_labelled or images.train.samples.ticks is not None):
        return found, ""
    is_named = all(class_for(name, classifier.classes or []) for name in images.source.train.classes)
    is_stated = has_own_input and bool(is_named or classifier.zero_shot or settings.class_map)
    return found, _proven_order(trials, found, is_stated)


def warn_of_untested(recipe: Recipe, classifier: Classifier) -> None:
    if classifier.mean_warning and not (recipe.data.mean or recipe.data.std or recipe.data.transform):
        log.warning(classifier.mean_warning)
    for key, values in classifier.guesses.items():
        log.warning(f"The weights do not record model.{key}. Taking it to be {str(values[0]).lower()}.")


def _better_settings(trials: Trials, guesses: Json, tests_input: bool) -> Json:
    """The batch norms are asked first, and then the labels. Without `tests_input`, only the `guesses` are tested."""
    found: Json = {}
    trials.deadline = trials.ready.job.deadline.sooner(BUDGET_SHARE)
    try:
        found, knows_order = remembered_input(trials) if tests_input else ({}, True)
        if trials.is_labelled and (tests_input or guesses):
            found |= more_accurate(trials, found, guesses, tests_input)
        if not knows_order and "data.channel_order" not in found:
            found |= channel_order(trials, found)
    except TimeoutError:
        log.warning("The budget cut the test of the preprocessing short. To be sure, give --transform or --expect.")
    trials.deadline = NEVER
    return found


def _check_scale(logits: torch.Tensor) -> None:
    """Embeddings of another length give much the same answers, so only the `logits` (N, C) can show it."""
    lead = float(-logits.topk(2).values.diff().median()) if logits.shape[1] > 1 else 0
    if lead > LARGEST_LEAD:
        raise InputError(
            f"The head's answers usually lead by {lead:.0f} in logits, as if it was fitted to embeddings of unit "
            "length. If so, pass --set model.unit_embedding=true, and else --set model.unit_embedding=false."
        )


def _proven_order(trials: Trials, settings: Json, is_stated: bool) -> str:
    """Stop unless the classes' order beats chance and every other. All that `is_stated` by the maker may be poor."""

    def scores() -> torch.Tensor:
        logits = trials.logits(settings)
        return logits.log_softmax(1) if trials.targets.ndim == 1 else logits

    if mean_auc(scores(), trials.targets)[0] < SURE_AUC and not is_stated:
        trials.draw(SAMPLE)
    if order := better_order(scores(), trials.targets):
        raise order_error(order, trials.classes)
    auc, error = mean_auc(scores(), trials.targets)
    evidence = f"a mean AUC of {auc:.2f} on {len(trials.rows)} training images"
    is_at_chance = auc < 0.5 + 2 * error and auc + 2 * error < WORKING_AUC
    if is_at_chance and not is_stated and trials.logits(settings).isfinite().all():
        raise InputError(
            f"The model is at chance, with {evidence}, so flint may be misreading it: as "
            f"{trials.ready.predictor.scores.describe()}, for {listing(trials.classes, 5)}. Check --weights "
            f"and --classes, and give its preprocessing as --transform FILE.py:NAME. If it is that poor, {OVERRULE}."
        )
    return f" ({evidence})" if error < 1 else ""
