"""Starting each class's evidence map from a linear read of the last tap."""

import torch
from sklearn.linear_model import RidgeCV
from torch import Tensor

from flint_cli.data.samples import sample_indices
from flint_cli.features.fit.tap_cache import TapCache
from flint_cli.interpreter.attributes import EVIDENCE_GAIN, ClassMapAttributes
from flint_cli.interpreter.model import Flint
from flint_cli.interpreter.reader import TapReader
from flint_cli.support.distributed import from_rank_zero

MOST_IMAGES = 4000
BATCH = 64
MATCHED_IMAGES = 256
PENALTIES = (0.1, 1, 10, 100, 1000, 10_000)


@torch.no_grad()
def start_evidence(model: Flint, cache: TapCache) -> None:
    """For a model with several answers, whose scores span a far wider range than a short training could reach."""
    network = model.attributes
    if model.predictor.task.has_one_answer:
        return
    if isinstance(network, ClassMapAttributes):
        for done, batch in enumerate(_rows(cache, MATCHED_IMAGES).split(BATCH)):
            network.follow(cache.taps(batch), 1 / (done + 1))
        weights, _ = regress_logits(network.readers[-1], cache)
        network.evidence.weight.copy_(from_rank_zero(weights) / EVIDENCE_GAIN)
        model.head.copy_(network.homes)
    match_bias(model, cache)


def regress_logits(reader: TapReader, cache: TapCache) -> tuple[Tensor, float]:
    """The weights (C, channels) that give f's logits from the mean of the last tap, and the spread of those logits."""
    rows = _rows(cache, MOST_IMAGES)
    logits = cache.centred_logits(rows).cpu()
    means = torch.cat([reader.standardise(cache.taps(batch)[-1].mean((1, 2))) for batch in rows.split(BATCH)])
    fitted = RidgeCV(PENALTIES).fit(means.cpu().double().numpy(), logits.double().numpy())
    spread = float((logits - logits.mean(0)).square().mean().sqrt())
    return torch.from_numpy(fitted.coef_).float().view(logits.shape[1], -1), max(spread, 1e-6)


def match_bias(model: Flint, cache: TapCache) -> None:
    """Give g's scores the mean of f's."""
    if model.bias is None:
        return
    rows = _rows(cache, MATCHED_IMAGES)
    values = torch.cat([model.attributes(cache.taps(batch)).values for batch in rows.split(BATCH)])
    model.bias.copy_(from_rank_zero((cache.centred_logits(rows) - values @ model.head).mean(0).cpu()))


def _rows(cache: TapCache, most: int) -> Tensor:
    return torch.from_numpy(sample_indices(len(cache.labels), most, 0))
