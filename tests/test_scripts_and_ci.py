"""`reinsman run` in a script: piped text, the last event, and a checked result."""

import json
import os
import shlex
import signal
import subprocess

import pytest

from rig import Call, Fault, Reply, bash, binary, cli, in_turn, say, wait_for
from rig.product import clean_env

RUN = ("run", "--model", "claude-sonnet-4-5")


@pytest.fixture
def shell(model, project):
    """Runs a script in which `run` is the command."""
    run = shlex.join([binary(), *RUN, "--data-dir", str(project.parent / "data")])
    env = clean_env(model, project.parent / "home")
    return lambda script, **how: subprocess.Popen(
        ["bash", "-c", script.replace("run", run)], cwd=project, env=env, text=True, **how
    )


@pytest.mark.parametrize(
    "script", ["echo KeyError | run why", "echo KeyError >log; run why <log", "(sleep 4; echo KeyError) | run why"]
)
def test_piped_text_follows_the_prompt(shell, model, script):
    assert shell(script).wait(60) == 0
    assert "why\n\n<stdin>\nKeyError\n</stdin>" in json.dumps(model.turns[0].body).replace("\\n", "\n")


def test_an_input_that_nobody_writes_to_does_not_hold_a_run_up(shell):
    with shell("run go", stdin=subprocess.PIPE, stderr=subprocess.PIPE) as run:
        assert run.wait(60) == 0
        assert "Nothing came on standard input" in run.stderr.read()


def test_the_last_event_has_the_answer_the_files_and_the_cost(model, project):
    (project / "old").touch()
    model.script = in_turn(bash("rm old; touch new"), say("All done."))
    events = [json.loads(line) for line in cli(model, project, *RUN, "--json", "go").stdout.splitlines()]
    last = events[-1]
    assert (last["type"], last["stop"], last["answer"]) == ("session.status_idle", "done", "All done.")
    assert last["changed_files"] == [{"path": "new", "change": "added"}, {"path": "old", "change": "removed"}]
    listed = json.loads(cli(model, project, "sessions", "list", "--json").stdout)
    assert 0.001 < last["cost_usd"] == listed["cost"] < 0.1


def test_the_last_event_says_that_a_run_was_interrupted_or_failed(shell, model, project):
    model.script = in_turn(bash("touch began; sleep 600"), Fault(400, "invalid_request_error"))
    with shell("exec run --json go", stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, process_group=0) as run:
        wait_for((project / "began").exists, "the command")
        os.killpg(run.pid, signal.SIGINT)
        last = json.loads(run.stdout.readlines()[-1])
    assert (run.returncode, last["stop"], last["stop_reason"]) == (130, "cancelled", {"type": "end_turn"})
    assert json.loads(cli(model, project, *RUN, "--json", "go").stdout.splitlines()[-1])["stop"] == "failed"


def submit(result):
    return Reply(calls=[Call("submit_result", {"result": result})])


@pytest.fixture
def schema(project):
    count = {"type": "integer", "minimum": 1}
    schema = {"type": "object", "required": ["n"], "properties": {"n": {"$ref": "#/$defs/n"}}, "$defs": {"n": count}}
    (project / "schema.json").write_text("\ufeff" + json.dumps(schema, indent=1), newline="\r\n")
    return ("--output-schema", "schema.json")


def test_a_result_is_checked_against_the_schema(model, project, schema):
    model.script = in_turn(submit({"n": 0}), submit({"n": 2}), submit({"n": 3}))
    done = cli(model, project, *RUN, *schema, "count")
    assert (done.returncode, done.stdout) == (0, '{"n":2}\n')
    assert "input/result/n" in model.turns[1].results[0]
    model.script = in_turn(submit({"n": 3}))
    last = json.loads(cli(model, project, *RUN, *schema, "--json", "count").stdout.splitlines()[-1])
    assert last["result"] == {"n": 3}
    asked = len(model.requests)
    assert cli(model, project, "run", *schema, "--resume", last["session_id"]).stdout == '{"n":3}\n'
    assert len(model.requests) == asked


def test_a_script_can_submit_the_result_which_ends_it(model, project, schema):
    source = """
        const fault = await tools.submit_result({result: {n: 0}}).catch(String);
        await tools.submit_result({result: {n: fault.includes("input/result/n") ? 2 : 1}});
        await tools.bash({command: "touch late"});
    """
    model.script = in_turn(Reply(calls=[Call("run_script", {"script": source})]))
    done = cli(model, project, *RUN, *schema, "count")
    assert (done.returncode, done.stdout, len(model.turns), (project / "late").exists()) == (0, '{"n":2}\n', 1, False)


def test_a_checked_run_reports_all_its_work_also_after_a_reminder(model, project, schema):
    model.script = in_turn(bash("touch made"), say("Forgot."), bash("touch more"), submit({"n": 1}))
    last = json.loads(cli(model, project, *RUN, *schema, "--json", "count").stdout.splitlines()[-1])
    assert (last["result"], [it["path"] for it in last["changed_files"]]) == ({"n": 1}, ["made", "more"])
    assert last["cost_usd"] == json.loads(cli(model, project, "sessions", "list", "--json").stdout)["cost"]
    assert "touch made" in cli(model, project, "attach").stderr
    assert cli(model, project, "undo").returncode == 0
    assert not any((project / name).exists() for name in ("made", "more"))


def test_a_finished_run_that_is_resumed_still_ends_with_its_answer(model, project):
    model.script = in_turn(say("All done."))
    cli(model, project, *RUN, "go")
    assert json.loads(cli(model, project, "run", "--continue", "--json").stdout)["answer"] == "All done."


def test_a_run_with_no_fitting_result_fails(model, project, schema):
    model.script = lambda _: submit({})
    done = cli(model, project, *RUN, *schema, "count")
    assert (done.returncode, done.stdout, len(model.turns)) == (1, "", 3)


@pytest.mark.parametrize(("text", "cause"), [("{", "schema.json: EOF"), ('{"type": "thing"}', "the schema")])
def test_a_bad_schema_is_refused_before_the_model_is_asked(model, project, text, cause):
    (project / "schema.json").write_text(text)
    done = cli(model, project, *RUN, "--output-schema", "schema.json", "count")
    assert (done.returncode, model.requests) == (2, [])
    assert cause in done.stderr
