"""Trains the model of examples/train_torch.py with one Compose, through each library in turn."""

import argparse
import runpy
from pathlib import Path
from time import perf_counter
from typing import Any

import torch
from contenders import MEAN, STD
from pipeline_contenders import compose
from torch.utils.data import DataLoader
from torchvision import transforms as t
from torchvision.datasets import CIFAR10

import cifarkit

BATCH, EPOCHS = 128, 4
PLAIN = t.Compose([t.ToTensor(), t.Normalize(MEAN, STD)])
AUGMENT = compose("trivial", t)  # Both loaders get this very object.


def from_cifarkit(data: Path, seed: int) -> tuple[Any, Any]:
    train, test = cifarkit.load("cifar10", source=data / "cifar-10-batches-py", cache=False)
    options = {"channels_last": True, "seed": seed}
    return (
        cifarkit.torch.Loader(train, BATCH, shuffle=True, augment=AUGMENT, **options),
        cifarkit.torch.Loader(test, BATCH, augment=PLAIN, **options),
    )


def from_torchvision(data: Path, seed: int) -> tuple[Any, Any]:
    train, test = CIFAR10(data, True, AUGMENT), CIFAR10(data, False, PLAIN)
    options = {"num_workers": 2, "persistent_workers": True}
    return DataLoader(train, BATCH, True, **options), DataLoader(test, BATCH, **options)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of real files")
    parser.add_argument("--seeds", type=int, default=1)
    args = parser.parse_args()
    example = runpy.run_path(str(Path(__file__).parent.parent / "examples/train_torch.py"))

    print("| fed by | seed | test accuracy | wall time |\n|---|---|---|---|")
    for seed in range(args.seeds):
        for name, loaders in [("cifarkit", from_cifarkit), ("torchvision", from_torchvision)]:
            began = perf_counter()
            training, testing = loaders(args.data, seed)
            torch.manual_seed(seed)
            model = example["network"](10)
            example["fit"](model, training, EPOCHS)
            accuracy = example["accuracy"](model, testing)
            print(f"| {name} | {seed} | {accuracy:.1%} | {perf_counter() - began:.0f} s |")


if __name__ == "__main__":
    main()
