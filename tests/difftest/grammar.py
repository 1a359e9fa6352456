"""What generated programs are made of, as weighted templates.

| Hole | Filled with |
|---|---|
| `{i32}`, `{Vec3}` and so on | an expression of that type; `T` is the rule's own type, `S` its component's |
| `{i32?}` | the same, or a bare literal, which takes its type from context |
| `{@i32}`, `{$i32}` | a place that can be assigned; a plain variable |
| `{stated}`, `{any_stated}` | an `{int}` or an `{any}`; an i32 is in `i32(...)`, so that it wraps |
| `{= a b c}` | one of these words |

Every template is safe for any operands: divisors are not zero, and indices are in range.
"""

import math

SCALARS = ("i32", "u32", "f32", "bool")
# These need a capability, so a program has them only on request.
WIDE = {"i64": ("i64", "u64"), "f64": ("f64",)}
# In place of a capability, this asks for the programs of `plain.py`.
UNSTATED, DERIVATIVES = "unstated", "derivatives"
UNIFORMS = {"si": "i32", "su": "u32", "sf": "f32", "sl": "i64", "sm": "u64", "sd": "f64"}
VECTORS = {"IVec3": ("i32", 3), "UVec2": ("u32", 2), "Vec2": ("f32", 2), "Vec3": ("f32", 3)}
TUPLE = "tuple[i32, u32, f32]"
STRUCTS = {
    "Pair": {"u": "u32", "v": "Vec2"},
    "Cell": {"n": "i32", "p": "Vec3", "pair": "Pair", "items": "gust.Array[i32, 3]"},
    # Helpers change this one in place, so it is never used as a whole value.
    "State": {"count": "i32", "bits": "u32"},
}
# Definitions that templates may name. A program holds those that it uses.
LIBRARY = {
    "TABLE": "TABLE = («i32»(3), «i32»(-7), «i32»(2147483647), «i32»(0))",
    "Mode": "class Mode(IntEnum):\n    LOW = 0\n    HIGH = 3",
    "larger": """\
N = TypeVar("N", i32, u32, f32)
@gust.gpu
def larger(x: N, y: N) -> N:
    return x if x > y else y""",
    "halve": """\
@gust.gpu
def halve(x: i32) -> i32 | None:
    return None if x & 1 else x >> 1""",
    "unsigned": """\
@gust.gpu
def unsigned(x: i32, offset: u32 = «u32»(7)) -> Result[u32, i32]:
    if x < 0:
        return Err(x)
    return Ok(u32(x) + offset)""",
}

# A `wild` is an f32 of any size. It is compared and converted, but takes no part in arithmetic.
EDGES = {
    "i32": [
        0,
        1,
        -1,
        2,
        3,
        -3,
        7,
        -7,
        31,
        32,
        33,
        255,
        65536,
        2**24 + 1,
        2**31 - 1,
        2**31 - 2,
        -(2**31),
        1 - 2**31,
    ],
    "u32": [
        0,
        1,
        2,
        3,
        7,
        31,
        32,
        33,
        255,
        65535,
        2**31 - 1,
        2**31,
        2**31 + 1,
        0x9E3779B9,
        2**32 - 2,
        2**32 - 1,
    ],
    "f32": [0.0, 1.0, -1.0, 0.5, -0.5, 1.5, 2.0, 2.5, -2.5, 3.0, 0.25, -3.75, 7.0],
    "bool": [False, True],
}
EDGES["i64"] = [*EDGES["i32"], 2**31, 2**32, -(2**32), 2**32 + 1, 63, 64, 2**53 + 1, 2**63 - 1, -(2**63)]
EDGES["u64"] = [*EDGES["u32"], 2**32, 2**32 + 1, 63, 64, 2**63 - 1, 2**63, 0x9E3779B97F4A7C15, 2**64 - 1]
EDGES["f64"] = [*EDGES["f32"], 2.0**24 + 1, -1048576.0625]
WILD = [math.nan, math.inf, -math.inf, -0.0, 0.75, -0.75, -1.5, 3e9, -3e9, 2.0**31, -(2.0**31), 2.0**32, 1e30]
WILD += [2147483520.0, 4294967040.0]

