"""The methods of vectors and matrices that Taichi has. One body serves the host and kernels."""

from typing import Any

from gust._library import geometry
from gust._library.linalg.public import outer
from gust._library.powers import sqrt
from gust._types.matrices import Matrix
from gust._types.vectors import Vector


def norm_sqr(self: Any) -> Any:
    """The square of the length."""
    return self @ self


def norm(self: Any, eps: Any = 0) -> Any:
    """The length. `eps` is added to its square."""
    return sqrt(self @ self + eps)


def normalized(self: Any, eps: Any = 0) -> Any:
    """Divided by its length, to which `eps` is added."""
    return self / (sqrt(self @ self) + eps)


def cross(self: Any, other: Any) -> Any:
    return geometry.cross(self, other)


def outer_product(self: Any, other: Any) -> Any:
    return outer(self, other)


def determinant(self: Any) -> Any:
    return geometry.determinant(self)


def inverse(self: Any) -> Any:
    return geometry.inverse(self)


for _method in (norm_sqr, norm, normalized, cross, outer_product):
    setattr(Vector, _method.__name__, _method)
for _method in (determinant, inverse):
    setattr(Matrix, _method.__name__, _method)
