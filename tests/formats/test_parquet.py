import io
import struct
import zlib

import numpy as np
import pytest
from PIL import Image

import samples
from cifarkit import FormatError
from cifarkit._formats import parquet, png

IMAGES = samples.pixels(600)
CELLS = [samples.png(image) for image in IMAGES]


def decode(cells, **labels):
    content = samples.parquet(cells, **labels or {"label": [0] * len(cells)})
    return parquet.decode(io.BytesIO(content), "file", "cifar10")


def from_scanlines(lines):
    def chunk(kind, data):
        return (
            struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
        )

    return CELLS[0][:33] + chunk(b"IDAT", zlib.compress(lines.tobytes())) + chunk(b"IEND", b"")


def by_pillow(cell):
    return np.asarray(Image.open(io.BytesIO(cell)).convert("RGB")).transpose(2, 0, 1)


def test_rows_keep_their_order_across_chunks():
    rows = decode(CELLS, label=range(600))
    assert np.array_equal(rows.images, IMAGES)
    assert rows.labels.tolist() == list(range(600))


def test_the_fast_path_equals_pillow_for_every_filter_on_every_line(monkeypatch):
    rng = np.random.default_rng(0)
    lines = rng.integers(0, 256, (100, 32, 97), np.uint8)
    lines[:, :, 0] = rng.integers(0, 5, (100, 32))
    cells = list(map(from_scanlines, lines))
    monkeypatch.delattr(png, "_opened")
    assert np.array_equal(decode(cells).images, list(map(by_pillow, cells)))


def test_other_kinds_of_png_among_the_usual():
    picture = Image.fromarray(IMAGES[1].transpose(1, 2, 0))
    odd = [samples.png(picture.convert(mode)) for mode in ("L", "P", "RGBA")]
    cells = [CELLS[0], *odd, samples.png(picture, dpi=(72, 72)), CELLS[2]]
    assert np.array_equal(decode(cells).images, list(map(by_pillow, cells)))


@pytest.mark.parametrize(
    ("cell", "words"),
    [
        (None, "is missing"),
        (b"\xff\xd8\xff\xe0 a JPEG", "is not a PNG"),
        (CELLS[0][:900], "is a damaged PNG"),
        (samples.flipped(CELLS[0], 900), "is a damaged PNG"),
        (from_scanlines(np.full((32, 97), 5, np.uint8)), "is a damaged PNG"),
        (samples.png(Image.new("RGB", (64, 16))), "is 64 x 16"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_undecodable_image_names_its_row(cell, words):
    with pytest.raises(FormatError, match=f"^file: the image in row 517 {words}"):
        decode([*CELLS[:517], cell, *CELLS[518:]])


@pytest.mark.parametrize(
    ("labels", "words"),
    [
        ({"label": [0, None]}, "row 1 has the label None"),
        ({"label": ["cat", "dog"]}, "row 0 has the label 'cat'"),
        ({"target": [0, 1]}, "has the columns"),
    ],
)
def test_unusable_labels(labels, words):
    with pytest.raises(FormatError, match=words):
        decode(CELLS[:2], **labels)
