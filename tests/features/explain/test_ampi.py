import itertools
from types import SimpleNamespace

import pytest
import torch
import torch.nn.functional as F

from flint_cli.config.recipe import Ampi
from flint_cli.features.explain.maximisation import Amplified, maximise, paper_objective
from flint_cli.features.explain.samples import Sample
from flint_cli.interpreter.local import interpret
from flint_cli.output.pictures.rendering import rendered
from flint_cli.output.pictures.style import PictureStyle
from flint_cli.output.pictures.tiles import refined


@pytest.mark.parametrize("objective", ["readable", "paper"])
def test_ampi_raises_the_attribute_whatever_the_batch(opened, objective):
    run, _, pixels = opened
    pixels, settings = pixels[::12], Ampi(objective=objective, steps=12)
    attributes = torch.tensor([found.ranked(1)[0] for found in interpret(run.model, pixels)])
    together = maximise(run.model, pixels, attributes, settings)
    alone = maximise(run.model, pixels[1:2], attributes[1:2], settings)
    assert all(one.after > one.before for one in together)
    assert not any(one.failed for one in maximise(run.model, pixels, attributes, Ampi(objective=objective)))
    assert (together[1].pixels - alone[0].pixels).abs().mean() < 2e-3


def test_ampi_gives_each_attribute_its_own_picture_and_flags_a_failure(opened):
    run, _, pixels = opened
    results = [one.pixels for one in maximise(run.model, pixels[[0, 0, 0]], torch.arange(3), Ampi())]
    assert all((a - b).abs().max() > 0.1 for a, b in itertools.combinations(results, 2))
    run.model.attributes.members[:, 0] = 0
    assert maximise(run.model, pixels[:1], torch.tensor([0]), Ampi())[0].failed


@pytest.mark.parametrize(("needed", "dim", "failed"), [(0, 0.3, False), (0.25, 0.6, False), (0.45, 0.6, True)])
def test_ampi_dims_no_further_than_the_attribute_bears(needed, dim, failed):
    def attributes_of(pixels):
        """Fires in the top left corner, as far as the bottom right one is brighter than `needed`."""
        value = pixels[:, 0, 0, 0] * F.softplus(pixels[:, 0, -1, -1] - needed, beta=100)
        return SimpleNamespace(values=value[:, None], maps=F.pad(value.view(-1, 1, 1, 1), (0, 0, 0, 3, 0, 3)))

    predictor = SimpleNamespace(passes_gradients=lambda _: True)
    model = SimpleNamespace(attributes_of=attributes_of, has_maps=True, predictor=predictor)
    (result,) = maximise(model, torch.full((1, 1, 16, 16), 0.5), torch.tensor([0]), Ampi())
    assert float(result.pixels[0, -1, -1]) == pytest.approx(0.5 * dim)
    assert result.failed is failed


def test_the_papers_objective_on_paper(opened):
    run, _, _ = opened
    x = torch.zeros(1, 1, 16, 16)
    x[0, 0, 5, 5], x[0, 0, 9, 9] = 2, -1
    value = float(run.model(x).attributes.values[0, 1])
    expected = 2 * value - 6 * (6 / 240 + 6 / 240) - 10 * 3 / 256
    assert float(paper_objective(run.model, x, torch.tensor([1]), Ampi())) == pytest.approx(expected, abs=1e-5)


def test_a_photo_takes_on_what_its_references_show_where_the_attribute_fires():
    def attributes(taps):
        """The one attribute fires on bright places, whatever their colour."""
        maps = taps[0].mean(3, keepdim=True) ** 2
        return SimpleNamespace(values=maps.mean((1, 2)), maps=maps)

    def tapped(pixels):
        return [F.avg_pool2d(pixels, 8).permute(0, 2, 3, 1)]

    predictor = SimpleNamespace(passes_gradients=lambda _: True, tapped=tapped, net=torch.nn.Identity())
    model = SimpleNamespace(attributes=attributes, attributes_of=lambda x: attributes(tapped(x)), predictor=predictor)
    references = 0.05 * torch.rand(2, 1, 3, 72, 72)
    references[:, :, 1, :, 24:] += 0.3  # Most of each is a dark green, where the attribute hardly fires.
    references[0, ..., :24] += torch.tensor([0.9, 0.6, 0.6]).view(3, 1, 1)
    references[1, ..., :24] += torch.tensor([0.6, 0.6, 0.9]).view(3, 1, 1)
    photo = (0.3 + 0.4 * torch.rand(1, 1, 72, 72)).expand(2, 3, -1, -1)
    result = maximise(model, photo, torch.tensor([0, 0]), Ampi(steps=10), list(references))
    assert not any(one.failed for one in result)
    assert [one.pixels.mean((1, 2)).argmax() for one in result] == [0, 2]
    alone = maximise(model, photo[1:], torch.tensor([0]), Ampi(steps=10), [references[1]])
    assert (alone[0].pixels - result[1].pixels).abs().mean() < 2e-3


def test_a_coarse_map_is_refined_to_the_outline():
    part = torch.zeros(1, 96, 96)
    part[:, 22:58, 38:74] = 1
    coarse = F.avg_pool2d(part, 16)

    def overlap(heat):
        inside = heat > 0.25 * heat.max()
        return float((inside * part).sum() / (inside | part.bool()).sum())

    plain = F.interpolate(coarse[None], 96, mode="bilinear")[0]
    assert overlap(refined(coarse[0], part.expand(3, -1, -1))) > overlap(plain) + 0.1


@pytest.mark.parametrize("failed", [False, True])
def test_a_real_crop_stands_beside_ampi_and_replaces_a_failed_one(failed):
    pixels = torch.zeros(3, 32, 32)
    pixels[0, :16, 16:] = 1
    where = torch.tensor([[0.0, 1.0], [0.0, 0.0]])
    sample = Sample(where, 1.0, Amplified(torch.ones(3, 32, 32), 1.0, 0.5, failed))
    colours = [rendered(tile).getpixel((60, 60)) for tile in sample.tiles(pixels, PictureStyle())[1:]]
    assert colours == [(255, 0, 0)] + [(255, 255, 255)] * (not failed)
