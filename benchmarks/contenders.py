"""The loaders that batching.py times, each set up for the same epoch of CIFAR-10.

A contender imports its library, then returns a function that opens the data and builds the loader.
It gets the folder that `prepare` has filled. Nothing is downloaded.
"""

import threading
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import cifarkit

Opener = Callable[[], Iterable[Any]]

BATCH = 512
MEAN, STD = np.array([0.4914, 0.4822, 0.4465]), np.array([0.2470, 0.2435, 0.2616])


def prepare(data: Path, folder: Path) -> None:
    """Each library's own file, so that none has anything to fetch or to convert."""
    import torch
    from ffcv.fields import IntField, RGBImageField
    from ffcv.writer import DatasetWriter

    (folder / "cifar-10-batches-py").symlink_to(data.absolute() / "cifar-10-batches-py")
    train, _ = cifarkit.load("cifar10", source=data, cache=folder)
    images, labels = train.arrays("NHWC", "uint8")
    tensors = {"images": torch.from_numpy(images), "labels": torch.from_numpy(labels)}
    torch.save(tensors | {"classes": list(train.classes)}, folder / "train.pt")
    fields = {"image": RGBImageField(write_mode="raw"), "label": IntField()}
    writer = DatasetWriter(str(folder / "train.beton"), fields, num_workers=1)
    writer.from_indexed_dataset(list(zip(images, labels, strict=True)))


def ours(
    folder: Path,
    kernel: str = "",
    copies: int = 1,
    augment: dict[str, Any] | None = None,
    **options: Any,
) -> Opener:
    from cifarkit._batches.kernels import cpu

    cpu.IN_USE = kernel or cpu.IN_USE
    make = cifarkit.torch.Loader if "device" in options else cifarkit.Loader
    changes = cifarkit.Augment(shift=4, flip=True, **(augment or {}))
    options = {"batch_size": BATCH, "normalize": cifarkit.Normalize(MEAN, STD)} | options

    def train() -> cifarkit.Dataset:
        return cifarkit.load("cifar10", cache=folder, download=False).train

    larger = None
    if copies > 1:
        images, labels = (np.concatenate([a] * copies) for a in (train().images, train().labels))
        larger = cifarkit.Dataset(images, labels, train().classes)
    return lambda: make(larger or train(), shuffle=True, augment=changes, **options)


class Passes:
    def __init__(self, one: Callable[[], Iterator[Any]]) -> None:
        self.one = one

    def __iter__(self) -> Iterator[Any]:
        return self.one()


def filling(folder: Path, threads: int, reuse: bool) -> Opener:
    """No loader: threads that only memset float32 batches, in new memory or in two arrays each."""
    new = partial(np.empty, BATCH * 3072 * 4, np.uint8)
    steps = 100 // threads

    def fill(arrays: list[Any]) -> None:
        for step in range(steps):
            arrays[step % 2] = arrays[step % 2] if reuse else new()
            arrays[step % 2].fill(1)

    def epoch() -> Iterator[Any]:
        workers = [threading.Thread(target=fill, args=[arrays]) for arrays in memory]
        for worker in workers:
            worker.start()
        for worker in workers:
            worker.join()
        yield range(threads * steps * BATCH), None

    memory = [[new(), new()] for _ in range(threads)]
    return lambda: Passes(epoch)


def ffcv(folder: Path, workers: int, by_table: bool) -> Opener:
    """Its images are in channels-last memory, which saves it a transposition."""
    import torch
    from ffcv import transforms as t
    from ffcv.fields.decoders import IntDecoder, SimpleRGBImageDecoder
    from ffcv.loader import Loader, OrderOption
    from torchvision.transforms import Normalize

    image = [SimpleRGBImageDecoder(), t.RandomTranslate(4), t.RandomHorizontalFlip()]
    if by_table:
        image += [t.NormalizeImage(255 * MEAN, 255 * STD, np.float32), t.ToTensor()]
        image += [t.ToTorchImage()]
    else:
        image += [t.ToTensor(), t.ToTorchImage(), t.Convert(torch.float32)]
        image += [Normalize(255 * MEAN, 255 * STD, inplace=True)]
    pipelines = {"image": image, "label": [IntDecoder(), t.ToTensor(), t.Squeeze()]}
    options = {"order": OrderOption.RANDOM, "drop_last": False, "pipelines": pipelines}
    return lambda: Loader(str(folder / "train.beton"), BATCH, workers, os_cache=True, **options)


