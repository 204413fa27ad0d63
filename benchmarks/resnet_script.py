"""Trains ResNet-18 on generated images, as a torchvision script that knows nothing of cifarkit.

gpu.py runs it with and without `cifarkit run`. It prints one line of JSON: each epoch's seconds,
the seconds that each epoch spent waiting for the DataLoader, and the last loss.
"""

import argparse
import json
from time import perf_counter
from typing import Any

import numpy as np
import torch
from torch.utils.data import DataLoader
from torchvision import transforms as T
from torchvision.datasets import CIFAR10, VisionDataset
from torchvision.models import resnet18


class GeneratedCIFAR10(CIFAR10):
    """CIFAR10 with random pixels in place of its files. Items come from CIFAR10.__getitem__."""

    def __init__(self, count: int, transform: Any) -> None:
        VisionDataset.__init__(self, transform=transform)
        rng = np.random.default_rng(0)
        self.data = rng.integers(0, 256, (count, 3, 32, 32), np.uint8).transpose(0, 2, 3, 1)
        self.targets = rng.integers(0, 10, count).tolist()


def cifar_resnet18(device: torch.device) -> torch.nn.Module:
    """Returns ResNet-18 with the usual first layer for 32 x 32 images."""
    model = resnet18(num_classes=10)
    model.conv1, model.maxpool = torch.nn.Conv2d(3, 64, 3, 1, 1, bias=False), torch.nn.Identity()
    return model.to(device, memory_format=torch.channels_last)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pipeline", choices=["shift", "trivial"], default="shift")
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--rows", type=int, default=50_000)
    parser.add_argument("--device", type=torch.device, default="cuda")
    args = parser.parse_args()

    torch.manual_seed(0)
    torch.backends.cudnn.deterministic = True  # So that equal batches give equal losses.
    cropped = [T.RandomCrop(32, padding=4), T.RandomHorizontalFlip()]
    floats = [T.ToTensor(), T.Normalize((0.4914, 0.4822, 0.4465), (0.2470, 0.2435, 0.2616))]
    pipelines = {
        "shift": [*cropped, *floats],
        "trivial": [*cropped, T.TrivialAugmentWide(), *floats, T.RandomErasing()],
    }
    dataset = GeneratedCIFAR10(args.rows, T.Compose(pipelines[args.pipeline]))
    loader = DataLoader(dataset, 128, shuffle=True, num_workers=args.workers, pin_memory=True)
    model = cifar_resnet18(args.device)
    optimizer = torch.optim.SGD(model.parameters(), 0.01, momentum=0.9)

    def step(images: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        images, labels = (each.to(args.device, non_blocking=True) for each in (images, labels))
        optimizer.zero_grad()
        with torch.autocast(args.device.type, torch.bfloat16):
            loss = torch.nn.functional.cross_entropy(model(images), labels)
        loss.backward()
        optimizer.step()
        return loss

    for size in (128, args.rows % 128 or 128):  # Loads cuDNN's kernels before the clock starts.
        step(torch.randn(size, 3, 32, 32), torch.randint(10, (size,))).item()
    seconds, waits = [], []
    for _ in range(args.epochs):
        began = asked = perf_counter()
        waited = 0.0
        for batch in loader:
            waited += perf_counter() - asked
            loss = step(*batch)
            asked = perf_counter()
        last_loss = loss.item()  # This waits for the GPU.
        seconds.append(perf_counter() - began)
        waits.append(waited)
    print(json.dumps({"seconds": seconds, "waits": waits, "loss": last_loss}))


if __name__ == "__main__":
    main()
