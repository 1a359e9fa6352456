"""Turns Python annotations into kernel types."""

import ast
import inspect
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from enum import IntEnum
from functools import cached_property
from types import NoneType, UnionType
from typing import Annotated, Any, Final, ForwardRef, Literal, Protocol, TypeVar, Union, get_args, get_origin

from gust_macros import limits, types
from gust_macros.declarations import Form, StructDeclaration, declaration_of
from gust_macros.diagnostics import Code, Refusal, nearest
from gust_macros.plain import fields_of, is_gpu_vec, is_record_class, names_no_type
from gust_macros.source import Source
from gust_macros.syntax import span_of, syntax_of
from gust_macros.types import (
    BOOL,
    I32,
    IVEC3,
    Array,
    BufferType,
    Scalar,
    Struct,
    Texture,
    TextureFormat,
    Type,
    Vector,
)

_PLAIN: dict[object, Type] = {float: types.FLOAT, int: types.INT, bool: BOOL, complex: types.COMPLEX}
# By name, since the translator imports neither NumPy nor ml_dtypes.
_NUMPYS: dict[tuple[str, str], Type] = {
    **{("numpy", f"{of.kind}{of.bits}"): of for of in types.SCALARS if of not in (BOOL, types.BF16)},
    ("numpy", "bool"): BOOL,
    ("numpy", "complex64"): types.C64,
    ("numpy", "complex128"): types.C128,
    ("ml_dtypes", "bfloat16"): types.BF16,
}
_BUFFERS = {
    "Uniform": (0, False),
    "StructuredBuffer": (1, False),
    "RWStructuredBuffer": (1, True),
    "Buffer2D": (2, False),
    "RWBuffer2D": (2, True),
    "Buffer3D": (3, False),
    "RWBuffer3D": (3, True),
    "BufferND": (types.ANY_RANK, False),
    "RWBufferND": (types.ANY_RANK, True),
}
_TEXTURES: dict[str, Literal["sampled", "storage", "write"]] = {
    "Texture2D": "sampled",
    "StorageTexture2D": "storage",
    "WriteTexture2D": "write",
}
_THREAD_ID = Form("SV_DispatchThreadID")
_FIELD = re.compile(r"in the field `\w+(\.[\w.]+)`: (.*)", re.DOTALL)
_KNOWN = "use f32, i32, u32, bool, a vector, a matrix, a tuple, an IntEnum or a `@gust.struct`"
_EXAMPLES = {
    **dict.fromkeys((*_BUFFERS, "Texture2D"), "f32"),
    **dict.fromkeys(("StorageTexture2D", "WriteTexture2D"), "gust.formats.R32Float"),
    "Array": "f32, 4",
    "Result": "f32, i32",
}
_REMEDIES = {
    **dict.fromkeys(("Ok", "Err"), "name both halves, as in `gust.Result[f32, i32]`"),
    "list": "use `StructuredBuffer[T]` for a parameter, or `gust.Array[T, n]` for a fixed length",
}


@dataclass(frozen=True)
class Generic:
    """A parameter whose type is `variable`, or a buffer of it if `rank` is not None."""

    variable: TypeVar
    rank: int | None
    writable: bool = False


@dataclass(frozen=True)
class Parameter:
    """`type` is None if there is no annotation, and `default` is `inspect.Parameter.empty` if there is none.

    An annotation that is a named tuple or a dataclass gives a `record`, and leaves the type to the argument.
    """

    name: str
    type: Type | BufferType | Generic | None
    default: object
    record: Any = None

    @cached_property
    def takes_any_rank(self) -> bool:
        return self.type is None or getattr(self.type, "rank", None) == types.ANY_RANK

    @cached_property
    def is_open(self) -> bool:
        """Whether the argument settles its type, its rank, or a width in it."""
        of = self.type.element if isinstance(self.type, BufferType) else self.type
        if of is None or self.takes_any_rank:
            return True
        return not isinstance(of, Generic) and bool(types.unstated_parts(of))


@dataclass(frozen=True)
class Signature:
    """`result` is None for `-> None`, for no annotation, and while it depends on an unbound type variable."""

    parameters: tuple[Parameter, ...]
    result: Type | None
    infers_result: bool = False

    @cached_property
    def has_open_result(self) -> bool:
        return self.infers_result or (self.result is not None and bool(types.unstated_parts(self.result)))


class UnboundVariable(Refusal):
    def __init__(self, variable: TypeVar) -> None:
        cause = f"no argument says what the type variable `{variable.__name__}` is"
        super().__init__(Code.ANNOTATION, cause, "use it as the type of a parameter or of a buffer's elements")
        self.variable = variable


