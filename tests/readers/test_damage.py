"""Files that are cut short, past a limit, or claim more than they hold."""

import gzip
import io
import mmap
import os
import resource
import signal
import struct
import sys
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
import soundfile
from cases import CASES, arrays
from fuzz import seeds
from support import DATA

import feeders
from feeders import DataError, limits, port

WAYS = {
    "open": lambda spec, **given: list(feeders.open(spec, **given).items()),
    "read": lambda spec, **given: list(feeders.read(spec, **given)),
}
ARCHIVES = {
    f"{name}/{path.relative_to(DATA / 'tables' / name)}": case["kind"]
    for name, case in CASES.items()
    for path in sorted((DATA / "tables" / name).rglob("*"))
    if "error" not in case and (path.suffix == ".ark" or path.name in ("text", "utt2spk"))
}
ONE_OF_EACH = ["binary_fv", "beyond_empty_compressed", "int_vector_binary", "int_vector_text"]
ONE_OF_EACH += ["posterior_binary", "posterior_text", "text_empty_and_thin", "text_vector_first_integer"]


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def put(data, name="input"):
    Path(name).write_bytes(data)
    return name


def piped(monkeypatch, data):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))
    return "-"


def frozen(pairs):
    return [[(name, array.shape, array.tobytes()) for name, array in arrays(*pair).items()] for pair in pairs]


# Cuts


def may_be_a_last_line(data):
    """The one exception. People save lines of words or integers with no last LF, and Kaldi reads them.

    So do we, unless this line or the one before ends in a space. Kaldi writes those, and always the LF.
    """
    *before, last = data.split(b"\n")
    return (
        b"\0" not in data and b" " in last and not any(line.endswith(b" ") for line in [*before[-1:], last])
    )


def assert_cuts_are_seen(name, reader):
    """`reader(size)` gives the pairs of the archive's first bytes. The file `input` holds just those."""
    data = (DATA / "tables" / name).read_bytes()
    put(data)
    pairs, starts = reader(data), []
    for key, _ in pairs:
        starts.append(data.index(key.encode(), starts[-1] + 1 if starts else 0))
    whole, ends = frozen(pairs), [*starts[1:], len(data)]
    for size in reversed(range(len(data))):
        os.truncate("input", size)
        begun = sum(start < size for start in starts)
        try:
            found = reader(data[:size])
        except DataError:
            assert size not in ends, "a whole archive was refused"
            continue
        assert len(found) == begun, f"the cut at {size} lost a record in silence"
        if frozen(found) == whole[:begun] and (not begun or not data[size : ends[begun - 1]].strip()):
            continue  # At most the white space after a record is missing.
        last = found[-1][1]
        assert isinstance(last, tuple) or last.dtype == np.int32, f"the cut at {size} passed"
        assert may_be_a_last_line(data[:size]), f"the cut at {size} passed"
        assert frozen(found[:-1]) == whole[: begun - 1]


@pytest.mark.parametrize("name", ARCHIVES)
def test_no_cut_passes_for_a_clean_end(name):
    assert_cuts_are_seen(name, lambda _: WAYS["open"]("ark:input", kind=ARCHIVES[name]))


@pytest.mark.parametrize("name", [*(f"{name}/data.ark" for name in ONE_OF_EACH), "wav_archive_ark/wav.ark"])
def test_no_cut_of_a_stream_passes(name, monkeypatch):
    """The kind is left unsaid, but for posteriors: the start of one can be a whole archive of vectors."""
    kind = "posterior" if "posterior" in name else None
    assert_cuts_are_seen(name, lambda data: WAYS["read"]("ark:" + piped(monkeypatch, data), kind=kind))


@pytest.mark.parametrize(("kind", "mode"), seeds.objects())
def test_no_cut_passes_behind_a_list(kind, mode):
    value = max(seeds.objects()[kind, mode], key=len)
    put(b"k " + value)
    spec = "scp:" + put(b"k input:2\n", "list")
    assert len(WAYS["read"](spec, kind=kind)) == 1
    for size in reversed(range(2 + len(value.rstrip() if mode == "text" else value))):
        os.truncate("input", size)
        with pytest.raises(DataError):
            WAYS["read"](spec, kind=kind)


def test_no_cut_of_a_gzipped_archive_passes():
    data = (DATA / "tables" / "pipe_gunzip" / "ali.1.gz").read_bytes()
    for size in range(1, len(data)):
        with pytest.raises(DataError):
            WAYS["read"]("ark:" + put(data[:size]))


