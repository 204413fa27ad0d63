"""`read`, `verify` and `write` on the published files."""

import filecmp
import os
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest

import cifarkit
import other_tools
import samples
from cifarkit import Dataset, verify
from cifarkit._reading.verify import index
from official import HASHES, hashes, load_apart, need_training_split


@pytest.fixture(scope="module")
def test100(real):
    return cifarkit.read(real / "cifar-100-binary", "test")


def assert_official(name, source):
    load_apart(name, source=str(source))
    for dataset in cifarkit.load(name):
        assert hashes(dataset) == HASHES[dataset.origin]


def changed(dataset, images):
    return Dataset(
        np.asarray(images, np.uint8).reshape(-1, 3, 32, 32), dataset.labels, dataset.classes
    )


@pytest.mark.parametrize("origin", HASHES)
def test_the_index_is_that_of_the_published_images(real, origin):
    name, split = origin.split("/")
    if split == "train":
        need_training_split(real, name)
    data = cifarkit.read(
        real / {"cifar10": "cifar-10-batches-py"}.get(name, "cifar-100-python"), split
    )
    assert hashes(data) == HASHES[origin]
    short = index.short_hashes(data.images)
    assert np.array_equal(index.for_split(origin), index.entries(short, data.labels))


def test_the_hubs_copy_is_reordered(real):
    reports = [verify(cifarkit.read(real / "hub/cifar10", split)) for split in ("train", "test")]
    assert [report.verdict for report in reports] == ["reordered", "official"]
    assert cifarkit.read(real / "hub/cifar100", "test").classes[26] == "crab"


@pytest.mark.parametrize("format_", ["binary", "python", "parquet", "folder", "npz"])
def test_an_export_reads_back_to_the_published_hashes(cifar10, test100, tmp_path, format_):
    cifarkit.write(cifar10, tmp_path / "ten", format_)
    cifarkit.write(test100, tmp_path / "hundred", format_, "test")
    for name, origin in (
        ("ten", "cifar10/train"),
        ("ten", "cifar10/test"),
        ("hundred", "cifar100/test"),
    ):
        assert hashes(cifarkit.read(tmp_path / name, origin.split("/")[1])) == HASHES[origin]


@pytest.mark.parametrize(
    ("name", "folder"), [("cifar10", "cifar-10-batches-bin"), ("cifar100", "cifar-100-binary")]
)
def test_the_binary_export_is_the_published_files(real, tmp_path, name, folder):
    need_training_split(real, name)
    cifarkit.write(cifarkit.load(name, source=real / "hub", cache=False), tmp_path, "binary")
    files = sorted(os.listdir(real / folder))  # noqa: PTH208
    assert filecmp.cmpfiles(tmp_path, real / folder, files, shallow=False)[0] == files
    assert len(list(tmp_path.iterdir())) == len(files)


