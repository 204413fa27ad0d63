"""Turns `source=`, or else CIFARKIT_SOURCES, into the list of places to look."""

import os
import posixpath
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

from cifarkit._core.arguments import is_path
from cifarkit._core.errors import NotFoundError
from cifarkit._core.known_sets import catalog
from cifarkit._core.known_sets.catalog import Hosts
from cifarkit._core.known_sets.companions import Companion
from cifarkit._core.system.files import full_path
from cifarkit._fetching.download.access import Access
from cifarkit._fetching.download.urls import without_secrets
from cifarkit._fetching.sources import hub, local

DEFAULT = "local,hub,zenodo,origin"

Urls = tuple[str, ...]  # The files that together are one copy.


@dataclass(frozen=True)
class Remote:
    choices: tuple[Urls, ...]  # The copies that one host may have, in the order to ask for them.
    # Called only when this host's turn comes. It raises if a download would be of no use.
    get_access: Callable[[], Access] = Access

    @classmethod
    def any_of(cls, *urls: str) -> "Remote":
        return cls(tuple((url,) for url in urls))


class SkippedError(NotFoundError):
    """Stands for a source with nothing to try. It is reported only if every source fails."""


Place = Path | Remote | SkippedError


def given(source: str | os.PathLike[str], hosts: Hosts | None) -> Path | Remote:
    """Parses a source: a path, an archive's URL, or a base URL that serves the official names."""
    if not is_path(source):
        raise ValueError(f"source must be None, a path or a URL, not {source!r}")
    if not (isinstance(source, str) and _is_valid_url(source)):
        text = os.fspath(source)
        if re.search(r"://|:(?!\\)[^/]*@", text) and not os.path.lexists(text):
            raise ValueError(f"a source looks like a URL, but {_INVALID}")
        return full_path(source)
    url = urlsplit(source)
    if not hosts or url.query or url.path.endswith((".tar.gz", ".tgz", ".tar", ".zip")):
        return Remote.any_of(source)
    urls = [f"{source.rstrip('/')}/{name}" for name in hosts.archives]
    if url.path and not url.path.endswith("/"):
        urls.append(source)  # It may yet be an archive with no suffix.
    return Remote.any_of(*urls)


def given_file(source: str | os.PathLike[str], companion: Companion, name: str) -> Path | Remote:
    """Parses a companion file's source: a path, its URL, a sibling file's URL, or a base URL."""
    place = given(source, None)
    if isinstance(place, Path) or (url := urlsplit(str(source))).query:
        return place
    base, _, last = str(source).rpartition("/")
    if url.path and any(last == file.name for file in companion.files):
        return Remote.any_of(f"{base}/{name}")
    itself = [str(source)] if url.path and last else []  # It may yet be the file, renamed.
    return Remote.any_of(f"{str(source).rstrip('/')}/{name}", *itself)


def configured(hosts: Hosts) -> list[Place]:
    return _each_configured(lambda entry: _places(entry, hosts))


def configured_file(companion: Companion, name: str) -> list[Place]:
    def places(entry: str) -> Iterator[Place]:
        if entry == "origin":
            yield Remote.any_of(f"{companion.origin}/{name}")
        elif entry in DEFAULT.split(","):
            yield SkippedError(f"{entry}: has no companion sets. Their authors' hosts are origin.")
        else:
            yield given_file(entry, companion, name)

    return _each_configured(places)


def _each_configured(places: Callable[[str], Iterator[Place]]) -> list[Place]:
    # Split at commas, except those in a password.
    names = re.findall(r"\s*\w+://[^/]*@[^,]*|[^,]+", os.environ.get("CIFARKIT_SOURCES", DEFAULT))
    try:
        return [place for name in names if name.strip() for place in places(name.strip())]
    except ValueError as error:
        raise ValueError(f"in CIFARKIT_SOURCES, {error}") from None


def offline(place: Place, reason: str = "download=False") -> Place:
    if not isinstance(place, Remote):
        return place
    problem = f"{address(place.choices[0])}: not tried, since {reason}."
    return SkippedError(problem, f"Leave out {reason}, or give a path.")


def address(urls: Urls) -> str:
    """Returns one URL for a whole copy, without secrets, so that it can be shown and recorded."""
    first = without_secrets(urls[0])
    return first if len(urls) == 1 else posixpath.dirname(first)


def _places(name: str, hosts: Hosts) -> Iterator[Place]:
    match name:
        case "local":
            yield from (copies := local.copies(hosts))
            if not copies:
                yield SkippedError(f"local: no copy in {local.WHERE}.")
        case "hub":
            yield _hub(hosts)
        case "zenodo":
            yield Remote.any_of(f"{catalog.ZENODO}/{hosts.archives[0]}?download=1")
        case "origin":
            yield Remote.any_of(f"{catalog.ORIGIN}/{hosts.archives[0]}")
        case _:
            yield given(name, hosts)


def _hub(hosts: Hosts) -> Place:
    if variable := hub.offline_variable():
        return SkippedError(f"hub: not tried, since {variable} is set.")
    endpoint = (os.environ.get("HF_ENDPOINT") or catalog.HUB).rstrip("/")
    if not _is_valid_url(endpoint):
        return SkippedError(f"hub: not tried, since HF_ENDPOINT {_INVALID}.")
    return Remote((hub.urls(hosts, endpoint),), partial(hub.access, endpoint))


# This message leaves out the URL, since any part of a broken one may be the password.
_INVALID = "is not an http or https URL with a host (percent-encode any / ? # in a password)"


def _is_valid_url(text: str) -> bool:
    try:
        url = urlsplit(text)
        return url.scheme in ("http", "https") and bool(url.hostname) and url.port != 0
    except ValueError:
        return False
