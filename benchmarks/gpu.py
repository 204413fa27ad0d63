"""Times epochs on a GPU: a Loader beside airbench and kornia, and a script under `cifarkit run`.

It needs no real data: the images are the synthetic set's, repeated. The contenders of a table take
turns, so that a slow minute of the machine falls on all of them. See docs/benchmarks.md.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from importlib.metadata import version
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np
import torch
from contenders import MEAN, STD, Passes
from pipeline_contenders import PIPELINES, compose
from resnet_script import cifar_resnet18

import cifarkit
from cifarkit import transforms as T

NAMES = {"shift": "shift 4, flip"} | {name: PIPELINES[name] for name in ("trivial", "simclr")}
# Each is a pipeline, the peer that it is set beside, and how many times as fast it should be.
TARGETS = [("shift", "airbench", 3), ("trivial", "airbench", 1)]
TARGETS += [("trivial", "kornia", 20), ("simclr", "kornia", 20)]
# Each is a pipeline, and the number of the DataLoader's workers.
SCRIPTS = [("shift", 0), ("shift", 2), ("shift", 8), ("trivial", 2), ("trivial", 8)]
THREADS = (1, 2, 3, 4, 6, 8, 12, 16)

Epochs = Iterable[Any]
Table = Iterator[list[str]]


class Bench:
    """Makes each contender's epochs, all of float16 images in channels-last memory."""

    def __init__(self, device: torch.device, rows: int, batch: int, repeats: int) -> None:
        self.device, self.batch, self.repeats = device, batch, repeats
        some = cifarkit.load("synthetic", cache=False).train
        repeated = np.arange(rows) % len(some)
        self.data = cifarkit.Dataset(some.images[repeated], some.labels[repeated], some.classes)

    def ours(self, name: str, **options: Any) -> cifarkit.torch.Loader:
        if name == "shift":
            options["augment"] = cifarkit.Augment(shift=4, flip=True, pad="reflect")
            options["normalize"] = cifarkit.Normalize(MEAN, STD)
        else:
            view = compose(name, T)
            options["augment"] = T.Views(view, view) if name == "simclr" else view
        usual = {"shuffle": True, "dtype": "float16", "channels_last": True, "device": self.device}
        options = usual | options
        loader = cifarkit.torch.Loader(self.data, self.batch, **options)
        if options["device"].type == "cuda" and loader.route.built_on != "device":
            raise SystemExit(f"The GPU's kernel is not in use, as {loader.route.reason}")
        return loader

    def airbench(self, name: str) -> Epochs:
        """It can only shift and flip. With its own file in place, it downloads nothing."""
        from airbench import CifarLoader

        images, labels = map(torch.from_numpy, self.data.arrays("NHWC", "uint8"))
        with tempfile.TemporaryDirectory() as folder:
            torch.save(
                {"images": images, "labels": labels, "classes": []}, Path(folder, "train.pt")
            )
            changes = {"flip": True, "translate": 4}
            return CifarLoader(folder, True, self.batch, changes, drop_last=False, gpu=self.device)

    def kornia(self, name: str) -> Epochs:
        """Its pipelines are near equivalents, and its policy draws one operation for a batch."""
        import kornia.augmentation as k

        flip, normalize = k.RandomHorizontalFlip(), k.Normalize(MEAN.tolist(), STD.tolist())
        if name == "trivial":
            steps = [k.RandomCrop((32, 32), padding=4), flip, k.auto.TrivialAugment()]
            steps += [normalize, k.RandomErasing()]
        else:
            steps = [k.RandomResizedCrop((32, 32), (0.2, 1)), flip]
            steps += [k.ColorJitter(0.4, 0.4, 0.4, 0.1, p=0.8), k.RandomGrayscale(p=0.2), normalize]
        transform = torch.nn.Sequential(*steps).to(self.device)
        images, labels = (torch.from_numpy(each).to(self.device) for each in self.data.arrays())
        form = {"dtype": torch.float16, "memory_format": torch.channels_last}

        @torch.no_grad()
        def epoch() -> Iterator[Any]:
            for rows in torch.randperm(len(images), device=self.device).split(self.batch):
                views = [transform(images[rows]).to(**form) for _ in range(1 + (name == "simclr"))]
                yield views, labels[rows]

        return Passes(epoch)

    def seconds(self, epochs: Epochs, step: Callable[..., None] | None) -> float:
        """Returns the time of one epoch, as the mean over at least half a second."""
        began, count = perf_counter(), 0
        while not count or perf_counter() - began < 0.5:
            for batch in epochs:
                if step:
                    step(*batch)
            if self.device.type == "cuda":
                torch.cuda.synchronize(self.device)
            count += 1
        return (perf_counter() - began) / count

    def in_turns(self, *contenders: Epochs, step: Callable[..., None] | None = None) -> Any:
        """Returns a line of seconds for each contender, without a first round that warms up."""
        rounds = [[self.seconds(c, step) for c in contenders] for _ in range(1 + self.repeats)]
        return np.transpose(rounds[1:])


