"""One Slang function, called from a Python kernel on any device, and from a raw Slang kernel on a GPU."""

from pathlib import Path

import numpy as np

import gust
from gust import f32

glide = gust.RawKernel(Path(__file__).parent / "slang" / "glide.slang", "glide")


@gust.slang_function("slang/easing.slang")
def ease(t: f32) -> f32:
    """A GPU runs the Slang, and the other devices run this."""
    u = min(max(t, 0.0), 1.0)
    return u * u * (3 - 2 * u)


@gust.gpu
def brightness(progress: f32) -> f32:
    return 255 * ease(progress)


def main(n: int = 100_000) -> None:
    random, device = np.random.default_rng(0), gust.default_device()
    progress = random.uniform(-0.5, 1.5, n).astype(np.float32)
    eased = np.polyval([-2, 3, 0, 0], progress.clip(0, 1))

    np.testing.assert_allclose(brightness.map(progress), 255 * eased, atol=1e-3)
    done = f"{n} eased values"

    if device.kind == "gpu":
        start, target = random.random((n, 3)), (1.0, 2.0, 3.0)
        movers = np.zeros(n, glide.dtypes["Mover"])
        movers["position"], movers["progress"] = start, progress

        glide.dispatch(n, movers, target, count=n)

        np.testing.assert_allclose(movers["position"], start + (target - start) * eased[:, None], atol=1e-5)
        done += f" and {n} positions from a raw kernel"
    print(f"hand_written_slang: {done} on {device.name} match NumPy")


if __name__ == "__main__":
    main()
