"""The methods that a `GpuVec` has from NumPy's arrays, other than those of `operators.py`."""


class Methods:
    """Each calls a function of `namespace()`."""

    __slots__ = ()
