import io
import sys
import threading

import pytest

import cifarkit
import samples
from cifarkit import DownloadError, FormatError, IntegrityError, NotFoundError

HUB = "datasets/uoft-cs/cifar10/resolve/0b2714987fa478483af9968de7c934580d0bb9a2/plain_text"


@pytest.fixture
def url(tiny10, server):
    samples.archive(server.root / "cifar-10-python.tar.gz", tiny10.files("python"))
    return f"{server.url}/cifar-10-python.tar.gz"


def test_the_hub_is_asked_once(tiny10, server, monkeypatch, cache):
    samples.folder(server.root / HUB, tiny10.files("parquet"))
    monkeypatch.setenv("HF_ENDPOINT", f"{server.url}/")
    monkeypatch.setenv("CIFARKIT_SOURCES", "hub")
    for _ in range(2):
        tiny10.assert_is(cifarkit.load("cifar10"))
    assert server.asked == [f"/{HUB}/{s}-00000-of-00001.parquet" for s in ("train", "test")]
    assert [path.name for path in cache.iterdir()] == ["cifar10.cifarkit"]


@pytest.mark.parametrize("edition", ["binary", "python"])
def test_a_base_url_serves_either_archive(tiny10, server, monkeypatch, edition):
    samples.archive(server.root / f"cifar-10-{edition}.tar.gz", tiny10.files(edition))
    tiny10.assert_is(cifarkit.load("cifar10", source=f"{server.url}/", cache=False))
    monkeypatch.setenv("CIFARKIT_SOURCES", server.url)
    tiny10.assert_is(cifarkit.load("cifar10"))


def test_sources_are_tried_in_order(tiny10, url, server, monkeypatch):
    monkeypatch.setenv("HF_ENDPOINT", server.url)
    monkeypatch.setenv("CIFARKIT_SOURCES", f"nowhere, hub, {url}, {server.url}/unused")
    tiny10.assert_is(cifarkit.load("cifar10"))
    assert server.asked == [f"/{HUB}/train-00000-of-00001.parquet", "/cifar-10-python.tar.gz"]


def test_every_failure_gets_a_line(tiny10, server, monkeypatch, refused):
    monkeypatch.setenv("CIFARKIT_SOURCES", f"nowhere,{server.url}")
    lines = refused(DownloadError, "--source PATH").problem.splitlines()
    assert len(lines) == 4
    assert "nowhere: no such file" in lines[1]
    assert "cifar-10-binary.tar.gz: the server answered 404" in lines[3]


def test_download_false_asks_nothing(url, server, monkeypatch, refused):
    monkeypatch.setenv("CIFARKIT_SOURCES", url)
    refused(NotFoundError, url, "download=False", download=False)
    refused(NotFoundError, url, "download=False", download=False, source=url)
    assert server.asked == []


def test_without_a_cache_a_download_stays_in_memory(tiny10, url, cache, monkeypatch):
    monkeypatch.delattr("tempfile.TemporaryFile")
    tiny10.assert_is(cifarkit.load("cifar10", source=url, cache=False))
    assert list(cache.parent.iterdir()) == []


def test_a_download_is_verified(tiny10, server, refused):
    tiny10.test.images[0, 0, 0, 0] ^= 1
    samples.archive(server.root / "a.tgz", tiny10.files("binary"))
    refused(IntegrityError, f"{server.url}/a.tgz/top/test_batch.bin", source=f"{server.url}/a.tgz")
    (server.root / "b.tgz").write_text("<html>Sign in")
    refused(FormatError, "is not a .tar.gz", source=f"{server.url}/b.tgz")


def test_a_url_with_no_suffix_is_a_base_or_an_archive(tiny10, server):
    (server.root / "mirror").mkdir()
    for name in ("mirror/cifar-10-python.tar.gz", "blob"):
        samples.archive(server.root / name, tiny10.files("python"))
        source = f"{server.url}/{name.split('/')[0]}"
        tiny10.assert_is(cifarkit.load("cifar10", source=source, cache=False))


@pytest.mark.parametrize(("stall", "words"), [(False, "cut short"), (True, "stalled")])
def test_a_body_that_stops(url, server, refused, monkeypatch, stall, words):
    monkeypatch.setattr("cifarkit._store.download._TIMEOUT", 0.2 if stall else 20)
    over = threading.Event()

    def answer(handler):
        handler.send_response(200)
        handler.send_header("Content-Length", "1000")
        handler.end_headers()
        handler.wfile.write(b"start")
        over.wait(10 if stall else 0)

    server.answer = answer
    refused(DownloadError, url, words, source=url)
    over.set()


def test_credentials_reach_no_message_or_manifest(url, refused, cache):
    secret = url.replace("://", "://me:s3cret@")
    assert "s3cret" not in str(refused(DownloadError, "404", source=f"{secret}x?token=s3cret"))
    cifarkit.load("cifar10", source=f"{secret}?token=s3cret")
    manifest = (cache / "cifar10.cifarkit/manifest.json").read_text()
    assert url in manifest
    assert "s3cret" not in manifest


@pytest.mark.parametrize(
    ("terminal", "progress", "shown"),
    [(True, None, True), (False, None, False), (False, True, True), (True, False, False)],
)
def test_progress_bars(url, monkeypatch, terminal, progress, shown):
    stderr = io.StringIO()
    stderr.isatty = lambda: terminal
    monkeypatch.setattr(sys, "stderr", stderr)
    cifarkit.load("cifar10", source=url, progress=progress)
    for step in ("Downloading", "Decoding"):
        assert (f"{step} cifar-10-python.tar.gz" in stderr.getvalue()) == shown
    assert bool(stderr.getvalue()) == shown
