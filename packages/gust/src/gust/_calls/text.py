"""`gust.from_source`."""

import linecache
import sys
import textwrap
from types import ModuleType

from gust._errors import ArgumentError


def from_source(text: str) -> ModuleType:
    """Runs Python text as a new module, and keeps the text so that its kernels can be translated.

    The text is executed as `exec` would, so it must be trusted. It needs its own imports.
    """
    import hashlib  # It loads OpenSSL, which `import gust` need not wait for.

    import cloudpickle

    if not isinstance(text, str):
        raise ArgumentError(f"from_source takes the text of a module, not {type(text).__name__}")
    text = textwrap.dedent(text.replace("\r\n", "\n").replace("\r", "\n"))
    digest = hashlib.sha256(text.encode(errors="replace")).hexdigest()[:12]
    module = ModuleType(f"gust_source_{digest}")
    module.__file__ = filename = f"<gust source {digest}>"
    # With no time stamp, linecache never drops the entry as out of date.
    linecache.cache[filename] = (len(text), None, [line + "\n" for line in text.split("\n")], filename)
    code = compile(text, filename, "exec", dont_inherit=True)
    # Dataclasses and string annotations look a class's module up by name.
    sys.modules[module.__name__] = module
    try:
        exec(code, vars(module))
    except BaseException:
        sys.modules.pop(module.__name__, None)
        raise
    cloudpickle.register_pickle_by_value(module)  # No other process can import it.
    return module
