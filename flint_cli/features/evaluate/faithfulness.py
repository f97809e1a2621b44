"""Do explanations point at what f needs? Both tests take things out of images, and ask f again."""

import torch
from torch import Tensor

from flint_cli.classifiers.predictor import Predictor
from flint_cli.classifiers.tasks import Task
from flint_cli.data.imageset import ImageSet
from flint_cli.interpreter.model import Flint
from flint_cli.interpreter.regions import enlarge, hide, highest, region
from flint_cli.interpreter.relevance import contributions, local_relevance
from flint_cli.interpreter.removal import inpaint
from flint_cli.support.files import Json

HIDDEN_SHARE = 0.3
# A model that gives probabilities can have infinite logits.
LARGEST_LOGIT = 100.0


@torch.no_grad()
def deletion(model: Flint, images: ImageSet, colour: list[float]) -> Json:
    """f's mean probability for its own class with the maps' top 30% hidden, with each control's, and with none."""
    random = torch.Generator().manual_seed(0)
    noise = torch.stack([torch.rand(model.attributes.grid, generator=random) for _ in range(len(images))])
    predictor = model.predictor

    def left(indices: Tensor, pixels: Tensor) -> dict[str, float]:
        logits, taps = predictor(pixels)
        maps = model.attributes(taps).maps
        assert maps is not None
        size = pixels.shape[2:]
        intact, classes = predictor.task.chances(logits).max(1)
        rows, columns = (torch.arange(side, device=pixels.device) - (side - 1) / 2 for side in size)
        rankings = {
            "deletion": enlarge((maps * model.head.T[classes].clamp_min(0)[:, None, None]).sum(3), size),
            "deletion_random": enlarge(noise[indices].to(pixels.device), size),
            "deletion_centre": -(rows[:, None].square() + columns.square()).expand(len(pixels), 1, *size),
            "deletion_energy": enlarge(model.attributes.energy(taps)[..., 0], size),
        }
        sums = {"deletion_none": float(intact.sum())}
        for name, ranking in rankings.items():
            hidden = predictor.logits(hide(pixels, highest(ranking, HIDDEN_SHARE), colour))
            sums[name] = float(predictor.task.chances(hidden).gather(1, classes[:, None]).sum())
        return sums

    batches = list(images.mapped(left, "Hiding regions"))
    means = {name: sum(batch[name] for batch in batches) / len(images) for name in batches[0]}
    return means | {"deletion_images": len(images)}


@torch.no_grad()
def removal(model: Flint, images: ImageSet, colour: list[float], threshold: float) -> Json:
    """An explanation is a claim: if an attribute adds 2 to a score, taking its thing out lowers f's by about 2."""

    def changes(indices: Tensor, pixels: Tensor) -> Tensor:
        reading = model(pixels)
        maps = reading.attributes.maps
        assert maps is not None
        return score_changes(model.predictor, pixels, reading.logits, maps, model.head, indices, colour, threshold)

    return summarise(torch.cat(list(images.mapped(changes, "Taking things out"))), images.groups)


def score_changes(
    predictor: Predictor,
    pixels: Tensor,
    logits: Tensor,
    maps: Tensor,
    head: Tensor,
    turns: Tensor,
    colour: list[float],
    threshold: float,
) -> Tensor:
    """For one attribute of each image, the fall (N, 3) in f's score that is claimed, measured, and the control's.

    `maps` are (N, h, w, J). An image's `turns` (N,) picks among its relevant attributes; with none, its row is NaN.
    """
    task = predictor.task
    rows = torch.arange(len(pixels), device=pixels.device)
    classes = logits.argmax(1)
    values = maps.mean((1, 2))
    relevance = local_relevance(contributions(values, head, classes))
    counts = (relevance > threshold).sum(1)
    chosen = relevance.argsort(dim=1, descending=True, stable=True)[rows, turns.to(counts) % counts.clamp_min(1)]
    claimed = values[rows, chosen] * _margins(head[chosen], task)[rows, classes]
    mask = region(maps[rows, :, :, chosen], pixels.shape[2:])
    moved = mask.roll((mask.shape[2] // 2, mask.shape[3] // 2), (2, 3))
    scores = [logits, *(predictor.logits(inpaint(pixels, where, colour)) for where in (mask, moved))]
    before, after, control = (_margins(one.clamp(-LARGEST_LOGIT, LARGEST_LOGIT), task)[rows, classes] for one in scores)
    return torch.stack([claimed, before - after, before - control], 1).where(counts[:, None] > 0, torch.nan).cpu()


def summarise(changes: Tensor, groups: Tensor | None = None) -> Json:
    """Of `score_changes` (N, 3). Images of one of the `groups` (N,), such as a patient, vary together."""
    is_known = changes.isfinite().all(1)
    units = torch.arange(len(changes)) if groups is None else groups.cpu()
    units = units[is_known].unique(return_inverse=True)[1]
    if len(units.unique()) < 2:
        return {}
    claimed, measured, control = changes[is_known].double().T
    value, error = _congruence(claimed, measured, units)
    return {
        "removal_agreement": value,
        "removal_interval": [max(value - 1.96 * error, -1), min(value + 1.96 * error, 1)],
        "removal_control": _congruence(claimed, control, units)[0],
        "removal_images": len(claimed),
    }


def _congruence(claimed: Tensor, measured: Tensor, units: Tensor) -> tuple[float, float]:
    """2Σab / Σ(a² + b²), and its standard error. Unlike a correlation, it is 1 only if the changes are equal."""
    products = units.bincount(2 * claimed * measured)
    squares = units.bincount(claimed.square() + measured.square())
    size = squares.mean().clamp_min(1e-12)
    value = products.mean() / size
    return float(value), float((products - value * squares).std() / size / len(squares) ** 0.5)


def _margins(scores: Tensor, task: Task) -> Tensor:
    """Each class's score (N, C). A softmax ignores what all classes share, so there it is less the others' mean."""
    if not task.has_one_answer:
        return scores
    return scores - (scores.sum(1, keepdim=True) - scores) / (scores.shape[1] - 1)
