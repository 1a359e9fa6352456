"""Finds the syntax of a captured function, and refuses source that is past the limits."""

import ast
import inspect
import tokenize
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from types import CodeType
from weakref import WeakKeyDictionary

from gust_macros import limits
from gust_macros.diagnostics import Code, Refusal, Span
from gust_macros.recursion import LOCK
from gust_macros.source import Source, Text


@dataclass(frozen=True)
class Syntax:
    """`stores` counts the places that bind each local name. A parameter is one of them.

    `text` has no decorators, and does not depend on line ends or on how far the `def` is indented.
    `nodes` holds every node of the body, but for operators and contexts. `nested` holds those of the functions
    that are defined in it, and `shared` the names that these declare `nonlocal`.
    """

    node: ast.FunctionDef
    stores: Counter[str]
    text: str
    nodes: tuple[ast.AST, ...]
    nested: tuple[ast.AST, ...]
    shared: frozenset[str]
    is_generator: bool


_PARSED: WeakKeyDictionary[Text, Syntax] = WeakKeyDictionary()


def span_of(source: Source, node: ast.AST | None = None) -> Span:
    code = source.function.__code__
    if not isinstance(node, ast.expr | ast.stmt | ast.arg | ast.pattern | ast.keyword):
        return Span(code.co_filename, source.lines, code.co_firstlineno)
    end = node.end_col_offset if node.end_lineno == node.lineno else None
    return Span(code.co_filename, source.lines, node.lineno, node.col_offset, end)


def syntax_of(source: Source) -> Syntax:
    if source.text not in _PARSED:
        with LOCK:
            adopt(source, _parse(source))
    return _PARSED[source.text]


def adopt(source: Source, written: ast.FunctionDef | ast.Lambda) -> None:
    """Takes a node as the syntax of a function. A lambda becomes a `def` with one `return`."""
    if isinstance(written, ast.Lambda):
        body = ast.copy_location(ast.Return(written.body), written.body)
        node = ast.copy_location(ast.FunctionDef("lambda_", written.args, [body], [], None), written)
        text = ast.unparse(written)
    else:
        node, lines = written, source.lines[written.lineno - 1 : written.end_lineno]
        text = "\n".join(line.rstrip().removeprefix(lines[0][: node.col_offset]) for line in lines)
    nodes = tuple(_walk_within_limits(source, node))
    nested = tuple(
        inner for outer in nodes if isinstance(outer, ast.FunctionDef | ast.Lambda) for inner in ast.walk(outer)
    )
    stores, shared = _stores((*ast.iter_child_nodes(node.args), *nodes)), _nonlocal_names(nested)
    stores.update(shared & (stores.keys() | _nonlocal_names(nodes)))
    is_generator = any(isinstance(each, ast.Yield | ast.YieldFrom) for each in nodes)
    _PARSED[source.text] = Syntax(node, stores, text, nodes, nested, shared, is_generator)


def _nonlocal_names(nodes: Iterable[ast.AST]) -> frozenset[str]:
    return frozenset(name for node in nodes if isinstance(node, ast.Nonlocal) for name in node.names)


def stored_names(nodes: Iterable[ast.AST]) -> Counter[str]:
    return _stores(inner for outer in nodes for inner in ast.walk(outer))


def _stores(nodes: Iterable[ast.AST]) -> Counter[str]:
    """`nodes` has each parent before its children."""
    names: Counter[str] = Counter()
    private: set[ast.AST] = set()  # A comprehension's targets are not the function's.
    for node in nodes:
        if isinstance(node, ast.comprehension):
            private.update(ast.walk(node.target))
        elif isinstance(node, ast.Name):
            if not isinstance(node.ctx, ast.Load) and node not in private:
                names[node.id] += 1
        elif isinstance(node, ast.arg):
            names[node.arg] += 1
        elif isinstance(node, ast.MatchAs | ast.FunctionDef) and node.name:
            names[node.name] += 1
    return names