@pytest.mark.filterwarnings("ignore")
def test_datasets_opens_our_parquet(cifar10, test100, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("HF_DATASETS_OFFLINE", "1")
    datasets = pytest.importorskip("datasets")
    for ours, column in ((cifar10.test, "label"), (test100, "fine_label")):
        cifarkit.write(ours, path := tmp_path / f"{column}.parquet")
        theirs = datasets.Dataset.from_parquet(str(path), cache_dir=str(tmp_path / column))
        assert theirs.features[column].names == list(ours.classes)
        assert list(theirs[column]) == ours.labels.tolist()
        assert np.array_equal(np.stack(theirs[:]["img"]).transpose(0, 3, 1, 2), ours.images)
    theirs.shuffle(seed=0).to_parquet(str(tmp_path / "shuffled.parquet"))
    assert verify(cifarkit.read(tmp_path / "shuffled.parquet")).verdict == "reordered"


def test_torchvision_opens_our_folders(test100, tmp_path):
    torchvision = pytest.importorskip("torchvision")
    cifarkit.write(test100, tmp_path, "folder", "test")
    theirs = torchvision.datasets.ImageFolder(tmp_path / "test", np.asarray)
    indices = [int(Path(file).stem) for file, _ in theirs.samples]
    assert (theirs.classes, theirs.targets) == (
        list(test100.classes),
        test100.labels[indices].tolist(),
    )
    images = np.stack([image for image, _ in theirs]).transpose(0, 3, 1, 2)
    assert np.array_equal(images, test100.images[indices])


def test_pickle_opens_our_pickles(cifar10, tmp_path):
    cifarkit.write(cifar10.test, tmp_path, "python", "validation")
    batch = pickle.loads((tmp_path / "validation_batch").read_bytes())
    assert (samples.digest(batch["data"]), samples.digest(batch["labels"])) == HASHES[
        "cifar10/test"
    ]


@pytest.mark.parametrize("name", ["cifar10", "cifar100"])
def test_matlab_files_that_scipy_writes(real, tmp_path, name):
    need_training_split(real, name)
    train, test = cifarkit.load(name, source=real, cache=False)
    batches = {
        f"data_batch_{k + 1}": train.select(slice(k * 10_000, k * 10_000 + 10_000))
        for k in range(5)
    }
    batches = (
        batches | {"test_batch": test} if name == "cifar10" else {"train": train, "test": test}
    )
    for stem, data in batches.items():
        coarse = data.coarse().labels if name == "cifar100" else None
        samples.folder(
            tmp_path, {f"{stem}.mat": samples.Split(data.images, data.labels, coarse).matlab()}
        )
    assert_official(name, tmp_path)


def test_the_published_matlab_class_list(real, read, cifar10):
    if not (real / "batches.meta.mat").exists():
        pytest.skip("the real files lack batches.meta.mat")
    files = {"batches.meta.mat": (real / "batches.meta.mat").read_bytes()}
    files["test_batch.mat"] = samples.Split(samples.pixels(1), np.array([3]), None).matlab()
    assert read(files).classes == cifar10.test.classes


@pytest.mark.parametrize(("name", "format_"), [("cifar10", "folder"), ("cifar100", "parquet")])
def test_a_shuffled_copy_loads_in_the_official_order(real, tmp_path, name, format_):
    need_training_split(real, name)
    splits = cifarkit.load(name, source=real, cache=False)
    rng = np.random.default_rng(0)
    cifarkit.write(tuple(d.select(rng.permutation(len(d))) for d in splits), tmp_path, format_)
    for class_list in tmp_path.glob("*.txt"):
        class_list.unlink()
    assert_official(name, tmp_path)


def records(dataset):
    labels = (
        [dataset.coarse().labels, dataset.labels]
        if len(dataset.classes) == 100
        else [dataset.labels]
    )
    return np.hstack([np.column_stack(labels).astype(np.uint8), dataset.images.reshape(-1, 3072)])


MISTAKES = [
    ("red and blue swapped", lambda d: d.images[:, ::-1]),
    ("height and width swapped", lambda d: d.images.transpose(0, 1, 3, 2)),
    ("reshaped instead of transposed", lambda d: d.images.transpose(0, 2, 3, 1)),
    (
        "reshaped instead of transposed",
        lambda d: d.images.reshape(-1, 32, 32, 3).transpose(0, 3, 1, 2),
    ),
    ("mirrored", lambda d: d.images[..., ::-1]),
    ("mirrored top to bottom", lambda d: d.images[:, :, ::-1]),
    ("shifted by a label byte", lambda d: records(d)[:, :3072]),
    ("shifted by a label byte", lambda d: records(d).ravel()[: d.images.size]),
    ("shifted by a label byte", lambda d: np.roll(d.images.reshape(-1, 3072), -1, axis=1)),
    ("all zero", lambda d: d.images * 0),
    ("all zero", lambda d: d.images // 255),
]


@pytest.mark.parametrize(("cause", "mistake"), MISTAKES, ids=[cause for cause, _ in MISTAKES])
def test_each_cause_is_named(cifar10, test100, cause, mistake):
    for origin, dataset in (("cifar10/test", cifar10.test), ("cifar100/test", test100)):
        shuffled = dataset.select(np.random.default_rng(0).permutation(10_000))
        report = verify(changed(shuffled, mistake(shuffled)))
        assert (report.verdict, report.matches, report.cause) == ("modified", origin, cause)
        assert report.altered == report.missing > 9_700  # Grey images survive a swap of colours.


def test_the_order_of_flat_images_is_told_from_a_few_photographs(cifar10, test100, read):
    for dataset in (cifar10.test, test100):
        for start in range(0, 10_000, 200):
            few = dataset.select(slice(start, start + 5))
            for stored in (few.images, other_tools.nhwc(few.images)):
                content = samples.npz(np.savez, x=stored.reshape(5, -1), y=few.labels)
                samples.assert_holds(read(content), few.images, few.labels, few.classes)


def test_jpeg_class_folders(cifar10, read):
    test = cifar10.test
    files = {
        f"{test.classes[y]}/a{k}.png": samples.png(x, "JPEG", quality=95)
        for k, (x, y) in enumerate(test)
    }
    report = verify(read(files))
    assert (report.verdict, report.matches, report.altered) == ("modified", "cifar10/test", 10_000)
    assert report.cause == "lossy files (JPEG)"


def test_one_pixel_one_label_a_subset_and_a_leak(cifar10):
    train, test = cifar10
    images = test.images.copy()
    images[1234, 2, 31, 31] ^= 1
    report = verify(changed(test, images))
    assert (report.verdict, report.altered, report.missing, report.cause) == (
        "modified",
        1,
        1,
        None,
    )
    assert report.examples == {"missing": (1234,), "altered": (1234,)}

    report = verify(test.with_labels(test.labels ^ (test.ids == 77)))
    assert (report.verdict, report.relabelled, report.examples) == (
        "modified",
        1,
        {"relabelled": (77,)},
    )

    report = verify(test.select(slice(0, None, 100)))
    assert (report.verdict, report.matches, report.missing) == ("subset", "cifar10/test", 9_900)

    columns = ([train.images, test.images[:3]], [train.labels, test.labels[:3]])
    report = verify(Dataset(*map(np.concatenate, columns), train.classes))
    assert (report.verdict, report.matches) == ("modified", "cifar10/train")
    assert report.examples == {"leaked": (50_000, 50_001, 50_002)}


@pytest.mark.parametrize(("split", "pairs"), [("test", 2), ("train", 14)])
def test_cifar100s_identical_pairs(real, split, pairs):
    if split == "train":
        need_training_split(real, "cifar100")
    data = cifarkit.read(real / "cifar-100-binary", split)
    seen = {}
    twins = [
        (first, k)
        for k, x in enumerate(data.images)
        if (first := seen.setdefault(x.tobytes(), k)) != k
    ]
    assert len(twins) == pairs
    backwards = data.select(slice(None, None, -1))
    assert [verify(d).verdict for d in (backwards, backwards.coarse())] == ["reordered"] * 2
    for one in zip(*twins, strict=True):
        report = verify(data.select(~np.isin(data.ids, one)))
        assert (report.verdict, report.missing, report.leaked) == ("subset", pairs, 0)
    report = verify(data.select([*data.ids, *(second for _, second in twins)]))
    assert (report.duplicated, report.relabelled) == (pairs, 0)


@pytest.mark.parametrize("folder", ["cifar-10-batches-bin", "cifar-10-batches-py"])
def test_a_download_without_its_last_batch_is_refused(real, tmp_path, folder):
    for file in (real / folder).iterdir():
        if not file.name.startswith("data_batch_5"):
            shutil.copy(file, tmp_path)
    with pytest.raises(cifarkit.FormatError, match="only 4 of the 5 training batches"):
        cifarkit.read(tmp_path, "train")


@pytest.mark.parametrize("format_", ["binary", "python"])
@pytest.mark.parametrize("count", [20_000, 40_000])
def test_an_export_of_the_first_batches_lacks_none(cifar10, tmp_path, caplog, format_, count):
    first = cifar10.train.select(slice(count))
    cifarkit.write((first, cifar10.test), tmp_path, format_)
    samples.assert_holds(cifarkit.read(tmp_path, "train"), first.images, first.labels)
    assert caplog.messages == []
