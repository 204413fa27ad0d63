import io
import json
import struct
import zlib

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

import cifarkit
import samples
from cifarkit import FormatError
from cifarkit._reading.formats.parsing import images
from other_tools import example, smooth_images

IMAGES = samples.pixels(600)
CELLS = [samples.png(image) for image in IMAGES]


@pytest.fixture
def decode(read):
    return lambda cells, **labels: read(
        samples.parquet(cells, **labels or {"label": [0] * len(cells)})
    )


def table(metadata=None, **columns):
    pq.write_table(pa.table(columns, metadata=metadata), out := io.BytesIO(), compression="zstd")
    return out.getvalue()


def from_scanlines(lines):
    def chunk(kind, data):
        return (
            struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
        )

    return CELLS[0][:33] + chunk(b"IDAT", zlib.compress(lines.tobytes())) + chunk(b"IEND", b"")


def by_pillow(cell):
    return np.asarray(Image.open(io.BytesIO(cell)).convert("RGB")).transpose(2, 0, 1)


def test_rows_keep_their_order_across_chunks(decode):
    decoded = decode(CELLS, label=range(600))
    assert np.array_equal(decoded.images, IMAGES)
    assert decoded.labels.tolist() == list(range(600))


def test_the_fast_path_equals_pillow_for_every_filter_on_every_line(decode, monkeypatch):
    rng = np.random.default_rng(0)
    lines = rng.integers(0, 256, (100, 32, 97), np.uint8)
    lines[:, :, 0] = rng.integers(0, 5, (100, 32))
    cells = list(map(from_scanlines, lines))
    monkeypatch.delattr(images, "_decode_with_pillow")
    assert np.array_equal(decode(cells).images, list(map(by_pillow, cells)))


def test_other_kinds_of_png_among_the_usual(decode):
    pil_image = Image.fromarray(IMAGES[1].transpose(1, 2, 0))
    odd = [samples.png(pil_image.convert(mode)) for mode in ("L", "P", "RGBA")]
    cells = [CELLS[0], *odd, samples.png(pil_image, dpi=(72, 72)), CELLS[2]]
    assert np.array_equal(decode(cells).images, list(map(by_pillow, cells)))


