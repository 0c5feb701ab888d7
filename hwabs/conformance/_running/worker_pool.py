"""Sharing work among workers, each of which a thread of this process attends to."""

import queue
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Self, TypeVar

from hwabs._plugins.snapshot import snapshot
from hwabs.conformance._running.worker import AnyWorker, InProcess, Worker

Item = TypeVar("Item")
Done = TypeVar("Done")


class WorkerPool:
    """With a count of 0 the work is done in this process and this thread."""

    def __init__(self, count: int, timeout: float) -> None:
        plugins = snapshot() if count else None
        self._workers: list[AnyWorker] = [Worker(plugins, timeout) for _ in range(count) if plugins]
        self._threads = ThreadPoolExecutor(count) if count else None
        self._workers = self._workers or [InProcess()]
        self._idle: queue.LifoQueue[AnyWorker] = queue.LifoQueue()
        for worker in self._workers:
            self._idle.put(worker)

    def map(self, work: Callable[[AnyWorker, Item], Done], items: Sequence[Item]) -> list[Done]:
        run = self._threads.map if self._threads else map
        return list(run(partial(self._with_worker, work), items))

    def _with_worker(self, work: Callable[[AnyWorker, Item], Done], item: Item) -> Done:
        worker = self._idle.get()
        try:
            return work(worker, item)
        finally:
            self._idle.put(worker)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        """After Ctrl-C too: killing the workers is what frees the threads."""
        for worker in self._workers:
            worker.close()
        if self._threads:
            self._threads.shutdown(cancel_futures=True)
        for worker in self._workers:
            worker.stop()
