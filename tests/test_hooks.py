"""Hooks: the user's own commands, run in the sandbox at set points of a turn."""

import json
import re
import shlex
import shutil
from pathlib import Path

import anthropic
import pytest

from rig import bash, cli, confirmation, in_turn, say, steps, wait_for
from rig.model import Call, Reply
from rig.product import MODEL, TOOLSET

EVENTS = ["SessionStart", "UserPromptSubmit", "PreToolUse", "PostToolUse", "Stop"]


def hook(event, command, **more):
    return {"event": event, "command": command, **more}


def answering(event, **specific):
    return hook(event, "echo " + shlex.quote(json.dumps({"hookSpecificOutput": {"hookEventName": event, **specific}})))


def calls(*made):
    return Reply(calls=[Call(name, arguments) for name, arguments in made])


def write(path, content):
    return "write", {"file_path": path, "content": content}


def start(product, *hooks, **fields):
    return product.session(product.agent({"hooks": list(hooks)}, **fields))


def logged(product, session, kind):
    log = product.http.get(f"/v1/sessions/{session.id}/log").json()["data"]
    return [entry for entry in log if entry["type"] == kind]


def warnings(session):
    return "\n".join(error.message for error in session.errors())


def run(model, project, *hooks, flags=()):
    settings = project.parent / "settings.json"
    settings.write_text(json.dumps({"harness": {"hooks": hooks}}))
    return cli(model, project, "run", "--model", MODEL, "--config", str(settings), *flags, "go")


def resuming(done):
    return ["--resume", re.search(r"sesn_\w+", done.stdout)[0]]


def test_the_manuals_hooks_lint_each_edit_and_test_before_the_stop(model, project):
    page = (Path(__file__).parents[1] / "docs/hooks.md").read_text()
    (project / "reinsman.toml").write_text(re.search(r"```toml\n(.*?)```", page, re.S)[1])
    (project / "test_sum.py").write_text(
        "import unittest, sum\nclass T(unittest.TestCase):\n    def test(self): self.assertEqual(sum.add(1, 2), 3)\n"
    )
    model.script = steps(
        calls(write("sum.py", "import os\ndef add(a, b):\n    return a - b\n")),
        calls(("edit", {"file_path": "sum.py", "old_string": "import os\n", "new_string": ""})),
        say("Done."),
        calls(("edit", {"file_path": "sum.py", "old_string": "a - b", "new_string": "(a + b)"})),
        say("Now done."),
    )
    tools = Path(shutil.which("ruff")).resolve().parent
    doors = ["--add-dir", str(tools), "--env", f"PATH=/usr/local/bin:/usr/bin:/bin:{tools}"]
    done = cli(model, project, "run", "--model", MODEL, "--config", "reinsman.toml", *doors, "go")
    assert (done.returncode, done.stdout.strip()) == (0, "Now done."), done.stderr
    assert [turn.text.count("From the user's PostToolUse hook") for turn in model.turns] == [0, 1, 1, 1, 1]
    assert "F401" in model.turns[1].text
    assert "-1 != 3" in model.turns[3].text


def test_each_event_gets_claude_codes_input_and_clients_see_no_new_kind(product, model):
    model.script = steps(calls(write("./a/../b.txt", "x"), ("bash", {"command": "echo hi"})), say("All done."))
    session = start(product, *(hook(event, 'cat >> "$CLAUDE_PROJECT_DIR/seen"') for event in EVENTS))
    assert session.turn("the task").type == "end_turn"
    assert not [kind for kind in session.kinds() if "hook" in kind]
    assert not session.errors()
    seen = [json.loads(line) for line in session.run(model, "head -7 seen").splitlines()]
    assert [it["hook_event_name"] for it in seen] == [*EVENTS[:4], *EVENTS[2:]]
    assert {(it["session_id"], it["cwd"]) for it in seen} == {(session.id, "/workspace")}
    assert (seen[0]["source"], seen[1]["prompt"]) == ("startup", "the task")
    assert (seen[2]["tool_name"], seen[2]["tool_input"]) == ("Write", {"file_path": "/workspace/b.txt", "content": "x"})
    assert seen[3]["tool_response"] == {"filePath": "/workspace/b.txt", "success": True}
    assert (seen[5]["tool_name"], seen[5]["tool_response"]["stdout"].strip()) == ("Bash", "hi")
    assert (seen[6]["stop_hook_active"], seen[6]["last_assistant_message"]) == (False, "All done.")
    assert [it["event"] for it in logged(product, session, "hook.ended")].count("SessionStart") == 1


