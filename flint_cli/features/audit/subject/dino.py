"""A self-supervised model, DINOv2 (Oquab et al. 2023), whose patches tell the subject from its surroundings."""

from collections.abc import Callable
from importlib.util import find_spec

import torch
import torch.nn.functional as F
from sklearn.linear_model import Ridge
from torch import Tensor, nn

from flint_cli.features.audit.subject.masks import border, main_parts
from flint_cli.interpreter.regions import enlarge
from flint_cli.support.devices import training_dtype
from flint_cli.support.hub import Unavailable, cached_model, download_model, quiet_transformers
from flint_cli.support.progress import log

MODEL = "facebook/dinov2-small"
SIDE = 224
GRID = 16
MEAN = (0.485, 0.456, 0.406)
STD = (0.229, 0.224, 0.225)
BATCH = 8
# The probe is fitted to 1 on the subject and −1 off it. A patch that it is unsure of stays with the subject.
SURELY_OUTSIDE = -0.3
SURELY_INSIDE = 0.35
# A tight mask that keeps less of the loose one may have lost a small or faint subject.
LEAST_KEPT = 0.3

# It gives each patch's score (N, GRID, GRID) from the patches' features (N, GRID, GRID, D).
Probe = Callable[[Tensor], Tensor]


def is_available(download: bool) -> bool:
    """Whether the `subject` extra is installed, and the model is cached or could be downloaded just now."""
    if not find_spec("transformers"):
        return False
    if download and not cached_model(MODEL):
        try:
            download_model(MODEL, "find the subject in photos")
        except Unavailable as error:
            log.warning(f"{MODEL}, which finds the subject in photos, was not downloaded ({error}).")
    return cached_model(MODEL) is not None


def load_dino(device: torch.device) -> nn.Module:
    from transformers import AutoModel

    with quiet_transformers():
        return AutoModel.from_pretrained(cached_model(MODEL), attn_implementation="eager").to(device).eval()


@torch.no_grad()
def read_patches(model: nn.Module, pixels: Tensor) -> tuple[Tensor, Tensor]:
    """The features (N, GRID, GRID, D) of images (N, C, H, W), and the class token's attention (N, GRID, GRID)."""
    features = []
    attention = []
    in_bf16 = training_dtype("auto", pixels.device) == torch.bfloat16
    for batch in pixels.split(BATCH):
        inputs = F.interpolate(batch, (SIDE, SIDE), mode="bilinear", antialias=True).expand(-1, 3, -1, -1)
        inputs = (inputs - inputs.new_tensor(MEAN).view(3, 1, 1)) / inputs.new_tensor(STD).view(3, 1, 1)
        with torch.autocast(pixels.device.type, torch.bfloat16, enabled=in_bf16):
            outputs = model(inputs, output_attentions=True)
        features.append(outputs.last_hidden_state[:, 1:].float().unflatten(1, (GRID, GRID)).cpu())
        attention.append(outputs.attentions[-1][:, :, 0, 1:].float().mean(1).unflatten(1, (GRID, GRID)).cpu())
    return torch.cat(features), torch.cat(attention)


def fit_probe(features: Tensor, inside: Tensor, outside: Tensor) -> Probe:
    """One ridge regression across images, of the patches `inside` (N, GRID, GRID) against those `outside`."""
    known = inside | outside
    fitted = Ridge(alpha=100).fit(features[known].numpy(), (2.0 * inside[known] - 1).numpy())
    weights = torch.from_numpy(fitted.coef_).float()
    return lambda patches: patches @ weights + float(fitted.intercept_)


def probe_from_attention(features: Tensor, attention: Tensor) -> Probe:
    """The tenth of the patches with most `attention` (N, GRID, GRID) are subject, and dull ones at the edge are not."""
    middle, high = attention.flatten(1).quantile(torch.tensor([0.5, 0.9]), 1)[..., None, None]
    is_edge = F.pad(torch.zeros(GRID - 2, GRID - 2, dtype=torch.bool), [1] * 4, value=True)
    return fit_probe(features, attention >= high, is_edge & (attention < middle))


def edge_attention(attention: Tensor) -> float:
    """The `attention` (N, GRID, GRID) on a patch at the image's edge, over that on any patch."""
    return float((border(attention).mean(1) / attention.mean((1, 2))).mean())


def masks_of(scores: Tensor, size: tuple[int, int], above: float = SURELY_OUTSIDE) -> Tensor:
    """Masks (N, 1, H, W) from a probe's `scores` (N, GRID, GRID)."""
    return main_parts(enlarge(scores, size) > above)


def tight_masks_of(scores: Tensor, size: tuple[int, int]) -> Tensor:
    """The same with as little of the surroundings as can be spared."""
    loose, tight = (masks_of(scores, size, above) for above in (SURELY_OUTSIDE, SURELY_INSIDE))
    is_whole = tight.flatten(1).sum(1) >= LEAST_KEPT * loose.flatten(1).sum(1)
    return torch.where(is_whole.view(-1, 1, 1, 1), tight, loose)
