"""Every setting, once, with its type, default and meaning."""

from collections import Counter
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

MAX_CLASSES = 2_000
MAX_ATTRIBUTES = 4_096
MAX_SIDE = 2_048


def _as_list(value: Any) -> Any:
    if isinstance(value, str):
        return [part.strip() for part in value.split(",")]
    return [value] if isinstance(value, int | float) else value


def _as_size(value: Any) -> Any:
    sides = _as_list(value.replace("x", ",") if isinstance(value, str) else value)
    return sides * 2 if isinstance(sides, list) and len(sides) == 1 else sides


def _as_range(value: Any) -> Any:
    ends = _as_list(value)
    return [0, *ends] if isinstance(ends, list) and len(ends) == 1 else ends


def _distinct(names: list[str]) -> list[str]:
    for name, count in Counter(names).items():
        if count > 1 or not name:
            raise ValueError(f"'{name}' is listed twice" if name else "a name is empty")
    return names


Count = Annotated[int, Field(ge=1)]
Index = Annotated[int, Field(ge=0)]
Positive = Annotated[float, Field(gt=0)]
Weight = Annotated[float, Field(ge=0)]
Side = Annotated[int, Field(ge=4, le=MAX_SIDE)]
NameList = Annotated[list[str], BeforeValidator(_as_list), AfterValidator(_distinct)]
Layout = Literal["channels-first", "channels-last", "tokens", "flat"]


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True, coerce_numbers_to_str=True
    )


