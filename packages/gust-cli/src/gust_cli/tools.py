"""`gust cache` and `gust slang`."""

from contextlib import suppress
from pathlib import Path

import click

from gust import _cache
from gust._slang import location


def cache_entries() -> list[Path]:
    return [
        path for path in _cache.folder().glob("*/*") if _cache.ENTRY.fullmatch(path.name) and path.is_file()
    ]


def size_text(entries: list[Path]) -> str:
    size = 0
    for path in entries:
        with suppress(FileNotFoundError):  # Another process may be trimming the cache.
            size += path.stat().st_size
    return f"{len(entries)} entr{'y' if len(entries) == 1 else 'ies'}, {size / 1e6:.1f} MB"


@click.group()
def cache() -> None:
    """Look at or empty the cache of compiled code."""


@cache.command()
def info() -> None:
    """Print where the cache is, and its size."""
    click.echo(f"{_cache.folder()}\n{size_text(cache_entries())}")


@cache.command()
def clear() -> None:
    """Remove the cache's entries. Artifacts are not among them."""
    text = size_text(entries := cache_entries())
    for path in entries:
        path.unlink(missing_ok=True)
    click.echo(f"removed {text}")


@click.group()
def slang() -> None:
    """Find the Slang compiler."""


@slang.command()
def locate() -> None:
    """Print the path of the library that GUST would load."""
    click.echo(location.library_path())
