"""Gives one server a light, mixed load for an hour, and fails if its memory grows or it leaks anything."""

from __future__ import annotations

import argparse
import os
import re
import statistics
import time
from contextlib import ExitStack, closing
from dataclasses import astuple, dataclass, fields
from itertools import cycle
from pathlib import Path
from typing import Any

from rig import INTERRUPT, Call, Model, Product, Reply, Session, bash, in_turn, message, say, until_idle, wait_for
from rig.long_run import folder_kept_on_failure
from rig.model import Fault
from rig.services import Host

LINGER_SECONDS = 3
SAMPLES = 30
# What the allocator and the database's page caches may still take once the first third has warmed them.
MEMORY_SLACK_KB = 4096
# The store opens its connections as they are needed.
DESCRIPTOR_SLACK = 8


class Load:
    """Each errand leaves nothing behind, so the server should be the same after any number of them."""

    def __init__(self, product: Product, model: Model, host: Host) -> None:
        self.product, self.model, self.host, self.api = product, model, host, product.api
        self.agent = product.agent({"retry": {"attempts": 3, "initial_ms": 10, "max_ms": 20}})
        self.environment = product.environment([host.address])
        self.hands: set[str] = set()
        self.sessions = 0
        self.errands = [self.stream, self.interrupt, self.fork, self.mount, self.lose_sandbox, self.abandon]

    def session(self, **fields: Any) -> Session:
        self.sessions += 1
        return self.product.session(self.agent, self.environment, **fields)

    def delete(self, session: Session) -> None:
        self.hands.update(re.findall(r"hand_\w+", self.product.http.get(f"/v1/sessions/{session.id}/log").text))
        self.api.sessions.delete(session.id)

    def turn(self, session: Session, *replies: Reply | Fault) -> None:
        self.model.script = in_turn(*replies)
        with self.api.sessions.events.stream(session.id, event_deltas=["agent.message"]) as stream:
            self.api.sessions.events.send(session.id, events=[message()])  # type: ignore[list-item]
            events = until_idle(stream)
        assert events[-1].stop_reason.type == "end_turn", events

    def stream(self) -> None:
        session = self.session()
        write = Reply(calls=[Call("write", {"file_path": "/workspace/notes", "content": os.urandom(2000).hex()})])
        self.turn(session, write, Fault(529), bash(f"curl -s {self.host.url}; seq 20000"), say("word " * 2000))
        assert session.results()[-1].startswith("hello from the host")
        self.api.sessions.archive(session.id)
        self.delete(session)

    def interrupt(self) -> None:
        session = self.session()
        for reply, begun in [(bash("sleep 600 & sleep 600"), "agent.tool_use"), (say("never", delay=600), "span.")]:
            self.model.script = in_turn(reply)
            with self.api.sessions.events.stream(session.id) as stream:
                session.tell()
                next(event for event in stream if event.type.startswith(begun))
                time.sleep(0.2)
                session.send(INTERRUPT)
                until_idle(stream)
        self.delete(session)

    def fork(self) -> None:
        parent = self.session()
        self.turn(parent, bash("head -c 20000 /dev/urandom > data"))
        made = self.product.http.post(f"/v1/sessions/{parent.id}/fork", json={}).raise_for_status()
        child = Session(self.api, made.json()["id"])
        self.sessions += 1
        self.delete(parent)
        self.turn(child, bash("wc -c < data"))
        assert child.results()[-1].strip() == "20000"
        self.product.http.get(f"/v1/sessions/{child.id}/export").raise_for_status()
        self.delete(child)

    def mount(self) -> None:
        upload = self.api.files.upload(file=("data.csv", os.urandom(20000)))
        memory = self.api.memory_stores.create(name="notes")
        session = self.session(
            resources=[{"type": "file", "file_id": upload.id}, {"type": "memory_store", "memory_store_id": memory.id}]
        )
        self.turn(session, bash("echo learnt > /mnt/memory/notes/fact; echo made > /mnt/session/outputs/report"))
        assert not session.events("agent.tool_result")[0].is_error
        self.delete(session)
        self.api.files.delete(upload.id)
        self.api.memory_stores.delete(memory.id)

    def lose_sandbox(self) -> None:
        session = self.session()
        self.turn(session, bash("sleep 600 & exit"), bash("sleep 600 &"))
        self.product.kill_sandboxes()
        self.turn(session, bash("true"), bash("echo again"))
        assert session.results()[-1].strip().endswith("again")
        self.delete(session)

    def abandon(self) -> None:
        """Clients that go away in the middle of a stream, and requests that are refused."""
        session = self.session()
        for _ in range(5):
            with self.product.http.stream("GET", f"/v1/sessions/{session.id}/events/stream"):
                assert self.product.http.post(f"/v1/sessions/{session.id}/events", content="{").status_code == 400
        self.turn(session, say("hello"))
        self.delete(session)


