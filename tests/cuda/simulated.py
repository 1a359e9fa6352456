"""A driver for CUDA or HIP with no card. It stands behind the real binding, as C callbacks.

Its memory is the host's. Work waits in its stream until something asks for the result, so a missing order or an
early free shows. A call that a real driver would refuse, or that would end the context, goes into `violations`.
"""

import bisect
import ctypes
import itertools
import threading
import time
import traceback
from collections import Counter, deque
from ctypes import CFUNCTYPE, c_char_p, c_float, c_int, c_size_t, c_void_p
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from gust_cuda.driver import CudaDriver

INVALID_VALUE, OUT_OF_MEMORY, NOT_READY, ILLEGAL_ADDRESS, UNKNOWN = 1, 2, 600, 700, 999
RELAXED = 2
# A real queue makes its caller wait too.
QUEUE_LENGTH = 1024
# What may not be called, unless in relaxed mode, while another library captures a graph.
UNSAFE = {"allocate", "free", "allocate_pinned", "free_pinned", "query_stream", "query_event", "load_module"}
WITHOUT_CONTEXT = {"init", "version", "retain_primary", "get_current", "set_current", "exchange_capture_mode"}


class Refused(Exception):
    """With a code, it is an answer. With a text, it is a violation."""


def store(address, value, of=c_void_p):
    of.from_address(address).value = value


@dataclass(eq=False)
class Stream:
    card: int
    work: deque = field(default_factory=deque)
    given: int = 0
    done: int = 0
    # The nodes so far, while it is captured.
    capture: list | None = None
    is_strict: bool = False

    def run(self, until=None):
        while self.done < (self.given if until is None else until):
            self.done += 1
            self.work.popleft()()


@dataclass(eq=False)
class Event:
    card: int
    stream: Stream | None = None
    place: int = 0
    time: float = 0.0
    is_captured: bool = False


@dataclass(eq=False)
class Handle:
    card: int
    kind: str
    value: object = None


@dataclass(eq=False)
class Block:
    """`card` is None for pinned memory."""

    card: int | None
    start: int
    size: int
    array: np.ndarray


