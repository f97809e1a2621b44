import itertools
from types import SimpleNamespace

import pytest
import torch
import torch.nn.functional as F

from flint_cli.config.ampi import Ampi
from flint_cli.features.explain import maximisation
from flint_cli.features.explain.illustrations import Amplified, Sample
from flint_cli.features.explain.maximisation import maximise, paper_objective
from flint_cli.features.explain.output.attribute_picture import ampi_tile
from flint_cli.interpreter.local import interpret
from flint_cli.output.pictures.tiles import refined


@pytest.mark.parametrize("objective", ["readable", "paper"])
def test_ampi_raises_the_attribute_whatever_the_batch(opened, objective):
    run, _, pixels = opened
    pixels, settings = pixels[::12], Ampi(objective=objective, steps=12)
    attributes = torch.tensor([found.ranked(1)[0] for found in interpret(run.model, pixels)])
    together = maximise(run.model, pixels, attributes, settings)
    alone = maximise(run.model, pixels[1:2], attributes[1:2], settings)
    assert (together.after > together.before).all()
    assert not maximise(run.model, pixels, attributes, Ampi(objective=objective)).failed.any()
    assert (together.pixels[1] - alone.pixels[0]).abs().mean() < 2e-3


def test_ampi_gives_each_attribute_its_own_picture_and_flags_a_failure(opened):
    run, _, pixels = opened
    results = maximise(run.model, pixels[[0, 0, 0]], torch.arange(3), Ampi()).pixels
    assert all((a - b).abs().max() > 0.1 for a, b in itertools.combinations(results, 2))
    run.model.attributes.readers[0].read.bias[1] = -1e4
    assert maximise(run.model, pixels[:1], torch.tensor([0]), Ampi()).failed.all()


@pytest.mark.parametrize(("needed", "dim", "failed"), [(0, 0.3, False), (0.25, 0.6, False), (0.45, 0.6, True)])
def test_ampi_dims_no_further_than_the_attribute_bears(needed, dim, failed):
    def attributes_of(pixels):
        """Fires in the top left corner, as far as the bottom right one is brighter than `needed`."""
        value = pixels[:, 0, 0, 0] * F.softplus(pixels[:, 0, -1, -1] - needed, beta=100)
        return SimpleNamespace(values=value[:, None], maps=F.pad(value.view(-1, 1, 1, 1), (0, 0, 0, 3, 0, 3)))

    model = SimpleNamespace(attributes_of=attributes_of, predictor=SimpleNamespace(passes_gradients=lambda _: True))
    result = maximise(model, torch.full((1, 1, 16, 16), 0.5), torch.tensor([0]), Ampi())
    assert float(result.pixels[0, 0, -1, -1]) == pytest.approx(0.5 * dim)
    assert result.failed.tolist() == [failed]


def test_the_papers_objective_on_paper(opened):
    run, _, _ = opened
    x = torch.zeros(1, 1, 16, 16)
    x[0, 0, 5, 5], x[0, 0, 9, 9] = 2, -1
    value = float(run.model(x).attributes.values[0, 1])
    expected = 2 * value - 6 * (6 / 240 + 6 / 240) - 10 * 3 / 256
    assert float(paper_objective(run.model, x, torch.tensor([1]), Ampi())) == pytest.approx(expected, abs=1e-5)


def test_a_photo_is_redrawn_where_its_attribute_fires_and_dimmed_elsewhere():
    def attributes(taps):
        """Attribute 0 fires on red in the left half, and 1 on blue in the right half."""
        (pixels,) = taps
        red, green, blue = F.avg_pool2d(pixels, 8).unbind(1)
        is_left = torch.arange(10) < 5
        maps = torch.stack([(red - green).exp() * is_left, (blue - green).exp() * ~is_left], 3)
        return SimpleNamespace(values=maps.mean((1, 2)), maps=maps)

    predictor = SimpleNamespace(passes_gradients=lambda _: True, tapped=lambda pixels: [pixels])
    model = SimpleNamespace(attributes=attributes, attributes_of=lambda x: attributes([x]), predictor=predictor)
    photo = (0.3 + 0.4 * torch.rand(1, 1, 80, 80)).expand(2, 3, -1, -1)
    result = maximise(model, photo, torch.tensor([0, 1]), Ampi(steps=8))
    assert not result.failed.any()
    assert int(result.pixels[0, :, :, :30].mean((1, 2)).argmax()) == 0
    assert int(result.pixels[1, :, :, 50:].mean((1, 2)).argmax()) == 2
    assert torch.allclose(result.pixels[0, :, :, 60:], 0.3 * photo[0, :, :, 60:])
    alone = maximise(model, photo[1:], torch.tensor([1]), Ampi(steps=8))
    assert (alone.pixels[0] - result.pixels[1]).abs().mean() < 2e-3


def test_a_coarse_map_is_refined_to_the_outline():
    part = torch.zeros(1, 96, 96)
    part[:, 22:58, 38:74] = 1
    coarse = F.avg_pool2d(part, 16)

    def overlap(heat):
        inside = heat > 0.25 * heat.max()
        return float((inside * part).sum() / (inside | part.bool()).sum())

    plain = F.interpolate(coarse[None], 96, mode="bilinear")[0]
    assert overlap(refined(coarse[0], part.expand(3, -1, -1))) > overlap(plain) + 0.1


def test_a_failed_picture_gives_way_to_a_crop():
    pixels = torch.zeros(3, 32, 32)
    pixels[0, :16, 16:] = 1
    where = torch.tensor([[0.0, 1.0], [0.0, 0.0]])
    sample = Sample(pixels, where, 1.0, Amplified(torch.ones(3, 32, 32), 1.0, 0.5, failed=True))
    assert ampi_tile(sample).getpixel((60, 60))[:3] == (255, 0, 0)


def test_a_redrawing_that_moved_the_attribute_has_failed():
    maps = torch.zeros(3, 4, 4, 1)
    maps[:2, 0, 0] = maps[2, 3, 3] = 1
    model = SimpleNamespace(attributes_of=lambda rows: SimpleNamespace(maps=maps[rows]))
    stayed = maximisation._stayed(model, torch.tensor([0, 0]), torch.tensor([1, 2]), torch.tensor([0, 0]))
    ones = torch.ones(2)
    assert maximisation.Maximised(torch.zeros(2, 1, 4, 4), ones, ones, 2 * ones, stayed).failed.tolist() == [
        False,
        True,
    ]
