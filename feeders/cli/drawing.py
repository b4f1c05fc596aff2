"""Items as pictures. Time runs from left to right, and red marks NaN and inf."""

import io
import sys
from typing import Any

import click
import numpy as np

from feeders.cli import guard
from feeders.cli.items import Item
from feeders.core.atomic import replacing
from feeders.core.errors import DataError, require
from feeders.core.types import Array
from feeders.readers import collate
from feeders.writers.outputs import Name

_MOST, _LEAST = (4096, 2048), (800, 240)  # pixels, across and down
_WAVE_WIDTH, _LANE = 1600, 200
_SHADES = np.array([(20, 10, 60), (50, 90, 140), (30, 160, 135), (130, 210, 80), (255, 235, 60)])
_PAPER, _INK, _RULE, _RED = (255, 255, 255), (30, 80, 150), (210, 210, 210), (255, 0, 0)


def _pooled(values: Array, most: int, how: np.ufunc = np.maximum) -> Array:
    """At most `most` rows, each for a run of those given. NaN wins, so that a single one still shows."""
    return how.reduceat(values, np.arange(most) * len(values) // most) if len(values) > most else values


def _scaled(values: Array) -> Array:
    """From 0 for the least finite value to 1 for the greatest, and NaN for the rest."""
    finite = np.isfinite(values)
    halves = np.where(finite, values.astype(np.float64) / 2, np.nan)  # The whole range may overflow.
    least, most = (np.nanmin(halves), np.nanmax(halves)) if finite.any() else (0, 0)
    return np.asarray((halves - least) / (most - least) if most > least else halves * 0 + 0.5)


def _heat(matrix: Array) -> Array:
    """Column 0 is at the bottom, as the low frequencies are in a spectrogram."""
    levels = _pooled(_pooled(_scaled(matrix), _MOST[0]).T, _MOST[1])[::-1]
    stops = np.linspace(0, 1, len(_SHADES))
    pixels = np.stack([np.interp(levels, stops, channel) for channel in _SHADES.T], -1)
    pixels[np.isnan(levels)] = _RED
    across, down = (-(-least // size) for least, size in zip(_LEAST, levels.shape[::-1], strict=True))
    return pixels.astype(np.uint8).repeat(down, 0).repeat(across, 1)


def _wave(samples: Array) -> Array:
    """A lane for each channel, to one scale, with the least and greatest sample under each pixel."""
    samples = samples.reshape(len(samples), -1)[:, : _MOST[1]]
    if len(samples) < _WAVE_WIDTH:
        samples = samples[np.arange(_WAVE_WIDTH) * len(samples) // _WAVE_WIDTH]
    ends = np.stack([_pooled(samples, _WAVE_WIDTH, how).T for how in (np.minimum, np.maximum)]).astype(float)
    broken = ~np.isfinite(ends).all(0)
    ends[:, broken] = 0
    lane = min(_LANE, _MOST[1] // samples.shape[1])
    low, high = np.rint((1 - ends / (np.abs(ends).max() or 1)) * (lane - 1) / 2)[:, :, None]
    rows = np.arange(lane)[:, None]
    pixels = np.full((samples.shape[1], lane, _WAVE_WIDTH, 3), _PAPER, np.uint8)
    pixels[:, lane // 2] = _RULE
    pixels[(rows >= high) & (rows <= low)] = _INK
    pixels[np.broadcast_to(broken[:, None], pixels.shape[:3])] = _RED
    return pixels.reshape(-1, _WAVE_WIDTH, 3)


def _image(planes: Array) -> Array:
    levels = np.moveaxis(np.broadcast_to(_scaled(planes), (3, *planes.shape[1:])), 0, -1)
    return np.where(np.isnan(levels).any(-1, keepdims=True), _RED, np.rint(levels * 255)).astype(np.uint8)


def _pixels(item: Item) -> Array:
    if item.kind in ("token", "text", "posterior", "number"):
        raise click.UsageError(f"an item of kind {item.kind!r} can't be drawn")
    values = collate.as_array(item.value)
    if not values.size or not values.ndim:
        raise DataError(f"the item has shape {values.shape}, so there is nothing to draw")
    if item.kind == "audio" or values.ndim == 1:
        return _wave(values)
    if values.ndim == 3 and len(values) in (1, 3):
        return _image(values)
    return _heat(values.reshape(len(values), -1))


def goes_to_stdout(path: str) -> bool:
    return guard.is_stdout(Name(path))


def save(item: Item, path: str) -> Any:
    """Write the PNG, and give its width and height."""
    if goes_to_stdout(path) and sys.stdout.isatty():
        raise click.UsageError("a PNG would garble the terminal. Redirect it, or name a file")
    picture = require("PIL.Image", "images").fromarray(_pixels(item))
    picture.save(data := io.BytesIO(), "PNG")
    if goes_to_stdout(path):
        sys.stdout.buffer.write(data.getbuffer())
    else:
        with replacing(path) as file:
            file.write(data.getbuffer())
    return picture.size
