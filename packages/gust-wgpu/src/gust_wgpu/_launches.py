"""Makes the launch function of a module. The plain one is the hot path of the whole device."""

import struct
import weakref
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from gust import KernelError
from gust.devices import Launch
from gust.devices.support import ExtentHint, decode_report
from gust_macros.convention import REPORT_CURSOR, REPORT_FAILED, REPORT_PRINTS, REPORT_WORDS
from gust_macros.slang.module import PIXEL_ROW, SlangModule
from gust_macros.tree import Location
from gust_wgpu import _loop_limit, _pipelines
from gust_wgpu._bindings import BindGroups, GroupLayout, Storage
from gust_wgpu._faults import Page
from gust_wgpu._queue import Queue
from gust_wgpu._transfers import Transfers

Extent: TypeAlias = tuple[int, int, int]

_MAX_PIPELINES = 256
# From this many workgroups, a kernel with no loop still outlasts the submission that starts it.
_HEAVY_GROUPS = 2048
# And so does one on this much data.
_HEAVY_BYTES = 1 << 25
_REPORT_BYTES, _GRID_BYTES = 4 * REPORT_WORDS, 12


class Launches:
    def __init__(self, queue: Queue, transfers: Transfers, limits: Mapping[str, int]) -> None:
        connection = queue.connection
        self._queue, self._transfers, self._limits = queue, transfers, limits
        self._faults = transfers.faults
        self.groups = BindGroups(connection, limits["max_buffer_bytes"])
        self.pipeline = lru_cache(_MAX_PIPELINES)(
            partial(_pipelines.build, connection, limits["max_immediate_bytes"], queue.uniforms)
        )
        self.reporting: weakref.WeakSet[Launch] = weakref.WeakSet()
        self._report = Storage(connection.buffer(_REPORT_BYTES, "storage"), _REPORT_BYTES)
        self._grid = Storage(connection.buffer(_GRID_BYTES, "grid"), _GRID_BYTES)
        self._flag = Storage(connection.buffer(_loop_limit.FLAG_BYTES, "storage"), _loop_limit.FLAG_BYTES)

    def load(
        self,
        name: str,
        module: SlangModule,
        *,
        loops: bool = False,
        spirv: bool = False,
        signed_count: bool | None = None,
        places: Sequence[Location] = (),
        hint: ExtentHint | None = None,
        checks: bool = True,
    ) -> Launch:
        """`loops` says that even a small extent may take long.

        Unless `signed_count` is None, the last buffer holds the number of invocations that do anything.
        `places` are the lines to name if the adapter cuts a loop short. Without `checks`, nobody reads the
        module's fault record.
        """
        _pipelines.check_limits(name, module, self._limits)
        pipeline = self.pipeline(name, module, spirv)
        page = None
        if module.fault_sites:
            with self._queue.lock:
                record = self._faults.record_for(module.fault_sites, hint)
            *given, last = pipeline.layout.bindings
            fixed = last.slot, record.page.buffer, record.offset, record.size
            pipeline = replace(pipeline, layout=GroupLayout(pipeline.layout.handle, given, (fixed,)))
            page = record.page if checks else None
        launch = self._plain(module, pipeline, loops, page)
        if signed_count is not None:
            launch = self._indirect(module, pipeline, launch, signed_count, page)
        if module.sites:
            launch = self._with_report(module, launch, hint)
        if pipeline.is_probed:
            launch = self._with_probe(launch, partial(_loop_limit.failure, name, module, places))
        return launch

    def _plain(self, module: SlangModule, built: _pipelines.Pipeline, loops: bool, page: Page | None) -> Launch:
        pipeline, layout, block_group, block_size = (
            built.handle,
            built.layout,
            built.block_group,
            module.block.size,
        )
        lock, groups, is_pixel = self._queue.lock, self.groups, module.stage == "fragment"
        record: Callable[..., None] = self._queue.draw if is_pixel else self._queue.dispatch
        launched = self._faults.launched

        @lru_cache(64)
        def plan(extent: Extent) -> tuple[tuple[int, ...], bool]:
            if is_pixel:
                return (min(extent[0], PIXEL_ROW), -(-extent[0] // PIXEL_ROW)), True
            x, y, z = grid = module.grid(extent)
            return grid, loops or x * y * z >= _HEAVY_GROUPS

        def launch(extent: Extent, storages: tuple[Storage, ...], sizes: tuple[int, ...], block: bytes) -> None:
            grid, heavy = plan(extent)
            with lock:
                if page is not None:
                    launched.add(page)
                record(
                    pipeline,
                    groups[layout, storages, sizes],
                    block.ljust(block_size, b"\0"),
                    block_group,
                    grid,
                    heavy or sum(sizes) >= _HEAVY_BYTES,
                )

        return launch

    def _indirect(
        self, module: SlangModule, built: _pipelines.Pipeline, plain: Launch, signed: bool, page: Page | None
    ) -> Launch:
        group_size, count_at = module.group_extent[0], -2 if module.sites else -1

        def launch(extent: Extent, storages: tuple[Storage, ...], sizes: tuple[int, ...], block: bytes) -> None:
            # A few workgroups that return at once cost less than the kernel that would leave them out.
            if extent[0] < _HEAVY_GROUPS * group_size:
                plain(extent, storages, sizes, block)
                return
            from gust_wgpu._indirect import sizing_module

            sizing, queue = self.pipeline("size_grid", sizing_module(), False), self._queue
            scalars = struct.pack("<7i4x", 1, 1, 1, extent[0], group_size, signed, 3)
            with queue.lock:
                if page is not None:
                    self._faults.launched.add(page)
                inputs = self.groups[sizing.layout, (storages[count_at], self._grid), (4, _GRID_BYTES)]
                group = self.groups[built.layout, storages, sizes]
                queue.dispatch(sizing.handle, inputs, scalars, sizing.block_group, (1, 1, 1), False)
                block = block.ljust(module.block.size, b"\0")
                queue.dispatch(built.handle, group, block, built.block_group, self._grid.buffer, True)

        return launch

    def _with_report(self, module: SlangModule, plain: Launch, hint: ExtentHint | None) -> Launch:
        def launch(extent: Extent, storages: tuple[Storage, ...], sizes: tuple[int, ...], block: bytes) -> None:
            with self._queue.lock:
                self._queue.clear(self._report.buffer, 0, _REPORT_BYTES)
                plain(extent, (*storages, self._report), (*sizes, _REPORT_BYTES), block)
                words = self._report_words(REPORT_PRINTS)
                if asked := int(words[REPORT_CURSOR]):
                    words = self._report_words(min(REPORT_PRINTS + asked, REPORT_WORDS))
            if asked or words[REPORT_FAILED]:
                decode_report(module.sites, words, hint, block)
            self._faults.report()

        self.reporting.add(launch)
        return launch

    def _with_probe(self, inner: Launch, failure: Callable[[], KernelError]) -> Launch:
        """It waits for the kernel, so that the error reaches the very call whose results are wrong."""
        flag, size = self._flag, self._flag.size

        def check() -> None:
            self._transfers.download(flag.buffer, 0, cut_short := np.empty(size, np.uint8))
            if cut_short.any():
                raise failure()

        def launch(extent: Extent, storages: tuple[Storage, ...], sizes: tuple[int, ...], block: bytes) -> None:
            with self._queue.lock:
                self._queue.clear(flag.buffer, 0, size)
                try:
                    inner(extent, (flag, *storages), (size, *sizes), block)
                except KernelError:
                    check()  # An assertion may have failed only because a loop was cut short.
                    raise
                check()

        self.reporting.add(launch)
        return launch

    def _report_words(self, count: int) -> NDArray[np.uint32]:
        words = np.empty(count, np.uint32)
        self._transfers.download(self._report.buffer, 0, words.view(np.uint8))
        return words
