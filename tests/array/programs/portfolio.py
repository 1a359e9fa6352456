"""Finance: returns, drawdowns, and an option by Monte Carlo."""

import numpy as np

days = np.arange(60)
prices = 100 * np.exp(np.cumsum(0.02 * np.sin(np.outer(days**2, [0.3, 0.7, 1.1])), axis=0))
returns = np.diff(np.log(prices), axis=0)
weights = np.linalg.solve(np.cov(returns.T), np.ones(3))
weights /= weights.sum()
wealth = np.cumprod(1 + returns @ weights)
drawdown = 1 - wealth / np.maximum.accumulate(wealth)
average = np.convolve(wealth, np.ones(5) / 5, mode="valid")
signal = np.sign(wealth[4:] - average)
print(np.round(weights, 4), round(float(drawdown.max()), 5), drawdown.argmax())
print(np.percentile(returns, 5, axis=0), np.count_nonzero(np.diff(signal)), np.corrcoef(returns.T)[0, 1])

np.random.seed(1)  # noqa: NPY002
ends = 100 * np.exp(-0.005 + 0.1 * np.random.randn(1000))  # noqa: NPY002
print(abs(np.clip(ends - 100, a_min=0, a_max=None).mean() - 3.99) < 0.8)
