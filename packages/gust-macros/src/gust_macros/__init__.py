"""GUST's translator: typed Python functions in, a checked tree and Slang text out.

This package is internal to GUST. It imports no module here so that `import gust` stays cheap.
"""
