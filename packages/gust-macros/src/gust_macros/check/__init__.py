"""The checker: Python syntax in, a checked tree out.

A `Frame` holds the state of one function. Each kind of syntax has a handler, registered with `@expression`
or `@statement`, and syntax with no handler is refused. Importing this package registers them all.
"""

from gust_macros.check import (  # noqa: F401
    access,
    assignment,
    atomics,
    branches,
    calls,
    closures,
    complex_calls,
    conditions,
    derivatives,
    draws,
    expressions,
    generators,
    intrinsics,
    loops,
    math_functions,
    messages,
    operator_functions,
    patterns,
    products,
    python_builtins,
    reductions,
    results,
    subgroups,
)
from gust_macros.check.views import functions, linalg, shapes, sorting  # noqa: F401
