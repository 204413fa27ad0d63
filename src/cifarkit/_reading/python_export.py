"""Makes `write` produce the published files of the python edition, where the data is official."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from cifarkit._core.arrays import LabelledImages
from cifarkit._core.known_sets import catalog
from cifarkit._core.system.files import CreateFile
from cifarkit._reading import writers
from cifarkit._reading.published import remake
from cifarkit._reading.published.editions import EDITIONS, Edition
from cifarkit._reading.verify.compare import is_official
from cifarkit._reading.writers import FolderWriter


def writer_for(
    splits: Mapping[str, LabelledImages], folder: Path, overwrite: bool
) -> FolderWriter | None:
    """Returns the writer for splits that have an official set's classes, or else None."""
    edition = next((e for e in EDITIONS.values() if _have_classes_of(e, splits)), None)
    if edition is None:
        return None
    entry = catalog.ENTRIES[edition.name]
    official = [s for s in entry.splits if s in splits and is_official([splits[s]], entry, s)]

    def write(rows: LabelledImages, split: str, create: CreateFile) -> None:
        if split not in official:
            writers.write_python(rows, split, create)
            return
        for file in edition.batches[split]:
            with create(file) as out:
                out.writelines(remake.content(edition, file, splits))

    def encode_classes(rows: LabelledImages) -> dict[str, bytes]:
        """Keeps the class list that the folder has, unless official data may overwrite it."""
        ours = writers.encode_python_classes(rows)[edition.meta]
        published = b"".join(remake.content(edition, edition.meta, splits))
        with suppress(OSError):
            present = (folder / edition.meta).read_bytes()
            if present == published or (present == ours and not overwrite):
                return {edition.meta: present}
        return {edition.meta: published if official else ours}

    return FolderWriter(write, encode_classes)


def _have_classes_of(edition: Edition, splits: Mapping[str, LabelledImages]) -> bool:
    entry = catalog.ENTRIES[edition.name]
    lists = {(rows.classes, rows.coarse_classes) for rows in splits.values()}
    return lists == {(entry.classes, tuple(entry.superclasses))}
