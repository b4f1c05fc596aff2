"""Audio as the bytes of a file, with 16 bits a sample."""

import io
import struct
from collections.abc import Buffer, Callable, Sequence
from functools import cache, partial

import numpy as np

from feeders import kernels
from feeders.core.errors import DataError
from feeders.core.types import Array
from feeders.core.values import Audio
from feeders.writers.values import exactly

type Encode = Callable[[], Sequence[Buffer]]

# Each name is also the files' extension. The value is libsndfile's name.
CONTAINERS = {name: name.upper() for name in ("wav", "flac", "ogg", "mp3", "aiff", "au", "caf", "w64")} | {
    "sph": "NIST"
}
_WAVE = struct.Struct("<4sI8sIHHIIHH4sI").pack
_CHANNELS = 256
_FRAMES = 1 << 16  # Vorbis takes what it is given on the stack.


def _pcm(audio: Audio) -> Array:
    """Int16 `[time, channels]`."""
    samples = audio.samples[:, None] if audio.samples.ndim == 1 else audio.samples
    if samples.ndim != 2 or not samples.size or samples.shape[1] > _CHANNELS:
        wanted = f"[time] or [time, channels], with at least one sample and at most {_CHANNELS} channels"
        raise DataError(f"samples of shape {audio.samples.shape} are not {wanted}")
    if samples.dtype.kind != "f":
        if (whole := exactly(samples, np.int16)) is None or samples.itemsize == 1:
            raise DataError(
                f"these {samples.dtype} samples are not on the 16-bit scale. Give int16, or floats in [-1, 1]"
            )
        return whole
    out, flat = np.empty(samples.shape, np.int16), samples.reshape(-1)
    if not kernels.encode.pcm(flat.astype(np.float32) if flat.itemsize < 4 else flat, out.reshape(-1)):
        peak = np.abs(samples).max()
        raise DataError(
            f"float samples must lie in [-1, 1], but these reach {peak}. Scale or clip them, or give int16"
        )
    return out


def wave(audio: Audio) -> tuple[bytes, Array]:
    """The plain 44-byte header that Kaldi writes, and the samples."""
    samples = _pcm(audio)
    size, channels, rate = samples.nbytes, samples.shape[1], audio.rate
    if size >= 0x7FFFF000 or 2 * channels * rate >> 32:  # From that size on, readers take it for a stream.
        raise DataError(f"{size:,} bytes at {rate} Hz are too much for a WAV file")
    return _WAVE(
        b"RIFF",
        36 + size,
        b"WAVEfmt ",
        16,
        1,
        channels,
        rate,
        2 * channels * rate,
        2 * channels,
        16,
        b"data",
        size,
    ), samples


def _coded(samples: Array, rate: int, container: str) -> Sequence[Buffer]:
    import soundfile

    out = io.BytesIO()
    with soundfile.SoundFile(out, "w", rate, samples.shape[1], format=CONTAINERS[container]) as sound:
        for start in range(0, len(samples), _FRAMES):
            sound.write(samples[start : start + _FRAMES])
    return [out.getvalue()]


@cache
def _refusal(container: str, rate: int, channels: int) -> str | None:
    if container == "ogg" and rate > 192_000:  # The encoder crashes on rates that it has no settings for.
        return "the rate is too high"
    try:
        _coded(np.zeros((16, channels), np.int16), rate, container)
    except RuntimeError as error:
        return str(getattr(error, "error_string", error))
    return None


def promise(audio: Audio, container: str) -> Encode:
    """Check the audio now. The function gives its file in parts; except for WAV, it works on a copy."""
    if container == "wav":
        parts = wave(audio)
        return lambda: parts
    samples = _pcm(audio)
    if reason := _refusal(container, audio.rate, samples.shape[1]):
        raise DataError(f"{container} can't hold {samples.shape[1]} channels at {audio.rate} Hz: {reason}")
    return partial(_coded, samples.copy(), audio.rate, container)
