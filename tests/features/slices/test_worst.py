"""Where the classifier is worst: a failing class leads, and nothing small drops out in silence."""

import shutil
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from conftest import flint
from scipy.stats import fisher_exact

import flint_cli
from flint_cli.cues import Background
from flint_cli.experiment import Estimate, Measurement
from flint_cli.experiment.changes import paired_change, slice_changes, worst_slices
from flint_cli.features.compare.output import MEASURES, Changes, check_changes
from flint_cli.features.evaluate import recalls_of
from flint_cli.features.evaluate.recall import failing_classes, recalls_in
from flint_cli.features.slices import slice_name
from flint_cli.features.slices.analysis import worst_fact
from flint_cli.features.slices.mistakes import find_traits
from flint_cli.features.slices.search import find_slices, search
from flint_cli.gates import Gate
from flint_cli.output.changes import slice_rows
from flint_cli.run.predictions import Predictions
from flint_cli.run.scored import Presence
from flint_cli.verdict import Finding

pytest_plugins = ["pages"]


def predictions(activations, predicted=None):
    """Of images of class 0."""
    count = len(activations)
    labels = torch.zeros(count, dtype=torch.long)
    predicted = labels if predicted is None else predicted
    grid = torch.zeros(count, 0, 0)
    return Predictions(torch.arange(count), labels, predicted, torch.ones(count), predicted, activations, grid, grid)


def test_a_second_condition_never_repeats_an_attribute_of_the_first():
    rows = torch.arange(90)
    meets = torch.stack([rows < 45, (rows < 15) | (rows >= 55)], 1)
    right = rows >= 15
    assert search(meets, right, [[15, 12], [30]]) == [[0, 1]]
    assert search(meets, right, [[15, 12, 30], [30]]) == [[0]]


def test_the_class_that_surely_fails_comes_before_one_with_a_single_image():
    confusion = torch.tensor([[98, 2, 0, 0], [65, 35, 0, 0], [1, 0, 0, 0], [0, 0, 0, 0]])
    failing = failing_classes(recalls_in(confusion, ["benign", "melanoma", "rare", "absent"]))
    assert [(row.class_name, row.recall, row.images) for row in failing] == [("melanoma", 0.35, 100), ("rare", 0, 1)]


def test_check_and_slices_lead_with_a_rare_class_that_accuracy_hides(stamped, checked, tmp_path):
    field = shutil.copytree(checked.with_name("data") / "test", tmp_path / "field")
    # This leaves 13 images without the mark, which are all taken for dots, and 7 with it.
    for number in [*range(13, 30), *range(37, 80)]:
        (field / f"stamped/{number:03}.png").unlink()
    sentence = "The classifier is right on only 35% of “stamped” (7 of 20)."
    check = ("check", "--run", stamped, "--data", field, "--no-names")
    found = flint(*check, "--json").json
    assert (found["accuracy"], found["balanced_accuracy"]) == pytest.approx((167 / 180, 2.35 / 3))
    assert found["verdict"] == f"The classifier relies on a mark to answer “stamped”. {sentence}"
    assert [(row["class"], row["recall"]) for row in found["failing_classes"]] == [("stamped", 0.35)]
    assert {fact["answer"] for fact in found["facts"]} >= {"93% right, or 78% averaged over classes", "stamped"}
    assert flint(*check).out.strip().startswith("Shortcut found; fails on “stamped” (35% right).")
    out = flint("slices", "--data", field).out
    assert out.startswith(sentence)
    assert (
        "too few images to tell whether a slice does worse:\n  stamped images: the classifier is wrong on 13 of 20"
        in out
    )


def test_a_slice_never_hides_a_class_that_is_worse(checked):
    report = flint_cli.report(flint_cli.open_run(checked))
    assert "62% of “stamped” (50 of 80)" in report.results["slices"].facts[0].detail
    mild = report.slices.slices[0].model_copy(update={"class_name": "dot", "accuracy": 0.83})
    sliced = replace(report.slices, slices=[mild])
    assert worst_fact(report.run, recalls_of(report.measures), sliced, report.audit).answer == "stamped"


def test_a_slice_with_too_few_images_to_confirm_is_named():
    order = torch.randperm(100, generator=torch.Generator().manual_seed(0))
    # Six of the 40 images that choose slices, and six of the 60 that confirm them.
    wrong = torch.isin(torch.arange(100), order[34:46])
    images = predictions(wrong.float()[:, None], wrong.long())
    scored = SimpleNamespace(predictions=images, groups=None)
    found, (small,) = find_slices(["a", "b"], scored, Presence(images), [[[0]]])
    assert found == []
    assert (small.class_name, small.images, small.mistakes, small.conditions[0].present) == ("a", 12, 12, True)


