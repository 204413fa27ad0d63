"""Fixtures that the tests of the cache, the downloads and the sources share."""

import logging
import traceback

import pytest

import cifarkit
import samples
from cifarkit._fetching.download import retries, speed


@pytest.fixture
def source(tiny10, tmp_path):
    return samples.folder(tmp_path / "source", tiny10.files("binary"))


@pytest.fixture
def entry(source, cache):
    cifarkit.load("cifar10", source=source)
    return cache / "cifar10.cifarkit"


@pytest.fixture
def mirror(tiny10, serve, monkeypatch):
    """Starts a server with the python archive (`.file`, at `.link`), as the next source."""
    links = []

    def start(tls=None):
        server = serve(tls)
        server.file = samples.archive(
            server.root / "cifar-10-python.tar.gz", tiny10.files("python")
        )
        server.size = server.file.stat().st_size
        server.link = f"{server.url}/{server.file.name}"
        links.append(server.link)
        monkeypatch.setenv("CIFARKIT_SOURCES", ",".join(links))
        return server

    return start


@pytest.fixture
def host(mirror):
    return mirror()


@pytest.fixture(autouse=True)
def waits(monkeypatch):
    """The pauses before retries, which are listed instead of taken."""
    asked = []
    monkeypatch.setattr(retries, "pause", lambda seconds, heartbeat: asked.append(seconds))
    monkeypatch.setattr(retries, "monotonic", lambda: sum(asked))
    return asked


@pytest.fixture
def impatient(monkeypatch):
    """A second for the 20, with speeds to suit an archive of 200 kB."""
    monkeypatch.setattr(speed, "WINDOW_SECONDS", 1.0)
    monkeypatch.setattr(speed, "STALL_BYTES", 500)


@pytest.fixture
def secret(caplog, cache, capsys):
    """A password that may show in no log, file name or manifest, and in no error given here."""
    caplog.set_level(logging.DEBUG)
    shown = []
    yield lambda error: shown.extend([*traceback.format_exception(error), repr(error.__context__)])
    shown += [record.getMessage() for record in caplog.get_records("call")]
    shown += [*capsys.readouterr(), *map(str, cache.rglob("*"))]
    shown += [path.read_text() for path in cache.rglob("*.json")]
    assert [text for text in shown if "s3cret" in text] == []
