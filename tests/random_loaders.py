"""Builds random loaders as scripts do, and records all that a script could see of their batches."""

import warnings
from contextlib import nullcontext

import numpy as np
import torch
from torch.utils import data
from torchvision import transforms as v1
from torchvision.datasets import CIFAR10, CIFAR100
from torchvision.transforms import v2

from unchanged import MEAN, STD, describe, seed_all, states


def cifar(count=40, transform=None, seed=0, size=(32, 32), kind=CIFAR10):
    """Returns one of torchvision's datasets, with noise in place of the files."""
    rng, dataset = np.random.default_rng(seed), object.__new__(kind)
    dataset.data = rng.integers(0, 256, (count, 3, *size), np.uint8).transpose(0, 2, 3, 1)
    dataset.targets, dataset.target_transform = rng.integers(0, 10, count).tolist(), None
    dataset.transform = transform or v1.Compose(
        [v1.RandomCrop(size, 4), v1.RandomHorizontalFlip(), v1.ToTensor(), v1.Normalize(MEAN, STD)]
    )
    return dataset


def loader_of(dataset, *arguments, kind=data.DataLoader, **options):
    """Returns a loader that does not warn of more workers than cores."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        loader = kind(dataset, *arguments, **options)
    loader.check_worker_number_rationality = int
    return loader


def step(batches):
    """Returns the next batch or None, and what the script sees: it or the error, and the RNGs."""
    try:
        batch = next(batches)
    except Exception as error:
        return None, (type(error).__name__, states())
    return batch, (describe(batch), states())


def epoch(loader):
    return [(describe(batch), states()) for batch in loader]


class LazySampler:
    """Draws each index from the global RNG, at the moment when it is asked for."""

    def __init__(self, size):
        self.size = size

    def __iter__(self):
        first = torch.randint(self.size, ()).item()  # Starting it draws too.
        return (torch.randint(self.size, ()).item() if k else first for k in range(self.size))


class Script:
    """A random loader, and a random way to use it. With no start method, it has no workers."""

    def __init__(self, seed, start_method=None):
        self.rng, self.cifars, self.subsets = np.random.default_rng(seed), [], []
        self.size, self.is_uint8 = self.pick((32, 32), (20, 27)), self.chance(0.15)
        self.as_targets = self.pick(
            *(list, list, np.array, torch.tensor, lambda x: list(np.array(x, np.int32))),
            *(lambda x: np.eye(10, dtype=np.float32)[x], lambda x: list(map(float, x))),
        )
        seed_all(seed)
        dataset = self.dataset(self.pick(0, 0, 1, 2, 3))
        workers = self.pick(1, 2, 3) if start_method else 0
        options = self.sampling(dataset)
        if workers:
            options["multiprocessing_context"] = start_method
            options["persistent_workers"] = self.chance(0.5)
            options["prefetch_factor"], options["timeout"] = self.pick(1, 2, 5), self.pick(0, 300)
        if self.chance(0.3):
            options["generator"] = torch.Generator().manual_seed(seed)
        self.loader = loader_of(dataset, num_workers=workers, **options)

    def pick(self, *options):
        return options[self.rng.integers(len(options))]

    def chance(self, probability):
        return bool(self.rng.random() < probability)

    def transform(self):
        t = self.pick(v1, v2)
        first = self.pick(
            lambda: [],
            lambda: [t.RandomCrop(self.size, 4), t.RandomHorizontalFlip()],
            lambda: [t.RandomHorizontalFlip(), t.TrivialAugmentWide()],
            lambda: [t.RandomResizedCrop(self.size, antialias=True), t.RandomGrayscale(0.3)],
            lambda: [t.RandomRotation(15)],  # Its draws call Python's `math`.
        )()
        if self.is_uint8:
            return t.Compose([*first, t.PILToTensor()])
        floats = [v1.ToTensor()] if t is v1 else [v2.ToImage(), v2.ToDtype(torch.float32, True)]
        erasing = [t.RandomErasing()] * self.chance(0.3)
        return t.Compose([*first, *floats, t.Normalize(list(MEAN), STD), *erasing])

    def dataset(self, depth):
        if not depth:
            count, kind = self.pick(17, 40, 150), self.pick(CIFAR10, CIFAR100)
            made = cifar(count, self.transform(), self.rng.integers(99), self.size, kind)
            made.data = self.pick(made.data, made.data.copy(), made.data[::-1])
            made.targets = self.as_targets(made.targets)
            self.cifars.append(made)
            return made
        inner = self.dataset(depth - 1)
        if self.chance(0.5):
            return data.ConcatDataset([inner, self.pick(inner, self.dataset(0))])
        indices = self.rng.integers(len(inner), size=self.pick(9, 30)).tolist()
        as_indices = self.pick(list, list, np.array, torch.tensor, lambda _: range(1, 9))
        self.subsets.append(data.Subset(inner, as_indices(indices)))
        return self.subsets[-1]

    def sampling(self, dataset):
        size, batch_size = len(dataset), self.pick(1, 4, 7, 16)
        some = self.rng.permutation(size)[:30]
        odd = [*some.tolist(), self.pick(-1, size, -size - 1, 1.5), *some[:9].tolist()]
        sampler = self.pick(
            lambda: data.SequentialSampler(dataset),
            lambda: data.RandomSampler(dataset),
            lambda: data.RandomSampler(dataset, True, 45),
            lambda: data.SubsetRandomSampler(self.pick(list, np.array, torch.tensor)(some)),
            lambda: data.WeightedRandomSampler(self.rng.random(size), 35),
            lambda: data.DistributedSampler(dataset, 2, 1),
            lambda: LazySampler(size),
            lambda: odd,
            lambda: [*some.astype(np.uint32), *some[:5].tolist()],
        )()
        if self.chance(0.2):
            return {"batch_sampler": data.BatchSampler(sampler, batch_size, False)}
        if self.chance(0.05):
            return {"sampler": sampler, "batch_size": None}
        return {"sampler": sampler, "batch_size": batch_size, "drop_last": self.chance(0.3)}

    def edit(self):
        dataset, kind = self.pick(*self.cifars), self.rng.integers(6)
        if kind == 0:
            dataset.data[:, 3, 5] += 1
        elif kind == 1:
            dataset.data = 255 - dataset.data
        elif kind == 2 and not isinstance(dataset.targets, torch.Tensor):
            dataset.targets[:] = dataset.targets[::-1].copy()
        elif kind == 3:
            dataset.transform = self.transform()
        elif kind == 4:
            for transform in dataset.transform.transforms:
                if hasattr(transform, "mean"):
                    transform.mean[0] += 0.125
        elif self.subsets and isinstance(indices := self.subsets[0].indices, list | np.ndarray):
            indices[:] = indices[::-1].copy()

    def run(self, epochs=3):
        """Returns what it saw. At the end, it looks again at the batches that it kept."""
        seen, kept, older = [], [], None
        for _ in range(epochs):
            with torch.inference_mode() if self.chance(0.1) else nullcontext():
                batches = iter(self.loader)
                for _ in range(self.pick(0, 2, 14, 14)):
                    if self.chance(0.15):
                        self.edit()
                    batch, outcome = step(batches)
                    seen.append(outcome)
                    torch.rand(self.pick(0, 3))  # As dropout does.
                    if older is not None and self.chance(0.2):
                        seen.append(step(older)[1])
                    if batch and self.chance(0.3):
                        kept.append(self.pick(batch[0], batch[0][0], batch[0].numpy()))
                    elif batch and self.chance(0.3):
                        batch[0].zero_(), isinstance(batch[1], torch.Tensor) and batch[1].zero_()
            older = batches if self.chance(0.3) and not self.loader.persistent_workers else None
        return [*seen, describe(kept)]
