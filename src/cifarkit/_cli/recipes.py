"""The common pipelines that `cifarkit show --recipe` draws. docs/transforms.md explains most."""

from collections.abc import Callable

import numpy as np

from cifarkit import Dataset, Loader
from cifarkit import transforms as T
from cifarkit._core.rows import Uint8Array

_DRAWS = 6  # The changed images beside each original.


def _cropped(*steps: object) -> list[object]:
    return [T.RandomCrop(32, padding=4), T.RandomHorizontalFlip(), *steps]


def _simclr() -> object:
    jitter = T.RandomApply([T.ColorJitter(0.4, 0.4, 0.4, 0.1)], p=0.8)
    crop = T.RandomResizedCrop(32, scale=(0.2, 1.0))
    view = [crop, T.RandomHorizontalFlip(), jitter, T.RandomGrayscale(p=0.2)]
    return T.Views(view, view)


def _fixmatch() -> object:
    weak = [T.RandomHorizontalFlip(), T.RandomCrop(32, padding=4, padding_mode="reflect")]
    return T.Views(weak, [*weak, T.Policy.fixmatch(), T.Cutout(16, fill=127, place="fixmatch")])


def _deit() -> object:
    return [
        T.RandomResizedCrop(224, interpolation="bicubic"),
        T.RandomHorizontalFlip(),
        T.Policy.timm("rand-m9-mstd0.5-inc1", interpolation="bicubic", fill=(124, 116, 104)),
        T.RandomErasing(p=0.25, scale=(0.02, 1 / 3), ratio=(0.3, 1 / 0.3), value="random"),
        T.RandomChoice([T.MixUp(alpha=0.8), T.CutMix(alpha=1.0)]),
    ]


RECIPES: dict[str, Callable[[], object]] = {
    "trivialaugment": lambda: _cropped(T.TrivialAugmentWide(), T.RandomErasing()),
    "randaugment": lambda: _cropped(T.RandAugment()),
    "autoaugment": lambda: _cropped(T.AutoAugment("cifar10")),
    "augmix": lambda: _cropped(T.AugMix()),
    "cutout": lambda: _cropped(T.Cutout(16)),
    "mixup": lambda: _cropped(T.MixUp()),
    "cutmix": lambda: _cropped(T.CutMix()),
    "deit": _deit,
    "simclr": _simclr,
    "fixmatch": _fixmatch,
}


def strips(
    dataset: Dataset, augment: object, seed: int, draws: int = _DRAWS
) -> list[list[Uint8Array]]:
    """Returns each image, followed by what a loader makes of it in a few epochs, view by view."""
    loader = Loader(dataset, len(dataset), seed=seed, augment=augment, normalize="standard")
    numbers = loader._conversion.normalize
    columns = [dataset.images]
    while len(columns) <= draws:
        ((images, _),) = loader
        for view in images if isinstance(images, tuple) else [images]:
            columns.append(numbers._undone(view).clip(0, 255).astype(np.uint8))
    return [list(strip) for strip in zip(*columns, strict=True)]
