import pickle
import struct

import numpy as np
import pytest

import samples
from cifarkit import FormatError
from other_tools import smooth_images

IMAGES = smooth_images(3)
DATA = IMAGES.reshape(3, 3072)


@pytest.mark.parametrize("compress", [True, False])
@pytest.mark.parametrize("labels", [np.uint8([2, 0, 1]), np.array([[2.0, 0.0, 1.0]])])
@pytest.mark.parametrize("names", [np.array(["a", "bé", "c d"], object), ["a", "bé", "c d"]])
def test_as_scipy_writes_it(read, compress, labels, names):
    others = {"batch_label": "testing batch 1 of 1", "z": 1j, "options": {"a": 1}, "none": []}
    files = {
        "mine.mat": samples.matlab(compress, data=DATA, labels=labels, **others),
        "batches.meta.mat": samples.matlab(compress, label_names=names),
    }
    samples.assert_holds(read(files, "test"), IMAGES, [2, 0, 1], ["a", "bé", "c d"])


def test_big_endian(read):
    def element(kind, data):
        return struct.pack(">II", kind, len(data)) + data + bytes(-len(data) % 8)

    def matrix(name, array, kind):
        head = element(6, struct.pack(">II", 9, 0)) + element(5, struct.pack(">ii", *array.shape))
        return element(14, head + element(1, name) + element(kind, array.tobytes("F")))

    header = b"MATLAB 5.0 MAT-file".ljust(124) + b"\1\0MI"
    labels = np.array([[300], [0], [1]], ">u2")
    content = header + matrix(b"data", DATA, 2) + matrix(b"labels", labels, 4)
    samples.assert_holds(read(content), IMAGES, [300, 0, 1])


def test_the_hdf5_kind_is_named(read):
    with pytest.raises(FormatError, match=r"(?s)v7\.3.*save -v7"):
        read(b"MATLAB 7.3 MAT-file".ljust(600))


@pytest.mark.parametrize("compress", [True, False])
def test_any_byte_of_the_headers_changed(read, compress):
    """SciPy's own reader crashes on some of these."""
    content = samples.matlab(compress, labels=np.uint8([2, 0, 1]), data=DATA)
    errors = 0
    for at in range(124, 250):
        try:
            assert read(content[:at] + b"M" + content[at + 1 :]).images.shape == IMAGES.shape
        except FormatError:
            errors += 1
    assert errors > 50


def test_class_lists_stay_with_their_own_set(read, tiny100):
    meta = {"fine_label_names": list("abc"), "coarse_label_names": list("xy")}
    files = {
        "test_batch": pickle.dumps({"data": DATA, "labels": [2, 0, 1]}),
        "test": pickle.dumps({"data": DATA, "fine_labels": [2, 0, 1], "coarse_labels": [1, 0, 0]}),
        "meta": pickle.dumps(meta),
    }
    assert read(files, at="test_batch").classes == ("0", "1", "2")
    files["batches.meta"] = pickle.dumps({"label_names": list("pqr")})
    assert read(files, at="test_batch").classes == ("p", "q", "r")
    samples.assert_holds(read(files, at="test").coarse(), IMAGES, [1, 0, 0], "xy")
