"""Has SmolLM2-1.7B do a task in a clone of this repository, under the default harness, through each server.

python3 main_job.py MODEL.gguf [--through local|ollama]

It prints what the terminal shows, and fails unless each run ends well, with the right file and at least two calls.
"""

import argparse
import json
import os
import shlex
import subprocess
import sys
import tempfile
import tomllib
from collections.abc import Mapping, Sequence
from pathlib import Path

from servers import HERE, ollama

ROOT = HERE.parent.parent
REINSMAN = os.path.abspath(os.environ.get("REINSMAN_BIN") or ROOT / "target/debug/reinsman")
TASK = "Run two bash commands. The first is `sed -i s/110/100/ rustfmt.toml`. The second is `git diff --stat`."
# A model this small is thrown by any change in its prompt, so the clone is always at this commit.
COMMIT = "37107dc"
REPLY_TOKENS = 300


def through_local(model: Path) -> list[str]:
    flags = ["--model", f"local/{model.resolve()}", "--chat-template", str(HERE / "smollm2.jinja")]
    flags += [f"--llama-arg={argument}" for argument in ("--temp", 0, "--predict", REPLY_TOKENS)]
    return faults_of_run(flags, {})


def through_ollama(model: Path) -> list[str]:
    with ollama(model, temperature=0, num_predict=REPLY_TOKENS) as url:
        return faults_of_run(["--model", "ollama/smol"], {"OLLAMA_HOST": url})


def faults_of_run(flags: Sequence[str], variables: Mapping[str, str]) -> list[str]:
    with tempfile.TemporaryDirectory() as home:
        clone = Path(home, "reinsman")
        subprocess.run(["git", "clone", "--quiet", "--no-local", ROOT, clone], check=True)
        subprocess.run(["git", "checkout", "--quiet", "-B", "main", COMMIT], cwd=clone, check=True)
        env = {"PATH": os.environ["PATH"], "HOME": home, **variables}
        arguments = ["run", *flags, "--max-turns", "8", TASK]
        print(f"$ reinsman {shlex.join(arguments)}", flush=True)
        status = subprocess.run([REINSMAN, *arguments], cwd=clone, env=env, stderr=sys.stdout, check=False).returncode
        calls = count_calls(env)
        width = tomllib.loads((clone / "rustfmt.toml").read_text())["max_width"]
        print(f"[exit status {status}, {calls} calls, max_width is {width}]\n", flush=True)
        checks = {
            f"the exit status is {status}": status == 0,
            "there were fewer than two calls": calls >= 2,
            "max_width is not 100": width == 100,
        }
        return [fault for fault, holds in checks.items() if not holds]


def count_calls(env: Mapping[str, str]) -> int:
    def sessions(*arguments: str) -> list[str]:
        return subprocess.check_output([REINSMAN, "sessions", *arguments, "--json"], env=env, text=True).splitlines()

    events = [line for session in sessions("list") for line in sessions("show", json.loads(session)["id"])]
    return sum(json.loads(event)["type"] == "agent.tool_use" for event in events)


def main() -> int:
    servers = {"local": through_local, "ollama": through_ollama}
    parser = argparse.ArgumentParser(description="Runs the main job with a real model.")
    parser.add_argument("model", type=Path)
    parser.add_argument("--through", choices=servers)
    arguments = parser.parse_args()
    chosen = [arguments.through] if arguments.through else list(servers)
    faults = [f"{name}: {fault}" for name in chosen for fault in servers[name](arguments.model)]
    print("\n".join(faults) or "Passed.")
    return int(bool(faults))


if __name__ == "__main__":
    sys.exit(main())
