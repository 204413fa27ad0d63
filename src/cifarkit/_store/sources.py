"""The places to look, in order: `source=`, or else CIFARKIT_SOURCES."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from cifarkit._core import catalog
from cifarkit._core.catalog import Hosts
from cifarkit._core.files import full_path

DEFAULT = "local,hub,zenodo,origin"


@dataclass(frozen=True)
class Remote:
    """The URLs that together are one copy."""

    urls: tuple[str, ...]


Place = Path | Remote


def given(source: str | os.PathLike[str], hosts: Hosts | None) -> list[Place]:
    """A path, the URL of an archive, or a base URL that serves the official file names."""
    if not (isinstance(source, str) and _is_url(source)):
        return [full_path(source)]
    url = urlsplit(source)
    if not hosts or url.query or url.path.endswith((".tar.gz", ".tgz", ".tar")):
        return [Remote((source,))]
    urls = [f"{source.rstrip('/')}/{name}" for name in _archive_names(hosts)]
    if url.path and not url.path.endswith("/"):
        urls.append(source)  # It may yet be an archive with no suffix.
    return [Remote((each,)) for each in urls]


def configured(hosts: Hosts) -> list[Place]:
    names = os.environ.get("CIFARKIT_SOURCES", DEFAULT).split(",")
    return [place for name in names if name.strip() for place in _places(name.strip(), hosts)]


def _places(name: str, hosts: Hosts) -> Iterator[Place]:
    match name:
        case "local":
            yield from filter(os.path.exists, _kept_by_other_tools(hosts))
        case "hub":
            if os.environ.get("HF_HUB_OFFLINE", "").upper() not in ("1", "ON", "YES", "TRUE"):
                endpoint = (os.environ.get("HF_ENDPOINT") or catalog.HUB).rstrip("/")
                folder = f"{hosts.hub_repo}/resolve/{hosts.hub_revision}/{hosts.hub_folder}"
                files = (f"{split}-00000-of-00001.parquet" for split in catalog.SPLITS)
                yield Remote(tuple(f"{endpoint}/datasets/{folder}/{file}" for file in files))
        case "zenodo":
            yield Remote((f"{catalog.ZENODO}/{hosts.archive}-python.tar.gz?download=1",))
        case "origin":
            yield Remote((f"{catalog.ORIGIN}/{hosts.archive}-python.tar.gz",))
        case _:
            yield from given(name, hosts)


def _archive_names(hosts: Hosts) -> list[str]:
    return [f"{hosts.archive}-{edition}.tar.gz" for edition in ("python", "binary")]


def keras_home() -> Path:
    return _folder("KERAS_HOME", "~/.keras")


def _kept_by_other_tools(hosts: Hosts) -> Iterator[Path]:
    """Exact paths only: a folder such as ./data can hold millions of unrelated files."""
    keras = keras_home() / "datasets"
    for root in (full_path("data"), keras, full_path("~/.cache/paddle/dataset/cifar")):
        yield from (root / name for name in (*hosts.folders, *_archive_names(hosts)))
    yield from (keras / f"{hosts.folders[0]}{end}" for end in ("-target", ".tar.gz"))
    hf_home = _folder("HF_HOME", _folder("XDG_CACHE_HOME", "~/.cache") / "huggingface")
    hub = _folder("HF_HUB_CACHE", hf_home / "hub")
    for repo in (hosts.hub_repo.replace("/", "--"), hosts.hub_repo.split("/")[1]):
        yield hub / f"datasets--{repo}"


def _is_url(text: str) -> bool:
    scheme, separator, _ = text.partition("://")
    if separator and scheme.lower() not in ("http", "https"):
        raise ValueError(f"a source must be a path, or an http or https URL, not {scheme}://...")
    return bool(separator)


def _folder(variable: str, default: str | Path) -> Path:
    return full_path(os.environ.get(variable) or default)
