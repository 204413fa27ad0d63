"""Prints how often a worker prepares a segment in each epoch, and compares it with torchvision."""

import sys

import numpy as np
import torch
from PIL import Image
from torch.utils.data import DataLoader
from torchvision.transforms import v2

from cifarkit._speedup.pipelines import payoff, splitting

payoff.IS_IGNORED = True
preparations, prepare = [], splitting.prepare
splitting.prepare = lambda *arguments: preparations.append(1) or prepare(*arguments)


class Images:
    def __init__(self):
        self.transform = v2.Compose(
            [v2.RandomResizedCrop((20, 24)), v2.RandAugment(), v2.PILToTensor()]
        )

    def __len__(self):
        return 8

    def __getitem__(self, index):
        pixels = np.random.default_rng(index).integers(0, 256, (30, 32, 3), np.uint8)
        expected = image = Image.fromarray(pixels)
        with torch.random.fork_rng([]):
            for transform in self.transform.transforms:
                expected = transform(expected)
        assert self.transform(image).equal(expected)
        return len(preparations)


def patch(worker):
    v2.RandAugment._AUGMENTATION_SPACE["Brightness"] = lambda *sizes: torch.ones(31), False


def epoch(name, **options):
    loader = DataLoader(dataset, 4, num_workers=1, multiprocessing_context=sys.argv[1], **options)
    print(f"{name}: {min(1, list(loader)[-1].max().item())}")


if __name__ == "__main__":
    dataset = Images()
    payoff.IS_IGNORED = False
    dataset[0]  # A forked worker inherits a pipeline that is still being timed.
    payoff.IS_IGNORED = True
    epoch("first")
    epoch("again")
    dataset.transform.transforms[0].scale = (0.5, 0.6)
    epoch("edited")
    epoch("patched", worker_init_fn=patch)
