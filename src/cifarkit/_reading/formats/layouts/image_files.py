"""Tries the ways to label image files in turn. Each takes the files that the last has left."""

from cifarkit._reading.formats.layouts import class_folders, label_table, named_images, webdataset
from cifarkit._reading.formats.layouts.candidate import Candidate
from cifarkit._reading.formats.layouts.dataset_copy import DatasetCopy


def copies(items: list[Candidate], root: str) -> list[DatasetCopy]:
    with_tables, items = label_table.copies(items, root)
    with_label_files, items = webdataset.copies(items, root)
    in_folders = map(named_images.or_by_names, class_folders.copies(items, root))
    labelled = [copy for copy in in_folders if copy.labelled_splits()]
    taken = {item for copy in labelled for some in copy.folders.values() for item in some}
    items = [item for item in items if item not in taken]
    with_bare_tables, items = label_table.copies(items, root, headless=True)
    unlabelled = class_folders.copies(items, root)
    return [*with_tables, *with_label_files, *labelled, *with_bare_tables, *unlabelled]
