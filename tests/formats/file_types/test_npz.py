import numpy as np
import pytest

import samples
from cifarkit import FormatError
from other_tools import smooth_images

IMAGES = smooth_images(3)
NHWC = IMAGES.transpose(0, 2, 3, 1)


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
@pytest.mark.parametrize(
    "arrays",
    [
        {"x_test": NHWC, "y_test": np.uint8([[2], [0], [1]])},
        {"data": NHWC[:1], "labels": [0], "test_data": NHWC, "test_labels": [2, 0, 1]},
        {"test_x": IMAGES.reshape(3, -1), "test_y": np.int32([2, 0, 1])},
        {"X_test": np.asfortranarray(IMAGES), "Y_test": [2.0, 0.0, 1.0]},
        {"test_images": NHWC, "test_labels": list("201"), "note": np.array([{}])},
    ],
)
def test_the_usual_names_and_layouts(read, save, arrays):
    samples.assert_holds(read(samples.npz(save, **arrays), "test"), IMAGES, [2, 0, 1], "012")


def test_official_images_bring_their_class_names(read, tiny100):
    test = tiny100.test
    assert read(samples.npz(x=test.images, y=test.labels)).classes == tiny100.classes
    assert read(samples.npz(x=test.images, y=test.coarse)).classes[1] == "fish"
    assert read(samples.npz(x=test.images ^ 1, y=test.labels)).classes[1] == "1"


@pytest.mark.parametrize(
    ("arrays", "words"),
    [
        ({"arr_0": NHWC[:, 1:], "arr_1": [0, 1, 2]}, r"no images: it holds \['arr_0', 'arr_1'\]"),
        ({"x_train": NHWC, "y_train": [0, 1, 2], "x_test": NHWC}, "has no labels"),
        ({"x": NHWC / 256, "y": [0, 1, 2]}, "neither whole nor k / 255"),
        ({"x": np.zeros((3, 64, 64, 3), "u1"), "y": [0, 1, 2]}, r"\(3, 64, 64, 3\)"),
        ({"x": NHWC, "y": np.eye(3) * 0.9}, "not a list of whole numbers"),
        ({"x": NHWC, "y": [0, np.nan, 2]}, "not a list of whole numbers"),
        ({"x": NHWC, "y": np.array([0, 1, 2], object)}, "not a list of whole numbers"),
        ({"x": NHWC, "y": [0, 1, 10**9]}, "outside 0 to 99999"),
        ({"x": NHWC, "y": [0, 1, 2], "classes": ["a", "b"]}, "image 2 has the label 2"),
        ({"x": NHWC, "y": ["a", "A", "b"]}, "may be one class or two"),
    ],
)
def test_unusable_arrays_are_refused(read, arrays, words):
    with pytest.raises(FormatError, match=words):
        read(samples.npz(**arrays))
