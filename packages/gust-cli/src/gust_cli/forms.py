"""The checked kernels that a target's declarations imply: each way of calling them that needs its own code."""

import ast
import inspect
import itertools
import tokenize
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import gust
from gust._artifacts.record import key_of
from gust._calls.maps import _Map, _Request
from gust._calls.program import Program, Translations, TypeArguments
from gust._data.formats import named_type
from gust_cli import discovery
from gust_cli.targets import Target
from gust_macros import tree
from gust_macros.annotations import Generic
from gust_macros.diagnostics import Code, Notice
from gust_macros.types import FORMATS, RGBA8, BufferType, Texture, Tuple, Type

# A map of up to this many parameters is built for every choice of which are arrays.
_EVERY_PATTERN = 4
_DISPATCHES, _MAPS = ("dispatch", "submit", "call"), ("map", "map_gpu")
EITHER_FORMAT = Texture("sampled", FORMATS["rgba32float"])


@dataclass
class Forms:
    """`kernels` is by artifact key. `unseen` says what only a run can show."""

    kernels: dict[str, tree.Kernel] = field(default_factory=dict)
    errors: dict[str, gust.GustError] = field(default_factory=dict)
    warnings: dict[Notice, None] = field(default_factory=dict)
    unseen: set[str] = field(default_factory=set)
    functions: list[Any] = field(default_factory=list)


@dataclass(frozen=True)
class _Use:
    """A call in the source of `owner.method(...)`, or of `owner(...)` from a decorated function."""

    owner: Any
    method: str | None
    call: ast.Call
    namespace: dict[str, Any]


def forms_of(target: Target) -> Forms:
    forms = Forms()
    uses = [use for module in target.modules for use in _uses(module, forms)]
    used = [use.owner for use in uses if use.method]
    for function in dict.fromkeys(
        [*discovery.kernels(target).values(), *discovery.helpers(target).values(), *used]
    ):
        own = [use for use in uses if use.owner is function]
        forms.functions.append(function)
        is_kernel = isinstance(function, gust.Kernel)
        try:
            for kernel in (_kernel_forms if is_kernel else _map_forms)(function, own, forms):
                forms.kernels.setdefault(key_of(kernel), kernel)
        except gust.GustError as error:
            # A helper that nothing here calls may be meant for a kernel with workgroups.
            if (
                is_kernel
                or own
                or getattr(error, "code", None) not in (str(Code.WORKGROUP), str(Code.SUBGROUPS))
            ):
                forms.errors.setdefault(str(error), error)
    for actor in discovery.actors(target).values():
        forms.functions.append(actor)
        try:
            kernel = next(_kernel_forms(actor._handler.kernel, [], forms))
            forms.kernels.setdefault(key_of(kernel), kernel)
        except gust.GustError as error:
            forms.errors.setdefault(str(error), error)
    return forms


def plainest(function: Any) -> tree.Kernel:
    """A kernel as it is declared, or a helper mapped over arrays alone."""
    translations = translations_of(function)
    if (types := next(bindings_of(translations), None)) is None:
        raise gust.ArgumentError(f"{function.__name__} is generic, so it has no one translation")
    if isinstance(function, gust.Kernel):
        return next(
            iter(function._programs(function._declared_independent(), types, frozenset()).values())
        ).tree
    varying = tuple(not isinstance(p.type, BufferType) for p in translations.signature(types).parameters)
    return map_program(function, varying, types, {}).tree


def _map_of(helper: Any) -> _Map:
    found: _Map = inspect.unwrap(helper.map).__self__
    return found


def map_program(
    helper: Any, varying: tuple[bool, ...], types: TypeArguments, in_place: dict[int, int]
) -> Program:
    """A helper's map, for a call that has arrays where `varying` says."""
    request = _Request(translations_of(helper).signature(types), types, [], varying, [], [], ())
    return _map_of(helper)._program(request, in_place)


def result_of(helper: Any, types: TypeArguments) -> Type | None:
    """What a helper's map gives, or None if it returns nothing."""
    signature = translations_of(helper).signature(types)
    if not signature.has_open_result:
        return signature.result
    try:
        return map_program(
            helper, tuple(not isinstance(p.type, BufferType) for p in signature.parameters), types, {}
        ).result
    except gust.CompileError:
        return signature.result


def translations_of(function: Any) -> Translations:
    return (function if isinstance(function, gust.Kernel) else _map_of(function))._translations


def bindings_of(translations: Translations, forms: Forms | None = None) -> Iterator[TypeArguments]:
    """Every choice of types that the constraints allow. `forms` is told of a variable that has none."""
    parameters = translations.signature().parameters
    if any(p.takes_any_rank for p in parameters):
        if forms:
            forms.unseen.add(f"{translations.title}, which is generic")
        return
    variables = list(dict.fromkeys(p.type.variable for p in parameters if isinstance(p.type, Generic)))
    if forms and not all(variable.__constraints__ for variable in variables):
        forms.unseen.add(f"{translations.title}, which is generic")
    for types in itertools.product(*(map(named_type, each.__constraints__) for each in variables)):
        yield dict(zip(variables, types, strict=True))


