"""reinsman as an agent of Harbor: `harbor run --agent reinsman.harbor:Reinsman`.

It runs on Harbor's own machine, and sends only its hand into the task's container. So no key enters that.
"""

from __future__ import annotations

import asyncio
import json
import os
import signal
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

from harbor.agents.base import BaseAgent
from harbor.agents.capabilities import AgentCapabilities
from harbor.agents.installed.base import NonZeroAgentExitCodeError
from harbor.agents.options import AgentOptions
from harbor.environments.base import BaseEnvironment
from harbor.environments.docker.docker import DockerEnvironment
from harbor.models.agent.context import AgentContext

from ._process import _binary

_AT_A_LIMIT = 3
_SECONDS_TO_STOP = 30


class Options(AgentOptions):
    """What `--agent-kwarg` takes, beside `reasoning_effort`."""

    max_turns: int | None = None
    max_cost: float | None = None
    config: str | None = None


class Reinsman(BaseAgent):
    capabilities = AgentCapabilities(atif=True, reasoning_effort=True)
    options_model = Options

    @staticmethod
    def name() -> str:
        return "reinsman"

    def version(self) -> str:
        return subprocess.run([_binary(), "--version"], capture_output=True, text=True, check=True).stdout.split()[1]

    async def setup(self, environment: BaseEnvironment) -> None:
        if not isinstance(environment, DockerEnvironment):
            raise ValueError("reinsman needs the task's container on an engine of this machine: use `--env docker`")
        if self.mcp_servers:
            raise ValueError("reinsman does not connect to the MCP servers of a Harbor task")

    async def run(self, instruction: str, environment: BaseEnvironment, context: AgentContext) -> None:
        flags = [*await self._container_flags(environment), *self._option_flags()]
        logs = Path(self.logs_dir).resolve()
        logs.mkdir(parents=True, exist_ok=True)
        # The container can write to the logs' folder, so the session is kept elsewhere until the agent has ended.
        with tempfile.TemporaryDirectory(prefix="reinsman-harbor-") as name:
            own = Path(name)
            # A score must not depend on the settings that happen to be on the machine.
            env = {**os.environ, **self.extra_env, "XDG_CONFIG_HOME": name, "REINSMAN_DATA_DIR": str(own / "data")}
            with (own / "events.jsonl").open("wb") as events, (own / "progress.txt").open("wb") as progress:
                command = [_binary(), "run", "--json", *flags, "-"]
                process = await asyncio.create_subprocess_exec(
                    *command, cwd=own, env=env, stdin=subprocess.PIPE, stdout=events, stderr=progress
                )
            try:
                await process.communicate(instruction.encode())
            finally:
                # Harbor cancels this when the task's time is up.
                await _stop(process)
                await asyncio.to_thread(_keep_logs, own, env, logs, context)
            if process.returncode not in (0, _AT_A_LIMIT):
                said = (own / "progress.txt").read_text(errors="replace")[-2000:]
                raise NonZeroAgentExitCodeError(f"reinsman ended with status {process.returncode}: {said}")

    async def _container_flags(self, environment: BaseEnvironment) -> list[str]:
        """Harbor gives each command a user, a directory and variables that the container itself does not have."""
        engine = type(environment).runtime().engine[0]
        container = (await environment._run_docker_compose_command(["ps", "--quiet", "main"])).stdout.split()[-1]
        workdir = (await environment.exec("pwd")).stdout.splitlines()[-1]
        user = "" if environment.default_user is None else f"{environment.default_user}@"
        flags = [f"--sandbox={engine}", f"--container={user}{container}:{workdir}"]
        for name, value in environment._persistent_env.items():
            flags.append(f"--env={name}={value}")
        return flags

    def _option_flags(self) -> list[str]:
        options = self.options
        values = {
            "model": self.model_name,
            "effort": options.reasoning_effort,
            "max-turns": options.max_turns,
            "max-cost": options.max_cost,
            "config": options.config and Path(options.config).resolve(),
        }
        return [f"--{flag}={value}" for flag, value in values.items() if value is not None]


async def _stop(process: asyncio.subprocess.Process) -> None:
    for sign in (signal.SIGINT, signal.SIGKILL):
        if process.returncode is None:
            with suppress(ProcessLookupError, asyncio.TimeoutError):
                process.send_signal(sign)
                await asyncio.wait_for(process.wait(), _SECONDS_TO_STOP)


def _keep_logs(own: Path, env: dict[str, str], logs: Path, context: AgentContext) -> None:
    def sessions(*words: str) -> bytes:
        return subprocess.run([_binary(), "sessions", *words], env=env, capture_output=True).stdout

    files = {name: (own / name).read_bytes() for name in ("events.jsonl", "progress.txt")}
    for line in sessions("list", "--json").splitlines():
        session = json.loads(line)["id"]
        files["session.jsonl"] = sessions("export", session)
        if trajectory := sessions("export", session, "--format", "atif"):
            files["trajectory.json"] = trajectory
            totals = json.loads(trajectory)["final_metrics"]
            context.n_input_tokens = totals["total_prompt_tokens"]
            context.n_cache_tokens = totals["total_cached_tokens"]
            context.n_output_tokens = totals["total_completion_tokens"]
            context.cost_usd = totals["total_cost_usd"]
    for name, content in files.items():
        # The container may have left a link under this name.
        (logs / name).unlink(missing_ok=True)
        with (logs / name).open("xb") as file:
            file.write(content)
