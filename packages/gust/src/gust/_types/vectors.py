"""Vectors on the host, with the arithmetic that they have in a kernel."""

import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from numbers import Real
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Self, TypeAlias, TypeVar, overload

import numpy as np
from numpy.typing import NDArray

from gust._types.arrays import SmallArray, beside_array
from gust._types.scalars import convert, scalar_of
from gust._types.swizzles import Swizzles2, Swizzles3, Swizzles4
from gust_macros import primitives, types
from gust_macros.declarations import Form
from gust_macros.types import F32, F64, I32, U32, Scalar

S = TypeVar("S")
F = TypeVar("F")
I = TypeVar("I")  # noqa: E741
Part: TypeAlias = "float | Iterable[Any]"


def swizzle(name: str, count: int) -> list[int] | None:
    """The components that a name such as `zy` or `rgb` picks from a vector of that size."""
    for letters in ("xyzw"[:count], "rgba"[:count]):
        if 0 < len(name) <= 4 and all(letter in letters for letter in name):
            return [letters.index(letter) for letter in name]
    return None


def vector_of(element: Scalar, components: Iterable[Any]) -> Any:
    items = list(components)
    return _CLASSES[types.Vector(element, len(items))](*items)


def show(number: float, element: Scalar = F32) -> str:
    """A float by the shortest text that identifies it."""
    if not isinstance(number, float) or element == F64:
        return repr(number)
    # Python reads text through an f64, and that second rounding takes 7.038531e-26 to the f32 beside it.
    short = float(str(np.float32(number)))
    return repr(short if convert(short, F32) == number else number)


def flattened(parts: Iterable[Any]) -> list[Any]:
    """Opens vectors, matrices, sequences and arrays to any depth, as a constructor in a kernel does."""
    numbers = []
    for part in parts:
        if isinstance(part, float | int | str | bytes):
            numbers.append(part)
        elif isinstance(part, np.ndarray):
            numbers += part.flat
        elif isinstance(part, Vector | Sequence) or isinstance(getattr(part, "__gust__", None), types.Matrix):
            numbers += flattened(part)
        else:
            numbers.append(part)
    return numbers


