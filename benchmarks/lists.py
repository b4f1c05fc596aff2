"""File lists, images, symbols and CMVN, from opening the list to an epoch of padded tensors with masks."""

import os
import shutil
import warnings
from functools import partial
from importlib.util import find_spec
from itertools import batched

import kaldi_native_io
import numpy as np
import torch
from PIL import Image, ImageDraw, ImageFont
from torch.nn.utils.rnn import pad_sequence

import feeders
import feeders.torch
from benchmarks.harness import Case

SIZES = {"long": (400, (200, 1600), 80, 32), "short": (4000, (20, 120), 40, 128)}  # items, rows, cols, batch


def ours(fields, size):
    """Each of these runs keeps the last batch for the check, and counts the others."""
    name = next(iter(fields))
    loader = feeders.Loader(fields, batch_size=size, feed=feeders.torch.feed)
    return consume((feed[name], feed[f"{name}_mask"]) for feed in loader)


def consume(batches):
    steps = 0
    for batch in batches:
        steps += batch[1].numel()
    return steps, *batch[:2]


def check(got, wanted, atol=0):
    assert got[0] == wanted[0]
    torch.testing.assert_close(got[1:], wanted[1:], rtol=0, atol=atol)


def masked(lengths):
    return torch.arange(max(lengths)) < torch.tensor(lengths)[:, None]


def padded(arrays):
    tensors = list(map(torch.as_tensor, arrays))
    return pad_sequence(tensors, batch_first=True), masked(list(map(len, tensors)))


def with_workers(name, entries, collate, size):
    """A peer in the training process, and in a `DataLoader` with a worker for each core."""

    def pooled():
        with warnings.catch_warnings(action="ignore"):
            options = {"collate_fn": collate, "num_workers": os.process_cpu_count()}
            return consume(
                torch.utils.data.DataLoader(entries(), size, multiprocessing_context="fork", **options)
            )

    return {
        name: lambda: consume(map(collate, batched(entries(), size, strict=False))),
        f"{name}, workers": pooled,
    }


