"""Many sessions: stored, waiting on a model, followed, and announced to webhooks."""

from __future__ import annotations

import sqlite3
import time
from contextlib import ExitStack, closing

from rig import bash, message, say, wait_for
from rig.services import Host
from sessions import copies

from .bench import PATIENCE, Bench, Scene


def stored(bench: Bench, count: int) -> None:
    bench.run(bash("echo made > f"))
    run, session = bench.last_run(), bench.session()
    bench.turn(session)
    with bench.stopped(), closing(sqlite3.connect(bench.product.data / "reinsman.db")) as database:
        (key,) = database.execute("SELECT max(key) FROM sessions").fetchone()
        database.executescript(copies("randomblob(16)", key, count) + "PRAGMA user_version = 1")
    bench.reads(
        {
            "the first page": "sessions?limit=50",
            "a search that finds none": "sessions?search=quince",
            "those that run": "sessions?statuses[]=running",
            "the history of results": "history",
        }
    )
    with bench.case("a new one's first turn"):
        bench.turn(bench.session(), bash("echo new > f"))
    with bench.case("deleting one"):
        bench.delete(session)
    with bench.case("run"):
        bench.run(bash("echo again > f"))
    with bench.case("run --continue"):
        bench.run(flags=["--continue"])
    lines = ["sessions list", "sessions show START", "undo", "sessions tidy", "doctor", "workspaces list"]
    bench.commands(*lines, "backup DIR", START=run[:-2], DIR=bench.root / "backup")
    bench.command("workspaces", "set", "default", "--disk", "100000", "--running-sessions", "100")
    # A server reads the limits again after a second.
    time.sleep(1.1)
    with bench.case("the first turn under a workspace's limits"):
        bench.turn(bench.session())


def waiting(bench: Bench, count: int) -> None:
    agent = bench.agent()
    sessions = bench.together(lambda _: bench.session(agent), count)
    bench.model.script = lambda _: say("done", delay=PATIENCE)
    with bench.case("starting their turns"):
        bench.together(lambda n: bench.post(f"{sessions[n]}/events", {"events": [message()]}), count)
        wait_for(lambda: len(bench.model.requests) >= count, "their requests", PATIENCE)
    with bench.case("/metrics"):
        bench.product.http.get("/metrics").raise_for_status()
    with bench.case("run, beside them"):
        bench.run(*(bash(f"echo {n}") for n in range(20)))
    with bench.case("interrupting them"):
        bench.together(lambda n: bench.post(f"{sessions[n]}/events", {"events": [{"type": "user.interrupt"}]}), count)
        bench.wait_until_idle(sessions[-1])


def streams(bench: Bench, count: int) -> None:
    session = bench.session()
    with ExitStack() as stack:
        http = bench.product.http
        clients = [stack.enter_context(bench.product.client(headers=http.headers)) for _ in range(0, count, 50)]
        with bench.case("opening them"):
            for n in range(count):
                stack.enter_context(clients[n // 50].stream("GET", f"{bench.product.url}/v1/{session}/stream"))
        with bench.case("a turn of 20 steps"):
            bench.turn(session, *(bash(f"echo {n}") for n in range(20)))


def messages(bench: Bench, count: int) -> None:
    session = bench.session()
    bench.script()
    with bench.case("in one request"):
        bench.post(f"{session}/events", {"events": [message(f"note {n}") for n in range(count)]})
        bench.wait_until_idle(session)
    session = bench.session()
    bench.model.script = lambda _: say("done", delay=PATIENCE)
    with bench.case("one at a time, in mid-turn"):
        for n in range(count):
            bench.post(f"{session}/events", {"events": [message(f"note {n}")]})


def webhooks(bench: Bench, count: int) -> None:
    with Host() as host:
        for _ in range(10):
            endpoint = {"url": host.url, "enabled_events": ["session.created"], "allow_private_address": True}
            bench.post("webhooks", endpoint)
        agent = bench.agent()
        with bench.case("to ten endpoints"):
            bench.together(lambda _: bench.session(agent), count // 10)
            wait_for(lambda: len(host.hits) >= count * 0.9, "the deliveries", PATIENCE)


SCENES = [
    Scene(stored, 100_000, "sessions"),
    Scene(waiting, 1_000, "sessions that wait on a model"),
    Scene(streams, 500, "streams of one session"),
    Scene(messages, 1_000, "messages"),
    Scene(webhooks, 1_000, "deliveries"),
]
