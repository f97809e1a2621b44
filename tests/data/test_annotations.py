import io
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from pycocotools import mask as rle

from flint_cli.config.data import Data
from flint_cli.data.annotations import read_annotations
from flint_cli.data.images import Preprocessing
from flint_cli.data.imageset import ImageSet
from flint_cli.data.samples import Samples
from flint_cli.support.errors import InputError

# An 80x40 image is halved to 40x20, and the crop keeps columns 10 to 30 of that.
STEPS = Preprocessing((20, 20), 3, "crop")
SUBJECT = np.zeros((40, 80), np.uint8)
SUBJECT[8:24, 28:48] = 1
EXPECTED = torch.zeros(20, 20, dtype=torch.bool)
EXPECTED[4:12, 4:14] = True
A, B = "images/cat/a.png", "images/dog/b.png"
HEAD = "file,xmin,ymin,xmax,ymax\n"
HALVES = np.where(np.arange(80) < 38, 1, 2).astype(np.uint8) * SUBJECT
RUNS = [28 * 40 + 8, *[16, 24] * 19, 16, 16 + 32 * 40]
PACKED = rle.encode(np.asfortranarray(SUBJECT))["counts"].decode()


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save(name, content, **options):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, str):
        path.write_text(content, encoding="utf-8")
    else:
        (Image.fromarray(content) if isinstance(content, np.ndarray) else content).save(path, **options)
    return path


def image_set(samples, steps=STEPS):
    return ImageSet(samples, steps, Data.model_construct(), torch.device("cpu"))


def files(*names):
    return image_set(Samples.of_files([save(name, SUBJECT * 255) for name in names], None, Path("images")))


def read(given, *names):
    return read_annotations(given, [files(*(names or (A, B)))])


def arrays(dtype, shape, steps):
    return image_set(Samples.of_pixels(np.zeros((2, *shape), dtype), np.zeros(2), ["cat"], "memory"), steps)


def paletted(ids, colours):
    image = Image.fromarray(ids)
    image.putpalette(colours)
    return image


def once_jpeg(pixels):
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "JPEG")
    return np.asarray(Image.open(file))


def voc(corners, width=80, height=40):
    box = "".join(f"<{tag}>{n}</{tag}>" for tag, n in zip(["xmin", "ymin", "xmax", "ymax"], corners, strict=True))
    size = f"<size><width>{width}</width><height>{height}</height></size>"
    return f"<annotation>{size}<object><bndbox>{box}</bndbox></object></annotation>"


def coco(**item):
    images = [{"id": 1, "file_name": "a.png", "width": 80, "height": 40}, {"id": 2, "file_name": "b.png"}]
    return json.dumps({"images": images, "annotations": [{"image_id": 1, **item}]})


