"""A change to a copy gets a warning where Python would show it in the original. Idiomatic code gets none."""

import textwrap
import warnings

import numpy as np
import pytest

import gust

SOURCE = """\
import gust, gust.random
from gust import *
@gust.struct
class Body:
    at: Vec2
    speed: Vec2
    def move(self) -> None:
        self.at += self.speed
    def draw(self) -> f32:
        self.at.x += 1
        return self.at.x
    @property
    def place(self) -> Vec2:
        return self.at
@gust.gpu
def pick(bodies: RWStructuredBuffer[Body], i: i32) -> Body:
    return bodies[i]
@gust.gpu
def moved(body: Body) -> Body:
    body.move()
    return body
@gust.kernel(independent=("bodies", "fixed"))
def k(id: SV_DispatchThreadID, bodies: RWStructuredBuffer[Body], fixed: StructuredBuffer[Body],
      out: RWStructuredBuffer[f32], start: Body):
    i = id.x
"""
# A comment names the warning that its line gets.
BODIES = [
    "b = bodies[i]\nb.at.x += 1  # W0301",
    "b = bodies[i]\nb.move()  # W0301",
    "b = bodies[i]\nout[i] = b.draw()  # W0301",
    "b = bodies[i]\nb.speed.x = 1  # W0301\nout[i] = b.at.x",
    "b = bodies[i]\nfor _ in range(3):\n    b.at += b.speed  # W0301",
    "b = bodies[i]\nif i:\n    b.at.x = 1  # W0301\n    return\nbodies[i] = b",
    "b = bodies[i]\nb.at.x = 1  # W0301\nb = fixed[i]\nbodies[i] = b",
    "b = bodies[i] if i else bodies[0]\nb.at[i] = 1  # W0301",
    "b, c = bodies[i], bodies[0]\nc.at.x = 1  # W0301",
    "for b in bodies:\n    b.at.x = 1  # W0301",
    "for n, b in enumerate(bodies):\n    b.at.x = n  # W0301",
    "b = pick(bodies, i)\nb.at.x = 1  # W0301",
    "at = bodies[i].place\nat.x = 1  # W0301",
    "pick(bodies, i).move()  # W0301",
    "b = fixed[i]\nb.at.x = 1  # W0302\nout[i] = b.at.x - fixed[i].at.x",
    "b = bodies[i]\nbodies[i].at.x = 1  # W0302\nout[i] = b.at.x",
    "b = bodies[i]\nb.at.x += 1\nb.move()\nbodies[i] = b\nout[i] = bodies[i].at.x",
    "b = bodies[i]\nb.at.x += 1\nbodies[i].at = b.at\nout[i] = bodies[i].at.x",
    "b = bodies[i]\nbodies[i] = moved(b)",
    "b = bodies[i]\nbodies[i].at = b.speed\nout[i] = b.speed.x",
    "b = bodies[i]\nbodies[i] = bodies[0]\nbodies[i].at.x = 1\nbodies[0] = b",
    "b = fixed[i]\nfor other in fixed:\n    b.speed += other.at\nbodies[i] = b",
    "b = fixed[i]\nb.at.x = 1\nout[i] = b.at.x + fixed[i].speed.x",
    "b = start\nout[i] = b.draw()",
    "at = bodies[i].at.copy()\nat.x = 1\nout[i] = at.x + bodies[i].at.x",
    "at = bodies[i].at\nat = at * 2\nat.x = 1\nout[i] = at.x",
    "old = bodies[i].at\nbodies[i].at += Vec2(1)\nout[i] = old.x",
    "v = Vec2(0)\nfor _ in range(2):\n    out[i] += v.x\n    w = v\n    w.x += 1\n    v = w",
    "rng = gust.random.Generator(1, i)\nout[i] = rng.uniform()",
    "for b in fixed:\n    b.at.x += 1\n    out[i] += b.at.x",
]


@pytest.mark.parametrize("body", BODIES)
def test_only_the_marked_lines_get_a_warning(body):
    text = SOURCE + textwrap.indent(body, "    ")
    module = gust.from_source(text)
    start = module.Body(gust.Vec2(0), gust.Vec2(1))
    with gust.use(gust.open_device("twin")), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        bodies, fixed = (gust.GpuVec.zeros(1, module.Body) for _ in range(2))
        module.k.dispatch(1, bodies, fixed, np.zeros(1, np.float32), start)

    marked = [(number, line[-5:]) for number, line in enumerate(text.splitlines(), 1) if "# W" in line]
    assert [(each.lineno, each.message.code[-5:]) for each in caught] == marked
