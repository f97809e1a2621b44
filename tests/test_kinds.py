"""The tests that tell marks, surroundings and subjects apart, each beside a case that must not pass it."""

from types import SimpleNamespace
from unittest.mock import MagicMock

import pytest
import torch
import torch.nn.functional as F

from flint_cli.data.ground import is_plain, one_ground
from flint_cli.engine.concepts import Concept
from flint_cli.engine.kinds.frames import frame_masks, has_frame
from flint_cli.engine.kinds.look_search import find_looks
from flint_cli.engine.kinds.looks import blurred
from flint_cli.engine.kinds.sorting import LEAST_REPETITION, LEAST_REPETITION_IN_PLACE, Sorter
from flint_cli.engine.kinds.surroundings import is_surroundings
from flint_cli.engine.kinds.templates import originals, repetition, repetition_in_place


def scenes(count):
    """Blocks of colour with sharp edges, different in every image."""
    blocks = F.interpolate(torch.rand(count, 3, 9, 9), (72, 72))
    return torch.stack([image.roll(torch.randint(8, (2,)).tolist(), (1, 2))[:, :64, :64] for image in blocks])


def stamped(pixels, places, opacity):
    pattern = (torch.rand(3, 12, 12) > 0.5).float()
    cells = torch.zeros(len(pixels), 8, 8)
    for image, grid, (row, column) in zip(pixels, cells, places.tolist(), strict=True):
        image[:, row : row + 12, column : column + 12].lerp_(pattern, opacity)
        grid[row // 8 : (row + 11) // 8 + 1, column // 8 : (column + 11) // 8 + 1] = 1
    return pixels, cells


def test_a_faint_logo_repeats_wherever_it_is():
    places = torch.randint(52, (16, 2))
    assert (
        repetition(*stamped(scenes(16), places, 0.4)) > LEAST_REPETITION > repetition(*stamped(scenes(16), places, 0))
    )


def test_a_mark_in_one_place_repeats_in_place():
    places = torch.tensor([[50, 40]]).expand(16, 2)
    found = [repetition_in_place(*stamped(scenes(16), places, opacity)) for opacity in (0.4, 0)]
    assert found[0] > LEAST_REPETITION_IN_PLACE > found[1]


@pytest.mark.parametrize(("opacity", "expected"), [(0, [0]), (1, [1, 0])])
def test_a_mark_is_tried_only_for_classes_that_bear_it(opacity, expected):
    """One attribute fires most in class 0, at a mark, and also in class 1, which has a mark only if it is opaque."""
    places = torch.tensor([[50, 40]]).expand(16, 2)
    parts = [stamped(scenes(16), places, one) for one in (1, opacity, 0, 0, 0, 0)]
    pixels, cells = (torch.cat(column) for column in zip(*parts, strict=True))
    levels = torch.tensor([1.0, 0.9, 0, 0, 0, 0]).repeat_interleave(16)
    readout = SimpleNamespace(
        activations=levels[:, None], predicted=torch.arange(6).repeat_interleave(16), cells=lambda _, rows: cells[rows]
    )
    pool = MagicMock(readout=readout, pixels=lambda rows: pixels[rows], __len__=lambda _: len(pixels))
    sorter = Sorter(SimpleNamespace(scan=SimpleNamespace(dead=[False])), pool)
    assert sorter.bearers(0, [1, 0]) == expected
    assert sorter.bearers(0, [2]) == [0]


def test_a_horizon_is_no_mark_and_copies_of_an_image_count_once():
    cells = torch.zeros(16, 8, 8)
    cells[:, 3:5, 3:5] = 1
    horizon = 0.2 * scenes(16)
    horizon[:, :, :32] += 0.7
    assert repetition(horizon, cells) < LEAST_REPETITION
    copies = scenes(2).repeat(2, 1, 1, 1) + 0.02 * torch.randn(4, 3, 64, 64)
    assert originals(copies).tolist() == [True, True, False, False]


@pytest.mark.parametrize("corner", [(4, 4), (0, 0), (8, 3)])
def test_a_subject_is_compact_wherever_it_stands(corner):
    subject = torch.zeros(5, 14, 14)
    subject[:, corner[0] : corner[0] + 6, corner[1] : corner[1] + 6] = 1
    assert not is_surroundings(subject)
    assert is_surroundings(1 - subject)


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


@pytest.mark.parametrize("measure", [repetition, repetition_in_place])
def test_a_shoulder_is_no_mark_but_a_square_that_touches_it_is(measure):
    pixels, cells = garments(16)
    assert measure(pixels, cells) > LEAST_REPETITION
    assert measure(pixels, cells, [0]) < LEAST_REPETITION_IN_PLACE
    pixels[:, :, 5:10, 5:10] = 1
    assert measure(pixels, cells, [0]) > LEAST_REPETITION


def test_a_mark_is_carried_without_the_hem_that_its_attribute_also_fires_at():
    """It fires at a mark in 16 images, and at a hem in those and in 16 more."""
    pixels = torch.stack([image.roll(torch.randint(-4, 2, (2,)).tolist(), (1, 2)) for image in garments(96)[0]])
    pixels[:16, :, 1:3, 25:28] = 1
    cells = torch.zeros(96, 8, 8)
    cells[:16, 0, 6] = 1
    cells[:32, 6, 2:6] = 0.1
    levels = torch.tensor([1.0, 0.9, 0, 0, 0, 0]).repeat_interleave(16)
    readout = MagicMock(activations=levels[:, None], cells=lambda _, rows: cells[rows], __len__=lambda _: 96)
    readout.level.return_value = levels
    pool = MagicMock(readout=readout, pixels=lambda rows: pixels[rows], __len__=lambda _: 96)
    place = Sorter(SimpleNamespace(), pool).place(0)
    assert place == [0, 5, 2, 8]
    concept = Concept(class_index=0, attributes=[0], kind="mark", place=place)
    assert concept.having(readout).nonzero()[:, 0].tolist() == list(range(16))
    assert concept.cells(readout, torch.tensor([0]))[0].nonzero().tolist() == [[0, 6]]


def test_the_ground_beside_a_straight_subject_is_no_frame():
    trousers = F.pad(0.5 + 0.5 * torch.rand(1, 1, 32, 20), [6, 6])
    framed = F.pad(trousers[:, :, 2:-2, 2:-2], [2] * 4, value=0.6)
    assert has_frame(torch.cat([trousers, framed])).tolist() == [True, True]
    assert has_frame(torch.cat([trousers, framed]), [0]).tolist() == [False, True]


def test_large_subjects_leave_enough_of_the_ground_to_tell():
    assert one_ground(F.pad(torch.rand(8, 1, 54, 54), [5] * 4)) == [0]


def test_a_strip_of_sky_is_surroundings():
    sky = torch.zeros(5, 14, 14)
    sky[:, :3] = 1
    assert is_surroundings(sky)


def test_a_frame_is_not_a_plain_background():
    framed = F.pad(0.2 + 0.8 * scenes(2)[:, :, 5:-5, 5:-5], [5] * 4)
    studio = F.pad(scenes(2)[:, :, :24, :24], [20] * 4, value=1)
    assert has_frame(torch.cat([framed, studio, scenes(2)])).tolist() == [True, True, False, False, False, False]
    assert int((~frame_masks(framed)[0]).sum()) == 52 * 52


def looks_in(pixels):
    readout = SimpleNamespace(classes=torch.arange(len(pixels)) // 40)
    return find_looks(
        SimpleNamespace(readout=readout, pixels=pixels.__getitem__, images=SimpleNamespace(batch_size=32))
    )


@pytest.mark.parametrize("name", ["tint", "blur"])
def test_a_look_is_found_and_can_be_applied(name):
    def change(pixels):
        return blurred(pixels, 1.3) if name == "blur" else pixels.lerp(torch.tensor([0.9, 0.1, 0.8]).view(3, 1, 1), 0.6)

    pixels = 0.3 + 0.4 * scenes(120)
    pixels[40:60] = change(pixels[40:60])
    (found,) = looks_in(pixels)
    assert (found.class_index, found.look.name, found.having.tolist()) == (1, name, list(range(40, 60)))
    assert (found.look.apply(pixels[:8]) - change(pixels[:8])).abs().mean() < 0.01


def test_a_blue_sky_is_no_tint():
    pixels = scenes(120)
    pixels[40:80, :, :56] = torch.tensor([0.3, 0.5, 0.9]).view(3, 1, 1)
    assert looks_in(pixels) == []


def test_a_ground_that_all_images_share_is_told_from_a_coloured_one():
    drawings = F.pad(scenes(8)[:, :, :24, :24], [20] * 4)
    assert one_ground(drawings) == [0, 0, 0]
    assert not one_ground(drawings.where(drawings > 0, torch.rand(8, 3, 1, 1)))
    assert not is_plain(scenes(8) + 0.02 * torch.randn(8, 3, 64, 64))