def test_whether_an_image_has_an_attribute_does_not_depend_on_its_company():
    presence = Presence(predictions(torch.tensor([[0.0], [0], [1], [9], [9], [16]])))
    faint = predictions(torch.tensor([[0.0], [0], [1], [1]]))
    assert presence.level([0]) == 4
    assert not presence.has(faint, [0]).any()
    assert not presence.has_each(faint).any()


def changes_of(**slices):
    """Each slice is its number of images, and how many are right before and after."""
    names = [name for name, (count, _, _) in slices.items() for _ in range(count)]
    before, after = (torch.cat([torch.arange(row[0]) < row[side] for row in slices.values()]) for side in (1, 2))
    found = slice_changes({name: torch.tensor([one == name for one in names]) for name in slices}, before, after)
    worst_before, worst_after = worst_slices(found)
    return Changes(
        accuracy=paired_change(before, after),
        mended=0,
        broken=0,
        classes=found,
        slices=[],
        worst_slice_before=worst_before,
        worst_slice_after=worst_after,
        new_findings=None,
    )


@pytest.mark.parametrize(
    ("rare", "gate", "met"),
    [
        ((19, 19, 0), "worst_slice_change>=0", False),
        # The 95% interval of 2 of 2 reaches down to 34%, and that of 19 of 19 to 83%.
        ((2, 2, 2), "worst_slice_change>=0", False),
        ((2, 2, 2), "worst_slice_change>=-0.4", True),
        ((19, 19, 19), "worst_slice_change>=0", True),
        ((19, 0, 19), "worst_slice_change<=0.2", False),
    ],
)
def test_a_gate_on_the_worst_slice_is_not_met_if_a_small_one_could_fail_it(rare, gate, met):
    changes = changes_of(common=(100, 70, 75), rare=rare)
    result = check_changes(Gate.parse(gate, MEASURES), changes)
    assert (result.value, result.met, "rare" in result.note) == (pytest.approx(0.05), met, not met)
    assert [row["slice"] for row in changes.to_dict()["classes"] if row["too_small"]] == ["rare"]
    rows = slice_rows(changes.classes, [changes.worst_slice_before])
    assert [row[0] for row in rows] == ["Accuracy on common", "Too small to count as worst: rare"]


def test_a_group_with_no_labelled_image_is_named(run, shapes, tmp_path):
    paths = sorted(shutil.copytree(shapes / "test/dot", tmp_path / "unlabelled").iterdir())
    Path("groups.csv").write_text("image,group\n" + "".join(f"{path},new\n" for path in paths))
    flags = ("--data", "unlabelled", "--groups", "groups.csv", "--require", "worst_group_accuracy>=0.1", "--json")
    found = flint("evaluate", "--run", run, *flags, status=3).json
    assert any(warning.endswith("cannot be the worst: new.") for warning in found["warnings"])


def test_a_trait_sets_the_mistakes_apart_by_more_than_chance():
    wrong = torch.arange(40) < 10
    lacking = torch.arange(40) >= 12
    by_chance = torch.isin(torch.arange(40), torch.tensor([0, 1, 2, 3, 20, 21, 22, 23]))
    assert fisher_exact([[4, 6], [4, 26]], alternative="greater").pvalue > 0.05
    (trait,) = find_traits(torch.stack([by_chance, lacking], 1), wrong)
    assert (trait.attribute, trait.present, trait.mistakes, trait.right) == (1, False, 10, 2)
    assert find_traits(lacking[:, None], torch.ones(40, dtype=torch.bool)) == []


IDLE = Measurement(images=480, turned=0, control=0, effect=Estimate(0, -0.01, 0.01), shift=Estimate(0, -0.01, 0.01))


@pytest.mark.parametrize(
    ("source", "found", "is_background"), [("model", None, True), ("model", IDLE, False), ("ground", None, False)]
)
def test_a_slice_is_named_after_a_background_only_if_that_may_be_what_it_lacks(checked, source, found, is_background):
    report = flint_cli.report(flint_cli.open_run(checked))
    (sliced,) = report.slices.slices
    assert slice_name(report.run, sliced, report.audit) == "stamped images without the mark"
    (doubt,) = report.results["slices"].doubts
    assert "is right on only 0% of stamped images without the mark, against 100% in the rest" in doubt.problem
    cue = Background(class_index=0, class_name="stamped", attributes=sliced.conditions[0].attributes)
    subject = report.audit.subject.model_copy(update={"source": source})
    coverage = report.audit.coverage.model_copy(update={"subject": subject})
    name = slice_name(
        report.run, sliced, replace(report.audit, tested=[Finding(cue=cue, found=found)], coverage=coverage)
    )
    assert name.startswith(f"stamped images without {'their usual background' if is_background else 'attribute #'}")
