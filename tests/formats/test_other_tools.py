"""The copies that other tools write, as wholes: each opens, and none is misread when damaged."""

import gzip
import json
import os

import numpy as np
import pytest

import cifarkit
import other_tools
import samples
from cifarkit import CifarError, FormatError, NotFoundError
from cifarkit._cli.main import main
from cifarkit._reading.formats import limits
from systems import symlink

ROUNDS = int(os.environ.get("CIFARKIT_TEST_ROUNDS", "20"))
each_writer = pytest.mark.parametrize("writer", other_tools.WRITERS, ids=lambda w: w.__name__)


def small_split(count=3, seed=0):
    labels = np.random.default_rng(seed).permutation(10)[:count]
    return samples.Split(other_tools.smooth_images(count, seed), labels, None)


@each_writer
def test_it_opens_with_read_load_verify_and_convert(monkeypatch, tmp_path, capsys, writer):
    monkeypatch.setattr(samples, "pixels", other_tools.smooth_images)  # Flat noise shows no order.
    tiny10 = samples.substitute(monkeypatch, "cifar10")
    source = samples.folder(tmp_path / "in", other_tools.both_splits(writer, tiny10))
    test = cifarkit.read(source, "test")
    samples.assert_holds(test, tiny10.test.images, tiny10.test.labels, tiny10.classes)
    tiny10.assert_is(cifarkit.load("cifar10", source=source))
    if writer is not other_tools.pixel_parquet:  # It is slow to open, and differs in nothing else.
        assert main(["verify", str(source), "--json"]) == 0
        assert len(json.loads(capsys.readouterr().out)["splits"]) == 2
        assert main(["convert", str(source), str(tmp_path / "out.npz")]) == 0
        tiny10.assert_is(cifarkit.load("cifar10", source=tmp_path / "out.npz", cache=False))


@each_writer
def test_it_opens_inside_an_archive(tiny10, tmp_path, writer):
    data = small_split()
    source = samples.archive(tmp_path / "a.tgz", writer("test", data, tiny10.classes))
    samples.assert_holds(cifarkit.read(source, "test"), data.images, data.labels)


