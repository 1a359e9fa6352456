"""Room for compilers that recurse deeply. On Windows a thread's stack has 2 MB, where Linux gives 8."""

import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

T = TypeVar("T")
IS_SHALLOW = sys.platform == "win32"
_BYTES = 64 << 20


def on_a_deep_stack(work: Callable[[], T]) -> T:
    """An interrupt waits for the work, which may hold what the caller would then release."""
    if not IS_SHALLOW:
        return work()
    from concurrent.futures import Future

    outcome: Future[T] = Future()

    def run() -> None:
        try:
            outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error)

    before = threading.stack_size(_BYTES)
    try:
        threading.Thread(target=run, name="gust compiler", daemon=True).start()
    except RuntimeError:  # No thread can start once the main one has ended.
        run()
    finally:
        threading.stack_size(before)
    try:
        return outcome.result()
    finally:
        while not outcome.done():
            with suppress(KeyboardInterrupt):
                outcome.exception()
