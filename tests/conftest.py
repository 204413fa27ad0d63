import http.server
import os
import shutil
import sys
import threading
from dataclasses import replace
from pathlib import Path

import pytest

import cifarkit
import samples
from cifarkit._core import catalog


def only_loopback(event, args):
    if event in ("socket.connect", "socket.sendto") and isinstance(args[1], tuple):
        host = args[1][0]
    elif event in ("socket.getaddrinfo", "socket.gethostbyname"):
        host = args[0]
    else:
        return
    if host != "127.0.0.1":
        pytest.fail(f"a test tried to reach {host}")  # Not an Exception, so no handler hides it.


sys.addaudithook(only_loopback)
os.environ["CIFARKIT_SOURCES"] = ""


@pytest.fixture(autouse=True)
def isolated(tmp_path_factory, monkeypatch):
    """A home, a working folder and a cache of the test's own. Subprocesses inherit them."""
    home = tmp_path_factory.mktemp("home")
    for name in list(os.environ):
        if name.startswith(("HF_", "KERAS_", "XDG_")) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("CIFARKIT_CACHE", str(home / "cache"))
    monkeypatch.setenv("CIFARKIT_SOURCES", "")
    monkeypatch.setenv("HF_ENDPOINT", "http://127.0.0.1:9")
    monkeypatch.chdir(home)
    yield
    shutil.rmtree(home / "cache", ignore_errors=True)  # A real set's is 184 MB.


@pytest.fixture
def cache(isolated):
    return Path(os.environ["CIFARKIT_CACHE"])


@pytest.fixture
def refused(cache):
    """Asserts that a load raises that error, with those words and a next step, caching nothing."""

    def check(kind, *words, name="cifar10", **options):
        with pytest.raises(kind) as caught:
            cifarkit.load(name, **options)
        assert type(caught.value) is kind
        for word in words:
            assert str(word) in str(caught.value)
        assert caught.value.advice
        assert not list(cache.glob("*"))
        return caught.value

    return check


@pytest.fixture
def tiny10(monkeypatch):
    """A few rows that the catalog takes for CIFAR-10."""
    return samples.substitute(monkeypatch, "cifar10")


@pytest.fixture
def tiny100(monkeypatch):
    return samples.substitute(monkeypatch, "cifar100")


@pytest.fixture
def server(tmp_path_factory):
    """Serves the folder `.root` at `.url`, and lists the paths asked for in `.asked`."""
    root = tmp_path_factory.mktemp("served")

    class Handler(http.server.SimpleHTTPRequestHandler):
        def __init__(self, *args):
            super().__init__(*args, directory=root)

        def do_GET(self):
            httpd.asked.append(self.path)
            (httpd.answer or http.server.SimpleHTTPRequestHandler.do_GET)(self)

        def log_message(self, *args):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as httpd:
        httpd.root, httpd.url = root, f"http://127.0.0.1:{httpd.server_port}"
        httpd.asked, httpd.answer = [], None
        thread = threading.Thread(target=httpd.serve_forever, args=(0.01,))
        thread.start()
        yield httpd
        httpd.shutdown()
        thread.join()


REAL = os.environ.get("CIFARKIT_TEST_DATA") and Path(os.environ["CIFARKIT_TEST_DATA"]).absolute()


@pytest.fixture(scope="session")
def real():
    if not REAL:
        pytest.skip("CIFARKIT_TEST_DATA does not name a folder of the real CIFAR files")
    return REAL


@pytest.fixture
def cifar100_from_test_split(monkeypatch):
    """An entry under which CIFAR-100's real test split is also its training split."""
    entry = catalog.ENTRIES["cifar100"]
    splits = dict.fromkeys(entry.splits, entry.splits["test"])
    monkeypatch.setitem(catalog.ENTRIES, "cifar100", replace(entry, splits=splits))
