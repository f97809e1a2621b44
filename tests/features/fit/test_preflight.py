"""The model gets the pixels that it was trained on, or the fit stops."""

import json
from copy import deepcopy
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from colours import NAMES, every_image, fit, manifest, on_run, photo, save, write_model, write_photos
from conftest import flint, sets
from PIL import Image
from torch import nn

import flint_cli
from flint_cli.api.runs import make_job
from flint_cli.data.annotations import read_annotations
from flint_cli.features.fit import Expectations
from flint_cli.features.fit.setup import ready_classifier
from flint_cli.run.images import DataChoice, open_images
from flint_cli.support.deadline import Deadline
from flint_cli.support.errors import InputError
from flint_cli.support.progress import set_tracker

# It answers by the middle rows alone.
MIDDLE = "self.scores(x[:, :, 7:13])"
# It sees nothing in values up to 1.
NEEDS_BYTES = "self.scores((x - 60).clamp(0, 255) / 255) + torch.tensor([-1, 0, 1])"
# It answers by the greenest band of rows, and what is appended says how surely.
BY_BANDS = "self.scores(x[:, 1, :18].unflatten(1, (3, 6))) * "
TRANSFORM = """
from torchvision import transforms as T
steps = T.Compose([T.Resize(18), T.CenterCrop(14), T.ToTensor(), T.Normalize([0.4, 0.5, 0.6], [0.2, 0.3, 0.4])])
def make():
    return steps
def opencv(image):
    return steps(image).flip(0)
def by_itself(image):
    pixels = T.functional.to_tensor(image.resize((14, 14)))
    return (pixels - pixels.mean()) / (pixels.std() + 1e-6)
shaky = T.Compose([T.RandomCrop(14), T.ToTensor()])
def unfinished(image):
    return image
"""


def framed(label, number):
    """Wide, with the class in the middle and another class at both ends."""
    pixels = photo((label + 1) % 3, number, (20, 60))
    pixels[:, 20:40] = photo(label, number)
    return pixels


def see_through(label, number):
    """The class lies under clear pixels, and the solid ones show another."""
    pixels = np.dstack([photo(label, number), np.zeros((20, 20), np.uint8)])
    pixels[:5] = np.dstack([photo((label + 1) % 3, number, (5, 20)), np.full((5, 20), 255, np.uint8)])
    return pixels


def striped(label, number):
    """The class is in the middle rows, and the middle columns mostly show another."""
    pixels = photo((label + 1) % 3, number)
    pixels[7:13] = photo(label, number, (6, 20))
    return pixels


def banded(label, number):
    """Red all over, and greener in the class's band of rows."""
    pixels = photo(0, number)
    pixels[6 * label : 6 * label + 6, :, 1] += 70
    return pixels


def turned():
    exif = Image.Exif()
    exif[274] = 6
    return {"exif": exif}


@pytest.mark.parametrize(
    ("forward", "draw", "options", "flags", "found"),
    [
        ("self.scores(x.flip(1))", photo, {}, [], {"data.channel_order": "bgr"}),
        (NEEDS_BYTES, photo, {}, [], {"data.mean": [0.0], "data.std": [1 / 255]}),
        ("self.scores(x)", framed, {}, ["data.size=20"], {"data.resize": "crop", "data.crop": 0.875}),
        ("self.scores(x)", see_through, {}, [], {"data.background": "drop"}),
        (MIDDLE, striped, turned(), [], {"data.exif": False}),
        ("self.scores(x) * (x.shape[2] == 32) + torch.tensor([-1, 0, 1])", photo, {}, [], {"data.size": [32, 32]}),
        ("self.scores(x.flip(1))", see_through, {}, [], {"data.background": "drop", "data.channel_order": "bgr"}),
    ],
)
def test_what_the_user_left_open_is_found_and_kept(forward, draw, options, flags, found):
    write_model(forward)
    write_photos(draw, **options)
    outcome = fit(*sets(*flags))
    assert (outcome.json["accuracy"], manifest()["found"]) == (1, found)
    assert f"--set {next(iter(found))}=" in outcome.err
    assert "--classes" not in outcome.err
    assert on_run("evaluate").json["accuracy"] == 1
    assert "Trying other" not in fit(*sets(*flags), "--resume").err


