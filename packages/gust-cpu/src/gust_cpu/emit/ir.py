"""Values, and the text of one LLVM function that works on a gang of lanes."""

import struct
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from gust_macros.types import BOOL, I32, Scalar

_FLOATS = {16: "half", 32: "float", 64: "double"}


class Value(NamedTuple):
    """A scalar in each lane. Only the lanes that are active mean anything.

    With a `stride`, `text` is an LLVM scalar, and lane k holds `text + k * stride`. So stride 0 is
    *uniform*, and only integers have others. Without one the value is *varying*, and `text` is a vector.
    """

    type: Scalar
    text: str
    stride: int | None = 0

    @property
    def known(self) -> int | None:
        """The value of a constant integer or bool."""
        if self.stride != 0 or self.text[0] == "%" or self.type.kind == "float":
            return None
        return int(self.text)


Leaves: TypeAlias = tuple[Value, ...]
# An LLVM type and a value of it.
Operand: TypeAlias = tuple[str, str]


def wrap(of: Scalar, number: int) -> int:
    low, _ = of.bounds
    return (number - low) % (1 << of.bits) + low


def constant(of: Scalar, number: float) -> Value:
    if of.kind == "float":
        return Value(of, "0x" + struct.pack(">d", number).hex().upper())
    return Value(of, str(wrap(of, int(number)) if of.is_integer else int(number)))


TRUE, FALSE = constant(BOOL, True), constant(BOOL, False)
LANE = Value(I32, "0", 1)


def register_type(of: Scalar) -> str:
    return "i1" if of.kind == "bool" else stored_type(of)


def stored_type(of: Scalar) -> str:
    return _FLOATS[of.bits] if of.kind == "float" else f"i{of.bits}"


def suffix(of: Scalar, count: int | None) -> str:
    """How an intrinsic's name spells a scalar, or a vector of `count` of them."""
    return (f"v{count}" if count else "") + ("f" if of.kind == "float" else "i") + str(of.bits)


def listed(operands: Iterable[Operand]) -> str:
    return ", ".join(f"{kind} {text}" for kind, text in operands)


def vector_of(kind: str, items: Iterable[object]) -> str:
    return f"<{', '.join(f'{kind} {item}' for item in items)}>"


@dataclass(eq=False)
class Block:
    label: str
    lines: list[str] = field(default_factory=list)
    closed: bool = False


