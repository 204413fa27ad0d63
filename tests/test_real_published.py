"""The published python files, remade from other copies of the real data."""

import filecmp
import hashlib
import tracemalloc

import numpy as np
import pytest

import cifarkit
import processes
from cifarkit._cli.main import main
from cifarkit._reading.published.editions import EDITIONS
from official import need_training_split
from samples import fill_root


def assert_published(folder, published, files):
    assert filecmp.cmpfiles(folder, published, files, shallow=False)[0] == list(files)


def test_write_gives_cifar10s_files(real, cifar10, tmp_path):
    cifarkit.write(cifar10, tmp_path, "python")
    files = [path.name for path in tmp_path.iterdir()]
    assert len(files) == 7
    assert_published(tmp_path, real / "cifar-10-batches-py", files)


@pytest.mark.parametrize("split", ["train", "test"])
def test_write_gives_cifar100s_files_from_parquet(real, tmp_path, split):
    if split == "train":
        need_training_split(real, "cifar100")
    cifarkit.write(cifarkit.read(real / "hub/cifar100", split), tmp_path, "python", split)
    assert {path.name for path in tmp_path.iterdir()} == {split, "meta"}
    assert_published(tmp_path, real / "cifar-100-python", [split, "meta"])


# NumPy 2.4.0 to 2.4.4 warn when they unpickle the published files.
@pytest.mark.filterwarnings("ignore:.*align should be passed as")
@pytest.mark.parametrize("name", ["cifar10", "cifar100"])
def test_torchvision_accepts_a_folder_made_from_parquet(real, tmp_path, name):
    need_training_split(real, name)
    datasets = pytest.importorskip("torchvision.datasets")
    source = str(real / "hub" / name)
    assert main(["download", name, "--source", source, "--to", str(tmp_path)]) == 0
    for is_train, ours in zip((True, False), cifarkit.load(name), strict=True):
        theirs = getattr(datasets, name.upper())(tmp_path, is_train)  # It checks each file's MD5.
        assert np.array_equal(theirs.data.transpose(0, 3, 1, 2), ours.images)
        assert (theirs.targets, theirs.classes) == (ours.labels.tolist(), list(ours.classes))


def test_filling_holds_no_batch_in_memory(real, cifar10, tmp_path):
    tracemalloc.start()
    try:
        folder = fill_root("cifar10", tmp_path, cifar10)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 10e6
    assert_published(folder, real / folder.name, EDITIONS["cifar10"].sha256)


def test_three_processes_outlive_one_that_is_killed_in_mid_file(real, tmp_path):
    cifarkit.load("cifar10", source=real / "cifar-10-batches-bin")
    with processes.filling(1, tmp_path) as (first,):
        processes.until(lambda: any(tmp_path.glob(".*.draft/data_batch_1")))
        first.kill()
    with processes.filling(3, tmp_path) as running:
        assert processes.results(running) == {("7",)}
    (folder,) = tmp_path.iterdir()
    assert_published(folder, real / folder.name, EDITIONS["cifar10"].sha256)


def test_the_readme_is_the_published_one():
    digest = hashlib.sha256(EDITIONS["cifar10"].strays["readme.html"]).hexdigest()
    assert digest == "4d1c3fb199d6a183ae03f5162b469d7bc04edf2fad9547bd5f224271d52f98e5"
