"""Each name of `feeders.compat` that carries data, beside the way that the legacy helper did its job."""

import importlib.util
import io
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any

import numpy as np
import soundfile

import feeders
from benchmarks.harness import Case, Stream, same, streamed
from feeders.compat import file_chunker_utils as chunker
from feeders.compat import nerv
from feeders.compat.cli_readers import file_reader_helper

RNG = np.random.default_rng(0)
ONE_CALL = "both make the same call of PyTorch"


def same_line(ours: str, theirs: str) -> None:
    if ours != theirs:
        raise AssertionError(f"{ours!r} is not {theirs!r}")


def nearly_same(ours: Any, theirs: Any) -> None:
    """kaldiio rounds compressed values otherwise than Kaldi does."""
    same(ours[0], theirs[0])
    np.testing.assert_allclose(ours[1], theirs[1], atol=1e-6)


def same_tensors(ours: Any, theirs: Any) -> None:
    if isinstance(ours, dict):
        same(list(ours), list(theirs))
    for mine, other in (
        zip(ours.values(), theirs.values(), strict=True) if isinstance(ours, dict) else [(ours, theirs)]
    ):
        np.testing.assert_array_equal(np.array(mine), np.array(other), strict=True)
        same(mine.lod(), other.lod())


def tensors(count: int) -> dict[str, Any]:
    return {"target": 1, "limit": "both pay Paddle's fixed cost for each tensor"} if count == 1 else {}


def sentences(count: int, longest: int) -> list[list[int]]:
    return [RNG.integers(0, 95, size).tolist() for size in RNG.integers(2, longest, count)]


def ocr_cases(folder: Path) -> Iterator[Case]:
    from feeders.compat import fluid, ocr

    place = fluid.CPUPlace()

    def copied(array: Any, lod: Any = None) -> Any:
        tensor = fluid.LoDTensor()
        tensor.set(array, place)
        if lod:
            tensor.set_lod(lod)
        return tensor

    def labels(data: Any) -> Any:
        offsets = [0, *accumulate(map(len, data))]
        return copied(np.concatenate(data).astype("int32").reshape(-1, 1), [offsets])

    def feed(data: Any, *names: str) -> dict[str, Any]:
        pixel = copied(np.concatenate([sample[0][None] for sample in data]).astype("float32"))
        return {"pixel": pixel} | {name: labels([s[i] for s in data]) for i, name in enumerate(names, 1)}

    def beams(data: Any) -> dict[str, Any]:
        shape, lod = (len(data), 1), [list(range(len(data) + 1))] * 2
        ids, scores = copied(np.zeros(shape, "int64"), lod), copied(np.ones(shape, "float32"), lod)
        return feed(data) | {"init_ids": ids, "init_scores": scores}

    peer = "concatenate, astype, set"
    for count in (1, 32, 1024):
        words = sentences(count, 30)
        ours = partial(ocr.to_lodtensor, words, place)
        yield Case(
            f"ocr.to_lodtensor, {count} labels",
            ours,
            {peer: partial(labels, words)},
            same_tensors,
            **tensors(count),
        )
    for count, dtype in (1, "float32"), (32, "float32"), (32, "float64"), (256, "float32"):
        images = [RNG.random((1, 48, 512)).astype(dtype) for _ in range(count)]
        data = list(zip(images, sentences(count, 30), sentences(count, 30), strict=True))
        for function, old in (
            (ocr.get_ctc_feeder_data, partial(feed, data, "label")),
            (ocr.get_ctc_feeder_for_infer, partial(feed, data)),
            (ocr.get_attention_feeder_data, partial(feed, data, "label_in", "label_out")),
            (ocr.get_attention_feeder_for_infer, partial(beams, data)),
        ):
            name = f"ocr.{function.__name__}, {count} {dtype} images"
            yield Case(name, partial(function, data, place), {peer: old}, same_tensors, **tensors(count))


