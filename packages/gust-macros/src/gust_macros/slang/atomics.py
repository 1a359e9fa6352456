"""Atomic operations, and every other access to a memory that has them.

What a device has no instruction for is a loop. No loop here waits for another invocation: it goes round again
only because another has got on.
"""

import re
from collections.abc import Iterator, Sequence

from gust_macros.slang.atomic_memory import Cell, held_as
from gust_macros.slang.context import Context
from gust_macros.tree import AtomicOperation, Buffer
from gust_macros.types import F16, F32, F64, PAIR, Scalar, parts

# The condition under which the element changes, and its new value.
_UPDATES = {
    "add": ("", "old + value"),
    "sub": ("", "old - value"),
    "mul": ("", "old * value"),
    "min": ("value < old", "value"),
    "max": ("value > old", "value"),
}
# The bits of the number that changes no sum, which is -0.0, and of the one that changes no product.
_NEUTRAL = {("add", F32): 1 << 31, ("add", F64): 1 << 63, ("mul", F32): 0x7F << 23, ("mul", F64): 0x3FF << 52}
# For a buffer, Slang's own exchange is a load and a store in SPIR-V 1.3.
_EXCHANGE = """[ForceInline] $T gust_exchange(__ref Atomic<$T> place, $T value)
{
    return spirv_asm { result:$$$T = OpAtomicExchange &place Device None $value };
}"""


def atomic(context: Context, cell: Cell, operation: AtomicOperation, operands: Sequence[str]) -> str:
    """A `load` or a `store` may be of any type, in its stored form."""
    of = cell.of
    if of == PAIR or (isinstance(of, Scalar) and held_as(context, cell.memory, of).size < of.size):
        return _counter(context, cell, operation, operands)
    if not isinstance(of, Scalar):
        return _in_parts(context, cell, operation, operands)
    number = _Number(context, cell, of)
    if operation == "mul" or (operation in _UPDATES and number.is_bits):
        if not context.options.spirv:
            return _function(context, cell, operation, operands, list(_swapping(number, operation)), True)
        lines = _improving(number, operation) if operation in ("min", "max") else _carrying(number, operation)
        return _function(context, cell, operation, operands, list(lines), False)
    if operation == "compare_exchange" and context.options.spirv:
        swap = f"{number.place}.compareExchange({number.bits('expected')}, {number.bits('value')});"
        return _function(context, cell, operation, operands, [swap], False)
    return number.operate(cell.text(context), operation, operands)


class _Number:
    """Spells the operations on one scalar, which may be held as its bits."""

    def __init__(self, context: Context, cell: Cell, of: Scalar) -> None:
        self.context, self.cell, self.of, self.held = context, cell, of, held_as(context, cell.memory, of)
        self.is_bits = of.kind == "float" and self.held != of
        self.place = cell.text(context, inside=True)
        self.type, self.held_type = context.declare.type(of), context.declare.type(self.held)

    def bits(self, text: str) -> str:
        return f"{'asuint' if self.of == F32 else 'bit_cast<uint64_t>'}({text})" if self.is_bits else text

    def value(self, text: str) -> str:
        return f"{'asfloat' if self.of == F32 else 'bit_cast<double>'}({text})" if self.is_bits else text

    def exchange(self, place: str, bits: str) -> str:
        if not (self.context.options.spirv and isinstance(self.cell.memory, Buffer)):
            return f"{place}.exchange({bits})"
        text = _EXCHANGE.replace("$T", self.held_type)
        self.context.declare.functions[text] = text
        return f"gust_exchange({place}, {bits})"

    def operate(self, place: str, operation: str, operands: Sequence[str]) -> str:
        if self.of == F16:
            return place if operation == "load" else f"{place} = {operands[0]}"
        if operation == "exchange":
            return self.value(self.exchange(place, self.bits(operands[0])))
        if operation == "sub" and self.of == F32 and self.context.options.spirv:
            # Slang aborts when it has to negate a constant for this.
            operation, operands = "add", [f"-({operands[0]})"]
        method = operation.replace("compare_exchange", "compareExchange")
        call = f"{place}.{method}({', '.join(map(self.bits, operands))})"
        return call if operation == "store" else self.value(call)


