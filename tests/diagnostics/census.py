"""Finds the refusals and the remedies in the translator's source, and records which of them are reached."""

import ast
import re
import sys
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from unittest import mock

import gust
import gust_macros
from gust_macros.diagnostics import Notice, Refusal

PACKAGES = [Path(package.__file__).parent for package in (gust_macros, gust)]
# Parts of the refusals and remedies that no program can meet.
NEVER_SHOWN = (
    # A reduction catches this, and makes the loop itself.
    "'write one'",
    # Only code for a browser meets this, as tests/language/test_atomics.py shows.
    "found.cause, found.remedy",
    # For these the host raises ArgumentError before it translates.
    "UnboundVariable(declared.variable)",
    "give it one, as in `Buffer2D[f32]`",
    "`independent` names",
    "name the kernel's buffer parameters",
    # tests/artifacts/test_strict.py follows this one, which needs an old artifact.
    "build it again with",
)


def _texts(node):
    """The strings that an expression may evaluate to, as far as they are written in it."""
    match node:
        case ast.Constant(value=str()) | ast.JoinedStr():
            return [node]
        case ast.IfExp():
            return _texts(node.body) + _texts(node.orelse)
        case ast.Call(func=ast.Name(id="nearest")):
            return _texts(node.args[2])
        case ast.Call(func=ast.Attribute(attr="fromkeys")):
            return _texts(node.args[1])
        case ast.Tuple():
            return _texts(node.elts[-1])
        case ast.Dict():
            return [text for value in node.values for text in _texts(value)]
        case ast.DictComp():
            return _texts(node.value)
    return []


def _pattern(text):
    parts = text.values if isinstance(text, ast.JoinedStr) else [text]
    return "".join(re.escape(part.value) if isinstance(part, ast.Constant) else ".*" for part in parts)


def _remedies(node, makers):
    """Remedies are a refusal's third argument, or are assigned to `remedy` or to a table of them."""
    match node:
        case ast.Call(func=ast.Name(id=name), args=[_, _, remedy, *_]) if name in makers:
            return _texts(remedy)
        case ast.Assign(targets=[target], value=value) | ast.AnnAssign(target=target, value=value):
            if re.search(r"remedy$|REMEDIES$|^_SYNTAX$|^_REDUCTIONS$", ast.unparse(target).rstrip(")")):
                return _texts(value)
    return []


def _with_subclasses(cls):
    return [cls, *(found for sub in cls.__subclasses__() for found in _with_subclasses(sub))]


@dataclass
class Seen:
    places: set = field(default_factory=set)
    remedies: set = field(default_factory=set)

    def missing(self):
        makers, found = {cls.__name__ for cls in _with_subclasses(Refusal)}, []
        for path in sorted(path for package in PACKAGES for path in package.rglob("*.py")):
            source = path.read_text(encoding="utf-8")
            for node in ast.walk(ast.parse(source)) if re.search(rf"\b({'|'.join(makers)})\b", source) else ():
                is_refusal = isinstance(node, ast.Call) and getattr(node.func, "id", None) in makers
                if is_refusal and (path, node.lineno) not in self.places:
                    found.append(f"{path.name}:{node.lineno}: {ast.unparse(node)}")
                for text in _remedies(node, makers):
                    if not any(re.fullmatch(_pattern(text), remedy) for remedy in self.remedies):
                        found.append(f"{path.name}:{text.lineno}: {ast.unparse(text)}")
        return [line for line in found if not any(part in line for part in NEVER_SHOWN)]


@contextmanager
def recording():
    """Notes each line that makes a refusal, and each remedy that reaches the user."""
    seen, make, show, warn = Seen(), Refusal.__init__, Refusal.error, Notice.__new__

    def made(self, *args, **keywords):
        caller = sys._getframe(1)
        while caller.f_locals.get("self") is self:
            caller = caller.f_back
        seen.places.add((Path(caller.f_code.co_filename), caller.f_lineno))
        make(self, *args, **keywords)

    def shown(self):
        seen.remedies.add(self.remedy)
        return show(self)

    def warned(cls, text, *rest):
        seen.remedies.add(text.rpartition("= help: ")[2])
        return warn(cls, text, *rest)

    with mock.patch.multiple(Refusal, __init__=made, error=shown), mock.patch.object(Notice, "__new__", warned):
        yield seen
