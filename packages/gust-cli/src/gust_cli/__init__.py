"""The `gust` command. It has no Python API."""
