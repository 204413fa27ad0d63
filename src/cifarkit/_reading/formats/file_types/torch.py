"""Reads what `torch.save` writes: a zip of one pickle and the tensors' bytes, or its older form."""

import io
import zipfile
from typing import IO, Any

from cifarkit._core.system.files import File, read_into, seekable
from cifarkit._reading.formats.file_types.record import FileType
from cifarkit._reading.formats.limits import Budget
from cifarkit._reading.formats.parsing import archive, damage, nested, tensors
from cifarkit._reading.formats.parsing.labels import DecodedRows, LoneArray


def decode(stream: IO[bytes], file: File, budget: Budget) -> list[DecodedRows] | LoneArray:
    return nested.decode(load(stream, file, budget), file.where, budget)


def load(stream: IO[bytes], file: File, budget: Budget) -> Any:
    stream, reader = seekable(stream), tensors.Tensors(file, budget)
    is_zip = stream.read(2) == b"PK"
    stream.seek(0)
    with damage.reported(file.where, "a readable torch file"):
        return _from_zip(stream, reader, file, budget) if is_zip else reader.load_legacy(stream)


def _from_zip(stream: IO[bytes], reader: tensors.Tensors, file: File, budget: Budget) -> object:
    with zipfile.ZipFile(stream) as packed:
        members = archive.checked_members(packed, file.where, budget)
        by_name = {member.filename.partition("/")[2]: member for member in members}
        if "byteorder" in by_name and packed.read(by_name["byteorder"]) != b"little":
            raise ValueError("it is from a big-endian machine")
        value = reader.unpickle(io.BytesIO(packed.read(by_name["data.pkl"])))
        for key, storage in reader.storages.items():
            member = by_name[f"data/{key}"]
            if member.file_size != storage.nbytes:
                raise ValueError("a storage has the wrong size")
            with packed.open(member) as content:
                read_into(storage, content)
    return value


# torch pads the first member's header with a field that it marks FB.
_MAGIC = rb"PK\x03\x04.{26}[^/]{1,255}/data\.pklFB|" + tensors.LEGACY_MAGIC
FILE_TYPE = FileType(_MAGIC, r".*\.pth?", decode, is_fallback=True)
