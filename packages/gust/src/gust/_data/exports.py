"""Lends a buffer's memory to other libraries, on a device whose memory is the host's."""

import numpy as np

from gust._data.arrays import Shape
from gust._data.formats import AnyArray, Format, bytes_of
from gust._devices.pool import Block, Pool


class Loan:
    """Owns a block in its buffer's place. Each view holds it too, so the pool gets the block after the last."""

    __slots__ = ("_pool", "_block")

    def __init__(self, pool: Pool, block: Block) -> None:
        self._pool, self._block = pool, block

    @property
    def __array_interface__(self) -> dict[str, object]:
        return dict(bytes_of(self._block.storage).__array_interface__)

    def view(self, form: Format, shape: Shape) -> AnyArray:
        return np.ndarray(shape + form.item_shape, form.base, np.asarray(self))

    def __del__(self) -> None:
        self._pool.drop(self._block)
