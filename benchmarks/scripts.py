"""Times what users' unchanged scripts do for an image, with and without cifarkit.

Each figure is processor time in a stock DataLoader, with batches of 128 and no workers. The sides
take turns in one process. Another table has the cases in which native code could lose. See
docs/benchmarks.md.
"""

import argparse
import multiprocessing
import os
import random
import statistics
import tempfile
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from time import process_time
from typing import Any

os.environ.update(ALBUMENTATIONS_OFFLINE="1", NO_ALBUMENTATIONS_UPDATE="1")  # It reports home.

import numpy as np
import torch
from contenders import MEAN, STD
from PIL import Image, ImageEnhance, ImageOps
from pipeline_contenders import compose
from torch.utils.data import DataLoader, RandomSampler
from torchvision import transforms as v1
from torchvision.datasets import CIFAR10
from torchvision.transforms import v2
from user_code import Cutout, OwnItems, TwoViews

import cifarkit

try:
    import albumentations as a
    import cv2
except ImportError:  # Its column then stays empty.
    a = cv2 = None

BATCH = 128
HARD_CASE_IMAGES = 2000


class OwnPolicy:
    """Applies two of these operations, as the RandAugment of public repositories does."""

    OPERATIONS = (
        lambda image, x: ImageOps.autocontrast(image),
        lambda image, x: ImageOps.equalize(image),
        lambda image, x: ImageOps.posterize(image, 4 + int(4 * x)),
        lambda image, x: ImageOps.solarize(image, 256 * x),
        lambda image, x: image.rotate(30 * x),
        lambda image, x: ImageEnhance.Color(image).enhance(0.1 + 1.8 * x),
        lambda image, x: ImageEnhance.Contrast(image).enhance(0.1 + 1.8 * x),
        lambda image, x: ImageEnhance.Brightness(image).enhance(0.1 + 1.8 * x),
        lambda image, x: ImageEnhance.Sharpness(image).enhance(0.1 + 1.8 * x),
        lambda image, x: image.transform(image.size, Image.AFFINE, (1, 0.3 * x, 0, 0, 1, 0)),
        lambda image, x: image.transform(image.size, Image.AFFINE, (1, 0, 0, 0.3 * x, 1, 0)),
        lambda image, x: image.transform(image.size, Image.AFFINE, (1, 0, 9 * x, 0, 1, 0)),
        lambda image, x: image.transform(image.size, Image.AFFINE, (1, 0, 0, 0, 1, 9 * x)),
        lambda image, x: image,
    )

    def __call__(self, image: Image.Image) -> Image.Image:
        for operation in random.choices(self.OPERATIONS, k=2):
            image = operation(image, random.random())
        return image


class Arrays(CIFAR10):
    """Gives AlbumentationsX what it takes."""

    def __getitem__(self, index: int) -> tuple[Any, int]:
        return self.transform(np.ascontiguousarray(self.data[index])), self.targets[index]


def albumentations(*transforms: Any) -> Callable[[Any], Any]:
    pipeline = a.Compose([*transforms, a.Normalize(MEAN, STD), a.ToTensorV2()], telemetry=False)
    return lambda image: pipeline(image=image)["image"]


def peer_pipelines() -> dict[str, Callable[[Any], Any]]:
    shifted = [a.Pad(padding=4), a.RandomCrop(32, 32), a.HorizontalFlip()]
    view = albumentations(
        a.RandomResizedCrop(size=(32, 32), scale=(0.2, 1)),
        a.HorizontalFlip(),
        a.ColorJitter((0.6, 1.4), (0.6, 1.4), (0.6, 1.4), (-0.1, 0.1), p=0.8),
        a.ToGray(p=0.2),
    )
    enlarged = albumentations(a.Resize(224, 224, cv2.INTER_CUBIC), a.HorizontalFlip())
    return {
        "plain": albumentations(*shifted),
        "simclr": TwoViews(view),
        "floats": albumentations(),
        "224": enlarged,
    }


