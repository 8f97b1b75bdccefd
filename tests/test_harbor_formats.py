"""Harbor's formats, as far as they need neither Harbor nor Docker. test_harbor.py has the rest."""

import json
import re
import shutil
from pathlib import Path

import pytest

from rig import Call, Fault, Reply, bash, cli, in_turn, say

MODEL = ("--model", "claude-sonnet-4-5")
EXAMPLE = Path(__file__).parents[1] / "suites/harbor"


def exported(model, project, session):
    done = cli(model, project, "sessions", "export", session, "--format", "atif")
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def varied_session(model, project):
    calls = [Call("bash", {"command": "echo $((6*7))"}), Call("read", {"file_path": "absent"})]
    model.script = in_turn(
        Fault(529, "overloaded_error", headers={"retry-after": "0"}),
        Reply("Looking.", calls, thinking="Hm."),
        Reply(calls=[Call("subagent", {"task": "count the quinces"})]),
        bash("echo three"),
        say("Three."),
        say("All done."),
    )
    return re.search(r"sesn_\w+", cli(model, project, "run", *MODEL, "go").stderr)[0]


def test_a_trajectory_has_each_reply_with_its_calls_and_results(model, project):
    trajectory = exported(model, project, varied_session(model, project))
    steps = trajectory["steps"]
    assert [step["step_id"] for step in steps] == list(range(1, len(steps) + 1))
    assert [(step["source"], step["message"] == "go") for step in steps[:2]] == [("system", False), ("user", True)]
    failed, looking, delegating, last = [step for step in steps if step["source"] == "agent"]
    assert "scripted fault" in failed["extra"]["error"]
    assert (looking["message"], looking["reasoning_content"], last["message"]) == ("Looking.", "Hm.", "All done.")
    results = {result["source_call_id"]: result for result in looking["observation"]["results"]}
    counted, missing = (results[call["tool_call_id"]] for call in looking["tool_calls"])
    assert (counted["content"], missing["extra"]) == ("42\n", {"is_error": True})
    assert "bash" in [tool["function"]["name"] for tool in trajectory["agent"]["tool_definitions"]]

    (helper,) = trajectory["subagent_trajectories"]
    (answer,) = delegating["observation"]["results"]
    assert answer["subagent_trajectory_ref"] == [{"trajectory_id": helper["trajectory_id"]}]
    assert any("count the quinces" in step["message"] for step in helper["steps"] if step["source"] == "user")
    assert trajectory["final_metrics"]["total_completion_tokens"] == 20 * (len(model.requests) - 1)


def test_a_trajectory_leaves_out_what_was_rewound(model, project):
    session = re.search(r"sesn_\w+", cli(model, project, "run", *MODEL, "first").stderr)[0]
    cli(model, project, "run", "--resume", session, "second")
    turn = json.loads(cli(model, project, "sessions", "turns", session, "--json").stdout.splitlines()[-1])
    cli(model, project, "sessions", "rewind", session, turn["before"])
    steps = exported(model, project, session)["steps"]
    assert [step["message"] for step in steps if step["source"] == "user"] == ["first"]
    assert cli(model, project, "sessions", "export", session, "--format", "atif", "--files").returncode == 2


@pytest.mark.parametrize(
    ("path", "text", "cause"),
    [
        ("environment/docker-compose.yaml", "", "Compose"),
        ("task.toml", "[environment]\ngpus = 1", "GPU"),
        ("task.toml", "[environment]\nos = 'Windows'", "Windows"),
        ("task.toml", "[[steps]]\nname = 'one'", "several steps"),
        ("task.toml", "[verifier]\nenvironment_mode = 'separate'", "separate container"),
        ("task.toml", "[agent]\ntimeout_sec = -1", "above 0"),
        ("task.toml", "[environment]\ngpus = 0\nmemory = '2G'\nmcp_servers = []", "--task-network bridge"),
        ("task.toml", "[verifier.env]\nKEY = '${ANTHROPIC_API_KEY}'", "--env ANTHROPIC_API_KEY"),
        ("instruction.md", "<!-- canary GUID 1 -->\r\n", "instruction.md is empty"),
    ],
)
def test_a_task_that_cannot_run_as_it_asks_is_refused_by_name(model, project, path, text, cause):
    shutil.copytree(EXAMPLE, project / "suite")
    (project / "suite/serve-greeting" / path).write_text(text)
    done = cli(model, project, "eval", "suite", *MODEL)
    assert (done.returncode, model.requests) == (2, [])
    assert cause in done.stderr
