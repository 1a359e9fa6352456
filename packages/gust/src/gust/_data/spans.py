"""Moves runs of bytes. A backend takes whole words alone, and a run may begin or end inside one."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gust._devices.device import Device
from gust.devices import Bytes, Pending, Storage

_WORD = 4
# A fill uploads this much of its pattern, and then copies it on the device in runs of up to the second size.
_SEED_BYTES, _RUN_BYTES = 1 << 16, 1 << 24


class Span(NamedTuple):
    """`size` bytes of a storage. If it `is_last`, what follows it is padding, and need not be kept.

    `address` is the storage's, if another library can reach that memory, so that another storage may too.
    """

    device: Device
    storage: Storage
    offset: int
    size: int
    is_last: bool
    address: int = 0

    @property
    def words(self) -> tuple[int, int]:
        """The offset and the size of the words that it touches."""
        start = self.offset - self.offset % _WORD
        return start, -(-(self.offset + self.size) // _WORD) * _WORD - start

    @property
    def owns_its_words(self) -> bool:
        return self.offset % _WORD == 0 and (self.is_last or self.size % _WORD == 0)


def read(span: Span, out: Bytes) -> None:
    if not (span.offset | span.size) % _WORD:
        span.device._backend.read(span.storage, span.offset, out)
    else:
        offset, size = span.words
        words = np.empty(size, np.uint8)
        span.device._backend.read(span.storage, offset, words)
        out[:] = words[span.offset - offset :][: span.size]


def read_later(span: Span) -> tuple[Pending, Bytes]:
    """The bytes are there once the read has been waited for."""
    offset, size = span.words
    words = np.empty(size, np.uint8)
    pending = span.device._backend.read_later(span.storage, offset, words)
    return pending, words[span.offset - offset :][: span.size]


def write(span: Span, data: Bytes) -> None:
    backend, (offset, size) = span.device._backend, span.words
    if size == span.size:
        backend.write(span.storage, offset, data)
        return
    words = np.zeros(size, np.uint8)
    # Another thread may be writing the other half of a word.
    with span.device._pool.lock:
        if not span.owns_its_words:
            backend.read(span.storage, offset, words[:_WORD])
            backend.read(span.storage, offset + size - _WORD, words[-_WORD:])
        words[span.offset - offset :][: span.size] = data
        backend.write(span.storage, offset, words)


def may_overlap(first: Span, second: Span) -> bool:
    """Two runs of one storage always count, since a device may not read and write it at once."""
    if first.storage is second.storage:
        return True
    ours, theirs = first.address + first.offset, second.address + second.offset
    return bool(first.address and second.address) and ours < theirs + second.size and theirs < ours + first.size


def in_words(source: Span, target: Span) -> bool:
    """Whether a backend can copy one to the other by itself."""
    return not source.offset % _WORD and target.owns_its_words


def copy(source: Span, target: Span) -> None:
    """The two may overlap."""
    backend, (offset, size) = target.device._backend, target.words
    if not in_words(source, target):
        data = np.empty(source.size, np.uint8)
        read(source, data)
        write(target, data)
    elif not may_overlap(source, target):
        backend.copy(source.storage, source.offset, target.storage, offset, size)
    else:

        def through(spare: Storage) -> None:
            backend.copy(source.storage, source.offset, spare, 0, size)
            backend.copy(spare, 0, target.storage, offset, size)

        _with_spare(target.device, size, through)


def fill(span: Span, element: Bytes) -> None:
    backend, (offset, size) = span.device._backend, span.words
    if not span.owns_its_words:
        write(span, np.tile(element, span.size // len(element)))
    elif not element.any():
        backend.clear(span.storage, offset, size)
    else:
        # Any four elements are whole words.
        seed = np.tile(element, _WORD * -(-min(size, _SEED_BYTES) // (_WORD * len(element))))[:size]
        backend.write(span.storage, offset, seed)

        def spread(spare: Storage) -> None:
            filled, held = len(seed), 0
            while filled < size:
                if held < filled <= max(_RUN_BYTES, len(seed)):
                    held = filled
                    backend.copy(span.storage, offset, spare, 0, held)
                step = min(held, size - filled)
                backend.copy(spare, 0, span.storage, offset + filled, step)
                filled += step

        if len(seed) < size:
            _with_spare(span.device, min(size, max(_RUN_BYTES, len(seed))), spread)


def _with_spare(device: Device, size: int, use: Callable[[Storage], None]) -> None:
    block = device._pool.acquire(size)
    try:
        use(block.storage)
    finally:
        device._pool.release([block])
