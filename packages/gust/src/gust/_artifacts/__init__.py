"""Precompiled kernels. docs/shipping.md describes the files, which every later release must read."""
