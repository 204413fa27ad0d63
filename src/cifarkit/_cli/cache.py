"""Implements the commands that work on the cache: `download`, `info` and `cache`."""

from pathlib import Path

from cifarkit import __version__
from cifarkit._batches.kernels import cpu
from cifarkit._core.arguments import check_path
from cifarkit._core.cache_roots import default_root
from cifarkit._core.errors import (
    CifarError,
    FormatError,
    IntegrityError,
    NotFoundError,
    explain_shortage,
)
from cifarkit._core.known_sets import catalog
from cifarkit._core.known_sets.companions import COMPANIONS, Companion
from cifarkit._fetching.cache.companion_entry import CompanionEntry
from cifarkit._fetching.cache.dataset_entry import DatasetEntry
from cifarkit._fetching.cache.entry import CacheEntry
from cifarkit._fetching.cache.manifest import NewerFormatError
from cifarkit._fetching.fetch_companion import check_hashes, fetch
from cifarkit._fetching.load import load_checked
from cifarkit._fetching.torchvision_root import PublishedFolder

NAMES = (*catalog.ENTRIES, *COMPANIONS)


def info(name: str | None) -> dict[str, object]:
    root = default_root()
    if name is None:
        return {
            "version": __version__,
            "kernel": cpu.IN_USE,
            "cache": str(root),
            "cached": [name for name in NAMES if _describe(root, name)["state"] == "ready"],
            "sets": [_credit(name) for name in NAMES if name != "synthetic"],
        }
    if companion := COMPANIONS.get(name):
        return _credit(name) | {
            "origin": companion.origin,
            "files": [file.name for file in companion.files],
            "bytes": sum(file.size for file in companion.files),
            "cached": _describe(root, name).get("files", []),
        }
    entry = catalog.lookup(name)
    cache = DatasetEntry(root, entry)
    cached = cache.read_if_intact()
    mean, std = entry.standard
    return {
        **_credit(name),
        **{f"{split}_images": facts.image_count for split, facts in entry.splits.items()},
        "classes": list(entry.classes),
        **({"superclasses": list(entry.superclasses)} if entry.superclasses else {}),
        "mean": list(mean),
        "std": list(std),
        "source": cache.source().where if cached else None,
        "cache": str(cache.folder) if cached else None,
        "kernel": cpu.IN_USE,
        **({} if cached else {"next": f"cifarkit download {name}"}),
    }


def download(name: str, source: str | None, to: str | None) -> dict[str, object]:
    if to is not None:
        return _credit(name) | {"folder": str(_download_to(name, source, to))}
    if not (companion := COMPANIONS.get(name)):
        load_checked(name, source=source)
        return info(name)
    files = [fetch(name, each, {"source": source}) for each in companion.contents]
    if companion.members and not files[0].where.startswith(str(default_root())):
        note = "verified, and too large to copy: give its path as source= or in CIFARKIT_SOURCES"
        return info(name) | {"next": note}
    return info(name)


def _download_to(name: str, source: str | None, to: str) -> Path:
    """Adds the published files that the folder lacks. A changed file there is an error."""
    folder = PublishedFolder(name, check_path("--to", to))
    if changed := folder.changed_files():
        raise IntegrityError(
            "\n".join(map(_describe_change, changed)),
            "Nothing was changed. Move or delete what differs, or choose another folder.",
        )
    if source is not None or folder.missing_files():
        folder.fill(load_checked(name, source=source))
    folder.remove_leftovers()
    return folder.path


def _describe_change(path: Path) -> str:
    if not path.exists():
        return f"{path}: cannot be read: it is a dangling link."
    return f"{path}: is not the published file: its hash differs."


def _credit(name: str) -> dict[str, object]:
    known = COMPANIONS.get(name) or catalog.lookup(name)
    return {"name": name, "citation": known.citation, "licence": known.licence}


def cache(action: str, name: str | None) -> dict[str, object]:
    if action == "remove" and name is None:
        raise ValueError(f"say what to remove: {', '.join(NAMES)} or all")
    root = default_root()
    names = list(NAMES) if name in (None, "all") else [name]
    if action == "remove":
        entries = [_remove(root, each) for each in names]
    else:
        entries = [_describe(root, each, rehash=action == "check") for each in names]
    if len(names) > 1:
        entries = [entry for entry in entries if entry["state"] != "absent"]
    result: dict[str, object] = {"cache": str(root), "entries": entries}
    if action == "check":
        # An unfinished download fails the check only if that set was named.
        fine = ("ready", "unfinished") if len(names) > 1 else ("ready",)
        result["ok"] = all(entry["state"] in fine for entry in entries)
    elif action == "remove":
        result["ok"] = all(entry["state"] != "kept" for entry in entries)
    return result


def _describe(root: Path, name: str, *, rehash: bool = False) -> dict[str, object]:
    """Returns a cached set's state and size. With `rehash`, every byte is checked."""
    entry = _cache_entry(root, name)
    leftovers = entry.workspace.leftover_bytes()
    details: dict[str, object]
    try:
        if isinstance(entry, DatasetEntry) and entry.read(rehash=rehash):
            state, details = "ready", {"source": entry.source().where}
        elif name in COMPANIONS and (files := _cached_files(root, COMPANIONS[name], rehash)):
            state, details = "ready", {"files": files}
        else:
            state, details = "unfinished" if leftovers else "absent", {}
    except IntegrityError as error:
        state, details = "damaged", {"problem": error.problem, "next": f"cifarkit download {name}"}
    except CifarError as error:
        state = "newer" if isinstance(error, NewerFormatError) else "unreadable"
        details = {"problem": error.problem, "next": error.advice}
    sizes = {"bytes": entry.size(), "leftover_bytes": leftovers}
    return {"name": name, "state": state, **sizes, **details}


def _cache_entry(root: Path, name: str) -> CacheEntry:
    if companion := COMPANIONS.get(name):
        return CompanionEntry(root, companion, companion.files[0].name)
    return DatasetEntry(root, catalog.lookup(name))


def _cached_files(root: Path, companion: Companion, rehash: bool) -> list[str]:
    """Returns the names of a companion's cached files. Each is fetched only when it is needed."""
    entries = (CompanionEntry(root, companion, each.name) for each in companion.files)
    files = [file for entry in entries if (file := entry.file())]
    try:
        for file in files if rehash else ():
            with explain_shortage(file.where):
                check_hashes(companion, file.name, file)
    except (FormatError, NotFoundError) as error:
        raise IntegrityError(*error.args) from error
    return [file.name for file in files]


def _remove(root: Path, name: str) -> dict[str, object]:
    entry = _cache_entry(root, name)
    size = entry.size() + entry.workspace.leftover_bytes()
    try:
        entry.remove()
    except (CifarError, OSError) as error:
        return {"name": name, "state": "kept", "problem": " ".join(str(error).splitlines())}
    if not size:
        return {"name": name, "state": "absent"}
    others = sorted(map(str, entry.folder.glob("*")))
    kept = {"other_files_kept": others} if others else {}
    return {"name": name, "state": "removed", "bytes": size, **kept}
