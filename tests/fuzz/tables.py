"""Targets for Kaldi's formats, waves and arrays.

A target prepares its files in the working directory, and returns a function that makes one input from a
random generator, reads it, and gives whether it held a value.
"""

import gzip
from contextlib import suppress
from pathlib import Path

import numpy as np
import seeds
from checks import agree, as_stdin, frozen, opened, outcome, put, streamed
from mutation import IN_PLACE, below, confined, mutated, pick

import feeders
from feeders import kernels
from feeders.kernels import record as r
from feeders.readers import decode
from feeders.readers.faults import Fault
from feeders.readers.files import Files

DTYPES = (None, None, None, "float64", "int16")


def _archives(binary):
    def run(rng):
        kind, seed = pick(rng, seeds.archives(binary))
        data, prefix = mutated(rng, seed), pick(rng, ("ark:", "ark:", "ark:", "ark,p:"))
        options = {
            "kind": pick(rng, (kind, kind, kind, None, pick(rng, r.KINDS))),
            "dtype": pick(rng, DTYPES),
        }
        first, way = opened(prefix + put("input", data), **options), below(rng, 3)
        if not way:
            return agree(first, streamed(prefix + "input", **options))
        with as_stdin(data, len(data) // (1 + below(rng, 4)) + 1 + below(rng, 16)):
            # A list that is given as `ark:` is told only by the bytes that are at hand.
            if first is None and not options["kind"] and b":" in data:
                return False
            return agree(first, (opened, streamed)[way - 1](prefix + "-", **options))

    return run


def binary_archives():
    return _archives(True)


def text_archives():
    return _archives(False)


def gzipped_archives():
    packed = [(kind, gzip.compress(data, mtime=0), data) for kind, data in seeds.archives(True)]

    def run(rng):
        kind, seed, data = pick(rng, packed)
        found = streamed("ark:" + put("input", mutated(rng, seed)), kind=kind)
        return bool(found) and agree(found, streamed("ark:" + put("plain", data), kind=kind))

    return run


def _decode(files, records):
    """Through the kernel for its codec, as a table would."""
    record, zero = records[0], np.zeros(1, np.int64)
    codec = int(record["codec"])
    if codec in (r.PAIRS, r.TEXT_PAIRS):
        decode.posteriors(files, records)
    elif codec not in (r.WORDS, r.FOREIGN):
        dtype = decode.decoded_dtype(codec, int(record["dtype"]), codec == r.PCM, None)
        decode.fill(files, records, codec, np.empty(record["count"] * record["width"], dtype), zero, zero)


def archive_kernels():
    """The scan and the decoders alone, which is quick enough for many more inputs."""
    both, files = seeds.archives(True) + seeds.archives(False), Files.of_memory("input", b"")
    records, names, stops = np.zeros(64, r.RECORD), np.empty(1 << 16, np.uint8), np.zeros(64, np.int64)

    def run(rng):
        kind, seed = pick(rng, both)
        data = np.frombuffer(mutated(rng, seed), np.uint8)
        files.handles[0, 1:] = data.ctypes.data, len(data)
        number, final = r.KINDS.index(pick(rng, (kind, kind, None))), rng.random() < 0.8
        count, _, fault = kernels.index.scan(files.handles, 0, final, number, records, names, stops)
        if count:
            record = records[below(rng, count) :][:1]
            assert record["data"][0] + record["size"][0] <= len(data), "a record lies outside its file"
            try:
                _decode(files, record)
            except Fault as error:
                assert "changed" not in error.message, "a decoder refuses what the scan described"
                return False
        return not fault

    return run


def _keyless(choices, changes=None):
    def run(rng):
        kind, seed = pick(rng, choices)
        data = mutated(rng, seed, changes if rng.random() < 0.5 else None)
        options = {"kind": pick(rng, (kind, None)), "dtype": pick(rng, DTYPES)}
        value = outcome(feeders.load, Path(put("input", data)), **options)
        if rng.random() < 0.2:
            with as_stdin(data, 100):
                agree(frozen(value), frozen(outcome(feeders.load, "-", **options)))
        if data.startswith(b"\x93NUMPY\1\0") and value is not None and not options["dtype"]:
            expected = value
            with suppress(Exception):  # NumPy also refuses a header for what its padding holds.
                expected = np.load("input")
            assert value.tobytes() == expected.astype(value.dtype).tobytes(), "NumPy reads other values"
        return value is not None

    return run


def keyless_files():
    return _keyless([(kind, value) for (kind, _), values in seeds.objects().items() for value in values])


def wav_headers():
    return _keyless([("audio", wave) for wave in seeds.waves()], IN_PLACE)


def npy_headers():
    return _keyless([(None, array) for array in seeds.arrays()])


def other_audio():
    forms = [("FLAC", "PCM_16"), ("NIST", "PCM_16"), ("AIFF", "PCM_16"), ("AU", "ULAW"), ("WAV", "IMA_ADPCM")]
    return _keyless([("audio", seeds.sound(*form, frames=300)) for form in forms], IN_PLACE)


def _entries():
    """For each kind, the places of good items. Their files hold no slash, in case one is read as a list."""
    places = {}
    for number, ((kind, _), values) in enumerate(seeds.objects().items()):
        values = [value for value in values if confined(value) == value]
        data = Path(put(f"{number}.ark", seeds.archive(values))).read_bytes()
        for i, value in enumerate(values):
            offset = data.index(b"key%d " % i) + len(b"key%d " % i)
            places.setdefault(kind, []).append(b"%d.ark:%d" % (number, offset))
            places[kind] += [put(f"{number}.{i}", value).encode()] * (i == 0)
    places["audio"] += [put("a.flac", seeds.sound("FLAC")).encode(), b"flac -c -d -s a.flac |", b"cat 11.0 |"]
    places["audio"] += [
        b"sph2pipe -f wav -p -c 2 %b |" % put("a.sph", seeds.sound("NIST", channels=2)).encode()
    ]
    places[None] = [put(f"{i}.npy", array).encode() for i, array in enumerate(seeds.arrays())]
    return places


def scp_lists():
    places = _entries()
    kinds, anywhere = list(places), [place for some in places.values() for place in some]

    def entry(rng, kind):
        rows, cols = (b"%d:%d" % (first := below(rng, n), first + below(rng, n)) for n in (3, 2))
        ranges = (b"", b"", b"[%b]" % rows, b"[%b,%b]" % (rows, cols), b"[:,%b]" % cols)
        place = pick(rng, places[kind] if rng.random() < 0.85 else anywhere)
        return place + pick(rng, ranges[: 5 if kind in ("matrix", "audio", None) else 3]) + b"\n"

    def run(rng):
        kind = pick(rng, kinds)
        data = seeds.archive(entry(rng, kind) for _ in range(pick(rng, (1, 2, 2, 3, 9))))
        put("input", confined(mutated(rng, data) if rng.random() < 0.7 else data))
        spec = pick(rng, ("scp:input", "scp:input", "scp,p:input", "input"))
        options = {"kind": pick(rng, (kind, None)), "dtype": pick(rng, DTYPES)}
        return agree(opened(spec, **options), streamed(spec, **options))

    return run


def segments():
    put("a.wav", seeds.sound(frames=800, channels=2))
    put("b.flac", seeds.sound("FLAC", frames=800))
    put("c.npy", seeds.npy(seeds.ramp(9)))
    put("wav.scp", b"a a.wav\nb b.flac\nc c.npy\nd a.wav[10:400]\n")
    lines = [
        b"s a 0 0.05\nt a 0.01 -1 1\n",
        b"s a 0.02 0.3 0\nt b 0.0 0.1\n",
        b"s d 0.01 0.02\r\n",
        b"s c 0 1\n",
    ]

    def run(rng):
        options = {"segments": Path(put("input", mutated(rng, pick(rng, lines)))), "dtype": pick(rng, DTYPES)}
        spec = pick(rng, ("scp:wav.scp", "scp:wav.scp", "scp,p:wav.scp"))
        found = opened(spec, **options)
        assert all(value[1] == 8000 for _, value in found or ()), "a segment is not audio"
        return agree(found, streamed(spec, **options)) if rng.random() < 0.3 else found is not None

    return run


def specifiers():
    put("a.ark", b"a [ 1 2 ]\nb [ 3 ]\n")
    put("a.scp", b"a a.ark:2\n")
    names = [
        b"ark:a.ark",
        b"ark,s,cs,t:a.ark:10",
        b"p,scp,bg:a.scp",
        b"a.scp",
        b"ark,scp:a,b",
        b"a.ark:2[0:1]",
    ]

    def run(rng):
        spec = confined(mutated(rng, pick(rng, names))).replace(b"|", b"!").decode(errors="surrogateescape")
        try:
            with as_stdin(b"", 1):
                feeders.load(spec) if rng.random() < 0.3 else dict(feeders.read(spec))
        except ValueError as error:
            assert isinstance(error, feeders.DataError) or repr(spec) in str(error), "the message is not ours"
            return False
        return True

    return run
