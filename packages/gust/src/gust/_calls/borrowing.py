"""Gives a function of several launches its tensors as buffers, so that each is borrowed only once."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from gust._calls.arguments import device_of
from gust._data import foreign
from gust._data.argument import Argument
from gust._data.refusal import RefusalError
from gust._data.rules import MAX_ELEMENTS

_WORD = 4


def is_tensor(value: object) -> bool:
    """Whether it is another library's array in an accelerator's memory."""
    return foreign.is_foreign(value) and foreign.device_memory(value) is not None


def with_tensors(function: Callable[..., Any], args: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
    """Calls the function with a `GpuVec` in the place of each tensor on a card, even inside a tuple.

    It may read such a buffer and pass it to kernels. If it returns one, the caller gets the tensor back.
    """
    given = (*args, *keywords.values())
    items = [item for value in given for item in (value if type(value) is tuple else (value,))]
    if not any(map(is_tensor, items)):
        return function(*args, **keywords)
    title, arguments = function.__name__.lstrip("_"), {id(item): Argument(item) for item in items}
    for argument in arguments.values():
        try:
            if argument.memory == "card":
                argument.array()
        except RefusalError as refusal:
            raise refusal.about(f"an argument of {title}") from None
    device_of(title, [(f"#{number}", each) for number, each in enumerate(arguments.values(), 1)])
    borrowed = [(each, each.loan) for each in arguments.values() if each.loan]
    if len(libraries := {loan.library for _, loan in borrowed}) == 1 and None not in libraries:
        # The device now follows that library's stream, so a binder may take these as it takes any buffer.
        for each, loan in borrowed:
            each.value._is_whole = (
                loan.is_contiguous and each.value.size <= MAX_ELEMENTS and each.value._nbytes % _WORD == 0
            )
    buffers = {id(each.given): each.value for each, _ in borrowed}
    result = function(
        *(_replaced(value, buffers) for value in args),
        **{name: _replaced(value, buffers) for name, value in keywords.items()},
    )
    return _replaced(result, {id(each.value): each.given for each, _ in borrowed})


def _replaced(value: Any, by_id: Mapping[int, object]) -> Any:
    if type(value) is tuple:
        return tuple(by_id.get(id(item), item) for item in value)
    return by_id.get(id(value), value)
