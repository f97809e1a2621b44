"""Which attribute network suits a classifier, where the recipe names none."""

from flint_cli.classifiers.predictor import Predictor
from flint_cli.config.recipe import Recipe
from flint_cli.config.recipe_files import POSTHOC, load_recipe
from flint_cli.config.training import Kind
from flint_cli.interpreter.dictionary import DEEP_CELL_PIXELS
from flint_cli.support.errors import InputError
from flint_cli.support.progress import log

SMALL_SET = 800
TRANSFORMER_LAYOUTS = ("tokens", "channels-last")
# Beyond this, the images that are clustered hold too few of each class, and the attributes are divided evenly.
MOST_CLUSTERED_CLASSES = 50
# Evidence maps start almost fitted, and have few weights to learn.
EVIDENCE_TRAINING = {"min_steps": 200, "min_images": 400}


def check_kind(recipe: Recipe, predictor: Predictor, classes: int) -> None:
    kind = recipe.interpreter.kind
    if kind in ("class-maps", "evidence-maps") and not _has_class_maps(recipe, predictor, classes):
        raise InputError(f"interpreter.kind {kind} needs an attribute per class, and a last tap with a grid.")
    if kind == "evidence-maps" and not _can_cluster_evidence(recipe, predictor, classes):
        raise InputError(
            "interpreter.kind evidence-maps needs interpreter.start clusters, and a frozen classifier that picks "
            f"one of up to {MOST_CLUSTERED_CLASSES} classes."
        )


def choose_kind(recipe: Recipe, predictor: Predictor, classes: int, images: int, image_side: int) -> None:
    """Set the recipe's `interpreter.kind`, and the length of training that goes with it."""
    sample = recipe.train.sample
    is_small = min(images, sample if isinstance(sample, int) else images) < SMALL_SET
    settings = recipe.interpreter
    settings.kind = settings.kind or _suited(recipe, predictor, classes, is_small, image_side)
    if settings.kind != "evidence-maps":
        return
    usual = load_recipe([POSTHOC]).train
    for name, value in EVIDENCE_TRAINING.items():
        if getattr(recipe.train, name) == getattr(usual, name):
            setattr(recipe.train, name, value)


def _suited(recipe: Recipe, predictor: Predictor, classes: int, is_small: bool, image_side: int) -> Kind:
    has_class_maps = _has_class_maps(recipe, predictor, classes)
    if has_class_maps and not predictor.task.has_one_answer:
        return "class-maps"  # Each class must be read from its own evidence, as none outweighs another.
    if not predictor.frozen:
        return "maps"
    if any(tap.layout in TRANSFORMER_LAYOUTS for tap in predictor.taps):
        # Attention writes the class into every token, so a class's evidence map covers the image.
        if is_small:
            _deal_attributes(recipe)
        return "maps"
    # A shallow network's last tap holds too little to be read linearly, once there are images to learn better from.
    is_deep = image_side / max(max(tap.grid) for tap in predictor.taps) >= DEEP_CELL_PIXELS
    if has_class_maps and (is_deep or is_small) and _can_cluster_evidence(recipe, predictor, classes):
        return "evidence-maps"
    return "class-maps" if has_class_maps and is_small else "maps"


def _deal_attributes(recipe: Recipe) -> None:
    """In a few images, clusters of empty background come to stand for classes."""
    if recipe.interpreter.start == "clusters":
        log.info(
            "Clustering a transformer's features needs more images, so the attributes are divided evenly "
            "among the classes instead. To cluster anyway, set interpreter.kind."
        )
    recipe.interpreter.start = "dealt"


def _has_class_maps(recipe: Recipe, predictor: Predictor, classes: int) -> bool:
    return predictor.taps[-1].cells > 1 and (recipe.interpreter.attributes or 0) >= classes


def _can_cluster_evidence(recipe: Recipe, predictor: Predictor, classes: int) -> bool:
    is_clustered = recipe.interpreter.start == "clusters" and classes <= MOST_CLUSTERED_CLASSES
    return is_clustered and predictor.frozen and predictor.task.has_one_answer
