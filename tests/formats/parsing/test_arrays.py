"""Arrays under any names, and pixels and labels in any usual form."""

import gc
import pickle
import tracemalloc
import warnings
from collections import OrderedDict

import numpy as np
import pyarrow as pa
import pytest

import cifarkit
import samples
from cifarkit import FormatError
from other_tools import arrow, example, nhwc, npy, saved_by_torch, smooth_images, tar, tfrecord

IMAGES, Y = smooth_images(5), np.array([2, 0, 1, 1, 0])
X = nhwc(IMAGES)


def as_npy_files(**arrays):
    return {f"{name}.npy": npy(array) for name, array in arrays.items()}


CONTAINERS = {
    "npz": samples.npz,
    "pickle": lambda **arrays: pickle.dumps(arrays),
    "npy": as_npy_files,
}
each_container = pytest.mark.parametrize("save", CONTAINERS.values(), ids=CONTAINERS)


@each_container
@pytest.mark.parametrize(
    ("images", "labels"),
    [("arr_0", "arr_1"), ("pics", "kinds"), ("x", "lbl"), ("cifar_imgs", "cifar_class_ids")],
)
def test_arrays_may_have_any_unambiguous_names(read, caplog, save, images, labels):
    others = {"ids": np.arange(5), "filenames": np.array(list("abcde")), "mean": X[0] / 2}
    samples.assert_holds(read(save(**{images: X, labels: Y}, **others)), IMAGES, Y)
    assert caplog.messages == []


@each_container
@pytest.mark.parametrize("form", ["x_{} y_{}", "{}X {}Y", "X{} Y{}", "c10_{}_images c10_{}_labels"])
def test_each_split_gets_its_own_labels(read, save, form):
    keys = [*form.format("train", "train").split(), *form.format("test", "test").split()]
    content = save(**dict(zip(keys, [X[::-1], Y + 3, X, Y], strict=True)))
    samples.assert_holds(read(content, "test"), IMAGES, Y)
    samples.assert_holds(read(content, "train"), IMAGES[::-1], Y + 3)


@each_container
@pytest.mark.parametrize(
    ("arrays", "words"),
    [
        ({"a": X, "b": Y, "c": Y[::-1]}, "could each be the labels"),
        ({"a": X, "b": X[::-1], "c": Y, "d": Y}, "labels"),
        ({"x_train": X, "y_test": Y}, "labels"),
        ({"a": X, "index": np.arange(5)}, "labels"),
        ({"a": np.zeros((101, 3072), "u1"), "b": np.arange(101)}, "labels"),
        ({"x_a": X, "y_a": Y[:4], "y_b": Y}, "5 images but 4"),
        ({"x": X, "y": np.eye(3)[Y] + np.eye(3)[Y - 1]}, "or one-hot"),
        ({"x": (X - 120.5) / 64, "y": Y}, "Normalised"),
        ({"x": X / 127.5 - 1, "y": Y}, "Normalised"),
        ({"x": X.astype(int) + 256, "y": Y}, "outside 0 to 255"),
        ({"x": np.where(X.max() == X, np.nan, X), "y": Y}, "outside 0 to 255"),
        ({"x": X[:2], "y": np.array([b"caf\xe9", b"caf\xe8"])}, "not UTF-8"),
        ({"x": X, "y": Y, "classes": np.array([b"a", b"caf\xe9", b"caf\xe8"])}, "not UTF-8"),
    ],
)
def test_what_is_unclear_or_not_exact_is_refused(read, save, arrays, words):
    with pytest.raises(FormatError, match=words):
        read(save(**arrays))


@pytest.mark.parametrize(
    "convert",
    [
        lambda x: x / 255,
        lambda x: x.astype("f4") * np.float32(1 / 255),
        lambda x: (x.astype("f4") / 255).astype("f8"),
        lambda x: (x / 255).astype("f2"),
        lambda x: x.astype("f2"),
        lambda x: x.astype(">i4"),
    ],
)
def test_every_value_comes_back_from_other_types(read, convert):
    every = np.resize(np.arange(256, dtype=np.uint8), IMAGES.shape)
    samples.assert_holds(read(samples.npz(x=convert(every), y=Y)), every, Y)


@pytest.mark.parametrize("dtype", [bool, "u1", "f4"])
@pytest.mark.parametrize("count", [1, 5])
def test_one_hot_labels(read, dtype, count):
    one_hot = np.eye(4, dtype=dtype)[Y[:count]]
    for content in (
        samples.npz(x=X[:count], y=one_hot),
        pickle.dumps((X[:count], one_hot.tolist())),
    ):
        samples.assert_holds(read(content), IMAGES[:count], Y[:count])


FLAT = {
    "npz": lambda flat: samples.npz(x=flat, y=Y),
    "pickle": lambda flat: pickle.dumps({"data": flat, "labels": Y}),
    "matlab": lambda flat: samples.matlab(data=flat, labels=Y),
    "lists": lambda flat: arrow(pa.table({"img": flat.tolist(), "label": Y})),
    "bytes": lambda flat: arrow(pa.table({"img": list(map(bytes, flat)), "label": Y})),
    "tfrecord": lambda flat: tfrecord(
        example({"image_raw": bytes(x), "image/class/label": y})
        for x, y in zip(flat, Y, strict=True)
    ),
}


