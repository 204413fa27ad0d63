"""Implements `cifarkit verify` and `cifarkit convert`."""

import os
from dataclasses import asdict
from pathlib import Path

import cifarkit
from cifarkit._core.arguments import one_of
from cifarkit._core.errors import FormatError
from cifarkit._core.known_sets import catalog
from cifarkit._reading.convert import read_all, write_all
from cifarkit._reading.formats.parsing import naming
from cifarkit._reading.writers import FILE_WRITERS


def verify(path: str, split: str | None) -> dict[str, object]:
    reports = {name: cifarkit.verify(dataset) for name, dataset in read_all(path, split)}
    verdicts = {report.verdict for report in reports.values()}
    result: dict[str, object] = {"path": path, "ok": verdicts <= {"official"}}
    if "train" in reports and (reports["train"].matches or "").endswith("/test"):
        result["note"] = "the split called train holds test images"
        # A lone split may be fine: `write` calls data "train" when it cannot tell the split.
        if split is not None or len(reports) > 1:
            result["ok"] = False
    elif verdicts - {"official"} == {"reordered"}:
        result["note"] = (
            "The images and labels are right, but their order differs from the official one. "
            "To get the official order, open this copy with cifarkit.load(NAME, source=PATH)."
        )
    splits = [{"split": name, **asdict(report)} for name, report in reports.items()]
    return result | {"splits": splits}


def convert(
    source: str, target: str, format_: str | None, split: str | None, overwrite: bool
) -> dict[str, object]:
    suffix = Path(target).suffix[1:]
    format_ = format_ or (suffix if suffix in FILE_WRITERS else "parquet")
    if source in catalog.ENTRIES and not os.path.lexists(source):
        wanted = catalog.SPLITS if split is None else [one_of("--split", split, catalog.SPLITS)]
        loaded = cifarkit.load(source)
        splits = {name: getattr(loaded, name) for name in wanted}
    else:
        splits = dict(read_all(source, split, to_convert=True))
    if unknown := [name for name in splits if name not in naming.SPLITS]:
        if len(splits) > 1:
            problem = f"{source}: {unknown[0]!r} is none of {', '.join(naming.SPLITS)}."
            raise FormatError(problem, "Convert one part at a time, with --split.")
        renamed = split if split in naming.SPLITS else naming.split_in(unknown[0])
        if overwrite and renamed is None:
            raise ValueError(
                f"it is unclear which split {unknown[0]!r} should overwrite: give the path of that "
                "part alone, and add --split train, --split validation or --split test"
            )
        splits = {renamed or "train": splits[unknown[0]]}
    write_all(splits, target, format_, overwrite)
    counts = {f"{name}_images": len(dataset) for name, dataset in splits.items()}
    return {"path": target, "format": format_, **counts}
