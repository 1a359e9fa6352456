"""A picture as a sum of Gaussian blobs. GUST draws them, and PyTorch's Adam moves them."""

import math
from pathlib import Path
from typing import Any

import click
import numpy as np
import shared
import torch
from PIL import Image

import gust
from gust import GpuVec, RWBuffer2D, StructuredBuffer, SV_DispatchThreadID, Vec2, Vec3, Vec4, i32

TILE = 16
REACH = 3.0  # In standard deviations. A blob is lowered so that it ends at zero there.
RIM = math.exp(-(REACH**2) / 2)
PHOTOGRAPH = Path(__file__).parents[2] / "docs/images/path_tracer.webp"


@gust.kernel(workgroup_size=(TILE, 4), independent=True)
def paint(
    id: SV_DispatchThreadID,
    centres: StructuredBuffer[Vec2],
    frames: StructuredBuffer[Vec4],
    colours: StructuredBuffer[Vec3],
    starts: StructuredBuffer[i32],
    members: StructuredBuffer[i32],
    image: RWBuffer2D[Vec3],
) -> None:
    """A blob's frame has the two rows of the matrix that takes an offset to standard deviations."""
    tile = id.y // TILE * ((image.shape[1] + TILE - 1) // TILE) + id.x // TILE
    total = Vec3(0)
    for place in range(starts[tile], starts[tile + 1]):
        blob = members[place]
        offset, frame = Vec2(id.x + 0.5, id.y + 0.5) - centres[blob], frames[blob]
        spread = gust.dot(frame.xy, offset) ** 2 + gust.dot(frame.zw, offset) ** 2
        if spread < REACH**2:
            total += colours[blob] * (math.exp(-spread / 2) - RIM)
    image[id.y, id.x] = total


def members_of_tiles(centres: Any, reaches: Any, height: int, width: int) -> tuple[Any, Any]:
    """Where each tile's list starts, and the lists of the blobs that may touch it."""
    columns, rows = (
        np.arange(TILE / 2, size + TILE / 2, TILE, dtype=np.float32)[:, None] for size in (width, height)
    )
    across, down = (
        abs(centres[:, k] - middles) < reaches[:, k] + TILE / 2 for k, middles in enumerate((columns, rows))
    )
    touches = (down[:, None] & across).reshape(-1, len(centres))
    starts = np.pad(touches.sum(1).cumsum(), (1, 0))
    return starts.astype(np.int32), np.nonzero(touches)[1].astype(np.int32)


@gust.torch.function
def draw(centres: Any, sizes: Any, angles: Any, colours: Any, height: int, width: int) -> GpuVec[Vec3]:
    cos, sin, along, across = np.cos(angles), np.sin(angles), sizes[:, 0], sizes[:, 1]
    frames: Any = np.stack([cos / along, sin / along, -sin / across, cos / across], 1)
    reaches = REACH * np.stack([np.hypot(cos * along, sin * across), np.hypot(sin * along, cos * across)], 1)
    image = GpuVec.empty((height, width), Vec3)
    paint.dispatch(
        (width, height), centres, frames, colours, *members_of_tiles(centres, reaches, height, width), image
    )
    return image


def draw_in_pytorch(centres: Any, sizes: Any, angles: Any, colours: Any, height: int, width: int) -> Any:
    """Every blob at every pixel."""
    x = torch.arange(width, device=centres.device)[:, None] + 0.5 - centres[:, 0]
    y = torch.arange(height, device=centres.device)[:, None, None] + 0.5 - centres[:, 1]
    cos, sin = angles.cos(), angles.sin()
    spread = ((cos * x + sin * y) / sizes[:, 0]) ** 2 + ((cos * y - sin * x) / sizes[:, 1]) ** 2
    return ((-spread / 2).exp() - RIM).relu() @ colours


@shared.command
@click.argument("photograph", default=PHOTOGRAPH, type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--blobs", default=1500, type=shared.POSITIVE)
@click.option(
    "--width", default=400, type=click.IntRange(min=16), help="That to which the photograph is scaled."
)
@click.option("--rounds", default=400, type=shared.POSITIVE)
@shared.out_option("splats.png")
def main(photograph: Path, blobs: int, width: int, rounds: int, out: Path) -> None:
    """Draws the photograph, and the blobs: at first, at last, and shrunk to show their shapes."""
    try:
        with Image.open(photograph) as opened:
            height = max(1, round(width * opened.height / opened.width))
            pixels = np.asarray(opened.convert("RGB").resize((width, height), Image.Resampling.LANCZOS))
    except OSError as error:
        raise click.ClickException(f"{photograph} cannot be read as a picture: {error}") from None
    place = "cuda" if gust.default_device().backend == "cuda" and torch.cuda.is_available() else "cpu"
    goal, spacing = (
        torch.tensor(pixels / 255, dtype=torch.float32, device=place),
        math.sqrt(width * height / blobs),
    )

    torch.manual_seed(0)
    centres = torch.rand(blobs, 2, device=place) * torch.tensor([width - 1, height - 1], device=place)
    growths, angles = torch.zeros(blobs, 2, device=place), torch.rand(blobs, device=place) * math.pi
    colours = goal[centres[:, 1].long(), centres[:, 0].long()] / 4
    rates = {centres: spacing / 15, growths: 0.03, angles: 0.05, colours: 0.01}
    optimiser = torch.optim.Adam(
        [{"params": each.requires_grad_(), "lr": rate} for each, rate in rates.items()]
    )
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, rounds)

    def picture(scale: float = 1, by: Any = draw, rows: int = height, columns: int = width) -> Any:
        return by(centres, scale * (0.3 + 0.7 * spacing * growths.exp()), angles, colours, rows, columns)

    with gust.use(gust.default_device()):  # Otherwise tensors on the CPU would keep the work there.
        first = picture().detach()
        for _ in shared.progress(rounds, "rounds"):
            optimiser.zero_grad()
            (picture() - goal).square().mean().backward()
            optimiser.step()
            schedule.step()
        with torch.no_grad():
            last, shrunk = picture(), 2.5 * picture(0.3)
        corner = {"rows": min(height, 40), "columns": min(width, 40)}
        ours, theirs = (picture(1, by, **corner) for by in (draw, draw_in_pytorch))
    panels = torch.vstack([torch.hstack([goal, first]), torch.hstack([last, shrunk])])
    shared.save(shared.to_image(panels.cpu().numpy()), out)

    miss, start = ((each - goal).square().mean().sqrt().item() for each in (last, first))
    shared.check("the blobs fit the photograph", miss, start * (0.15 + 2 / math.sqrt(rounds)))
    shared.check("a corner matches PyTorch's", (ours - theirs).abs().max().item(), 1e-4)
    slopes = [torch.autograd.grad(each.square().sum(), list(rates)) for each in (ours, theirs)]
    errors = [((a - b).abs().max() / b.abs().max()).item() for a, b in zip(*slopes, strict=True)]
    shared.check("its gradients match PyTorch's", max(errors), 1e-2)


if __name__ == "__main__":
    main()
