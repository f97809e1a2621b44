"""Starting the evidence maps of a model with several answers from a linear read of its last tap."""

import torch
from sklearn.linear_model import RidgeCV

from flint_cli.data.samples import sample_indices
from flint_cli.features.fit.tap_cache import TapCache
from flint_cli.interpreter.attributes import EVIDENCE_GAIN, ClassMapAttributes
from flint_cli.interpreter.model import Flint
from flint_cli.support.distributed import from_rank_zero

MOST_IMAGES = 4000
BATCH = 64
PENALTIES = (1, 10, 100, 1000, 10_000)


@torch.no_grad()
def start_evidence(model: Flint, cache: TapCache) -> None:
    """Such scores span a far wider range than a short training could reach from nothing."""
    network = model.attributes
    if model.bias is None or model.predictor.task.has_one_answer:
        return
    rows = torch.from_numpy(sample_indices(len(cache.labels), MOST_IMAGES, 0))
    logits = cache.logits[cache.stand_ins[rows] * cache.views]
    if isinstance(network, ClassMapAttributes):
        for done, batch in enumerate(rows.split(BATCH)[:4]):
            network.follow(cache.taps(batch), 1 / (done + 1))
        last = [network.readers[-1].standardise(cache.taps(batch)[-1]).mean((1, 2)) for batch in rows.split(BATCH)]
        fitted = RidgeCV(PENALTIES).fit(torch.cat(last).cpu().numpy(), logits.cpu().numpy())
        weights = torch.from_numpy(fitted.coef_).view_as(network.evidence.weight)
        network.evidence.weight.copy_(from_rank_zero(weights) / EVIDENCE_GAIN)
        model.head.copy_(network.homes)
    scores = torch.cat([model.read(logits[:0], cache.taps(batch)).scores for batch in rows[: 4 * BATCH].split(BATCH)])
    model.bias.add_(from_rank_zero((logits[: len(scores)] - scores).mean(0).cpu()).to(model.bias))
