"""What only the Hub needs: a token, a time-out, offline switches and pyarrow."""

import sys
from pathlib import Path

import pytest

import cifarkit
import hosts
import samples
from cifarkit import CifarError, DownloadError, NotFoundError
from cifarkit._core.known_sets import catalog
from cifarkit._fetching.download import speed
from cifarkit._fetching.download.settings import netrc_login
from cifarkit._fetching.sources import places
from hosts import Answer

TOKEN = "hf_s3cret"


def load(**options):
    return cifarkit.load("cifar10", **options)


@pytest.fixture
def hub(tiny10, server, monkeypatch):
    """Stands in for https://huggingface.co itself."""
    monkeypatch.setattr(catalog, "HUB", server.url)
    samples.folder(server.hub("cifar10") / "plain_text", tiny10.files("parquet"))
    monkeypatch.setenv("HF_ENDPOINT", server.url)
    monkeypatch.setenv("CIFARKIT_SOURCES", "hub")
    return server


@pytest.fixture
def token(monkeypatch, secret):
    monkeypatch.setenv("HF_TOKEN", TOKEN)


def logins(server):
    return [headers["Authorization"] for headers in server.headers]


def redirect_to(url):
    return Answer(
        raw=lambda asked: asked.reply(Answer(302, headers={"Location": url + asked.path}))
    )


@pytest.mark.parametrize(
    ("settings", "sent"),
    [
        ({"HF_TOKEN": f" {TOKEN}\r\n", "HUGGING_FACE_HUB_TOKEN": "older"}, TOKEN),
        ({"HF_TOKEN": "", "HUGGING_FACE_HUB_TOKEN": TOKEN}, TOKEN),
        ({}, "usual"),
        ({"XDG_CACHE_HOME": "~/x"}, "moved"),
        ({"HF_HOME": "$HOME/x/huggingface"}, "moved"),
        ({"HF_TOKEN_PATH": "x/huggingface/token"}, "moved"),
        ({"HF_TOKEN_PATH": "x"}, None),
        ({"HF_HOME": "nowhere"}, None),
        ({"HF_TOKEN": TOKEN, "HF_HUB_DISABLE_IMPLICIT_TOKEN": "1"}, None),
    ],
)
def test_the_token_is_found_as_the_hubs_client_finds_it(
    tiny10, hub, monkeypatch, secret, caplog, settings, sent
):
    files = {".cache/huggingface/token": b"usual\n", "x/huggingface/token": b"moved"}
    samples.folder(Path.home(), files)
    for name, value in settings.items():
        monkeypatch.setenv(name, value)
    tiny10.assert_is(load(progress=True))
    assert logins(hub) == [sent and f"Bearer {sent}"] * 2
    assert "WARNING" not in caplog.text


@pytest.mark.parametrize(
    ("endpoint", "gets_token"),
    [
        ("", True),
        ("https://HuggingFace.co/", True),
        ("http://huggingface.co", False),
        ("https://huggingface.co:8443", False),
        ("https://huggingface.co.example.org", False),
        ("https://huggingface.co@example.org", False),
        ("https://example.org/https://huggingface.co", False),
    ],
)
def test_only_hugging_face_over_https_is_given_the_token(token, monkeypatch, endpoint, gets_token):
    monkeypatch.setenv("HF_ENDPOINT", endpoint)
    monkeypatch.setenv("CIFARKIT_SOURCES", "hub")
    (remote,) = places.configured_sources(
        catalog.ENTRIES["cifar10"].hosts
    )  # This connects to nothing.
    assert remote.get_settings().token == (TOKEN if gets_token else None)


def test_a_mirror_is_not_sent_the_token(tiny10, hub, serve, token, refused, monkeypatch):
    mirror = serve()
    mirror.root, mirror.script = hub.root, [Answer(401)]
    monkeypatch.setenv("HF_ENDPOINT", mirror.url)
    refused(DownloadError, "put its login in HF_ENDPOINT")
    tiny10.assert_is(load())
    assert (logins(mirror), hub.asked) == ([None] * 3, [])


def test_the_hubs_login_in_netrc_is_for_https_only():
    Path(".netrc").write_text(f"machine huggingface.co login me password {TOKEN}")
    assert netrc_login("https://huggingface.co/a") == ("me", TOKEN)
    assert netrc_login("http://huggingface.co/a") is None


def test_the_token_follows_a_redirect_within_the_hub_only(tiny10, hub, serve, token):
    storage = serve()
    storage.root = hub.root
    hub.script = [redirect_to(""), redirect_to(storage.url), redirect_to(storage.url)]
    tiny10.assert_is(load())
    assert (logins(hub), logins(storage)) == ([f"Bearer {TOKEN}"] * 3, [None, None])


def test_no_other_source_gets_the_token(tiny10, hub, token, monkeypatch):
    samples.archive(hub.root / "a.tgz", tiny10.files("python"))
    monkeypatch.setenv("CIFARKIT_SOURCES", f"hub,{hub.url}/a.tgz")
    hub.script = [Answer(503)] * 5
    tiny10.assert_is(load())
    assert logins(hub) == [f"Bearer {TOKEN}"] * 5 + [None]


@pytest.mark.parametrize("status", [400, 401, 403, 404])
def test_a_stale_token_does_not_block_a_public_file(tiny10, hub, token, caplog, status):
    hub.script = [Answer(status)]
    tiny10.assert_is(load())
    assert logins(hub) == [f"Bearer {TOKEN}", None, None]
    assert caplog.text.count("continues without your token") == 1


def test_a_refusal_is_reported_as_it_was_given_to_the_token(hub, token, refused, secret, caplog):
    hub.script = [Answer(404), Answer(401)]
    secret(refused(DownloadError, "404 Not Found"))
    hub.usual = Answer(401)
    secret(refused(DownloadError, "401 Unauthorized. Set HF_TOKEN to a valid token"))
    assert "without your token" not in caplog.text


