"""Slang hands out bytes as COM objects."""

import ctypes
from collections.abc import Callable
from ctypes import CFUNCTYPE, POINTER, byref, c_size_t, c_uint, c_void_p

# Slots in the method table of an ISlangBlob.
_RELEASE, _GET_POINTER, _GET_SIZE = 2, 3, 4


def fetch(function: Callable[..., int], *arguments: int) -> bytes:
    """Calls a function whose last parameter receives a blob. The bytes are empty if it fails."""
    blob = c_void_p()
    if function(*arguments, byref(blob)) < 0 or not blob:
        return b""
    methods = ctypes.cast(blob, POINTER(POINTER(c_void_p)))[0]
    start, length = (CFUNCTYPE(c_size_t, c_void_p)(methods[slot])(blob) for slot in (_GET_POINTER, _GET_SIZE))
    data = ctypes.string_at(start, length)
    CFUNCTYPE(c_uint, c_void_p)(methods[_RELEASE])(blob)
    return data
