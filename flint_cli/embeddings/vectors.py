"""A vector for each whole image, from a helper model that never saw the user's labels."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain

import torch
import torch.nn.functional as F
from torch import Tensor

from flint_cli import __version__
from flint_cli.data.imageset import ImageSet
from flint_cli.embeddings.dino import load_dino, read_whole
from flint_cli.embeddings.namer import Namer, load_namer
from flint_cli.embeddings.store import VectorStore, image_key
from flint_cli.run.run import Run
from flint_cli.support import hub
from flint_cli.support.files import value_digest
from flint_cli.support.sharing import on_rank_zero

# The models know photos, and see nothing in smaller images than these.
SMALLEST_SIDE = 32
# Along each side of the image, for SigLIP.
FEWEST_PATCHES = 6
MOST_PATCHES = 8

Embed = Callable[[Tensor], Tensor]


@dataclass
class Embedder:
    """`model` is a hub id. Unless it is `private`, vectors are kept in the user's cache, by each image's content."""

    model: str
    private: bool = False
    _embed: Embed | None = None

    @property
    def knows_words(self) -> bool:
        return self.model == hub.SIGLIP

    def vectors(self, images: ImageSet, indices: Tensor) -> Tensor:
        """Unit vectors (n, D) of the `images` at `indices` (n,)."""
        store = VectorStore("images", value_digest([__version__, self.model]), self.private)

        def compute(pixels: Tensor) -> Tensor:
            self._embed = self._embed or _load(self.model, images.device)
            return self._embed(pixels).half()

        def embed(_: Tensor, pixels: Tensor) -> tuple[list[int], Tensor]:
            keys = list(map(image_key, pixels))
            return keys, store.vectors(keys, lambda missing: compute(pixels[missing]))

        keys, parts = zip(*images.subset(indices.numpy()).mapped(embed, "Describing the images"), strict=True)
        # Other processes computed some of them.
        store.known.update(zip(chain(*keys), torch.cat(parts), strict=True))
        store.save()
        return F.normalize(torch.cat(parts).float())


def embedders_at_hand(run: Run, download: bool, unrelated: bool = False) -> Iterator[Embedder]:
    """SigLIP knows words, but is shown images small. DINOv2 tells fine classes apart. Each is fetched when it is taken.

    The classifier is not built on one that is `unrelated`.
    """
    for model in (hub.SIGLIP, hub.DINO) if min(run.preprocessing.size) >= SMALLEST_SIDE else ():
        is_wanted = not (unrelated and run.model.predictor.is_built_on(model))
        if is_wanted and on_rank_zero(partial(hub.is_at_hand, model, "describe the images", download)):
            yield Embedder(model, private=not run.recipe.thumbnails)


def embedder_for(run: Run, download: bool) -> Embedder | None:
    """The one that describes the traits. Thumbnails are not worth a download."""
    return next(embedders_at_hand(run, download and not run.manifest.has_small_images, unrelated=True), None)


def _load(model: str, device: torch.device) -> Embed:
    if model == hub.DINO:
        return partial(read_whole, load_dino(device))
    return partial(_read_siglip, load_namer(model, device, reads_text=False))


def _read_siglip(namer: Namer, pixels: Tensor) -> Tensor:
    """Unit vectors (N, D) of images (N, C, H, W), which are shown small, as the time goes with their area."""
    grid = min(max(max(pixels.shape[2:]) // namer.patch_side, FEWEST_PATCHES), MOST_PATCHES)
    return namer.embed_whole(namer.read_patches(pixels, grid * namer.patch_side))
