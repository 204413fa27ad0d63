"""Reads TensorFlow's TFRecord files, as TFDS keeps them. Each record is a `tf.train.Example`."""

import re
import struct
from collections import defaultdict, deque
from collections.abc import Iterator
from typing import IO, Any

from cifarkit._core.arrays import IMAGE_BYTES
from cifarkit._core.system.files import File
from cifarkit._reading.formats.limits import Budget
from cifarkit._reading.formats.parsing import damage, images, roles
from cifarkit._reading.formats.parsing.labels import DecodedImages, LabelColumn, read_label_columns

_IMAGES = (*roles.IMAGES, "image/encoded", "image_raw", "img_raw")
_EXAMPLES = "made of tf.train.Example records in an encoding that cifarkit reads"
_SMALLEST_IMAGE = 64  # In bytes, as a PNG file of one colour.
_FLOAT_LIST, _INT64_LIST = 2, 3
_VARINT, _SIZED, _FIXED_SIZES = 0, 2, {1: 8, 5: 4}  # The wire types of protocol buffers.


def decode(stream: IO[bytes], file: File, budget: Budget) -> list[DecodedImages]:
    where, count = file.where, 0
    features: dict[str, deque[bytes]] = defaultdict(deque)

    def labels(key: str) -> LabelColumn:
        return LabelColumn.of_array(where, key, list(map(_value, features[key])), count)

    # A record that matches its checksum is intact, whatever is in it.
    with damage.as_format_error(where, _EXAMPLES, advice=damage.CONVERT_ADVICE):
        for record in _records(stream, file):
            example = _features(record)
            budget.spend(IMAGE_BYTES + 100 * len(example), where)
            count += 1
            for key, feature in example.items():
                features[key].append(feature)
        large = [key for key, stored in features.items() if len(stored[0]) > _SMALLEST_IMAGE]
        if not (image_key := large[0] if len(large) == 1 else roles.choose(_IMAGES, features)):
            raise damage.no_images(where, _IMAGES, features)
        fine, coarse = read_label_columns(list(features), labels, where)
        stored = features[image_key]  # Popping frees each file as it is decoded.
        files = (_as_file(_value(stored.popleft())) for _ in range(len(stored)))
        decoded, lossy = images.decode_cells(files, count, where)
    return [DecodedImages(decoded, fine, coarse, lossy=lossy)]


def _records(stream: IO[bytes], file: File) -> Iterator[bytes]:
    """Yields the records. Each is its length and its content, both followed by a checksum."""
    head = stream.read(12)
    if re.match(rb"x[\x01\x5e\x9c\xda](?!.\0{5})", head, re.DOTALL):
        raise ValueError("it is compressed with ZLIB, and not with GZIP")
    with damage.as_format_error(file.where, "a readable TFRecord file"):
        while head:
            size = int.from_bytes(_verify_checksum(head, 8), "little")
            yield _verify_checksum(stream.read(min(size, file.size) + 4), size)
            head = stream.read(12)


def _verify_checksum(data: bytes, size: int) -> bytes:
    from google_crc32c import value as crc32c

    if len(data) != size + 4:
        raise EOFError
    crc = crc32c(content := data[:size])
    if ((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32 != int.from_bytes(data[size:], "little"):
        raise ValueError("a record does not match its checksum")
    return content


def _features(example: bytes) -> dict[str, bytes]:
    """Returns an example's features by name, still encoded."""
    entries = (dict(_fields(entry)) for _, part in _fields(example) for _, entry in _fields(part))
    return {entry[1].decode(): entry.get(2, b"") for entry in entries}


def _value(feature: bytes) -> Any:
    """Returns a feature's one value, or a list if it has none or several."""
    values: list[Any] = []
    for kind, listed in _fields(feature):
        for _, item in _fields(listed):
            if kind == _FLOAT_LIST:
                values += [number for (number,) in struct.iter_unpack("<f", item)]
            elif kind == _INT64_LIST and isinstance(item, bytes):  # Several, packed together.
                offset = 0
                while offset < len(item):
                    number, offset = _varint(item, offset)
                    values.append(number)
            else:
                values.append(item)
    return values[0] if len(values) == 1 else values


def _as_file(value: Any) -> bytes:
    if isinstance(value, list) and all(isinstance(n, int) and 0 <= n <= 255 for n in value):
        return bytes(value)
    if not isinstance(value, bytes):
        raise ValueError("an image is neither a file nor whole numbers from 0 to 255")
    return value


def _fields(message: bytes) -> Iterator[tuple[int, Any]]:
    """Yields the number and the value of each field in a protocol buffer."""
    offset = 0
    while offset < len(message):
        tag, offset = _varint(message, offset)
        if (wire := tag & 7) == _VARINT:
            number, offset = _varint(message, offset)
            yield tag >> 3, number
            continue
        if wire == _SIZED:
            size, offset = _varint(message, offset)
        else:
            size = _FIXED_SIZES.get(wire, -1)
        if not 0 <= size <= len(message) - offset:
            raise ValueError("a record is not a tf.train.Example")
        yield tag >> 3, message[offset : (offset := offset + size)]


def _varint(data: bytes, offset: int) -> tuple[int, int]:
    """Returns the signed 64-bit integer at this offset, and the offset after it."""
    number = 0
    for k, byte in enumerate(data[offset : offset + 10]):
        number |= (byte & 0x7F) << 7 * k
        if byte < 0x80:
            return number - (number >> 63 << 64), offset + k + 1
    raise ValueError("a record is not a tf.train.Example")
