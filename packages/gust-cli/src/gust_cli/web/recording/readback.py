"""How arrays reach the host in a recording: a number as a symbol, and an array as a copy on the device."""

import operator
import struct
import weakref
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from importlib import import_module
from typing import Any, cast
from unittest.mock import patch

import numpy as np

from gust import GpuTexture, GpuVec
from gust._calls import reductions
from gust._calls.maps import _Map
from gust._calls.step import Step, Tally
from gust._data import spans
from gust._data.allocation import Allocation
from gust._data.formats import Format, _leaf_offsets, format_of
from gust._devices.job import Started
from gust._graph.nodes import WriteNode
from gust._types import vectors
from gust._types.matrices import matrix_of
from gust_cli.web.recording import symbols
from gust_cli.web.recording.device import Notebook
from gust_cli.web.recording.formulas import ANY
from gust_cli.web.recording.rewriting import Rewriter, followed
from gust_cli.web.recording.runs import Run, Uncarried, caller
from gust_cli.web.recording.symbols import Symbol, formula_of, is_symbol
from gust_macros import types
from gust_macros.layout import layout_of
from gust_macros.types import Scalar, Struct, Type

Array = GpuVec[Any]
_TUNINGS = {
    "gust_array._fusion.plans": ("_SHORT", "_FEW", "_ONE_LAUNCH"),
    "gust._data.layouts": ("_SHORT",),
    "gust_algo._lookback": ("_SHORT",),
    "gust_algo._radix_sort": ("_FEW_TILES",),
    "gust_algo._compact": ("_FEW_TILES",),
}
_NEED_NUMPY = [f"gust._data.{name}" for name in ("vec", "lending", "transfers", "methods", "operators")]
# What `to_numpy` gave.
_copies: weakref.WeakSet[Allocation] = weakref.WeakSet()


def _notebook(vec: Array) -> tuple[Notebook, Run]:
    backend = vec._require_live()._backend
    if not isinstance(backend, Notebook) or not backend.run:
        raise on_another_device()
    return backend, backend.run


def on_another_device() -> Uncarried:
    return Uncarried(
        "this uses a device that the program chose, and a page has only its own",
        "leave out `device=`, `gust.use` and routes, in the pipeline and for the arrays that it uses",
    )


def variable(run: Run, name: str, detail: object, of: Scalar) -> Any:
    """A scalar of the page's, as a Python number."""
    if of in (types.F16, types.BF16):
        raise Uncarried(f"a page cannot give or read one {of}", "convert it to f32")
    bounds = (0, 1) if of == types.BOOL else of.bounds if of.is_integer else ANY
    formula = run.formulas.node(name, detail, integer=of.kind != "float", bounds=bounds)
    return Symbol(run, formula, float if of.kind == "float" else int)


def value_of(of: Type, leaves: Iterator[Any]) -> Any:
    """The host's value of a type, from symbols."""
    if isinstance(of, Scalar):
        leaf = next(leaves)
        if of.enum:
            return next((each for each in list(of.enum)[:-1] if leaf == each.value), list(of.enum)[-1])
        return bool(leaf) if of == types.BOOL else leaf
    items = [value_of(part, leaves) for part in types.parts(of)]
    match of:
        case types.Vector():
            return followed(vectors.vector_of)(of.element, items)
        case types.Matrix():
            return followed(matrix_of)(of.scalar, items)
        case types.Array():
            return items
        case types.Option():
            return items[1] if items[0] else None
        case types.Complex() | types.Result():
            raise Uncarried(f"a pipeline cannot take or read one {of}", "pass its parts one by one")
        case Struct(origin=type() as origin):
            return followed(origin)(**{field.name: item for field, item in zip(of.fields, items, strict=True)})
    return tuple(items)


