import pytest
import torch

from flint_cli.features.evaluate.faithfulness import summarise
from flint_cli.interpreter.removal import inpaint


@pytest.mark.parametrize(("factor", "expected"), [(1, 1), (2, 0.8), (1 / 3, 0.6), (0, 0), (-1, -1)])
def test_the_agreement_is_whole_only_where_the_changes_are_equal(factor, expected):
    claimed = torch.rand(20) + 1
    changes = torch.stack([claimed, factor * claimed, 0 * claimed], 1)
    found = summarise(torch.cat([changes, torch.full((3, 3), torch.nan)]))
    assert found["removal_agreement"] == pytest.approx(expected)
    assert (found["removal_control"], found["removal_images"]) == (0, 20)


def test_copies_within_a_group_do_not_narrow_the_interval():
    changes = torch.rand(10, 3)
    copied = summarise(changes.repeat(5, 1), torch.arange(10).repeat(5))
    assert copied["removal_interval"] == pytest.approx(summarise(changes)["removal_interval"])
    assert "removal_agreement" not in summarise(changes, torch.zeros(10))


def test_a_hole_is_filled_from_its_surroundings_and_leaves_no_trace_of_its_thing():
    slope = torch.linspace(0.2, 0.8, 45).expand(2, 3, 30, 45)
    mask = torch.zeros(2, 1, 30, 45, dtype=torch.bool)
    mask[0, :, 8:20, 15:27] = True
    mask[1] = True
    part, whole = inpaint(slope.masked_fill(mask, 1), mask, [0.1] * 3)
    assert (part - slope[0]).abs().max() < 0.06
    assert torch.allclose(whole, torch.tensor(0.1))
