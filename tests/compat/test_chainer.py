import sys

import numpy as np
import pytest

import samples
from cifarkit.compat.chainer import get_cifar, get_cifar10, get_cifar100, preprocess_cifar

IMAGES, LABELS = samples.pixels(4), [3, 1, 4, 1]


@pytest.fixture
def sources(tiny10, tiny100, tmp_path, monkeypatch):
    samples.folder(tmp_path, tiny10.files("binary") | tiny100.files("binary"))
    monkeypatch.setenv("CIFARKIT_SOURCES", str(tmp_path))


@pytest.mark.parametrize(("ndim", "shape"), [(1, (3072,)), (3, (3, 32, 32))])
@pytest.mark.parametrize("scale", [1.0, 255, 0.3])
@pytest.mark.parametrize("dtype", [None, np.float16, "float64"])
def test_images_are_scaled_as_in_chainer(sources, tiny100, ndim, shape, scale, dtype):
    expected = tiny100.test.images.astype(dtype or np.float32).reshape(-1, *shape) * (scale / 255)
    images, labels = get_cifar100(True, ndim, scale, dtype)[1]._datasets
    np.testing.assert_array_equal(images, expected, strict=True)
    np.testing.assert_array_equal(labels, tiny100.test.labels.astype(np.int32), strict=True)


@pytest.mark.parametrize("spelling", ["withlabel", "with_label"])
def test_every_function_takes_withlabel_and_with_label(sources, spelling):
    for wanted in (True, False):
        option = {spelling: wanted}
        splits = [*get_cifar10(**option), *get_cifar100(**option), *get_cifar(10, **option)]
        for split in [*splits, preprocess_cifar(IMAGES, LABELS, **option)]:
            assert isinstance(split, np.ndarray) != wanted


def test_red_chainers_positional_order(sources, tiny10):
    train, _ = get_cifar(10, False, 1, 255.0, None)
    assert np.array_equal(train, tiny10.train.images.reshape(50, 3072))
    assert np.array_equal(preprocess_cifar(train, None, False, 3, 255.0, None), tiny10.train.images)


def test_pairs_and_slices():
    pixels = IMAGES.astype(np.float32)
    dataset = preprocess_cifar(pixels, LABELS)
    assert np.array_equal(pixels, IMAGES)
    assert (len(dataset), dataset[2][0].shape, dataset[2][1]) == (4, (3, 32, 32), 4)
    assert [label for _, label in dataset[1:3]] == [1, 4]


def test_a_device_gives_tensors_on_it(sources):
    torch = pytest.importorskip("torch")
    for device in ("meta", torch.device("cpu")):
        image, label = get_cifar10(device=device)[0][5]
        assert image.device == label.device == torch.device(device)
    assert (image.dtype, label.dtype) == (torch.float32, torch.int32)
    assert np.array_equal(image.numpy(), get_cifar10()[0][5][0])
    with pytest.raises(ValueError, match="'cpu' or 'cuda:0'"):
        get_cifar10(device=-1)


def test_a_device_without_torch(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(ImportError, match="install torch"):
        get_cifar10(device="cpu")


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: get_cifar10(ndim=2), "ndim must be one of 1, 3"),
        (lambda: get_cifar10(dtype="foo"), "'float32'"),
        (lambda: preprocess_cifar(IMAGES, [1.7, 2, 3, 4]), "whole numbers"),
        (lambda: get_cifar(20), "one of 10, 100"),
        (lambda: get_cifar10(dtype="uint8"), "'float32'"),
        (lambda: get_cifar100(withlabel=True, with_label=False), "only one"),
        (lambda: preprocess_cifar(IMAGES.transpose(0, 2, 3, 1), LABELS), "images must be"),
        (lambda: preprocess_cifar(IMAGES, LABELS[:3]), "the same length"),
    ],
)
def test_wrong_arguments_are_refused_before_any_loading(call, words):
    with pytest.raises(ValueError, match=words):
        call()