def _parse(source: Source) -> ast.FunctionDef | ast.Lambda:
    code, span = source.function.__code__, span_of(source)
    if hasattr(source.function, "__wrapped__") and not source.is_plain:
        cause = f"`{source.function.__name__}` is wrapped by another decorator"
        remedy = "remove that decorator, and do its work in the function itself"
        raise Refusal(Code.SIGNATURE, cause, remedy, span)
    if source.text.was_edited and not _still_compiles_to_code(source.text):
        cause = f"the file of `{code.co_name}` has changed since Python loaded it"
        raise Refusal(Code.NO_SOURCE, cause, "reload the module, or start the program again", span)
    if code.co_name == "<lambda>":
        return _lambda(source)
    first = code.co_firstlineno
    last = max(line or 0 for _, _, line in code.co_lines())
    if last - first > limits.MAX_LINES:
        cause = f"`{code.co_name}` is longer than {limits.MAX_LINES:,} lines"
        raise Refusal(Code.TOO_LARGE, cause, "move repeated code into loops, helpers or tables", span)
    node = None
    try:
        try:
            node = _statement(_indented_block(source.lines, first, last), first)
        except SyntaxError:  # The block ended inside a string or brackets. Tokenising is exact, but slow.
            node = _statement(inspect.getblock(source.lines[first - 1 :]), first)
    except (SyntaxError, tokenize.TokenError, IndexError):
        pass
    except RecursionError:
        raise _too_deep("expressions", limits.MAX_EXPRESSION_DEPTH, span) from None
    if isinstance(node, ast.AsyncFunctionDef):
        raise Refusal(Code.SYNTAX, "a kernel function cannot be `async`", "use a plain `def`", span)
    if not isinstance(node, ast.FunctionDef) or node.name != code.co_name:
        cause = f"Python kept no source for `{code.co_name}`, or its file changed before it was read"
        remedy = "define it in a file or a notebook, or pass its text to `gust.from_source(text)`"
        raise Refusal(Code.NO_SOURCE, cause, remedy, span)
    return node


def _lambda(source: Source) -> ast.Lambda:
    """A line may hold several, so it is the innermost whose body has all of the code's instructions."""
    code = source.function.__code__
    found = _lambdas("".join(source.lines)).get(code.co_firstlineno, [])
    places = [
        ((line, start), (last, end))
        for line, last, start, end in code.co_positions()
        if line and last and start is not None and end
    ]
    if len(found) > 1:
        found = [each for each in found if places and all(_spans(each.body, *place) for place in places)][-1:]
    if not found:
        cause = "Python kept no source for this lambda, or its file changed before it was read"
        raise Refusal(Code.NO_SOURCE, cause, "define it with `def`, in a file or a notebook", span_of(source))
    return found[0]


def _spans(node: ast.expr, start: tuple[int, int], end: tuple[int, int]) -> bool:
    return (node.lineno, node.col_offset) <= start and end <= (node.end_lineno or 0, node.end_col_offset or 0)


@lru_cache(maxsize=4)
def _lambdas(text: str) -> dict[int, list[ast.Lambda]]:
    """By line, with each before those inside it."""
    found: dict[int, list[ast.Lambda]] = {}
    with suppress(SyntaxError, ValueError, RecursionError):
        for node in ast.walk(ast.parse(text)):
            if isinstance(node, ast.Lambda):
                found.setdefault(node.lineno, []).append(node)
    return found


def _indented_block(lines: list[str], first: int, last: int) -> list[str]:
    """From line `first`, past line `last`, up to the next code that is indented no further than the first."""
    depth, end = len(lines[first - 1]) - len(lines[first - 1].lstrip()), max(first, last)
    while end < len(lines) and (not lines[end][: depth + 1].strip() or lines[end].lstrip().startswith("#")):
        end += 1
    return lines[first - 1 : end]


