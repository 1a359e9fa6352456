"""Hand-written Slang: whole kernels, and functions that Python kernels call."""

from gust._raw.function import slang_function
from gust._raw.kernel import RawKernel

__all__ = ["RawKernel", "slang_function"]