# Limits and claims


@pytest.fixture(scope="module")
def capped(tmp_path_factory):
    """Expects a `DataError`, with 400 MiB to spare. The cap on CPU time is there to end a hang."""
    path = tmp_path_factory.mktemp("warm") / "a.ark"
    path.write_bytes(b"k [ 1 ]\n")
    path.with_name("a.scp").write_text(f"k {path}:2\n")
    WAYS["open"](f"ark:{path}"), WAYS["open"](f"scp:{path.with_name('a.scp')}")  # Compiling is not capped.

    @contextmanager
    def cap(match):
        before = resource.getrlimit(resource.RLIMIT_DATA)
        handler = signal.signal(signal.SIGPROF, lambda *_: pytest.fail("over the cap on CPU time"))
        signal.setitimer(signal.ITIMER_PROF, 30)
        if sys.platform == "linux":
            held = int(Path("/proc/self/statm").read_text().split()[5]) * mmap.PAGESIZE
            resource.setrlimit(resource.RLIMIT_DATA, (held + (400 << 20), before[1]))
        try:
            with pytest.raises(DataError, match=match):
                yield
        finally:
            resource.setrlimit(resource.RLIMIT_DATA, before)
            signal.setitimer(signal.ITIMER_PROF, 0)
            signal.signal(signal.SIGPROF, handler)

    return cap


def endless(head, unit):
    put(head, "head"), put(unit * (1 << 16), "unit")
    return "cat head; while cat unit unit unit unit unit unit unit unit; do :; done |"


LONG_LINES = {
    "words": ("ark", None, b"k ", b"ab "),
    "one word": ("ark", "token", b"k ", b"a"),
    "integers": ("ark", "int-vector", b"k ", b"1 "),
    "a vector": ("ark", "vector", b"k [ ", b"1 "),
    "brackets of unknown kind": ("ark", None, b"k [ ", b"1 "),
    "blanks after brackets": ("ark", None, b"k [ 1 ]", b" "),
    "one number": ("ark", "matrix", b"k [\n", b"0"),
    "rows with semicolons": ("ark", "matrix", b"k [ ", b"1;"),
    "blanks before a matrix": ("ark", "matrix", b"k ", b" "),
    "blanks after CR": ("ark", "token", b"k a\r", b" "),
    "blanks before a key": ("ark", None, b"", b" "),
    "a posterior": ("ark", "posterior", b"k ", b"[ 1 1 ] "),
    "an entry": ("scp", None, b"k ", b"a"),
}


