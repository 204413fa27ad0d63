"""How long the last source that can deliver is waited for."""

import logging

import pytest

import cifarkit
from cifarkit import DownloadError
from cifarkit._fetching.cache import entry as cache_entry
from cifarkit._fetching.download import retries
from cifarkit._fetching.download.retries import pause as real_pause
from hosts import Answer

CUT = Answer(cut=50_000)
ZENODO_503 = Answer(503, headers={"Retry-After": "59"})


def load():
    return cifarkit.load("cifar10")


@pytest.mark.parametrize(("seconds", "count"), [(25, 4), (59, 4), (300, 2), (601, 0)])
def test_waiting_is_bounded_and_explained(host, refused, waits, caplog, seconds, count):
    host.usual = Answer(429, headers={"Retry-After": seconds})
    refused(DownloadError, f"asks to wait {seconds} s")
    assert waits == [seconds] * count
    assert [record.levelno for record in caplog.records] == [logging.WARNING] * count
    assert all(f"will wait {seconds} s, and retry {host.link}" in m for m in caplog.messages)


@pytest.mark.parametrize("outage", [[Answer(503)] * 15, [ZENODO_503] * 10])
def test_progress_resets_the_limit_on_waiting(tiny10, host, outage):
    host.script = [CUT, *outage] * 3
    tiny10.assert_is(load())
    assert (host.script, host.sent < 1.1 * host.size) == ([], True)


@pytest.mark.parametrize("answer", [Answer(503), ZENODO_503])
def test_retrying_ends_after_ten_minutes_and_keeps_the_bytes(tiny10, host, refused, waits, answer):
    host.script, host.usual = [CUT], answer
    refused(DownloadError, "503")
    assert 540 <= sum(waits) <= 600
    assert max(waits) < 60
    host.usual = Answer()
    tiny10.assert_is(load())
    assert host.sent < 1.1 * host.size


def test_a_working_source_comes_before_extra_retries(tiny10, mirror, waits):
    failing, working = mirror(), mirror()
    failing.script, failing.usual = [CUT], Answer(503)
    tiny10.assert_is(load())
    assert (len(failing.asked), working.sent) == (5, working.size)
    assert sum(waits) < 20


def test_the_last_source_need_not_be_last_in_the_list(tiny10, mirror):
    failing, dead = mirror(), mirror()
    failing.script, dead.usual = [CUT, *[Answer(503)] * 9], Answer(404)
    tiny10.assert_is(load())
    assert (len(dead.asked), failing.sent < 1.1 * failing.size) == (1, True)


def test_a_final_refusal_is_not_retried(host, refused, waits):
    host.script, host.usual = [CUT], Answer(407)
    refused(DownloadError, "407")
    assert waits == []


@pytest.fixture
def signs_of_life(monkeypatch):
    """Lists when the lock is touched, on a clock that only sleeping winds."""
    clock, times = [0], []
    monkeypatch.setattr(retries, "pause", real_pause)
    monkeypatch.setattr(retries, "sleep", lambda seconds: clock.append(clock[-1] + seconds))
    for module in (retries, cache_entry):
        monkeypatch.setattr(module, "monotonic", lambda: clock[-1])
    monkeypatch.setattr(cache_entry.Workspace, "touch_lock", lambda _: times.append(clock[-1]))
    return times


def test_other_processes_see_heartbeats_during_a_long_wait(tiny10, host, signs_of_life):
    host.script = [Answer(429, headers={"Retry-After": "300"})]
    tiny10.assert_is(load())
    assert signs_of_life == list(range(2, 301, 2))


def test_a_long_wait_ends_when_the_set_arrives(tiny10, host, entry, tmp_path, signs_of_life):
    aside = entry.rename(tmp_path / "aside")

    def publish_and_refuse(handler):
        aside.rename(entry)
        handler.reply(Answer(429, headers={"Retry-After": "300"}))

    host.script = [Answer(raw=publish_and_refuse)]
    tiny10.assert_is(load())
    assert (signs_of_life, len(host.asked)) == ([2], 1)


def test_the_wait_for_an_answer_ends_when_the_set_arrives(tiny10, host, entry, tmp_path, waits):
    aside = entry.rename(tmp_path / "aside")

    def publish_and_fall_silent(handler):
        aside.rename(entry)
        handler.server.closing.wait()

    host.script = [Answer(raw=publish_and_fall_silent)]
    tiny10.assert_is(load())
    assert waits == []
