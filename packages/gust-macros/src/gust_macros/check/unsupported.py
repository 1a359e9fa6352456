"""What to tell someone who wrote Python that kernels do not have."""

import ast

from gust_macros.diagnostics import Code, Refusal

_OUTSIDE = "move it out of the kernel"
_SYNTAX: dict[type, tuple[str, str]] = {
    ast.Dict: ("a dict", "use a `@gust.struct`, a tuple or `match`"),
    ast.Set: ("a set", "use a tuple"),
    ast.SetComp: ("a set", "use a list comprehension"),
    ast.DictComp: ("a dict", "use a list comprehension"),
    ast.GeneratorExp: (
        "a generator expression here",
        "write it in `[...]`, or as the first argument of `sum`, `min`, `max`, `any`, `all` or `tuple`",
    ),
    ast.ClassDef: ("a class definition", "define it outside the kernel, with `@gust.struct`"),
    ast.Starred: ("`*` unpacking here", "name each item"),
    ast.JoinedStr: ("an f-string outside `print` and `assert`", "keep numbers as numbers"),
    ast.Try: ("`try`", "test for the condition, or return a `gust.Result`"),
    ast.Raise: ("`raise`", 'use `assert condition, "message"`, or return a `gust.Err`'),
    ast.With: ("`with`", _OUTSIDE),
    ast.Import: ("`import`", _OUTSIDE),
    ast.ImportFrom: ("`import`", _OUTSIDE),
    ast.Delete: ("`del`", "remove it: a variable costs nothing once it is unused"),
    ast.Global: ("`global`", "write to a buffer; `gust.atomic_add` can keep a shared total"),
    ast.Nonlocal: ("`nonlocal`", "write to a buffer; `gust.atomic_add` can keep a shared total"),
}
_ITERATOR = "use it directly in a `for` statement"
_REDUCTIONS = {
    name: f"use Python's own, as in `{name}(x for x in items)`, with a `for` for each axis"
    for name in ("sum", "min", "max", "any", "all")
}
CALL_REMEDIES = {
    **dict.fromkeys(("enumerate", "zip", "reversed"), _ITERATOR),
    **dict.fromkeys(
        ("product", "combinations", "permutations", "pairwise", "ndindex", "ndenumerate"), _ITERATOR
    ),
    **dict.fromkeys(("mean", "prod", "cumsum", "argmax", "argmin"), "write a `for` loop"),
    **_REDUCTIONS,
    **dict.fromkeys(("map", "filter", "reduce", "next"), "write a generator expression or a `for` loop"),
    **dict.fromkeys(("random", "rand", "uniform", "randint", "normal"), "draw from a `gust.random.Generator`"),
    **dict.fromkeys(("eig", "eigvals"), "for a symmetric matrix, use `np.linalg.eigh`"),
    "isinstance": "types are fixed in a kernel; test `x is None`, or use `match`",
}
ATTRIBUTE_REMEDIES = {
    **dict.fromkeys(("mean", "dot"), "write a `for` loop"),
    **_REDUCTIONS,
    **{name: f"use `gust.{name}(m)`" for name in ("determinant", "inverse")},
    "norm": "use `np.linalg.norm(v)`",
    "norm_sqr": "use `v @ v`",
    "normalized": "use `gust.normalize(v)`",
    "cross": "use `gust.cross(u, v)`",
    "outer_product": "use `gust.outer(u, v)`",
    "bit_count": "use `gust.count_ones(abs(x))`",
    **dict.fromkeys(("astype", "dtype"), "convert one number at a time, with `i32(x)` or `f32(x)`"),
    **dict.fromkeys(("append", "pop", "extend"), "an array has a fixed length: keep a count beside it"),
}


def unsupported(node: ast.AST) -> Refusal:
    what, remedy = _SYNTAX.get(type(node), (f"Python's `{type(node).__name__}` syntax", _OUTSIDE))
    return Refusal(Code.SYNTAX, f"{what} cannot be used in a kernel", remedy)
