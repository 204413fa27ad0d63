"""Opening the real CIFAR-10, beside torchvision and `datasets`. See docs/benchmarks.md.

Each measurement has a process of its own, and the two sides take turns. A job imports its library
and prepares, then returns the work to time. Nothing is downloaded.
"""

import argparse
import json
import os
import platform
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path

Work = Callable[[], object]
Job = Callable[[Path, Path], Work]  # (the real files, an empty folder)

ARCHIVE = "repacked/cifar-10-python.tar.gz"
BINARY = "cifar-10-batches-bin"
PARQUET = "hub/cifar10/plain_text"


def torchvision_open(data: Path, scratch: Path) -> Work:
    from torchvision.datasets import CIFAR10

    return lambda: (CIFAR10(data, train=True), CIFAR10(data, train=False))


def cifarkit_run_open(data: Path, scratch: Path) -> Work:
    import cifarkit.compat

    cifarkit.compat.install()
    return torchvision_open(data, scratch)


def cifarkit_open(data: Path, scratch: Path) -> Work:
    import cifarkit

    # Another process fills the cache, so that this one's open is its first.
    fill = [sys.executable, "-m", "cifarkit", "download", "cifar10", "--source", data]
    env = os.environ | {"CIFARKIT_CACHE": str(scratch)}
    subprocess.run(fill, env=env, check=True, capture_output=True)
    return lambda: cifarkit.load("cifar10", cache=scratch)


def cifarkit_open_and_use(data: Path, scratch: Path) -> Work:
    open_both = cifarkit_open(data, scratch)
    return lambda: [split[0] for split in open_both()]  # The first use checks all of the pixels.


def cifarkit_verify(data: Path, scratch: Path) -> Work:
    import cifarkit

    def both() -> None:
        for split in ("train", "test"):
            assert cifarkit.verify(cifarkit.read(data / BINARY, split)).verdict == "official"

    return both


def torchvision_archive(data: Path, scratch: Path) -> Work:
    from torchvision.datasets.utils import extract_archive

    open_both = torchvision_open(scratch, scratch)
    return lambda: (extract_archive(data / ARCHIVE, scratch), open_both())


def cifarkit_archive(data: Path, scratch: Path) -> Work:
    import cifarkit

    return lambda: cifarkit.load("cifar10", source=data / ARCHIVE, cache=scratch)


def datasets_parquet(data: Path, scratch: Path) -> Work:
    from datasets import Dataset

    files = sorted(map(str, (data / PARQUET).glob("*.parquet")))
    return lambda: [
        Dataset.from_parquet(file, cache_dir=str(scratch)).with_format("numpy")[:] for file in files
    ]


def cifarkit_parquet(data: Path, scratch: Path) -> Work:
    import cifarkit

    return lambda: cifarkit.load("cifar10", source=data / PARQUET, cache=scratch)


COMPARISONS: dict[str, tuple[Job, Job]] = {
    "make torchvision's datasets under `cifarkit run`": (torchvision_open, cifarkit_run_open),
    "open both splits again": (torchvision_open, cifarkit_open),
    "open them, and check the pixels": (torchvision_open, cifarkit_open_and_use),
    "verify the binary folder": (torchvision_open, cifarkit_verify),
    "first load from a .tar.gz": (torchvision_archive, cifarkit_archive),
    "first load from Parquet": (datasets_parquet, cifarkit_parquet),
}
JOBS = {job.__name__: job for pair in COMPARISONS.values() for job in pair}


def run_here(job: Job, data: Path, clock: Callable[[], float]) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        work = job(data, Path(scratch))
        start = clock()
        work()
        seconds = clock() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    print(json.dumps([seconds, peak * (1 if sys.platform == "darwin" else 1024)]))


def run_apart(job: Job, data: Path, is_cpu_time: bool) -> tuple[float, int]:
    offline = {"CIFARKIT_SOURCES": str(data), "HF_HUB_OFFLINE": "1", "HF_DATASETS_OFFLINE": "1"}
    command = [sys.executable, __file__, data, "--job", job.__name__, *["--cpu"] * is_cpu_time]
    done = subprocess.run(command, env=os.environ | offline, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{job.__name__} failed:\n{done.stderr}")
    return json.loads(done.stdout.splitlines()[-1])


def describe(seconds: float) -> str:
    return f"{seconds:.2f} s" if seconds > 0.1 else f"{seconds * 1000:.1f} ms"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of real files")
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--job", choices=JOBS, help="time this one job, in this process")
    parser.add_argument("--cpu", action="store_true", help="measure CPU time, not wall time")
    args = parser.parse_args()
    if args.job:
        return run_here(
            JOBS[args.job], args.data, time.process_time if args.cpu else time.perf_counter
        )

    packages = ("cifarkit", "numpy", "pillow", "pyarrow", "torchvision", "datasets")
    print(f"{platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}")
    print(", ".join(f"{name} {version(name)}" for name in packages), end="\n\n")
    print("| job | peer | cifarkit | times faster | in each round | cifarkit's peak memory |")
    print("|---|---|---|---|---|---|")
    for title, (peer, ours) in COMPARISONS.items():
        rounds = [
            [run_apart(job, args.data, args.cpu) for job in (peer, ours)]
            for _ in range(args.repeats)
        ]
        theirs, mine = (statistics.median(r[side][0] for r in rounds) for side in (0, 1))
        ratios = [r[0][0] / r[1][0] for r in rounds]
        digits = 1 if theirs / mine < 10 else 0
        print(
            f"| {title} | {peer.__name__.split('_')[0]}, {describe(theirs)} "
            f"| {describe(mine)} | {theirs / mine:.{digits}f} "
            f"| {min(ratios):.{digits}f} to {max(ratios):.{digits}f} "
            f"| {max(r[1][1] for r in rounds) / 1e6:.0f} MB |",
            flush=True,
        )
    return None


if __name__ == "__main__":
    main()
