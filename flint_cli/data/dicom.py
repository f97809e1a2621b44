"""A DICOM file as a viewer shows it: rescaled, windowed, and with bone white."""

import warnings
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image

from flint_cli.data.formats import MAX_PIXELS
from flint_cli.support.errors import InputError

if TYPE_CHECKING:
    from pydicom import Dataset

# pydicom remarks on every tag that strays from the standard, as most scanners' do.
warnings.filterwarnings("ignore", module="pydicom")


def open_dicom(path: Path, value_range: tuple[float, float] | None) -> Image.Image:
    """An 8-bit grey or RGB image. `value_range`, in rescaled units, takes the place of the file's own window."""
    try:
        from pydicom import dcmread, errors, uid
    except ImportError:
        raise InputError(f"{path} is a DICOM file. To read it: pip install 'flint-interpret[dicom]'") from None
    try:
        scan = dcmread(path, defer_size="1 MB", force=True)
        if "Rows" not in scan:
            raise ValueError("this DICOM file holds no image")
        if (frames := int(scan.get("NumberOfFrames") or 1)) > 1:
            raise ValueError(f"this DICOM file holds {frames} frames; save the ones to use as files of their own")
        if scan.Rows * scan.Columns > MAX_PIXELS:
            raise Image.DecompressionBombError
        if "TransferSyntaxUID" not in scan.file_meta:  # A file with no header states none, but pydicom found it.
            plain = (uid.ImplicitVRLittleEndian, uid.ExplicitVRLittleEndian, uid.ExplicitVRBigEndian)
            by_encoding = {(syntax.is_implicit_VR, syntax.is_little_endian): syntax for syntax in plain}
            scan.file_meta.TransferSyntaxUID = by_encoding[scan.original_encoding]  # type: ignore[index]
        is_grey = scan.PhotometricInterpretation.startswith("MONOCHROME")
        shades = _grey(scan, value_range) if is_grey else _colour(scan)
    except (errors.BytesLengthException, AttributeError, KeyError, RuntimeError, OverflowError) as error:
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
    from pydicom.pixels import apply_modality_lut, apply_voi, apply_windowing

    stored = scan.pixel_array
    is_padding = _is_padding(stored, scan)
    _gather_display_tags(scan)
    values = apply_modality_lut(stored, scan).astype(np.float64)
    if value_range:
        shades = _between(values, *value_range)
    elif "WindowCenter" in scan and scan.get("WindowWidth"):
        with np.errstate(over="ignore"):
            ends = apply_windowing(np.array([-np.inf, np.inf]), scan)
            shades = (apply_windowing(values, scan) - ends[0]) / (ends[1] - ends[0])
    elif scan.get("VOILUTSequence"):
        bits = scan.VOILUTSequence[0].LUTDescriptor[2]
        shades = apply_voi(values.round().astype(np.int64), scan) / (2**bits - 1)
    elif scan.get("BitsStored") == 8:
        shades = _between(stored, np.iinfo(stored.dtype).min, np.iinfo(stored.dtype).max)
    else:
        shown = values if is_padding.all() else values[~is_padding]
        shades = _between(values, shown.min(), shown.max())
    # Both tags say the same thing, so an image that has both is inverted once.
    is_inverted = scan.PhotometricInterpretation == "MONOCHROME1" or scan.get("PresentationLUTShape") == "INVERSE"
    return np.where(is_padding, 0, 1 - shades if is_inverted else shades)


def _gather_display_tags(scan: "Dataset") -> None:
    """Put the rescale and the window where pydicom looks. Enhanced files keep them in functional groups."""
    for groups in ("SharedFunctionalGroupsSequence", "PerFrameFunctionalGroupsSequence"):
        for group in (scan.get(groups) or [])[:1]:
            for part in ("PixelValueTransformationSequence", "FrameVOILUTSequence"):
                for item in (group.get(part) or [])[:1]:
                    scan.update(item)
    for keyword in ("RescaleSlope", "RescaleIntercept", "WindowCenter", "WindowWidth", "VOILUTFunction"):
        if keyword in scan and scan[keyword].is_empty:
            del scan[keyword]
    scan.setdefault("RescaleSlope", 1)
    scan.setdefault("RescaleIntercept", 0)


def _is_padding(stored: np.ndarray, scan: "Dataset") -> np.ndarray:
    """Which of the `stored` values (H, W) only fill the frame, as those around a CT's round field do."""
    ends = [scan.get(keyword) for keyword in ("PixelPaddingValue", "PixelPaddingRangeLimit")]
    # Writers often give a signed image's padding as an unsigned number.
    limits = np.array([end for end in ends if isinstance(end, int)], np.int64).astype(stored.dtype)
    return (stored >= limits.min()) & (stored <= limits.max()) if len(limits) else np.zeros(stored.shape, bool)


def _between(values: np.ndarray, black: float, white: float) -> np.ndarray:
    return (values.astype(np.float64) - black) / max(white - black, 1e-12)
