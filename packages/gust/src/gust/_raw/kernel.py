"""`gust.RawKernel`."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from types import FunctionType
from typing import TYPE_CHECKING, Any, Generic, NoReturn, ParamSpec, cast, overload

from gust._calls.arguments import checked_extent, make_plan
from gust._calls.call import Call
from gust._calls.kernel import Extent, Kernel
from gust._calls.plan import Plan
from gust._data.argument import classified, pools_lock
from gust._data.formats import DType, format_of
from gust._data.refusal import describe
from gust._devices.device import Device
from gust._devices.job import Job
from gust._errors import USER_ERRORS, ArgumentError, DeviceLimitError, without_our_frames
from gust_macros.declarations import Form
from gust_macros.types import BufferType

if TYPE_CHECKING:
    from gust._raw.loader import Loader
    from gust._raw.paths import StrPath
    from gust._raw.program import RawProgram

P = ParamSpec("P")


class RawKernel(Generic[P]):
    """A compute entry point of a Slang file. It is compiled when it is first used, and again after an edit.

    `signature` is a function with the kernel's parameters, for type checkers. `gust bindgen` writes one.
    """

    __gust__ = Form("kernel")

    @overload
    def __init__(
        self: "RawKernel[...]",
        file: "StrPath",
        entry_point: str = "main",
        *,
        search_paths: Iterable["StrPath"] = (),
    ) -> None: ...
    @overload
    def __init__(
        self,
        file: "StrPath",
        entry_point: str = "main",
        *,
        search_paths: Iterable["StrPath"] = (),
        signature: Callable[P, None],
    ) -> None: ...
    def __init__(
        self,
        file: "StrPath",
        entry_point: str = "main",
        *,
        search_paths: Iterable["StrPath"] = (),
        signature: Callable[..., None] | None = None,
    ) -> None:
        from gust._raw.paths import checked_name, watch

        with _as_the_users():
            self.__name__ = checked_name("the entry point", entry_point)
            if not isinstance(signature, FunctionType | None):
                raise ArgumentError(f"signature must be a function, not {describe(signature)}")
            self._sources, self._signature = watch(file, search_paths), signature

    @property
    def workgroup_size(self) -> tuple[int, int, int]:
        return self._program().reflected.module.workgroup_size

    @property
    def parameters(self) -> Mapping[str, str]:
        """Each parameter's type, in the order of the arguments, spelled as in a Python kernel."""
        return {each.name: str(each.type) for each in self._program().reflected.parameters}

    @property
    def dtypes(self) -> Mapping[str, DType]:
        """The NumPy dtype of each struct that the parameters use, by its name."""
        from gust._raw.types import structs_of

        structs = structs_of(each.type for each in self._program().reflected.parameters)
        return {struct.name: format_of(struct).dtype for struct in structs}

    def dispatch(self, extent: Extent, /, *args: P.args, **keywords: P.kwargs) -> None:
        """Runs the whole workgroups that cover the extent. The shader must stop the invocations past it."""
        try:
            program = self._translations.current()
            values = self._translations.bind(args, keywords)
            with pools_lock(*values, extent):
                _planned(program, extent, values, None).run()
        except USER_ERRORS as error:
            raise without_our_frames(error) from None

    def call(self, extent: Extent, /, *args: P.args, **keywords: P.kwargs) -> Call:
        """Checks a dispatch and compiles it, to be run later."""
        with _as_the_users():
            target = _Target(self._translations, self._translations.current())
            return Call(cast(Kernel[Any], target), extent, self._translations.bind(args, keywords))

    def submit(self, extent: Extent, /, *args: P.args, **keywords: P.kwargs) -> Job[None]:
        """Starts a dispatch, without waiting. Leave its arrays alone until the job is done."""
        return self.call(extent, *args, **keywords).submit()

    def __repr__(self) -> str:
        return f"<gust.RawKernel {self.__name__} of {self._sources.path}>"

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_translations"}

    @cached_property
    def _translations(self) -> "Loader":
        from gust._raw.loader import Loader

        return Loader(self._sources, self.__name__, self._signature)

    def _program(self) -> "RawProgram":
        with _as_the_users():
            return self._translations.current()


class _Target:
    """What a `Call` needs of its kernel. It follows edits, as long as they leave the parameters in place."""

    def __init__(self, loader: "Loader", program: "RawProgram") -> None:
        self.__name__, self._translations = loader.title, loader
        self._labels = [slot.label for slot in program.slots]

    def _plan(self, extent: object, args: Sequence[Any], device: Device | None, count: object = None) -> Plan:
        if count is not None:
            self._count_type(count, ())
        program = self._translations.current()
        if [slot.label for slot in program.slots] != self._labels:
            raise ArgumentError(f"the parameters of {self.__name__} have changed; make the call again")
        return _planned(program, extent, args, device)

    def _count_type(self, count: object, extent: tuple[int, ...]) -> NoReturn:
        raise ArgumentError(
            f"{self.__name__} is a RawKernel, which cannot be dispatched indirectly; "
            "give it the count in a buffer, and let it stop there"
        )


@contextmanager
def _as_the_users() -> Iterator[None]:
    try:
        yield
    except USER_ERRORS as error:
        raise without_our_frames(error) from None


def _planned(program: "RawProgram", extent: object, args: Sequence[Any], device: Device | None) -> Plan:
    sizes = checked_extent(program.title, extent)
    _check_grid(program, sizes)
    plan = make_plan(program, sizes, classified(args), device)
    if plan.launch:
        _check_lengths(program, plan)
    return plan


def _check_grid(program: "RawProgram", extent: tuple[int, ...]) -> None:
    """A Python kernel's workgroups are renumbered to fit, which a raw kernel would not expect."""
    from gust_macros.slang.module import MAX_GROUPS

    for axis, size, group in zip("xyz", extent, program.interface.workgroup_size, strict=False):
        if size > MAX_GROUPS * group:
            raise DeviceLimitError(
                f"{program.title} is a RawKernel with {group} invocations along {axis} in a workgroup, so its "
                f"extent there is at most {MAX_GROUPS * group:,}, and not {size:,}; use more axes, or a loop"
            )


def _check_lengths(program: "RawProgram", plan: Plan) -> None:
    """A GPU binds whole words, and at least one element."""
    buffers = (each for each in program.reflected.parameters if isinstance(each.type, BufferType))
    for buffer, operand in zip(buffers, plan.operands, strict=True):
        if buffer.is_measured and (not operand.nbytes or operand.nbytes % 4):
            raise ArgumentError(
                f"argument {operand.slot.label} of {program.title} holds {operand.nbytes} bytes, for which "
                "GetDimensions would count one element too many; pass its length as a `uniform`"
            )
