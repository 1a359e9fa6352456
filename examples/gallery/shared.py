"""What the gallery's programs have in common: options, progress, checks and pictures."""

import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import click
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageColor
from tqdm import tqdm

import gust

Array = NDArray[Any]
POSITIVE = click.IntRange(min=1)

command = click.command(context_settings={"show_default": True})


def _picture_path(context: click.Context, parameter: click.Parameter, path: Path) -> Path:
    """Refuses a bad name before the work, and not after it."""
    if path.suffix.lower() != ".png" or not path.parent.is_dir():
        raise click.BadParameter(f"{path} is not the name of a .png file in a folder that exists")
    return path


def out_option(default: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    kind = click.Path(dir_okay=False, writable=True, path_type=Path)
    return click.option("--out", default=default, type=kind, callback=_picture_path, help="The picture.")


def progress(total: int, unit: str, each: int = 1) -> Iterator[range]:
    """Cuts `range(total)` into runs of `each`, and shows how far the device has got."""
    device, started = gust.default_device(), time.perf_counter()
    with tqdm(total=total, unit=f" {unit}", delay=0.5, leave=False, disable=None) as bar:
        for start in range(0, total, each):
            run = range(start, min(start + each, total))
            yield run
            device.synchronize()  # A dispatch returns before a GPU has done it.
            bar.update(len(run))
    print(f"{total:,} {unit} in {time.perf_counter() - started:.2f} s on {device.name}")


def check(what: str, error: float, bound: float) -> None:
    if not error <= bound:
        raise click.ClickException(f"{what}: off by {error:.2g}, which is past {bound:.2g}")
    print(f"ok  {what}: off by {error:.2g}, within {bound:.2g}")


def shade(values: Array, colours: Sequence[str]) -> Array:
    """RGB for values from 0 to 1, along evenly spaced colours."""
    stops = np.array([ImageColor.getrgb(colour) for colour in colours]) / 255
    return np.dstack([np.interp(values, np.linspace(0, 1, len(stops)), channel) for channel in stops.T])


def blur(image: Array, sigma: float) -> Array:
    """A Gaussian blur of the first two axes."""
    taps = np.exp(-0.5 * (np.arange(-round(3 * sigma), round(3 * sigma) + 1) / sigma) ** 2)
    for axis in (0, 1):
        image = np.apply_along_axis(np.convolve, axis, image, taps / taps.sum(), "same")
    return image


def to_image(colours: Array) -> Image.Image:
    return Image.fromarray(np.rint(colours.clip(0, 1) * 255).astype(np.uint8))


def save(image: Image.Image, path: Path) -> None:
    image.save(path)
    print(f"saved {path}")