@pytest.mark.parametrize(
    ("forward", "flags", "found"),
    [
        (BY_BANDS + "x[:, 2].mean((1, 2))[:, None]", [], {"data.channel_order": "bgr"}),
        (BY_BANDS + "x[:, 0].mean((1, 2))[:, None]", [], {}),
        (BY_BANDS + "x[:, 2].mean((1, 2))[:, None]", ["data.channel_order=rgb"], {}),
    ],
)
def test_of_two_channel_orders_that_are_as_accurate_the_surer_is_taken(forward, flags, found):
    write_model(forward)
    write_photos(banded)
    assert (fit(*sets(*flags)).json["accuracy"], manifest()["found"]) == (1, found)


def test_a_letterbox_is_found():
    write_model("self.scores(x) * (x[:, :, 0].sum((1, 2)) == 0)[:, None] + torch.tensor([-1, 0, 1])")
    write_photos(lambda label, number: photo(label, number, (10, 20)))
    assert fit(*sets("data.size=20")).json["accuracy"] == 1
    assert manifest()["preprocessing"]["resize"] == "letterbox"


def test_clean_input_and_a_model_that_is_merely_poor_raise_no_alarm():
    write_model()
    write_photos(lambda label, number: photo(label if number % 4 else (label + 1 + number // 4 % 2) % 3, number))
    outcome = fit()
    assert (outcome.json["accuracy"], manifest()["found"]) == (0.75, {})
    assert "--set" not in outcome.err


def test_a_model_that_leans_against_a_class_is_not_mended_by_louder_input():
    write_model("self.scores(x) - torch.tensor([0, 0, 20])")
    write_photos()
    assert "may only lean" in fit(status=2).err
    assert fit(*sets("data.search=false")).json["per_class"]["plum"]["accuracy"] == 0


def test_the_users_own_setting_is_not_replaced_but_stops_the_fit():
    write_model("self.scores(x.flip(1))")
    write_photos()
    assert "--set data.channel_order=bgr" in fit(*sets("data.channel_order=rgb"), status=2).err
    assert not Path("run").exists()


def test_classes_in_another_order_stop_the_fit():
    write_model("self.scores(x)[:, [1, 2, 0]]")
    write_photos()
    assert "--classes lime,plum,apple" in fit(status=2).err
    assert fit("--classes", "lime,plum,apple").json["accuracy"] == 1


def test_a_batch_norm_tells_the_normalisation_without_labels():
    net = nn.Sequential(nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8, momentum=None), nn.ReLU(), nn.Conv2d(8, 3, 3))
    net.extend([nn.AdaptiveAvgPool2d(1), nn.Flatten()])
    pixels = torch.tensor(np.stack([photo(label, number) for _, label, number in every_image()]))
    net(pixels.permute(0, 3, 1, 2).float())
    for _, label, number in every_image():
        save(f"flat/{number}.png", photo(label, number))
    settings = {"train.min_steps": 8, "train.min_images": 0, "model.scores": "logits"}
    assert flint_cli.fit(net, "flat", settings=settings).preprocessing.std == (1 / 255,)


@pytest.mark.parametrize(
    ("forward", "cause"),
    [
        ("self.out(nn.functional.dropout(self.mix(x).mean((2, 3)), 0.1))", "different answers from one pass"),
        ("self.scores(x - x.mean(0))", "depending on the others in its batch"),
        ("self.scores(x) + 0 * (0.5 - x[:, :1].mean((2, 3))).log()", "not finite"),
    ],
)
def test_a_model_without_one_answer_for_each_image_gets_no_figure(forward, cause):
    write_model(forward)
    write_photos()
    outcome = fit("--require", "accuracy>=0.5", command="check", status=2)
    assert cause in outcome.err
    assert outcome.out == ""


def test_nan_on_other_images_meets_no_gate():
    write_model("self.scores(x) + 0 * (0.9 - x.mean((1, 2, 3)))[:, None].log()")
    write_photos()
    fit()
    write_photos(lambda label, number: photo(label, number + 500), "field")
    save("field/test/apple/white.png", np.full((20, 20, 3), 255, np.uint8))
    for command in ("evaluate", "check", "slices"):
        assert "white.png" in on_run(command, "--data", "field", status=2).err


@pytest.mark.parametrize("offset", [-9, 9])
def test_an_offset_of_all_logits_is_no_sign_of_several_labels(offset):
    write_model(f"self.scores(x) + {offset}")
    write_photos()
    assert fit().json["accuracy"] == 1


def test_independent_logits_are_not_read_through_a_softmax():
    write_model("self.scores(x) - 2")
    rows = ["image,red,green,blue"]
    for number in range(60):
        pixels = photo(number % 3, number)
        save(f"flat/{number}.png", pixels if number % 2 else np.full_like(pixels, 50 + number))
        rows.append(f"flat/{number}.png," + ",".join(str(number % 2 * (number % 3 == c)) for c in range(3)))
    Path("table.csv").write_text("\n".join(rows))
    assert "Task: multi-label" in fit(data="table.csv", out="tagged").err
    assert "a column of 0 and 1 for each" in fit(*sets("data.columns.label=none"), data="table.csv", status=2).err
    one = fit(*sets("model.output=1", "data.columns.label=green"), data="table.csv").json
    assert (one["accuracy"], list(one["per_class"])) == (1, ["no", "yes"])


def own_probabilities(net, name, paths):
    scope = {}
    exec(TRANSFORM, scope)
    steps = scope["steps" if name == "make" else name]
    with torch.no_grad():
        return net(torch.stack([steps(Image.open(path).convert("RGB")) for path in paths])).softmax(1)


@pytest.mark.parametrize("name", ["steps", "make", "opencv", "by_itself"])
def test_a_transform_gives_the_model_the_users_own_input(name):
    net = write_model("self.scores(x.flip(1)) / 20" if name == "opencv" else "self.scores(x) / 20")
    write_photos(lambda label, number: photo(label, number, (20, 27)))
    Path("prep.py").write_text(TRANSFORM)
    fit("--transform", f"prep.py:{name}")
    paths = sorted(Path("data/test").glob("*/6?.png"))
    found = [line["probability"] for line in on_run("explain", *paths, "--no-pictures").lines]
    tolerance = 0.005 if name == "by_itself" else 1e-5
    assert found == pytest.approx(own_probabilities(net, name, paths).amax(1).tolist(), abs=tolerance)
    assert "--trust-code" in flint("evaluate", "--run", "run", "--model", "net.py:build", status=2).err
    Path("prep.py").write_text(TRANSFORM.replace("0.2, 0.3, 0.4", "0.3, 0.4, 0.5").replace("+ 1e-6", "+ 0.1"))
    assert "no longer gives the answers" in on_run("evaluate", status=2).err


@pytest.mark.parametrize(("name", "cause"), [("shaky", "random augmentation"), ("unfinished", "shaped [20, 20, 3]")])
def test_a_transform_that_cannot_be_the_models_input_is_refused(name, cause):
    write_model()
    write_photos()
    Path("prep.py").write_text(TRANSFORM)
    assert cause in fit("--transform", f"prep.py:{name}", status=2).err


@pytest.mark.parametrize(
    ("flags", "options", "rows", "columns"),
    [
        (["--transform", "prep.py:steps"], {}, slice(0, 7), slice(0, 14)),
        (sets("data.exif=false"), turned(), slice(0, 20), slice(0, 10)),
        (sets("data.resize=letterbox", "data.size=[40,20]", "data.padding=255"), {}, slice(10, 20), slice(0, 20)),
    ],
)
def test_the_subject_lies_where_the_model_sees_it(flags, options, rows, columns):
    """The box is the top half of the upright image. A camera that was turned stores that as its left half."""
    write_model()
    write_photos(**options)
    Path("prep.py").write_text(TRANSFORM)
    fit(*flags)
    images = open_images(flint_cli.open_run("run", trust_code=True), DataChoice(), "test")
    mask = read_annotations("0,0,1,0.5", [images]).mask(images.samples.name(0))
    expected = torch.zeros_like(mask)
    expected[rows, columns] = True
    assert torch.equal(mask, expected)


FORMS = {
    "a.csv": lambda rows: "path,apple,lime,plum\n" + "".join(f"{path},{p[0]},{p[1]},{p[2]}\n" for path, p in rows),
    "b.csv": lambda rows: (
        "file;label;prediction;confidence\n"
        + "".join(f"{path.name};lime;{NAMES[np.argmax(p)]};{max(p):.1%}\n" for path, p in rows)
    ),
    "c.json": lambda rows: json.dumps({str(path): np.log(p).tolist() for path, p in rows}),
    "d.jsonl": lambda rows: "\n".join(json.dumps({"image": str(path), "probs": p}) for path, p in rows),
}


@pytest.mark.parametrize("name", FORMS)
def test_expected_predictions_stop_a_fit_on_other_pixels(name):
    net = write_model("self.scores(x) / 20")
    write_photos()
    Path("prep.py").write_text(TRANSFORM)
    paths = sorted(Path("data/test").glob("*/6?.png"))
    Path(name).write_text(FORMS[name](list(zip(paths, own_probabilities(net, "steps", paths).tolist(), strict=True))))
    assert f"differ from those in {name} on 10 of 10 images" in fit("--expect", name, status=2).err
    assert "predictions match" in fit("--expect", name, "--transform", "prep.py:steps").err


def test_expected_classes_prove_an_order_that_the_labels_doubt():
    write_model("self.scores(x)[:, [1, 2, 0]]")
    write_photos()
    Path("mine.csv").write_text("image,predicted\n60.png,plum\n61.png,0\n")
    assert fit("--expect", "mine.csv").json["accuracy"] == 0
    Path("mine.csv").write_text("image,predicted\n60.png,apple\n")
    assert "plum, not apple" in on_run("check", "--expect", "mine.csv", status=2).err
    for text, cause in (("lost.png,apple", "is no image"), ("60.png,pear", "none of the classes")):
        Path("mine.csv").write_text(f"image,predicted\n{text}\n")
        assert cause in on_run("check", "--expect", "mine.csv", status=2).err


def test_expected_scores_of_a_multi_label_model_go_through_no_softmax():
    net = write_model("self.scores(x) / 2")
    write_photos()
    paths = sorted(Path("data/test").glob("*/6?.png"))
    logits = net(torch.tensor(np.stack([Image.open(path) for path in paths])).permute(0, 3, 1, 2) / 255)

    def expecting(scores, status=0):
        Path("a.csv").write_text(FORMS["a.csv"](list(zip(paths, scores.tolist(), strict=True))))
        return on_run("check", "--expect", "a.csv", status=status).err

    fit(*sets("model.task=multi-label"))
    assert "predictions match" in expecting(logits.sigmoid())
    assert "predictions match" in expecting(logits)
    assert "on 10 of 10 images" in expecting(logits + 30, status=2)


def test_the_one_probability_of_a_binary_model_is_expected_in_any_form():
    net = write_model("(self.scores(x)[:, 1:2] / 4).sigmoid()")
    for split, label, number in every_image():
        save(f"data/{split}/{('no', 'yes')[label == 1]}/{number}.png", photo(label, number))
    paths = sorted(Path("data/test").glob("*/6?.png"))
    chances = net(torch.tensor(np.stack([Image.open(path) for path in paths])).permute(0, 3, 1, 2) / 255)[:, 0]
    fit()
    run = flint_cli.open_run("run", trust_code=True)
    images = open_images(run, DataChoice(), "test")

    def differences(heading, cells):
        rows = [f"{path},{cells(round(p, 4))}" for path, p in zip(paths, chances.tolist(), strict=True)]
        Path("a.csv").write_text("\n".join([f"image,{heading}", *rows]))
        return len(Expectations(Path("a.csv"), run.classes, [images.samples]).differences(run.model.predictor, images))

    for heading in ("probability", "p_yes", "prediction"):
        assert (differences(heading, str), differences(heading, lambda p: 1 - p)) == (0, 10)
    assert differences("predicted,probability", lambda p: f"{('no', 'yes')[p > 0.5]},{p}") == 0
    assert differences("predicted,confidence", lambda p: f"{('no', 'yes')[p > 0.5]},{max(p, 1 - p)}") == 0
    assert differences("predicted,probability", lambda p: f"{('yes', 'no')[p > 0.5]},{p}") == 10


def test_a_transform_need_not_resize():
    write_model()
    write_photos()
    Path("prep.py").write_text("from torchvision import transforms\nsteps = transforms.ToTensor()")
    fit("--transform", "prep.py:steps")
    assert on_run("evaluate").json["accuracy"] == 1


def test_a_batch_norm_tells_the_order_of_the_channels_where_the_labels_cannot():
    """The answer goes by the green channel alone, so it is as sure in either order."""
    net = write_model(BY_BANDS + "(1 + 0 * self.norm(x).mean())")
    net.norm = nn.BatchNorm2d(3, momentum=None)
    write_photos(banded)
    pixels = torch.tensor(np.stack([banded(label, number) for _, label, number in every_image()]))
    settings = {"train.min_steps": 8, "train.min_images": 0}
    net(pixels.permute(0, 3, 1, 2) / 255)
    assert not flint_cli.fit(net, "data", settings=settings).preprocessing.bgr
    net.norm.running_mean = net.norm.running_mean.flip(0)
    assert flint_cli.fit(net, "data", settings=settings).preprocessing.bgr


def test_later_batch_norms_tell_the_input_where_the_first_was_frozen_on_other_images():
    net = nn.Sequential(nn.Conv2d(3, 8, 1), nn.BatchNorm2d(8, momentum=None), nn.ReLU(), nn.Conv2d(8, 8, 1))
    net.extend([nn.BatchNorm2d(8, momentum=None), nn.Conv2d(8, 3, 1), nn.AdaptiveAvgPool2d(1), nn.Flatten()])
    net[:2](0.6 * torch.rand(8, 3, 20, 20) - 0.5)
    net[1].eval()
    for _, label, number in every_image():
        save(f"flat/{number}.png", banded(label, number))
    pixels = torch.tensor(np.stack([banded(label, number) for _, label, number in every_image()]))
    net(pixels.permute(0, 3, 1, 2).flip(1) / 127.5 - 1)
    steps = flint_cli.fit(net, "flat", settings={"train.min_steps": 8, "train.min_images": 0}).preprocessing
    assert (steps.bgr, steps.mean, steps.std) == (True, (0.5,), (0.5,))


def test_the_search_shows_progress_and_ends_with_the_budget(caplog):
    write_model("self.scores(x.flip(1))")
    write_photos()
    shown = []
    set_tracker(lambda steps, description, total: shown.append(description) or steps)
    job = make_job({"model": "net.py:build", "data": "data"}, posthoc=True)
    assert ready_classifier(deepcopy(job), torch.device("cpu"))[0].found == {"data.channel_order": "bgr"}
    assert "Trying preprocessing" in shown
    with pytest.raises(InputError, match="out of order"):
        ready_classifier(replace(job, deadline=Deadline(0)), torch.device("cpu"))
    assert "The budget cut" in caplog.text


def test_a_fit_leaves_the_callers_process_as_it_was():
    net = write_model()
    write_photos()
    before = torch.get_rng_state()
    flint_cli.fit(net, "data", settings={"train.min_steps": 8, "train.min_images": 0})
    assert torch.equal(before, torch.get_rng_state())
    assert not torch.backends.cudnn.benchmark