class Vector(SmallArray, Generic[S]):
    """Built from nothing (zero), one scalar (a splat), or scalars, vectors and sequences that fill it.

    Components may also be given by name, as in `Vec3(1, y=2, z=3)`.
    """

    __slots__ = ("_items",)
    __hash__: ClassVar[None] = None  # type: ignore[assignment]
    _type: ClassVar[types.Vector]
    _items: list[Any]

    def __init_subclass__(cls, element: Scalar | None = None, count: int = 0) -> None:
        super().__init_subclass__()
        if element:
            cls._type = cls.__gust__ = types.Vector(element, count)  # type: ignore[attr-defined]
            _CLASSES[cls._type] = cls

    def __init__(self, *parts: Part, **named: float) -> None:
        items, count, element = flattened(parts), self._type.count, self._type.element
        if named:
            missing = list("xyzw"[len(items) : count])
            if set(named) != set(missing):
                raise TypeError(
                    f"{self._type} is missing the components {missing}, but was given {list(named)}"
                )
            items += [named[name] for name in missing]
        elif not parts or (len(items) == 1 and items[0] is parts[0]):
            items = (items or [0]) * count
        if len(items) != count:
            raise TypeError(f"{self._type} takes {count} components, but was given {len(items)}")
        if not element.is_integer:  # As in `Vec2("inf", 0)`.
            items = [float(item) if isinstance(item, str) else item for item in items]
        object.__setattr__(self, "_items", [convert(item, element) for item in items])

    def copy(self) -> Self:
        return type(self)(self)

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        return type(self), tuple(self._items)

    def __repr__(self) -> str:
        return f"{self._type}({', '.join(show(item, self._type.element) for item in self._items)})"

    def __len__(self) -> int:
        return self._type.count

    def __iter__(self) -> Iterator[S]:
        return iter(self._items)

    @overload
    def __getitem__(self, index: int) -> S: ...
    @overload
    def __getitem__(self, index: slice | tuple[slice | None, ...]) -> Any: ...
    def __getitem__(self, index: Any) -> Any:
        if not isinstance(index, slice | tuple):
            return self._items[operator.index(index)]
        part = np.asarray(self)[index]
        return vector_of(self._type.element, part) if isinstance(index, slice) and len(part) > 1 else part

    @overload
    def __setitem__(self, index: int, value: S) -> None: ...
    @overload
    def __setitem__(self, index: slice, value: Part) -> None: ...
    def __setitem__(self, index: int | slice, value: Any) -> None:
        element = self._type.element
        if isinstance(index, slice):
            places = range(len(self))[index]
            for place, item in zip(places, np.broadcast_to(value, len(places)).tolist(), strict=True):
                self[place] = item
            return
        if element.is_integer and isinstance(value, float | np.floating):
            raise TypeError(f"storing a float in {self._type} needs a conversion: write {element}(x)")
        self._items[operator.index(index)] = convert(value, element)

    def __matmul__(self, other: "Vector[S] | NDArray[Any]") -> S:
        if not isinstance(other, Vector):
            return beside_array("matmul", self, other)  # type: ignore[no-any-return]
        products = operator.mul(self, other)
        result: S = type(products)(sum(products))[0]
        return result

    def __rmatmul__(self, other: NDArray[Any]) -> Any:
        return beside_array("matmul", other, self)

    def __eq__(self, other: object) -> Any:
        if not isinstance(other, Vector):
            return self._equalities(other, are_wanted=True)
        # A list would find a NaN equal to itself.
        return len(self) == len(other) and all(map(operator.eq, self, other))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError(f"{self._type} cannot become an array without a copy")
        return np.array(self._items, self._type.element.code if dtype is None else dtype)

    def __neg__(self) -> Self:
        return self._each(operator.neg)

    def __pos__(self) -> Self:
        return self.copy()

    def __abs__(self) -> Self:
        return self._each(abs)

    def _each(self, function: Callable[[Any], Any]) -> Self:
        result: Self = vector_of(self._type.element, map(function, self._items))
        return result

    def _pick(self, name: str) -> list[int]:
        picked = swizzle(name, self._type.count)
        if picked is None:
            raise AttributeError(f"{self._type} has no attribute {name!r}")
        return picked

    if TYPE_CHECKING:
        # Their bodies are in `gust._library.methods`.
        def norm(self, eps: float = 0) -> float: ...
        def norm_sqr(self) -> S: ...
        def normalized(self, eps: float = 0) -> Self: ...
        def cross(self, other: Self) -> Any: ...
        def outer_product(self, other: Self) -> Any: ...

    # Hidden from type checkers, which would otherwise accept any name.
    if not TYPE_CHECKING:

        def __getattr__(self, name):
            items = [self._items[index] for index in self._pick(name)]
            return vector_of(self._type.element, items) if len(items) > 1 else items[0]

        def __setattr__(self, name, value):
            picked = self._pick(name)
            if len(set(picked)) < len(picked):
                raise AttributeError(f"cannot assign to .{name}, which repeats a component")
            values = list(value) if isinstance(value, Vector) else [value]
            if len(values) != len(picked):
                raise TypeError(f".{name} takes {len(picked)} components, but was given {len(values)}")
            for index, item in zip(picked, values, strict=True):
                self[index] = item


_CLASSES: dict[types.Vector, type[Vector[Any]]] = {}


class Floats(Vector[float], Generic[I]):
    """`I` is the vectors of the same size that convert to this one."""

    __slots__ = ()
    if TYPE_CHECKING:

        def _arithmetic(self, other: Self | I | float, /) -> Self: ...

        __add__ = __sub__ = __mul__ = __truediv__ = __floordiv__ = __mod__ = __pow__ = _arithmetic
        __radd__ = __rsub__ = __rmul__ = __rtruediv__ = __rfloordiv__ = __rmod__ = __rpow__ = _arithmetic


class Integers(Vector[int], Generic[F]):
    """`F` is the float vector of the same size."""

    __slots__ = ()

    def __invert__(self) -> Self:
        return self._each(operator.invert)

    if TYPE_CHECKING:

        @overload
        def _arithmetic(self, other: Self | int, /) -> Self: ...
        @overload
        def _arithmetic(self, other: F | float, /) -> F: ...
        def _arithmetic(self, other: Any, /) -> Any: ...
        def _division(self, other: Self | F | float, /) -> F: ...
        # Only so that NumPy's arrays, whose integer indices must have it, still match the buffers' protocols.
        def __index__(self) -> int: ...
        def _bits(self, other: Self | int, /) -> Self: ...

        __add__ = __sub__ = __mul__ = __floordiv__ = __mod__ = __pow__ = _arithmetic
        __radd__ = __rsub__ = __rmul__ = __rfloordiv__ = __rmod__ = __rpow__ = _arithmetic
        __truediv__ = __rtruediv__ = _division
        __and__ = __or__ = __xor__ = __lshift__ = __rshift__ = _bits
        __rand__ = __ror__ = __rxor__ = __rlshift__ = __rrshift__ = _bits


class Vec2(Floats["IVec2 | UVec2"], Swizzles2[float, "Vec2", "Vec3", "Vec4"], element=F32, count=2):
    __slots__ = ()


class Vec3(Floats["IVec3 | UVec3"], Swizzles3[float, "Vec2", "Vec3", "Vec4"], element=F32, count=3):
    __slots__ = ()


