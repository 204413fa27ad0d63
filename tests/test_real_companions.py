"""The companion sets' published counts, and the usual long tail, on the real files."""

import hashlib
import sys
import tarfile

import numpy as np
import pytest

import cifarkit
from cifarkit import companions, subsets
from cifarkit._core.building import verified_dataset
from cifarkit._core.known_sets.companions import COMPANIONS
from cifarkit._fetching.fetch_companion import fetch
from cifarkit._reading import companion_files
from companion_samples import npy
from official import need_training_split
from processes import apart

SOURCES = {
    "cifar10": ["cifar-10-batches-bin", "hub/cifar10"],
    "cifar100": ["cifar-100-binary", "hub/cifar100"],
}


@pytest.fixture(autouse=True)
def sources(real, isolated, monkeypatch):
    monkeypatch.setenv("CIFARKIT_SOURCES", str(real / "companions"))


@pytest.fixture(scope="module", params=SOURCES["cifar10"])
def ten(request, real):
    return cifarkit.load("cifar10", source=real / request.param, cache=False)


def shuffled(dataset):
    return dataset.select(np.random.default_rng(0).permutation(len(dataset)))


def test_cifar10n(ten):
    wrong = {"aggregate": 4505, "random1": 8617, "random2": 9061, "random3": 8820, "worst": 20104}
    for train in (ten.train, shuffled(ten.train)):
        for kind, count in wrong.items():
            assert (companions.noisy_labels(train, kind).labels != train.labels).sum() == count
    file = fetch("cifar10n", "CIFAR-10_human.pt", {})
    assert np.array_equal(companion_files.torch_column(file, "clean_label"), ten.train.labels)


def test_cifar10h(ten):
    test = shuffled(ten.test)
    soft = companions.soft_labels(test)[test.ids]
    assert (soft.argmax(1) == test.labels).sum() == 9921
    assert (soft.max(1) == soft[np.arange(10_000), test.labels]).sum() == 9923


def test_cifar10s_duplicates_and_label_errors(ten):
    for mask, count in [(companions.duplicates, 308), (companions.label_errors, 54)]:
        ids = [set(test.select(mask(test)).ids) for test in (ten.test, shuffled(ten.test))]
        assert (len(ids[0]), ids[0]) == (count, ids[1])


@pytest.mark.parametrize("source", SOURCES["cifar100"])
def test_cifar100s_duplicates_and_label_errors(real, source):
    found = cifarkit.read(real / source, "test")
    assert cifarkit.verify(found).verdict == "official"
    test = shuffled(verified_dataset("cifar100/test", found.images, found.labels))
    assert (companions.duplicates(test).sum(), companions.label_errors(test).sum()) == (927, 585)


@pytest.mark.parametrize("source", SOURCES["cifar100"])
def test_cifar100n(real, source):
    need_training_split(real, "cifar100")
    train = shuffled(cifarkit.load("cifar100", source=real / source, cache=False).train)
    for dataset, count in [(train, 20_100), (train.coarse(), 13_202)]:
        assert (companions.noisy_labels(dataset, "noisy").labels != dataset.labels).sum() == count


def test_cifar100n_against_its_own_clean_labels():
    """This much needs no training image: the file's clean labels have the official hash."""
    file = fetch("cifar100n", "CIFAR-100_human.pt", {})
    labels = companion_files.torch_column(file, "clean_label").astype(np.uint8)
    assert hashlib.sha256(labels).hexdigest().startswith("9f11b9f97aad759b")
    train = verified_dataset("cifar100/train", np.zeros((50_000, 3, 32, 32), np.uint8), labels)
    for dataset, count in [(train, 20_100), (train.coarse(), 13_202)]:
        assert (companions.noisy_labels(dataset, "noisy").labels != dataset.labels).sum() == count


def test_cifar10_1s_labels():
    v4, v6 = (
        companion_files.array(fetch("cifar10.1", f"cifar10.1_{v}_labels.npy", {}))
        for v in ("v4", "v6")
    )
    assert (len(v4), np.bincount(v6).tolist()) == (2021, [200] * 10)


@pytest.mark.parametrize("name", SOURCES)
def test_cifar_cs_published_labels_are_the_test_splits_five_times(real, name):
    labels = np.tile(cifarkit.read(real / SOURCES[name][0], "test").labels.astype(np.uint8), 5)
    assert hashlib.md5(npy(labels)).hexdigest() == COMPANIONS[f"{name}-c"].members["labels.npy"]


def test_the_usual_long_tail(ten):
    ids = subsets.long_tail(ten.train, ratio=100, seed=0).ids
    assert ids[:5].tolist() == [4030, 38518, 48266, 45556, 6312]
    expected = "4bf45bff8878d2786e47dccd702f96ff33b2b11d8c7da3b5015f10937290f866"
    assert hashlib.sha256(ids.astype("<i8")).hexdigest() == expected


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_cifar_c_at_full_size_takes_little_memory_and_one_copy_on_disk(cifar10, server, cache):
    def job(url, members):
        import dataclasses
        import hashlib
        import pathlib

        from cifarkit import companions
        from cifarkit._core.known_sets.companions import COMPANIONS

        COMPANIONS["cifar10-c"] = dataclasses.replace(COMPANIONS["cifar10-c"], members=members)
        fog = companions.corrupted("cifar10", "fog", 4, source=url)
        peak = pathlib.Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]
        return hashlib.sha256(fog.images).hexdigest(), fog.labels[:3].tolist(), int(peak) * 1024

    images = cifar10.train.images
    fog = npy(np.ascontiguousarray(images.transpose(0, 2, 3, 1)))
    blank = fog[:128] + bytes(len(fog) - 128)
    contents = dict.fromkeys(COMPANIONS["cifar10-c"].members, blank)
    contents |= {"fog.npy": fog, "labels.npy": npy(np.tile(cifar10.test.labels.astype("u1"), 5))}
    hashes = {content: hashlib.md5(content).hexdigest() for content in set(contents.values())}
    with (server.root / "CIFAR-10-C.tar").open("wb") as out:
        for name, content in contents.items():
            info = tarfile.TarInfo(f"CIFAR-10-C/{name}")
            info.size = len(content)
            end = out.tell() + 512 + -(-len(content) // 512) * 512
            out.write(info.tobuf() + (content[:128] if content is blank else content))
            out.seek(end)  # The zeros are a hole in the file.
        out.write(bytes(1024))

    members = {name: hashes[content] for name, content in contents.items()}
    digest, labels, peak = apart(job, server.url, members)
    assert (digest, labels) == (hashlib.sha256(images[30_000:40_000]).hexdigest(), [3, 8, 8])
    assert peak < 500e6
    assert [f.stat().st_size // 10**8 for f in cache.rglob("*") if f.is_file()] == [29]
