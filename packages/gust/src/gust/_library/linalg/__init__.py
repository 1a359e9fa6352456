"""Small linear algebra. Each routine is NumPy code that is also in the kernel language.

It serves any constant shape and both widths of float, and the host runs the same text. `check/linalg.py` in the
translator brings a call's arguments to arrays of one float type.
"""