class Reader(Protocol):
    """Is told what a `Namespace` reads from Python."""

    def read_annotation(self, names: "Namespace", text: str, value: object) -> None: ...
    def read_class(self, cls: type) -> None: ...


@dataclass(frozen=True)
class Namespace:
    """Where annotations are read. `enclosing` holds the annotations that are being read around this one.

    `owner` is the function whose names these are, if they are a function's.
    """

    globals: dict[str, Any] = field(default_factory=dict)
    locals: Mapping[str, object] = field(default_factory=dict)
    type_arguments: Mapping[TypeVar, Type] = field(default_factory=dict)
    enclosing: tuple[object, ...] = ()
    owner: Source | None = None
    reader: Reader | None = None

    def resolve(self, annotation: object) -> object:
        """Evaluates a postponed annotation, which may itself be quoted, and drops `Annotated` and `Final`."""
        for _ in range(2):
            text = annotation.__forward_arg__ if isinstance(annotation, ForwardRef) else annotation
            if isinstance(text, str):
                annotation = self.evaluate(text)
                if self.reader:
                    self.reader.read_annotation(self, text, annotation)
        return get_args(annotation)[0] if get_origin(annotation) in (Annotated, Final) else annotation

    def evaluate(self, text: str) -> object:
        try:
            return eval(text, self.globals, self.locals)
        except NameError as error:
            remedy = nearest(error.name or "", [*self.globals, *self.locals], "import it or define it first")
            raise Refusal(Code.UNKNOWN_NAME, f"`{error.name}` is not defined", remedy) from None
        except Exception as error:  # The text is the user's own code.
            raise Refusal(Code.ANNOTATION, f"`{text}` is not a type: {error}", _KNOWN) from None

    def parameter_type(self, annotation: object) -> Type | BufferType:
        annotation = self.resolve(annotation)
        if annotation is bytes:
            return BufferType(types.U8, 1, False)
        if (form := buffer_form(annotation)) and get_args(annotation):
            return BufferType(self.value_type(get_args(annotation)[0]), *form)
        declared = declaration_of(get_origin(annotation))
        if isinstance(declared, Form) and declared.name in _TEXTURES:
            texture = self._texture(_TEXTURES[declared.name], self.resolve(get_args(annotation)[0]))
            return BufferType(texture.format.stored, 2, texture.kind != "sampled", texture)
        return self.value_type(annotation)

    def _texture(self, kind: Literal["sampled", "storage", "write"], argument: object) -> Texture:
        if kind == "sampled":
            texel = self.value_type(argument)
            for candidate in types.FORMATS.values():
                if candidate.texel == texel:
                    return Texture(kind, candidate)
            remedy = "use f32, i32 or u32, or a vector of two or four of them"
            raise Refusal(Code.TEXTURE, f"no texture has texels of `{texel}`", remedy)
        declared = declaration_of(argument)
        if not isinstance(declared, TextureFormat):
            cause = "a texture that is written needs a format"
            raise Refusal(Code.TEXTURE, cause, "name one of `gust.formats`, such as `R32Float`")
        if kind == "storage" and not isinstance(declared.texel, Scalar):
            cause = f"a texture of {declared.name} cannot be both read and written"
            raise Refusal(Code.TEXTURE, cause, "read a `Texture2D`, and write another as `WriteTexture2D`")
        return Texture(kind, declared)

    def value_type(self, annotation: object) -> Type:
        annotation = self.resolve(annotation)
        if len(self.enclosing) > limits.MAX_TYPE_DEPTH:
            cause = f"a type contains itself, or is nested more than {limits.MAX_TYPE_DEPTH} deep"
            raise Refusal(Code.TOO_LARGE, cause, "keep the parts in a buffer, and hold their indices")
        found = replace(self, enclosing=(*self.enclosing, annotation))._value_type(annotation)
        return check_size(found)

    def _value_type(self, annotation: Any) -> Type:
        origin, arguments = get_origin(annotation) or annotation, get_args(annotation)
        declared = declaration_of(origin) if isinstance(origin, type) else None
        if isinstance(annotation, types.Number):
            return annotation
        if isinstance(annotation, TypeVar):
            if annotation not in self.type_arguments:
                raise UnboundVariable(annotation)
            return self.type_arguments[annotation]
        if isinstance(declared, Scalar | Vector | Array | Struct):
            return declared
        if isinstance(declared, StructDeclaration):
            return self._struct(origin, declared)
        if is_record_class(annotation):
            return self._struct(annotation, None)
        if isinstance(annotation, type) and annotation in _PLAIN:
            return _PLAIN[annotation]
        if isinstance(annotation, type) and (of := _NUMPYS.get((annotation.__module__, annotation.__name__))):
            return of
        if isinstance(annotation, type) and issubclass(annotation, IntEnum):
            if self.reader:
                self.reader.read_class(annotation)
            return replace(I32, enum=annotation)
        if declared == _THREAD_ID:
            return IVEC3
        if origin is tuple and arguments and arguments[-1] is not ...:
            return types.tuple_of(*map(self.value_type, arguments))
        if (origin is Union or origin is UnionType) and len(arguments) == 2 and NoneType in arguments:
            return types.option_of(self.value_type(arguments[arguments[0] is NoneType]))
        if declared == Form("Result") and len(arguments) == 2:
            return types.result_of(*map(self.value_type, arguments))
        if declared == Form("Array") and len(arguments) == 2:
            count = get_args(arguments[1])[0] if get_origin(arguments[1]) is Literal else arguments[1]
            if isinstance(count, int) and count > 0:
                return Array(self.value_type(arguments[0]), int(count))  # Slang knows no `True`.
        raise _not_a_type(annotation, origin)

    def _inside(self, cls: type, scope: Mapping[str, object]) -> "Namespace":
        if self.reader:
            self.reader.read_class(cls)
        module = vars(sys.modules[cls.__module__]) if cls.__module__ in sys.modules else {}
        return Namespace(module, scope, {}, self.enclosing, reader=self.reader)

    def field_types(self, cls: type) -> dict[str, Type | BufferType | None]:
        """Of a named tuple or a dataclass. None for a field whose annotation leaves its type to its value."""
        inside = self._inside(cls, {})
        return {name: inside.hinted_type(annotation) for name, annotation in fields_of(cls).items()}

    def hinted_type(self, annotation: object) -> Type | BufferType | None:
        """Undecorated code has annotations for other readers too, such as `np.ndarray`. These give None."""
        try:
            return None if names_no_type(self.resolve(annotation)) else self.parameter_type(annotation)
        except Refusal as refusal:
            if refusal.code not in (Code.ANNOTATION, Code.UNKNOWN_NAME):
                raise
            return None

    def _struct(self, cls: Any, declared: StructDeclaration | None) -> Struct:
        inside, fields = self._inside(cls, declared.scope if declared else {}), []
        for name, annotation in fields_of(cls).items():
            try:
                of = inside.value_type(annotation)
                fields.append(types.Field(name, types.stated(of) if declared else of))
            except Refusal as refusal:
                if refusal.code is not Code.TOO_LARGE:
                    inner = _FIELD.match(refusal.cause)
                    path, cause = inner.groups() if inner else ("", refusal.cause)
                    refusal.cause = f"in the field `{cls.__name__}.{name}{path}`: {cause}"
                raise
        if not fields:
            raise Refusal(Code.ANNOTATION, f"`{cls.__name__}` has no fields", "give it an annotated field")
        return (Struct if declared else types.Record)(cls.__name__, tuple(fields), cls)


