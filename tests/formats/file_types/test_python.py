import os
import pickle
import struct

import numpy as np
import pytest

import samples
from cifarkit import FormatError
from other_tools import smooth_images

IMAGES = smooth_images(3)
DATA = IMAGES.reshape(3, 3072)


@pytest.fixture
def decode(read):
    return lambda content: read({"batch.pkl": content})


@pytest.mark.parametrize("protocol", range(pickle.HIGHEST_PROTOCOL + 1))
@pytest.mark.parametrize(
    "batch",
    [
        {"data": DATA, "labels": [7, 0, 9]},
        {b"filenames": [b"x" * 300] * 3, b"labels": [7, 0, 9], b"data": DATA},
        {"data": np.asfortranarray(DATA), "labels": np.array([7, 0, 9], ">i4")},
        {"data": DATA, "labels": list(np.array([7, 0, 9])), "note": b"", "pair": (1, (2, 3))},
        {"data": IMAGES.transpose(0, 2, 3, 1), "labels": (7, 0, 9), "names": np.array(["a", "b"])},
    ],
)
def test_it_is_parsed_as_a_pickle(decode, batch, protocol):
    decoded = decode(pickle.dumps(batch, protocol))
    assert np.array_equal(decoded.images, IMAGES)
    assert decoded.labels.tolist() == [7, 0, 9]


def test_python_2_strings(decode):
    array = (
        b"cnumpy.core.multiarray\n_reconstruct\ncnumpy\nndarray\nK\0\x85U\1b\x87R"
        b"(K\1K\3M\0\x0c\x86cnumpy\ndtype\nU\2u1K\0K\1\x87R(K\3U\1|NNNK\0K\0K\0tb\x89T"
    )
    pixels = struct.pack("<I", DATA.size) + DATA.tobytes()
    decoded = decode(b"\x80\2}(U\4data" + array + pixels + b"tbU\6labels](K\7K\0K\x09eu.")
    assert np.array_equal(decoded.images, IMAGES)
    assert decoded.labels.tolist() == [7, 0, 9]


@pytest.mark.parametrize("protocol", [0, 2, 4])
def test_another_global_is_refused_uncalled(tiny10, tmp_path, refused, protocol):
    class Marker:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "called"),)

    files = tiny10.files("python") | {"data_batch_2": pickle.dumps({"data": Marker()}, protocol)}
    samples.folder(tmp_path, files)
    refused(FormatError, tmp_path / "data_batch_2", "mkdir", "not run", source=tmp_path)
    assert not (tmp_path / "called").exists()


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (pickle.dumps({"data": np.array([None])}), "an array of Python objects"),
        (b"cnumpy\nload\n.", "numpy.load"),
        (b"(ibuiltins\nobject\n.", "builtins.object"),
        (b"\x80\2\x82\1.", "extension 1"),
        (b"c_codecs\nencode\n(Va\nVrot13\ntR.", "codec 'rot13'"),
        (pickle.dumps([1]), "is a single array"),
        (pickle.dumps({"labels": [1]}), "has no images"),
        (pickle.dumps({"data": DATA / 256, "labels": [1, 2, 3]}), "neither whole nor k"),
        (pickle.dumps({"data": IMAGES[:, :2], "labels": [1, 2, 3]}), "'data' is not"),
        (pickle.dumps({"data": DATA}), "has no labels"),
        (pickle.dumps({"data": DATA, "labels": [1, 2.5, 3]}), "'labels' is not"),
        (pickle.dumps({"data": DATA, "labels": [1, 2**70, 3]}), "'labels' is not"),
        (pickle.dumps({"data": DATA, "labels": [1, 2]}), "3 images but 2"),
        (pickle.dumps({"data": DATA}, 3)[:5000], "cut short"),
        (pickle.dumps({"labels": [70000] * 9}, 2)[:-5], "cut short"),
        (b"", "is empty"),
        (b"Not found. " * 9, "another kind of file"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_pickle_that_is_not_a_batch_is_refused(decode, content, words):
    with pytest.raises(FormatError, match=f"batch.pkl: .*{words}"):
        decode(content)


def test_a_huge_memo_index_takes_no_memory(decode):
    content = pickle.dumps({"data": DATA, "labels": [7, 0, 9]}, 2)
    assert decode(content[:-1] + b"r\xff\xff\xff\x7f.").labels.tolist() == [7, 0, 9]


@pytest.mark.parametrize("module", [b"numpy.core", b"numpy._core"])
def test_saved_under_either_numpy(decode, module):
    content = pickle.dumps({"data": DATA, "labels": list(np.array([7, 0, 9]))}, 3)
    content = content.replace(b"numpy._core", b"numpy.core").replace(b"numpy.core", module)
    samples.assert_holds(decode(content), IMAGES, [7, 0, 9])