_COMPARE = "{= < <= > >= == !=}"
# A constant condition picks its side before types are given, and may leave a bare literal.
_SCALAR = [(2, "T({T} if {bool} else {T?})"), (1, "({$T} := {T?})"), (0.7, "({T} {= and or} {T})")]
_NUMBER = [
    (1, "(-{T})"),
    (0.7, "abs({T})"),
    (1.5, "{= min max}({T}, {T?})"),
    (0.3, "{= min max}({T?}, {T}, {T?})"),
    (0.3, "larger({T}, {T})"),
    (0.3, "sorted(({T}, {T}, {T}))[{= 0 1 2}]"),
    (0.3, "operator.{= add sub}({T}, {T})"),
]
_INTEGER = [
    (7, "({T} {= + - * & | ^} {T?})"),
    (3, "({T?} {= + - * & | ^} {T})"),
    (1.5, "({T?} {= // %} ({T} {= | or} 1))"),
    (1.5, "({T} {= // %} {= 1 2 3 7 8 10 65536 2147483647})"),
    (1, "({T} {= << >>} {T})"),
    (1, "({T} {= << >>} {= 0 1 5 16 31 32 33})"),
    (0.7, "(~{T})"),
    (0.5, "({T} {= + - *} {bool})"),
    (0.3, "({T} ** {= 0 1 2 3})"),
    (0.3, "divmod({T}, {T} | 1)[{= 0 1}]"),
    (0.3, "gust.count_ones({T})"),
    (0.3, "math.gcd({T} >> 1, {T} >> 1)"),
    (0.2, "math.isqrt({T} & 2147483647)"),
    (0.2, "round({T} >> 2, {= 1 -1 -2})"),
    (2, "T({any_stated})"),
    (0.7, "T({wild})"),
]
_VECTOR = [
    (1, "({T} if {bool} else {T})"),
    (3, "({T} {= + -} {T})"),
    (1, "({T} {= + - *} {S?})"),
    (1, "({S?} {= + -} {T})"),
    (0.5, "({T} * {T})"),
    (0.5, "(-{T})"),
    (0.5, "{= min max}({T}, {T})"),
]
_INTEGER_VECTOR = [
    (1, "({T} {= & | ^} {T})"),
    (0.7, "({T} {= // %} {= 2 3 7})"),
    (0.4, "({T} {= << >>} {= 1 9})"),
]

