"""The image-text model: phrases and the cells of images as unit vectors in one space."""

import hashlib
import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from flint_cli.config.naming import DEFAULT_NAMER
from flint_cli.support.devices import training_dtype
from flint_cli.support.errors import InputError
from flint_cli.support.hub import Unavailable, cached_model, download_model, first_line, quiet_transformers

# A model with a fine grid is shown images at this share of its usual side, which halves its work.
SHRINK = 5 / 7
FINE_FROM = 12
INSTALL = "Install them with: pip install 'flint-interpret[names]'"


class Namer(ABC):
    """A model and tokenizer of `transformers`. Without a tokenizer, it has the image half alone."""

    padding = "longest"

    def __init__(self, model: Any, tokenizer: Any, mean: Sequence[float], std: Sequence[float]):
        self.model = model.requires_grad_(False).eval()
        self.tokenizer = tokenizer
        self.mean = torch.tensor(mean, device=model.device).view(-1, 1, 1)
        self.std = torch.tensor(std, device=model.device).view(-1, 1, 1)
        vision = model.config.vision_config
        usual = vision.image_size // vision.patch_size
        self.grid = round(SHRINK * usual) if usual >= FINE_FROM else usual
        self.patch_side = vision.patch_size
        self.side = self.grid * self.patch_side

    def digest(self) -> str:
        """Differs between models, wherever they are kept."""
        digest = hashlib.sha256()
        for parameter in self.model.parameters():
            digest.update(parameter.flatten()[:64].float().cpu().numpy().tobytes())
        return digest.hexdigest()[:16]

    def embed_texts(self, texts: Sequence[str]) -> Tensor:
        """(len(texts), D)."""
        longest = self.model.config.text_config.max_position_embeddings
        lowered = [text.lower() for text in texts]
        tokens = self.tokenizer(lowered, padding=self.padding, max_length=longest, truncation=True, return_tensors="pt")
        return _unit(self._text_features(tokens["input_ids"].to(self.model.device)))

    def read_patches(self, pixels: Tensor, side: int | None = None) -> Tensor:
        """The features (N, patches, width) of images (N, C, H, W) in [0, 1]. Nearly all of the time goes here."""
        pixels = F.interpolate(pixels.cpu(), side or self.side, mode="bicubic", antialias=True).clamp(0, 1)
        inputs = (pixels.to(self.model.device) - self.mean) / self.std
        return self._patch_features(inputs.to(self.model.dtype))

    def embed_cells(self, patches: Tensor) -> Tensor:
        """(N, grid², D) for what `read_patches` gave. A patch alone is noisy, so its neighbours count as much."""
        planes = patches.float().mT.unflatten(2, (self.grid, self.grid))
        blended = planes.lerp(F.avg_pool2d(planes, 3, 1, 1, count_include_pad=False), 0.5)
        return _unit(self._project(blended.flatten(2).mT.to(patches.dtype)))

    def embed_whole(self, patches: Tensor) -> Tensor:
        """(N, D) for what `read_patches` gave."""
        return _unit(self.embed_cells(patches).mean(1))

    @abstractmethod
    def _text_features(self, tokens: Tensor) -> Tensor: ...

    @abstractmethod
    def _patch_features(self, inputs: Tensor) -> Tensor: ...

    @abstractmethod
    def _project(self, features: Tensor) -> Tensor:
        """Features (N, P, width) in the space (N, P, D) that texts share."""


class Siglip(Namer):
    """Its image vector is an attention pool over the patches. A cell is what that gives if it attends there alone."""

    # It reads a text at the last position, as it was trained to.
    padding = "max_length"

    def embed_whole(self, patches: Tensor) -> Tensor:
        return _unit(self.model.vision_model.head(patches))

    def _text_features(self, tokens: Tensor) -> Tensor:
        return self.model.text_model(input_ids=tokens).pooler_output

    def _patch_features(self, inputs: Tensor) -> Tensor:
        tower = self.model.vision_model
        patches = tower.embeddings.patch_embedding(inputs)
        # The model has never seen a blend of two positions, and is misled by one. So positions are picked.
        usual = tower.embeddings.image_size // tower.embeddings.patch_size
        picked = torch.linspace(0, usual - 1, patches.shape[2]).round().long()
        positions = tower.embeddings.position_embedding.weight[(picked[:, None] * usual + picked).flatten()]
        return tower.post_layernorm(tower.encoder(patches.flatten(2).mT + positions).last_hidden_state)

    def _project(self, features: Tensor) -> Tensor:
        head = self.model.vision_model.head
        _, _, weight = head.attention.in_proj_weight.chunk(3)
        _, _, bias = head.attention.in_proj_bias.chunk(3)
        pooled = head.attention.out_proj(F.linear(features, weight, bias))
        return pooled + head.mlp(head.layernorm(pooled))


