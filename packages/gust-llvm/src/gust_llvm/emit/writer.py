"""Values, and the instructions and blocks of one LLVM function."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple, TypeAlias

from gust_llvm.spelling import literal, register_type
from gust_macros.tree import Expr, Stmt, UnknownNodeError
from gust_macros.types import BOOL, Scalar

LIKELY = ', !prof !{!"branch_weights", i32 2000, i32 1}'
UNLIKELY = ', !prof !{!"branch_weights", i32 1, i32 2000}'


class Value(NamedTuple):
    """A scalar in a register. It prints as an operand, with its type."""

    type: Scalar
    text: str

    def __str__(self) -> str:
        return f"{register_type(self.type)} {self.text}"


Leaves: TypeAlias = tuple[Value, ...]


def constant(of: Scalar, number: float) -> Value:
    return Value(of, literal(of, number))


TRUE, FALSE = constant(BOOL, True), constant(BOOL, False)


def unknown(what: Expr | Stmt | str) -> UnknownNodeError:
    return UnknownNodeError("the compiler for CUDA and HIP", what)


class Writer:
    """Code that follows a branch or a return goes into a block that nothing reaches."""

    def __init__(self) -> None:
        # The prologue comes before all other code, and never branches.
        self.prologue: list[str] = []
        self.lines: list[str] = []
        self.block, self._count = "start", 0

    def render(self, heading: str) -> str:
        lines = ["entry:", *self.prologue, "br label %start", "start:", *self.lines]
        return f"define {heading} {{\n  " + "\n  ".join(lines) + "\n}\n"

    def name(self) -> str:
        self._count += 1
        return f"%v{self._count}"

    def label(self) -> str:
        return self.name()[1:]

    def do(self, text: str) -> None:
        """Adds an instruction that has no result."""
        self.lines.append(text)

    def emit(self, text: str) -> str:
        name = self.name()
        self.lines.append(f"{name} = {text}")
        return name

    def value(self, of: Scalar, text: str) -> Value:
        return Value(of, self.emit(text))

    def binary(self, instruction: str, a: Value, b: Value | int) -> Value:
        of = BOOL if instruction[1:4] == "cmp" else a.type
        return self.value(of, f"{instruction} {a}, {b if isinstance(b, int) else b.text}")

    def cast(self, instruction: str, value: Value, to: Scalar) -> Value:
        return self.value(to, f"{instruction} {value} to {register_type(to)}")

    def select(self, condition: Value, then: Value, otherwise: Value) -> Value:
        return then if condition == TRUE else self.value(then.type, f"select {condition}, {then}, {otherwise}")

    def both(self, a: Value, b: Value) -> Value:
        return b if a == TRUE else a if b == TRUE else self.binary("and", a, b)

    def intrinsic(self, name: str, result: Scalar, *operands: Value | str) -> Value:
        """LLVM declares an intrinsic by itself, and adds the types to its name."""
        return self.value(result, f"call {register_type(result)} @llvm.{name}({', '.join(map(str, operands))})")

    def start(self, label: str) -> None:
        self.lines.append(f"{label}:")
        self.block = label

    def go(self, label: str, then: str | None = None, notes: str = "") -> None:
        """Branches to `label`. Writing goes on in the block `then`."""
        self.close(f"br label %{label}{notes}", then)

    def close(self, terminator: str, then: str | None = None) -> None:
        self.do(terminator)
        self.start(then or self.label())

    def fork(self, condition: Value, otherwise: str, notes: str = "") -> None:
        """Writing goes on where the condition holds."""
        then = self.label()
        self.close(f"br {condition}, label %{then}, label %{otherwise}{notes}", then)

    def join(self, *sources: tuple[Value, str]) -> Value:
        """The value that came from each block. It must stand at the start of its own."""
        of = sources[0][0].type
        pairs = ", ".join(f"[{value.text}, %{block}]" for value, block in sources)
        return self.value(of, f"phi {register_type(of)} {pairs}")

    @contextmanager
    def when(self, condition: Value, notes: str = "") -> Iterator[None]:
        if condition == TRUE:
            yield
            return
        after = self.label()
        self.fork(condition, after, notes)
        yield
        self.go(after, after)
