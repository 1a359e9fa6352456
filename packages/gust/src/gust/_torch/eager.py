"""A call outside `torch.compile`, as a node of autograd's graph."""

from collections.abc import Sequence
from typing import Any

from gust._devices.tapes import paused
from gust._errors import USER_ERRORS, ArgumentError, without_our_frames
from gust._tape.recording import Recording, Unsaved
from gust._torch.calls import Call, Run, filled
from gust._torch.tensors import Tensor, as_tensor, device_for, place_of_tensors, repeats_elements, torch

# Whether the backward pass that is running may be asked for again. Older releases do not say.
_keeps_graph = getattr(torch._C._autograd, "_get_current_graph_task_keep_graph", lambda: True)


def performed(call: Call, tensors: Sequence[Tensor], *, saves: bool) -> tuple[Run, list[Tensor]]:
    """Runs the function on detached tensors. Its outputs are the inputs that it changed, and then new ones."""
    place = place_of_tensors(call.title, tensors)
    device = device_for(place)
    buffers = list(call.buffers(tensors, device))
    run = Run(call, device, Recording() if saves else Unsaved())
    vecs = run.perform([vec for vec, _ in buffers])
    run.lent = [number for number, (_, is_own) in enumerate(buffers) if is_own]
    run.check_apart(tensors)
    with paused():
        for number in run.changed:
            if repeats_elements(tensors[number]):
                raise ArgumentError(f"{call.title} changes tensor {number + 1}, whose elements share memory")
            if number not in run.lent:
                tensors[number].copy_(as_tensor(buffers[number][0].copy(), place))
        made = [as_tensor(each, place) for each in vecs[len(run.changed) :]]
    return run, [*(tensors[number] for number in run.changed), *made]


def apply(call: Call, tensors: Sequence[Tensor]) -> Any:
    # Autograd stays on, so a kernel refuses a captured parameter, which would get no gradient.
    saves = torch.is_grad_enabled() and any(each.requires_grad for each in tensors)
    detached = [each.detach() for each in tensors]
    run, outputs = performed(call, detached, saves=saves)
    if not saves:
        torch.autograd.graph.increment_version([tensors[number] for number in run.changed])
        return filled(run.results, [*tensors, *outputs[len(run.changed) :]])
    node = _Node(run, [each.device for each in tensors])
    tracked = _Function.apply(node, lambda: outputs, *tensors)
    for number, value in zip(run.changed, tracked, strict=False):
        # It is the same memory, so nothing moves. But autograd now knows, even of the base of a view.
        tensors[number].copy_(value)
    pairs = zip([*detached, *outputs], [*run.input_memories, *run.output_memories], strict=True)
    node.versions = [(each.detach(), _version(each)) for each, own in pairs if own.saves()]
    return filled(run.results, [*tensors, *tracked[len(run.changed) :]])


def _version(tensor: Tensor) -> int:
    return 0 if tensor.is_inference() else int(tensor._version)


class _Node:
    """`versions` has the tensors that the recording refers to, with the counts of their writes."""

    def __init__(self, run: Run, places: list[Any]) -> None:
        self.run, self.places = run, places
        self.versions: list[tuple[Tensor, int]] = []


class _Function(torch.autograd.Function):  # type: ignore[misc]
    """The work is already done when this is applied."""

    @staticmethod
    def forward(context: Any, node: _Node, outputs: Any, *tensors: Tensor) -> tuple[Tensor, ...]:
        context.node, results = node, tuple(each.detach() for each in outputs())
        context.set_materialize_grads(False)
        return results

    @staticmethod
    def backward(context: Any, *seeds: Tensor) -> tuple[Tensor, ...]:
        node: _Node | None = context.node
        if node is None:
            raise RuntimeError("Trying to backward through the graph a second time; pass retain_graph=True")
        title = node.run.call.title
        if torch.is_grad_enabled():
            raise ArgumentError(f"{title} has no second derivative, so it cannot be under create_graph=True")
        for tensor, version in node.versions:
            if _version(tensor) != version:
                raise RuntimeError(
                    f"a tensor of shape {tuple(tensor.shape)} that the gradient of {title} needs has been "
                    "modified by an inplace operation; change a clone of it"
                )
        try:
            gradients = node.run.gradients(seeds, context.needs_input_grad[2:], node.places)
        except USER_ERRORS as error:
            raise without_our_frames(error) from None
        if not _keeps_graph():
            context.node = None
        return None, None, *gradients
