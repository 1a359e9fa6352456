"""Records a `@gust.pipeline` as commands whose numbers are formulas of its arguments.

The function runs on a device that only takes notes (`device.py`). Each scalar, open length and value that it
reads back is a `Symbol`, whose arithmetic builds `Formulas`. Where the code asks a question of a symbol, the
run takes one answer and a later run takes the other (`paths.py`). The page picks the run whose answers hold.

A symbol is no Python number, so code that needs the number itself must call one of its methods, which
refuses. That is why nothing can be frozen unnoticed. `rewriting.py` and `substitutes.py` only add to what is
carried, by making `len`, `int`, `struct.pack` and the like keep symbols.
"""
