"""Turns `source=`, or else CIFARKIT_SOURCES, into the list of sources to try."""

import os
import posixpath
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TypedDict
from urllib.parse import urlsplit

from cifarkit._core.arguments import is_path
from cifarkit._core.errors import NotFoundError
from cifarkit._core.known_sets import catalog
from cifarkit._core.known_sets.catalog import Hosts
from cifarkit._core.known_sets.companions import Companion
from cifarkit._core.system.files import full_path
from cifarkit._fetching.download.settings import HostSettings, without_secrets
from cifarkit._fetching.sources import hub, local

DEFAULT = "local,hub,zenodo,origin"

Urls = tuple[str, ...]  # The files that together are one copy.


class SourceOptions(TypedDict, total=False):
    """Lists the source and cache options, which mean what they do in `load`."""

    source: str | os.PathLike[str] | None
    cache: bool | str | os.PathLike[str]
    download: bool
    progress: bool | None


@dataclass(frozen=True)
class RemoteSource:
    """Lists what to download from one host."""

    copies: tuple[Urls, ...]  # The copies that it may have, in the order to ask for them.
    # Called only when this host is tried. It raises if we could not decode the host's files.
    get_settings: Callable[[], HostSettings] = HostSettings

    @classmethod
    def any_of(cls, *urls: str) -> "RemoteSource":
        return cls(tuple((url,) for url in urls))


class SkippedError(NotFoundError):
    """Stands for a source with nothing to try. It is reported only if every source fails."""


Source = Path | RemoteSource | SkippedError


def parse_source(source: str | os.PathLike[str], hosts: Hosts | None) -> Path | RemoteSource:
    """Parses a source: a path, an archive's URL, or a base URL that serves the official names."""
    if not is_path(source):
        raise ValueError(f"source must be None, a path or a URL, not {source!r}")
    if not (isinstance(source, str) and _is_valid_url(source)):
        text = os.fspath(source)
        if re.search(r"://|:(?!\\)[^/]*@", text) and not os.path.lexists(text):
            raise ValueError(f"source= or CIFARKIT_SOURCES has an address that {_INVALID}")
        return full_path(source)
    url = urlsplit(source)
    if not hosts or url.query or url.path.endswith((".tar.gz", ".tgz", ".tar", ".zip")):
        return RemoteSource.any_of(source)
    urls = [f"{source.rstrip('/')}/{name}" for name in hosts.archives]
    if url.path and not url.path.endswith("/"):
        urls.append(source)  # The URL may also be an archive with no suffix.
    return RemoteSource.any_of(*urls)


def parse_companion_source(
    source: str | os.PathLike[str], companion: Companion, name: str
) -> Path | RemoteSource:
    """Parses a companion file's source: a path, its URL, a sibling file's URL, or a base URL."""
    place = parse_source(source, None)
    if isinstance(place, Path) or (url := urlsplit(str(source))).query:
        return place
    base, _, last = str(source).rpartition("/")
    if url.path and any(last == file.name for file in companion.files):
        return RemoteSource.any_of(f"{base}/{name}")
    itself = [str(source)] if url.path and last else []  # The URL may be the file, renamed.
    return RemoteSource.any_of(f"{str(source).rstrip('/')}/{name}", *itself)


def listed_entries() -> list[str]:
    """Returns the entries of CIFARKIT_SOURCES, each a name, a path or a URL."""
    # Split at commas, except those in a password.
    entries = re.findall(r"\s*\w+://[^/]*@[^,]*|[^,]+", os.environ.get("CIFARKIT_SOURCES", DEFAULT))
    return [entry.strip() for entry in entries if entry.strip()]


def configured_sources(hosts: Hosts) -> list[Source]:
    """Returns the sources that CIFARKIT_SOURCES lists for CIFAR-10 or CIFAR-100."""
    return [source for entry in listed_entries() for source in _expand_entry(entry, hosts)]


def configured_companion_sources(companion: Companion, name: str) -> list[Source]:
    def expand(entry: str) -> Source:
        if entry == "origin":
            return RemoteSource.any_of(f"{companion.origin}/{name}")
        if entry in DEFAULT.split(","):
            return SkippedError(f"{entry}: has no companion sets. Only the source origin does.")
        return parse_companion_source(entry, companion, name)

    return [expand(entry) for entry in listed_entries()]


def skip_if_remote(source: Source, reason: str) -> Source:
    if not isinstance(source, RemoteSource):
        return source
    problem = f"{address(source.copies[0])}: not tried, since {reason}."
    return SkippedError(problem, f"Leave out {reason}, or give a path.")


def address(urls: Urls) -> str:
    """Returns one URL for a whole copy, without secrets, so that it can be shown and recorded."""
    first = without_secrets(urls[0])
    return first if len(urls) == 1 else posixpath.dirname(first)


def _expand_entry(name: str, hosts: Hosts) -> Iterator[Source]:
    match name:
        case "local":
            yield from (copies := local.find_copies(hosts))
            if not copies:
                yield SkippedError(f"local: no copy in {local.WHERE}.")
        case "hub":
            yield _hub_source(hosts)
        case "zenodo":
            yield RemoteSource.any_of(f"{catalog.ZENODO}/{hosts.archives[0]}?download=1")
        case "origin":
            yield RemoteSource.any_of(f"{catalog.ORIGIN}/{hosts.archives[0]}")
        case _:
            yield parse_source(name, hosts)


def _hub_source(hosts: Hosts) -> Source:
    if variable := hub.offline_variable():
        return SkippedError(f"hub: not tried, since {variable} is set.")
    endpoint = (os.environ.get("HF_ENDPOINT") or catalog.HUB).rstrip("/")
    if not _is_valid_url(endpoint):
        return SkippedError(f"hub: not tried, since HF_ENDPOINT {_INVALID}.")
    return RemoteSource((hub.urls(hosts, endpoint),), partial(hub.settings, endpoint))


# This message leaves out the URL, since any part of a broken one may be the password.
_INVALID = "is not an http or https URL with a host (percent-encode any / ? # in a password)"


def _is_valid_url(text: str) -> bool:
    try:
        url = urlsplit(text)
        return url.scheme in ("http", "https") and bool(url.hostname) and url.port != 0
    except ValueError:
        return False
