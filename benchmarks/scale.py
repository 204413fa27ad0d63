"""How `write`, `read` and `verify` grow with the number of rows. See docs/benchmarks.md.

Each measurement has a process of its own. The rows are CIFAR-10's training split, repeated.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import cifarkit

FORMATS = ("binary", "python", "parquet", "npz", "folder")
SIZES = (50_000, 150_000, 500_000)


def memory(key: str) -> int:
    """From Linux. Unlike getrusage, this does not count the parent's peak."""
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) * 1024 for line in lines if line.startswith(key))


def run_here(job: str, data: Path, path: str, format_: str, rows: int) -> None:
    if job == "read":
        before, start = memory("VmRSS"), time.perf_counter()
        assert len(cifarkit.read(path)) == rows
    else:
        train = cifarkit.read(data / "cifar-10-batches-bin", "train")
        many = train.select(np.arange(rows)[::-1] % len(train))
        assert len(many.images) == rows  # Gathers them.
        Path("/proc/self/clear_refs").write_text("5")  # Forgets the peak so far.
        before, start = memory("VmRSS"), time.perf_counter()
        if job == "write":
            cifarkit.write(many, path, format_)
        else:
            assert cifarkit.verify(many).duplicated == rows - len(train)
    print(json.dumps([time.perf_counter() - start, memory("VmHWM") - before]))


def run_apart(data: Path, *job: object) -> tuple[float, int]:
    """The quickest of three runs; of one for `write`, which is slow and leaves its files."""
    command = [sys.executable, __file__, data, "--job", *map(str, job)]
    runs = range(1 if job[0] == "write" else 3)
    return min(json.loads(subprocess.check_output(command)) for _ in runs)


def show(title: str, results: list[tuple[float, int]]) -> None:
    cells = [f"{seconds:.2f} s, {size / 1e6:,.0f} MB" for seconds, size in results]
    print(f"| {title} | {' | '.join(cells)} | {results[-1][0] / results[0][0]:.1f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of real files")
    parser.add_argument("--formats", nargs="+", choices=FORMATS, default=FORMATS)
    parser.add_argument("--job", nargs=4, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.job:
        job, path, format_, rows = args.job
        return run_here(job, args.data, path, format_, int(rows))

    print(f"| job | {' | '.join(f'{rows:,} rows' for rows in SIZES)} | times as long |")
    print("|---" * (len(SIZES) + 2) + "|")
    show("verify", [run_apart(args.data, "verify", "", "", rows) for rows in SIZES])
    for format_ in args.formats:
        results: dict[str, list[tuple[float, int]]] = {"write": [], "read": []}
        for rows in SIZES:
            with tempfile.TemporaryDirectory() as scratch:
                for job, measured in results.items():
                    measured.append(run_apart(args.data, job, Path(scratch, "out"), format_, rows))
        for job, measured in results.items():
            show(f"{job} {format_}", measured)
    return None


if __name__ == "__main__":
    main()
