"""Prints expressions."""

import math
from collections.abc import Callable, Sequence

from gust_macros import primitives, tree
from gust_macros.convention import has_shape
from gust_macros.declarations import STAYS_IN_RANGE
from gust_macros.layout import is_packed
from gust_macros.slang.atomic_memory import Cell, element_cell
from gust_macros.slang.atomics import atomic
from gust_macros.slang.context import Context
from gust_macros.slang.conversions import bitcast, convert
from gust_macros.slang.guards import Guard
from gust_macros.slang.lowering import hoists
from gust_macros.slang.reports import index_check
from gust_macros.slang.spellings import PRIMITIVES
from gust_macros.slang.support import SUPPORT
from gust_macros.tree import Buffer, Expr, Function, Variable
from gust_macros.types import BOOL, F16, F32, F64, I32, U32, Array, Scalar, Vector

# Operations that need a support function unless their last operand is a harmless constant.
_GUARDED = {
    primitives.quotient: "gust_quotient",
    primitives.remainder: "gust_remainder",
    primitives.sqrt: "gust_sqrt",
    primitives.rsqrt: "gust_rsqrt",
}
_ORDERINGS = (
    primitives.less,
    primitives.less_equal,
    primitives.greater,
    primitives.greater_equal,
    primitives.minimum,
    primitives.maximum,
)


def _bounded_below(primitive: primitives.Primitive, operands: Sequence[Expr]) -> int | None:
    """The place of a computed operand, in a test against a constant that every number from zero up passes."""
    if primitive not in _ORDERINGS[:4]:
        return None
    place = int(primitive in (primitives.less, primitives.less_equal))
    bound, is_strict = operands[1 - place], primitive in (primitives.less, primitives.greater)
    if not isinstance(bound, tree.Constant) or isinstance(operands[place], tree.Access | tree.Constant):
        return None
    return place if bound.value < 0 or (bound.value == 0 and not is_strict) else None


def position_parameters(function: Function) -> list[str]:
    """Positions are passed down, since WGSL takes any global variable to differ between invocations."""
    return [f"gust_{which}" for which in sorted(function.effects.positions)]


