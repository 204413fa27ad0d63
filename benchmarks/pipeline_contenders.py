"""The four pipelines that transforms.py times, in each library that has them.

A contender takes a pipeline's name, the images and a batch size, and returns a function that runs a
short pass and returns how many rows it gave. All end in normalised float32 batches, on one thread.
The peers' pipelines are near equivalents: only torchvision's give the same pixels as cifarkit's.
"""

from collections.abc import Callable, Iterable
from itertools import cycle, islice
from typing import Any

import numpy as np
from contenders import MEAN, STD

import cifarkit

Pass = Callable[[], int]

PIPELINES = {
    "trivial": "crop, flip, TrivialAugmentWide, erase",
    "rand": "crop, flip, RandAugment(2, 9)",
    "simclr": "SimCLR, in pairs of views",
    "224": "bicubic to 224, flip",
}


def compose(name: str, t: Any) -> Any:
    """Returns one view of the pipeline. `t` is torchvision's module or cifarkit's."""
    flip, floats = (
        t.RandomHorizontalFlip(),
        [t.ToTensor(), t.Normalize(MEAN.tolist(), STD.tolist())],
    )
    cropped = [t.RandomCrop(32, padding=4), flip]
    jitter = t.RandomApply([t.ColorJitter(0.4, 0.4, 0.4, 0.1)], p=0.8)
    contrastive = [t.RandomResizedCrop(32, (0.2, 1)), flip, jitter, t.RandomGrayscale(0.2)]
    steps = {
        "plain": [*cropped, *floats],
        "trivial": [*cropped, t.TrivialAugmentWide(), *floats, t.RandomErasing()],
        "rand": [*cropped, t.RandAugment(2, 9), *floats],
        "simclr": [*contrastive, *floats],
        "224": [t.Resize(224, t.InterpolationMode.BICUBIC), flip, *floats],
    }
    return t.Compose(steps[name])


def views(name: str) -> int:
    return 2 if name == "simclr" else 1


def ours(name: str, train: cifarkit.Dataset, size: int, threads: int = 1, kernel: str = "") -> Pass:
    from cifarkit._batches.kernels import cpu

    cpu.IN_USE = kernel or cpu.IN_USE
    view = compose(name, cifarkit.transforms)
    augment = cifarkit.transforms.Views(view, view) if views(name) > 1 else view
    rows = 1024 if kernel == "numpy" else 4096 if name == "224" else None
    loader = cifarkit.Loader(
        train.select(slice(rows)), size, shuffle=True, augment=augment, threads=threads
    )
    return lambda: sum(len(labels) for _, labels in loader)


def in_a_dataloader(name: str, train: cifarkit.Dataset, size: int) -> Pass:
    """Times `AugmentedDataset` in a DataLoader with no workers and the default collate function."""
    import torch

    torch.set_num_threads(1)
    view = compose(name, cifarkit.transforms)
    augment = cifarkit.transforms.Views(view, view) if views(name) > 1 else view
    rows = train.select(slice(1024 if name == "224" else 16384))
    data = cifarkit.torch.AugmentedDataset(rows, augment=augment)
    loader = torch.utils.data.DataLoader(data, size, shuffle=True)
    return lambda: sum(len(labels) for _, labels in loader)


def one_batch(batches: Iterable[Any], size: int) -> Pass:
    """The peers are slow enough that a pass is a single batch."""
    endless = iter(batches)
    return lambda: size * len(list(islice(endless, 1)))