class Vec4(Floats["IVec4 | UVec4"], Swizzles4[float, "Vec2", "Vec3", "Vec4"], element=F32, count=4):
    __slots__ = ()


class DVec2(Floats["Vec2 | IVec2 | UVec2"], Swizzles2[float, "DVec2", "DVec3", "DVec4"], element=F64, count=2):
    __slots__ = ()


class DVec3(Floats["Vec3 | IVec3 | UVec3"], Swizzles3[float, "DVec2", "DVec3", "DVec4"], element=F64, count=3):
    __slots__ = ()


class DVec4(Floats["Vec4 | IVec4 | UVec4"], Swizzles4[float, "DVec2", "DVec3", "DVec4"], element=F64, count=4):
    __slots__ = ()


class IVec2(Integers[Vec2], Swizzles2[int, "IVec2", "IVec3", "IVec4"], element=I32, count=2):
    __slots__ = ()


class IVec3(Integers[Vec3], Swizzles3[int, "IVec2", "IVec3", "IVec4"], element=I32, count=3):
    __slots__ = ()


class IVec4(Integers[Vec4], Swizzles4[int, "IVec2", "IVec3", "IVec4"], element=I32, count=4):
    __slots__ = ()


class UVec2(Integers[Vec2], Swizzles2[int, "UVec2", "UVec3", "UVec4"], element=U32, count=2):
    __slots__ = ()


class UVec3(Integers[Vec3], Swizzles3[int, "UVec2", "UVec3", "UVec4"], element=U32, count=3):
    __slots__ = ()


class UVec4(Integers[Vec4], Swizzles4[int, "UVec2", "UVec3", "UVec4"], element=U32, count=4):
    __slots__ = ()


if TYPE_CHECKING:
    SV_DispatchThreadID = IVec3
else:

    class SV_DispatchThreadID(IVec3):
        """A kernel's first parameter: the invocation's place in the extent, as an `IVec3`."""

        __slots__ = ()
        __gust__ = Form("SV_DispatchThreadID")


def _ieee(function: np.ufunc) -> Callable[[float, float], float]:
    def apply(a: float, b: float) -> float:
        with np.errstate(all="ignore"):
            return float(function(a, b))

    return apply


def _integer_power(base: int, exponent: int) -> int:
    if exponent < 0:
        raise ValueError("an integer vector takes no negative exponent: convert it to floats first")
    return pow(base, exponent, 1 << 32)


# For each operator: what it does to integers, and to floats.
_OPERATORS: dict[str, tuple[Callable[..., Any] | None, Callable[..., Any] | None]] = {
    "add": (operator.add, operator.add),
    "sub": (operator.sub, operator.sub),
    "mul": (operator.mul, operator.mul),
    "truediv": (None, primitives.divide.host),
    "floordiv": (operator.floordiv, _ieee(np.floor_divide)),
    "mod": (operator.mod, _ieee(np.remainder)),
    "pow": (_integer_power, _ieee(np.power)),
    "and": (operator.and_, None),
    "or": (operator.or_, None),
    "xor": (operator.xor, None),
    "lshift": (lambda a, count: a << count % 32, None),
    "rshift": (lambda a, count: a >> count % 32, None),
}


def _operate(name: str, left: Any, right: Any) -> Any:
    operands = left, right
    if not all(isinstance(operand, Vector | Real) for operand in operands):
        return beside_array(name, left, right)
    counts = {len(operand) for operand in operands if isinstance(operand, Vector)}
    if len(counts) > 1:
        raise TypeError(f"{left._type} and {right._type} differ in size")
    elements = [x._type.element if isinstance(x, Vector) else scalar_of(x) for x in operands]
    if wide := [element for element in elements if element and not element.is_word and element != F64]:
        raise TypeError(f"no vector holds {wide[0]}: convert it to a 32-bit type first")
    on_integers, on_floats = _OPERATORS[name]
    function, element = on_integers, elements[0] or elements[1]
    if on_integers is None or F32 in elements or F64 in elements:
        function, element = on_floats, F64 if F64 in elements else F32
    if function is None or element is None:
        return NotImplemented
    if element.is_integer and I32 in elements and U32 in elements and not name.endswith("shift"):
        raise TypeError("arithmetic on i32 with u32 needs a conversion")
    (count,) = counts
    columns = [x if isinstance(x, Vector) else [x] * count for x in operands]
    pairs = zip(*columns, strict=True)
    return vector_of(element, (function(convert(a, element), convert(b, element)) for a, b in pairs))


for _name in _OPERATORS:
    setattr(Vector, f"__{_name}__", lambda self, other, name=_name: _operate(name, self, other))
    setattr(Vector, f"__r{_name}__", lambda self, other, name=_name: _operate(name, other, self))
