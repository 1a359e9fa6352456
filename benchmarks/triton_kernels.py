"""Triton's side of the streaming workloads. Triton needs its kernels at the top level of a module."""

import triton
import triton.language as tl


@triton.jit
def saxpy(a, x, y, out, n, block: tl.constexpr):
    at = tl.program_id(0) * block + tl.arange(0, block)
    tl.store(out + at, a * tl.load(x + at, at < n) + tl.load(y + at, at < n), at < n)


@triton.jit
def call_price(
    spots, strikes, terms, out, n, rate: tl.constexpr, volatility: tl.constexpr, block: tl.constexpr
):
    at = tl.program_id(0) * block + tl.arange(0, block)
    spot, strike, years = (
        tl.load(spots + at, at < n),
        tl.load(strikes + at, at < n),
        tl.load(terms + at, at < n),
    )
    spread = volatility * tl.sqrt(years)
    d = (tl.log(spot / strike) + (rate + 0.5 * volatility * volatility) * years) / spread
    near, far = 0.5 + 0.5 * tl.erf(d * 0.70710678), 0.5 + 0.5 * tl.erf((d - spread) * 0.70710678)
    tl.store(out + at, spot * near - strike * tl.exp(-rate * years) * far, at < n)
