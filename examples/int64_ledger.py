"""Sums of money past 32 bits, from NumPy's default integers. A GPU with no 64-bit ones uses pairs of words."""

import numpy as np

import gust
from gust import RWStructuredBuffer, StructuredBuffer, SV_DispatchThreadID, i32, i64


@gust.kernel(independent=("totals",))
def charge(
    id: SV_DispatchThreadID,
    accounts: StructuredBuffer[i64],
    cents: StructuredBuffer[i64],
    basis_points: i64,
    fees: RWStructuredBuffer[i64],
    totals: RWStructuredBuffer[i64],
) -> None:
    fee = abs(cents[id.x]) * basis_points // 10_000
    fees[id.x] = fee
    gust.atomic_add(totals, i32(accounts[id.x]), cents[id.x] - fee)


def main(n: int = 20_000, basis_points: int = 35) -> None:
    random = np.random.default_rng(0)
    accounts, cents = random.integers(8, size=n), random.integers(-(10**13), 10**14, n)
    fees, totals = np.zeros_like(cents), np.zeros(8, np.int64)

    charge.dispatch(n, accounts, cents, basis_points, fees, totals)

    expected = abs(cents) * basis_points // 10_000
    np.testing.assert_array_equal(fees, expected)
    np.testing.assert_array_equal(totals, [(cents - expected)[accounts == k].sum() for k in range(8)])
    print(f"int64_ledger: {n} payments, {totals.sum():,} cents, on {gust.default_device().name} match NumPy")


if __name__ == "__main__":
    main()
