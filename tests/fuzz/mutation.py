"""Changes to valid input, aimed at its structure: sizes, offsets, markers and the edges of windows."""

import re
from functools import lru_cache

MARKS = re.compile(
    rb"\0B|\x04|RIF[FX]|fmt |data|LIST|\x93NUMPY|NPY|AUDIO|'\w+'|PK[\1\3\5]|OHDR|TREE|SNOD|HEAP|FAHD"
    rb"|IHDR|IDAT|fLaC|OggS|COMM|SSND|[][(:,|\n]|\A"
)
NUMBER = re.compile(rb"-?\d+(?:\.\d+)?(?:e[-+]?\d+)?")
EDGES = [0, 1, 2, 3, 4, 7, 8, 16, 17, 255, 256, 0xFFFE, 0x7FFFF000, -1, -2]
EDGES += [(1 << bits) + step for bits in (15, 16, 24, 28, 30, 31, 32, 61, 62, 63) for step in (-1, 0)]
NUMBERS = [str(edge).encode() for edge in EDGES] + (
    b"+1 -0 .5 5. 0.001 1e38 1e39 1e-46 1e308 1e999 1e-999 1e99999999999999999999 inf -inf nan infinit 1e - "
    b"0x10 1_0 1,5 99999999999999999999999 -9223372036854775808 0.00000000000000000000000000000000001"
).split()
WORDS = [
    *b"[ ] [] ; : , | ' \" ( ) - # . [0:1] [:,0:0] [1:2,1:1] :0 \0 \0B \0BFM \4 \x7f \x80 \xff".split(),
    *[b"RIFF", b"data"],
    *[b" ", b"\t", b"\n", b"\r", b"\r\n", b"\v", b"[ ", b" ]", b" [ ] ", b"k ", b"\xef\xbb\xbf", b"\xff\xfe"],
    *[b"\x1f\x8b", "é".encode(), "\u3000".encode(), "\u2028".encode(), b"\xed\xa0\x80", b"\xf0\x9f"],
]


@lru_cache(1024)
def _marks(seed):
    return [match.start() for match in MARKS.finditer(seed)]


def below(rng, count):
    """Several times as fast as `randrange`."""
    return int(rng.random() * count)


def pick(rng, choices):
    return choices[below(rng, len(choices))]


def _byte(rng, data, at):
    if at < len(data):
        data[at] = data[at] ^ 1 << below(rng, 8) if rng.random() < 0.5 else pick(rng, EDGES) & 255


def _size(rng, data, at):
    """A binary integer becomes an extreme, a near miss, or what is left of the file."""
    width, order = pick(rng, (2, 4, 4, 4, 8)), "little" if rng.random() < 0.9 else "big"
    old = int.from_bytes(data[at : at + width], order)
    near = pick(rng, (old, old, 2 * old, old // 2, len(data) - at - width)) + below(rng, 5) - 2
    value = pick(rng, EDGES) if rng.random() < 0.5 else near
    data[at : at + width] = (value % (1 << 8 * width)).to_bytes(width, order)[: len(data) - at]


def _number(rng, data, at):
    if match := NUMBER.search(data, at):
        near = int(match[0]) + below(rng, 9) - 4 if match[0].isdigit() and len(match[0]) < 20 else 0
        data[match.start() : match.end()] = pick(rng, NUMBERS) if rng.random() < 0.6 else b"%d" % near


def _insert(rng, data, at):
    data[at:at] = pick(rng, WORDS)


def _delete(rng, data, at):
    del data[at : at + pick(rng, (1, 1, 1, 2, 4, 5, 16, 64))]


def _repeat(rng, data, at):
    """Moves what follows across the edges of the readers' windows, and keys across their limit."""
    times = pick(rng, (1, 1, 2, below(rng, 300), below(rng, 300), 4080 + below(rng, 32)))
    data[at:at] = data[at : at + (pick(rng, (1, 2, 5, 10, 40)) if times < 300 else 1)] * times


def _move(rng, data, at):
    start = below(rng, len(data))
    data[at:at] = data[start : start + below(rng, 64)]


def _cut(rng, data, at):
    del data[at:]


IN_PLACE = (_byte, _size)
BINARY = (*IN_PLACE * 4, _number, _insert, _delete, _repeat, _move, _cut)
TEXT = (_byte, *(_number, _insert) * 3, _delete, _delete, _repeat, _move, _cut)


def mutated(rng, seed, changes=None):
    """`seed` with a few changes, most of them just after a marker."""
    data, marks = bytearray(seed), _marks(seed)
    changes = changes or (BINARY if b"\0" in seed else TEXT)
    for _ in range(pick(rng, (1, 1, 1, 1, 2, 2, 3, 6))):
        near = pick(rng, marks) + below(rng, pick(rng, (4, 12, 24)))
        at = min(near, len(data)) if rng.random() < 0.7 else below(rng, len(data) + 1)
        pick(rng, changes)(rng, data, at)
    return bytes(data)


def confined(text):
    """A list or specifier that can name nothing outside the working directory."""
    return text.replace(b"/", b"_").replace(b"..", b"._")
