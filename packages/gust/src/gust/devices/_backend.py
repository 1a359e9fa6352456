"""The protocol that a device implements. Everything above it is written once, for all devices."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from time import perf_counter_ns
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gust._errors import DeviceError
from gust.devices._products import Product
from gust.devices._properties import Properties
from gust.devices._sequences import Bytes, Command, CommandSequence, Launch, SingleCalls, Storage

if TYPE_CHECKING:
    from gust_macros.slang.module import SlangModule
    from gust_macros.tree import Kernel

# Waits for a timed launch, and gives its start and its end in nanoseconds on a clock of the device's own.
Stopwatch: TypeAlias = Callable[[], tuple[int, int]]


class Adapter(NamedTuple):
    """A GPU that can be opened. `kind` is "discrete", "integrated", "software" or "unknown"."""

    index: int  # type: ignore[assignment]
    name: str
    kind: str
    backend: str


class Pending:
    """Work that a device has been given. This base class stands for work that has already finished.

    Both methods may be called from any thread, any number of times. The object may be dropped at any time.
    """

    def done(self) -> bool:
        """Whether the device has finished. It neither waits nor copies."""
        return True

    def wait(self) -> None:
        """Other threads can use the device meanwhile."""


class Backend(ABC):
    """What a kind of device supplies. Calls take effect in order, and may come from several threads.

    `limits` holds at least `max_buffer_bytes`, the size of the largest buffer that a kernel can be given.
    Offsets and sizes are multiples of 4, and byte arrays are flat and contiguous.
    """

    kind: str
    name: str
    # What drives it, such as "vulkan" or "cuda". A kind with one backend leaves this empty.
    backend: str = ""
    properties: Properties = Properties()
    capabilities: frozenset[str]
    limits: Mapping[str, int]
    # False for a software adapter, which "auto" never picks.
    is_hardware: bool = True

    @abstractmethod
    def allocate(self, size: int) -> Storage:
        """New storage with unspecified contents. `size` is a positive multiple of 16."""

    @abstractmethod
    def release(self, storage: Storage) -> None:
        """Gives storage back. Work that was already launched on it still finishes."""

    def when_full(self, reclaim: Callable[[], None]) -> None:  # noqa: B027
        """A device that has no memory for its own needs can call `reclaim`, which releases idle storage."""

    def borrow(self, array: NDArray[Any]) -> Storage | None:
        """Storage that is this contiguous array's own memory, or None if kernels cannot reach host memory.

        The array already has the device's layout. The storage is used for one launch and never released.
        """
        return None

    @abstractmethod
    def view(self, storage: Storage, offset: int, size: int) -> Storage:
        """Storage that is `size` bytes of another, from `offset`. Every method takes it in that one's place.

        The offset is a multiple of `binding_alignment`, and the size may be any. A view is never released, and
        is valid until its allocation is.
        """

    def import_memory(self, address: int, size: int, owner: object) -> Storage:
        """Storage for another library's memory on `dlpack_device`. It is released like any other.

        The device keeps `owner` alive until the storage is released and dropped, and work on it has finished.
        """
        raise DeviceError(f"{self.name} cannot use another library's memory")

    def export_memory(self, storage: Storage, stream: int | None = None) -> int:
        """The address of a storage. All work so far comes before what the consumer then puts on `stream`.

        With no stream, that work has finished. The caller keeps the storage for as long as it is used. If it
        has not been released when the device closes, its memory lasts as long as the storage object.
        """
        raise DeviceError(f"{self.name} cannot lend its memory to another library")

    def index_of(self, address: int) -> int:
        """DLPack's index of the device, of this one's type, whose memory holds an address."""
        return 0

    def stream(self) -> int | None:
        """The handle of the stream that takes this thread's calls, or None if there are no streams."""
        return None

    def use_stream(self, stream: int | Callable[[], int] | None) -> None:
        """Puts this thread's later calls on another library's stream, or with None on the device's own.

        A function is asked for the stream at each call. Calls still take effect in order, whichever streams
        they are on, so a stream must last until a call has gone to another.
        """
        if stream is not None:
            raise DeviceError(f"{self.name} has no streams")

    def await_stream(self, stream: int) -> None:
        """Later calls follow the work that another library has put on this stream so far."""
        raise DeviceError(f"{self.name} has no streams")

    def is_capturing(self) -> bool:
        """Whether this thread's calls go into another library's graph, to be replayed at any later time."""
        return False

    @abstractmethod
    def write(self, storage: Storage, offset: int, data: Bytes) -> None:
        """`data` may be changed as soon as this returns."""

    @abstractmethod
    def read(self, storage: Storage, offset: int, out: Bytes) -> None: ...

    @abstractmethod
    def clear(self, storage: Storage, offset: int, size: int) -> None: ...

    @abstractmethod
    def copy(self, source: Storage, source_offset: int, target: Storage, target_offset: int, size: int) -> None:
        """The two storages lie in different allocations."""

    @abstractmethod
    def compile(self, kernel: "Kernel") -> Launch:
        """Raises DeviceLimitError if the kernel needs more than the device has. Callers keep the result."""

    @abstractmethod
    def synchronize(self) -> None: ...

    def record(self, commands: Sequence[Command]) -> CommandSequence:
        """Prepares commands that will be replayed. A device may do better than this, as with a CUDA graph."""
        return SingleCalls(self, commands)

    def multiplies(self, dtype: str) -> bool:
        """Whether a tuned library can take this thread's next matrix product, of NumPy's dtype of this name."""
        return False

    def multiply(self, product: Product, a: Storage, b: Storage, out: Storage) -> None:
        """Only if it `multiplies`. Sums have the dtype's own precision, and at least float32's.

        Each storage starts at a multiple of the element's size. `out` overlaps neither other, and is not read.
        """
        raise DeviceError(f"{self.name} has no library for products of {product.dtype}")

    # The next five suit a device whose calls have finished when they return. Any other replaces them.

    def blocks(self, launch: Launch) -> bool:
        """Whether this launch function waits for its kernel. A job runs such a launch on another thread."""
        return True

    def fence(self) -> Pending:
        """Starts all the work that was given so far, and stands for it."""
        return Pending()

    def read_later(self, storage: Storage, offset: int, out: Bytes) -> Pending:
        """Like `read`, at this point in the order of calls, but `out` is only filled once `wait` returns."""
        self.read(storage, offset, out)
        return Pending()

    def timed(self, launch: Callable[[], None]) -> Stopwatch:
        """Calls `launch`, which makes one launch on this thread, and times its kernel."""
        self.synchronize()
        start = perf_counter_ns()
        launch()
        self.synchronize()
        end = perf_counter_ns()
        return lambda: (start, end)

    def compile_indirect(self, kernel: "Kernel") -> Launch:
        """For a kernel from `gust_macros.passes.counted.counted`, whose flat buffers are all independent.

        Workgroups that lie wholly past the count in its last buffer do nothing, and need not start.
        """
        run, dtype = self.compile(kernel), "<u4" if str(kernel.buffers[-1].element) == "u32" else "<i4"

        def launch(
            extent: tuple[int, int, int], storages: tuple[Storage, ...], sizes: tuple[int, ...], block: bytes
        ) -> None:
            word = np.empty(4, np.uint8)
            self.read(storages[-1], 0, word)
            if (count := min(int(word.view(dtype)[0]), extent[0])) > 0:
                run((count, 1, 1), storages, sizes, count.to_bytes(4, "little") + block[4:])

        return launch

    def compile_module(self, name: str, module: "SlangModule") -> Launch:
        """For hand-written Slang, on a device that runs it. The block is in the module's own layout."""
        raise NotImplementedError(f"the {self.kind} device runs no Slang")

    def stats(self) -> dict[str, int]:
        return {}

    def begin_closing(self) -> None:  # noqa: B027
        """Storage is about to be released for `close`, while other threads may still be launching on it."""

    @abstractmethod
    def close(self) -> None: ...
