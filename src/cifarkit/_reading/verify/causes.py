"""Finds why pixels differ: it undoes each common mistake, and looks the result up in the index."""

from collections import Counter
from collections.abc import Callable, Mapping
from itertools import product

import numpy as np

from cifarkit._core.arrays import IMAGE_BYTES, SIDE, Uint8Array
from cifarkit._core.hashing import Uint64Array
from cifarkit._reading.verify import index


def _undo_shift(images: Uint8Array) -> Uint8Array:
    """Undoes label bytes read as pixels, with a guess for each pixel that they pushed out."""
    guesses = []
    for flat, lost, ahead in product(images[:6].reshape(-1, IMAGE_BYTES), (1, 2), (True, False)):
        kept = flat[lost:] if ahead else flat[:-lost]
        neighbour = int(kept[-1 if ahead else 0])
        nearest = sorted(range(256), key=lambda value: abs(value - neighbour))
        fills = np.array(list(product(nearest[: 256 if lost == 1 else 24], repeat=lost)), np.uint8)
        rest = np.broadcast_to(kept, (len(fills), len(kept)))
        guesses.append(np.hstack([rest, fills] if ahead else [fills, rest]))
    return np.concatenate(guesses)


_RESHAPED = "reshaped instead of transposed"
_UNDO: list[tuple[str, Callable[[Uint8Array], Uint8Array]]] = [
    ("red and blue swapped", lambda x: x[:, ::-1]),
    ("height and width swapped", lambda x: x.transpose(0, 1, 3, 2)),
    (_RESHAPED, lambda x: x.transpose(0, 2, 3, 1)),
    (_RESHAPED, lambda x: x.reshape(-1, SIDE, SIDE, 3).transpose(0, 3, 1, 2)),
    ("mirrored", lambda x: x[..., ::-1]),
    ("mirrored top to bottom", lambda x: x[:, :, ::-1]),
    ("shifted by a label byte", _undo_shift),
]


def explain(
    altered: Uint8Array, lossy: str | None, official: Mapping[str, Uint64Array]
) -> tuple[str | None, str | None]:
    """Returns the likely cause of some altered images, and the split that undoing it leads to."""
    # Dividing by 255 while still uint8 leaves a 1 for each 255.
    if np.mean(altered.max(axis=(1, 2, 3)) <= 1) >= 0.5:
        return "all zero", None
    votes: Counter[tuple[str, str]] = Counter()
    for cause, undo in _UNDO:
        undone = index.image_keys(index.short_hashes(undo(altered)))
        for origin, pixels in official.items():
            votes[cause, origin] += int((index.locate(undone, pixels) >= 0).sum())
        if votes.total() * 2 > len(altered):
            break
    if votes.total():
        return votes.most_common(1)[0][0]
    return f"lossy files ({lossy})" if lossy else None, None
