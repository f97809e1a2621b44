"""The usual ways to prepare an image, as changes to a recipe's settings. The likelier ones come first."""

from collections.abc import Iterator

from torch import Tensor

from flint_cli.data.images import Header, Preprocessing
from flint_cli.data.tensors import Transformed
from flint_cli.features.fit.preflight.trials import Trials
from flint_cli.support.files import Json

IMAGENET = ([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])
BYTE = 1 / 255
# Caffe and Keras subtract ImageNet's mean from values up to 255.
CAFFE_MEAN = [123.68 / 255, 116.779 / 255, 103.939 / 255]
SIZES = (256, 128, 160, 299, 384, 96, 64, 32)
USUAL_SIZE = 224
# Other sizes are tried within this factor of the assumed one.
SIZE_FACTOR = 2.4
FITS: list[Json] = [
    {"data.resize": "squash", "data.crop": 1.0},
    {"data.resize": "crop", "data.crop": 0.875},
    {"data.resize": "crop", "data.crop": 1.0},
    {"data.resize": "letterbox", "data.crop": 1.0, "data.padding": [0]},
    {"data.resize": "letterbox", "data.crop": 1.0, "data.padding": [114]},
    {"data.resize": "letterbox", "data.crop": 1.0, "data.padding": [255]},
]
# 12, 10 and 14 bits, and Pillow's `convert`, which clips at 255.
RANGES = ([0, 4095], [0, 1023], [0, 16383], [0, 255])
# The step of the preprocessing that it changes, and its settings. It replaces an earlier one of the same step.
Candidate = tuple[str, Json]


def candidates(trials: Trials, known: Json) -> Iterator[Candidate]:
    """Any normalisation that is `known` already turns with the channels."""
    assumed = trials.sample.preprocessing
    samples = trials.sample.samples
    native = list(dict.fromkeys(shape[:2] for shape in trials.ready.images.shapes))
    if samples.are_files:
        yield from _readings(assumed, [Header.of(path) for path in samples.images[samples.rows]])
    if isinstance(assumed, Transformed):
        return
    yield from (("colour", settings) for settings in _colours(assumed, trials.pixels(), known))
    yield from (("fit", settings) for settings in FITS)
    yield from (("size", {"data.size": list(size)}) for size in _sizes(assumed.size, native))


def normalisations(pixels: Tensor, bgr: bool = False) -> list[Json]:
    """For images like `pixels` (N, C, H, W). Each lists its channels as the model's code would."""
    order = slice(None, None, -1 if bgr else 1)
    moments = pixels.mean((0, 2, 3)), pixels.std((0, 2, 3)).clamp_min(0.01)
    own = [[round(value, 3) for value in values.tolist()][order] for values in moments]
    pairs = [IMAGENET, ([0.0], [1.0]), ([0.5], [0.5]), ([0.0], [BYTE]), (CAFFE_MEAN[order], [BYTE]), own]
    if pixels.shape[1] == 1:
        pairs = [([sum(mean) / len(mean)], [sum(std) / len(std)]) for mean, std in pairs]
    return [{"data.mean": mean, "data.std": std} for mean, std in pairs]


def other_order(assumed: Preprocessing, pixels: Tensor, found: Json) -> Json:
    """The settings that swap the channels, with those of any normalisation that was `found` for `pixels`."""
    swapped = {"data.channel_order": "rgb" if assumed.bgr else "bgr"}
    ways = zip(normalisations(pixels), normalisations(pixels, bgr=not assumed.bgr), strict=True)
    return swapped | next((turned for way, turned in ways if way.items() <= found.items()), {})


def _colours(assumed: Preprocessing, pixels: Tensor, known: Json) -> list[Json]:
    usual = normalisations(pixels)
    if assumed.channels == 1:
        return usual
    swapped = [other_order(assumed, pixels, way) for way in usual]
    # Caffe's mean mostly comes with Caffe's order.
    return [other_order(assumed, pixels, known), *usual[:-2], swapped.pop(-2), *usual[-2:], *swapped]


def _readings(assumed: Preprocessing, headers: list[Header]) -> Iterator[Candidate]:
    if any(header.is_transparent for header in headers):
        others = [way for way in ("drop", "black", "white") if way != assumed.background]
        yield from (("transparency", {"data.background": way}) for way in others)
        if assumed.channels == 3 and not isinstance(assumed, Transformed):
            # OpenCV does both, and neither need help without the other.
            yield "transparency", {"data.background": "drop", "data.channel_order": "bgr"}
    if any(header.turn is not None for header in headers):
        yield "orientation", {"data.exif": not assumed.exif}
    if any(header.is_deep for header in headers):
        yield from (("depth", {"data.range": ends}) for ends in RANGES)


def _sizes(assumed: tuple[int, int], native: list[tuple[int, int]]) -> list[tuple[int, int]]:
    near = [side for side in SIZES if 1 / SIZE_FACTOR <= side / max(assumed) <= SIZE_FACTOR]
    own = native if len(native) == 1 and max(native[0]) <= max(SIZES) else []
    sizes = [*own, *((side, side) for side in (USUAL_SIZE, *near))]
    return [size for size in dict.fromkeys(sizes) if size != assumed]
