"""Warns of the races that the text of a kernel or a `par_for` shows."""

import linecache
from collections.abc import Iterator
from dataclasses import replace
from functools import cache

from gust_macros import tree
from gust_macros.analysis.accesses import Accesses, Use
from gust_macros.analysis.sharing import are_apart, is_same_place, merged_axes, reaches_neighbour
from gust_macros.analysis.updates import Update, Updates
from gust_macros.analysis.variation import mixed
from gust_macros.diagnostics import Notice, Span, WarningCode, notice
from gust_macros.fingerprint import Fingerprint
from gust_macros.passes.accumulate import accumulate
from gust_macros.tree import Kernel, Location, Shared
from gust_macros.types import BOOL, F32, F64, Scalar, Struct, Vector


def with_races_settled(kernel: Kernel, *, is_loop: bool, is_old: bool = False) -> Kernel:
    """A loop's shared updates become atomic. What still races gets a warning.

    An artifact of schema 1 has no such atomics, so it stands for the kernel only if that `is_old`.
    """
    if not kernel.entry.effects.writes:
        return kernel
    accesses = Accesses(kernel)
    if is_loop and (changed := accumulate(kernel, accesses)) is not kernel:
        if changed.entry.effects.atomics != kernel.entry.effects.atomics and not is_old:
            changed = replace(changed, fingerprint=Fingerprint(changed.fingerprint.current))
        kernel, accesses = changed, Accesses(changed)
    found: dict[Location, Notice] = {}
    for use, code, cause, remedy in _Races(kernel, accesses, is_loop).all():
        at = use.stmt.location
        span = Span(at.filename, linecache.getlines(at.filename), at.lineno)
        found.setdefault(at, notice(code, cause, remedy, span))
    return replace(kernel, warnings=(*kernel.warnings, *found.values()))


_Race = tuple[Use, WarningCode, str, str]


