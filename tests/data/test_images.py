import struct
import zlib
from collections import Counter

import numpy as np
import pytest
import torch
from PIL import Image, ImageOps

from flint_cli.classifiers.source import Classifier
from flint_cli.config.data import Data
from flint_cli.data.augment import balanced_draws, flip_and_shift, random_crops
from flint_cli.data.images import Preprocessing, open_image
from flint_cli.features.fit.classifier import resolve_preprocessing
from flint_cli.support.errors import InputError
from flint_cli.support.progress import warn_once


def saved(image, path, **options):
    image.save(path, **options)
    return path


@pytest.mark.parametrize(
    "name", ["L.png", "P.png", "LA.png", "RGBA.png", "CMYK.JPG", "RGB.webp", "RGB.bmp", "CMYK.tiff", "P.gif"]
)
@pytest.mark.parametrize("channels", [1, 3])
def test_every_mode_and_format_gives_the_same_grey(tmp_path, name, channels):
    path = saved(Image.new("RGB", (31, 9), (102, 102, 102)).convert(name.split(".")[0]), tmp_path / name)
    steps = Preprocessing((6, 8), channels)
    pixels = steps.pixels(steps.open(path))
    assert pixels.shape == (6, 8, channels)
    assert abs(pixels.astype(int) - 102).max() <= 2


def test_one_bit(tmp_path):
    path = saved(Image.fromarray(np.array([[True, False]])), tmp_path / "a.png")
    assert np.asarray(open_image(path)).tolist() == [[255, 0]]


@pytest.mark.parametrize("suffix", ["png", "tiff"])
def test_16_bit_grey_is_scaled_not_clipped(tmp_path, suffix):
    path = saved(Image.fromarray(np.array([[0, 1000, 30000, 65535]], np.uint16)), tmp_path / f"a.{suffix}")
    assert np.asarray(open_image(path)).tolist() == [[0, 4, 117, 255]]


def test_12_bit_scans_warn_and_follow_the_range(tmp_path, caplog):
    warn_once.cache_clear()
    path = saved(Image.fromarray(np.array([[0, 2048, 4095]], np.uint16)), tmp_path / "a.png")
    assert np.asarray(open_image(path, (0, 4095))).tolist() == [[0, 128, 255]]
    assert not caplog.text
    open_image(path)
    assert "data.range" in caplog.text


def test_floats_out_of_range_are_refused(tmp_path):
    path = saved(Image.fromarray(np.array([[0, 300.0]], np.float32)), tmp_path / "a.tiff")
    with pytest.raises(InputError, match=r"data\.range"):
        open_image(path)


@pytest.mark.parametrize(("background", "value"), [("white", 255), ("black", 0)])
def test_transparency_is_laid_on_the_background(tmp_path, background, value):
    drawing = Image.new("RGBA", (2, 1), (0, 0, 0, 0))
    drawing.putpixel((0, 0), (0, 0, 0, 255))
    path = saved(drawing, tmp_path / "a.png")
    assert np.asarray(open_image(path, None, background))[0, :, 0].tolist() == [0, value]


def test_exif_orientation(tmp_path):
    upright, exif = np.arange(6, dtype=np.uint8).reshape(2, 3), Image.Exif()
    exif[0x0112] = 6
    path = saved(Image.fromarray(np.rot90(upright)), tmp_path / "a.png", exif=exif)
    assert np.array_equal(open_image(path), upright)


