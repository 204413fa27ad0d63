import pickle
import shutil

import numpy as np
import pytest

pytest.importorskip("torchvision")

import cifarkit
import samples
from cifarkit.compat.torchvision import CIFAR10, CIFAR100
from official import need_training_split
from systems import IS_WINDOWS, needs_fork


@pytest.fixture
def root(tiny10, tmp_path):
    return samples.folder(tmp_path / "data/cifar-10-batches-py", tiny10.files("python")).parent


@pytest.fixture
def torchvision():
    return pytest.importorskip("torchvision")


@pytest.mark.parametrize("name", ["CIFAR10", "CIFAR100"])
def test_on_the_real_files_it_is_torchvisions(torchvision, real, name):
    need_training_split(real, name.lower())
    for train in (True, False):
        arguments = str(real), train, torchvision.transforms.ToTensor(), hex
        theirs = getattr(torchvision.datasets, name)(*arguments)
        ours = getattr(cifarkit.compat.torchvision, name)(*arguments)
        assert isinstance(ours, type(theirs))
        assert (vars(ours).keys(), repr(ours)) == (vars(theirs).keys(), repr(theirs))
        np.testing.assert_array_equal(ours.data, theirs.data, strict=True)
        for key in ("root", "train", "targets", "classes", "class_to_idx", "base_folder"):
            assert repr(getattr(ours, key)) == repr(getattr(theirs, key))
        for index in (0, 9999, -1):
            assert ours[index][0].equal(theirs[index][0])
            assert ours[index][1] == theirs[index][1]
        assert len(ours + theirs) == 2 * len(theirs)


@pytest.mark.parametrize("kind", ["python", "binary", "parquet"])
def test_a_root_in_any_format_works_and_keeps_its_files(tiny10, tiny100, tmp_path, kind):
    for dataset, sample in [(CIFAR10, tiny10), (CIFAR100, tiny100)]:
        root = samples.folder(tmp_path / sample.name, sample.files(kind))
        before = samples.contents(root)
        image, label = dataset(root, train=False, download=True)[3]
        assert (image.mode, type(label), label) == ("RGB", int, sample.test.labels[3])
        assert np.array_equal(image, sample.test.images[3].transpose(1, 2, 0))
        assert samples.contents(root).items() >= before.items()


def test_download_is_needed_once_and_errors_are_torchvisions(tiny100, root, server, monkeypatch):
    samples.archive(server.root / "cifar-100-python.tar.gz", tiny100.files("python"))
    monkeypatch.setenv("CIFARKIT_SOURCES", server.url)
    for place in (root, "absent"):  # The first holds only the other set.
        with pytest.raises(
            RuntimeError, match=r"not found or corrupted\. You can use download=True"
        ):
            CIFAR100(place)
    assert not server.asked
    assert len(CIFAR100(root, download=True)) == len(CIFAR100(root)) == 50
    with pytest.raises(IndexError):
        CIFAR100(root)[50]


def test_a_damaged_root_is_refused_even_with_a_warm_cache(root, caplog):
    cifarkit.load("cifar10", source=root)
    next(root.rglob("data_batch_2")).write_bytes(b"")
    with pytest.raises(RuntimeError, match="data_batch_2"):
        CIFAR10(root)
    assert len(CIFAR10(root, download=True)) == 50
    assert "data_batch_2" in caplog.text


def test_it_needs_no_writable_cache(root, cache):
    cache.write_text("a file, where the folder should be")
    assert len(CIFAR10(root)) == 50


def test_edits_subclasses_and_pickles_work_and_reach_the_fast_loader(tiny10, root, cache):
    dataset = CIFAR10(root, target_transform=(9).__sub__)
    dataset.targets[0] = 2
    fast = dataset.to_dataset()
    assert (fast.origin, fast.labels.tolist()) == ("cifar10/train", [y for _, y in dataset])
    dataset.data[0] = 255
    assert np.asarray(dataset[0][0]).min() == 255 > CIFAR10(root).data[0].min()

    class Odd(CIFAR10):
        def __init__(self, *args, **options):
            super().__init__(*args, **options)
            self.data, self.targets = self.data[1::2], np.array(self.targets)[1::2]

    if not IS_WINDOWS:  # It cannot delete a file that is mapped.
        shutil.rmtree(cache)
    for edited in (pickle.loads(pickle.dumps(dataset)), Odd(root)):
        fast = edited.to_dataset()
        ((images, labels),) = cifarkit.Loader(fast, 50, layout="NHWC", dtype="uint8")
        assert np.array_equal(images, [np.asarray(image) for image, _ in edited])
        assert (fast.origin, labels.tolist()) == (None, [label for _, label in edited])