EXPRESSIONS = {
    "i32": [
        *_SCALAR,
        *_NUMBER,
        *_INTEGER,
        (0.7, "({i32} {= // %} {= -1 -2 -3 -8 -2147483648})"),
        (0.3, "«i32»({bool} {= + - *} {bool})"),
        (0.7, "{= int round math.floor math.ceil math.trunc}({f32})"),
        (0.3, "gust.bitcast({u32}, i32)"),
        (0.7, "{IVec3}.{= x y z}"),
        (0.3, "{IVec3}[{int} % 3]"),
        (0.3, "gust.dot({IVec3}, {IVec3})"),
        (0.3, "{TUPLE}[0]"),
        (0.4, "TABLE[{int} % 4]"),
        (0.2, "({i32} + Mode.HIGH)"),
        (0.5, "i32({= i8 u8 i16 u16}({any_stated}))"),
    ],
    "u32": [
        *_SCALAR,
        *_NUMBER,
        *_INTEGER,
        (0.3, "gust.bitcast({i32}, u32)"),
        (0.7, "{UVec2}.{= x y}"),
        (0.3, "{Pair}.u"),
        (0.3, "{TUPLE}[1]"),
        (0.3, "unsigned({i32?}).unwrap_or({u32?})"),
    ],
    "f32": [
        *_SCALAR,
        *_NUMBER,
        (4, "({f32} {= + -} {f32?})"),
        (1, "({f32?} {= + -} {f32})"),
        (1, "({f32} * {f32?})"),
        (0.7, "({f32} / {= 2.0 4 -2 0.5})"),
        (1, "({f32} {= // %} {= 1.0 3.0 -3.0 0.75 -2.5 7})"),
        (0.5, "({f32} {= // %} ({f32} or 1.5))"),
        (1.5, "f32({int} % {= 7 16 33})"),
        (0.3, "float({f32})"),
        (1, "({f32} {= + - *} {int} % 5)"),
        (0.5, "f32(({stated} & 63) / {= 2 4})"),
        (0.4, "({f32} {= + - *} {bool})"),
        (0.7, "gust.{= floor ceil trunc}({f32})"),
        (0.4, "gust.clamp({f32}, -4.0, 6.5)"),
        (0.7, "{Vec3}.{= x y z}"),
        (0.3, "{Vec2}[{int} % 2]"),
        (0.2, "gust.dot({Vec2}, {Vec2})"),
        (0.3, "{TUPLE}[2]"),
    ],
    "bool": [
        *_SCALAR,
        (3, f"({{i32}} {_COMPARE} {{i32?}})"),
        (2, f"({{u32?}} {_COMPARE} {{u32}})"),
        (2, f"({{f32}} {_COMPARE} {{f32?}})"),
        (2, f"({{number}} {_COMPARE} {{number}})"),
        (1.5, f"({{int}} {_COMPARE} {{int}} {_COMPARE} {{number}})"),
        (0.4, f"({{f32?}} {_COMPARE} {{f32}} {_COMPARE} {{i32}} {_COMPARE} {{i32?}})"),
        (1, f"({{wild}} {_COMPARE} {{wild}})"),
        (0.5, f"({{f32?}} {_COMPARE} {{wild}})"),
        (0.3, "math.{= isnan isinf isfinite}({wild})"),
        (2, "({int} % {= 2 3 5} {= == !=} 0)"),
        (2, "({bool} {= and or} {bool})"),
        (0.5, "({bool} {= and or} {bool} {= and or} {bool})"),
        (1, "({bool} {= & | ^ == !=} {bool})"),
        (1, "(not {any})"),
        (0.4, "bool({any})"),
        (0.2, "bool({wild})"),
        (0.3, "(halve({i32}) is None)"),
    ],
    "wild": [
        (1, "(-{T})"),
        (1, "abs({T})"),
        (1, "({T} if {bool} else {T})"),
        (1, "gust.{= floor ceil trunc}({T})"),
    ],
    "IVec3": [*_VECTOR, *_INTEGER_VECTOR, (2, "{T}.{= zyx yzx xxz}")],
    "UVec2": [*_VECTOR, *_INTEGER_VECTOR, (2, "{T}.{= yx xx}")],
    "Vec2": [
        *_VECTOR,
        (2, "{Vec3}.{= xy zx yy}"),
        (1, "{Pair}.v"),
        (0.5, "({T} / 2.0)"),
        (0.7, "(Mat2({T}, {T}) @ {T})"),
    ],
    "Vec3": [*_VECTOR, (1, "{T}.{= zyx yzx xxz}"), (1, "{Vec2}.{= xyx yyx}"), (1, "Vec3({Vec2}, {f32?})")],
    "Pair": [(1, "({T} if {bool} else {T})"), (1, "Pair(v={Vec2}, u={u32?})")],
    "Cell": [(1, "({T} if {bool} else {T})")],
    TUPLE: [(1, "({T} if {bool} else {T})")],
}
_WIDE_INTEGER = [
    *_SCALAR,
    *(rule for rule in (*_NUMBER, *_INTEGER) if "larger" not in rule[1]),
    (1, "({T} {= << >>} {= 40 63 64 65})"),
    (1, "({T} {= // %} {= 4294967296 1000000000000000003})"),
    (2, "T({wide})"),
]
EXPRESSIONS |= {
    "i64": [*_WIDE_INTEGER, (0.7, "({T} {= // %} {= -1 -3 -9223372036854775808})")],
    "u64": [*_WIDE_INTEGER, (0.3, "gust.bitcast({i64}, u64)")],
    "f64": [
        *_SCALAR,
        *(rule for rule in _NUMBER if "larger" not in rule[1]),
        (5, "({T} {= + -} {T?})"),
        (1, "({T?} * {T})"),
        (0.7, "({T} / {= 2.0 4 -2 0.5})"),
        (1, "({T} {= // %} {= 1.0 3.0 -3.0 0.75 -2.5 7})"),
        (3, "T({any_stated})"),
        (0.7, "gust.{= floor ceil trunc}({T})"),
    ],
}
# The ways from a wide scalar to a narrow one.
NARROWINGS = {
    "i32": ["i32({wide})"],
    "u32": ["u32({wide})"],
    "f32": ["f32({wide} % 64)"],
    "bool": ["bool({wide})", f"({{wide}} {_COMPARE} {{wide}})", f"({{wide}} {_COMPARE} {{stated}})"],
}
# Leaves for a scope with few variables of the type, where literals would make every invocation alike.
DERIVED = {
    "bool": "({i32} & {= 1 2 4} == 0)",
    "f32": "f32({i32} % 8)",
    "u32": "u32({i32})",
    "i32": "i32({u32})",
}
# How a value is made from its parts.
CONSTRUCTORS = {
    **{name: f"{name}({', '.join(['{S?}'] * count)})" for name, (_, count) in VECTORS.items()},
    "Pair": "Pair({u32?}, {Vec2})",
    TUPLE: "({i32}, {u32}, {f32})",
}

