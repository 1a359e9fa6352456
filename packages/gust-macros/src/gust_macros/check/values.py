"""What an expression can evaluate to while it is checked. Only an `Expr` reaches the tree."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from types import FunctionType, GeneratorType, ModuleType
from typing import Any, Literal, NamedTuple, NoReturn, TypeAlias, TypeGuard

from gust_macros.tree import Apply, Buffer, Constant, Expr, Function, Length, Local, Memory, Shared
from gust_macros.types import Complex, Scalar, Texture, Type

# Reads a captured object from Python again, given the function that captures it.
Again: TypeAlias = Callable[[FunctionType], object]


class Opaque:
    """A captured object that only `Captures` may look into, so that no read of it goes unrecorded."""

    def __init__(self, thing: object) -> None:
        self._thing, self.kind = thing, type(thing)
        is_module = isinstance(thing, ModuleType)
        self.description = f"`{vars(thing).get('__name__')}`" if is_module else _of_class(thing)

    def _refuse(self, *arguments: object) -> NoReturn:
        raise AssertionError("a captured object is read through `Captures`")

    __bool__ = __eq__ = __format__ = _refuse
    __hash__ = object.__hash__


@dataclass(frozen=True, eq=False)
class Static:
    """A Python object that is known now: a literal with no type yet, None, a sequence, a function, a type."""

    value: object
    again: Again | None = None


@dataclass(frozen=True, eq=False)
class Items:
    """A tuple or a list whose literals have no type yet."""

    values: tuple["Value", ...]
    is_list: bool = False


@dataclass(frozen=True, eq=False)
class Wrapped:
    """`Ok(value)` or `Err(value)`, before the context gives the other half of its type."""

    ok: bool
    value: "Value"


@dataclass(frozen=True, eq=False)
class Ref:
    """A buffer, a workgroup array or a table, with the leading indices that have been applied to it."""

    memory: Memory
    indices: tuple[Expr, ...] = ()

    @property
    def rank(self) -> int:
        return (self.memory.rank if isinstance(self.memory, Buffer) else 1) - len(self.indices)

    @property
    def writable(self) -> bool:
        return is_writable(self.memory)


@dataclass(frozen=True, eq=False)
class Slice:
    start: "Value"
    stop: "Value"
    step: "Value"


# Gives an element from a frame, the operands and its indices.
Rule: TypeAlias = Callable[[Any, Sequence["Value"], Sequence[Expr]], "Value"]


@dataclass(frozen=True, eq=False)
class Computed:
    """An array that is kept nowhere. If it `is_pointwise`, its rule gets one element of each view.

    If it `is_part` of an array, as `a.real` is, NumPy shares its memory, so it must never be copied unasked.
    """

    rule: Rule
    operands: tuple["Value", ...]
    shape: tuple[Expr, ...]
    element: Type
    is_pointwise: bool
    is_part: bool = False


@dataclass(frozen=True, eq=False)
class Axis:
    """An axis of a view moves `along` one of its base's, or repeats one element."""

    along: int | None
    step: Expr
    length: Expr


@dataclass(frozen=True, eq=False)
class View:
    """Part of a memory, of an array in a variable, or of the result of arithmetic. Its numbers are i32.

    `origin` has an index for each axis of the base, those of nested arrays included. `name` is for messages.
    """

    base: Memory | Expr | Computed
    origin: tuple[Expr, ...]
    axes: tuple[Axis, ...]
    name: str = ""
    is_list: bool = False

    @property
    def rank(self) -> int:
        return len(self.axes)

    @property
    def shape(self) -> tuple[Expr, ...]:
        return tuple(axis.length for axis in self.axes)


class Cell(NamedTuple):
    """A variable of the function that is being checked, which a closure reads when it is called."""

    name: str
    spelling: str


@dataclass(frozen=True, eq=False)
class Bundle:
    """A record that holds arrays, or a function with what it captures. `kind` is the class, or the `Source`.

    A function's parts are its free variables and, as `name.default`, its defaults.
    """

    kind: object
    parts: Mapping[str, "Value | Cell"]


@dataclass(frozen=True, eq=False)
class Generated:
    """A call of a generator function. `shared` names the arguments that are the caller's own variables.

    `call` has the function and its arguments, to be called again where a name or another function takes this.
    """

    function: Function
    arguments: tuple[Expr, ...]
    shared: Mapping[Expr, str]
    item: Local
    call: Bundle