def shuffled(images: Any, size: int) -> Iterable[Any]:
    order = np.random.default_rng(0).permutation(len(images))[: len(images) // size * size]
    return (images[rows] for rows in cycle(order.reshape(-1, size)))


def torchvision(name: str, train: cifarkit.Dataset, size: int) -> Pass:
    import torch
    from PIL import Image
    from torchvision import transforms

    torch.set_num_threads(1)
    transform = compose(name, transforms)

    def batch(images: Any) -> Any:
        pictures = [Image.fromarray(image) for image in images]
        return [torch.stack([*map(transform, pictures)]) for _ in range(views(name))]

    return one_batch(map(batch, shuffled(train.arrays("NHWC", "uint8")[0], size)), size)


def kornia(name: str, train: cifarkit.Dataset, size: int) -> Pass:
    """Its policies draw one operation for a whole batch, so a pass has to be many batches."""
    import kornia.augmentation as k
    import torch

    torch.set_num_threads(1)
    flip, normalize = k.RandomHorizontalFlip(), k.Normalize(torch.tensor(MEAN), torch.tensor(STD))
    cropped = [k.RandomCrop((32, 32), padding=4), flip]
    jitter = k.ColorJitter(0.4, 0.4, 0.4, 0.1, p=0.8)
    crop = k.RandomResizedCrop((32, 32), (0.2, 1))
    steps = {
        "trivial": lambda: [*cropped, k.auto.TrivialAugment(), normalize, k.RandomErasing()],
        "rand": lambda: [*cropped, k.auto.RandAugment(2, 9), normalize],
        "simclr": lambda: [crop, flip, jitter, k.RandomGrayscale(p=0.2), normalize],
        "224": lambda: [k.Resize(224, resample="bicubic"), flip, normalize],
    }
    transform = torch.nn.Sequential(*steps[name]())

    @torch.no_grad()
    def batch(images: Any) -> Any:
        floats = torch.from_numpy(images) / 255
        return [transform(floats) for _ in range(views(name))]

    run = one_batch(map(batch, shuffled(train.images, size)), size)
    return lambda: sum(run() for _ in range(14 if name in ("trivial", "rand") else 1))


def dali(name: str, train: cifarkit.Dataset, size: int) -> Pass:
    from nvidia.dali import fn, pipeline_def, types
    from nvidia.dali.auto_aug import rand_augment, trivial_augment

    batches = iter(shuffled(train.arrays("NHWC", "uint8")[0], size))
    numbers = {"mean": (255 * MEAN).tolist(), "std": (255 * STD).tolist()}

    def between(low: float, high: float, **options: Any) -> Any:
        return fn.random.uniform(range=(low, high), **options)

    def view(x: Any) -> Any:
        flips = fn.random.coin_flip()
        if name == "224":
            x = fn.resize(x, size=(224, 224), interp_type=types.INTERP_CUBIC)
        elif name == "simclr":
            x = fn.random_resized_crop(x, size=32, random_area=(0.2, 1))
            if fn.random.coin_flip(probability=0.8):
                factors = {
                    each: between(0.6, 1.4) for each in ("brightness", "contrast", "saturation")
                }
                x = fn.color_twist(x, hue=between(-36, 36), **factors)
            if fn.random.coin_flip(probability=0.2):
                x = fn.saturation(x, saturation=0)
        else:
            corner = fn.cast(between(-4.5, 4.5, shape=2), dtype=types.INT32)
            x = fn.slice(x, start=corner, shape=(32, 32), axes=(0, 1), out_of_bounds_policy="pad")
            if name == "rand":
                x = rand_augment.rand_augment(x, 2, 9, max_translate_abs=14)
            else:
                x = trivial_augment.trivial_augment_wide(x)
        x = fn.crop_mirror_normalize(x, mirror=flips, **numbers)
        if name == "trivial":
            sides = between(5, 18, shape=2) * fn.random.coin_flip()
            x = fn.erase(x, anchor=between(0, 16, shape=2), shape=sides, axis_names="HW")
        return x

    synchronous = {"exec_async": False, "exec_pipelined": False, "prefetch_queue_depth": 1}

    @pipeline_def(
        batch_size=size, num_threads=1, device_id=None, enable_conditionals=True, **synchronous
    )
    def graph() -> Any:
        x = fn.external_source(lambda: next(batches), layout="HWC")
        return (view(x), view(x)) if name == "simclr" else view(x)

    pipeline = graph()
    return one_batch(iter(pipeline.run, None), size)
