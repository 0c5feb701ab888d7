"""A worker's process as its parent sees it: its pipes, its log and its end."""

import os
import pickle
import queue
import re
import select
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from itertools import groupby
from typing import IO, Any, NamedTuple

from hwabs.conformance._judging.guards import PACKAGE
from hwabs.conformance._reports.results import Fault

# Neither fork, which is unsafe after JAX or CUDA, nor multiprocessing, which runs __main__ again.
_START = (
    "import sys; sys.path[:] = sys.argv[1:]; "
    "from hwabs.conformance._running.worker_main import serve; serve()"
)
# Its input ends when the parent does, however that dies. It then ends the worker's whole group.
_GUARDIAN = 'read line; kill -s KILL -- "-$0"'
_LOG_BYTES, _MOST_LINES, _LONGEST_LINE = 1 << 16, 12, 400
_DUMP = re.compile(r"Fatal Python error: |Timeout \(\d")  # how faulthandler's reports begin
DEAD = object()


class Output(NamedTuple):
    printed: str
    stack: str  # where a dying worker was, without the frames of hwabs itself


class WorkerProcess:
    def __init__(self) -> None:
        pipe = subprocess.PIPE
        self._popen = subprocess.Popen(
            [sys.executable, "-u", "-c", _START, *map(str, sys.path)],
            stdin=pipe,
            stdout=pipe,
            stderr=pipe,
            start_new_session=True,  # so that whatever a kernel starts can be ended with it
        )
        self._guardian = subprocess.Popen(
            ["/bin/sh", "-c", _GUARDIAN, str(self._popen.pid)],
            stdin=pipe,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        assert self._popen.stderr is not None
        self._log = _Tail(self._popen.stderr)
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
        self._replies.put(DEAD)

    def ask(self, request: Any, seconds: float) -> Any:
        assert self._popen.stdin is not None
        self._log.clear()
        with suppress(OSError):  # it has died, which the queue will say
            self._popen.stdin.write(pickle.dumps(request, pickle.HIGHEST_PROTOCOL))
            self._popen.stdin.flush()
        return self._replies.get(timeout=min(seconds, threading.TIMEOUT_MAX))

    def post_mortem(self, timeout: float) -> Fault:
        status, stack = self._popen.returncode, self.output().stack
        if status == 1 and stack.startswith("Timeout"):
            message = f"the kernel did not return within the timeout, {timeout:g} s"
            return Fault("hang", message, detail=stack)
        if status < 0:
            cause = f"was killed by signal {-status} ({signal.strsignal(-status)})"
        else:
            cause = f"exited with status {status}"
        return Fault("crash", f"the worker process {cause}", detail=stack)

    def output(self) -> Output:
        """The end of what it wrote during this task."""
        text = self._log.text()
        dumps = [] if self._popen.returncode is None else list(_DUMP.finditer(text))
        start = dumps[-1].start() if dumps else len(text)
        noise = (
            f"{PACKAGE}{os.sep}",
            "Extension modules:",
            '"<string>"',
            "threading.py",
            "hread 0x",
        )
        stack = [line for line in text[start:].splitlines() if not any(n in line for n in noise)]
        # A case makes several calls, which mostly print the same.
        lines = [line[:_LONGEST_LINE] for line, _ in groupby(text[:start].splitlines()) if line]
        return Output("\n".join(lines[-_MOST_LINES:]), "\n".join([*filter(None, stack)][:40]))

    def kill(self) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._popen.pid, signal.SIGKILL)
        self._popen.wait()

    def release(self) -> None:
        self._guardian.kill()
        self.kill()
        self._guardian.wait()
        for pipe in (self._popen.stdin, self._guardian.stdin):
            with suppress(OSError):
                assert pipe is not None
                pipe.close()


class _Tail:
    """The last bytes that came down a pipe, so that a kernel may print without end."""

    def __init__(self, pipe: IO[bytes]) -> None:
        os.set_blocking(pipe.fileno(), False)
        self._pipe, self._bytes, self._lock = pipe, bytearray(), threading.Lock()
        threading.Thread(target=self._follow, daemon=True).start()

    def _follow(self) -> None:
        waiting = select.poll()
        waiting.register(self._pipe, select.POLLIN)
        while not self._pipe.closed:
            waiting.poll()
            self._take()

    def _take(self) -> None:
        with self._lock, suppress(BlockingIOError, ValueError):  # nothing yet, or closed
            if not (more := os.read(self._pipe.fileno(), 1 << 20)):
                self._pipe.close()
            self._bytes += more
            del self._bytes[:-_LOG_BYTES]

    def clear(self) -> None:
        with self._lock:
            self._bytes.clear()

    def text(self) -> str:
        self._take()  # what was written before the reply is in the pipe by now
        return self._bytes.decode(errors="replace")
