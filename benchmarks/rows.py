"""The rows of the performance page. Each case belongs to the first row of its suite that fits its name."""

from typing import NamedTuple


class Row(NamedTuple):
    suite: str
    pattern: str
    work: str
    limit: str = ""
    headline: bool = False


COPY = "both copy each byte once"
CALLS = "Python's cost for each call"
OPENING = "our 0.4 ms to open a table"

ROWS = (
    Row("kaldi", "LoD", "LoD feeds, all four shapes"),
    Row("kaldi", "plain, long", "Kaldi, plain, long", "memory bandwidth", True),
    Row("kaldi", "plain, short", "Kaldi, plain, short", "two system calls an item", True),
    Row("kaldi", "compressed, long", "Kaldi, compressed, long", "decoding", True),
    Row("kaldi", "compressed, short", "Kaldi, compressed, short", "system calls, decoding", True),
    Row("sources", "HDF5, long", "HDF5, long", "", True),
    Row("sources", "HDF5, short", "HDF5, short", "", True),
    Row("sources", "16-bit WAV", "16-bit WAV", "", True),
    Row("sources", "alignments", "alignments", "", True),
    Row("sources", "columns", "1, 13 and 1,024 columns", COPY),
    Row("sources", "doubles|text|ranges|thousand|no scp", "doubles, text, ranges, 1,000 archives, no scp"),
    Row("sources", "batches of one", "batches of one", CALLS),
    Row("sources", "cold", "cold page cache", "the disk"),
    Row("sources", "pipe", "a pipe", "the pipe"),
    Row("sources", "gzipped", "gzipped archive and HDF5", "inflating"),
    Row("sources", "FLAC", "FLAC, whole and in segments", "libsndfile"),
    Row("sources", "segments", "segments of an hour of WAV"),
    Row("lists", "image", "image lists, PNG and JPEG", "libjpeg"),
    Row("lists", "list of", "lists of `.npy` and `.pt`"),
    Row("lists", "CMVN", "CMVN by speaker"),
    Row("lists", "symbols", "text to ids"),
    Row("scale", "million", "open a million-line scp, read one key"),
    Row("planning", "plan", "plan 20,000 items"),
    Row("access", "one item", "open and read a table of one item", OPENING),
    Row("access", "compressed", "`table[key]`, `take`, `read`: compressed"),
    Row("access", "take", "`take`: plain", COPY),
    Row("access", "plain, long", "`table[key]`, `read`: plain, long", f"{COPY}; the pipe"),
    Row("access", "plain, short", "`table[key]`, `read`: plain, short", f"{CALLS}; the pipe"),
    Row("access", "labels|tokens", "`read`: labels and tokens", "a Python object for each value"),
    Row("access", "HDF5", "`read`: HDF5"),
    Row("access", "load", "`load`: a small matrix", CALLS),
    Row("feeds", "one$", "feeder verbs on a batch in memory: one item", CALLS),
    Row("feeds", "short$", "feeder verbs: 128 short items"),
    Row("feeds", "^paddle", "feeder verbs: 32 long items, Paddle"),
    Row("feeds", "^torch", "feeder verbs: 32 long items, PyTorch", COPY),
    Row("writing", "compressed|write text", "`write`: compressed, text"),
    Row("writing", "plain|wave archive|WAV", "`write`: plain, wave archives, WAV files", "the page cache"),
    Row("writing", "int vectors", "`write`: int vectors", CALLS),
    Row("writing", "HDF5", "`write`: HDF5", "libhdf5"),
    Row("writing", "FLAC", "`write`: FLAC files", "libFLAC"),
    Row("commands", "to plain", "`feeders copy`, 1 GiB, compressed to plain", "start-up, the page cache"),
    Row("commands", "to compressed", "`feeders copy`, 1 GiB, plain to compressed"),
    Row("commands", "info", "`feeders info`, 1 GiB", "process start"),
    Row("legacy", "^ocr.*, 1 ", "`compat.ocr`, one item", CALLS),
    Row("legacy", "^ocr", "`compat.ocr`, 32 items and more"),
    Row("legacy", "^fluid.*(as an array|, 4 seq)", "`compat.fluid`, 4 sequences or one array", CALLS),
    Row("legacy", "^fluid", "`compat.fluid`, 256 sequences", CALLS),
    Row("legacy", "^fastpitch", "`compat.fastpitch`", f"{COPY}, or make the same call"),
    Row("legacy", "read_chunk|Chunker", "lines of a chunk", "on paragraphs, making the strings"),
    Row("legacy", "find_offsets", "`find_offsets`", "a seek for each chunk"),
    Row("legacy", ", 10 ", "`compat` readers, tables of 10 items", OPENING),
    Row("legacy", "flac", "`compat` readers, FLAC", "libsndfile"),
    Row("legacy", "Repo", "`compat.nerv`", f"{CALLS}; {COPY}"),
    Row("legacy", "Reader", "`compat.cli_readers`", COPY),
    Row("operators", "^dynamic", "`port`: GRU and LSTM, beside PyTorch's own"),
    Row("operators", "warpctc", "`port.warpctc`", "both call PyTorch's CTC kernel"),
    Row("operators", "crf|greedy|edit", "`port`: CRF, greedy decoding, edit distance"),
    Row("operators", ", short", "`port`: sequence operators, 64 short items", CALLS),
    Row("operators", ", long", "`port`: sequence operators, 64 long items", "the same copies or arithmetic"),
)  # fmt: skip
