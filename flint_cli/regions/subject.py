"""Choosing where the subject's masks come from, the most trusted source first."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from flint_cli.data.annotations import Annotations, read_annotations
from flint_cli.data.appearance import SAME_COLOUR
from flint_cli.data.imageset import ImageSet
from flint_cli.embeddings.dino import GRID, load_dino, read_patches
from flint_cli.embeddings.vectors import SMALLEST_SIDE
from flint_cli.experiment import ImagePool
from flint_cli.regions import salient
from flint_cli.regions.masks import ObjectMasks, Subject, SubjectSource, are_aligned, border, inside_band, main_parts
from flint_cli.run.run import Run
from flint_cli.run.scored import score_splits
from flint_cli.support import hub
from flint_cli.support.devices import average_pool
from flint_cli.support.errors import InputError
from flint_cli.support.sharing import on_rank_zero

# Pixels along the edge typically lie within this of one colour. In photos they lie about 0.25 from it.
MOST_NOISE = 0.05
# A picture with bars beside it is no subject on a background. It fills its own box, and most of the width or height.
FILLED = 0.9
# A source is fitted to, and judged on, this many images.
SAMPLE = 64
# The share of an image that things on a plain background may cover.
MOST_COVERED = 0.5
# With fewer annotated images a class, the others' masks are learnt from them.
ENOUGH_ANNOTATED = 100
# The overlap (intersection over union) that learnt masks need with annotations that they were not fitted to.
LEAST_OVERLAP = 0.65
NO_SUBJECT = "the model that finds subjects in photos, DINOv2, sees no clear one in these"
NO_MODEL = "the model that finds subjects in photos, DINOv2, is not installed or not downloaded"


@dataclass(frozen=True)
class PlainBackground:
    """Pixels within `tolerance` of the `colour` (C,) are background, and the subject is what is not."""

    colour: Tensor
    tolerance: float

    def things(self, pixels: Tensor) -> Tensor:
        """Where (N, 1, H, W) images (N, C, H, W) are not background."""
        return (pixels.cpu() - self.colour.view(-1, 1, 1)).abs().amax(1, keepdim=True) > self.tolerance

    def subject(self, pixels: Tensor) -> Tensor:
        """The main things (N, 1, H, W), with a pixel's margin for their smeared outlines.

        An image that does not show the background has background of its own, so its outer band is tested.
        """
        things = self.things(pixels)
        masks = F.max_pool2d(main_parts(things).float(), 3, 1, 1) > 0
        middle = inside_band((pixels.shape[2], pixels.shape[3]))
        return torch.where(_shows_background(things[:, 0]).view(-1, 1, 1, 1), masks, middle)


def plain_background(pixels: Tensor) -> PlainBackground | None:
    """The background that nearly all images (N, C, H, W) show along their edges, if they do."""
    edges = border(pixels.cpu()).transpose(1, 2)
    colour = edges.flatten(0, 1).median(0).values
    noise = float((edges - colour).abs().amax(2).median())
    background = PlainBackground(colour, SAME_COLOUR + 2 * noise)
    things = background.things(pixels)[:, 0]
    has_subject = things.flatten(1).any(1)
    is_plain = noise < MOST_NOISE and (_shows_background(things) & has_subject).float().mean() > 0.9
    return background if is_plain and _is_picture(things).float().mean() < 0.5 else None


def _shows_background(things: Tensor) -> Tensor:
    """Which images (N,) have background along a third of their edge, given their `things` (N, H, W)."""
    return border(things).float().mean(1) < 2 / 3


def _is_picture(things: Tensor) -> Tensor:
    """Which `things` (N, H, W) are a letterboxed or framed picture, as (N,)."""
    height = things.any(2).float().mean(1)
    width = things.any(1).float().mean(1)
    filled = things.float().mean((1, 2)) / (height * width).clamp_min(1e-6)
    return (filled > FILLED) & (torch.maximum(height, width) > 0.75)


def find_subject(run: Run, images: ImagePool, given: str | None, download: bool) -> Subject:
    """`given` is the user's `--subject`. Without `download`, the model is used only if it is cached."""
    if given:
        return _annotated(run, images, given, download)
    pixels = images.pixels(images.audited_first[:SAMPLE])
    background = plain_background(pixels)
    # A scan between dark margins is more than its subject. Small images are cropped so tightly that theirs is as large.
    if background and (run.manifest.has_small_images or background.things(pixels).float().mean() < MOST_COVERED):
        source = SubjectSource(source="ground", description="whatever stands on the images' plain background")
        return Subject(source, lambda rows: background.subject(images.pixels(rows)), _everywhere(images))
    if min(run.preprocessing.size) < SMALLEST_SIDE:
        return _band(images, pixels, "the images have no plain background, and are too small for a model to find it")
    if not _has_model(download):
        return _band(images, pixels, NO_MODEL)
    return salient.salient_subject(run, images, pixels) or _band(images, pixels, NO_SUBJECT)