@pytest.mark.parametrize(
    ("cell", "words"),
    [
        (None, "is missing"),
        (b"\xff\xd8\xff\xe0 a JPEG", "is (not an image|damaged)"),
        (CELLS[0][:900], "is damaged"),
        (samples.flipped(CELLS[0], 900), "is damaged"),
        (from_scanlines(np.full((32, 97), 5, np.uint8)), "is damaged"),
        (samples.png(Image.new("I;16", (32, 32))), "is not a single image with 8 bits"),
        (CELLS[0][:3072], "is damaged"),
        (samples.png(Image.new("RGB", (64, 16))), "is 64 x 16"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_undecodable_image_names_its_row(decode, cell, words):
    with pytest.raises(FormatError, match=f"file: the image in row 517 {words}"):
        decode([*CELLS[:517], cell, *CELLS[518:]])


@pytest.mark.parametrize(
    ("labels", "words"),
    [
        ({"label": [0, None]}, "row 1 has no label"),
        ({"label": [0, -1]}, "image 1 has the label -1"),
        ({"label": [0.5, 1.0]}, "not a list of whole numbers"),
        ({"score": [0, 1]}, "has no labels"),
    ],
)
def test_unusable_labels(decode, labels, words):
    with pytest.raises(FormatError, match=words):
        decode(CELLS[:2], **labels)


SMOOTH = smooth_images(3)  # Flat images of noise would show no order.
FILES = list(map(samples.png, SMOOTH))
NHWC = SMOOTH.transpose(0, 2, 3, 1).copy()


@pytest.mark.parametrize(
    "column",
    [
        pa.array(FILES),
        pa.array(FILES, pa.large_binary()),
        pa.array([{"path": "a.png", "bytes": cell} for cell in FILES]),
        pa.array([samples.png(image, "BMP") for image in SMOOTH]),
        pa.array([image.tobytes() for image in SMOOTH], pa.binary(3072)),
        pa.array(SMOOTH.reshape(3, -1).tolist()),
        pa.array(SMOOTH.tolist()),
        pa.array(NHWC.tolist(), pa.list_(pa.list_(pa.list_(pa.uint8(), 3), 32), 32)),
        pa.FixedShapeTensorArray.from_numpy_ndarray(NHWC),
    ],
    ids=lambda column: str(column.type),
)
def test_images_as_other_tools_store_them(read, column):
    content = table(id=[5, 6, 7], Image=column, target=pa.array([2, 0, 1], pa.int8()))
    samples.assert_holds(read(content), SMOOTH, [2, 0, 1], "012")


@pytest.mark.parametrize(
    "column",
    [
        [[1] * 3072, None],
        [[1] * 3071, [1] * 3073],
        [[256] * 3072] * 2,
        [[0.5] * 3072] * 2,
        ["a", "b"],
        pa.ExtensionArray.from_storage(
            pa.fixed_shape_tensor(pa.uint8(), [3, 32, 32], permutation=[0, 2, 1]),
            pa.array([[1] * 3072] * 2, pa.list_(pa.uint8(), 3072)),
        ),
    ],
)
def test_a_column_that_holds_no_images_is_refused(read, column):
    with pytest.raises(FormatError, match="file: "):
        read(table(image=column, label=[0, 1]))


@pytest.mark.parametrize(
    "cell", [NHWC[1].tobytes(), samples.png(SMOOTH[1], "BMP")[:3072]], ids=["HWC", "cut BMP"]
)
def test_bare_bytes_among_image_files_are_refused(decode, cell):
    with pytest.raises(FormatError, match="both image files and cells of 3,072 bare bytes"):
        decode([FILES[0], cell])


def test_a_column_of_splits(read):
    content = table(img=CELLS[:3], label=[2, 0, 1], split=["train", "test", "train"])
    samples.assert_holds(read(content, "train"), IMAGES[[0, 2]], [2, 1])


@pytest.mark.parametrize("by", ["label", "batch", "split"])
def test_partitions(tmp_path, by):
    columns = {"img": CELLS[:3], "label": [0, 1, 1], "batch": [0, 0, 1], "split": ["test"] * 3}
    pq.write_to_dataset(pa.table(columns), tmp_path, [by])
    samples.assert_holds(cifarkit.read(tmp_path), IMAGES[:3], [0, 1, 1])


def test_labels_as_names_are_numbered_alike_in_every_split(read):
    files = {
        "train.parquet": table(
            img=CELLS[:3], label=pa.array(["fox", "cat", "dog"]).dictionary_encode()
        ),
        "test.parquet": table(img=CELLS[:1], label=["dog"]),
    }
    samples.assert_holds(read(files, "train"), IMAGES[:3], [2, 0, 1], ["cat", "dog", "fox"])
    samples.assert_holds(read(files, "test"), IMAGES[:1], [1], ["cat", "dog", "fox"])


def test_the_official_classes_in_another_order_get_the_official_numbers(read, tiny100):
    listed = [name.replace("crab", "cra").title() for name in reversed(tiny100.classes)]
    info = {"huggingface": json.dumps({"info": {"features": {"label": {"names": listed}}}})}
    content = table(info, img=CELLS[:2], label=[0, 73])
    samples.assert_holds(read(content), IMAGES[:2], [99, 26], tiny100.classes)


@pytest.mark.parametrize(
    "pattern",
    [
        "data/train-{:05}-of-00012-0a1b2c3d4e5f6789.parquet",
        "train/part-{:05}-1f0e4c2a-77aa-c000.snappy.parquet",
        "split=train/data_{}.parquet",
        "cifar_train_{}.pq",
    ],
)
def test_shards_in_their_order(read, pattern):
    files = {pattern.format(k): table(img=[CELLS[k]], label=[k]) for k in range(12)}
    files |= {"train/_SUCCESS": b"", "train/_metadata": b"PAR1", "README.md": b"# Data"}
    samples.assert_holds(read(files, "train"), IMAGES[:12], range(12))


def test_any_byte_of_the_footer_changed(tmp_path):
    """Asking pyarrow about a damaged column's metadata can abort the process."""
    content = samples.parquet(CELLS[:2], label=[1, 0])
    footer = len(content) - 8 - int.from_bytes(content[-8:-4], "little")
    errors = 0
    for at in range(footer, footer + 400):
        (tmp_path / "a").write_bytes(content[:at] + b"\0" + content[at + 1 :])
        try:
            assert np.array_equal(cifarkit.read(tmp_path / "a").images, IMAGES[:2])
        except FormatError:
            errors += 1
    assert errors > 50


@pytest.mark.parametrize(
    ("cell", "words"),
    [
        *((cell, "the path '1.png'") for cell in ("1.png", {"bytes": None, "path": "1.png"})),
        ({"path": "1.png"}, "the path '1.png'"),
        ({"pixels": 1}, "has no 'bytes'"),
        ([b"a"], "holds neither"),
        ([-98] * 3072, "outside 0"),
        (samples.png(Image.new("RGB", (64, 64))), "is 64 x 64"),
        (bytes(4 * 3072), "12,288 bytes"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_intact_file_with_no_usable_images_is_not_called_damaged(read, cell, words):
    with pytest.raises(FormatError, match=words) as caught:
        read(table(img=[cell], label=[0]))
    assert "fresh copy" not in caught.value.advice


def test_the_parquet_of_tfds_is_named(read):
    content = table(data=[example({"image": CELLS[0], "label": 1})])
    with pytest.raises(FormatError, match=r'(?s)as TFDS writes Parquet.*file_format="tfrecord"'):
        read({"cifar10/3.0.2/cifar10-test.parquet-00000-of-00001": content})


def test_a_partition_with_no_label_is_not_a_class(read):
    files = {
        f"label={name}/0.parquet": table(img=CELLS[:1])
        for name in (1, "__HIVE_DEFAULT_PARTITION__")
    }
    with pytest.raises(FormatError, match="have no label"):
        read(files)
