"""A fresh process that runs `tasks`, and is replaced whenever it dies."""

import os
import pickle
import queue
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import IO, Any, TypeVar

from hwabs._plugins.snapshot import Snapshot
from hwabs.conformance._reports.results import Fault

T = TypeVar("T")

# Neither fork, which is unsafe after JAX or CUDA, nor multiprocessing, which runs __main__ again.
_START = (
    "import sys; sys.path[:] = sys.argv[1:]; "
    "from hwabs.conformance._running.tasks import serve; serve()"
)
# A worker times each kernel call itself. This allows for a task's several calls and the rest.
_CALLS, _SLACK_SECONDS = 10, 180
_DEAD = object()


class Closed(Exception):
    """The worker was closed, from another thread."""


class Worker:
    def __init__(self, snapshot: Snapshot, timeout: float) -> None:
        self._snapshot, self._timeout = snapshot, timeout
        self._process: _Process | None = None
        self._lock = threading.Lock()
        self._is_closed = False

    def call(self, function: Callable[..., T], *arguments: Any) -> T | Fault:
        if self._process is None:
            with self._lock:
                if self._is_closed:
                    raise Closed
                self._process = _Process()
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
            if reply is not _DEAD:
                return reply
            fault = process.post_mortem(self._timeout)
        except queue.Empty:
            fault = Fault("hang", "the worker stopped answering", detail=process.last_words())
        except BaseException:
            self.stop()
            raise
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


class _Process:
    def __init__(self) -> None:
        self._log = tempfile.TemporaryFile("a+b")  # noqa: SIM115
        self._popen = subprocess.Popen(
            [sys.executable, "-c", _START, *map(str, sys.path)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            start_new_session=True,  # so that whatever a kernel starts can be ended with it
        )
        self._replies: queue.SimpleQueue[Any] = queue.SimpleQueue()
        threading.Thread(target=self._read, args=(self._popen.stdout,), daemon=True).start()
        threading.Thread(target=self._await_exit, daemon=True).start()

    def _read(self, replies: IO[bytes]) -> None:
        with replies, suppress(EOFError, pickle.UnpicklingError):
            while True:
                self._replies.put(pickle.load(replies))

    def _await_exit(self) -> None:
        """The pipe's end is no sign of death: a kernel's own child may be holding it open."""
        self._popen.wait()
        self._replies.put(_DEAD)

    def ask(self, request: Any, seconds: float) -> Any:
        assert self._popen.stdin is not None
        self._log.truncate(0)
        with suppress(OSError):  # it has died, which the queue will say
            self._popen.stdin.write(pickle.dumps(request, pickle.HIGHEST_PROTOCOL))
            self._popen.stdin.flush()
        return self._replies.get(timeout=min(seconds, threading.TIMEOUT_MAX))

    def post_mortem(self, timeout: float) -> Fault:
        status, words = self._popen.returncode, self.last_words()
        if status == 1 and "Timeout (" in words:  # faulthandler's
            return Fault(
                "hang", f"the kernel did not return within the timeout, {timeout:g} s", detail=words
            )
        if status < 0:
            cause = f"was killed by signal {-status} ({signal.strsignal(-status)})"
        else:
            cause = f"exited with status {status}"
        return Fault("crash", f"the worker process {cause}", detail=words)

    def last_words(self) -> str:
        """The end of what it printed during this task, without the frames of hwabs itself."""
        self._log.seek(max(0, os.fstat(self._log.fileno()).st_size - 20_000))
        lines = self._log.read().decode(errors="replace").splitlines()
        package = f"{Path(__file__).parents[2]}{os.sep}"
        noise = (package, "Extension modules:", '"<string>"', "threading.py", "hread 0x")
        return "\n".join(
            [line for line in lines if line and not any(n in line for n in noise)][-40:]
        )

    def kill(self) -> None:
        with suppress(ProcessLookupError, PermissionError):
            if sys.platform == "win32":
                self._popen.kill()
            else:
                os.killpg(self._popen.pid, signal.SIGKILL)
        self._popen.wait()

    def release(self) -> None:
        assert self._popen.stdin is not None
        self.kill()
        with suppress(OSError):
            self._popen.stdin.close()
        self._log.close()
