"""Kernels: their extents, scalars, bindings and reports."""

import io
import os
import warnings
from contextlib import redirect_stdout

import numpy as np

from gust import (
    GustWarning,
    KernelError,
    RWBuffer3D,
    RWStructuredBuffer,
    StructuredBuffer,
    SV_DispatchThreadID,
    i32,
    kernel,
    subgroup_size,
)
from gust.devices.conformance._rig import WORD, Rig, bump, raising, require
from gust_macros.layout import round_up

# No workgroup or register is a divisor of it.
_ODD = 301


@kernel
def _positions(id: SV_DispatchThreadID, out: RWBuffer3D[i32]) -> None:
    out[id.z, id.y, id.x] = 10_000 * id.z + 100 * id.y + id.x


@kernel(independent="x")
def _lengths(id: SV_DispatchThreadID, x: StructuredBuffer[i32], out: RWStructuredBuffer[i32]) -> None:
    out[id.x] = len(x)


@kernel(requires="subgroups", workgroup_size=64)
def _subgroup_sizes(id: SV_DispatchThreadID, out: RWStructuredBuffer[i32]) -> None:
    out[id.x] = subgroup_size()


@kernel
def _show(id: SV_DispatchThreadID, x: StructuredBuffer[i32]) -> None:
    print(id.x, x[id.x])


@kernel(independent="x")
def _poke(id: SV_DispatchThreadID, x: RWStructuredBuffer[i32], at: i32) -> None:
    x[at] = 9


def launches(rig: Rig) -> None:
    words = np.arange(_ODD + 70)
    x, out, wanted = rig.holding(words), rig.holding(-words), -words
    padded = round_up(WORD * _ODD, rig.properties.binding_padding) // WORD
    for times, plus in (3, 1), (-2, 5):
        rig.affine(_ODD, times, plus)(x, out)
        wanted[:_ODD] = times * words[:_ODD] + plus
        wanted[_ODD:padded] = rig.read(out, padded)[_ODD:]
        rig.expect(out, wanted, "a launch over a part of a storage")
    rig.expect(x, words, "a launch that reads it")


def grids(rig: Rig) -> None:
    z, y, x = np.indices((3, 5, 19))
    out = rig.holding(np.full(x.size, -1))
    rig.compiled(_positions, (19, 5, 3), rig.buffer(x.shape))(out)
    rig.expect(out, 10_000 * z + 100 * y + x, "a launch over three axes")


def empty_buffers(rig: Rig) -> None:
    out = rig.holding([-1] * 4)
    rig.compiled(_lengths, 4, rig.buffer(0), rig.buffer(4))(rig.holding([1]), out)
    rig.expect(out, [0] * 4, "a launch with an empty buffer")


def launches_on_views(rig: Rig) -> None:
    step, backend = rig.view_step, rig.backend
    far = step * -(-64 // step)
    words = np.arange(step + far + 32)
    whole, out = rig.holding(words), rig.holding([0] * 12)
    first = backend.view(whole, WORD * step, WORD * 12)
    second = backend.view(whole, WORD * (step + far), WORD * 12)
    rig.bump(12, 100)(first)
    rig.bump(12, 200)(second)
    words[step:][:12] += 100
    words[step + far :][:12] += 200
    rig.expect(whole, words, "launches that write views")
    rig.affine(12, 1, 0)(second, out)
    rig.expect(out, words[step + far :][:12], "a launch that reads a view")
    if rig.properties.mixes_views:
        rig.affine(12, 2, 0)(first, second)
        words[step + far :][:12] = 2 * words[step:][:12]
        rig.expect(whole, words, "a launch from one view to another")


def indirect_launches(rig: Rig) -> None:
    launch = rig.compiled(bump, _ODD, rig.buffer(_ODD), 1, count=rig.buffer(1))
    data, wanted = rig.holding([0] * (_ODD + 8)), np.zeros(_ODD + 8)
    for count in 70, 0, -3, _ODD + 5:
        launch(data, rig.holding([count]))
        wanted[: min(max(count, 0), _ODD)] += 1
        rig.expect(data, wanted, f"an indirect launch with a count of {count}")


def subgroups(rig: Rig) -> None:
    if "subgroups" in rig.backend.capabilities:
        out = rig.holding([0] * 64)
        rig.compiled(_subgroup_sizes, 64, rig.buffer(64))(out)
        size = int(rig.read(out, 1)[0])
        require(size in rig.properties.subgroup_sizes, f"its subgroup_sizes hold {size}, which a kernel found")


def prints(rig: Rig) -> None:
    launch, x = rig.compiled(_show, 3, rig.buffer(3)), rig.holding([5, 6, 7])
    with redirect_stdout(io.StringIO()) as printed:
        launch(x)
        launch(x)
    text = printed.getvalue()
    require(text == "0 5\n1 6\n2 7\n" * 2, f"each launch prints its own lines, in order; they printed {text!r}")
    require(rig.backend.blocks(launch.launch), "`blocks` is true of a launch that prints")


def failures(rig: Rig) -> None:
    x = rig.holding([1, 2, 42, 3])
    with raising(KernelError, "42 is too large", "a failed assertion"):
        rig.under(4, 10)(x)
    rig.under(4, 50)(x)  # The failure must not linger.


def bad_indices(rig: Rig) -> None:
    x, beside = rig.holding([0] * 4), rig.holding([0] * 4)
    for at in 4, -1, 1 << 20, 3:
        launch = rig.compiled(_poke, 1, rig.buffer(4), at)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            try:
                launch(x)
                rig.backend.synchronize()
                told = [str(each.message) for each in caught if each.category is GustWarning]
            except KernelError as error:
                told = [str(error)]
        rig.expect(beside, [0] * 4, f"a store to index {at} of another storage")
        if at == 3:
            require(not told, f"an index in range is not reported after bad ones; it said {told}")
        elif os.environ.get("GUST_CHECKS") != "0":
            is_named = len(told) == 1 and f"index {at} is out of range" in told[0]
            require(is_named, f"a launch raises for index {at} of 4, or the next wait warns; it said {told}")


CHECKS = (
    launches,
    grids,
    empty_buffers,
    launches_on_views,
    indirect_launches,
    subgroups,
    prints,
    failures,
    bad_indices,
)