class Data(Section):
    dataset: Literal["demo", "mnist", "fashion-mnist", "cifar10", "quickdraw"] | None = None
    """A named set. All but `demo` download once."""
    path: str | None = None
    """A folder or CSV file, used instead of `dataset`. `--data` sets it."""
    classes: NameList | None = None
    """Class names in output order. Default: the sorted names found in the data."""
    rename: dict[str, str] = {}
    """Class names to use in place of those found, such as `{n01440764: tench}`."""
    size: Annotated[tuple[Side, Side], BeforeValidator(_as_size)] | None = None
    """Input height and width, or one number for both. Default: the model's own, else the images'."""
    resize: Literal["crop", "squash"] | None = None
    """Crop the centre, or squash the whole image. Default: the model's own, else `squash`."""
    crop: Annotated[float, Field(gt=0, le=1)] | None = None
    """Share of the shorter side that a crop keeps, or of each side after a squash. Default: the model's own, else 1."""
    interpolation: Literal["nearest", "bilinear", "bicubic", "lanczos"] | None = None
    """Resampling filter. Default: the model's own, else `bilinear`."""
    channels: Annotated[int, Field(ge=1, le=3)] | None = None
    """1 or 3. Default: what the model accepts."""
    range: Annotated[tuple[float, float], BeforeValidator(_as_range)] | None = None
    """Stored values that mean black and white in images deeper than 8 bits. Default: 0 and 65535."""
    mean: Annotated[list[float], BeforeValidator(_as_list)] | None = None
    """Subtracted from pixels in [0, 1], per channel. Default: the model's own, else 0."""
    std: Annotated[list[Positive], BeforeValidator(_as_list)] | None = None
    """Divides the result, per channel. Default: the model's own, else 1."""
    background: Literal["white", "black"] = "white"
    """What transparent images are laid on."""
    holdout: Annotated[float, Field(gt=0, lt=1)] = 0.2
    """Share of each class held out when the data have no test split."""
    validate_only: bool = False
    """Leave the test images alone and measure on a hold-out of the training images, to choose settings."""
    limit: Annotated[int, Field(ge=2)] | None = None
    """Use a seeded sample of at most this many images from each split."""
    skip_bad: bool = False
    """Skip unreadable images with a warning instead of stopping."""
    flip: bool = False
    """Mirror images at random, and treat a part and its mirror image as one attribute."""
    shift: Index = 0
    """Move images by up to this many pixels at random (`train` only)."""
    memory_mb: Index = 1024
    """A split whose pixels fit in this is held on the device; a larger one streams from its files."""
    workers: Annotated[int, Field(ge=1, le=256)] | None = None
    """Threads that decode images. Default: one per core, up to 16."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.channels == 2:
            raise ValueError("channels must be 1 or 3")
        if self.range and self.range[0] >= self.range[1]:
            raise ValueError("range must run from low to high")
        for name, values in (("mean", self.mean), ("std", self.std)):
            if values is not None and len(values) not in (1, self.channels or 3):
                raise ValueError(f"{name} needs one value, or one per channel")
        return self


class Model(Section):
    name: str | None = None
    """A built-in predictor, `torchvision:NAME`, `timm:NAME`, `FILE.py:FUNCTION` or a run folder."""
    weights: str | None = None
    """A `.pt`, `.pth`, `.ckpt` or `.safetensors` file."""
    stages: Annotated[list[Annotated[list[Count], Field(min_length=1)]], Field(min_length=2)] = [
        [16],
        [32, 32],
        [64, 64, 64],
    ]
    """Widths of the convolutions of `convnet` and `resnet`; each stage halves the resolution."""
    key: str | None = None
    """Which entry holds the class scores when the model returns a tuple or a dict."""
    scores: Literal["auto", "logits", "probabilities"] = "auto"
    """What the model's outputs are. Log-probabilities count as logits."""
    output: Index | None = None
    """For a multi-label model: the one output to explain, as `no` or `yes`."""
    class_map: dict[str, Index] | None = None
    """The output of each class, for a model with more outputs than the data have classes."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.class_map and self.output is not None:
            raise ValueError("give output or class_map, not both")
        if self.class_map and len(set(self.class_map.values())) < len(self.class_map):
            raise ValueError("class_map gives two classes the same output")
        return self


class Interpreter(Section):
    kind: Literal["maps", "class-maps", "dense"] | None = None
    """The attribute network; `dense` is the paper's. Default: `maps`, or `class-maps` for post-hoc on a small set."""
    attributes: Annotated[int, Field(ge=2, le=MAX_ATTRIBUTES)] | None = None
    """J. Default: 3 per class (2 beyond 50 classes), and at least 12."""
    layers: NameList | None = None
    """Layers to tap. Default: chosen automatically."""
    random_layers: Count | None = None
    """Tap this many layers drawn from the seed, instead of `layers`."""
    layouts: dict[str, Layout] = {}
    """Override a layer's layout: `channels-first`, `channels-last`, `tokens` or `flat`."""
    per_location: Count | None = None
    """Keep only this many attributes at each location. Default: they compete through a softmax alone."""
    fine_gain: Positive = 1.0
    """How strongly taps finer than the last one speak. Lower overfits less on a few large photos."""
    decoder: list[Count] = []
    """Three widths for the paper's convolutional decoder. Default: two dense layers."""
    threshold: Annotated[float, Field(ge=0, lt=1)] = 0.2
    """1/τ: the relevance above which an attribute belongs to an interpretation."""
    tree_depth: Annotated[int, Field(ge=1, le=32)] = 10
    """Greatest depth of the decision-tree head, which has at most two leaves per class."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if len(self.decoder) not in (0, 3):
            raise ValueError("decoder needs three widths, or none")
        return self


class Term(Section):
    weight: Weight = 0.0
    """Weight of the term; 0 turns it off."""
    start: Count = 1
    """The epoch, counted from 1, in which it comes on."""
    ramp: Weight = 0.0
    """Epochs over which it then rises to its weight."""


class Fidelity(Term):
    weight: Weight = 2.0
    """β, for fidelity to output."""
    form: Literal["kl", "distill", "printed"] = "kl"
    """`kl` trains f and g towards each other, `distill` only g; `printed` is −Σ g·log f."""
    temperature: Positive = 1.0
    """Softens both outputs, so that g also learns f's runners-up."""


class Input(Term):
    weight: Weight = 1.0
    """γ, for fidelity to input."""
    error: Literal["squared", "absolute"] = "squared"
    """Per-pixel error of the decoder."""


class Entropy(Term):
    weight: Weight = 0.005
    """δ, for few attributes per image and many over the batch."""


