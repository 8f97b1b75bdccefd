"""Real servers for local models, each on a loopback port of its own."""

import json
import os
import socket
import subprocess
import tempfile
import time
import urllib.request
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

HERE = Path(__file__).parent


def ask(url: str, body: Mapping[str, Any] | None = None) -> Any:
    request = urllib.request.Request(
        url, json.dumps(body).encode() if body else None, {"content-type": "application/json"}
    )
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as answer:
        return json.load(answer)


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


@contextmanager
def serving(command: Sequence[str], ready_url: str, env: Mapping[str, str] | None = None) -> Iterator[None]:
    with tempfile.TemporaryFile("w+") as log, subprocess.Popen(command, env=env, stdout=log, stderr=log) as server:
        try:
            while not is_up(ready_url):
                if server.poll() is not None:
                    log.seek(0)
                    raise RuntimeError(f"{command[0]} ended: {log.read()[-2000:]}")
                time.sleep(0.1)
            yield
        finally:
            server.terminate()


def is_up(url: str) -> bool:
    try:
        ask(url)
    except OSError:
        return False
    return True


@contextmanager
def llama_server(model: Path, *arguments: str) -> Iterator[str]:
    """Gives its URL."""
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    with serving(["llama-server", "--model", str(model), "--port", str(port), *arguments], f"{url}/health"):
        yield url


@contextmanager
def ollama(model: Path, **parameters: float) -> Iterator[str]:
    """An Ollama with its default settings, which has a SmolLM2 file as `smol`. Gives its URL."""
    url = f"http://127.0.0.1:{free_port()}"
    with tempfile.TemporaryDirectory() as home:
        env = {"PATH": os.environ["PATH"], "HOME": home, "OLLAMA_HOST": url, "OLLAMA_NO_CLOUD": "1"}
        lines = [f"FROM {model.resolve()}", f'TEMPLATE """{(HERE / "smollm2.gotmpl").read_text()}"""']
        lines += [f"PARAMETER {name} {value}" for name, value in parameters.items()]
        modelfile = Path(home, "Modelfile")
        modelfile.write_text("\n".join(lines))
        with serving(["ollama", "serve"], f"{url}/api/version", env):
            subprocess.run(["ollama", "create", "smol", "--file", modelfile], env=env, capture_output=True, check=True)
            yield url
