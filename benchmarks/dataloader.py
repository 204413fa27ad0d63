"""Measures whole epochs of a stock DataLoader with batches of 128, with and without cifarkit.

Each side runs in a new process. CPU time and memory include the workers. The memory is the sum of
proportional set sizes in mid-epoch, so this needs Linux. See docs/benchmarks.md.
"""

import argparse
import json
import resource
import statistics
import subprocess
import sys
import time
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import torch
from contenders import MEAN, STD
from pipeline_contenders import compose
from torch.utils.data import DataLoader
from torchvision import transforms as v1
from torchvision.datasets import CIFAR10, SVHN, VisionDataset
from torchvision.transforms import v2
from user_code import Cutout, OwnItems, OwnPolicy, TwoViews, deit_transform, lightly_transform

import cifarkit

BATCH, STEP_SECONDS, LATER_EPOCHS = 128, 0.005, 3


class SvhnStandIn(SVHN):
    """torchvision's SVHN class, with CIFAR-10's pixels in place of its files."""

    def __init__(self, root: str, transform: Any) -> None:
        VisionDataset.__init__(self, root, transform=transform)
        cifar = CIFAR10(root)
        self.data, self.labels = cifar.data.transpose(0, 3, 1, 2), cifar.targets


class Script(NamedTuple):
    title: str
    transform: Any  # A `partial` makes the transform, so that only its row imports its library.
    workers: int = 2
    start_method: str | None = "fork"
    dataset: type = CIFAR10


def scripts() -> dict[str, Script]:
    numbers, crop = (MEAN.tolist(), STD.tolist()), compose("plain", v1)
    in_v2 = v2.Compose(
        [
            *(v2.RandomCrop(32, padding=4), v2.RandomHorizontalFlip(), v2.TrivialAugmentWide()),
            *(v2.ToImage(), v2.ToDtype(torch.float32, scale=True)),
            *(v2.Normalize(*numbers), v2.RandomErasing()),
        ]
    )
    floats = v1.Compose([v1.ToTensor(), v1.Normalize(*numbers)])
    with_policy = [*crop.transforms[:2], OwnPolicy(), *floats.transforms]
    return {
        "alone": Script("crop, flip, normalise", crop, 0, None),
        "fork": Script("the same", crop),
        "spawn": Script("the same", crop, start_method="spawn"),
        "floats": Script("only ToTensor and Normalize", floats),
        "trivial": Script("with TrivialAugmentWide and erasing, v1", compose("trivial", v1)),
        "trivial2": Script("with TrivialAugmentWide and erasing, v2", in_v2),
        "224": Script("bicubic to 224", compose("224", v1)),
        "simclr": Script("SimCLR, by its own two-view class", TwoViews(compose("simclr", v1))),
        "subclass": Script("a subclass with its own __getitem__", crop, dataset=OwnItems),
        "cutout": Script("its own Cutout class", v1.Compose([*crop.transforms, Cutout()])),
        "svhn": Script("crop, flip, normalise, in torchvision's SVHN", crop, dataset=SvhnStandIn),
        "policy": Script("its own policy, on PIL images", v1.Compose(with_policy)),
        "timm224": Script("timm's DeiT pipeline, at 224", partial(deit_transform, 224)),
        "timm32": Script("timm's DeiT pipeline, at 32", partial(deit_transform, 32)),
        "lightly": Script("lightly's SimCLR", partial(lightly_transform)),
    }


def cpu_seconds() -> float:
    """Counts this process, and the children that have ended."""
    everyone = resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN
    return sum(sum(resource.getrusage(who)[:2]) for who in everyone)


def megabytes(process: str = "self") -> float:
    folder = Path("/proc", process)
    own = int((folder / "smaps_rollup").read_text().partition("\nPss:")[2].split()[0]) / 1024
    children = (
        each for path in folder.glob("task/*/children") for each in path.read_text().split()
    )
    return own + sum(map(megabytes, children))


