"""The spatial structures. Their queries are plain functions, which are compiled into their callers."""