@dataclass
class Sample:
    """The server at rest. Memory is what it has written to, without the pages of its own program."""

    seconds: int
    sessions: int
    memory_kb: int
    threads: int
    descriptors: int
    processes: int
    mounts: int
    cgroups: int
    files: int
    disk_kb: int

    @classmethod
    def take(cls, load: Load, began: float) -> Sample:
        product, proc = load.product, Path(f"/proc/{load.product.process.pid}")
        wait_for(lambda: not product.sandboxes(), "the sandboxes to end", seconds=60, every=1)
        time.sleep(1)
        names = {f"reinsman-{hand}" for hand in load.hands}
        paths = list(product.data.rglob("*")) + list((product.root / "tmp").rglob("*"))
        return cls(
            seconds=round(time.monotonic() - began),
            sessions=load.sessions,
            memory_kb=int(re.findall(r"RssAnon:\s+(\d+)", (proc / "status").read_text())[0]),
            threads=product.process.num_threads(),
            descriptors=product.process.num_fds(),
            processes=len(product.process.children(recursive=True)),
            mounts=len((proc / "mountinfo").read_text().splitlines()),
            cgroups=sum(len(names.intersection(groups)) for _, groups, _ in os.walk("/sys/fs/cgroup")),
            # A deleted session's snapshots are kept for an hour.
            files=sum("snapshots" not in path.parts for path in paths),
            disk_kb=sum(path.lstat().st_size for path in paths) // 1024,
        )


def judge(samples: list[Sample]) -> None:
    """Compares the last third with the middle one."""
    third = len(samples) // 3
    for figure, slack in [("memory_kb", MEMORY_SLACK_KB), ("descriptors", DESCRIPTOR_SLACK), ("threads", 4)]:
        middle, last = (
            statistics.median(getattr(sample, figure) for sample in part)
            for part in (samples[third:-third], samples[-third:])
        )
        assert last <= middle + slack, f"{figure} grew from {middle} to {last}"
    first, final = samples[0], samples[-1]
    assert (final.processes, final.cgroups, final.mounts, final.files) == (0, 0, first.mounts, first.files), final


def run(root: Path, seconds: float, pause: float) -> None:
    (root / "tmp").mkdir()
    with ExitStack() as stack:
        host, model = stack.enter_context(Host()), stack.enter_context(closing(Model()))
        product = Product(model, root, "--sandbox-linger", str(LINGER_SECONDS), env={"TMPDIR": str(root / "tmp")})
        load = Load(stack.enter_context(closing(product)), model, host)
        lasting, errands, began = load.session(), cycle(load.errands), time.monotonic()
        samples: list[Sample] = []
        print(*(f"{field.name:>11}" for field in fields(Sample)))
        while time.monotonic() < began + seconds:
            load.turn(lasting, bash("date >> diary"))
            until = time.monotonic() + seconds / SAMPLES
            while time.monotonic() < until:
                next(errands)()
                model.requests.clear()
                time.sleep(pause)
            samples.append(Sample.take(load, began))
            print(*(f"{figure:>11}" for figure in astuple(samples[-1])), flush=True)
        assert not model.refused, model.refused
        judge(samples)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=3600)
    parser.add_argument("--pause", type=float, default=2, help="the seconds between two errands")
    args = parser.parse_args()
    with folder_kept_on_failure("soak") as root:
        run(root, args.seconds, args.pause)
    print("nothing leaked, and memory stayed within its bound")


if __name__ == "__main__":
    main()
