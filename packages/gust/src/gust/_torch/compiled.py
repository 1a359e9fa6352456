"""A call under `torch.compile`, as two custom operations that the compiler does not look into.

The compiler wants the shapes of the results before any data exists. So the function is rehearsed on zeros, with
no kernel launched. The recording passes from one operation to the other under a token.
"""

import itertools
import weakref
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from gust._data.refusal import RefusalError
from gust._data.shapes import Shape
from gust._data.vec import view_of
from gust._devices.device import Device
from gust._devices.tapes import paused
from gust._errors import ArgumentError
from gust._tape.memory import Memory
from gust._tape.mirror import zeros
from gust._tape.recording import Rehearsal
from gust._torch.calls import Call, Run, filled, mapped
from gust._torch.eager import performed
from gust._torch.tensors import Tensor, as_vec, device_for, format_for, place_of_tensors, torch


class _Form(NamedTuple):
    """What a call gives for inputs of some shapes. The first outputs are the inputs that were `changed`."""

    call: Call
    results: Any
    changed: list[int]
    shapes: list[Shape]
    dtypes: list[Any]


# Compiled graphs refer to these by their keys.
_forms: dict[str, _Form] = {}
# The runs whose tokens are alive, with the strides of the inputs that they use where those lie.
_runs: dict[int, tuple[Run, dict[int, Shape]]] = {}
_tokens = itertools.count(1)


def apply(call: Call, tensors: Sequence[Tensor]) -> Any:
    call = call._replace(arguments=_specialised(call.arguments))
    form, sizes = _predicted(call, tensors)
    # The key is part of the graph, by which PyTorch's caches know it.
    key = f"{len(_forms)} {call.title} {form.changed} {form.dtypes} {list(map(len, sizes))}"
    key = next((known for known, other in _forms.items() if _is_alike(form, other)), key)
    _forms[key] = form
    given = [each.clone() if number in form.changed else each for number, each in enumerate(tensors)]
    saves = torch.is_grad_enabled() and any(each.requires_grad for each in tensors)
    *outputs, _ = torch.ops.gust.forward(given, key, [size for shape in sizes for size in shape], saves)
    for number, value in zip(form.changed, outputs, strict=False):
        tensors[number].copy_(value)
    return filled(form.results, [*tensors, *outputs[len(form.changed) :]])


def _is_alike(form: _Form, other: _Form) -> bool:
    ranks = [list(map(len, each.shapes)) for each in (form, other)]
    return (
        form.call.function is other.call.function
        and ranks[0] == ranks[1]
        and (repr(form._replace(shapes=[])) == repr(other._replace(shapes=[])))
    )


def _specialised(value: Any) -> Any:
    """The function gets plain numbers, so the graph holds for these alone."""
    plain = {torch.SymInt: int, torch.SymFloat: float, torch.SymBool: bool}.get(type(value))
    return plain(value) if plain else mapped(value, _specialised)


def _predicted(call: Call, tensors: Sequence[Tensor]) -> tuple[_Form, list[list[Any]]]:
    """The sizes of the outputs, in terms of those of the inputs that the compiler has left open."""
    open_sizes: dict[int, Any] = {}
    for size in (size for each in tensors for size in each.shape if isinstance(size, torch.SymInt)):
        bool(size == open_sizes.setdefault(size.node.hint, size))  # The graph then holds while they are equal.
    form = _rehearsed(call, tensors, dict.fromkeys(open_sizes, 0))
    if not open_sizes:
        return form, list(map(list, form.shapes))
    # Each open size grows by another amount, which shows what follows it.
    growth = dict(zip(open_sizes, itertools.count(5, 6), strict=False))
    following = {0: 0} | {growth[hint]: size - hint for hint, size in open_sizes.items()}
    with suppress(Exception):  # A function may take only some sizes, and say so in any way.
        if _is_alike(form, larger := _rehearsed(call, tensors, growth)):
            pairs = [zip(*pair, strict=True) for pair in zip(form.shapes, larger.shapes, strict=True)]
            return form, [[old + following[new - old] for old, new in sizes] for sizes in pairs]
    for size in open_sizes.values():
        int(size)  # The graph then holds for this size alone.
    return form, list(map(list, form.shapes))


def _size(size: Any, growth: dict[int, int]) -> int:
    return int(size.node.hint + growth[size.node.hint] if isinstance(size, torch.SymInt) else size)


def _rehearsed(call: Call, tensors: Sequence[Tensor], growth: dict[int, int]) -> _Form:
    device = device_for(place_of_tensors(call.title, tensors))
    shapes = [tuple(_size(size, growth) for size in each.shape) for each in tensors]
    try:
        formats = [format_for(each, device) for each in tensors]
    except RefusalError as refusal:
        raise refusal.about(f"a tensor of {call.title}") from None
    with torch.utils._python_dispatch._disable_current_modes():
        inputs = [zeros(device, *pair) for pair in zip(formats, shapes, strict=True)]
        run = Run(call, device, Rehearsal())
        outputs = run.perform(inputs)
    dtypes = [getattr(torch, each._format.base.name) for each in outputs]
    return _Form(call, run.results, run.changed, [each._array_shape for each in outputs], dtypes)


