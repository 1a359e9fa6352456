"""Finds what a call means: a helper, a builtin, a method, a constructor or one of the checker's own forms."""

import ast
import dataclasses
import inspect
import sys
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from types import FunctionType
from typing import Any, TypeVar

from gust_macros import primitives
from gust_macros.check import textures
from gust_macros.check.access import attribute
from gust_macros.check.builtins import call_on_anything
from gust_macros.check.complex_numbers import REAL_INSTEAD
from gust_macros.check.comprehensions import spread
from gust_macros.check.constructors import construct_type, identity
from gust_macros.check.conversions import coerce, fields_in, is_named_tuple, parts_of
from gust_macros.check.frame import Frame, expression, registrar
from gust_macros.check.helpers import call_helper, library_source, usage
from gust_macros.check.operators import fold
from gust_macros.check.records import build_object, build_record, replaced
from gust_macros.check.small import is_packed
from gust_macros.check.special_methods import call_special, has_special
from gust_macros.check.structs import method_source
from gust_macros.check.unsupported import CALL_REMEDIES
from gust_macros.check.values import (
    Bundle,
    Generated,
    Items,
    Ref,
    Static,
    Value,
    View,
    describe,
    is_any_literal,
    is_any_number,
    is_complex,
    texture_of,
)
from gust_macros.check.views.elements import MAX_HELD
from gust_macros.check.views.elementwise import is_array
from gust_macros.check.wrappers import unwrapped
from gust_macros.declarations import Builtin, Foreign, Form, StructDeclaration, declaration_of
from gust_macros.diagnostics import Code, Refusal
from gust_macros.guards import MISSING
from gust_macros.plain import is_plain_function, is_record_class, library_of, query_inside, simple_fields
from gust_macros.primitives import Primitive
from gust_macros.source import Source, is_library
from gust_macros.tree import Expr, Fail, Hole, If, Local
from gust_macros.tree.build import choose, negation, part
from gust_macros.types import COMPLEX, Array, Complex, Matrix, Result, Scalar, Struct, Vector


@dataclass(frozen=True)
class Arguments:
    positional: list[Value]
    keywords: dict[str, Value]


# Handlers by `Form`, or by Python's own function. Their parameters after the frame are the call's.
_FORMS: dict[object, Callable[..., Value]] = {}
# Handlers that read the call's syntax themselves.
_SPECIAL: dict[object, Callable[[Frame, ast.Call], Value]] = {}
# Handlers for a call whose first argument is a generator expression. They get it, and the other arguments.
_OF_GENERATORS: dict[object, Callable[[Frame, ast.GeneratorExp, list[ast.expr]], Value]] = {}
form, special, of_generator = registrar(_FORMS), registrar(_SPECIAL), registrar(_OF_GENERATORS)
# As `_SPECIAL`, for a call that has keywords.
_WITH_KEYWORDS: dict[object, Callable[[Frame, ast.Call], Value]] = {}
with_keywords = registrar(_WITH_KEYWORDS)
# Handlers for arrays: methods, and functions by NumPy's name or as Python's own. A form takes any arguments.
_ARRAY_METHODS: dict[str, Callable[..., Value]] = {}
_ARRAY_FUNCTIONS: dict[object, Callable[..., Value]] = {}
_NUMPY_FORMS: dict[object, Callable[..., Value]] = {}
array_method, array_function = registrar(_ARRAY_METHODS), registrar(_ARRAY_FUNCTIONS)
_NUMBER_METHODS: dict[str, Callable[..., Value]] = {}
numpy_form, number_method = registrar(_NUMPY_FORMS), registrar(_NUMBER_METHODS)
# Handlers for a call of an object, by its class. They get that object first.
_CALLED: dict[object, Callable[..., Value]] = {}
called = registrar(_CALLED)
_FOLDED = (abs, min, max, round, pow, divmod, complex)


