"""Limits what one read may use. docs/reading.md lists the limits, beside the sizes of real data."""

from cifarkit._core.errors import FormatError

BYTES = 8 * 10**9  # The total for files, archive members and decoded data.
FREE_BYTES = 2**29  # Allowed however small the files are.
RATIO = 100  # Further bytes allowed for each byte on disk.
FILES = 2_000_000
CLASSES = 100_000
FOLDER_DEPTH = 8
ARCHIVE_DEPTH = 3
IMAGE_FILE_BYTES = 2**20


class FatalError(FormatError):
    """Means that a whole archive is unusable, and not only one of its members."""


def exceeded(where: str, what: str) -> FatalError:
    advice = "The file may be damaged. If it is intact, unpack it or read it in parts."
    return FatalError(f"{where}: {what}, which is over cifarkit's limit.", advice)


class Budget:
    """Counts the memory that files ask for, before it is allocated, and raises past the limit."""

    def __init__(self) -> None:
        self._on_disk = self._spent = self._files = 0

    def add_file(self, size: int, where: str) -> None:
        self._on_disk += size
        self.spend(size, where)

    def check(self, size: int, where: str) -> None:
        limit = min(BYTES, FREE_BYTES + RATIO * self._on_disk)
        if size < 0 or self._spent + size > limit:
            raise exceeded(where, f"would decode to over {limit / 1e6:,.0f} MB")

    def spend(self, size: int, where: str) -> None:
        self.check(size, where)
        self._spent += size

    def count_file(self, where: str) -> None:
        self._files += 1
        if self._files > FILES:
            raise exceeded(where, f"has over {FILES:,} files")
