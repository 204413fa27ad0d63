"""Certificates, proxies, passwords and redirects."""

import os
import shutil
import ssl
import subprocess
import urllib.request
from importlib.metadata import version
from pathlib import Path

import pytest

import cifarkit
import hosts
from cifarkit import DownloadError
from hosts import Answer


def load(**options):
    return cifarkit.load("cifar10", **options)


def new_authority():
    return pytest.importorskip("trustme", exc_type=ImportError).CA()  # Wine cannot load it.


@pytest.fixture(scope="module")
def authority():
    return new_authority()


@pytest.fixture
def bundle(authority, tmp_path):
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    return tmp_path / "ca.pem"


@pytest.fixture
def secure(authority, mirror):
    def start(name="127.0.0.1"):
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        authority.issue_cert(name).configure_cert(tls)
        return mirror(tls)

    return start


@pytest.fixture
def proxy(host, serve):
    """For http it serves the host's files itself, so that the host shows who went around it."""
    server = serve()
    server.root = host.root
    return server


def with_login(url, login="me:s3cret"):
    return url.replace("://", f"://{login}@")


def test_an_unknown_authority_is_refused(tiny10, secure, mirror, refused, monkeypatch, waits):
    server = secure()
    for name in ("CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "SSL_CERT_FILE"):
        monkeypatch.setenv(name, "")  # Which elsewhere has meant "do not verify".
    refused(DownloadError, server.link, "certificate is not trusted", "REQUESTS_CA_BUNDLE")
    mirror()
    tiny10.assert_is(load())
    assert (server.asked, waits) == ([], [])


def test_the_callers_own_exception_is_not_taken_for_the_cause(secure, refused):
    secure()
    try:
        raise TimeoutError
    except TimeoutError:
        refused(DownloadError, "certificate is not trusted")


def test_another_hosts_certificate_is_refused(secure, bundle, refused, monkeypatch):
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(bundle))
    secure("other.invalid")
    refused(DownloadError, "certificate is not trusted", "mismatch")


@pytest.mark.parametrize(
    "name", ["REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE", "SSL_CERT_DIR"]
)
def test_a_ca_bundle(tiny10, secure, bundle, monkeypatch, name):
    monkeypatch.setenv(name, str(bundle))
    server = secure()
    server.script = [Answer(cut=100_000)]
    tiny10.assert_is(load())
    assert server.sent < 1.1 * server.size


@pytest.fixture
def stores(authority):
    """Makes the folders `ours` and `other` in OpenSSL's form, each with an authority's ca.pem."""
    if not shutil.which("openssl"):
        pytest.skip("openssl makes the folders")
    for name, each in (("ours", authority), ("other", new_authority())):
        Path(name).mkdir()
        each.cert_pem.write_to_path(f"{name}/ca.pem")
        subprocess.run(["openssl", "rehash", name], check=True)


@pytest.mark.parametrize(
    ("file", "folders"),
    [
        ("nowhere", ["ours"]),
        (os.devnull, ["ours"]),
        ("other/ca.pem", ["ours"]),
        ("ours/ca.pem", ["other"]),
        ("", ["nowhere", "other", "ours"]),
    ],
)
def test_openssls_variables_work_as_in_urllib(tiny10, secure, stores, monkeypatch, file, folders):
    monkeypatch.setenv("SSL_CERT_FILE", file)
    monkeypatch.setenv("SSL_CERT_DIR", os.pathsep.join(folders))
    server = secure()
    with urllib.request.urlopen(server.link, context=ssl.create_default_context()) as reply:
        assert len(reply.read()) == server.size
    tiny10.assert_is(load())


def test_openssls_variables_hold_for_a_proxy_and_beyond_it(tiny10, secure, stores, monkeypatch):
    server, proxy = secure(), secure()
    monkeypatch.setenv("SSL_CERT_DIR", f"other{os.pathsep}ours")
    monkeypatch.setenv("HTTPS_PROXY", proxy.url)
    tiny10.assert_is(load(source=server.link))
    assert proxy.asked == [f"127.0.0.1:{server.server_port}"]


@pytest.mark.parametrize(
    "settings",
    [
        {"SSL_CERT_FILE": "other/ca.pem", "SSL_CERT_DIR": "other"},
        {"REQUESTS_CA_BUNDLE": "other/ca.pem", "SSL_CERT_FILE": "ours/ca.pem"},
    ],
)
def test_an_authority_that_is_not_chosen_is_refused(secure, stores, refused, monkeypatch, settings):
    for name, value in settings.items():
        monkeypatch.setenv(name, value)
    secure()
    refused(DownloadError, "certificate is not trusted")


