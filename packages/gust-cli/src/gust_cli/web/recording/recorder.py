"""Runs a pipeline along each of its paths."""

import dataclasses
import gc
import math
import traceback
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, redirect_stdout
from io import StringIO
from typing import Any, NamedTuple

import click
import numpy as np

import gust
from gust import GpuTexture, GpuVec, GustError
from gust._calls.pipelines import Pipeline
from gust._data.allocation import MADE, Allocation
from gust._data.formats import format_of
from gust._data.textures import host_format
from gust._data.vec import allocate
from gust._devices.device import open_devices
from gust._types.arrays import SmallArray
from gust_cli.targets import Target
from gust_cli.web.recording.device import Notebook
from gust_cli.web.recording.formulas import Formulas
from gust_cli.web.recording.paths import Path, Sampler
from gust_cli.web.recording.readback import on_another_device, reading_symbols, value_of, variable
from gust_cli.web.recording.rewriting import Rewriter, followed
from gust_cli.web.recording.runs import Markers, NoSuchCall, Run, Uncarried
from gust_cli.web.recording.signature import Parameter, parameters_of
from gust_cli.web.recording.state import Snapshot
from gust_cli.web.recording.substitutes import substitute
from gust_cli.web.recording.symbols import MENTION, Symbol, formula_of
from gust_macros import types

MOST_PATHS = 2000
# No browser's buffer is larger.
_MOST_BYTES = 2**31
# On some paths they say that the arguments are wrong, and the page then says the same.
_OF_ARGUMENTS = (
    gust.ArgumentError,
    gust.DeviceLimitError,
    ValueError,
    IndexError,
    AssertionError,
    ArithmeticError,
)


class Trace(NamedTuple):
    """One path's stages. It ends with a `result`, or else with the message of an error."""

    stages: list[tuple[list[tuple[int, bool]], list[Any]]]
    result: tuple[Any, ...]


class Recording(NamedTuple):
    name: str
    doc: str
    parameters: list[Parameter]
    formulas: Formulas
    traces: list[Trace]


def record_all(pipelines: Mapping[str, Pipeline], target: Target, device: gust.Device) -> list[Recording]:
    """The target was imported with this device as the default."""
    device.synchronize()
    for each in gc.get_objects():
        if type(each) is Allocation and getattr(each, "home", None) is device:
            each.is_pinned = True  # Or a store might move it to other memory.
    files = {each.__file__ or "" for each in target.modules}
    rewriter, markers = Rewriter(files, substitute), Markers()
    with gust.use(device), rewriter, reading_symbols(rewriter), redirect_stdout(StringIO()) as printed:
        recorders = [_Recorder(*pair, target, device, rewriter, markers) for pair in pipelines.items()]
        recordings = [each.record() for each in recorders]
        # One pipeline may have changed what another sees.
        for recorder in recorders:
            recorder.check_again()
    if printed.getvalue():
        click.echo(
            "note: what a pipeline prints on the host is left out\n  = help: return it instead", err=True
        )
    return recordings


