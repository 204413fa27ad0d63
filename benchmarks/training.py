"""Times a whole training run of a torchvision script, with and without `cifarkit run`.

The script trains the network of examples/train_torch.py, and then evaluates it. It is this same
file, which runs itself with --train. See docs/benchmarks.md.
"""

import argparse
import hashlib
import runpy
import subprocess
import sys
from pathlib import Path
from time import perf_counter

import torch
from torch.utils.data import DataLoader
from torchvision import transforms as T
from torchvision.datasets import CIFAR10


def train(data: str, epochs: int) -> None:
    """Prints the test accuracy, and a hash of the weights, which every loss has gone into."""
    example = runpy.run_path(str(Path(__file__).parent.parent / "examples/train_torch.py"))
    torch.manual_seed(0)
    floats = [T.ToTensor(), T.Normalize((0.4914, 0.4822, 0.4465), (0.2470, 0.2435, 0.2616))]
    cropped = [T.RandomCrop(32, padding=4), T.RandomHorizontalFlip()]
    augment = T.Compose([*cropped, T.TrivialAugmentWide(), *floats, T.RandomErasing()])
    training = DataLoader(CIFAR10(data, True, augment), 128, shuffle=True, num_workers=2)
    testing = DataLoader(CIFAR10(data, False, T.Compose(floats)), 128, num_workers=2)
    model = example["network"](10)
    example["fit"](model, training, epochs)
    weights = b"".join(each.detach().numpy().tobytes() for each in model.parameters())
    print(f"{example['accuracy'](model, testing):.1%} | {hashlib.sha256(weights).hexdigest()[:8]}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="the folder of real files")
    parser.add_argument("--epochs", type=int, default=1)
    parser.add_argument("--train", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.train:
        train(args.data, args.epochs)
        return
    print("| run | wall time | test accuracy | hash of the weights |\n|---|---|---|---|")
    for name, prefix in [("plain", []), ("`cifarkit run`", ["-m", "cifarkit", "run"])]:
        began = perf_counter()
        command = [
            sys.executable,
            *prefix,
            __file__,
            args.data,
            f"--epochs={args.epochs}",
            "--train",
        ]
        result = subprocess.check_output(command, text=True).splitlines()[-1]
        print(f"| {name} | {perf_counter() - began:.0f} s | {result} |", flush=True)


if __name__ == "__main__":
    main()
