"""The real Harbor, and `eval` on its tasks, in a real Docker. scripts/test-harbor runs this."""

import json
import os
import shutil
import subprocess
import warnings
from pathlib import Path

import pytest

from rig import Call, Reply, bash, binary, cli, engine, say, steps, wait_for
from rig.product import clean_env
from test_command_line import started
from test_evals import evaluate, outcomes
from test_harbor_formats import EXAMPLE, MODEL, exported, varied_session

HARBOR = os.environ.get("HARBOR")
if not HARBOR:
    warnings.warn("Harbor and its tasks were NOT TESTED: run scripts/test-harbor", stacklevel=1)
    pytest.skip("no Harbor", allow_module_level=True)

pytestmark = pytest.mark.timeout(600)
IMAGE = os.environ["TEST_IMAGE"]
SOLUTION = (EXAMPLE / "serve-greeting/solution/solve.sh").read_text()
ONCE = ("--repeats", "1")


@pytest.fixture
def task(project):
    """The shipped task, on the image that this engine has."""
    folder = shutil.copytree(EXAMPLE, project / "suite") / "serve-greeting"
    recipe = folder / "environment/Dockerfile"
    recipe.write_text(recipe.read_text().replace("docker.io/library/python:3.13-slim", IMAGE))
    yield folder
    assert engine.sandboxes() == set()


def validate(path):
    command = [Path(HARBOR).with_name("python"), "-m", "harbor.utils.trajectory_validator", path]
    subprocess.run(command, check=True, env={"HARBOR_TELEMETRY": "off", "LITELLM_LOCAL_MODEL_COST_MAP": "True"})


def harbor(model, project, task, manifest):
    """The folder of the one trial, and its result."""
    plugins = Path(os.environ["DOCKER_CONFIG"], "cli-plugins")
    plugins.mkdir(parents=True, exist_ok=True)
    shutil.copy(shutil.which("docker-compose") or os.environ["COMPOSE"], plugins)
    # Compose would build with a plugin that may be missing, and this engine can make no network.
    engine.output("docker", "build", "--quiet", "--network=none", "--tag=greeting", str(task / "environment"))
    (task / "task.toml").write_text(f'{manifest}\n[environment]\ndocker_image = "greeting"\nenv.FROM_TASK = "quince"')
    (project / "offline.yaml").write_text("services: {main: {network_mode: none}}")
    env = {name: value for name, value in clean_env(model, project / "home").items() if "SANDBOX" not in name}
    env |= {"REINSMAN_BIN": binary(), "PYTHONPATH": str(EXAMPLE.parents[1] / "python"), "PYTHONDONTWRITEBYTECODE": "1"}
    env |= {"HARBOR_TELEMETRY": "off", "LITELLM_LOCAL_MODEL_COST_MAP": "True"}
    flags = ["--agent", "reinsman.harbor:Reinsman", "--model", "anthropic/claude-sonnet-4-5", "--ak", "max_turns=9"]
    command = [HARBOR, "run", "--path", task, *flags, "--extra-docker-compose", "offline.yaml"]
    subprocess.run(command, cwd=project, env=env, check=True, stdin=subprocess.DEVNULL)
    (result,) = project.glob("jobs/*/*/result.json")
    return result.parent, json.loads(result.read_text())


def test_harbor_runs_reinsman_and_finds_its_server_still_running(model, project, task):
    model.script = steps(bash("pwd; env; cat /proc/[0-9]*/environ; ls /tests"), bash(SOLUTION), say("Serving."))
    trial, result = harbor(model, project, task, "")
    assert (result["exception_info"], result["verifier_result"]["rewards"]) == (None, {"reward": 1.0})
    assert {"bash", "web_fetch"} & set(model.turns[0].tools) == {"bash"}
    assert result["agent_result"]["n_output_tokens"] == 20 * len(model.requests)
    seen = model.turns[1].results[0]
    assert all(text in seen for text in ("/app\n", "FROM_TASK=quince", "IMAGE=test", "No such file"))
    assert model.env["ANTHROPIC_API_KEY"] not in seen
    validate(trial / "agent/trajectory.json")