class _Races:
    def __init__(self, kernel: Kernel, accesses: Accesses, is_loop: bool) -> None:
        self._kernel, self._uses, self._is_loop = kernel, accesses.uses, is_loop
        self._axes, self._updates = accesses.axes[: kernel.rank], cache(Updates)
        self._one = "round" if is_loop else "invocation"

    def all(self) -> Iterator[_Race]:
        stores = [use for use in self._uses if use.value]
        groups: dict[object, list[Use]] = {}
        for use in self._uses:
            groups.setdefault((use.memory, use.phase), []).append(use)
        for store in stores:
            others = [use for use in groups[store.memory, store.phase] if use is not store]
            others = [use for use in others if not (are_apart(store, use) or store.guard.excludes(use.guard))]
            if race := self._of_store(store, others):
                yield race
                continue
            for other in others:
                if not other.is_atomic and (race := self._of_pair(store, other)):
                    yield race
                    break

    def _merged(self, use: Use) -> set[int]:
        is_shared, size = isinstance(use.memory, Shared), self._kernel.workgroup_size
        return merged_axes(use, (each for each in self._axes if not is_shared or size[each.axis] > 1))

    def _update(self, use: Use) -> Update | None:
        found = self._updates(use.function).found.get(use.stmt)
        # `if level[k] < 0: level[k] = depth` gives the same in any order.
        is_mark = found and isinstance(found.stmt, tree.If) and use.value and not use.value.varies
        return found if found and found.is_direct and not is_mark else None

    def _of_store(self, store: Use, others: list[Use]) -> _Race | None:
        if store.is_atomic:
            return None
        merged = self._merged(store)
        meets = merged or any(other.value and reaches_neighbour(store, other) for other in others)
        if not meets:
            return None
        one, name, is_data = self._one, _name(store), bool(mixed(*store.indices).through)
        if update := self._update(store):
            verb = "may update" if is_data else "update"
            cause = f"several {one}s {verb} one element of `{name}` at once, which loses updates"
            remedy = self._remedy(update, name)
            if is_data:
                remedy += "; if the indices have no repeats, read the element into a variable first"
            return store, WarningCode.SHARED_UPDATE, cause, remedy
        assert store.value
        differs = store.value.axes & merged if merged else store.value.varies
        # `ring[i % n] = x` need not go round more than once.
        is_wrapped = any(symbol.whole and symbol.last for symbol in mixed(*store.indices).positions)
        if differs and not is_data and not is_wrapped and not store.guard.filters:
            cause = (
                f"several {one}s store different values in one element of `{name}`, and any of them may stay"
            )
            first = "`if i == 0:`" if self._is_loop else "`if id.x == 0:`"
            remedy = f"give each {one} an element of its own, or let one of them store it, as under {first}"
            return store, WarningCode.SHARED_STORE, cause, remedy
        return None

    def _remedy(self, update: Update, name: str) -> str:
        if not update.has_atomics:
            if update.steps and update.is_private:
                return "this type has no such atomic operation: accumulate in 32 bits, and convert afterwards"
            how = "`+=`, `*=`, `|=`, `min` or `max`" if self._is_loop else "`gust.atomic_add` or its kin"
            return f"accumulate one number a statement with {how} alone, and do the rest before or afterwards"
        place, operation = update.steps[0][:2]
        is_field = any(
            isinstance(node, tree.Part) and isinstance(node.base.type, Struct) for node in tree.walk(place)
        )
        if operation == "mul" or place.type == BOOL or is_field:
            return "write this as a `gust.par_for`, where such a store is atomic"
        is_item = not isinstance(place, tree.Element) and len(update.steps) == 1
        target = (
            f"{name}[index], item" if is_item and isinstance(place.type, Scalar | Vector) else f"{name}, index"
        )
        return f"write `gust.atomic_{operation}({target}, value)`"

    def _of_pair(self, store: Use, other: Use) -> _Race | None:
        if other.value:
            return None
        name = _name(other)
        if reaches_neighbour(store, other):
            cause = f"another {self._one} writes this element of `{name}`, so the value may be old or new"
            remedy = "read from one array and write to another"
            if isinstance(store.memory, Shared):
                remedy = "put `gust.workgroup_barrier()` between the store and the read"
            return other, WarningCode.SHARED_READ, cause, remedy
        if self._merged(store) and not other.guard.selects and self._is_stale(store, other):
            cause = f"this reads an element of `{name}` while other {self._one}s change it"
            remedy = (
                f"for a running count, use the result of `gust.atomic_add({name}, index, 1)`; "
                f"for the final value, read it in a second {'loop' if self._is_loop else 'kernel'}"
            )
            return other, WarningCode.SHARED_READ, cause, remedy
        return None

    def _is_stale(self, store: Use, read: Use) -> bool:
        """A look at a flag or at the best so far only spares work, and indices may have no repeats."""
        stmt = store.stmt
        if isinstance(stmt, tree.Atomic) and stmt.operation not in ("add", "sub", "mul"):
            return False
        if isinstance(stmt, tree.Assign) and (isinstance(stmt.value, tree.Constant) or stmt is read.stmt):
            return False
        if not mixed(*store.indices).through:
            return is_same_place(store, read) and (store.is_atomic or self._differs(store))
        amounts = stmt.operands if isinstance(stmt, tree.Atomic) else ()
        if (update := self._updates(store.function).found.get(stmt)) and not update.is_private:
            amounts = tuple(step.operand for step in update.steps if step.operation in ("add", "sub"))
        is_count = any(isinstance(each, tree.Constant) and each.type not in (F32, F64) for each in amounts)
        if not (self._is_loop and is_count and store.function is read.function):
            return False
        key = self._updates(store.function).key
        return key(store.place) == key(read.place)

    def _differs(self, store: Use) -> bool:
        """Invocations that all store the same value, and then read it, agree."""
        assert store.value
        return store.value.varies or store.stmt in self._updates(store.function).found


def _name(use: Use) -> str:
    return next((name for name, memory in use.function.memories if memory is use.memory), use.memory.name)
