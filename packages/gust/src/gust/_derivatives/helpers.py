"""Makes the helper that `grad`, `value_and_grad` or `jvp` returns.

It is a `@gust.gpu` function with the parameters of the original and a body of one line, so kernels, maps,
pickles and builds need to know nothing of it.
"""

import inspect
import linecache
import zlib
from collections.abc import Callable, Sequence
from functools import partial
from inspect import Parameter
from types import FunctionType
from typing import Any

from gust._calls.maps import gpu
from gust._derivatives.host import OnHost, Regrouping
from gust._errors import ArgumentError
from gust_macros.declarations import Builtin, Foreign, Form, declaration_of
from gust_macros.primitives import Primitive
from gust_macros.source import Source, annotation_scope, is_library

_POSITIONAL = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)
# So that `gust.grad(f)(x)` in a loop translates once.
_RECENT: dict[object, Any] = {}
_MOST_RECENT = 64


def derivative_of(kind: str, function: Any, wrt: object) -> Any:
    if not callable(function) or declaration_of(function) == Form("kernel") or hasattr(function, "dispatch"):
        what = (
            "a kernel: record its dispatch with gust.Tape" if hasattr(function, "dispatch") else repr(function)
        )
        raise ArgumentError(f"gust.{kind} takes a function that returns a value, not {what}")
    chosen = tuple(wrt) if isinstance(wrt, list | tuple) else wrt
    definition = getattr(function, "__code__", None), id(getattr(function, "__defaults__", None))
    key = kind, id(function), repr(chosen), definition
    if (helper := _RECENT.pop(key, None)) is None:
        helper = _made(kind, function, chosen)
    _RECENT[key] = helper
    for oldest in list(_RECENT)[:-_MOST_RECENT]:
        _RECENT.pop(oldest, None)
    return helper


def _parameters(function: Any) -> list[Parameter]:
    """A builtin takes as many numbers as its first body does."""
    from gust._library.aliases import library

    declared = declaration_of(function)
    if not isinstance(function, FunctionType) and function.__hash__:
        declared = library().aliases.get(function, declared)
    if isinstance(declared, Builtin):
        body = declared.bodies[0]
        count = body.arity if isinstance(body, Primitive) else body.__code__.co_argcount
        return [Parameter(name, Parameter.POSITIONAL_OR_KEYWORD) for name in "xyzw"[:count]]
    try:
        found = list(inspect.signature(function).parameters.values())
    except ValueError:
        found = []
    is_numpy = str(getattr(function, "__module__", "")).startswith("numpy")
    found = [each for each in found if each.default is each.empty or not is_numpy]
    fixed = [each for each in found if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]
    return fixed or [Parameter("x", Parameter.POSITIONAL_OR_KEYWORD)]


def _chosen(kind: str, name: str, parameters: Sequence[Parameter], wrt: object) -> list[Parameter]:
    names, found = [each.name for each in parameters], list[Parameter]()
    for each in wrt if isinstance(wrt, tuple) else [wrt]:
        is_position = isinstance(each, int) and not isinstance(each, bool) and -len(names) <= each < len(names)
        if not is_position and each not in names:
            raise ArgumentError(
                f"wrt of gust.{kind} is a position or a name in {name}({', '.join(names)}), "
                f"or a tuple of them, not {each!r}"
            )
        found.append(parameters[each if is_position else names.index(each)])  # type: ignore[arg-type,index]
    if not found or len({each.name for each in found}) < len(found):
        raise ArgumentError(f"wrt of gust.{kind} must name one or more parameters, each once, not {wrt!r}")
    return found


def _unused(name: str, taken: Sequence[str]) -> str:
    return _unused(name + "_", taken) if name in taken else name


