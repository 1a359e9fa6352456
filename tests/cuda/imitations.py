"""Stand-ins for other libraries' arrays on a simulated card. Their work waits in a stream too."""

import ctypes
import threading
import weakref
from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np

from gust._data import dlpack


class Block:
    def __init__(self, driver, card, size):
        self.address = driver.new_block(card, size + 4)
        self.bytes = np.frombuffer((ctypes.c_char * size).from_address(self.address), np.uint8)


class Library:
    """What PyTorch and CuPy have in common. Its allocator never frees, which is safe on any stream."""

    def __init__(self, driver):
        self.driver, self._thread, self.recorded = driver, threading.local(), []

    def current(self, card=0):
        return getattr(self._thread, "stream", 0)

    @contextmanager
    def on_new_stream(self):
        self._thread.stream = self.driver.new_stream()
        try:
            yield self._thread.stream
        finally:
            self._thread.stream = 0

    def array(self, values, card=0):
        values = np.asarray(values)
        block = Block(self.driver, card, values.nbytes)
        made = self.kind(self, card, block.bytes.view(values.dtype).reshape(values.shape))
        made.assign(values.copy())
        return made


class Array:
    def __init__(self, library, card, memory):
        self.library, self.card, self.memory = library, card, memory
        self.shape, self.ndim, self.nbytes = memory.shape, memory.ndim, memory.nbytes

    def __getitem__(self, index):
        return type(self)(self.library, self.card, self.memory[index])

    def __dlpack_device__(self):
        return self.library.driver.kind.dlpack_type, self.card

    def __dlpack__(self, **options):
        raise AssertionError("this library has a quicker way")

    @property
    def _stream(self):
        return self.library.driver.stream(self.library.current(), self.card)

    def assign(self, values):
        self.library.driver.put(self._stream, lambda: np.copyto(self.memory, values))

    def tolist(self):
        self._stream.run()
        return self.memory.tolist()


class Tensor(Array):
    is_cuda, requires_grad, layout = True, False, "strided"

    def __init__(self, library, card, memory):
        super().__init__(library, card, memory)
        self.dtype = library.dtypes.setdefault(memory.dtype, f"torch.{memory.dtype}")

    def data_ptr(self):
        return self.memory.ctypes.data

    def element_size(self):
        return self.memory.itemsize

    def stride(self):
        return [each // self.memory.itemsize for each in self.memory.strides]

    def get_device(self):
        return self.card

    def is_contiguous(self):
        return self.memory.flags.c_contiguous

    def is_neg(self):
        return False

    def is_conj(self):
        return False

    def resolve_conj(self):
        return self

    def resolve_neg(self):
        return self

    def record_stream(self, stream):
        self.library.recorded.append(stream.cuda_stream)


class Torch(Library):
    kind = Tensor = Tensor
    strided, __version__ = Tensor.layout, "2.13.0"

    def __init__(self, driver):
        super().__init__(driver)
        self.dtypes, self.is_grad_enabled = {}, lambda: True
        self._C = SimpleNamespace(
            _cuda_getCurrentRawStream=self.current, _increment_version=lambda tensors: None
        )
        self.cuda = SimpleNamespace(
            is_initialized=lambda: True, current_stream=lambda card: SimpleNamespace(cuda_stream=self.current())
        )


class CuPyArray(Array):
    def __init__(self, library, card, memory):
        super().__init__(library, card, memory)
        self.dtype, self.strides, self.flags = memory.dtype, memory.strides, memory.flags
        self.data = SimpleNamespace(ptr=memory.ctypes.data, device_id=card)


class CuPy(Library):
    kind = ndarray = CuPyArray

    def __init__(self, driver):
        super().__init__(driver)
        self.cuda = SimpleNamespace(get_current_stream=lambda card: SimpleNamespace(ptr=self.current()))


class OnItsOwnStream:
    """An array that frees its memory as soon as it is dropped. It is filled on a stream of its own."""

    def __init__(self, driver, values, card=0):
        values, self.driver, self.card = np.array(values), driver, card
        block, self.handle = Block(driver, card, values.nbytes), driver.new_stream(card)
        self.memory = memory = block.bytes.view(values.dtype).reshape(values.shape)
        self.alive = weakref.finalize(self, driver.drop_block, block.address)
        self.stream = driver.stream(self.handle, card)
        driver.put(self.stream, lambda: np.copyto(memory, values))

    def tolist(self):
        self.stream.run()
        return self.memory.tolist()


class WithInterface(OnItsOwnStream):
    """Like Numba's."""

    @property
    def __cuda_array_interface__(self):
        return self.memory.__array_interface__ | {"stream": self.handle}


class WithCapsule(OnItsOwnStream):
    """Like JAX's."""

    def __dlpack_device__(self):
        return self.driver.kind.dlpack_type, self.card

    def __dlpack__(self, *, stream, max_version=None):
        assert stream != 0 or self.driver.kind.backend == "hip"
        theirs = self.driver.stream(0 if stream == 1 else stream, self.card)
        self.driver.put(theirs, self.stream.run)
        held = np.asarray(SimpleNamespace(__array_interface__=self.memory.__array_interface__, owner=self))
        return dlpack.capsule_of(held, self.__dlpack_device__(), max_version)
