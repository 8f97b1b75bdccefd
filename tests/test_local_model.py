"""The main job, with a real model served by llama.cpp."""

import json
import os
import subprocess
from pathlib import Path

import pytest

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
