"""Small datasets, and writers for each edition that share no code with the product."""

import hashlib
import io
import os
import pickle
import tarfile
import zipfile
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

import cifarkit
from cifarkit._core.arrays import LabelledImages
from cifarkit._core.known_sets import catalog
from cifarkit._fetching.torchvision_root import PublishedFolder
from cifarkit._reading import pickler
from cifarkit._reading.published import remake
from cifarkit._reading.published.editions import EDITIONS as PUBLISHED
from cifarkit._reading.verify import index

EDITIONS = ["binary", "python", "parquet"]
ALL_EDITIONS = [*EDITIONS, "matlab", "npz", "folder"]


def pixels(count, seed=0):
    """Noise, so that every row, column and channel differs."""
    return np.random.default_rng(seed).integers(0, 256, (count, 3, 32, 32), np.uint8)


def dataset(count=10):
    return cifarkit.Dataset(pixels(count), np.arange(count) % 3, ["a", "b", "c"])


def digest(values):
    return hashlib.sha256(np.asarray(values, np.uint8).tobytes()).hexdigest()


def png(image, kind="PNG", **options):
    out = io.BytesIO()
    if isinstance(image, np.ndarray):
        image = Image.fromarray(image.transpose(1, 2, 0))
    image.save(out, kind, **options)
    return out.getvalue()


def parquet(cells, **labels):
    cell_type = pa.struct([("bytes", pa.binary()), ("path", pa.string())])
    images = pa.array([{"bytes": cell, "path": None} for cell in cells], cell_type)
    out = io.BytesIO()
    pq.write_table(pa.table({"img": images, **labels}), out, row_group_size=20)
    return out.getvalue()


def npz(save=np.savez_compressed, **arrays):
    save(out := io.BytesIO(), **arrays)
    return out.getvalue()


def matlab(compress=True, **variables):
    import scipy.io

    scipy.io.savemat(out := io.BytesIO(), variables, do_compression=compress, oned_as="column")
    return out.getvalue()


def zipped(path, files, top="top/"):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as out:
        for name, content in reversed(files.items()):
            out.writestr(top + name, content)
    return path


def assert_holds(dataset, images, labels, classes=None):
    np.testing.assert_array_equal(dataset.images, images, strict=True)
    assert dataset.labels.tolist() == list(labels)
    assert classes is None or dataset.classes == tuple(classes)


def folder(path, files):
    for name, content in files.items():
        (path / name).parent.mkdir(parents=True, exist_ok=True)
        (path / name).write_bytes(content)
    return path


def archive(path, files, top="top/", mode="w:gz"):
    """Members are in reverse order, and among strays, as the real archives' are out of order."""
    with tarfile.open(path, mode) as tar:
        for name, content in reversed({"readme.html": b"", **files, "file.txt~": b"x"}.items()):
            member = tarfile.TarInfo(top + name)
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
    return path


def flipped(content, at):
    damaged = bytearray(content)
    damaged[at] ^= 1
    return bytes(damaged)


def overwrite(file, content):
    """Writes over a file even if it is read-only, as the cache's are."""
    file.chmod(0o644)
    file.write_bytes(content)


def damage_in_silence(file):
    """Flips the last bit, and keeps the size and the modification time."""
    before = file.stat()
    file.chmod(0o644)
    with file.open("r+b") as stream:
        stream.write(flipped(file.read_bytes(), -1))
    while True:  # A coarse clock can give two changes one change time.
        os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
        if os.name == "nt" or file.stat().st_ctime_ns != before.st_ctime_ns:
            return


def contents(top):
    """The bytes of each file under a folder, and False for each folder."""
    paths = top.rglob("*")
    return {p.relative_to(top).as_posix(): p.is_file() and p.read_bytes() for p in paths}


def snapshot(top):
    return {path: path.stat().st_mtime_ns for path in [top, *top.rglob("*")]}


@dataclass
class Split:
    images: np.ndarray
    labels: np.ndarray
    coarse: np.ndarray | None

    def __getitem__(self, indices):
        coarse = None if self.coarse is None else self.coarse[indices]
        return Split(self.images[indices], self.labels[indices], coarse)

    def columns(self, suffix):
        if self.coarse is None:
            return {f"label{suffix}": self.labels.tolist()}
        return {
            f"coarse_label{suffix}": self.coarse.tolist(),
            f"fine_label{suffix}": self.labels.tolist(),
        }

    def binary(self):
        records = zip(self.images, *self.columns("").values(), strict=True)
        return b"".join(bytes(labels) + image.tobytes() for image, *labels in records)

    def python(self):
        batch = {"batch_label": "a batch", "data": self.images.reshape(-1, 3072)}
        return pickle.dumps(batch | self.columns("s"), 2)

    def matlab(self):
        labels = {key: np.uint8(values) for key, values in self.columns("s").items()}
        return matlab(batch_label="a batch", data=self.images.reshape(-1, 3072), **labels)

    def parquet(self):
        return parquet(map(png, self.images), **self.columns(""))


