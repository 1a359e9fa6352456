"""Arrays beside memory that cannot be touched, so that a stray access ends the process."""

import ctypes
import mmap

import numpy as np

_GUARD = 1 << 20
_MAP_NORESERVE = 0x4000


def guarded(array, at_end=True, fill=True):
    """A copy whose last byte, or else whose first, is next to a guard."""
    size = -(-array.nbytes // mmap.PAGESIZE) * mmap.PAGESIZE
    memory = mmap.mmap(-1, size + 2 * _GUARD, flags=mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | _MAP_NORESERVE)
    whole = np.frombuffer(memory, np.uint8)
    for offset in (0, _GUARD + size):
        assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(whole.ctypes.data + offset), _GUARD, 0) == 0
    start = _GUARD + (size - array.nbytes if at_end else 0)
    copy = whole[start : start + array.nbytes].view(array.dtype).reshape(array.shape)
    if fill:
        copy[...] = array
    return copy
