"""Starts, kills and restarts the server under test."""

from __future__ import annotations

import base64
import os
import re
import signal
import socket
import subprocess
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, ClassVar

import anthropic
import httpx2
import psutil

from . import engine
from .model import Model
from .session import Session, wait_for

BETA = "managed-agents-2026-04-01"
TOOLSET = {"type": "agent_toolset_20260401"}
MODEL = "claude-sonnet-4-5"


def binary() -> str:
    return os.path.abspath(os.environ.get("REINSMAN_BIN") or Path(__file__).parents[2] / "target/debug/reinsman")


def free_port() -> int:
    with socket.socket() as probe:
        # Some servers listen on a second loopback address too. This one never listens.
        probe.bind(("", 0))
        return int(probe.getsockname()[1])


def clean_env(model: Model, home: Path) -> dict[str, str]:
    home.mkdir(parents=True, exist_ok=True)
    return {"PATH": os.environ["PATH"], "HOME": str(home), "LANG": "C.UTF-8", **model.env, **engine.variables()}


def processes_of(data: Path) -> list[psutil.Process]:
    """The processes that name this data directory, and their descendants."""
    found, children = [], defaultdict(list)
    for process in psutil.process_iter(["cmdline", "environ", "ppid"]):
        children[process.info["ppid"]].append(process)
        if process.pid != os.getpid() and (
            str(data) in " ".join(process.info["cmdline"] or [])
            or (process.info["environ"] or {}).get("DATA_DIR") == str(data)
        ):
            found.append(process)
    for process in found:
        found += children.pop(process.pid, [])
    return list(dict.fromkeys(found))


def kill_together(processes: list[psutil.Process]) -> None:
    """Stops all before killing any, so that none lives to report another's death."""
    for sign in (signal.SIGSTOP, signal.SIGKILL):
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                process.send_signal(sign)


def cli(model: Model, cwd: Path, *args: str, beside: Product | None = None) -> subprocess.CompletedProcess[str]:
    """Runs a command in `cwd`, with its home and data beside it, or with the data of a running server."""
    env, data = clean_env(model, cwd.parent / "home"), beside.data if beside else cwd.parent / "data"
    try:
        return subprocess.run(
            [binary(), *args, "--data-dir", str(data)],
            cwd=cwd,
            env=env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=60,
            check=False,
        )
    finally:
        if not beside:
            kill_together(processes_of(data))


class Product:
    """One server process."""

    # Each is shown every response that the rig's clients get.
    observers: ClassVar[list[Callable[[httpx2.Response], None]]] = []

    def __init__(self, model: Model, root: Path, *flags: str, env: dict[str, str] | None = None) -> None:
        self.root, self.data, self.port, self.flags = root, root / "data", free_port(), flags
        self.data.mkdir(parents=True, exist_ok=True)
        self.key = "server-key-5c1d08e2b7a94f36"
        self.url = f"http://127.0.0.1:{self.port}"
        self.env = {
            **clean_env(model, root / "home"),
            "REINSMAN_API_KEY": self.key,
            "REINSMAN_VAULT_KEY": base64.b64encode(bytes(range(32))).decode(),
            "DATA_DIR": str(self.data),
            **(env or {}),
        }
        self.sdk = anthropic.Anthropic(
            base_url=self.url,
            api_key=self.key,
            max_retries=0,
            timeout=30,
            http_client=self.client(),
            _strict_response_validation=True,
        )
        self.api = self.sdk.beta
        self.http = self.client(
            base_url=self.url,
            timeout=30,
            headers={"x-api-key": self.key, "anthropic-version": "2023-06-01", "anthropic-beta": BETA},
        )
        self._spawned: list[psutil.Process] = []
        self.start()

    def client(self, **options: Any) -> httpx2.Client:
        # Nothing here speaks TLS, and loading the roots would take longer than most cases.
        return httpx2.Client(verify=False, event_hooks={"response": list(self.observers)}, **options)

    def start(self, seconds: float = 60) -> None:
        command = [binary(), "serve", "--listen", f"127.0.0.1:{self.port}", "--data-dir", str(self.data), *self.flags]
        self.started = time.perf_counter()
        with (self.root / "server.log").open("ab") as log:
            self.process = psutil.Popen(
                command, env=self.env, cwd=self.root, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )
        try:
            wait_for(self._healthy, "the server to answer", seconds=seconds, every=0.005)
        except BaseException:
            self.close()
            raise

    def _healthy(self) -> bool:
        assert self.process.poll() is None, (self.root / "server.log").read_text()[-2000:]
        try:
            return self.http.get("/healthz").status_code == 200
        except httpx2.TransportError:
            return False

    def sandboxes(self) -> list[psutil.Process]:
        """Every process that a server of this rig started, through its restarts."""
        known = {*self._spawned, *processes_of(self.data)}
        self._spawned = [p for p in known if p.is_running() and p.pid != self.process.pid]
        return self._spawned

    def runs(self, command: str) -> bool:
        """Whether a sandbox is running this program with these arguments."""
        for process in self.sandboxes():
            with suppress(psutil.NoSuchProcess):
                if process.cmdline() == command.split():
                    return True
        return False

    def command(self, *args: str) -> subprocess.CompletedProcess[str]:
        """Runs a command with the server's data directory and environment."""
        words = [binary(), *args, "--data-dir", str(self.data)]
        return subprocess.run(words, env=self.env, capture_output=True, text=True, timeout=60, check=False)

    def blobs(self) -> list[Path]:
        return list(self.data.glob("blobs/*"))

    def holders(self, secret: str) -> list[str]:
        """Stops the server, and names the files that hold `secret`: its data, its output and its sandboxes'."""
        self.close()  # or files may vanish while they are read
        return [path.name for path in self.root.rglob("*") if path.is_file() and secret.encode() in path.read_bytes()]

    def peak_memory(self) -> int:
        """The most bytes that the server, or any one live process of its sandboxes, has held."""
        peaks = []
        for process in (self.process, *self.sandboxes()):
            with suppress(OSError):
                peaks += re.findall(r"VmHWM:\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text())
        return max(map(int, peaks)) * 1024

    def kill(self) -> None:
        """SIGKILL for the server alone."""
        self.sandboxes()
        if self.process.poll() is None:
            self.process.kill()
            self.process.wait()

    def kill_sandboxes(self) -> None:
        kill_together(self.sandboxes())

    def restart(self) -> None:
        self.kill()
        self.start()

    def close(self) -> None:
        self.kill()
        self.kill_sandboxes()

    def agent(self, harness: dict[str, Any] | None = None, **fields: Any) -> Any:
        fields = {"name": "agent", "model": MODEL, "tools": [TOOLSET], **fields}
        return self.api.agents.create(**fields, extra_body={"harness": harness} if harness else None)

    def environment(self, hosts: list[str] | None = None, mcp: bool = False) -> Any:
        networking: Any = {"type": "limited", "allowed_hosts": hosts or [], "allow_mcp_servers": mcp}
        return self.api.environments.create(
            name=f"env-{os.urandom(4).hex()}", config={"type": "cloud", "networking": networking}
        )

    def session(self, agent: Any = None, environment: Any = None, **fields: Any) -> Session:
        made = self.api.sessions.create(
            agent=(agent or self.agent()).id, environment_id=(environment or self.environment()).id, **fields
        )
        return Session(self.api, made.id)
