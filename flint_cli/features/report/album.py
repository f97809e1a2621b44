"""Pictures for the page, which must stay small enough to send."""

from torch import Tensor

from flint_cli.output.html import data_uri
from flint_cli.output.pictures.tiles import map_tile


class Album:
    """Makes pictures of at most `side` pixels until they fill `megabytes`."""

    def __init__(self, side: int, megabytes: float):
        self.side = side
        self.room = megabytes * 1e6

    @property
    def is_full(self) -> bool:
        return self.room <= 0

    def add(self, pixels: Tensor, attribute_map: Tensor | None = None) -> str:
        """An address that holds the image (C, H, W), outlined where the map (h, w) is strong."""
        # A browser enlarges as well as we do, but an outline needs some pixels of its own.
        longest = max(pixels.shape[1:])
        uri = data_uri(map_tile(pixels, attribute_map, min(self.side, max(longest, min(6 * longest, 192)))))
        self.room -= len(uri)
        return uri