def scripts() -> dict[str, tuple[type, Any, Any]]:
    """Returns for each script its dataset, its transform, and a near equivalent of the peer's."""
    cropped = [v1.RandomCrop(32, padding=4), v1.RandomHorizontalFlip()]
    floats = [v1.ToTensor(), v1.Normalize(MEAN.tolist(), STD.tolist())]
    in_v2 = v2.Compose(
        [
            *(v2.RandomCrop(32, padding=4), v2.RandomHorizontalFlip(), v2.TrivialAugmentWide()),
            *(v2.ToImage(), v2.ToDtype(torch.float32, scale=True)),
            *(v2.Normalize(MEAN.tolist(), STD.tolist()), v2.RandomErasing()),
        ]
    )
    auto = v1.Compose([*cropped, v1.AutoAugment(v1.AutoAugmentPolicy.CIFAR10), *floats])
    peer = peer_pipelines() if a else {}
    plain = compose("plain", v1)
    return {
        "crop, flip, normalise": (CIFAR10, plain, peer.get("plain")),
        "with TrivialAugmentWide and erasing, v1": (CIFAR10, compose("trivial", v1), None),
        "with TrivialAugmentWide and erasing, v2": (CIFAR10, in_v2, None),
        "SimCLR, by a two-view class": (
            CIFAR10,
            TwoViews(compose("simclr", v1)),
            peer.get("simclr"),
        ),
        "RandAugment": (CIFAR10, compose("rand", v1), None),
        "AutoAugment": (CIFAR10, auto, None),
        "only ToTensor and Normalize": (CIFAR10, v1.Compose(floats), peer.get("floats")),
        "bicubic to 224": (CIFAR10, compose("224", v1), peer.get("224")),
        "a subclass that makes the PIL image": (OwnItems, plain, None),
        "a Cutout class at the end": (CIFAR10, v1.Compose([*cropped, *floats, Cutout()]), None),
        "a policy of its own": (CIFAR10, v1.Compose([*cropped, OwnPolicy(), *floats]), None),
        "nothing that is native": (OwnItems, v1.Compose([OwnPolicy(), np.array]), None),
    }


def microseconds(dataset: CIFAR10, transform: Any) -> float:
    """Returns the cost of an image, over whole batches and at least a quarter of a second."""
    dataset.transform = transform
    batches = iter(DataLoader(dataset, BATCH, sampler=RandomSampler(dataset, True, 2**30)))
    next(batches), next(batches)
    began, rows = process_time(), 0
    while process_time() - began < 0.25:
        rows += len(next(batches)[1])
    return (process_time() - began) / rows * 1e6


