"""Keeps a raw kernel's program up with its files."""

import inspect
from collections.abc import Callable
from typing import Any

from gust._calls.program import Translations
from gust._raw.compiled import compiled
from gust._raw.interface import interface_of
from gust._raw.program import RawProgram
from gust._slang import written
from gust._slang.sources import Watch
from gust_macros.annotations import Parameter, Signature


class Loader(Translations):
    """Stands where a Python kernel has its translations, so that arguments are bound by the same rules."""

    def __init__(self, sources: Watch, entry_point: str, declared: Callable[..., Any] | None) -> None:
        self.title, self._is_kernel = entry_point, True
        self._sources, self._declared = sources, declared
        self._latest: RawProgram | None = None

    def current(self) -> RawProgram:
        if self._latest is None or not self._latest.is_current():
            sources = self._sources()
            program = RawProgram(self.title, sources, interface_of(sources, compiled(sources, self.title)))
            self._check_declared(program)
            self._latest = program
        return self._latest

    def signature(self, type_arguments: object = None) -> Signature:
        parameters = self.current().reflected.parameters
        return Signature(tuple(Parameter(p.name, p.type, inspect.Parameter.empty) for p in parameters), None)

    def _defaults(self) -> dict[str, object]:
        return dict.fromkeys((p.name for p in self.current().reflected.parameters), inspect.Parameter.empty)

    def _check_declared(self, program: RawProgram) -> None:
        """Each call checks the types, so only a change of names or of their order could go unseen."""
        if self._declared is None:
            return
        ours = list(inspect.signature(self._declared).parameters)
        if ours != (theirs := [parameter.name for parameter in program.reflected.parameters]):
            code = self._declared.__code__
            cause = (
                f"Python declares {self.title}({', '.join(ours)}), "
                f"but {self._sources.path} has {self.title}({', '.join(theirs)})"
            )
            remedy = "run `gust bindgen` again, or mend the signature"
            raise written.error(written.MISMATCH, cause, remedy, code.co_filename, code.co_firstlineno)
