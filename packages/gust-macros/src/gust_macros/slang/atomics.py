"""Atomic operations. Where a device has none for floats, they are loops of compare-and-swap."""

from collections.abc import Sequence

from gust_macros.slang.context import Context
from gust_macros.tree import AtomicOperation, Memory
from gust_macros.types import I64, PAIR, U64, Type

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
    if memory.element in (I64, U64, PAIR):
        return f"{_counter(context, name, memory.element, operation)}({', '.join([index, *operands])})"
    if operation in _UPDATES:
        return f"{_update(context, name, operation)}({index}, {operands[0]})"
    call = f"{name}[{index}].{method}({', '.join(f'asuint({operand})' for operand in operands)})"
    return call if operation == "store" else f"asfloat({call})"


def _counter(context: Context, memory: str, of: Type, operation: str) -> str:
    """A 64-bit counter is two atomic words. Each add carries for itself, so the total comes out right."""
    declare, name = context.declare, f"gust_{memory}{operation}"
    low, high = f"{memory}[index * 2u]", f"{memory}[index * 2u + 1u]"
    if operation == "load":
        value = declare.from_words(of, [f"{low}.load()", f"{high}.load()"])
        context.functions[name] = f"{declare.type(of)} {name}(uint index) {{ return {value}; }}"
        return name
    lines = [f"uint2 words = {declare.as_pair(of, 'value')};"]
    if operation == "store":
        lines += [f"{low}.store(words.x);", f"{high}.store(words.y);"]
    else:
        lines += [
            f"uint old = {low}.add(words.x);",
            "uint carried = words.y + uint(old + words.x < old);",
            f"if (carried != 0u) {high}.add(carried);",
        ]
    body = "".join(f"    {line}\n" for line in lines)
    context.functions[name] = f"void {name}(uint index, {declare.type(of)} value)\n{{\n{body}}}"
    return name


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