def time_epoch(loader: Any, *, weighs: bool = False) -> tuple[float, float]:
    """Returns the microseconds of CPU time for an image, and if asked for, the memory."""
    began, images, memory = cpu_seconds(), 0, 0.0
    for step, (_, labels) in enumerate(loader):
        images += len(labels)
        if weighs and step == len(loader) // 2:
            before = cpu_seconds()
            memory = megabytes()
            began += cpu_seconds() - before
    return (cpu_seconds() - began) / images * 1e6, memory


def waiting_share(loader: Any) -> float:
    """Returns the share of an epoch's wall time that is spent outside its steps."""
    began, in_steps = time.perf_counter(), 0.0
    for _ in loader:
        step_began = time.perf_counter()
        time.sleep(STEP_SECONDS)
        in_steps += time.perf_counter() - step_began
    return 1 - in_steps / (time.perf_counter() - began)


def measure(args: argparse.Namespace) -> dict[str, float]:
    """Measures one side of one script, in this process."""
    torch.set_num_threads(1)
    if args.side == "cifarkit":
        cifarkit.compat.install()
    script, new_loader = scripts()[args.rows[0]], DataLoader
    transform = script.transform() if type(script.transform) is partial else script.transform
    dataset = script.dataset(args.data, transform=transform)
    if args.images < len(dataset):
        dataset.data = dataset.data[: args.images].copy("K")
    if args.side == "spdl":
        from spdl.dataloader import get_pytorch_dataloader as new_loader
    workers = {"num_workers": script.workers, "multiprocessing_context": script.start_method}
    loader = new_loader(dataset, BATCH, True, **workers)
    first, memory = time_epoch(loader, weighs=True)
    later = [time_epoch(loader)[0] for _ in range(LATER_EPOCHS * (args.side == "cifarkit"))]
    waits = args.side == "cifarkit" or (args.side == "plain" and not args.quick)
    figures = {"first": first, "later": statistics.median(later or [first]), "memory": memory}
    return figures | ({"waiting": waiting_share(loader)} if waits else {})


def in_new_process(args: argparse.Namespace, row: str, side: str) -> dict[str, float]:
    options = "--side", side, "--rows", row, "--images", str(args.images), *["--quick"] * args.quick
    output = subprocess.check_output([sys.executable, __file__, args.data, *options], text=True)
    return json.loads(output.splitlines()[-1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="the folder of real files")
    parser.add_argument("--rows", nargs="+", choices=scripts(), default=list(scripts()))
    parser.add_argument("--images", type=int, default=50_000, help="the length of an epoch")
    parser.add_argument("--quick", action="store_true", help="leave out a plain run's waiting")
    parser.add_argument("--spdl", action="store_true", help="add SPDL's drop-in DataLoader")
    parser.add_argument("--side", choices=("plain", "cifarkit", "spdl"), help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.side:
        print(json.dumps(measure(args)))
        return
    packages = "cifarkit", "torch", "torchvision", "pillow", *["spdl"] * args.spdl
    print(*(f"{name} {version(name)}" for name in packages), f"{args.images:,} images", sep=", ")
    titles = ["the script", "workers", "µs an image", "times less CPU time", "in the first epoch"]
    titles += ["waiting", "MB", *["SPDL's µs"] * args.spdl]
    print("Each pair has the plain run first.\n\n|", " | ".join(titles), "|")
    print("|---" * len(titles) + "|")
    for row in args.rows:
        script = scripts()[row]
        plain, ours = (in_new_process(args, row, side) for side in ("plain", "cifarkit"))
        cells = [
            script.title,
            f"{script.workers}, {script.start_method}" if script.workers else "none",
            f"{plain['first']:,.0f} and {ours['later']:.1f}",
            *(f"{plain['first'] / ours[epoch]:.1f}" for epoch in ("later", "first")),
            " and ".join(f"{side['waiting']:.1%}" for side in (plain, ours) if "waiting" in side),
            f"{plain['memory']:,.0f} and {ours['memory']:,.0f}",
        ]
        if args.spdl and script.workers:
            cells.append(f"{in_new_process(args, row, 'spdl')['first']:,.0f}")
        print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