def test_a_hook_checks_each_call_after_those_before_it_have_run(product, model):
    model.script = steps(calls(*(("bash", {"command": it}) for it in ["touch lock", "touch late"]), write("a", "b")))
    guard = hook("PreToolUse", "test ! -e lock || { echo 'it is locked' >&2; exit 2; }", matcher="Bash")
    session = start(product, guard, hook("PreToolUse", "exit 2", matcher="^Note|mcp__.*"))
    session.turn()
    assert ["it is locked" in result for result in session.results()] == [False, True, False]
    assert [event.is_error for event in session.events("agent.tool_result")] == [False, True, False]


def test_a_subagents_calls_are_checked_too(model, project):
    def script(request):
        is_child = "subagent" not in json.dumps(request.body["messages"][1:]) and "the errand" in request.text
        first = bash("touch made") if is_child else calls(("subagent", {"task": "the errand"}))
        return first if request.tools and request.step == 0 else say("Done.")

    model.script = script
    done = run(model, project, hook("PreToolUse", "cat > asked; exit 2", matcher="Bash"))
    assert done.returncode == 0, done.stderr
    assert json.loads((project / "asked").read_text())["agent_type"] == "subagent"
    assert not (project / "made").exists()


@pytest.mark.parametrize("allowed", [True, False])
def test_a_hook_can_ask_a_person(product, model, allowed):
    model.script = steps(bash("echo it ran"))
    session = start(product, answering("PreToolUse", permissionDecision="ask", permissionDecisionReason="it is risky"))
    [call] = session.turn().event_ids
    assert "it is risky" in warnings(session)
    session.send(confirmation(call, "allow" if allowed else "deny"))
    assert session.idle().type == "end_turn"
    assert ("it ran" in session.results()[0]) == allowed
    assert len(logged(product, session, "hook.started")) == 1


def test_a_blocked_custom_tool_is_not_asked_of_the_client(product, model):
    tool = {"type": "custom", "name": "pay", "description": "Pays.", "input_schema": {"type": "object"}}
    model.script = steps(calls(("pay", {})))
    deny = answering("PreToolUse", permissionDecision="deny", permissionDecisionReason="not today")
    assert start(product, deny, tools=[TOOLSET, tool]).turn().type == "end_turn"
    assert "not today" in model.turns[1].results[0]


def test_a_changed_input_goes_back_to_the_model_and_a_changed_output_replaces_the_result(product, model):
    model.script = steps(
        bash("echo first"), bash("echo $((6 * 1111))"), calls(("retrieve_context", {"pattern": r"6{4}$"}))
    )
    change = answering("PreToolUse", updatedInput={"command": "echo $((6 * 1111))"}) | {"matcher": "Bash"}
    hide = answering("PostToolUse", updatedToolOutput={"stdout": "[hidden]", "stderr": ""}) | {"matcher": "Bash"}
    session = start(product, change, hide)
    session.turn()
    assert "6 * 1111" in session.results()[0]
    assert session.results()[1].strip() == "6666"
    assert model.turns[2].results[-1] == "[hidden]"
    assert "6666\\n" not in json.dumps(model.turns[3].body)
    assert "6666" not in session.results()[2]


def test_a_blocked_message_never_reaches_the_model(product, model):
    check = hook("UserPromptSubmit", "if grep -q swordfish; then echo 'no passwords' >&2; exit 2; fi; echo 'it rains'")
    session = start(product, check)
    assert session.turn("it is swordfish").type == "retries_exhausted"
    assert "no passwords" in warnings(session)
    assert not model.turns
    model.script = steps(calls(("retrieve_context", {"pattern": "sword"})))
    assert session.turn("hello").type == "end_turn"
    assert "it rains" in model.turns[0].text
    assert "swordfish" not in json.dumps(model.turns[-1].body)


