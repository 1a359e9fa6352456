"""Slang modules written by hand, so that the bridge and the device are tested apart from the emitter."""

from gust_macros.layout import round_up
from gust_macros.slang.module import Binding, Shape, SlangModule

WORD = Shape(4, 4, 4)


def module_of(body, buffers, scalars=("k",), *, prelude="", workgroup_size=(64, 1, 1), sites=()):
    """`buffers` lists (name, writable) for words, or (name, writable, type, shape). The block is `args`."""
    names = ("nx", "ny", "nz", *scalars)
    lines, bindings = [prelude, f"struct Args {{ {' '.join(f'int {name};' for name in names)} }};"], []
    for slot, (name, writable, *element) in enumerate(buffers):
        of, shape = element or ("int", WORD)
        lines.append(f"[[vk::binding({slot}, 0)]] {'RW' * writable}StructuredBuffer<{of}> {name};")
        bindings.append(Binding(name, slot, writable, shape))
    lines += [
        "[[vk::binding(0, 1)]] ConstantBuffer<Args> args;",
        f'[shader("compute")] [numthreads{workgroup_size}]',
        f"void run(uint3 id: SV_DispatchThreadID) {{ if (id.x < args.nx) {{ {body} }} }}",
    ]
    size = round_up(4 * len(names), 16)
    block = Shape(size, 16, size, tuple((name, 4 * index, WORD) for index, name in enumerate(names)))
    return SlangModule("\n".join(lines), "run", workgroup_size, 1, tuple(bindings), "args", block, 0, sites)