def milliseconds(seconds: Iterable[float]) -> str:
    return f"{1000 * statistics.median(seconds):,.1f} ms"


def with_range(ratios: Any, form: str) -> str:
    return f"{statistics.median(ratios):{form}} ({min(ratios):{form}} to {max(ratios):{form}})"


def loaders(bench: Bench) -> Table:
    yield ["pipeline", "cifarkit's epoch", "peer", "its epoch", "times as fast", "target"]
    for name, peer, target in TARGETS:
        ours, theirs = bench.in_turns(bench.ours(name), getattr(bench, peer)(name))
        cells = [milliseconds(ours), peer, milliseconds(theirs), with_range(theirs / ours, ".1f")]
        yield [NAMES[name], *cells, str(target)]


def training(bench: Bench) -> Table:
    model = cifar_resnet18(bench.device)
    optimizer = torch.optim.SGD(model.parameters(), 0.01, momentum=0.9)
    autocast = partial(torch.autocast, bench.device.type, torch.float16)

    def step(images: Any, labels: Any) -> None:
        optimizer.zero_grad()
        for view in images if isinstance(images, tuple) else [images]:
            with autocast():
                loss = torch.nn.functional.cross_entropy(model(view), labels)
            loss.backward()
        optimizer.step()

    yield ["ResNet-18, fed by", "an epoch", "on ready batches", "longer by", "target"]
    for name, title in NAMES.items():
        loader = bench.ours(name)
        fed, ready = bench.in_turns(loader, list(loader), step=step)
        longer = with_range(fed / ready - 1, ".1%")
        yield [title, milliseconds(fed), milliseconds(ready), longer, "2%"]


def script(bench: Bench) -> Table:
    def run(*prefix: str) -> dict[str, Any]:
        command = [sys.executable, *prefix, Path(__file__).with_name("resnet_script.py")]
        command += [f"--pipeline={name}", f"--workers={workers}", f"--device={bench.device}"]
        command += [f"--rows={len(bench.data)}"]
        return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)

    def epoch_and_wait(result: dict[str, Any]) -> list[str]:
        share = sum(result["waits"]) / sum(result["seconds"])
        return [f"{statistics.median(result['seconds']):.2f} s", f"{share:.0%}"]

    sides = ["plain epoch", "waiting", "under cifarkit run", "waiting"]
    yield ["ResNet-18 in a script", "workers", *sides, "times as fast", "same loss"]
    for name, workers in SCRIPTS:
        plain, ours = run(), run("-m", "cifarkit", "run")
        gain = statistics.median(plain["seconds"]) / statistics.median(ours["seconds"])
        cells = [*epoch_and_wait(plain), *epoch_and_wait(ours), f"{gain:.1f}"]
        yield [NAMES[name], str(workers), *cells, "yes" if plain["loss"] == ours["loss"] else "NO"]


def threads(bench: Bench) -> Table:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    counts = [count for count in THREADS if count <= cores]
    yield ["an epoch on the CPU, by threads", *map(str, counts)]
    for name, title in NAMES.items():
        on_cpu = [bench.ours(name, device=torch.device("cpu"), threads=count) for count in counts]
        yield [title, *map(milliseconds, bench.in_turns(*on_cpu))]


def main() -> None:
    tables = {table.__name__: table for table in (loaders, training, script, threads)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=tables, nargs="+", default=list(tables))
    parser.add_argument("--device", type=torch.device, default="cuda")
    parser.add_argument("--rows", type=int, default=50_000)
    parser.add_argument("--batch", type=int, default=512)
    parser.add_argument("--repeats", type=int, default=5)
    args = parser.parse_args()
    if args.device.type == "cuda" and not torch.cuda.is_available():
        parser.error("there is no GPU here. To time the threads: --device cpu --only threads")

    torch.backends.cudnn.benchmark = True
    where = torch.cuda.get_device_name(args.device) if args.device.type == "cuda" else "no GPU"
    packages = ["cifarkit", "torch", *["airbench", "kornia"] * ("loaders" in args.only)]
    print(f"{where}, {os.cpu_count()} cores, {args.rows:,} images in batches of {args.batch}")
    print(", ".join(f"{name} {version(name)}" for name in packages))
    bench = Bench(args.device, args.rows, args.batch, args.repeats)
    for name in args.only:
        head = next(rows := tables[name](bench))
        print("\n|", " | ".join(head), "|\n" + "|---" * len(head) + "|")
        for cells in rows:
            print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
