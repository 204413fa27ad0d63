"""Loaders to test, and ways of comparing what they give."""

import hashlib

import numpy as np

import samples
from cifarkit import Augment, Loader
from cifarkit import transforms as T
from cifarkit._batches.transforms.instructions import Op

DATASET = samples.dataset(50)
LARGER = DATASET.select(np.arange(1700) % 50)  # Enough for several threads to have work.
EVERYTHING = Augment(shift=4, pad="reflect", flip=True, cutout=8)
NEW_IN_FORMAT_2 = {"format": 2, "augment": None, "sampler": None, "steps": None}
STORED_STEPS = [  # The examples in stored/ were made with these.
    T.RandomCrop(32, padding=4),
    Augment(flip=True),
    T.Views([T.RandAugment()], [T.Policy.fixmatch(), T.Cutout(8, fill=127)]),
    T.MixUp(),
]


def training(dataset=DATASET, batch_size=8, kind=Loader, **options):
    usual = {"shuffle": True, "seed": 0, "augment": Augment(shift=4, flip=True), "with_ids": True}
    return kind(dataset, batch_size, **usual | options)


INDEX, DY, DX, FLIP, TOP, BOTTOM, LEFT, RIGHT = range(8)


def augment_draws(loader, epoch=0):
    """A line of the columns above for each image of an epoch, read from the instructions."""
    samples = loader._plan(epoch, slice(None)).samples()
    table = np.zeros((len(samples.indices), 8), np.int64)
    table[:, INDEX] = samples.indices
    for lines in loader._host.planner.kernels[0].draw(samples).swapaxes(0, 1):
        places, boxes = lines[:, 0] == Op.CROP_PAD, np.isin(lines[:, 0], (Op.PAINT, Op.ERASE))
        table[np.ix_(places, [DY, DX])] = lines[places, 3:5]
        table[:, FLIP] |= lines[:, 0] == Op.HFLIP
        table[np.ix_(boxes, [TOP, LEFT, BOTTOM, RIGHT])] = lines[boxes, 1:5]
    return table


def bits(batches):
    """The bytes of all the images, of all the labels, and of all the ids."""
    parts = zip(*batches, strict=True)
    return [b"".join(np.asarray(column).tobytes() for column in part) for part in parts]


def digest(batches):
    return hashlib.sha256(b"".join(bits(batches))).hexdigest()[:16]


def report(loader, queue):
    queue.put(digest(loader))
