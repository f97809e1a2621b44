"""Do the maps point at what f needs? Hide what they rank highest and ask f again."""

import torch

from flint_cli.data.imageset import ImageSet
from flint_cli.engine.regions import enlarge, hide, highest
from flint_cli.models.flint import Flint

HIDDEN_SHARE = 0.3
DELETION_KEYS = ("deletion", "deletion_random", "deletion_centre", "deletion_none")


@torch.no_grad()
def deletion(model: Flint, images: ImageSet, colour: list[float], seed: int) -> dict[str, float]:
    """f's mean probability for its own class with the maps', a random and a central 30% hidden, and none."""
    random = torch.Generator().manual_seed(seed)
    sums = torch.zeros(len(DELETION_KEYS))
    for _, pixels in images.batches("Hiding regions"):
        reading = model(pixels)
        maps, size, classes = reading.attributes.maps, pixels.shape[2:], reading.logits.argmax(1)
        assert maps is not None
        # The class's maps, each weighted by how much it counts towards the class.
        evidence = (maps * model.head.T[classes].clamp_min(0)[:, None, None]).sum(3)
        noise = torch.stack([torch.rand(evidence.shape[1:], generator=random) for _ in pixels]).to(pixels.device)
        rows, columns = (torch.arange(side, device=pixels.device) - (side - 1) / 2 for side in size)
        nearness = -(rows[:, None].square() + columns.square()).expand(len(pixels), 1, *size)
        rankings = (enlarge(evidence, size), enlarge(noise, size), nearness)
        outputs = [model.predictor.logits(hide(pixels, highest(r, HIDDEN_SHARE), colour)) for r in rankings]
        kept = [logits.softmax(1).gather(1, classes[:, None]).sum() for logits in (*outputs, reading.logits)]
        sums += torch.stack(kept).cpu()
    return dict(zip(DELETION_KEYS, (sums / len(images)).tolist(), strict=True))
