"""A kernel's interface is plain data: it survives JSON, and a call needs nothing else until it compiles."""

import enum
import json

import numpy as np
import pytest

import gust
from gust import (
    Buffer2D,
    Mat2,
    RWStructuredBuffer,
    SV_DispatchThreadID,
    Texture2D,
    Uniform,
    Vec3,
    Vec4,
    f32,
    i64,
)
from gust._calls.arguments import make_plan
from gust._calls.program import Program
from gust._data.argument import classified
from gust_macros.interface import KernelInterface


class Mode(enum.IntEnum):
    OFF = 0
    ON = 3


@gust.struct
class Body:
    at: Vec3
    mode: Mode


@gust.kernel(workgroup_size=32)
def everything(
    id: SV_DispatchThreadID,
    big: i64,
    grid: Buffer2D[Body],
    turn: Mat2,
    maybe: tuple[f32, bool] | None,
    gain: Uniform[f32],
    image: Texture2D[Vec4],
    out: RWStructuredBuffer[f32],
) -> None:
    out[id.x] = grid[0, 0].at.x * gain


def program_of(kernel):
    (program,) = kernel._programs(frozenset(), {}, frozenset()).values()
    return program


def shipped(interface):
    return KernelInterface.from_json(json.loads(json.dumps(interface.to_json())))


def test_it_says_what_a_call_needs():
    interface = program_of(everything).interface
    big, grid, turn, _, _, image, out = interface.parameters
    assert interface.block_format == "<iii" + "q" + "ii" + "ffff" + "IfI" + "ii"
    assert (big.offset, turn.offset, interface.workgroup_size) == (12, 28, (32, 1, 1))
    assert [(each.reads, each.writes) for each in (grid, image, out)] == [(1, 0), (0, 0), (0, 1)]


def test_it_comes_back_from_json_equal():
    interface = program_of(everything).interface
    assert shipped(interface) == interface
    assert shipped(interface).parameters[1].type.element.fields[1].type.enum is Mode


def test_another_schema_is_refused():
    with pytest.raises(ValueError, match="schema 99"):
        KernelInterface.from_json(program_of(everything).interface.to_json() | {"schema": 99})


def test_a_shipped_interface_checks_and_launches_a_call_with_classes_that_it_cannot_look_up(device):
    @gust.struct
    class Line:
        slope: f32
        start: f32

    @gust.kernel
    def draw(id: SV_DispatchThreadID, line: Line, out: RWStructuredBuffer[f32]) -> None:
        out[id.x] = line.start + line.slope * f32(id.x)

    original, out, trees = program_of(draw), np.zeros(3, np.float32), []
    program = Program("draw", shipped(original.interface), lambda: True, lambda rank: trees[0])
    with pytest.raises(gust.ArgumentError, match="holds 3 elements, but the extent is 4"):
        make_plan(program, (4,), classified([Line(2.0, 1.0), out]))
    trees.append(original._for_rank(1))
    make_plan(program, (3,), classified([Line(2.0, 1.0), out])).run()
    assert out.tolist() == [1, 3, 5]
