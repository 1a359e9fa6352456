"""Layouts, against "Alignment and Size" and "Structure Member Layout" in the WGSL specification."""

import pytest

import gust
from gust import Array, IVec3, UVec4, Vec2, Vec3, f32, i32, u32
from gust_macros.annotations import value_type
from gust_macros.layout import element_stride, layout_of


@gust.struct
class A:
    u: f32
    v: f32
    w: Vec2
    x: f32


@gust.struct
class B:
    a: Vec2
    b: Vec3
    c: f32
    d: f32
    e: A
    f: Vec3
    g: Array[A, 3]
    h: i32


@pytest.mark.parametrize(
    ("annotation", "alignment", "size"),
    [
        (f32, 4, 4),
        (u32, 4, 4),
        (Vec2, 8, 8),
        (IVec3, 16, 12),
        (UVec4, 16, 16),
        (Array[f32, 8], 4, 32),
        (Array[Vec3, 8], 16, 128),
        (A, 8, 24),
        (B, 16, 160),
    ],
)
def test_alignments_and_sizes_are_those_of_std430(annotation, alignment, size):
    layout = layout_of(value_type(annotation))
    assert (layout.alignment, layout.size) == (alignment, size)


def test_fields_lie_where_the_specifications_example_has_them():
    assert layout_of(value_type(A)).offsets == (0, 4, 8, 16)
    assert layout_of(value_type(B)).offsets == (0, 16, 28, 32, 40, 64, 80, 152)


def test_only_a_buffer_of_three_component_vectors_is_packed():
    assert [element_stride(value_type(of)) for of in (Vec3, IVec3, tuple[Vec3], bool)] == [12, 12, 16, 4]
