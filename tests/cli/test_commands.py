import csv
import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import typer
from conftest import CLASSES, flint, sets, write_shapes
from PIL import Image, ImageOps

from flint_cli.cli.app import app
from flint_cli.support.files import file_stem
from flint_cli.support.tensor_files import read_tensors, write_tensors

ODD_NAMES = ["a/b", "=1+1", "<b>", "[red]", "$x$", "猫", "\x1b[2J"]


def rows(path):
    with Path(path).open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def edit_weights(run, edit):
    state = read_tensors(run / "model.safetensors")
    edit(state)
    write_tensors(run / "model.safetensors", state)
    write_tensors(run / "scan.safetensors", read_tensors(run / "scan.safetensors") | {"head": state["head"]})


def swap_interpreter_classes(state):
    state["head"] = state["head"].roll(1, 1)


@pytest.fixture
def image(shapes):
    return shapes / "test" / "ring" / "000.png"


def test_training_writes_a_whole_run_that_repeats_from_its_recipe(trained):
    assert {path.name for path in trained.iterdir()} >= {
        *("run.json", "recipe.yaml", "model.safetensors", "metrics.json", "history.csv", "training.png", "names.yaml")
    }
    result = flint("train", "--recipe", trained / "recipe.yaml", "--json", "--device", "cpu").json
    assert result["accuracy"] > 0.9
    assert result["fidelity"] > 0.9
    assert (Path(result["run"]) / "model.safetensors").read_bytes() == (trained / "model.safetensors").read_bytes()
    assert len(rows(trained / "history.csv")) == 3


def test_a_reloaded_run_measures_the_same_and_keeps_its_own_metrics(run):
    stored = (run / "metrics.json").read_text()
    outcome = flint("evaluate", "--json", "--out", run, "--device", "cpu")
    for key in ("accuracy", "fidelity", "conciseness", "overlap", "deletion", "tree_fidelity", "reconstruction_error"):
        assert outcome.json[key] == pytest.approx(json.loads(stored)[key], abs=1e-5)
    assert (run / "metrics.json").read_text() == stored
    assert "Run: runs/tiny" in outcome.err


def test_relevance_is_the_mean_of_the_samples(run):
    pairs = flint("relevance", "--per-sample", "--json").json["pairs"]
    overall, samples = rows(run / "relevance/global.csv"), rows(run / "relevance/samples.csv")
    assert list(overall[0]) == ["class", "attribute", "relevance", "samples"]
    assert len(pairs) == sum(float(row["relevance"]) > 0.2 for row in overall) > 0
    for row in overall:
        own = [s for s in samples if (s["interpreter_predicted"], s["attribute"]) == (row["class"], row["attribute"])]
        assert len(own) == int(row["samples"])
        assert np.mean([float(s["relevance"]) for s in own]) == pytest.approx(float(row["relevance"]), abs=1e-4)


@pytest.mark.parametrize(("command", "top"), [("mas", 3), ("mas", 14), ("ampi", 2)])
def test_mas_are_the_strongest_images_of_the_class(run, shapes, command, top):
    (pair,) = flint(command, "--class", "dot", "--attribute", 1, "--top", top, "--json").json["pairs"]
    records = flint("explain", shapes / "train" / "dot", "--all", "--no-pictures", "--json").lines
    values = {r["image"]: next(a["activation"] for a in r["attributes"] if a["attribute"] == 1) for r in records}
    assert [sample["image"] for sample in pair["samples"]] == sorted(values, key=values.get, reverse=True)[:top]
    assert Image.open(pair["picture"]).width > 600
    assert all(("after" in sample) == (command == "ampi") for sample in pair["samples"])


def test_mas_covers_every_relevant_pair(run):
    shown, relevant = (flint(command, "--json").json["pairs"] for command in ("mas", "relevance"))
    assert [(p["class"], p["attribute"]) for p in shown] == [(p["class"], p["attribute"]) for p in relevant]