class Clip(Namer):
    """A cell is its patch's value in the last layer's attention (MaskCLIP, Zhou et al. 2022)."""

    def _text_features(self, tokens: Tensor) -> Tensor:
        return self.model.text_projection(self.model.text_model(input_ids=tokens).pooler_output)

    def _patch_features(self, inputs: Tensor) -> Tensor:
        vision = self.model.vision_model
        states = vision(pixel_values=inputs, output_hidden_states=True, interpolate_pos_encoding=True).hidden_states
        return vision.encoder.layers[-1].layer_norm1(states[-2][:, 1:])

    def _project(self, features: Tensor) -> Tensor:
        vision = self.model.vision_model
        attention = vision.encoder.layers[-1].self_attn
        values = attention.out_proj(attention.v_proj(features))
        return self.model.visual_projection(vision.post_layernorm(values))


FAMILIES: dict[str, type[Namer]] = {"siglip": Siglip, "clip": Clip}


def _unit(vectors: Tensor) -> Tensor:
    return F.normalize(vectors.float(), dim=-1).cpu()


class NamerUnavailable(InputError):
    """The `names` extra is not installed, or the model cannot be fetched."""


def has_default_namer() -> bool:
    """Whether there is no download to wait for."""
    return cached_model(DEFAULT_NAMER) is not None


def load_namer(name: str, device: torch.device, reads_text: bool = True) -> Namer:
    """`name` is a folder or a hub id. The hub is asked only for a model that its cache lacks."""
    try:
        with quiet_transformers():
            folder = Path(name).expanduser()
            if folder.is_dir():
                return _load(folder, name, device, reads_text)
            if not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", name):
                raise InputError(f"--namer {name} is neither a folder nor a hub id such as {DEFAULT_NAMER}.")
            if cached := cached_model(name):
                with suppress(NamerUnavailable):  # A download that was cut short.
                    return _load(cached, name, device, reads_text)
            return _load(download_model(name, "suggest names"), name, device, reads_text)
    except Unavailable as error:
        raise NamerUnavailable(
            f"Cannot download the naming model {name} ({error}). You can also pass a local copy with --namer FOLDER."
        ) from None
    except ImportError as error:
        raise NamerUnavailable(f"Suggesting names needs more packages ({first_line(error)}). {INSTALL}") from None


def _load(folder: Path, name: str, device: torch.device, reads_text: bool) -> Namer:
    from safetensors import SafetensorError
    from transformers import AutoConfig, AutoImageProcessor, AutoModel, AutoTokenizer

    try:
        family = AutoConfig.from_pretrained(folder, trust_remote_code=False).model_type
        if family not in FAMILIES:
            raise InputError(f"--namer {name} is a '{family}' model. It must be of the SigLIP or CLIP family.")
        model, report = AutoModel.from_pretrained(folder, trust_remote_code=False, output_loading_info=True)
        if report["missing_keys"]:
            raise ValueError(f"its weights lack {min(report['missing_keys'])}")
        tokenizer = AutoTokenizer.from_pretrained(folder, trust_remote_code=False) if reads_text else None
        processor = AutoImageProcessor.from_pretrained(folder, trust_remote_code=False)
    except (OSError, ValueError, TypeError, RuntimeError, SafetensorError) as error:
        raise NamerUnavailable(
            f"The naming model {name} cannot be loaded ({first_line(error)}). "
            "It needs the weights, tokenizer and image processor, as `save_pretrained` writes them."
        ) from None
    if not reads_text:
        del model.text_model
    model = model.to(device, training_dtype("auto", device))
    return FAMILIES[family](model, tokenizer, processor.image_mean, processor.image_std)
