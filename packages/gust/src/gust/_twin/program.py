"""A kernel compiled to Python, and its launches."""

import builtins
import struct
from itertools import islice
from math import prod
from types import CodeType, FunctionType
from typing import Any

import numpy as np

from gust._extent_hint import ExtentHint
from gust._reports import Invocation
from gust._twin.debugger import hide_runtime, visible_names
from gust._twin.faults import KernelFault, explain, is_library
from gust._twin.functions import compile_function
from gust._twin.memory import WIDEST, Region, views_of
from gust._twin.races import Detector
from gust._twin.schedule import Schedule
from gust._twin.unit import SCHEDULE, Unit, scratch_name
from gust._twin.values import build
from gust.devices import Bytes
from gust_macros import passes
from gust_macros.convention import block_of, has_shape
from gust_macros.passes.bfloats import bfloats_as_bits
from gust_macros.passes.flatten import flatten
from gust_macros.passes.quads import split_quads
from gust_macros.recursion import room_to_recurse
from gust_macros.tree import Buffer, Function, Kernel, Memory, Variable


def _id_name(kernel: Kernel) -> str:
    """What the user calls the id. A map or a `par_for` has no such parameter."""
    entry = kernel.entry
    taken = {held.name for held in (*kernel.parameters, *entry.locals)}
    code = entry.origin.__code__ if isinstance(entry.origin, FunctionType) else None
    return code.co_varnames[0] if code and code.co_argcount and code.co_varnames[0] not in taken else "<id>"


class TwinProgram:
    def __init__(self, kernel: Kernel, subgroup_size: int) -> None:
        kernel = passes.run(kernel, bfloats_as_bits, split_quads, flatten)
        self._subgroup_size = subgroup_size
        self._kernel, self._block, self._unit = kernel, block_of(kernel), Unit(kernel)
        self._codes: dict[Function, CodeType] = {}
        with room_to_recurse():
            # Callers come first, which leaves out the bodies that a `host` replaces, and all that they call.
            for function in reversed(kernel.functions):
                if function in self._unit.called:
                    leading = (_id_name(kernel),) if function is kernel.entry else ()
                    self._codes[function] = compile_function(self._unit, function, leading)
        self._objects = vars(builtins) | self._unit.objects
        for table in kernel.tables:
            leaves = iter(table.values)
            self._objects[self._unit.key(table)] = [build(table.element, leaves) for _ in range(table.count)]

    def launch(
        self, extent: Invocation, storages: tuple[Bytes, ...], sizes: tuple[int, ...], block: bytes
    ) -> None:
        kernel, unit = self._kernel, self._unit
        scalars = struct.unpack_from(self._block.format, block)
        regions = [
            Region(buffer, self._shape(buffer, extent, scalars), storage[:size])
            for buffer, storage, size in zip(kernel.buffers, storages, sizes, strict=True)
        ]
        regions += map(Region.for_workgroups, kernel.shared)
        schedule = Schedule(kernel, extent, len(unit.locations) + 1, self._subgroup_size)
        runtime: dict[str, Any] = self._objects | {SCHEDULE: schedule}
        for code, view in views_of(np.zeros(unit.scratch_cells * WIDEST, np.uint8)).items():
            runtime[scratch_name(code)] = view
        detectors = {region.memory: self._attach(region, schedule, runtime) for region in regions}
        self._link(runtime)
        arguments = [
            build(parameter.type, islice(scalars, self._block.starts[parameter], None))
            for parameter in kernel.parameters
            if isinstance(parameter, Variable)
        ]

        def new_group() -> None:
            for shared in kernel.shared:
                detectors[shared].forget()

        hide_runtime()
        try:
            schedule.run(runtime[unit.key(kernel.entry)], arguments, new_group)
        except (KernelFault, ZeroDivisionError) as cause:
            user_code = [code for function, code in self._codes.items() if not is_library(function.location)]
            remedy = ExtentHint(kernel).of_block(cause.site, block) if isinstance(cause, KernelFault) else ""
            raise explain(
                cause, schedule.invocation, user_code or [self._codes[kernel.entry]], remedy
            ) from None
        # The functions and their names form a cycle, which would keep the buffers alive.
        runtime.clear()

    def _shape(self, buffer: Buffer, extent: Invocation, scalars: tuple[Any, ...]) -> tuple[int, ...]:
        if has_shape(buffer):
            start = self._block.starts[buffer]
            return scalars[start : start + buffer.rank]
        return (prod(extent),) * buffer.rank

    def _attach(self, region: Region, schedule: Schedule, runtime: dict[str, Any]) -> Detector:
        """Gives generated code the names by which it reaches a region."""
        accesses = self._unit.accesses[region.memory]
        detector = Detector(region, accesses, schedule, self._unit.locations)
        members = {
            "": region if region.shape else region.element(0),
            "load": region.load,
            "store": region.store,
            **region.views,
            **{f"size {axis}": size for axis, size in enumerate(region.shape)},
            **{access.name: detector.watcher(access) for access in accesses},
        }
        runtime.update({self._unit.key(region.memory, member): value for member, value in members.items()})
        return detector

    def _link(self, runtime: dict[str, Any]) -> None:
        """The runtime stands in for the builtins, which leaves each function's globals to the user's names."""
        kernel, key = self._kernel, self._unit.key
        memories: tuple[Memory, ...] = (*kernel.buffers, *kernel.shared, *kernel.tables)
        values = {memory: runtime[key(memory)] for memory in memories}
        for function, code in self._codes.items():
            # An array that the kernel never uses is not among its memories.
            named = {name: values[memory] for name, memory in function.memories if memory in values}
            names = visible_names(function) | named | {"__builtins__": runtime}
            runtime[key(function)] = FunctionType(code, names)
