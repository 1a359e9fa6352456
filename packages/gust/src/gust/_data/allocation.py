"""Memory on a device, apart from the views that give it a shape."""

import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from gust._data.formats import bytes_of
from gust._devices.device import Device
from gust._devices.pool import Pool, PooledStorage
from gust._devices.tapes import tapes
from gust.devices import Bytes, Storage

if TYPE_CHECKING:
    from gust._data.tensors import Loan

# The address space of NumPy's arrays.
HOST = "host"
# Where contents come from: an expression or an index, or a function of `gust_array` that makes an array.
COMPUTED, MADE = "computed", "made"


class Allocation:
    """A block of the device's pool, or another library's memory. It lasts until `free`, or its last view.

    Two views can overlap only if their allocations have the same `space`. A block that was never exported
    is a space of its own. Any other allocation lies at `address` in the space of the host or of its device.
    """

    __slots__ = (
        "device",
        "home",
        "storage",
        "space",
        "address",
        "loan",
        "lent",
        "size",
        "node",
        "origin",
        "is_pinned",
        "_owner",
        "__weakref__",
    )

    # The device, or None once the memory is freed, so that a launch checks both at once.
    home: Device | None
    space: object
    # The terms on which another library's tensor is borrowed.
    loan: "Loan | None"
    # Memory that `free` must leave alone, since a library holds it only by way of this object.
    lent: tuple[object, ...]
    # The expression that it will hold, while it is `Deferred`.
    node: Any
    # None for a plain buffer. `operators.py` reads it, to tell what follows NumPy's rules.
    origin: object
    # Whether a `Call` has kept its storage.
    is_pinned: bool
    _owner: object

    def __init__(self, device: Device, size: int) -> None:
        self._owner = self.space = block = device._pool.acquire(size)
        self.storage, self.address, self.loan, self.lent = block.storage, 0, None, ()
        self.size, self.node, self.origin, self.is_pinned = size, None, None, False
        self.home = self.device = device

    @staticmethod
    def foreign(device: Device, address: int, size: int, owner: object) -> "Allocation":
        """Another library's memory, on the device's `dlpack_device`. `owner` keeps it alive."""
        made = object.__new__(Allocation)
        made.storage, made.address = device._backend.import_memory(address, size, owner), address
        made._owner, made.loan, made.lent = _Import(device, made.storage), None, ()
        made.space = HOST if device._uses_host_memory else device
        made.size, made.node, made.origin, made.is_pinned = size, None, None, True
        device._is_shared |= not device._uses_host_memory
        made.home = made.device = device
        return made

    @property
    def is_exposed(self) -> bool:
        """Whether another library can reach the memory."""
        if type(self.space) is PooledStorage:
            return False
        return type(self._owner) is not _Export or self.loan is not None or self._owner.is_held()

    def exported(self) -> Bytes:
        """The bytes as an array that outlives `free`. For a device on host memory, under the pool's lock."""
        if not isinstance(self._owner, _Export):
            self._owner = _Export(self.device._pool, self._owner, self.storage)
            self.address, self.space = self.storage.ctypes.data, HOST
        return np.asarray(self._owner.handle())

    def shared(self, address: int) -> object:
        """Like `exported`, for a card's memory at this address. It lasts as long as the result."""
        self.device._is_shared = True
        if not isinstance(self._owner, _Export):
            if type(self._owner) is PooledStorage:
                self.device._pool.lent.add(self._owner)
            self._owner = _Export(self.device._pool, self._owner, self.storage)
            self.address, self.space = address, self.device
        return self._owner.handle()

    def move_to(self, other: "Allocation") -> None:
        """Takes the other's memory and frees its own. Views and graphs go on referring to this object."""
        self.storage, self._owner, other._owner = other.storage, other._owner, self._owner
        self.space, self.address, self.size = other.space, other.address, other.size
        other._release()
        self.device._pool.collect()

    def swap(self, other: "Allocation") -> None:
        """Exchanges two blocks of the pool, neither of which has been lent."""
        ours, theirs = (self.storage, self._owner, self.space), (other.storage, other._owner, other.space)
        (self.storage, self._owner, self.space), (other.storage, other._owner, other.space) = theirs, ours

    def free(self) -> None:
        """Ends every view. Work that was already launched or submitted still finishes."""
        device = self.device
        if tapes:
            tapes._hooks.before_free(self)
        if device._evaluator and device._detours:
            device._evaluator.before_free(device, self)
        device._worker.drain()
        with self.device._pool.lock:
            self._release()
            if not self.device._ended:
                self.device._pool.collect()

    def _release(self) -> None:
        device = getattr(self, "home", None)
        if device is not None:
            owner, self.home, self.space = self._owner, None, None
            # A launch that races with this then raises, where None would crash a device.
            del self._owner, self.storage
            if type(owner) is PooledStorage:
                device._pool.drop(owner)

    __del__ = _release


_SET_OWNER, _SET_SPACE, _SET_STORAGE = (
    vars(Allocation)[name].__set__ for name in ("_owner", "space", "storage")
)


def _once_run(name: str) -> property:
    def get(memory: Allocation) -> Any:
        memory.device._evaluator.run(memory.device, memory)
        return vars(Allocation)[name].__get__(memory)

    return property(get)


class Deferred(Allocation):
    """The result of an expression that has not run. It runs as soon as anything asks for the memory."""

    __slots__ = ()

    def __init__(self, device: Device, size: int, node: Any) -> None:
        self.address, self.loan, self.lent = 0, None, ()
        self.size, self.node, self.origin, self.is_pinned = size, node, COMPUTED, False
        self.home = self.device = device

    def fill(self, block: PooledStorage | None) -> None:
        """Makes it an ordinary allocation of this block. With none, it can only be freed."""
        _SET_OWNER(self, block)
        _SET_SPACE(self, block)
        _SET_STORAGE(self, block and block.storage)
        self.__class__ = Allocation  # type: ignore[assignment]
        self.node = None

    # With `__getattr__`, every other attribute would be slower to read.
    if not TYPE_CHECKING:
        storage, space, _owner = map(_once_run, ("storage", "space", "_owner"))

        # It holds no memory. A method that did nothing would cost a tenth of an operation.
        __del__ = tuple


class _Import:
    """Gives imported storage back to its device, which then lets go of the other library's array."""

    __slots__ = ("_device", "_storage")

    def __init__(self, device: Device, storage: Storage) -> None:
        self._device, self._storage = device, storage

    def __del__(self) -> None:
        if not self._device._ended:
            self._device._backend.release(self._storage)


class _Export:
    """Takes over an allocation's memory. Exported arrays hold it too, so it is released after the last one."""

    __slots__ = ("_pool", "_owner", "storage", "_handle")

    def __init__(self, pool: Pool, owner: object, storage: Storage) -> None:
        self._pool, self._owner, self.storage = pool, owner, storage
        self._handle: Callable[[], _Handle | None] = lambda: None

    def handle(self) -> "_Handle":
        """Under the pool's lock."""
        if (handle := self._handle()) is None:
            self._handle = weakref.ref(handle := _Handle(self))
        return handle

    def is_held(self) -> bool:
        return type(self._owner) is not PooledStorage or self._handle() is not None

    def __del__(self) -> None:
        if type(self._owner) is PooledStorage:
            self._pool.drop(self._owner)


class _Handle:
    """What other libraries hold, so that its end says that the last of them has let go."""

    __slots__ = ("_export", "__weakref__")

    def __init__(self, export: _Export) -> None:
        self._export = export

    @property
    def __array_interface__(self) -> dict[str, object]:
        return dict(bytes_of(self._export.storage).__array_interface__)