def hard_cases() -> dict[str, tuple[tuple[int, int], Callable[[int], Any]]]:
    """Returns each case's image size, and a function from an image's number to its pipeline."""
    some = [
        *(v1.RandomInvert(1), v1.RandomEqualize(1), v1.RandomSolarize(128, 1), v1.ColorJitter(0.5)),
        *(v1.RandomPosterize(4, 1), v1.RandomAutocontrast(1), v1.RandomRotation(30)),
        *(v1.RandomAdjustSharpness(2, 1), v1.RandomHorizontalFlip(1), v1.RandomVerticalFlip(1)),
    ]

    def fixed(*transforms: Any) -> Callable[[int], Any]:
        pipeline = v1.Compose(transforms)
        return lambda number: pipeline

    def usual(mean: float) -> v1.Compose:
        crop, flip = v1.RandomCrop(32, 4), v1.RandomHorizontalFlip()
        return v1.Compose([crop, flip, v1.ToTensor(), v1.Normalize(mean, 0.25)])

    def sampled(choices: list[Any]) -> Callable[[int], Any]:
        return lambda number: v1.Compose([*random.sample(choices, 3), v1.ToTensor()])

    equal, different = [usual(0.5) for _ in range(200)], [usual(k / 200) for k in range(100)]
    small, flip = (32, 32), v1.RandomHorizontalFlip()
    return {
        "3 of 10 transforms, sampled for each image": (small, sampled(some)),
        "3 transforms, shuffled for each image": (small, sampled(some[:3])),
        "a Compose that is built for each image": (small, lambda number: usual(0.5)),
        "200 clients with equal pipelines": (small, lambda number: equal[number // 10]),
        "100 clients with their own means": (small, lambda number: different[number // 20]),
        "a lone flip at 32": (small, fixed(flip)),
        "a lone flip at 224": ((224, 224), fixed(flip)),
        "RandomCrop(64) of 500 x 375": ((375, 500), fixed(v1.RandomCrop(64))),
        "a nearest Resize to 224": (small, fixed(v1.Resize(224, v1.InterpolationMode.NEAREST))),
        "greyscale": (small, fixed(v1.Grayscale(), v1.ToTensor(), v1.Normalize(0.5, 0.5))),
    }


def time_hard_case(name: str) -> tuple[float, float]:
    """Returns the microseconds for an image, plainly and with cifarkit, preparing included."""
    torch.set_num_threads(1)
    size, pipeline_for = hard_cases()[name]
    image = Image.fromarray(np.random.default_rng(0).integers(0, 256, (*size, 3), np.uint8))
    pipeline_for(0)(image)  # This warms torch up.

    def microseconds() -> float:
        random.seed(0), torch.manual_seed(0)
        began = process_time()
        for number in range(HARD_CASE_IMAGES):
            pipeline_for(number)(image)
        return (process_time() - began) / HARD_CASE_IMAGES * 1e6

    # It installs once, as a script does: each new install discards what has been prepared.
    before = microseconds()
    cifarkit.compat.install()
    ours = microseconds()
    cifarkit.compat.uninstall()
    return (before + microseconds()) / 2, ours


def print_hard_cases() -> None:
    print(f"| {HARD_CASE_IMAGES:,} images of | torchvision | cifarkit | share of the time |")
    print("|---|---|---|---|")
    with multiprocessing.Pool(1, maxtasksperchild=1) as pool:  # Each case starts with no cache.
        for name in hard_cases():
            plain, ours = pool.apply(time_hard_case, [name])
            print(f"| {name} | {plain:.1f} | {ours:.1f} | {ours / plain:.2f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of real files")
    parser.add_argument("--repeats", type=int, default=9)
    parser.add_argument("--only-hard-cases", action="store_true")
    args = parser.parse_args()
    print_hard_cases()
    if args.only_hard_cases:
        return
    torch.set_num_threads(1)
    if cv2:
        cv2.setNumThreads(1)
    datasets = {kind: kind(args.data) for kind in (CIFAR10, OwnItems, Arrays)}

    packages = ("cifarkit", "torch", "torchvision", "pillow", *(["albumentationsx"] if a else []))
    print("\n" + ", ".join(f"{name} {version(name)}" for name in packages), end="\n\n")
    print("| the script | torchvision | cifarkit | times torchvision | times AlbumentationsX |")
    print("|---|---|---|---|---|")
    for name, (kind, transform, peer) in scripts().items():
        rounds = []
        for _ in range(args.repeats):
            plain = microseconds(datasets[kind], transform)
            cifarkit.compat.install()
            ours = microseconds(datasets[kind], transform)
            cifarkit.compat.uninstall()
            other = microseconds(datasets[Arrays], peer) if peer else 0
            rounds.append((plain, ours, plain / ours, other / ours))
        cells = [
            f"{float(f'{x:.3g}'):,g}" if x else ""
            for x in map(statistics.median, zip(*rounds, strict=True))
        ]
        print("|", " | ".join([name, *cells]), "|", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as nothing:
        os.environ["CIFARKIT_SOURCES"] = nothing
        main()