def _read(vec: Array, fold: str = "") -> list[Any]:
    """The leaves of its one element. With `fold`, each is joined over its one axis."""
    vec._require_readable()
    notebook, run = _notebook(vec)
    element = vec._format.element
    count, step = (vec.shape[0], vec.strides[0]) if fold else (1, vec._format.stride)
    place = notebook.place(vec._allocation.storage, vec._offset)
    layout = tuple(_leaf_offsets(element, 0))
    run.commands.append(("read", *place, formula_of(run, count), step, vec._format.stride, layout, fold))
    run.end_stage()
    kinds = [
        types.I64 if fold == "add" and of.is_integer and of != types.U64 else of for of in types.leaves(element)
    ]
    return [variable(run, "read", (next(run.reads), of.name), of) for of in kinds]


def _own(name: str, *args: Any, **keywords: Any) -> Any:
    return followed(_METHODS[name])(*args, **keywords)


def _numbers_of(vec: Array) -> Array:
    numbers: Array = followed(import_module("gust_array._fusion.expressions").numbers_of)(vec)
    return numbers


def _copy(vec: Array) -> Array:
    has_axes_inside = vec._format.item_shape and len(vec._format.planes) == 1 and not vec._format.base.names
    copy = (_numbers_of(vec) if has_axes_inside else vec).copy()
    _copies.add(copy._allocation)
    return copy


def _to_numpy(vec: Array, start: Any = None, stop: Any = None) -> Array:
    _notebook(vec)
    if caller().f_globals.get("__name__") in _NEED_NUMPY:
        raise Uncarried(
            "this needs an array's contents in NumPy or in a list, and a page has neither",
            "use operations that stay on the device, or return the array and go on in the page",
        )
    return _copy(vec._part(start, stop))


def _reader(vec: Array, start: Any, stop: Any) -> tuple[Callable[[], Started], int]:
    def read() -> Started:
        copy = _copy(vec._part(start, stop))
        return Started([], lambda: copy)

    return read, 0


def _item(vec: Array, *index: Any) -> Any:
    if index or vec.size != 1:
        return _own("item", vec, *index)
    return value_of(vec._format.element, iter(_read(vec)))


def _indexed(vec: Array, index: Any) -> Any:
    """As in NumPy, an element of what `to_numpy` gave is a number."""
    element = vec._format.element
    if vec._allocation not in _copies:
        return _own("__getitem__", vec, index)
    if isinstance(index, str) and isinstance(element, Struct):
        number = [field.name for field in element.fields].index(index)
        offset = vec._offset + layout_of(element).offsets[number]
        return vec._sibling(format_of(element.fields[number].type), offset, vec._shape, vec.strides)
    items = index if isinstance(index, tuple) else (index,)
    if len(items) != vec.ndim or not all(map(symbols.is_whole, items)):
        return _own("__getitem__", vec, index)
    view = vec._indexed(items)
    if isinstance(element, Struct):
        return view  # It serves as NumPy's record, whose fields are read by their names.
    return symbols.cast(_item(view), vec.dtype.type) if isinstance(element, Scalar) else _item(view)


def _items(vec: Array) -> Iterator[Any]:
    source = _copy(vec) if vec.ndim == 1 and vec._allocation not in _copies else vec
    return map(source.__getitem__, range(vec.shape[0]))


def _write(vec: Array, array: Any, *, start: Any = None) -> None:
    if isinstance(array, GpuVec):
        is_numbers = vec._format.item_shape and not array._format.item_shape
        (_numbers_of(vec) if is_numbers else vec).copy_from(array, start=start)
    else:
        _own("write", vec, array, start=start)


def _assign(vec: Array, value: Any) -> None:
    if is_symbol(value):
        numbers = [value.astype(vec._format.base).item()] * types.leaf_count(vec._format.element)
        vec._spread(vec._format.from_leaves([numbers], ()), ())
    else:
        _own("_assign", vec, value)


_SUBSTITUTES: dict[str, Callable[..., Any]] = {
    "to_numpy": _to_numpy,
    "_reader": _reader,
    "item": _item,
    "__getitem__": _indexed,
    "_sliced": lambda vec, index: None,  # A fast path, which needs the numbers.
    "__iter__": _items,
    "write": _write,
    "_assign": _assign,
    # Python takes nothing but a real number from these.
    "__index__": lambda vec: operator.index(vec._number()),
    "__int__": lambda vec: int(vec._number()),
    "__float__": lambda vec: float(vec._number()),
}
_METHODS = {name: getattr(GpuVec, name) for name in _SUBSTITUTES}