def images(folder, rng):
    """Lines of print with a scanner's noise, 48 pixels high."""
    font, lines = ImageFont.load_default(34), {"png": [], "jpg": []}
    for i, width in enumerate(rng.integers(100, 500, 2000).tolist()):
        ids, page = rng.integers(16, 91, width // 20), Image.new("L", (width, 48), 220)
        ImageDraw.Draw(page).text((4, 4), "".join(map(chr, ids + 32)), 20, font)
        page = Image.fromarray(np.clip(page + rng.normal(0, 3, (48, width)), 0, 255).astype(np.uint8))
        for suffix, listed in lines.items():
            page.save(folder / f"{i}.{suffix}")
            listed.append(f"{width} 48 {folder}/{i}.{suffix} {','.join(map(str, ids))}\n")

    def collate(decode, entries):
        greys = [decode(entry[2]) for entry in entries]
        widths = [grey.shape[1] for grey in greys]
        out = np.zeros((len(greys), 1, 48, max(widths)), np.float32)
        for slot, grey, width in zip(out, greys, widths, strict=True):
            np.subtract(grey, np.float32(127.5), out=slot[0, :, :width])
        labels = padded([list(map(int, entry[3].split(","))) for entry in entries])
        return torch.from_numpy(out), masked(widths), labels

    decoders = {"Pillow": lambda path: np.asarray(Image.open(path).convert("L"))}
    if find_spec("cv2"):
        import cv2

        decoders["OpenCV"] = partial(cv2.imread, flags=cv2.IMREAD_GRAYSCALE)
    for suffix, limit in ("png", "zlib"), ("jpg", "libjpeg"):
        (path := folder / f"{suffix}.list").write_text("".join(lines[suffix]))
        peers = {}
        for name, decode in decoders.items():
            peers |= with_workers(name, partial(split, path, None), partial(collate, decode), 32)
        run = lambda path=path: ours(feeders.open_image_list(path), 32)  # noqa: E731
        yield Case(f"image list, {suffix}", run, peers, check, limit=limit)


def split(path, separator):
    return [line.split(separator) for line in path.read_text().splitlines()]


def arrays(folder, size, matrices):
    def collate(load, entries):
        speakers = torch.tensor([int(entry[2]) for entry in entries])
        return *padded([load(entry[0]) for entry in entries]), speakers

    forms = {
        "npy": ("np.load", np.load, np.save),
        "pt": ("torch.load", torch.load, lambda path, matrix: torch.save(torch.from_numpy(matrix), path)),
    }
    batch = SIZES[size][-1]
    for suffix, (name, load, save) in forms.items():
        files = [folder / f"{i}.{suffix}" for i in range(len(matrices))]
        for file, matrix in zip(files, matrices, strict=True):
            save(file, matrix)
        (path := folder / "list.txt").write_text("".join(f"{file}|Some words.|3\n" for file in files))
        run = lambda path=path: ours(feeders.open_list(path, "mel:path|text|speaker:int"), batch)  # noqa: E731
        peers = with_workers(name, partial(split, path, "|"), partial(collate, load), batch)
        yield Case(f"list of .{suffix}, {size}", run, peers, check)
        for file in files:
            file.unlink()


def normalised(folder, size, matrices):
    feats, stats, utt2spk = f"scp:{folder}/feats.scp", f"ark:{folder}/cmvn.ark", folder / "utt2spk"
    with feeders.write(f"ark,scp:{folder}/feats.ark,{folder}/feats.scp") as writer:
        for i, matrix in enumerate(matrices):
            writer[f"u{i}"] = matrix
    with feeders.write(stats) as writer:
        for i, matrix in enumerate(matrices[:20]):
            writer[f"s{i}"] = np.array([[*matrix.sum(0), len(matrix)], [*(matrix**2).sum(0), 0]], np.float64)
    utt2spk.write_text("".join(f"u{i} s{i % 20}\n" for i in range(len(matrices))))
    batch = SIZES[size][-1]

    def run():
        table = feeders.cmvn(feeders.open(feats), feeders.open(stats).via(utt2spk), norm_vars=True)
        return ours({"feats": table}, batch)

    def by_numpy():
        speakers, factors = dict(split(utt2spk, None)), {}
        for speaker, (sums, squares) in kaldi_native_io.SequentialDoubleMatrixReader(stats):
            mean = sums[:-1] / sums[-1]
            scale = (squares[:-1] / sums[-1] - mean**2) ** -0.5
            factors[speaker] = np.float32([scale, -mean * scale])

        def items():
            for key, matrix in kaldi_native_io.SequentialFloatMatrixReader(feats):
                scale, shift = factors[speakers[key]]
                scaled = matrix * scale
                yield np.add(scaled, shift, out=scaled)

        return consume(map(padded, batched(items(), batch, strict=False)))

    def by_kaldi():
        pipe = f"ark:{program} --norm-vars --utt2spk=ark:{utt2spk} {stats} {feats} ark:- 2>/dev/null |"
        items = (matrix.copy() for _, matrix in kaldi_native_io.SequentialFloatMatrixReader(pipe))
        return consume(map(padded, batched(items, batch, strict=False)))

    program = shutil.which("apply-cmvn", path=os.environ.get("FEEDERS_KALDI_BIN"))
    peers = {"kaldi_native_io, NumPy": by_numpy} | ({"apply-cmvn": by_kaldi} if program else {})
    yield Case(f"CMVN by speaker, {size}", run, peers, partial(check, atol=1e-5))


def symbols(folder, rng):
    letters = list("abcdefghijklmnopqrstuvwxyz")
    words = sorted({"".join(rng.choice(letters, size)) for size in rng.integers(2, 10, 50_000)})
    lines = [
        " ".join(words[i] for i in rng.integers(len(words), size=size))
        for size in rng.integers(5, 40, 20_000)
    ]
    (text := folder / "text").write_text("".join(f"u{i} {line}\n" for i, line in enumerate(lines)))
    for by, known in ("word", words), ("char", ["<space>", *letters]):
        (path := folder / "symbols.txt").write_text(
            "".join(f"{symbol} {i}\n" for i, symbol in enumerate(known))
        )

        def by_dict(by=by, path=path):
            ids = {symbol.replace("<space>", " "): int(i) for symbol, i in split(path, None)}
            rests = (line.split(None, 1)[1] for line in text.read_text().splitlines())
            tokens = map(str.split, rests) if by == "word" else rests
            items = (np.fromiter(map(ids.__getitem__, line), np.int64, len(line)) for line in tokens)
            return consume(map(padded, batched(items, 64, strict=False)))

        run = lambda by=by, path=path: ours({"label": feeders.Symbols(path).encode(text, by)}, 64)  # noqa: E731
        yield Case(f"symbols, by {by}", run, {"a dict": by_dict}, check)


def cases(folder):
    rng = np.random.default_rng(0)
    yield from images(folder, rng)
    for size, (count, rows, cols, _) in SIZES.items():
        matrices = [rng.standard_normal((n, cols), np.float32) for n in rng.integers(*rows, count)]
        yield from arrays(folder, size, matrices)
        yield from normalised(folder, size, matrices)
    yield from symbols(folder, rng)
