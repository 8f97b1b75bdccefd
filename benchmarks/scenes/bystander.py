"""A served session that takes small steps while something else is measured."""

from __future__ import annotations

import itertools
import multiprocessing
import os
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from multiprocessing.connection import Connection
from multiprocessing.sharedctypes import Synchronized

from rig import Model, Product, Reply, Request, bash, message, say

PAUSE_SECONDS = 0.01


def take_steps(pipe: Connection) -> None:
    """The model's side. It replies when told to, and then tells how long the next request took to come."""
    numbers = itertools.count()

    def script(request: Request) -> Reply:
        if not request.tools:
            return say("")
        earlier, model.requests = model.requests[0], [request]
        pipe.send((request.received - earlier.answered) * 1e3)
        pipe.recv()
        return bash(f"echo {next(numbers)} > number")

    model = Model(script, keep_bodies=False)
    pipe.send(model.url)
    threading.Event().wait()


def watch_disk(worst_ms: Synchronized[float]) -> None:
    """Times a bare fsync again and again, to tell what the disk holds up from what the runtime does."""
    with tempfile.TemporaryFile() as file:
        while True:
            time.sleep(2 * PAUSE_SECONDS)
            start = time.perf_counter()
            os.pwrite(file.fileno(), bytes(4096), 0)
            os.fsync(file.fileno())
            worst_ms.value = max(worst_ms.value, (time.perf_counter() - start) * 1e3)


class Bystander:
    """Its model has a process of its own, so that the benchmark's work does not count as a slow step."""

    def __init__(self) -> None:
        # Importing the rig anew would take seconds.
        context = multiprocessing.get_context("fork")
        self.pipe, theirs = context.Pipe()
        self.process = context.Process(target=take_steps, args=[theirs], daemon=True)
        self.process.start()
        self.worst_fsync_ms = context.Value("d")
        self.disk = context.Process(target=watch_disk, args=[self.worst_fsync_ms], daemon=True)
        self.disk.start()
        self.env = {"LITELLM_PROXY_API_BASE": f"{self.pipe.recv()}/v1"}

    def start(self, product: Product) -> None:
        harness = {"context": {"strategy": "recent", "window_tokens": 8_000}, "retry": {"initial_ms": 10}}
        session = product.session(product.agent(harness, model="litellm/bystander"))
        product.http.post(f"/v1/sessions/{session.id}/events", json={"events": [message()]}).raise_for_status()
        self.pipe.recv()

    def step_ms(self) -> float:
        self.pipe.send(None)
        assert self.pipe.poll(120), "the other session took no step"
        return float(self.pipe.recv())

    @contextmanager
    def stepping(self) -> Iterator[list[float]]:
        times: list[float] = []
        stop = threading.Event()
        self.worst_fsync_ms.value = 0

        def go_on() -> None:
            times.append(self.step_ms())
            while not stop.wait(PAUSE_SECONDS):
                times.append(self.step_ms())

        (thread := threading.Thread(target=go_on)).start()
        try:
            yield times
        finally:
            stop.set()
            thread.join()

    def close(self) -> None:
        for process in (self.process, self.disk):
            process.kill()
            process.join()