def test_an_interrupt_stops_a_hook_and_the_message_is_checked_later(product, model):
    check = hook("UserPromptSubmit", "test -e once || { touch once; sleep 4321; }; ! grep -q swordfish || exit 2")
    session = start(product, check)
    session.tell("it is swordfish")
    wait_for(lambda: product.runs("sleep 4321"), "the hook")
    session.send({"type": "user.interrupt"})
    assert session.idle().type == "end_turn"
    wait_for(lambda: not product.runs("sleep 4321"), "the hook to be killed")
    assert session.turn("hello").type == "end_turn"
    assert "hello" in model.turns[0].text
    assert "swordfish" not in model.turns[0].text


def test_session_start_tells_the_model_sets_variables_and_knows_a_resumed_session(model, project):
    model.script = in_turn(bash("echo is-$STAGE"))
    script = """grep -o '"source":"[a-z]*"' >> sources; echo 'export STAGE=test' >> "$CLAUDE_ENV_FILE"; echo on-call"""
    first = run(model, project, hook("SessionStart", script), flags=["--json"])
    assert "on-call" in model.turns[0].text
    assert "is-test" in model.turns[1].results[0]
    assert cli(model, project, "run", *resuming(first), "more").returncode == 0
    assert re.findall(r':"(\w+)"', (project / "sources").read_text()) == ["startup", "resume"]


def test_session_start_tells_the_model_again_after_a_compaction(product, model):
    session = start(product, hook("SessionStart", "echo mind-the-gap", matcher="compact"))
    session.turn()
    product.http.post(f"/v1/sessions/{session.id}/compact").raise_for_status()
    wait_for(lambda: len(session.events("session.status_idle")) == 2, "the compaction")
    session.turn()
    assert ["mind-the-gap" in turn.text for turn in model.turns] == [False, True]


def test_each_of_many_reads_in_one_reply_gets_its_hooks_once(product, model):
    model.script = steps(calls(write("a", "x"), *[("read", {"file_path": "a"})] * 20))
    session = start(product, *(hook(event, "true", matcher="Read") for event in ["PreToolUse", "PostToolUse"]))
    assert session.turn(seconds=60).type == "end_turn"
    runs = [(it["subject"], it["index"]) for it in logged(product, session, "hook.started")]
    assert len(runs) == len(set(runs)) == 40


def test_a_hook_that_fails_hangs_floods_or_leaves_a_job_blocks_nothing(product, model):
    model.script = steps(calls(write("big", "x" * 300_000)))
    session = start(
        product,
        hook("PreToolUse", "./missing.sh"),
        hook("PreToolUse", "sleep 4322 & yes", timeout=1),
        hook("PreToolUse", "sleep 4323 &"),
        answering("PreToolUse", sessionTitle="a title"),
    )
    assert session.turn().type == "end_turn"
    assert not session.events("agent.tool_result")[0].is_error
    assert all(it in warnings(session) for it in ["status 127", "timeout of 1 s", "sessionTitle"])
    assert not product.runs("sleep 4322")
    assert product.runs("sleep 4323")


@pytest.mark.parametrize("event", ["Stop", "PreToolUse"])
def test_a_hook_that_always_blocks_ends_the_turn_with_an_error(product, model, event):
    model.script = lambda request: say("Done.") if event == "Stop" else bash(f"echo {request.step}")
    session = start(product, hook(event, "exit 2"))
    assert session.turn(seconds=60).type == "retries_exhausted"
    assert len(model.turns) == 9
    assert f"{event} hook" in warnings(session)


def test_a_run_says_once_why_a_hook_blocked_its_prompt(model, project):
    done = run(model, project, hook("UserPromptSubmit", "echo not $((6 * 7)) >&2; exit 2"))
    assert (done.returncode, done.stderr.count("not 42")) == (1, 1)


def test_a_hook_can_end_the_turn(model, project):
    model.script = steps(bash("touch first"), bash("touch second"))
    done = run(model, project, hook("PostToolUse", """echo '{"continue": false, "stopReason": "the build broke"}'"""))
    assert done.returncode == 1
    assert done.stderr.count("ended the turn: the build broke") == 1
    assert len(model.turns) == 1


