"""The regions that a carried name brings along, and their test on the new classifier. No matching is involved."""

from dataclasses import dataclass

import torch
from torch import Tensor

from flint_cli.data.samples import sample_indices
from flint_cli.engine.illustrations import as_input
from flint_cli.engine.kinds.frames import frame_masks
from flint_cli.engine.kinds.looks import Look
from flint_cli.engine.pairs import FIRES_ABOVE
from flint_cli.engine.pool import Pool
from flint_cli.interpreter.regions import REGION_ABOVE, region
from flint_cli.run.format import CARRIED
from flint_cli.run.names import JOIN
from flint_cli.run.results import as_tensor, from_tensor, provenance, read_kept, write_kept
from flint_cli.run.run import Run
from flint_cli.support.records import Record
from flint_cli.support.sharing import shared
from flint_cli.support.statistics import mean_interval

REGIONS = 12
STAND_INS = 12
# A region keeps at least the cells over this share of its peak.
TIGHTEST = 0.6


class Tag(Record):
    """A carried name, the attribute that it was matched to, and the class that it went with in the old run."""

    name: str
    attribute: int | None
    class_name: str
    look: Look | None
    frame: bool


class _Tags(Record):
    tags: list[Tag]


@dataclass(frozen=True)
class Specimen:
    """uint8 `pixels` (K, C, H, W) that have the thing, within `masks` (K, 1, H, W), and `stand_ins` that lack it.

    They are empty if the old run has no maps, or no image of the thing could be found.
    """

    tag: Tag
    pixels: Tensor
    masks: Tensor
    stand_ins: Tensor


@dataclass(frozen=True)
class Sway:
    """Over `images` of other classes, beyond the control: the share turned into a class, and its probability's rise."""

    class_name: str
    flip: float
    rise: float
    rise_interval: list[float]
    images: int


@torch.no_grad()
def take_specimen(run: Run, old: Run, pool: Pool, attribute: int, tag: Tag) -> Specimen:
    """For `run`, from `old`'s stored examples and from `pool`, which holds `old`'s reading of the new images."""
    found = [
        (as_input(run, image[None]), cells) for image, cells in (old.examples.of(attribute) if old.examples else [])
    ]
    level = pool.readout.activations[:, attribute] / old.scan.peaks[attribute].clamp_min(1e-12)
    is_alike = pool.readout.predicted == old.classes.index(tag.class_name)
    if tag.class_name in run.classes:
        # Without the thing, the old classifier may give its class to anything, so a label counts where there is one.
        labels = pool.readout.labels
        is_alike = torch.where(labels >= 0, labels == run.classes.index(tag.class_name), is_alike)
    # Stricter than firing: on clean data the attribute may stir at something else, which would dilute the test.
    for row in (is_alike & (level > 1.5 * FIRES_ABOVE)).nonzero()[: REGIONS - len(found)]:
        pixels = pool.pixels(row)
        maps = old.model.attributes_of(pixels).maps
        found.append((as_input(run, pixels), None if maps is None else maps[0, :, :, attribute]))
    grids = [cells[None].cpu() for _, cells in found if cells is not None]
    if not grids:
        return Specimen(tag, torch.empty(0), torch.empty(0), torch.empty(0))
    # Images of its own class that lack it, and failing those, any that do. The faintest would not be typical.
    unfitness = torch.where(level > FIRES_ABOVE, 1 + level, 0) + 0.5 * ~is_alike
    lacking = pool.pixels(unfitness.argsort(stable=True)[:STAND_INS])
    stand_ins = as_input(run, lacking)
    elsewhere = old.model.attributes_of(lacking).maps
    assert elsewhere is not None
    masks = [own_region(grid, elsewhere[..., attribute].cpu(), torch.Size(run.preprocessing.size)) for grid in grids]
    pixels = torch.cat([image for image, _ in found])
    regions = torch.cat(masks) | frame_masks(pixels) if tag.frame else torch.cat(masks)
    return Specimen(tag, _bytes(pixels), regions, _bytes(stand_ins))


