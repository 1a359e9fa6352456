"""A raw kernel as the argument rules, calls and graphs see any other."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from gust._calls.program import Program, ValueSlot
from gust._data.refusal import RefusalError
from gust._data.values import Flatten
from gust._devices.device import Device
from gust._raw.interface import Interface
from gust._slang.sources import Sources
from gust.devices import Launch, Storage
from gust_macros import tree
from gust_macros.interface import ValueParameter, interface_of
from gust_macros.types import Array, BufferType, Struct, Type, leaves


class RawProgram(Program):
    """Its tree has parameters and no body. Every buffer is independent, and is taken to be read."""

    def __init__(self, title: str, sources: Sources, interface: Interface) -> None:
        kernel = _declaration(title, sources, interface)
        super().__init__(
            title,
            interface_of(kernel),
            sources.is_current,
            lambda rank: kernel,
            requires=interface.requires | {"slang"},
        )
        self.reflected = interface
        for index, slot in enumerate(self.slots):
            if isinstance(slot, ValueSlot) and isinstance(slot.type, Array | Struct):
                self.slots[index] = slot._replace(flatten=_by_field_names(slot.type, slot.flatten))

    def launch_on(self, device: Device, rank: int) -> Launch:
        launches = self._launches.setdefault(device, {})
        if not launches:
            run = device._backend.compile_module(self.title, self.reflected.module)
            relay = self._relayer()

            def launch(
                extent: tuple[int, int, int],
                storages: tuple[Storage, ...],
                sizes: tuple[int, ...],
                block: bytes,
            ) -> None:
                run(extent, storages, sizes, relay(block))

            launches[0] = launch
        return launches[0]

    def _relayer(self) -> Callable[[bytes], bytes]:
        """Gathers the bytes of Slang's block from one that `gust_macros.convention` lays out."""
        origins = np.zeros(self.reflected.module.block.size, np.intp)
        for parameter, declared in zip(self.interface.parameters, self.reflected.parameters, strict=True):
            if isinstance(parameter, ValueParameter):
                at = parameter.offset
                for scalar, offset in zip(leaves(parameter.type), declared.offsets, strict=False):
                    origins[offset : offset + scalar.size] = range(at, at + scalar.size)
                    at += 4 * scalar.words
        return lambda data: np.frombuffer(data, np.uint8)[origins].tobytes()


def _declaration(name: str, sources: Sources, interface: Interface) -> tree.Kernel:
    parameters = tuple(
        tree.Buffer(each.name, each.type.element, 1, each.type.writable, independent=True)
        if isinstance(each.type, BufferType)
        else tree.Variable(each.name, each.type)
        for each in interface.parameters
    )
    buffers = frozenset(each for each in parameters if isinstance(each, tree.Buffer))
    effects = tree.Effects(reads=buffers, writes=frozenset(each for each in buffers if each.writable))
    entry = tree.Function(name, tree.Location(sources.file.path, 1), (), frozenset(), (), None, (), effects)
    return tree.Kernel(name, parameters, (entry,), (), (), interface.module.workgroup_size, rank=3)


def _by_field_names(of: Type, flatten: Flatten) -> Flatten:
    return lambda value: flatten(_plain(value, of))


def _plain(value: Any, of: Type) -> Any:
    """A Slang struct has no one class, so a dict or any dataclass with its fields stands for it."""
    if isinstance(of, Array) and isinstance(value, list | tuple):
        return [_plain(item, of.element) for item in value]
    if not isinstance(of, Struct):
        return value
    names = [field.name for field in of.fields]
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, Mapping):
        if value.keys() != set(names):
            raise RefusalError(f"must give {of} the fields {names}, and not {list(value)}")
        value = tuple(value[name] for name in names)
    if type(value) is tuple and len(value) == len(names):
        return tuple(_plain(item, field.type) for item, field in zip(value, of.fields, strict=True))
    return value
