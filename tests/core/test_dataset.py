import io
import pickle

import numpy as np
import pytest
from PIL import Image

import cifarkit
import samples
from cifarkit import Dataset
from systems import needs_deleting_in_use


@pytest.fixture
def train(tiny100, tmp_path):
    return cifarkit.load("cifar100", source=samples.folder(tmp_path, tiny100.files("binary"))).train


def test_own_arrays_are_copied_from_either_layout():
    images, labels = samples.pixels(4), np.array([[0], [1], [1], [0]], np.uint8)
    made = [Dataset(x, labels, ["a", "b"]) for x in (images, images.transpose(0, 2, 3, 1))]
    images[:], labels[:] = 0, 0
    for dataset in made:
        assert np.array_equal(dataset.images, samples.pixels(4))
        assert (dataset.labels.tolist(), dataset.labels.dtype) == ([0, 1, 1, 0], np.int64)
        assert (dataset.ids.tolist(), dataset.ids.dtype) == ([0, 1, 2, 3], np.int64)
        assert (dataset.origin, dataset.classes) == (None, ("a", "b"))


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"images": np.zeros((2, 3, 32, 32))}, "uint8"),
        ({"images": np.zeros((2, 3072), np.uint8)}, r"\(N, 3, 32, 32\)"),
        ({"labels": [0]}, "one for each image"),
        ({"labels": [0.0, 1.0]}, "whole numbers"),
        ({"labels": [0, 2]}, "image 1 has 2"),
        ({"labels": [-1, 0]}, "image 0 has -1"),
        ({"classes": "ab"}, "list of names"),
        ({"classes": {"a", "b"}}, "in label order"),
        ({"classes": 2}, "list of names"),
    ],
)
def test_wrong_arrays_are_refused(change, words):
    with pytest.raises(ValueError, match=words):
        Dataset(**{"images": samples.pixels(2), "labels": [0, 1], "classes": ["a", "b"]} | change)


def test_nothing_changes_a_dataset(train):
    for dataset in (train, train.select([3, 1]), pickle.loads(pickle.dumps(samples.dataset()))):
        for name in ("images", "labels", "ids"):
            with pytest.raises(ValueError, match="read-only"):
                getattr(dataset, name)[0] = 0
            with pytest.raises(ValueError, match="WRITEABLE"):
                getattr(dataset, name).setflags(write=True)
            with pytest.raises(AttributeError):
                setattr(dataset, name, None)


@pytest.mark.parametrize("name", ["labels", "classes", "targets", "data", "transform", "anything"])
def test_an_assignment_is_refused_and_says_what_to_write(name):
    with pytest.raises(AttributeError, match=rf"{name} cannot be set.*with_labels.*select"):
        setattr(samples.dataset(), name, [0] * 10)


def test_a_subclass_may_add_attributes_but_nothing_that_a_loader_would_ignore():
    arguments = samples.pixels(2), [0, 1], ["a", "b"]
    named = type("Named", (Dataset,), {})(*arguments)
    named.title = "mine"
    assert (named.title, len(cifarkit.Loader(named, 1))) == ("mine", 2)
    with pytest.raises(AttributeError, match="with_labels"):
        named.targets = [1, 0]
    own_items = type("Own", (Dataset,), {"__getitem__": lambda self, index: (None, 0)})(*arguments)
    with pytest.raises(ValueError, match=r"never call Own\.__getitem__"):
        cifarkit.Loader(own_items, 1)


def test_items(train, tiny100):
    image, label = train[-1]
    assert np.array_equal(image, tiny100.train.images[49])
    assert (type(label), label) == (int, tiny100.train.labels[49])
    assert image.flags.writeable
    assert [label for _, label in train] == tiny100.train.labels.tolist()
    with pytest.raises(IndexError):
        train[50]
    with pytest.raises(TypeError, match="select"):
        train[:2]


@pytest.mark.parametrize(
    "indices",
    [[7, 7, -1, 0], np.arange(50) % 4 == 1, np.s_[40:3:-5], range(49, -1, -1), []],
    ids=str,
)
def test_select(train, tiny100, indices):
    chosen, expected = train.select(indices), np.arange(50)[indices]
    assert np.array_equal(chosen.ids, expected)
    assert np.array_equal(chosen.images, tiny100.train.images[expected])
    assert np.array_equal(chosen.labels, tiny100.train.labels[expected])
    assert np.array_equal(chosen.select(np.s_[1::2]).ids, expected[1::2])
    assert np.array_equal(chosen.select(np.s_[1::2]).images, chosen.images[1::2])
    assert chosen.origin == "cifar100/train"


@pytest.mark.parametrize("kind", [set, frozenset])
def test_a_set_is_taken_in_sorted_order(train, kind):
    indices = kind([40, 8, np.int64(33), 1])
    assert list(indices) != [1, 8, 33, 40]
    assert train.select(indices).ids.tolist() == [1, 8, 33, 40]
    assert train.select(np.s_[::-1]).select_ids(indices).ids.tolist() == [1, 8, 33, 40]
    assert len(train.select(kind())) == 0