@pytest.mark.parametrize(
    "name", ["datasets_cache", "tfds", "npy_pair", "airbench", "darknet", "webdataset"]
)
def test_any_dataset_keeps_its_own_classes(read, name):
    for seed in range(ROUNDS // 4):
        rng = np.random.default_rng(seed)
        classes = rng.permutation(["red_fox", "owl", "café", "b2", "zebra", "ant", "yak"]).tolist()
        data = small_split(rng.integers(2, 9), seed)
        data.labels = np.resize(rng.permutation(7), len(data.labels))
        dataset = read(getattr(other_tools, name)("test", data, classes))
        samples.assert_holds(dataset, data.images, data.labels, classes)


@each_writer
def test_random_damage_gives_an_error_or_the_right_images(tiny10, tmp_path, writer):
    data, rng = small_split(), np.random.default_rng(0)
    files = writer("test", data, tiny10.classes)
    samples.folder(tmp_path, files)
    names = [name for name, content in files.items() if len(content) > 1500]
    # These hold pixels or labels with no checksum, so a changed byte need only not crash.
    is_unchecked = writer.__name__.startswith(("datasets", "npy", "pixel", "webdataset"))
    refused = 0
    for trial in range(4 if writer is other_tools.pixel_parquet else ROUNDS):
        content = files[name := names[rng.integers(len(names))]]
        at, is_cut = rng.integers(1, len(content) - 8), trial % 2 == 0
        (tmp_path / name).write_bytes(content[:at] if is_cut else samples.flipped(content, at))
        try:
            dataset = cifarkit.read(tmp_path)
        except CifarError:
            refused += 1
        else:
            if is_cut or not is_unchecked:
                samples.assert_holds(dataset, data.images, data.labels)
        (tmp_path / name).write_bytes(content)
    assert refused


@each_writer
def test_the_limit_on_bytes_holds(tiny10, read, monkeypatch, writer):
    files = writer("test", tiny10.test, tiny10.classes)
    if all(len(content) < 5000 for content in files.values()):
        files = {"a.tar": other_tools.tar(files)}
    monkeypatch.setattr(limits, "BYTES", 25_000)
    with pytest.raises(FormatError, match="limit"):
        read(files)


@pytest.mark.parametrize(
    ("variable", "folder", "writer"),
    [
        (None, ".cache/huggingface/datasets", other_tools.datasets_cache),
        ("HF_DATASETS_CACHE", "elsewhere", other_tools.datasets_cache),
        (None, "tensorflow_datasets", other_tools.tfds),
        ("TFDS_DATA_DIR", "elsewhere", other_tools.tfds),
    ],
)
def test_the_local_source_finds_it(tiny10, cache, monkeypatch, variable, folder, writer):
    samples.folder(cache.parent / folder, other_tools.both_splits(writer, tiny10))
    monkeypatch.setenv("CIFARKIT_SOURCES", "local")
    if variable:
        monkeypatch.setenv(variable, str(cache.parent / folder))
    tiny10.assert_is(cifarkit.load("cifar10"))


@pytest.mark.filterwarnings("ignore")
def test_what_datasets_itself_writes(tiny100, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("HF_DATASETS_OFFLINE", "1")
    datasets = pytest.importorskip("datasets")
    source = samples.folder(tmp_path / "in", tiny100.files("binary"))
    cifarkit.write(cifarkit.load("cifar100", source=source, cache=False), tmp_path / "hub")
    files = {s: str(tmp_path / f"hub/{s}-00000-of-00001.parquet") for s in ("train", "test")}
    theirs = datasets.DatasetDict.from_parquet(files, cache_dir=str(tmp_path / "cached"))
    theirs["train"].shuffle(seed=0)
    theirs.save_to_disk(str(tmp_path / "saved"), num_shards={"train": 3, "test": 1})
    for folder in ("cached", "saved"):
        tiny100.assert_is(cifarkit.load("cifar100", source=tmp_path / folder, cache=False))
        train = cifarkit.read(tmp_path / folder, "train")
        samples.assert_holds(train, tiny100.train.images, tiny100.train.labels, tiny100.classes)
        assert train.coarse().labels.tolist() == tiny100.train.coarse.tolist()


@pytest.mark.parametrize(
    "writer", [other_tools.airbench, other_tools.npy_pair, other_tools.pixel_csv]
)
def test_the_official_batches_beside_it_go_first(tiny10, read, caplog, writer):
    batches = {f"cifar10/cifar-10-batches-py/{n}": c for n, c in tiny10.files("python").items()}
    dataset = read(writer("test", small_split(), tiny10.classes) | batches, "test")
    samples.assert_holds(dataset, tiny10.test.images, tiny10.test.labels)
    assert "Give that path" in caplog.text


def test_a_checkpoint_does_not_hide_an_archive(tiny10, tmp_path):
    model = other_tools.saved_by_torch(lambda torch: torch.nn.Linear(2, 2).state_dict())
    samples.folder(tmp_path, {"cifar10_model.pt": model})
    with pytest.raises(FormatError, match=r"has no images: it holds \['weight', 'bias'"):
        cifarkit.read(tmp_path)
    samples.archive(tmp_path / "cifar-10-python.tar.gz", tiny10.files("python"))
    assert len(cifarkit.read(tmp_path, "test")) == 10


@pytest.mark.parametrize("name", ["data_batch_3.gz", "download"])
@pytest.mark.parametrize("edition", ["binary", "python", "parquet"])
def test_one_gzipped_file(read, edition, name):
    data = small_split()
    dataset = read({name: gzip.compress(getattr(data, edition)())}, at=name)
    samples.assert_holds(dataset, data.images, data.labels)


@pytest.mark.parametrize("writer", [other_tools.tfds, other_tools.webdataset_by_name])
def test_a_lost_shard_is_not_read_as_a_smaller_dataset(tiny10, read, writer):
    first, second, _ = (files := writer("test", small_split(), tiny10.classes))
    files[second.replace("00001", "00002").replace("-of-00002", "-of-00003")] = files.pop(second)
    files[first.replace("-of-00002", "-of-00003")] = files.pop(first)
    with pytest.raises(NotFoundError, match="is missing"):
        read(files)


@pytest.mark.parametrize(
    "pattern",
    ["cifar_{k}.tar", "test-{k:05}-of-00002.tar", "test/{k:02}.tar.gz", "shard-{k:06}.tar"],
)
def test_shards_under_other_names(tiny10, read, pattern):
    data = small_split()
    dataset = read(other_tools.webdataset("test", data, tiny10.classes, pattern))
    samples.assert_holds(dataset, data.images, data.labels)


def test_gzipped_shards_with_no_suffix_for_it(tiny10, read):
    files = other_tools.tfds("test", data := small_split(), tiny10.classes)
    files |= {name: gzip.compress(content) for name, content in files.items() if "-of-" in name}
    samples.assert_holds(read(files), data.images, data.labels, tiny10.classes)


HDF5 = b"\x89HDF\r\n\x1a\n" + bytes(600)
RIEGELI = bytes.fromhex("83af70d10d884a3f") + bytes(56)
ARFF = b"% A comment.\n\n@RELATION CIFAR_10\n@ATTRIBUTE a0 NUMERIC\n"


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("cifar10.h5", HDF5, r"(?s)is an HDF5 file.*h5py"),
        ("test.mat", HDF5, r"(?s)is an HDF5 file.*h5py"),
        ("dataset_40927", ARFF, r"(?s)is an ARFF file.*loadarff"),
        ("CIFAR_10.arff.gz", gzip.compress(ARFF), r"(?s)is an ARFF file.*loadarff"),
        ("cifar10-test.array_record-00000-of-00001", RIEGELI, r"(?s)ArrayRecord.*file_format="),
        ("all.tar", other_tools.tar({"a.hdf5": HDF5}), "a.hdf5: is an HDF5 file"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_unsupported_format_is_named(read, name, content, words):
    for at in ("", name):
        with pytest.raises(FormatError, match=words):
            read({name: content}, at=at)


def test_nothing_found_names_the_files_that_were_seen(read):
    files = {"train.beton": b"ffcv", "lmdb/data.mdb": b"lmdb"}
    with pytest.raises(NotFoundError, match=r"no CIFAR files.* train\.beton, data\.mdb"):
        read(files)
    with pytest.raises(NotFoundError, match=r"no CIFAR files, but train\.beton, data\.mdb"):
        read(other_tools.tar(files))


@pytest.mark.parametrize("at", ["", "train.parquet"])
def test_a_dangling_link_is_called_one(tmp_path, at):
    symlink(tmp_path / "train.parquet", "blobs/8428")
    with pytest.raises(NotFoundError, match="dangling link to blobs/8428"):
        cifarkit.read(tmp_path / at)
