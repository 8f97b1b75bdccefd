"""`reinsman run` beside the fastest agents for the terminal, on the task of overhead.py.

scripts/bench native [reinsman goose claude codex codex-sandbox]

The peers come from npm, for x86-64. All run in a network that has only loopback, taking turns for five rounds.
"""

from __future__ import annotations

import asyncio
import json
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median
from typing import Any

import psutil
from aiohttp import web

from overhead import STEPS, Figures, gaps_ms, megabytes
from rig import Call, Reply, Request, binary, say
from rig.model import messages_frames

ROUNDS = 5
MODEL = "claude-sonnet-5-5"
PORT = 7000
URL = f"http://127.0.0.1:{PORT}"
SHELL_TOOLS = {"bash", "Bash", "shell", "exec_command"}


@dataclass
class Agent:
    arguments: list[str]
    package: str = ""
    program: str = ""
    env: dict[str, str] = field(default_factory=dict)

    def path(self) -> Path:
        if not self.package:
            return Path(binary()).resolve()
        folder = Path("target/tools/native", self.package.replace("/", "-")).resolve()
        program = folder / "package" / self.program
        if not program.exists():
            folder.mkdir(parents=True, exist_ok=True)
            subprocess.run(f"tar xf $(npm pack --silent {self.package})", shell=True, cwd=folder, check=True)
            program.chmod(0o755)
        return program


def codex(sandbox: str) -> Agent:
    settings = {
        "model": "scripted",
        "model_provider": "scripted",
        "model_providers.scripted": f'{{name="scripted", base_url="{URL}/v1", wire_api="responses"}}',
        **dict.fromkeys(["check_for_update_on_startup", "analytics.enabled"], "false"),
        **dict.fromkeys(["features.plugins", "features.apps"], "false"),
    }
    options = [f"--config={key}={value}" for key, value in settings.items()]
    arguments = ["exec", *options, "--skip-git-repo-check", f"--sandbox={sandbox}", "go"]
    return Agent(arguments, "@openai/codex@0.177.4-linux-x64", "vendor/x86_64-unknown-linux-musl/bin/codex")


AGENTS = {
    "reinsman": Agent(["run", "--model", MODEL, "go"]),
    "goose": Agent(
        ["run", "--no-profile", "--with-builtin=developer", "--max-turns=1000", "--quiet", "--text=go"],
        "@aaif/goose-binary-linux-x64@1.52.0",
        "bin/goose",
        {
            "ANTHROPIC_HOST": URL,
            "GOOSE_PROVIDER": "anthropic",
            "GOOSE_MODEL": MODEL,
            "GOOSE_MODE": "auto",
            **dict.fromkeys(["GOOSE_DISABLE_KEYRING", "GOOSE_DISABLE_SESSION_NAMING"], "true"),
            **dict.fromkeys(["GOOSE_TELEMETRY_ENABLED", "GOOSE_TOOL_PAIR_SUMMARIZATION"], "false"),
        },
    ),
    "claude": Agent(
        ["--print", "go", "--bare", "--model", MODEL, "--allowedTools", "Bash"],
        "@anthropic-ai/claude-code-linux-x64@2.1.358",
        "claude",
        {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"},
    ),
    "codex": codex("danger-full-access"),
    "codex-sandbox": codex("workspace-write"),
}


def responses_frames(reply: Reply) -> list[dict[str, Any]]:
    item: dict[str, Any] = {
        "type": "message",
        "role": "assistant",
        "content": [{"type": "output_text", "text": "done"}],
    }
    for call in reply.calls:
        arguments = json.dumps({"cmd": call.input["command"], "login": False})
        item = {"type": "function_call", "call_id": call.id, "name": call.name, "arguments": arguments}
    usage = {"input_tokens": 1, "output_tokens": 1, "total_tokens": 2}
    return [
        {"type": "response.output_item.done", "item": item},
        {"type": "response.completed", "response": {"id": "response", "usage": usage}},
    ]


class Task:
    """The model's side of one run. It reports few tokens, so that no agent compacts."""

    def __init__(self) -> None:
        self.turns: list[Request] = []
        self.memory = 0.0

    async def answer(self, http: web.Request) -> web.Response:
        raw = await http.read()
        received = time.perf_counter()
        request = Request(json.loads(raw), {}, 4, received)
        shells, step, reply = SHELL_TOOLS.intersection(request.tools), len(self.turns), say("done")
        if shells and step < STEPS:
            reply = Reply(calls=[Call(shells.pop(), {"command": f"seq {step} {step + 250}"})])
        elif shells and rf"\n{STEPS + 248}\n".encode() in raw:
            self.memory = megabytes(psutil.Process().children(recursive=True))
        frames = responses_frames(reply) if "responses" in http.path else messages_frames(request, reply)
        stream = "".join(f"event: {frame['type']}\ndata: {json.dumps(frame)}\n\n" for frame in frames)
        request.body = {}
        if reply.calls or shells:
            self.turns.append(request)
        request.answered = time.perf_counter()
        return web.Response(text=stream, content_type="text/event-stream")


async def measure(agent: Agent, home: Path) -> Figures:
    task, app = Task(), web.Application(client_max_size=1 << 30)
    app.router.add_post("/{path:.*}", task.answer)
    runner = web.AppRunner(app, access_log=None)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", PORT).start()
    work = tempfile.mkdtemp(dir=home)
    env = {"PATH": "/usr/bin:/bin", "HOME": str(home), "PWD": work, "SHELL": "/bin/bash"}
    env |= {"ANTHROPIC_API_KEY": "scripted", "ANTHROPIC_BASE_URL": URL, **agent.env}
    program, quiet, started = agent.path(), subprocess.DEVNULL, time.perf_counter()
    process = await asyncio.create_subprocess_exec(
        program, *agent.arguments, cwd=work, env=env, stdin=quiet, stdout=quiet, stderr=quiet
    )
    await process.wait()
    await runner.cleanup()
    assert task.memory, f"{program} did not run every command"
    gaps = gaps_ms(task.turns)
    return {
        "start_ms": (task.turns[0].received - started) * 1e3,
        "step_ms": median(gaps[5:35]),
        "late_step_ms": median(gaps[-30:]),
        "memory_mb": task.memory,
    }


def main() -> None:
    agents = {name: AGENTS[name] for name in sys.argv[1:] or AGENTS}
    if list(psutil.net_if_stats()) != ["lo"]:
        for agent in agents.values():
            agent.path()
        as_root = ["--map-root-user"] if os.getuid() else []
        inside = ["sh", "-c", 'ip link set lo up && exec "$@"', "sh", sys.executable, *sys.argv]
        os.execvp("unshare", ["unshare", "--net", *as_root, *inside])
    # Codex refuses a home under /tmp. Each agent keeps its own through the rounds, as a user's would.
    with tempfile.TemporaryDirectory(dir="/var/tmp", ignore_cleanup_errors=True) as root:
        homes = {name: Path(tempfile.mkdtemp(dir=root)) for name in agents}
        rounds = [{name: asyncio.run(measure(it, homes[name])) for name, it in agents.items()} for _ in range(ROUNDS)]
    for name in agents:
        figures = {key: median(each[name][key] for each in rounds) for key in rounds[0][name]}
        print(f"{name:14}", "  ".join(f"{key} {value:.1f}" for key, value in figures.items()))


if __name__ == "__main__":
    main()
