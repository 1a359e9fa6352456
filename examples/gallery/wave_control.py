"""Paddles round a pond learn to move so that, for one moment, their waves spell a word."""

import math
from pathlib import Path
from typing import Any

import click
import numpy as np
import shared
from PIL import Image, ImageDraw, ImageFont
from shared import Array

import gust
from gust import Buffer2D, GpuVec, GridPos, RWBuffer2D, f32, i32

SPEED = 0.6  # In cells a step.
STEEPENING = 0.1  # A crest runs faster than a trough, so waves do not simply add.
DAMPING = 0.002
EFFORT = 0.001


def pressure(height: float) -> float:
    return height + STEEPENING * (math.sqrt(1 + height**2) - 1)


@gust.stencil(boundary="clamp")
def ripple(
    pos: GridPos,
    now: Buffer2D[f32],
    paddles: Buffer2D[i32],
    pushes: Buffer2D[f32],
    step: int,
    other: RWBuffer2D[f32],
) -> None:
    """`other` has the heights of the step before, and gets those of the next."""
    height = now[pos.idx]
    around = (
        pressure(pos.north(now)) + pressure(pos.south(now)) + pressure(pos.east(now)) + pressure(pos.west(now))
    )
    pull = SPEED**2 * (around - 4 * pressure(height))
    if paddles[pos.idx] >= 0:
        pull += pushes[step, paddles[pos.idx]]
    other[pos.idx] = height + (1 - DAMPING) * (height - other[pos.idx]) + pull


def bank(height: int, width: int) -> Array:
    """Each cell's paddle, or -1."""
    is_bank = np.pad(np.zeros((height - 2, width - 2), bool), 1, constant_values=True)
    return np.where(is_bank, is_bank.cumsum().reshape(height, width) - 1, -1).astype(np.int32)


def lettering(word: str, height: int, width: int) -> Array:
    canvas, size = Image.new("L", (width, height)), min(0.8 * height, 1.3 * width / len(word))
    font, bold = ImageFont.load_default(size), round(size / 40)
    ImageDraw.Draw(canvas).text((width / 2, height / 2), word, 255, font, "mm", stroke_width=bold)
    shape = shared.blur(np.asarray(canvas) / 255, 1.2)
    return np.asarray(shape - shape.mean(), np.float32)


def simulate(strokes: GpuVec[Any], paddles: GpuVec[Any], steps: int) -> GpuVec[Any]:
    """A paddle pushes by the change in its stroke, so that it moves water about and adds none."""
    now, other = (GpuVec.zeros(paddles.shape, f32) for _ in range(2))
    pushes = strokes[1:] - strokes[:-1]
    for step in range(steps):
        ripple.dispatch(paddles.shape[::-1], now, paddles, pushes, step, other)
        now, other = other, now
    return now


def loss_of(strokes: GpuVec[Any], paddles: GpuVec[Any], goal: GpuVec[Any]) -> GpuVec[Any]:
    miss = simulate(strokes, paddles, len(strokes) - 1) - goal
    return ((miss**2).sum() + EFFORT * (strokes**2).sum()) / (goal**2).sum()


def slope_of(strokes: GpuVec[Any], paddles: GpuVec[Any], goal: GpuVec[Any], *, checkpoint: bool) -> GpuVec[Any]:
    with gust.Tape(checkpoint=checkpoint) as tape:
        loss = loss_of(strokes, paddles, goal)
    return tape.gradient(loss, strokes)


def water(heights: Array) -> Array:
    """Colour by height, and light from the upper left."""
    down, across = np.gradient(heights)
    colours = shared.shade(0.36 + 0.62 * heights, ["#03122b", "#0a3d75", "#1a86b8", "#9be3f0", "#ffffff"])
    lit: Array = colours * (1 + 1.2 * (down + across))[..., None]
    return lit


@shared.command
@click.option("--word", default="GUST")
@click.option("--width", default=240, type=click.IntRange(min=16), help="The pond's width, in cells.")
@click.option("--rounds", default=25, type=shared.POSITIVE)
@shared.out_option("wave_control.png")
def main(word: str, width: int, rounds: int, out: Path) -> None:
    """Draws the pond at four moments, of which the last is the one that counts."""
    height, steps = width * 9 // 16, round(0.9 * width / SPEED)
    paddles = GpuVec.from_numpy(bank(height, width), i32)
    goal = GpuVec.from_numpy(lettering(word or " ", height, width), f32)
    if not abs(goal).max():
        raise click.BadParameter("it has no letter to draw", param_hint="--word")
    strokes = GpuVec.zeros((steps + 1, int(paddles.max()) + 1), f32)

    # Conjugate gradients. Two values of the loss and its slope give a parabola along each direction.
    direction, last = strokes.copy(), 1.0
    for _ in shared.progress(rounds, "rounds"):
        slope = slope_of(strokes, paddles, goal, checkpoint=True)
        size = float((slope**2).sum())
        direction, last = direction * (size / last) - slope, size
        stride = 0.05 / float(abs(direction).max())
        here, there = (float(loss_of(strokes + each * direction, paddles, goal)) for each in (0, stride))
        descent = float((slope * direction).sum()) * stride
        strokes += direction * (stride * min(-descent / max(2 * (there - here - descent), 1e-9), 4))

    moments = [
        water(simulate(strokes, paddles, round(steps * share)).to_numpy()) for share in (0.6, 0.88, 0.97, 1)
    ]
    picture = shared.to_image(np.vstack([np.hstack(moments[:2]), np.hstack(moments[2:])]))
    shared.save(picture.resize((3 * width, 3 * height), Image.Resampling.BICUBIC), out)

    shared.check("the waves spell the word", float(loss_of(strokes, paddles, goal)), 0.02 + 1 / rounds)
    half, nudge = strokes / 2, strokes / 100
    slope = slope_of(half, paddles, goal, checkpoint=True)
    change = float(loss_of(half + nudge, paddles, goal) - loss_of(half - nudge, paddles, goal)) / 2
    shared.check("the gradient predicts a small change", abs(float((slope * nudge).sum()) / change - 1), 1e-2)
    plain = slope_of(half, paddles, goal, checkpoint=False)
    shared.check("checkpoints change nothing", float(abs(plain - slope).max() / abs(plain).max()), 1e-4)


if __name__ == "__main__":
    main()