@expression(ast.Call)
def _call(frame: Frame, node: ast.Call) -> Value:
    if isinstance(node.func, ast.Attribute):
        owner = frame.evaluate(node.func.value)
        if (result := _method(frame, owner, node.func.attr, node)) is not None:
            return result
        with frame.at(node.func):
            callee = attribute(frame, owner, node.func.attr)
    else:
        callee = frame.evaluate(node.func)
    function: Any = callee.value if isinstance(callee, Static) else None
    if _is_in(function, _SPECIAL):
        return _SPECIAL[function](frame, node)
    if node.keywords and _is_in(function, _WITH_KEYWORDS):
        return _WITH_KEYWORDS[function](frame, node)
    items = node.args[0] if node.args and not node.keywords else None
    if isinstance(items, ast.GeneratorExp) and _is_in(function, _OF_GENERATORS):
        return _OF_GENERATORS[function](frame, items, node.args[1:])
    call = callable_of(frame, callee)
    given = arguments_of(frame, node)
    if (
        items
        and _is_in(function, _OF_GENERATORS)
        and given.positional
        and (isinstance(given.positional[0], Generated) or has_special(frame, given.positional[0], "__iter__"))
    ):
        return _OF_GENERATORS[function](frame, *_as_expression(frame, items, given.positional))
    return call(given)


def _is_in(function: object, table: Mapping[object, object]) -> bool:
    try:
        return function in table
    except TypeError:
        return False


def _as_expression(
    frame: Frame, node: ast.expr, values: list[Value]
) -> tuple[ast.GeneratorExp, list[ast.expr]]:
    """A generator that has been called, as `x for x in generator`, and the arguments after it."""
    names = [f"argument.{len(frame.bindings) + index}" for index in range(len(values))]
    frame.stores = frame.stores + Counter(names)
    for name, value in zip(names, values, strict=True):
        frame.bindings[name] = frame.hold(value)
        frame.flow |= frame.fact(name)
    first, *others = (ast.copy_location(ast.Name(name, ast.Load()), node) for name in names)
    return each_of(first), [*others]


def each_of(items: ast.expr) -> ast.GeneratorExp:
    """`x for x in items`, unless it is a generator expression already."""
    if isinstance(items, ast.GeneratorExp):
        return items
    clause = ast.comprehension(ast.Name("item", ast.Store()), items, [], 0)
    each = ast.GeneratorExp(ast.Name("item", ast.Load()), [clause])
    return ast.fix_missing_locations(ast.copy_location(each, items))


def callable_of(frame: Frame, callee: Value) -> Callable[[Arguments], Value]:
    """Refuses what cannot be called, before any argument is looked at."""
    if isinstance(callee, Bundle) and isinstance(source := callee.kind, Source):
        return lambda given: call_helper(frame, source, given.positional, given.keywords, None, callee.parts)
    if (wrapped := unwrapped(frame, callee)) is not None:
        inner, first, named = callable_of(frame, wrapped[0]), wrapped[1], wrapped[2]
        return lambda given: inner(Arguments([*first, *given.positional], named | given.keywords))
    if not isinstance(callee, Static) or not (callable(callee.value) or isinstance(callee.value, TypeVar)):
        raise Refusal(
            Code.NOT_CALLABLE,
            f"{describe(callee)} cannot be called",
            "use `[...]` to index, or `*` to multiply",
        )
    if query_inside(callee.value):
        return partial(_call_query, frame, callee)
    name = _numpy_name(callee.value)
    # What a function of arrays means depends on its arguments.
    is_of_arrays = _is_in(name or callee.value, _ARRAY_FUNCTIONS)
    meaning = None if is_of_arrays else _NUMPY_FORMS.get(name) or _meaning(frame, callee.value)
    return partial(_call_known, frame, callee, meaning)


def _call_query(frame: Frame, callee: Static, given: Arguments) -> Value:
    """A refusal belongs on the user's line, and not in the structure's own code."""
    try:
        return _call_known(frame, callee, _meaning(frame, callee.value), given)
    except Refusal as refusal:
        name: str = callee.value.__qualname__  # type: ignore[attr-defined]
        if refusal.code == Code.CAPTURE and "`GpuVec`" in refusal.cause:
            cause = f"a `{name.partition('.')[0]}` holds buffers, which only a `par_for` can capture"
            raise Refusal(Code.CAPTURE, cause, "pass it as an argument") from None
        if refusal.cause.endswith(" targets"):
            cause = f"`{name}` cannot take a point with this number of axes: {refusal.cause}"
            raise Refusal(refusal.code, cause, "give a point with as many axes as the structure has") from None
        raise Refusal(refusal.code, f"in `{name}`: {refusal.cause}", refusal.remedy) from None


