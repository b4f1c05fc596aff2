"""Just enough of the protobuf wire format to read Fluid's descriptors."""

from collections.abc import Iterator

_FIXED_BYTES = {1: 8, 5: 4}


class Message:
    """The fields of one message, by number. Malformed bytes raise `ValueError`."""

    def __init__(self, data: bytes) -> None:
        self._fields: dict[int, list[int | bytes]] = {}
        for number, value in _fields(data):
            self._fields.setdefault(number, []).append(value)

    def integers(self, number: int) -> list[int]:
        """A repeated int64 field, packed or not."""
        found = []
        for value in self._fields.get(number, ()):
            if isinstance(value, int):
                found.append(value)
                continue
            at = 0
            while at < len(value):
                item, at = _varint(value, at)
                found.append(item)
        return [item - (item >> 63 << 64) for item in found]

    def integer(self, number: int) -> int | None:
        """An integer field, if it is there."""
        return next(reversed(self.integers(number)), None)

    def strings(self, number: int) -> list[bytes]:
        """A repeated field of strings or of messages."""
        return [value for value in self._fields.get(number, ()) if isinstance(value, bytes)]

    def message(self, number: int) -> "Message":
        """A nested message, empty if it is not there."""
        return Message(b"".join(self.strings(number)))


def _varint(data: bytes, at: int) -> tuple[int, int]:
    value = 0
    for count, byte in enumerate(data[at : at + 10]):
        value |= (byte & 0x7F) << 7 * count
        if byte < 0x80:
            return value % 2**64, at + count + 1
    raise ValueError("an integer is cut short")


def _fields(data: bytes) -> Iterator[tuple[int, int | bytes]]:
    at = 0
    while at < len(data):
        tag, at = _varint(data, at)
        number, wire = divmod(tag, 8)
        if wire == 0:
            value, at = _varint(data, at)
            yield number, value
            continue
        if wire == 2:
            size, at = _varint(data, at)
        elif (size := _FIXED_BYTES.get(wire, 0)) == 0:
            raise ValueError(f"field {number} has the unknown wire type {wire}")
        if size > len(data) - at:
            raise ValueError(f"field {number} is cut short")
        if wire == 2:
            yield number, data[at : at + size]
        at += size
