"""Images that are one picture, also after resizing, recompression or mirroring.

A k-d tree over each sketch's lowest frequencies proposes pairs, and the sketches' fine detail decides.
"""

import numpy as np
from scipy import fft, ndimage, sparse
from scipy.spatial import KDTree

from flint_cli.config.data import Data
from flint_cli.data.samples import Samples
from flint_cli.data.sketches import SIDE, Sketches, sketch

FREQUENCIES = 5
NEIGHBOURS = 4
# Between keys of length 1.
REACH = 0.15
BLOCK = 8
# In grey levels: detail below this is what compression adds or takes away.
NOISE = 2.0
# In the block that differs most, the squared difference in detail, as a share of the detail that both have.
MOST_UNLIKE = 0.12
# In levels of 255, averaged over the image.
MOST_COLOUR_CHANGE = 5.0
# Simple pictures, such as digits, are often alike by chance. A copy is this many times nearer than the crowd.
APART = 4.0
CROWD = 10
CHUNK = 4096


def copy_sets(sketches: Sketches, digests: np.ndarray) -> np.ndarray:
    """A number (N,) that images share only if they are copies. `digests` (N,) are of their whole content."""
    _, first, which = np.unique(digests, return_index=True, return_inverse=True)
    pairs = _copied_pairs(sketches[first])
    graph = sparse.coo_array((np.ones(len(pairs)), tuple(pairs.T)), (len(first), len(first)))
    return np.asarray(sparse.csgraph.connected_components(graph, directed=False)[1][which])


def copies_of(originals: Samples, samples: Samples, settings: Data) -> np.ndarray:
    """Which of `samples` (N,) are a copy of one of the `originals`."""
    parts = (originals, samples)
    sketches = Sketches.joined([sketch(part, settings) for part in parts])
    sets = copy_sets(sketches, np.concatenate([part.digests() for part in parts]))
    return np.isin(sets[len(originals) :], sets[: len(originals)])


def _copied_pairs(sketches: Sketches) -> np.ndarray:
    """Pairs of rows (P, 2)."""
    keys, mirrored_keys = _keys(sketches.grey)
    # Flat images have no key to speak of, and would all be each other's neighbours.
    rows = np.flatnonzero((sketches.faults == "") & keys.any(1))
    found = [np.empty((0, 2), np.int64)]
    if len(rows) < 2:
        return found[0]
    tree = KDTree(keys[rows])
    for is_mirrored, asked in enumerate((keys[rows], mirrored_keys[rows])):
        distances, nearest = tree.query(asked, NEIGHBOURS, distance_upper_bound=REACH, workers=-1)
        own, place = (np.isfinite(distances) & (nearest != np.arange(len(rows))[:, None])).nonzero()
        for part in np.array_split(np.arange(len(own)), len(own) // CHUNK + 1):
            pairs = rows[np.stack([own[part], nearest[own[part], place[part]]], 1)]
            is_alike, is_same = _compare(sketches[pairs[:, 0]], sketches[pairs[:, 1]], bool(is_mirrored))
            doubted = part[is_alike & ~is_same]
            radii = APART * distances[own[doubted], place[doubted]]
            is_same[is_alike & ~is_same] = tree.query_ball_point(asked[own[doubted]], radii, return_length=True) < CROWD
            found.append(pairs[is_same])
    return np.concatenate(found)


def _keys(grey: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Unit vectors (N, D) of the images (N, SIDE, SIDE), and those of their mirror images."""
    waves = fft.dct(np.eye(SIDE, dtype=np.float32), norm="ortho", axis=0)[:FREQUENCIES]
    parts = np.array_split(grey, len(grey) // CHUNK + 1)
    low = np.concatenate([waves @ part @ waves.T for part in parts])
    low[:, 0, 0] = 0
    lengths = np.linalg.norm(low, axis=(1, 2), keepdims=True)
    low = np.where(lengths > 1, low / lengths.clip(1), 0)
    signs = (-1) ** np.arange(FREQUENCIES)
    return low.reshape(len(grey), -1), (low * signs).reshape(len(grey), -1)


def _compare(first: Sketches, second: Sketches, is_mirrored: bool) -> tuple[np.ndarray, np.ndarray]:
    """Which pairs (P,) are alike in colour and detail, and which of those are so alike that chance is ruled out."""
    turn = slice(None, None, -1 if is_mirrored else 1)
    greys = (first.grey[:, :, turn].astype(np.float32), second.grey.astype(np.float32))
    one, other = (grey - ndimage.uniform_filter(grey, (1, 5, 5)) for grey in greys)
    unlike = _block_means((one - other) ** 2) / (_block_means(one**2 + other**2) + 2 * NOISE**2)
    colour_change = np.abs(first.colours[:, :, turn].astype(np.float32) - second.colours).mean((1, 2, 3))
    is_alike = (unlike.max((1, 2)) < MOST_UNLIKE) & (colour_change < MOST_COLOUR_CHANGE)
    return is_alike, is_alike & (_block_means((greys[0] - greys[1]) ** 2).max((1, 2)) < 1)


def _block_means(values: np.ndarray) -> np.ndarray:
    """(P, SIDE, SIDE) to (P, blocks, blocks)."""
    return values.reshape(len(values), SIDE // BLOCK, BLOCK, SIDE // BLOCK, BLOCK).mean((2, 4))
