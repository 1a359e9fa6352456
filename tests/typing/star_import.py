"""A star import brings the host API, the types and the builtins."""

from gust import *  # noqa: F403


def upload(x: f32) -> GpuVec[f32]:  # noqa: F405
    return GpuVec.from_numpy([sqrt(x), fast.exp(x)], f32)  # noqa: F405
