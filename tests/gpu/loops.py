"""Kernels whose loops run `n` rounds in all, each in another way. All give `churned(n)`."""

import gust
from gust import RWStructuredBuffer, SV_DispatchThreadID, i32, u32

Id, Out = SV_DispatchThreadID, RWStructuredBuffer[u32]


def churned(n):
    x = 1
    for _ in range(n):
        x = (x * 5 + 1) % 2**32
    return x


@gust.gpu
def churn(x: u32, n: i32) -> u32:
    for _ in range(n):
        x = x * 5 + 1
    return x


@gust.kernel
def in_a_helper(id: Id, n: i32, out: Out):
    out[id.x] = churn(1, n)


@gust.kernel
def in_sequence(id: Id, n: i32, out: Out):
    out[id.x] = churn(churn(1, n // 2), n // 2)


@gust.kernel
def nested(id: Id, n: i32, out: Out):
    x = u32(1)
    for _ in range(n // 1000):
        x = churn(x, 1000)
    out[id.x] = x


@gust.kernel
def returning(id: Id, n: i32, out: Out):
    x, k = u32(1), 0
    while True:
        if k == n:
            out[id.x] = x
            return
        x, k = x * 5 + 1, k + 1


@gust.kernel(workgroup_size=16)
def with_barriers(id: Id, n: i32, out: Out):
    x = u32(1)
    for _ in range(n):
        x = x * 5 + 1
        gust.workgroup_barrier()
    if id.x < len(out):
        out[id.x] = x


@gust.kernel(shape="pixel")
def as_pixels(id: Id, n: i32, out: Out):
    out[id.x] = churn(1, n)


@gust.kernel
def asserting(id: Id, n: i32, out: Out):
    x, k = u32(1), 0
    while k < n:
        x, k = x * 5 + 1, k + 1
    assert k == n
    out[id.x] = x


EVERY = [in_a_helper, in_sequence, nested, returning, with_barriers, as_pixels, asserting]