GOOD = {
    "zero-one": ("s/a.png", SUBJECT),
    "one-bit": ("s/a.png", SUBJECT.astype(bool)),
    "suffix": ("s/cat/a_Segmentation.png", SUBJECT * 255),
    "ids-and-void": ("s/a.png", np.where(np.arange(80) < 9, 255, HALVES).astype(np.uint8)),
    "sixteen-bit": ("s/a.png", HALVES.astype(np.uint16) * 1000),
    "float": ("s/a.tif", SUBJECT.astype(np.float32) * 0.8 + 0.1),
    "palette": ("s/a.png", paletted(HALVES, [0, 0, 0, 128, 0, 0, 0, 0, 128])),
    "white-first-palette": ("s/a.png", paletted(1 - SUBJECT, [255, 255, 255, 0, 0, 0])),
    "jpeg": ("s/a.jpg", SUBJECT * 255),
    "jpeg-saved-as-png": ("s/a.png", once_jpeg(SUBJECT * 255)),
    "cut-out": ("s/a.png", np.dstack([SUBJECT * 0, SUBJECT * 255])),
    "opaque-alpha": ("s/a.png", np.dstack([SUBJECT * 255, SUBJECT * 0 + 255])),
    "clear-margin": ("s/a.png", np.dstack([SUBJECT, np.pad(np.ones((38, 78), np.uint8), 1)]) * 255),
    "larger": ("s/a.png", SUBJECT.repeat(3, 0).repeat(3, 1)),
    "voc": ("s/a.xml", voc([28, 8, 48, 24])),
    "voc-of-the-original": ("s/a.xml", voc([280, 80, 480, 240], 800, 400)),
    "yolo": ("s/a.txt", "3 0.475 0.4 0.25 0.4\n\n"),
    "coco": ("s.json", coco(bbox=[28, 8, 20, 16])),
    "coco-runs": ("s.json", coco(bbox=[0, 0, 80, 40], segmentation={"size": [40, 80], "counts": RUNS})),
    "coco-string": ("s.json", coco(segmentation={"size": [40, 80], "counts": PACKED})),
    "shades": ("s/a.png", (HALVES * 127.5).astype(np.uint8)),
    "coloured-void": (
        "s/a.png",
        np.where(np.arange(80)[:, None] < 9, (224, 224, 192), SUBJECT[..., None] * 128).astype(np.uint8),
    ),
    "csv": ("s.csv", HEAD + "a.png,28,8,38,24\na.png,38,8,48,24\nb.png,,,,\nother.png,9,9,0,0"),
    "csv-sized": ("s.csv", "id,x,y,width,height\na,28,8,20,16"),
    "csv-fractions": ("s.csv", "path;left;top;right;bottom\nD:\\old\\cat\\a.jpg;0,35;0,2;0,6;0,6"),
    "csv-of-the-original": ("s.csv", "filename,width,height,x1,y1,x2,y2\na.png,160,80,56,16,96,48"),
}
BAD = {
    "matches none": ("s/c.png", SUBJECT),
    "is empty": ("s/a.png", SUBJECT * 0),
    "look inverted": ("s/a.png", 1 - SUBJECT),
    "no black background": ("s/a.png", 2 - SUBJECT),
    "too faint": ("s/a.jpg", SUBJECT),
    "looks like a photo": ("s/a.png", np.random.RandomState(0).randint(0, 256, (40, 80), np.uint8)),
    "cannot be read as a mask": ("s/a.png", "text"),
    "is for a 40x80 image": ("s/a.png", SUBJECT.T),
    "is for a 64x64 image": ("s/a.xml", voc([1, 1, 9, 9], 64, 64)),
    "cannot be read as XML": ("s/a.xml", "<annotation>"),
    "line 1.*outside the image": ("s/a.txt", "0 38 16 20 16"),
    "has 3 coordinates": ("s/a.txt", "0.5 0.5 0.2 0.2"),
    "not COCO JSON: it lacks 'bbox'": ("s.json", coco()),
    "line 2.*inverted corners": ("s.csv", HEAD + "a.png,48,8,28,24"),
    "line 2.*outside the image": ("s.csv", HEAD + "a.png,28,8,48,60"),
    "line 3: the object is in fractions": ("s.csv", HEAD + "a.png,28,8,48,24\nb.png,0.1,0.1,0.5,0.5"),
    "has 'nan'": ("s.csv", HEAD + "a.png,nan,8,48,24"),
    "thousands or decimals": ("s.csv", HEAD + 'a.png,"1,028",8,48,24'),
    "no columns for a box": ("s.csv", "file,cx,cy,w,h\na.png,38,16,20,16"),
    "both 'x/a.png' and 'y/a.png'": ("s.csv", HEAD + "x/a.png,28,8,48,24\ny/a.png,1,1,9,9"),
}


@pytest.mark.parametrize(("name", "content"), GOOD.values(), ids=GOOD)
def test_every_form_gives_the_same_mask(name, content):
    found = read(save(name, content).parts[0])
    assert (found.covers(A), found.covers(B)) == (True, False)
    assert torch.equal(found.mask(A), EXPECTED)


@pytest.mark.parametrize("fault", BAD)
def test_a_bad_file_is_named_with_its_fault(fault):
    given = save(*BAD[fault]).parts[0]
    with pytest.raises(InputError, match=rf"\b{given}\b.*{fault}"):
        read(given)


@pytest.mark.parametrize(
    ("name", "content"),
    [("s.json", coco(segmentation=[[20, 0, 60, 0, 20, 40]])), ("s/a.txt", "0 0.25 0 0.75 0 0.25 1")],
)
def test_a_polygon_is_not_taken_for_its_box(name, content):
    mask = read(save(name, content).parts[0]).mask(A)
    diagonal = torch.arange(20)[:, None] + torch.arange(20)
    assert mask[diagonal < 19].all()
    assert not mask[diagonal > 20].any()


