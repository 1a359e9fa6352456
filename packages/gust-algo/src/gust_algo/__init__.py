"""Reduce, scan, compact, sort and their kin, written as GUST kernels."""

from gust_algo._bins import bincount
from gust_algo._compact import compact, indices
from gust_algo._histogram import histogram
from gust_algo._indexing import gather, scatter
from gust_algo._maps import fuse, map_indexed
from gust_algo._matmul import matmul
from gust_algo._plans import Plan, plan
from gust_algo._reduce import all, any, argmax, argmin, count, dot, max, min, prod, reduce, sum, sum_wrapping
from gust_algo._runs import reduce_by_key, searchsorted, unique
from gust_algo._scan import exclusive_scan, inclusive_scan
from gust_algo._segments import segmented_argsort, segmented_reduce, segmented_sort
from gust_algo._sort import argsort, sort, sort_by_key, top_k
from gust_algo._space.bvh import Bvh
from gust_algo._space.hash_grid import HashGrid
from gust_algo._space.mesh import Mesh

__all__ = [
    "sum",
    "sum_wrapping",
    "prod",
    "dot",
    "matmul",
    "min",
    "max",
    "argmin",
    "argmax",
    "any",
    "all",
    "count",
    "reduce",
    "inclusive_scan",
    "exclusive_scan",
    "compact",
    "indices",
    "gather",
    "scatter",
    "histogram",
    "bincount",
    "sort",
    "argsort",
    "sort_by_key",
    "top_k",
    "searchsorted",
    "unique",
    "segmented_reduce",
    "segmented_sort",
    "segmented_argsort",
    "reduce_by_key",
    "map_indexed",
    "fuse",
    "plan",
    "Plan",
    "HashGrid",
    "Bvh",
    "Mesh",
]
