"""Datasets and collate functions as users write them, light enough for spawned workers."""

import random
import time
from collections import OrderedDict, namedtuple

import numpy as np
import torch
from torch.utils.data import IterableDataset, default_collate, get_worker_info

Pair = namedtuple("Pair", "image label")


class Noisy:
    """Draws from all three RNGs. A batch of 8 images is too large for the pipe."""

    def __init__(self, length=96):
        self.length = length

    def __len__(self):
        return self.length

    def __getitem__(self, index):
        return torch.rand(3, 20, 24) + np.random.rand() + random.random(), index


class Nested(Noisy):
    def __getitem__(self, index):
        image, label = super().__getitem__(index)
        return {
            "views": [image, image.flip(-1).to(torch.bfloat16)],
            "pair": Pair(image.permute(1, 2, 0), float(label)),
            "ordered": OrderedDict(array=image.numpy().astype(np.float64), mask=image > 1),
            "odd": (torch.empty(0, 2), torch.tensor(label), str(label), np.int16(label)),
        }


class Faulty(Noisy):
    def __getitem__(self, index):
        image, label = super().__getitem__(index)
        if index in (10, 50):
            raise (KeyError if index == 10 else StopIteration)(index)
        return image[:, 1:] if index == 30 else image, label


class Stream(IterableDataset):
    def __iter__(self):
        return map(Noisy().__getitem__, range(40 + 30 * get_worker_info().id))


class Cached(Noisy):
    """Returns tensors that it keeps, so the script's writes reach a persistent worker."""

    def __init__(self):
        self.length, self.images = 4, [torch.zeros(5000) for _ in range(4)]

    def __getitem__(self, index):
        return self.images[index]


class Stuck(Noisy):
    def __getitem__(self, index):
        time.sleep(600 * (index >= 48))
        return super().__getitem__(index)


class Edited:
    """Has large arrays, which each worker edits. Its `collate` must see the same copy of them."""

    def __init__(self):
        rng = np.random.default_rng(0)
        self.data = rng.integers(0, 256, (400, 3, 20, 24), np.uint8).transpose(0, 2, 3, 1)
        self.same, self.fortran = self.data, np.asfortranarray(rng.random((400, 50)))
        self.targets = list(range(100_000))

    def __len__(self):
        return 16

    def __getitem__(self, index):
        self.data[0] += 1
        facts = self.same is self.data, self.data.strides, self.fortran.strides
        return self.data[index].copy(), self.fortran[index].copy(), repr(facts)

    def collate(self, samples):
        return default_collate(samples), int(self.data[0].sum())


class Batch:
    def __init__(self, samples):
        self.images = torch.stack([image for image, _ in samples])
        self.images = self.images.contiguous(memory_format=torch.channels_last)
        self.view, self.again = self.images[1:, :, ::2], self.images
        self.weights = torch.ones(3000, requires_grad=True)


class MixWithLast:
    """Keeps what `default_collate` gave it, and returns both it and something new."""

    last = None

    def __call__(self, samples):
        images, labels = default_collate(samples)
        mixed = images * 2 if self.last is None else images + self.last[-1]
        self.last = default_collate(samples)[0]
        return mixed, images, labels


def ragged(samples):
    return torch.cat([image.flatten()[: random.randrange(1, 1440)] for image, _ in samples] * 3)


def collate_anything(samples):
    """Lets one loader try every kind of collation, since starting workers can take seconds."""
    pairs = [(sample["views"][0], 0) for sample in samples]
    return default_collate(samples), Batch(pairs), _mix(pairs), ragged(pairs)


_mix = MixWithLast()


def seen(value):
    """Returns all that a script could see of a batch, as plain data."""
    if isinstance(value, torch.Tensor):
        storage = value.untyped_storage()
        layout = value.shape, value.stride(), value.storage_offset(), storage.nbytes()
        flags = value.dtype, value.requires_grad, value.is_inference(), value.is_pinned()
        return type(value), layout, flags, value.detach().double().numpy().tobytes()
    if isinstance(value, Batch):
        is_view = value.view.untyped_storage().data_ptr() == value.images.data_ptr()
        return seen(vars(value)), is_view, value.again is value.images
    if isinstance(value, dict):
        return type(value), [(key, seen(each)) for key, each in value.items()]
    if isinstance(value, list | tuple):
        return type(value), [seen(each) for each in value]
    return value


def report_later(batches, go, results):
    batch = batches if isinstance(batches, torch.Tensor) else batches.get()
    go.wait()
    results.put(batch.double().sum().item())
