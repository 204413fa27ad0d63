"""Reads any copy of a dataset: `find` lists the copies in a path, and `choose` picks one.

A *copy* is a set of files that hold one dataset. Its *home* is the folder that has all its splits.
Throughout, `where` is a path as it is shown to the user, and may lead into an archive.
"""

import logging

log = logging.getLogger("cifarkit")