@pytest.mark.parametrize("content", [None, "no certificate"])
def test_an_unusable_ca_bundle_is_named(secure, tmp_path, refused, monkeypatch, content):
    if content:
        (tmp_path / "ca.pem").write_text(content)
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(tmp_path / "ca.pem"))
    secure()
    refused(DownloadError, f"the CA bundle {tmp_path / 'ca.pem'} cannot be read")


def test_a_proxy_for_http(tiny10, host, proxy, monkeypatch, secret):
    proxy.proxy_login = "me:s3cret"
    monkeypatch.setenv("HTTP_PROXY", with_login(proxy.url))
    tiny10.assert_is(load())
    assert (proxy.asked, host.asked) == ([host.link], [])


def test_a_proxy_for_https(tiny10, secure, proxy, bundle, monkeypatch, secret):
    server, proxy.proxy_login = secure(), "me:s3cret"
    monkeypatch.setenv("SSL_CERT_FILE", str(bundle))
    monkeypatch.setenv("https_proxy", with_login(proxy.url))
    tiny10.assert_is(load(source=server.link))
    assert proxy.asked == [f"127.0.0.1:{server.server_port}"]
    assert "Proxy-Authorization" not in server.headers[0]


@pytest.mark.parametrize("name", ["NO_PROXY", "no_proxy"])
def test_no_proxy(tiny10, host, proxy, monkeypatch, name):
    monkeypatch.setenv("HTTP_PROXY", proxy.url)
    monkeypatch.setenv(name, "example.invalid, 127.0.0.1")
    tiny10.assert_is(load())
    assert (proxy.asked, len(host.asked)) == ([], 1)


def test_no_proxy_holds_after_a_redirect(tiny10, host, proxy, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", with_login(proxy.url))
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    proxy.script = [Answer(302, headers={"Location": host.link})]
    tiny10.assert_is(load(source="http://mirror.invalid/a.tgz"))  # Only the proxy sees that name.
    assert (len(proxy.asked), len(host.asked)) == (1, 1)
    assert "Proxy-Authorization" not in host.headers[0]


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_a_proxy_that_refuses_the_password(proxy, refused, monkeypatch, secret, waits, scheme):
    proxy.proxy_login = "me:other"
    monkeypatch.setenv(f"{scheme}_proxy", with_login(proxy.url))
    source = f"{scheme}://127.0.0.1:9"
    secret(refused(DownloadError, "the proxy wants", "407", "HTTPS_PROXY", source=source))
    assert waits == []


@pytest.mark.parametrize(
    ("setting", "words"),
    [
        ("{closed}", "cannot connect to the proxy: Connection refused"),
        ("http://me:s3cret@", "proxy setting is not a usable URL"),
        ("http://me:s3cret/x@127.0.0.1:9", "proxy setting is not a usable URL"),
        ("gopher://me:s3cret@127.0.0.1:9", "proxy setting is not a usable URL"),
    ],
)
def test_a_proxy_that_cannot_be_used(host, refused, monkeypatch, secret, setting, words):
    monkeypatch.setenv("HTTP_PROXY", setting.format(closed=with_login(hosts.closed_port())))
    secret(refused(DownloadError, words))
    assert host.asked == []


def test_a_login_is_sent_to_its_own_host_only(tiny10, mirror, refused, secret):
    front, storage = mirror(), mirror()
    source = with_login(front.link)
    front.script = [Answer(cut=50_000), Answer(503), Answer(401)]
    secret(refused(DownloadError, "401", source=source, progress=True))
    front.usual = Answer(302, headers={"Location": storage.link})
    tiny10.assert_is(load(source=source, progress=True))
    assert {headers["Authorization"] for headers in front.headers} == {hosts.basic("me:s3cret")}
    assert "Authorization" not in storage.headers[0]


def test_a_query_is_not_recorded_and_may_change_between_runs(tiny10, host, refused, cache):
    host.script = [Answer(cut=50_000), Answer(403)]
    assert "s3cret" not in str(refused(DownloadError, source=f"{host.link}?token=s3cret1"))
    tiny10.assert_is(load(source=f"{host.link}?token=s3cret2"))
    assert host.starts[-1] > 0
    assert "s3cret" not in (cache / "cifar10.cifarkit/manifest.json").read_text()


@pytest.mark.parametrize("mark", "/?#[")
def test_a_password_that_breaks_its_url_is_not_repeated(refused, monkeypatch, secret, mark):
    url = with_login("http://127.0.0.1:9", f"me:s3cret{mark}s3cret")
    monkeypatch.setenv("CIFARKIT_SOURCES", url)
    with pytest.raises(ValueError, match="percent-encode") as caught:
        load()
    secret(caught.value)
    monkeypatch.setenv("CIFARKIT_SOURCES", "hub")
    monkeypatch.setenv("HF_ENDPOINT", url)
    secret(refused(cifarkit.NotFoundError, "HF_ENDPOINT"))


@pytest.mark.parametrize(
    "url",
    [
        "https://me:123/s3cret@127.0.0.1/c",
        "https://token/s3cret@127.0.0.1/c",
        "https://me:12,s3cret@127.0.0.1/c",
        "https:/me:s3cret@127.0.0.1/c",
        "me:s3cret@127.0.0.1/c",
    ],
)
def test_a_password_in_an_odd_url_is_not_repeated(monkeypatch, secret, url):
    monkeypatch.setenv("CIFARKIT_SOURCES", url)
    with pytest.raises((ValueError, cifarkit.NotFoundError)) as caught:
        load(download=False)
    secret(caught.value)


def test_a_login_is_sent_as_written_or_else_from_netrc(host, monkeypatch):
    Path(".netrc").write_text("machine 127.0.0.1 login net password rc")
    load(cache=False)
    monkeypatch.setenv("CIFARKIT_SOURCES", f"nowhere, {with_login(host.link, 'me:%E2%82%AC,a')},x")
    load(cache=False)
    logins = [headers["Authorization"] for headers in host.headers]
    assert logins == [hosts.basic("net:rc"), hosts.basic("me:€,a")]


@pytest.mark.parametrize("text", ["default login me password s3cret", "no netrc", "\xff"])
def test_a_netrc_that_does_not_name_the_host_gives_no_login(mirror, text):
    Path(".netrc").write_text(text, "latin-1")
    front, storage = mirror(), mirror()
    front.usual = Answer(302, headers={"Location": storage.link})
    load()
    assert [headers["Authorization"] for headers in front.headers + storage.headers] == [None] * 2


@pytest.mark.parametrize("is_encrypted", [True, False])
def test_a_redirect_gets_its_own_netrc_login_unless_it_drops_the_encryption(
    secure, mirror, bundle, monkeypatch, is_encrypted
):
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(bundle))
    Path(".netrc").write_text("machine 127.0.0.1 login net password rc")
    front, storage = secure(), secure() if is_encrypted else mirror()
    front.usual = Answer(302, headers={"Location": storage.link})
    load(source=with_login(front.link, "me:mine"))
    logins = [headers["Authorization"] for headers in front.headers + storage.headers]
    assert logins == [hosts.basic("me:mine"), hosts.basic("net:rc") if is_encrypted else None]


