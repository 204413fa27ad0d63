"""An overwrite that is interrupted, killed or read at every step in turn."""

import itertools
import os
import re
import shutil
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

import cifarkit
import other_tools
import samples
from cifarkit import CifarError, FormatError
from cifarkit._core.system import renames
from cifarkit._reading import writers

FORMATS = ["binary", "python", "parquet", "folder", "npz"]
CHANGES = ["rename", "replace", "mkdir", "rmdir", "unlink"]
OLD = cifarkit.Dataset(samples.pixels(4, 1), [0, 1, 0, 1], ["a", "b"])
NEW = cifarkit.Dataset(samples.pixels(6, 2), [1, 0, 1, 0, 0, 1], ["x", "y"])


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    def batch_files(split, count, suffix, coarse):
        return {f"data_batch_{k // 2 + 1}{suffix}": slice(k, k + 2) for k in range(0, count, 2)}

    monkeypatch.setattr(writers, "batch_files", batch_files)
    monkeypatch.setattr(os, "fsync", lambda handle: None)
    monkeypatch.setattr(renames, "sleep", lambda seconds: None)


@contextmanager
def stepping(functions, act):
    """Calls `act` with the step's number, before and after each call of these functions."""
    steps, is_acting = itertools.count(), False

    def step():
        nonlocal is_acting
        if not is_acting:
            is_acting = True
            try:
                act(next(steps))
            finally:
                is_acting = False

    def wrapped(real):
        def call(*args, **options):
            step()
            result = real(*args, **options)
            step()
            return result

        return call

    with pytest.MonkeyPatch.context() as patch:
        for owner, name in functions:
            patch.setattr(owner, name, wrapped(getattr(owner, name)))
        yield steps


def changing(act):
    return stepping([(os, name) for name in CHANGES], act)


def which(dataset):
    """Returns "old" or "new", and fails for anything else."""
    expected = OLD if dataset.classes == OLD.classes else NEW
    samples.assert_holds(dataset, expected.images, expected.labels, expected.classes)
    return "old" if expected is OLD else "new"


@pytest.mark.parametrize("format_", FORMATS)
def test_ctrl_c_at_any_step_leaves_a_whole_set(tmp_path, format_):
    def interrupt(step):
        if step == at:
            raise KeyboardInterrupt

    found = set()
    for at in itertools.count():
        cifarkit.write(OLD, path := tmp_path / str(at), format_)
        with suppress(KeyboardInterrupt), changing(interrupt):
            cifarkit.write(NEW, path, format_, "train", overwrite=True)
            break
        found.add(which(cifarkit.read(path)))
    assert found == {"old", "new"}


def killed_states(tmp_path, format_):
    """Returns what a kill at each step would leave, after the drafts have been deleted."""
    cifarkit.write(OLD, tmp_path / "live/data", format_)
    drafts = shutil.ignore_patterns(".cifarkit.*.draft")
    with changing(lambda k: shutil.copytree(tmp_path / "live", tmp_path / str(k), ignore=drafts)):
        cifarkit.write(NEW, tmp_path / "live/data", format_, "train", overwrite=True)
    return sorted(tmp_path.glob("[0-9]*/data"))


@pytest.mark.parametrize("format_", FORMATS)
def test_a_kill_at_any_step_leaves_a_whole_set_or_the_way_to_one(tmp_path, format_):
    found = set()
    for path in killed_states(tmp_path, format_):
        try:
            found.add(which(cifarkit.read(path)))
            continue
        except FormatError as error:
            advice = error.advice
        for inside in [*path.glob("train"), *path.glob("data_batch_*")]:
            with pytest.raises(FormatError, match="killed halfway"):
                cifarkit.read(inside)
        steps = (
            r"whole (\w+) set back: move everything in (\S+) into (\S+), and then delete (\S+)\."
        )
        promised, part, folder, swap = re.search(steps, advice).groups()
        for entry in Path(part).iterdir():
            assert not Path(folder, entry.name).exists()
            shutil.move(entry, folder)
        shutil.rmtree(swap)
        assert which(cifarkit.read(path)) == promised
        found.add(f"mended to {promised}")
    mended = set() if format_ in ("parquet", "npz") else {"mended to old", "mended to new"}
    assert found == {"old", "new", *mended}


@pytest.mark.parametrize("format_", ["binary", "folder"])
def test_writing_again_after_a_kill_works_only_with_overwrite(tmp_path, format_):
    halfway = [path for path in killed_states(tmp_path, format_) if any(path.glob(".*.swap"))]
    assert halfway
    for path in halfway:
        with pytest.raises(FormatError, match="killed halfway"):
            cifarkit.write(OLD, path, format_, "test")
        inside = (f for f in path.rglob("*") if f.is_file())
        files = {f.relative_to(path).as_posix(): f.read_bytes() for f in inside}
        (packed := path.with_name("a.tar")).write_bytes(other_tools.tar(files))
        with pytest.raises(FormatError, match="half-overwritten"):
            cifarkit.read(packed)
        cifarkit.write(NEW, path, format_, "train", overwrite=True)
        assert which(cifarkit.read(path)) == "new"
        assert not any(path.glob(".*"))


@pytest.mark.parametrize("format_", FORMATS)
@pytest.mark.parametrize(("first", "second"), [(OLD, NEW), (NEW, OLD)], ids=["grows", "shrinks"])
def test_an_overwrite_at_any_step_of_a_read_gives_no_mix(tmp_path, format_, first, second):
    def overwrite(step):
        if step == at:
            try:
                cifarkit.write(second, path, format_, "train", overwrite=True)
            except CifarError as error:
                if "is in use" not in error.advice:  # Windows moves no file that is being read.
                    raise

    found = set()
    for at in itertools.count():
        cifarkit.write(first, path := tmp_path / f"{at}/data", format_)
        with stepping([(os, "scandir"), (os, "stat"), (Path, "open")], overwrite) as steps:
            try:
                found.add(which(cifarkit.read(path)))
            except CifarError as error:
                found.add(error.problem.rpartition(": ")[2])
            if next(steps) <= at:
                break
    assert found == {"old", "new", "was overwritten while it was being read."}


@pytest.mark.parametrize("name", ["mine.bin", "mine.pkl"])
def test_a_file_that_another_program_is_writing_is_not_called_damaged(tmp_path, name):
    data = samples.Split(NEW.images, NEW.labels, None)
    content = data.binary() if name == "mine.bin" else data.python()
    (path := tmp_path / name).write_bytes(content[:3073])

    def go_on_writing(step):
        with path.open("ab") as out:
            out.write(content[out.tell() :][:3073])

    with (
        stepping([(Path, "open")], go_on_writing),
        pytest.raises(FormatError, match=r"(?s)was overwritten while.*Read it again"),
    ):
        cifarkit.read(path)


def test_other_files_may_change_during_a_read(tmp_path):
    cifarkit.write(OLD, tmp_path, "binary")
    with stepping([(Path, "open")], lambda k: (tmp_path / f"train_{k}.log").write_text("loss")):
        assert which(cifarkit.read(tmp_path)) == "old"
