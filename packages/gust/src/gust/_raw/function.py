"""`@gust.slang_function`."""

import functools
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, TypeVar, cast

from gust._derivatives.rules import give_rule
from gust._errors import ArgumentError, MissingCapabilityError
from gust_macros.declarations import Foreign
from gust_macros.source import capture

if TYPE_CHECKING:
    from gust._raw.paths import StrPath

F = TypeVar("F", bound=Callable[..., Any])


def slang_function(
    file: "StrPath", /, *, name: str | None = None, search_paths: Iterable["StrPath"] = ()
) -> Callable[[F], F]:
    """Declares a function of a Slang file, for kernels to call. `name` is its name there, if that differs.

    A GPU runs the Slang. The other devices and the host run the Python body, and refuse if that is `...`.
    Relative paths start at the folder of the Python function's file.
    """
    # Imported here, to keep `import gust` quick.
    from pathlib import Path

    from gust._raw.paths import checked_name, watch

    if callable(file):
        raise ArgumentError('slang_function needs a file, as in @gust.slang_function("noise.slang")')

    def declare(function: F) -> F:
        source = capture(function)
        sources = watch(file, search_paths, Path(function.__code__.co_filename).parent)
        checked_name(f"the name of the module {sources.path}", Path(sources.path).stem)
        own_name = checked_name("the function's name", function.__name__ if name is None else name)

        @functools.wraps(function)
        def on_host(*args: Any, **keywords: Any) -> Any:
            # Every such function has a result, so None means that it has no body.
            if (result := function(*args, **keywords)) is None:
                raise MissingCapabilityError(
                    f"{function.__name__} has no Python body, so only a kernel on a gpu device can call it"
                )
            return result

        vars(on_host)["__gust__"] = Foreign(source, lambda: sources().file, own_name)
        vars(on_host)["derivative"] = functools.partial(give_rule, function)
        return cast(F, on_host)

    return declare