def fluid_cases(folder: Path) -> Iterator[Case]:
    import paddle

    from feeders.compat import fluid

    place = fluid.CPUPlace()

    def stepwise(samples: Any, dtype: str, width: int) -> dict[str, Any]:
        """Fluid's feeder gathers every step in a list, and converts that."""
        steps, offsets, sequences, labels = [], [0], fluid.LoDTensor(), fluid.LoDTensor()
        for sequence, _ in samples:
            steps.extend(sequence)
            offsets.append(len(steps))
        sequences.set(np.array(steps, dtype).reshape(-1, width), place)
        sequences.set_lod([offsets])
        labels.set(np.array([label for _, label in samples], "int64").reshape(-1, 1), place)
        return {"x": sequences, "y": labels}

    for count in (4, 256):
        words = sentences(count, 100)
        frames = [RNG.random((len(sentence), 80), np.float32) for sentence in words]
        lengths = [list(map(len, words))]
        for kind, data, limit in (
            ("lists", words, ""),
            ("an array", np.concatenate(frames), "each copies it once"),
        ):
            ours, old = (partial(m.create_lod_tensor, data, lengths, place) for m in (fluid, paddle.base))
            name = f"fluid.create_lod_tensor, {count} sequences as {kind}"
            yield Case(name, ours, {"paddle.base": old}, same_tensors, 1 if limit else 2, limit)
        for kind, data, dtype, width in ("ids", words, "int64", 1), ("frames", frames, "float32", 80):
            paddle.enable_static()
            with paddle.static.program_guard(paddle.static.Program()):
                variables = (
                    paddle.static.data("x", [None, width], dtype),
                    paddle.static.data("y", [None, 1], "int64"),
                )
                feeder, samples = fluid.DataFeeder(variables, place), [(item, 1) for item in data]
                peers = {"a list of steps": partial(stepwise, samples, dtype, width)}
                name = f"fluid.DataFeeder, {count} sequences of {kind}"
                yield Case(name, partial(feeder.feed, samples), peers, same_tensors)
            paddle.disable_static()


def fastpitch_cases(folder: Path) -> Iterator[Case]:
    import torch
    from scipy.io import wavfile

    from feeders.compat import fastpitch

    def mask(lens: Any) -> Any:
        return torch.arange(lens.max(), dtype=lens.dtype, device=lens.device) < lens.unsqueeze(1)

    def wave(path: str) -> Any:
        rate, samples = wavfile.read(path)
        return torch.from_numpy(samples.astype(np.float32)), rate

    def rows(root: str, path: Path) -> Any:
        with open(path, encoding="utf-8") as file:
            columns = (line.strip().split("|") for line in file)
            return [(*[os.path.join(root, name) for name in row[:-1]], row[-1]) for row in columns]

    def check(ours: Any, theirs: Any) -> None:
        torch.testing.assert_close(ours, theirs, rtol=0, atol=0)

    for count, longest in (4, 50), (64, 900), (512, 2000):
        lens = torch.from_numpy(RNG.integers(1, longest, count))
        ours, peers = partial(fastpitch.mask_from_lens, lens), {"arange, lt": partial(mask, lens)}
        yield Case(f"fastpitch.mask_from_lens, {count} x {longest}", ours, peers, check)
    for seconds in (1, 7, 120):
        soundfile.write(path := f"{folder}/clip.wav", noise(22050 * seconds), 22050)
        ours, peers = partial(fastpitch.load_wav_to_torch, path), {"scipy, astype": partial(wave, path)}
        yield Case(
            f"fastpitch.load_wav_to_torch, {seconds} s",
            ours,
            peers,
            check,
            limit="both read each sample once and widen it",
        )
    for count in (100, 100_000):
        listed = folder / "filelist.txt"
        listed.write_text(
            "".join(f"mels/{i}.pt|pitch/{i}.pt|{'some words ' * (i % 19)}.\n" for i in range(count))
        )
        ours, peers = (
            partial(fastpitch.load_filepaths_and_text, "data", listed),
            {"split, join": partial(rows, "data", listed)},
        )
        yield Case(
            f"fastpitch.load_filepaths_and_text, {count} lines", ours, peers, lambda a, b: same(a == b, True)
        )
    x = torch.rand(32, 900, 80).transpose(1, 2)
    for name, ours, old in (
        (
            "to_gpu",
            fastpitch.to_gpu,
            lambda x: x.contiguous().cuda() if torch.cuda.is_available() else x.contiguous(),
        ),
        ("to_numpy", fastpitch.to_numpy, lambda x: x.cpu().numpy() if isinstance(x, torch.Tensor) else x),
    ):
        yield Case(f"fastpitch.{name}", partial(ours, x), {"PyTorch": partial(old, x)}, check, None, ONE_CALL)


