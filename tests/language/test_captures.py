"""Captured values are constants, and a stale one is never used."""

import math
from types import SimpleNamespace

import numpy as np
import pytest
from tests.language.as_python import agrees

import gust
from gust import Vec2, f32, i32, u32

GAIN = 2


def test_tables_take_any_index(device):
    weights, grid = np.float32([0.5, -1, 4]), [[1, 2], [3, 4], [5, 6]]
    primes, corners, flags = (0x9E3779B9, 7, 11), (Vec2(0, 1), Vec2(2, 3)), [True, False, True]

    @gust.gpu
    def look_up(i: i32) -> tuple[f32, i32, u32, f32, bool]:
        return weights[i], grid[i][i % 2] + len(grid), primes[i], corners[i % 2].y, flags[i]

    agrees(look_up, range(3))


def test_rebinding_a_global_retranslates(device, monkeypatch):
    @gust.gpu
    def inner(x: f32) -> f32:
        return x * GAIN

    @gust.gpu
    def outer(x: f32) -> f32:
        return inner(x) + 1

    agrees(outer, [3.0])
    monkeypatch.setitem(globals(), "GAIN", 0.5)
    agrees(outer, [3.0])


def test_every_change_to_a_captured_value_is_seen(device):
    @gust.struct
    class Scale:
        factor: f32
        OFFSET = 1

        def of(self, x: f32) -> f32:
            return x * self.factor + self.OFFSET

    @gust.gpu
    def first(x: f32) -> f32:
        return x + 1

    @gust.gpu
    def second(x: f32) -> f32:
        return x + 2

    @gust.gpu
    def halved(self: Scale, x: f32) -> f32:
        return x / 2

    number, helper, nested, array = 1, first, [[1.0], [2.0]], np.float32([1, 2])
    entries, scale, vector = {"k": 1}, Scale(2.0), Vec2(1, 2)
    settings = SimpleNamespace(level=1, shape=math.floor)

    @gust.gpu
    def total(i: i32) -> f32:
        simple = number + entries["k"] + settings.level + settings.shape(i / 2)
        return simple + helper(i) + nested[i][0] + array[i] + scale.of(i) + vector.y

    def rebind_number():
        nonlocal number
        number = 5

    def rebind_helper():
        nonlocal helper
        helper = second

    agrees(total, [0, 1])
    for change in (
        rebind_number,
        rebind_helper,
        lambda: nested[1].insert(0, nested[1].pop() + 5),
        lambda: array.fill(9),
        lambda: entries.update(k=4),
        lambda: setattr(settings, "level", 3),
        lambda: setattr(settings, "shape", math.ceil),
        lambda: setattr(scale, "factor", 7.0),
        lambda: setattr(Scale, "OFFSET", 6),
        lambda: setattr(Scale, "of", halved),
        lambda: setattr(vector, "y", 8.0),
    ):
        change()
        agrees(total, [0, 1])


def test_a_closure_variable_may_be_deleted_and_bound_again(device):
    step = 1

    @gust.gpu
    def advance(x: i32) -> i32:
        return x + step  # noqa: F821

    agrees(advance, [1])
    del step
    with pytest.raises(gust.CompileError, match="`step` is not defined"):
        advance.map([1])
    step = 7
    agrees(advance, [1])


def test_zero_and_negative_zero_are_different_constants(device):
    zero = 0.0

    @gust.gpu
    def bits(x: u32) -> u32:
        return x | gust.bitcast(zero, u32)

    assert bits.map([0])[0] == 0
    zero = -0.0
    assert bits.map([0])[0] == 2**31
