"""A lack of memory or of file handles is named as such, and is never taken for damage."""

import copy
import errno
import io
import mmap
import pickle
from pathlib import Path

import numpy as np
import pytest

import cifarkit
import samples
from cifarkit import CifarError
from cifarkit._cli.main import main

SHORTAGES = [
    (MemoryError(), "too little memory"),
    (OSError(errno.ENOMEM, "Cannot allocate memory"), "too little memory"),
    (OSError(errno.EMFILE, "Too many open files"), "run out of file handles"),
]
each_shortage = pytest.mark.parametrize(("error", "words"), SHORTAGES)


def raising(error):
    def call(*args, **options):
        raise error

    return call


@each_shortage
@pytest.mark.parametrize(
    "function", [(mmap, "mmap"), (Path, "read_bytes")], ids=["map", "manifest"]
)
def test_the_cache_is_left_alone(
    tiny10, entry, source, monkeypatch, capsys, function, error, words
):
    monkeypatch.setenv("CIFARKIT_SOURCES", str(source))
    before = samples.snapshot(entry.parent)
    with monkeypatch.context() as patch:
        patch.setattr(*function, raising(error))
        with pytest.raises(CifarError, match=words) as caught:
            cifarkit.load("cifar10")
        assert main(["cache", "check", "cifar10"]) == 1
    assert not isinstance(caught.value, cifarkit.IntegrityError)
    said = capsys.readouterr().out
    assert words in said
    assert "damaged" not in said
    assert samples.snapshot(entry.parent) == before


@each_shortage
@pytest.mark.parametrize("edition", samples.ALL_EDITIONS)
def test_no_file_is_blamed(tiny10, tmp_path, monkeypatch, capsys, edition, error, words):
    class Starved(io.BufferedReader):
        def read(self, size=-1):
            if size == 8192 and not self.tell():  # Only the first look at it succeeds.
                return super().read(size)
            raise error

    samples.folder(tmp_path, tiny10.files(edition))
    if isinstance(error, OSError):
        monkeypatch.setattr(Path, "open", raising(error))
    else:
        monkeypatch.setattr(Path, "open", lambda path, mode: Starved(io.FileIO(path)))
    with pytest.raises(CifarError, match=words) as caught:
        cifarkit.read(tmp_path, "test")
    assert isinstance(caught.value, MemoryError) == ("memory" in words)
    with pytest.raises(CifarError, match=words):
        cifarkit.load("cifar10", source=tmp_path, cache=False)
    assert main(["verify", str(tmp_path)]) == 1
    assert words in capsys.readouterr().err


def test_copies_and_later_loads_share_one_map(entry):
    test = cifarkit.load("cifar10").test
    copies = copy.deepcopy(test), pickle.loads(pickle.dumps(test)), cifarkit.load("cifar10").test
    for same in copies:
        assert np.shares_memory(same._storage.images, test._storage.images)
