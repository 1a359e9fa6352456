"""Conway's Game of Life on a canvas, with fading trails. The cells never leave the GPU.

gust build examples/web_life/life.py --web
python -m http.server --bind 127.0.0.1 --directory examples/web_life
"""

import gust
from gust import Buffer2D, GridPos, RWBuffer2D, SV_DispatchThreadID, Vec2, Vec4, WriteTexture2D, f32
from gust.formats import Rgba8Unorm


@gust.stencil(boundary="wrap")
def step(pos: GridPos, cells: Buffer2D[f32], after: RWBuffer2D[f32], fade: f32 = 0.93) -> None:
    """A live cell holds 1.0, and a dead one what is left of its glow."""
    crowd = 0
    for dy in range(-1, 2):
        for dx in range(-1, 2):
            crowd += int(pos.at(cells, dx, dy) == 1.0)
    lives = crowd == 3 or (crowd == 4 and cells[pos.idx] == 1.0)
    after[pos.idx] = 1.0 if lives else min(cells[pos.idx], 0.6) * fade


@gust.kernel
def sow(id: SV_DispatchThreadID, cells: RWBuffer2D[f32], centre: Vec2, radius: f32, seed: gust.u32) -> None:
    """Brings a random third of the cells in a disc to life."""
    noise = (gust.u32(id.y * cells.shape[1] + id.x) + seed) * 747796405
    noise = ((noise >> ((noise >> 28) + 4)) ^ noise) * 277803737
    if gust.distance(Vec2(id.xy), centre) < radius and (noise >> 8) % 3 == 0:
        cells[id.y, id.x] = 1.0


@gust.kernel
def paint(id: SV_DispatchThreadID, cells: Buffer2D[f32], image: WriteTexture2D[Rgba8Unorm]) -> None:
    glow = cells[id.y, id.x]
    trail = Vec4(0.03 + glow * glow, 0.04 + 0.5 * glow, 0.1 + 1.2 * glow, 1.0)
    image.store(id.x, id.y, Vec4(1.0, 0.92, 0.6, 1.0) if glow == 1.0 else trail)
