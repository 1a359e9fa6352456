"""Turns a photograph into a drawing: smooth it, flatten its tones, and ink its edges."""

import io
import math
from pathlib import Path
from typing import Literal

import click
import numpy as np
import shared
from PIL import Image, ImageCms, ImageOps
from shared import Array

import gust
from gust import Buffer2D, GpuVec, GridPos, RWBuffer2D, Vec3, Vec4, f32, u8

Rgba = gust.Array[u8, Literal[4]]
LUMA = Vec3(0.299, 0.587, 0.114)
RADIUS, PASSES = 3, 3
LIKENESS = 0.07  # Colours that differ by much more than this are not mixed.
TONES = 6
REACH = RADIUS * PASSES + 1  # How far a pixel's influence spreads through the chain.
BAND_PIXELS = 1 << 21  # A large photograph goes through in bands, so that any device can hold it.


@gust.gpu
def fractions(pixel: Rgba) -> Vec4:
    return Vec4(pixel[0], pixel[1], pixel[2], pixel[3]) / 255


@gust.stencil(halo=RADIUS)
def smooth(pos: GridPos, image: Buffer2D[Vec4], out: RWBuffer2D[Vec4]) -> None:
    """A bilateral filter: a blur that stops at edges. The colour of a transparent pixel counts for nothing."""
    centre, total = image[pos.idx], Vec4(0)
    for dy in range(-RADIUS, RADIUS + 1):
        for dx in range(-RADIUS, RADIUS + 1):
            other = pos.at(image, dx, dy)
            change = (other.rgb - centre.rgb) / LIKENESS
            weight = other.a * math.exp(-gust.dot(change, change) / 2 - (dx * dx + dy * dy) / RADIUS**2)
            total += weight * Vec4(other.rgb, 1)
    out[pos.idx] = Vec4(total.rgb / total.a, centre.a) if centre.a > 0 else Vec4(0)


@gust.stencil()
def edges(pos: GridPos, image: Buffer2D[Vec4], out: RWBuffer2D[f32]) -> None:
    """Sobel's gradient."""
    near = [[pos.at(image, dx, dy) for dx in (-1, 0, 1)] for dy in (-1, 0, 1)]
    light = [[gust.dot(pixel.rgb, LUMA) * pixel.a for pixel in row] for row in near]
    across = sum(weight * (light[i][2] - light[i][0]) for i, weight in enumerate((1, 2, 1)))
    down = sum(weight * (light[2][i] - light[0][i]) for i, weight in enumerate((1, 2, 1)))
    out[pos.idx] = math.hypot(across, down)


@gust.gpu
def paint(pixel: Vec4, edge: f32) -> Rgba:
    light = gust.dot(pixel.rgb, LUMA)
    tone = (math.floor(light * TONES) + gust.smoothstep(0.35, 0.65, light * TONES % 1)) / TONES
    colour = gust.saturate(tone + 1.4 * (pixel.rgb - light))
    inked = Vec4(colour * (1 - 0.9 * gust.smoothstep(0.2, 0.6, edge)), pixel.a)
    levels: Rgba = gust.local_array(u8, 4)
    for channel in range(4):
        levels[channel] = round(255 * inked[channel])
    return levels


def filtered(pixels: Array) -> Array:
    """The chain, from bytes to bytes. Its images stay on the device from one filter to the next."""
    shape = pixels.shape[:2]
    image, spare, edge = fractions.map_gpu(pixels), GpuVec.empty(shape, Vec4), GpuVec.empty(shape, f32)
    for _ in range(PASSES):
        smooth.dispatch(shape[::-1], image, spare)
        image, spare = spare, image
    edges.dispatch(shape[::-1], image, edge)
    return paint.map(image, edge)


