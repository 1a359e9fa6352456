"""Makes a real function of a `def` or a lambda that lies in the text of a kernel."""

import ast
import copy
from types import CellType, CodeType, FunctionType

from gust_macros.annotations import namespace_of
from gust_macros.source import Source, Text
from gust_macros.syntax import adopt


def defaults_of(arguments: ast.arguments) -> list[tuple[ast.arg, ast.expr]]:
    positional = [*arguments.posonlyargs, *arguments.args]
    pairs = [
        *zip(positional[len(positional) - len(arguments.defaults) :], arguments.defaults, strict=True),
        *zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True),
    ]
    return [(parameter, default) for parameter, default in pairs if default]


def nested_source(around: Source, node: ast.FunctionDef | ast.Lambda, variables: frozenset[str]) -> Source:
    """A real function, which finds what it does not share with the kernel where the outer one would."""
    outer = around.function
    cells = dict(zip(outer.__code__.co_freevars, outer.__closure__ or (), strict=True))
    code = _compiled(node, variables | cells.keys(), outer.__code__.co_filename)
    closure = tuple(CellType() if name in variables else cells[name] for name in code.co_freevars)
    function = FunctionType(code, outer.__globals__, None, (...,) * len(node.args.defaults), closure)
    function.__kwdefaults__ = {
        each.arg: ... for each, _ in defaults_of(node.args) if each in node.args.kwonlyargs
    }
    written = {
        each.arg: each.annotation for each in (*node.args.posonlyargs, *node.args.args, *node.args.kwonlyargs)
    }
    written["return"] = getattr(node, "returns", None)
    function.__annotations__ = {name: ast.unparse(each) for name, each in written.items() if each}
    source = Source(function, Text(code, around.lines), namespace_of(around, {}).locals)
    source.is_plain, source.around = around.is_plain, around
    adopt(source, node)
    return source


def _compiled(node: ast.FunctionDef | ast.Lambda, names: frozenset[str], filename: str) -> CodeType:
    """Python works out which of these names the function uses. Its defaults may hold other lambdas."""
    bare, module = copy.copy(node), ast.parse(f"def outer({', '.join(sorted(names))}): pass")
    bare.args = copy.copy(node.args)
    bare.args.defaults, bare.args.kw_defaults = [], [None] * len(node.args.kwonlyargs)
    assert isinstance(module.body[0], ast.FunctionDef)
    module.body[0].body = [ast.copy_location(ast.Expr(bare), node) if isinstance(bare, ast.Lambda) else bare]
    code = compile(module, filename, "exec", dont_inherit=True)
    for _ in range(2):
        code = [each for each in code.co_consts if isinstance(each, CodeType)][-1]
    assert isinstance(code, CodeType)
    return code