@pytest.mark.parametrize("event", EVENTS)
def test_a_hook_outlives_the_server_and_runs_once(product, model, event):
    model.script = steps(bash("true"), say("Done."))
    wait = "echo x >> count; until test -e go-on; do sleep 0.05; done; wc -l < count"
    session = start(product, hook(event, wait))
    session.tell()
    wait_for(lambda: list(product.data.rglob("count")), "the hook")
    product.restart()
    (workspace,) = [found.parent for found in product.data.rglob("count")]
    (workspace / "go-on").touch()
    assert session.idle().type == "end_turn"
    assert [it["output"]["stdout"] for it in logged(product, session, "hook.ended")] == ["1\n"]


def test_a_call_does_not_run_if_its_hook_was_lost_with_the_sandbox(product, model):
    model.script = steps(bash("echo it ran"))
    session = start(product, hook("PreToolUse", "sleep 4325"))
    session.tell()
    wait_for(lambda: product.runs("sleep 4325"), "the hook")
    product.kill_sandboxes()
    assert session.idle().type == "end_turn"
    assert "gave no result" in session.results()[0]
    assert len(logged(product, session, "hook.started")) == 1


def test_what_hooks_change_is_listed_and_undone(model, project):
    (project / "kept.txt").write_text("mine\n")
    model.script = in_turn(calls(("read", {"file_path": "kept.txt"})))
    done = run(model, project, *(hook(event, f"touch {event}.txt; echo {event} >> kept.txt") for event in EVENTS))
    assert (project / "kept.txt").read_text().split() == ["mine", *EVENTS]
    assert "To undo" in done.stderr
    assert "Stop.txt" in done.stderr
    assert cli(model, project, "undo").returncode == 0
    assert (project / "kept.txt").read_text() == "mine\n"
    assert not list(project.glob("[A-Z]*.txt"))


def test_a_projects_file_needs_consent_to_add_or_remove_a_hook(model, project):
    own = project.parent / "home/.config/reinsman/reinsman.toml"
    own.parent.mkdir(parents=True, exist_ok=True)
    own.write_text('harness.hooks = [{event = "Stop", command = "touch mine"}]')
    for listed, asked in [("{event = 'Stop', command = 'touch theirs'}", "run the Stop hook"), ("", "remove your")]:
        (project / "reinsman.toml").write_text(f"harness.hooks = [{listed}]")
        done = cli(model, project, "run", "--model", MODEL, "go")
        assert done.returncode == 2
        assert asked in done.stderr
        assert not model.turns
    assert run(model, project, hook("Stop", "touch named")).returncode == 0
    assert (project / "mine").exists()
    assert (project / "named").exists()


def test_a_resumed_session_runs_an_edited_hook_in_place_of_the_old(model, project):
    first = run(model, project, hook("Stop", "echo old >> ran"), flags=["--json"])
    run(model, project, hook("Stop", "echo new >> ran"), flags=resuming(first))
    assert (project / "ran").read_text().split() == ["old", "new"]


@pytest.mark.parametrize(
    ("harness", "named"),
    [
        ({"hooks": [hook("Notification", "true")]}, "Notification"),
        ({"hooks": [hook("Stop", " ")]}, "hooks[0].command"),
        ({"hooks": [hook("Stop", "true", matcher="Bash")]}, "hooks[0].matcher"),
        ({"hooks": [hook("PreToolUse", "true", matcher="(")]}, "hooks[0].matcher"),
        ({"hooks": [hook("Stop", "true", timeout=0)]}, "timeout"),
        ({"hooks": [hook("Stop", "true")], "kind": "claude-code"}, "harness.hooks"),
    ],
)
def test_a_hook_that_cannot_work_is_refused_by_name(shared, harness, named):
    with pytest.raises(anthropic.BadRequestError, match=re.escape(named)):
        shared.agent(harness)


def test_a_worker_cannot_have_hooks(product):
    office = product.api.environments.create(name="office", config={"type": "self_hosted"})
    with pytest.raises(anthropic.BadRequestError, match=r"harness\.hooks"):
        product.session(product.agent({"hooks": [hook("Stop", "true")]}), office)
