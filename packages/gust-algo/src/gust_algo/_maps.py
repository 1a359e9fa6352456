"""Maps with the element's index, and chains of maps as one function.

Both wrap a function with any number of parameters, so their source is made from a template. Only names made
here, and the function's own parameter names, go into it.
"""

import inspect
from itertools import chain, takewhile
from typing import Any, get_origin

import numpy as np

import gust
from gust import ArgumentError, GpuVec, RWStructuredBuffer, StructuredBuffer, SV_DispatchThreadID
from gust_algo._elements import (
    Function,
    annotations_of,
    declared_types,
    helper_of,
    result_of,
    specialised,
    type_of,
)
from gust_algo._work import Array, SameKind, Work, holding_pools, size


@holding_pools
def map_indexed(function: Function, data: SameKind, *args: object, out: Array | None = None) -> SameKind:
    """`function(element, index, *args)` for each element, where the index is flat and an i32."""
    work = Work("map_indexed", data, out, *args)
    function = helper_of(work.label("function"), function)
    try:
        inspect.signature(function).bind(None, None, *args)
    except TypeError as error:
        raise ArgumentError(f"map_indexed calls {function.__name__}(element, index, *args): {error}") from None
    source = work.input("data", data, element=declared_types(function)[0])
    arrays = tuple(isinstance(each, GpuVec | np.ndarray) and each.ndim > 0 for each in args)
    whole = (gust.Independent(each) if is_array else each for each, is_array in zip(args, arrays, strict=True))
    returned = result_of(function, source, chain([0], whole)) or type_of(source.dtype)
    target = work.output(out, source.shape, returned)
    work.run(_indexed(function, arrays), size(source), source, target, *args)
    result: SameKind = work.finish(target)
    return result


@specialised
def _indexed(function: Function, arrays: tuple[bool, ...]) -> gust.Kernel[...]:
    annotations: Any = annotations_of(function)
    element, _, *others = (annotations.get(name) for name in inspect.signature(function).parameters)
    names = [f"argument{number}" for number in range(len(arrays))]
    body = f"out[id.x] = function({', '.join(['data[id.x]', 'id.x', *names])})"
    reads: Any = StructuredBuffer
    writes: Any = RWStructuredBuffer
    result = annotations.get("return")
    types = {"id": SV_DispatchThreadID, "data": element and reads[element], "out": result and writes[result]}
    types |= dict(zip(names, others, strict=False))
    whole = [
        name
        for name, is_array in zip(names, arrays, strict=True)
        if (get_origin(types[name]) in (reads, writes) if types[name] else is_array)
    ]
    return gust.kernel(independent=whole)(_define("map_indexed", types, body, {"function": function}))


def fuse(*functions: Function) -> Any:
    """One `@gust.gpu` function that passes its arguments to the first, and each result on to the next.

    Its `map` is one kernel. A tuple is spread over the parameters of a function that takes several.
    """
    if not functions:
        raise ArgumentError("fuse needs at least one function")
    return _fused(
        tuple(helper_of(f"argument {number} of fuse", each) for number, each in enumerate(functions, 1))
    )


@specialised
def _fused(functions: tuple[Function, ...]) -> Function:
    first = functions[0]
    parameters = list(inspect.signature(first).parameters.values())
    # Longer than any parameter's name, so that none hides these.
    prefix = "step".ljust(max((len(p.name) for p in parameters), default=0), "_")
    steps = {f"{prefix}{number}": function for number, function in enumerate(functions)}
    arguments = ", ".join(f"{p.name}={p.name}" if p.kind is p.KEYWORD_ONLY else p.name for p in parameters)
    lines, returned, result = [], None, ""
    for number, (name, function) in enumerate(steps.items()):
        if number:
            arguments = _passed_on(result, returned, functions[number - 1], function)
        result, returned = f"{name}_result", _result_type(function, returned)
        lines.append(f"{result} = {name}({arguments})")
    types = {p.name: annotations_of(first).get(p.name) for p in parameters}
    fused = _define("fused", types, "\n    ".join([*lines, f"return {result}"]), steps)
    if returned:
        fused.__annotations__["return"] = returned
    fused.__defaults__ = tuple(p.default for p in takewhile(_has_default, reversed(parameters)))[::-1]
    return gust.gpu(fused)


def _has_default(parameter: inspect.Parameter) -> bool:
    return parameter.default is not parameter.empty


def _passed_on(result: str, returned: Any, giver: Function, function: Function) -> str:
    arguments = [result]
    if get_origin(returned) is tuple and get_origin(declared_types(function)[0]) is not tuple:
        arguments = [f"{result}[{number}]" for number in range(len(returned.__args__))]
    try:
        inspect.signature(function).bind(*arguments)
    except TypeError as error:
        raise ArgumentError(
            f"in fuse, {giver.__name__}'s result does not fit the parameters of {function.__name__}: {error}"
        ) from None
    return ", ".join(arguments)


def _result_type(function: Function, given: Any) -> Any:
    """A generic function's result has the type of what it is given."""
    if "return" not in annotations_of(function):
        return None
    given = given.__args__[0] if get_origin(given) is tuple else given
    return declared_types(function)[1] or given or annotations_of(function).get("return")


def _define(name: str, types: dict[str, Any], body: str, names: dict[str, Function]) -> Any:
    module = gust.from_source(f"def {name}({', '.join(types)}):\n    {body}\n")
    function = getattr(module, name)
    function.__annotations__ = {parameter: of for parameter, of in types.items() if of is not None}
    vars(module).update(names)
    return function
