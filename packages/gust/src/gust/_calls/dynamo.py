"""Makes every call into GUST a graph break under `torch.compile`, and keeps Dynamo out of all that it calls.

Dynamo would otherwise trace the checker and the drivers, and turn their NumPy into tensors. The public
`torch.compiler.disable` needs PyTorch to be imported and slows each call. So GUST's code objects are marked
instead, once Dynamo has been imported, whether that comes before `import gust` or after it.
"""

import sys
import warnings
import weakref
from collections.abc import Callable, Iterator
from functools import cached_property
from importlib.machinery import ModuleSpec
from types import CodeType, FunctionType, ModuleType
from typing import Any

_DYNAMO = "torch._dynamo"
_PACKAGES = (
    "gust",
    "gust_algo",
    "gust_array",
    "gust_cpu",
    "gust_cuda",
    "gust_hip",
    "gust_llvm",
    "gust_macros",
    "gust_wgpu",
)
# The functions to mark, each with what marks it.
_waiting = weakref.WeakKeyDictionary[Any, Callable[[Any], object]]()


def keep_out() -> None:
    sys.meta_path.insert(0, _Watcher())
    if _DYNAMO in sys.modules:
        _imported(_DYNAMO)


def when_compiling(function: Callable[..., Any], mark: Callable[[Any], object]) -> None:
    """Marks it once Dynamo has been imported, which takes seconds."""
    if _DYNAMO in sys.modules:
        mark(function)
    else:
        _waiting[function] = mark


class _Watcher:
    """Finds nothing by itself. It only learns when Dynamo, or after that a module of GUST's, has been run."""

    def find_spec(self, name: str, path: Any, target: ModuleType | None = None) -> ModuleSpec | None:
        if name != _DYNAMO and not (_DYNAMO in sys.modules and _is_ours(name)):
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            if hasattr(finder, "find_spec") and (spec := finder.find_spec(name, path, target)):
                spec.loader = spec.loader and _Loader(spec.loader)  # type: ignore[assignment]
                return spec
        return None


class _Loader:
    """Stands in for a module's loader until the module runs."""

    def __init__(self, loader: Any) -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        _imported(module.__name__)


def _is_ours(name: str) -> bool:
    return name.partition(".")[0] in _PACKAGES


def _imported(name: str) -> None:
    try:
        for each in filter(_is_ours, list(sys.modules) if name == _DYNAMO else [name]):
            if (module := sys.modules.get(each)) is not None:
                _hide(module)
        for function, mark in list(_waiting.items()) if name == _DYNAMO else ():
            mark(function)
    except (AttributeError, KeyError, TypeError) as error:
        warnings.warn(
            f"GUST cannot keep this PyTorch's compiler out of its calls ({error!r}); under torch.compile, "
            "make them in a function that has @torch.compiler.disable",
            RuntimeWarning,
            stacklevel=1,
        )


def _hide(module: ModuleType) -> None:
    if module.__name__ in _PACKAGES:
        # A call that Dynamo meets while tracing is not inlined.
        sys.modules[f"{_DYNAMO}.trace_rules"].add(module.__name__)
    # When it then runs, neither its frame nor any below it is compiled.
    frames = sys.modules["torch._C._dynamo.eval_frame"]
    skip = frames._FrameExecStrategy(frames._FrameAction.SKIP, frames._FrameAction.SKIP)
    for code in _code_in(list(vars(module).values()), module.__name__, set()):
        frames.set_code_exec_strategy(code, skip)


def _code_in(values: Any, module: str, seen: set[int]) -> Iterator[CodeType]:
    """The code that a module defines, in its functions and classes and at any depth inside them."""
    for value in values:
        kind = type(value)
        inner: tuple[Any, ...] = ()
        if kind is CodeType:
            yield value
            inner = value.co_consts
        elif kind is FunctionType:
            own = [value.__code__] if value.__globals__.get("__name__") == module else []
            yield from _code_in([*own, getattr(value, "__wrapped__", None)], module, seen)
        elif kind in (staticmethod, classmethod, property, cached_property):
            inner = tuple(getattr(value, name, None) for name in ("__func__", "fget", "fset", "func"))
        elif issubclass(kind, type) and _is_ours(str(value.__module__)) and id(value) not in seen:
            seen.add(id(value))
            inner = tuple(vars(value).values())
        yield from _code_in(inner, module, seen)
