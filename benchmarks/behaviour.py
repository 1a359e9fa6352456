"""Prints what GUST, Numba, Taichi and Warp each do with the same small kernels, on the CPU and by default."""

import importlib.util
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.harness import peer

# Each is a module whose `run(a, b, out)` runs `body` for the invocation `i` of one.
_FORMS = {
    "gust": """
import gust
from gust import RWStructuredBuffer, StructuredBuffer, SV_DispatchThreadID, f32, i32
@gust.kernel(independent=True)
def kernel(id: SV_DispatchThreadID, a: StructuredBuffer[i32], b: StructuredBuffer[f32],
           out: RWStructuredBuffer[i32]) -> None:
    i = id.x
    {body}
def run(*arrays):
    with gust.open_device("cpu") as device, gust.use(device):
        kernel.dispatch(1, *arrays)
""",
    "numba": """
import numba
@numba.njit(parallel=True)
def run(a, b, out):
    for i in numba.prange(1):
        {body}
""",
    "taichi": """
import taichi as ti
ti.init(ti.cpu, offline_cache=False)
@ti.kernel
def run(a: ti.types.ndarray(ti.i32), b: ti.types.ndarray(ti.f32), out: ti.types.ndarray(ti.i32)):
    for i in range(1):
        {body}
""",
    "warp": """
import warp as wp
wp.config.log_level = wp.LOG_ERROR
@wp.kernel
def kernel(a: wp.array(dtype=int), b: wp.array(dtype=float), out: wp.array(dtype=int)):
    i = wp.tid()
    {body}
def run(*arrays):
    wp.launch(kernel, 1, arrays, device="cpu")
""",
}
_CASES = {
    "-7 // 2": "out[i] = a[i] // 2",
    "-7 % 3": "out[i] = a[i] % 3",
    "int(-7 / 2 * 2)": "out[i] = int(a[i] / 2 * 2)",
    "2.75 stored in an int array": "out[i] = b[i]",
    "A read past the end": "out[i] = a[i + 2]",
    "An index that turns out to be -1": "out[i] = a[a[i] + 6]",
    "A global rebound from 1 to 2": "out[i] = GLOBAL",
    "float64 data for f32": "out[i] = int(b[i])",
}


def outcome(name: str, case: str, folder: Path) -> str:
    path = folder / f"{name}_{list(_CASES).index(case)}.py"
    path.write_text("GLOBAL = 1\n" + _FORMS[name].format(body=_CASES[case]), encoding="utf-8")
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = importlib.util.module_from_spec(spec)
    # `a` lies within a longer array, so a stray read meets 111 or 999 and harms nothing.
    a, out = np.int32([111, -7, 5, 999])[1:3], np.zeros(1, np.int32)
    b = np.array([2.75], np.float64 if "float64" in case else np.float32)
    try:
        spec.loader.exec_module(module)
        module.run(a, b, out)
        module.GLOBAL = 2
        module.run(a, b, out)
    except Exception as error:
        return type(error).__name__
    return str(out[0])


def main() -> None:
    names = [name for name in _FORMS if peer(name)]
    with tempfile.TemporaryDirectory() as folder:
        rows = [[case, *(outcome(name, case, Path(folder)) for name in names)] for case in _CASES]
    for case, *cells in [["", *names], *rows]:
        print(f"{case:36}", *(f"{cell:24}" for cell in cells))


if __name__ == "__main__":
    main()
