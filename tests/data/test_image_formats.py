import sys

import numpy as np
import pytest
from PIL import Image

from flint_cli.config.data import Data
from flint_cli.data import formats
from flint_cli.data.images import open_image
from flint_cli.data.sources import read_source
from flint_cli.support.errors import InputError
from flint_cli.support.progress import warn_once

CT = {"RescaleSlope": 2, "RescaleIntercept": -1000, "WindowCenter": [0.5, 300], "WindowWidth": [401, 50]}


def write_dicom(path, pixels, photometric="MONOCHROME2", **tags):
    pydicom = pytest.importorskip("pydicom")
    scan = pydicom.Dataset()
    scan.SOPClassUID = pydicom.uid.SecondaryCaptureImageStorage
    scan.set_pixel_data(pixels, photometric, 8 * pixels.itemsize)
    scan.update(tags)
    path.parent.mkdir(parents=True, exist_ok=True)
    scan.save_as(path, enforce_file_format=True)
    return path


@pytest.mark.parametrize(
    ("photometric", "tags", "value_range", "shades"),
    [
        # Rescaled, the values are -1000, -200, -100, 200 and 1000. The first window runs from -200 to 200.
        ("MONOCHROME2", CT, None, [0, 0, 64, 255, 255]),
        ("MONOCHROME1", CT, None, [255, 255, 191, 0, 0]),
        ("MONOCHROME2", CT, (-1000, 1000), [0, 102, 115, 153, 255]),
        ("MONOCHROME2", CT | {"VOILUTFunction": "SIGMOID"}, None, [0, 30, 68, 224, 255]),
        ("MONOCHROME2", {}, None, [0, 102, 115, 153, 255]),
        ("MONOCHROME1", {}, None, [255, 153, 140, 102, 0]),
    ],
)
def test_dicom_is_rescaled_windowed_and_turned_bone_white(tmp_path, photometric, tags, value_range, shades):
    path = write_dicom(tmp_path / "a.dcm", np.array([[0, 400, 450, 600, 1000]], np.int16), photometric, **tags)
    assert np.asarray(open_image(path, value_range)).tolist() == [shades]


@pytest.mark.parametrize(("shape", "photometric"), [((2, 6), "MONOCHROME2"), ((2, 2, 3), "RGB")])
def test_8_bit_dicom_keeps_its_values(tmp_path, shape, photometric):
    pixels = np.arange(50, 62, dtype=np.uint8).reshape(shape)
    assert np.array_equal(open_image(write_dicom(tmp_path / "a.dcm", pixels, photometric)), pixels)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_dicom_that_is_no_single_image_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"cine\.dcm.*holds 3 frames"):
        open_image(write_dicom(tmp_path / "cine.dcm", np.zeros((3, 4, 4), np.uint8)))
    path = write_dicom(tmp_path / "cut.dcm", np.zeros((8, 8), np.uint16))
    content = path.read_bytes()
    for length in range(132, len(content), 7):
        path.write_bytes(content[:length])
        with pytest.raises(InputError, match=r"cut\.dcm cannot be read"):
            open_image(path)


def test_scans_are_found_without_an_extension(tmp_path):
    for name in ("ill/IM0001", "ill/DICOMDIR", "well/1.2.840.7"):
        write_dicom(tmp_path / name, np.zeros((4, 4), np.uint8))
    (tmp_path / "well/README").write_text("Scans")
    assert [path.name for path in read_source(Data(path=str(tmp_path))).train.images] == ["IM0001", "1.2.840.7"]


@pytest.mark.parametrize("name", ["a.HEIC", "a.jpg"])
def test_heic_is_read_upright_whatever_its_name(tmp_path, name):
    pillow_heif = pytest.importorskip("pillow_heif")
    upright = np.zeros((64, 32, 3), np.uint8)
    upright[:32, :, 0] = 200
    exif = Image.Exif()
    exif[0x0112] = 6
    pillow_heif.from_pillow(Image.fromarray(np.rot90(upright))).save(tmp_path / name, exif=exif.tobytes(), quality=95)
    assert np.abs(np.asarray(open_image(tmp_path / name), int) - upright).mean() < 3


@pytest.mark.parametrize(
    ("module", "content", "extra"),
    [("pydicom", bytes(128) + b"DICM", "dicom"), ("pillow_heif", b"\0\0\0\x18ftypheic", "heic")],
)
def test_a_missing_extra_is_named(tmp_path, monkeypatch, module, content, extra):
    monkeypatch.setitem(sys.modules, module, None)
    monkeypatch.setattr(formats, "_has_heif", formats._has_heif.__wrapped__)
    (tmp_path / "a").write_bytes(content)
    with pytest.raises(InputError, match=rf"pip install 'flint-interpret\[{extra}\]'"):
        open_image(tmp_path / "a")


