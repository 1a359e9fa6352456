"""Recognises the commonest cause of a bad index: `dispatch(a.shape, …)`, with the axes the wrong way round."""

import struct
from collections.abc import Sequence

from gust_macros import tree
from gust_macros.convention import block_of, geometry_of, shaped_like_extent


class ExtentHint:
    """It keeps nothing of the kernel alive, and does its work only after a failure."""

    def __init__(self, kernel: tree.Kernel) -> None:
        self._rank, arrays = kernel.rank, shaped_like_extent(kernel)
        self._offsets: list[int] = []
        # For each site, its array's name and the place of that one's shape in the geometry.
        self._arrays: dict[tree.Site, tuple[str, int]] = {}
        if arrays:
            self._offsets = list(map(block_of(kernel).offset, geometry_of(kernel)))
            places = {array: (array.name, number * kernel.rank) for number, array in enumerate(arrays, 1)}
            for function in kernel.functions:
                for node in (
                    tree.walk(*function.body) if function.effects.reads | function.effects.writes else ()
                ):
                    if (
                        type(node) is tree.Element
                        and isinstance(node.memory, tree.Buffer)
                        and node.memory in places
                    ):
                        self._arrays[node.site] = places[node.memory]

    def of_block(self, site: tree.Site, block: bytes) -> str:
        return self.of_geometry(site, [struct.unpack_from("<i", block, at)[0] for at in self._offsets])

    def of_geometry(self, site: tree.Site, sizes: Sequence[int]) -> str:
        """The remedy, or nothing if the axes are not the cause. `sizes` are those of `geometry_of`."""
        if site not in self._arrays:
            return ""
        name, start = self._arrays[site]
        extent, shape = tuple(sizes[: self._rank]), tuple(sizes[start : start + self._rank])
        if extent != shape or shape == shape[::-1]:
            return ""
        return (
            f"the extent has the axes of `{name}`, of shape {shape}, reversed; an extent has x first and a "
            f"shape has it last, so turn the extent round, as in `dispatch({name}.shape[::-1], ...)`"
        )