def check_size(of: Type) -> Type:
    if types.leaf_count(of) > limits.MAX_VALUE_SCALARS:
        cause = f"`{of}` holds more than {limits.MAX_VALUE_SCALARS:,} scalars"
        raise Refusal(Code.TOO_LARGE, cause, "keep data of this size in a buffer")
    return of


def _not_a_type(annotation: object, origin: object) -> Refusal:
    name = getattr(origin, "__name__", "")
    if (buffer_form(annotation) or name in _TEXTURES) and get_args(annotation):
        return Refusal(Code.ANNOTATION, f"a `{name}` is not a value", "pass it as a parameter of its own")
    if isinstance(declaration_of(origin), Form) and name in _EXAMPLES:
        remedy = f"write, say, `{name}[{_EXAMPLES[name]}]`"
        return Refusal(Code.ANNOTATION, f"`{name}` needs its arguments", remedy)
    shown = name if isinstance(annotation, type) else str(annotation)
    return Refusal(Code.ANNOTATION, f"`{shown}` is not a kernel type", _REMEDIES.get(name, _KNOWN))


def buffer_form(annotation: object) -> tuple[int, bool] | None:
    """The rank of a buffer annotation, and whether it is writable."""
    if is_gpu_vec(get_origin(annotation)):
        return _BUFFERS["RWBufferND"]
    declared = declaration_of(get_origin(annotation))
    return _BUFFERS.get(declared.name) if isinstance(declared, Form) else None


def value_type(annotation: object) -> Type:
    """The type that `f32`, `float`, `Vec3`, a struct class and so on name. Raises TypeError for others."""
    try:
        return types.stated(Namespace().value_type(annotation))
    except Refusal as refusal:
        raise TypeError(f"{refusal.cause}: {refusal.remedy}") from None