def own_region(cells: Tensor, lacking: Tensor, size: torch.Size) -> Tensor:
    """The mask (1, 1, H, W) of a map `cells` (1, h, w), less what the maps `lacking` (N, h, w) reach without the thing.

    A watermark's attribute may stir at a collar too, and a collar rightly sways a clean classifier.
    """
    usual = lacking.amax((1, 2)).quantile(0.9) / cells.max().clamp_min(1e-12)
    return region(cells, size, float(usual.clamp(REGION_ABOVE, TIGHTEST)))


@torch.no_grad()
def sways(run: Run, specimen: Specimen, pool: Pool, trials: int) -> list[Sway]:
    """What the specimen does to `run`'s classifier, for each class that it turns images into, and its old class."""
    hosts = torch.from_numpy(sample_indices(len(pool), trials, 0))
    parts = torch.arange(len(hosts)).split(pool.images.batch_size)
    found = shared(lambda part: _answers(run, specimen, pool.pixels(hosts[part]), part), parts)
    changed, control = (torch.cat(column) for column in zip(*found, strict=True))
    classes = set(changed.argmax(1).tolist()) | {
        c for c, name in enumerate(run.classes) if name == specimen.tag.class_name
    }
    results = []
    for c in sorted(classes):
        others = pool.readout.predicted[hosts] != c
        if count := int(others.sum()):
            turned = int((changed[others].argmax(1) == c).sum()) - int((control[others].argmax(1) == c).sum())
            rises = (changed - control)[others, c]
            results.append(
                Sway(run.classes[c], max(turned, 0) / count, float(rises.mean()), mean_interval(rises), count)
            )
    return results


def write_specimens(run: Run, specimens: list[Specimen]) -> None:
    """Add to the run's, in place of any of the same names."""
    names = {specimen.tag.name for specimen in specimens}
    every = [other for other in read_specimens(run) if other.tag.name not in names] + specimens
    tensors = {"tags": as_tensor(_Tags(tags=[specimen.tag for specimen in every]))}
    for number, specimen in enumerate(every):
        tensors |= {f"{number}.{part}": getattr(specimen, part) for part in ("pixels", "masks", "stand_ins")}
    write_kept(run.path / CARRIED, provenance(run, None), tensors)


def read_specimens(run: Run, name: str | None = None) -> list[Specimen]:
    """All, or those of one name that have regions to test."""
    tensors = read_kept(run.path / CARRIED, provenance(run, None))
    if not tensors:
        return []
    return [
        Specimen(tag, *(tensors[f"{number}.{part}"] for part in ("pixels", "masks", "stand_ins")))
        for number, tag in enumerate(from_tensor(_Tags, tensors["tags"]).tags)
        if name is None or (name in (tag.name, *tag.name.split(JOIN)) and len(tensors[f"{number}.masks"]))
    ]


def _answers(run: Run, specimen: Specimen, hosts: Tensor, numbers: Tensor) -> tuple[Tensor, Tensor]:
    """f's probabilities (n, C) for `hosts` (n, C, H, W) with the regions of those `numbers`, and with the control."""
    if look := specimen.tag.look:
        changed = look.apply(hosts)
        control = look.opposite(hosts)
    else:
        masks = specimen.masks[numbers % len(specimen.masks)].to(hosts.device)
        changed = torch.where(masks, specimen.pixels[numbers % len(specimen.masks)].to(hosts) / 255, hosts)
        control = torch.where(masks, specimen.stand_ins[numbers // 2 % len(specimen.stand_ins)].to(hosts) / 255, hosts)
    predictor = run.model.predictor
    return predictor.logits(changed).softmax(1).cpu(), predictor.logits(control).softmax(1).cpu()


def _bytes(pixels: Tensor) -> Tensor:
    return (pixels.cpu() * 255).round().byte()
