import json
import shutil
from pathlib import Path

import pytest

import cifarkit
import samples
from cifarkit._cli.main import main
from systems import symlink

COMMAND = ["download", "cifar10", "--to", "data"]


@pytest.fixture
def folder(tiny10, tmp_path, cache, capsys):
    """A folder that the command has filled, from a source that is no longer there."""
    source = samples.folder(tmp_path, tiny10.files("parquet"))
    assert main([*COMMAND, "--source", str(source), "--json"]) == 0
    shutil.rmtree(cache)
    return Path(json.loads(capsys.readouterr().out)["folder"])


def test_the_folder_holds_the_set(tiny10, folder):
    assert folder == Path("data/cifar-10-batches-py").absolute()
    tiny10.assert_is(cifarkit.load("cifar10", source=folder))


def test_a_full_folder_needs_no_source_and_no_cache(folder, cache):
    before = samples.snapshot(folder.parent)
    assert main(COMMAND) == 0
    assert samples.snapshot(folder.parent) == before
    assert not cache.exists()


def test_a_missing_file_comes_from_the_sources(tiny10, folder, server, monkeypatch):
    before = samples.contents(folder)
    (folder / "data_batch_3").unlink()
    assert main(COMMAND) == 1
    samples.archive(server.root / "cifar-10-python.tar.gz", tiny10.files("python"))
    monkeypatch.setenv("CIFARKIT_SOURCES", server.url)
    assert main(COMMAND) == 0
    assert samples.contents(folder) == before


def test_wrong_files_are_named_and_kept(folder, capsys):
    samples.damage_in_silence(folder / "data_batch_2")
    (folder / "batches.meta").write_bytes(b"")
    (folder / "test_batch").unlink()
    before = samples.contents(folder)
    assert main(COMMAND) == 1
    out, err = capsys.readouterr()
    assert (out, err.count("is not the published file")) == ("", 2)
    assert f"{folder / 'data_batch_2'}: " in err
    assert f"{folder / 'batches.meta'}: " in err
    assert samples.contents(folder) == before


def test_a_dangling_link_is_not_a_published_file(folder, capsys):
    (folder / "test_batch").unlink()
    symlink(folder / "test_batch", "gone")
    assert main(COMMAND) == 1
    assert "test_batch: cannot be read: it is a dangling link" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("name", "to", "words"),
    [
        ("synthetic", "data", "synthetic has no published python edition"),
        ("cifar10n", "data", "only cifar10 and cifar100"),
        ("cifar10", "", "--to must be a path"),
    ],
)
def test_a_usage_error_writes_nothing(capsys, name, to, words):
    assert main(["download", name, "--to", to]) == 2
    assert words in capsys.readouterr().err
    assert list(Path().iterdir()) == []
