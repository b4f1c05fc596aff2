"""What kernels and readers both know of a record. This module needs no Numba."""

import numpy as np

RECORD = np.dtype(
    [
        ("offset", "i8"),  # where the object starts in its file
        ("data", "i8"),  # where its values start
        ("size", "i8"),  # bytes of values; before probing, the bytes that it may span (0: to the end)
        ("rows", "i8"),  # steps stored
        ("first", "i8"),  # the first step wanted
        ("count", "i8"),  # steps wanted
        ("file", "i4"),
        ("cols", "i4"),  # values stored in a step; for a posterior, the entries of all its frames
        ("col", "i4"),  # the first column wanted
        ("width", "i4"),  # columns wanted
        ("form", "i4"),  # FLAT, TABLE, SCALAR, or the number that a source gave to another step shape
        ("rate", "i4"),  # samples a second; 0 unless it is audio
        ("check", "u4"),  # a hash of the `lead` bytes before `data`: its header and its key's end
        ("lead", "u1"),
        ("codec", "u1"),  # how the values are stored, or a fault
        ("dtype", "u1"),  # NumPy's character code for the stored values; for a wave, its sample form
        ("kind", "u1"),
    ],
    align=True,
)
LEAD = 48

FLAT, TABLE, SCALAR = range(3)

KINDS = (None, "matrix", "vector", "int-vector", "posterior", "audio", "token")
ANY, MATRIX, VECTOR, INT_VECTOR, POSTERIOR, AUDIO, TOKEN = range(7)
GUESSED = 0x80  # added to a kind that the bytes allow but do not prove

FLOAT32, FLOAT64, INT32 = b"fdi"
U8, S16, S24, S32, F32, F64, ALAW, ULAW = range(8)
BIG_ENDIAN = 8
LOUDEST = 2.0  # Float samples up to this are clipped to 16 bits. Past it, they are on another scale.

# Codecs. FOREIGN values are decoded by a library, not by a kernel.
UNREAD, RAW, CM, CM2, CM3, INTS, PCM, TEXT_FLOATS, BARE_FLOATS, TEXT_INTS, WORDS = range(11)
PAIRS, TEXT_PAIRS, FOREIGN = range(11, 14)

# Faults. MORE is never stored: it asks for a longer window.
(
    MORE,
    UNREADABLE,
    PAST_END,
    NO_RECORD,
    CUT,
    CUT_LINE,
    BAD_KEY,
    LONG_KEY,
    LONG_LINE,
    TOO_BIG,
    BAD_SIZE,
    WRONG_KIND,
    BAD_NUMBER,
    BAD_INTEGER,
    OVERFLOW,
    UNEVEN,
    BAD_BYTE,
    LONE_CR,
    BAD_PAIRS,
    BAD_WAVE,
    CHANGED,
    SHRUNK,
    OUTSIDE,
    STALE,
    EMPTY,
    TRAILING,
    LOUD,
) = range(32, 59)

# A handle is (descriptor, address, size). Two descriptors stand for something else at the address.
BY_NAME, IN_MEMORY = -1, -2
ENDLESS = 1 << 62  # the size of a stream that has not ended