def _call_known(frame: Frame, callee: Static, meaning: object, given: Arguments) -> Value:
    function: Any = callee.value
    is_abs = function is abs and len(given.positional) == 1 and not given.keywords
    if is_abs and (own := call_special(frame, given.positional[0], "__abs__")):
        return own
    if meaning is None:
        of_arrays = _ARRAY_FUNCTIONS[_numpy_name(function) or function]
        meaning = of_arrays if _is_on_arrays(frame, function, given) else _meaning(frame, function)
    module = getattr(function, "__module__", None)
    if module == "math" and any(map(is_complex, given.positional)):
        cause = f"`math.{function.__name__}` cannot take a complex number"
        raise Refusal(Code.ARGUMENTS, cause, f"use `cmath` or NumPy, or {REAL_INSTEAD}")
    is_pythons = module in ("math", "cmath") or any(function is f for f in _FOLDED)
    if not is_pythons and isinstance(meaning, Builtin) and (host := _float_host(meaning, given)):
        function = host
    is_pure = is_pythons or function is not callee.value
    if is_pure and given.positional and all(map(is_any_literal, given.positional)) and not given.keywords:
        return fold(function, *(value.value for value in given.positional if isinstance(value, Static)))
    return _invoke(frame, getattr(function, "__name__", "this"), meaning, given)


def numpy_function(name: str) -> object:
    """This package does not import NumPy, but the library of builtins has."""
    module, _, last = (name if name.startswith("scipy.") else f"numpy.{name}").rpartition(".")
    return getattr(sys.modules.get(module), last, None)


def _numpy_name(function: object) -> str | None:
    name = getattr(function, "__name__", None)
    prefixes = ("", "linalg.", "scipy.linalg.", "random.")
    for spelling in (prefix + name for prefix in prefixes) if isinstance(name, str) else ():
        is_known = spelling in _ARRAY_FUNCTIONS or spelling in _NUMPY_FORMS
        if is_known and numpy_function(spelling) is function:
            return spelling
    return None


def _is_on_arrays(frame: Frame, function: object, given: Arguments) -> bool:
    """Vectors and short lists keep any meaning that the function has for them."""
    values = given.positional
    if function in _FORMS:
        if not values or (len(values) > 1 and function is not sum):
            return False
        count = values[0].type.count if isinstance(values[0], Expr) and type(values[0].type) is Array else 0
        if isinstance(values[0], Static) and is_array(values[0]):
            count = len(values[0].value)  # type: ignore[arg-type]
        return isinstance(values[0], View | Ref) or count > MAX_HELD
    if frame.captures.alias(function) is not None:
        has_options = function is numpy_function("linalg.norm") and (len(values) > 1 or bool(given.keywords))
        return has_options or any(is_array(value) and not isinstance(value, Static) for value in values)
    return any(is_array(v) or isinstance(v, View | Items) or _is_fixed_array(v) or is_packed(v) for v in values)


def _is_fixed_array(value: Value) -> bool:
    return isinstance(value, Expr) and type(value.type) is Array


def _float_host(builtin: Builtin, given: Arguments) -> Callable[..., Any] | None:
    """A builtin of float literals is a literal too, so that `np.sqrt(2.0)` keeps its digits for an f64."""
    body = builtin.bodies[0]
    arity = body.arity if isinstance(body, Primitive) else body.__code__.co_argcount
    floats = [isinstance(value, Static) and isinstance(value.value, float) for value in given.positional]
    if not builtin.elementwise or floats != [True] * arity or given.keywords or body is primitives.keep:
        return None
    return builtin.host or (body.host if isinstance(body, Primitive) else None)


def arguments_of(frame: Frame, node: ast.Call) -> Arguments:
    values = spread(frame, [*node.args, *(keyword.value for keyword in node.keywords)])
    names = [keyword.arg or "" for keyword in node.keywords]
    count = len(values) - len(names)
    keywords: dict[str, Value] = {}
    for name, value in zip(names, values[count:], strict=True):
        is_passed_on = isinstance(value, Bundle) and value.kind is dict
        more = {name: value} if name else fields_in(frame, value) if is_passed_on else None
        if more is None or more.keys() & keywords.keys():
            cause = "`**` can only pass on a function's own `**kwargs`, with no name twice"
            raise Refusal(Code.SYNTAX, cause, "name each argument")
        keywords |= more
    return Arguments(values[:count], keywords)


