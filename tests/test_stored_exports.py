"""Exports that each release wrote, with class names that look like a table, a title or markup.

Each archive in stored/ has a folder `NAMES/FORMAT` for all of these, made by `write_all`.
"""

import tarfile
from pathlib import Path

import numpy as np
import pytest

import cifarkit
import samples

NAMES = {
    "years": ("Ford, Focus, 2012", "Ford, Fiesta, 2015", "Audi, A4, 2012"),
    "header": ("class, economy", "class, business", "class, first"),
    "headings": ("name;id", "shirt;blue", "shirt;red"),
    "tabs": ("label\tnote", "a\tb", "c\td"),
    "almost numbered": ("0, zero", "1, one", "many, more"),
    "numbered": ("0, zero", "1, one", "2, two"),
    "numbered last": ("a, b, 1", "c, d, 0"),
    "total": ("cat", "dog", "Total: 2"),
    "markdown": ("a | b", "--- | ---", "c | d"),
    "json": ('["a"]',),
    "dict": ('{"a": 0}',),
    "broken json": ('{"0": cat', "dog"),
    "title": ("label", "cat", "dog"),
    "capital": ("Cat", "dog", "owl"),
    "markup": ("# of legs", "sep=;", "```", " a", "b,", '"c"'),
    "one": ("a, b",),
}
FORMATS = ("binary", "folder", "python", "parquet", "npz")


def splits_of(names):
    """Returns each export's images, labels and coarse labels. Few labels say little of a list."""
    for kind, labels in {"all": np.arange(len(names)), "first": np.zeros(2, int)}.items():
        images = np.arange(len(labels), dtype=np.uint8).repeat(3072).reshape(-1, 3, 32, 32)
        yield kind, images, labels, None
        yield f"{kind} with coarse", images, labels, labels[::-1]


def write_all(top):
    for key, names in NAMES.items():
        for kind, images, labels, coarse in splits_of(names):
            data = cifarkit.Dataset(images, labels, names)
            if coarse is not None:
                lists = {"classes": names, "coarse_classes": names}
                np.savez(path := top / "coarse.npz", x=images, y=labels, coarse_y=coarse, **lists)
                data = cifarkit.read(path)
                path.unlink()
            for format_ in FORMATS if kind == "all" else FORMATS[:2]:
                cifarkit.write(data, top / key / kind / format_, format_)


def stored(release, top):
    with tarfile.open(Path(__file__).with_name("stored") / f"exports-{release}.tar.gz") as tar:
        samples.folder(top, {m.name: tar.extractfile(m).read() for m in tar if m.isfile()})


@pytest.fixture(scope="module", params=["1", "2", "today", "1 with CRLF"])
def exports(request, tmp_path_factory):
    top = tmp_path_factory.mktemp("exports")
    if request.param == "today":
        write_all(top)
    else:
        stored(request.param[0], top)
    if "CRLF" in request.param:
        for path in top.rglob("*.txt"):
            path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    return top


@pytest.mark.parametrize("key", NAMES)
def test_an_export_opens_with_its_names_as_written(exports, key):
    for kind, images, labels, coarse in splits_of(NAMES[key]):
        for format_ in FORMATS if kind == "all" else FORMATS[:2]:
            dataset = cifarkit.read(exports / key / kind / format_)
            samples.assert_holds(dataset, images, labels, NAMES[key])
            if coarse is not None:
                samples.assert_holds(dataset.coarse(), images, coarse, NAMES[key])
