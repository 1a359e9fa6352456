"""Prints a checked tree as Slang. `emitter.emit(kernel, options)` is the way in."""
