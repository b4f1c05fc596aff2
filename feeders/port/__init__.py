"""Fluid checkpoints without Paddle, and Fluid's sequence operators on PyTorch.

Importing this loads no framework: PyTorch is imported with the first name that needs it. The same
operators for today's Paddle are in `feeders.port.paddle`.
"""

import importlib
from typing import TYPE_CHECKING, Any

from feeders.core.errors import require
from feeders.port.checkpoint import load_checkpoint, load_variable

if TYPE_CHECKING:
    from feeders.port.beam import beam_decode, beam_search, beam_search_decode
    from feeders.port.crf import crf_decoding, linear_chain_crf
    from feeders.port.ctc import ctc_greedy_decoder, warpctc
    from feeders.port.distance import edit_distance
    from feeders.port.layers import FC, DynamicGRU, DynamicLSTM, GRUUnit, LinearChainCRF, SequenceConv
    from feeders.port.lod import LoDTensor
    from feeders.port.recurrent import dynamic_gru, dynamic_lstm, gru_unit
    from feeders.port.sequence import (
        im2sequence,
        sequence_concat,
        sequence_conv,
        sequence_expand,
        sequence_expand_as,
        sequence_first_step,
        sequence_last_step,
        sequence_mask,
        sequence_pad,
        sequence_pool,
        sequence_reverse,
        sequence_softmax,
        sequence_unpad,
    )
    from feeders.port.weights import Loaded, load_into

__all__ = [
    "FC", "DynamicGRU", "DynamicLSTM", "GRUUnit", "LinearChainCRF", "LoDTensor", "Loaded", "SequenceConv",
    "beam_decode", "beam_search", "beam_search_decode", "crf_decoding", "ctc_greedy_decoder", "dynamic_gru",
    "dynamic_lstm", "edit_distance", "gru_unit", "im2sequence", "linear_chain_crf", "load_checkpoint",
    "load_into", "load_variable", "sequence_concat", "sequence_conv", "sequence_expand", "sequence_expand_as",
    "sequence_first_step", "sequence_last_step", "sequence_mask", "sequence_pad", "sequence_pool",
    "sequence_reverse", "sequence_softmax", "sequence_unpad", "warpctc",
]  # fmt: skip

_TORCH_MODULES = ("lod", "sequence", "recurrent", "crf", "ctc", "distance", "beam", "layers", "weights")


def __getattr__(name: str) -> Any:
    if name == "paddle":
        return importlib.import_module(f"{__name__}.paddle")
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    require("torch", "torch")
    modules = (importlib.import_module(f"{__name__}.{module}") for module in _TORCH_MODULES)
    globals()[name] = next(getattr(module, name) for module in modules if hasattr(module, name))
    return globals()[name]


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
