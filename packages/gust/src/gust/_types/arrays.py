"""What vectors and matrices have in common with NumPy's arrays, on the host."""

import operator
from numbers import Real
from typing import TYPE_CHECKING, Any, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

Mask: TypeAlias = NDArray[np.bool_]


class _Equalities(np.ndarray[Any, Any]):
    """`v == 0` has an answer for each component. As a whole, a vector is still equal to no number."""

    whole: bool | None = None

    def __bool__(self) -> bool:
        return super().__bool__() if self.whole is None else self.whole

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return np.asarray(array)[()]

    def __repr__(self) -> str:
        return repr(np.asarray(self))


class SmallArray:
    __slots__ = ()
    # Makes `np.float32(2) * v` a vector and not an array.
    __array_priority__ = 1.0

    def _equalities(self, other: object, *, are_wanted: bool) -> Any:
        if not isinstance(other, Real | np.ndarray):
            return NotImplemented
        test = operator.eq if are_wanted else operator.ne
        if isinstance(other, np.ndarray | np.generic):
            return test(np.asarray(self), other)
        mask = test(np.asarray(self), other).view(_Equalities)
        mask.whole = not are_wanted
        return mask

    def __ne__(self, other: object) -> Any:
        return not self == other if isinstance(other, SmallArray) else self._equalities(other, are_wanted=False)

    @property
    def shape(self) -> tuple[int, ...]:
        return np.asarray(self).shape

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return np.asarray(self).size

    if TYPE_CHECKING:

        def _ordered(self, other: "Self | NDArray[Any] | float", /) -> Mask: ...
        def _reduced(self, axis: int | None = None) -> Any: ...
        def _flat(self) -> NDArray[Any]: ...
        def dot(self, other: "SmallArray | NDArray[Any]", /) -> Any: ...
        def astype(self, dtype: type, /) -> NDArray[Any]: ...
        def reshape(self, *shape: int | tuple[int, ...]) -> NDArray[Any]: ...
        def diagonal(self) -> NDArray[Any]: ...
        def trace(self) -> float: ...
        def clip(self, min: float | None = None, max: float | None = None) -> NDArray[Any]: ...

        __lt__ = __le__ = __gt__ = __ge__ = _ordered
        sum = prod = mean = var = std = min = max = argmin = argmax = any = all = _reduced
        ravel = flatten = _flat


def _numpys(name: str) -> Any:
    return lambda self, *arguments, **keywords: getattr(np.asarray(self), name)(
        *map(_plain, arguments), **keywords
    )


for _name in (
    *("__lt__", "__le__", "__gt__", "__ge__"),
    *("sum", "prod", "mean", "var", "std", "min", "max", "argmin", "argmax", "any", "all"),
    *("dot", "astype", "reshape", "diagonal", "trace", "clip", "ravel", "flatten"),
):
    setattr(SmallArray, _name, _numpys(_name))


def _plain(value: Any) -> Any:
    return np.asarray(value) if isinstance(value, SmallArray) else value


def beside_array(name: str, left: Any, right: Any) -> Any:
    """An operator with a NumPy array on one side gives an array."""
    if not isinstance(left, np.ndarray) and not isinstance(right, np.ndarray):
        return NotImplemented
    return getattr(operator, f"__{name}__")(_plain(left), _plain(right))
