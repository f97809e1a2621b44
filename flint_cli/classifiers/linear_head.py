"""A backbone that gives embeddings, with one linear layer on it: the user's, a zero-shot one, or a fitted probe."""

import re
from dataclasses import replace
from pathlib import Path
from zipfile import BadZipFile

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from flint_cli.classifiers.checkpoints import State, read_weights
from flint_cli.classifiers.scores import entries_of
from flint_cli.classifiers.source import Classifier
from flint_cli.config.model import Model
from flint_cli.support.errors import InputError, listing

# Its key among a run's notes.
NOTE = "linear_head"
POOLED_KEYS = ("image_embeds", "pooler_output")
# What torch and scikit-learn call the parts of a head.
PARTS = {"weight": "weight", "coef": "weight", "bias": "bias", "intercept": "bias", "classes": "classes"}


class Headed(nn.Module):
    """Until it has a `head`, it returns the embedding. `offered` has the width of each that the backbone gives."""

    def __init__(self, backbone: nn.Module, embedding: str | None, is_unit: bool):
        super().__init__()
        self.backbone = backbone
        self.head: nn.Linear | None = None
        self.embedding = embedding
        self.is_unit = is_unit
        self.offered: dict[str, int] = {}

    def set_head(self, state: State) -> nn.Linear:
        classes, width = state["weight"].shape
        self.head = nn.Linear(width, classes)
        self.head.load_state_dict(state)
        return self.head

    def forward(self, inputs: Tensor) -> Tensor:
        """Logits (N, C) for `inputs` (N, channels, H, W)."""
        output = getattr(self.backbone, "get_image_features", self.backbone)(inputs)
        registers = getattr(getattr(self.backbone, "config", None), "num_register_tokens", 0)
        embeddings = _embeddings(output, registers)
        self.offered = {name: values.shape[1] for name, values in embeddings.items()}
        self.embedding = self.embedding or next(iter(self.fitting()), None)
        if self.embedding not in self.fitting():
            offered = listing(f"{name} ({width} wide)" for name, width in self.offered.items()) or "none"
            wanted = f"The head takes {self.head.in_features} values" if self.head else "A probe needs an embedding"
            raise InputError(f"{wanted}, and the model gives: {offered}. Check --model, --head and model.embedding.")
        values = embeddings[self.embedding].float()
        values = F.normalize(values) if self.is_unit else values
        return self.head(values) if self.head else values

    def fitting(self) -> list[str]:
        """The embeddings that the head could take, the usual one first."""
        return [name for name, width in self.offered.items() if not self.head or width == self.head.in_features]


class Bypassed(nn.Module):
    """Stands in for a model's own last layer, whose weights it keeps so that they still load."""

    def __init__(self, layer: nn.Linear):
        super().__init__()
        self.weight = layer.weight
        self.bias = layer.bias

    def forward(self, features: Tensor) -> Tensor:
        return features


def backbone_of(net: nn.Module) -> nn.Module:
    return net.backbone if isinstance(net, Headed) else net


def with_head(classifier: Classifier, settings: Model, head: State | None) -> Classifier:
    """`classifier` as a backbone. Without a `head`, it is still `headless`."""
    assert classifier.net is not None
    backbone = backbone_of(classifier.net)
    dense = [(name, layer) for name, layer in backbone.named_modules() if isinstance(layer, nn.Linear)]
    if head and dense and not classifier.headless:
        name, last = dense[-1]
        if last.in_features == head["weight"].shape[1] != last.out_features:
            backbone.set_submodule(name, Bypassed(last))
    net = Headed(backbone, settings.embedding, bool(settings.unit_embedding))
    if head:
        net.set_head(head)
    return replace(
        classifier,
        net=net,
        task=None,
        classes=None,
        headless=head is None,
        notes=classifier.notes | {NOTE: {"embedding": net.embedding, "unit_embedding": net.is_unit}},
        renamed={f"backbone.{old}": f"backbone.{new}" for old, new in classifier.renamed.items()},
        new_head=None,
        save=None,
    )


def read_head(path: Path) -> tuple[State, list[str] | None]:
    """The `weight` (C, D) and `bias` (C,) in a file, and any names of the classes."""
    try:
        stored = dict(np.load(path)) if path.suffix.lower() == ".npz" else read_weights(path)
        parts = {PARTS.get(re.sub(r".*\.|_$", "", key)): value for key, value in stored.items()}
        if None in parts or "weight" not in parts or len(parts) < len(stored):
            raise ValueError(f"it holds {listing(stored, 6)}")
        weight = torch.atleast_2d(torch.as_tensor(parts["weight"])).float()
        bias = torch.as_tensor(parts.get("bias", torch.zeros(len(weight)))).float().flatten()
        if weight.ndim != 2 or len(bias) != len(weight):
            raise ValueError(f"its weight is shaped {list(weight.shape)}, and its bias {list(bias.shape)}")
    except (OSError, ValueError, TypeError, EOFError, BadZipFile) as error:
        raise InputError(
            f"{path} is no linear head ({error}). Save only `weight` (classes, features) and `bias`, or scikit-learn's "
            "`coef_` and `intercept_`, with any scaler folded into them."
        ) from None
    names = np.asarray(parts.get("classes", []))
    return {"weight": weight, "bias": bias}, names.tolist() if names.dtype.kind == "U" else None


def _embeddings(output: object, registers: int) -> dict[str, Tensor]:
    """Each vector (N, D) that people take from such an `output`, by its name in `model.embedding`."""
    entries = entries_of(output)
    ordered = [*(entries[key] for key in POOLED_KEYS if key in entries), *entries.values()]
    found: dict[str, Tensor] = {}
    for values in ordered:
        if values.shape[2:].numel() == 1:
            found.setdefault("pooled", values.flatten(1))
        elif values.ndim == 4:
            found.setdefault("mean", values.mean((2, 3)))
        elif "mean" not in found:
            both = torch.cat([values[:, 0], values[:, 1 + registers :].mean(1)], 1)
            found |= {"class-token": values[:, 0], "mean": values.mean(1), "class-token+mean": both}
    return found
