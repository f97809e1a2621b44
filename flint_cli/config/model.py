"""The recipe's `model` settings."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from flint_cli.config.fields import Count, Index, Section

TableLayout = Literal["yolo-v8", "yolo-v5", "yolox", "rt-detr", "yolo-end-to-end", "rt-detr-end-to-end"]
PlaneLayout = Literal["softmax", "sigmoid", "probabilities", "softmax-last", "sigmoid-last", "probabilities-last"]


class Model(Section):
    name: str | None = None
    """A built-in name, `torchvision:NAME`, `timm:NAME`, `hf:OWNER/NAME`, `FILE.py:FUNCTION`, ONNX, or a folder."""
    task: Literal["single-label", "multi-label", "detection", "segmentation"] | None = None
    """How the model's scores become answers. Default: as the model or the labels show, and else `single-label`."""
    weights: str | None = None
    """A `.pt`, `.pth`, `.ckpt` or `.safetensors` file."""
    head: str | None = None
    """A linear head for a model that gives embeddings, as `.safetensors` or `.npz`. `--head` sets it."""
    prompt: Annotated[str, Field(pattern=r"\{\}")] | None = None
    """A zero-shot classifier's wording, with `{}` for the class. `--prompt` sets it."""
    embedding: Literal["pooled", "class-token", "mean", "class-token+mean"] | None = None
    """What a head or a linear probe reads. Default: the first of these that has the head's width."""
    unit_embedding: bool | None = None
    """Whether the head takes embeddings that are scaled to unit length. Default: tested on the images."""
    weight_set: str | None = None
    """Which weights of several: `raw`, `averaged`, a checkpoint's key, or `base` to leave an adapter out."""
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
    layout: Literal[TableLayout, PlaneLayout, "list", "queries", "softmax-queries"] | None = None
    """How a detector or a segmenter arranges and activates its output. Default: proven on labelled images."""
    output: Index | None = None
    """One output of a multi-label model, to be treated as a classifier of `no` and `yes`."""
    class_map: dict[str, Index] | None = None
    """The output of each class, for a model with more outputs than the data have classes."""
    thresholds: dict[str, Annotated[float, Field(gt=0, lt=1)]] | None = None
    """The probability over which a class is an answer, such as `{melanoma: 0.2}`. Default: the likeliest, or 0.5."""
    head_activation: Literal["relu", "gelu", "silu", "hardswish", "leaky-relu", "tanh", "sigmoid", "none"] | None = None
    """What lies between the dense layers of a hub model's replaced head. Default: tested on the images."""
    transform_input: bool | None = None
    """Whether torchvision's GoogLeNet or Inception was built with this option. Default: tested on the images."""
    norm_epsilon: Annotated[float, Field(ge=0)] | None = None
    """The epsilon of a torchvision detector's batch norms. Default: that of the weights it seems tuned from."""

    @property
    def has_several_answers(self) -> bool:
        return self.task not in (None, "single-label") and self.output is None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.class_map and self.output is not None:
            raise ValueError("give output or class_map, not both")
        if self.class_map and len(set(self.class_map.values())) < len(self.class_map):
            raise ValueError("class_map gives two classes the same output")
        return self
