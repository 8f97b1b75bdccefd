"""The engine that `tests/backends/with-engine` started, if it did. Every server and command of the rig then uses it."""

from __future__ import annotations

import os
import subprocess
from pathlib import Path

BACKEND = os.environ.get("TEST_BACKEND")

_CLIENT = ("DOCKER_HOST", "DOCKER_CONFIG", "CONTAINERS_CONF", "CONTAINERS_STORAGE_CONF", "KUBECONFIG", "KUBECACHEDIR")
_FLAGS = {"TEST_BACKEND": "", "TEST_IMAGE": "_IMAGE", "TEST_HOST": "_HOST", "TEST_ARGUMENT": "_ARG"}


def variables() -> dict[str, str]:
    if not BACKEND:
        return {}
    names = {name: name for name in _CLIENT} | {name: f"REINSMAN_SANDBOX{end}" for name, end in _FLAGS.items()}
    given = {new: os.environ[name] for name, new in names.items() if name in os.environ}
    # The sandboxes of a finished case must soon make room.
    return {**given, "REINSMAN_SANDBOX_LINGER": "20"}


def output(*command: str, stdin: str | None = None) -> str:
    return subprocess.run(command, input=stdin, check=True, stdout=subprocess.PIPE, text=True).stdout


def ssh_directory() -> Path:
    return Path("~guest/.cache/reinsman").expanduser()


def sandboxes() -> set[str]:
    """The names of the containers, pods or directories that the engine has, live or not."""
    if BACKEND == "ssh":
        return {path.stem for path in ssh_directory().glob("*")}
    if BACKEND == "kubernetes":
        return set(output("kubectl", "get", "pods", "--output=jsonpath={.items[*].metadata.name}").split())
    return set(output(str(BACKEND), "ps", "--all", "--format={{.Names}}").split())
