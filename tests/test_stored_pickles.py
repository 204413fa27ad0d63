"""The pickles in stored/ must open for good. The first release wrote those in pickles-1."""

import copy
import io
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest

import cifarkit
import samples
from batches import EVERYTHING, STORED_STEPS, digest
from processes import apart, needs, python
from systems import not_on_windows

STORED = Path(__file__).with_name("stored")


def stored(name, folder="pickles-1"):
    return pickle.loads((STORED / f"{folder}/{name}.pickle").read_bytes())


def test_a_selection(synthetic):
    dataset = stored("dataset")
    samples.assert_holds(dataset, synthetic.test.images[[1, 0, 1]], [0, 1, 1], ("no", "ja\u0142"))
    assert (dataset.ids.tolist(), dataset.origin) == ([1, 0, 1], None)


def test_a_dataset_from_read_keeps_its_coarse_labels(synthetic):
    dataset = stored("dataset-from-read")
    samples.assert_holds(dataset, synthetic.test.images[:2], [1, 0], ("a", "b"))
    samples.assert_holds(dataset.coarse(), synthetic.test.images[:2], [0, 0], ("all",))


@not_on_windows("cannot unpickle the PosixPath of a cache on another system")
def test_splits_that_refer_to_a_cache(synthetic):
    shutil.copytree(STORED / "cache-1", "cache-1")
    splits = stored("splits-in-cache")
    assert isinstance(splits, cifarkit.Splits)
    for got, split in zip(splits, synthetic, strict=True):
        samples.assert_holds(got, split.images[:2], split.labels[:2], split.classes)
        assert got.origin == split.origin


def test_a_new_pickle_of_a_cached_set_names_no_systems_own_path(synthetic):
    pickled = pickle.dumps(cifarkit.load("synthetic").test)
    assert b"pathlib" not in pickled
    assert np.array_equal(pickle.loads(pickled).images, synthetic.test.images)


def test_settings_and_a_report(synthetic):
    assert stored("settings") == [EVERYTHING, cifarkit.Normalize((0.1, 0.2, 0.3), 0.25)]
    assert stored("report") == cifarkit.verify(synthetic.test.select([0, 0, 5]))


def test_every_error_that_a_caller_can_catch():
    public = ["CifarError", "DownloadError", "FormatError", "IntegrityError", "NotFoundError"]
    kinds = [getattr(cifarkit, name) for name in public]
    kinds += [FileExistsError, cifarkit.FormatError, cifarkit.CifarError]
    for error, kind in zip(stored("errors"), kinds, strict=True):
        assert isinstance(error, kind)
        assert (error.problem, error.advice) == ("What went wrong.", "What to do.")


def test_an_error_whose_module_has_moved_opens_before_cifarkit_is_imported():
    code = "import pickle; print(pickle.loads(b'ccifarkit._store.manifest\\nNewerFormatError\\n.'))"
    assert "cifarkit.CifarError" in python("-c", code)


@pytest.fixture(params=["as stored", "pickled again"])
def opened(request):
    if request.param == "as stored":
        return stored
    return lambda name: pickle.loads(pickle.dumps(stored(name)))


def test_a_loader_in_mid_epoch(opened):
    loader = opened("loader-in-mid-epoch")
    state = loader.state_dict()
    assert (state["epoch"], state["step"], state["global_batch_size"]) == (2, 2, 6)
    assert (state["images"], loader.note) == ("51552c06432a36e2", "mine")
    assert digest(loader) == "fa916fa216f74663"  # As after a break, the next pass is epoch 3.


def test_a_loader_with_a_loaded_state(opened):
    assert digest(opened("loader-resumed")) == "84b90a57c8a2e680"


def test_a_torch_loader(opened):
    torch = pytest.importorskip("torch")
    batches = list(opened("torch-loader"))
    assert batches[0][0].is_contiguous(memory_format=torch.channels_last)
    assert digest(batches) == "57551381d519f631"


@needs("keras", "jax")
def test_a_keras_dataset_in_mid_sweep():
    def rest_of_the_sweep():
        from batches import digest
        from test_stored_pickles import stored

        batches = stored("keras-dataset")
        return digest([batches[1], batches[2]])

    assert apart(rest_of_the_sweep, KERAS_BACKEND="jax") == "f9d1beecd9e73d2c"


def test_the_drop_ins(synthetic):
    ((image, label),) = stored("chainer-dataset")[:]
    expected = synthetic.test.images[0].astype(np.float16) * np.float16(1 / 255)
    assert (image.tobytes(), label) == (expected.tobytes(), 3)
    pytest.importorskip("torchvision")
    for dataset, classes in zip(stored("torchvision-datasets"), (10, 100), strict=True):
        image, label = dataset[0]
        assert np.array_equal(image, synthetic.test.images[0].transpose(1, 2, 0))
        assert (label, len(dataset.classes), dataset.train) == (7, classes, False)


def test_transforms_samplers_and_a_loader_that_has_them():
    kinds = cifarkit.samplers
    expected = [STORED_STEPS, kinds.Balanced(5), kinds.Weighted([1, 2, 3]), kinds.Repeated(2)]
    assert stored("settings", "pickles-2") == expected
    assert digest(stored("loader-resumed", "pickles-2")) == "b45be085902ac94d"


@needs("torch")
def test_an_augmented_dataset(synthetic):
    item = stored("augmented-dataset", "pickles-2")[2]
    assert (item["x"].tolist(), item["y"]) == (synthetic.test.images[2, ..., ::-1].tolist(), 1)


def names_in(pickled):
    """Returns the module and name of each class or function of cifarkit's that a pickle needs."""
    found = set()

    class Recording(pickle.Unpickler):
        def find_class(self, module, name):
            found.add(f"{module}.{name}")
            return super().find_class(module, name)

    Recording(io.BytesIO(pickled)).load()
    return {name for name in found if "cifarkit" in name}


def test_new_pickles_name_only_public_classes(synthetic):
    cached = cifarkit.load("synthetic")
    loader = cifarkit.Loader(
        cached.test, 8, augment=STORED_STEPS, sampler=cifarkit.samplers.Balanced()
    )
    next(iter(loader))
    objects = [cached, loader, cifarkit.verify(synthetic.test.select([0])), *stored("errors")]
    objects += [stored(name) for name in ("dataset-from-read", "settings", "loader-resumed")]
    names = names_in(pickled := pickle.dumps(objects))
    assert {"cifarkit.Dataset", "cifarkit.Loader", "cifarkit.transforms.MixUp"} <= names
    assert [name for name in names if "._" in name] == []
    errors = pickle.loads(pickled)[3:-3]
    assert [*map(type, errors)] == [*map(type, stored("errors"))]


def test_selections_that_are_pickled_together_share_their_pixels():
    parts = samples.dataset(40).split(10)
    pickled = pickle.dumps(parts)
    assert len(pickled) < 1.1 * 40 * 3072
    for first, second in (pickle.loads(pickled), copy.deepcopy(parts), map(copy.copy, parts)):
        assert first._storage is second._storage
        assert np.array_equal(second.images, parts[1].images)
    assert pickle.dumps(parts) == pickled
