"""Storage, transfers and views."""

import numpy as np

from gust.devices.conformance._rig import WORD, Rig, bytes_of, expect_equal, require


def description(rig: Rig) -> None:
    properties, backend = rig.properties, rig.backend
    require(backend.kind and backend.name, "it has a kind and a name")
    require(backend.limits["max_buffer_bytes"] >= 16, "its limits give the largest buffer")
    sizes = (
        properties.lanes,
        properties.binding_alignment,
        properties.binding_padding,
        *properties.subgroup_sizes,
    )
    require(all(size > 0 and size.bit_count() == 1 for size in sizes), "lanes and alignments are powers of two")
    require(
        properties.subgroup_sizes or "subgroups" not in backend.capabilities, "it states its subgroup sizes"
    )
    require(properties.binding_padding <= 16, "an allocation covers the padding of its bindings")


def transfers(rig: Rig) -> None:
    words = np.arange(64)
    first, second = rig.holding(words), rig.holding(-words)
    data = bytes_of([7, 8, 9])
    rig.backend.write(first, WORD * 5, data)
    data.fill(0)  # The caller may reuse it at once.
    words[5:8] = 7, 8, 9
    rig.expect(first, words, "a write at an offset")
    expect_equal(rig.read(first, 9, start=3), words[3:12], "a read at an offset")
    rig.expect(second, -np.arange(64), "a write to another storage")


def large_transfers(rig: Rig) -> None:
    words = np.arange(min(rig.backend.limits["max_buffer_bytes"] // 16 * 4, (1 << 20) + 4))
    storage = rig.holding(np.zeros_like(words))
    # If writes are cut short, the memory may still hold the words of an earlier run.
    rig.backend.clear(storage, 0, WORD * len(words))
    data = bytes_of(words[1:])
    rig.backend.write(storage, WORD, data)
    data.fill(0)
    rig.expect(storage, words, "a large write")


def clears(rig: Rig) -> None:
    words = np.arange(1, 65)
    storage = rig.holding(words)
    rig.backend.clear(storage, WORD * 3, WORD * 7)
    rig.backend.clear(storage, WORD * 20, 0)
    words[3:10] = 0
    rig.expect(storage, words, "a clear")


def copies(rig: Rig) -> None:
    words, wanted = np.arange(64), np.full(64, -5)
    source, target = rig.holding(words), rig.holding(wanted)
    rig.backend.copy(source, WORD * 3, target, WORD * 9, WORD * 11)
    rig.backend.copy(source, 0, target, 0, 0)
    wanted[9:20] = words[3:14]
    rig.expect(target, wanted, "a copy")
    rig.expect(source, words, "a copy from it")


def views(rig: Rig) -> None:
    step, backend = rig.view_step, rig.backend
    words = np.arange(2 * step + 32)
    whole, other = rig.holding(words), rig.holding([-1, -2, -3, -4])
    view = backend.view(whole, WORD * step, WORD * (step + 16))
    inner = backend.view(view, WORD * step, WORD * 8)
    rig.expect(view, words[step : 2 * step + 16], "taking a view")
    backend.write(inner, WORD, bytes_of([70]))
    backend.clear(inner, WORD * 2, WORD)
    backend.copy(other, WORD, inner, WORD * 3, WORD * 2)
    words[2 * step + 1 : 2 * step + 5] = 70, 0, -2, -3
    rig.expect(whole, words, "changes through a view of a view")
    backend.copy(inner, 0, other, 0, WORD * 4)
    rig.expect(other, words[2 * step :][:4], "a copy from a view")


CHECKS = description, transfers, large_transfers, clears, copies, views
