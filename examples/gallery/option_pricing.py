"""Monte Carlo prices of call options, three of which depend on the whole path of the share's price."""

import math
from pathlib import Path
from statistics import NormalDist

import click
import numpy as np
import shared
from shared import Array

import gust
import gust_algo
from gust import RWBuffer2D, SV_DispatchThreadID, f32, i32
from gust.random import Generator

BATCH = 1 << 17
NAMES = ("European", "Asian, geometric", "Asian, arithmetic", "Up-and-out")


@gust.struct
class Market:
    spot: f32 = 100
    strike: f32 = 105
    barrier: f32 = 140
    rate: f32 = 0.03
    volatility: f32 = 0.25
    years: f32 = 1
    dates: int = 64

    def growth(self, rng: Generator) -> f32:
        """The logarithm of the price's change from one date to the next."""
        dt = self.years / self.dates
        return (self.rate - self.volatility**2 / 2) * dt + self.volatility * math.sqrt(dt) * rng.normal()

    def payoff(self, price: f32) -> f32:
        return max(price - self.strike, 0) * math.exp(-self.rate * self.years)


@gust.gpu
def payoffs(path: int, batch: int, market: Market) -> tuple[f32, f32, f32, f32]:
    rng = Generator(seed=7, stream=path, step=batch)
    level = levels = total = peak = 0.0
    price = market.spot
    for _ in range(market.dates):
        level += market.growth(rng)
        price = market.spot * math.exp(level)
        levels, total, peak = levels + level, total + price, max(peak, price)
    return (
        market.payoff(price),
        market.payoff(market.spot * math.exp(levels / market.dates)),
        market.payoff(total / market.dates),
        market.payoff(price) if peak < market.barrier else 0,
    )


def black_scholes(market: Market, mean_time: float, variance_time: float) -> float:
    """The exact price of a call on a log-normal average, whose drift and variance grow for those times."""
    mean = math.log(market.spot / market.strike) + (market.rate - market.volatility**2 / 2) * mean_time
    spread, chance = market.volatility * math.sqrt(variance_time), NormalDist().cdf
    value = math.exp(mean + spread**2 / 2) * chance(mean / spread + spread) - chance(mean / spread)
    return market.strike * value * math.exp(-market.rate * market.years)


@gust.kernel
def trace(
    id: SV_DispatchThreadID, market: Market, alive: RWBuffer2D[i32], knocked_out: RWBuffer2D[i32]
) -> None:
    """Draws a path with a date for each column, in another layer once it has met the barrier."""
    rng, price, is_out = Generator(seed=8, stream=id.x), market.spot, False
    for column in range(market.dates):
        earlier, price = price, price * math.exp(market.growth(rng))
        is_out |= price >= market.barrier
        rows = [int((2 - p / market.spot) / 1.6 * len(alive)) for p in (earlier, price)]
        for row in range(max(min(rows), 0), min(max(rows) + 1, len(alive))):
            if is_out:
                gust.atomic_add(knocked_out, (row, column), 1)
            else:
                gust.atomic_add(alive, (row, column), 1)


def picture(width: int) -> Array:
    market, height = Market(dates=width), width * 9 // 16
    layers = np.zeros((2, height, width), np.int32)
    trace.dispatch(width // 2, market, layers[0], layers[1])
    light = shared.blur(np.dstack(list(layers)), 0.5) @ np.array([[0.1, 0.45, 1.0], [1.3, 0.45, 0.12]])
    colours: Array = (1 - np.exp(-0.16 * light)) ** 0.7
    colours[int((2 - market.barrier / market.spot) / 1.6 * height), np.arange(width) % 12 < 7] = 0.9
    return colours


@shared.command
@click.option("--paths", default=4_000_000, type=click.IntRange(min=1000))
@click.option("--dates", default=64, type=shared.POSITIVE, help="How often the price is observed.")
@click.option("--width", default=800, type=click.IntRange(min=16), help="The picture's width.")
@shared.out_option("option_pricing.png")
def main(paths: int, dates: int, width: int, out: Path) -> None:
    """Prices four options, and draws some paths and the barrier."""
    market, sums = Market(dates=dates), np.zeros((2, len(NAMES)))
    for run in shared.progress(paths, "paths", BATCH):
        values = payoffs.map_gpu(np.arange(len(run), dtype=np.int32), run.start // BATCH, market)
        sums += [[gust_algo.sum(one) for one in values], [gust_algo.dot(one, one) for one in values]]
    prices = sums[0] / paths
    errors = np.sqrt((sums[1] / paths - prices**2) / paths)
    for name, price, error in zip(NAMES, prices, errors, strict=True):
        print(f"{name:<18} {price:7.4f} ± {error:.4f}")
    shared.save(shared.to_image(picture(width)), out)

    years = market.years
    exact = black_scholes(market, years, years)
    shared.check("the European price matches Black-Scholes", abs(prices[0] - exact), 4 * errors[0])
    mean_time = years * (dates + 1) / (2 * dates)
    exact = black_scholes(market, mean_time, mean_time * (2 * dates + 1) / (3 * dates))
    shared.check("the geometric Asian price matches its formula", abs(prices[1] - exact), 4 * errors[1])


if __name__ == "__main__":
    main()
