"""Two actors joined by a link: one prices orders, and the other keeps the running total."""

import numpy as np

import gust
from gust import i32, i64, ring


@gust.struct
class Order:
    quantity: i32
    price: i32


@gust.struct
class Amount:
    cents: i64


@gust.struct
class Till(ring.Context):
    total: i64 = 0


@ring.kernel(capacity=256, clock=True)
def price(ctx: ring.Context, order: Order) -> Amount:
    return Amount(i64(order.quantity) * order.price)


@ring.kernel(capacity=100, clock=True)
def collect(till: Till, amount: Amount) -> Amount:
    till.total += amount.cents
    return Amount(till.total)


def main(n: int = 20_000) -> None:
    orders = np.zeros(n, gust.dtype(Order))
    orders["quantity"], orders["price"] = np.random.default_rng(0).integers(100_000, size=(2, n))

    waiting = orders
    totals: list[int] = []
    with price.start() as pricer, collect.start() as till:
        link = ring.Link(pricer, till)
        while len(totals) < n:
            # The till's small queues hold the pricer back, and the pricer's hold this loop back.
            batch, waiting = np.split(waiting, [pricer.room])
            pricer.send_many(batch)
            link.pump()
            totals += till.receive_many()["cents"].tolist()

    expected = np.cumsum(orders["quantity"].astype(np.int64) * orders["price"])
    np.testing.assert_array_equal(totals, expected)
    assert till.state["total"] == expected[-1]
    print(f"ring_actors: {n} running totals on {gust.default_device().name} match NumPy")


if __name__ == "__main__":
    main()
