"""Adds two arrays in a browser, in the compute stage and in the fragment stage.

gust build examples/web_vector_add/addition.py --web
python -m http.server --bind 127.0.0.1 --directory examples/web_vector_add
"""

import gust
from gust import RWStructuredBuffer, StructuredBuffer, SV_DispatchThreadID, f32


@gust.kernel
def add(
    id: SV_DispatchThreadID, a: StructuredBuffer[f32], b: StructuredBuffer[f32], out: RWStructuredBuffer[f32]
) -> None:
    """One invocation for each element."""
    out[id.x] = a[id.x] + b[id.x]


@gust.kernel(shape="pixel")
def add_pixels(
    id: SV_DispatchThreadID, a: StructuredBuffer[f32], b: StructuredBuffer[f32], out: RWStructuredBuffer[f32]
) -> None:
    """One fragment for each element."""
    out[id.x] = a[id.x] + b[id.x]
