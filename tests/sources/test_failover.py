"""Several sources: who is asked, and when."""

import json
import re
import subprocess
import sys
import urllib.request

import pytest

import cifarkit
import hosts
import samples
from cifarkit import DownloadError, NotFoundError
from cifarkit._core.known_sets import catalog
from hosts import Answer

HUB = "/datasets/uoft-cs/cifar10/resolve/0b2714987fa478483af9968de7c934580d0bb9a2/plain_text"


def load(**options):
    return cifarkit.load("cifar10", **options)


def recorded(cache):
    return json.loads((cache / "cifar10.cifarkit/manifest.json").read_text())["source"]["where"]


def silence(handler):
    handler.server.closing.wait()


def endless_headers(handler):
    handler.wfile.write(b"HTTP/1.1 200 OK\r\nX: ")
    while not handler.server.closing.wait(0.05):
        handler.wfile.write(b"x")


def test_the_hub_is_asked_once(tiny10, server, monkeypatch, cache):
    samples.folder(server.root / HUB[1:], tiny10.files("parquet"))
    monkeypatch.setenv("HF_ENDPOINT", f"{server.url}/")
    monkeypatch.setenv("CIFARKIT_SOURCES", "hub")
    for _ in range(2):
        tiny10.assert_is(load())
    assert server.asked == [f"{HUB}/{s}-00000-of-00001.parquet" for s in ("train", "test")]
    assert [path.name for path in cache.iterdir()] == ["cifar10.cifarkit"]
    assert recorded(cache) == server.url + HUB


@pytest.mark.parametrize("edition", ["binary", "python"])
def test_a_base_url_serves_either_archive(tiny10, server, monkeypatch, edition):
    samples.archive(server.root / f"cifar-10-{edition}.tar.gz", tiny10.files(edition))
    tiny10.assert_is(load(source=f"{server.url}/", cache=False))
    monkeypatch.setenv("CIFARKIT_SOURCES", server.url)
    tiny10.assert_is(load())


def test_a_url_with_no_suffix_is_a_base_or_an_archive(tiny10, server):
    (server.root / "mirror").mkdir()
    for name in ("mirror/cifar-10-python.tar.gz", "blob"):
        samples.archive(server.root / name, tiny10.files("python"))
        tiny10.assert_is(load(source=f"{server.url}/{name.split('/')[0]}", cache=False))


def test_the_default_order_across_formats(tiny10, server, monkeypatch, cache):
    """The Hub has lost a file, Zenodo has another's, and the origin's is repacked."""
    train = dict([next(iter(tiny10.files("parquet").items()))])
    samples.folder(server.root / HUB[1:], train)
    samples.folder(server.root, {"zenodo/cifar-10-python.tar.gz": b"\x1f\x8b\0", "origin/x": b""})
    repack = tiny10.files("binary") | {"._test_batch.bin": b"stray"}
    samples.archive(server.root / "origin/cifar-10-python.tar.gz", repack, top="")
    monkeypatch.setenv("HF_ENDPOINT", server.url)
    for name in ("zenodo", "origin"):
        monkeypatch.setattr(
            f"cifarkit._core.known_sets.catalog.{name.upper()}", f"{server.url}/{name}"
        )
    monkeypatch.delenv("CIFARKIT_SOURCES")
    tiny10.assert_is(load())
    assert [path.split("/")[1] for path in server.asked] == ["datasets"] * 2 + ["zenodo", "origin"]
    assert recorded(cache) == f"{server.url}/origin/cifar-10-python.tar.gz"
    assert [path.name for path in cache.iterdir()] == ["cifar10.cifarkit"]


@pytest.mark.parametrize(
    ("answer", "requests", "words"),
    [
        (Answer(403), 1, "403 Forbidden"),
        (Answer(404), 1, "404 Not Found"),
        (Answer(302, headers={"Location": "/again"}), 31, "redirects in a loop"),
        (Answer(302, headers={"Location": "ftp://127.0.0.1/x"}), 1, "not a usable URL"),
        (Answer(302), 1, "302 Found"),
        (Answer(503), 5, "503 Service Unavailable"),
        (Answer(429, headers={"Retry-After": "3600"}), 1, "asks to wait 3600 s"),
        (Answer(429, headers={"RateLimit": '"resolvers";r=0;t=290'}), 1, "asks to wait 290 s"),
        (Answer(429, headers={"Retry-After": "45"}), 1, "asks to wait 45 s"),
        (Answer(200, b"<html>"), 1, "a web page arrived"),
        (Answer(framing="close", endless=True), 1, "far larger than expected"),
        (Answer(raw=lambda handler: handler.wfile.write(b"SSH-2.0\r\n")), 5, "broke off"),
    ],
)
def test_a_failure_moves_on(tiny10, mirror, cache, caplog, waits, answer, requests, words):
    bad, good, unused = mirror(), mirror(), mirror()
    bad.usual = answer
    tiny10.assert_is(load())
    assert (len(bad.asked), unused.asked, recorded(cache)) == (requests, [], good.link)
    assert sum(waits) < 20
    (note,) = caplog.messages
    assert bad.link in note
    assert words in note


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        (Answer(raw=silence), "did not answer in time"),
        (Answer(raw=endless_headers), "did not answer in time"),
        (Answer(stall=0), "stalled"),
        (Answer(stall=100_000), "stalled"),
        (Answer(rate=20), "stalled"),
        # The speed may be judged while the end of the fast start still counts.
        (Answer(rate=20, slow=100_000), "stalled|slow"),
        (Answer(rate=10_000), "slow"),
        (Answer(rate=10_000, cut=3_000), "cut short"),
    ],
)
def test_a_stall_or_a_trickle_moves_on(
    tiny10, mirror, impatient, monkeypatch, cache, caplog, answer, words
):
    bad, good = mirror(), mirror()
    bad.usual = answer
    monkeypatch.setenv("CIFARKIT_SOURCES", f"{bad.url},{good.url}")
    tiny10.assert_is(load())
    assert set(bad.asked) == {"/cifar-10-python.tar.gz"}  # Its other archive would be no quicker.
    assert answer.cut or len(bad.asked) == 1
    assert recorded(cache) == good.link
    assert re.search(words, caplog.text)
    assert [path.name for path in cache.iterdir()] == ["cifar10.cifarkit"]


