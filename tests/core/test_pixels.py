import numpy as np
import pytest

import cifarkit
import samples
from cifarkit import Normalize

CONSTANTS = [
    (None, 0, 1),
    ("standard", (0.49139968, 0.48215841, 0.44653091), (0.24703223, 0.24348513, 0.26158784)),
    ("legacy", (0.4914, 0.4822, 0.4465), (0.2023, 0.1994, 0.2010)),
    ("symmetric", 0.5, 0.5),
    ("imagenet", (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)),
    (Normalize([0.1, 0.2, 0.3], 0.7), (0.1, 0.2, 0.3), 0.7),
]


@pytest.mark.parametrize("layout", ["NCHW", "NHWC", "flat"])
@pytest.mark.parametrize("dtype", ["float16", "float32", np.float64])
@pytest.mark.parametrize(("normalize", "mean", "std"), CONSTANTS)
def test_arrays_follow_the_formula(tiny10, tmp_path, layout, dtype, normalize, mean, std):
    source = samples.folder(tmp_path, tiny10.files("binary"))
    indices = np.arange(150) % 10
    test = cifarkit.load("cifar10", source=source, cache=False).test.select(indices)
    wide = np.float64 if dtype is np.float64 else np.float32
    hwc = tiny10.test.images[indices].transpose(0, 2, 3, 1).astype(wide)
    expected = ((hwc / 255 - np.array(mean, wide)) / np.array(std, wide)).astype(dtype)
    if layout != "NHWC":
        expected = expected.transpose(0, 3, 1, 2)
    x, _ = test.arrays(layout, dtype, normalize)
    np.testing.assert_array_equal(
        x, expected.reshape(150, 3072) if layout == "flat" else expected, strict=True
    )
    assert x.flags.c_contiguous


def test_the_caller_owns_the_arrays():
    dataset = samples.dataset()
    x, y = dataset.arrays(dtype="uint8")
    assert np.array_equal(x, dataset.images)
    x[:], y[:] = 0, 0
    assert np.array_equal(dataset.images, samples.pixels(10))
    assert dataset.labels.any()


def test_normalize_of_measures_each_channel():
    dataset = samples.dataset(200)
    measured, x = Normalize.of(dataset), dataset.images / 255
    np.testing.assert_allclose(measured.mean, x.mean((0, 2, 3)), rtol=1e-12)
    np.testing.assert_allclose(measured.std, x.std((0, 2, 3)), rtol=1e-12)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"layout": "nchw"}, "'NCHW', 'NHWC', 'flat'"),
        ({"dtype": "int32"}, "'float32', 'float16', 'float64', 'uint8'"),
        ({"dtype": None}, "'float32', 'float16', 'float64', 'uint8'"),
        ({"dtype": "uint8", "normalize": "symmetric"}, "cannot be normalised"),
        ({"normalize": True}, "'standard', 'legacy', 'symmetric', 'imagenet'"),
        ({"normalize": "standard"}, r"Normalize\.of\(dataset\)"),
        ({"normalize": "legacy"}, r"Normalize\.of\(dataset\)"),
    ],
)
def test_wrong_options_list_the_right_ones(options, words):
    with pytest.raises(ValueError, match=words):
        samples.dataset().arrays(**options)


@pytest.mark.parametrize(
    ("mean", "std", "words"),
    [
        (0.5, 0, "above 0"),
        ((125.3, 123.0, 113.9), 63, "0-1 scale"),
        ((0.5, 0.5), 1, "one finite number or three"),
        (0.5, float("nan"), "one finite number or three"),
    ],
)
def test_wrong_constants_are_refused(mean, std, words):
    with pytest.raises(ValueError, match=words):
        Normalize(mean, std)
