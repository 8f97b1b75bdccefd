"""A server, a project directory that shares its data, and the instruments."""

from __future__ import annotations

import os
import re
import resource
import subprocess
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any

import psutil

from rig import Call, Model, Product, Reply, Request, binary, message, say, wait_for
from rig.model import Json
from rig.product import MODEL, TOOLSET

from .bystander import Bystander

PATIENCE = 300
# Keeps requests small, so that the scripted model takes little of the time.
SHORT_MEMORY = {"context": {"strategy": "recent", "window_tokens": 30_000}}


@dataclass
class Scene:
    play: Callable[[Bench, int], None]
    largest: int
    unit: str


@dataclass
class Figures:
    wall_ms: float
    # Of the server, its sandboxes' lasting processes and the commands of the case, less the other session's share.
    cpu_ms: float
    # Of the case's largest command, or if it has none, of the server or the largest process in a sandbox.
    peak_mb: float
    # The other session's worst step, and the worst bare fsync, as multiples of its usual step.
    stall: float
    disk_stall: float


def call(tool: str, **arguments: Any) -> Reply:
    return Reply(calls=[Call(tool, arguments)])


def cpu_ms(process: psutil.Process) -> float:
    with suppress(OSError):
        # As clock_getcpuclockid makes it. /proc counts only hundredths of a second.
        return time.clock_gettime(~process.pid << 3 | 2) * 1e3
    return 0


def commands_cpu_ms() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return (usage.ru_utime + usage.ru_stime) * 1e3


