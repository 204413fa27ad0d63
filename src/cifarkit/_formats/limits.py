"""What one read may take. docs/reading.md states these, and the real data that they stand above."""

from cifarkit._core.errors import FormatError

BYTES = 8 * 10**9  # Of files, of archives' members, and of what they decode to, together.
FREE_BYTES = 2**29  # Past this many,
RATIO = 100  # at most so many for each byte on disk.
FILES = 2_000_000
CLASSES = 100_000
FOLDER_DEPTH = 8
ARCHIVE_DEPTH = 3
IMAGE_FILE_BYTES = 2**20


class FatalError(FormatError):
    """Not about one member of an archive: none of the others can be counted on either."""


def exceeded(where: str, what: str) -> FatalError:
    return FatalError(
        f"{where}: {what}, which is past cifarkit's limit.",
        "The file may be damaged or hostile. If it is real data, unpack it or read it in parts.",
    )


class Budget:
    """Every allocation that a file dictates the size of is paid for here first."""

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
