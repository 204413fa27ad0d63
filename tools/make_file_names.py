"""Writes the lists of the images' file names, which the published python batches hold.

    python tools/make_file_names.py FOLDER

FOLDER holds cifar-10-batches-py and cifar-100-python, as the published archives unpack.
"""

import gzip
import hashlib
import pickle
import sys
from pathlib import Path

from cifarkit._reading.published import remake
from cifarkit._reading.published.editions import EDITIONS


def names_in(batch: Path, sha256: str) -> list[bytes]:
    content = batch.read_bytes()
    if hashlib.sha256(content).hexdigest() != sha256:  # Unpickling another file could run code.
        sys.exit(f"{batch}: is not the published file")
    return pickle.loads(content, encoding="bytes")[b"filenames"]


def main(root: str) -> None:
    for edition in EDITIONS.values():
        for split, files in edition.batches.items():
            lists = (names_in(Path(root, edition.folder, f), edition.sha256[f]) for f in files)
            text = b"".join(name + b"\n" for names in lists for name in names)
            name = remake.name_list_file(f"{edition.name}/{split}")
            path = Path(remake.__file__).with_name(name)
            print(name, path.write_bytes(gzip.compress(text, mtime=0)))


if __name__ == "__main__":
    main(*sys.argv[1:])
