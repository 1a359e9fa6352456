"""Whether two invocations can meet at one element.

`conditions_for_own` proves that they cannot. The other functions say when the text shows that they do, and
between the two lies what only the data can tell.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence

from gust_macros.analysis.accesses import Use
from gust_macros.analysis.polynomials import ONE, ZERO, Polynomial, Symbol
from gust_macros.analysis.variation import Variation, mixed

# A larger constant offset may lead past the extent, to a part of the buffer that nothing writes.
_NEIGHBOURHOOD = 4


def are_apart(a: Use, b: Use) -> bool:
    """Whether they reach different places, whichever invocations make them."""
    if a.memory is not b.memory:
        return True
    pairs = ((x.exact, y.exact) for x, y in zip(a.indices, b.indices, strict=False))
    return any(x and y and x.is_fixed and y.is_fixed and (x - y).number for x, y in pairs)


def conditions_for_own(a: Use, b: Use, axes: Sequence[Symbol]) -> set[Polynomial] | None:
    """Fixed values. If none is negative, the two reach one place only within one invocation."""
    if are_apart(a, b):
        return set()
    pinned = {axis for axis, _ in a.guard.pins & b.guard.pins}
    known: set[Symbol] = set()
    conditions: set[Polynomial] = set()
    pairs = zip(a.indices, b.indices, strict=False)
    decoded = [found for x, y in pairs if x.exact and y.exact and (found := _decoded(x.exact, y.exact))]
    for symbols, needed in sorted(decoded, key=lambda found: len(found[1])):
        if not symbols <= known:
            known |= symbols
            conditions |= needed
    known = _with_wholes(known)
    return conditions if all(each in known or each.axis in pinned for each in axes) else None


def _decoded(a: Polynomial, b: Polynomial) -> tuple[set[Symbol], set[Polynomial]] | None:
    """The positions that must be equal where two indices are, and the conditions for that.

    An index such as `(i * rows + j) * 3 + k` is a number whose digits are its symbols, if each digit's
    weight is more than all the lesser digits can add up to.
    """
    factors, offset = a.linear(), (a - b).number
    if factors is None or offset is None:
        return None
    digits = sorted(((symbol, _magnitude(weight)) for symbol, weight in factors.items() if symbol), key=_order)
    if _overlapping([Variation(a)]):
        return None
    reach: Polynomial | None = Polynomial.of(abs(offset))
    symbols: set[Symbol] = set()
    conditions: set[Polynomial] = set()
    for symbol, weight in digits:
        if symbol.kind == "position":
            symbols.add(symbol)
        if symbols and (reach != ZERO or len(weight.terms) > 1):
            if reach is None or ((room := weight - reach - ONE).number or 0) < 0:
                return None
            if room.number is None:
                conditions.add(room)
        reach = reach and symbol.last and reach + weight * symbol.last
    return symbols, conditions


def _magnitude(weight: Polynomial) -> Polynomial:
    return -weight if all(factor < 0 for _, factor in weight.terms) else weight


def _order(digit: tuple[Symbol, Polynomial]) -> tuple[tuple[int, int], bool, int]:
    symbol, weight = digit
    size = max((len(monomial), abs(factor)) for monomial, factor in weight.terms)
    return size, symbol.kind == "position", symbol.number


def _with_wholes(symbols: Collection[Symbol]) -> set[Symbol]:
    """A quotient and its remainder give the dividend."""
    halves = Counter(symbol.whole for symbol in symbols if symbol.whole)
    wholes = {whole for (whole, _), count in halves.items() if count == 2}.difference(symbols)
    return _with_wholes({*symbols, *wholes}) if wholes else set(symbols)


def merged_axes(use: Use, axes: Iterable[Symbol]) -> set[int]:
    """The axes along which different invocations reach one element, unless data keeps them apart."""
    index = mixed(*use.indices)
    if index.is_opaque or use.guard.selects:
        return set()
    known = _with_wholes(index.positions)
    # Two different parts of one position may well tell all.
    parts = Counter(symbol.axis for symbol in index.positions)
    missing = {each.axis for each in axes if each not in known and parts[each.axis] < 2}
    return missing or _overlapping(use.indices)


def _overlapping(indices: Sequence[Variation]) -> set[int]:
    """As in `out[i + k]`, where nothing else tells the position."""
    for index in indices:
        others = mixed(*(each for each in indices if each is not index)).positions
        factors = (index.exact and index.exact.linear()) or {}
        weights = {
            symbol: _magnitude(weight) for symbol, weight in factors.items() if symbol and symbol.last != ZERO
        }
        weights = {symbol: weight for symbol, weight in weights.items() if symbol not in others}
        # A position plus a part of itself, as in `i + i // 32`, only leaves gaps.
        sources = {(s.axis if s.kind == "position" else s, weight) for s, weight in weights.items()}
        counts = Counter(weight for _, weight in sources)
        if found := {s.axis for s, weight in weights.items() if s.kind == "position" and counts[weight] > 1}:
            return found
    return set()


def is_same_place(a: Use, b: Use) -> bool:
    return all(x.exact and x.exact == y.exact for x, y in zip(a.indices, b.indices, strict=False))


def reaches_neighbour(store: Use, other: Use) -> bool:
    """Whether `other` reaches an element that `store` gives to another invocation."""
    if store.guard.selects or store.guard.filters or other.guard.selects:
        return False
    moved: set[Symbol] = set()
    kept: set[Symbol] = set()
    for own, theirs in zip(store.indices, other.indices, strict=False):
        index = theirs.exact or theirs.near
        if not (own.exact and index):
            return False
        if index != own.exact:
            if not _is_neighbour(store, own.exact, index):
                return False
            moved |= own.positions
        else:
            kept |= own.positions
    return bool(moved - kept)


def _is_neighbour(store: Use, own: Polynomial, index: Polynomial) -> bool:
    if own.symbol and own.symbol.kind == "position" and not own.symbol.whole:
        is_scan = index.symbol is not None and index.symbol.kind == "counter"
        if is_scan or (index == ZERO and not store.guard.skips_first):
            return True
    factors, steps = own.linear() or {}, (index - own).linear()
    strides = [weight.number for symbol, weight in factors.items() if symbol and symbol.kind == "position"]
    if steps is None or (offset := steps.pop(None).number) is None:
        return False
    if steps:
        # As in `a[i + k]`, in a loop over `k`.
        is_window = all(
            s and s.kind == "counter" and s.last != ZERO and w in (ONE, -ONE) for s, w in steps.items()
        )
        return is_window and 1 in strides and abs(offset) <= _NEIGHBOURHOOD
    reach = min(_NEIGHBOURHOOD, store.guard.limit - 1)
    return any(stride and offset % stride == 0 and abs(offset // stride) <= reach for stride in strides)
