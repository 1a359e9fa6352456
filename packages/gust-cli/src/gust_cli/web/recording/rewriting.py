"""Recompiles host code, as it is reached, so that each call `f(x)` becomes `callee(f)(x)`.

Python's own functions insist on real numbers: `len(x)` cannot give a symbol. So the callee is looked up first.
"""

import ast
import linecache
from collections.abc import Callable, Collection, Iterator
from functools import cache, cached_property, partial
from types import CodeType, FunctionType, MethodType
from typing import Any

from gust_cli.web.recording.runs import LIBRARIES

# The constant that stands for `callee` until the code is compiled.
_CALLEE = "gust's callee"
_LOOPS = ("<listcomp>", "<setcomp>", "<dictcomp>", "<genexpr>")
_active: "list[Rewriter]" = []


class _Calls(ast.NodeTransformer):
    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        node.func = _looked_up(node.func)
        return node

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        self.generic_visit(node)
        node.decorator_list = list(map(_looked_up, node.decorator_list))
        return node

    def visit_SetComp(self, node: ast.SetComp) -> ast.AST:
        """Two symbols may be equal though their hashes are not."""
        self.generic_visit(node)
        as_set = ast.copy_location(ast.Name("set", ast.Load()), node)
        return ast.copy_location(ast.Call(_looked_up(as_set), [node], []), node)


def _looked_up(function: ast.expr) -> ast.expr:
    callee = ast.Attribute(ast.Constant(_CALLEE), "__call__", ast.Load())
    return ast.fix_missing_locations(ast.copy_location(ast.Call(callee, [function], []), function))


def _inner(code: CodeType) -> list[CodeType]:
    return [each for each in code.co_consts if isinstance(each, CodeType)]


def _pairs(plain: CodeType, rewritten: CodeType) -> Iterator[tuple[CodeType, CodeType]]:
    yield plain, rewritten
    if len(_inner(plain)) == len(_inner(rewritten)):
        for pair in zip(_inner(plain), _inner(rewritten), strict=True):
            yield from _pairs(*pair)


@cache
def _rewritten(filename: str, text: str) -> dict[CodeType, CodeType]:
    """By the plain code, so a function whose file has changed since is not found, and stays as it is."""
    try:
        tree = ast.parse(text)
        plain = compile(tree, filename, "exec", dont_inherit=True)
        return dict(_pairs(plain, compile(_Calls().visit(tree), filename, "exec", dont_inherit=True)))
    except (SyntaxError, ValueError, RecursionError):
        return {}


def _linked(plain: CodeType, rewritten: CodeType, callee: object) -> CodeType:
    """A nested function keeps its plain code, since it may be a kernel, until the host calls it."""
    originals = iter(_inner(plain))

    def linked(constant: object) -> object:
        if not isinstance(constant, CodeType):
            return callee if isinstance(constant, str) and constant == _CALLEE else constant
        original = next(originals)
        return _linked(original, constant, callee) if constant.co_name in _LOOPS else original

    return rewritten.replace(co_consts=tuple(map(linked, rewritten.co_consts)))


def followed(function: Any) -> Any:
    """What rewritten code of the library would call for this function."""
    return _active[-1].callee(function, is_users=False)


class Rewriter:
    """`substitute(function, is_users)` gives what to call in a function's place. `files` are the user's."""

    def __init__(self, files: Collection[str], substitute: Callable[[Any, bool], Any]) -> None:
        self._files, self._substitute = files, substitute
        self._callees = {is_users: partial(self.callee, is_users=is_users) for is_users in (False, True)}
        self._plain: dict[FunctionType, CodeType] = {}
        self._codes: dict[CodeType, CodeType] = {}
        self._classes: set[type] = set()
        self._texts: dict[str, str] = {}

    def callee(self, function: Any, *, is_users: bool) -> Any:
        if (other := self._substitute(function, is_users)) is not function:
            return other
        kind = type(function)
        if kind is FunctionType:
            self._rewrite(function)
            self._rewrite(vars(function).get("__wrapped__"))
        elif kind is MethodType:
            self._rewrite(function.__func__)
            self.adopt(type(function.__self__))
        elif kind is partial:
            return partial(self.callee(function.func, is_users=is_users), *function.args, **function.keywords)
        elif function is map:
            return lambda first, *items: map(self.callee(first, is_users=is_users), *items)
        elif isinstance(function, type):
            self.adopt(function)
        elif hasattr(kind, "cache_clear"):
            self._rewrite(function.__wrapped__)
        else:
            self.adopt(kind)
        return function

    def adopt(self, cls: type) -> None:
        """Operators and properties run with no call that could be looked up."""
        if cls not in self._classes:
            self._classes.add(cls)
            for member in (each for base in cls.__mro__ for each in vars(base).values()):
                if isinstance(member, property):
                    member = member.fget
                self._rewrite(
                    member.func if isinstance(member, cached_property) else getattr(member, "__func__", member)
                )

    def __enter__(self) -> "Rewriter":
        _active.append(self)
        return self

    def __exit__(self, *exception: object) -> None:
        _active.pop()
        for function, code in self._plain.items():
            function.__code__ = code

    def _rewrite(self, function: Any) -> None:
        if type(function) is not FunctionType or function in self._plain:
            return
        code = function.__code__
        is_users = code.co_filename in self._files
        if not (is_users or str(function.__globals__.get("__name__")).partition(".")[0] in LIBRARIES):
            return
        if code not in self._codes:
            if (text := self._texts.get(code.co_filename)) is None:
                text = self._texts[code.co_filename] = "".join(linecache.getlines(code.co_filename))
            rewritten = _rewritten(code.co_filename, text).get(code)
            fits = rewritten is not None and len(_inner(rewritten)) == len(_inner(code))
            self._codes[code] = (
                _linked(code, rewritten, self._callees[is_users]) if rewritten and fits else code
            )
        self._plain[function], function.__code__ = code, self._codes[code]
