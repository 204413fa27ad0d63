"""Implements `cifarkit demo`, which takes the synthetic set from an archive to batches."""

import tarfile
import tempfile
from pathlib import Path
from time import perf_counter

from cifarkit import Augment, Dataset, Loader, load, write
from cifarkit._batches.kernels import cpu
from cifarkit._cli.show import check_png_path, save_png, shift_and_flip


def demo(output: Path | None) -> dict[str, object]:
    path = check_png_path(output, "cifarkit-demo.png")
    # Windows deletes no file that is mapped, so the datasets must be gone before the folder.
    with tempfile.TemporaryDirectory(prefix="cifarkit-", ignore_cleanup_errors=True) as folder:
        return _demo(Path(folder), path)


def _demo(folder: Path, path: Path) -> dict[str, object]:
    packed = folder / "synthetic.tar.gz"
    _pack(packed)
    start = perf_counter()
    load("synthetic", source=packed, cache=folder)
    loaded = perf_counter()
    train, test = load("synthetic", cache=folder)
    opened = perf_counter()
    rate = _images_per_second(train)
    png = shift_and_flip(train, 0)._draw_classes(f"{train.origin}, shifted and flipped")
    return {
        "data": f"synthetic, not CIFAR: {len(train):,} + {len(test):,} drawn shapes",
        "packed": f"a temporary {packed.stat().st_size / 1e6:.0f} MB archive in CIFAR's format",
        "first_load": f"{loaded - start:.2f} s to decode it, check its hashes and cache it",
        "next_load": f"{(opened - loaded) * 1000:.1f} ms to map the cache",
        "batches": "512 float32 images: shuffled, shifted, flipped and normalised",
        "kernel": cpu.IN_USE,
        "images_per_second": int(round(rate, -3)),
        "picture": save_png(png, path),
        "next": "cifarkit download cifar10",
    }


def _pack(path: Path) -> None:
    write(load("synthetic", cache=False), path.with_name("synthetic"), "binary")
    with tarfile.open(path, "w:gz", compresslevel=1) as tar:
        tar.add(path.with_name("synthetic"), "synthetic")


def _images_per_second(train: Dataset) -> float:
    augment = Augment(shift=4, flip=True)
    loader = Loader(train, 512, shuffle=True, seed=0, augment=augment, normalize="standard")
    start, images = perf_counter(), 0
    while (elapsed := perf_counter() - start) < 0.5:
        images += sum(len(labels) for _, labels in loader)
    return images / elapsed
