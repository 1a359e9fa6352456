"""Atomic operations. Where a device has none for floats, they are loops of compare-and-swap."""

from collections.abc import Sequence

from gust_macros.slang.context import Context
from gust_macros.tree import AtomicOperation, Memory

# The condition under which the element changes, and its new value.
_UPDATES = {
    "add": ("", "old + value"),
    "sub": ("", "old - value"),
    "min": ("value < old", "value"),
    "max": ("value > old", "value"),
}


def atomic(
    context: Context, memory: Memory, index: str, operation: AtomicOperation, operands: Sequence[str]
) -> str:
    name, method = context.name(memory), operation.replace("compare_exchange", "compareExchange")
    if context.atomic_type(memory) == memory.element:
        return f"{name}[{index}].{method}({', '.join(operands)})"
    if operation in _UPDATES:
        return f"{_update(context, name, operation)}({index}, {operands[0]})"
    call = f"{name}[{index}].{method}({', '.join(f'asuint({operand})' for operand in operands)})"
    return call if operation == "store" else f"asfloat({call})"


def _update(context: Context, memory: str, operation: str) -> str:
    name, (needed, new) = f"gust_{memory}{operation}", _UPDATES[operation]
    lines = [
        f"float {name}(uint index, float value)",
        "{",
        f"    uint bits = {memory}[index].load();",
        "    while (true)",
        "    {",
        "        float old = asfloat(bits);",
        *([f"        if (!({needed})) break;"] if needed else []),
        f"        uint seen = {memory}[index].compareExchange(bits, asuint({new}));",
        "        if (seen == bits) break;",
        "        bits = seen;",
        "    }",
        "    return asfloat(bits);",
        "}",
    ]
    context.functions[name] = "\n".join(lines)
    return name