def test_a_redirects_own_body_is_not_read(tiny10, host):
    host.script = [Answer(302, headers={"Location": host.link}, framing="close", endless=True)]
    tiny10.assert_is(load())
    assert len(host.asked) == 2


def test_every_request_names_cifarkit_and_its_version(mirror):
    front, storage = mirror(), mirror()
    front.usual = Answer(302, headers={"Location": storage.link})
    load()
    agents = [headers["User-Agent"] for headers in front.headers + storage.headers]
    assert agents == [f"cifarkit/{version('cifarkit')}"] * 2


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        (None, "cannot connect to that host: Connection refused"),
        (Answer(401), "that host answered 401 Unauthorized.\n"),
        (Answer(503), "that host answered 503"),
        (Answer(raw=lambda handler: None), "that host broke off"),
        (Answer(raw=lambda handler: handler.server.closing.wait()), "that host did not answer"),
        (Answer(cut=100), "the download was cut short"),
        (Answer(200, b"<html>Blocked"), "a web page arrived"),
        (Answer(framing="close", endless=True), "the file is far larger"),
    ],
)
def test_the_host_that_failed_after_a_redirect_is_named(mirror, impatient, refused, answer, words):
    front, storage = mirror(), mirror()
    url, storage.usual = storage.url if answer else hosts.closed_port(), answer
    front.usual = Answer(302, headers={"Location": f"{url}/{storage.file.name}?signature=s3cret"})
    named = f"{front.link}, redirected to {url.removeprefix('http://')}: {words}"
    assert "s3cret" not in str(refused(DownloadError, named, source=front.link))


def test_the_host_that_a_proxy_blocks_is_named(host, proxy, refused, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", proxy.url)
    blocked = Answer(302, headers={"Location": "http://cdn.invalid/a"})  # Only the proxy sees it.
    proxy.script = [blocked, Answer(403)]
    refused(DownloadError, f"{host.link}, redirected to cdn.invalid: that host answered 403")
