"""No code comes back unless the interface that GUST would bind is the one that Slang reports."""

from dataclasses import replace

import pytest
from tests.slang.modules import WORD, module_of

from gust._errors import LayoutError
from gust._slang import spirv_of, wgsl_of
from gust_macros.slang.module import Shape

# The layout by the std430 rules.
FLOAT3 = Shape(12, 16, 16)
INNER = Shape(16, 16, 16, (("position", 0, FLOAT3), ("mass", 12, WORD)))
TRAIL = Shape(32, 16, 32, item=FLOAT3, count=2)
BODY = Shape(64, 16, 64, (("tag", 0, WORD), ("inner", 16, INNER), ("trail", 32, TRAIL)))
GOOD = module_of(
    "counts[0].add(bodies[id.x].tag);",
    [("bodies", False, "Body", BODY), ("counts", True, "Atomic<int>", WORD), ("unused", False)],
    prelude="struct Inner { float3 position; float mass; };"
    "struct Body { int tag; Inner inner; float3 trail[2]; };",
)


def binding(**changes):
    return replace(GOOD, bindings=(replace(GOOD.bindings[0], **changes), *GOOD.bindings[1:]))


def nested(inner=INNER, trail=TRAIL):
    return binding(element=replace(BODY, fields=(BODY.fields[0], ("inner", 16, inner), ("trail", 32, trail))))


def inner(*fields):
    return nested(inner=replace(INNER, fields=fields))


MISMATCHES = {
    "workgroup size": replace(GOOD, workgroup_size=(32, 2, 1)),
    "parameter names: .*'corpses'": binding(name="corpses"),
    "parameter names: .*reports .*'unused'": replace(GOOD, bindings=GOOD.bindings[:2]),
    "parameter names: .*'block'": replace(GOOD, block_name="block"),
    "group of bodies": replace(GOOD, source=GOOD.source.replace("binding(0, 0)", "binding(0, 2)")),
    "binding of bodies": binding(slot=5),
    "access of bodies": binding(writable=True),
    "access of unused": replace(
        GOOD, source=GOOD.source.replace("StructuredBuffer<int> unused", "Texture2D unused")
    ),
    "stride of bodies:": binding(element=replace(BODY, stride=80)),
    "field names of bodies.inner": inner(("position", 0, FLOAT3), ("weight", 12, WORD)),
    "offset of bodies.inner.mass": inner(("position", 0, FLOAT3), ("mass", 16, WORD)),
    "size of bodies.inner.position": inner(("position", 0, Shape(16, 16, 16)), ("mass", 12, WORD)),
    "alignment of bodies.inner.position": inner(("position", 0, Shape(12, 4, 16)), ("mass", 12, WORD)),
    r"stride of bodies.trail\[\]": nested(trail=replace(TRAIL, item=Shape(12, 16, 12))),
    "length of bodies.trail": nested(trail=replace(TRAIL, count=3)),
    "length of bodies.trail: GUST expects no array": nested(trail=Shape(32, 16, 32)),
    "size of args": replace(GOOD, block=replace(GOOD.block, size=32)),
    "offset of args.k": replace(
        GOOD, block=replace(GOOD.block, fields=(*GOOD.block.fields[:3], ("k", 16, WORD)))
    ),
}


def test_a_true_interface_passes_on_both_routes():
    assert "atomicAdd" in wgsl_of(GOOD)
    assert spirv_of(GOOD)


@pytest.mark.parametrize("subject", MISMATCHES)
def test_each_mismatch_is_refused_even_when_the_text_is_cached(subject):
    wgsl_of(GOOD)
    with pytest.raises(LayoutError, match=subject):
        wgsl_of(MISMATCHES[subject])
