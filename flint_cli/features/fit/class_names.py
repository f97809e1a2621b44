"""The task of a training, and its classes in the order of the model's outputs."""

from collections import Counter

from flint_cli.classifiers.source import Classifier
from flint_cli.classifiers.tasks import LOCATING
from flint_cli.classifiers.tasks.locating import is_background
from flint_cli.config.fields import MAX_CLASSES
from flint_cli.config.recipe import Recipe
from flint_cli.data.labels import class_for
from flint_cli.data.samples import Source
from flint_cli.features.fit.classifier import EarlierClassifier
from flint_cli.features.fit.job import Job
from flint_cli.support.errors import InputError, listing, suggestion
from flint_cli.support.progress import log


def adopt_task(job: Job, task: str | None) -> None:
    """Note in the recipe a `task` that the model or the labels show, unless the user has set one."""
    settings = job.recipe.model
    settings.task = (settings.task or task) if settings.output is None else None  # type: ignore[assignment]
    if settings.has_several_answers:
        job.recipe.data.multi_label = True
    if settings.task in LOCATING and not job.posthoc:
        raise InputError(f"flint train does not train {settings.task} models. Use flint check or flint posthoc.")


def choose_outputs(recipe: Recipe, classifier: Classifier, source: Source) -> None:
    """Of a model that names its outputs, take those that the data or `--classes` name, and no background."""
    names = classifier.classes
    if not names or recipe.model.class_map:
        return
    things = [name for name in names if not is_background(name)]
    found = source.train.classes
    if found and all(name.isdecimal() for name in found) and not (source.named and set(found) <= set(things)):
        # Bare numbers, as YOLO's are, count all of the model's classes, and not only those chosen.
        recipe.data.rename = {str(number): name for number, name in enumerate(things)} | recipe.data.rename
        found = []
    wanted = recipe.data.classes or found
    matches = {name: class_for(name, things) for name in wanted}
    chosen = {name: names.index(match) for name, match in matches.items() if match}
    if not chosen and len(wanted) in (len(names), len(things)) and matches:
        return  # They are other words for the same outputs.
    if recipe.data.classes and (unknown := [name for name, match in matches.items() if not match]):
        raise InputError(f"--classes {unknown[0]}: the model has no such class. {suggestion(unknown[0], things)}")
    recipe.model.class_map = chosen or {name: names.index(name) for name in things}
    recipe.data.classes = None


def class_names(job: Job, classifier: Classifier, source: Source) -> list[str]:
    """Empty if only the model's width can tell."""
    settings = job.recipe.model
    found = source.train.classes
    given = job.recipe.data.classes
    is_typed = job.fixed_classes and given
    earlier = classifier.run.manifest.classes if isinstance(classifier, EarlierClassifier) else None
    if not job.posthoc and (not (source.train.labelled or source.train.ticks is not None) or len(found) < 2):
        raise InputError(f"Training needs two or more labelled classes; found {listing(found) or 'no labels'}.")
    if settings.class_map and is_typed:
        raise InputError("The recipe's model.class_map already names the classes. Drop --classes.")
    if settings.class_map:
        classes = list(settings.class_map)
    elif settings.output is not None:
        classes = given or ["no", "yes"]
    elif not given:
        classes = (earlier or _own_labels(classifier.classes, source)) if job.posthoc else found
    else:
        fits = set(found) <= set(given) if job.posthoc else set(found) == set(given)
        classes = given
        if not (fits or is_typed or earlier or settings.has_several_answers) and source.named:
            log.info(f"The classes found in the data replace the recipe's: {listing(found)}.")
            classes = found
    if len(classes) > MAX_CLASSES:
        raise InputError(f"{len(classes):,} classes are over the limit of {MAX_CLASSES:,}.")
    return classes


def fitting_classes(classes: list[str], outputs: int) -> list[str]:
    """`classes`, if there is one for each of the model's `outputs`; numbers, if none are named."""
    if outputs > MAX_CLASSES:
        raise InputError(f"{outputs:,} outputs are over the limit of {MAX_CLASSES:,}. Pick some in model.class_map.")
    if classes and len(classes) != outputs:
        raise InputError(
            f"The model has {outputs} outputs, but there are {len(classes)} classes ({listing(classes, 5)}). "
            "Name every output in order with --classes, or give each class its output in the recipe: "
            f"model.class_map: {{{classes[0]}: 0, ...}}. If the outputs are embeddings, give --head, or pass "
            "--set model.embedding=pooled to fit a linear probe."
        )
    return classes or [str(number) for number in range(outputs)]


def _own_labels(labels: list[str] | None, source: Source) -> list[str]:
    """The model's labels, each spelt as the data spell it: the folder `Tench` is ImageNet's `tench, Tinca tinca`."""
    found = source.train.classes
    if not labels:
        return found
    counts = Counter(labels)
    names = [f"{label} ({output})" if counts[label] > 1 else label for output, label in enumerate(labels)]
    for name in [name for name in found if name not in names]:
        outputs = [n for n, label in enumerate(labels) if _plain(name) in map(_plain, [label, *label.split(",")])]
        if len(outputs) == 1 and names[outputs[0]] not in found:
            names[outputs[0]] = name
    if set(found) <= set(names) or not source.named:
        return names
    if len(found) != len(names):
        return names if set(found) & set(names) else found
    log.info(
        f"The model calls its outputs {listing(labels, 5)}, and the data's classes are {listing(found, 5)}. "
        "Taking them to be in the same order; otherwise give the order with --classes."
    )
    return found


def _plain(name: str) -> str:
    return " ".join(name.casefold().replace("_", " ").replace("-", " ").split())
