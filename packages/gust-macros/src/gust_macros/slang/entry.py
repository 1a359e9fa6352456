"""Prints the entry point: it finds the invocation's place, guards the extent and calls the kernel's body."""

from gust_macros.slang.context import Context
from gust_macros.slang.expressions import position_parameters
from gust_macros.slang.guards import FLUSH
from gust_macros.slang.module import FOLD_PLANE, FOLD_ROW, MAX_GROUPS, PIXEL_ROW
from gust_macros.types import BOOL

ENTRY_POINT = "gust_main"
_NUMBER = f"workgroup.x + {FOLD_ROW}u * (workgroup.y + {FOLD_PLANE}u * workgroup.z)"


def entry_text(context: Context) -> str:
    kernel = context.kernel
    if kernel.shape == "pixel":
        return _fragment(context)
    size = ", ".join(map(str, kernel.workgroup_size))
    return "\n".join(
        [
            '[shader("compute")]',
            f"[numthreads({size})]",
            f"void {ENTRY_POINT}(uint3 workgroup : SV_GroupID, uint3 local : SV_GroupThreadID)",
            "{",
            *(f"    {line}" for line in _body(context)),
            "}",
        ]
    )


def _fragment(context: Context) -> str:
    lines = [
        f"uint element = uint(position.y) * {PIXEL_ROW}u + uint(position.x);",
        *(["gust_invocation = int3(int(element), 0, 0);"] if context.sites else []),
        f"if (element < uint({context.field(0)}))",
        f"    {_call(context, {'gust_thread': 'int3(int(element), 0, 0)'})}",
        *_flush(context, "int3(int(element), 0, 0)"),
        "return float4(0.0f);",
    ]
    heading = f'[shader("fragment")]\nfloat4 {ENTRY_POINT}(float4 position : SV_Position) : SV_Target'
    return "\n".join([heading, "{", *(f"    {line}" for line in lines), "}"])


def _call(context: Context, positions: dict[str, str]) -> str:
    entry, arguments = context.kernel.entry, []
    for parameter in entry.parameters:
        fields = map(context.field, range(context.block.starts[parameter], len(context.fields)))
        value = context.declare.from_leaves(parameter.type, fields)
        arguments.append(f"{value} != 0u" if parameter.type == BOOL else value)
    texts = [*(positions[name] for name in position_parameters(entry)), *arguments]
    return f"{context.declare.names.of(entry, entry.name)}({', '.join(texts)});"


def _body(context: Context) -> list[str]:
    kernel = context.kernel
    lines = [f"uint3 size = uint3({', '.join(map(str, kernel.workgroup_size))});"]
    if kernel.per_invocation > 1 and kernel.rank == 1:
        lines += [f"uint3 group = uint3({_NUMBER}, 0u, 0u);", "uint3 thread = group;"]
        inside = f"group.x < uint({context.field(0)})"
    elif kernel.rank == 1:
        lines += [
            f"uint3 group = uint3({_NUMBER}, 0u, 0u);",
            "uint3 thread = uint3(group.x * size.x + local.x, 0u, 0u);",
        ]
        inside = (
            f"{'group.x * size.x' if context.effects.whole_groups else 'thread.x'} < uint({context.field(0)})"
        )
    else:
        lanes, rows = kernel.per_thread
        covered = "size" if lanes == rows == 1 else f"(size * uint3({lanes}, {rows}, 1))"
        covered = "uint3(1u)" if kernel.per_invocation > 1 else covered
        lines += [
            f"uint3 extent = uint3({', '.join(map(context.field, range(3)))});",
            f"uint3 groups = (extent + {covered} - 1u) / {covered};",
            "uint3 group = workgroup;",
            f"if (max(groups.x, max(groups.y, groups.z)) > {MAX_GROUPS}u)",
            "{",
            f"    uint number = {_NUMBER};",
            "    group = uint3(number % groups.x, number / groups.x % groups.y, number / groups.x / groups.y);",
            "}",
            f"uint3 thread = group{'' if kernel.per_invocation > 1 else ' * size + local'};",
        ]
        inside = "group.z < groups.z" if context.effects.whole_groups else "all(thread < extent)"
    positions = {f"gust_{which}": f"int3({which})" for which in ("thread", "local", "group")}
    if context.options.fxc:
        # FXC knows the position to be unsigned, and then takes `id.x <= -1` to be true.
        positions["gust_thread"] = f"int3(thread ^ {context.declare.support('gust_zero')}())"
    note = ["gust_invocation = int3(thread);"] if context.sites else []
    return [
        *lines,
        *note,
        f"if ({inside})",
        f"    {_call(context, positions)}",
        *_flush(context, "int3(thread)"),
    ]


def _flush(context: Context, thread: str) -> list[str]:
    kernel = context.kernel
    invocation = thread if kernel.per_thread == (1, 1) and not kernel.trades_invocations else "int3(-1)"
    return [f"{FLUSH}({invocation});"] if context.guards else []