Value: TypeAlias = Expr | Static | Items | Wrapped | Ref | View | Slice | Bundle | Generated
NONE = Static(None)


@dataclass(frozen=True, eq=False)
class Typed:
    """A captured enum member, aggregate or result, as its parts. `conversions.lifted` makes a value of it."""

    type: Type | Literal["Ok", "Err"]
    parts: tuple["Captured", ...]


Captured: TypeAlias = Value | Typed


def is_writable(memory: Memory) -> bool:
    return memory.writable if isinstance(memory, Buffer) else isinstance(memory, Shared)


def is_invariant(expr: Expr, depth: int = 3) -> bool:
    """Whether it is a short expression of constants and lengths, which means the same in every function."""
    if isinstance(expr, Apply):
        return depth > 0 and all(is_invariant(operand, depth - 1) for operand in expr.operands)
    return isinstance(expr, Constant | Length)


def texture_of(value: Value) -> Texture | None:
    return value.memory.texture if isinstance(value, Ref) and isinstance(value.memory, Buffer) else None


def is_ndarray(thing: object) -> bool:
    """A NumPy array or scalar. This package does not import NumPy."""
    return hasattr(type(thing), "__array_interface__") and hasattr(thing, "tobytes")


def class_of(value: Static) -> type:
    return value.value.kind if isinstance(value.value, Opaque) else type(value.value)


def is_none(value: Value) -> bool:
    return isinstance(value, Static) and value.value is None


def is_generator(value: Value) -> bool:
    return isinstance(value, Generated) or (isinstance(value, Bundle) and value.kind is GeneratorType)


def is_literal(value: Value) -> TypeGuard[Static]:
    return isinstance(value, Static) and isinstance(value.value, int | float)


def is_number(value: Value) -> bool:
    return is_literal(value) or (isinstance(value, Expr) and isinstance(value.type, Scalar))


def is_complex(value: Value) -> bool:
    if isinstance(value, Static):
        return isinstance(value.value, complex)
    return isinstance(value, Expr) and isinstance(value.type, Complex)


def is_any_literal(value: Value) -> TypeGuard[Static]:
    """A real or a complex one."""
    return isinstance(value, Static) and isinstance(value.value, int | float | complex)


def is_any_number(value: Value) -> bool:
    return is_number(value) or is_complex(value)


def describe(value: Value) -> str:
    """A value as a message names it."""
    match value:
        case Expr():
            return f"`{value.type}`"
        case Items():
            return f"a {'list' if value.is_list else 'tuple'} of {len(value.values)}"
        case Bundle() if value.kind in (GeneratorType, range):
            return "a range" if value.kind is range else "a generator"
        case Bundle():
            return f"this `{value.kind.__name__}`" if isinstance(value.kind, type) else "a function"
        case Generated():
            return f"the generator `{value.function.name}(...)`"
        case Wrapped():
            return "`Ok(...)`" if value.ok else "`Err(...)`"
        case Slice():
            return "a slice"
        case View():
            return f"a view of `{value.name}`" if value.name else "an array"
        case Ref() if texture_of(value):
            return f"the texture `{value.memory.name}`"
        case Ref():
            return f"the {'buffer' if isinstance(value.memory, Buffer) else 'array'} `{value.memory.name}`"
    thing = value.value
    if (
        thing is None
        or isinstance(thing, float | complex)
        or (isinstance(thing, int) and thing.bit_length() < 200)
    ):
        return f"`{thing!r}`"
    if isinstance(thing, Opaque):
        return thing.description
    return f"`{thing.__name__}`" if callable(thing) and hasattr(thing, "__name__") else _of_class(thing)


def _of_class(thing: object) -> str:
    return f"a value of Python's type `{type(thing).__name__}`"


def is_constant_tuple(items: tuple[object, ...]) -> bool:
    """Whether a captured tuple holds only numbers, vectors, structs, text, and tuples or lists of those."""
    return all(
        is_constant_tuple(tuple(item))
        if type(item) is tuple
        else isinstance(item, int | float | complex | str | list | range | None)
        or (is_ndarray(item) and not getattr(item, "shape", ()))
        or (hasattr(type(item), "__gust__") and not hasattr(item, "device"))
        for item in items
    )
