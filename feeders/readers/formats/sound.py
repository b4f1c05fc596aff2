"""Every kind of audio that libsndfile reads. Uncompressed WAV has a kernel, and never comes here."""

import os
import re
from typing import Any

import numpy as np

from feeders.core.errors import DataError
from feeders.core.types import Array
from feeders.kernels.record import LOUD, LOUDEST
from feeders.limits import RECORD_BYTES
from feeders.readers.content import Content, Place
from feeders.readers.faults import FAULTS

_MAGIC = re.compile(
    rb"RIF[FX]|RF64|riff|fLaC|OggS|NIST_1A\n|FORM|caff|\.snd|dns\.|ID3[\2-\4]|\xff[\xe0-\xfd]"
    rb"|Creative Voice|MATLAB|2BIT|\x64\xa3|\0[\1-\7]\xa3\x64| paf|fap |PVF1|ALawSound|Extended Inst|\xf0\x7e"
)
_LOSSY = ("VORBIS", "OPUS", "MPEG_LAYER_I", "MPEG_LAYER_II", "MPEG_LAYER_III")
_SHORT = re.compile(r"^\s*(?:SSND|data|Data Size|Riff size|riff)\s*: (\d+) \(should be (\d+)\)", re.MULTILINE)
_RUN_UP = 16 * 1152  # An MP3 frame leans on those before it.


def _cut_short(sound: Any, place: Place) -> bool:
    """libsndfile gives what there is of a cut file, and only makes a note of it."""
    if sound.format == "NIST":
        claim = re.search(rb"sample_count -i (\d{1,18})", place.files.read(place.file, place.offset, 1024))
        return bool(claim and int(claim[1]) > sound.frames)
    if sound.format == "OGG":
        return "lacks an end-of-stream" in sound.extra_info or "Junk after the last page" in sound.extra_info
    found = sound.format != "FLAC" and _SHORT.search(sound.extra_info)
    return bool(found and int(found[2]) < int(found[1]) < 0x7F000000)


def _overstated(sound: Any, place: Place) -> bool:
    """Whether a length that only silence could pack so small is untrue. A batch is allocated by it."""
    usual = place.span() * (256 if sound.subtype in _LOSSY else 32)
    if 4 * sound.frames * sound.channels <= max(usual, 16 << 20) or not sound.seekable():
        return False
    try:
        sound.seek(sound.frames - 1)
        return not sound.buffer_read(1, "int16") or bool(sound.seek(0))
    except RuntimeError:
        return True


def to_int16(samples: Array) -> Array:
    """Floats in [-1, 1] on the 16-bit scale."""
    if not (abs(samples) <= LOUDEST).all():
        raise DataError(FAULTS[LOUD])
    return np.clip(np.rint(samples * 32768), -32768, 32767).astype(np.int16)


def inspect(place: Place) -> Content | None:
    if not _MAGIC.match(place.head):
        return None
    import soundfile

    try:
        opened = place.path_or_stream()
        # By descriptor, as libsndfile would otherwise take a name's extension over the content.
        sound = soundfile.SoundFile(os.open(opened, os.O_RDONLY) if isinstance(opened, str) else opened)
    except (soundfile.LibsndfileError, OSError) as error:
        shorten = b"shorten" in place.files.read(place.file, place.offset, 1024)
        reason = (
            "it is SPHERE packed with shorten, which needs sph2pipe"
            if shorten
            else getattr(error, "error_string", error)
        )
        raise DataError(f"{place.name} can't be read as audio: {reason}") from None
    if sound.frames >= 1 << 62:
        raise DataError(f"{place.name} does not state its length: it was cut short, or written to a pipe")
    if _cut_short(sound, place) or _overstated(sound, place):
        raise DataError(f"{place.name} was cut short: it holds fewer samples than it should")
    whole, lossy = place.dtype is not None and place.dtype == np.int16, sound.subtype in _LOSSY
    floats = lossy or not whole or sound.subtype in ("FLOAT", "DOUBLE")

    def read(first: int, count: int) -> Array:
        # Seeking in a lossy stream is not exact to the bit, nor, near the end of an Ogg, to the sample.
        start = max(0, min(first, sound.frames - 4 * sound.samplerate) - _RUN_UP) if lossy else first
        start = start if sound.seekable() else 0
        if (first - start + count) * sound.channels * 4 > RECORD_BYTES:
            raise DataError(
                f"{place.name} is over the limit of {RECORD_BYTES >> 30} GiB. Read it by segments"
            )
        try:
            if start:
                sound.seek(start)
            samples: Array = sound.read(first - start + count, "float32" if floats else "int16")[
                first - start :
            ]
        except soundfile.LibsndfileError as error:
            raise DataError(f"{place.name} is damaged or was cut short: {error.error_string}") from None
        if len(samples) < count:
            raise DataError(
                f"{place.name} was cut short: it ends at sample {first + len(samples)} of {sound.frames}"
            )
        if lossy:
            np.clip(samples, -1, 1, out=samples)
        return to_int16(samples) if whole and floats else samples

    shape = (sound.frames, sound.channels) if sound.channels > 1 else (sound.frames,)
    content = Content(np.dtype(np.int16 if whole else np.float32), shape, read, sound.samplerate)
    return content.checked(place.name, place.span())
