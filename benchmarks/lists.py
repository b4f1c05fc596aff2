"""Image lists, file lists, CMVN and symbols, from opening the list to an epoch of padded tensors."""

from functools import partial
from importlib.util import find_spec

import kaldi_native_io
import numpy as np
import torch
from PIL import Image, ImageDraw, ImageFont

import feeders
from benchmarks.epochs import RNG, Lookup, epoch_case, kaldi_peers, matrices, our_epoch, same_feed, written
from benchmarks.harness import streamed

SIZES = {"long": ((800, 200, 1600, 80), 32), "short": ((4000, 20, 120, 40), 128)}


def split(path, separator=None):
    return [line.split(separator) for line in path.read_text().splitlines()]


def rendered(folder):
    """Lines of print with a scanner's noise, 48 pixels high. Gives the list of each format."""
    font, lines = ImageFont.load_default(34), {"png": "", "jpg": ""}
    for i, width in enumerate(RNG.integers(100, 500, 2000).tolist()):
        ids, page = RNG.integers(16, 91, width // 20), Image.new("L", (width, 48), 220)
        ImageDraw.Draw(page).text((4, 4), "".join(map(chr, ids + 32)), 20, font)
        page = Image.fromarray(np.clip(page + RNG.normal(0, 3, (48, width)), 0, 255).astype(np.uint8))
        for suffix in lines:
            page.save(folder / f"{i}.{suffix}")
            lines[suffix] += f"{width} 48 {folder}/{i}.{suffix} {','.join(map(str, ids))}\n"
    for suffix, text in lines.items():
        (folder / f"{suffix}.list").write_text(text)
    return {suffix: folder / f"{suffix}.list" for suffix in lines}


def pixels(decode, paths):
    greys = list(map(decode, paths))
    widths = torch.tensor([grey.shape[1] for grey in greys])
    out = np.zeros((len(greys), 1, 48, widths.max()), np.float32)
    for slot, grey in zip(out, greys, strict=True):
        np.subtract(grey, np.float32(127.5), out=slot[0, :, : grey.shape[1]])
    return {
        "x": torch.from_numpy(out),
        "x_lengths": widths,
        "x_mask": torch.arange(out.shape[3]) < widths[:, None],
    }


def image_case(name, path, decoders, limit):
    """As in `epoch_case`, the peers are given our batches."""

    def ours():
        return feeders.open_image_list(path)["pixel"]

    batches, peers = list(our_epoch(ours, 32, lambda batch: batch.ids)), {}
    for peer, decode in decoders.items():
        collate = partial(pixels, decode)
        peers[peer] = partial(map, collate, batches)
        peers[f"{peer}, 2 workers"] = partial(
            torch.utils.data.DataLoader,
            batches,
            None,
            collate_fn=collate,
            num_workers=2,
            multiprocessing_context="fork",
        )
    return streamed(name, partial(our_epoch, ours, 32), peers, same_feed, limit=limit)


def images(folder):
    decoders = {"Pillow": lambda path: np.asarray(Image.open(path).convert("L"))}
    if find_spec("cv2"):
        import cv2

        decoders["OpenCV"] = partial(cv2.imread, flags=cv2.IMREAD_GRAYSCALE)
    for suffix, path in rendered(folder).items():
        yield image_case(f"image list, {suffix}", path, decoders, {"png": "zlib", "jpg": "libjpeg"}[suffix])


def arrays(folder, size, pairs, batch):
    path = folder / "list.txt"
    for suffix, name, load, save in [
        ("npy", "np.load", np.load, np.save),
        ("pt", "torch.load", torch.load, lambda file, matrix: torch.save(torch.from_numpy(matrix), file)),
    ]:
        files = [folder / f"{key}.{suffix}" for key, _ in pairs]
        for file, (_, matrix) in zip(files, pairs, strict=True):
            save(file, matrix)
        path.write_text("".join(f"{file}|Some words.|3\n" for file in files))
        yield epoch_case(
            f"list of .{suffix}, {size}",
            lambda: feeders.open_list(path, "mel:path|text|speaker:int")["mel"],
            {name: partial(Lookup, load)},
            batch,
        )
        for file in files:
            file.unlink()


def normalised(folder, size, pairs, batch):
    scp, utt2spk = written(folder / "feats", pairs), folder / "utt2spk"
    utt2spk.write_text("".join(f"{key} {key.partition('-')[0]}\n" for key, _ in pairs))
    samples = {key.partition("-")[0]: matrix for key, matrix in pairs}
    sums = ((key, np.float64([[*x.sum(0), len(x)], [*(x * x).sum(0), 0]])) for key, x in samples.items())
    stats = f"scp:{written(folder / 'cmvn', sums)}"

    def ours():
        return feeders.cmvn(feeders.open(f"scp:{scp}"), feeders.open(stats).via(utt2spk), norm_vars=True)

    def by_numpy(opener):
        table, speakers, factors = opener(), dict(split(utt2spk)), {}
        for speaker, (sums, squares) in kaldi_native_io.SequentialDoubleMatrixReader(stats):
            mean = sums[:-1] / sums[-1]
            scale = (squares[:-1] / sums[-1] - mean**2) ** -0.5
            factors[speaker] = tuple(np.float32([scale, -mean * scale]))

        def get(key):
            scale, shift = factors[speakers[key]]
            scaled = table[key] * scale
            return np.add(scaled, shift, out=scaled)

        return Lookup(get)

    peers = {f"{name} + NumPy": partial(by_numpy, opener) for name, opener in kaldi_peers(scp).items()}
    return epoch_case(f"CMVN by speaker, {size}", ours, peers, batch, atol=1e-5)


def symbols(folder, by, known, text):
    path = folder / "symbols.txt"
    path.write_text("".join(f"{symbol} {i}\n" for i, symbol in enumerate(known)))

    def by_dict():
        ids = {symbol.replace("<space>", " "): int(i) for symbol, i in split(path)}
        lines = dict(line.split(None, 1) for line in text.read_text().splitlines())

        def get(key):
            tokens = lines[key].split() if by == "word" else lines[key]
            return np.fromiter(map(ids.__getitem__, tokens), np.int64, len(tokens))

        return Lookup(get)

    return epoch_case(
        f"symbols, by {by}", lambda: feeders.Symbols(path).encode(text, by), {"a dict": by_dict}, 64
    )


def cases(folder):
    yield from images(folder)
    for size, (shape, batch) in SIZES.items():
        pairs = list(matrices(*shape))
        yield from arrays(folder, size, pairs, batch)
        yield normalised(folder, size, pairs, batch)
    letters = [chr(code) for code in range(ord("a"), ord("z") + 1)]
    words = np.unique(["".join(row) for row in RNG.choice(letters, (50_000, 5))]).tolist()
    lines = (
        " ".join(words[i] for i in RNG.integers(len(words), size=n)) for n in RNG.integers(5, 40, 20_000)
    )
    (folder / "text").write_text("".join(f"u{i} {line}\n" for i, line in enumerate(lines)))
    yield symbols(folder, "word", words, folder / "text")
    yield symbols(folder, "char", ["<space>", *letters], folder / "text")
