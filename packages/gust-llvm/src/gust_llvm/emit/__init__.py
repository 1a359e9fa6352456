"""Prints a tree as LLVM IR with a thread for each invocation. `program.emit` is the way in."""
