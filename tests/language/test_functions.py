"""Generics, factories and names, all under postponed annotations."""

from __future__ import annotations

from typing import TypeVar

import numpy as np
from tests.language.as_python import agrees

import gust
from gust import RWStructuredBuffer, StructuredBuffer, SV_DispatchThreadID, Vec2, f32, i32, u32

T = TypeVar("T")


@gust.gpu
def total(items: StructuredBuffer[T], start: T) -> T:
    for item in items:
        start += item
    return start


def test_a_generic_kernel_takes_the_type_of_its_buffers(device):
    @gust.kernel(independent=("items",))
    def sums(id: SV_DispatchThreadID, items: StructuredBuffer[T], out: RWStructuredBuffer[T]):
        out[id.x] = total(items, out[id.x])

    for items in np.float32([0.5, 2]), np.uint32([2**32 - 1, 3]):
        out = np.ones(1, items.dtype)
        sums.dispatch(1, items, out)
        assert out[0] == np.append(items, out.dtype.type(1)).sum(dtype=items.dtype)


def test_a_generic_helper_serves_several_types_with_keywords_and_defaults(device):
    @gust.gpu
    def pick(a: T, b: T, *, first: bool = True) -> T:
        return a if first else b

    @gust.gpu
    def use(x: i32) -> tuple[i32, f32, f32]:
        return pick(x, 2), pick(b=x, a=0.5, first=x > 0), pick(Vec2(x, 1), Vec2(2, 3), first=False).y

    agrees(use, [0, 3])


def test_a_factory_supplies_types_sizes_helpers_and_switches(device):
    def make(element, count, transform, clip):
        @gust.struct
        class Window:
            items: gust.Array[element, count]

        @gust.gpu
        def windowed(x: element) -> element:
            window = Window(gust.local_array(element, count))
            for k in range(count):
                window.items[k] = transform(x + element(k))
            if clip is not None:
                return min(sum(window.items), clip)
            return sum(window.items)

        return windowed

    @gust.gpu
    def square(x: u32) -> u32:
        return x * x

    agrees(make(f32, 3, abs, None), [-1.5, 2.0])
    agrees(make(u32, 2, square, 20), [1, 5])


def test_any_identifier_is_a_name(device):
    @gust.struct
    class float3:
        int: i32
        x_: i32
        x: i32
        größe: i32

    @gust.gpu
    def main(uint: i32, this: i32) -> i32:
        gust_block, gust_main, _, __, 変数, 定数, α = uint, this, 3, 4, 5, 6, 7
        struct = float3(gust_block, gust_main, _ + uint, __)
        k, k_, k_2, k_next, k_stop, _t0, __LINE__ = 1, 2, 3, 4, 5, 6, 7
        for k in range(this):
            k_ += k + k_2 * k_next - k_stop
        return struct.int + struct.x_ * struct.x + struct.größe * 変数 - 定数 * α + k_ + _t0 * __LINE__

    agrees(main, [1, 2], [0, 3])
