"""A dispatch that is checked once and run any number of times."""

from collections.abc import Callable

from gust._calls.plan import Plan
from gust._data.vec import GpuVec
from gust._devices.device import Device
from gust._errors import USER_ERRORS, without_our_frames


class Call:
    """Made by `kernel.call`. It keeps the values that it was given, and refers to the buffers."""

    def __init__(self, check: Callable[[Device | None], Plan]) -> None:
        self._check = check
        self._adopt(check(None))

    @property
    def device(self) -> Device:
        return self._plan.device

    def dispatch(self) -> None:
        """Runs the kernel on the buffers' present contents."""
        try:
            plan = self._current_plan()
            if self._is_resident and plan.launch:
                plan.launch(plan.extent, tuple([vec._storage for vec in self._vecs]), self._sizes, plan.block)
            else:
                plan.run()
        except USER_ERRORS as error:
            raise without_our_frames(error) from None

    def __repr__(self) -> str:
        return f"<gust.Call of {self._plan.program.title} over {self._plan.extent} on {self.device.kind}>"

    def _adopt(self, plan: Plan) -> None:
        self._vecs = [operand.data for operand in plan.operands if isinstance(operand.data, GpuVec)]
        self._is_resident = len(self._vecs) == len(plan.operands)
        self._sizes = tuple(operand.nbytes for operand in plan.operands)
        self._plan = plan

    def _current_plan(self) -> Plan:
        """Checks again if anything may have changed. A host array can be reshaped or locked at any time."""
        plan = self._plan
        holds = self._is_resident and not plan.device._ended and plan.program.is_current()
        for vec in self._vecs:
            holds = holds and vec._home is not None
        if not holds:
            self._adopt(self._check(plan.device))
        return self._plan
