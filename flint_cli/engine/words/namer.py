"""The image-text model: phrases and regions of images as unit vectors in one space."""

import hashlib
from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

# These models keep notes on the whole image in patches that show little. A blank margin gives them such patches, so
# that those of the image speak for themselves, and it makes a frame visible. Coarser grids cannot spare one.
MARGIN_FROM = 10
# The share of its own attention that SigLIP keeps within a region. With all of it, the most striking object in or
# near the region decides; with none, what holds for the whole image, such as blur, is missed.
ATTENTION = 0.5


class Namer:
    """A model, tokenizer and image processor of `transformers`. A region costs far less than its image."""

    padding = "longest"

    def __init__(self, model: Any, tokenizer: Any, processor: Any):
        self.model = model.requires_grad_(False).eval()
        self.tokenizer = tokenizer
        self.mean = torch.tensor(processor.image_mean, device=model.device).view(-1, 1, 1)
        self.std = torch.tensor(processor.image_std, device=model.device).view(-1, 1, 1)
        vision = model.config.vision_config
        self.patch = vision.patch_size
        self.input_side = vision.image_size
        patches = vision.image_size // vision.patch_size
        self.margin = 1 if patches >= MARGIN_FROM else 0
        self.grid = patches - 2 * self.margin
        self.side = self.grid * self.patch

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

    def embed_regions(self, pixels: Tensor, regions: Tensor) -> Tensor:
        """(N, R, D) for images (N, C, H, W) in [0, 1], and R weightings (N, R, grid, grid) of each one's patches."""
        pixels = F.interpolate(pixels.to(self.model.device), self.side, mode="bicubic", antialias=True).clamp(0, 1)
        before = self.margin * self.patch
        after = self.input_side - self.side - before
        framed = F.pad(pixels.expand(-1, 3, -1, -1), (before, after, before, after), value=1.0)
        weights = F.pad(regions.to(self.model.device) + 1e-12, [self.margin] * 4).flatten(2)
        weights = weights / weights.sum(2, keepdim=True)
        return _unit(self._region_features(((framed - self.mean) / self.std).to(self.model.dtype), weights))

    def _text_features(self, tokens: Tensor) -> Tensor:
        raise NotImplementedError

    def _region_features(self, inputs: Tensor, weights: Tensor) -> Tensor:
        """(N, R, D) for normalised `inputs`, and `weights` (N, R, patches) that sum to 1."""
        raise NotImplementedError


class Siglip(Namer):
    """Its image vector is an attention pool over the patches, which can as well be held to a region."""

    # It reads a text at the last position, as it was trained to.
    padding = "max_length"

    def _text_features(self, tokens: Tensor) -> Tensor:
        return self.model.text_model(input_ids=tokens).pooler_output

    def _region_features(self, inputs: Tensor, weights: Tensor) -> Tensor:
        patches = self.model.vision_model(pixel_values=inputs).last_hidden_state
        head = self.model.vision_model.head
        probes = ATTENTION * head.probe.expand(*weights.shape[:2], -1)
        mask = weights.log().to(patches.dtype).repeat_interleave(head.attention.num_heads, 0)
        pooled, _ = head.attention(probes, patches, patches, attn_mask=mask, need_weights=False)
        return pooled + head.mlp(head.layernorm(pooled))


class Clip(Namer):
    """A region is the mean of its patches' values in the last layer (MaskCLIP, Zhou et al. 2022)."""

    def _text_features(self, tokens: Tensor) -> Tensor:
        return self.model.text_projection(self.model.text_model(input_ids=tokens).pooler_output)

    def _region_features(self, inputs: Tensor, weights: Tensor) -> Tensor:
        vision = self.model.vision_model
        last = vision.encoder.layers[-1]
        patches = vision(pixel_values=inputs, output_hidden_states=True).hidden_states[-2][:, 1:]
        pooled = weights.to(patches.dtype) @ last.layer_norm1(patches)
        return self.model.visual_projection(
            vision.post_layernorm(last.self_attn.out_proj(last.self_attn.v_proj(pooled)))
        )


FAMILIES: dict[str, type[Namer]] = {"siglip": Siglip, "clip": Clip}


def _unit(vectors: Tensor) -> Tensor:
    return F.normalize(vectors.float(), dim=-1).cpu()
