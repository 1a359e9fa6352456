"""The least device that runs the compiler's code through `host`, as `gust_llvm.compiled` says to launch it."""

from dataclasses import replace

import numpy as np

from gust._devices.device import Device
from gust._reports import decode
from gust.devices import HostBackend
from gust_llvm.compiled import ALIGNMENT, Options, amd_target, nvidia_target
from gust_macros.convention import FAULT_WORDS

from . import host

TARGETS = {
    "sm_70": nvidia_target(7, 0),
    "sm_80": nvidia_target(9, 0),
    **{name: amd_target(name) for name in ("gfx90a", "gfx942", "gfx1100")},
}


class Card(HostBackend):
    """It raises a bad index as the CPU does, once the whole kernel has run. It keeps its `kernels`."""

    kind = "cpu"
    capabilities = frozenset(["f16", "f64", "i64", "subgroups"])

    def __init__(self, target, options):
        self.name, self._target, self._options = f"a simulated {target.processor}", target, options
        self.properties = replace(
            HostBackend.properties,
            lanes=target.lanes,
            subgroup_sizes=(target.lanes,),
            has_thread_per_invocation=True,
        )
        self.kernels = []
        self.limits = {"max_buffer_bytes": 1 << 40}

    def allocate(self, size):
        return np.empty(size, np.uint8)

    def write(self, storage, offset, data):
        storage[offset : offset + len(data)] = data

    def read(self, storage, offset, out):
        out[:] = storage[offset : offset + len(out)]

    def clear(self, storage, offset, size):
        storage[offset : offset + size] = 0

    def copy(self, source, source_offset, target, target_offset, size):
        self.write(target, target_offset, source[source_offset : source_offset + size])

    def compile(self, kernel):
        forms = {}
        self.kernels.append(kernel)

        def launch(extent, storages, sizes, block):
            # Any use of an empty buffer's address ends the process.
            addresses = [each.ctypes.data if size else 0 for each, size in zip(storages, sizes, strict=True)]
            aligned = not any(address % ALIGNMENT for address in addresses)
            if aligned not in forms:
                compiled = host.compile_kernel(kernel, self._target, self._options._replace(aligned=aligned))
                forms[aligned] = compiled, host.load(compiled.code)
            compiled, run = forms[aligned]
            sizes = compiled.has_faults * FAULT_WORDS, compiled.report_words
            records = [np.zeros(words, np.uint32) for words in sizes]
            addresses += [record.ctypes.data if record.size else 0 for record in records]
            run(compiled.grid(extent), compiled.block, compiled.addresses.pack(*addresses) + block)
            for record in reversed(records):
                if record.size:
                    decode(compiled.sites, record)

        return launch

    def synchronize(self):
        pass

    def close(self):
        pass


def open_card(name="sm_80", **options):
    return Device(Card(TARGETS[name], Options(**options)))
