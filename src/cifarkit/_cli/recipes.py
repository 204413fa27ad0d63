"""Defines the pipelines that `cifarkit show --recipe` draws. docs/transforms.md lists several."""

from collections.abc import Callable

import numpy as np

from cifarkit import Dataset, Loader
from cifarkit import transforms as T
from cifarkit._core.arrays import Uint8Array


def _after_crop_and_flip(*transforms: object) -> list[object]:
    return [T.RandomCrop(32, padding=4), T.RandomHorizontalFlip(), *transforms]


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
    "trivialaugment": lambda: _after_crop_and_flip(T.TrivialAugmentWide(), T.RandomErasing()),
    "randaugment": lambda: _after_crop_and_flip(T.RandAugment()),
    "autoaugment": lambda: _after_crop_and_flip(T.AutoAugment("cifar10")),
    "augmix": lambda: _after_crop_and_flip(T.AugMix()),
    "cutout": lambda: _after_crop_and_flip(T.Cutout(16)),
    "mixup": lambda: _after_crop_and_flip(T.MixUp()),
    "cutmix": lambda: _after_crop_and_flip(T.CutMix()),
    "deit": _deit,
    "simclr": _simclr,
    "fixmatch": _fixmatch,
}


def draw_examples(
    dataset: Dataset, augment: object, seed: int, draws: int = 6
) -> list[list[Uint8Array]]:
    """Returns, for each image, the original and at least `draws` augmented versions, as uint8."""
    loader = Loader(dataset, len(dataset), seed=seed, augment=augment, normalize="standard")
    statistics = loader._conversion.normalize
    columns = [dataset.images]
    while len(columns) <= draws:
        ((images, _),) = loader
        for view in images if isinstance(images, tuple) else [images]:
            columns.append(statistics._undone(view).clip(0, 255).astype(np.uint8))
    return [list(versions) for versions in zip(*columns, strict=True)]
