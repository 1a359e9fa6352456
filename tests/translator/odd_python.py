"""Arbitrary Python for the translator, which must give a CompileError, or a kernel that devices can compile.

A long run, in which a compiler that crashes costs one seed:

    python -m tests.translator.odd_python 0 2000 cpu gpu twin
"""

import ast
import copy
import importlib
import inspect
import linecache
import random
import runpy
import sys
import textwrap
import traceback
import warnings
from functools import cache
from pathlib import Path

from tests.difftest.batch import open_target
from tests.difftest.worker import Died, Worker
from tests.translator import odd_grammar

import gust
from gust._library.aliases import library
from gust_macros.annotations import signature_of
from gust_macros.source import capture
from gust_macros.translate import translate_kernel, translate_map

ROOT = Path(__file__).parents[2]
MODULES = """_pydecimal bisect calendar colorsys datetime difflib fractions heapq operator random statistics
textwrap encodings.punycode html.parser json.encoder reprlib string""".split()
ANNOTATIONS = [
    *["gust.f32", "gust.i32"] * 6,
    *["gust.u32", "bool", "gust.Vec3", "gust.i32 | None", "gust.RWStructuredBuffer[gust.i32]"],
    "tuple[gust.f32, gust.f32, gust.f32]",
]


def translate(text, names):
    """The checked kernel, or None if the text is refused. Any other outcome raises."""
    linecache.cache["<odd>"] = (len(text), None, text.splitlines(keepends=True), "<odd>")
    try:
        exec(compile(text, "<odd>", "exec", dont_inherit=True), names := dict(names))
    except Exception:  # Python itself refuses it.
        return None
    source = capture(names[ast.parse(text).body[0].name])
    try:
        if "id" in source.function.__code__.co_varnames[:1]:
            options = {"workgroup_size": (64, 1, 1), "requires": frozenset({"subgroups"})}
            return translate_kernel(
                source, library(), independent=frozenset(), type_arguments={}, **options
            ).kernel
        parameters = signature_of(source, kernel=False).parameters
        varying = tuple(not hasattr(parameter.type, "rank") for parameter in parameters)
        return translate_map(source, library(), varying=varying, in_place={}, type_arguments={}).kernel
    except gust.CompileError as error:
        assert error.filename and error.lineno > 0 and "help: " in str(error)
        return None


def from_grammar(rng, attempt):
    """Most statements are refused. Those that are not make up one body."""
    body, names = [], vars(odd_grammar.world())
    for _ in range(100):
        line = odd_grammar.statement(rng)
        if all(attempt(odd_grammar.kernel_text(lines), names) for lines in ([line], [*body, line])):
            body.append(line)
    attempt(odd_grammar.kernel_text(body or ["pass"]), names)


def from_signatures(rng, attempt):
    for _ in range(100):
        attempt(odd_grammar.function_text(rng), vars(odd_grammar.world()))


@cache
def _valid_functions():
    """The examples' kernels and helpers, each with the names around it."""
    sys.path.append(str(ROOT / "examples/gallery"))
    found = []
    for path in sorted(
        [*ROOT.glob("examples/*.py"), *ROOT.glob("examples/gallery/*.py"), ROOT / "fixtures/kernels.py"]
    ):
        names = runpy.run_path(str(path))
        for node in ast.parse(path.read_text(encoding="utf-8")).body:
            if isinstance(node, ast.FunctionDef) and ast.unparse(node).startswith(
                ("@gust.kernel", "@gust.gpu")
            ):
                node.decorator_list = []
                found.append((node, names))
    sys.path.pop()
    return found


