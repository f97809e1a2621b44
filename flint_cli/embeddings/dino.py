"""DINOv2 (Oquab et al. 2023), a self-supervised model, whose patches tell a subject from its background."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from flint_cli.support import hub
from flint_cli.support.devices import training_dtype

SIDE = 224
GRID = 16
MEAN = (0.485, 0.456, 0.406)
STD = (0.229, 0.224, 0.225)
BATCH = 8


def load_dino(device: torch.device) -> nn.Module:
    from transformers import AutoModel

    with hub.quiet_transformers():
        model = AutoModel.from_pretrained(hub.cached_model(hub.DINO), attn_implementation="eager")
    return model.to(device, training_dtype("auto", device)).requires_grad_(False).eval()


def read_patches(model: nn.Module, pixels: Tensor) -> tuple[Tensor, Tensor]:
    """The features (N, GRID, GRID, D) of images (N, C, H, W), and the class token's attention (N, GRID, GRID)."""
    features = []
    attention = []
    for batch in pixels.split(BATCH):
        outputs = model(_inputs(batch), output_attentions=True)
        features.append(outputs.last_hidden_state[:, 1:].float().cpu())
        attention.append(outputs.attentions[-1][:, :, 0, 1:].float().mean(1).cpu())
    return torch.cat(features).unflatten(1, (GRID, GRID)), torch.cat(attention).unflatten(1, (GRID, GRID))


def read_whole(model: nn.Module, pixels: Tensor) -> Tensor:
    """A unit vector (N, D) for each image (N, C, H, W)."""
    return F.normalize(model(_inputs(pixels)).pooler_output.float()).cpu()


def _inputs(pixels: Tensor) -> Tensor:
    inputs = F.interpolate(pixels, (SIDE, SIDE), mode="bilinear", antialias=True).expand(-1, 3, -1, -1)
    return (inputs - inputs.new_tensor(MEAN).view(3, 1, 1)) / inputs.new_tensor(STD).view(3, 1, 1)
