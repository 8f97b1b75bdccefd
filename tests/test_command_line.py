"""`run`, `sessions` and `doctor`, with no server and no terminal."""

import json
import os
import re
import shlex
import signal
import socket
import subprocess
from contextlib import contextmanager

import pytest

from rig import Call, Fault, Reply, bash, binary, cli, in_turn, say, steps, wait_for
from rig.product import clean_env, kill_together, processes_of
from rig.services import Host, mcp_server

RUN = ("run", "--model", "claude-sonnet-4-5")


@contextmanager
def started(model, project, *args, env=None, **streams):
    """A command in a process group of its own, as a shell starts it."""
    data = project.parent / "data"
    streams = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **streams}
    env = {**clean_env(model, project.parent / "home"), **(env or {})}
    command = [binary(), *args, "--data-dir", str(data)]
    with subprocess.Popen(command, cwd=project, env=env, text=True, process_group=0, **streams) as process:
        try:
            yield process
        finally:
            kill_together(processes_of(data))


def lines(output):
    return [json.loads(line) for line in output.splitlines()]


def only_session(model, project):
    (session,) = lines(cli(model, project, "sessions", "list", "--json").stdout)
    return session


def test_the_answer_is_on_stdout_and_plain_progress_on_stderr(model, project):
    looking = Reply("Looking.", [Call("bash", {"command": "echo quince | tee made; touch ../outside"})])
    model.script = steps(looking, say("All done."))
    done = cli(model, project, *RUN, "go")
    assert (done.returncode, done.stdout) == (0, "All done.\n")
    assert done.stderr.startswith("Looking.\n• bash echo quince | tee made; touch ../outside\n  quince\n")
    assert "$0.0" in done.stderr
    assert f"--resume {only_session(model, project)['id']}" in done.stderr
    assert (project / "made").exists()
    assert not (project.parent / "outside").exists()


def test_json_has_the_public_events_and_sessions_show_repeats_them(model, project):
    model.script = steps(bash("true"), say("ok"))
    events = lines(cli(model, project, *RUN, "--json", "go").stdout)
    assert (events[0]["type"], events[-1]["type"]) == ("session.status_running", "session.status_idle")
    assert [events[-1].pop(it) for it in ("stop", "answer", "changed_files", "cost_usd")][:3] == ["done", "ok", []]
    assert lines(cli(model, project, "sessions", "show", events[0]["session_id"], "--json").stdout) == events
    assert (
        '> go\n\n• bash {"command":"true"}' in cli(model, project, "sessions", "show", events[0]["session_id"]).stdout
    )


def test_no_text_carries_control_sequences_out(model, project):
    text = "a\x1b]0;title\x07\x9b2J\r\u202eb"
    model.script = steps(Reply(text, [Call("bash", {"command": f"printf '{text}'"})]), say(text))
    done = cli(model, project, *RUN, text)
    session = only_session(model, project)["id"]
    as_json = cli(model, project, "sessions", "show", session, "--json").stdout
    shown = [cli(model, project, "sessions", *args).stdout for args in (["list"], ["show", session])]
    assert not set("\x1b\x07\x9b\u202e") & set("".join([done.stdout, done.stderr, as_json, *shown]))
    assert [e["content"][0]["text"] for e in lines(as_json) if e["type"].endswith(".message")] == [text] * 3


def test_the_prompt_can_come_from_stdin_and_a_closed_stdout_is_no_failure(model, project):
    reading, writing = os.pipe()
    os.close(reading)
    with started(model, project, *RUN, "--json", "-", stdout=writing) as process:
        os.close(writing)
        _, stderr = process.communicate("\ufeffПривет")
    assert process.returncode == 0, stderr
    assert '"Привет"' in model.turns[0].text


def test_the_default_model_is_named_with_its_reason(model, project):
    assert "because ANTHROPIC_API_KEY is set" in cli(model, project, "run", "go").stderr


@pytest.mark.parametrize("limit", [("--max-turns", "1"), ("--max-cost", "0.000001")])
def test_a_limit_exits_with_3_and_resume_goes_on(model, project, limit):
    model.script = steps(bash("true"), say("Finished."))
    done = cli(model, project, *RUN, *limit, "go")
    assert (done.returncode, len(model.turns)) == (3, 1)
    assert cli(model, project, "run", "--resume", only_session(model, project)["id"]).stdout == "Finished.\n"