@pytest.mark.parametrize("save", FLAT.values(), ids=FLAT)
def test_flat_images_are_read_in_the_order_that_they_have(read, caplog, save):
    samples.assert_holds(read(save(IMAGES.reshape(5, -1))), IMAGES, Y)
    samples.assert_holds(read(save(X.reshape(5, -1))), IMAGES, Y)
    assert caplog.messages == []


@pytest.mark.parametrize("save", FLAT.values(), ids=FLAT)
@pytest.mark.parametrize("shape", [(-1, 3, 32, 32), (-1, 32, 32, 3)])
def test_flat_images_that_show_no_order_need_four_axes(read, save, shape):
    noise = samples.pixels(5)
    flat = (noise if shape[1] == 3 else nhwc(noise)).reshape(5, -1)
    with pytest.raises(FormatError, match="may be in CHW order") as caught:
        read(save(flat))
    assert f"reshape{shape}" in caught.value.advice
    samples.assert_holds(read(samples.npz(x=flat.reshape(shape), y=Y)), noise, Y)


def test_flat_images_of_grey_noise_are_not_scrambled(read):
    grey = samples.pixels(5)[:, :1].repeat(3, axis=1)
    for stored in (grey, nhwc(grey)):
        samples.assert_holds(read(samples.npz(x=stored.reshape(5, -1), y=Y)), grey, Y)
    nearly_grey = grey ^ (samples.pixels(5, seed=1) & 1)
    with pytest.raises(FormatError, match="may be in CHW order"):
        read(samples.npz(x=nhwc(nearly_grey).reshape(5, -1), y=Y))


def test_what_write_saves_is_never_rearranged(tmp_path):
    scrambled = X.reshape(IMAGES.shape)
    cifarkit.write(cifarkit.Dataset(scrambled, Y, list("abc")), tmp_path, "python")
    samples.assert_holds(cifarkit.read(tmp_path), scrambled, Y)


@pytest.mark.parametrize(
    ("value", "split"),
    [
        ((X, Y), None),
        ([Y.tolist(), list(X)], None),
        (list(zip(X, Y, strict=True)), None),
        ([{"image": x, "label": y} for x, y in zip(X, Y, strict=True)], None),
        (OrderedDict(pics=X, kinds=Y), None),
        (((np.tile(X, (2, 1, 1, 1)), np.tile(Y, 2)), (X, Y)), "test"),
        ((X, Y, X[:2], Y[:2]), "train"),
        ({"train": (X, Y + 1), "test": (X, Y)}, "test"),
        ({"train": {"data": X, "labels": Y}, "test": {"data": X, "labels": Y + 1}}, "train"),
    ],
)
def test_tuples_and_nested_dicts(read, value, split):
    samples.assert_holds(read(pickle.dumps(value), split), IMAGES, Y)


def test_a_coordinate_is_not_a_label(read):
    content = samples.npz(images=X, x=Y + 1, y=Y + 2, target=Y)
    samples.assert_holds(read(content), IMAGES, Y)


