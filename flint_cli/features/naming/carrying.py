"""Carrying an earlier run's names to a new run."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor

from flint_cli.cues.carried import CarriedName, Tag, read_carried, write_carried
from flint_cli.data.imageset import ImageSet
from flint_cli.data.samples import sample_indices
from flint_cli.features.audit import stored_audit
from flint_cli.features.explain import as_input
from flint_cli.features.naming.editing import editing_names
from flint_cli.interpreter.model import Flint
from flint_cli.interpreter.regions import REGION_ABOVE, region, resize_grid
from flint_cli.output.base import Output, write_rows
from flint_cli.regions.marks import frame_masks, has_frame
from flint_cli.regions.patches import PATCHES, Patches
from flint_cli.run.names import JOIN, Names
from flint_cli.run.run import Run
from flint_cli.run.scored import ScoredImages, score_images
from flint_cli.support.errors import InputError
from flint_cli.support.files import Json
from flint_cli.support.records import Record

# Coarse, so that a part still matches when its map has moved by a cell.
GRID = (5, 5)
# Of the new images, for the old run to pick regions and controls from.
REGION_IMAGES = 160
# Shares of an attribute's largest activation. On clean data it may fire faintly at something else.
SURELY_HAS = 1 / 2
MAY_HAVE = 1 / 3
# A region keeps at least the cells over this share of its peak.
TIGHTEST = 0.6


class Match(Record):
    """`attribute` is None for a name that is gone."""

    name: str
    old_attribute: int
    attribute: int | None
    similarity: float


@dataclass(frozen=True, eq=False, repr=False)
class Carried(Output):
    """`new` lists the run's attributes that are like none of `old`'s."""

    run: Run
    old: Run
    matched: list[Match]
    gone: list[Match]
    new: list[int]

    def to_dict(self) -> Json:
        return {
            "run": str(self.run.path),
            "from": str(self.old.path),
            "matched": [match.to_dict() for match in self.matched],
            "gone": [match.to_dict() for match in self.gone],
            "new": self.new,
        }

    def rows(self) -> list[Json]:
        return [match.to_dict() for match in self.matched + self.gone]

    def write(self, folder: Path) -> Json:
        return {"csv": write_rows(folder / "matches.csv", list(Match.model_fields), self.rows())}


def carry(run: Run, old: Run, images: ImageSet, least: float = 0.5) -> Carried:
    """Give each name of `old` to the attribute of `run` whose map is most like its own, and by `least` or more."""
    if old.path.resolve() == run.path.resolve():
        raise InputError(f"--from {old.path} is the run being named. Give the new one with --run.")
    if not old.names.by_attribute:
        raise InputError(f"{old.path} has no names to carry. Give some with: flint name N TEXT --run {old.path}")
    images = images.subset(sample_indices(len(images), 5000 if run.manifest.has_small_images else 500, 0))
    alike = similarity(old.model, run.model, _shared_images(old, run, images))
    # Correlation ignores size, so the faint noise of a dead attribute can follow a live one closely.
    alike[:, run.scan.dead] = -1
    matches = []
    for source, name in sorted(old.names.by_attribute.items()):
        score = float(alike[source].max())
        target = int(alike[source].argmax()) if score >= least else None
        matches.append(Match(name=name, old_attribute=source, attribute=target, similarity=score))
    matched = [match for match in matches if match.attribute is not None]
    gone = [match for match in matches if match.attribute is None]
    brought = _brought(run, old, images, matches)
    with editing_names(run) as names:
        for earlier in read_carried(run):
            if earlier.tag.name in old.names.by_attribute.values():
                _forget(names, earlier.tag.name, earlier.tag.attribute)
        write_carried(run, brought)
        for match in matches:
            if match.attribute is None:
                names.gone += [match.name, *match.name.split(JOIN)]
            else:
                names.add(match.attribute, match.name)
    unmatched = (alike.amax(0) < least) & ~run.scan.dead
    return Carried(run, old, matched, gone, unmatched.nonzero()[:, 0].tolist())


@torch.no_grad()
def similarity(old: Flint, new: Flint, batches: Iterable[tuple[Tensor, Tensor]]) -> Tensor:
    """The correlation (J_old, J_new) of maps, or of values if a run has none; 0 for a constant attribute.

    Each batch holds the same images as each run's pixels.
    """

    def cells(model: Flint, pixels: Tensor) -> Tensor:
        found = model.attributes_of(pixels)
        if found.maps is None or old.has_maps != new.has_maps:
            return found.values.cpu()
        return resize_grid(found.maps.cpu(), GRID).flatten(0, 2)

    split, count = len(old.head), 0
    total = torch.zeros(split + len(new.head), dtype=torch.float64)
    products = torch.outer(total, total)
    for as_old, as_new in batches:
        rows = torch.cat([cells(old, as_old), cells(new, as_new)], 1).double()
        count += len(rows)
        total += rows.sum(0)
        products += rows.T @ rows
    covariance = products / count - torch.outer(total, total) / count**2
    spread = covariance.diagonal().clamp_min(1e-12).sqrt()
    return (covariance / torch.outer(spread, spread))[:split, split:].float()


def _forget(names: Names, name: str, attribute: int | None) -> None:
    """Undo an earlier carrying. A name that a person gave to another attribute stays."""
    parts = name.split(JOIN)
    names.gone = [other for other in names.gone if other not in (name, *parts)]
    if attribute is not None:
        names.replace(attribute, JOIN.join(p for p in (names.get(attribute) or "").split(JOIN) if p not in parts))


def _brought(run: Run, old: Run, images: ImageSet, matches: list[Match]) -> list[CarriedName]:
    """A name on an attribute of a mark brings that whole mark, as the old audit outlined it. Others bring regions."""
    samples = images.samples.subset(sample_indices(len(images), REGION_IMAGES, 0))
    scored = score_images(old, ImageSet(samples, old.preprocessing, run.recipe.data, old.device))
    audited = stored_audit(old, any_setup=True)
    marks = [one for one in audited.tested if one.kind == "mark" and one.number in audited.patches] if audited else []
    brought = []
    for match in matches:
        attribute = match.old_attribute
        has_channels = old.preprocessing.channels == run.preprocessing.channels
        look = audited.cues.filter_of(attribute) if audited and has_channels else None
        mark = next((one for one in marks if attribute in one.attributes), None)
        if audited and mark and not look:
            home, cut = mark.class_name, audited.patches[mark.number]
            masks = F.interpolate(cut.masks.float(), run.preprocessing.size, mode="bilinear", antialias=True) > 0
            patches = Patches.of(as_input(run, cut.pixels / 255), masks, as_input(run, cut.stand_ins / 255))
        else:
            home = old.classes[int(old.scan.top_values[:, attribute].sum(1).argmax())]
            patches = _regions(run, old, scored, attribute, home)
        tag = Tag(name=match.name, attribute=match.attribute, class_name=home, look=look)
        brought.append(CarriedName(tag, patches))
    return brought


@torch.no_grad()
def _regions(run: Run, old: Run, scored: ScoredImages, attribute: int, home: str) -> Patches:
    """For `run`, from `old`'s stored examples and from `scored`, which holds `old`'s reading of the new images."""
    examples = old.examples.of(attribute) if old.examples else []
    found = [(as_input(run, image[None]), cells) for image, cells in examples]
    level = scored.predictions.activations[:, attribute] / old.scan.peaks[attribute].clamp_min(1e-12)
    is_alike = scored.predictions.answers(len(old.classes))[:, old.classes.index(home)]
    if home in run.classes:
        # Without the thing, the old classifier may give its class to anything, so a label counts where there is one.
        labels = scored.predictions.labels
        is_alike = torch.where(labels >= 0, labels == run.classes.index(home), is_alike)
    for row in (is_alike & (level > SURELY_HAS)).nonzero()[: PATCHES - len(found)]:
        pixels = scored.pixels(row)
        maps = old.model.attributes_of(pixels).maps
        found.append((as_input(run, pixels), None if maps is None else maps[0, :, :, attribute]))
    grids = [cells[None].cpu() for _, cells in found if cells is not None]
    if not grids:
        return Patches(torch.empty(0), torch.empty(0), torch.empty(0))
    # Images of its own class that lack it, and failing those, any that do. The faintest would not be typical.
    unfitness = torch.where(level > MAY_HAVE, 1 + level, 0) + 0.5 * ~is_alike
    lacking = scored.pixels(unfitness.argsort(stable=True)[:PATCHES])
    elsewhere = old.model.attributes_of(lacking).maps
    assert elsewhere is not None
    size = torch.Size(run.preprocessing.size)
    masks = torch.cat([own_region(grid, elsewhere[..., attribute].cpu(), size) for grid in grids])
    pixels = torch.cat([image for image, _ in found])
    if has_frame(pixels, old.manifest.data.appearance.ground).all():
        masks |= frame_masks(pixels)
    return Patches.of(pixels, masks, as_input(run, lacking))


def own_region(cells: Tensor, lacking: Tensor, size: torch.Size) -> Tensor:
    """The mask (1, 1, H, W) of a map `cells` (1, h, w), less what the maps `lacking` (N, h, w) reach without the thing.

    A watermark's attribute may fire faintly at a collar too, and a collar rightly affects a clean classifier.
    """
    usual = lacking.amax((1, 2)).quantile(0.9) / cells.max().clamp_min(1e-12)
    return region(cells, size, float(usual.clamp(REGION_ABOVE, TIGHTEST)))


def _shared_images(old: Run, new: Run, images: ImageSet) -> Iterator[tuple[Tensor, Tensor]]:
    """The new run's images, then the old run's examples: what was named may be missing from the new data."""
    as_old = ImageSet(images.samples, old.preprocessing, new.recipe.data, old.device)
    for indices, pixels in images.batches("Matching attributes"):
        yield as_old.pixels(indices), pixels
    for attribute in old.names.by_attribute:
        if old.examples and (examples := old.examples.of(attribute)):
            pixels = torch.stack([image for image, _ in examples])
            yield as_input(old, pixels), as_input(new, pixels)
