"""Keeps sessions busy on three nodes while nodes are killed, paused and drained and the database crashes.

Everything runs on loopback, and only processes that this program started are signalled.
"""

from __future__ import annotations

import json
import os
import random
import signal
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from typing import Any

from rig import Model, Product, Reply, Request, bash, message, say, wait_for
from rig.cluster import S3, Cluster, Postgres, sql
from rig.long_run import folder_kept_on_failure, seeded_parser
from rig.services import Host

LEASE_SECONDS = 3
LONGEST_TURN_SECONDS = 600


@dataclass
class Client:
    """One session's user. It picks a node at random for each request, and repeats a request until it is answered."""

    nodes: list[Product]
    session: str
    acknowledged: list[str] = field(default_factory=list)

    def request(self, path: str, body: Any = None) -> Any:
        headers = {"x-api-key": self.nodes[0].key, "idempotency-key": os.urandom(8).hex()}
        deadline, url = time.monotonic() + LONGEST_TURN_SECONDS, f"/v1/sessions/{self.session}{path}"
        while time.monotonic() < deadline:
            # Hundreds of clients on the SDK would take more of the machine than the nodes do.
            http = HTTPConnection("127.0.0.1", random.choice(self.nodes).port, timeout=15)
            with closing(http), suppress(OSError, HTTPException):
                http.request("POST" if body else "GET", url, body and json.dumps(body), headers)
                reply = http.getresponse()
                assert reply.status == 200 or reply.status >= 500, reply.read()
                if reply.status == 200:
                    return json.load(reply)
            time.sleep(0.5)
        raise AssertionError(f"no node answered for {self.session}")

    def work(self, until: float, pace: float) -> None:
        time.sleep(random.uniform(0, pace))
        while time.monotonic() < until:
            self.acknowledged += [event["id"] for event in self.request("/events", {"events": [message()]})["data"]]
            wait_for(lambda: self.request("")["status"] == "idle", self.session, LONGEST_TURN_SECONDS, every=pace)

    def log(self) -> list[Any]:
        entries: list[Any] = []
        start = 0
        while start is not None:
            page = self.request(f"/log?from={start}")
            entries, start = entries + page["data"], page["next_from"]
        return entries


@dataclass
class Faults:
    cluster: Cluster
    postgres: Postgres
    dice: random.Random
    done: Counter[str] = field(default_factory=Counter)
    takeovers: list[float] = field(default_factory=list)

    def inflict(self, until: float) -> None:
        faults = [self.lose_machine, self.restart, self.pause, self.drain, self.crash_database, self.crash_both]
        while True:
            for fault in self.dice.sample(faults, len(faults)):
                time.sleep(self.dice.uniform(1, 4))
                began = time.monotonic()
                fault(self.dice.choice(self.cluster.nodes))
                print(f"{fault.__name__}: {time.monotonic() - began:.1f} s", flush=True)
                self.done[fault.__name__] += 1
                if time.monotonic() > until and len(self.done) == len(faults):
                    return

    def lose_machine(self, node: Product) -> None:
        node.process.kill()
        self.time_takeover(node)
        node.close()
        node.start()

    def restart(self, node: Product) -> None:
        node.process.kill()
        node.process.wait()
        node.start()

    def pause(self, node: Product) -> None:
        node.process.send_signal(signal.SIGSTOP)
        if self.dice.random() < 0.7:
            self.time_takeover(node)
        time.sleep(self.dice.uniform(0, LEASE_SECONDS))
        node.process.send_signal(signal.SIGCONT)

    def drain(self, node: Product) -> None:
        node.process.terminate()
        assert node.process.wait(60) == 0
        node.start()

    def crash_database(self, _: Product) -> None:
        self.postgres.crash()
        time.sleep(self.dice.uniform(0, 2 * LEASE_SECONDS))
        self.postgres.start()

    def crash_both(self, node: Product) -> None:
        node.process.kill()
        self.crash_database(node)
        self.restart(node)

    def time_takeover(self, node: Product) -> None:
        """Until the database shows no unfinished session leased to the node."""
        began, name = time.monotonic(), (node.data / "node.id").read_text()
        process = f"SELECT btrim(body, '\"') FROM records WHERE kind = 'node' AND id = '{name}'"
        held = f"SELECT count(*) FROM sessions WHERE unfinished AND lease_owner = ({process})"
        if sql(self.cluster.database_url, held) != "0":
            wait_for(lambda: sql(self.cluster.database_url, held) == "0", "a takeover", seconds=60, every=0.1)
            self.takeovers.append(time.monotonic() - began)


