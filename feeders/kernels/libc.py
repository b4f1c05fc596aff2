"""The C library's calls, by name, which keeps the kernels that use them cacheable."""

from numba import types

from feeders.kernels.jit import Array, helper

_int, _long, _address = types.int32, types.int64, types.uintp

open_path = types.ExternalFunction("open", _int(_address, _int))
close = types.ExternalFunction("close", _int(_int))
lseek = types.ExternalFunction("lseek", _long(_int, _long, _int))
pread = types.ExternalFunction("pread", _long(_int, _address, _long, _long))
preadv = types.ExternalFunction("preadv", _long(_int, _address, _int, _long))
memcpy = types.ExternalFunction("memcpy", _address(_address, _address, _long))
memchr = types.ExternalFunction("memchr", _address(_address, _int, _long))
memset = types.ExternalFunction("memset", _address(_address, _int, _long))
strtod = types.ExternalFunction("strtod", types.float64(_address, _address))
strtof = types.ExternalFunction("strtof", types.float32(_address, _address))


@helper
def copy(source: Array, target: Array) -> None:
    """Copy as many bytes as both hold."""
    memcpy(target.ctypes.data, source.ctypes.data, min(len(source), len(target)))


@helper
def set_bytes(target: Array, byte: int) -> None:
    memset(target.ctypes.data, byte, len(target))