def test_explain_needs_only_the_run_and_the_image(run, image, tmp_path):
    moved = shutil.move(run, tmp_path / "elsewhere")
    (moved / "recipe.yaml").write_text((moved / "recipe.yaml").read_text().replace("shapes", "gone"))
    record = flint("explain", image, "--run", moved, "--json", "--maps").json
    assert (record["predicted"], record["interpreter_predicted"], record["agree"]) == ("ring", "ring", True)
    relevance, first = [entry["relevance"] for entry in record["attributes"]], record["attributes"][0]
    assert relevance == sorted(relevance, reverse=True)
    assert first["contribution"] == pytest.approx(first["activation"] * first["weight"], rel=1e-5)
    assert np.load(record["maps"])[first["attribute"]].mean() == pytest.approx(first["activation"], rel=1e-5)
    assert record["tree"]["predicted"] == "ring"
    assert all(step["above"] == (step["activation"] > step["threshold"]) for step in record["tree"]["path"])
    assert Image.open(record["picture"]).height > 500


def test_batch_size_does_not_change_an_explanation(run, shapes, image):
    alone = flint("explain", image, "--json", "--no-pictures").json
    among = next(r for r in flint("explain", shapes, "--json", "--no-pictures").lines if r["image"] == str(image))
    for one, other in zip(alone["attributes"], among["attributes"], strict=True):
        assert (one["attribute"], one["peak"]) == (other["attribute"], other["peak"])
        assert one["relevance"] == pytest.approx(other["relevance"], abs=1e-5)


def test_the_peak_is_in_pixels_of_the_upright_original(run, image):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.open(image).resize((160, 320), Image.Resampling.BICUBIC).rotate(90, expand=True).save("big.png", exif=exif)
    records = flint("explain", image, "big.png", "--json", "--no-pictures", "--maps").lines
    strongest = records[1]["attributes"][0]
    small, big = (np.load(record["maps"])[strongest["attribute"]] for record in records)
    assert np.corrcoef(small.ravel(), big.ravel())[0, 1] > 0.9
    row, column = np.unravel_index(big.argmax(), big.shape)
    assert strongest["peak"] == [(column + 0.5) * 160 / big.shape[1], (row + 0.5) * 320 / big.shape[0]]


def test_a_pipeline_keeps_order_passes_bad_files_and_separates_equal_names(run, shapes):
    Path("bad.png").write_text("no")
    paths = [str(shapes / "test/bar/000.png"), "bad.png", "missing.png", str(shapes / "test/dot/000.png")]
    records = flint("explain", "-", "--json", stdin="\r\n".join(paths) + "\n\n", status=1).lines
    assert [record["image"] for record in records] == paths
    assert [set(record) for record in records[1:3]] == [{"image", "error"}] * 2
    assert records[0]["picture"] != records[3]["picture"]


def test_a_pipe_is_answered_line_by_line_and_may_close_early(run, image):
    command = [sys.executable, "-m", "flint_cli", "explain", "-", "--json", "--no-pictures", "--quiet"]
    with subprocess.Popen(command, stdin=-1, stdout=-1, stderr=-1, text=True, bufsize=1) as process:
        print(image, file=process.stdin)
        assert json.loads(process.stdout.readline())["predicted"] == "ring"
        process.stdout.close()
        print(image, file=process.stdin)
        assert (process.stderr.read(), process.wait()) == ("", 0)


def test_disagreement_comes_first_and_can_gate(run, image):
    flint("explain", image, "--require-agreement", "--run", run, "--no-pictures")
    edit_weights(run, swap_interpreter_classes)
    outcome = flint("explain", image, "--require-agreement", "--run", run, status=3)
    assert "disagrees" in outcome.out.splitlines()[0]
    result = flint("evaluate", "--json").json
    assert len(rows(run / "evaluate/disagreements.csv")) == result["disagreements"] > 30


def test_an_inverted_drawing_is_warned_of_and_mended(run, image):
    ImageOps.invert(Image.open(image)).save("light.png")
    assert "--invert" in flint("explain", "light.png", "--no-pictures").err
    mended = flint("explain", "light.png", "--invert", "--json", "--no-pictures").json
    assert mended["attributes"] == flint("explain", image, "--json", "--no-pictures").json["attributes"]
    assert mended["warnings"] == []