def annotations_digest(run: Run, images: ImageSet, given: str) -> str:
    """That of the content of the user's `--subject`."""
    return read_annotations(given, [scored.images for scored in score_splits(run, images)]).digest


def _band(images: ImagePool, pixels: Tensor, doubt: str) -> Subject:
    inside = inside_band((pixels.shape[2], pixels.shape[3]))
    source = SubjectSource(
        source="band",
        description="the middle of the image, for want of anything better",
        doubt=doubt,
        aligned=are_aligned(pixels),
        lacked_model=doubt == NO_MODEL,
        looked=doubt == NO_SUBJECT,
    )
    return Subject(source, lambda rows: inside.expand(len(rows), -1, -1, -1), _everywhere(images))


def _annotated(run: Run, images: ImagePool, given: str, download: bool) -> Subject:
    annotations = read_annotations(given, [scored.images for scored in images.splits])
    covered = torch.tensor([annotations.covers(images.name(row)) for row in range(len(images))])
    if not covered.any():
        raise InputError(f"--subject {given} marks the subject in none of the images that the audit uses.")
    description = annotations.description if covered.all() else f"{annotations.description} ({covered.sum():,} images)"
    subject = Subject(
        SubjectSource(source="annotations", description=description, given=given, digest=annotations.digest),
        lambda rows: torch.stack([annotations.spared(images.name(row)) for row in rows.tolist()])[:, None],
        covered,
        lambda rows: torch.stack([annotations.mask(images.name(row)) for row in rows.tolist()])[:, None],
    )
    if not run.task.has_one_answer:
        subject.objects = _objects(annotations, images, run.classes)
        return subject
    classes = images.predictions.classes
    wanted = classes.bincount().clamp_max(ENOUGH_ANNOTATED)
    has_enough = (classes[covered].bincount(minlength=len(wanted)) >= wanted).all()
    if has_enough or min(run.preprocessing.size) < SMALLEST_SIDE or not _has_model(download):
        return subject
    return _extended(subject, images, load_dino(run.device))


def _objects(annotations: Annotations, images: ImagePool, classes: list[str]) -> ObjectMasks:
    named = [annotations.objects(images.name(row)) for row in range(len(images))]

    def masks(rows: Tensor, c: int) -> Tensor:
        return torch.stack([annotations.mask(images.name(row), {classes[c]}) for row in rows.tolist()])[:, None]

    return ObjectMasks(torch.tensor([[name in own for name in classes] for own in named]), masks)


def _extended(subject: Subject, images: ImagePool, model: nn.Module) -> Subject:
    """With masks for all images, if the model can learn them from the annotated ones."""
    rows = images.balanced(SAMPLE, among=subject.covered)
    masks = subject.masks(rows)
    size = (masks.shape[2], masks.shape[3])
    features, _ = read_patches(model, images.pixels(rows))
    inside = average_pool(masks.float(), (GRID, GRID))[:, 0] > 0.5
    is_held_out = torch.arange(len(rows)) % 3 == 0
    if int(is_held_out.sum()) < 4:
        return subject
    probe = salient.fit_probe(features[~is_held_out], inside[~is_held_out], ~inside[~is_held_out])
    guessed = salient.masks_of(salient.scores_of(features[is_held_out], probe), size, 0)
    true = masks[is_held_out]
    overlaps = (guessed & true).flatten(1).sum(1) / (guessed | true).flatten(1).sum(1).clamp_min(1)
    overlap = on_rank_zero(lambda: float(overlaps.mean()))
    if overlap < LEAST_OVERLAP:
        return subject
    probe = salient.fit_probe(features, inside, ~inside)

    def locate(rows: Tensor) -> Tensor:
        found = salient.masks_of(salient.scores_of(read_patches(model, images.pixels(rows))[0], probe), size, 0)
        if (annotated := subject.covered[rows]).any():
            found[annotated] = subject.masks(rows[annotated])
        return found

    words = f"{subject.source.description}, and for other images masks learnt from those (overlap {overlap:.0%})"
    return Subject(subject.source.model_copy(update={"description": words}), locate, _everywhere(images))


def _has_model(download: bool) -> bool:
    """The first process downloads it, and the others then find it cached."""
    return on_rank_zero(lambda: hub.is_at_hand(hub.DINO, "find the subject in photos", download))


def _everywhere(images: ImagePool) -> Tensor:
    return torch.ones(len(images), dtype=torch.bool)
