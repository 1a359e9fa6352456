"""Tables: missing values, groups and joins."""

import numpy as np

shop = np.tile([30, 10, 20, 10], 6)
amount = np.abs(np.sin(np.arange(1, 25))) * 100
amount[[3, 7]] = np.nan
missing = np.isnan(amount)
amount[missing] = np.nanmedian(amount)

names, group = np.unique(shop, return_inverse=True)
means = np.bincount(group, amount) / np.bincount(group)
for name, mean in zip(names, means, strict=True):
    print(f"{name:>4d} {mean:8.2f}")

low, high = np.quantile(amount, [0.25, 0.75])
band = np.select([amount < low, amount > high], [-1, 1], default=0)
order = np.argsort(shop, kind="stable")
parts = np.split(amount[order], np.searchsorted(shop[order], names[1:]))
print([round(part.max(), 2) for part in parts], band[:8], np.digitize(amount, [25, 50, 75])[:8])

ranks = np.empty(len(amount), int)
ranks[(amount + np.arange(24) * 1e-6).argsort()] = np.arange(len(amount))
slope, intercept = np.linalg.lstsq(np.column_stack([shop, np.ones(len(shop))]), amount, rcond=None)[0]
print(ranks[:6], slope, intercept, np.average(amount, weights=shop), np.std(amount, ddof=1))
if missing[:1]:
    print("the first is missing")
