"""Checked kernels that between them hold every kind of node, and all the code that they become."""

from functools import cache

from fixtures.kernels import KERNELS
from tests.difftest.generator import generate

import gust
from gust import RWStructuredBuffer, StructuredBuffer, SV_DispatchThreadID, f32, i32, i64
from gust._twin.program import TwinProgram
from gust_cli.forms import plainest
from gust_cpu.emit.program import emit as emit_llvm
from gust_cpu.target import choose
from gust_macros.slang.emitter import emit
from gust_macros.slang.module import Options


@gust.kernel(independent=True)
def quads(id: SV_DispatchThreadID, a: StructuredBuffer[f32], out: RWStructuredBuffer[f32]) -> None:
    for x in a:
        if x < 0:
            continue
        out[0] = x
    gust.store4(out, id.x, gust.load4(a, id.x) * a[0])


@gust.kernel(workgroup_size=64, requires="subgroups")
def together(id: SV_DispatchThreadID, out: RWStructuredBuffer[i64], n: i64) -> None:
    tile = gust.workgroup_array(i32, 64)
    tile[gust.local_id().x] = gust.subgroup_add(gust.subgroup_lane())
    gust.atomic_add(out, 0, n * gust.workgroup_uniform_load(tile, 3))


@cache
def corpus():
    made = {f"seed {seed}": gust.from_source(generate(seed).source()).main for seed in range(6)}
    kernels = made | {kernel.__name__: kernel for kernel in (*KERNELS, quads, together)}
    return {name: plainest(kernel) for name, kernel in kernels.items()}


def _twin(kernel):
    return [code.co_code for code in TwinProgram(kernel, 32)._codes.values()]


EMITTERS = {
    "slang": lambda kernel: emit(kernel, Options()).source,
    "slang for a browser": lambda kernel: emit(kernel, Options(int64=False, browser=True)).source,
    "slang with checks": lambda kernel: emit(kernel, Options(debug=True)).source,
    "llvm": lambda kernel: emit_llvm(kernel, choose(None)).text,
    "twin": _twin,
}
