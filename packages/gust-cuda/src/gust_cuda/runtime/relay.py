"""Hand-written Slang, which a shader adapter runs. Its buffers pass through the host at each launch."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from gust import MissingCapabilityError
from gust.devices import Backend, Launch, shaders
from gust_cuda.runtime.driver import Triple
from gust_cuda.runtime.transfers import Transfers
from gust_macros.layout import round_up
from gust_macros.slang.module import SlangModule
from gust_macros.tree import Function, Kernel
from gust_macros.tree.rewrite import Rewriter


class _PythonBodies(Rewriter):
    def __init__(self) -> None:
        super().__init__()
        self._plain: dict[Function, Function] = {}

    def function(self, function: Function) -> Function:
        if function.foreign:
            function = self._plain.setdefault(function, replace(function, foreign=None))
        return super().function(function)


def with_python_bodies(kernel: Kernel) -> Kernel:
    return _PythonBodies().kernel(kernel)


class Relay:
    def __init__(self, card: str, backend: str, transfers: Transfers) -> None:
        self._card, self._backend_name, self._transfers = card, backend, transfers
        self._has_warned = False

    def compile(self, kernel: Kernel) -> Launch | None:
        """None if the Python bodies of its Slang functions are to run instead, as they do on the CPU."""
        if "slang" not in kernel.requires and not (self._opened and self._opened.is_hardware):
            return None
        backend, place = self._require(kernel.name), kernel.entry.location
        if missing := sorted(kernel.requires - backend.capabilities - {"slang"}):
            raise MissingCapabilityError(
                f"`{kernel.name}` calls Slang, so {backend.name} runs it, and that lacks {missing[0]!r}"
            )
        launch = backend.compile(kernel)
        self._warn(kernel.name, backend, place.filename, place.lineno)
        return self._relayed(backend, launch, [each in kernel.entry.effects.writes for each in kernel.buffers])

    def compile_module(self, name: str, module: SlangModule) -> Launch:
        backend = self._require(name)
        launch = backend.compile_module(name, module)
        self._warn(name, backend, shaders.written_in(module) or name, 1)
        return self._relayed(backend, launch, [binding.writable for binding in module.bindings])

    def close(self) -> None:
        if backend := vars(self).pop("_opened", None):
            backend.close()

    @cached_property
    def _opened(self) -> Backend | None:
        return shaders.shader_backend(self._card)

    def _require(self, name: str) -> Backend:
        if self._opened is None:
            raise MissingCapabilityError(
                f"`{name}` needs 'slang', which a {self._backend_name} device leaves to a wgpu adapter, and "
                "none can be used; install gust-compute-wgpu, slangpy and, on Linux, the Vulkan loader "
                "(libvulkan1)"
            )
        return self._opened

    def _warn(self, name: str, backend: Backend, filename: str, lineno: int) -> None:
        if not self._has_warned:
            self._has_warned = True
            shaders.warn_of_relay(name, backend, filename, lineno)

    def _relayed(self, backend: Backend, run: Launch, written: Sequence[bool]) -> Launch:
        def launch(extent: Triple, storages: tuple[int, ...], sizes: tuple[int, ...], block: bytes) -> None:
            contents = [np.zeros(max(16, round_up(size, 16)), np.uint8) for size in sizes]
            copies = []
            try:
                for address, size, data in zip(storages, sizes, contents, strict=True):
                    if size:
                        self._transfers.download(address, data[:size])
                    copies.append(backend.allocate(len(data)))
                    backend.write(copies[-1], 0, data)
                run(extent, tuple(copies), sizes, block)
                for index, (address, size) in enumerate(zip(storages, sizes, strict=True)):
                    if size and written[index]:
                        backend.read(copies[index], 0, contents[index])
                        self._transfers.upload(address, contents[index][:size])
            finally:
                for copy in copies:
                    backend.release(copy)

        return launch
