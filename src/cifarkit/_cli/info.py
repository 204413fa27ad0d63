"""Implements `cifarkit info` and `cifarkit download`."""

from cifarkit import __version__
from cifarkit._batches.kernels import cpu
from cifarkit._cli.cache import NAMES, describe
from cifarkit._core.arguments import check_path
from cifarkit._core.cache_roots import default_root
from cifarkit._core.known_sets import catalog
from cifarkit._core.known_sets.companions import COMPANIONS
from cifarkit._fetching.cache.dataset_entry import DatasetEntry
from cifarkit._fetching.fetch_companion import fetch
from cifarkit._fetching.load import load_checked
from cifarkit._fetching.torchvision_root import download_to


def info(name: str | None) -> dict[str, object]:
    root = default_root()
    if name is None:
        return {
            "version": __version__,
            "kernel": cpu.IN_USE,
            "cache": str(root),
            "cached": [name for name in NAMES if describe(root, name)["state"] == "ready"],
            "sets": [_credit(name) for name in NAMES if name != "synthetic"],
        }
    if companion := COMPANIONS.get(name):
        return _credit(name) | {
            "origin": companion.origin,
            "files": [file.name for file in companion.files],
            "bytes": sum(file.size for file in companion.files),
            "cached": describe(root, name).get("files", []),
        }
    entry = catalog.lookup(name)
    cache = DatasetEntry(root, entry)
    cached = cache.read_if_intact()
    mean, std = entry.standard
    return {
        **_credit(name),
        **{f"{split}_images": facts.rows for split, facts in entry.splits.items()},
        "classes": list(entry.classes),
        **({"superclasses": list(entry.superclasses)} if entry.superclasses else {}),
        "mean": list(mean),
        "std": list(std),
        "source": cached.source.where if cached else None,
        "cache": str(cache.folder) if cached else None,
        "kernel": cpu.IN_USE,
        **({} if cached else {"next": f"cifarkit download {name}"}),
    }


def download(name: str, source: str | None, to: str | None) -> dict[str, object]:
    if to is not None:
        return _credit(name) | {"folder": str(download_to(name, check_path("--to", to), source))}
    if not (companion := COMPANIONS.get(name)):
        load_checked(name, source=source)
        return info(name)
    files = [fetch(name, each, {"source": source}) for each in companion.contents]
    if companion.members and not files[0].where.startswith(str(default_root())):
        note = "verified, and too large to copy: give its path as source= or in CIFARKIT_SOURCES"
        return info(name) | {"next": note}
    return info(name)


def _credit(name: str) -> dict[str, object]:
    known = COMPANIONS.get(name) or catalog.lookup(name)
    return {"name": name, "citation": known.citation, "licence": known.licence}