class L1(Term):
    weight: Weight = 0.01
    """Weight of the mean attribute value: δ·η·J."""


class Head(Term):
    weight: Weight = 0.002
    """Keeps each attribute to few classes. Too much, over a long training, leaves a class a single attribute."""


class Dictionary(Term):
    weight: Weight = 3.0
    """For each attribute standing for one kind of feature in the taps, which makes it a part."""
    across: Annotated[float, Field(ge=0, le=1)] = 0.3
    """How far it may move a location from one class's attributes to another's. More costs fidelity."""
    centre: Annotated[float, Field(ge=0, le=1)] = 0.5
    """Share of an image's mean features left out of that target. More favours parts over kinds of image."""


class Anchor(Term):
    weight: Weight = 0.3
    """For maps that sit where the finest tap is active, and not beside the thing that they respond to."""


class Loss(Section):
    fidelity: Fidelity = Fidelity()
    input: Input = Input()
    entropy: Entropy = Entropy()
    l1: L1 = L1()
    head: Head = Head()
    dictionary: Dictionary = Dictionary()
    anchor: Anchor = Anchor()


class Train(Section):
    epochs: Count = 8
    """Passes over the training images."""
    min_steps: Index = 0
    """Repeat a small set within each epoch until training has this many steps."""
    min_images: Index = 2000
    """Add random crops to a smaller set until it has this many (`posthoc` only, where taps are cached)."""
    batch_size: Annotated[int, Field(ge=2)] = 128
    """Images per step, over all processes."""
    lr: Positive = 0.01
    """Peak learning rate."""
    predictor_lr: Positive = 1.0
    """The predictor's rate as a multiple of `lr`; small for a pretrained one."""
    schedule: Literal["triangle", "constant"] = "triangle"
    """`triangle` warms up for a tenth of the steps, then falls to zero."""
    lr_steps: dict[Count, Positive] = {}
    """Multiply the rate from an epoch on, such as `{19: 0.4}`."""
    weight_decay: Weight = 0.01
    """AdamW's weight decay."""
    muon: bool = True
    """Train the convolutions of built-in batch-norm predictors with Muon, which needs fewer epochs."""
    balance: bool = False
    """Draw every class equally often (by f's prediction in `posthoc`)."""
    blend: Annotated[float, Field(ge=0, le=1)] = 0.5
    """Share of images whose taps and logits are mixed with another image's (`posthoc` only)."""
    precision: Literal["auto", "fp32", "bf16", "fp16"] = "auto"
    """`auto` is mixed precision where the hardware has it. A frozen predictor always runs in fp32."""
    cache_mb: Index = 2048
    """Memory for a frozen predictor's taps, which are computed once."""
    spill: Literal["disk", "recompute"] = "disk"
    """What happens to taps beyond `cache_mb`."""


class Ampi(Section):
    objective: Literal["readable", "paper"] = "readable"
    """`readable` needs no tuning; `paper` uses the five settings after `steps`."""
    steps: Count | None = None
    """Optimisation steps. Default: 24 for `readable`, 600 for `paper`."""
    start: Weight = 0.3
    """Start from this multiple of the normalised image."""
    activation: Weight = 2.0
    """λ_φ."""
    variation: Weight = 6.0
    """λ_tv."""
    bound: Weight = 10.0
    """λ_bound."""
    limits: tuple[float, float] = (0.0, 1.0)
    """The range outside which normalised pixels are penalised."""


class Recipe(Section):
    description: str = ""
    """One line for `flint recipes`."""
    posthoc_only: bool = False
    """Have `flint train`, which would change the classifier, refuse this recipe."""
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0
    """Seeds the weights, the hold-out, the order of images and augmentation."""
    thumbnails: bool = True
    """Store small copies of training images in the run. Off, the report shows no data either."""
    data: Data = Data()
    model: Model = Model()
    interpreter: Interpreter = Interpreter()
    loss: Loss = Loss()
    train: Train = Train()
    ampi: Ampi = Ampi()


def default_attributes(classes: int) -> int:
    return max(12, classes * (3 if classes <= 50 else 2))
