"""The calls that a module offers, and the checked kernels that each needs. A page cannot translate more."""

import inspect
import itertools
import linecache
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import gust
from gust._calls.program import Program, TypeArguments
from gust_cli.forms import EITHER_FORMAT, bindings_of, map_program, result_of, translations_of
from gust_cli.web.limits import obstacle
from gust_macros.annotations import Signature
from gust_macros.diagnostics import Code, Refusal, Span
from gust_macros.tree import Kernel
from gust_macros.types import RGBA8, BufferType, Tuple, Type

# Past this many textures that take either format, a call gives them all the same one.
_MIXED_TEXTURES = 3
# A map has a shader for each of these counts of leading arrays, and one in which every argument is an array.
_LEADING_ARRAYS = range(1, 7)


@dataclass(frozen=True)
class Form:
    """One shader of a call. `exempt` names the flat buffers to which the length rule does not apply."""

    program: Program
    kernel: Kernel
    exempt: frozenset[str]


@dataclass(frozen=True)
class Call:
    """The runtime takes the first of `forms` that fits the device and the arguments."""

    name: str
    doc: str
    signature: Signature
    forms: tuple[Form, ...]
    is_map: bool

    @property
    def results(self) -> tuple[Type, ...]:
        result = self.signature.result
        if isinstance(result, Tuple):
            return tuple(field.type for field in result.fields)
        return () if result is None else (result,)


@dataclass(frozen=True)
class Omission:
    what: str
    cause: str
    remedy: str

    def __str__(self) -> str:
        return f"left out {self.what}: {self.cause}\n  = help: {self.remedy}"


def is_private(name: str) -> bool:
    return name.rpartition(".")[2].startswith("_")


def calls_of(kernels: Mapping[str, Any], helpers: Mapping[str, Any]) -> tuple[list[Call], list[Omission]]:
    """Also gives what could not be built. A plain kernel is never among that: it is built or refused."""
    calls, omissions = [], []
    functions = {**kernels, **{name: helper for name, helper in helpers.items() if not is_private(name)}}
    for name, function in functions.items():
        is_kernel = name in kernels
        bindings = list(bindings_of(translations_of(function)))
        if not bindings:
            remedy = 'name the types to build it for, as in `TypeVar("T", f32, i32)`'
            cause = "its type variable has no constraints"
            if bare := [p.name for p in translations_of(function).signature().parameters if p.type is None]:
                cause, remedy = f"`{bare[0]}` has no annotation", f"give it a type, as in `{bare[0]}: f32`"
            omissions.append(Omission(name, cause, remedy))
        for types in bindings:
            title = f"{name}[{', '.join(map(str, types.values()))}]" if types else name
            signature = translations_of(function).signature(types)
            if not is_kernel:
                if (result := result_of(function, types)) is None:
                    continue
                signature = replace(signature, result=result)
            try:
                forms, dropped = _runnable(title, (_kernel_forms if is_kernel else _map_forms)(function, types))
            except gust.CompileError as error:
                if is_kernel and not (types and error.code == str(Code.PORTABLE)):
                    raise
                omissions.append(_refused(title, error, is_instance=bool(types)))
                continue
            omissions += dropped
            doc = inspect.cleandoc(function.__doc__ or "")
            calls.append(Call(title, doc, signature, forms, not is_kernel))
    return calls, omissions


def _refused(title: str, error: gust.CompileError, *, is_instance: bool) -> Omission:
    cause = str(error).splitlines()[0]
    if error.code != str(Code.PORTABLE):
        remedy = "call it from a `@gust.kernel`, and start its name with `_` so that it is not taken for a map"
        if error.code not in (str(Code.WORKGROUP), str(Code.SUBGROUPS)):
            remedy = _help_of(error)
    elif is_instance and "needs f64" in cause:
        remedy = "use its `f32` form, which is built if `f32` is among the constraints of its type variable"
    else:
        remedy = _help_of(error)
    return Omission(title, f"{cause}\n --> {error.filename}:{error.lineno}", remedy)


def _help_of(error: gust.CompileError) -> str:
    return str(error).partition("= help: ")[2].partition("\n")[0] or "`gust check` shows the whole error"


def _kernel_forms(kernel: gust.Kernel[Any], types: TypeArguments) -> list[Form]:
    """Each body as it is declared, then for `independent(x)`, then for an extent of any number of axes."""
    parameters, is_pixel = kernel._translations.signature(types).parameters, kernel._options.shape == "pixel"
    buffers = {p.name: p.type for p in parameters if isinstance(p.type, BufferType)}
    declared = kernel._declared_independent()
    loose = declared | {name for name, of in buffers.items() if of.rank == 1 and not (is_pixel and of.writable)}
    either = [name for name, of in buffers.items() if of.texture == EITHER_FORMAT]
    counts = range(len(either) + 1) if len(either) <= _MIXED_TEXTURES else (0, len(either))
    unorms = [
        frozenset((name, RGBA8) for name in chosen)
        for count in counts
        for chosen in itertools.combinations(either, count)
    ]
    forms: dict[object, Form] = {}
    for needs in sorted(kernel._bodies, key=len, reverse=True):
        for unorm, (independent, rank) in itertools.product(unorms, ((declared, 0), (loose, 0), (loose, 3))):
            program = kernel._programs(independent, types, unorm)[needs]
            tree = program._for_rank(1 if is_pixel else rank or program.interface.rank)
            forms.setdefault((program, tree.rank), Form(program, tree, declared))
    return list(forms.values())


def _map_forms(helper: Any, types: TypeArguments) -> list[Form]:
    parameters = translations_of(helper).signature(types).parameters
    values = [p.name for p in parameters if not isinstance(p.type, BufferType)]
    whole = frozenset(p.name for p in parameters).difference(values)
    patterns = [tuple(p.name in values[:count] for p in parameters) for count in (*_LEADING_ARRAYS, None)]
    programs = [map_program(helper, varying, types, {}) for varying in dict.fromkeys(patterns)]
    return [Form(program, program._for_rank(1), whole) for program in programs]


def _runnable(title: str, forms: list[Form]) -> tuple[tuple[Form, ...], list[Omission]]:
    """A variant that no browser can run is dropped. With no body left, the last one is the kernel's own."""
    obstacles = [obstacle(form.kernel, form.program.requires) for form in forms]
    if kept := tuple(form for form, found in zip(forms, obstacles, strict=True) if found is None):
        dropped = []
        for form, found in zip(forms, obstacles, strict=True):
            if found:
                remedy = found[1] if obstacles[-1] else "none is needed: the page runs the kernel's own body"
                what = f"the body of {title} at line {form.kernel.entry.location.lineno}"
                dropped.append(Omission(what, found[0], remedy))
        return kept, list(dict.fromkeys(dropped))
    assert obstacles[-1] is not None
    where = forms[-1].kernel.entry.location
    span = Span(where.filename, linecache.getlines(where.filename), where.lineno)
    raise Refusal(Code.PORTABLE, *obstacles[-1], span).error()