def test_another_hosts_refusal_is_not_blamed_on_the_token(hub, serve, token, refused, secret):
    storage = serve()
    hub.usual, storage.usual = redirect_to(storage.url), Answer(403)
    secret(refused(DownloadError, f"redirected to 127.0.0.1:{storage.server_port}", "403"))
    assert len(hub.asked) == 1


def test_an_endpoints_login_works_beside_a_token(hub, token, monkeypatch):
    Path(".netrc").write_text("machine 127.0.0.1 login net password rc")
    hub.script = [Answer(401)]
    load(cache=False)
    monkeypatch.setenv("HF_ENDPOINT", hub.url.replace("://", "://me:mine@"))
    load(cache=False)
    assert logins(hub)[1:] == [hosts.basic("net:rc")] * 2 + [hosts.basic("me:mine")] * 2


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(("HF_TOKEN", text) for text in ("s3cret\nX: y", "Bearer s3cret", "“s3cret”")),
        *(("HF_HUB_DOWNLOAD_TIMEOUT", text) for text in ("30s", "-1", "nan")),
    ],
)
def test_a_bad_setting_is_named_and_ignored(tiny10, hub, monkeypatch, secret, caplog, name, value):
    monkeypatch.setenv(name, value)
    tiny10.assert_is(load())
    assert logins(hub) == [None, None]
    assert caplog.text.count(f"cifarkit ignores {name}: ") == 1


def test_a_rate_limit_is_waited_out_when_no_other_source_works(
    tiny10, hub, serve, monkeypatch, waits, caplog
):
    dead = serve()
    monkeypatch.setenv("CIFARKIT_SOURCES", f"hub,{dead.url}/a.tgz")
    hub.script = [Answer(429, headers={"RateLimit": '"resolvers";r=0;t=300'})]
    tiny10.assert_is(load())
    assert (waits, len(dead.asked)) == ([300], 1)
    (notice,) = [message for message in caplog.messages if "will wait 300 s" in message]
    assert "429 Too Many Requests, and asks to wait 300 s. A token in HF_TOKEN raises" in notice


def test_the_second_file_gets_the_extra_retries_of_the_first(tiny10, hub):
    hub.script = [Answer(), *[Answer(503)] * 9]
    tiny10.assert_is(load())


def late_headers(handler):
    handler.server.closing.wait(0.6)
    handler.reply(Answer())


@pytest.mark.parametrize("cold", [Answer(raw=late_headers), Answer(late=0.6)])
def test_a_cold_mirror_gets_the_time_that_is_set(tiny10, hub, serve, refused, monkeypatch, cold):
    monkeypatch.setattr(speed, "WINDOW_SECONDS", 0.2)
    hub.usual = cold
    refused(DownloadError, "HF_HUB_DOWNLOAD_TIMEOUT sets how many seconds")
    hub.asked.clear()
    unused = serve()
    monkeypatch.setenv("CIFARKIT_SOURCES", f"hub,{unused.url}")
    monkeypatch.setenv("HF_HUB_DOWNLOAD_TIMEOUT", "30")
    tiny10.assert_is(load())
    assert (len(hub.asked), unused.asked) == (2, [])


@pytest.mark.parametrize("seconds", ["0", "0.001", "1e30", "inf"])
def test_no_time_out_is_too_short_or_too_long(tiny10, hub, monkeypatch, caplog, seconds):
    monkeypatch.setenv("HF_HUB_DOWNLOAD_TIMEOUT", seconds)
    hub.usual = Answer(late=0.02)
    tiny10.assert_is(load())
    assert (len(hub.asked), caplog.messages) == (2, [])


@pytest.mark.parametrize("name", ["HF_HUB_OFFLINE", "HF_DATASETS_OFFLINE", "TRANSFORMERS_OFFLINE"])
def test_each_offline_switch_skips_the_hub(tiny10, hub, refused, monkeypatch, name):
    monkeypatch.setenv(name, "1")
    refused(NotFoundError, f"hub: not tried, since {name} is set")
    assert hub.asked == []
    monkeypatch.setenv(name, "0")
    tiny10.assert_is(load())


def test_without_pyarrow_the_hub_is_not_asked(tiny10, hub, host, refused, monkeypatch, caplog):
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    monkeypatch.setenv("CIFARKIT_SOURCES", "hub")
    refused(CifarError, hub.url, "need pyarrow", "pip install")
    monkeypatch.setenv("CIFARKIT_SOURCES", f"hub,{host.link}")
    tiny10.assert_is(load())
    (note,) = caplog.messages
    assert (hub.asked, "pip install" in note) == ([], True)


@pytest.mark.parametrize("write", [samples.folder, samples.archive])
def test_without_pyarrow_a_parquet_copy_is_skipped(
    tiny10, host, refused, monkeypatch, tmp_path, caplog, write
):
    copy = write(tmp_path / "copy", tiny10.files("parquet"))
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    refused(CifarError, copy, "need pyarrow", "pip install", source=copy)
    monkeypatch.setenv("CIFARKIT_SOURCES", f"{copy},{host.link}")
    tiny10.assert_is(load())
    (note,) = caplog.messages
    assert f"cifarkit skipped {copy}" in note


def test_the_hubs_settings_are_not_checked_if_an_earlier_source_succeeds(
    tiny10, source, monkeypatch, caplog
):
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    monkeypatch.setenv("HF_TOKEN", "not one word")
    monkeypatch.setenv("CIFARKIT_SOURCES", f"{source},hub")
    tiny10.assert_is(load())
    assert caplog.messages == []
