import pytest

import cifarkit
import samples
from cifarkit import FormatError


@pytest.mark.parametrize("sample", ["tiny10", "tiny100"])
def test_the_size_tells_the_layout_and_the_bytes_come_back(request, read, tmp_path, sample):
    sample = request.getfixturevalue(sample)
    cifarkit.write(read(sample.test.binary()), tmp_path, "binary", "test")
    assert next(tmp_path.glob("*.bin")).read_bytes() == sample.test.binary()


def test_a_size_that_fits_both_layouts_goes_by_the_name(read):
    content = bytes(3073 * 3074)
    assert [len(read({name: content})) for name in ("test_batch.bin", "test.bin")] == [3074, 3073]
    with pytest.raises(FormatError, match="fits both"):
        read(content)


@pytest.mark.parametrize("start", [b"\x1f\x8b\x08", b"PAR1", b"\x80\2}", b"<html", b"\x89PNG"])
def test_records_may_begin_like_another_format(read, start):
    assert read({"a.bin": start.ljust(3073, b"x")}).labels.tolist() == [start[0]]


@pytest.mark.parametrize(
    ("change", "left"), [(lambda c: c[:-1], "3,072"), (lambda c: c + b"\n", "1")]
)
def test_a_ragged_file(tiny10, tmp_path, refused, change, left):
    batch = samples.folder(tmp_path, tiny10.files("binary")) / "data_batch_4.bin"
    batch.write_bytes(change(batch.read_bytes()))
    refused(FormatError, batch, f"with {left} left over", source=tmp_path)
