"""Classes that public training scripts define for themselves."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from PIL import Image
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
