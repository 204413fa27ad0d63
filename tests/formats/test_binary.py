import io

import pytest

import samples
from cifarkit import FormatError
from cifarkit._formats import binary


@pytest.mark.parametrize("sample", ["tiny10", "tiny100"])
def test_round_trip(request, sample):
    sample = request.getfixturevalue(sample)
    content = sample.test.binary()
    assert binary.encode(binary.decode(io.BytesIO(content), "file", sample.name)) == content


@pytest.mark.parametrize(
    ("change", "left"), [(lambda c: c[:-1], "3,072"), (lambda c: c + b"\n", "1")]
)
def test_a_ragged_file(tiny10, tmp_path, refused, change, left):
    batch = samples.folder(tmp_path, tiny10.files("binary")) / "data_batch_4.bin"
    batch.write_bytes(change(batch.read_bytes()))
    refused(FormatError, batch, f"with {left} left over", source=tmp_path)