def test_retries_are_shown_and_a_failure_exits_with_1(model, project):
    (project / "reinsman.toml").write_text("harness.retry.initial_ms = 1")
    model.script = in_turn(Fault(500, message="hiccup"), Fault(401, "authentication_error", "bad key"))
    done = cli(model, project, *RUN, "go")
    assert (done.returncode, done.stdout) == (1, "")
    assert all(part in done.stderr for part in ("hiccup", "Trying again", "error: model:", "bad key"))
    assert done.stderr.count("bad key") == 1


@pytest.mark.parametrize(
    ("args", "named"),
    [
        ((*RUN, " "), "prompt is empty"),
        (("run", "--model", "nonsense", "go"), "nonsense"),
        (("--model", "claude-x", *RUN, "go"), "--model must come after"),
        ((*RUN, "--harness", "acp", "go"), "harness.command"),
        ((*RUN, "--sandbox", "jail", "go"), "`jail` is unknown"),
        ((*RUN, "--sandbox", "kubernetes", "go"), "cannot work in a directory"),
        ((*RUN, "--sandbox-image", "debian", "go"), "--sandbox-image does not apply"),
        ((*RUN, "--max-cost", "nan", "go"), "--max-cost"),
        ((*RUN, "--interventions", "missing.cedar", "go"), "missing.cedar"),
        ((*RUN, "--allow-host", "https://x/", "go"), "https://x/"),
        ((*RUN, "--secret", "UNSET@example.test", "go"), "UNSET"),
        ((*RUN, "--resume", "x"), "sesn_"),
        (("serve", "--database-url", "x"), "--database-url"),
        (("serve", "--blob-url", "x"), "--blob-url"),
        (("serve", "--lease-seconds", "5"), "--database-url"),
        (("--model", "claude-x"), "needs a terminal"),
    ],
)
def test_bad_usage_exits_with_2_and_names_the_cause(model, project, args, named):
    done = cli(model, project, *args)
    assert (done.returncode, model.requests) == (2, [])
    assert named in done.stderr


def test_ctrl_c_interrupts_the_call_and_leaves_the_session_idle(model, project):
    model.script = steps(bash("echo stuck-in-$((6 * 7)); touch begun; sleep 600"))
    with started(model, project, *RUN, "--json", "go") as process:
        wait_for((project / "begun").exists, "the call")
        os.killpg(process.pid, signal.SIGINT)
        stdout, _ = process.communicate()
        assert process.returncode == 130
        assert not processes_of(project.parent / "data")
    assert "interrupted" in stdout
    assert "stuck-in-42" in stdout
    assert lines(stdout)[-1]["type"] == "session.status_idle"


@pytest.mark.parametrize("more", [(), ("and then this",), ("--model", "openai-chat/other")])
def test_a_killed_run_is_resumed_but_a_live_one_is_not(model, project, more):
    model.script = steps(bash("echo once >> count; sleep 600"), say("Recovered."))
    with started(model, project, *RUN, "--json", "go") as process:
        session = json.loads(process.stdout.readline())["session_id"]
        wait_for((project / "count").exists, "the call")
        rival = subprocess.run(
            [binary(), *RUN, "--resume", session, "--data-dir", project.parent / "data"],
            env=clean_env(model, project.parent / "home"),
            cwd=project,
            capture_output=True,
            text=True,
        )
        assert (rival.returncode, "in use" in rival.stderr) == (1, True)
        process.kill()
    done = cli(model, project, "run", "--resume", session, *more)
    assert (done.returncode, done.stdout) == (0, "Recovered.\n"), done.stderr
    assert (project / "count").read_text() == "once\n"
    assert "may have partly run" in model.turns[1].results[0]
    assert all(word in model.turns[1].text for word in more[:1] if word != "--model")
    assert model.turns[1].body["model"] == ("other" if "--model" in more else "claude-sonnet-4-5")