def airbench(folder: Path, widen: str) -> Opener:
    """It works in float16 and channels-last memory. `widen` is "first" or "last" for float32."""
    from airbench import CifarLoader

    def build() -> Iterable[Any]:
        aug = {"flip": True, "translate": 4}
        loader = CifarLoader(str(folder), True, BATCH, aug, drop_last=False, gpu="cpu")
        if widen == "first":
            loader.images = loader.images.float()
        return Passes(lambda: ((x.float(), y) for x, y in loader)) if widen == "last" else loader

    return build


def torchvision(folder: Path, per_batch: bool) -> Opener:
    """With `per_batch`, the workers send bytes, and a whole batch is normalised at once."""
    from torch.utils.data import DataLoader
    from torchvision import transforms as t
    from torchvision.datasets import CIFAR10

    steps = [t.RandomCrop(32, padding=4), t.RandomHorizontalFlip()]
    steps += [t.PILToTensor()] if per_batch else [t.ToTensor(), t.Normalize(MEAN, STD)]
    normalize = t.Normalize(255 * MEAN, 255 * STD, inplace=True)

    def build() -> Iterable[Any]:
        train = CIFAR10(folder, transform=t.Compose(steps))
        options = {"persistent_workers": True, "multiprocessing_context": "fork"}
        loader = DataLoader(train, BATCH, True, num_workers=2, **options)
        if per_batch:
            return Passes(lambda: ((normalize(x.float()), y) for x, y in loader))
        return loader

    return build


Contender = Callable[[Path], Opener]

# The first is the headline. A name that starts with that of a peer is one of its configurations.
PEERS = ("FFCV", "airbench", "torchvision")
CONTENDERS: dict[str, Contender] = {
    "cifarkit": ours,
    "1 thread": partial(ours, threads=1),
    "torch tensors": partial(ours, device="cpu"),
    "NHWC": partial(ours, layout="NHWC"),
    "float16": partial(ours, dtype="float16"),
    "uint8": partial(ours, dtype="uint8", normalize=None),
    "uint8, NHWC": partial(ours, dtype="uint8", normalize=None, layout="NHWC"),
    "reflect, cutout 16": partial(ours, augment={"pad": "reflect", "cutout": 16}),
    **{f"batch {n:,}": partial(ours, batch_size=n) for n in (64, 128, 256, 1024, 2048)},
    "500,000 images": partial(ours, copies=10),
    "portable C": partial(ours, kernel="c-portable"),
    "NumPy fallback": partial(ours, kernel="numpy"),
    "only filling, 1 thread": partial(filling, threads=1, reuse=True),
    "only filling, 2 threads": partial(filling, threads=2, reuse=True),
    "only filling new memory, 1 thread": partial(filling, threads=1, reuse=False),
    "only filling new memory, 2 threads": partial(filling, threads=2, reuse=False),
    "FFCV, 1 worker": partial(ffcv, workers=1, by_table=True),
    "FFCV, 2 workers": partial(ffcv, workers=2, by_table=True),
    "FFCV, 2 workers, normalised by torch": partial(ffcv, workers=2, by_table=False),
    "airbench, float32": partial(airbench, widen="first"),
    "airbench, float16 widened": partial(airbench, widen="last"),
    "torchvision": partial(torchvision, per_batch=False),
    "torchvision, normalised by batch": partial(torchvision, per_batch=True),
}