@pytest.mark.parametrize("indices", [[50], [-51], [True, False], [0.0], 3, [[0]], {0.5}, {1, "a"}])
def test_wrong_selections_are_refused(train, indices):
    with pytest.raises(ValueError, match="rows must be"):
        train.select(indices)


def test_with_labels_keeps_ids_origin_and_statistics(train):
    chosen = train.select([5, 2])
    other = chosen.with_labels([1, 0], ["no", "yes"])
    assert (other.labels.tolist(), other.classes) == ([1, 0], ("no", "yes"))
    assert (other.ids.tolist(), other.origin) == ([5, 2], "cifar100/train")
    assert np.array_equal(*(d.arrays(normalize="standard")[0] for d in (chosen, other)))
    assert chosen.with_labels([99, 0]).classes == train.classes


def test_coarse_follows_the_current_labels(train, tiny100):
    assert np.array_equal(train.coarse().labels, tiny100.train.coarse)
    coarse = train.select([4, 9]).with_labels([1, 0], ["whale", "tank"]).coarse()
    assert [coarse.classes[k] for k in coarse.labels] == ["vehicles_2", "aquatic_mammals"]
    assert (coarse.ids.tolist(), len(coarse.classes)) == ([4, 9], 20)
    for wrong in (coarse, samples.dataset()):
        with pytest.raises(ValueError, match="needs CIFAR-100"):
            wrong.coarse()


def test_a_cached_dataset_pickles_as_its_path(train):
    chosen = train.select([9, 2, 2]).coarse()
    images = chosen.images
    pickled = pickle.dumps(chosen)
    assert len(pickled) < 3072
    again = pickle.loads(pickled)
    assert np.array_equal(again.images, images)
    assert (again.labels.tolist(), again.origin) == (chosen.labels.tolist(), chosen.origin)


@needs_deleting_in_use
def test_such_a_pickle_refuses_another_file_at_that_path(train, cache):
    pickled = pickle.dumps(train)
    file = cache / "cifar100.cifarkit/train-images.npy"
    file.unlink()
    np.save(file, samples.pixels(50, seed=99))
    with pytest.raises(cifarkit.IntegrityError, match="has changed"):
        pickle.loads(pickled)[0]


@pytest.mark.filterwarnings("ignore:.*not writable")
@pytest.mark.parametrize("name", ["images", "labels", "ids"])
@pytest.mark.parametrize("kind", ["cached", "in memory", "selected"])
def test_an_edit_through_torch_reaches_only_the_array_that_was_edited(train, tiny100, kind, name):
    torch = pytest.importorskip("torch")
    images, labels = tiny100.train.images, tiny100.train.labels
    dataset = {
        "cached": train,
        "in memory": Dataset(images, labels, train.classes),
        "selected": train.select([*range(50), 0]).select(np.s_[:49]),
    }[kind]
    count, earlier = len(dataset), dataset.select(np.s_[:])
    loader = cifarkit.Loader(earlier, 50, dtype="uint8")
    torch.from_numpy(getattr(dataset, name)).zero_()
    later = dataset.select(np.s_[:]), pickle.loads(pickle.dumps(dataset))
    for other in (earlier, *later, cifarkit.concat([dataset]), dataset.split(0)[0]):
        samples.assert_holds(other, images[:count], labels[:count])
        assert other.ids.tolist() == list(range(count))
    for got in (dataset.arrays(dtype="uint8"), zip(*dataset, strict=True), loader.batch(0, 0)):
        got_images, got_labels = got
        assert np.array_equal(got_images, images[:count])
        assert np.array_equal(got_labels, labels[:count])
    tiny100.assert_is(cifarkit.load("cifar100"))


@pytest.mark.filterwarnings("ignore:.*not writable")
@pytest.mark.parametrize("name", ["images", "labels", "ids"])
def test_an_edit_through_torch_reaches_none_of_the_datasets_own_loaders(train, tiny100, name):
    torch = pytest.importorskip("torch")
    options = {"dtype": "uint8", "with_ids": True}
    earlier = cifarkit.Loader(train, 50, **options)
    items = cifarkit.torch.AugmentedDataset(train, **options)
    torch.from_numpy(getattr(train, name)).zero_()
    expected = tiny100.train.images, tiny100.train.labels, np.arange(50)
    for loader in (earlier, cifarkit.Loader(train, 50, **options)):
        assert all(map(np.array_equal, loader.batch(0, 0), expected))
    assert all(map(np.array_equal, items[7], [column[7] for column in expected]))


def test_a_notebook_shows_the_true_pixels():
    dataset = samples.dataset(1)
    grid_image = np.asarray(Image.open(io.BytesIO(dataset._repr_png_())))
    tile = dataset.images[0].transpose(1, 2, 0).repeat(2, 0).repeat(2, 1)
    corners = np.argwhere((grid_image == tile[0, 0]).all(2))
    assert any(np.array_equal(grid_image[y : y + 64, x : x + 64], tile) for y, x in corners)
    assert dataset.select([])._repr_png_().startswith(b"\x89PNG")
