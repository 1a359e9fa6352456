"""Compiles kernels through LLVM. It is private to GUST's devices, and `compiled.py` says what they get."""
