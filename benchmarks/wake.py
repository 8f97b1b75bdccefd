"""How long a server that has just started takes from a message to a model request, when the log has 100,000 events.

scripts/bench wake
"""

from __future__ import annotations

import itertools
import sqlite3
import tempfile
import time
from contextlib import closing
from pathlib import Path
from statistics import median

from rig import Model, Product, Reply, Request, bash, message, say, wait_for

EVENTS, WINDOW, ROUNDS = 100_000, 20_000, 7


def main() -> None:
    numbers = itertools.count(10**4)

    def work(request: Request) -> Reply:
        if not request.tools:
            return say("The task is to run one numbered command after another. Each so far printed its numbers. " * 3)
        return bash(f"seq {(first := next(numbers))} {first + 160}")

    with (
        tempfile.TemporaryDirectory() as root,
        closing(Model(work, keep_bodies=False)) as model,
        closing(Product(model, Path(root))) as product,
    ):
        session = product.session(product.agent({"context": {"window_tokens": WINDOW}}))
        route = f"/v1/sessions/{session.id}"

        def wait_until_idle() -> None:
            wait_for(lambda: session.retrieve().status == "idle", "the turn to end")

        def wake_ms(*, checkpoint: bool) -> float:
            product.kill()
            if not checkpoint:
                with closing(sqlite3.connect(product.data / "reinsman.db")) as database, database:
                    database.execute("DELETE FROM records WHERE kind = 'checkpoint'")
            product.start()
            model.requests, sent = [], time.perf_counter()
            product.http.post(f"{route}/events", json={"events": [message()]}).raise_for_status()
            wait_until_idle()
            return (model.requests[0].received - sent) * 1e3

        session.tell()
        wait_for(lambda: product.http.get(f"{route}/log?from={EVENTS}").json()["data"], "a long log", 900, every=0.5)
        model.script = lambda _: say("done")
        wait_until_idle()
        usual, whole = (median(wake_ms(checkpoint=kept) for _ in range(ROUNDS)) for kept in (True, False))
        print(f"{EVENTS} events: {usual:.0f} ms from a checkpoint, {whole:.0f} ms from the log alone")


if __name__ == "__main__":
    main()
