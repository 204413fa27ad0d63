"""Loaders to test, and ways of comparing what they give."""

import hashlib

import numpy as np

import samples
from cifarkit import Augment, Loader

DATASET = samples.dataset(50)
LARGER = DATASET.select(np.arange(1700) % 50)  # Enough for several threads to have work.
EVERYTHING = Augment(shift=4, pad="reflect", flip=True, cutout=8)


def training(dataset=DATASET, batch_size=8, kind=Loader, **options):
    usual = {"shuffle": True, "augment": Augment(shift=4, flip=True), "with_ids": True}
    return kind(dataset, batch_size, **usual | options)


def bits(batches):
    """The bytes of all the images, of all the labels, and of all the ids."""
    parts = zip(*batches, strict=True)
    return [b"".join(np.asarray(column).tobytes() for column in part) for part in parts]


def digest(batches):
    return hashlib.sha256(b"".join(bits(batches))).hexdigest()[:16]


def report(loader, queue):
    queue.put(digest(loader))