def chunker_cases(folder: Path) -> Iterator[Case]:
    path = folder / "corpus.txt"

    def offsets(count: int) -> list[int]:
        with open(path, encoding="utf-8", errors="ignore") as file:
            size, found = os.fstat(file.fileno()).st_size, [0]
            for i in range(1, count):
                file.seek(size // count * i)
                file.readline()
                found.append(file.tell())
        return [*found, size]

    def told(start: int, stop: int) -> Iterator[str]:
        with open(path, encoding="utf-8") as file:
            file.seek(start)
            while (line := file.readline()) and file.tell() <= stop:
                yield line

    def through_chunker(start: int, stop: int) -> Iterable[str]:
        with chunker.Chunker(path, start, stop) as lines:
            deque(lines, 0)
        return ()

    for kind, letters, length, count, end in (
        ("short lines", "abcde ", 25, 200_000, "\n"),
        ("sentences", "abcde ", 120, 100_000, "\n"),
        ("sentences", "abcde ", 120, 1000, "\n"),
        ("CRLF sentences", "abcde ", 120, 50_000, "\r\n"),
        ("German sentences", "abcde " * 10 + "ü", 120, 50_000, "\n"),
        ("Chinese sentences", "语音识别", 40, 50_000, "\n"),
        ("paragraphs", "abcde ", 1000, 20_000, "\n"),
    ):
        ends = np.cumsum([0, *RNG.integers(length // 2, length * 3 // 2, count)]).tolist()
        text = "".join(RNG.choice(list(letters), 1000)) * (ends[-1] // 1000 + 1)
        path.write_text("".join(f"{text[a:b]}\n" for a, b in pairwise(ends)), newline=end)
        span, name = feeders.chunk_offsets(path, 4)[1::3], f"{count * 3 // 4} {kind}"
        peers: dict[str, Stream] = {"readline, tell": partial(told, *span)}
        case = streamed(
            f"read_chunk, {name}", partial(feeders.read_chunk, path, *span), peers, same_line, target=20
        )
        yield case
        yield Case(
            f"Chunker, {name}",
            partial(through_chunker, *span),
            case.peers,
            partial(chunker_agrees, path, span),
            20,
            result=case.result,
        )
    for count in (4, 256):
        ours, old = partial(chunker.find_offsets, path, count), partial(offsets, count)
        yield Case(f"find_offsets, {count} chunks", ours, {"seek, readline, tell": old})


def chunker_agrees(path: Path, span: list[int], _: object, peer: Stream) -> None:
    with chunker.Chunker(path, *span) as lines:
        same(list(lines) == list(peer()), True)


def noise(count: int) -> Any:
    return RNG.integers(-3000, 3000, count, np.int16)


def matrices(count: int, shortest: int, longest: int, columns: int) -> dict[str, Any]:
    sizes = RNG.integers(shortest, longest, count)
    return {
        f"spk{i // 20:04}-{i:06}": RNG.random((size, columns), np.float32) for i, size in enumerate(sizes)
    }


def write(spec: str, items: dict[str, Any], **options: Any) -> None:
    with feeders.write(spec, **options) as writer:
        for key, value in items.items():
            writer[key] = value


def shapes(stream: Stream) -> Iterator[Any]:
    return ((key, (v[0], v[1].shape) if isinstance(v, tuple) else v.shape) for key, v in stream())


TABLES = {"10 short": (10, 20, 120, 40), "5000 short": (5000, 20, 120, 40), "300 long": (300, 200, 1600, 80)}


def reader_cases(folder: Path) -> Iterator[Case]:
    import h5py
    import kaldiio

    def helped(spec: str, segments: str | None = None) -> Iterator[Any]:
        with kaldiio.ReadHelper(spec, segments=segments) as reader:
            yield from reader

    def datasets(path: str, convert: Callable[[Any], Any]) -> Iterator[Any]:
        with h5py.File(path) as file:
            yield from ((key, convert(dataset)) for key, dataset in file.items())

    def listed_datasets(path: str) -> Iterator[Any]:
        with open(path) as lines, h5py.File(f"{folder}/x.h5") as file:
            yield from ((key, file[entry.partition(":")[2]][()]) for key, entry in map(str.split, lines))

    def decoded(file: Any) -> Any:
        return soundfile.read(file, dtype="int16")[::-1]

    def sounds(path: str) -> Iterator[Any]:
        with open(path) as lines:
            yield from ((key, decoded(name)) for key, name in map(str.split, lines))

    def case(name: str, spec: str, filetype: str, peer: str, old: Stream, *more: Any, **options: Any) -> Case:
        ours = partial(file_reader_helper, spec, filetype, *more)
        return streamed(f"{type(ours()).__name__}, {name}", ours, {peer: old}, **options)

    ark, scp, h5 = f"ark:{folder}/x.ark", f"scp:{folder}/x.scp", f"{folder}/x.h5"
    for name, sizes in TABLES.items():
        write(f"ark,scp:{ark[4:]},{scp[4:]}", items := matrices(*sizes))
        for spec in ark, scp:
            yield case(f"{name}, {spec[:3]}", spec, "mat", "kaldiio", partial(helped, spec))
        yield case(f"{name}, shapes", scp, "mat", "kaldiio", partial(shapes, partial(helped, scp)), True)
        write(ark, items, compress=True)
        yield case(f"{name}, compressed", ark, "mat", "kaldiio", partial(helped, ark), check=nearly_same)
        with h5py.File(h5, "w") as file:
            file.update(items)
        Path(scp[4:]).write_text("".join(f"{key} {h5}:{key}\n" for key in items))
        yield case(f"{name}, ark", f"ark:{h5}", "hdf5", "h5py", partial(datasets, h5, lambda d: d[()]))
        yield case(f"{name}, scp", scp, "hdf5", "h5py", partial(listed_datasets, scp[4:]))
        yield case(
            f"{name}, shapes", f"ark:{h5}", "hdf5", "h5py", partial(datasets, h5, lambda d: d.shape), True
        )
    for count, seconds, form in (10, 1, "wav"), (1000, 1, "wav"), (100, 15, "wav"), (50, 5, "flac"):
        name, paths = (
            f"{count} {form} of {seconds} s",
            {f"r{i:04}": folder / f"{i}.{form}" for i in range(count)},
        )
        with h5py.File(h5, "w") as file:
            for key, path in paths.items():
                soundfile.write(path, noise(16000 * seconds), 16000)
                file[key] = np.void(path.read_bytes())
        Path(scp[4:]).write_text("".join(f"{key} {path}\n" for key, path in paths.items()))
        bound = {"target": 1, "limit": "libsndfile decodes for both"} if form == "flac" else {}
        yield case(name, scp, "sound", "soundfile", partial(sounds, scp[4:]), **bound)
        old = partial(datasets, h5, lambda d: decoded(io.BytesIO(d[()].tobytes())))
        yield case(name, f"ark:{h5}", "sound.hdf5", "h5py, soundfile", old, **bound)
        if form == "wav":
            yield case(name, scp, "mat", "kaldiio", partial(helped, scp))
        if seconds == 15:
            cuts = folder / "segments"
            cuts.write_text(
                "".join(f"{key}-{at} {key} {at} {at + 3}\n" for key in paths for at in range(0, 15, 3))
            )
            yield case(
                f"{name}, segments", scp, "mat", "kaldiio", partial(helped, scp, str(cuts)), False, cuts
            )


def nerv_cases(folder: Path) -> Iterator[Case]:
    """NERV wraps Kaldi's own table readers, and copies each value into a matrix of its own."""
    import kaldi_native_io as kaldi

    feats, speakers, links, targets = (
        f"ark:{folder}/{name}" for name in ("feats", "speakers", "links", "targets")
    )

    def features() -> Iterator[Any]:
        with nerv.KaldiFeatureRepo(feats) as cursor:
            while not cursor.is_end():
                matrix = cursor.read_utterance()
                yield cursor.key(), matrix
                cursor.next()

    def old_features() -> Iterator[Any]:
        with kaldi.SequentialFloatMatrixReader(feats) as reader:
            yield from ((key, matrix.copy()) for key, matrix in reader)

    class Cursor(str):
        key = str.__str__

    def looked_up(make: Callable[[], Any], cursors: list[Cursor], frames: int) -> Iterator[Any]:
        with make() as repo:
            yield from (repo.read_utterance(cursor, frames) for cursor in cursors)

    def old_lookups(cursors: list[Cursor]) -> Iterator[Any]:
        with (
            kaldi.RandomAccessTokenVectorReader(links) as mapping,
            kaldi.RandomAccessFloatMatrixReader(speakers) as table,
        ):
            for cursor in cursors:
                if (key := cursor.key()) in mapping and (speaker := mapping[key][0]) in table:
                    yield table[speaker][:1].copy()

    def old_labels(cursors: list[Cursor]) -> Iterator[Any]:
        with kaldi.RandomAccessPosteriorReader(targets) as table:
            for cursor in cursors:
                if (key := cursor.key()) in table:
                    yield np.array([frame[0][0] for frame in table[key]], np.float32)[:, None]

    for name, sizes in TABLES.items():
        write(feats, items := matrices(*sizes))
        write(speakers, {key[:7]: RNG.random((1, 100), np.float32) for key in items})
        Path(links[4:]).write_text("".join(f"{key} {key[:7]}\n" for key in items))
        with kaldi.PosteriorWriter(targets) as writer:
            for key, matrix in items.items():
                writer.write(key, [[(i, 1.0)] for i in RNG.integers(0, 4000, len(matrix)).tolist()])
        cursors, peer = list(map(Cursor, items)), "kaldi_native_io"
        yield streamed(f"KaldiFeatureRepo, {name}", features, {peer: old_features})
        ours = partial(looked_up, partial(nerv.KaldiLookupFeatureRepo, speakers, links), cursors, 1)
        yield streamed(f"KaldiLookupFeatureRepo, {name}", ours, {peer: partial(old_lookups, cursors)})
        ours = partial(looked_up, partial(nerv.KaldiLabelRepo, targets), cursors, 2000)
        yield streamed(f"KaldiLabelRepo, {name}", ours, {peer: partial(old_labels, cursors)})


def cases(folder: Path) -> Iterator[Case | str]:
    for group, needs in (
        (ocr_cases, ["paddle"]),
        (fluid_cases, ["paddle"]),
        (fastpitch_cases, ["torch", "scipy"]),
        (chunker_cases, []),
        (reader_cases, ["h5py", "kaldiio"]),
        (nerv_cases, ["kaldi_native_io"]),
    ):
        if missing := [name for name in needs if not importlib.util.find_spec(name)]:
            yield f"{group.__name__} left out: {', '.join(missing)} not installed"
        else:
            yield from group(folder)
