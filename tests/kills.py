"""Kills a busy server with SIGKILL a thousand times, and fails if any promise was broken."""

from __future__ import annotations

import json
import os
import random
import re
import sqlite3
import threading
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, field
from http.client import HTTPConnection, HTTPException, HTTPResponse
from pathlib import Path
from typing import Any

from rig import INTERRUPT, Model, Product, Reply, Request, bash, message, say, wait_for
from rig.long_run import folder_kept_on_failure, seeded_parser
from rig.services import Host

PATIENCE_SECONDS = 300
TURNS = 4


@dataclass
class User:
    """Repeats each request until it is answered, and remembers all that the server acknowledged or streamed."""

    product: Product
    dice: random.Random
    path: str = ""
    acknowledged: list[str] = field(default_factory=list)
    streamed: list[Any] = field(default_factory=list)

    @contextmanager
    def ask(self, method: str, path: str, body: Any, headers: dict[str, str]) -> Iterator[HTTPResponse]:
        with closing(HTTPConnection("127.0.0.1", self.product.port, timeout=PATIENCE_SECONDS)) as http:
            http.request(method, path, body and json.dumps(body), {"x-api-key": self.product.key, **headers})
            yield http.getresponse()

    def request(self, method: str, path: str, body: Any = None) -> Any:
        key = {"idempotency-key": os.urandom(8).hex()}

        def attempt() -> Any:
            with suppress(ConnectionError, HTTPException), self.ask(method, path, body, key) as reply:
                assert reply.status == 200, (method, path, reply.read())
                return json.load(reply)

        return wait_for(attempt, f"an answer to {method} {path}", PATIENCE_SECONDS)

    def send(self, event: dict[str, Any]) -> None:
        self.acknowledged += [
            it["id"] for it in self.request("POST", f"{self.path}/events", {"events": [event]})["data"]
        ]

    def follow(self, *kinds: str) -> None:
        """Reads the stream from where it was left, up to an event of one of these kinds."""

        def attempt() -> bool:
            resume, path = {"last-event-id": self.streamed[-1]["id"]}, f"{self.path}/events/stream"
            with suppress(ConnectionError, HTTPException), self.ask("GET", path, None, resume) as reply:
                assert reply.status == 200, reply.read()
                for line in reply:
                    assert time.monotonic() < deadline, f"{self.path} does not go on"
                    if line.startswith(b"data:") and line.endswith(b"\n"):
                        self.streamed.append(json.loads(line[5:]))
                        if self.streamed[-1]["type"] in kinds:
                            return True
            return False

        deadline = time.monotonic() + PATIENCE_SECONDS
        wait_for(attempt, f"{kinds} in {self.path}", PATIENCE_SECONDS)

    def converse(self, definition: dict[str, str]) -> None:
        self.path = "/v1/sessions/" + self.request("POST", "/v1/sessions", definition)["id"]
        for turn in range(TURNS):
            self.send(message())
            if turn == 0:
                self.streamed = wait_for(self.first_event, "the first event", PATIENCE_SECONDS)
            if self.dice.random() < 0.15:
                self.follow("agent.tool_use")
                self.send(INTERRUPT)
                self.follow("user.interrupt")
                wait_for(lambda: self.request("GET", self.path)["status"] == "idle", self.path, PATIENCE_SECONDS)
            else:
                self.follow("agent.tool_use")
                self.follow("session.status_idle")

    def first_event(self) -> list[Any]:
        return [it for it in self.request("GET", f"{self.path}/events?limit=1")["data"] if it["processed_at"]]

    def audit(self) -> Counter[str]:
        log, events = (self.request("GET", f"{self.path}/{route}")["data"] for route in ("log", "events"))
        assert [entry["position"] for entry in log] == list(range(len(log))), self.path
        assert events[: len(self.streamed)] == self.streamed, self.path
        assert [it["id"] for it in events if it["type"].startswith("user.")] == self.acknowledged, self.path
        marks = {it["id"]: it["input"]["command"].split()[1] for it in events if it["type"] == "agent.tool_use"}
        results = [it for it in events if it["type"] == "agent.tool_result"]
        assert [it["tool_use_id"] for it in results] == list(marks), self.path
        stops = {it["stop_reason"]["type"] for it in events if it["type"] == "session.status_idle"}
        assert stops == {"end_turn"}, (self.path, stops)
        finished = set()
        for result in (it for it in results if not it.get("is_error")):
            finished.add(marks[result["tool_use_id"]])
            found = Counter(re.findall("^[0-9a-f]{16}$", result["content"][0]["text"], re.MULTILINE))
            assert finished <= set(found) <= set(marks.values()), (self.path, result)
            assert set(found.values()) == {1}, (self.path, result)
        return Counter(entry["type"] for entry in log)


