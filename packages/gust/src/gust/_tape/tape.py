"""`gust.Tape`. It loads the rest when one is first entered."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self, TypeVar, overload

from gust._data.vec import GpuVec
from gust._errors import USER_ERRORS, ArgumentError, without_our_frames

if TYPE_CHECKING:
    from gust._tape.recording import Recording

K = TypeVar("K")


class Tape:
    """Records what its thread does with arrays inside a `with` block, so that `gradient` can go back over it.

    With `checkpoint`, it runs the steps a second time in place of saving their values, and so takes memory
    in proportion to the square root of their number.
    """

    def __init__(self, *, checkpoint: bool = False) -> None:
        self._checkpoint = bool(checkpoint)
        self._recording: Recording | None = None

    def __enter__(self) -> Self:
        from gust._tape.recording import Checkpointed, Recording

        if self._recording is not None:
            raise ArgumentError("a Tape records once; make another with gust.Tape()")
        self._recording = (Checkpointed if self._checkpoint else Recording)()
        return self

    def __exit__(self, *exception: object) -> None:
        assert self._recording
        self._recording.close()

    @overload
    def gradient(self, loss: Any, sources: GpuVec[K], seed: Any = None) -> GpuVec[K]: ...
    @overload
    def gradient(self, loss: Any, sources: Mapping[K, Any], seed: Any = None) -> dict[K, GpuVec[Any]]: ...
    @overload
    def gradient(
        self, loss: Any, sources: list[Any] | tuple[Any, ...], seed: Any = None
    ) -> Sequence[GpuVec[Any]]: ...
    @overload
    def gradient(self, loss: Any, sources: Any, seed: Any = None) -> GpuVec[Any]: ...
    def gradient(self, loss: Any, sources: Any, seed: Any = None) -> Any:
        """The gradient of `loss` by each source, at the values that the recording saw.

        `sources` is one array, or a list, a tuple or a dict of them, and the result has that form. A loss of
        several numbers needs a `seed` of its shape, which weighs them. It may be asked any number of times.
        """
        from gust._tape.requests import gradient

        try:
            if self._recording is None:
                raise ArgumentError("this Tape has recorded nothing; write `with gust.Tape() as tape:`")
            return gradient(self._recording, loss, sources, seed)
        except USER_ERRORS as error:
            raise without_our_frames(error) from None

    def __repr__(self) -> str:
        count = len(self._recording.entries) if self._recording else 0
        return f"<gust.Tape of {count} {'step' if count == 1 else 'steps'}>"

    def __reduce__(self) -> str:
        raise TypeError("a Tape cannot be copied or pickled")