class _Recorder:
    def __init__(
        self,
        name: str,
        pipeline: Pipeline,
        target: Target,
        device: gust.Device,
        rewriter: Rewriter,
        markers: Markers,
    ) -> None:
        self._name, self._function, self._target = name, pipeline.function, target
        self._device, self._rewriter, self._markers = device, rewriter, markers
        assert isinstance(device._backend, Notebook)
        self._notebook = device._backend
        self._formulas = Formulas()
        self._sampler = Sampler(self._formulas)
        # How messages speak of each variable.
        self._names: dict[int, str] = {}
        with self._explained():
            self._parameters = parameters_of(pipeline)
        self._shapes = self._declare_lengths()
        self._usual: tuple[Path, Trace] | None = None

    def _declare_lengths(self) -> dict[str, tuple[tuple[bool, int], ...]]:
        """For each axis, whether it is open, and then its variable or else its length."""
        shapes, named = {}, dict[object, int]()
        for number, each in enumerate(self._parameters):
            if each.shape is None:
                continue
            fixed = math.prod(length for length in each.shape if isinstance(length, int))
            most = _MOST_BYTES // (max(4, format_of(each.type).stride) * max(1, fixed))
            axes = []
            for axis, length in enumerate(each.shape):
                key = (number, axis) if length is None else length
                if not isinstance(length, int) and key not in named:
                    bounds = int(bool(each.format)), most
                    named[key] = self._formulas.node(
                        "input", ("length", number, axis), integer=True, bounds=bounds
                    )
                    self._names[named[key]] = f"the length of `{each.name}`"
                axes.append((False, length) if isinstance(length, int) else (True, named[key]))
            shapes[each.name] = tuple(axes)
            if lengths := [length for is_open, length in axes if is_open]:
                self._sampler.shapes.append((lengths, most))
        return shapes

    def record(self) -> Recording:
        lengths = list(self._names)
        waiting, traces, errors = [Path.first(self._sampler, lengths)], list[Trace](), []
        with self._explained():
            while waiting:
                if len(traces) + len(waiting) > MOST_PATHS:
                    raise Uncarried(
                        f"its lengths and conditions lead along more than {MOST_PATHS:,} paths",
                        'tie or fix some lengths, as in `shapes={"x": "n", "y": "n", "t": 256}`, or split it',
                    )
                path = waiting.pop()
                trace, error = self._run(path)
                waiting += path.others
                traces += [trace] if trace else []
                if error:
                    errors.append(error)
                elif (
                    trace
                    and not self._usual
                    and np.all([path.values(each) > 1 for each in lengths], axis=0).any()
                ):
                    self._usual = path, trace
            if not self._usual:
                raise errors[0]
        return Recording(self._name, self._function.__doc__ or "", self._parameters, self._formulas, traces)

    def check_again(self) -> None:
        assert self._usual
        path, trace = self._usual
        with self._explained():
            again, _ = self._run(path.again())
            if not again or _work_of(again) != _work_of(trace):
                raise Uncarried(
                    "two calls with the same arguments do different work, as with random numbers or a "
                    "count that Python keeps",
                    "pass what changes as an argument, such as a time or a seed",
                )

    def _run(self, path: Path) -> tuple[Trace | None, BaseException | None]:
        run = self._notebook.run = Run(self._sampler, path, self._markers, self._names)
        snapshot, error = Snapshot(self._function, self._target.modules), None
        try:
            result = self._call(run)
        except NoSuchCall:
            return None, None
        except _OF_ARGUMENTS as raised:
            if isinstance(raised, gust.ArgumentError) and "different devices" in str(raised):
                raise on_another_device().with_traceback(raised.__traceback__) from None
            error, result = raised, ("error", str(raised) or type(raised).__name__)
            run.commands = []
        finally:
            self._drop_expressions()
            run.is_open, self._notebook.run = False, None
        snapshot.require_unchanged()
        run.end_stage()
        return Trace(run.stages, result), error

    def _drop_expressions(self) -> None:
        """Those that an error left behind must not run in the next path."""
        self._device._detours.intersection_update(["recording"])

    def _call(self, run: Run) -> tuple[Any, ...]:
        values = [self._argument(run, number, each) for number, each in enumerate(self._parameters)]
        pairs = list(zip(self._parameters, values, strict=True))
        launches = _launches_elsewhere(self._device)
        result = self._rewriter.callee(self._function, is_users=True)(
            *(value for each, value in pairs if each.is_positional),
            **{each.name: value for each, value in pairs if not each.is_positional},
        )
        if _launches_elsewhere(self._device) != launches:
            raise on_another_device()
        return self._result(run, result, [])

    def _argument(self, run: Run, number: int, parameter: Parameter) -> Any:
        if parameter.shape is None:
            leaves = []
            for at, of in enumerate(types.leaves(parameter.type)):
                leaves.append(leaf := variable(run, "input", ("value", number, at), of))
                self._names[leaf.formula] = f"the value of `{parameter.name}`"
            return value_of(parameter.type, iter(leaves))
        shape = tuple(
            Symbol(run, each, int) if is_open else each for is_open, each in self._shapes[parameter.name]
        )
        form = host_format(parameter.format) if parameter.format else format_of(parameter.type)
        vec = followed(allocate)(self._device, form, shape)
        vec._allocation.is_pinned, vec._allocation.origin = True, MADE
        vec._allocation.storage.name = "argument", number
        run.commands.pop()
        return GpuTexture._over(vec, parameter.format) if parameter.format else vec

    def _result(self, run: Run, value: Any, returned: list[object]) -> tuple[Any, ...]:
        if isinstance(value, np.ndarray):
            value = GpuVec(value) if value.ndim else value[()]
        if isinstance(value, GpuVec) and not value.shape:
            value = value.to_numpy()[()] if value._format.base.kind in "iuf" else value.item()
        if (
            value is None
            or isinstance(value, bool | np.bool_)
            or (isinstance(value, str) and not MENTION.search(value))
        ):
            return "constant", bool(value) if isinstance(value, np.bool_) else value
        if isinstance(value, int | float | np.integer | np.floating):
            is_long = isinstance(value, np.int64 | np.uint64)
            return "bigint" if is_long else "number", formula_of(run, value)
        if isinstance(value, GpuVec | GpuTexture):
            return self._array(run, value, returned)
        if dataclasses.is_dataclass(value) or hasattr(value, "_fields"):
            names = getattr(value, "_fields", None) or [field.name for field in dataclasses.fields(value)]
            value = {name: getattr(value, name) for name in names}
        if isinstance(value, dict) and all(isinstance(key, str) for key in value):
            return "object", tuple((key, self._result(run, item, returned)) for key, item in value.items())
        if isinstance(value, tuple | list | SmallArray):
            return "tuple", tuple(self._result(run, item, returned) for item in value)  # type: ignore[union-attr]
        raise Uncarried(
            f"it returns a {type(value).__name__}, which a page has no form for",
            "return arrays, textures and numbers, alone or in a tuple or a dict",
        )

    def _array(self, run: Run, value: Any, returned: list[object]) -> tuple[Any, ...]:
        vec, of = (value._vec, value._format.name) if isinstance(value, GpuTexture) else (value, None)
        vec._require_readable()
        if vec.device is not self._device:
            raise on_another_device()
        name, _ = self._notebook.place(vec._allocation.storage)
        # The page's caller owns what it gets, unless that is the module's own.
        if not vec._is_whole or name in returned or name[0] == "argument":
            vec = vec.copy()
            name, _ = self._notebook.place(vec._allocation.storage)
        returned.append(name)
        return "array", name, vec._format.element, of, tuple(formula_of(run, each) for each in vec.shape)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", r"warning\[GUST-W0\d+\]: NumPy runs this")
                yield
        except gust.CompileError:
            raise
        except Uncarried as refusal:
            raise self._error(refusal, refusal.cause, refusal.remedy) from None
        except gust.MissingCapabilityError as error:
            wide = "f64" in str(error)
            cause = (
                "this works in float64, which WebGPU does not have" if wide else str(error).partition(";")[0]
            )
            remedy = (
                "give `dtype=np.float32` to what makes the array, or convert with `.astype(np.float32)` first"
                if wide
                else "give the kernel a body that does not"
            )
            raise self._error(error, cause, remedy) from None
        except Exception as error:
            text = "".join(traceback.format_exception_only(error)).strip()
            remedy = "if it runs in Python with these types, fix its `shapes`, or leave this line to a kernel"
            raise self._error(error, f"it raised {text}", remedy) from None

    def _error(self, error: BaseException, cause: str, remedy: str) -> GustError:
        files = {each.__file__ for each in self._target.modules}
        frames = [each for each in traceback.extract_tb(error.__traceback__) if each.filename in files]
        if frames:
            where = f"\n --> {frames[-1].filename}:{frames[-1].lineno}\n  | {frames[-1].line}"
        else:
            code = getattr(getattr(self._function, "__wrapped__", None), "__code__", None)
            where = f"\n --> {code.co_filename}:{code.co_firstlineno}" if code else ""
        cause = MENTION.sub("?", cause)
        return GustError(f"the pipeline `{self._name}` cannot be recorded: {cause}{where}\n  = help: {remedy}")


def _work_of(trace: Trace) -> object:
    """Caches make later runs ask fewer questions, so those do not count."""
    return [commands for _, commands in trace.stages], trace.result


def _launches_elsewhere(own: gust.Device) -> int:
    return sum(each.stats().get("launches", 0) for each in open_devices() if each is not own)
