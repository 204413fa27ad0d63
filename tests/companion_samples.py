"""Generated files in the companion sets' layouts, which then count as the published ones."""

import hashlib
import io
import json
import pickle
import tarfile
import zipfile
from dataclasses import replace

import numpy as np

from cifarkit._core.known_sets import catalog
from cifarkit._core.known_sets.companions import COMPANIONS, PublishedFile


def npy(array):
    np.save(out := io.BytesIO(), array)
    return out.getvalue()


def tar(members, folder, mode="w"):
    with tarfile.open(fileobj=(out := io.BytesIO()), mode=mode) as archive:
        for name, content in members.items():
            info = tarfile.TarInfo(f"{folder}/{name}")
            info.size = len(content)
            archive.addfile(info, io.BytesIO(content))
    return out.getvalue()


def torch_file(columns):
    with zipfile.ZipFile(out := io.BytesIO(), "w") as archive:
        archive.writestr("archive/data.pkl", pickle.dumps(columns, 2))
    return out.getvalue()


def substitute(monkeypatch):
    """Every published file by name, and the arrays in each tar. Substitute the main sets first."""
    rng = np.random.default_rng(0)
    files, arrays, members = {}, {}, {}

    def images(count):
        return rng.integers(0, 256, (count, 32, 32, 3), np.uint8)

    for name in ("cifar10", "cifar100"):
        entry = catalog.ENTRIES[name]
        train, test = (split.image_count for split in entry.splits.values())
        classes = len(entry.classes)
        arrays[name] = {each: images(5 * test) for each in COMPANIONS[f"{name}-c"].members}
        arrays[name]["labels.npy"] = np.tile(rng.integers(0, classes, test, np.uint8), 5)
        members[f"{name}-c"] = {each: npy(array) for each, array in arrays[name].items()}
        files[f"{entry.title}-C.tar"] = tar(members[f"{name}-c"], f"{entry.title}-C")
        columns = ("worse_label", "aggre_label", "random_label1", "noisy_label")
        noisy = {column: rng.integers(0, classes, train) for column in columns}
        files[f"{entry.title}_human.pt"] = torch_file(noisy | {"noisy_coarse_label": [7] * train})
        files[f"duplicates_{name}.csv"] = b"TestID,TrainID,Distance,Judgment\n3,8,0.0,0\n"
        files[f"duplicates_{name}_test.csv"] = b"TestID,TrainID,Distance,Judgment\n5,9,0.1,1\n"
        votes = [{"id": k, "mturk": {"given": k}} for k in range(6)]
        files[f"{name}_mturk.json"] = json.dumps(votes, indent=2).encode()
    for version, count in [("v6", 20), ("v4", 21)]:
        arrays[version] = images(count), rng.integers(0, 10, count, np.int32)
        for kind, array in zip(("data", "labels"), arrays[version], strict=True):
            files[f"cifar10.1_{version}_{kind}.npy"] = npy(array)
    files["cifar10h-probs.npy"] = npy(np.asfortranarray(rng.dirichlet([1] * 10, test)))

    for name, companion in COMPANIONS.items():
        contents = {file.name: files[file.name] for file in companion.files}
        changes = {
            "files": [
                PublishedFile(k, len(v), hashlib.sha256(v).hexdigest()) for k, v in contents.items()
            ],
            "members": {k: hashlib.md5(v).hexdigest() for k, v in members.get(name, {}).items()},
            "origin": "http://127.0.0.1:9",
        }
        monkeypatch.setitem(COMPANIONS, name, replace(companion, **changes))
    return files, arrays