def _from_leaves(plain: Callable[..., Any], form: Format, rows: Any, shape: Any) -> Any:
    """A symbol becomes the number that has its marker's bits."""

    def marked(leaf: Any, of: Scalar) -> Any:
        if not is_symbol(leaf):
            return leaf
        if of.size < 4:
            raise leaf.run.frozen(leaf.formula, f"the contents of a buffer of {of}")
        marker = leaf.marker(of.code)
        leaf.run.uploaded.append(int.from_bytes(marker, "little"))
        return struct.unpack(f"<{of.code}", marker.ljust(of.size, b"\0"))[0]

    scalars = list(types.leaves(form.element))
    return plain(form, [list(map(marked, row, scalars)) for row in rows], shape)


def _fill(span: spans.Span, element: Any) -> None:
    backend = span.device._backend
    if not isinstance(backend, Notebook):
        raise on_another_device()
    if not span.owns_its_words:
        raise Uncarried("this fills a part of a word", "assign to the view, as in `a[1:3] = 0`")
    offset, size = span.words
    if element.any():
        # Any four elements are whole words.
        backend.write(span.storage, offset, np.tile(element, 4), size)
    else:
        backend.clear(span.storage, offset, size)


def _joined(old: Any, operation: str, partials: Array) -> Any:
    """A loop's partial results are joined in the page, as they are in Python on the host."""
    join = followed({"min": min, "max": max}.get(operation) or reductions._FOLDS[operation][1])
    element, leaves = partials._format.element, _read(partials, operation)
    if isinstance(element, Scalar):
        return join(old, bool(leaves[0]) if element == types.BOOL else leaves[0])
    return value_of(element, map(join, followed(vectors.flattened)([old]), leaves))


def _update_node(plain: Callable[..., Any], node: WriteNode, data: Any) -> None:
    if isinstance(data, GpuVec):
        node._array = cast(Any, data)
    else:
        plain(node, data)


def _node_steps(plain: Callable[..., Any], node: WriteNode, array: Any) -> Any:
    if not isinstance(array, GpuVec):
        return plain(node, array)
    write = partial(node._vec.write, cast(Any, array), start=cast(Any, node._start))
    return [Step(write, False, Tally(()), node._vec, ())]


def _texture(plain: Callable[..., Any], image: Any, format: Any = None, **options: Any) -> Any:
    if isinstance(image, GpuVec):
        raise Uncarried(
            "a texture is made from an array's contents on the host",
            "annotate the parameter as a texture, as in `Texture2D[Vec4]`",
        )
    return plain(image, format, **options)


def _method(function: Callable[..., Any], *first: Any) -> Callable[..., Any]:
    return lambda *args, **keywords: function(*first, *args, **keywords)


@contextmanager
def reading_symbols(rewriter: Rewriter) -> Iterator[None]:
    for cls in GpuVec, GpuTexture, WriteNode, vectors.Vec4, Format:
        rewriter.adopt(cls)
    patches: list[tuple[object, str, object]] = [
        *((GpuVec, name, method) for name, method in _SUBSTITUTES.items()),
        (Format, "from_leaves", _method(_from_leaves, Format.from_leaves)),
        (WriteNode, "update", _method(_update_node, WriteNode.update)),
        (WriteNode, "_steps_for", _method(_node_steps, WriteNode._steps_for)),
        (GpuTexture, "from_numpy", staticmethod(_method(_texture, GpuTexture.from_numpy))),
        (spans, "fill", _fill),
        (reductions.Reduction, "joined", staticmethod(_joined)),
        # So `map` gives what `map_gpu` gives.
        (
            _Map,
            "_resident",
            property(lambda self: True, lambda self, value: vars(self).update(_resident=value)),
        ),
    ]
    for module, names in _TUNINGS.items():
        with suppress(ImportError):
            tuned = import_module(module)
            patches += [(tuned, name, symbols.Tuning(getattr(tuned, name))) for name in names]
    with ExitStack() as stack:
        for owner, name, value in patches:
            stack.enter_context(patch.object(owner, name, value, create=owner is _Map))
        yield
