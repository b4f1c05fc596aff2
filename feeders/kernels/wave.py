"""RIFF waves: the header, and samples of every uncompressed form."""

from typing import Any

import numpy as np

from feeders.kernels import record as r
from feeders.kernels.bytes import i32_at, tag
from feeders.kernels.files import fetch, slot
from feeders.kernels.jit import Array, helper, kernel
from feeders.limits import KEY_BYTES

RIFF, RIFX, _WAVE, _FMT, _DATA = map(tag, (b"RIFF", b"RIFX", b"WAVE", b"fmt ", b"data"))
_BYTES = (1, 2, 3, 4, 4, 8, 1, 1)  # of a sample, by its form
_BLOCK = 1 << 16
_NEXT = KEY_BYTES + 5  # the bytes that show whether a key and a wave follow


@helper
def unsigned(buf: Array, at: int, size: int, big: bool) -> Any:
    value = np.int64(0)
    for i in range(size):
        value = value << 8 | np.int64(buf[at + i if big else at + size - 1 - i])
    return value


@helper
def _sample_form(coding: int, size: int) -> int:
    if coding == 1 and 1 <= size <= 4:
        return r.U8 + size - 1
    if coding == 3 and (size == 4 or size == 8):
        return r.F32 + size // 8
    if (coding == 6 or coding == 7) and size == 1:
        return r.ALAW + coding - 6
    return -1


@helper
def parse_wave(buf: Array, left: int, record: Any) -> tuple[int, int]:
    """Describe the wave at the start of `buf`, with `left` bytes before the input ends."""
    short = r.CUT if len(buf) == left else r.MORE
    if len(buf) < 12:
        return short, 0
    if i32_at(buf, 8) != _WAVE:
        return r.BAD_WAVE, 8
    big, at, form, frame = i32_at(buf, 0) == RIFX, 12, -1, 0
    while True:
        if at + 8 > len(buf):
            return r.CUT if at + 8 > left else short, 0
        name, size = i32_at(buf, at), unsigned(buf, at + 4, 4, big)
        at += 8
        if name == _DATA:
            break
        if name == _FMT:
            if size < 16:
                return r.BAD_WAVE, at
            if at + min(size, 26) > len(buf):
                return short, 0
            coding, channels = unsigned(buf, at, 2, big), unsigned(buf, at + 2, 2, big)
            rate, frame = unsigned(buf, at + 4, 4, big), unsigned(buf, at + 12, 2, big)
            if coding == 0xFFFE and size >= 26:
                coding = unsigned(buf, at + 24, 2, big)
            if not (channels and frame and 0 < rate < 1 << 31):
                return r.BAD_WAVE, at
            sample = (unsigned(buf, at + 14, 2, big) + 7) // 8
            form = _sample_form(coding, sample) if frame == sample * channels else -1
            record.cols, record.rate, record.form = channels, rate, r.TABLE if channels > 1 else r.FLAT
        if not name & 0xFF:  # A run of zeros is not a run of empty chunks.
            return r.BAD_WAVE, at - 8
        at += size + size % 2
    if not frame:
        return r.BAD_WAVE, at
    end = unsigned(buf, 4, 4, big) + 8
    if end == 8 or end == 0xFFFFFFFF + 8 or size == 0xFFFFFFFF or size == 0x7FFFF000 or size == 0:
        if size == 0 and end == at:
            if _is_next_wave(buf[at : at + _NEXT]):
                left = at
            elif len(buf) < min(left, at + _NEXT):
                return r.MORE, 0
        if left > r.ENDLESS // 2:
            return r.MORE, 0
        size, end = left - at, left
    if at + size > left or (form >= 0 and size % frame and at + size == left and size % frame != size % 2):
        return r.CUT, at + size
    record.data, record.size, record.rows, record.kind = at, size, size // frame, r.AUDIO
    record.codec, record.dtype = r.PCM if form >= 0 else r.FOREIGN, form | r.BIG_ENDIAN * big
    return 0, max(end, at + size)


@helper
def _is_next_wave(buf: Array) -> bool:
    """Whether a key and a wave follow, so that a header of no samples means what it says."""
    for at in range(len(buf) - 4):
        if buf[at] <= 32:
            return bool(at and buf[at] == 32 and i32_at(buf, at + 1) in (RIFF, RIFX))
    return False


@helper
def _sample(raw: Array, at: int, form: int, big: bool) -> Any:
    """One sample, on the scale of [-1, 1]."""
    word = unsigned(raw, at, _BYTES[form], big)
    if form == r.U8:
        return (word - 128) / 128
    if form <= r.S32:
        return (word << 64 - 8 * _BYTES[form]) * 2.0**-63
    if form == r.F32:
        return np.float64(np.uint32(word).view(np.float32))
    if form == r.F64:
        return np.int64(word).view(np.float64)
    word ^= 0x55 if form == r.ALAW else 0xFF  # G.711: a sign, three bits of exponent, four of mantissa
    exponent, mantissa, sign = word >> 4 & 7, word & 15, word >> 7
    if form == r.ULAW:
        return (1 - 2 * sign) * ((mantissa * 8 + 132 << exponent) - 132) / 32768
    return (2 * sign - 1) * (mantissa * 16 + 264 << exponent - 1 if exponent else mantissa * 16 + 8) / 32768


@helper
def _convert(raw: Array, record: Any, out: Array) -> bool:
    """False if floats that should become int16 are NaN, or more than a little past full scale."""
    form, big, whole = record.dtype & 7, record.dtype >= r.BIG_ENDIAN, out.itemsize == 2
    if record.dtype == r.S16 and record.width == record.cols:
        samples, scale = raw.view(np.int16), np.float32(2.0**-15)
        for i in range(len(out)):
            out[i] = np.float32(samples[i]) * scale
        return True
    for frame in range(len(out) // record.width):
        for lane in range(record.width):
            value = _sample(raw, (frame * record.cols + record.col + lane) * _BYTES[form], form, big)
            if whole:  # Deeper integers lose their low bits, as in libsndfile.
                if not abs(value) <= r.LOUDEST:
                    return False
                value = np.floor(value * 32768) if form <= r.S32 else np.rint(value * 32768)
                value = min(max(value, -32768.0), 32767.0)
            out[frame * record.width + lane] = value
    return True


@kernel
def fill(handles: Array, records: Array, out: Array, starts: Array, stops: Array) -> tuple[int, int]:
    """Decode into float32 or int16, through a block that stays in the cache."""
    raw = np.empty(8 * _BLOCK, np.uint8)  # A frame of 65,535 doubles fits.
    for i in range(len(records)):
        record = records[i]
        slot(out, record, starts[i], stops[i])
        frame = record.cols * _BYTES[record.dtype & 7]
        direct = record.dtype == r.S16 and out.itemsize == 2 and record.width == record.cols
        block = max(1, record.count if direct else 2 * _BLOCK // frame)
        for done in range(0, record.count, block):
            count, at = min(block, record.count - done), starts[i] + done
            target = out[at * record.width : (at + count) * record.width]
            stored = target.view(np.uint8) if direct else raw[: count * frame]
            fault = fetch(handles, record, (record.first + done) * frame, stored)
            if fault:
                return i, fault
            if not direct and not _convert(stored, record, target):
                return i, r.LOUD
    return 0, 0
