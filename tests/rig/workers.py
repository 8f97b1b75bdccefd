"""A self-hosted environment, and the workers that serve it."""

from __future__ import annotations

import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

import anthropic
import psutil

from .product import Product, binary, kill_together, processes_of
from .session import Session, wait_for

SDK_WORKER = """
import asyncio, os, sys, anthropic
url, environment, workdir = sys.argv[1:]
client = anthropic.AsyncAnthropic(base_url=url, auth_token=os.environ["KEY"], _strict_response_validation=True)
work = client.beta.environments.work
asyncio.run(work.worker(environment_id=environment, environment_key=os.environ["KEY"], workdir=workdir).run())
"""


class Site:
    def __init__(self, product: Product, **config: Any) -> None:
        self.product, self.data, self.log = product, product.root / "site", product.root / "worker.log"
        settings: Any = {"type": "self_hosted", **config}
        self.environment = product.api.environments.create(name=os.urandom(4).hex(), config=settings)
        self.id = self.environment.id
        self.key = product.http.post(f"/v1/environments/{self.id}/keys", json={}).raise_for_status().json()["key"]
        self.work = anthropic.Anthropic(
            base_url=product.url,
            auth_token=self.key,
            max_retries=0,
            http_client=product.client(),
            _strict_response_validation=True,
        ).beta.environments.work
        self._workers: list[psutil.Popen] = []

    def session(self, agent: Any = None, **fields: Any) -> Session:
        return self.product.session(agent, self.environment, **fields)

    def start_worker(self, *flags: str) -> psutil.Popen:
        where = ["--server", self.product.url, "--environment", self.id, "--data-dir", str(self.data)]
        return self._start([binary(), "worker", *where, *flags], {"REINSMAN_ENVIRONMENT_KEY": self.key})

    def start_sdk_worker(self, workdir: Path) -> psutil.Popen:
        workdir.mkdir()
        command = [sys.executable, "-c", SDK_WORKER, self.product.url, self.id, str(workdir)]
        worker = self._start(command, {"KEY": self.key})
        wait_for(lambda: self.work.stats(self.id).workers_polling, "the worker to poll", seconds=90, every=0.2)
        return worker

    def _start(self, command: list[str], env: dict[str, str]) -> psutil.Popen:
        env = {"PATH": os.environ["PATH"], "HOME": self.product.env["HOME"], "DATA_DIR": str(self.data), **env}
        with self.log.open("ab") as log:
            self._workers.append(psutil.Popen(command, env=env, stdin=subprocess.DEVNULL, stdout=log, stderr=log))
        return self._workers[-1]

    def files(self, name: str) -> list[Path]:
        """Those of that name in any sandbox. A directory may vanish while they are looked for."""
        return [Path(folder, name) for folder, _, names in os.walk(self.data) if name in names]

    def runs(self, command: str) -> bool:
        for process in processes_of(self.data):
            with suppress(psutil.NoSuchProcess):
                if process.cmdline() == command.split():
                    return True
        return False

    def close(self) -> None:
        """Kills the workers and their sandboxes."""
        kill_together(processes_of(self.data))
        while self._workers:
            self._workers.pop().wait()