def test_to_dataset_refuses_to_leave_anything_out(tiny10, root):
    class Shifted(CIFAR10):
        def __getitem__(self, index):
            image, label = super().__getitem__(index)
            return image, (label + 1) % 10

    class Batched(CIFAR10):
        def __getitems__(self, indices):
            return [(self[index][0], 0) for index in indices]

    plain = type("Renamed", (CIFAR10,), {})(root, target_transform=abs).to_dataset()
    samples.assert_holds(plain, tiny10.train.images, tiny10.train.labels)
    rng = np.random.default_rng(0)
    for dataset, words in [
        (CIFAR10(root, transform=np.asarray), "transform: .* to the loader as augment="),
        (type("Heir", (Shifted,), {})(root), r"Heir\.__getitem__"),
        (Batched(root), r"Batched\.__getitems__"),
        (CIFAR10(root, target_transform=lambda label: rng.integers(10)), "random target_transform"),
    ]:
        with pytest.raises(ValueError, match=words):
            dataset.to_dataset()


def test_a_subclass_for_other_files_does_not_get_cifar(torchvision, root):
    class Other(CIFAR10):
        base_folder = "ciFAIR-10"

    with pytest.raises(RuntimeError, match="not found"):
        Other(root)


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning", "ignore:.*worker processes")
@pytest.mark.parametrize("method", [pytest.param("fork", marks=needs_fork), "spawn"])
def test_workers_see_the_edits(torchvision, root, method):
    from torch.utils.data import DataLoader

    dataset = CIFAR10(root, transform=torchvision.transforms.PILToTensor())
    dataset.data[7], dataset.targets = 0, [1] * 50
    ((images, labels),) = DataLoader(dataset, 50, num_workers=1, multiprocessing_context=method)
    assert np.array_equal(images, dataset.data.transpose(0, 3, 1, 2))
    assert labels.tolist() == [1] * 50


def test_a_subclass_with_its_own_check_gets_its_edited_files(torchvision, real, tmp_path):
    class Poisoned(CIFAR10):
        def _check_integrity(self):
            return True

    folder = tmp_path / "cifar-10-batches-py"
    edited = {"data": np.ones((2, 3072), np.uint8), "labels": [7, 7]}
    samples.folder(folder, {"test_batch": pickle.dumps(edited)})
    shutil.copy(real / folder.name / "batches.meta", folder)
    assert Poisoned(tmp_path, train=False).to_dataset().labels.tolist() == [7, 7]


def test_a_subclass_keeps_torchvisions_hooks(tiny10, root):
    class Halved(CIFAR10):
        def download(self):
            self._name = "asked"

        def _load_meta(self):
            super()._load_meta()
            self.targets = [target // 2 for target in self.targets]

        def __len__(self):
            return 5

    class Empty(CIFAR10):
        def __init__(self):
            super(CIFAR10, self).__init__("nowhere")

    halved = Halved(root, download=True)
    assert (halved._name, halved.targets) == ("asked", (tiny10.train.labels // 2).tolist())
    assert CIFAR10(root, download=True)._check_integrity()
    assert Empty().root == "nowhere"
    with pytest.raises(ValueError, match="5 items but 50 images"):
        halved.to_dataset()


def test_cifar100s_attributes_pasted_into_a_subclass_mean_cifar100(torchvision, tiny100, tmp_path):
    pasted = {k: v for k, v in vars(torchvision.datasets.CIFAR100).items() if k[0] != "_"}
    root = samples.folder(tmp_path / "root", tiny100.files("binary"))
    assert type("Imbalanced", (CIFAR10,), pasted)(root).to_dataset().origin == "cifar100/train"
