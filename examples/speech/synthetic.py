"""A small Kaldi data directory in which each digit is spoken as a tone."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import feeders

WORDS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")
SPEAKERS, BANDS = 3, 40
RATE, SHIFT = 8000, 80  # Samples a second, and a frame.


def speak(digits: NDArray[Any], pitch: float, rng: np.random.Generator) -> NDArray[Any]:
    """A tone for each digit, between pauses and in noise. It is a whole number of frames long."""
    parts = [np.zeros(SHIFT * rng.integers(4, 12))]
    for digit in digits:
        time = np.arange(SHIFT * rng.integers(16, 32)) / RATE
        tone = np.sin(2 * np.pi * (400 + 330 * digit) * pitch * time) * np.hanning(len(time))
        parts += [rng.uniform(0.1, 0.6) * tone, np.zeros(SHIFT * rng.integers(4, 12))]
    samples = np.concatenate(parts)
    return (samples + rng.normal(0, 0.01, len(samples))).astype(np.float32)


def log_spectrum(samples: NDArray[Any]) -> NDArray[Any]:
    """The log power of each frame, as `[frames, BANDS]`."""
    spectrum = np.fft.rfft(samples.reshape(-1, SHIFT) * np.hamming(SHIFT))[:, 1 : BANDS + 1]
    return np.log(np.abs(spectrum) ** 2 + 1e-3).astype(np.float32)


def cmvn_statistics(frames: NDArray[Any]) -> NDArray[Any]:
    """Kaldi's layout: the sums and the count, over the sums of squares and 0."""
    frames = frames.astype(np.float64)
    return np.array([[*frames.sum(0), len(frames)], [*(frames**2).sum(0), 0]])


def write_table(wspec: str, items: Mapping[str, Any], **options: Any) -> None:
    with feeders.write(wspec, **options) as writer:
        writer.update(items)


def write_directory(path: Path, count: int, seed: int) -> None:
    """Write `count` utterances of one to six digits, by three speakers who have one recording each."""
    rng = np.random.default_rng(seed)
    feats, labels, segments, utt2spk, spk2utt, recordings, cmvn = {}, {}, {}, {}, {}, {}, {}
    for index, numbers in enumerate(np.array_split(np.arange(count), min(count, SPEAKERS))):
        speaker, spoken, start = f"spk{index}", [], 0
        spk2utt[speaker] = keys = tuple(f"{speaker}-{number:03}" for number in numbers)
        for key in keys:
            labels[key] = rng.integers(len(WORDS), size=rng.integers(1, 7))
            spoken.append(samples := speak(labels[key], 0.99 + 0.01 * index, rng))
            feats[key], utt2spk[key] = log_spectrum(samples), speaker
            segments[key] = f"{speaker} {start / RATE:.2f} {(start + len(samples)) / RATE:.2f}"
            start += len(samples)
        recordings[speaker] = feeders.Audio(np.concatenate(spoken), RATE)
        cmvn[speaker] = cmvn_statistics(np.concatenate([feats[key] for key in keys]))

    path.mkdir(parents=True, exist_ok=True)
    write_table(f"ark,scp:{path}/feats.ark,{path}/feats.scp", feats, compress=True)
    write_table(f"ark,scp:{path}/cmvn.ark,{path}/cmvn.scp", cmvn)
    write_table(f"ark,scp:{path}/wav,{path}/wav.scp", recordings, format="wav")
    texts = {
        "text": {key: tuple(WORDS[digit] for digit in digits) for key, digits in labels.items()},
        "text.int": labels,
        "units.txt": {word: [digit] for digit, word in enumerate(WORDS)},
        "utt2num_frames": {key: [len(matrix)] for key, matrix in feats.items()},
        "segments": segments,
        "utt2spk": utt2spk,
        "spk2utt": spk2utt,
    }
    for name, items in texts.items():
        write_table(f"ark,t:{path}/{name}", items)