def test_the_only_source_is_asked_again_after_a_stall(tiny10, host, impatient, refused):
    host.script = [Answer(stall=0), Answer(stall=0)]
    refused(DownloadError, host.link, "stalled")
    host.script = [Answer(stall=50_000), Answer(stall=0)]
    tiny10.assert_is(load())
    assert len(host.asked) == 5
    assert host.sent < 1.1 * host.size


@pytest.mark.parametrize(("best", "cached"), [(0, True), (1, False), (2, True)])
def test_when_all_are_slow_the_best_finishes(tiny10, mirror, impatient, best, cached):
    servers = [mirror() for _ in range(3)]
    for server in servers:
        server.usual = Answer(rate=60_000 if server is servers[best] else 5_000)
    tiny10.assert_is(load(cache=cached))
    winner = servers.pop(best)
    assert winner.size <= winner.sent < 1.1 * winner.size
    assert len(winner.asked) == (1 if best == 2 else 2)
    assert [len(server.asked) for server in servers] == [1, 1]


@pytest.mark.parametrize("answer", [Answer(raw=silence), Answer(stall=500)])
def test_the_only_source_gets_a_second_chance_to_start(tiny10, host, impatient, answer):
    host.script = [answer]
    tiny10.assert_is(load())


def test_a_slow_source_finishes_when_the_others_fail(tiny10, mirror, impatient):
    slow, dead = mirror(), mirror()
    slow.script, dead.usual = [Answer(rate=40_000)], Answer(404)
    tiny10.assert_is(load())
    assert (len(slow.asked), len(dead.asked)) == (2, 1)
    assert slow.sent < 1.1 * slow.size


def test_the_fastest_source_is_postponed_when_it_slows_down(tiny10, mirror, impatient, cache):
    fading, steady = mirror(), mirror()
    fading.script, fading.usual = [Answer(rate=50_000)], Answer(rate=2_000)
    steady.script = [Answer(rate=20_000)]
    tiny10.assert_is(load())
    assert (len(fading.asked), len(steady.asked), recorded(cache)) == (2, 2, steady.link)


def test_one_error_has_a_line_for_each_source(mirror, monkeypatch, refused, caplog):
    gone, page = mirror(), mirror()
    gone.usual, page.usual = Answer(404), Answer(200, b"<html>")
    closed = hosts.closed_port()
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("CIFARKIT_SOURCES", f"local,hub, nowhere,{gone.link},{page.link},{closed}")
    error = refused(DownloadError, "cifarkit download cifar10 --source PATH", "some other way")
    expected = [
        "No source provided CIFAR-10:",
        "local: no copy in ./data",
        "hub: not tried, since HF_HUB_OFFLINE is set",
        "nowhere: no such file",
        f"{gone.link}: the server answered 404",
        f"{page.link}: a web page arrived",
        f"{closed}/cifar-10-python.tar.gz: cannot connect",
    ]
    for line, words in zip(error.problem.splitlines(), expected, strict=True):
        assert words in line
    assert caplog.messages == []
    refused(DownloadError, "404", "cifarkit download cifar10 --source PATH", source=gone.link)


def test_each_copy_that_is_offered_by_hand_loads_and_toronto_comes_last(
    tiny10, server, refused, monkeypatch, tmp_path
):
    samples.folder(server.root / f"HUB{HUB}", tiny10.files("parquet"))
    for name in ("HUB", "ZENODO", "ORIGIN"):
        monkeypatch.setattr(catalog, name, f"{server.url}/{name}")
        (server.root / name).mkdir(exist_ok=True)
        samples.archive(server.root / name / "cifar-10-python.tar.gz", tiny10.files("python"))
    offers = re.findall(rf"({server.url}/(\w+)\S*/(\S+))", refused(NotFoundError).advice)
    assert [host for _, host, _ in offers] == ["HUB", "HUB", "ZENODO", "ORIGIN"]
    for url, host, name in offers:
        with urllib.request.urlopen(url) as reply:
            samples.folder(tmp_path / host, {name: reply.read()})
    for folder in tmp_path.iterdir():
        tiny10.assert_is(load(source=folder, cache=False))


def test_download_false_asks_nothing(host, refused):
    refused(NotFoundError, host.link, "download=False", download=False)
    refused(NotFoundError, host.link, "download=False", download=False, source=host.link)
    assert host.asked == []


def test_download_false_does_not_even_make_a_socket(host):
    code = (
        "import sys\n"
        "sys.addaudithook(lambda event, _: event == 'socket.__new__' and print(event))\n"
        "import cifarkit; cifarkit.load('cifar10', download=False)"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (done.stdout, "NotFoundError" in done.stderr) == ("", True)