_UPDATES = [
    (5, "{@T} {= += -= *= ^= |= &=} {T?}"),
    (0.7, "{@T} {= <<= >>=} {T}"),
    (0.7, "{@T} {= //= %=} {T} | 1"),
]
# Each is a weight, the rule's type, and a template.
ASSIGNMENTS = [
    *((weight, type, "{@T} = {T?}") for weight, type in zip((4, 3, 3, 2), SCALARS, strict=True)),
    *((0.6, type, "{@T} = «copy(»{T}«)»") for type in (*VECTORS, "Pair", "Cell", TUPLE)),
    *((weight, type, template) for type in ("i32", "u32") for weight, template in _UPDATES),
    *((0.4, type, "{@T} {= += -=} {T}") for type in VECTORS),
    *((0.6, type, "{@T}, {@T} = {T}, {T?}") for type in SCALARS),
    *((0.3, type, "{@T} = {@T} = {T}") for type in SCALARS),
    (2, "f32", "{@f32} {= += -=} {f32?}"),
    (0.5, "f32", "{@f32} = «f32»({int} % 9)"),
    (0.5, "i32", "{@i32} = «i32»({bool})"),
    (0.7, "bool", "{@bool} {= &= |= ^=} {bool}"),
    (1, TUPLE, "{@i32}, {@u32}, {@f32} = {T}"),
    (0.5, "i32", "{@i32}, {@i32} = divmod({i32}, {i32} | 1)"),
    (0.5, "Vec3", "{$Vec3}.{= xy zx yz} = {Vec2}"),
    (0.5, "IVec3", "{@i32}, {@i32}, {@i32} = «copy(»{IVec3}«)»"),
]

WIDE_ASSIGNMENTS = {
    **{type: [(4, "{@T} = {T?}"), *_UPDATES] for type in WIDE["i64"]},
    "f64": [(1, "{@T} {= = += -=} {T?}")],
}

# Each is a weight, the counter's type, and the arguments of a `range` of a few rounds.
RANGES = [
    (3, "i32", "{= 1 2 3 4}"),
    (4, "i32", "{i32} % 5"),
    (2, "i32", "{i32} % 4 - 2, {i32} % 4"),
    (2, "i32", "{i32} % 7, {i32} % 3 - 2, {= -1 -2 -3}"),
    (2, "i32", "{i32} % 5 - 3, {i32} % 8, {i32} % 3 + 2"),
    (2, "i32", "{i32} % 9 - 4, {i32} % 9 - 4, 2 if {bool} else -3"),
    (1, "u32", "{u32} % 5"),
    # The counter would wrap on its last step.
    (1, "i32", "{i32}, {i32}, {= 1073741824 2147483647 -1073741825 -2147483648}"),
    (1, "i32", "2147483640 + {i32} % 8, 2147483647, {= 2 3 5}"),
    (1, "i32", "-2147483641 - {i32} % 8, -2147483648, {= -2 -3}"),
    (1, "u32", "{u32}, {u32}, {= 1073741825 2147483647}"),
    (0.5, "u32", "{u32} % 7, {u32} % 3, -2"),
]
