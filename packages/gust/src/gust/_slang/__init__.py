"""Slang text to shader code: the compiler bridge, the reflection gate, and the repairs that naga needs."""

from gust._slang.shader import compiler_fault, spirv_of, wgsl_of

__all__ = ["compiler_fault", "spirv_of", "wgsl_of"]