class Expressions:
    """`text` gives a form that is safe as an operand, and `bare` leaves out the outer parentheses."""

    def __init__(self, context: Context, function: Function, local: Callable[[Variable], str]) -> None:
        self.context, self.declare, self.local = context, context.declare, local
        self._guards, self._is_users = function in context.guarded, not function.builtin
        self._stays_in_range = STAYS_IN_RANGE in getattr(function.origin, "__globals__", ())

    def text(self, expr: Expr) -> str:
        text, compound = self._print(expr)
        return f"({text})" if compound else text

    def bare(self, expr: Expr) -> str:
        return self._print(expr)[0]

    def stored(self, expr: Expr) -> str:
        return f"uint({self.bare(expr)})" if expr.type == BOOL else self.bare(expr)

    def _print(self, expr: Expr) -> tuple[str, bool]:
        match expr:
            case tree.Apply():
                return self._apply(expr)
            case tree.Logical():
                symbol = "&&" if expr.operator == "and" else "||"
                return f"{self.text(expr.left)} {symbol} {self.text(expr.right)}", True
            case tree.Conditional():
                return (
                    f"{self.text(expr.condition)} ? {self.text(expr.then)} : {self.text(expr.otherwise)}",
                    True,
                )
            case tree.Element() | tree.Quad() | tree.Part() | tree.Item():
                return (f"{self._load(expr)} != 0u", True) if expr.type == BOOL else (self._load(expr), False)
        return self._primary(expr), False

    def _primary(self, expr: Expr) -> str:
        match expr:
            case tree.Constant(type=Scalar() as of):
                return self.declare.constant(of, expr.value)
            case tree.Zero():
                return self.declare.zero(expr.type)
            case tree.Local():
                return self.local(expr.variable)
            case tree.Position():
                return f"gust_{expr.which}"
            case tree.Lane():
                return "int(WaveGetLaneIndex())" if expr.which == "lane" else "int(WaveGetLaneCount())"
            case tree.Extent():
                return self.context.field(expr.axis)
            case tree.Checked():
                return self._checked(expr.index, expr.length, expr.site)
            case tree.Length():
                return self.context.length(expr.buffer, expr.axis)
            case tree.Construct() if not isinstance(expr.type, Scalar):
                return self.declare.construct(expr.type, [self.stored(operand) for operand in expr.operands])
            case tree.Splat():
                return f"{self.declare.type(expr.type)}({self.bare(expr.operand)})"
            case tree.Convert(type=Scalar() as to, operand=Expr(type=Scalar() as of)):
                return convert(self.declare, self.bare(expr.operand), of, to)
            case tree.Bitcast() if expr.type == F32 and (
                self.context.options.browser or self.context.options.fast_maths
            ):
                # A browser refuses an infinity or a NaN whose bits Slang has worked out, and FXC loses a -0.0.
                return f"{self.declare.support('gust_float')}(asuint({self.bare(expr.operand)}))"
            case tree.Bitcast():
                return bitcast(self.declare, self.bare(expr.operand), expr.operand.type, expr.type)
            case tree.Call():
                return self.call(expr.function, expr.arguments)
        raise tree.UnknownNodeError("Slang", expr)

    def call(self, function: Function, arguments: Sequence[Expr]) -> str:
        texts = [*position_parameters(function), *map(self.bare, arguments)]
        return f"{self.declare.names.of(function, function.name)}({', '.join(texts)})"

    def _apply(self, expr: tree.Apply) -> tuple[str, bool]:
        primitive, operands = expr.primitive, expr.operands
        of, last = operands[0].type, operands[-1]
        name = PRIMITIVES[primitive]
        if primitive is primitives.fast_path and hoists(self.context.options):
            return self._print(last)
        if isinstance(of, Scalar):
            known = last.value if isinstance(last, tree.Constant) else None
            if (
                primitive is primitives.divide
                and known
                and abs(math.frexp(known)[0]) == 0.5
                and 1e-30 < abs(known) < 1e30
                and of != F16
            ):
                return f"{self.text(operands[0])} * {self.declare.constant(of, 1 / known)}", True
            if primitive is primitives.divide and known == 0 and of == F32:
                hidden = f"{self.declare.support('gust_keep', of)}({self.bare(last)})"
                return f"{self.text(operands[0])} / {hidden}", True
            varying = not any(isinstance(operand, tree.Constant) for operand in operands)
            if of.kind == "float" and primitive.gives_bool and varying:
                # NVIDIA's driver takes `x >= x` to be true, NaN or not, if it sees one value on both sides.
                operands = (operands[0], last := tree.Apply(of, primitives.keep, (last,)))
            if (
                of.kind == "float"
                and self._is_users
                and (place := _bounded_below(primitive, operands)) is not None
            ):
                # It takes `abs(x) >= 0` to be true as well.
                kept = tree.Apply(of, primitives.keep, (operands[place],))
                operands = (operands[0], last := kept) if place else (kept, last)
            if of == U32 and primitive in _ORDERINGS and self.context.options.fxc:
                # Where FXC knows the range of both sides, it takes a number from 2^31 up to be negative.
                hidden = f"({self.text(last)} ^ {self.declare.support('gust_zero')}())"
                first = self.text(operands[0])
                return (
                    (f"{name}({first}, {hidden})", False)
                    if name.isidentifier()
                    else (f"{first} {name} {hidden}", True)
                )
            if primitive in _GUARDED and not known:
                name = _GUARDED[primitive]
            elif primitive is primitives.absolute and of.kind == "int":
                name = "gust_abs"
            elif primitive is primitives.not_equal and of.kind == "float":
                name = "gust_differ"
            elif primitive in (primitives.trunc, primitives.round_even) and of == F64:
                name = f"gust_{primitive.name}"
            elif of == BOOL and name in "&|^":
                return f"(uint({self.bare(operands[0])}) {name} uint({self.bare(last)})) != 0u", True
            if name in SUPPORT:
                self.declare.support(name, of)
        if name.isidentifier():
            return f"{name}({', '.join(map(self.bare, operands))})", False
        if name in ("<<", ">>") and isinstance(of, Scalar) and of.words > 1:
            return f"{self.text(operands[0])} {name} uint({self.bare(last)})", True
        if len(operands) == 2:
            return f"{self.text(operands[0])} {name} {self.text(last)}", True
        element = of.element if isinstance(of, Vector) else of
        assert isinstance(element, Scalar)
        # WGSL has no minus sign for unsigned numbers, and Slang prints a vector's -(a + b) as 0 - a + b.
        if name == "-" and (element.kind == "uint" or element is not of):
            if element.kind == "float":
                return f"{self.text(last)} * (-1.0f)", True
            return f"{self.declare.zero(of)} - {self.text(last)}", True
        return name + self.text(last), True

    def _load(self, expr: Expr) -> str:
        if self._has_atomics(expr):
            return atomic(self.context, self.cell(expr), "load", ())
        if isinstance(expr.type, Vector) and _is_packed(expr):
            return f"{self.declare.support('gust_unpack', expr.type.element)}({self.place(expr, load=True)})"
        return self.place(expr, load=True)

    def store(self, place: Expr, value: Expr) -> str:
        if isinstance(place, tree.Local):
            return f"{self.local(place.variable)} = {self.bare(value)};"
        text = self.stored(value)
        if self._has_atomics(place):
            return atomic(self.context, self.cell(place), "store", [text]) + ";"
        if isinstance(place.type, Vector) and _is_packed(place):
            text = f"{self.declare.support('gust_pack', place.type.element)}({text})"
        return f"{self.place(place)} = {text};"

    def _has_atomics(self, place: Expr) -> bool:
        return isinstance(base := tree.root(place), tree.Element) and self.context.has_atomics(base.memory)

    def cell(self, place: Expr) -> Cell:
        """A place in a memory that has atomics."""
        match place:
            case tree.Part():
                return self.cell(place.base).part(self.context, place.index)
            case tree.Item(base=Expr(type=Vector(count=count) | Array(count=count))):
                index = self._checked(place.index, tree.Constant(I32, count), place.site)
                return self.cell(place.base).item(self._pinned(index, place.index))
        assert isinstance(place, tree.Element)
        return element_cell(self.context, place.memory, self.index(place))

    def place(self, expr: Expr, *, load: bool = False) -> str:
        """The stored form of an element, a part or an item."""
        match expr:
            case tree.Element() if expr.memory in self.context.effects.quads:
                index = self.index(expr)
                quad = self._element(expr.memory, f"{index} >> 2u", load)
                if load and self.context.options.fxc and expr.type == F32:
                    # See `passes/fxc.py`.
                    return f"{self.declare.support('gust_pick', F32)}({quad}, {index} & 3u)"
                return f"{quad}[{index} & 3u]"
            case tree.Element():
                return self._element(expr.memory, self.index(expr), load)
            case tree.Quad(indices=(number,)):
                text = f"uint({self.bare(number)})"
                # One with no message is a stream's, whose last four may reach into its padding.
                if self._guards and expr.site.parts and isinstance(expr.memory, Buffer):
                    guard = Guard(expr.site, self.context.length(expr.memory, 0), is_quad=True)
                    text = f"{self.context.guards.function(guard)}({text})"
                return self._element(expr.memory, self._pinned(text, number), load)
            case tree.Part() if _is_packed(expr.base):
                return f"{self.place(expr.base, load=load)}.v[{expr.index}]"
            case tree.Part() if not isinstance(expr.base.type, Scalar):
                return self.place(expr.base, load=load) + self.declare.member(expr.base.type, expr.index)
            case tree.Item(base=Expr(type=Vector(count=count) | Array(count=count))):
                index = self._pinned(
                    self._checked(expr.index, tree.Constant(I32, count), expr.site), expr.index
                )
                return f"{self.place(expr.base, load=load)}{'.v' if _is_packed(expr.base) else ''}[{index}]"
        return self.text(expr)

    def _element(self, memory: tree.Memory, index: str, load: bool) -> str:
        name = self.context.name(memory)
        return f"{name}.Load({index})" if load and self.context.is_volatile(memory) else f"{name}[{index}]"

    def index(self, element: tree.Element) -> str:
        """The flat index, as a uint."""
        if not element.indices:
            return "0u"
        if not element.is_flat:
            raise tree.UnknownNodeError("Slang", element)
        return self._pinned(self.bare(element.indices[0]), element.indices[0])

    def _pinned(self, text: str, index: Expr) -> str:
        may_change = any(isinstance(node, tree.Local | tree.Access | tree.Call) for node in tree.walk(index))
        return f"{self.declare.support('gust_at')}({text})" if may_change else text

    def _checked(self, index: Expr, bound: Expr, site: tree.Site) -> str:
        """The device keeps a buffer's index in bounds. An index below a fixed bound is kept so here."""
        length, fixed = self.text(bound), isinstance(bound, tree.Constant)
        if isinstance(index, tree.Constant):
            text = self.declare.constant(U32, index.value % (1 << 32))
        else:
            text = self.text(index) if index.type == U32 else f"uint({self.bare(index)})"
        if fixed and self.context.ranges.is_below(index, int(length)):
            return text
        if self.context.options.debug:
            return f"{index_check(self.context)}({text}, {length}, {self.context.site_number(site)}u)"
        if self._guards and site.parts and not self._is_own_element(index, bound):
            text = self._guarded(text, bound, site)
        return f"{self.declare.support('gust_clamp_index')}({text}, {length}u)" if fixed else text

    def _is_own_element(self, index: Expr, length: Expr) -> bool:
        """Whether it is `id.x`, in a buffer that has an element for each invocation."""
        context = self.context
        if context.effects.whole_groups or not isinstance(length, tree.Length) or has_shape(length.buffer):
            return False
        return context.ranges.is_thread_x(index)

    def _guarded(self, index: str, length: Expr, site: tree.Site) -> str:
        guards = self.context.guards
        if not isinstance(length, tree.Length | tree.Constant):
            return f"{guards.function(Guard(site, None))}({index}, {self.bare(length)})"
        function = guards.function(Guard(site, self.text(length)))
        # Only an empty buffer can fail such a function, and a constant finds that at no cost.
        return f"({index} + {function}(0u))" if self._stays_in_range else f"{function}({index})"


def _is_packed(expr: Expr) -> bool:
    return isinstance(expr, tree.Element) and isinstance(expr.memory, Buffer) and is_packed(expr.type)
