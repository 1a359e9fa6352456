"""Values, and the instructions and blocks of one LLVM function."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from gust_llvm.spelling import literal
from gust_llvm.spelling import register_type as register_type
from gust_llvm.spelling import stored_type as stored_type
from gust_llvm.spelling import suffix as suffix
from gust_llvm.spelling import wrap as wrap
from gust_macros.types import BOOL, I32, Scalar

EACH = "#"
# Goes on a loop's last branch. A gang's body already spans several registers, so unrolling gains nothing.
NO_UNROLLING = ", !llvm.loop !0"
# For scalar code. LLVM may vectorise such a loop. If it unrolled one, it would turn its selects into branches.
NO_RUNTIME_UNROLLING = ", !llvm.loop !9"
LOOP_METADATA = """!0 = distinct !{!0, !{!"llvm.loop.unroll.disable"}}
!9 = distinct !{!9, !{!"llvm.loop.unroll.runtime.disable"}}"""
# Without the last two, LLVM splits 512-bit vectors on the processors where it prefers shorter ones.
ATTRIBUTES = 'nounwind "prefer-vector-width"="512" "min-legal-vector-width"="512"'
# LLVM's optimiser takes more than linear time, so a function with more lines than this goes without it.
_MOST_OPTIMISED = 40_000
_LIKELY = ', !prof !{!"branch_weights", i32 2000, i32 1}'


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
Inputs: TypeAlias = tuple[str, ...] | None


def constant(of: Scalar, number: float) -> Value:
    return Value(of, literal(of, number))


TRUE, FALSE = constant(BOOL, True), constant(BOOL, False)
LANE = Value(I32, "0", 1)


def listed(operands: Iterable[Operand]) -> str:
    return ", ".join(f"{kind} {text}" for kind, text in operands)


def vector_of(kind: str, items: Iterable[object]) -> str:
    return f"<{', '.join(f'{kind} {item}' for item in items)}>"


class Instruction(NamedTuple):
    """`text` is what follows `result =`, if there is a result.

    `inputs` lists the operands of a scalar instruction whose outcome depends on nothing else. It is None for
    any other, and None is always safe: it only keeps `spans` from moving a test.
    """

    text: str
    result: str | None = None
    inputs: Inputs = None

    def __str__(self) -> str:
        return f"{self.result} = {self.text}" if self.result else self.text


def branch_to(label: str, notes: str = "") -> Instruction:
    return Instruction(f"br label %{label}{notes}", inputs=())


RETURN_TRUE, RETURN_FALSE = Instruction("ret i1 1", inputs=()), Instruction("ret i1 0", inputs=())


@dataclass(eq=False)
class BasicBlock:
    label: str
    instructions: list[Instruction] = field(default_factory=list)
    closed: bool = False


class Writer:
    """Writes a function. `declarations` collects the intrinsics that its module uses.

    A varying value takes `vectors` registers. A line that holds `EACH` is written once for each of them, with
    its number in that place. LLVM could split a long vector itself, but it handles long masks very badly.
    """

    def __init__(self, vectors: int, declarations: dict[str, str]) -> None:
        self.vectors, self._declarations, self._count = vectors, declarations, 0
        # The entry block holds what `once` makes, and all other code begins in `start`.
        self.start = self.block = BasicBlock("start")
        self.blocks = [BasicBlock("entry", [branch_to("start")], closed=True), self.start]
        self._prologue: dict[object, str] = {}

    def each(self, text: str) -> list[str]:
        return [text.replace(EACH, str(k)) for k in range(self.vectors)]

    def render(self, signature: str, *, inline: bool = False, attributes: str = "") -> str:
        lines = []
        for block in self.blocks:
            lines.append(f"{block.label}:")
            for line in map(str, block.instructions):
                lines.extend(self.each("  " + line) if EACH in line else ["  " + line])
            if not block.closed:
                lines.append("  unreachable")
        if len(lines) > _MOST_OPTIMISED:
            attributes += " noinline optnone"
        else:
            attributes += " alwaysinline" if inline else " noinline"
        return "\n".join([f"define internal {signature} {attributes} {ATTRIBUTES} {{", *lines, "}\n"])

    def name(self, *, varying: bool = False) -> str:
        self._count += 1
        return f"%v{self._count}.{EACH}" if varying else f"%v{self._count}"

    def append(self, instruction: Instruction) -> None:
        self.block.instructions.append(instruction)

    def do(self, text: str) -> None:
        """Adds an instruction that has no result."""
        self.append(Instruction(text))

    def emit(self, text: str, inputs: Inputs = None) -> str:
        """Adds an instruction, and gives the name of its result."""
        name = self.name(varying=EACH in text)
        self.block.instructions.append(Instruction(text, name, inputs))
        return name

    def once(self, key: object, make: Callable[[], str]) -> str:
        """Runs `make`, which must not branch, at the function's entry, unless it already ran for this key."""
        if key not in self._prologue:
            current, self.block = self.block, BasicBlock("entry")
            self._prologue[key] = make()
            self.blocks[0].instructions[-1:-1] = self.block.instructions
            self.block = current
        return self._prologue[key]

    def intrinsic(
        self, name: str, result: str, *operands: Operand, notes: str = "", inputs: Inputs = None
    ) -> str:
        if name not in self._declarations:
            self._declarations[name] = f"declare {result} @llvm.{name}({', '.join(k for k, _ in operands)})"
        call = f"call {result} @llvm.{name}({listed(operands)}){notes}"
        if result != "void":
            return self.emit(call, inputs)
        self.do(call)
        return ""

    def new_block(self) -> BasicBlock:
        self.blocks.append(BasicBlock(self.name()[1:]))
        return self.blocks[-1]

    def resume(self, block: BasicBlock) -> None:
        """Goes on in a block that was made by name, so that earlier code could branch to it."""
        self.blocks.append(block)
        self.block = block

    def close(self, terminator: Instruction | str) -> None:
        self.append(Instruction(terminator) if isinstance(terminator, str) else terminator)
        self.block.closed = True

    def go(self, target: BasicBlock, notes: str = "") -> None:
        self.close(branch_to(target.label, notes))

    def go_either(self, condition: str, yes: BasicBlock, no: BasicBlock, notes: str = "") -> None:
        text = f"br i1 {condition}, label %{yes.label}, label %{no.label}{notes}"
        self.close(Instruction(text, inputs=(condition,)))

    def fork(self, condition: str, *, likely: bool = False) -> tuple[BasicBlock, BasicBlock]:
        """The blocks for true and for false. Writing goes on in the first."""
        yes, no = self.new_block(), self.new_block()
        self.go_either(condition, yes, no, _LIKELY if likely else "")
        self.block = yes
        return yes, no

    def repeat(self, count: int, body: Callable[[Value], None], notes: str = NO_UNROLLING) -> None:
        """Runs `body` for each index below `count`, which is positive."""
        before, head, index = self.block, self.new_block(), self.name()
        self.go(head)
        self.block = head
        body(Value(I32, index))
        following = self.emit(f"add nuw nsw i32 {index}, 1", (index,))
        again, after = self.block, self.new_block()
        more = self.emit(f"icmp ult i32 {following}, {count}", (following,))
        self.go_either(more, head, after, notes)
        phi = f"phi i32 [0, %{before.label}], [{following}, %{again.label}]"
        head.instructions.insert(0, Instruction(phi, index, (following,)))
        self.block = after
