"""What a runtime adds to an agent's work. All are timed from the model's side, and so alike.

scripts/bench overhead [serve serve-whole run strands langgraph openai-agents floor bwrap]
"""

from __future__ import annotations

import itertools
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import psutil

from rig import Call, Model, Product, Reply, Request, binary, message, say, wait_for
from rig.product import MODEL, clean_env

STEPS = 300
WHOLE_HARNESS = {
    **dict.fromkeys(["contract", "todos", "environment", "repetition", "skills", "memory", "snapshots"], True),
    "subagents": {"depth": 2},
    "guardrails": {"dangerous_bash": True, "secrets": True, "paths": ["/workspace"]},
    "interventions": [{"cedar": "permit (principal, action, resource);"}],
}
Figures = dict[str, float]


def step_or_stop(request: Request, steps: int) -> Reply:
    if not request.tools or request.step >= steps:
        return say("done")
    tool = "shell" if "shell" in request.tools else "bash"
    return Reply(calls=[Call(tool, {"command": f"seq {request.step} {request.step + 250}"})])


def megabytes(processes: Iterable[psutil.Process]) -> float:
    total = 0
    for process in processes:
        with suppress(psutil.Error):
            total += process.memory_full_info().pss
    return total / 1e6


def gaps_ms(turns: list[Request]) -> list[float]:
    return [(later.received - earlier.answered) * 1e3 for earlier, later in itertools.pairwise(turns)]


class LongTask:
    """300 steps, each a command that prints about 1 KB."""

    def __init__(self, model: Model, started: float) -> None:
        self.model, self.memory, self.started = model, 0.0, started
        model.script = self.answer

    def answer(self, request: Request) -> Reply:
        if request.tools and request.step == STEPS:
            assert f"\n{STEPS + 200}" in request.results[-1].replace("\\n", "\n"), "the command did not run"
            self.memory = megabytes(psutil.Process().children(recursive=True))
        return step_or_stop(request, STEPS)

    def figures(self) -> Figures:
        wait_for(lambda: self.memory, "the long task", 600, every=0.2)
        turns = self.model.turns
        gaps = gaps_ms(turns)
        return {
            "start_ms": (turns[0].received - self.started) * 1e3,
            "step_ms": median(gaps[5:35]),
            "late_step_ms": median(gaps[-30:]),
            "memory_mb": self.memory,
        }


class Server:
    def __init__(self, model: Model, product: Product, harness: dict[str, Any] | None) -> None:
        self.model, self.product = model, product
        agent = {"name": "agent", "model": MODEL, "tools": [{"type": "agent_toolset_20260401"}], "harness": harness}
        self.session = {"agent": self.post("agents", agent), "environment_id": self.post("environments", {"name": "e"})}

    def post(self, route: str, body: dict[str, Any]) -> str:
        return str(self.product.http.post(f"/v1/{route}", json=body).raise_for_status().json().get("id"))

    def new_session(self) -> str:
        return self.post("sessions", self.session)

    def tell(self, session: str) -> None:
        self.post(f"sessions/{session}/events", {"events": [message()]})

    def take_turns(self, count: int) -> list[Request]:
        wait_for(lambda: len(self.model.requests) >= count and len(self.model.turns) >= count, "requests", 600)
        time.sleep(0.1)
        turns, self.model.requests = self.model.turns, []
        return turns

    def first_steps(self) -> Figures:
        self.model.script = partial(step_or_stop, steps=1)
        requests, tools = [], []
        for _ in range(15):
            session = self.new_session()
            sent = time.perf_counter()
            self.tell(session)
            turns = self.take_turns(2)
            requests.append((turns[0].received - sent) * 1e3)
            tools += gaps_ms(turns)
        return {"first_token_ms": median(requests), "first_tool_ms": median(tools)}

    def throughput(self, sessions: int = 16, steps: int = 30) -> Figures:
        self.model.script = partial(step_or_stop, steps=steps)
        for session in [self.new_session() for _ in range(sessions)]:
            self.tell(session)
        turns = self.take_turns(sessions * (steps + 1))
        return {"steps_per_s": sessions * steps / (turns[-1].received - turns[0].received)}

    def waiting(self, sessions: int = 500) -> Figures:
        self.model.script = lambda _: say("done", delay=600)
        before = megabytes([self.product.process])
        for _ in range(sessions):
            self.tell(self.new_session())
        self.take_turns(sessions)
        return {"session_kb": (megabytes([self.product.process]) - before) * 1e3 / sessions}


def serve(model: Model, root: Path, harness: dict[str, Any] | None = None) -> Figures:
    with closing(Product(model, root)) as product:
        task = LongTask(model, product.started)
        server = Server(model, product, harness)
        server.tell(server.new_session())
        figures = task.figures()
        server.take_turns(STEPS)
        return figures | server.first_steps() | server.throughput() | server.waiting()


def command(model: Model, root: Path, *arguments: str | Path) -> Figures:
    env, work = clean_env(model, root / "home"), root / "work"
    work.mkdir()
    task = LongTask(model, time.perf_counter())
    done = subprocess.run(arguments, cwd=work, env=env, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr[-2000:]
    return task.figures()


def run(model: Model, root: Path) -> Figures:
    return command(model, root, binary(), "run", "--model", MODEL, "go")


def peer(model: Model, root: Path, name: str) -> Figures:
    python = os.environ.get("PEER_PYTHON", sys.executable)
    return command(model, root, python, Path(__file__).resolve().parent / "peers/drive.py", name)


def bwrap(_model: Model, _root: Path) -> Figures:
    def once() -> float:
        started = time.perf_counter()
        bare = "bwrap --unshare-all --ro-bind / / --proc /proc --dev /dev bash -c"
        subprocess.run([*bare.split(), "seq 0 250"], check=True, stdout=subprocess.PIPE)
        return (time.perf_counter() - started) * 1e3

    return {"first_tool_ms": median(once() for _ in range(15))}


TARGETS: dict[str, Callable[[Model, Path], Figures]] = {
    "serve": serve,
    "serve-whole": partial(serve, harness=WHOLE_HARNESS),
    "run": run,
    **{name: partial(peer, name=name) for name in ("strands", "langgraph", "openai-agents", "floor")},
    "bwrap": bwrap,
}


def main() -> None:
    for name in sys.argv[1:] or TARGETS:
        with tempfile.TemporaryDirectory() as root, closing(Model(keep_bodies=False)) as model:
            figures = TARGETS[name](model, Path(root))
        print(f"{name:14}", "  ".join(f"{key} {value:.1f}" for key, value in figures.items()), flush=True)


if __name__ == "__main__":
    main()