def test_npy_files_by_path_in_shards_and_with_coarse_labels(read, caplog):
    files = as_npy_files(
        x_test_0=X[:2], y_test_0=Y[:2], x_test_1=X[2:], y_test_1=Y[2:], extra=X[:4]
    )
    samples.assert_holds(read(files), IMAGES, Y)
    assert "'extra' has no labels" in caplog.text
    samples.assert_holds(read(files, at="x_test_1.npy"), IMAGES[2:], Y[2:])
    with pytest.raises(FormatError, match="is a single array"):
        read(files, at="y_test_1.npy")
    files = as_npy_files(images=X, fine_labels=Y, coarse_labels=Y // 2)
    dataset = read({f"test/{name}": content for name, content in files.items()}, "test")
    assert (dataset.labels.tolist(), dataset.coarse().labels.tolist()) == ([*Y], [*Y // 2])


def test_a_split_with_a_damaged_header_does_not_vanish(read):
    files = as_npy_files(x_train=X, y_train=Y, x_test=X, y_test=Y)
    with pytest.raises(FormatError, match=r"x_train\.npy: is not a readable array"):
        read(files | {"x_train.npy": files["x_train.npy"][:40]}, "train")


TENSORS = {
    "tuple": lambda torch: (torch.tensor(IMAGES) / 255, torch.tensor(Y)),
    "views": lambda torch: {
        "data": torch.tensor(np.concatenate([X, X]))[5:].permute(0, 3, 1, 2),
        "targets": torch.tensor(np.repeat(Y, 2), dtype=torch.int32)[::2],
    },
    "dataset": lambda torch: torch.utils.data.TensorDataset(torch.tensor(X), torch.tensor(Y)),
    "pairs": lambda torch: list(zip(torch.tensor(IMAGES), torch.tensor(Y), strict=True)),
    "arrays": lambda torch: {"x": X, "y": Y.tolist()},
}


@pytest.mark.filterwarnings("ignore:TypedStorage")
@pytest.mark.parametrize("make", TENSORS.values(), ids=TENSORS)
def test_tensors_in_each_of_torchs_forms(read, make):
    legacy = saved_by_torch(make, _use_new_zipfile_serialization=False)
    for content in (saved_by_torch(make), legacy, pickle.dumps(make(pytest.importorskip("torch")))):
        samples.assert_holds(read(content), IMAGES, Y)


LONE = {
    ".pt": lambda array: saved_by_torch(lambda torch: torch.tensor(array)),
    ".pth": lambda array: saved_by_torch(lambda _: array if array.ndim > 1 else array.tolist()),
    ".pickle": pickle.dumps,
}


@pytest.mark.parametrize("suffix", LONE)
@pytest.mark.parametrize("form", ["x_{} y_{}", "{}_images {}_labels", "{}/data {}/targets"])
def test_images_and_labels_in_two_pickled_files(read, caplog, suffix, form):
    names = [*form.format("train", "train").split(), *form.format("test", "test").split()]
    arrays = zip(names, [X[::-1].copy(), Y + 3, X, Y], strict=True)
    files = {name + suffix: LONE[suffix](array) for name, array in arrays}
    samples.assert_holds(read(files, "train"), IMAGES[::-1], Y + 3)
    samples.assert_holds(read(files, at=names[2] + suffix), IMAGES, Y)
    samples.assert_holds(read(tar(files), "test"), IMAGES, Y)
    assert caplog.messages == []
    with pytest.raises(FormatError, match="is a single array"):
        read(files, at=names[3] + suffix)
    with pytest.raises(FormatError, match="5 images but 4"):
        read(files | {names[3] + suffix: LONE[suffix](Y[:4])}, "test")


RAGGED = np.empty(5, object)
RAGGED[:] = list(X)


@pytest.mark.parametrize("save", [samples.npz, as_npy_files])
@pytest.mark.parametrize(
    "arrays",
    [
        {"x": RAGGED, "y": Y},
        {"x": X, "y": Y.astype(object)},
        {"x": X, "y": Y, "classes": np.array(list("abc"), object)},
    ],
)
def test_an_array_of_objects_is_named_with_advice(read, save, arrays):
    with pytest.raises(FormatError, match=r"(?s)array of Python objects.*allow_pickle") as caught:
        read(save(**arrays))
    assert "fresh copy" not in str(caught.value)


def test_a_dict_in_a_npy_file_is_named_but_is_not_a_split(read):
    with pytest.raises(FormatError, match="array of Python objects"):
        read(npy({"x": X, "y": Y}))
    samples.assert_holds(read(as_npy_files(x=X, y=Y, meta={"seed": 0})), IMAGES, Y)


def test_nothing_in_a_torch_file_is_run(read, tmp_path):
    class Marker:
        def __reduce__(self):
            return open, (str(tmp_path / "called"), "w")

    with pytest.raises(FormatError, match="open, which was not run"):
        read(saved_by_torch(lambda _: {"x": Marker()}))
    assert not (tmp_path / "called").exists()


def test_a_tensor_cannot_reach_past_its_storage_or_the_limit(read):
    def make(torch):
        return torch.zeros(1, 3072, dtype=torch.uint8).expand(10**7, -1), torch.zeros(1)

    with pytest.raises(FormatError, match="limit"):
        read(saved_by_torch(make))
    legacy = saved_by_torch(TENSORS["dataset"], _use_new_zipfile_serialization=False)
    assert legacy.count(b"(K\x05K K K\x03") == 1
    with pytest.raises(FormatError, match="not a readable pickle"):
        read(legacy.replace(b"(K\x05K K K\x03", b"(K\x06K K K\x03"))


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_an_npz_is_never_in_memory_twice(tmp_path, save):
    images = np.tile(X, (1200, 1, 1, 1))
    save(tmp_path / "a.npz", x=images, y=np.tile(Y, 1200))
    tracemalloc.start()
    try:
        dataset = cifarkit.read(tmp_path / "a.npz")
        assert tracemalloc.get_traced_memory()[1] < 1.3 * images.nbytes
    finally:
        tracemalloc.stop()
    assert np.array_equal(dataset.images[-5:], IMAGES)


def test_pickled_batches_are_freed_as_they_are_joined(tmp_path):
    samples.folder(
        tmp_path,
        {
            f"part-{k}.pkl": pickle.dumps((np.tile(IMAGES, (200, 1, 1, 1)), np.tile(Y, 200)))
            for k in range(2)
        },
    )
    gc.disable()
    tracemalloc.start()
    try:
        dataset = cifarkit.read(tmp_path)
        assert tracemalloc.get_traced_memory()[0] < 1.3 * dataset.images.nbytes
    finally:
        tracemalloc.stop()
        gc.enable()


def test_reading_leaves_the_warning_filters_alone(read, monkeypatch):
    content = samples.npz(x=X, y=Y)
    with monkeypatch.context() as patch:
        patch.delattr(warnings, "catch_warnings")
        assert len(read(content)) == 5
