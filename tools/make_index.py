"""Writes the row index that `verify` uses, from copies in the official order.

    python tools/make_index.py FOLDER

FOLDER holds the official binary or python edition of both sets. `load` proves those by their
published hashes alone, so the index in place has no part in making the next one.
"""

import sys
from pathlib import Path

import cifarkit
from cifarkit._reading.verify import index


def encoded(dataset: cifarkit.Dataset) -> bytes:
    return index.entries(index.short_hashes(dataset.images), dataset.labels).astype(">u8").tobytes()


def main(folder: str) -> None:
    for name, source in (("cifar10", folder), ("cifar100", folder), ("synthetic", None)):
        for dataset in cifarkit.load(name, source=source, cache=False):
            path = Path(index.__file__).with_name(index.file_name(str(dataset.origin)))
            print(path.name, path.write_bytes(encoded(dataset)))


if __name__ == "__main__":
    main(*sys.argv[1:])
