"""Optionals, `Result`, enums and `match`."""

from enum import IntEnum

import pytest
from tests.language.as_python import agrees

import gust
from gust import Err, Ok, Result, f32, i32


class Fault(IntEnum):
    NEGATIVE = -1
    ODD = 4


@gust.struct
class Point:
    x: i32
    y: i32


@gust.gpu
def half(x: i32) -> i32 | None:
    if x % 2 == 0:
        return x // 2


@gust.gpu
def checked(x: i32) -> Result[f32, Fault]:
    if x < 0:
        return Err(Fault.NEGATIVE)
    return Err(Fault.ODD) if x % 2 else Ok(x / 4)


def test_a_test_narrows_an_optional(device):
    @gust.gpu
    def narrow(x: i32) -> tuple[i32, i32, bool, i32]:
        best: i32 | None = None
        for k in range(x):
            if (h := half(k)) is not None and (best is None or h > best):
                best = h
        own = half(x)
        if best is None:
            return -1, -1, own == 0, -1
        best += 1
        return best, own or 50, own == 1, own if own is not None else -2

    agrees(narrow, range(7))


def test_an_optional_that_holds_zero_is_false(device):
    @gust.gpu
    def halvings(x: i32) -> i32:
        count, rest = 0, half(x)
        while rest:
            count, rest = count + 1, half(rest)
        return count

    agrees(halvings, [0, 1, 2, 24])


def test_a_result_is_tested_matched_or_given_a_default(device):
    @gust.gpu
    def use(x: i32) -> tuple[f32, f32, f32]:
        result = checked(x)
        match result:
            case Ok(value) if value > 1:
                matched = -value
            case Ok(value):
                matched = value
            case Err(Fault.ODD):
                matched = 100.0
            case Err(error):
                matched = error * 7.0
        return matched, result.value if result.is_ok() else result.error, result.unwrap_or(9.0)

    agrees(use, range(-1, 8))


def test_unwrapping_an_error_fails(device):
    @gust.gpu
    def unwrap(x: i32) -> f32:
        return checked(x).unwrap()

    agrees(unwrap, [0, 2])
    with pytest.raises(gust.KernelError, match="unwrap.*ODD"):
        unwrap.map([2, 3])


def test_a_match_on_every_member_needs_no_default(device):
    @gust.gpu
    def code(fault: Fault) -> tuple[i32, bool]:
        match fault:
            case Fault.NEGATIVE:
                return fault.value, fault is Fault.ODD
            case Fault.ODD:
                return fault + 1, fault is Fault.ODD

    agrees(code, list(Fault))


def test_match_takes_literals_tuples_structs_and_none(device):
    @gust.gpu
    def classify(x: i32, y: i32) -> i32:
        total = 0
        match x, y > 0:
            case (0 | 1) as small, True:
                total = small + 1
            case -1, _:
                total = 3
        match Point(x, y):
            case Point(0, y=other):
                total += 10 * other
            case Point(a, b) if a == b:
                total += 50
        match half(y):
            case None:
                return total
            case value:
                return total + 100 * value

    agrees(classify, range(-1, 3), range(3))
