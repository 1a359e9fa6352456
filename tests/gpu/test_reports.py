"""What a kernel reports reads as it would in Python."""

import enum
import struct

import numpy as np
import pytest

from gust import _reports
from gust._errors import KernelError
from gust_macros import convention
from gust_macros import types as t
from gust_macros.tree import Hole, Location, Site

pytestmark = pytest.mark.unit

HERE = Location(__file__, 1)
TENTH = float(np.float32(0.1))
Colour = enum.IntEnum("Colour", ["RED", "GREEN"])
COLOUR = t.Scalar("i32", "int", 32, Colour)
POINT = t.Struct("Point", (t.Field("x", t.F32), t.Field("colour", COLOUR)))


@pytest.mark.parametrize(
    ("hole", "leaves", "text"),
    [
        (Hole(t.F32), [TENTH], "0.1"),
        (Hole(t.F32), [1e8], "100000000.0"),
        (Hole(t.F32), [float("nan")], "nan"),
        (Hole(t.F32, ">6"), [TENTH], "   0.1"),
        (Hole(t.F32, ".10f"), [TENTH], "0.1000000015"),
        (Hole(t.U32, "#x"), [255], "0xff"),
        (Hole(t.BOOL), [1], "True"),
        (Hole(COLOUR), [2], "2"),
        (Hole(COLOUR, as_repr=True), [2], "<Colour.GREEN: 2>"),
        (Hole(COLOUR, as_repr=True), [9], "9"),
        (Hole(t.Vector(t.F32, 2)), [TENTH, 2.0], "Vec2(0.1, 2.0)"),
        (Hole(t.Array(t.I32, 2)), [1, -2], "[1, -2]"),
        (Hole(t.tuple_of(t.F32)), [TENTH], "(0.1,)"),
        (Hole(POINT), [TENTH, 1], "Point(x=0.1, colour=<Colour.RED: 1>)"),
        (Hole(t.tuple_of(t.option_of(t.I32), t.option_of(t.I32))), [0, 5, 1, 6], "(None, 6)"),
        (Hole(t.result_of(t.F32, t.I32)), [1, TENTH, 0], "Ok(0.1)"),
        (Hole(t.result_of(t.F32, t.I32)), [0, 0.0, 3], "Err(3)"),
    ],
)
def test_a_value_shows_as_in_python(hole, leaves, text):
    assert _reports.render(Site(HERE, ("<", hole, ">")), leaves) == f"<{text}>"


SITES = [Site(HERE, (Hole(t.I32), " ")), Site(HERE, ("too big: ", Hole(t.F32)))]


def report(prints, asked=None, failure=None):
    words = np.zeros(convention.REPORT_PRINTS + 40, np.uint32)
    records = [word for invocation, value in prints for word in (1, *invocation, value)]
    struct.pack_into(f"{len(records)}i", words, 4 * convention.REPORT_PRINTS, *records)
    words[convention.REPORT_CURSOR] = asked or len(records)
    if failure:
        words[convention.REPORT_FAILED] = 1
        struct.pack_into("4if", words, 4 * convention.REPORT_FAILURE, 2, *failure)
    return words


def test_prints_come_in_the_order_of_invocations(capsys):
    _reports.decode(SITES, report([((0, 1, 0), 4), ((2, 0, 0), 9), ((0, 0, 0), -1), ((2, 0, 0), 3)]))
    assert capsys.readouterr() == ("-1 9 3 4 ", "")


@pytest.mark.parametrize("fitted", [1, 8])
def test_prints_that_did_not_fit_are_mentioned(capsys, fitted):
    _reports.decode(SITES, report([((0, 0, 0), 7)] * fitted, asked=1000))
    printed = capsys.readouterr()
    assert printed.out == "7 " * fitted
    assert f"only {fitted} prints" in printed.err


def test_a_failure_follows_the_prints_and_shows_its_line(capsys):
    with pytest.raises(KernelError, match=r"(?s)too big: 0\.1.*\(3, 2, 1\).*What a kernel reports") as caught:
        _reports.decode(SITES, report([((0, 0, 0), 7)], failure=(3, 2, 1, 0.1)))
    assert (caught.value.filename, caught.value.lineno) == (__file__, 1)
    assert capsys.readouterr().out == "7 "


def test_a_half_takes_one_word_and_a_wide_scalar_two(capsys):
    site = Site(HERE, (Hole(t.F16), " ", Hole(t.F64), " ", Hole(t.I64), " ", Hole(t.U32)))
    words = report([], asked=10)
    struct.pack_into("<4ie2xdqI", words, 4 * convention.REPORT_PRINTS, 1, 0, 0, 0, 0.1, 1 / 3, -(2**40), 7)
    _reports.decode([site], words)
    assert capsys.readouterr() == (f"0.1 {1 / 3} {-(2**40)} 7", "")
