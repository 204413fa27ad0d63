"""Several processes, several users, and runs that end badly."""

import errno
import os
import shutil
import signal
import stat
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

import cifarkit
import processes
import samples
from cifarkit import CifarError, IntegrityError
from cifarkit._cli.main import main
from cifarkit._fetching.cache import workspace
from hosts import Answer
from processes import LOCKS, TINY10
from systems import IS_WINDOWS, needs_modes, needs_signals

CHANGES = {"open", "write", "flush", "close", "mkdir", "rename", "replace", "unlink", "rmdir"}


def load(**options):
    return cifarkit.load("cifar10", **options)


def names(folder):
    return [path.name for path in folder.iterdir()]


@contextmanager
def umask(mask):
    before = os.umask(mask)
    try:
        yield
    finally:
        os.umask(before)


@contextmanager
def as_user(number):
    """Root may do anything, so it steps down, into one group for all. Others stay who they are."""
    if os.geteuid():
        yield
        return
    os.setresgid(60_000, 60_000, 0)
    os.setresuid(60_000 + number, 60_000 + number, 0)
    try:
        yield
    finally:
        os.setresuid(0, 0, 0)
        os.setresgid(0, 0, 0)


@pytest.fixture
def public(entry, source):
    """A folder that any user can reach, with a copy in `source`. `entry` has done the imports."""
    with tempfile.TemporaryDirectory() as name:
        shutil.copytree(source, Path(name, "source"))
        for path in [Path(name), *Path(name).rglob("*")]:
            path.chmod(0o777)
        yield Path(name)


@pytest.mark.parametrize("lock", processes.LOCKS_HERE)
def test_eight_processes_on_one_empty_cache(tiny10, host, cache, lock):
    host.usual = Answer(rate=400_000)
    with processes.loading(8, LOCKS[lock], TINY10) as running:
        assert processes.results(running) == {tiny10.pixel_hashes}
    assert (len(host.asked) == 1) == (lock == "working")
    assert names(cache) == ["cifar10.cifarkit"]