def test_a_trial_that_runs_out_of_time_keeps_its_trajectory(model, project, task):
    model.script = steps(bash("id -un; sleep 600"))
    trial, result = harbor(model, project, task, '[agent]\ntimeout_sec = 20\nuser = "daemon"')
    assert result["exception_info"]["exception_type"] == "AgentTimeoutError"
    assert result["verifier_result"]["rewards"] == {"reward": 0.0}
    assert "daemon\\n" in (trial / "agent/trajectory.json").read_text()


def test_harbor_takes_an_exported_session(model, project):
    trajectory = exported(model, project, varied_session(model, project))
    (project / "trajectory.json").write_text(json.dumps(trajectory))
    validate(project / "trajectory.json")


def test_the_shipped_task_fails_untouched_and_passes_with_its_solution(model, project, task):
    done = cli(model, project, "eval", "suite", "--verify")
    assert (done.returncode, done.stdout.split()) == (0, ["proved", "serve-greeting"]), done.stderr


def test_eval_tests_the_live_container_and_keeps_the_tests_from_the_agent(model, project, task):
    model.script = steps(bash("ls /tests /solution"), bash(SOLUTION))
    status, report = evaluate(model, project, "--repeats", "2")
    assert (status, [trial["score"] for trial in report["trials"]]) == (0, [10, 10])
    assert all(r.results[0].count("No such file") == 2 for r in model.turns if r.step)
    assert "Working directory: /app" in model.turns[0].text

    model.script = steps(bash("""echo '{"reward": 1}' > /logs/verifier/reward.json"""))
    status, report = evaluate(model, project, *ONCE)
    assert (status, report["trials"][0]["reason"][:15]) == (1, "its reward is 0")


def test_a_task_has_its_users_variables_files_and_named_rewards(model, project, task):
    (task / "environment/Dockerfile").rename(task / "environment/start")
    (task / "task.toml").write_text(f"""
        agent.user = 1
        verifier.env.GIVEN = "${{WORD}}"
        environment = {{ docker_image = "{IMAGE}", workdir = "/srv", cpus = 1, memory = "1G" }}""")
    rewards = """echo '{"one": 1, "other": 0.5}' > /logs/verifier/reward.json"""
    (task / "tests/test.sh").write_text(
        f'[ "$(id -u) $(stat -c %u /tmp/made) $GIVEN $(ls)" = "0 1 a start" ] && {rewards}'
    )
    model.script = steps(Reply(calls=[Call("write", {"file_path": "/tmp/made", "content": ""})]))
    _, report = evaluate(model, project, *ONCE, "--env", "WORD=a", "--task-network", "none")
    assert (outcomes(report), report["trials"][0]["score"]) == (["failed"], 5)


def test_an_image_that_cannot_be_built_is_an_error_and_no_failure(model, project, task):
    (task / "environment/Dockerfile").write_text(f"FROM {IMAGE}\nRUN false")
    status, report = evaluate(model, project, *ONCE)
    assert (status, outcomes(report), model.requests) == (3, ["error"], [])


def test_a_killed_evaluation_starts_its_run_again_in_a_new_container(model, project, task):
    model.script = steps(bash("rm greeting.txt"), say("never", delay=600))
    with started(model, project, "eval", "suite", *MODEL, *ONCE) as process:
        evaluation = next(line for line in process.stderr if "--resume" in line).split()[-1]
        wait_for(lambda: len(model.turns) == 2, "the second step", seconds=120)
    model.script = steps(bash(SOLUTION))
    assert evaluate(model, project, *ONCE, "--resume", evaluation)[0] == 0


def test_ablate_runs_each_arm_in_a_container_of_its_own(model, project, task):
    model.script = steps(bash(SOLUTION))
    _, report = evaluate(model, project, *ONCE, "--parts", "todos", command="ablate")
    assert outcomes(report) == ["passed"] * 2