def _kernel_forms(kernel: gust.Kernel[Any], uses: list[_Use], forms: Forms) -> Iterator[tree.Kernel]:
    parameters, declared = kernel._translations.signature().parameters, kernel._declared_independent()
    flat = {p.name for p in parameters if getattr(p.type, "rank", None) == 1}
    wrappings = {declared} | {declared | (_wrapped(use, [p.name for p in parameters]) & flat) for use in uses}
    either = [p.name for p in parameters if getattr(p.type, "texture", None) == EITHER_FORMAT]
    unorms = [
        frozenset((name, RGBA8) for name in itertools.compress(either, choice))
        for choice in _patterns(len(either))
    ]
    ranks = [1] if kernel._options.shape == "pixel" else [2] if kernel._options.stencil else [1, 2, 3]
    for types, independent, unorm in itertools.product(
        bindings_of(kernel._translations, forms), sorted(wrappings, key=sorted), unorms
    ):
        for program in kernel._programs(independent, types, unorm).values():
            # A kernel that never asks for its position is meant for one invocation, which races with nothing.
            quiet = () if program.tree.entry.effects.positions else program.races
            forms.warnings |= dict.fromkeys(each for each in program.interface.warnings if each not in quiet)
            yield from map(program._for_rank, ranks)


def _wrapped(use: _Use, names: list[str]) -> set[str]:
    given = [*zip(names, use.call.args[1:], strict=False), *((k.arg, k.value) for k in use.call.keywords)]
    return {
        name
        for name, value in given
        if name and isinstance(value, ast.Call) and _resolve(value.func, use.namespace) is gust.Independent
    }


def _map_forms(helper: Any, uses: list[_Use], forms: Forms) -> Iterator[tree.Kernel]:
    """A helper is taken for a map if the source maps it, or if no kernel or helper there calls it."""
    maps, translations = [use for use in uses if use.method], translations_of(helper)
    if uses and not maps:
        return
    has_out = any(keyword.arg == "out" for use in maps for keyword in use.call.keywords)
    for types in bindings_of(translations, forms):
        signature = translations.signature(types)
        result, parameters = signature.result, signature.parameters
        if result is None and not maps:
            return
        result = result_of(helper, types) if has_out else result
        results = [each.type for each in result.fields] if isinstance(result, Tuple) else [result]
        values = [index for index, p in enumerate(parameters) if not isinstance(p.type, BufferType)]
        for pattern in _patterns(len(values)):
            arrays = list(itertools.compress(values, pattern))
            varying = tuple(index in arrays for index in range(len(parameters)))
            in_place = [
                {number: index}
                for (number, of), index in itertools.product(enumerate(results), arrays)
                if has_out and parameters[index].type == of
            ]
            for places in ({}, *in_place):
                kernel = map_program(helper, varying, types, places)._for_rank(1)
                if maps and all(pattern):  # The other forms are guesses, which the program may never call.
                    forms.warnings |= dict.fromkeys(kernel.warnings)
                yield kernel


def _patterns(count: int) -> Iterator[tuple[bool, ...]]:
    """Past a few parameters, only those where the chosen ones stand together."""
    if count <= _EVERY_PATTERN:
        return itertools.product((True, False), repeat=count)
    spans = itertools.combinations(range(count + 1), 2)
    return (tuple(start <= index < stop for index in range(count)) for start, stop in [(0, 0), *spans])


def _uses(module: Any, forms: Forms) -> Iterator[_Use]:
    if not (module.__file__ or "").endswith(".py"):
        return
    with tokenize.open(module.__file__) as file:
        root, namespace = ast.parse(file.read()), vars(module)
    functions = [node for node in ast.walk(root) if isinstance(node, ast.FunctionDef)]
    in_kernels = {inner for node in functions if node.decorator_list for inner in ast.walk(node)}
    for node in functions:
        for inner in ast.walk(node):
            for decorator in getattr(inner, "decorator_list", ()) if inner is not node else ():
                if _resolve(getattr(decorator, "func", decorator), namespace) in (gust.kernel, gust.stencil):
                    forms.unseen.add(f"the kernels that {node.name} makes")
    for call in ast.walk(root):
        if not isinstance(call, ast.Call):
            continue
        callee, method = _resolve(call.func, namespace), getattr(call.func, "attr", None)
        owner = _resolve(getattr(call.func, "value", call), namespace)
        where = f"{Path(module.__file__).name}:{call.lineno}"
        if method in (
            _DISPATCHES if isinstance(owner, gust.Kernel) else _MAPS if discovery.is_helper(owner) else ()
        ):
            yield _Use(owner, method, call, namespace)
        elif discovery.is_helper(callee) and call in in_kernels:
            yield _Use(callee, None, call, namespace)
        elif callee is gust.par_for:
            forms.unseen.add(f"par_for at {where}")
        elif method in ("indirect", "run_indirect"):
            forms.unseen.add(f"the indirect dispatch at {where}")
        elif str(getattr(callee, "__module__", "")).partition(".")[0] == "gust_algo":
            forms.unseen.add("the algorithms of gust_algo")


def _resolve(node: ast.AST, namespace: dict[str, Any]) -> Any:
    """What a dotted name stands for, or None. It runs no property."""
    if isinstance(node, ast.Attribute):
        return getattr(_resolve(node.value, namespace), "__dict__", {}).get(node.attr)
    return namespace.get(node.id) if isinstance(node, ast.Name) else None
