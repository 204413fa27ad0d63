"""Filling a root, on a few images. tests/test_real_published.py judges the bytes."""

import errno
import os
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import cifarkit
import processes
import samples
from cifarkit import CifarError, IntegrityError
from cifarkit._fetching.cache import workspace
from cifarkit._reading.published import remake
from samples import fill_root
from systems import needs_signals, symlink

FOLDER = "cifar-10-batches-py"


# Sends the process a signal just before its Nth event of a kind in the root.
SIGNAL_AT = """
import os, signal
def hook(event, args, seen=[]):
    in_rmtree = event == "os.remove" and args[1] != -1  # It names files relative to their folder.
    if event == {event!r} and (in_rmtree or str(args[0]).startswith({root!r})):
        seen.append(event)
        if len(seen) == {count}:
            os.kill(os.getpid(), signal.{name})
sys.addaudithook(hook)
"""


@pytest.fixture
def splits(tiny10):
    return tiny10.as_splits()


@pytest.fixture
def whole(splits, tmp_path_factory):
    """What a filled root holds."""
    return samples.contents(fill_root("cifar10", tmp_path_factory.mktemp("whole"), splits).parent)


@pytest.fixture
def root(tmp_path):
    return tmp_path / "data"


@pytest.fixture(params=["new folder", "empty folder"])
def either_root(request, root):
    if request.param == "empty folder":
        (root / FOLDER).mkdir(parents=True)
    return root


@pytest.fixture
def filling(tiny10, tmp_path_factory):
    """Starts processes that load the set and then fill a root."""
    source = samples.folder(tmp_path_factory.mktemp("source"), tiny10.files("binary"))
    cifarkit.load("cifar10", source=source)
    return lambda count, root, *preludes: processes.filling(
        count, root, processes.TINY10, *preludes
    )


def failing(code):
    def call(*args, **options):
        raise OSError(code, os.strerror(code))

    return call


def test_a_new_root_gets_the_files_and_nothing_else(tiny10, splits):
    folder = fill_root("cifar10", "~/a/b", splits)
    assert list((Path.home() / "a/b").iterdir()) == [folder]
    names = {*tiny10.files("python"), "batches.meta", "readme.html"}
    assert {path.name for path in folder.iterdir()} == names
    tiny10.assert_is(cifarkit.load("cifar10", source=folder, cache=False))


def test_both_sets_share_a_root(splits, tiny100, root):
    fill_root("cifar10", root, splits)
    folder = fill_root("cifar100", root, tiny100.as_splits())
    assert {path.name for path in root.iterdir()} == {FOLDER, "cifar-100-python"}
    assert {path.name for path in folder.iterdir()} == {"train", "test", "meta", "file.txt~"}
    tiny100.assert_is(cifarkit.load("cifar100", source=folder, cache=False))


def test_a_full_root_is_not_touched(splits, root):
    (fill_root("cifar10", root, splits) / "readme.html").unlink()
    before = samples.snapshot(root)
    assert fill_root("cifar10", root, None) == root / FOLDER  # Nor are the images.
    assert samples.snapshot(root) == before


@pytest.mark.parametrize("has_links", [True, False])
def test_no_file_is_replaced(splits, whole, root, monkeypatch, has_links):
    mine = {f"{FOLDER}/{name}": b"mine" for name in ("data_batch_2", "readme.html", "notes")}
    late = {f"{FOLDER}/data_batch_1": b"written while the draft was"}
    samples.folder(root, mine)
    monkeypatch.setattr(os, "fsync", lambda _: samples.folder(root, late))
    if not has_links:
        monkeypatch.setattr(os, "link", failing(errno.EPERM))
    fill_root("cifar10", root, splits)
    assert samples.contents(root) == whole | mine | late


def test_a_folder_that_appears_meanwhile_is_completed(splits, whole, root, monkeypatch):
    late = {f"{FOLDER}/test_batch": b"mine"}
    monkeypatch.setattr(os, "fsync", lambda _: samples.folder(root, late))
    fill_root("cifar10", root, splits)
    assert samples.contents(root) == whole | late


def test_links_are_followed_to_the_folder_and_kept_in_it(splits, tmp_path, root):
    (elsewhere := tmp_path / "elsewhere").mkdir()
    symlink(elsewhere / "test_batch", tmp_path / "gone")
    root.mkdir()
    symlink(root / FOLDER, elsewhere)
    fill_root("cifar10", root, splits)
    assert len(cifarkit.read(elsewhere / "data_batch_5")) == 10
    assert (elsewhere / "test_batch").is_symlink()
    assert not (tmp_path / "gone").exists()


