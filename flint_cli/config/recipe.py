"""A whole recipe, with its `interpreter`, `loss`, `train` and `ampi` settings."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from flint_cli.config.data import Data
from flint_cli.config.fields import MAX_ATTRIBUTES, Count, Index, Layout, NameList, Positive, Section, Weight
from flint_cli.config.model import Model


class Interpreter(Section):
    kind: Literal["maps", "dense"] = "maps"
    """The attribute network. `dense` is the paper's, which has no maps."""
    attributes: Annotated[int, Field(ge=2, le=MAX_ATTRIBUTES)] | None = None
    """How many, J. Default: as many as [the fit finds](method.md); for `dense`, 3 per class and at least 12."""
    prototypes: Annotated[int, Field(ge=2, le=MAX_ATTRIBUTES)] | None = None
    """Patterns that merge into attributes; more find rarer things. Default: J, and post hoc at least 64."""
    dimensions: Annotated[int, Field(ge=4, le=MAX_ATTRIBUTES)] | None = None
    """Width of the space in which the prototypes lie. Default: it grows with the classes."""
    merge_above: Annotated[float, Field(gt=0, le=1)] = 0.55
    """Prototypes are merged while the cosine of their surroundings is above this. Higher gives more attributes."""
    bias: bool = False
    """Give the head a bias. A model with several answers always has one."""
    layers: NameList | None = None
    """Layers to tap. Default: chosen automatically."""
    random_layers: Count | None = None
    """Tap this many layers drawn from the seed, instead of `layers`."""
    layouts: dict[str, Layout] = {}
    """Override a layer's layout: `channels-first`, `channels-last`, `tokens` or `flat`."""
    per_location: Count | None = None
    """Keep only this many attributes at each location. Default: they compete through a softmax alone."""
    fine_gain: Positive = 1.0
    """How strongly taps finer than the last one speak in joint training. Lower overfits less on a few large photos."""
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
        if (self.prototypes or MAX_ATTRIBUTES) < (self.attributes or 0):
            raise ValueError("there must be at least as many prototypes as attributes")
        return self

    def fill_sizes(self, classes: int, is_posthoc: bool) -> None:
        """Give each size that is not set its default."""
        usual = max(12, classes * (3 if classes <= 50 else 2))
        self.attributes = self.attributes or min(usual, self.prototypes or usual)
        self.prototypes = self.prototypes or (max(64, usual, self.attributes) if is_posthoc else self.attributes)
        self.dimensions = self.dimensions or min(64 + 2 * classes if is_posthoc else 24 + classes, 384)


class Term(Section):
    weight: Weight = 0.0
    """Weight of the term; 0 turns it off."""
    start: Count = 1
    """The epoch, counted from 1, in which it comes on."""
    ramp: Weight = 0.0
    """Epochs over which it then rises to its weight."""


class Fidelity(Term):
    weight: Weight = 2.0
    """Weight of the interpreter's agreement with the classifier, β."""
    form: Literal["kl", "distill", "printed"] = "kl"
    """`kl` trains f and g towards each other, `distill` only g; `printed` is −Σ g·log f."""
    temperature: Positive = 1.0
    """Softens both outputs, so that g also learns f's runners-up."""


class Input(Term):
    weight: Weight = 1.0
    """Weight of the decoder's error, γ."""
    error: Literal["squared", "absolute"] = "squared"
    """Per-pixel error of the decoder."""


class Entropy(Term):
    weight: Weight = 0.005
    """Favours few attributes in an image and many over the batch, δ."""


class L1(Term):
    weight: Weight = 0.01
    """Weight of the mean attribute value: δ·η·J."""


class Head(Term):
    weight: Weight = 0.002
    """Keeps each attribute to few classes. Too much, over a long training, leaves a class a single attribute."""