@pytest.mark.parametrize("case", LONG_LINES)
def test_a_long_line_is_refused(case, capped):
    table, kind, head, unit = LONG_LINES[case]
    put(head + unit * (limits.LINE_BYTES // len(unit) + 8) + b" [ 1 ]" * (kind == "matrix") + b"\n")
    for name in ("input", endless(head, unit)):
        with capped("limit of 16 MiB"):
            WAYS["read"](f"{table}:{name}", kind=kind)
    os.remove("input")


def test_a_long_line_is_refused_in_every_other_text_format(capped):
    put(b"k " + b"1" * limits.LINE_BYTES + b"\n")
    for reader in (
        feeders.Symbols,
        feeders.open_image_list,
        lambda path: feeders.open_list(path, "text"),
        lambda path: list(feeders.read_chunk(path)),
        lambda path: feeders.open("scp:" + put(b"", "wav.scp"), segments=path),
    ):
        with capped("limit of 16 MiB"):
            reader("input")
    os.remove("input")


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize(("table", "rest"), [("ark", b" [ 1 ]\n"), ("scp", b" value\n")])
def test_a_long_key_is_refused(table, rest, way, capped):
    put(b"[ 1 ]\n", "value")
    key = "k" * limits.KEY_BYTES
    assert WAYS[way](f"{table}:" + put(key.encode() + rest))[0][0] == key
    for name in (put(b"k" + key.encode() + rest), endless(b"", b"k")):
        with capped("longer than the limit"):
            WAYS[way](f"{table}:{name}")


def claims(size):
    """The starts of objects that claim about `size` bytes."""
    rows = size // 4096
    header = seeds.npy(np.zeros((0, 1024), "f")).replace(b"(0,", b"(%d," % rows)[:127] + b"\n"
    return {
        "matrix": b"\0BFM " + seeds.i32(rows, 1024),
        "vector": b"\0BDV " + seeds.i32(size // 8),
        "compressed": b"\0BCM " + struct.pack("<ffii", 0, 1, rows, 4096),
        "compressed by row": b"\0BCM2 " + struct.pack("<ffii", 0, 1, rows, 2048),
        "integers": b"\0B" + seeds.i32(size // 5),
        "posterior": b"\0B" + seeds.i32(1, size // 10, 7),
        "npy": header,
        "framed": b"NPY\5" + (size + 128).to_bytes(5, "little") + header,
    }


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("form", claims(0))
def test_a_large_record_is_refused(form, way, capped):
    head = b"k " + claims(limits.RECORD_BYTES + 8192)[form]
    os.truncate(put(head), 2 * limits.RECORD_BYTES)  # It is sparse.
    for spec in ("ark:input", "scp:" + put(b"k input:2\n", "list"), "ark:" + endless(head, b"\0")):
        with capped("limit of 4 GiB"):
            WAYS[way](spec)
    os.remove("input")


@pytest.mark.parametrize(
    ("head", "unit"), [(b"[ ", b"1 "), (claims(5 << 30)["matrix"], b"\0")], ids=["line", "record"]
)
def test_an_endless_keyless_pipe_is_refused(head, unit, capped):
    command = endless(head, unit)
    with capped("than the limit"):
        feeders.load(command)
    with capped("than the limit"):
        WAYS["read"]("scp:" + put(f"k {command}\n".encode()), commands=True)


def test_a_first_line_that_nearly_names_a_place_is_read():
    word = "a" + "/:1[" * 2000  # A regular expression could try each slash with each bracket.
    for prefix in ("ark:", ""):
        assert WAYS["read"](prefix + put(f"k {word}\n".encode())) == [("k", (word,))]


def fluid_variable(levels):
    lod = struct.pack("<3Q", 16, 0, 1) * levels
    return struct.pack("<IQ", 0, levels) + lod + struct.pack("<II", 0, 4) + b"\x08\x05\x10\x01" + bytes(4)


def test_a_deep_lod_is_refused(capped):
    assert len(port.load_variable(put(fluid_variable(limits.LOD_LEVELS))).levels) == limits.LOD_LEVELS
    with capped("at most 16"):
        port.load_variable(put(fluid_variable(limits.LOD_LEVELS + 1)))
    with capped("16"):
        feeders.Ragged(np.zeros(1), [[0, 1]] * (limits.LOD_LEVELS + 1))


def wave_claims(size):
    wave, claim = seeds.sound(), struct.pack("<I", size)
    return {
        "wave": wave[:4] + claim + wave[8:40] + claim + wave[44:],
        "wave chunk": wave[:36] + b"LIST" + claim + wave[36:],
    }


@pytest.mark.parametrize("form", claims(0) | wave_claims(0))
def test_a_claim_below_the_limit_allocates_nothing(form, capped):
    value = (claims(3 << 30) | wave_claims(3 << 30))[form] + b"\4" * 100
    put(value, "value"), put(b"k " + value), put(gzip.compress(b"k " + value), "packed")
    for spec in ("ark:input", "ark:cat input |", "ark:packed", "scp:" + put(b"k value\n", "list")):
        for way in WAYS.values():
            with capped("cut short|no known record"):
                way(spec)
    for name in ("value", "cat value |"):
        with capped("cut short|no known record"):
            feeders.load(name)


@pytest.mark.parametrize("frames", [1 << 28, (1 << 36) - 1])
def test_the_claim_of_a_flac_file_is_not_trusted(frames, capped):
    noise = np.random.default_rng(0).integers(-30000, 30000, 100_000, np.int16)
    soundfile.write("a.flac", noise, 8000)
    data = Path("a.flac").read_bytes()
    claim = int.from_bytes(data[18:26]) >> 36 << 36 | frames
    put(data[:18] + claim.to_bytes(8) + data[26:], "a.flac")
    with capped("cut short|can't hold"):
        feeders.load("a.flac")
    with capped("cut short|can't hold"):
        feeders.open("scp:" + put(b"k a.flac\n")).take(["k"])


def test_a_long_silence_in_flac_is_read():
    soundfile.write("a.flac", np.zeros(20_000_000, np.int16), 8000)
    assert feeders.open("scp:" + put(b"k a.flac\n")).lengths.tolist() == [20_000_000]


def hdf5_bytes(**layout):
    h5py = pytest.importorskip("h5py")
    with h5py.File(stream := io.BytesIO(), "w", libver="earliest") as file:
        file.create_dataset("k", data=np.ones((777, 3), "f"), **layout)
    return stream.getvalue()


@pytest.mark.parametrize("layout", [{}, {"chunks": (100, 3), "compression": "gzip"}])
def test_the_shape_of_a_dataset_is_not_trusted(layout, capped):
    put(hdf5_bytes(**layout).replace(struct.pack("<Q", 777), struct.pack("<Q", 1 << 28)))
    with capped("can't hold|can't be read as HDF5"):
        WAYS["open"]("ark:input")


def test_the_size_of_a_chunk_is_not_trusted(capped):
    data = hdf5_bytes(chunks=(999, 3), maxshape=(None, 3), compression="gzip")
    key = data.index(b"TREE\1") + 24
    data = data[:key] + struct.pack("<I", 1 << 31) + data[key + 4 :]
    put(data.replace(struct.pack("<3I", 999, 3, 4), struct.pack("<3I", 1 << 27, 3, 4)))
    with capped("damaged|can't be read as HDF5"):
        WAYS["open"]("ark:input")


def test_a_large_image_is_refused(capped):
    pytest.importorskip("PIL")
    put(b"P5 8193 8192 255 " + bytes(100))
    with capped(f"limit of {limits.IMAGE_PIXELS:,} pixels"):
        feeders.load("input")


# Records out of place


@pytest.mark.parametrize("way", WAYS)
def test_a_record_of_another_kind_is_named(way):
    put(b"k " + seeds.plain(seeds.ramp(3)))
    for spec in ("ark:input", "scp:" + put(b"k input:2\n", "list")):
        with pytest.raises(DataError, match="of kind 'vector', but the table is read as kind='matrix'"):
            WAYS[way](spec, kind="matrix")


def test_an_array_is_no_recording_and_no_posterior():
    put(seeds.sound(), "a.wav"), put(seeds.npy(seeds.ramp(9)), "b.npy"), put(seeds.posterior(1), "post")
    with pytest.raises(DataError, match="the recording 'b' is not audio"):
        WAYS["read"]("scp:" + put(b"a a.wav\nb b.npy\n"), segments=put(b"s b 0 1\n", "segments"))
    with pytest.raises(DataError, match="of kind 'vector', but the table is of kind 'posterior'"):
        WAYS["read"]("scp:" + put(b"a post\nb b.npy\n"))


@pytest.mark.parametrize("way", WAYS)
def test_an_empty_wave_does_not_swallow_the_next(way):
    empty, full = seeds.sound(frames=0), seeds.sound()
    for size in (1, *range(200, 215), limits.KEY_BYTES):
        pairs = WAYS[way]("ark:" + put(b"a " + empty + b"k" * size + b" " + full))
        assert [len(value.samples) for _, value in pairs] == [0, 12]


@pytest.mark.parametrize("spec", ["ark:a.ark", "ark:dd bs=1 status=none if=a.ark |", "scp:a.scp"])
def test_files_that_kaldiio_wrapped_are_read(spec):
    kaldiio = pytest.importorskip("kaldiio")
    values = {"a": seeds.ramp(2, 3), "b": seeds.ramp(40, 3, dtype="d"), "c": seeds.ramp(0, 3)}
    kaldiio.save_ark("a.ark", values, "a.scp", write_function="numpy")
    for way in WAYS.values():
        assert frozen(way(spec)) == frozen(values.items())
    kaldiio.save_ark("a.ark", {"a": (seeds.ramp(9) / 8, 8000)}, "a.scp", write_function="soundfile")
    assert frozen(WAYS["read"](spec)) == frozen([("a", feeders.Audio(seeds.ramp(9) / 8, 8000))])
    kaldiio.save_ark("a.ark", {"a": seeds.ramp(2, 2, 2)}, "a.scp", write_function="numpy")
    with pytest.raises(DataError, match="kaldiio's write_function"):
        WAYS["read"](spec)


def test_a_range_of_no_rows_keeps_its_columns():
    put(seeds.npy(seeds.ramp(3, 2).T), "a.npy")
    assert feeders.load("a.npy[2:4,1:2]").shape == (0, 2)
