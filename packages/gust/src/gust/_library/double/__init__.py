"""The f64 bodies that differ from the f32 ones. The module of the same name one level up declares them.

No GPU has f64 transcendental instructions. As for f32, nothing relies on `fma` being fused.
"""