class Dictionary(Term):
    weight: Weight = 0.75
    """In joint training, makes each attribute stand for one kind of feature."""
    centre: Annotated[float, Field(ge=0, le=1)] = 0.5
    """Share of an image's mean features left out of that target. More favours parts over kinds of image."""
    deep_gain: Positive = 5.0
    """Multiplies the term where cells span 8 pixels or more, as a few prototypes explain far less of deep features."""
    deep_last_tap: Positive = 0.1
    """How much the last tap then counts, beside 1 for the others: it tells only the object from its surroundings."""
    shallow_finest_tap: Positive = 0.5
    """How much the finest tap counts where cells are smaller: it tells only edges."""


class Anchor(Term):
    weight: Weight = 0.3
    """In joint training, keeps each map on its thing."""


class StartDistance(Term):
    weight: Weight = 0.002
    """Post hoc, keeps attributes near their clusters. Less can raise fidelity."""


class Loss(Section):
    fidelity: Fidelity = Fidelity()
    input: Input = Input()
    entropy: Entropy = Entropy()
    l1: L1 = L1()
    head: Head = Head()
    dictionary: Dictionary = Dictionary()
    anchor: Anchor = Anchor()
    start_distance: StartDistance = StartDistance()


class Train(Section):
    epochs: Count = 8
    """Passes over the training images."""
    min_steps: Index = 0
    """Repeat a small set within each epoch until training has this many steps."""
    min_images: Index = 2000
    """Add random crops to a smaller set until it has this many (`posthoc` only, where taps are cached)."""
    sample: Literal["auto", "all"] | Annotated[int, Field(ge=2)] = "all"
    """How many training images `posthoc` fits to. `auto`, its default, grows a sample until more would not help."""
    batch_size: Annotated[int, Field(ge=2)] = 128
    """Images per step, over all processes."""
    lr: Positive = 0.01
    """Peak learning rate."""
    predictor_lr: Positive = 1.0
    """The classifier's rate as a multiple of `lr`; small for a pretrained one."""
    schedule: Literal["triangle", "constant"] = "triangle"
    """`triangle` warms up for a tenth of the steps, then falls to zero."""
    lr_steps: dict[Count, Positive] = {}
    """Multiply the rate from an epoch on, such as `{19: 0.4}`."""
    weight_decay: Weight = 0.01
    """AdamW's weight decay."""
    muon: bool = True
    """Train the convolutions of built-in batch-norm classifiers with Muon, which needs fewer epochs."""
    balance: bool = False
    """Draw every class equally often (by f's prediction in `posthoc`)."""
    blend: Annotated[float, Field(ge=0, le=1)] = 0.5
    """Share of images whose taps and logits are mixed with another image's (`posthoc` only)."""
    precision: Literal["auto", "fp32", "bf16", "fp16"] = "auto"
    """`auto` is mixed precision where the hardware has it. A frozen classifier's answers are fp32's."""
    cache_mb: Index = 2048
    """Memory for a frozen classifier's taps, which are computed once."""
    spill: Literal["disk", "recompute"] = "disk"
    """What happens to taps beyond `cache_mb`."""


class Ampi(Section):
    objective: Literal["readable", "detail", "paper"] = "readable"
    """`readable` needs no tuning (on images up to 64 px it is `detail`); `paper` uses the last five settings."""
    steps: Count | None = None
    """Optimisation steps. Default: 30 for `readable`, 24 for `detail`, 600 for `paper`."""
    start: Weight = 0.3
    """Start from this multiple of the normalised image."""
    activation: Weight = 2.0
    """Weight of the activation, λ_φ."""
    variation: Weight = 6.0
    """Weight of the total variation, λ_tv."""
    bound: Weight = 10.0
    """Weight of the penalty outside `limits`, λ_bound."""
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
    """If false, no file of the run holds your images or an absolute path."""
    data: Data = Data()
    model: Model = Model()
    interpreter: Interpreter = Interpreter()
    loss: Loss = Loss()
    train: Train = Train()
    ampi: Ampi = Ampi()
