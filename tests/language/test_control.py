"""Branches, loops and the order of evaluation."""

import numpy as np
from tests.language.as_python import INT_MAX, INT_MIN, UINT_MAX, agrees

import gust
from gust import RWStructuredBuffer, StructuredBuffer, SV_DispatchThreadID, Vec2, f32, i32, u32


@gust.struct
class Log:
    digits: i32

    def note(self, digit: i32) -> i32:
        self.digits = self.digits * 10 + digit
        return digit

    def plus(self, other: i32) -> i32:
        return self.digits + other


def test_operands_and_arguments_are_evaluated_left_to_right(device):
    @gust.gpu
    def pair(a: i32, b: i32) -> i32:
        return a * 10 + b

    @gust.gpu
    def order(x: i32) -> tuple[i32, i32, i32, i32]:
        log = Log(x)
        total = log.digits + log.note(1) + log.digits
        named = pair(b=log.note(2), a=log.note(3))
        return total, named, x + (x := 5) + x, log.digits

    agrees(order, [0, 4])


def test_an_assignment_evaluates_its_value_and_then_its_targets_in_order(device):
    @gust.gpu
    def assign(x: i32) -> tuple[i32, i32, i32, i32, i32]:
        log, t, i = Log(x), [0, 0, 0, 0], 0
        t[log.note(1)] = log.note(2)
        t[log.note(1)] += log.note(3)
        log.digits += log.note(4)
        i, t[i] = 2, 7
        t[0], t[1] = t[1], t[0]
        i = t[i] = 3
        return t[0], t[1], t[2], t[3], log.digits

    agrees(assign, [0, 4])


def test_skipped_operands_have_no_effect(device):
    @gust.gpu
    def skip(x: i32) -> tuple[i32, i32, bool, i32]:
        log = Log(0)
        a = x > 0 and log.note(1) or log.note(2)
        b = log.note(3) if x > 3 else log.note(4)
        c = x < log.note(5) < log.note(x) + 3 < log.note(6)
        return a, b, c, log.digits

    agrees(skip, range(7))


def test_an_object_that_a_later_operand_changes_is_seen_changed(device):
    @gust.gpu
    def stretch(v: Vec2) -> f32:
        v.x *= 2
        return 1.0

    @gust.gpu
    def seen(x: i32) -> tuple[i32, f32]:
        log, v = Log(x), Vec2(x, 1)
        return log.plus(log.note(2)), (v + stretch(v)).x

    agrees(seen, [1, 4])


def test_range_takes_any_step(device):
    @gust.gpu
    def walk(start: i32, stop: i32, step: i32) -> tuple[i32, i32, i32]:
        count, last, first = 0, -1, -1
        for last in range(start, stop, step):
            count += 1
        for first in reversed(range(start, stop, step)):
            pass
        return count, last, first

    agrees(walk, [-4, 0, 5], [-4, 1, 5], [-3, -1, 1, 2])
    agrees(walk, [INT_MIN, 0, INT_MAX], [INT_MIN, INT_MAX], [INT_MIN, -(2**30), 2**30, INT_MAX])


def test_a_range_may_end_at_the_largest_integer(device):
    @gust.gpu
    def tail(a: i32, b: u32) -> tuple[i32, u32]:
        for a in range(a, INT_MAX):
            pass
        for b in range(b, UINT_MAX, 2):
            pass
        return a, b

    agrees(tail, [INT_MAX - 3, INT_MAX], [UINT_MAX - 4, UINT_MAX])


def test_an_unsigned_range_counts_down(device):
    @gust.gpu
    def countdown(n: u32) -> u32:
        digits = u32(0)
        for k in range(n, 0, -1):
            digits = digits * 10 + k
        return digits

    agrees(countdown, [0, 3])


def test_changing_a_loops_variable_or_bound_does_not_change_the_loop(device):
    @gust.gpu
    def meddle(n: i32) -> i32:
        total = 0
        for i in range(n):
            n += 1
            i *= 3
            total += i
        return total + n

    agrees(meddle, [0, 1, 5])


def test_break_continue_and_else(device):
    @gust.gpu
    def search(n: i32) -> i32:
        total = 0
        for i in range(2, n):
            if i % 3 == 0:
                continue
            j = 1
            while (j := j + 1) < i:
                if i % j == 0:
                    break
            else:
                total += i
                continue
            if i > 9:
                break
        else:
            total += 1000
        while True:
            total += 7
            if total % 5 == 0:
                return total

    agrees(search, range(14))


def test_loops_run_over_tuples_arrays_and_vectors(device):
    @gust.gpu
    def iterate(x: i32) -> f32:
        total, t = 0.0, [x, 2, 3]
        for dx, dy in ((0, 1), (x, -1)):
            total = total * 2 + dx - dy
        for k, item in enumerate(t, start=1):
            t[k % 3] += item
            total += item
        for a, b in zip(reversed(t), Vec2(x, 0.5)):
            total += a * b
        return total

    agrees(iterate, [-2, 3])


def test_loops_run_over_buffers(device):
    @gust.kernel(independent=("a", "b"))
    def inner(
        id: SV_DispatchThreadID,
        a: StructuredBuffer[i32],
        b: StructuredBuffer[i32],
        out: RWStructuredBuffer[i32],
    ):
        for k, (x, y) in enumerate(zip(a, b)):
            out[id.x] += k * x * y

    out = np.zeros(1, np.int32)
    inner.dispatch(1, [1, 2, 3, 4], [5, 6, 7], out)
    assert out[0] == 1 * 2 * 6 + 2 * 3 * 7


def test_a_long_loop_runs_every_round(device):
    @gust.gpu
    def churn(n: i32) -> i32:
        x = 1
        for i in range(n):
            x = (x * 5 + i) & 0xFFFF
        return x

    # A software adapter ends every loop at 65,535 rounds: see docs/semantics.md.
    agrees(churn, [60_000 if "llvmpipe" in device.name else 200_000])


def test_a_long_elif_chain_takes_the_first_true_arm(device):
    arms = "".join(f"    elif (y := x - {k}) <= 0:\n        r = {k * k} + y\n" for k in range(1, 150))
    head = "import gust\n@gust.gpu\ndef pick(x: int) -> int:\n    if x < 0:\n        r = -1\n"
    agrees(gust.from_source(f"{head}{arms}    else:\n        r = -2\n    return r").pick, range(-1, 152))


def test_membership_and_reductions_of_short_sequences(device):
    @gust.gpu
    def short(x: i32) -> tuple[bool, bool, i32, i32, bool, bool]:
        t = (x, 2, -x)
        return x in (1, 3), x not in {0, 1}, sum(t), max(t) - min(x, 1, 2), all(t), t == (3, 2, -3)

    agrees(short, range(4))
