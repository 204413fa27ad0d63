"""Classes that public training scripts define for themselves."""

import os
import random
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from PIL import Image, ImageEnhance, ImageOps
from torchvision.datasets import CIFAR10


class TwoViews:
    def __init__(self, view: Callable[[Any], Any]) -> None:
        self.view = view

    def __call__(self, image: Any) -> list[Any]:
        return [self.view(image), self.view(image)]


class Cutout:
    def __call__(self, image: torch.Tensor) -> torch.Tensor:
        mask, (y, x) = np.ones((32, 32), np.float32), (np.random.randint(32) for _ in "yx")
        mask[max(y - 8, 0) : y + 8, max(x - 8, 0) : x + 8] = 0
        return image * torch.from_numpy(mask).expand_as(image)


class OwnItems(CIFAR10):
    def __getitem__(self, index: int) -> tuple[Any, int]:
        return self.transform(Image.fromarray(self.data[index])), self.targets[index]


class OwnPolicy:
    """Applies two of twelve operations with Pillow, each at a random strength."""

    def __call__(self, image: Image.Image) -> Image.Image:
        for operation in random.choices(_OPERATIONS, k=2):
            image = operation(image, random.uniform(-1, 1))
        return image


def _affine(image: Image.Image, *matrix: float) -> Image.Image:
    return image.transform(image.size, Image.Transform.AFFINE, matrix, fillcolor=(128, 128, 128))


_OPERATIONS: list[Callable[[Image.Image, float], Image.Image]] = [
    lambda image, _: ImageOps.autocontrast(image),
    lambda image, _: ImageOps.equalize(image),
    lambda image, strength: ImageOps.posterize(image, 8 - int(4 * abs(strength))),
    lambda image, strength: ImageOps.solarize(image, 256 - int(256 * abs(strength))),
    lambda image, strength: ImageEnhance.Brightness(image).enhance(1 + 0.9 * strength),
    lambda image, strength: ImageEnhance.Color(image).enhance(1 + 0.9 * strength),
    lambda image, strength: ImageEnhance.Contrast(image).enhance(1 + 0.9 * strength),
    lambda image, strength: ImageEnhance.Sharpness(image).enhance(1 + 0.9 * strength),
    lambda image, strength: image.rotate(30 * strength),
    lambda image, strength: _affine(image, 1, 0.3 * strength, 0, 0, 1, 0),
    lambda image, strength: _affine(image, 1, 0, 0, 0.3 * strength, 1, 0),
    lambda image, strength: _affine(image, 1, 0, 10 * strength, 0, 1, 0),
]


def deit_transform(size: int) -> Any:
    """Returns timm's pipeline, with the settings that DeiT trains with."""
    from timm.data import create_transform

    policy = {"auto_augment": "rand-m9-mstd0.5-inc1", "interpolation": "bicubic"}
    return create_transform(size, is_training=True, re_prob=0.25, re_mode="pixel", **policy)


def lightly_transform() -> Any:
    """Returns lightly's two views for SimCLR, with the settings of its CIFAR example."""
    os.environ["LIGHTLY_DID_VERSION_CHECK"] = "True"  # Otherwise the import contacts its server.
    from lightly.transforms import SimCLRTransform

    return SimCLRTransform(input_size=32, gaussian_blur=0.0)
