import math
import re
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F

import flint_cli
from flint_cli.classifiers.taps import Tap
from flint_cli.features.fit.accuracy import accuracy_warnings
from flint_cli.support.devices import pool_by_products

LAYOUTS = [
    (Tap("", "channels-first", 5, (2, 3)), (4, 5, 2, 3)),
    (Tap("", "channels-last", 5, (2, 3)), (4, 2, 3, 5)),
    (Tap("", "channels-first", 5, (2, 3), order=(0, 2, 4, 1, 3, 5)), (4, 5, 3, 2)),
    (Tap("", "tokens", 5, (2, 3)), (4, 8, 5)),
    (Tap("", "tokens", 5, (2, 3), batch_axis=1), (7, 4, 5)),
    (Tap("", "tokens", 5, (2, 3), channel_axis=1, order=(5, 0, 3, 2, 1, 6)), (4, 5, 8)),
    (Tap("", "flat", 6, (1, 1)), (4, 2, 3)),
    (Tap("", "flat", 5, (1, 1), batch_axis=1), (1, 4, 5)),
]


@pytest.mark.parametrize(("tap", "shape"), LAYOUTS)
def test_arrange_gives_each_image_its_own_cells(tap, shape):
    output = torch.arange(float(math.prod(shape))).view(shape)
    cells = tap.arrange(output)
    assert cells.shape == (4, *tap.grid, tap.channels)
    assert len(cells.unique()) == cells.numel()
    assert all(torch.isin(cells[image], output.select(tap.batch_axis, image)).all() for image in range(4))


@pytest.mark.parametrize("size", [(3, 3), (7, 5), (1, 10), (32, 13)])
def test_pooling_by_products_is_adaptive_pooling(size):
    planes = torch.rand(2, 3, 14, 10)
    torch.testing.assert_close(pool_by_products(planes, size), F.adaptive_avg_pool2d(planes, size))


def test_only_one_file_calls_the_pooling_that_mps_lacks():
    package = Path(flint_cli.__file__).parent
    calls = re.compile(r'adaptive_\w+_pool|Adaptive\w+Pool\dd\((?!1\))|mode="area"')
    paths = set(package.rglob("*.py")) - set(package.glob("output/**/*.py"))  # Pictures are drawn on the CPU.
    assert [path.name for path in paths if calls.search(path.read_text(encoding="utf-8"))] == ["devices.py"]


def test_two_swapped_names_among_many_are_named_but_two_merged_classes_are_not():
    names = [f"c{number:02}" for number in range(25)]
    labels = torch.arange(200) % 25
    merged = labels.where(labels != 9, 20)
    swapped = merged.where(labels != 20, 9)
    assert "c09 and c20 look swapped" in accuracy_warnings(swapped, labels, names)[0]
    assert accuracy_warnings(merged, labels, names) == []