def _statement(lines: list[str], first: int) -> ast.stmt:
    # An indented function is parsed inside a block, so that its lines and columns stay as they are.
    opening = "if 1:\n" if lines[0][:1].isspace() else ""
    body = ast.parse("\n" * (first - 1 - bool(opening)) + opening + "".join(lines)).body
    return body[0].body[0] if isinstance(body[0], ast.If) else body[0]


def _still_compiles_to_code(text: Text) -> bool:
    wanted = text.code
    if any(name.startswith("@") for name in wanted.co_names):
        return True  # pytest has rewritten its assertions, so no text would.
    candidates = _compiled(wanted.co_filename, "".join(text.lines)).get((wanted.co_name, wanted.co_firstlineno))
    return _behaviour(wanted) in map(_behaviour, candidates or ())


@lru_cache(maxsize=4)
def _compiled(filename: str, text: str) -> dict[tuple[str, int], list[CodeType]]:
    found: dict[tuple[str, int], list[CodeType]] = {}
    try:
        pending = [compile(text, filename, "exec", dont_inherit=True)]
    except (SyntaxError, ValueError, RecursionError):
        return found
    for code in pending:
        found.setdefault((code.co_name, code.co_firstlineno), []).append(code)
        pending += [inner for inner in code.co_consts if isinstance(inner, CodeType)]
    return found


def _behaviour(code: CodeType) -> tuple[object, ...]:
    # A repr tells 1 from 1.0, but has a set's items in no fixed order.
    constants = [
        _behaviour(each) if isinstance(each, CodeType) else each if isinstance(each, frozenset) else repr(each)
        for each in code.co_consts
    ]
    return code.co_code, code.co_names, code.co_varnames, code.co_freevars, constants


def is_elif(parent: ast.AST, child: ast.AST) -> bool:
    return isinstance(parent, ast.If) and isinstance(child, ast.If) and parent.orelse == [child]


def _walk_within_limits(source: Source, function: ast.FunctionDef) -> Iterator[ast.AST]:
    pending: list[tuple[ast.AST, int, int, int]] = [(node, 0, 0, 0) for node in function.body]
    while pending:
        node, depth, blocks, loops = pending.pop()
        clauses = len(node.generators) if isinstance(node, ast.GeneratorExp) else 0
        loops, blocks = loops + isinstance(node, (ast.For, ast.While)) + clauses, blocks + clauses
        if depth > limits.MAX_EXPRESSION_DEPTH:
            raise _too_deep("expressions", limits.MAX_EXPRESSION_DEPTH, span_of(source, node))
        if blocks > limits.MAX_BLOCK_DEPTH:
            raise _too_deep("blocks", limits.MAX_BLOCK_DEPTH, span_of(source, node))
        if loops > limits.MAX_LOOP_DEPTH:
            raise _too_deep("loops", limits.MAX_LOOP_DEPTH, span_of(source, node))
        yield node
        if isinstance(node, (ast.Name, ast.Constant, ast.FunctionDef, ast.Lambda)):
            continue
        below = blocks + _branches(node)
        for name in node._fields:
            value = getattr(node, name, None)
            for child in value if type(value) is list else (value,):
                if isinstance(child, ast.stmt):
                    pending.append((child, 0, blocks + (not is_elif(node, child)), loops))
                elif isinstance(child, ast.AST) and child._fields:
                    pending.append((child, depth + 1, below, loops))


def _branches(node: ast.AST) -> int:
    """How many blocks Slang nests for an expression that skips operands. Plain tests join in a flat tree."""
    if isinstance(node, ast.BoolOp):
        return 1 if is_test(node) else len(node.values) - 1
    return isinstance(node, ast.IfExp)


def is_test(node: ast.expr) -> bool:
    if isinstance(node, ast.BoolOp):
        return all(map(is_test, node.values))
    return isinstance(node, ast.Compare) or (isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not))


def _too_deep(what: str, limit: int, span: Span) -> Refusal:
    cause = f"{what} are nested more than {limit} deep"
    return Refusal(Code.TOO_LARGE, cause, "split the code with variables or `@gust.gpu` helpers", span)