def _meaning(frame: Frame, function: Any) -> object:
    if _is_in(function, _FORMS):
        return _FORMS[function]
    if type(function) in _CALLED:
        return partial(_CALLED[type(function)], Static(function))
    alias = frame.captures.alias(function)
    declared = declaration_of(function) or declaration_of(alias) or alias
    if declared == Form("kernel"):
        remedy = "dispatch it from Python, or move the shared code into a `@gust.gpu` helper"
        raise Refusal(Code.NOT_CALLABLE, "a kernel cannot call another kernel", remedy)
    if isinstance(declared, Form) and declared in _FORMS:
        return _FORMS[declared]
    if isinstance(declared, Source | Builtin | Foreign | Scalar | Complex | Vector | Array):
        return declared
    if isinstance(function, Primitive):
        return function
    if isinstance(function, FunctionType) and is_library(function) and is_library(frame.source.function):
        return library_source(function)
    if is_plain_function(function):
        return frame.program.plain_source(function)
    if is_record_class(function):
        return lambda frame, /, *given, **named: build_record(frame, function, given, named)
    if simple_fields(function):
        return lambda frame, /, *given, **named: build_object(frame, function, given, named)
    is_enum = isinstance(function, type) and issubclass(function, int)
    if isinstance(declared, StructDeclaration) or isinstance(function, TypeVar) or function is float or is_enum:
        return frame.captures.value_type(frame, function)
    name = getattr(function, "__name__", type(function).__name__)
    package = str(getattr(function, "__module__", "")).partition(".")[0]
    cause = f"`{name}` cannot be called in a kernel"
    remedy = "docs/semantics.md lists the builtins; write others as functions of your own"
    if library_of(function if hasattr(function, "__module__") else type(function)) not in (None, "builtins"):
        cause = f"`{name}` is library code, which cannot be translated for a kernel"
        remedy = f"call it before the kernel and pass the result; {remedy}"
    if hasattr(function, "__wrapped__") and hasattr(function, "__gust__"):
        remedy = "a kernel cannot run the decorator that wraps it: do that one's work in a `@gust.gpu` helper"
    elif isinstance(function, type) and package not in ("numpy", "gust", *sys.stdlib_module_names):
        remedy = "make it a dataclass or a `NamedTuple`, with annotated fields"
    elif name in CALL_REMEDIES:
        remedy = CALL_REMEDIES[name]
    raise Refusal(Code.NOT_CALLABLE, cause, remedy)


def _invoke(frame: Frame, name: str, meaning: Any, given: Arguments) -> Value:
    match meaning:
        case Source():
            return call_helper(frame, meaning, given.positional, given.keywords)
        case Foreign():
            return call_helper(frame, meaning.source, given.positional, given.keywords, meaning)
        case Builtin():
            return call_on_anything(frame, meaning, given.positional, given.keywords)
        case Primitive():
            return call_on_anything(frame, Builtin(meaning.name, (meaning,)), given.positional, given.keywords)
        case Scalar() | Vector() | Array() | Struct():
            return construct_type(frame, meaning, given.positional, given.keywords)
    try:
        inspect.signature(meaning).bind(frame, *given.positional, **given.keywords)
    except TypeError as error:
        remedy = usage(name, list(inspect.signature(meaning).parameters.values())[1:])
        raise Refusal(Code.ARGUMENTS, f"in this call of `{name}`: {error}", remedy) from None
    result: Value = meaning(frame, *given.positional, **given.keywords)
    return result