def test_masks_are_united_and_empty_ones_do_not_count():
    save("s/a_mask.png", HALVES == 1)
    save("s/a_mask_1.png", HALVES == 2)
    save("s/b_mask.png", SUBJECT * 0)
    found = read("s")
    assert found.description == "the masks in s/"
    assert torch.equal(found.mask(A), EXPECTED)
    assert not found.covers(B)


@pytest.mark.parametrize("is_turned_upright", [True, False])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_mask_with_its_image_s_exif_tag_lands_on_the_subject(orientation, is_turned_upright):
    exif = Image.Exif()
    exif[274] = orientation
    images = image_set(files(A).samples, Preprocessing((20, 20), 3, "crop", exif=is_turned_upright))
    save(A, SUBJECT * 255, exif=exif)
    save("s/a.png", SUBJECT, exif=exif)
    assert torch.equal(read_annotations("s", [images]).mask(A), images.pixels(torch.tensor([0]))[0, 0] > 0.5)


def test_boxes_are_of_the_upright_image():
    exif = Image.Exif()
    exif[274] = 6
    images = files(A)
    save(A, np.rot90(SUBJECT), exif=exif)
    save("s.csv", HEAD + "a.png,28,8,48,24")
    assert torch.equal(read_annotations("s.csv", [images]).mask(A), EXPECTED)


def test_a_stem_in_both_sets_is_ambiguous():
    save("s/7.png", SUBJECT)
    with pytest.raises(InputError, match="'7' is ambiguous"):
        read_annotations("s", [files("images/test/cat/7.png"), files("images/train/dog/7.png")])


@pytest.mark.parametrize(("given", "mask"), [("s", "s/test/cat/7"), ("s/testing", "s/testing/cat/7")])
def test_subfolders_decide_between_stems(given, mask):
    names = ["images/test/cat/7.png", "images/test/dog/7.png", "images/train/cat/7.png"]
    save(f"{mask}.png", SUBJECT)
    assert list(map(read(given, *names).covers, names)) == [True, False, False]


@pytest.mark.parametrize(("given", "mask"), [("s", "s/dog/7"), ("s", "s/val/cat/7"), ("s/val", "s/val/7")])
def test_a_mask_of_another_class_or_split_is_not_borrowed(given, mask):
    save(f"{mask}.png", SUBJECT)
    with pytest.raises(InputError, match="matches none"):
        read(given, "images/test/cat/7.png", "images/test/dog/8.png")


def test_images_are_not_their_own_masks():
    with pytest.raises(InputError, match="matches none"):
        read("images")


def test_the_digest_follows_the_matched_content_alone():
    save("s/a.png", SUBJECT)
    digest = read("s").digest
    shutil.move("s", "moved")
    save("moved/other.png", SUBJECT)
    assert read("moved").digest == digest
    shutil.move("moved/a.png", "moved/b.png")
    assert read("moved").digest != digest
    save("s/a.png", HALVES == 1)
    assert read("s").digest != digest
    assert read("0,0,1,1").digest != read("0,0,1,0.5").digest


def test_one_box_is_of_the_image_before_its_crop():
    found = read("0.35, 0.2, 0.6, 0.6")
    assert found.description == "the box 0.35,0.2,0.6,0.6"
    assert torch.equal(found.mask(B), EXPECTED)


def test_arrays_take_one_box_and_no_files():
    sets = [arrays(np.uint8, (40, 80, 3), STEPS)]
    assert torch.equal(read_annotations("0.35,0.2,0.6,0.6", sets).mask("memory#1"), EXPECTED)
    save("s/1.png", SUBJECT)
    with pytest.raises(InputError, match="these images are arrays"):
        read_annotations("s", sets)


def test_tensors_that_are_the_input_are_not_cropped():
    sets = [arrays(np.float32, (20, 20, 3), Preprocessing((20, 20), 3, "crop", 0.5))]
    assert torch.equal(read_annotations("0.2,0.2,0.7,0.6", sets).mask("memory#0"), EXPECTED)


@pytest.mark.parametrize(
    ("given", "fault"),
    [("15,10,85,90", "fractions"), ("0.1,0.9", "four"), ("0.9,0,0.1,1", "inverted"), ("masks", "does not exist")],
)
def test_a_bad_box_or_path_is_refused(given, fault):
    with pytest.raises(InputError, match=fault):
        read(given)
