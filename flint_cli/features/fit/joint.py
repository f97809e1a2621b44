"""Training a classifier and its interpreter together."""

from pathlib import Path

import torch
from torch import nn

from flint_cli.data.samples import sample_indices
from flint_cli.features.fit.clusters import cosines, same_things
from flint_cli.features.fit.feed import Feed
from flint_cli.features.fit.job import Setup
from flint_cli.features.fit.training import Training
from flint_cli.interpreter.attributes import MapAttributes
from flint_cli.interpreter.regions import box_blur
from flint_cli.run.predictions import read_images
from flint_cli.support.distributed import from_rank_zero

MERGED_IMAGES = 1024
# Attributes whose weights have a lower cosine count for other classes, so merging them would change g's answers.
SAME_WEIGHTS = 0.9


def train_jointly(setup: Setup, folder: Path) -> None:
    training = Training(folder, setup)
    training.run(setup, Feed(setup.train, setup.recipe))
    if setup.finds_attributes and isinstance(setup.model.attributes, MapAttributes):
        _merge(setup, setup.model.attributes)
    training.finish(setup, read_images(setup.model, setup.train, "Finding relevance"), [])


@torch.no_grad()
def _merge(setup: Setup, network: MapAttributes) -> None:
    """Join the attributes that fire at the same places and count for the same classes."""
    model = setup.model
    products = torch.zeros(len(model.head), len(model.head), device=model.head.device)
    totals = torch.full_like(products[0], 1e-9)
    for _, pixels in setup.train.subset(sample_indices(len(setup.train), MERGED_IMAGES, 0)).batches("Merging"):
        maps = model.attributes_of(pixels).maps
        assert maps is not None
        cells = box_blur(maps).flatten(0, 2)
        products += cells.T @ cells
        totals += cells.sum(0)
    lengths = products.diagonal().sqrt().clamp_min(1e-9)
    likeness = products / lengths / lengths[:, None] * (cosines(model.head) > SAME_WEIGHTS)
    groups = from_rank_zero(same_things(likeness.cpu(), setup.recipe.interpreter.merge_above, 2)).to(totals)
    # An attribute adds to its group by the size of its weights, which leaves the contributions as they were.
    members = groups * model.head.norm(dim=1, keepdim=True)
    parts = groups * totals[:, None] / (totals @ members).clamp_min(1e-20)
    network.members = network.members @ members
    model.head = nn.Parameter(parts.T @ model.head)
    first = model.decoder.layers[0]
    first.weight = nn.Parameter(torch.as_tensor(first.weight) @ parts)
    setup.recipe.interpreter.attributes = groups.shape[1]