def script(host: Host, pace: float) -> Any:
    """Each turn is one command that no other is like. It adds its mark to a file, and tells the host of it."""

    def answer(request: Request) -> Reply:
        recent = request.body["messages"][-1]["content"]
        if any(block["type"] == "tool_result" for block in recent) or not request.tools:
            reply = say("done")
        else:
            mark = os.urandom(8).hex()
            reply = bash(f"echo {mark} >> marks; curl -s {host.url}/{mark} >/dev/null; sleep 1; cat marks")
        reply.delay = random.uniform(0, 2 * pace)
        return reply

    return answer


def audit(client: Client) -> Counter[str]:
    log = client.log()
    kinds = Counter(entry["type"] for entry in log)
    assert [entry["position"] for entry in log] == list(range(len(log)))
    assert [entry["id"] for entry in log if entry["type"] == "user.message"] == client.acknowledged
    calls = {entry["id"]: entry["input"]["command"].split()[1] for entry in log if entry["type"] == "agent.tool_use"}
    assert [entry["tool_use_id"] for entry in log if entry["type"] == "agent.tool_result"] == list(calls)
    stops = [entry["stop_reason"]["type"] for entry in log if entry["type"] == "session.status_idle"]
    assert stops == ["end_turn"] * len(client.acknowledged), (client.session, stops)

    # A finished command's mark stays in the file, unless the session was told that it may be lost.
    kept: list[str] = []
    for entry in log:
        if entry["type"] == "workspace.moved" and entry["loss"]:
            assert "the last finished command" in entry["loss"], (client.session, entry)
            kinds["loss"] += 1
            kept = kept[:-1]
        elif entry["type"] == "agent.tool_result" and not entry.get("is_error"):
            marks = entry["content"][0]["text"].split()
            kept.append(calls[entry["tool_use_id"]])
            assert set(kept) <= set(marks), (client.session, entry)
            assert len(set(marks)) == len(marks), (client.session, entry)
    return kinds


def run(
    root: Path, postgres: Postgres, s3: S3, sessions: int, seconds: float, pace: float, seed: int
) -> tuple[str, float]:
    """Raises if a promise was broken. Otherwise says what happened, and the seconds of the slowest takeover."""
    with ExitStack() as stack:
        host = stack.enter_context(Host())
        model = stack.enter_context(closing(Model(script(host, pace), keep_bodies=False)))
        cluster = stack.enter_context(closing(Cluster(model, root, postgres, s3, LEASE_SECONDS)))
        first, *_ = nodes = [cluster.node("--drain-seconds", "5") for _ in range(3)]
        agent, environment = first.agent(), first.environment([host.address])
        clients = [Client(nodes, first.session(agent, environment).id) for _ in range(sessions)]

        faults, until = Faults(cluster, postgres, random.Random(seed)), time.monotonic() + seconds
        with ThreadPoolExecutor(sessions) as pool:
            working = [pool.submit(client.work, until, pace) for client in clients]
            faults.inflict(until)
            for work in working:
                work.result()
        kinds = sum(map(audit, clients), Counter[str]())
        effects = Counter(hit.path for hit in host.hits)
        assert set(effects.values()) == {1}, effects.most_common(3)
        assert not model.refused, model.refused
    return (
        f"faults: {dict(faults.done)}\n"
        f"{kinds['user.message']} turns, {len(effects)} side effects, {kinds['harness.recovered']} recoveries, "
        f"{kinds['sandbox.lost']} lost sandboxes, {kinds['loss']} reported losses of a command's changes\n"
        f"seconds to take over, with a lease of {LEASE_SECONDS}: {[round(it, 1) for it in sorted(faults.takeovers)]}"
    ), max(faults.takeovers, default=0)


def main() -> None:
    parser = seeded_parser(__doc__)
    parser.add_argument("--sessions", type=int, default=200)
    parser.add_argument("--seconds", type=float, default=300)
    parser.add_argument("--pace", type=float, default=10, help="the mean seconds of a model's reply")
    args = parser.parse_args()
    with folder_kept_on_failure("chaos", args.seed) as root, closing(Postgres()) as postgres, closing(S3()) as s3:
        report, slowest_takeover = run(root, postgres, s3, args.sessions, args.seconds, args.pace, args.seed)
        print(report)
        assert slowest_takeover <= LEASE_SECONDS + 2, "a takeover took longer than the lease and two seconds"


if __name__ == "__main__":
    main()
