"""One warm training epoch of the real CIFAR-10, by every loader. See docs/benchmarks.md.

Each contender lives in a process of its own, and they take turns, so that a slow minute of the
machine falls on all of them.
"""

import argparse
import multiprocessing
import os
import platform
import statistics
import tempfile
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from importlib.metadata import version
from pathlib import Path
from time import perf_counter
from typing import Any

import psutil
from contenders import CONTENDERS, PEERS, Contender, prepare

loader: Any = None  # In a contender's process.


def start(contender: Contender, folder: Path) -> float:
    """Seconds from opening the data to the first batch. Then one epoch, to warm up."""
    global loader
    build = contender(folder)
    began = perf_counter()
    loader = build()
    batches = iter(loader)
    next(batches)
    seconds = perf_counter() - began
    for _ in batches:
        pass
    return seconds


def rate() -> float:
    """Images a second, over whole epochs and at least half a second."""
    began, images = perf_counter(), 0
    while perf_counter() - began < 0.5:
        images += sum(len(x) for x, _ in loader)
    return images / (perf_counter() - began)


def megabytes(epochs: int = 0) -> float:
    """Resident memory after so many more epochs, with what any workers hold apart from it."""
    for _ in range(epochs):
        for _ in loader:
            pass
    me = psutil.Process()
    return (me.memory_info().rss + sum(c.memory_full_info().uss for c in me.children())) / 1e6


def chart(rates: dict[str, float], path: Path) -> None:
    from matplotlib.figure import Figure

    bars = {name: rates[name] for name in ("cifarkit", "portable C", "NumPy fallback")}
    bars |= {peer: max(r for name, r in rates.items() if name.startswith(peer)) for peer in PEERS}
    names = [name if name in ("cifarkit", *PEERS) else f"cifarkit, {name}" for name in bars]
    axes = Figure((7, 2.6), layout="constrained").subplots()
    colours = ["#9aa0a6" if name in PEERS else "#1a73e8" for name in bars]
    axes.bar_label(axes.barh(names, bars.values(), color=colours), fmt=rounded, padding=3)
    axes.set(xticks=[], xlim=(0, 1.15 * max(bars.values())), title="Augmented images a second")
    axes.invert_yaxis()
    axes.spines[["top", "right", "bottom"]].set_visible(False)
    axes.figure.savefig(path, dpi=110)


def rounded(number: float) -> str:
    return f"{float(f'{number:.3g}'):,.0f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of real files")
    parser.add_argument("--repeats", type=int, default=7)
    parser.add_argument("--chart", type=Path, help="save a bar chart here")
    args = parser.parse_args()
    os.environ["CIFARKIT_SOURCES"] = str(args.data)

    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        with ProcessPoolExecutor(1) as helper:
            helper.submit(prepare, args.data, folder).result()
        spawn = multiprocessing.get_context("spawn")
        apart = {name: stack.enter_context(ProcessPoolExecutor(1, spawn)) for name in CONTENDERS}

        def ask(name: str, *call: Any) -> float:
            return apart[name].submit(*call).result()

        first = {name: ask(name, start, CONTENDERS[name], folder) for name in CONTENDERS}
        rounds = [{name: ask(name, rate) for name in CONTENDERS} for _ in range(args.repeats)]
        memory = {name: ask(name, megabytes) for name in CONTENDERS}
        later = ask("cifarkit", megabytes, 100)

    rates = {name: statistics.median(r[name] for r in rounds) for name in CONTENDERS}
    peer = max((name for name in rates if name.startswith(PEERS)), key=rates.__getitem__)
    packages = ("cifarkit", "numpy", "torch", "torchvision", "ffcv", "airbench")
    print(f"{platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}")
    print(", ".join(f"{name} {version(name)}" for name in packages), end="\n\n")
    print("| loader | images/s | times the fastest peer | in each round | first batch | memory |")
    print("|---|---|---|---|---|---|")
    for name in CONTENDERS:
        ratios = [r[name] / r[peer] for r in rounds]
        cells = [name, rounded(rates[name]), f"{rates[name] / rates[peer]:.3g}"]
        cells += [f"{min(ratios):.3g} to {max(ratios):.3g}"]
        loads = not name.startswith("only filling")
        cells += [f"{first[name] * 1000:,.0f} ms", f"{memory[name]:,.0f} MB"] if loads else ["", ""]
        print("|", " | ".join(cells), "|")
    print(f"\ncifarkit: {memory['cifarkit']:.1f} MB, and {later:.1f} MB after 100 more epochs")
    if args.chart:
        chart(rates, args.chart)


if __name__ == "__main__":
    main()
