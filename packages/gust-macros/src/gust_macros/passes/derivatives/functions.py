"""The derivatives of a function, as functions.

`moving` numbers the leaves of the parameters, in order. Each new function keeps the parameters and the effects
of the old one, takes more scalars after those, and gives a tuple of the old result and of scalars.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial, wraps
from weakref import WeakKeyDictionary

from gust_macros.passes.derivatives.activity import Activity
from gust_macros.passes.derivatives.arrays import with_fitting_slots
from gust_macros.passes.derivatives.forward import Forward
from gust_macros.passes.derivatives.lowering import lower
from gust_macros.passes.derivatives.printing import Printer
from gust_macros.passes.derivatives.refusals import unknowns, unrepeatable
from gust_macros.passes.derivatives.reverse import Reverse
from gust_macros.passes.derivatives.rules import Transform
from gust_macros.passes.derivatives.ssa import Region, Value, Values, derivative_type, prune
from gust_macros.passes.derivatives.writer import Writer, constant
from gust_macros.passes.quads import without_quads
from gust_macros.tree import Function, Variable
from gust_macros.types import leaf_count, tuple_of


def _remembered(transform: Transform) -> Transform:
    """The library's rules are the same objects in every kernel."""
    known: WeakKeyDictionary[Function, dict[tuple[int, ...], Function]] = WeakKeyDictionary()

    @wraps(transform)
    def remembering(function: Function, moving: tuple[int, ...]) -> Function:
        if moving not in (own := known.setdefault(function, {})):
            own[moving] = transform(function, moving)
        return own[moving]

    return remembering


class _Derivative:
    def __init__(self, function: Function, moving: Sequence[int]) -> None:
        assert function.result
        self._function, self._count = function, leaf_count(function.result)
        self.region = prune(lower(without_quads(function), function.effects.writes))
        self.inputs = tuple(self.region.parameters[number] for number in moving)
        self.outputs = self.region.results[: self._count]
        self.active = Activity(self.region, self.inputs, self.outputs)
        self.code = Writer(function.location)

    def finish(self, suffix: str, seeds: Values, results: Values, derivatives: Iterable[Value]) -> Function:
        function, found = self._function, tuple(derivatives)
        assert function.result
        results = (*results[: self._count], *found, *results[self._count :])
        region: Region = prune(self.code.finish((*self.region.parameters, *seeds), results))
        for op in unknowns(region):
            raise unrepeatable(op)
        # No name of the user's has a dot, and the count keeps a second derivative's apart from the first's.
        more = [
            Variable(f"seed.{len(function.parameters)}.{n}", each.type, True) for n, each in enumerate(seeds)
        ]
        # A variable belongs to one function.
        own = {each: replace(each) for each in function.parameters}
        printer = Printer(f"{function.name}_{suffix}", function.location, (*own.values(), *more))
        changed = [new for old, new in own.items() if old in function.by_reference]
        made = printer.function(region, tuple_of(function.result, *(each.type for each in found)), changed)
        return replace(made, fingerprint=function.fingerprint)


def _seeds(values: Iterable[Value]) -> Values:
    return tuple(Value(derivative_type(each.type)) for each in values)


@_remembered
def pushforward(function: Function, moving: tuple[int, ...]) -> Function:
    """It takes a tangent for each moving leaf, and gives one for each leaf of the result."""
    made = _Derivative(function, moving)
    forward, seeds = Forward(made.code, made.active, pushforward), _seeds(made.inputs)
    forward.tangents.update(zip(made.inputs, seeds, strict=True))
    results = forward.region(made.region, *made.region.parameters)
    return made.finish("forward", seeds, results, forward.tangents_of(made.outputs))


@_remembered
def pullback(function: Function, moving: tuple[int, ...]) -> Function:
    """It takes an adjoint for each leaf of the result, and gives one for each moving leaf."""
    return with_fitting_slots(partial(_pullback, function, moving), lambda made: [made])


def _pullback(function: Function, moving: tuple[int, ...], slots: int) -> Function:
    made = _Derivative(function, moving)
    reverse, seeds, adjoints = (
        Reverse(made.code, made.active, pullback, slots),
        _seeds(made.outputs),
        dict[Value, Value](),
    )
    reverse.executes = True
    results = reverse.region(made.region, *made.region.parameters)
    reverse.executes = False
    reverse.give(adjoints, made.outputs, seeds)
    reverse.back(made.region, adjoints)
    found = (adjoints.get(each) or constant(derivative_type(each.type)) for each in made.inputs)
    return made.finish("reverse", seeds, results, found)
