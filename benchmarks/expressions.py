"""Array expressions, against the same text in CuPy, PyTorch or NumPy."""

from functools import partial

import numpy as np

import gust_array
from benchmarks import cuda
from benchmarks.harness import Check, Contender, workload
from gust import GpuVec

rng = np.random.default_rng(0)


def stencil(xp, u, v):
    v[1:-1, 1:-1] = u[1:-1, 1:-1] + 0.1 * (
        u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * u[1:-1, 1:-1]
    )
    return v


def stencil_in_place(xp, u):
    u[1:-1, 1:-1] += 0.1 * (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * u[1:-1, 1:-1])
    return u


def _normal(xp, d):
    k = 1.0 / (1.0 + 0.2316419 * xp.abs(d))
    series = k * (0.31938153 + k * (-0.356563782 + k * (1.781477937 + k * (-1.821255978 + k * 1.330274429))))
    tail = 0.3989422804014327 * xp.exp(-0.5 * d * d) * series
    return xp.where(d > 0, 1.0 - tail, tail)


def black_scholes(xp, price, strike, years, rate=0.02, volatility=0.3):
    spread = volatility * xp.sqrt(years)
    d1 = (xp.log(price / strike) + (rate + 0.5 * volatility**2) * years) / spread
    return price * _normal(xp, d1) - strike * xp.exp(-rate * years) * _normal(xp, d1 - spread)


def softmax(xp, x):
    e = xp.exp(x - x.max(axis=1, keepdims=True))
    return e / e.sum(axis=1, keepdims=True)


def five_operations(xp, a, b):
    return xp.sqrt(a * a + b * b) * 0.5


def conjugate_gradient(xp, x, r, p, ap):
    """One step. It leaves x, r and p as they are, so that no number of calls ends in 0 / 0."""
    ap[1:-1, 1:-1] = 4 * p[1:-1, 1:-1] - p[2:, 1:-1] - p[:-2, 1:-1] - p[1:-1, 2:] - p[1:-1, :-2]
    old = (r * r).sum()
    alpha = old / (p * ap).sum()
    x, r = x + alpha * p, r - alpha * ap
    return x, r, r + ((r * r).sum() / old) * p


def _random(*shape, low=0.0, high=1.0):
    return rng.random(shape, np.float32) * (high - low) + low


def _square(side, scale):
    return _random(*[max(4, int(side * scale**0.5))] * 2)


def _options(count):
    return [_random(max(1, int(count)), low=low, high=high) for low, high in ((5, 30), (1, 100), (0.25, 10))]


def _grids(scale):
    side = max(4, int(256 * scale**0.5))
    x, r, p, ap = np.zeros((4, side, side), np.float32)
    r[1:-1, 1:-1] = p[1:-1, 1:-1] = _random(side - 2, side - 2)
    return x, r, p, ap


def _contender(name, program, xp, arrays, fetch, wait, calls):
    results = []

    def run():
        made = program(xp, *arrays)
        results[:] = made if isinstance(made, tuple) else [made]
        # A result that nothing asks for would never run. This launches its kernel, and does not wait.
        if xp is gust_array:
            results[0].device._settle()

    return Contender(name, run, lambda: fetch(results[-1]), wait, calls)


def _entries(program, inputs, calls, rival, device, scale):
    arrays = inputs(scale)
    expected = program(np, *(each.astype(np.float64) for each in arrays))
    expected = expected[-1] if isinstance(expected, tuple) else expected
    sample = np.s_[::7] if np.ndim(expected) else ...
    yield Check(expected[sample], rtol=2e-4, atol=2e-5 * float(np.abs(expected).max()), sample=sample)
    ours = [GpuVec(each) for each in arrays]
    yield _contender("GUST", program, gust_array, ours, GpuVec.to_numpy, device.synchronize, calls)
    if rival == "NumPy":
        yield _contender(rival, program, np, arrays, np.asarray, lambda: None, calls)
    elif rival == "CuPy" and (cupy := cuda.cupy()):
        theirs, wait = list(map(cupy.asarray, arrays)), cupy.cuda.runtime.deviceSynchronize
        yield _contender(rival, program, cupy, theirs, cupy.asnumpy, wait, calls)
    elif rival == "PyTorch" and (torch := cuda.torch()):
        theirs = [torch.from_numpy(each).cuda() for each in arrays]
        yield _contender(
            rival, program, torch, theirs, lambda x: x.cpu().numpy(), torch.cuda.synchronize, calls
        )


def _add(kind, name, program, inputs, target=None, *, calls=10, rival="CuPy", cuda_target=None):
    entries = partial(_entries, program, inputs, calls, "NumPy" if kind == "cpu" else rival)
    workload(f"{kind}/array-{name}", kind, target, cuda_target)(entries)


def _flat(count, arrays=2):
    return lambda scale: [_random(max(1, int(count * scale)), low=0.5) for _ in range(arrays)]


for _kind, _side, _count, _targets in ("gpu", 8192, 1 << 24, (5, 8, 2)), ("cpu", 2048, 1 << 22, (4, 4, None)):
    _add(_kind, "stencil", stencil, lambda scale, n=_side: [_square(n, scale), _square(n, scale)], _targets[0])
    _add(_kind, "stencil-in-place", stencil_in_place, lambda scale, n=_side: [_square(n, scale)])
    _add(_kind, "black-scholes", black_scholes, lambda scale, n=_count: _options(n * scale), _targets[1])
    _add(
        _kind,
        "softmax",
        softmax,
        lambda scale, n=_count: [_random(max(1, int(n * scale) >> 8), 1000)],
        _targets[2],
    )
    _add(_kind, "five-operations", five_operations, _flat(1000), calls=1000, cuda_target=1.0)
    _add(_kind, "conjugate-gradient", conjugate_gradient, _grids, calls=100, cuda_target=1.0)

_add("gpu", "add", lambda xp, a, b: a + b, _flat(1 << 26), 0.95)
for _axis in 0, 1:
    _sum = partial(lambda axis, xp, x: x.sum(axis), _axis)
    _add(
        "gpu", f"sum-axis-{_axis}", _sum, lambda scale: [_square(8192, scale)], 0.85, calls=100, rival="PyTorch"
    )
    _add("cpu", f"sum-axis-{_axis}", _sum, lambda scale: [_square(1024, scale)], 0.8, calls=50)

SINGLE_OPERATIONS = {
    "add": lambda xp, a, b: a + b,
    "scale": lambda xp, a, b: a * 2,
    "divide": lambda xp, a, b: a / b,
    "less": lambda xp, a, b: a < b,
    "exp": lambda xp, a, b: xp.exp(a),
    "sin": lambda xp, a, b: xp.sin(a),
    "tanh": lambda xp, a, b: xp.tanh(a),
    "power": lambda xp, a, b: a**b,
    "astype": lambda xp, a, b: a.astype(np.float64),
    "sum": lambda xp, a, b: a.sum(),
    "max": lambda xp, a, b: a.max(),
    "argmax": lambda xp, a, b: a.argmax(),
}
for _name, _program in SINGLE_OPERATIONS.items():
    _add("cpu", _name, _program, _flat(1 << 20), 0.8, calls=50)