@dataclass
class Sample:
    name: str
    train: Split
    test: Split

    def batches(self):
        if self.name == "cifar100":
            return {"train": self.train, "test": self.test}
        n = len(self.train.labels) // 5
        train = {f"data_batch_{k + 1}": self.train[n * k : n * k + n] for k in range(5)}
        return train | {"test_batch": self.test}

    @property
    def classes(self):
        return catalog.ENTRIES[self.name].classes

    @property
    def everything(self):
        columns = zip(vars(self.train).values(), vars(self.test).values(), strict=True)
        return Split(*(None if a is None else np.concatenate([a, b]) for a, b in columns))

    def files(self, edition, kind="PNG"):
        splits = {"train": self.train, "test": self.test}
        if edition == "folder":
            return {
                f"{name}/{self.classes[label]}/{k}.{kind.lower()}": png(split.images[k], kind)
                for name, split in splits.items()
                for k, label in enumerate(split.labels)
            }
        if edition == "npz":
            x = {f"x_{name}": split.images.transpose(0, 2, 3, 1) for name, split in splits.items()}
            y = {f"y_{name}": split.labels[:, None] for name, split in splits.items()}
            return {"keras.npz": npz(**x, **y)}
        if edition == "matlab":
            return {f"{stem}.mat": data.matlab() for stem, data in self.batches().items()}
        if edition == "binary":
            return {f"{stem}.bin": data.binary() for stem, data in self.batches().items()}
        if edition == "python":
            return {stem: data.python() for stem, data in self.batches().items()}
        hub_order = np.r_[30:40, 20:30, 10:20, 40:50, 0:10] if self.name == "cifar10" else np.s_[:]
        return {
            "train-00000-of-00001.parquet": self.train[hub_order].parquet(),
            "test-00000-of-00001.parquet": self.test.parquet(),
        }

    @property
    def pixel_hashes(self):
        return digest(self.train.images), digest(self.test.images)

    def as_splits(self):
        return cifarkit.Splits._make(
            cifarkit.Dataset(split.images, split.labels, self.classes)
            for split in (self.train, self.test)
        )

    def assert_is(self, splits):
        for split, loaded in zip(("train", "test"), splits, strict=True):
            np.testing.assert_array_equal(loaded.images, getattr(self, split).images, strict=True)
            np.testing.assert_array_equal(loaded.labels, getattr(self, split).labels, strict=True)
            assert loaded.origin == f"{self.name}/{split}"


def substitute(monkeypatch, name, train=50):
    """A few training and 10 test images, with a catalog entry that makes them the official data."""
    entry = catalog.ENTRIES[name]
    rng = np.random.default_rng(len(name))
    labels = rng.integers(0, len(entry.classes), train + 10)
    group_of = {c: k for k, members in enumerate(entry.superclasses.values()) for c in members}
    coarse = np.array([group_of[entry.classes[k]] for k in labels]) if group_of else None
    data = Split(pixels(train + 10, seed=len(name)), labels, coarse)
    sample = Sample(name, data[:train], data[train:])

    def facts(split):
        coarse = None if split.coarse is None else digest(split.coarse)
        return catalog.Split(len(split.labels), digest(split.images), digest(split.labels), coarse)

    splits = {"train": facts(sample.train), "test": facts(sample.test)}
    for split in splits:
        own = getattr(sample, split)
        marks = np.array([int(digest(image)[:16], 16) for image in own.images], np.uint64)
        monkeypatch.setitem(index._loaded, f"{name}/{split}", index.entries(marks, own.labels))
    monkeypatch.setitem(catalog.ENTRIES, name, replace(entry, splits=splits))
    monkeypatch.setitem(PUBLISHED, name, _as_if_published(sample))
    return sample


def _as_if_published(sample):
    """An edition whose hashes the product makes, so only the real files can judge its bytes."""
    edition = PUBLISHED[sample.name]
    splits = {
        split: LabelledImages(split, **vars(getattr(sample, split))) for split in edition.batches
    }
    pieces = {
        f: pickler.encode(remake.fields(edition, f, splits), as_published=True)
        for f in edition.sha256
    }
    hashes = {file: hashlib.sha256(b"".join(some)).hexdigest() for file, some in pieces.items()}
    return replace(edition, sha256=hashes)


def fill_root(name, root, splits):
    """Adds the published files that `root` lacks, and returns their folder."""
    published = PublishedFolder(name, root)
    published.fill(splits)
    return published.path
