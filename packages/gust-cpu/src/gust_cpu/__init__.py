"""GUST's native CPU device: kernels as vector code, compiled by LLVM and run on a pool of threads."""

from gust.devices import Backend
from gust_cpu.backend import CpuBackend
from gust_cpu.pool import thread_count
from gust_cpu.target import choose

__all__ = ["open_backend"]


def open_backend(*, threads: int | None = None, simd: str | None = None) -> Backend:
    """`simd` is "avx512", "avx2", "sse" or "neon". The default is the best that the processor has."""
    return CpuBackend(choose(simd), thread_count(threads))
