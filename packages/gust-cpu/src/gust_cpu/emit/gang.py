"""Operations on the values and masks of a gang: the invocations that run together."""

import re
from collections.abc import Callable

from gust_cpu.emit.ir import (
    EACH,
    FALSE,
    TRUE,
    BasicBlock,
    Inputs,
    Instruction,
    Leaves,
    Operand,
    Value,
    Writer,
    constant,
    listed,
    register_type,
    suffix,
    vector_of,
    wrap,
)
from gust_macros.types import BOOL, Scalar


class Gang(Writer):
    """A gang is `width` invocations wide: `vectors` registers of `lanes` each."""

    def __init__(self, lanes: int, vectors: int, declarations: dict[str, str]) -> None:
        super().__init__(vectors, declarations)
        self.lanes, self.width = lanes, lanes * vectors

    def fresh(self, shape: Value) -> Value:
        """A new name for a value of this type and stride."""
        return shape._replace(text=self.name(varying=shape.stride is None))

    def function(self, key: object, define: Callable[["Gang", str], str]) -> str:
        """The name of a function on one register. Its first use in a module gets its text from `define`."""
        name = "@" + re.sub(r"\W+", ".", str(key)).strip(".")
        if name not in self._declarations:
            self._declarations[name] = define(Gang(self.lanes, 1, self._declarations), name)
        return name

    def either(
        self,
        condition: str,
        then: Callable[[], Leaves],
        otherwise: Callable[[], Leaves],
        *,
        likely: bool = False,
    ) -> Leaves:
        """A branch on a scalar. Both sides run to their ends, and give values of the same types."""
        ends, results = [], []
        for block, side in zip(self.fork(condition, likely=likely), (then, otherwise), strict=True):
            self.block = block
            results.append(side())
            ends.append(self.block)
        join = self.new_block()
        merged = tuple(
            self.phi(join, list(zip(ends, pair, strict=True))) for pair in zip(*results, strict=True)
        )
        for end in ends:
            self.block = end
            self.go(join)
        self.block = join
        return merged

    def phi(
        self, join: BasicBlock, incoming: list[tuple[BasicBlock, Value | None]], result: Value | None = None
    ) -> Value:
        """Merges values from blocks that are still open. None stands for a value that does not matter."""
        if result is None:
            values = [value for _, value in incoming if value]
            result = self.fresh(Value(values[0].type, "", common_stride(values)))
        current, texts, arms = self.block, [], []
        for block, value in incoming:
            # A scalar that must become a vector does so in the block that it comes from.
            self.block = block
            texts.append("zeroinitializer" if value is None else self.with_stride(value, result.stride))
            arms.append(f"[{texts[-1]}, %{block.label}]")
        self.block = current
        phi = f"phi {self.type_of(result)} {', '.join(arms)}"
        join.instructions.insert(0, Instruction(phi, result.text, scalar_inputs(result, *texts)))
        return result

    # Lanes

    def wide(self, kind: str) -> str:
        return f"<{self.lanes} x {kind}>"

    def type_of(self, value: Value) -> str:
        kind = register_type(value.type)
        return self.wide(kind) if value.stride is None else kind

    def operand(self, value: Value) -> Operand:
        return self.type_of(value), value.text

    def with_stride(self, value: Value, stride: int | None) -> str:
        return self.vector(value) if stride is None else value.text

    def vector(self, value: Value) -> str:
        if value.stride is None:
            return value.text
        kind = register_type(value.type)
        wide = self.wide(kind)
        if value.text[0] == "%":
            first = self.emit(f"insertelement {wide} poison, {kind} {value.text}, i32 0")
            text = self.emit(f"shufflevector {wide} {first}, {wide} poison, {self.wide('i32')} zeroinitializer")
        else:
            text = f"splat ({kind} {value.text})"
        if value.stride == 0:
            return text
        steps = vector_of(kind, (wrap(value.type, k * value.stride) for k in range(self.lanes)))
        text = self.emit(f"add {wide} {text}, {steps}")
        if self.vectors == 1:
            return text
        skipped = self.emit(f"mul {kind} {EACH}, {wrap(value.type, self.lanes * value.stride)}")
        return self.emit(f"add {wide} {text}, {self.vector(Value(value.type, skipped))}")

    def lane(self, value: Value, index: str) -> Value:
        if value.stride == 0:
            return value
        kind = register_type(value.type)
        whole = self.concatenate(kind, self.each(self.vector(value)))
        return Value(value.type, self.emit(f"extractelement <{self.width} x {kind}> {whole}, i32 {index}"))

    def shuffle(self, kind: str, first: str, second: str | None, order: range | list[int]) -> str:
        indices = f"<{len(order)} x i32> {vector_of('i32', order)}"
        return self.emit(f"shufflevector {kind} {first}, {kind} {second or 'zeroinitializer'}, {indices}")

    def concatenate(self, kind: str, pieces: list[str], size: int = 0) -> str:
        """Joins registers, or vectors of `size`, into one. Their number is made up to a power of two."""
        size = size or self.lanes
        while len(pieces) > 1:
            pairs = zip(pieces[::2], [*pieces[1::2], None], strict=False)
            pieces = [self.shuffle(f"<{size} x {kind}>", a, b, range(2 * size)) for a, b in pairs]
            size *= 2
        return pieces[0]

    def assemble(self, shape: Value, instruction: Callable[[int], str]) -> Value:
        """A value of this type and stride, from an instruction for each register that it takes."""
        result = self.fresh(shape)
        for k, (_, name) in enumerate(self.registers(result)):
            self.append(Instruction(instruction(k), name))
        return result

    def registers(self, value: Value) -> list[Operand]:
        kind = self.type_of(value)
        return [(kind, text) for text in (self.each(value.text) if value.stride is None else [value.text])]

    def lift(self, template: str, result: Scalar, *operands: Value) -> Value:
        """One instruction, on scalars if it can be. `t` is the first operand's type and `r` the result's."""
        kinds = register_type(operands[0].type), register_type(result)
        if all(value.stride == 0 for value in operands):
            texts = [value.text for value in operands]
            return Value(result, self.emit(template.format(*texts, t=kinds[0], r=kinds[1]), tuple(texts)))
        texts = [self.vector(value) for value in operands]
        return Value(
            result, self.emit(template.format(*texts, t=self.wide(kinds[0]), r=self.wide(kinds[1]))), None
        )

    def lift_intrinsic(self, name: str, *operands: Value, flags: tuple[Operand, ...] = ()) -> Value:
        stride = 0 if all(value.stride == 0 for value in operands) else None
        result = Value(operands[0].type, "", stride)
        kind = self.type_of(result)
        name = f"{name}.{suffix(result.type, self.lanes if stride is None else None)}"
        arguments = [(kind, self.with_stride(value, stride)) for value in operands]
        inputs = scalar_inputs(result, *(text for _, text in arguments))
        return result._replace(text=self.intrinsic(name, kind, *arguments, *flags, inputs=inputs))

    def select(self, condition: Value, then: Value, otherwise: Value) -> Value:
        if then == otherwise or condition == TRUE:
            return then
        if condition == FALSE:
            return otherwise
        stride = common_stride([then, otherwise]) if condition.stride == 0 else None
        result = Value(then.type, "", stride)
        sides = [(self.type_of(result), self.with_stride(side, stride)) for side in (then, otherwise)]
        inputs = scalar_inputs(result, condition.text, then.text, otherwise.text)
        return result._replace(text=self.emit(f"select {listed([self.operand(condition), *sides])}", inputs))

    # Masks

    def both(self, a: Value, b: Value) -> Value:
        if a == TRUE or b == FALSE:
            return b
        return a if b == TRUE or a == FALSE else self.lift("and {t} {0}, {1}", BOOL, a, b)

    def union(self, a: Value, b: Value) -> Value:
        if a == FALSE or b == TRUE:
            return b
        return a if b == FALSE or a == TRUE else self.lift("or {t} {0}, {1}", BOOL, a, b)

    def opposite(self, a: Value) -> Value:
        return self.lift("xor {t} {0}, {1}", BOOL, a, TRUE) if a.known is None else constant(BOOL, not a.known)

    def bits(self, mask: Value) -> str:
        whole = self.concatenate("i1", self.each(self.vector(mask)))
        return self.emit(f"bitcast <{self.width} x i1> {whole} to i{self.width}")

    def any(self, mask: Value) -> str:
        return self._test(mask, "or", "ne", 0)

    def all(self, mask: Value) -> str:
        return self._test(mask, "and", "eq", -1)

    def _test(self, mask: Value, operator: str, comparison: str, expected: int) -> str:
        if mask.stride == 0:
            return mask.text
        kind, (merged, *rest) = self.wide("i1"), self.each(mask.text)
        for other in rest:
            merged = self.emit(f"{operator} {kind} {merged}, {other}")
        bits = self.emit(f"bitcast {kind} {merged} to i{self.lanes}")
        return self.emit(f"icmp {comparison} i{self.lanes} {bits}, {expected}")

    def lowest(self, bits: str) -> str:
        """The number of the first lane among `bits`, which are not all zero."""
        kind = f"i{self.width}"
        count = self.intrinsic(f"cttz.{kind}", kind, (kind, bits), ("i1", "true"))
        cast = "zext" if self.width < 32 else "trunc" if self.width > 32 else "bitcast"
        return self.emit(f"{cast} {kind} {count} to i32")

    def each_lane(self, mask: Value, body: Callable[[str], None]) -> None:
        """Runs `body` with the number of each lane of a mask that is not empty, in order."""
        if mask == TRUE:
            self.repeat(self.width, lambda lane: body(lane.text), notes="")
            return
        kind, start = f"i{self.width}", self.bits(mask)
        before, head, bits = self.block, self.new_block(), self.name()
        self.go(head)
        self.block = head
        body(self.lowest(bits))
        rest = self.emit(f"and {kind} {bits}, {self.emit(f'sub {kind} {bits}, 1')}")
        again, after = self.fork(self.emit(f"icmp ne {kind} {rest}, 0"))
        self.go(head)
        phi = f"phi {kind} [{start}, %{before.label}], [{rest}, %{again.label}]"
        head.instructions.insert(0, Instruction(phi, bits))
        self.block = after


def scalar_inputs(result: Value, *operands: str) -> Inputs:
    """The `Instruction.inputs` of an instruction that gives `result`. One on vectors has none."""
    return None if result.stride is None else operands


def common_stride(values: list[Value]) -> int | None:
    strides = {value.stride for value in values}
    return strides.pop() if len(strides) == 1 else None
