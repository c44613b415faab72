"""Sampling: a server's monitor and its queue. They need an extra, so each is made at first use."""

import threading
from contextlib import ExitStack, closing

from judgegraph.production.monitor import Monitor
from judgegraph.production.queue import Queue
from judgegraph.runs.store import Store
from judgegraph.runs.suite import Suite
from judgegraph.schema.errors import ConfigError
from judgegraph.server.refusal import Refusal


class Sampling:
    def __init__(self, suite: Suite, store: Store) -> None:
        self.started: Monitor | None = None
        self._suite = suite
        self._store = store
        self._queue: Queue | None = None
        self._lock = threading.Lock()
        self._resources = ExitStack()

    def close(self) -> None:
        self._resources.close()

    def monitor(self) -> Monitor:
        if not self._suite.name:
            raise Refusal(503, "Recording needs the workers' suite: judgegraph serve SUITE.")
        with self._lock:
            if self.started is None:
                try:
                    monitor = Monitor(self._suite, store=self._store.location)
                except ConfigError as error:
                    raise Refusal(503, str(error)) from None
                self.started = self._resources.enter_context(monitor)
            return self.started

    def queue(self) -> Queue:
        with self._lock:
            if self._queue is None:
                self._queue = self._resources.enter_context(closing(Queue(self._store)))
            return self._queue