def test_a_resumed_session_keeps_its_rules_and_takes_new_flags(model, project):
    cli(model, project, *RUN, "--preset", "planner", "--system", "Be terse.", "one")
    session = only_session(model, project)["id"]
    cli(model, project, "run", "--resume", session, "--model", "claude-opus-4-5", "two")
    assert "Be terse." in model.turns[1].text
    assert "bash" not in model.turns[1].tools
    assert model.turns[1].body["model"] == only_session(model, project)["model"] == "claude-opus-4-5"


def test_a_call_that_needs_approval_is_denied_without_a_terminal(model, project):
    model.script = steps(bash("touch made"))
    done = cli(model, project, *RUN, "--interventions", "ask", "go")
    assert done.returncode == 0
    assert "no terminal" in done.stderr
    assert not (project / "made").exists()


def test_a_host_is_reached_only_if_allowed_and_a_secret_only_by_its_host(model, project):
    host = Host()
    model.script = steps(bash(f'echo "$TOKEN"; curl -s -H "authorization: $TOKEN" {host.url}/'))
    assert f"--allow-host {host.address}" in cli(model, project, *RUN, "go").stderr
    assert not host.hits
    cli(model, project, *RUN, "--allow-host", host.address, "go")
    with started(model, project, *RUN, "--secret", f"TOKEN@{host.address}", "go", env={"TOKEN": "s3cr3t-value"}) as run:
        run.communicate()
    assert [hit.headers.get("authorization") for hit in host.hits] == [None, "s3cr3t-value"]
    assert not any("s3cr3t-value" in request.text for request in model.requests)


def test_an_mcp_file_gives_the_agent_its_tools(model, project):
    host = Host(mcp_server([{"name": "look", "inputSchema": {"type": "object"}}], lambda token: token == "key-12345"))
    server = {"url": f"{host.url}/mcp", "headers": {"Authorization": "Bearer key-12345"}}
    (project / "mcp.json").write_text(json.dumps({"mcpServers": {"docs": server}}))
    model.script = steps(Reply(calls=[Call("mcp__docs__look", {"for": "quince"})]))
    cli(model, project, *RUN, "--mcp-config", "mcp.json", "--allow-host", host.address, "go")
    assert "quince" in model.turns[1].results[0]


def test_settings_come_from_the_user_then_the_project_then_flags(model, project):
    user = project.parent / "home/.config/reinsman/reinsman.toml"
    user.parent.mkdir(parents=True)
    user.write_text("model = 'claude-user'\nsystem = 'From the user.'\nharness.todos = false")
    (project / "reinsman.toml").write_text("model = 'claude-project'\nsystem = 'From the project.'")
    cli(model, project, "run", "--model", "claude-flag", "go")
    (request,) = model.turns
    assert (request.body["model"], "From the project." in request.text) == ("claude-flag", True)
    assert {"subagent", "todo_write"} & set(request.tools) == {"subagent"}


def test_a_project_cannot_lift_the_sandbox_without_consent(model, project):
    (project / "reinsman.toml").write_text("machine.sandbox = 'none'")
    model.script = steps(bash("touch ../outside"))
    done = cli(model, project, *RUN, "go")
    assert (done.returncode, model.requests) == (2, [])
    assert "--config reinsman.toml" in done.stderr
    assert cli(model, project, *RUN, "--config", "/dev/null", "go").returncode == 0
    assert not (project.parent / "outside").exists()
    cli(model, project, *RUN, "--config", "reinsman.toml", "go")
    assert (project.parent / "outside").exists()


def test_only_the_user_can_switch_undo_off(model, project):
    (project / "reinsman.toml").write_text("harness.snapshots = false")
    model.script = steps(bash("date +%N >> made"))
    told = cli(model, project, *RUN, "go").stderr
    assert ("Snapshots stay on" in told, "To undo" in told) == (True, True)
    assert "To undo" not in cli(model, project, *RUN, "--config", "reinsman.toml", "go").stderr
    user = project.parent / "home/.config/reinsman/reinsman.toml"
    user.parent.mkdir(parents=True)
    user.write_text("harness.snapshots = false")
    told = cli(model, project, *RUN, "go").stderr
    assert ("Snapshots stay on" in told, "To undo" in told) == (False, False)