def test_other_processes_continue_when_the_lock_holder_is_killed(tiny10, host, cache):
    host.script = [Answer(stall=host.size // 2)]
    with processes.loading(1, TINY10, processes.PATIENT) as (holder,):
        processes.until(host.stalled.is_set)
        with processes.loading(7, TINY10, progress=True) as waiting:
            for process in waiting:
                assert "waiting for the process" in process.stderr.readline()
            holder.kill()
            assert processes.results(waiting) == {tiny10.pixel_hashes}
    assert len(host.asked) == 2
    assert host.sent < 1.1 * host.size
    assert names(cache) == ["cifar10.cifarkit"]


@needs_signals
def test_the_wait_for_a_suspended_lock_holder_times_out(tiny10, host, cache, monkeypatch):
    monkeypatch.setattr(workspace, "_LOCK_TIMEOUT", 0.3)
    host.script = [Answer(rate=50_000, slow=100_000)]
    with processes.loading(1, TINY10) as (holder,):
        processes.until(lambda: host.sent > 110_000)
        holder.send_signal(signal.SIGSTOP)
        tiny10.assert_is(load())
        holder.send_signal(signal.SIGCONT)
        assert processes.results([holder]) == {tiny10.pixel_hashes}
    assert names(cache) == ["cifar10.cifarkit"]


@pytest.mark.parametrize("busy", [0, 3])
def test_a_live_lock_holder_is_waited_for(tiny10, host, monkeypatch, busy):
    monkeypatch.setattr(workspace, "_LOCK_TIMEOUT", 2.5)
    host.script = [Answer(503, headers={"Retry-After": 1.2})] * busy
    host.usual = Answer(rate=None if busy else host.size / 5)
    # Only the waits that the host asks for: a third back-off can, by chance, outlast the patience.
    no_back_off = "from cifarkit._fetching.download import retries; retries._BACK_OFF = 0"
    with processes.loading(1, TINY10, no_back_off):
        processes.until(lambda: host.asked)
        tiny10.assert_is(load())
    assert len(host.asked) == busy + 1


def test_loading_a_local_copy_stops_another_process_download_without_waiting(tiny10, host, source):
    host.usual = Answer(rate=10_000)
    with processes.loading(1, TINY10) as (holder,):
        processes.until(lambda: host.asked)
        tiny10.assert_is(load(source=source))
        assert processes.results([holder]) == {tiny10.pixel_hashes}
    assert host.sent < host.size


def test_a_failure_is_forgotten_if_another_process_has_succeeded(tiny10, host, entry, tmp_path):
    aside = entry.rename(tmp_path / "aside")

    def publish_and_refuse(handler):
        aside.rename(entry)
        handler.reply(Answer(429, headers={"Retry-After": "3600"}))

    host.script = [Answer(raw=publish_and_refuse)]
    tiny10.assert_is(load())


def every_state_of(folder, run, copies):
    """Copies `folder` whenever `run` has changed it: all that kill -9 could leave behind."""
    seen = []

    def look(frame, event, function):
        if event == "c_return" and function.__name__ in CHANGES:
            state = {path: path.stat().st_size for path in folder.rglob("*")}
            if state and state not in seen:
                seen.append(state)
                shutil.copytree(folder, copies / str(len(seen)))

    sys.setprofile(look)
    try:
        run()
    finally:
        sys.setprofile(None)
    return [copies / str(k + 1) for k in range(len(seen))]


@pytest.mark.parametrize("mending", [False, True])
def test_a_kill_at_any_moment_is_recovered_from(tiny10, host, cache, tmp_path, mending):
    load()  # For its imports too, which are slow to watch.
    if mending:
        samples.overwrite(cache / "cifar10.cifarkit/test-images.npy", b"damaged")
    else:
        shutil.rmtree(cache)
    states = every_state_of(cache, load, tmp_path)
    assert len(states) > 15
    for state in states:
        try:
            shutil.copytree(state, offline := state.with_suffix(".offline"))
            tiny10.assert_is(load(cache=offline, download=False))
        except CifarError:
            assert mending or not (state / "cifar10.cifarkit").exists()
        held = sum(part.stat().st_size for part in state.glob("*.part"))
        host.pieces.clear()
        tiny10.assert_is(load(cache=state))
        assert host.sent <= host.size - held + 1024
        assert names(state) == ["cifar10.cifarkit"]


@contextmanager
def files_up_to(size):
    resource = pytest.importorskip("resource")
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def test_a_disk_that_fills_during_the_download(tiny10, mirror, refused, cache):
    host, unused = mirror(), mirror()
    with files_up_to(100_000):
        refused(CifarError, f"{cache}: cannot write the cache", "cache=False")
    tiny10.assert_is(load())
    assert (host.starts, unused.asked) == ([0, 100_000 - 1024], [])
    assert names(cache) == ["cifar10.cifarkit"]


@contextmanager
def full_when(is_full):
    def fsync(_):
        if is_full():
            raise OSError(errno.ENOSPC, "No space left on device")

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "fsync", fsync)
        yield


@pytest.mark.parametrize("files", range(5))
def test_a_disk_that_fills_later_keeps_the_download(tiny10, host, refused, cache, files):
    with full_when(lambda: len(list(cache.glob("*.draft/*"))) > files):
        refused(CifarError, "No space left", "cache=False")
    tiny10.assert_is(load())
    assert len(host.asked) == 1
    assert names(cache) == ["cifar10.cifarkit"]


def test_a_killed_runs_draft_is_deleted_to_free_space(tiny10, source, cache):
    dead = samples.folder(cache / f".cifar10.cifarkit.{'0' * 16}.draft", {"test-images.npy": b""})
    with full_when(dead.exists):
        tiny10.assert_is(load(source=source))


def test_a_failed_refresh_keeps_the_good_copy(tiny10, entry, tmp_path):
    arrays = {path: path.stat() for path in entry.glob("*.npy")}
    with pytest.raises(IntegrityError):
        load(
            source=samples.folder(
                tmp_path / "bad", tiny10.files("binary") | {"test_batch.bin": b""}
            )
        )
    with full_when(lambda: True):
        tiny10.assert_is(load(source=samples.folder(tmp_path / "good", tiny10.files("python"))))
    assert all(os.path.samestat(path.stat(), status) for path, status in arrays.items())
    tiny10.assert_is(load(download=False))
    assert names(entry.parent) == [entry.name]


@pytest.mark.parametrize("state", ["as written", "copied", "with a stale lock"])
@needs_modes
def test_another_user_opens_a_read_only_cache(tiny10, public, caplog, state):
    cache = public / "cache"
    load(source=public / "source", cache=cache)
    if state == "copied":
        os.utime(cache / "cifar10.cifarkit/train-images.npy", (1, 1))
    elif state == "with a stale lock":
        (cache / ".cifar10.cifarkit.lock").touch()
    shutil.copytree(public / "source", public / "other")
    for path in [cache, *cache.rglob("*")]:
        path.chmod(0o555 if path.is_dir() else 0o444)
    before = samples.snapshot(cache)
    with as_user(1):
        tiny10.assert_is(load(cache=cache))
        tiny10.assert_is(load(cache=cache, source=public / "other"))
        with pytest.raises(CifarError, match="cannot write the cache: Permission denied"):
            cifarkit.load("synthetic", cache=cache)
    assert (samples.snapshot(cache), caplog.messages) == (before, [])


@needs_modes
def test_a_damaged_read_only_cache_is_refused_as_damaged(public):
    load(source=public / "source", cache=public)
    samples.overwrite(public / "cifar10.cifarkit/test-images.npy", b"damaged")
    public.chmod(0o555)
    with as_user(1), pytest.raises(IntegrityError, match=r"test-images.npy.*\n.*cannot write"):
        load(source=public / "source", cache=public)


@needs_modes
def test_a_source_that_may_not_be_read_is_skipped(tiny10, public, monkeypatch, caplog):
    shutil.copytree(public / "source", public / "closed").chmod(0o444)
    monkeypatch.setenv("CIFARKIT_SOURCES", f"{public}/closed,{public}/source")
    with as_user(1):
        tiny10.assert_is(load(cache=public / "cache"))
    assert "Permission denied" in caplog.text


@needs_modes
def test_a_set_that_may_not_be_removed_is_said_to_be_kept(public, monkeypatch, capsys):
    load(source=public / "source", cache=public)
    monkeypatch.setenv("CIFARKIT_CACHE", str(public))
    for mode in (0o555, 0):
        (public / "cifar10.cifarkit").chmod(mode)
        with as_user(1):
            assert main(["cache", "remove", "all"]) == 1
        assert "Permission denied" in capsys.readouterr().out


@needs_modes
def test_an_unreadable_entry_is_named_and_not_fetched(public, host):
    load(source=public / "source", cache=public)
    (public / "cifar10.cifarkit").chmod(0)
    with as_user(1), pytest.raises(CifarError, match="cannot be read: Permission denied"):
        load(cache=public)
    assert host.asked == []


@pytest.mark.parametrize("mask", [0o002, 0o022, 0o077])
@needs_modes
def test_everything_gets_the_umasks_permissions(host, tmp_path, mask):
    cache, modes = tmp_path / "cache", {}

    def look_and_reply(handler):
        modes.update({path: path.stat().st_mode for path in cache.iterdir()})
        handler.reply(Answer())

    host.script = [Answer(cut=50_000), Answer(raw=look_and_reply)]
    with umask(mask):
        load(cache=cache)
    modes |= {path: path.stat().st_mode for path in [cache, *cache.rglob("*")]}
    assert {path.suffix for path in modes} == {"", ".lock", ".part", ".cifarkit", ".npy", ".json"}
    for path, mode in modes.items():
        widest = 0o777 if stat.S_ISDIR(mode) else 0o444 if path.suffix == ".npy" else 0o666
        assert stat.S_IMODE(mode) == widest & ~mask


@pytest.mark.skipif(IS_WINDOWS or os.geteuid() != 0, reason="only root can be two users")
def test_a_group_shares_a_cache(tiny10, public, host):
    load(cache=False)  # For its imports.
    cache = public / "cache"
    host.root = public
    shutil.copy(host.file, public)
    host.script = [Answer(cut=50_000), Answer(403)]
    with umask(0o002):
        with as_user(1), pytest.raises(CifarError, match="403"):
            load(cache=cache)
        with as_user(2):
            tiny10.assert_is(load(cache=cache))
        assert host.starts[-1] > 0
        samples.overwrite(cache / "cifar10.cifarkit/test-images.npy", b"damaged")
        with as_user(1):
            tiny10.assert_is(load(cache=cache))
    assert names(cache) == ["cifar10.cifarkit"]
