"""The algorithms' tiles are sized for registers. In local memory they take twice as long."""

import numpy as np
from tests.cuda import simulation

import gust
import gust_algo
from gust_llvm.compiler import to_assembly


def test_scans_and_sorts_keep_their_tiles_in_registers(simulate, monkeypatch):
    simulate("cuda")
    assembly = {}

    def compile_kernel(kernel, target, options):
        assembly[kernel] = to_assembly(kernel, target, options)
        return simulation.compile_kernel(kernel, target, options)

    monkeypatch.setattr("gust_llvm.compiler.compile_kernel", compile_kernel)
    keys = np.random.default_rng(0).integers(-1000, 1000, 20_000, np.int32)
    with gust.open_device("cuda") as device, gust.use(device):
        assert np.array_equal(gust_algo.sort(keys), np.sort(keys))
        assert np.array_equal(gust_algo.inclusive_scan(keys), np.cumsum(keys))
    assert {"move_keys", "scan_in_one_pass"} <= {kernel.name for kernel in assembly}
    assert [kernel.name for kernel, text in assembly.items() if ".local" in text] == []