def test_the_papers_method_end_to_end_and_an_image_on_which_nothing_fires(shapes, image):
    settings = sets("train.epochs=1", "ampi.steps=3", "interpreter.attributes=6")
    result = flint("train", "--recipe", "paper/mnist", "--data", shapes, *settings, "--json").json
    assert (result["overlap"], result["deletion"]) == (None, None)
    assert flint("explain", image, "--json").json["attributes"][0]["peak"] is None
    assert "interpreter.kind" in flint("audit", status=2).err
    assert flint("report", "--json").json["bytes"] > 1000
    edit_weights(Path(result["run"]), lambda state: state["attributes.dense.bias"].fill_(-1e6))
    record = flint("explain", image, "--json").json
    assert [entry["relevance"] for entry in record["attributes"]] == [0, 0, 0]
    assert "No attribute fires" in record["warnings"][0]


def test_odd_names_stay_text(shapes, recipe):
    renames = sets(*(f"data.rename.{old}='{new}'" for old, new in zip(CLASSES, ODD_NAMES, strict=False)))
    run = Path(flint("train", "--recipe", recipe, "--data", shapes, *renames, "--json").json["run"])
    for attribute, name in enumerate(ODD_NAMES[1:]):
        flint("name", attribute, name)
    shown = flint("name").out + flint("relevance").out
    assert all(name in shown for name in ODD_NAMES[:-1])
    assert "\x1b" not in shown
    assert {row["class"] for row in rows(run / "relevance/global.csv")} == {"a/b", "'=1+1", "<b>"}
    pictures = {Path(pair["picture"]) for pair in flint("mas", "--json").json["pairs"]}
    assert len(pictures) == 3
    assert {picture.parent for picture in pictures} == {run / "mas"}
    assert Image.open(flint("tree", "--json").json["picture"]).height > 200
    flint("audit", "--trials", 2)
    assert "| \\<b\\> |" in (run / "audit/audit.md").read_text(encoding="utf-8")


def test_file_stems_never_collide():
    stems = [file_stem(name) for name in [*ODD_NAMES, "a_b", "a b", "Cat", "cat", "..", "x" * 300, "x" * 301]]
    assert len({stem.lower() for stem in stems}) == len(stems)
    assert all(Path(stem).name == stem and 0 < len(stem) < 60 for stem in stems)


def test_bad_images_stop_training_early_or_are_skipped(recipe, tmp_path):
    data = write_shapes(tmp_path / "data", 11)
    (data / "dot/003.png").write_bytes((data / "dot/003.png").read_bytes()[:90])
    arguments = ("train", "--recipe", recipe, "--data", data, *sets("train.min_steps=0", "train.batch_size=5"))
    error = flint(*arguments, status=2).err
    assert "dot/003.png" in error
    assert "--skip-bad" in error
    assert not list(Path("runs").iterdir())
    result = flint(*arguments, "--skip-bad", "--json").json
    assert flint("evaluate", "--json").json["images"] == result["images"]


