"""A DICOM file as a viewer shows it: rescaled, windowed, and with bone white."""

import warnings
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image

from flint_cli.support.errors import InputError

if TYPE_CHECKING:
    from pydicom import Dataset

# pydicom remarks on every tag that strays from the standard, as most scanners' do.
warnings.filterwarnings("ignore", module="pydicom")


def open_dicom(path: Path, value_range: tuple[float, float] | None, most_pixels: int) -> Image.Image:
    """An 8-bit grey or RGB image. `value_range`, in rescaled units, takes the place of the file's own window."""
    try:
        import pydicom
    except ImportError:
        raise InputError(f"{path} is a DICOM file. To read it: pip install 'flint-interpret[dicom]'") from None
    try:
        scan = pydicom.dcmread(path, defer_size="1 MB")
        if "Rows" not in scan:
            raise ValueError("this DICOM file holds no image")
        if (frames := int(scan.get("NumberOfFrames") or 1)) > 1:
            raise ValueError(f"this DICOM file holds {frames} frames; save the ones to use as files of their own")
        if scan.Rows * scan.Columns > most_pixels:
            raise Image.DecompressionBombError
        is_grey = scan.PhotometricInterpretation.startswith("MONOCHROME")
        shades = _grey(scan, value_range) if is_grey else _colour(scan)
    except (pydicom.errors.BytesLengthException, AttributeError, KeyError, RuntimeError) as error:
        # For compressed pixels, this names the package that decodes them.
        raise ValueError(" ".join(str(error).split())) from None
    return Image.fromarray((shades * 255).round().clip(0, 255).astype(np.uint8))


def _colour(scan: "Dataset") -> np.ndarray:
    """(H, W, 3) from 0 to 1."""
    from pydicom.pixels import apply_color_lut

    if scan.PhotometricInterpretation == "PALETTE COLOR":
        colours = apply_color_lut(scan.pixel_array, scan)[..., :3]
        return colours / np.iinfo(colours.dtype).max
    return scan.pixel_array / (2**scan.BitsStored - 1)


def _grey(scan: "Dataset", value_range: tuple[float, float] | None) -> np.ndarray:
    """(H, W) from 0 for black to 1 for white, and beyond them outside the window."""
    from pydicom.pixels import apply_modality_lut, apply_voi

    values = apply_modality_lut(scan.pixel_array, scan).astype(np.float64)
    if value_range:
        shades = _between(values, *value_range)
    elif scan.get("WindowCenter") is not None and scan.get("WindowWidth"):
        shades = _windowed(values, scan)
    elif scan.get("VOILUTSequence"):
        bits = scan.VOILUTSequence[0].LUTDescriptor[2]
        shades = apply_voi(values.round().astype(np.int64), scan) / (2**bits - 1)
    elif scan.get("BitsStored") == 8:
        shades = _between(scan.pixel_array, np.iinfo(scan.pixel_array.dtype).min, np.iinfo(scan.pixel_array.dtype).max)
    else:
        shades = _between(values, values.min(), values.max())
    return 1 - shades if scan.PhotometricInterpretation == "MONOCHROME1" else shades


def _windowed(values: np.ndarray, scan: "Dataset") -> np.ndarray:
    """The file's first window, by the functions of DICOM PS3.3, C.11.2.1."""
    centre = float(np.ravel(scan.WindowCenter)[0])
    width = float(np.ravel(scan.WindowWidth)[0])
    function = scan.get("VOILUTFunction")
    if function == "SIGMOID":
        return 0.5 + 0.5 * np.tanh(2 * (values - centre) / width)
    top = centre + width / 2 if function == "LINEAR_EXACT" else centre + width / 2 - 1
    return _between(values, centre - width / 2, top)


def _between(values: np.ndarray, black: float, white: float) -> np.ndarray:
    return (values.astype(np.float64) - black) / max(white - black, 1e-12)