@pytest.mark.parametrize("suffix", ["png", "jpg", "tiff"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_every_orientation_is_turned_as_pillow_turns_it(tmp_path, orientation, suffix):
    exif = Image.Exif()
    exif[0x0112] = orientation
    stored = Image.fromarray(np.arange(0, 180, 10, dtype=np.uint8).reshape(2, 3, 3))
    path = saved(stored, tmp_path / f"a.{suffix}", exif=exif)
    with Image.open(path) as image:
        assert np.array_equal(open_image(path), ImageOps.exif_transpose(image))


def test_an_odd_exif_tag_does_not_stop_a_photo(tmp_path):
    # The orientation, and a resolution stored as text where the standard has a fraction.
    tags = struct.pack("<HHII", 0x0112, 3, 1, 6) + struct.pack("<HHI4s", 0x011A, 2, 3, b"72")
    exif = b"Exif\0\0II*\0" + struct.pack("<IH", 8, 2) + tags + bytes(4)
    assert open_image(saved(Image.new("L", (3, 2)), tmp_path / "a.jpg", exif=exif)).size == (2, 3)


def test_16_bit_colour_is_never_left_black_in_silence(tmp_path, caplog):
    warn_once.cache_clear()
    header, row = struct.pack(">IIBBBBB", 1, 1, 16, 2, 0, 0, 0), struct.pack(">BHHH", 0, 4095, 2048, 0)
    (path := tmp_path / "a.png").write_bytes(png(b"IHDR" + header, b"IDAT" + zlib.compress(row), b"IEND"))
    assert np.asarray(open_image(path)).tolist() == [[[15, 8, 0]]]
    assert "12 bits" in caplog.text
    with pytest.raises(InputError, match=r"data\.range cannot apply to 16-bit colour"):
        open_image(path, (0, 4095))


def huge_png(side):
    return png(b"IHDR" + struct.pack(">IIBBBBB", side, side, 8, 0, 0, 0, 0), b"IDAT")


def png(*chunks):
    framed = (struct.pack(">I", len(c) - 4) + c + struct.pack(">I", zlib.crc32(c)) for c in chunks)
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (b"<html>", "not an image"),
        (bytes(128) + b"DICM", "DICOM"),
        (huge_png(11_000), "more than 100,000,000 pixels"),
        (huge_png(50_000), "more than 100,000,000 pixels"),
        (huge_png(20), "truncated"),
        (huge_png(20)[:-1] + b"!", "checksum"),
    ],
)
@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
def test_bad_files_are_named_with_their_cause(tmp_path, content, cause):
    (tmp_path / "bad.png").write_bytes(content)
    with pytest.raises(InputError, match=rf"bad\.png.*{cause}"):
        open_image(tmp_path / "bad.png")


@pytest.mark.parametrize("size", [(500, 375), (333, 500), (224, 224), (90, 301)])
def test_a_crop_gives_torchvisions_pixels(size):
    from torchvision import transforms

    image = Image.fromarray(np.random.RandomState(0).randint(256, size=(size[1], size[0], 3), dtype=np.uint8))
    expected = np.asarray(transforms.CenterCrop(224)(transforms.Resize(232)(image)))
    pixels = Preprocessing((224, 224), 3, "crop", 224 / 232).pixels(image)
    assert np.array_equal(pixels, expected)


@pytest.mark.parametrize("crop", [0.9, 1.0])
def test_a_squash_gives_timms_pixels(crop):
    from timm.data import create_transform

    image = Image.fromarray(np.random.RandomState(0).randint(256, size=(75, 100, 3), dtype=np.uint8))
    expected = create_transform(48, crop_pct=crop, crop_mode="squash", normalize=False)(image)
    assert np.array_equal(Preprocessing((48, 48), 3, "squash", crop).pixels(image), expected.permute(1, 2, 0))


def test_asking_for_a_squash_keeps_the_whole_image():
    classifier = Classifier(name="hub", net=None, expects={"size": (8, 8), "resize": "crop", "crop": 0.5})
    assert resolve_preprocessing(Data(resize="squash"), classifier, Counter()).box(30, 20) == (0, 0, 30, 20)


def test_a_long_thin_image_is_cropped_without_swelling():
    assert (Preprocessing((224, 224), 1, "crop").pixels(Image.new("L", (1, 900_000), 7)) == 7).all()


def test_crops_run_from_the_whole_image_to_a_quarter():
    pixels = torch.zeros(2, 1, 8, 8)
    pixels[..., :5, :5] = 1
    whole, corner = random_crops(pixels, torch.tensor([[1.0, 1, 0, 0], [0, 0, 0, 0]]))
    assert torch.allclose(whole, pixels[0], atol=1e-6)
    assert torch.allclose(corner, torch.ones(1, 8, 8))


def test_balanced_draws_even_out_classes():
    classes = torch.tensor([0] * 90 + [2] * 10)
    drawn = classes[balanced_draws(classes, 4000, torch.Generator().manual_seed(0))]
    assert float((drawn == 2).float().mean()) == pytest.approx(0.5, abs=0.03)


def test_flip_and_shift():
    pixels = torch.arange(6, dtype=torch.uint8).view(1, 2, 3, 1).expand(3, -1, -1, -1)
    moved = flip_and_shift(pixels, torch.tensor([True, False, False]), torch.tensor([[0, 0], [0, 1], [-1, 0]]))
    assert moved[..., 0].tolist() == [[[2, 1, 0], [5, 4, 3]], [[1, 2, 2], [4, 5, 5]], [[0, 1, 2], [0, 1, 2]]]
