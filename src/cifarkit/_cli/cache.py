"""`cifarkit cache`."""

from pathlib import Path

from cifarkit._core import catalog
from cifarkit._core.errors import CifarError, IntegrityError
from cifarkit._store.cache import Cache, default_root
from cifarkit._store.manifest import NewerFormatError


def cache(action: str, name: str | None) -> dict[str, object]:
    if action == "remove" and name is None:
        raise ValueError(f"say what to remove: {', '.join(catalog.ENTRIES)} or all")
    root = default_root()
    names = list(catalog.ENTRIES) if name in (None, "all") else [name]
    if action == "remove":
        entries = [_remove(root, each) for each in names]
    else:
        entries = [describe(root, each, rehash=action == "check") for each in names]
    if len(names) > 1:
        entries = [entry for entry in entries if entry["state"] != "absent"]
    result: dict[str, object] = {"cache": str(root), "entries": entries}
    if action == "check":
        # A set that was never finished is no fault of the cache, unless it was asked for.
        fine = ("ready", "unfinished") if len(names) > 1 else ("ready",)
        result["ok"] = all(entry["state"] in fine for entry in entries)
    elif action == "remove":
        result["ok"] = all(entry["state"] != "kept" for entry in entries)
    return result


def describe(root: Path, name: str, *, rehash: bool = False) -> dict[str, object]:
    store = Cache(root, catalog.lookup(name))
    leftovers = store.workspace.leftover_bytes()
    try:
        if cached := store.read(rehash=rehash):
            state, details = "ready", {"source": cached.source.where}
        else:
            state, details = "unfinished" if leftovers else "absent", {}
    except IntegrityError as error:
        state, details = "damaged", {"problem": error.problem, "next": f"cifarkit download {name}"}
    except CifarError as error:
        state = "newer" if isinstance(error, NewerFormatError) else "unreadable"
        details = {"problem": error.problem, "next": error.advice}
    sizes = {"bytes": store.size(), "leftover_bytes": leftovers}
    return {"name": name, "state": state, **sizes, **details}


def _remove(root: Path, name: str) -> dict[str, object]:
    store = Cache(root, catalog.lookup(name))
    size = store.size() + store.workspace.leftover_bytes()
    try:
        store.remove()
    except (CifarError, OSError) as error:
        return {"name": name, "state": "kept", "problem": " ".join(str(error).splitlines())}
    if not size:
        return {"name": name, "state": "absent"}
    others = sorted(map(str, store.folder.glob("*")))
    kept = {"other_files_kept": others} if others else {}
    return {"name": name, "state": "removed", "bytes": size, **kept}
