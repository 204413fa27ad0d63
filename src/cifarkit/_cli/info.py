"""`cifarkit info` and `cifarkit download`."""

from cifarkit import __version__, load
from cifarkit._batching import kernels
from cifarkit._cli.cache import describe
from cifarkit._core import catalog
from cifarkit._store.cache import Cache, default_root


def info(name: str | None) -> dict[str, object]:
    if name is None:
        root = default_root()
        return {
            "version": __version__,
            "kernel": kernels.IN_USE,
            "cache": str(root),
            "cached": [
                name for name in catalog.ENTRIES if describe(root, name)["state"] == "ready"
            ],
        }
    entry = catalog.lookup(name)
    cache = Cache(default_root(), entry)
    cached = cache.open()
    mean, std = entry.standard
    return {
        "name": name,
        **{f"{split}_images": facts.rows for split, facts in entry.splits.items()},
        "classes": list(entry.classes),
        **({"superclasses": list(entry.superclasses)} if entry.superclasses else {}),
        "mean": list(mean),
        "std": list(std),
        "source": cached.source.where if cached else None,
        "cache": str(cache.folder) if cached else None,
        "kernel": kernels.IN_USE,
        **({} if cached else {"next": f"cifarkit download {name}"}),
    }


def download(name: str, source: str | None) -> dict[str, object]:
    load(name, source=source)
    return info(name)