def _function(
    context: Context,
    cell: Cell,
    operation: str,
    operands: Sequence[str],
    lines: Sequence[str],
    has_result: bool,
) -> str:
    """Declares a function of the cell's indices and the operands, and gives the call of it."""
    steps = (re.sub(r"\W", "", step) if isinstance(step, str) else step.name for step in cell.path[1:])
    name = f"gust_{context.name(cell.memory)}{''.join(f'{step}_' for step in steps)}{operation}"
    of = context.declare.stored(cell.of)
    parameters = [f"uint {index.name}" for index in cell.indices]
    parameters += [f"{of} {each}" for each in ("expected", "value")[2 - len(operands) :]]
    heading = f"{of if has_result else 'void'} {name}({', '.join(parameters)})"
    body = "".join(f"    {line}\n" for line in lines)
    context.functions[name] = f"{heading} {{ {lines[0]} }}" if len(lines) == 1 else f"{heading}\n{{\n{body}}}"
    return f"{name}({', '.join([*(index.text for index in cell.indices), *operands])})"


def _in_parts(context: Context, cell: Cell, operation: AtomicOperation, operands: Sequence[str]) -> str:
    of, declare = cell.of, context.declare
    assert not isinstance(of, Scalar)
    path = tuple(step if isinstance(step, str) else step._replace(text=step.name) for step in cell.path)
    inner = [Cell(cell.memory, of, cell.declared, path).part(context, k) for k in range(len(parts(of)))]
    if operation == "load":
        lines = [f"return {declare.construct(of, [atomic(context, each, 'load', ()) for each in inner])};"]
    else:
        values = (f"value{declare.member(of, index)}" for index in range(len(inner)))
        lines = [atomic(context, each, "store", [text]) + ";" for each, text in zip(inner, values, strict=True)]
    return _function(context, cell, operation, operands, lines, operation == "load")


def _counter(context: Context, cell: Cell, operation: str, operands: Sequence[str]) -> str:
    """A 64-bit counter is two atomic words. Each add carries for itself, so the total comes out right."""
    declare = context.declare
    low, high = (cell.text(context, inside=True, word=word) for word in range(2))
    if operation == "load":
        lines = [f"return {declare.from_words(cell.of, [f'{low}.load()', f'{high}.load()'])};"]
    else:
        lines = [f"uint2 words = {declare.as_pair(cell.of, 'value')};"]
    if operation == "store":
        lines += [f"{low}.store(words.x);", f"{high}.store(words.y);"]
    elif operation != "load":
        assert operation == "add"
        lines += [
            f"uint old = {low}.add(words.x);",
            "uint carried = words.y + uint(old + words.x < old);",
            f"if (carried != 0u) {high}.add(carried);",
        ]
    return _function(context, cell, operation, operands, lines, operation == "load")


def _swapping(number: _Number, operation: str) -> Iterator[str]:
    needed, new = _UPDATES[operation]
    yield f"{number.held_type} bits = {number.place}.load();"
    yield "while (true)"
    yield "{"
    yield f"    {number.type} old = {number.value('bits')};"
    if needed and number.of == F32 and number.context.options.fast_maths:
        needed = f"{number.context.declare.support('gust_ordered')}(value, old) && {needed}"
    if needed:
        yield f"    if (!({needed})) break;"
    yield f"    {number.held_type} seen = {number.place}.compareExchange(bits, {number.bits(new)});"
    yield "    if (seen == bits) break;"
    yield "    bits = seen;"
    yield "}"
    yield f"return {number.value('bits')};"


def _improving(number: _Number, operation: str) -> Iterator[str]:
    """A minimum or a maximum need not know whether its swap happened: it can look at the element again."""
    yield f"{number.held_type} bits = {number.place}.load();"
    yield "while (true)"
    yield "{"
    yield f"    {number.type} old = {number.value('bits')};"
    yield f"    if (!({_UPDATES[operation][0]})) break;"
    yield f"    {number.place}.compareExchange(bits, {number.bits('value')});"
    # Slang's `load` is a plain one in SPIR-V, which a driver need not repeat.
    yield f"    bits = {number.place}.or({number.context.declare.constant(number.held, 0)});"
    yield "}"


def _carrying(number: _Number, operation: str) -> Iterator[str]:
    """A sum or a product with no compare-and-swap.

    It takes the element's value out, leaving the neutral number, and puts the result back. If that displaces
    what another invocation put back meanwhile, it goes on with that as its operand.
    """
    kind, symbol = ("mul", "*") if operation == "mul" else ("add", "+")
    neutral = number.context.declare.constant(number.held, _NEUTRAL.get((kind, number.of), 1))
    yield f"{number.type} carried = {'-' if operation == 'sub' else ''}value;"
    yield "while (true)"
    yield "{"
    yield f"    {number.type} old = {number.value(number.exchange(number.place, neutral))};"
    put_back = number.exchange(number.place, number.bits(f"old {symbol} carried"))
    yield f"    {number.held_type} displaced = {put_back};"
    yield f"    if (displaced == {neutral}) break;"
    yield f"    carried = {number.value('displaced')};"
    yield "}"