def _shapes(form: _Form, sizes: Sequence[Any]) -> list[tuple[Any, ...]]:
    rest = iter(sizes)
    return [tuple(itertools.islice(rest, len(shape))) for shape in form.shapes]


def _forward(inputs: list[Tensor], key: str, sizes: list[int], saves: bool) -> list[Tensor]:
    form = _forms[key]
    given = [each.detach() for each in inputs]
    for number in form.changed:  # An operation may not change its inputs.
        given[number] = given[number].clone(memory_format=torch.contiguous_format)
    run, outputs = performed(form.call, given, saves=saves)
    found = (
        run.changed,
        repr(run.results),
        [tuple(each.shape) for each in outputs],
        [each.dtype for each in outputs],
    )
    if found != (form.changed, repr(form.results), _shapes(form, sizes), form.dtypes):
        raise ArgumentError(
            f"the shapes of what {form.call.title} gives, or which tensors it changes, depend on its data, so "
            "torch.compile cannot know them; call it in a function that has @torch.compiler.disable"
        )
    token = np.zeros(1, np.int64)
    if saves:
        with paused():  # The compiler reuses the memory of an output as it sees fit.
            for each in run.output_memories:
                each.before_write()
        token[0] = number = next(_tokens)
        _runs[number] = run, {n: given[n].stride() for n in run.lent}
        weakref.finalize(token, _runs.pop, number)
    return [*outputs, torch.from_numpy(token)]


def _backward(inputs: list[Tensor], seeds: list[Tensor], token: Tensor, wanted: list[bool]) -> list[Tensor]:
    run, strides = _runs[int(token)]
    with paused():
        for number, (tensor, own) in enumerate(zip(inputs, run.input_memories, strict=True)):
            if number in strides:
                _point_at(own, tensor.detach(), strides[number], run.device)
    found = run.gradients(seeds, wanted, [each.device for each in inputs])
    return [
        tensor.new_zeros(tensor.shape) if gradient is None else gradient
        for tensor, gradient, is_wanted in zip(inputs, found, wanted, strict=True)
        if is_wanted
    ]


def _point_at(memory: Memory, tensor: Tensor, strides: Shape, device: Device) -> None:
    """The compiler may have computed an input again elsewhere, and given its first memory to another."""
    for saved in memory.saves():
        vec: Any = saved.value
        if tensor.stride() != strides:
            tensor = tensor.new_empty_strided(tensor.shape, strides).copy_(tensor)
        if vec._allocation.address != tensor.data_ptr():
            moved = as_vec(tensor, device)[0]._allocation
            saved.value = view_of(moved, vec._format, vec._offset, vec._shape, vec._strides, True)


def _forward_shapes(inputs: list[Tensor], key: str, sizes: list[Any], saves: bool) -> list[Tensor]:
    form = _forms[key]
    place = place_of_tensors(form.call.title, inputs)
    pairs = zip(_shapes(form, sizes), form.dtypes, strict=True)
    outputs = [torch.empty(shape, dtype=dtype, device=place) for shape, dtype in pairs]
    return [*outputs, torch.empty(1, dtype=torch.int64, device="cpu")]


def _backward_shapes(
    inputs: list[Tensor], seeds: list[Tensor], token: Tensor, wanted: list[bool]
) -> list[Tensor]:
    return [each.new_empty(each.shape) for each in itertools.compress(inputs, wanted)]


def _keep(ctx: Any, inputs: tuple[Any, ...], output: list[Tensor]) -> None:
    ctx.save_for_backward(output[-1], *inputs[0])
    ctx.wanted = [each.requires_grad for each in inputs[0]]
    ctx.are_sizes_listed = not inputs[2]


def _differentiate(ctx: Any, seeds: list[Tensor]) -> tuple[Any, ...]:
    token, *inputs = ctx.saved_tensors
    found = iter(torch.ops.gust.backward(inputs, seeds[:-1], token, ctx.wanted))
    # PyTorch takes an empty list for one of tensors.
    return (
        [next(found) if each else None for each in ctx.wanted],
        None,
        [] if ctx.are_sizes_listed else None,
        None,
    )


def _define(name: str, schema: str, function: Any, shapes: Any) -> Any:
    operation = torch.library.custom_op(
        f"gust::{name}", function, mutates_args=(), schema=f"{schema} -> Tensor[]"
    )
    operation.register_fake(shapes)
    return operation


_define(
    "backward", "(Tensor[] inputs, Tensor?[] seeds, Tensor token, bool[] wanted)", _backward, _backward_shapes
)
_define(
    "forward", "(Tensor[] inputs, str key, SymInt[] sizes, bool saves)", _forward, _forward_shapes
).register_autograd(_differentiate, setup_context=_keep)