def namespace_of(source: Source, type_arguments: Mapping[TypeVar, Type]) -> Namespace:
    function, scope = source.function, dict(source.scope)
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):
            scope[name] = cell.cell_contents
    scope |= {variable.__name__: variable for variable in getattr(function, "__type_params__", ())}
    return Namespace(function.__globals__, scope, type_arguments, owner=source)


@contextmanager
def located(source: Source, node: ast.AST | None) -> Iterator[None]:
    try:
        yield
    except Refusal as refusal:
        refusal.locate(span_of(source, node))
        raise


def parameters_of(source: Source, *, may_vary: bool = False) -> list[ast.arg]:
    """A function that a kernel calls `may_vary` in its number of arguments."""
    arguments = syntax_of(source).node.args
    if not may_vary and (starred := arguments.vararg or arguments.kwarg):
        cause = "a kernel or a mapped function cannot take `*args` or `**kwargs`"
        raise Refusal(Code.SIGNATURE, cause, "name each parameter", span_of(source, starred))
    nodes = *arguments.posonlyargs, *arguments.args, arguments.vararg, *arguments.kwonlyargs, arguments.kwarg
    return [node for node in nodes if node]


def _is_none(annotation: object) -> bool:
    return annotation is None or annotation is NoneType


def infers_result(source: Source, names: Namespace) -> bool:
    annotations = source.function.__annotations__
    if "return" not in annotations or hasattr(source.function, "__wrapped__") or syntax_of(source).is_generator:
        return True
    with located(source, syntax_of(source).node.returns):
        if not source.has_hints:
            return names_no_type(names.resolve(annotations["return"]))
        return annotations["return"] not in (None, "None") and names.hinted_type(annotations["return"]) is None


def result_type(source: Source, names: Namespace) -> Type | None:
    """None also if the result is inferred."""
    if infers_result(source, names):
        return None
    with located(source, syntax_of(source).node.returns):
        annotation = names.resolve(source.function.__annotations__.get("return"))
        return None if _is_none(annotation) else names.value_type(annotation)


def read_signature(source: Source, names: Namespace, *, kernel: bool) -> Signature:
    nodes = parameters_of(source)
    if kernel:
        _check_kernel(source, names, nodes)
    defaults, parameters = inspect.signature(source.function).parameters, []
    for node in nodes[kernel:]:
        with located(source, node.annotation):
            annotation = source.function.__annotations__.get(node.arg)
            is_annotated = node.arg in source.function.__annotations__
            is_typed = is_annotated and not names_no_type(annotation := names.resolve(annotation))
            found = _parameter_type(names, annotation) if is_typed else None
        record = annotation if is_record_class(annotation) else None
        parameters.append(Parameter(node.arg, found, defaults[node.arg].default, record))
    try:
        return Signature(tuple(parameters), result_type(source, names), infers_result(source, names))
    except UnboundVariable:
        if not any(isinstance(parameter.type, Generic) for parameter in parameters):
            raise
        return Signature(tuple(parameters), None)


def _parameter_type(names: Namespace, annotation: object) -> Type | BufferType | Generic:
    try:
        return names.parameter_type(annotation)
    except UnboundVariable as unbound:
        if annotation is unbound.variable:
            return Generic(unbound.variable, None)
        if (form := buffer_form(annotation)) and get_args(annotation)[0] is unbound.variable:
            return Generic(unbound.variable, *form)
        raise


def _check_kernel(source: Source, names: Namespace, nodes: list[ast.arg]) -> None:
    function = syntax_of(source).node
    with located(source, nodes[0] if nodes else function):
        first = names.resolve(source.function.__annotations__.get(nodes[0].arg)) if nodes else None
        if declaration_of(first) != _THREAD_ID and not getattr(first, "__gust_position__", False):
            cause = "a kernel's first parameter is its position in the dispatch"
            raise Refusal(Code.SIGNATURE, cause, "start the parameters with `id: SV_DispatchThreadID`")
    with located(source, function.returns):
        if not _is_none(names.resolve(source.function.__annotations__.get("return"))):
            remedy = "write to a `RWStructuredBuffer`, or use `@gust.gpu` and call `.map(...)`"
            raise Refusal(Code.SIGNATURE, "a kernel returns nothing", remedy)


def signature_of(
    source: Source, *, kernel: bool, type_arguments: Mapping[TypeVar, Type] | None = None
) -> Signature:
    """A kernel's leading id is checked and left out. Raises CompileError."""
    try:
        return read_signature(source, namespace_of(source, type_arguments or {}), kernel=kernel)
    except Refusal as refusal:
        raise refusal.error() from None
