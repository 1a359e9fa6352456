"""How Python objects tell the checker what they are.

An object or a class takes part in the kernel language through its `__gust__` attribute:

| `__gust__` | Carried by |
|---|---|
| a `Type` | `f32`, `Vec3`, `Mat4` and the other concrete types |
| a `TextureFormat` | the classes of `gust.formats` |
| a `Form` | annotations that take arguments, and calls that the checker implements itself |
| a `StructDeclaration` | a `@gust.struct` class, which is also a dataclass |
| a `Source` | a `@gust.gpu` helper |
| a `Foreign` | a function that is written in Slang |
| a `Builtin` | a function of GUST's own library |

The checker reads a captured vector with `tuple(v)`, and a matrix with `m[row, column]`.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from types import FunctionType, MappingProxyType
from typing import Any, NamedTuple

from gust_macros.primitives import Primitive
from gust_macros.source import Source


class Form(NamedTuple):
    """Named as in the public API.

    Annotations: `SV_DispatchThreadID`, `StructuredBuffer`, `RWStructuredBuffer`, `Buffer2D`, `RWBuffer2D`,
    `Buffer3D`, `RWBuffer3D`, `BufferND`, `RWBufferND`, `Uniform`, `Array`, `Result` and the three textures.
    Calls: `Ok`, `Err`, `bitcast`, `local_array`,
    `load4`, `store4`, the subgroup and quad functions, `workgroup_uniform_load`,
    `workgroup_array`, `workgroup_barrier`, `local_id`, `group_id`, `dot`, and `atomic_add` and its kin.
    A `@gust.kernel` carries `Form("kernel")`, so that calling one from a kernel gets a clear error.
    """

    name: str


@dataclass(eq=False, repr=False)
class StructDeclaration:
    """Made by `declare_struct`. `scope` holds the local names that annotations may use."""

    scope: Mapping[str, object]
    methods: Mapping[FunctionType, Source]


@dataclass(frozen=True, eq=False, repr=False)
class Builtin:
    """A library function, with one body for each set of argument types.

    A body is a primitive, or a plain function in the kernel language. It may call primitives, other
    builtins, and plain functions of its own module, and may be generic over a constrained `TypeVar`.

    If `elementwise` is set, the arguments are brought to one scalar type as the operands of `+` are, and
    the first body that takes that type is used. An integer or a bool that no body takes becomes f32.
    With vector arguments the body runs once a component, and scalars broadcast. Otherwise the first body
    whose annotations accept the arguments is used, as if it were a helper.

    `host`, on an elementwise builtin, gives the same result from Python scalars; its caller wraps or
    rounds it. `instruction` names a GPU's approximate instruction, such as "exp2", that may replace the
    f32 body. Each target has its own table of those.

    One with `shapes` is a routine: its one body takes arrays of those shapes, as `gust_macros.shapes` spells
    them, and of one float type. Each of its `options` is a keyword that chooses another routine. `general` is
    the routine that serves the arrays which a builtin's own bodies do not.
    """

    name: str
    bodies: tuple[Primitive | Callable[..., Any], ...]
    elementwise: bool = True
    host: Callable[..., Any] | None = None
    instruction: str | None = None
    shapes: tuple[str, ...] = ()
    options: Mapping[str, "Builtin"] = field(default_factory=dict)
    general: "Builtin | None" = None


class SlangFile(NamedTuple):
    """A user's Slang file. `digest` covers its text and that of everything it imports, and no path."""

    path: str
    search_paths: tuple[str, ...]
    digest: str


class Foreign(NamedTuple):
    """The Slang function `name` of `file`, declared by a Python function. `name` and the file's stem are
    Slang identifiers. `file()` gives the same object until a file is edited.
    """

    source: Source
    file: Callable[[], SlangFile]
    name: str


# In `Annotated[i32, STENCIL_OFFSET]`, marks a parameter whose constant arguments must lie within the halo.
STENCIL_OFFSET = Form("offset")
# A global of a module whose functions can have an index out of range only if the buffer is empty.
STAYS_IN_RANGE = "__gust_stays_in_range__"
# The attribute in which a function keeps the rule for its derivative: a library function, or a user's `Source`.
RULE = "__gust_rule__"
# The rule of a function through which no derivative passes.
FLAT: Any = Form("flat")
# A global of a library module whose short loops are written out.
WRITES_LOOPS_OUT = "__gust_writes_loops_out__"


class Library(NamedTuple):
    """The builtins that a kernel reaches by other spellings.

    `aliases` maps a foreign callable, such as `math.sqrt`, `np.sqrt` or `abs`, to what it means, and a
    scalar class such as `np.float32` to its `Type`. The operators `//`, `%` and `**` are looked up as
    `operator.floordiv`, `operator.mod` and `operator.pow`. `min` and `max` are declared for two arguments.
    """

    aliases: Mapping[object, object]
    # Returns once no job still writes a captured array.
    await_writers: Callable[[Any], None] = lambda array: None
    # Whether two captured arrays have the very same elements.
    same_array: Callable[[Any, Any], bool] = lambda one, other: one is other
    # The function on the parts of complex numbers that has this name, if there is one.
    complex_body: Callable[[str], Callable[..., Any] | None] = lambda name: None
    # The routines of linear algebra, by name.
    routines: Mapping[str, Builtin] = MappingProxyType({})
    # A function of one of the library's modules, as in "searching.sort". That is loaded only now.
    function: Callable[[str], Any] = lambda name: None


def writes_loops_out(function: FunctionType) -> bool:
    return WRITES_LOOPS_OUT in function.__globals__


def declaration_of(thing: object) -> object:
    declared = getattr(thing, "__gust__", None)
    function: Any = getattr(declared, "function", thing)
    if function is thing:
        return declared
    # A reloader gives an old function the code and the attributes of the new one. `functools.wraps` copies
    # only the attributes, to a wrapper that does something else.
    is_reloaded = getattr(thing, "__code__", None) is function.__code__ and not hasattr(thing, "__wrapped__")
    return declared if is_reloaded else None
