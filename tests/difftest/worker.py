"""A process that runs programs, so that a compiler which crashes or hangs costs one seed and not the run."""

import multiprocessing
import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from queue import SimpleQueue

from gust_macros import passes

COMPILING_PYTHON = "GUST_DIFFTEST_COMPILING_PYTHON"


class Died(Exception):
    pass


def _serve(connection):
    passes.verifying = True
    if python := os.environ.get(COMPILING_PYTHON):
        from .cross import compile_with

        compile_with(python)
    while True:
        function, arguments = connection.recv()
        connection.send(function(*arguments))


class Worker:
    """Starts at its first call, and again after it has died."""

    def __init__(self, patience=120):
        self._patience, self._process = patience, None

    def call(self, function, *arguments):
        if self._process is None:
            context = multiprocessing.get_context("spawn")
            self._connection, theirs = context.Pipe()
            self._process = context.Process(target=_serve, args=(theirs,), daemon=True)
            self._process.start()
            theirs.close()
        self._connection.send((function, arguments))
        if not self._connection.poll(self._patience):
            self.close()
            raise Died(f"no answer in {self._patience} s")
        try:
            return self._connection.recv()
        except (EOFError, ConnectionError):
            self._process.join()
            status = self._process.exitcode
            self.close()
            raise Died(f"the process ended with status {status}") from None

    def close(self):
        if self._process is not None:
            self._process.kill()
            self._process.join()
            self._connection.close()
            self._process = None


@contextmanager
def workers(count, patience=120):
    """Gives a `map` whose function takes an idle worker before each item."""
    idle, threads = SimpleQueue(), ThreadPoolExecutor(count)
    for _ in range(count):
        idle.put(Worker(patience))

    def lend(function, item):
        worker = idle.get()
        try:
            return function(worker, item)
        finally:
            idle.put(worker)

    try:
        yield lambda function, items: threads.map(lambda item: lend(function, item), items)
    finally:
        threads.shutdown(cancel_futures=True)
        for _ in range(count):
            idle.get().close()