def _made(kind: str, function: Any, wrt: object) -> Any:
    own_name = getattr(function, "__name__", "function")
    name, parameters = f"{kind}_{own_name if own_name.isidentifier() else 'function'}", _parameters(function)
    chosen, names = _chosen(kind, own_name, parameters, wrt), [each.name for each in parameters]
    if kind == "jvp":
        parameters = _with_tangents(parameters, chosen)
    positional = [each.name for each in parameters if each.kind in _POSITIONAL]
    keys = tuple(positional.index(each.name) if each.name in positional else each.name for each in chosen)
    passed = ", ".join(
        each.name if each.name in positional else f"{each.name}={each.name}" for each in parameters
    )
    closure = call, inner = tuple(_unused(each, names) for each in ("derivative", "function"))
    body = f"{call}({kind!r}, {inner}, {keys if isinstance(wrt, tuple) else keys[0]!r}, {passed})"
    make = partial(_helper, function, name, parameters, closure)
    moving = [each.name for each in parameters if each.name not in names]
    on_host = OnHost(
        partial(make, f"{inner}({passed})", None), positional, [*(each.name for each in chosen), *moving]
    )
    helper = make(body, on_host)
    # A plain call is compiled too, and takes arrays of any length. A pickle finds the runner at `__self__`.
    on_host.run, helper.run = helper.run, partial(helper)
    helper.run.__self__ = on_host.run.__self__
    if kind == "value_and_grad" and isinstance(wrt, tuple):
        both = _unused("both", names)
        flat = make(f"({both} := {body})[0], *{both}[1]", on_host)
        helper.map, helper.map_gpu = Regrouping(flat.map), Regrouping(flat.map_gpu)
    return helper


def _with_tangents(parameters: Sequence[Parameter], chosen: Sequence[Parameter]) -> list[Parameter]:
    """The tangents follow the arguments that must be given, and the others become keywords."""
    positional, names = (
        [each for each in parameters if each.kind in _POSITIONAL],
        [each.name for each in parameters],
    )
    count = max(
        (n + 1 for n, each in enumerate(positional) if each.default is each.empty or each in chosen), default=0
    )
    tangents = (each.replace(name=_unused(f"d{each.name}", names)) for each in chosen)
    required = [
        each.replace(kind=each.POSITIONAL_OR_KEYWORD, default=each.empty)
        for each in (*positional[:count], *tangents)
    ]
    return required + [each.replace(kind=each.KEYWORD_ONLY) for each in parameters[count:]]


def _helper(
    function: Any,
    name: str,
    parameters: Sequence[Parameter],
    closure: Sequence[str],
    body: str,
    on_host: OnHost | None,
) -> Any:
    """`closure` has the names by which the body knows `on_host` and the function."""
    positional = [each for each in parameters if each.kind in _POSITIONAL]
    keywords = parameters[len(positional) :]
    taken = [each.name for each in positional] + (["*", *(each.name for each in keywords)] if keywords else [])
    text = (
        f"def make({', '.join(closure)}):\n"
        f"    def {name}({', '.join(taken)}):\n"
        f"        return {body}\n"
        f"    return {name}\n"
    )
    declared = declaration_of(function)
    source = declared.source if isinstance(declared, Foreign) else declared
    original = source.function if isinstance(source, Source) else getattr(function, "__func__", function)
    is_users = isinstance(original, FunctionType) and not is_library(original)
    made = _defined(name, text, original.__globals__ if is_users else {"__name__": "gust_derivative"})(
        on_host, function
    )
    made.__qualname__ = name
    made.__defaults__ = tuple(each.default for each in positional if each.default is not each.empty) or None
    made.__kwdefaults__ = {
        each.name: each.default for each in keywords if each.default is not each.empty
    } or None
    if is_users:
        made.__annotations__ = {
            each.name: each.annotation for each in parameters if each.annotation is not each.empty
        }
    helper: Any = gpu(made)
    own: Source = helper.__gust__
    own.is_plain = not isinstance(source, Source) or source.is_plain
    own.scope = source.scope if isinstance(source, Source) else annotation_scope(original) if is_users else {}
    return helper


def _defined(name: str, text: str, namespace: dict[str, Any]) -> Callable[..., FunctionType]:
    """It has the original's globals, in which a postponed annotation is looked up."""
    filename = f"<gust derivative {name} {zlib.crc32(text.encode()):08x}>"
    # With no time stamp, linecache never drops the entry as out of date.
    linecache.cache[filename] = (len(text), None, text.splitlines(keepends=True), filename)
    scope: dict[str, Any] = {}
    exec(compile(text, filename, "exec", dont_inherit=True), scope)
    return FunctionType(scope["make"].__code__, namespace)
