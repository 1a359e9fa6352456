"""NumPy's functions and the Python array API standard, on `GpuVec`."""

from gust_array._elementwise import *  # noqa: F403
from gust_array._reductions import *  # noqa: F403
