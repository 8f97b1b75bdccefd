"""The library's examples, which `cargo test` or `cargo build --examples` builds."""

import subprocess
from pathlib import Path

from rig import Call, Reply, bash, binary, say, steps
from rig.product import clean_env


def example(model, project, name, *args):
    command = [Path(binary()).parent / "examples" / name, *args]
    env = clean_env(model, project.parent / "home")
    return subprocess.run(command, cwd=project, env=env, stdout=subprocess.PIPE, text=True, check=True).stdout.strip()


def test_one_call_gives_a_working_agent(model, project):
    model.script = steps(bash("touch made"), say("Made it."))
    assert example(model, project, "hello") == "Made it."
    assert (project / "made").exists()


def test_a_rust_tool_leads_to_a_typed_result(model, project):
    calls = [Call("stock", {"name": "bolt"}), Call("submit_result", {"result": {"quantity": 38}})]
    model.script = steps(*(Reply(calls=[call]) for call in calls))
    assert example(model, project, "tools") == "Order 38."
    assert model.turns[-1].results == ["12"]


def test_each_step_is_taken_by_another_process(model, project):
    model.script = steps(bash("touch made"), say("One file."))
    stop, session = example(model, project, "steps").split(": ")
    assert (stop, (project / "made").exists()) == ("paused after the model", False)
    assert example(model, project, "steps", session) == f"paused after the tools: {session}"
    assert (len(model.turns), (project / "made").exists()) == (1, True)
    assert example(model, project, "steps", session) == "One file."
