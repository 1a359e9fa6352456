"""Makes the launch function of a kernel. The plain one is the hot path of the whole device."""

import os
import weakref
from collections.abc import Sequence
from ctypes import byref, c_uint, c_void_p
from functools import lru_cache, reduce
from operator import or_
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gust import OutOfMemoryError
from gust.devices import Launch
from gust.devices.support import ExtentHint, decode_report
from gust_cuda.runtime.context import Context
from gust_cuda.runtime.driver import Triple
from gust_cuda.runtime.memory import Memory, Storage
from gust_cuda.runtime.modules import Module, Modules, Parameters
from gust_cuda.runtime.transfers import Transfers
from gust_llvm.compiled import ALIGNMENT, Options
from gust_macros.convention import REPORT_CURSOR, REPORT_FAILED, REPORT_PRINTS, REPORT_WORDS
from gust_macros.tree import Kernel

_MISALIGNED = ALIGNMENT - 1
_KNOWN_EXTENTS = 256


class Forms:
    """A kernel's module for aligned buffers, and its module for any others, which is made at need."""

    def __init__(self, modules: Modules, kernel: Kernel) -> None:
        self._modules, self._kernel = modules, kernel
        checks, debug = os.environ.get("GUST_CHECKS") != "0", os.environ.get("GUST_DEBUG") == "1"
        self._options = Options(aligned=True, checks=checks, debug=debug)
        self.aligned = modules.load(kernel, self._options)
        self._unaligned: Module | None = None

    def for_addresses(self, addresses: Sequence[int]) -> Module:
        if not reduce(or_, addresses, 0) & _MISALIGNED:
            return self.aligned
        if self._unaligned is None:
            self._unaligned = self._modules.load(self._kernel, self._options._replace(aligned=False))
        return self._unaligned


class Launches:
    def __init__(self, context: Context, memory: Memory, modules: Modules, transfers: Transfers) -> None:
        self._context, self._driver = context, context.driver
        self._memory, self._modules, self._transfers = memory, modules, transfers
        # The launches that are one call of the driver, and so can be nodes of a graph.
        self.plain: weakref.WeakKeyDictionary[Launch, Forms] = weakref.WeakKeyDictionary()
        self.waiting: weakref.WeakSet[Launch] = weakref.WeakSet()
        self._report: Storage | None = None
        self.count = 0

    def compile(self, kernel: Kernel) -> Launch:
        forms = Forms(self._modules, kernel)
        if forms.aligned.compiled.report_words:
            self.waiting.add(launch := self._reporting(kernel.name, forms, ExtentHint(kernel)))
        else:
            self.plain[launch := self._fast(forms)] = forms
        return launch

    def start(
        self,
        module: Module,
        extent: Triple,
        addresses: Sequence[int],
        block: bytes,
        stream: c_void_p,
        report: int,
    ) -> None:
        """The caller is in the context, and holds the lock."""
        compiled = module.compiled
        module.packer.pack_into(module.parameters.buffer, 0, *addresses, module.faults, report, block)
        grid = compiled.grid(extent)
        self._driver.launch(module.function, *grid, *compiled.block, 0, stream, None, module.parameters.extra)

    def _enqueue(
        self, module: Module, extent: Triple, addresses: Sequence[int], block: bytes, report: int = 0
    ) -> None:
        context = self._context
        arguments = module, extent, addresses, block, context.handle, report
        try:
            context.in_order(self.start, *arguments)
        except OutOfMemoryError:  # The first launch reserves the kernel's local arrays.
            self._memory.with_room(context.in_order, self.start, *arguments)
        self.count += 1

    def _general(self, forms: Forms) -> Launch:
        def launch(extent: Triple, storages: tuple[int, ...], sizes: tuple[int, ...], block: bytes) -> None:
            self._enqueue(forms.for_addresses(storages), extent, storages, block)

        return launch

    def _fast(self, forms: Forms) -> Launch:
        """For aligned buffers, on the last call's stream, in the current context. Else it is `_general`."""
        context, module, general = self._context, forms.aligned, self._general(forms)
        lock, thread, stream = context.lock, context.thread, context.handle
        compiled, faults, pack = module.compiled, module.faults, module.compiled.addresses.pack_into
        # They keep the latest launch's addresses, which the next one often has too.
        parameters = Parameters(module.packer.size, self._driver.values)
        scalars = memoryview(parameters.buffer).cast("B")[compiled.addresses.size :]
        call, is_current = self._driver.unchecked["launch"], context.is_current
        # The driver refuses a kernel of another context. With one card, that is the only way to be wrong.
        is_alone = self._driver.number(self._driver.device_count) == 1
        packed: tuple[int, ...] | None = None

        @lru_cache(_KNOWN_EXTENTS)
        def arguments_for(extent: Triple) -> tuple[Any, ...]:
            """ctypes has least to do for arguments that are already converted."""
            shape = map(c_uint.from_param, (*compiled.grid(extent), *compiled.block, 0))
            return c_void_p.from_param(module.function.value), *shape, stream, None, byref(parameters.extra)

        def launch(extent: Triple, storages: tuple[int, ...], sizes: tuple[int, ...], block: bytes) -> None:
            nonlocal packed
            with lock:
                if storages != packed:
                    packed = None
                    if not reduce(or_, storages, 0) & _MISALIGNED:
                        pack(parameters.buffer, 0, *storages, faults, 0)
                        packed = storages
                if packed is not None and thread.current() == context.stream and (is_alone or is_current()):
                    scalars[:] = block
                    if not call(*arguments_for(extent)):
                        self.count += 1
                        return
            general(extent, storages, sizes, block)  # A launch that failed is tried again, and raises there.

        return launch

    def _reporting(self, name: str, forms: Forms, hint: ExtentHint) -> Launch:
        context = self._context

        def launch(extent: Triple, storages: tuple[int, ...], sizes: tuple[int, ...], block: bytes) -> None:
            context.refuse_capture(f"`{name}` prints, asserts or was compiled under GUST_DEBUG=1, so it")
            module = forms.for_addresses(storages)
            size = module.compiled.report_words
            with context.lock:
                if self._report is None:
                    self._report = self._memory.allocate(4 * REPORT_WORDS)
                context.enqueue(self._driver.set_words, self._report, 0, size)
                self._enqueue(module, extent, storages, block, self._report)
                words = self._words(self._report, min(REPORT_PRINTS, size))
                if asked := int(words[REPORT_CURSOR]):
                    words = self._words(self._report, min(REPORT_PRINTS + asked, size))
            if asked or words[REPORT_FAILED]:
                decode_report(module.compiled.sites, words, hint, block)
            context.after_wait()

        return launch

    def _words(self, address: int, count: int) -> NDArray[np.uint32]:
        words = np.empty(count, np.uint32)
        self._transfers.download(address, words.view(np.uint8))
        return words
