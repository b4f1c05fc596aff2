"""Formats of single items. Each module's `inspect(place)` gives a `Content`, or None for another format."""

from feeders.readers.content import Content, Place
from feeders.readers.formats import image, npy, pt, sound

_FORMATS = (npy, pt, image, sound)


def inspect(place: Place) -> Content | None:
    for module in _FORMATS:
        if content := module.inspect(place):
            return content  # type: ignore[no-any-return]
    return None
