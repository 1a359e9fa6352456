"""Median over a disc, of the pixels that belong to the tissue only."""
import numpy
from numpy.lib.stride_tricks import sliding_window_view

import gust


def masked_median(padded, disc, tissue, radius, shape):
    smoothed = numpy.empty(shape)
    disc = disc.ravel()

    @gust.par_for(shape[0])
    def _(y):
        y_end = y + 2 * radius + 1
        for x in range(shape[1]):
            if tissue[y + radius, x + radius]:
                x_end = x + 2 * radius + 1
                values = padded[y: y_end, x: x_end].ravel()
                usable = tissue[y: y_end, x: x_end].ravel()
                values = values[disc & usable]
                values.sort()
                smoothed[y, x] = values[len(values)//2]
            else:
                smoothed[y, x] = padded[y + radius, x + radius]

    return smoothed


rng = numpy.random.default_rng(14)
padded, tissue = rng.random((30, 36)).astype(numpy.float32), rng.random((30, 36)) < 0.7
disc = numpy.hypot(*numpy.mgrid[-3:4, -3:4]) <= 3
use = (sliding_window_view(tissue, (7, 7)) & disc).reshape(24, 30, 49)
ranked = numpy.sort(numpy.where(use, sliding_window_view(padded, (7, 7)).reshape(24, 30, 49), 9))
middle = numpy.take_along_axis(ranked, use.sum(2, keepdims=True) // 2, 2)[..., 0]
want = numpy.where(tissue[3:-3, 3:-3], middle, padded[3:-3, 3:-3])
numpy.testing.assert_array_equal(masked_median(padded, disc, tissue, 3, (24, 30)), want)
