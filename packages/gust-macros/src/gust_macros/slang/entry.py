"""Prints the entry point: it finds the invocation's place, guards the extent and calls the kernel's body."""

from gust_macros.analysis.streams import LANES, Streams
from gust_macros.slang.context import Context
from gust_macros.slang.expressions import position_parameters
from gust_macros.slang.module import FOLD_PLANE, FOLD_ROW, MAX_GROUPS, PIXEL_ROW
from gust_macros.types import BOOL

ENTRY_POINT = "gust_main"
_NUMBER = f"workgroup.x + {FOLD_ROW}u * (workgroup.y + {FOLD_PLANE}u * workgroup.z)"


def entry_text(context: Context) -> str:
    kernel = context.kernel
    if kernel.shape == "pixel":
        return _fragment(context)
    size = ", ".join(map(str, kernel.workgroup_size))
    body = _wide(context, context.streams) if context.streams else _plain(context, size)
    return "\n".join(
        [
            '[shader("compute")]',
            f"[numthreads({size})]",
            f"void {ENTRY_POINT}(uint3 workgroup : SV_GroupID, uint3 local : SV_GroupThreadID)",
            "{",
            *(f"    {line}" for line in body),
            "}",
        ]
    )


def _fragment(context: Context) -> str:
    lines = [
        f"uint element = uint(position.y) * {PIXEL_ROW}u + uint(position.x);",
        *(["gust_invocation = int3(int(element), 0, 0);"] if context.sites else []),
        f"if (element < uint({context.field(0)}))",
        f"    {_call(context, {'gust_thread': 'int3(int(element), 0, 0)'})}",
        "return float4(0.0f);",
    ]
    heading = f'[shader("fragment")]\nfloat4 {ENTRY_POINT}(float4 position : SV_Position) : SV_Target'
    return "\n".join([heading, "{", *(f"    {line}" for line in lines), "}"])


def _call(context: Context, positions: dict[str, str], *streams: str) -> str:
    entry, arguments = context.kernel.entry, []
    for parameter in entry.parameters:
        fields = map(context.field, range(context.block.starts[parameter], len(context.fields)))
        value = context.declare.from_leaves(parameter.type, fields)
        arguments.append(f"{value} != 0u" if parameter.type == BOOL else value)
    texts = [*(positions[name] for name in position_parameters(entry)), *arguments, *streams]
    return f"{context.declare.names.of(entry, entry.name)}({', '.join(texts)});"


def _plain(context: Context, size: str) -> list[str]:
    lines = [f"uint3 size = uint3({size}){f' * uint3(1, {context.rows}, 1)' * (context.rows > 1)};"]
    if context.kernel.rank == 1:
        lines += [
            f"uint3 group = uint3({_NUMBER}, 0u, 0u);",
            "uint3 thread = uint3(group.x * size.x + local.x, 0u, 0u);",
        ]
        inside = (
            f"{'group.x * size.x' if context.effects.whole_groups else 'thread.x'} < uint({context.field(0)})"
        )
    else:
        lines += [
            f"uint3 extent = uint3({', '.join(map(context.field, range(3)))});",
            "uint3 groups = (extent + size - 1u) / size;",
            "uint3 group = workgroup;",
            f"if (max(groups.x, max(groups.y, groups.z)) > {MAX_GROUPS}u)",
            "{",
            f"    uint number = {_NUMBER};",
            "    group = uint3(number % groups.x, number / groups.x % groups.y, number / groups.x / groups.y);",
            "}",
            "uint3 thread = group * size + local;",
        ]
        inside = "group.z < groups.z" if context.effects.whole_groups else "all(thread < extent)"
    positions = {f"gust_{which}": f"int3({which})" for which in ("thread", "local", "group")}
    if context.rows > 1:
        return [*lines, *_rows(context)]
    note = ["gust_invocation = int3(thread);"] if context.sites else []
    return [*lines, *note, f"if ({inside})", f"    {_call(context, positions)}"]


def _rows(context: Context) -> list[str]:
    calls = [
        _call(context, {"gust_thread": f"int3(thread) + int3(0, {row}, 0)"}) for row in range(context.rows)
    ]
    return [
        f"thread.y += local.y * {context.rows - 1}u;",
        f"if (all(thread + uint3(0, {context.rows - 1}, 0) < extent))",
        "{",
        *(f"    {call}" for call in calls),
        "    return;",
        "}",
        "while (all(thread < extent))",
        "{",
        f"    {_call(context, {'gust_thread': 'int3(thread)'})}",
        "    ++thread.y;",
        "}",
    ]


def _wide(context: Context, streams: Streams) -> list[str]:
    """Lanes past the extent are skipped, and store into the buffer's padding."""
    lines = [
        f"uint slot = ({_NUMBER}) * {context.kernel.workgroup_size[0]}u + local.x;",
        f"uint first = slot * {LANES}u;",
        f"uint extent = uint({context.field(0)});",
        "if (first >= extent)",
        "    return;",
    ]
    names = [context.name(buffer) for buffer in streams.buffers]
    for buffer, name in zip(streams.buffers, names, strict=True):
        vector = f"{context.declare.stored(buffer.element)}{LANES}"
        lines.append(
            f"{vector} {name}lanes = {f'{name}[slot]' if buffer in streams.loaded else f'{vector}(0)'};"
        )
    for lane, letter in enumerate("xyzw"):
        position = {"gust_thread": f"int3(int(first + {lane}u), 0, 0)"}
        call = _call(context, position, *(f"{name}lanes.{letter}" for name in names))
        lines.append(f"if (first + {lane}u < extent) {call}" if lane else call)
    written = [
        name for buffer, name in zip(streams.buffers, names, strict=True) if buffer in context.effects.writes
    ]
    return [*lines, *(f"{name}[slot] = {name}lanes;" for name in written)]
