"""What a device is told about a matrix product that its library is to compute."""

from typing import NamedTuple


class Factor(NamedTuple):
    """How one side of a product lies in its storage: matrix after matrix, with no gaps."""

    # Whether each matrix lies column by column.
    is_transposed: bool = False
    # Whether there is one matrix, which serves every product of the stack.
    is_shared: bool = False


class Product(NamedTuple):
    """`out[i] = a[i] @ b[i]` for each `i` below `count`. `out` lies row by row, and no size is zero.

    `a` has `rows` by `depth` elements, and `b` has `depth` by `columns`. `dtype` is NumPy's name for them all.
    """

    dtype: str
    count: int  # type: ignore[assignment]
    rows: int
    columns: int
    depth: int
    a: Factor = Factor()
    b: Factor = Factor()

    @property
    def shapes(self) -> tuple[tuple[int, int, int], ...]:
        """Those of `a`, `b` and `out` as they lie, in row-major order."""

        def shape(factor: Factor, rows: int, columns: int) -> tuple[int, int, int]:
            count = 1 if factor.is_shared else self.count
            return (count, columns, rows) if factor.is_transposed else (count, rows, columns)

        out = self.count, self.rows, self.columns
        return shape(self.a, self.rows, self.depth), shape(self.b, self.depth, self.columns), out