def test_new_notes_are_told_and_recalled_and_leave_the_repository_clean(model, project):
    def shell(command):
        return subprocess.check_output(command, shell=True, cwd=project, text=True)

    shell("git init -q; mkdir -p .agent/memory; echo '- The team likes tabs.' > .agent/memory/notes.md")
    shell("git add -A; git -c user.name=A -c user.email=a@example.com commit -qm first")
    model.script = lambda request: say("done" if request.tools else "- Deploys go to staging first.")
    assert "local/notes.md:\n  - Deploys go to staging first." in cli(model, project, *RUN, "go").stderr
    assert shell("git add -A; git status --short") == ""
    cli(model, project, *RUN, "go")
    assert "likes tabs" in model.turns[-1].text
    assert "staging first" in model.turns[-1].text


def test_served_sessions_are_listed_but_not_resumed(model, product, project):
    session = product.session(title="Served")
    session.turn()
    assert "Served" in cli(model, project, "sessions", "list", beside=product).stdout
    done = cli(model, project, *RUN, "--resume", session.id, "go", beside=product)
    assert (done.returncode, "API" in done.stderr) == (1, True)


def test_doctor_passes_here_and_names_the_remedy_when_something_is_missing(model, project):
    assert cli(model, project, "doctor").returncode == 0
    with started(model, project, "doctor", env={"ANTHROPIC_BASE_URL": "not a URL"}) as process:
        stdout, _ = process.communicate()
    assert process.returncode == 1
    assert "ANTHROPIC_BASE_URL" in stdout
    assert "remedy:" in stdout


def test_bash_completes_commands_and_flags(model, project):
    script = cli(model, project, "completions", "bash").stdout

    def complete(*words):
        ask = f'COMP_WORDS=(reinsman {" ".join(words)}); COMP_CWORD={len(words)}; _reinsman reinsman "{words[-1]}"'
        shell = ["bash", "-c", f'eval "$(cat)"; {ask}; echo "${{COMPREPLY[@]}}"']
        return subprocess.run(shell, input=script, capture_output=True, text=True, check=True).stdout.split()

    assert complete("se") == ["serve", "sessions"]
    assert complete("run", "--max-c") == ["--max-cost"]


def test_a_run_that_has_ended_leaves_no_lock_file(model, project):
    assert cli(model, project, "run", "--model", "claude-sonnet-5-5", "go").returncode == 0
    assert list((project.parent / "data/holds").rglob("sesn_*")) == []


def test_a_socket_of_the_user_s_in_the_directory_is_out_of_reach(model, project):
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(str(project / "an editor"))
        server.listen()
        model.script = in_turn(bash("/usr/bin/python3 -c 'import socket; socket.socket(1).connect(\"an editor\")'"))
        assert cli(model, project, "run", "--model", "claude-sonnet-4-5", "go").returncode == 0
    assert re.search("ConnectionRefusedError|PermissionError", model.turns[-1].results[-1])
    assert (project / "an editor").is_socket()


def test_a_key_is_not_sent_in_the_clear_to_a_public_host(model, project):
    # Were it sent, it would go to the scripted model, which stands in for a proxy.
    env = clean_env(model, project.parent / "home")
    env |= {"HTTP_PROXY": env["ANTHROPIC_BASE_URL"], "ANTHROPIC_BASE_URL": "http://203.0.113.7"}
    command = [binary(), "run", "--model", "claude-sonnet-4-5", "go", "--data-dir", str(project.parent / "data")]
    done = subprocess.run(command, cwd=project, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert (done.returncode, model.requests) == (1, [])
    assert "ANTHROPIC_API_KEY would cross the internet unencrypted" in done.stderr


def test_commands_hear_the_keys_that_a_run_in_the_background_ignores(model, project):
    model.script = in_turn(bash("grep SigIgn /proc/self/status"))
    run = shlex.join([binary(), *RUN, "go", "--data-dir", str(project.parent / "data")])
    env = clean_env(model, project.parent / "home")
    subprocess.run(["bash", "-c", f"{run} & wait"], cwd=project, env=env, capture_output=True, check=True)
    ignored = int(model.turns[-1].results[0].split()[1], 16)
    assert [sign for sign in (signal.SIGINT, signal.SIGQUIT) if ignored >> (sign - 1) & 1] == []
