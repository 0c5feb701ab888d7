"""A fresh process that runs `worker_tasks`, and is replaced whenever it dies."""

import queue
import threading
from bdb import BdbQuit
from collections.abc import Callable
from typing import Any, TypeVar

from hwabs._plugins.snapshot import Snapshot
from hwabs.conformance._judging.guards import fault_from
from hwabs.conformance._reports.results import Fault
from hwabs.conformance._running.worker_process import DEAD, WorkerProcess
from hwabs.conformance._running.worker_tasks import forget_cases

T = TypeVar("T")

# A worker times each kernel call itself. This allows for a task's several calls and the rest.
_CALLS, _SLACK_SECONDS = 10, 180


class Closed(Exception):
    """The worker was closed, from another thread."""


class Worker:
    is_isolated = True

    def __init__(self, snapshot: Snapshot, timeout: float) -> None:
        self._snapshot, self._timeout = snapshot, timeout
        self.printed = ""  # during the last call
        self._process: WorkerProcess | None = None
        self._lock = threading.Lock()
        self._is_closed = False

    def call(self, function: Callable[..., T], *arguments: Any) -> T | Fault:
        if self._process is None:
            with self._lock:
                if self._is_closed:
                    raise Closed
                self._process = WorkerProcess()
            if fault := self._exchange(self._snapshot.restore):
                self.stop()
                return Fault("error", f"loading the plugins: {fault.message}", detail=fault.detail)
        reply: T | Fault = self._exchange(function, *arguments)
        return reply

    def _exchange(self, function: Callable[..., Any], *arguments: Any) -> Any:
        process = self._process
        assert process is not None
        try:
            reply = process.ask((function, arguments), _CALLS * self._timeout + _SLACK_SECONDS)
            if reply is not DEAD:
                self.printed = process.output().printed
                return reply
            fault = process.post_mortem(self._timeout)
        except queue.Empty:
            fault = Fault("hang", "the worker stopped answering")
        except BaseException:
            self.stop()
            raise
        self.printed = process.output().printed
        self.stop()
        if self._is_closed:
            raise Closed
        return fault

    def stop(self) -> None:
        """End the process. The next call starts another."""
        with self._lock:
            process, self._process = self._process, None
        if process:
            process.release()

    def close(self) -> None:
        """End the process for good. Any thread may call this."""
        with self._lock:
            self._is_closed = True
            if self._process:
                self._process.kill()


class InProcess:
    """Stands in for a worker, so that a debugger and `print` work. Nothing is isolated."""

    is_isolated, printed = False, ""

    def call(self, function: Callable[..., T], *arguments: Any) -> T | Fault:
        try:
            return function(*arguments)
        except BdbQuit:
            raise
        except Exception as error:
            return fault_from(error, "error", "preparing or judging the case")

    def stop(self) -> None:
        forget_cases()  # they hold this run's plugins

    close = stop


AnyWorker = Worker | InProcess
