"""Files that ask for too much are refused before they get it."""

import gzip
import io
import pickle
import struct
import tarfile
import tracemalloc
import zipfile
import zlib

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.lib import format as npy

import samples
from cifarkit import FormatError, NotFoundError
from cifarkit._reading.formats import limits

HUGE = 3073 * 1_000_000
PIXELS = samples.png(samples.pixels(1)[0])


@pytest.fixture
def refuses(read):
    def check(content, words, name="file"):
        tracemalloc.start()
        try:
            with pytest.raises(FormatError, match=words):
                read({name: content}, at=name)
            assert tracemalloc.get_traced_memory()[1] < 30e6
        finally:
            tracemalloc.stop()

    return check


@pytest.fixture
def small_limits(monkeypatch):
    monkeypatch.setattr(limits, "FREE_BYTES", 5_000_000)


def header(name, size, kind=tarfile.REGTYPE):
    member = tarfile.TarInfo(name)
    member.size, member.type = size, kind
    return member.tobuf(tarfile.GNU_FORMAT)


def zipped(files, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(out := io.BytesIO(), "w", method) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return out.getvalue()


@pytest.mark.parametrize(
    "kind", [tarfile.REGTYPE, tarfile.XHDTYPE, tarfile.GNUTYPE_LONGNAME, tarfile.FIFOTYPE, b"Z"]
)
@pytest.mark.parametrize("size", [HUGE, -512])
def test_a_tar_member_that_claims_too_much(refuses, kind, size):
    content = header("a.txt", 0) + header("test_batch.bin", size, kind) + bytes(1 << 20)
    refuses(gzip.compress(content), "limit|damaged|header is not valid|empty header")


def test_bombs(refuses, small_limits):
    zeros = bytes(3073 * 20_000)
    refuses(zipped({"test_batch.bin": zeros}), "limit")
    refuses(zipped({"a.zip": zipped({"test_batch.bin": zeros})}), "limit")
    refuses(zipped({"test_batch.bin": zeros[:3073]}, zipfile.ZIP_BZIP2), "rare compression")
    refuses(gzip.compress(header("a.txt", 0) + zeros), "limit")
    refuses(gzip.compress(header("a/a.png", 0) * 20_000 + bytes(1024)), "limit")
    images, labels = np.zeros((20_000, 3072), "u1"), np.zeros(20_000, "u1")
    refuses(samples.npz(x=images, y=labels), "limit")
    refuses(samples.matlab(data=images, labels=labels), "limit")
    rows = pa.table({"img": [PIXELS] * 20_000, "label": labels})
    pq.write_table(rows, out := io.BytesIO())
    refuses(out.getvalue(), "limit")


def test_a_zip_member_that_is_larger_than_it_says(refuses):
    content = zipped({"test_batch.bin": bytes(3073 * 20_000)})
    refuses(
        content.replace(struct.pack("<I", 3073 * 20_000), struct.pack("<I", 3073)),
        "not a valid archive",
    )


def test_an_array_header_that_claims_a_huge_shape(refuses):
    claim = {"descr": "|u1", "fortran_order": False, "shape": (10**6, 3072)}
    npy.write_array_header_1_0(out := io.BytesIO(), claim)
    refuses(zipped({"x.npy": out.getvalue() + b"few"}), r"claims the shape \(1000000, 3072\)")


@pytest.mark.parametrize(
    "content",
    [
        *(b"\x80\5}" + code + struct.pack("<Q", HUGE) for code in (b"\x8e", b"\x96", b"\x95")),
        b"\x80\3}B" + struct.pack("<I", HUGE),
        pickle.dumps({"data": np.zeros((7, 3072), "u1")}, 3).replace(b"K\7M", b"J\0\0\0\x7fM"),
        b"\x80\2})" + b"\x85" * 300_000 + b"Ns.",
        b"\x80\2})" + b"2\x86" * 200 + b"Ns.",
    ],
    ids=["bytes8", "bytearray", "frame", "bytes", "shape", "deep key", "doubling key"],
)
def test_a_pickle_that_claims_too_much(refuses, content):
    refuses(content, "not a readable pickle")


def test_a_pickle_bomb_is_refused(refuses, small_limits):
    refuses(gzip.compress(header("a.pkl", 10**6) + b"\x80\4}" + b"\x8f" * 10**6), "limit")
    again = (
        b"c_codecs\nencode\nq\0X" + struct.pack("<I", 10**5) + b"a" * 10**5 + b"Vlatin1\n\x86q\1"
    )
    refuses(b"\x80\2}" + again + b"h\0h\1R" * 1000 + b".", "limit")


@pytest.mark.parametrize("side", [9_000, 12_000, 60_000])
def test_a_huge_image_is_not_decoded(read, side):
    chunk = b"IHDR" + struct.pack(">II", side, side) + PIXELS[24:29]
    content = PIXELS[:12] + chunk + struct.pack(">I", zlib.crc32(chunk)) + PIXELS[33:]
    with pytest.raises(FormatError, match=f"is {side} x {side} pixels|far larger than 32 x 32"):
        read({"cat/a.png": content})


def test_nested_archives_and_folders_are_limited(read, refuses):
    content = zipped({"cat/a.png": PIXELS})
    for _ in range(2):
        content = zipped({"a.zip": content})
    assert len(read(content)) == 1
    refuses(zipped({"a.zip": content}), "inside 3 other archives")
    assert len(read({"a/" * 7 + "cat/a.png": PIXELS})) == 1
    with pytest.raises(NotFoundError, match="up to 8 folders down"):
        read({"a/" * 8 + "cat/a.png": PIXELS})


def test_the_numbers_of_files_and_bytes_are_limited(read, refuses, monkeypatch):
    files = {f"cat/{k}.png": PIXELS for k in range(9)}
    monkeypatch.setattr(limits, "FILES", 8)
    refuses(zipped(files), "over 8 files")
    with pytest.raises(FormatError, match="over 8 files"):
        read(files)
    monkeypatch.setattr(limits, "BYTES", 10**6)
    refuses(bytes(3073 * 400), "over 1 MB")
