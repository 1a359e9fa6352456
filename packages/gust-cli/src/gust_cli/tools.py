"""`gust cache` and `gust slang`."""

import re
from pathlib import Path

import click

from gust import _cache
from gust._slang import location

# GUST_CACHE_DIR may name a folder that holds other things, so only what the cache wrote is counted or removed.
_ENTRY = re.compile(r"[0-9a-f]{64}(\.[0-9a-f]{16}\.tmp)?|\w+-[0-9a-f]{8}\.slang")


def cache_entries() -> list[Path]:
    files = _cache.folder().glob("*/*")
    return [
        path for path in files if _ENTRY.fullmatch(path.name) and path.parent.name != "locks" and path.is_file()
    ]


def size_text(entries: list[Path]) -> str:
    size = sum(path.stat().st_size for path in entries)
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
