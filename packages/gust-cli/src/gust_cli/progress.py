"""The progress of a build, on a terminal."""

import sys
from collections.abc import Callable, Collection, Iterator
from typing import TypeVar

import click

T = TypeVar("T")


def compiling(items: Collection[T], name: Callable[[T], str]) -> Iterator[T]:
    with click.progressbar(
        items,
        label="compiling",
        item_show_func=lambda item: None if item is None else name(item),
        show_pos=True,
        file=sys.stderr,
        hidden=not sys.stderr.isatty(),
    ) as bar:
        yield from bar