def _mutate(rng, function):
    """Puts another node of the function, or of the grammar, in the place of one."""
    function = copy.deepcopy(function)
    kind = rng.choice([ast.expr, ast.expr, ast.expr, ast.stmt, ast.operator, ast.cmpop])
    slots = []
    for parent in ast.walk(function):
        for name, child in ast.iter_fields(parent):
            holder, keys = (child, range(len(child))) if isinstance(child, list) else (vars(parent), [name])
            slots += [(holder, key) for key in keys if isinstance(holder[key], kind)]
    if not slots:
        return function
    others = [copy.deepcopy(holder[key]) for holder, key in rng.choices(slots, k=2)]
    if kind is ast.expr:
        form = rng.choice(["{}", "{}", rng.choice(odd_grammar.LITERALS), rng.choice(odd_grammar.OF_ANY_NAMES)])
        text = form.format(*(f"({ast.unparse(other)})" for other in others * 2))
        try:
            others = [ast.parse(text, mode="eval").body]
        except SyntaxError:  # A slice or a starred name stands only where it stood.
            pass
    elif kind is not ast.stmt:
        others = [rng.choice(kind.__subclasses__())()]
    holder, key = rng.choice(slots)
    holder[key] = others[0]
    return function


def from_mutation(rng, attempt):
    function, names = rng.choice(_valid_functions())
    for _ in range(25):
        mutant = _mutate(rng, function)
        try:
            text = ast.unparse(mutant)
        except ValueError:  # An f-string cannot hold every node.
            continue
        if attempt(text, names):
            function = mutant


@cache
def _standard_functions():
    modules = map(importlib.import_module, MODULES)
    return [
        (node, {**vars(module), "gust": gust})
        for module in modules
        for node in ast.walk(ast.parse(inspect.getsource(module)))
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)
    ]


class _Asserting(ast.NodeTransformer):
    """Lets more functions past their checks of arguments."""

    def visit_Raise(self, node):
        return ast.Assert(ast.Constant(False))


def from_standard_library(rng, attempt):
    for function, names in rng.sample(_standard_functions(), 12):
        function = copy.deepcopy(function)
        function.decorator_list = []
        for _ in range(4):
            annotations = [ast.parse(text, mode="eval").body for text in rng.choices(ANNOTATIONS, k=2)]
            for parameter in ast.walk(function.args):
                if isinstance(parameter, ast.arg):
                    parameter.annotation = rng.choices(annotations, [4, 1])[0]
            function.returns = rng.choice(annotations)
            attempt(ast.unparse(function), names)
            function = _Asserting().visit(function)


SOURCES = [from_grammar, from_signatures, from_mutation, from_standard_library]


def run(source, seed, devices):
    """The numbers of texts tried and accepted. The last accepted one is compiled. An error names its text."""
    texts, accepted = [], []

    def attempt(text, names):
        texts.append(text)
        with warnings.catch_warnings(action="ignore", category=SyntaxWarning):
            kernel = translate(text, names)
        if kernel:
            accepted.append((text, kernel))
        return kernel

    try:
        source(random.Random(seed), attempt)
        tried = len(texts)
        for text, kernel in accepted[-1:]:
            texts.append(text)
            for device in devices:
                if kernel.requires <= device.capabilities:
                    device._backend.compile(kernel)
    except Exception as error:
        error.add_note(f"{source.__name__}, seed {seed}:\n{texts[-1]}")
        raise
    return tried, len(accepted)


def _report(index, seed, kinds):
    try:
        return run(SOURCES[index], seed, [open_target(kind) for kind in kinds])
    except Exception:
        return traceback.format_exc(limit=-4)


def main(start, stop, *kinds):
    from tests.translator.odd_python import _report  # By the name that a spawned process can import.

    worker, tried, accepted, faults = Worker(), 0, 0, 0
    for seed in range(int(start), int(stop)):
        for index, source in enumerate(SOURCES):
            try:
                outcome = worker.call(_report, index, seed, kinds)
            except Died as death:
                outcome = f"{source.__name__}, seed {seed}: {death}"
            if isinstance(outcome, str):
                faults += 1
                print(textwrap.indent(outcome, "    ").lstrip(), flush=True)
            else:
                tried, accepted = tried + outcome[0], accepted + outcome[1]
    worker.close()
    print(f"{tried:,} functions, {accepted:,} accepted, {faults} faults")
    return faults > 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
