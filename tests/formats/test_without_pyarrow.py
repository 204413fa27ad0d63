"""pyarrow can be installed and still fail to load, as its newest releases do beside NumPy 1."""

import sys

import numpy as np
import pytest

import cifarkit
import samples


@pytest.mark.parametrize(
    ("numpy", "advice"), [("1.26.4", "numpy>=2"), ("2.1.0", "--upgrade pyarrow")]
)
def test_reading_and_writing_say_what_to_install(tmp_path, monkeypatch, numpy, advice):
    cifarkit.write(samples.dataset(), tmp_path / "old")
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    monkeypatch.setattr(np, "__version__", numpy)
    with pytest.raises(cifarkit.CifarError, match=f"(?s)need pyarrow.*{advice}"):
        cifarkit.read(tmp_path / "old")
    with pytest.raises(cifarkit.CifarError, match=f"(?s)need pyarrow.*{advice}"):
        cifarkit.write(samples.dataset(), tmp_path / "new")
    assert not (tmp_path / "new").exists()