def reference(pixels: Array) -> Array:
    """The same chain in NumPy, in float64."""
    rgb, alpha, luma = pixels[..., :3], pixels[..., 3:], np.array(LUMA, float)

    def windows(image: Array, radius: int) -> Array:
        wider = np.pad(image, ((radius, radius), (radius, radius), (0, 0)), "edge")
        return np.lib.stride_tricks.sliding_window_view(wider, (2 * radius + 1,) * 2, (0, 1))

    def ramp(low: float, high: float, x: Array) -> Array:
        return np.polyval([-2, 3, 0, 0], np.clip((x - low) / (high - low), 0, 1))

    distances = (np.mgrid[-RADIUS : RADIUS + 1, -RADIUS : RADIUS + 1] ** 2).sum(axis=0) / RADIUS**2
    for _ in range(PASSES):
        others = windows(rgb, RADIUS)
        changes = (((others - rgb[..., None, None]) / LIKENESS) ** 2).sum(axis=2, keepdims=True)
        weights = windows(alpha, RADIUS) * np.exp(-changes / 2 - distances)
        rgb = (weights * others).sum(axis=(3, 4)) / (weights.sum(axis=(3, 4)) + 1e-300) * (alpha > 0)
    light, sobel = rgb @ luma[:, None], np.outer([1, 2, 1], [-1, 0, 1])
    edge = np.hypot(*((windows(light * alpha, 1) * k).sum(axis=(3, 4)) for k in (sobel, sobel.T)))
    tone = (np.floor(light * TONES) + ramp(0.35, 0.65, light * TONES % 1)) / TONES
    return np.dstack([np.clip(tone + 1.4 * (rgb - light), 0, 1) * (1 - 0.9 * ramp(0.2, 0.6, edge)), alpha])


def load(path: Path) -> Array:
    """A PNG or a JPEG as a viewer shows it: upright, in sRGB, as bytes of red, green, blue and alpha."""
    try:
        with Image.open(path, formats=["PNG", "JPEG"]) as file:
            image = ImageOps.exif_transpose(file)
        profile = image.info.get("icc_profile")
        if image.mode.startswith("I"):  # 16-bit grey, which `convert` would clip to white.
            grey = np.asarray(image)
            alpha = np.where(grey == image.info.get("transparency", -1), 0, 255)
            image = Image.fromarray(np.dstack([grey >> 8, alpha]).astype(np.uint8))
        rgba = image.convert("RGBA")
        if profile:
            source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
            mode = {"GRAY": "L", "CMYK": "CMYK"}.get(source.profile.xcolor_space.strip(), "RGB")
            colours = image if mode == "CMYK" else rgba.convert(mode)
            srgb = ImageCms.buildTransform(source, ImageCms.createProfile("sRGB"), mode, "RGB").apply(colours)
            rgba = Image.merge("RGBA", [*srgb.split(), rgba.getchannel("A")])
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError, ImageCms.PyCMSError) as error:
        raise click.ClickException(f"{path} cannot be read as a PNG or a JPEG: {error}") from None
    return np.asarray(rgba)


@shared.command
@click.argument("photograph", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@shared.out_option("image_filters.png")
def main(photograph: Path, out: Path) -> None:
    """Turns a PNG or a JPEG into a drawing."""
    if out.exists() and out.samefile(photograph):
        raise click.UsageError(f"{out} is the photograph itself: give --out another name")
    pixels = load(photograph)
    height, width, _ = pixels.shape
    drawing = np.empty_like(pixels)
    for rows in shared.progress(height, "rows", max(1, BAND_PIXELS // width)):
        top = max(0, rows.start - REACH)
        band = filtered(pixels[top : rows.stop + REACH])
        drawing[rows.start : rows.stop] = band[rows.start - top :][: len(rows)]
    shared.save(Image.fromarray(drawing), out)

    expected = reference(pixels[: 48 + REACH, : 48 + REACH] / 255)[:48, :48]
    shared.check("a corner matches NumPy, in levels of 255", abs(drawing[:48, :48] - 255 * expected).max(), 1)


if __name__ == "__main__":
    main()
