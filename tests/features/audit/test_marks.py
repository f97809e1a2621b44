"""What is taken for a mark and how it is outlined, each beside a case that must not pass for one."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from PIL import Image, ImageDraw, ImageFont

from flint_cli.cues.filter import find_filters
from flint_cli.data.appearance import is_plain, one_ground
from flint_cli.experiment.edits import ImageFilter, blurred
from flint_cli.experiment.pool import ImagePool
from flint_cli.regions.marks import control_pixels, frame_masks, has_frame
from flint_cli.regions.patches import is_same_mark, pattern_text
from flint_cli.regions.repetition import find_repetition, originals
from flint_cli.run.predictions import Predictions


def scenes(count):
    """Blocks of colour with sharp edges, different in every image."""
    blocks = F.interpolate(torch.rand(count, 3, 9, 9), (72, 72))
    return torch.stack([image.roll(torch.randint(8, (2,)).tolist(), (1, 2))[:, :64, :64] for image in blocks])


def stamped(pixels, places, opacity, seed=0):
    pattern = (torch.rand(3, 12, 12, generator=torch.Generator().manual_seed(seed)) > 0.5).float()
    cells = torch.zeros(len(pixels), 8, 8)
    for image, grid, (row, column) in zip(pixels, cells, places.tolist(), strict=True):
        image[:, row : row + 12, column : column + 12].lerp_(pattern, opacity)
        grid[row // 8 : (row + 11) // 8 + 1, column // 8 : (column + 11) // 8 + 1] = 1
    return pixels, cells


def repeated(pixels, cells, ground=None, lacking=None):
    lacking = scenes(16)[:, : pixels.shape[1]] if lacking is None else lacking
    return find_repetition(pixels, cells, lambda: F.interpolate(lacking, pixels.shape[2:]), ground, False)


@pytest.mark.parametrize("moves", [True, False])
def test_a_faint_logo_is_found_and_outlined_wherever_it_is(moves):
    places = torch.randint(52, (16, 2)) if moves else torch.tensor([[50, 40]]).expand(16, 2)
    assert repeated(*stamped(scenes(16), places, 0)) is None
    found = repeated(*stamped(scenes(16), places, 0.4))
    assert found.have.sum() >= 14
    for mask, (row, column) in zip(found.masks[found.have, 0], places[found.have].tolist(), strict=True):
        assert mask[row : row + 12, column : column + 12].all()
        assert mask.sum() <= 20 * 20


def test_a_whole_line_of_text_is_outlined_though_its_attribute_fires_at_one_word():
    ink = Image.new("L", (64, 64))
    ImageDraw.Draw(ink).text((2, 50), "stock photo", 255, ImageFont.load_default(11))
    letters = torch.from_numpy(np.array(ink)) / 255
    pixels = 0.7 * scenes(20)
    pixels[:16].lerp_(torch.ones(1), letters)
    cells = torch.zeros(20, 8, 8)
    cells[:, 6:, :2] = 1
    found = repeated(pixels, cells)
    assert found.have.tolist() == [True] * 16 + [False] * 4
    assert found.masks[0, 0][letters > 0.5].all()
    assert not found.masks[0, 0, :44].any()


def test_a_mark_is_known_again_on_other_images_and_told_from_another():
    def pattern(seed):
        return pattern_text(repeated(*stamped(scenes(16), torch.randint(52, (16, 2)), 0.6, seed)).pattern)

    assert is_same_mark(pattern(0), pattern(0))
    assert not is_same_mark(pattern(0), pattern(1))
    assert not is_same_mark(pattern(0), None)


def test_what_the_other_images_show_too_is_no_mark():
    places = torch.randint(20, 28, (16, 2))
    assert repeated(*stamped(scenes(16), places, 0.6))
    assert repeated(*stamped(scenes(16), places, 0.6), lacking=stamped(scenes(16), places.flip(0), 0.6)[0]) is None


def test_a_horizon_is_no_mark_and_copies_of_an_image_count_once():
    cells = torch.zeros(16, 8, 8)
    cells[:, 3:5, 3:5] = 1
    horizon = 0.2 * scenes(16)
    horizon[:, :, :32] += 0.7
    assert repeated(horizon, cells) is None
    copies = scenes(2).repeat(2, 1, 1, 1) + 0.02 * torch.randn(4, 3, 64, 64)
    assert originals(copies).tolist() == [True, True, False, False]


def garments(count):
    """Unlike in brightness and shape, but all with one square shoulder, and the cells that fire at it."""
    pixels = torch.zeros(count, 1, 32, 32)
    for image in pixels:
        top, left = torch.randint(8, 12, (2,))
        bottom, right = torch.randint(20, 31, (2,))
        brightness = 0.15 + 0.75 * torch.rand(1)
        image[0, top:bottom, left:right] = brightness
        image[0, 6:13, 6:13] = brightness
    cells = torch.zeros(count, 8, 8)
    cells[:, 1:3, 1:3] = 1
    return pixels, cells


def test_a_shoulder_is_no_mark_but_a_square_that_touches_it_is():
    pixels, cells = garments(16)
    assert repeated(pixels, cells, [0], garments(16)[0]) is None
    pixels[:, :, 5:10, 5:10] = 1
    assert repeated(pixels, cells, [0], garments(16)[0]).masks[:, 0, 5:10, 5:10].all()


def test_a_mark_is_outlined_without_the_hem_that_its_attribute_also_fires_at():
    pixels = torch.stack([image.roll(torch.randint(-4, 2, (2,)).tolist(), (1, 2)) for image in garments(16)[0]])
    pixels[:, :, 1:3, 25:28] = 1
    cells = torch.zeros(16, 8, 8)
    cells[:, 0, 6] = 1
    cells[:, 6, 2:6] = 0.1
    mask = repeated(pixels, cells, [0], garments(16)[0]).masks[0, 0]
    assert mask[1:3, 25:28].all()
    assert not mask[6:].any()


def test_the_ground_beside_a_straight_subject_is_no_frame():
    trousers = F.pad(0.5 + 0.5 * torch.rand(1, 1, 32, 20), [6, 6])
    framed = F.pad(trousers[:, :, 2:-2, 2:-2], [2] * 4, value=0.6)
    assert has_frame(torch.cat([trousers, framed])).tolist() == [True, True]
    assert has_frame(torch.cat([trousers, framed]), [0]).tolist() == [False, True]


def test_large_subjects_leave_enough_of_the_ground_to_tell():
    assert one_ground(F.pad(torch.rand(8, 1, 54, 54), [5] * 4)) == [0]


def test_a_frame_is_not_a_plain_background():
    framed = F.pad(0.2 + 0.8 * scenes(2)[:, :, 5:-5, 5:-5], [5] * 4)
    studio = F.pad(scenes(2)[:, :, :24, :24], [20] * 4, value=1)
    assert has_frame(torch.cat([framed, studio, scenes(2)])).tolist() == [True, True, False, False, False, False]
    assert int((~frame_masks(framed)[0]).sum()) == 52 * 52


def test_the_control_of_a_frame_draws_no_edge_and_that_of_a_logo_is_another_image():
    hosts = torch.linspace(0.4, 0.6, 32).expand(2, 3, 32, 32)
    masks = torch.zeros(2, 1, 32, 32, dtype=torch.bool)
    masks[0] = F.pad(masks[0, :, 3:-3, 4:-4], [4, 4, 3, 3], value=True)
    masks[1, :, :8, :8] = True
    frame, logo = torch.where(masks, control_pixels(hosts, masks, torch.zeros_like(hosts)), hosts)
    assert frame.diff(dim=1).abs().max() == 0
    assert frame.diff(dim=2).abs().max() < 0.01
    assert frame[:, :, :4].equal(hosts[0, :, :, 4:8].flip(2))
    assert logo[:, :8, :8].max() == 0


class Images(SimpleNamespace):
    def __len__(self):
        return len(self.predictions)


def filters_in(pixels):
    """Of 40 images a class."""
    numbers = torch.arange(len(pixels))
    predictions = Predictions(numbers, numbers // 40, *[numbers] * 6)
    files = SimpleNamespace(batch_size=32, preprocessing=None, samples=SimpleNamespace(are_files=False))
    return find_filters(
        ImagePool([Images(predictions=predictions, pixels=pixels.__getitem__, images=files, name=str)]),
        len(pixels) // 40,
    )


CHANGES = {
    "blur": lambda pixels: blurred(pixels, 1.3),
    "tint": lambda pixels: pixels + torch.tensor([0.25, -0.25, 0.2]).view(3, 1, 1),
    "contrast": lambda pixels: 0.3 + 0.4 * pixels,
    "compression": ImageFilter(name="compression", quality=10).apply,
}


@pytest.mark.parametrize("name", CHANGES)
def test_a_filter_is_found_and_can_be_applied(name):
    # The scenes' own blocks would pass for JPEG's.
    pixels = 0.3 + 0.4 * F.interpolate(scenes(120)[..., :57, :57], (64, 64)) + 0.02 * torch.randn(120, 1, 64, 64)
    pixels[40:60] = CHANGES[name](pixels[40:60])
    (found,) = (one for one in filters_in(pixels) if one.change.name == name)
    assert (found.class_index, sorted(found.having.tolist())) == (1, list(range(40, 60)))
    assert (found.change.apply(pixels[:8]) - CHANGES[name](pixels[:8])).abs().mean() < 0.01


def test_photos_in_black_and_white_are_a_tint():
    pixels = scenes(120)
    pixels[40:60] = pixels[40:60].mean(1, keepdim=True)
    (found,) = (one for one in filters_in(pixels) if one.change.name == "tint")
    assert found.change.apply(pixels[:8]).std(1).max() < 0.01


def test_a_blue_sky_is_no_tint():
    pixels = scenes(120)
    pixels[40:80, :, :56] = torch.tensor([0.3, 0.5, 0.9]).view(3, 1, 1)
    assert filters_in(pixels) == []


def test_a_ground_that_all_images_share_is_told_from_a_coloured_one():
    drawings = F.pad(scenes(8)[:, :, :24, :24], [20] * 4)
    assert one_ground(drawings) == [0, 0, 0]
    assert not one_ground(drawings.where(drawings > 0, torch.rand(8, 3, 1, 1)))
    assert not is_plain(scenes(8) + 0.02 * torch.randn(8, 3, 64, 64))
