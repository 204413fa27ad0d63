"""The pipelines behind stored/erasing-*.pickle, each written by the release in its name.

Such a file has, for each case that its release took: a loader's pickle and state after one batch,
and the digests of the rest of that epoch and of the next. Add to the cases, and change none.
"""

import hashlib

import numpy as np

import cifarkit
from cifarkit import transforms as T

SAMPLES = cifarkit.Dataset(np.full((2, 3, 32, 32), 77, np.uint8), [0, 1], ["a", "b"])
FLIP, INVERT, FLOATS = T.RandomHorizontalFlip(), T.RandomInvert(0.9), T.ToTensor()
NORMALIZE, ZERO = T.Normalize(0.5, 0.25), T.RandomErasing(1)
ONE, PAST_WHITE, GREY = (T.RandomErasing(1, value=value) for value in (1, 2.5, 128))

# Each has the stored pipeline, and then the same with a float and a uint8 value, if valid.
CASES = {
    "one": ([FLIP, ONE], [FLIP, FLOATS, ONE], [FLIP, ONE, FLOATS]),
    "past white": ([PAST_WHITE], [FLOATS, PAST_WHITE], [PAST_WHITE, FLOATS]),
    "grey": ([ZERO, GREY, ZERO], [FLOATS, ZERO, GREY, ZERO], [ZERO, GREY, FLOATS, ZERO]),
    "own Normalize": ([GREY, NORMALIZE], [FLOATS, GREY, NORMALIZE], [GREY, FLOATS, NORMALIZE]),
    "before a colour step": ([GREY, INVERT], None, [GREY, INVERT, FLOATS]),
    "after mixing": ([T.MixUp(), GREY], [FLOATS, T.MixUp(), GREY], None),
    "in a container": (
        [T.RandomApply([GREY], 0.9)],
        [FLOATS, T.RandomApply([GREY], 0.9)],
        [T.RandomApply([GREY], 0.9), FLOATS],
    ),
    "in one view": (
        [FLIP, T.Views([INVERT, ONE], [INVERT]), ZERO],
        [FLIP, T.Views([INVERT, FLOATS, ONE], [INVERT]), ZERO],
        [FLIP, T.Views([INVERT, ONE, FLOATS], [INVERT]), ZERO],
    ),
    "before the views": (
        [GREY, T.Views([], [ZERO])],
        [FLOATS, GREY, T.Views([], [ZERO])],
        [GREY, FLOATS, T.Views([], [ZERO])],
    ),
    "after the views": (
        [T.Views([], [INVERT]), GREY],
        [T.Views([], [INVERT]), FLOATS, GREY],
        [T.Views([], [INVERT]), GREY, FLOATS],
    ),
}


def loader_of(steps, name):
    normalize = None if name == "own Normalize" else "symmetric"
    return cifarkit.Loader(SAMPLES, 1, seed=0, augment=steps, normalize=normalize, dtype="float32")


def batches_digest(batches):
    return hashlib.sha256(b"".join(np.asarray(x).tobytes() for x, _ in batches)).hexdigest()[:16]


# In stored/erasing-views-08f59e2.pickle, these views became floats at different places.
DIFFERING_VIEWS = {
    "shared zero": [ZERO, T.Views([ONE], [GREY])],
    "shared one": [FLIP, ONE, T.Views([], [GREY])],
    "between shared erasings": [GREY, ONE, T.Views([GREY], [])],
    "one has ToTensor": [ONE, T.Views([FLOATS], [])],
    "before and after the views": [T.Views([], [ZERO]), T.RandomApply([ONE], 0.9)],
    "shared and after the views": [ZERO, T.Views([], [GREY, FLIP]), ONE],
}
