"""A stored run of each released format must open whole, with the same results. Never regenerate these."""

import json
import shutil
from pathlib import Path

import pytest
from conftest import flint, write_shapes

import flint_cli
from flint_cli.config.data import Data
from flint_cli.config.recipe_files import load_recipe
from flint_cli.data.sources import read_source
from flint_cli.features.audit.result import stored_audit
from flint_cli.run.format import FORMAT, MIGRATIONS, read_documents, read_recipe

STORED = Path(__file__).parents[1] / "stored"
EXAMPLE = Path(__file__).parents[2] / "flint_cli/assets/example.png"


@pytest.mark.parametrize(
    ("number", "attribute", "name"), [(1, 9, "stored name"), (2, 2, "own name"), (3, 3, "own name"), (4, 4, "own name")]
)
def test_a_stored_run_opens_with_the_same_results(number, attribute, name):
    shutil.copytree(STORED / f"format-{number}", "runs/old")
    expected = json.loads((STORED / f"format-{number}-example.json").read_text())
    found = flint("explain", EXAMPLE, "--json", "--device", "cpu").json
    assert (found["predicted"], found["tree"]["predicted"]) == (expected["predicted"], expected["tree"]["predicted"])
    for now, then in zip(found["attributes"], expected["attributes"], strict=True):
        assert now == then | {
            key: pytest.approx(value, abs=1e-4) for key, value in then.items() if type(value) is float
        }
    metrics, stored = flint("evaluate", "--json").json, json.loads(Path("runs/old/metrics.json").read_text())
    assert metrics["fidelity"] == pytest.approx(stored["fidelity"], abs=0.006)
    assert flint("name", "--json").json["names"] == [{"attribute": attribute, "name": name}]
    for command in ("relevance", "mas", "tree"):
        assert flint(command, "--json").json["run"] == "runs/old"


def test_each_older_format_has_a_step_that_leaves_its_files_alone():
    assert len(MIGRATIONS) == FORMAT - 1
    before = (STORED / "format-1/metrics.json").read_text()
    assert read_documents(STORED / "format-1").metrics["per_class"]["bag"]["labelled_images"] is None
    assert (STORED / "format-1/metrics.json").read_text() == before


def test_format_1_leaves_extra_bands_to_pillow():
    assert read_documents(STORED / "format-1").manifest["preprocessing"]["extra_bands"] is None


def test_format_1_keeps_its_labels_as_they_were_spelt(tmp_path):
    spelt = ["1", "1.0", "Cat", "cat", "nan"]
    old = shutil.copytree(STORED / "format-1", tmp_path / "old")
    (tmp_path / "list.csv").write_text("path,label\n" + "".join(f"{i}.png,{name}\n" for i, name in enumerate(spelt)))
    (old / "recipe.yaml").write_text(f"data:\n  path: {tmp_path / 'list.csv'}\n  classes: null\n")
    manifest = json.loads((old / "run.json").read_text())
    (old / "run.json").write_text(json.dumps(manifest | {"classes": spelt}))
    samples = read_source(Data(**read_documents(old).recipe["data"])).train
    assert [samples.classes[label] for label in samples.labels] == spelt


@pytest.mark.parametrize("number", [1, 2, 3, 4])
def test_a_stored_recipe_can_be_used_again(number):
    assert load_recipe([str(STORED / f"format-{number}/recipe.yaml")], read=read_recipe).data.holdout == 0.2


@pytest.mark.parametrize(
    ("number", "legacy", "blames_the_release"), [(1, "", True), (2, "true", True), (2, "false", False)]
)
@pytest.mark.parametrize("name", ["bag", "unknown class"])
def test_data_that_an_old_run_may_have_read_otherwise_stop_it(tmp_path, number, legacy, blames_the_release, name):
    shutil.copytree(STORED / f"format-{number}", "runs/old")
    for split in ("training_set", "test_set"):
        write_shapes(tmp_path / "data" / split, 2, [name])
    recipe = Path("runs/old/recipe.yaml")
    text = recipe.read_text().replace("path: null", f"path: {tmp_path / 'data'}", 1)
    recipe.write_text(text.replace("legacy: false", f"legacy: {legacy}"))
    assert ("rules of flint 0.1" in flint("evaluate", status=2).err) == blames_the_release


def test_format_1_can_be_audited_and_sliced():
    shutil.copytree(STORED / "format-1", "runs/old")
    assert flint("audit", "--no-pairs", "--trials", 10, "--json").json["evidence"][0]["images"] > 0
    assert flint("slices", "--json").json["mistakes"] > 0
    assert flint("explain", EXAMPLE, "--against", "sandal", "--no-pictures", "--json").json["against"]["present"]


def test_format_2_keeps_its_audit_and_the_regions_of_a_gone_name():
    shutil.copytree(STORED / "format-2", "runs/old")
    stored = json.loads(Path("runs/old/audit/audit.json").read_text())
    opened = stored_audit(flint_cli.open_run("runs/old"))
    assert [(one.attributes, one.turned, one.control) for one in opened.findings] == [
        (row["attributes"], row["effect"], row["control"]) for row in stored["findings"]
    ]
    assert set(opened.examples) == {finding.number for finding in opened.findings}
    # That audit did not test what lies outside the subject, so it is no all-clear, and a check makes a new one.
    assert opened.doubts[0].cause == "outdated"
    assert flint("check", "--run", "runs/old", "--no-names", "--json").json["subject"]["source"] == "ground"
    gated = flint("audit", "--run", "runs/old", "--no-pairs", "--require", "flip[stored name]<=1", "--json").json
    assert gated["gates"][0]["images"] >= 10


def test_format_3_keeps_its_audit():
    stored = json.loads((STORED / "format-3/audit/audit.json").read_text())
    opened = stored_audit(flint_cli.open_run(STORED / "format-3"))
    assert [(one.class_name, one.effect) for one in opened.undecided] == [
        (row["class"], row["effect"]) for row in stored["undecided"]
    ]
    assert opened.undecided


def test_format_4_keeps_its_audit():
    stored = json.loads((STORED / "format-4/audit/audit.json").read_text())
    opened = stored_audit(flint_cli.open_run(STORED / "format-4"))
    assert [(one.class_name, one.effect) for one in opened.undecided] == [
        (row["class"], row["effect"]) for row in stored["undecided"]
    ]
    assert opened.undecided
