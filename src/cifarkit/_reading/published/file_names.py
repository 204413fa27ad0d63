"""Gives the file name of each official row. tools/make_file_names.py writes the lists.

The lists are in gzip and not in a tighter format, because some Pythons lack bz2 and lzma.
"""

import gzip
from importlib import resources
from itertools import islice


def for_rows(origin: str, rows: slice) -> list[str]:
    """Returns the names of a run of rows in a split such as "cifar10/test"."""
    path = resources.files(__package__) / list_name(origin)
    with path.open("rb") as packed, gzip.open(packed, "rt", encoding="ascii") as lines:
        return [line.rstrip() for line in islice(lines, rows.start, rows.stop)]


def list_name(origin: str) -> str:
    return f"{origin.replace('/', '-')}.names.gz"
