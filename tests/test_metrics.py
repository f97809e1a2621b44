import itertools
import statistics
from types import SimpleNamespace

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import flint_cli
from flint_cli.config.ampi import Ampi
from flint_cli.engine.audit import Finding
from flint_cli.engine.deletion import deletion
from flint_cli.engine.diagnosis import accuracy_warnings
from flint_cli.engine.explain import interpret
from flint_cli.engine.maximisation import maximise, paper_objective
from flint_cli.engine.metrics import Outcomes, agreement, measure, overlap, wilson_interval
from flint_cli.interpreter.regions import highest, peak
from flint_cli.run.images import DataChoice, open_images


@pytest.fixture
def opened(trained):
    run = flint_cli.open_run(trained, device="cpu")
    images, _ = open_images(run, DataChoice(), "test")
    return run, images, images.pixels(torch.arange(len(images)))


def test_agreement_on_paper():
    labels, f, g = torch.tensor([[0, 0, 1, 1, 2], [0, 0, 0, 1, 1], [0, 0, 1, 1, 0]])
    found = agreement(Outcomes(labels, f, g, f, torch.ones(5)), ["a", "b", "c"])
    assert (found["accuracy"], found["interpreter_accuracy"], found["fidelity"]) == (0.6, 0.8, 0.6)
    assert (found["worst_class"], found["worst_class_fidelity"], found["fidelity_baseline"]) == ("b", 0.5, 0.6)
    assert (found["accuracy_when_agreeing"], found["accuracy_when_disagreeing"]) == (1, 0)
    assert found["per_class"]["c"]["fidelity"] is None


def test_wilson_interval_matches_scipy():
    from scipy.stats import binomtest

    for hits, count in [(0, 7), (97, 100), (50, 50)]:
        expected = binomtest(hits, count).proportion_ci(method="wilson")
        assert wilson_interval(hits, count) == pytest.approx(list(expected), abs=1e-6)


def test_overlap_on_paper():
    maps = torch.tensor([[1.0, 0, 0], [2.0, 0, 0], [0, 0, 3.0]])
    assert overlap([maps @ maps.T]) == pytest.approx(2 / 3)
    assert overlap([]) is None


@torch.no_grad()
def test_streamed_measures_equal_their_definitions(opened):
    run, images, pixels = opened
    images.batch_size = 5
    found, _ = measure(run.model, images, run.classes, run.scan, run.tree, 0.05)
    reading = run.model(pixels)
    chosen, values = reading.scores.argmax(1), reading.attributes.values
    alpha = values * run.model.head.T[chosen]
    parts = [(row > 0.05).nonzero()[:, 0].tolist() for row in run.scan.relevance]
    cosines = []
    for c, attributes in enumerate(parts):
        maps = {j: reading.attributes.maps[chosen == c][..., j].flatten() for j in attributes}
        for j in attributes if len(attributes) > 1 else ():
            cosines.append(max(float(F.cosine_similarity(maps[j], maps[k], 0)) for k in attributes if k != j))
    assert found["overlap"] == pytest.approx(statistics.mean(cosines), abs=1e-4)
    assert found["parts_per_class"] == statistics.median(map(len, parts))
    counted = (alpha.abs() / alpha.abs().amax(1, keepdim=True) > 0.05).sum(1)
    assert found["conciseness"] == found["conciseness_curve"]["0.05"] == pytest.approx(float(counted.float().mean()))
    error = (run.model.decoder(values).clamp(0, 1) - pixels).square().mean()
    assert found["reconstruction_error"] == pytest.approx(float(error), rel=1e-4)
    assert found["fidelity"] <= found["fidelity_top2"] <= found["fidelity_top3"] == 1


@torch.no_grad()
def test_deletion_equals_a_loop_and_beats_chance(opened):
    run, images, pixels = opened
    left = []
    for image, found in zip(pixels, interpret(run.model, pixels), strict=True):
        evidence = (found.maps * run.model.head[:, found.predicted].relu()[:, None, None]).sum(0)
        order = F.interpolate(evidence[None, None], 16, mode="bilinear").flatten().argsort(descending=True)
        hidden = image.flatten().index_fill(0, order[:77], 0.1).view(1, 1, 16, 16)
        left.append(float(run.model.predictor.logits(hidden).softmax(1)[0, found.predicted]))
    found = deletion(run.model, images, [0.1], seed=0)
    assert found["deletion"] == pytest.approx(statistics.mean(left), abs=2e-3)
    assert found["deletion"] < found["deletion_random"] < found["deletion_none"]


def test_regions():
    assert highest(torch.zeros(2, 1, 10, 10), 0.3).sum((1, 2, 3)).tolist() == [30, 30]
    assert peak(torch.tensor([[0.0, 0, 0, 1], [0, 0, 0, 0]])) == (0.875, 0.25)


@pytest.mark.parametrize(
    ("area", "drop", "flip", "strength"),
    [(0.1, 0.3, 0.6, 0.648), (0.5, 0.6, 0.9, 0.35), (0.1, 0.0, 0.6, 0.486), (0.1, 0.3, None, 0.162)],
    ids=["a small mark", "the whole object", "no more needed than a random region", "no other class"],
)
def test_the_audits_strength_on_paper(area, drop, flip, strength):
    finding = Finding(class_index=0, attribute=0, share=0.5, area=area, drop=drop, drop_random=0.1, flip=flip, trials=9)
    assert finding.strength == pytest.approx(strength)


def test_contributions_add_up_to_the_class_score(opened):
    run, _, pixels = opened
    scores = run.model(pixels).scores.amax(1).tolist()
    assert [float(found.contributions.sum()) for found in interpret(run.model, pixels)] == pytest.approx(
        scores, abs=1e-4
    )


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


def test_maps_change_when_the_predictor_is_randomised(opened):
    run, _, pixels = opened
    before = run.model(pixels).attributes.maps
    for layer in run.model.predictor.modules():
        if isinstance(layer, nn.Conv2d):
            layer.reset_parameters()
    after = run.model(pixels).attributes.maps
    assert torch.corrcoef(torch.stack([before.flatten(), after.flatten()]))[0, 1] < 0.5


def test_the_interpreter_falls_to_chance_on_shuffled_attributes(opened):
    run, _, pixels = opened
    reading = run.model(pixels)
    shuffled = [reading.attributes.values[torch.randperm(len(pixels))] @ run.model.head for _ in range(50)]
    assert (reading.scores.argmax(1) == reading.logits.argmax(1)).float().mean() > 0.9
    assert float((torch.stack(shuffled).argmax(2) == reading.logits.argmax(1)).float().mean()) == pytest.approx(
        1 / 3, abs=0.05
    )


def test_warnings_about_the_classifier():
    labels = torch.arange(3).repeat(20)
    assert accuracy_warnings(labels, labels, ["a", "b", "c"]) == []
    assert accuracy_warnings((labels + 1) % 3, labels, ["a", "b", "c"])[0].endswith("--classes c,a,b")
    assert "near chance" in accuracy_warnings(torch.zeros_like(labels), labels, ["a", "b", "c"])[0]
