"""NumPy's functions and the Python array API standard, on `GpuVec`.

A name that only NumPy has works too: NumPy runs it on the host, and its arrays go back to the device.
"""

import typing as _typing

import numpy as _np  # noqa: ICN001 (it is not one of our names)

from gust import GpuVec as _GpuVec
from gust import __version__ as __version__

# Each of these modules lists its public names.
from gust_array import linalg as linalg
from gust_array import random as random
from gust_array._creation import *  # noqa: F403
from gust_array._dtypes import *  # noqa: F403
from gust_array._dtypes import Info as _Info
from gust_array._elementwise import *  # noqa: F403
from gust_array._histograms import *  # noqa: F403
from gust_array._host import borrowed as _borrowed
from gust_array._joining import *  # noqa: F403
from gust_array._numerics import *  # noqa: F403
from gust_array._products import *  # noqa: F403
from gust_array._reductions import *  # noqa: F403
from gust_array._scans import *  # noqa: F403
from gust_array._selection import *  # noqa: F403
from gust_array._signatures import accept_numpys_calls as _accept_numpys_calls
from gust_array._sorting import *  # noqa: F403
from gust_array._statistics import *  # noqa: F403
from gust_array._views import *  # noqa: F403

__array_api_version__ = "2024.12"

ndarray = _GpuVec
e = _np.e
inf = _np.inf
nan = _np.nan
pi = _np.pi
newaxis = None

bool = _np.bool
bool_ = _np.bool
int8 = _np.int8
int16 = _np.int16
int32 = _np.int32
int64 = _np.int64
intp = _np.intp
uint8 = _np.uint8
uint16 = _np.uint16
uint32 = _np.uint32
uint64 = _np.uint64
float16 = _np.float16
float32 = _np.float32
float64 = _np.float64
complex64 = _np.complex64
complex128 = _np.complex128

_accept_numpys_calls(globals(), _np)


def __array_namespace_info__() -> _Info:
    return _Info()


def __getattr__(name: str) -> _typing.Any:
    return _borrowed(_np, name, __name__)