@pytest.mark.parametrize(("mode", "fourth"), [("RGBX", 200), ("RGBX", 0), ("RGBA", 90), ("RGBA", 0)])
def test_a_fourth_band_of_data_is_dropped_only_on_request(tmp_path, mode, fourth):
    Image.frombytes(mode, (2, 1), bytes([10, 20, 30, fourth, 40, 50, 60, fourth])).save(tmp_path / "a.tif")
    with pytest.raises(InputError, match=r"a\.tif.*4 bands.*data\.extra_bands=drop"):
        open_image(tmp_path / "a.tif")
    assert np.asarray(open_image(tmp_path / "a.tif", extra_bands="drop")).tolist() == [[[10, 20, 30], [40, 50, 60]]]


def test_a_stack_of_pages_is_refused_but_a_thumbnail_is_not(tmp_path):
    page = Image.new("L", (8, 8), 7)
    page.save(tmp_path / "stack.tif", save_all=True, append_images=[page, page])
    page.save(tmp_path / "photo.tif", save_all=True, append_images=[Image.new("L", (2, 2))])
    with pytest.raises(InputError, match="a stack of 3 pages"):
        open_image(tmp_path / "stack.tif")
    assert np.array_equal(open_image(tmp_path / "photo.tif"), page)
    assert np.array_equal(open_image(tmp_path / "stack.tif", extra_bands=None), page)


def test_real_transparency_passes_and_data_in_a_pngs_alpha_is_warned_of(tmp_path, caplog):
    warn_once.cache_clear()
    Image.frombytes("RGBA", (2, 1), bytes([9, 9, 9, 255, 0, 0, 0, 0])).save(tmp_path / "a.tif")
    assert np.asarray(open_image(tmp_path / "a.tif"))[0, :, 0].tolist() == [9, 255]
    assert not caplog.text
    Image.new("RGBA", (2, 1), (0, 0, 0, 51)).save(tmp_path / "a.png")
    assert np.asarray(open_image(tmp_path / "a.png"))[0, :, 0].tolist() == [204, 204]
    assert "alpha band holds data" in caplog.text


STORED = np.array([[0, 400, 450, 600, 1000]], np.int16)


def test_an_enhanced_dicom_keeps_its_rescale_and_window_in_functional_groups(tmp_path):
    pydicom = pytest.importorskip("pydicom")
    group, rescale, window = (pydicom.Dataset() for _ in range(3))
    rescale.update({"RescaleSlope": 2, "RescaleIntercept": -1000})
    window.update({"WindowCenter": 0.5, "WindowWidth": 401})
    group.update({"PixelValueTransformationSequence": [rescale], "FrameVOILUTSequence": [window]})
    path = write_dicom(tmp_path / "a.dcm", STORED, SharedFunctionalGroupsSequence=[group])
    assert np.asarray(open_image(path)).tolist() == [[0, 0, 64, 255, 255]]


@pytest.mark.parametrize(
    ("photometric", "tags", "shades"),
    [
        ("MONOCHROME2", {"PixelPaddingValue": 0}, [0, 0, 21, 85, 255]),
        ("MONOCHROME2", {"PresentationLUTShape": "INVERSE"}, [255, 153, 140, 102, 0]),
        ("MONOCHROME1", {"PresentationLUTShape": "INVERSE"}, [255, 153, 140, 102, 0]),
        ("MONOCHROME2", {"RescaleSlope": None, "RescaleIntercept": None}, [0, 102, 115, 153, 255]),
    ],
)
def test_dicom_padding_presentation_and_empty_tags(tmp_path, photometric, tags, shades):
    assert np.asarray(open_image(write_dicom(tmp_path / "a.dcm", STORED, photometric, **tags))).tolist() == [shades]


@pytest.mark.parametrize("keeps_header", [True, False])
def test_dicom_needs_no_preamble(tmp_path, keeps_header):
    content = write_dicom(tmp_path / "a.dcm", STORED).read_bytes()[132:]
    header = 12 + int.from_bytes(content[8:12], "little")
    (tmp_path / "IM1").write_bytes(content if keeps_header else content[header:])
    assert np.asarray(open_image(tmp_path / "IM1")).tolist() == [[0, 102, 115, 153, 255]]