def test_unofficial_data_is_not_written_as_a_published_file(splits, either_root):
    wrong = splits._replace(test=splits.test.select(slice(None, None, -1)))
    with pytest.raises(IntegrityError, match="test_batch: cannot be made"):
        fill_root("cifar10", either_root, wrong)
    assert samples.contents(either_root).keys() <= {FOLDER}


def test_a_set_with_no_python_edition(synthetic, root):
    with pytest.raises(ValueError, match="synthetic has no published python edition"):
        fill_root("synthetic", root, synthetic)
    assert not root.exists()


@pytest.mark.parametrize(("call", "code"), [("fsync", errno.ENOSPC), ("mkdir", errno.EROFS)])
def test_a_full_or_read_only_disk(splits, either_root, monkeypatch, call, code):
    before = samples.contents(either_root)
    monkeypatch.setattr(os, call, failing(code))
    with pytest.raises(CifarError, match=f"{FOLDER}: cannot be written: {os.strerror(code)}"):
        fill_root("cifar10", either_root, splits)
    assert samples.contents(either_root) == before


@pytest.mark.parametrize("name", ["data", f"data/{FOLDER}"])
def test_a_file_in_place_of_a_folder(splits, tmp_path, root, name):
    before = samples.contents(samples.folder(tmp_path, {name: b"mine"}))
    with pytest.raises(CifarError, match="cannot be written"):
        fill_root("cifar10", root, splits)
    assert samples.contents(tmp_path) == before


def test_a_killed_draft_makes_room_on_a_full_disk(splits, whole, root, monkeypatch):
    samples.folder(draft := root / f".{FOLDER}.{'0' * 16}.draft", {"data_batch_1": b"half"})
    monkeypatch.setattr(os, "fsync", lambda _: draft.exists() and failing(errno.ENOSPC)())
    fill_root("cifar10", root, splits)
    assert samples.contents(root) == whole


def test_of_several_threads_one_does_the_work(splits, whole, root, monkeypatch):
    made, content = [], remake.content
    monkeypatch.setattr(remake, "content", lambda *args: made.append(args[1]) or content(*args))
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: fill_root("cifar10", root, splits), range(4)))
    assert samples.contents(root) == whole
    assert len(made) == 7


@pytest.mark.parametrize("lock", processes.LOCKS_HERE[:3])
def test_several_processes_on_one_root(filling, whole, either_root, lock):
    with filling(4, either_root, processes.LOCKS[lock]) as running:
        assert processes.results(running) == {("7",)}
    assert samples.contents(either_root) == whole


@needs_signals
@pytest.mark.parametrize(
    ("exists", "event", "count"),
    [
        (False, "open", 5),  # Amid the draft.
        (False, "os.rename", 1),  # With a whole draft.
        (False, "os.remove", 1),  # With only the lock left.
        (True, "open", 5),
        (True, "os.link", 4),  # With some files in place.
        (True, "os.remove", 2),  # With all in place, and part of the draft left.
    ],
)
def test_a_kill_leaves_no_half_file_and_the_next_call_tidies(
    filling, splits, whole, root, exists, event, count
):
    (root / FOLDER if exists else root).mkdir(parents=True)
    kill = SIGNAL_AT.format(event=event, count=count, root=str(root), name="SIGKILL")
    with filling(1, root, kill) as (process,):
        assert process.wait(60) == -signal.SIGKILL
    left = samples.contents(root)
    named = {name: content for name, content in left.items() if name in whole}
    assert named.items() <= whole.items()
    assert exists or named in ({}, whole)
    assert left != named
    fill_root("cifar10", root, splits)
    assert samples.contents(root) == whole


@needs_signals
def test_a_suspended_process_holds_nobody_up_and_succeeds_later(
    filling, splits, whole, either_root, monkeypatch
):
    monkeypatch.setattr(workspace, "_LOCK_TIMEOUT", 0.1)
    stop = SIGNAL_AT.format(event="open", count=5, root=str(either_root), name="SIGSTOP")
    with filling(1, either_root, stop) as (process,):
        os.waitpid(process.pid, os.WUNTRACED)
        fill_root("cifar10", either_root, splits)
        assert samples.contents(either_root).items() >= whole.items()
        process.send_signal(signal.SIGCONT)
        assert processes.results([process]) == {("7",)}
    assert samples.contents(either_root) == whole
