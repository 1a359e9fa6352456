"""The CPU device keeps nothing of a kernel that the user has let go."""

import gc
import sys
import weakref

import numpy as np
from numpy.testing import assert_array_equal

import gust
from gust import i32


def empty_the_bounded_caches():
    """They would let go of a class after a thousand others, which take too long to compile."""
    for name, module in list(sys.modules.items()):
        for value in list(vars(module).values()) if name.startswith("gust") else ():
            if hasattr(type(value), "cache_info") and value.cache_info().maxsize is not None:
                value.cache_clear()


def use_a_new_struct():
    @gust.struct
    class Pair:
        first: i32
        second: i32

    @gust.gpu
    def pair(x: i32) -> Pair:
        return Pair(x, 2 * x)

    assert_array_equal(pair.map(np.int32([1, 2]))["second"], [2, 4])
    return weakref.ref(Pair)


def test_struct_classes_are_freed(four_threads):
    classes = [use_a_new_struct() for _ in range(4)]
    empty_the_bounded_caches()
    gc.collect()
    # The latest class with these fields is still the one that its dtype stands for.
    assert [reference() for reference in classes[:-1]] == [None] * 3