class Gang:
    """Writes a function. `declarations` collects the intrinsics that its module uses."""

    def __init__(self, width: int, declarations: dict[str, str]) -> None:
        self.width, self._declarations, self._count = width, declarations, 0
        self.blocks = [Block("entry", ["br label %start"], closed=True), Block("start")]
        self.block = self.blocks[1]
        self._prologue: dict[object, str] = {}

    def render(self, header: str) -> str:
        lines = [header + " {"]
        for block in self.blocks:
            body = block.lines if block.closed else [*block.lines, "unreachable"]
            lines.append(f"{block.label}:\n  " + "\n  ".join(body))
        return "\n".join([*lines, "}\n"])

    # Instructions and blocks

    def name(self) -> str:
        self._count += 1
        return f"%v{self._count}"

    def do(self, instruction: str) -> None:
        self.block.lines.append(instruction)

    def emit(self, instruction: str) -> str:
        name = self.name()
        self.block.lines.append(f"{name} = {instruction}")
        return name

    def once(self, key: object, make: Callable[[], str]) -> str:
        """Runs `make`, which must not branch, at the function's entry, unless it already ran for this key."""
        if key not in self._prologue:
            current, self.block = self.block, Block("entry")
            self._prologue[key] = make()
            self.blocks[0].lines[-1:-1] = self.block.lines
            self.block = current
        return self._prologue[key]

    def intrinsic(self, name: str, result: str, *operands: Operand, notes: str = "") -> str:
        if name not in self._declarations:
            self._declarations[name] = f"declare {result} @llvm.{name}({', '.join(k for k, _ in operands)})"
        call = f"call {result} @llvm.{name}({listed(operands)}){notes}"
        if result != "void":
            return self.emit(call)
        self.do(call)
        return ""

    def new_block(self) -> Block:
        self.blocks.append(Block(self.name()[1:]))
        return self.blocks[-1]

    def resume(self, block: Block) -> None:
        """Goes on in a block that was made by name, so that earlier code could branch to it."""
        self.blocks.append(block)
        self.block = block

    def close(self, terminator: str) -> None:
        self.do(terminator)
        self.block.closed = True

    def go(self, target: Block) -> None:
        self.close(f"br label %{target.label}")

    def fork(self, condition: str, *, likely: bool = False) -> tuple[Block, Block]:
        """The blocks for true and for false. Writing goes on in the first."""
        yes, no = self.new_block(), self.new_block()
        weights = ', !prof !{!"branch_weights", i32 2000, i32 1}' * likely
        self.close(f"br i1 {condition}, label %{yes.label}, label %{no.label}{weights}")
        self.block = yes
        return yes, no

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
        for self.block in ends:
            self.go(join)
        self.block = join
        return merged

    def repeat(self, count: str, body: Callable[[Value], None]) -> None:
        """Runs `body` for each index below `count`, which is positive."""
        before, head, index = self.block, self.new_block(), self.name()
        self.go(head)
        self.block = head
        body(Value(I32, index))
        following = self.emit(f"add nuw nsw i32 {index}, 1")
        again, after = self.fork(self.emit(f"icmp ult i32 {following}, {count}"))
        self.go(head)
        head.lines.insert(0, f"{index} = phi i32 [0, %{before.label}], [{following}, %{again.label}]")
        self.block = after

    def phi(
        self, join: Block, incoming: list[tuple[Block, Value | None]], result: Value | None = None
    ) -> Value:
        """Merges values from blocks that are still open. None stands for a value that does not matter."""
        if result is None:
            values = [value for _, value in incoming if value]
            result = Value(values[0].type, self.name(), common_stride(values))
        current, arms = self.block, []
        for self.block, value in incoming:
            text = "zeroinitializer" if value is None else self.with_stride(value, result.stride)
            arms.append(f"[{text}, %{self.block.label}]")
        self.block = current
        join.lines.insert(0, f"{result.text} = phi {self.type_of(result)} {', '.join(arms)}")
        return result

    # Lanes

    def wide(self, kind: str) -> str:
        return f"<{self.width} x {kind}>"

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
        steps = vector_of(kind, (wrap(value.type, k * value.stride) for k in range(self.width)))
        return self.emit(f"add {wide} {text}, {steps}")

    def lane(self, value: Value, index: str) -> Value:
        if value.stride == 0:
            return value
        wide = self.wide(register_type(value.type))
        return Value(value.type, self.emit(f"extractelement {wide} {self.vector(value)}, i32 {index}"))

    def lift(self, template: str, result: Scalar, *operands: Value) -> Value:
        """One instruction, on scalars if it can be. `t` is the first operand's type and `r` the result's."""
        kinds = register_type(operands[0].type), register_type(result)
        if all(value.stride == 0 for value in operands):
            texts = [value.text for value in operands]
            return Value(result, self.emit(template.format(*texts, t=kinds[0], r=kinds[1])))
        texts = [self.vector(value) for value in operands]
        return Value(
            result, self.emit(template.format(*texts, t=self.wide(kinds[0]), r=self.wide(kinds[1]))), None
        )

    def lift_intrinsic(self, name: str, *operands: Value, flags: tuple[Operand, ...] = ()) -> Value:
        stride = 0 if all(value.stride == 0 for value in operands) else None
        result = Value(operands[0].type, "", stride)
        kind = self.type_of(result)
        name = f"{name}.{suffix(result.type, self.width if stride is None else None)}"
        arguments = [(kind, self.with_stride(value, stride)) for value in operands]
        return result._replace(text=self.intrinsic(name, kind, *arguments, *flags))

    def select(self, condition: Value, then: Value, otherwise: Value) -> Value:
        if then == otherwise or condition == TRUE:
            return then
        if condition == FALSE:
            return otherwise
        stride = common_stride([then, otherwise]) if condition.stride == 0 else None
        result = Value(then.type, "", stride)
        sides = [(self.type_of(result), self.with_stride(side, stride)) for side in (then, otherwise)]
        return result._replace(text=self.emit(f"select {listed([self.operand(condition), *sides])}"))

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
        return self.emit(f"bitcast {self.wide('i1')} {self.vector(mask)} to i{self.width}")

    def any(self, mask: Value) -> str:
        return mask.text if mask.stride == 0 else self.emit(f"icmp ne i{self.width} {self.bits(mask)}, 0")

    def all(self, mask: Value) -> str:
        return mask.text if mask.stride == 0 else self.emit(f"icmp eq i{self.width} {self.bits(mask)}, -1")

    def lowest(self, bits: str) -> str:
        """The number of the first lane among `bits`, which are not all zero."""
        kind = f"i{self.width}"
        count = self.intrinsic(f"cttz.{kind}", kind, (kind, bits), ("i1", "true"))
        cast = "zext" if self.width < 32 else "trunc" if self.width > 32 else "bitcast"
        return self.emit(f"{cast} {kind} {count} to i32")

    def each_lane(self, mask: Value, body: Callable[[str], None]) -> None:
        """Runs `body` with the number of each lane of a mask that is not empty, in order."""
        if mask == TRUE:
            self.repeat(str(self.width), lambda lane: body(lane.text))
            return
        kind, start = f"i{self.width}", self.bits(mask)
        before, head, bits = self.block, self.new_block(), self.name()
        self.go(head)
        self.block = head
        body(self.lowest(bits))
        rest = self.emit(f"and {kind} {bits}, {self.emit(f'sub {kind} {bits}, 1')}")
        again, after = self.fork(self.emit(f"icmp ne {kind} {rest}, 0"))
        self.go(head)
        head.lines.insert(0, f"{bits} = phi {kind} [{start}, %{before.label}], [{rest}, %{again.label}]")
        self.block = after


def common_stride(values: list[Value]) -> int | None:
    strides = {value.stride for value in values}
    return strides.pop() if len(strides) == 1 else None
