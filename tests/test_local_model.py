"""A real model, served by llama.cpp and by Ollama."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from local_model.servers import ask, ollama
from rig import binary


@pytest.mark.timeout(300)
@pytest.mark.skipif("SMOL_GGUF" not in os.environ, reason="SMOL_GGUF is not set; scripts/test makes the model")
def test_a_real_model_calls_a_tool_in_the_sandbox_and_ends_its_turn(project):
    (project / "harvest.txt").write_text("quince\n")
    model = ["--model", f"local/{os.environ['SMOL_GGUF']}", "--context-tokens", "4096"]
    model += ["--chat-template", str(Path(__file__).parent / "local_model/tools.jinja")]
    model += [f"--llama-arg={argument}" for argument in ("--temp", "0", "--threads", "1")]
    command = [binary(), "run", *model, "--max-turns", "4", "--json", "Run this command: ls"]
    env = {"PATH": os.environ["PATH"], "HOME": str(project.parent)}
    done = subprocess.run(command, cwd=project, env=env, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    events = [json.loads(line) for line in done.stdout.splitlines()]
    assert (
        next(event for event in events if event["type"] == "agent.tool_result")["content"][0]["text"] == "harvest.txt\n"
    )
    assert events[-1]["stop_reason"] == {"type": "end_turn"}


@pytest.mark.timeout(300)
@pytest.mark.skipif("SMOL_GGUF" not in os.environ, reason="SMOL_GGUF is not set; scripts/test makes the model")
def test_a_real_ollama_gets_the_window_that_was_asked_for_and_cuts_nothing_silently(project):
    settings = Path(__file__).parent / "local_model/no_harness.toml"
    with ollama(Path(os.environ["SMOL_GGUF"]), temperature=0, num_predict=8, num_thread=1) as url:

        def run(prompt):
            command = [binary(), "run", "--model", "ollama/smol", "--context-tokens", "3072", "--config", settings]
            env = {"PATH": os.environ["PATH"], "HOME": str(project.parent), "OLLAMA_HOST": url}
            command += ["--max-turns", "1", "--json", prompt]
            done = subprocess.run(command, cwd=project, env=env, capture_output=True, text=True, check=False)
            return [json.loads(line) for line in done.stdout.splitlines()]

        [end] = [event for event in run("Say hello.") if event["type"] == "span.model_request_end"]
        assert end["model_usage"]["output_tokens"] > 0
        assert ask(f"{url}/api/ps")["models"][0]["context_length"] == 3072
        events = run("one two three four " * 1500)
    assert events[-1]["stop_reason"] == {"type": "retries_exhausted"}
    assert "agent.message" not in [event["type"] for event in events]
