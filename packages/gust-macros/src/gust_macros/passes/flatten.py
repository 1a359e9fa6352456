"""Gives each element one flat index, which is made of the checked index of each axis."""

from gust_macros import primitives as p
from gust_macros.tree import Apply, Buffer, Checked, Constant, Convert, Element, Expr, Function, Kernel, Length
from gust_macros.tree.rewrite import Rewriter
from gust_macros.types import I32, U32, U64


def flatten(kernel: Kernel, all_long: bool = False) -> Kernel:
    """With `all_long`, every buffer's flat index has 64 bits, which is what a CPU's scalar code wants."""
    return _Flatten(all_long).kernel(kernel)


class _Flatten(Rewriter):
    def __init__(self, all_long: bool) -> None:
        super().__init__()
        self._all_long = all_long

    def concerns(self, function: Function) -> bool:
        return bool(function.effects.reads or function.effects.writes)

    def expression(self, expr: Expr) -> Expr:
        if type(expr) is not Element or expr.is_flat or not expr.indices:
            return self.rebuilt(expr)
        memory, flat = expr.memory, None
        of = U64 if isinstance(memory, Buffer) and (memory.is_long or self._all_long) else U32
        for axis, index in enumerate(expr.indices):
            length = Length(I32, memory, axis) if isinstance(memory, Buffer) else Constant(I32, memory.count)
            checked: Expr = Checked(U32, self.expression(index), length, expr.site)
            checked = checked if of is U32 else Convert(of, checked)
            if flat is not None:
                checked = Apply(of, p.add, (Apply(of, p.multiply, (flat, Convert(of, length))), checked))
            flat = checked
        assert flat is not None
        return Element(expr.type, memory, (flat,), expr.site, is_flat=True)