def work(product: Product, definition: dict[str, str], dice: random.Random, over: threading.Event) -> list[User]:
    """Returns the users whose sessions were kept. Half are deleted, so that kills hit that too."""
    users = []
    while not over.is_set():
        users.append(user := User(product, dice))
        user.converse(definition)
        user.audit()
        if dice.random() < 0.5:
            user.request("DELETE", users.pop().path)
    return users


def script(host: Host) -> Any:
    """A turn is two commands. Each adds a mark of its own to a file, and tells the host of it."""

    def answer(request: Request) -> Reply:
        recent = request.body["messages"][-3::2]
        mark = os.urandom(8).hex()
        if len(recent) == 2 and all(it["content"][-1]["type"] == "tool_result" for it in recent):
            reply = say("done")
        else:
            reply = bash(f"echo {mark} >> marks; curl -sm 5 {host.url}/{mark} >/dev/null; cat marks")
        reply.delay = random.uniform(0, 0.05)
        return reply

    return answer


def inflict(product: Product, model: Model, kills: int, dice: random.Random, working: list[Future[Any]]) -> None:
    """A kill waits for work and not for time, so a slow machine is tested as well as a fast one."""
    for kill in range(1, kills + 1):
        wanted, deadline = len(model.requests) + dice.randrange(12), time.monotonic() + 30
        while len(model.requests) < wanted and time.monotonic() < deadline:
            time.sleep(0.002)
        time.sleep(dice.uniform(0, 0.05))
        assert product.process.poll() is None, "the server ended by itself"
        product.process.kill()
        product.process.wait()
        if kill % 20 == 0:
            product.kill_sandboxes()
        product.start()
        for failed in filter(Future.done, working):
            failed.result()
        if kill % 100 == 0:
            print(f"{kill} kills", flush=True)


def run(root: Path, kills: int, users: int, seed: int) -> str:
    with ExitStack() as stack:
        host = stack.enter_context(Host())
        model = stack.enter_context(closing(Model(script(host), keep_bodies=False)))
        product = stack.enter_context(closing(Product(model, root, "--sandbox-linger", "10")))
        definition = {"agent": product.agent().id, "environment_id": product.environment([host.address]).id}
        pool, over = stack.enter_context(ThreadPoolExecutor(users)), threading.Event()
        working = [pool.submit(work, product, definition, random.Random(seed + n), over) for n in range(users)]
        try:
            inflict(product, model, kills, random.Random(seed), working)
        finally:
            over.set()
        kept = [user for done in working for user in done.result()]

        product.restart()
        kinds = sum((user.audit() for user in kept), Counter[str]())
        ids = {user.path.rpartition("/")[2] for user in kept}
        assert {(it.id, it.status) for it in product.api.sessions.list(limit=100)} == {(id, "idle") for id in ids}
        wait_for(lambda: {it.name for it in product.data.glob("sandboxes/sesn_*")} <= ids, "deleted files to go", 90)
        effects = Counter(hit.path for hit in host.hits)
        assert set(effects.values()) == {1}, effects.most_common(3)
        assert not model.refused, model.refused
        wait_for(lambda: not product.sandboxes(), "the sandboxes to end", seconds=90, every=1)
        product.close()
        with closing(sqlite3.connect(product.data / "reinsman.db")) as database:
            assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
    return (
        f"{kills} kills, {len(model.requests)} valid prompts, {len(effects)} requests from sandboxes, none repeated\n"
        f"in the {len(kept)} sessions that were kept: {kinds['user.message']} turns, {kinds['agent.tool_use']} calls, "
        f"{kinds['harness.recovered']} recoveries, {kinds['sandbox.lost']} lost sandboxes"
    )


def main() -> None:
    parser = seeded_parser(__doc__)
    parser.add_argument("--kills", type=int, default=1000)
    parser.add_argument("--users", type=int, default=8)
    args = parser.parse_args()
    with folder_kept_on_failure("kills", args.seed) as root:
        print(run(root, args.kills, args.users, args.seed))


if __name__ == "__main__":
    main()
