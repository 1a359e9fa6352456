"""Translates a kernel from a short text."""

import textwrap

import gust

# One line, so that a case's first line is line 2.
PRELUDE = (
    "import dataclasses, functools, math, gust, numpy as np; "
    "from gust import SV_DispatchThreadID as Id, Vec2, Vec3, f32, i32, u32; "
    "In, Out = gust.StructuredBuffer[f32], gust.RWStructuredBuffer[f32]\n"
)


def load(text):
    """The kernel `k` of a text."""
    return gust.from_source(PRELUDE + text).k


def kernel_with(body, before=""):
    heading = "@gust.kernel(workgroup_size=4)\ndef k(id: Id, a: In, out: Out, n: i32 = 3):"
    return load(f"{before}\n{heading}\n{textwrap.indent(body, '    ')}")
