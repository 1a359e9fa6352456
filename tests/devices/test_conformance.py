"""Every device passes the conformance suite, and the suite finds planted faults."""

from dataclasses import replace

import numpy as np
import pytest

import gust
from gust._twin import Twin
from gust.devices import Pending, conformance


@pytest.mark.parametrize("name", conformance.CHECKS)
def test_the_device_conforms(device, name):
    conformance.check(device, name)


def never_done(self):
    pending = Pending()
    pending.done = lambda: False
    return pending


def read_when_awaited(self, storage, offset, out):
    pending = Pending()
    pending.wait = lambda: self.read(storage, offset, out)
    return pending


def launching(change):
    """A `compile` whose launches are wrapped in `change(launch, extent, storages, sizes, block)`."""

    def compile(self, kernel):
        launch = Twin.compile(self, kernel)
        return lambda *arguments: change(launch, *arguments)

    return compile


def swallow_failures(launch, *arguments):
    try:
        launch(*arguments)
    except gust.KernelError:
        return


class Faulty:
    """A sequence that keeps its first binding, or its first blocks, or only its latest binding."""

    def __init__(self, sequence, fault):
        self.sequence, self.fault, self.replays, self.blocks = sequence, fault, [], []

    def bind(self, storages):
        self.replays.append(own := self.sequence.bind(storages))

        def replay(blocks):
            self.blocks.append(blocks)
            chosen = {"first binding": self.replays[0], "latest binding": self.replays[-1]}.get(self.fault, own)
            chosen(self.blocks[0] if self.fault == "first blocks" else blocks)

        return replay


def recording(fault):
    return lambda self, commands: Faulty(Twin.record(self, commands), fault)


# The check that must fail, and the method that is replaced.
FAULTS = [
    ("transfers", "write", lambda self, storage, offset, data: Twin.write(self, storage, 0, data)),
    ("large_transfers", "write", lambda self, to, offset, data: Twin.write(self, to, offset, data[: 1 << 20])),
    ("clears", "clear", lambda self, storage, offset, size: Twin.clear(self, storage, offset, size + 4)),
    ("copies", "copy", lambda self, source, _, *rest: Twin.copy(self, source, 0, *rest)),
    ("views", "view", lambda self, storage, offset, size: storage[:size]),
    ("launches_on_views", "view", lambda self, storage, offset, size: storage[offset:][:size].copy()),
    ("launches", "compile", launching(lambda launch, *arguments: None)),
    ("prints", "compile", launching(lambda launch, *arguments: (launch(*arguments), launch(*arguments)))),
    ("prints", "blocks", lambda self, launch: False),
    ("failures", "compile", launching(swallow_failures)),
    ("failed_replays", "compile", launching(swallow_failures)),
    ("indirect_launches", "compile_indirect", lambda self, kernel: lambda *arguments: None),
    ("order", "copy", lambda self, *arguments: None),
    ("later_reads", "read_later", read_when_awaited),
    ("fences", "fence", never_done),
    ("timings", "timed", lambda self, launch: lambda: (0, 1)),
    ("streams", "use_stream", lambda self, stream: None),
    ("borrowing", "borrow", lambda self, array: array.copy().view(np.uint8)),
    (
        "exports",
        "export_memory",
        lambda self, storage: storage.base.ctypes.data if storage.base is not None else storage.ctypes.data,
    ),
    (
        "imports",
        "import_memory",
        lambda self, address, size, owner: Twin.import_memory(self, address, size, None),
    ),
    ("imports", "release", lambda self, storage: self.__dict__.setdefault("leaked", []).append(storage)),
    ("replays", "record", recording("first blocks")),
    ("replays_without_waits", "record", recording("first blocks")),
    ("rebinding", "record", recording("first binding")),
    ("rebinding", "record", recording("latest binding")),
]


@pytest.mark.parametrize(("name", "method", "fault"), FAULTS, ids=[f"{n}-{m}" for n, m, _ in FAULTS])
def test_a_planted_fault_is_caught(name, method, fault):
    backend = type("Planted", (Twin,), {method: fault})(frozenset(), 32)
    with gust.Device(backend) as device, pytest.raises(gust.DeviceError, match=f"{name}: ViolationError"):
        conformance.check(device, name)


def test_false_properties_are_caught_and_every_failure_is_listed():
    backend = Twin(frozenset({"subgroups"}), 32)
    backend.properties = replace(backend.properties, subgroup_sizes=(8,), lanes=3)
    with gust.Device(backend) as device, pytest.raises(gust.DeviceError) as caught:
        conformance.check(device, "description", "copies", "subgroups")
    assert [line.split(":")[0].strip() for line in str(caught.value).splitlines()[1:]] == [
        "description",
        "subgroups",
    ]


def test_an_unknown_check_or_a_kind_in_place_of_a_device_is_refused():
    with pytest.raises(gust.ArgumentError, match="open_device"):
        conformance.check("cpu")
    with gust.open_device("twin") as device, pytest.raises(gust.ArgumentError, match="'speed' is not a check"):
        conformance.check(device, "speed")
