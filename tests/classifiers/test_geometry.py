"""Where a layer's cells lie is measured. Each model here has a known answer that its shapes do not give away."""

from pathlib import Path

import pytest
import timm
import torch
import torch.nn.functional as F
import torchvision
import transformers
from timm.models import GlobalContextVit, MlpMixer, MultiScaleVit, MultiScaleVitCfg
from timm.models.hiera import Hiera
from torch import nn
from torch.utils.data import TensorDataset

import flint_cli
from flint_cli.classifiers.layers import choose_taps, survey_layers
from flint_cli.classifiers.taps import Tap
from flint_cli.config.recipe import Interpreter
from flint_cli.data.images import Preprocessing
from flint_cli.features.fit.classifier import first_pass
from flint_cli.support.errors import InputError


class Apply(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


def patches_then(function, patch=4, channels=10, inputs=3):
    """Layer 0 is a plain grid, and layer 1 is `function` of it."""
    return nn.Sequential(nn.Conv2d(inputs, channels, patch, patch), Apply(function))


def surveyed(net, size=(32, 32)):
    predictor, *_ = first_pass(net, Preprocessing(size, 3), torch.rand(2, 3, *size))
    return predictor, survey_layers(predictor, {})


def tokens(grid):
    return grid.flatten(2).transpose(1, 2)


def with_others(grid, before, after):
    cells = tokens(grid)
    summary = cells.mean(1, keepdim=True)
    return torch.cat([summary.expand(-1, before, -1), cells, summary.expand(-1, after, -1)], 1)


def shuffled(cells):
    return cells[:, torch.randperm(cells.shape[1], generator=torch.Generator().manual_seed(0))]


def snaking(grid):
    is_odd_row = torch.arange(grid.shape[2])[:, None] % 2 == 1
    return tokens(torch.where(is_odd_row, grid.flip(3), grid))


def in_windows(grid):
    return grid.unflatten(2, (-1, 2)).unflatten(4, (-1, 2)).permute(0, 2, 4, 3, 5, 1).flatten(1, 4)


ARRANGEMENTS = {
    "channels-last": lambda grid: grid.permute(0, 2, 3, 1),
    "transposed": lambda grid: grid.transpose(2, 3),
    "upside down": lambda grid: grid.flip(2),
    "tokens": tokens,
    "channels before tokens": lambda grid: grid.flatten(2),
    "sequence first": lambda grid: with_others(grid, 1, 0).transpose(0, 1),
    "registers first": lambda grid: with_others(grid, 5, 0),
    "class token last": lambda grid: with_others(grid, 0, 1),
    "registers last": lambda grid: with_others(grid, 1, 4),
    "class token in the middle": lambda grid: with_others(grid, 1, 0).roll(24, 1),
    "by columns": lambda grid: tokens(grid.transpose(2, 3)),
    "snaking": snaking,
    "in windows": in_windows,
    "shuffled": lambda grid: shuffled(with_others(grid, 1, 0)),
}


@pytest.mark.parametrize(("size", "channels"), [((32, 32), 10), ((24, 48), 10), ((32, 32), 64), ((80, 80), 20)])
@pytest.mark.parametrize("arrangement", ARRANGEMENTS)
def test_every_cell_is_put_back_in_its_place(arrangement, size, channels):
    predictor, layers = surveyed(patches_then(ARRANGEMENTS[arrangement], channels=channels), size)
    predictor.taps = [layers.taps["0"], layers.taps["1"]]
    plain, found = predictor.tapped(torch.rand(2, 3, *size))
    assert torch.equal(found, plain)


@pytest.mark.parametrize("patch", [(4, 4), (8, 4), (2, 16)])
@pytest.mark.parametrize("channels", [1, 4, 8])
def test_channels_are_told_from_sides_of_the_same_length(patch, channels):
    _, layers = surveyed(patches_then(ARRANGEMENTS["channels-last"], patch, channels))
    found = [(tap.layout, tap.channels, tap.grid, tap.order) for tap in layers.taps.values()]
    grid = (32 // patch[0], 32 // patch[1])
    assert found == [("channels-first", channels, grid, None), ("channels-last", channels, grid, None)]


def mixed(grid):
    return grid.flatten(2) @ torch.randn(64, 64, generator=torch.Generator().manual_seed(0))


NO_GRIDS = {
    "attention weights": lambda grid: (tokens(grid) @ grid.flatten(2)).softmax(2),
    "a head's attention weights": lambda grid: (tokens(grid) @ grid.flatten(2)).softmax(2)[:, None],
    "a mixer's hidden units": mixed,
    "a dense layer's output as a square": lambda grid: mixed(grid).unflatten(2, (8, 8)),
    "windows": lambda grid: in_windows(grid).unflatten(1, (16, 4)),
}


@pytest.mark.parametrize("kind", NO_GRIDS)
def test_what_only_looks_like_a_grid_is_never_chosen_and_is_refused_by_name(kind):
    _, layers = surveyed(patches_then(NO_GRIDS[kind], channels=16))
    assert layers.unplaced == ["1"]
    assert [tap.name for tap in choose_taps(layers, Interpreter(), 0)] == ["0"]
    with pytest.raises(InputError, match=r"interpreter\.layouts\.1"):
        choose_taps(layers, Interpreter(layers=["1"]), 0)


def test_swins_pooled_vector_is_no_grid():
    shape = {"image_size": 32, "embed_dim": 32, "depths": [1, 1], "num_heads": [1, 2], "window_size": 4}
    _, layers = surveyed(transformers.SwinForImageClassification(transformers.SwinConfig(**shape)))
    assert layers.taps["swin.pooler"].cells == 1
    assert [tap.grid for tap in choose_taps(layers, Interpreter(), 0)] == [(8, 8), (4, 4)]


def small_hiera(**more):
    patches = {"patch_kernel": (3, 3), "patch_stride": (2, 2), "patch_padding": (1, 1), "mask_unit_size": (4, 4)}
    return Hiera(embed_dim=16, stages=(1, 1, 1), q_pool=2, num_classes=3, **patches, **more)


@pytest.mark.parametrize(
    ("build", "side"),
    [(lambda: small_hiera(img_size=(32, 32)), 32), (lambda: Hiera((96, 96), embed_dim=16, stages=(1, 1, 1, 1)), 96)],
)
def test_hieras_tokens_go_where_its_own_reroll_puts_them(build, side):
    net = build()
    predictor, layers = surveyed(net, (side, side))
    predictor.taps = [layers.taps[f"blocks.{block}"] for block in range(len(net.blocks))]
    pixels = torch.rand(2, 3, side, side)
    expected = net.forward_intermediates(pixels, output_fmt="NHWC", intermediates_only=True)
    for found, rerolled in zip(predictor.tapped(pixels), expected, strict=True):
        torch.testing.assert_close(found, rerolled)


def test_a_run_stores_the_order_and_reads_by_it(shapes):
    net = small_hiera(img_size=(16, 16), in_chans=1)
    settings = {"train.min_steps": 2, "train.min_images": 0, "train.epochs": 1, "data.mean": 0, "data.std": 1}
    flint_cli.fit(net, shapes, layers=["blocks.0"], settings=settings | {"data.search": False}, out="run")
    predictor = flint_cli.open_run("run", model=net).model.predictor
    pixels = torch.rand(2, 1, 16, 16)
    expected = net.eval().forward_intermediates(pixels, output_fmt="NHWC", intermediates_only=True)[0]
    torch.testing.assert_close(predictor.tapped(pixels)[0], expected)


class SequenceFirst(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Linear(48, 16)
        self.places = nn.Parameter(torch.zeros(65, 1, 16))
        layer = nn.TransformerEncoderLayer(16, 2, 32, dropout=0)
        self.encoder = nn.TransformerEncoder(layer, 2, enable_nested_tensor=False)
        self.head = nn.Linear(16, 3)

    def forward(self, x):
        cells = self.embed(F.unfold(x, 4, stride=4).permute(2, 0, 1))
        return self.head(self.encoder(F.pad(cells, (0, 0, 0, 0, 1, 0)) + self.places)[0])


def test_a_sequence_first_encoder_is_tapped():
    chosen = choose_taps(surveyed(SequenceFirst())[1], Interpreter(), 0)
    assert chosen == [Tap(name, "tokens", 16, (8, 8), batch_axis=1) for name in ("embed", "encoder")]


@pytest.mark.parametrize("build", [SequenceFirst, lambda: small_hiera(img_size=(32, 32))], ids=["sequence", "hiera"])
def test_a_transformers_peaks_lie_on_the_object(build):
    labels = torch.arange(120) % 3
    centres = torch.randint(4, 29, (120, 2))
    pixels = torch.zeros(120, 3, 32, 32)
    for image, label, (x, y) in zip(pixels, labels, centres, strict=True):
        image[label, y - 4 : y + 4, x - 4 : x + 4] = 1
    net = build()
    optimiser = torch.optim.Adam(net.parameters(), 3e-3)
    for batch in torch.randint(120, (50, 12)):
        optimiser.zero_grad()
        F.cross_entropy(net(pixels[batch]), labels[batch]).backward()
        optimiser.step()
    settings = {"train.min_steps": 120, "train.min_images": 0, "data.mean": 0, "data.std": 1}
    run = flint_cli.fit(net, TensorDataset(pixels, labels), settings=settings)
    records = flint_cli.explain(run, pixels[:12], top=1, pictures=False)
    peaks = torch.tensor([record["attributes"][0]["peak"] for record in records])
    assert (peaks - centres[:12]).abs().max() <= 5


@pytest.mark.parametrize(
    ("build", "grids"),
    [
        (lambda: MlpMixer(img_size=128, patch_size=32, num_blocks=2, embed_dim=64), {4}),
        (lambda: GlobalContextVit(img_size=128, depths=(1, 1, 1, 2), embed_dim=16), {16, 8, 4}),
        (lambda: timm.create_model("efficientformerv2_s0", depths=(1, 1, 2, 2), img_size=128), {16, 8, 4}),
        (lambda: MultiScaleVit(MultiScaleVitCfg((1, 1, 1, 1), 16), img_size=(128, 128)), {16, 8, 4}),
    ],
    ids=["mixer", "gcvit", "efficientformer", "mvit"],
)
def test_hub_models_are_tapped_on_their_real_grids(build, grids):
    _, layers = surveyed(build(), (128, 128))
    assert {tap.grid for tap in choose_taps(layers, Interpreter(), 0)} == {(side, side) for side in grids}


def test_maxvits_windows_are_not_tapped():
    net = torchvision.models.MaxVit((64, 64), 8, 4, [8, 16], [1, 1], 8, 0.0)
    _, layers = surveyed(net, (64, 64))
    assert {tap.grid for tap in layers.taps.values()} == {(32, 32), (16, 16), (8, 8), (1, 1)}
    assert [tap.name for tap in choose_taps(layers, Interpreter(), 0)] == ["blocks.0", "blocks.1"]


@pytest.mark.parametrize("side", [32, 64, 96])
def test_an_untrained_resnets_blocks_are_all_grids_however_small(side):
    _, layers = surveyed(timm.create_model("resnet18"), (side, side))
    assert layers.unplaced == []
    assert (layers.taps["layer4"].layout, layers.taps["layer4"].grid) == ("channels-first", (side // 32, side // 32))


def test_measuring_draws_no_global_random_numbers():
    predictor, _ = surveyed(patches_then(lambda grid: shuffled(tokens(grid))))
    state = torch.get_rng_state()
    survey_layers(predictor, {})
    assert torch.equal(torch.get_rng_state(), state)


def test_the_api_lists_layers_as_fields_rows_and_a_file():
    net = patches_then(snaking).extend([Apply(lambda cells: cells.mean(1)), nn.Linear(10, 3)])
    result = flint_cli.layers(net, settings={"data.size": 48})
    assert [tap.name for tap in result.chosen] == ["0", "1"]
    snake = {"name": "1", "layout": "tokens", "channels": 10, "rows": 12, "columns": 12}
    assert result.rows()[1] == snake | {"reordered": True, "chosen": True}
    saved = result.save("out")
    assert (saved["input"], saved["layers"][1]["grid"]) == ([3, 48, 48], [12, 12])
    assert len(Path(saved["csv"]).read_bytes().splitlines()) == 5
