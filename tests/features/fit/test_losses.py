import itertools
import math

import pytest
import torch

from flint_cli.classifiers.taps import Tap
from flint_cli.config.recipe import Dictionary, Term, Train
from flint_cli.features.fit import losses
from flint_cli.features.fit.dictionary import anchor, dictionary_error, tap_weights
from flint_cli.features.fit.loop import _orthogonalise, rate_factor

F_CHANCES, G_CHANCES = [0.75, 0.25], [0.4, 0.6]
ON_PAPER = {
    "distill": -(0.75 * math.log(0.4) + 0.25 * math.log(0.6)),
    "kl": 0.75 * math.log(0.75 / 0.4) + 0.25 * math.log(0.25 / 0.6),
    "printed": -(0.4 * math.log(0.75) + 0.6 * math.log(0.25)),
}


def entropy(values):
    shares = [math.exp(value) / sum(map(math.exp, values)) for value in values]
    return -sum(share * math.log(share) for share in shares)


@pytest.mark.parametrize("form", ON_PAPER)
@pytest.mark.parametrize("temperature", [1, 3])
def test_output_fidelity_matches_a_case_worked_on_paper(form, temperature):
    logits, scores = (temperature * torch.tensor([chances] * 2).log() for chances in (F_CHANCES, G_CHANCES))
    loss = losses.output_fidelity(logits, scores, form, temperature)
    assert float(loss) == pytest.approx(ON_PAPER[form] * temperature**2, rel=1e-5)


@pytest.mark.parametrize(("form", "reaches_f"), [("distill", False), ("kl", True), ("printed", True)])
def test_only_distill_leaves_the_predictor_alone(form, reaches_f):
    logits, scores = torch.randn(4, 3, requires_grad=True), torch.randn(4, 3, requires_grad=True)
    losses.output_fidelity(logits, scores, form, 1).backward()
    assert (logits.grad is not None) == reaches_f
    assert scores.grad.any()


def test_input_fidelity():
    rebuilt, pixels = torch.tensor([[[[0.0, 1.0]]]]), torch.tensor([[[[0.5, 0.0]]]])
    assert losses.input_fidelity(rebuilt, pixels, "squared") == (0.25 + 1) / 2
    assert losses.input_fidelity(rebuilt, pixels, "absolute") == (0.5 + 1) / 2


def test_conciseness_and_diversity_matches_the_formula():
    values = torch.rand(5, 4) * 3
    expected = sum(entropy(row) for row in values.tolist()) / 5 - entropy(values.mean(0).tolist())
    assert float(losses.conciseness_and_diversity(values)) == pytest.approx(expected, abs=1e-6)


def test_entropy_survives_values_that_underflow_a_softmax():
    values = torch.tensor([[1000.0, 0.0], [0.0, 1000.0]], requires_grad=True)
    loss = losses.conciseness_and_diversity(values)
    loss.backward()
    assert loss.item() == pytest.approx(-math.log(2))
    assert values.grad.isfinite().all()


def test_dictionary_error_matches_a_loop_and_leaves_salience_alone():
    scores, target = torch.rand(2, 3, 3, 4, requires_grad=True), torch.randn(2, 3, 3, 5)
    salience = torch.rand(2, 3, 3, 1, requires_grad=True)
    portions = scores.softmax(3) * (salience / salience.sum((1, 2), keepdim=True)).detach()
    means = [(portions[..., k, None] * target).sum((0, 1, 2)) / portions[..., k].sum() for k in range(4)]
    expected = sum(
        portions[n, y, x, k] * (means[k] - target[n, y, x]).square().mean() / 2
        for n, y, x, k in itertools.product(range(2), range(3), range(3), range(4))
    )
    loss = dictionary_error(scores.softmax(3), salience, target)
    loss.backward()
    assert loss.item() == pytest.approx(expected.item(), rel=1e-5)
    torch.testing.assert_close(scores.grad, torch.autograd.grad(expected, scores)[0])
    assert salience.grad is None


@pytest.mark.parametrize(
    ("side", "grids", "expected"),
    [(28, (14, 7, 7), (0.2, 0.4, 0.4)), (224, (14, 7, 1), (50 / 11, 5 / 11, 0)), (224, (7,), (5,))],
)
def test_taps_of_middle_depth_count_most(side, grids, expected):
    taps = [Tap("layer", "channels-first", 8, (cells, cells)) for cells in grids]
    assert tap_weights(taps, side, Dictionary()) == pytest.approx(expected)


def test_anchor_on_paper():
    # Energies 8 and 0, each plus their mean 4, are shares of 3/4 and 1/4.
    energy, matching = torch.tensor([4.0, 0]).view(1, 1, 2, 1), torch.tensor([21.0, 7]).view(1, 1, 2, 1)
    assert float(anchor(matching, energy)) == pytest.approx(0, abs=1e-6)
    expected = 0.75 * math.log(1.5) + 0.25 * math.log(0.5)
    assert float(anchor(torch.ones(1, 1, 2, 1), energy)) == pytest.approx(expected, abs=1e-3)


def test_a_term_starts_in_its_epoch_and_ramps():
    step, ramp = Term(weight=2, start=3), Term(weight=2, start=2, ramp=2)
    assert [losses.scheduled_weight(step, done) for done in (0, 1.99, 2, 9)] == [0, 0, 2, 2]
    assert [losses.scheduled_weight(ramp, done) for done in (0.5, 1, 2, 3, 9)] == [0, 0, 1, 2, 2]


def test_learning_rate_schedules():
    stepped = Train(epochs=25, schedule="constant", lr_steps={19: 0.4})
    assert [rate_factor(stepped, step, 10) for step in (0, 179, 180)] == [1, 1, 0.4]
    assert [rate_factor(Train(epochs=10), step, 10) for step in (0, 9, 55)] == pytest.approx([0.1, 1, 0.5])


def test_muon_evens_out_singular_values():
    matrix = torch.randn(8, 40) * torch.logspace(0, -1, 8)[:, None]
    values = torch.linalg.svdvals(_orthogonalise(matrix))
    assert 0.6 < values.min() < values.max() < 1.3
