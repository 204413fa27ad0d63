"""Times four torchvision pipelines in cifarkit and its peers. See docs/benchmarks.md.

Each library lives in a process of its own. They take turns, so that a slow minute of the machine
falls on all of them.
"""

import argparse
import multiprocessing
import os
import statistics
import tempfile
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from functools import cache, partial
from importlib.metadata import version
from pathlib import Path
from time import perf_counter

import pipeline_contenders as contenders

import cifarkit
from batching import rounded

PEERS = ("kornia", "DALI")
SLOWER = ("in a DataLoader", "portable C", "NumPy")  # Other ways to run cifarkit.
CONTENDERS = {
    "cifarkit": contenders.ours,
    "torchvision": contenders.torchvision,
    "kornia": contenders.kornia,
    "DALI": contenders.dali,
    "2 threads": partial(contenders.ours, threads=2),
    "in a DataLoader": contenders.in_a_dataloader,
    "portable C": partial(contenders.ours, kernel="c-portable"),
    "NumPy": partial(contenders.ours, kernel="numpy"),
}


@cache
def train() -> cifarkit.Dataset:
    return cifarkit.load("cifar10").train


@cache
def warmed_up(who: str, name: str, size: int) -> contenders.Pass:
    run = CONTENDERS[who](name, train(), size)
    run()
    return run


def rate(who: str, name: str, size: int) -> float:
    """Returns the rows a second, over whole passes and at least half a second."""
    run = warmed_up(who, name, size)
    began, rows = perf_counter(), 0
    while perf_counter() - began < 0.5:
        rows += run()
    return rows / (perf_counter() - began)


def forget() -> None:
    warmed_up.cache_clear()


def one_round(apart: dict[str, ProcessPoolExecutor], name: str, size: int) -> dict[str, float]:
    rates = {who: apart[who].submit(rate, who, name, size).result() for who in CONTENDERS}
    both = [apart[who].submit(rate, "cifarkit", name, size) for who in ("cifarkit", "2 threads")]
    return rates | {"2 processes": sum(each.result() for each in both)}


def rows_of(name: str, size: int, rounds: list[dict[str, float]]) -> list[list[str]]:
    """Returns a row of each of the two tables. A ratio is the median of the rounds' own ratios."""
    rates = {who: statistics.median(each[who] for each in rounds) for who in rounds[0]}

    def ratio(one: str, other: str) -> float:
        return statistics.median(each[one] / each[other] for each in rounds)

    label, peer = [contenders.PIPELINES[name], str(size)], max(PEERS, key=rates.__getitem__)
    libraries = [rounded(rates[who]) for who in ("cifarkit", "torchvision", *PEERS)]
    ratios = [f"{ratio('cifarkit', other):.3g}" for other in ("torchvision", peer)]
    threads = [rounded(rates["2 threads"]), f"{ratio('2 threads', '2 processes'):.0%}"]
    slower = [f"{rounded(rates[k])} ({ratio(k, 'torchvision'):.3g})" for k in SLOWER]
    return [label + libraries + ratios, label + threads + slower]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of real files")
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--only", choices=contenders.PIPELINES, nargs="+")
    args = parser.parse_args()

    rows = []
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        os.environ.update(CIFARKIT_SOURCES=str(args.data), CIFARKIT_CACHE=folder)
        os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
        spawn = multiprocessing.get_context("spawn")
        apart = {who: stack.enter_context(ProcessPoolExecutor(1, spawn)) for who in CONTENDERS}
        for name in args.only or contenders.PIPELINES:
            for size in (128, 512):
                apart["2 threads"].submit(rate, "cifarkit", name, size).result()
                rounds = [one_round(apart, name, size) for _ in range(args.repeats)]
                rows.append(rows_of(name, size, rounds))
                for process in apart.values():
                    process.submit(forget).result()

    packages = ("cifarkit", "numpy", "pillow", "torchvision", "kornia", "nvidia-dali-cuda120")
    print(", ".join(f"{name} {version(name)}" for name in packages))
    heads = [
        ["cifarkit", "torchvision", *PEERS, "times torchvision", "times the faster peer"],
        ["2 threads", "of 2 processes", *SLOWER],
    ]
    for head, table in zip(heads, zip(*rows, strict=True), strict=True):
        print()
        for cells in (["pipeline", "batch", *head], ["---"] * (2 + len(head)), *table):
            print("|", " | ".join(cells), "|")


if __name__ == "__main__":
    main()
