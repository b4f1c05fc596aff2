"""Kaldi, HDF5, audio and image data as ragged batches for Paddle and PyTorch."""

from feeders.core.batch import Batch, Feed
from feeders.core.errors import DataError
from feeders.core.ragged import Ragged

__all__ = ["Batch", "DataError", "Feed", "Ragged"]