def test_moved_changed_and_new_data(recipe, tmp_path):
    data = write_shapes(tmp_path / "data", 10)
    flint("train", "--recipe", recipe, "--data", data, *sets("train.min_steps=0", "thumbnails=false"))
    assert not list(Path("runs").glob("*/examples*"))
    moved = shutil.move(data, tmp_path / "moved")
    assert "moved" in flint("evaluate", status=2).err
    assert flint("evaluate", "--data", moved, "--json").json["images"] == 6
    write_shapes(data, 10, seed=5)
    assert "have changed" in flint("mas", status=2).err
    mixed = flint("evaluate", "--data", data, "--json").json
    assert (mixed["images"], "trained on" in " ".join(mixed["warnings"])) == (30, False)
    assert "lacks: cat" in flint("evaluate", "--data", write_shapes(tmp_path / "other", 2, ["cat"]), status=2).err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["mas", "--class", "rin"], "Did you mean 'ring'"),
        (["ampi", "--attribute", 6], "0 to 5"),
        (["explain", "none.png"], "none.png"),
        (["evaluate", "--run", "nowhere"], "not a run folder"),
        (["evaluate", "--device", "tpu"], "--device tpu"),
        (["relevance", "--out", "runs/tiny/run.json"], "run.json"),
        (["train", "--recipe", "demo", "--out", "runs/tiny"], "never overwritten"),
        (["train", "--recipe", "demo", "--out", "runs"], "other files"),
        (["train", "--recipe", "demo", "--data", "nowhere"], "no data at"),
        (["train", "--recipe", "demo", "--set", "seed"], "KEY=VALUE"),
        (["train", "--recipe", "demo", "--layers", "stage9"], "stage9"),
        (["posthoc", "--data", "."], "No model"),
        (["posthoc", "--model", "torchvision:resnet5O"], "Did you mean"),
        (["name", 3], "a number and a name"),
    ],
)
def test_bad_input_gets_status_2_and_a_cause(run, arguments, message):
    outcome = flint(*arguments, status=2)
    assert message in outcome.err
    assert outcome.out == ""


def test_one_class_is_refused(recipe, tmp_path):
    data = write_shapes(tmp_path / "data", 4, ["only"])
    assert "two or more" in flint("train", "--recipe", recipe, "--data", data, status=2).err


def test_help_has_examples_and_completion_and_spares_torch():
    root = typer.main.get_command(app)
    for command in [root, *root.commands.values(), *root.commands["survey"].commands.values()]:
        assert "Example:" in command.help
    assert (
        "evaluate"
        in typer.testing.CliRunner()
        .invoke(
            app,
            prog_name="flint",
            env={"_FLINT_COMPLETE": "complete_bash", "COMP_WORDS": "flint ev", "COMP_CWORD": "1"},
        )
        .stdout
    )
    check = "import sys, flint_cli.cli.app; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0


def test_commands_that_share_a_folder_keep_their_own_files(run):
    seen = {}
    for command in (["mas"], ["ampi"], ["relevance", "--per-sample"], ["evaluate"], ["audit", "--trials", 2]):
        flint(*command, "--out", "shared")
        now = {path.name: path.read_bytes() for path in Path("shared").glob("[!.]*")}
        assert now.items() > seen.items()
        seen = now


@pytest.mark.parametrize("stored_digests", [True, False], ids=["format 2", "format 1"])
def test_no_copy_of_the_training_images_passes_a_gate(recipe, tmp_path, stored_digests):
    data = write_shapes(tmp_path / "data", 10)
    flint("train", "--recipe", recipe, "--data", data, *sets("train.min_steps=0"), "--out", "run")
    if not stored_digests:
        Path("run/seen.safetensors").unlink()
    copy = shutil.copytree(data, tmp_path / "copy")
    (copy / "bar/000.png").rename(copy / "bar/renamed.png")
    Image.new("L", (16, 16)).save(copy / "dot/more.png")
    evaluate = ("evaluate", "--run", "run", "--data", copy)
    assert "24 of these 31 images were trained on" in flint(*evaluate).err
    (gate,) = flint(*evaluate, "--require", "fidelity>=0", "--json", status=3).json["gates"]
    assert gate["images"] == 7
    assert "without the 24 images that were trained on" in gate["note"]


def test_a_colour_photo_is_not_advised_to_be_inverted(run):
    Image.new("RGB", (40, 40), (255, 255, 120)).save("photo.png")
    (warning,) = flint("explain", "photo.png", "--json", "--no-pictures").json["warnings"]
    assert warning.endswith("its background is much lighter.")


def test_a_missing_overlap_is_not_shown_as_zero(shapes):
    settings = sets("train.epochs=1", "interpreter.attributes=6")
    shown = flint("train", "--recipe", "paper/mnist", "--data", shapes, *settings).out
    assert [line.split()[1] for line in shown.splitlines() if line.startswith(" overlap")] == ["n/a"]
