"""The GPU's raw instructions, for kernels that would trade accuracy for speed.

They have only the bounds that Vulkan promises, and give any value for infinities, NaN and arguments outside
their domain. The CPU target and the twin have no such instructions, and compute the accurate function.
So does a GPU for an `f64`.
"""

from typing import Any

from gust import _library
from gust._library.declare import elementwise
from gust._library.generics import Float
from gust._library.powers import float_pow
from gust._library.signatures import Float1, Float2
from gust_macros import primitives

__all__ = ["sin", "cos", "tan", "tanh", "exp", "exp2", "log", "log2", "pow", "divide", "sqrt", "rsqrt"]


def _raw(name: str, accurate: Any) -> Any:
    builtin = accurate.__gust__
    return elementwise(f"fast_{name}", *builtin.bodies, host=builtin.host, instruction=name)


def _divide(a: Float, b: Float) -> Float:
    return a / b


sin: Float1 = _raw("sin", _library.sin)
cos: Float1 = _raw("cos", _library.cos)
tan: Float1 = _raw("tan", _library.tan)
tanh: Float1 = _raw("tanh", _library.tanh)
exp: Float1 = _raw("exp", _library.exp)
exp2: Float1 = _raw("exp2", _library.exp2)
log: Float1 = _raw("log", _library.log)
log2: Float1 = _raw("log2", _library.log2)
pow: Float2 = _raw("pow", float_pow)
divide: Float2 = elementwise("fast_divide", _divide, host=primitives.divide.host, instruction="divide")
# The default roots are already the raw instructions.
sqrt: Float1 = _library.sqrt
rsqrt: Float1 = _library.rsqrt

# Pickles find a function by these. Its `__name__` is part of the fingerprints of artifacts, and so stays.
for _name in set(__all__) - {"sqrt", "rsqrt"}:
    globals()[_name].__module__, globals()[_name].__qualname__ = __name__, _name
