"""Saves and loads a subset's ids and labels, without pixels, as JSON. See docs/repeating.md."""

import hashlib
import json
import os

import numpy as np

from cifarkit._core.arguments import check_path
from cifarkit._core.dataset import Dataset, check_dataset
from cifarkit._core.errors import CifarError, FormatError, IntegrityError, explain_write_failure
from cifarkit._core.system.files import File, open_atomic
from cifarkit._reading.formats.parsing import damage

FORMAT = 1
_KIND = "cifarkit subset"
_PASS_THE_PARENT = "Pass the dataset that it was drawn from."


def save(subset: Dataset, path: str | os.PathLike[str], overwrite: bool = False) -> None:
    """Records which images a dataset has, in which order and under which labels.

    >>> cifarkit.subsets.save(train.split(0.1)[1], "validation.json")

    Args:
        subset: the dataset to record. Its pixels are not saved.
        path: the JSON file to write.
        overwrite: whether to replace a file that exists.
    """
    target = check_path("path", path)
    content = {
        "kind": _KIND,
        "format": FORMAT,
        "fingerprint": _fingerprint(check_dataset(subset)),
        "classes": subset.classes,
        "ids": subset._ids.tolist(),
        "labels": subset._labels.tolist(),
    }
    if os.path.lexists(target) and not overwrite:
        raise CifarError(f"{target}: exists.", "Pass overwrite=True, or choose another path.")
    with explain_write_failure(target), open_atomic(target) as out:
        out.write(json.dumps(content, separators=(",", ":")).encode() + b"\n")


def load(path: str | os.PathLike[str], parent: Dataset) -> Dataset:
    """Returns the saved dataset, with its pixels from `parent`, which must have all its images.

    >>> cifarkit.subsets.save(cifarkit.subsets.per_class(train, 4), "few.json")
    >>> len(cifarkit.subsets.load("few.json", train))
    40

    Args:
        path: a file that `save` wrote.
        parent: the dataset that the subset was drawn from.

    Raises:
        IntegrityError: the subset was drawn from other data, or the file has been changed.
    """
    check_dataset(parent)
    file = File.on_disk(check_path("path", path))
    with file.open() as stream:
        text = stream.read()
    with damage.as_format_error(file.where, "a valid file from subsets.save()"):
        content = json.loads(text)
        if content["kind"] != _KIND:
            raise ValueError("it is another kind of JSON file")
        if content["format"] != FORMAT:
            problem = f"{file.where}: has subset format {content['format']!r}, not {FORMAT}."
            raise FormatError(problem, "Upgrade cifarkit.")
        expected, ids = content["fingerprint"], np.array(content["ids"], np.int64)
        drawn_from = f"{file.where}: was drawn from {expected['origin'] or 'data with no origin'}"
        if expected["origin"] != parent.origin:
            advice = "Pass that split of cifarkit.load(), which takes your own copy as source=."
            problem = f"{drawn_from}, not {parent!r}."
            raise IntegrityError(problem, advice if expected["origin"] else _PASS_THE_PARENT)
        if not np.isin(ids, parent._ids).all():
            raise IntegrityError(
                f"{drawn_from}, and {parent!r} lacks some of its images.", _PASS_THE_PARENT
            )
        order = np.argsort(parent._ids)
        subset = parent.select(order[np.searchsorted(parent._ids[order], ids)])
        subset = subset.with_labels(content["labels"], content["classes"])
    if _fingerprint(subset) != expected:
        problem = f"{drawn_from}, but gives other images, labels or classes than were saved."
        raise IntegrityError(problem, f"{_PASS_THE_PARENT} Do not edit the file.")
    return subset


def _fingerprint(subset: Dataset) -> dict[str, str | int | None]:
    names = "\0".join(subset.classes).encode(errors="surrogatepass")
    return subset._fingerprint | {"classes": hashlib.sha256(names).hexdigest()[:16]}