def peak_mb(process: psutil.Process) -> float:
    with suppress(OSError):
        for kilobytes in re.findall(r"VmHWM:\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text()):
            return int(kilobytes) / 1e3
    return 0


class Bench:
    def __init__(self, root: Path) -> None:
        self.figures: dict[str, Figures] = {}
        self.root, self.project = root, root / "project"
        self.project.mkdir()
        # It forks, so it comes before any thread.
        self.bystander = Bystander()
        self.model = Model(keep_bodies=False)
        self.product = Product(self.model, root, env=self.bystander.env)
        self.product.http.timeout = PATIENCE
        self.environment = self.product.environment(["127.0.0.2"], mcp=True).id
        self.bystander.start(self.product)
        self.bystander.step_ms()
        self._bystanders = set(self.product.process.children(recursive=True))
        before = cpu_ms(self.product.process)
        steps = [self.bystander.step_ms() for _ in range(30)]
        self._usual_step_ms, self._step_cpu_ms = median(steps), (cpu_ms(self.product.process) - before) / len(steps)
        self._command_peaks: list[float] = []
        self._replied = threading.Event()
        self._failures: list[str] = []

    def close(self) -> None:
        self.product.close()
        self.bystander.close()
        self.model.close()

    def _processes(self) -> set[psutil.Process]:
        return {self.product.process, *self.product.process.children(recursive=True)} - self._bystanders

    @contextmanager
    def case(self, name: str) -> Iterator[None]:
        self._command_peaks.clear()
        # What earlier cases left unwritten is not this one's work.
        (self.root / "output").unlink(missing_ok=True)
        os.sync()
        before = {process: cpu_ms(process) for process in self._processes()}
        for process in before:
            with suppress(OSError):
                Path(f"/proc/{process.pid}/clear_refs").write_text("5")
        commands_before = commands_cpu_ms()
        with self.bystander.stepping() as steps:
            start = time.perf_counter()
            yield
            wall = (time.perf_counter() - start) * 1e3
        after = self._processes()
        cpu = sum(max(cpu_ms(process) - before.get(process, 0), 0) for process in after)
        cpu = max(cpu - len(steps) * self._step_cpu_ms, 0) + commands_cpu_ms() - commands_before
        peak = max(self._command_peaks or map(peak_mb, after))
        stalls = (ms / self._usual_step_ms for ms in (max(steps), self.bystander.worst_fsync_ms.value))
        self.figures[name] = Figures(wall, cpu, peak, *stalls)

    @contextmanager
    def stopped(self) -> Iterator[None]:
        """The server is killed, and started again afterwards."""
        self.product.kill()
        yield
        self.product.start(PATIENCE)
        for _ in range(3):
            self.bystander.step_ms()

    def get(self, route: str, **query: Any) -> Any:
        return self.product.http.get(f"/v1/{route}", params=query).raise_for_status().json()

    def post(self, route: str, body: Json | None = None, **options: Any) -> Any:
        options = options or {"json": body or {}}
        return self.product.http.post(f"/v1/{route}", **options).raise_for_status().json()

    def delete(self, route: str) -> None:
        self.product.http.delete(f"/v1/{route}").raise_for_status()

    def every_page(self, route: str, **query: Any) -> list[Json]:
        page = self.get(route, **query)
        found: list[Json] = page["data"]
        while page["next_page"]:
            page = self.get(route, **query, page=page["next_page"])
            found += page["data"]
        return found

    def download(self, route: str, to: Path = Path(os.devnull), **query: Any) -> None:
        with self.product.http.stream("GET", f"/v1/{route}", params=query) as response, to.open("wb") as file:
            file.writelines(response.raise_for_status().iter_bytes())

    def reads(self, routes: dict[str, str]) -> None:
        """A case for each route."""
        for name, route in routes.items():
            with self.case(name):
                self.product.http.get(f"/v1/{route}").raise_for_status()

    def together(self, work: Callable[[int], Any], count: int) -> list[Any]:
        with ThreadPoolExecutor(8) as pool:
            return list(pool.map(work, range(count)))

    def agent(self, **fields: Any) -> str:
        return str(self.post("agents", {"name": "agent", "model": MODEL, "tools": [TOOLSET], **fields})["id"])

    def session(self, agent: str | None = None, **fields: Any) -> str:
        """Its route."""
        body = {"agent": agent or self.agent(), "environment_id": self.environment, **fields}
        return f"sessions/{self.post('sessions', body)['id']}"

    def script(self, replies: Iterable[Reply] = ()) -> None:
        """The model gives these, and then stops. A call that fails ends the benchmark."""
        left = iter(replies)
        self._replied.clear()

        def answer(request: Request) -> Reply:
            self.model.requests.clear()
            last = request.body["messages"][-1]["content"]
            self._failures += [str(block)[:500] for block in last if "is_error" in block and block["is_error"]]
            reply = next(left, say("done")) if request.tools else say("Nothing of note.")
            if request.tools and not reply.calls:
                self._replied.set()
            return reply

        self.model.script = answer

    def wait_until_idle(self, session: str) -> None:
        wait_for(lambda: self.get(session)["status"] == "idle", "the turn to end", PATIENCE, every=0.01)

    def turn(self, session: str, *replies: Reply, text: str = "go") -> None:
        self.script(replies)
        self.post(f"{session}/events", {"events": [message(text)]})
        while not self._replied.wait(1):
            is_over = self.get(session)["status"] == "idle" and not self._replied.is_set()
            assert not is_over, self.get(f"{session}/events", order="desc", limit=5)
        self.wait_until_idle(session)
        assert not self._failures, self._failures[0]

    def program(self, *words: str | Path, env: dict[str, str] | None = None, stdin: Path | None = None) -> Path:
        """Runs it in the project, and gives the file that has its output."""
        output, peak = self.root / "output", self.root / "peak"
        variables = self.product.env | {"REINSMAN_DATA_DIR": str(self.product.data), "REINSMAN_MODEL": MODEL}
        with output.open("wb") as written, (stdin or Path("/dev/null")).open("rb") as read:
            # A child of this process would inherit its peak.
            done = subprocess.run(
                ["time", "--format=%M", f"--output={peak}", *words],
                cwd=self.project,
                env=variables | (env or {}),
                stdin=read,
                stdout=written,
                stderr=subprocess.PIPE,
                timeout=PATIENCE,
                check=False,
            )
        assert done.returncode == 0, (words, done.stderr[-2000:])
        assert not self._failures, self._failures[0]
        self._command_peaks.append(int(peak.read_text()) / 1e3)
        return output

    def command(self, *words: str | Path) -> Path:
        return self.program(binary(), *words)

    def commands(self, *lines: str, **names: object) -> None:
        """A case for each. A word in capitals stands for the argument of that name."""
        for line in lines:
            with self.case(line):
                self.command(*(str(names.get(word, word)) for word in line.split()))

    def run(self, *replies: Reply, flags: Iterable[str | Path] = ()) -> None:
        self.script(replies)
        self.command("run", *flags, "go")

    def last_run(self) -> str:
        return str(self.get("sessions", in_directory=True, limit=1)["data"][0]["id"])
