"""One host: resuming, retrying, and what arrives."""

import io
import random
import signal
import sys
from email.utils import formatdate

import numpy as np
import pytest

import cifarkit
import hosts
import processes
import samples
from cifarkit import DownloadError, FormatError, IntegrityError
from cifarkit._fetching.download import download
from hosts import Answer
from systems import IS_WINDOWS

PAGE = b"\n<!DOCTYPE html><title>Sign in to the Wi-Fi</title>"


def load(**options):
    return cifarkit.load("cifar10", **options)


def interrupted(host, **answer):
    """Leaves the first half of the file in the cache."""
    host.script = [Answer(cut=host.size // 2, **answer), Answer(403)]
    with pytest.raises(DownloadError):
        load()
    for record in (host.asked, host.headers, host.pieces):
        record.clear()


@pytest.mark.parametrize("framing", ["length", "chunked"])
@pytest.mark.parametrize("validator", ["ETag", "Last-Modified", None])
@pytest.mark.parametrize("cached", [True, False])
def test_a_cut_connection_resumes(tiny10, host, waits, framing, validator, cached):
    host.usual = Answer(cut=25_000, framing=framing, validator=validator)
    tiny10.assert_is(load(cache=cached))
    assert len(host.asked) > 7
    assert host.sent < 1.1 * host.size
    assert waits == []


def test_a_later_run_resumes(tiny10, host, cache):
    interrupted(host)
    tiny10.assert_is(load())
    assert host.starts == [host.size // 2 - 1024]
    assert [path.name for path in cache.iterdir()] == ["cifar10.cifarkit"]


@pytest.mark.parametrize("name", ["SIGTERM"] if IS_WINDOWS else ["SIGKILL", "SIGINT", "SIGTERM"])
def test_a_stopped_process_is_resumed(tiny10, host, cache, name):
    how = getattr(signal, name)
    host.script = [Answer(stall=host.size // 2)]
    with processes.loading(1, processes.TINY10) as (first,):
        processes.until(lambda: any(p.stat().st_size > 0.45 * host.size for p in cache.glob("*")))
        first.send_signal(how)
        assert first.wait() == (1 if IS_WINDOWS else -how)
    tiny10.assert_is(load())
    assert host.sent < 1.1 * host.size
    assert [path.name for path in cache.iterdir()] == ["cifar10.cifarkit"]


def test_bytes_reach_the_file_as_they_arrive(host, cache):
    """These few would fit in any Python's file buffer, and be lost with a killed process."""
    host.script = [Answer(stall=2000)]
    with processes.loading(1, processes.TINY10):
        processes.until(lambda: any(part.stat().st_size for part in cache.glob("*.part")))
        assert [part.stat().st_size for part in cache.glob("*.part")] == [2000]


def test_the_hubs_finished_file_is_not_fetched_again(tiny10, server, monkeypatch):
    samples.folder(server.hub("cifar10") / "plain_text", tiny10.files("parquet"))
    monkeypatch.setenv("HF_ENDPOINT", server.url)
    monkeypatch.setenv("CIFARKIT_SOURCES", "hub")
    server.script = [Answer(), Answer(403)]
    with pytest.raises(DownloadError):
        load()
    tiny10.assert_is(load())
    assert [path.split("/")[-1].split("-")[0] for path in server.asked] == ["train", "test", "test"]


def test_a_resume_follows_a_redirect_to_another_host(tiny10, mirror):
    front, storage = mirror(), mirror()
    front.usual = Answer(302, headers={"Location": f"{storage.link}?signature=1"})
    storage.script = [Answer(cut=100_000)]
    tiny10.assert_is(load(source=front.link))
    assert storage.starts == [0, 100_000 - 1024]


def test_a_server_that_ignores_range_starts_over(tiny10, host):
    interrupted(host)
    host.usual = Answer(ranges=False)
    tiny10.assert_is(load())
    assert (len(host.asked), host.sent) == (1, host.size)


@pytest.mark.parametrize(
    "answer",
    [
        Answer(416),
        Answer(206, b"x" * 2000),
        Answer(206, b"x" * 2000, {"Content-Range": "bytes 5-2004/2005"}),
    ],
)
def test_a_wrong_range_starts_over(tiny10, host, answer):
    interrupted(host)
    host.script = [answer]
    tiny10.assert_is(load())
    assert host.starts[1:] == [0]


@pytest.mark.parametrize("validator", ["ETag", "Last-Modified", None])
@pytest.mark.parametrize("change", ["other bytes", "longer", "shorter"])
def test_a_changed_file_starts_over(tiny10, host, caplog, validator, change):
    content = host.file.read_bytes()
    size = {"other bytes": host.size, "longer": host.size * 2 // 3, "shorter": host.size * 3}[
        change
    ]
    host.size = host.file.write_bytes(np.random.default_rng(0).bytes(size))
    interrupted(host, validator=validator)
    host.file.write_bytes(content)
    hosts.touch_later(host.file)
    host.usual = Answer(validator=validator)
    tiny10.assert_is(load())
    assert host.starts[1:] == [0]
    assert "cifarkit skipped" not in caplog.text  # The two were never read as one.


@pytest.mark.parametrize(("validator", "noticed"), [("ETag", 1), ("Last-Modified", 1), (None, 0)])
def test_a_change_far_from_the_resume_point_starts_over(tiny10, host, caplog, validator, noticed):
    """With no validator, only the content can tell."""
    content = host.file.read_bytes()
    host.file.write_bytes(samples.flipped(content, 5000))
    interrupted(host, validator=validator)
    host.file.write_bytes(content)
    hosts.touch_later(host.file)
    host.usual = Answer(validator=validator)
    tiny10.assert_is(load())
    assert host.starts[1:] == [0]
    assert ("cifarkit skipped" not in caplog.text) == noticed


@pytest.mark.parametrize("at", [5000, -1])
def test_a_part_that_was_damaged_on_disk_is_fetched_again(tiny10, host, cache, at):
    interrupted(host)
    (part,) = cache.iterdir()
    part.write_bytes(samples.flipped(part.read_bytes(), at))
    tiny10.assert_is(load())
    assert host.starts[1:] == [0]


def test_a_cut_that_looks_like_the_end_resumes(tiny10, host):
    host.usual = Answer(cut=50_000, framing="close")
    tiny10.assert_is(load())
    assert host.sent < 1.1 * host.size


def test_a_wrong_file_with_no_size_is_not_retried_for_ever(host, refused, cache):
    host.file.write_bytes(host.file.read_bytes()[:50_000])
    for ranges in (True, False):
        host.usual = Answer(framing="close", ranges=ranges)
        refused(FormatError, "cut short")
    assert (host.starts, list(cache.iterdir())) == ([0, 48_976, 0, 0, 48_976], [])


def test_a_restarted_download_counts_its_progress_from_zero(tiny10, host):
    host.script = [Answer(cut=host.size - 1, headers={"ETag": "old"})]
    host.usual = Answer(cut=25_000)
    tiny10.assert_is(load())


@pytest.mark.parametrize("body", [b"", b'{"error": "quota"}', b"Access denied. " * 200])
def test_a_short_error_message_keeps_the_partial_download(tiny10, host, body):
    host.script = [Answer(cut=150_000), Answer(200, body)]
    tiny10.assert_is(load())
    assert host.sent < 1.1 * host.size


@pytest.mark.parametrize(("cut", "requests"), [(None, 1), (100_000, 3)])
def test_a_wrong_file_is_fetched_again_only_if_it_was_resumed(
    tiny10, host, refused, cache, cut, requests
):
    tiny10.test.images[0, 0, 0, 0] ^= 1
    samples.archive(host.file, tiny10.files("binary"))
    host.script = [Answer(cut=cut)]
    refused(IntegrityError, f"{host.link}/top/test_batch.bin", source=host.link)
    assert len(host.asked) == requests
    assert list(cache.iterdir()) == []


def test_cut_connections_with_no_range_support_are_not_retried_for_ever(host, refused):
    host.usual = Answer(cut=50_000, ranges=False)
    refused(DownloadError, host.link, "cut short")
    assert len(host.asked) == 7


@pytest.mark.parametrize("status", [408, 429, 500, 502, 503, 504])
def test_retries_back_off_and_are_bounded(tiny10, host, refused, waits, status):
    host.script = [Answer(status)] * 9
    random.seed(0)
    before = random.getstate()
    refused(DownloadError, host.link, status)
    assert len(host.asked) == 5
    for wait, least in zip(waits, [0.5, 1, 2, 4], strict=True):
        assert least <= wait <= 1.5 * least
    assert random.getstate() == before
    tiny10.assert_is(load())


def test_a_connection_that_is_dropped_before_any_answer_is_retried(tiny10, host):
    host.script = [Answer(raw=lambda handler: None)] * 4
    tiny10.assert_is(load())


def test_an_outage_is_retried_for_longer_once_data_has_arrived(host, refused, waits):
    nowhere = f"{hosts.closed_port()}/a.tgz"
    refused(DownloadError, "cannot connect to the host: Connection refused", source=nowhere)
    assert len(waits) == 1
    host.script, host.usual = [Answer(cut=50_000)], Answer(302, headers={"Location": nowhere})
    for least, most in ((550, 600), (30, 50)):  # The second run only finds the first one's bytes.
        waits.clear()
        refused(DownloadError, "cannot connect")
        assert least < sum(waits) <= most


@pytest.mark.parametrize(
    "headers",
    [
        {"Retry-After": "7"},
        {"RateLimit": '"resolvers";r=0;t=7'},
        {"RateLimit": '"api";r=9;t=250, "resolvers";r=0;t=7', "Retry-After": "soon"},
    ],
)
@pytest.mark.parametrize("status", [429, 503])
def test_a_wait_is_obeyed(tiny10, mirror, waits, status, headers):
    busy, other = mirror(), mirror()
    busy.script = [Answer(status, headers=headers)]
    tiny10.assert_is(load())
    assert (waits, other.asked) == ([7], [])


def test_a_wait_until_a_date_goes_by_the_servers_clock(tiny10, host, waits):
    def answer(handler):
        handler.send_response_only(503)
        handler.send_header("Date", formatdate(1000, usegmt=True))
        handler.send_header("Retry-After", formatdate(1007, usegmt=True))
        handler.end_headers()

    host.script = [Answer(raw=answer)]
    tiny10.assert_is(load())
    assert waits == [7]


@pytest.mark.parametrize(
    "answer",
    [
        Answer(200, PAGE),
        Answer(200, PAGE, {"Content-Type": "application/gzip"}),
        Answer(200, b"Access denied", {"Content-Type": "text/html; charset=utf-8"}),
        Answer(200, PAGE + b" " * 2000, framing="chunked", endless=True),
    ],
)
def test_a_web_page_is_reported_and_keeps_the_partial_download(tiny10, host, refused, answer):
    interrupted(host)
    host.script = [answer]
    refused(DownloadError, host.link, "a web page arrived")
    tiny10.assert_is(load())
    assert host.starts[1] > 0


@pytest.mark.parametrize("headers", [{"Content-Type": "text/html"}, {"Content-Encoding": "gzip"}])
def test_a_mislabelled_archive_is_accepted(tiny10, host, headers):
    host.usual = Answer(headers=headers, cut=100_000)
    tiny10.assert_is(load())


@pytest.mark.parametrize(("body", "words"), [(b"", "is empty"), (b"{}", "is not a .tar.gz")])
def test_any_other_body_is_not_an_archive(host, refused, body, words):
    host.usual = Answer(200, body)
    refused(FormatError, host.link, words)


@pytest.mark.parametrize(
    "answer",
    [
        Answer(framing="chunked", endless=True),
        Answer(framing="close", endless=True),
        Answer(framing="close", endless=True, headers={"Content-Length": 10**12}),
    ],
)
def test_a_body_stops_at_the_cap(host, refused, cache, monkeypatch, answer):
    lengths, delete = [0], download.PartFile.delete
    monkeypatch.setattr(
        download.PartFile, "delete", lambda p: (lengths.append(p.length), delete(p))
    )
    host.usual = answer
    refused(DownloadError, host.link, "far larger than expected")
    assert max(lengths) <= (0 if answer.headers else 2 * 60 * 3072 + 1_000_000)
    assert (len(host.asked), list(cache.iterdir())) == (1, [])


def test_without_a_cache_a_download_stays_in_memory(tiny10, host, cache):
    tiny10.assert_is(load(cache=False))
    assert list(cache.parent.iterdir()) == []


def test_any_run_of_faults_gives_the_right_data_or_a_download_error(tiny10, host, tmp_path):
    rng = random.Random(0)
    editions = [
        samples.archive(tmp_path / edition, tiny10.files(edition)).read_bytes()
        for edition in ("binary", "python")
    ]

    def swap(handler):
        host.file.write_bytes(rng.choice(editions))

    def fault():
        cut = Answer(
            cut=rng.randrange(host.size // rng.choice([1, 100])),
            ranges=rng.random() < 0.8,
            validator=rng.choice(["ETag", None]),
            framing=rng.choice(["length", "chunked"]),
        )
        others = [Answer(503), Answer(416), Answer(404), Answer(200, PAGE), Answer(raw=swap)]
        return rng.choice([cut] * 8 + others)

    failures = 0
    for trial in range(40):
        host.script = [fault() for _ in range(rng.randrange(1, 8))]
        while True:
            faults = len(host.script)
            try:
                tiny10.assert_is(load(cache=tmp_path / str(trial)))
                break
            except DownloadError:
                assert faults
                failures += 1
        assert len(list((tmp_path / str(trial)).iterdir())) == 1
    assert failures > 5


@pytest.mark.parametrize(
    ("terminal", "progress", "shown"),
    [(True, None, True), (False, None, False), (False, True, True), (True, False, False)],
)
def test_progress_bars(host, monkeypatch, terminal, progress, shown):
    interrupted(host)
    stderr = io.StringIO()
    stderr.isatty = lambda: terminal
    monkeypatch.setattr(sys, "stderr", stderr)
    load(progress=progress)
    for step in ("Downloading cifar-10-python.tar.gz:  50%", "Decoding cifar-10-python.tar.gz"):
        assert (step in stderr.getvalue()) == shown
    assert bool(stderr.getvalue()) == shown
