import json

import filelock
import pytest

import cifarkit
import samples
from cifarkit._cli.main import main
from systems import symlink

TOKEN = "0123456789abcdef"
PART = f".cifar10.cifarkit.{TOKEN}.{TOKEN}-{TOKEN}-900.part"
DRAFT = f".cifar10.cifarkit.{TOKEN}.draft"


@pytest.fixture
def run(capsys):
    def call(*args, status=0):
        assert main(["cache", *args, "--json"]) == status
        return {entry["name"]: entry for entry in json.loads(capsys.readouterr().out)["entries"]}

    return call


@pytest.fixture
def source(tiny10, tiny100, tmp_path):
    samples.folder(tmp_path, tiny10.files("binary") | tiny100.files("binary"))
    for name in ("cifar10", "cifar100"):
        cifarkit.load(name, source=tmp_path)
    return tmp_path


def states(entries):
    return {name: entry["state"] for name, entry in entries.items()}


def test_an_empty_cache_is_not_created(run, cache):
    assert run() == run("check") == run("remove", "all") == {}
    assert states(run("check", "cifar10", status=1)) == {"cifar10": "absent"}
    assert states(run("remove", "cifar10")) == {"cifar10": "absent"}
    assert not cache.exists()


def test_list(run, source, cache, capsys):
    size = sum(path.stat().st_size for path in (cache / "cifar10.cifarkit").iterdir())
    samples.folder(cache, {PART.replace("cifar10", "synthetic"): b"12345"})
    entries = run()
    assert states(entries) == {"cifar10": "ready", "cifar100": "ready", "synthetic": "unfinished"}
    assert (entries["cifar10"]["bytes"], entries["cifar10"]["source"]) == (size, str(source))
    assert entries["synthetic"]["leftover_bytes"] == 5
    assert main(["cache", "check"]) == 0
    lines = {" ".join(line.split()) for line in capsys.readouterr().out.splitlines()}
    assert {f"cache {cache}", "ok yes", "name cifar10", f"bytes {size:,}", "state ready"} <= lines


def test_check_finds_what_an_open_cannot_and_the_next_load_repairs_it(
    run, tiny10, source, cache, monkeypatch
):
    samples.damage_in_silence(cache / "cifar10.cifarkit/train-images.npy")
    assert run()["cifar10"]["state"] == "ready"
    entries = run("check", status=1)
    assert states(entries) == {"cifar10": "damaged", "cifar100": "ready"}
    assert "train-images.npy" in entries["cifar10"]["problem"]
    monkeypatch.setenv("CIFARKIT_SOURCES", str(source))
    tiny10.assert_is(cifarkit.load("cifar10"))
    assert states(run("check", "cifar10")) == {"cifar10": "ready"}


def test_remove(run, source, cache):
    samples.folder(cache, {PART: b"x", f"{DRAFT}/test-images.npy": b"x"})
    (cache / "cifar10.cifarkit/manifest.json").write_text("damaged")
    assert main(["cache", "remove"]) == 2
    assert states(run("remove", "cifar10")) == {"cifar10": "removed"}
    assert [path.name for path in cache.iterdir()] == ["cifar100.cifarkit"]
    assert states(run("remove", "all")) == {"cifar100": "removed"}
    assert list(cache.iterdir()) == []
    assert (source / "train.bin").exists()


def test_nothing_that_cifarkit_did_not_write_is_removed(run, tiny10, source, cache):
    mine = [
        *("notes.txt", "manifest.json", "cifar10/train-images.npy", "other.cifarkit/manifest.json"),
        *("cifar10.cifarkit/notes.npy", "cifar10.cifarkit/sub/test-images.npy", "video.part"),
        *(".cifar10.cifarkit.mine.draft/manifest.json", f"{DRAFT}/notes.txt", f"{PART}.txt"),
    ]
    samples.folder(cache, dict.fromkeys(mine, b"mine"))
    links = [cache / "cifar100.cifarkit/test-images.npy", cache / DRAFT.replace("0123", "ffff")]
    links[0].unlink()
    for link, target in zip(links, ("notes.txt", "cifar10"), strict=True):
        symlink(link, cache / target)
    assert len(run("remove", "all")["cifar10"]["other_files_kept"]) == 2
    assert run() == {}
    tiny10.assert_is(cifarkit.load("cifar10", source=source))
    assert all((cache / name).read_bytes() == b"mine" for name in mine)
    assert all(link.is_symlink() for link in links)


def test_a_linked_entry_is_left_alone(run, source, cache):
    shared = (cache / "cifar10.cifarkit").rename(source / "shared")
    symlink(cache / "cifar10.cifarkit", shared)
    assert "is a link" in run("remove", "all", status=1)["cifar10"]["problem"]
    assert states(run()) == {"cifar10": "ready"}


def test_a_newer_format_is_listed_and_left_alone(run, source, cache):
    samples.folder(cache, {"cifar10.cifarkit/manifest.json": b'{"format": 2}', PART: b"x"})
    before = samples.snapshot(cache)
    assert run()["cifar10"]["state"] == run("check", status=1)["cifar10"]["state"] == "newer"
    assert "newer cifarkit" in run("remove", "cifar10", status=1)["cifar10"]["problem"]
    assert main(["info"]) == 0
    assert samples.snapshot(cache) == before


def test_a_set_that_is_being_written_is_not_removed(run, source, cache):
    with filelock.FileLock(cache / ".cifar10.cifarkit.lock"):
        assert "another process" in run("remove", "cifar10", status=1)["cifar10"]["problem"]
        assert run()["cifar10"]["state"] == "ready"
