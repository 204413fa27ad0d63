"""Makes cached files read-only, since overwriting a mapped file kills the processes that read it.

Windows itself refuses to truncate a mapped file, but it also refuses to delete or replace a
read-only one. So there the flag is never set, and is cleared if a copied cache has it.
"""

import os
import stat
from contextlib import suppress
from pathlib import Path

_IS_WINDOWS = os.name == "nt"
_WRITE_BITS = stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH


def make_read_only(file: Path) -> None:
    """Ignores failure: the file may be another user's, or on a disk with no permission bits."""
    with suppress(OSError):
        mode = file.lstat().st_mode
        if not _IS_WINDOWS and stat.S_ISREG(mode) and mode & _WRITE_BITS:
            file.chmod(stat.S_IMODE(mode) & ~_WRITE_BITS)


def allow_removal(file: Path) -> None:
    """Prepares a file for being deleted or replaced. The file need not exist."""
    with suppress(OSError):
        if _IS_WINDOWS and stat.S_ISREG(mode := file.lstat().st_mode):
            file.chmod(stat.S_IMODE(mode) | stat.S_IWUSR)
