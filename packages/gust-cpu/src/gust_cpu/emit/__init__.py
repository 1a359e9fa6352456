"""Prints a checked tree as LLVM IR in which a gang of invocations runs in the lanes of vectors."""