def _method(frame: Frame, owner: Value, name: str, node: ast.Call) -> Value | None:
    """None if this is an attribute that holds a function, and not a method."""
    if isinstance(owner, Static):
        declared = declaration_of(owner.value) if isinstance(owner.value, type) else None
        if isinstance(declared, Matrix) and name == "identity":
            return _invoke(frame, name, lambda frame: identity(frame, declared), arguments_of(frame, node))
        if isinstance(declared, Matrix) and name in ("from_rows", "from_cols"):
            made = _invoke(frame, name, declared, arguments_of(frame, node))
            return attribute(frame, made, "T") if name == "from_cols" else made
        is_struct = isinstance(declared, StructDeclaration)
        cls = owner.value if is_struct and isinstance(owner.value, type) else None
    else:
        cls = owner.type.origin if isinstance(owner, Expr) and isinstance(owner.type, Struct) else None
        cls = owner.kind if isinstance(owner, Bundle) and isinstance(owner.kind, type) else cls
    if name == "_replace" and is_named_tuple(owner):
        return _invoke(frame, name, replaced, _with_receiver(frame, owner, node))
    if isinstance(owner, Bundle) and name in owner.parts:
        return None
    if cls is not None and (member := frame.captures.member(frame, cls, name)) is not MISSING:
        if isinstance(member, classmethod) and not declaration_of(cls):
            source = method_source(frame, cls, member.__func__)
            return _invoke(frame, name, source, _with_receiver(frame, Static(cls), node))
        if isinstance(member, classmethod):
            raise Refusal(
                Code.NOT_CALLABLE, "a class method cannot be called in a kernel", "use `@staticmethod`"
            )
        source = method_source(frame, cls, member.__func__ if isinstance(member, staticmethod) else member)
        if isinstance(owner, Static) or isinstance(member, staticmethod):
            return _invoke(frame, name, source, arguments_of(frame, node))
        return _invoke(frame, name, source, _with_receiver(frame, owner, node))
    if texture_of(owner) and name in textures.METHODS:
        return _invoke(frame, name, textures.METHODS[name], _with_receiver(frame, owner, node))
    if isinstance(owner, Expr) and name in _METHODS and isinstance(owner.type, _METHODS[name][0]):
        return _invoke(frame, name, _METHODS[name][1], _with_receiver(frame, owner, node))
    if isinstance(owner, Expr) and isinstance(owner.type, _LIBRARY_METHODS.get(name, ())):
        source = library_source(frame.program.library.function(f"methods.{name}"))
        return _invoke(frame, name, source, _with_receiver(frame, owner, node))
    if name in _NUMBER_METHODS and is_any_number(owner):
        return _invoke(frame, name, _NUMBER_METHODS[name], _with_receiver(frame, owner, node))
    has_elements = is_array(owner) or isinstance(owner, View) or _is_fixed_array(owner) or is_packed(owner)
    if name in _ARRAY_METHODS and has_elements:
        return _invoke(frame, name, _ARRAY_METHODS[name], _with_receiver(frame, owner, node))
    return None


def _with_receiver(frame: Frame, owner: Value, node: ast.Call) -> Arguments:
    mark = frame.mark()
    given = arguments_of(frame, node)
    return Arguments([frame.as_of(mark, owner), *given.positional], given.keywords)


def _copy(frame: Frame, self: Expr) -> Expr:
    copy = frame.copy(self)
    frame.constants.discard(copy)
    return copy


def _unwrap(frame: Frame, self: Expr) -> Expr:
    ok, value, error = parts_of(frame, self)
    if not (isinstance(self, Local) and frame.knows(self.variable.name, "ok")):
        fail = Fail(
            frame.location,
            frame.site("unwrap() of Err(", Hole(error.type, as_repr=True), ")"),
            (error,),
            always=True,
        )
        frame.emit(If(frame.location, negation(ok), (fail,), ()))
    return value


def _unwrap_or(frame: Frame, self: Expr, default: Value) -> Expr:
    ok, value, _ = parts_of(frame, self)
    return choose(ok, value, frame.share(coerce(frame, default, value.type)))


form(dataclasses.replace)(replaced)
form(complex)(lambda frame, /, *given, **named: construct_type(frame, COMPLEX, given, named))
_LIBRARY_METHODS: dict[str, type] = {
    **dict.fromkeys(("norm", "norm_sqr", "normalized", "cross", "outer_product"), Vector),
    **dict.fromkeys(("determinant", "inverse"), Matrix),
}
_METHODS: dict[str, tuple[type | tuple[type, ...], Callable[..., Value]]] = {
    "copy": ((Vector, Array), _copy),
    "transpose": (Matrix, lambda frame, self: attribute(frame, self, "T")),
    "is_ok": (Result, lambda frame, self: part(self, 0)),
    "is_err": (Result, lambda frame, self: negation(part(self, 0))),
    "unwrap": (Result, _unwrap),
    "unwrap_or": (Result, _unwrap_or),
}