class Simulator:
    """`programs` maps a module's code to `run(parameters, grid, block)`, and `addresses(parameters)`."""

    def __init__(self, kind, programs, *, cards=1, memory=4 << 30):
        self.kind, self.programs, self.cards, self.memory = kind, programs, cards, memory
        self.version_number, self.capability, self.processor = kind.oldest, (9, 0), b"gfx942:sramecc+:xnack-"
        self.calls, self.violations = Counter(), []
        # By call, the codes to give next. A fatal one stays.
        self.failures, self.missing, self.lost = {}, set(), 0
        # While set, asking about work does not run it.
        self.is_paused = False
        self.handles, self.blocks, self._starts = {}, {}, []
        self._defaults = [Stream(card) for card in range(cards)]
        self._numbers = itertools.count(0x7F00_0000_0000, 64)
        self._lock, self._thread, self._kept = threading.RLock(), threading.local(), []

    def __getitem__(self, symbol):
        if symbol in self.missing:
            raise AttributeError(symbol)
        name, (_, *types) = next((name, row) for name, row in self.kind.calls.items() if row[0] == symbol)
        types = [c_void_p if of is c_char_p or issubclass(of, ctypes._Pointer) else of for of in types]
        if name == "get_error_name":
            callback = CFUNCTYPE(c_void_p, *types)(self.get_error_name)
        else:
            callback = CFUNCTYPE(c_int, *types)(partial(self._answer, name))
        self._kept.append(callback)
        return callback

    def _answer(self, name, *arguments):
        with self._lock:
            self.calls[name] += 1
            try:
                self._admit(name)
                getattr(self, name)(*(argument or 0 for argument in arguments))
            except Refused as refusal:
                if isinstance(refusal.args[0], int):
                    return refusal.args[0]
                self.violations.append(f"{name}: {refusal}")
                return INVALID_VALUE
            except Exception:
                self.violations.append(traceback.format_exc())
                return UNKNOWN
            return 0

    def _admit(self, name):
        if codes := self.failures.get(name):
            if codes[0] in self.kind.fatal_errors:
                self.lost = codes[0]
            raise Refused(codes.pop(0))
        if name in WITHOUT_CONTEXT or name.startswith("device"):
            return
        if self.lost:
            raise Refused(self.lost)
        if self.card is None:
            raise Refused("no context is current")
        is_relaxed = getattr(self._thread, "mode", 0) == RELAXED
        if name in UNSAFE and not is_relaxed and any(each.is_strict for each in self.streams()):
            raise Refused("it spoils a capture")

    # What a test, or a library that it imitates, can see and do.

    @property
    def card(self):
        return getattr(self._thread, "card", None if self.kind is CudaDriver else 0)

    @card.setter
    def card(self, card):
        self._thread.card = card

    def streams(self):
        return self._defaults + [each for each in self.handles.values() if isinstance(each, Stream)]

    def stream(self, handle, card=None):
        return (
            self._get(handle, Stream, card) if handle else self._defaults[self.card if card is None else card]
        )

    def new_stream(self, card=0):
        return self._new(Stream(card))

    def put(self, stream, action):
        with self._lock:
            if stream.capture is not None:
                stream.capture.append([action])
                return
            stream.work.append(action)
            stream.given += 1
            stream.run(stream.given - QUEUE_LENGTH)

    def new_block(self, card, size):
        if card is not None and size + self.used(card) > self.memory:
            raise Refused(OUT_OF_MEMORY)
        array = np.empty(size + 256, np.uint8)
        array[: 1 << 20] = 0xA5
        start = -(-array.ctypes.data // 256) * 256
        with self._lock:
            self.blocks[start] = Block(card, start, size, array)
            bisect.insort(self._starts, start)
        return start

    def drop_block(self, start):
        with self._lock:
            self._starts.remove(start)
            del self.blocks[start]

    def used(self, card=0):
        return sum(block.size for block in list(self.blocks.values()) if block.card == card)

    def block_at(self, address):
        index = bisect.bisect_right(self._starts, address) - 1
        block = self.blocks[self._starts[index]] if index >= 0 else None
        return block if block and address <= block.start + block.size else None

    def require(self, address, size, card):
        block = self.block_at(address)
        if block is None or block.card not in (card, None) or address + size > block.start + block.size:
            raise Refused(f"{size} bytes at {address:#x} are not live memory of card {card}")
        return block

    def _new(self, value):
        self.handles[number := next(self._numbers)] = value
        return number

    def _get(self, handle, kind, card=None):
        found = self.handles.get(handle)
        is_right = getattr(found, "kind", None) == kind if isinstance(kind, str) else isinstance(found, kind)
        if not is_right or found.card != (self.card if card is None else card):
            raise Refused(f"{handle:#x} is not a live {kind} of the current card")
        return found

    def _destroy(self, kind, handle):
        self._get(handle, kind)
        del self.handles[handle]

    def _work(self, stream, action, *ranges):
        """The memory must be there when the work is given, and still when it runs."""
        card = self.card
        blocks = [self.require(address, size, card) for address, size in ranges]

        def run():
            if any(self.blocks.get(block.start) is not block for block in blocks):
                self.violations.append("memory was freed before work on it ran")
            else:
                action()

        if stream is None:
            return run
        return self.put(self.stream(stream), run)

    # The driver's calls, by the runtime's names for them.

    def init(self, flags):
        if not self.cards:
            raise Refused(100)

    def version(self, out):
        store(out, self.version_number, c_int)

    def get_error_name(self, code, out=None):
        kind = self.kind
        names = {value: name for name, value in kind.constants.values() if "error" in name.lower()}
        name = (names | kind.fatal_errors | kind.setup_errors | kind.absent_errors).get(code, "ERROR")
        self._kept.append(text := ctypes.create_string_buffer(name.encode()))
        if out is None:
            return ctypes.addressof(text)
        return store(out, ctypes.addressof(text))

    def device_count(self, out):
        store(out, self.cards, c_int)

    def device(self, out, index):
        store(out, range(self.cards)[index], c_int)

    def device_name(self, out, size, device):
        name = f"Simulated card {device}\0".encode()
        ctypes.memmove(out, name, len(name))

    def device_attribute(self, out, attribute, device):
        values = {"integrated": 0, "major": self.capability[0], "minor": self.capability[1]}
        store(
            out, next(values[n] for n, (_, value) in self.kind.constants.items() if value == attribute), c_int
        )

    def device_memory(self, out, device):
        store(out, self.memory, c_size_t)

    def device_properties(self, out, device):
        self.kind.calls["device_properties"][1]._type_.from_address(out).gcnArchName = self.processor

    def retain_primary(self, out, device):
        store(out, 0x5500_0000_0000 + device)

    def get_current(self, out):
        if self.kind is CudaDriver:
            store(out, None if self.card is None else 0x5500_0000_0000 + self.card)
        else:
            store(out, self.card, c_int)

    def set_current(self, context):
        self.card = context & 0xFF if context or self.kind is not CudaDriver else None

    def allocate(self, out, size):
        store(out, self.new_block(self.card, size))

    def free(self, address):
        if address not in self.blocks or self.blocks[address].card != self.card:
            raise Refused(f"{address:#x} is no allocation of this card")
        self.drop_block(address)

    def allocate_pinned(self, out, size, flags):
        store(out, self.new_block(None, size))

    def free_pinned(self, address):
        self.drop_block(address)

    def pinned_address(self, out, address, flags):
        store(out, address)

    def pointer_attribute(self, out, attribute, address):
        if (block := self.block_at(address)) is None:
            raise Refused(INVALID_VALUE)
        store(out, block.card or 0, c_int)

    def upload(self, target, source, size, stream):
        if self.block_at(source):
            self._work(stream, partial(ctypes.memmove, target, source, size), (target, size), (source, size))
        elif self.stream(stream).capture is not None:
            raise Refused("a graph would keep the address of pageable memory")
        else:
            data = ctypes.string_at(source, size)
            self._work(stream, partial(ctypes.memmove, target, data, size), (target, size))

    def copy(self, target, source, size, stream):
        self._work(stream, partial(ctypes.memmove, target, source, size), (target, size), (source, size))

    download = copy

    def set_words(self, target, value, count, stream):
        if target % 4 or value:
            raise Refused("only aligned words of zero are simulated")
        self._work(stream, partial(ctypes.memset, target, 0, 4 * count), (target, 4 * count))

    def load_module(self, out, code):
        store(out, self._new(Handle(self.card, "module", self.programs[ctypes.string_at(code)])))

    def unload_module(self, module):
        self._destroy("module", module)

    def get_function(self, out, module, name):
        self._get(module, "module")
        store(out, module + 1)

    def launch(self, function, *arguments):
        *shape, shared, stream, pointers, extra = arguments
        self.put(self.stream(stream), self._kernel(function, shape[:3], shape[3:], extra))

    def _kernel(self, function, grid, block, extra):
        module, tags = self._get(function - 1, "module"), (c_void_p * 5).from_address(extra)
        values = [self.kind.constants[name][1] for name in ("extra_buffer", "extra_size", "extra_end")]
        if [tag or 0 for tag in tags[::2]] != values or min(*grid, *block) < 1 or max(grid[1:]) > 65535:
            raise Refused("the launch is malformed")
        parameters = ctypes.string_at(tags[1], c_size_t.from_address(tags[3]).value)
        if len(parameters) > 4096:
            raise Refused("the parameters are too large")

        def run():
            if function - 1 not in self.handles:
                self.violations.append("a module was unloaded before its kernel ran")
            module.value.run(parameters, tuple(grid), tuple(block))

        return self._work(
            None, run, *[(address, 0) for address in module.value.addresses(parameters) if address]
        )

    def create_stream(self, out, flags):
        store(out, self.new_stream(self.card))

    def destroy_stream(self, stream):
        self._get(stream, Stream).run()
        del self.handles[stream]

    def query_stream(self, stream):
        stream = self.stream(stream)
        if stream.capture is not None:
            raise Refused("the stream is being captured")
        self._finish(stream, stream.given)

    def _finish(self, stream, place):
        if self.is_paused and stream.done < place:
            raise Refused(NOT_READY)
        stream.run(place)

    def wait_event(self, stream, event, flags):
        stream, event = self.stream(stream), self._get(event, Event)
        if event.is_captured != (stream.capture is not None):
            raise Refused("a graph and work outside it cannot wait for each other")
        if not event.is_captured:
            self.put(stream, partial(event.stream.run, event.place))

    def create_event(self, out, flags):
        store(out, self._new(Event(self.card)))

    def destroy_event(self, event):
        self._destroy(Event, event)

    def record_event(self, event, stream):
        event, stream = self._get(event, Event), self.stream(stream)
        event.is_captured = stream.capture is not None
        if not event.is_captured:
            self.put(stream, lambda: setattr(event, "time", time.perf_counter()))
            event.stream, event.place = stream, stream.given

    def query_event(self, event):
        event = self._get(event, Event)
        if event.is_captured:
            raise Refused("the event was captured")
        self._finish(event.stream, event.place)

    def elapsed_time(self, out, first, last):
        first, last = self._get(first, Event), self._get(last, Event)
        if any(event.stream.done < event.place for event in (first, last)):
            raise Refused(NOT_READY)
        store(out, 1e3 * (last.time - first.time), c_float)

    def query_capture(self, stream, out):
        store(out, self.stream(stream).capture is not None, c_int)

    def exchange_capture_mode(self, mode):
        earlier, self._thread.mode = getattr(self._thread, "mode", 0), c_int.from_address(mode).value
        store(mode, earlier, c_int)

    def begin_capture(self, stream, mode):
        stream = self._get(stream, Stream)
        stream.capture, stream.is_strict = [], mode != RELAXED

    def end_capture(self, stream, out):
        stream = self._get(stream, Stream)
        store(out, self._new(Handle(self.card, "graph", stream.capture)))
        stream.capture, stream.is_strict = None, False

    def capture_info(self, stream, status, identity, graph, nodes, count):
        self._latest = c_void_p(len(self._get(stream, Stream).capture))
        store(nodes, ctypes.addressof(self._latest))
        store(count, 1, c_size_t)

    def instantiate_graph(self, out, graph, flags):
        nodes = [action for [action] in self._get(graph, "graph").value]
        store(out, self._new(Handle(self.card, "executable", nodes)))

    def set_kernel_node(self, executable, node, address):
        given = self.kind.calls["set_kernel_node"][3]._type_.from_address(address)
        grid, block = (
            list(getattr(given, name, None) or [getattr(given, name + axis) for axis in "XYZ"])
            for name in ("gridDim", "blockDim")
        )
        self._get(executable, "executable").value[node - 1] = self._kernel(given.func, grid, block, given.extra)

    def launch_graph(self, executable, stream):
        if self.stream(stream).capture is not None:
            raise Refused("a graph cannot be launched into a capture")
        for action in self._get(executable, "executable").value:
            self.put(self.stream(stream), action)

    def destroy_graph(self, graph):
        self._destroy("graph", graph)

    def destroy_executable(self, executable):
        self._destroy("executable", executable)
