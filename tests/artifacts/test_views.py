"""Strided data under a strict profile."""

import pytest

PROGRAM = """
import sys

import numpy as np

import gust


@gust.gpu
def subtract(a: gust.f32, b: gust.f32) -> gust.f32:
    return a - b


host = np.arange(60, dtype=np.float32).reshape(3, 20)
vec = gust.GpuVec.from_numpy(host)
print(np.array_equal(subtract.map(vec, vec[0]), host - host[0]))
if sys.argv[1:]:
    subtract.map_gpu(vec[::-1, ::2], host[:, 1::2], out=vec[:, 1::2])
    host[:, 1::2] = host[::-1, ::2] - host[:, 1::2]
    vec.T[3] = host.T[3] = 7
    print(np.array_equal(vec.T.astype(np.int32).to_numpy(), host.T))
    print(np.array_equal(subtract.map(host.T, host[:, 0]), host.T - host[:, 0]))
"""


@pytest.mark.gpu
@pytest.mark.slow
def test_a_recording_also_serves_strides_that_it_never_saw(user):
    (user.folder / "program.py").write_text(PROGRAM, encoding="utf-8")
    user.gust("build", "program.py", "--record")
    assert user.strictly("program.py", "more").stdout == "True\n" * 3
