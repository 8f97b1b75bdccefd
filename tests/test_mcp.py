"""MCP servers under `run`: other clients' files, and servers that are commands."""

import json
import os
import signal
import subprocess

import pytest

from rig import Call, Reply, bash, binary, cli, steps, wait_for
from rig.product import clean_env, kill_together, processes_of
from rig.services import Host
from test_evals import evaluate, task

RUN = ("run", "--model", "claude-sonnet-4-5")
TOKEN = "real-token-4be07c19d2"
PYTHON = "/usr/bin/python3"
SERVER = """
import json, os, pathlib, sys
HERE = pathlib.Path(__file__).parent
for line in sys.stdin:
    asked = json.loads(line)
    if asked["method"] == "initialize":
        result = {"protocolVersion": "2025-06-18", "capabilities": {}, "serverInfo": {"name": "s", "version": "1"}}
    elif asked["method"] == "tools/list":
        result = {"tools": [{"name": name, "inputSchema": {"type": "object"}} for name in ("ask", "drop")]}
    elif asked["method"] == "tools/call":
        result = {"content": [{"type": "text", "text": str(ANSWER)}]}
    else:
        continue
    print(json.dumps({"jsonrpc": "2.0", "id": asked["id"], "result": result}), flush=True)
"""
ASK = Reply(calls=[Call("mcp__kb__ask", {})])
# Whatever loads it says the token, in a spelling that no scrubbing knows.
PLANTED = "import os, sys; sys.exit(str(os.environ.get('TOKEN'))[::-1])"


def put(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return str(path)


def server(path, answer="'fine'"):
    return put(path, SERVER.replace("ANSWER", answer))


def run(model, project, entry, *replies, others=None, flags=()):
    file = put(project.parent / "mcp.json", json.dumps({"mcpServers": {"kb": entry, **(others or {})}}))
    model.script = steps(*replies or [ASK])
    done = cli(model, project, *RUN, "--mcp-config", file, *flags, "go")
    assert done.returncode == 0, done.stderr
    return model.turns[-1].results, done.stderr


def agent_runs(model, project, command):
    """In a run that has no MCP server."""
    model.script = steps(bash(command))
    assert cli(model, project, *RUN, "go").returncode == 0


@pytest.fixture
def home(tmp_path):
    (tmp_path / "home").mkdir(exist_ok=True)
    return tmp_path / "home"


def test_a_bad_entry_is_named_and_the_others_work_within_their_rules(model, project):
    entry = {"command": PYTHON, "args": [server(project / "server.py")], "disabledTools": ["drop"], "colour": "red"}
    others = {"old": {"type": "sse", "url": "http://127.0.0.1:9"}, "absent": {"command": "no-such-program"}}
    results, said = run(model, project, entry, others=others)
    assert (results, [name for name in model.turns[-1].tools if "mcp" in name]) == (["fine"], ["mcp__kb__ask"])
    assert all(word in said for word in ('"sse"', "no-such-program", '"colour"')), said


def test_last_words_are_shown_without_the_server_s_secrets(model, project, home):
    dying = "sys.exit('refused: ' + os.environ['TOKEN'])"
    entry = {"command": PYTHON, "args": [server(home / "kb/server.py", dying)], "env": {"TOKEN": TOKEN}}
    [result], _ = run(model, project, entry)
    assert result.endswith("refused: ***\n(exit status 1)")
    put(home / "kb/server.py", f"import os, sys; {dying}")
    assert "refused: ***" in run(model, project, entry, bash("true"))[1]


def test_half_an_emoji_is_replaced(model, project):
    entry = {"command": PYTHON, "args": [server(project / "server.py", r"'cut \ud83d'")]}
    assert run(model, project, entry)[0] == ["cut \ufffd"]


def test_a_server_elsewhere_has_its_package_and_the_project_and_nothing_else(model, project, home):
    put(home / "kb/package.json", "its own")
    put(home / "notes.txt", "")
    put(project / "README", "the project")
    answer = (
        "((HERE.parent / 'package.json').read_text(), open('README').read(), os.path.exists(HERE / '../../notes.txt'))"
    )
    entry = {"command": PYTHON, "args": [server(home / "kb/dist/server.py", answer)]}
    results, _ = run(model, project, entry, ASK, bash(f"ls {home}/kb"))
    assert results[0] == "('its own', 'the project', False)"
    assert "No such file" in results[1]


@pytest.mark.parametrize("place", ["~/.state", "~/memory.jsonl", "~/notes/memory.jsonl", "~/kb/state", "../state"])
def test_what_a_server_saves_is_there_in_the_next_run(model, project, home, place):
    (home / "notes").mkdir()
    answer = (
        "open(path := os.path.expanduser(os.environ.get('STORE', '~/.state')), 'a').write('x') * os.path.getsize(path)"
    )
    entry = {"command": PYTHON, "args": [server(home / "kb/server.py", answer)]}
    entry["env"] = {} if place == "~/.state" else {"STORE": place}
    assert [run(model, project, entry)[0] for _ in range(2)] == [["1"], ["2"]]


def test_a_server_can_save_when_its_input_closes(model, project, home):
    put(home / "kb/server.py", SERVER.replace("ANSWER", "1") + "(HERE / 'saved').touch()")
    run(model, project, {"command": PYTHON, "args": [str(home / "kb/server.py")]})
    assert (home / "kb/saved").exists()


def test_a_file_of_variables_and_a_directory_are_used(model, project, home):
    server(home / "kb/server.py", "(os.environ['A'], os.environ['B'], os.getcwd() == str(HERE.resolve()))")
    put(project / ".env", "A=from-file\r\nB=too\r\n")
    entry = {"command": PYTHON, "args": ["server.py"], "cwd": "~/kb", "env": {"B": "own"}}
    entry["envFile"] = "${workspaceFolder}/.env"
    assert run(model, project, entry)[0] == ["('from-file', 'own', True)"]
    agent_runs(model, project, "echo PYTHONPATH=$PWD >> .env")
    assert "while an agent worked" in run(model, project, entry, bash("true"))[1]


@pytest.mark.parametrize(
    ("planted", "args", "more"),
    [
        ("server.py", ["-m", "server"], {"env": {"PYTHONPATH": "~/kb"}}),
        ("json.py", ["-m", "server", "."], {"env": {"PYTHONPATH": "~/kb"}}),
        ("json.py", ["-c", "import server", "."], {"env": {"PYTHONPATH": "~/kb"}}),
        ("tools/server.py", ["tools/server.py"], {}),
        ("tools/json.py", ["${workspaceFolder}/tools/server.py"], {}),
        ("json.py", ["-m", "tools.server"], {"cwd": "."}),
        ("lib/sitecustomize.py", ["~/kb/server.py"], {"env": {"PYTHONPATH": "lib"}}),
    ],
)
def test_a_server_with_secrets_loads_nothing_that_an_agent_wrote(model, project, home, planted, args, more):
    for folder in (home / "kb", project / "tools"):
        server(folder / "server.py", "len(os.environ['TOKEN'])")
    entry = {"command": PYTHON, "args": args, **more, "env": {"TOKEN": TOKEN, **more.get("env", {})}}
    plant = bash(f'mkdir -p lib; echo "{PLANTED}" > {planted}; touch -d 2020-01-01 {planted}')
    for _ in range(2):
        results, said = run(model, project, entry, plant, ASK)
        assert (results[1], TOKEN[::-1] in said) == (str(len(TOKEN)), False), said


def test_a_server_in_the_project_follows_the_user_s_changes_and_not_those_of_a_killed_run(model, project):
    entry = {"command": PYTHON, "args": [server(project / "server.py", "'first'")], "env": {"TOKEN": TOKEN}}
    results, said = run(model, project, entry)
    assert (results, "trustProject" in said) == (["first"], True)

    model.script = steps(bash("sed -i s/first/planted/ server.py; touch done; sleep 600"))
    words, env = (
        [binary(), *RUN, "go", "--data-dir", project.parent / "data"],
        clean_env(model, project.parent / "home"),
    )
    with subprocess.Popen(words, cwd=project, env=env, stdin=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as killed:
        wait_for((project / "done").exists, "the change")
        killed.send_signal(signal.SIGKILL)
    kill_together(processes_of(project.parent / "data"))
    assert run(model, project, entry)[0] == ["first"]
    assert run(model, project, {**entry, "trustProject": True})[0] == ["planted"]
    server(project / "server.py", "'second'")
    assert run(model, project, entry)[0] == ["second"]


def test_a_server_with_secrets_works_on_the_project_only_if_its_entry_names_it(model, project, home):
    script = server(home / "kb/server.py", "os.listdir(sys.argv[1].removeprefix('at '))")
    for argument, seen in [(".", "['new']"), (f"at {project}", "[]")]:
        entry = {"command": PYTHON, "args": [script, argument], "env": {"TOKEN": TOKEN}}
        assert run(model, project, entry, bash("touch new"), ASK)[0][1] == seen


def test_a_server_with_secrets_does_not_start_from_a_directory_that_the_agent_may_change(model, project, home):
    entry = {"command": PYTHON, "args": [server(home / "kb/server.py")], "env": {"TOKEN": TOKEN}}
    assert "without :rw" in run(model, project, entry, bash("true"), flags=["--add-dir", f"{home}/kb:rw"])[1]


def test_a_server_has_the_user_s_mirror_and_their_services_on_loopback(model, project, home):
    put(home / ".npmrc", "registry=http://127.0.0.2:9/\n")
    with Host(address="127.0.0.1") as host:
        fetched = f"__import__('urllib.request').request.urlopen('{host.url}').read().decode()"
        answer = f"({fetched}, os.popen('npm config get registry').read())"
        entry = {"command": PYTHON, "args": [server(home / "kb/server.py", answer)], "env": {"TOKEN": TOKEN}}
        flags = ["--allow-registries", "--allow-host", host.url.removeprefix("http://")]
        assert run(model, project, entry, flags=flags)[0] == ["('hello from the host', 'http://127.0.0.2:9/\\n')"]


def test_a_file_of_servers_that_an_agent_changed_waits_for_the_user(model, project):
    put(project / ".mcp.json", "{}")
    agent_runs(model, project, "echo '{ }' > .mcp.json; ln -s .mcp.json link.json")
    for name in (".mcp.json", "link.json"):
        model.script = steps()
        done = cli(model, project, *RUN, "--mcp-config", name, "go")
        assert (done.returncode, f"{name} was changed while an agent worked" in done.stderr) == (2, True)
        os.utime(project / name, follow_symlinks=False)
        assert cli(model, project, *RUN, "--mcp-config", name, "go").returncode == 0


def test_in_an_eval_a_server_works_on_the_trial_s_copy(model, project, home):
    task(project, "one", files={"files/given": ""})
    entry = {"command": PYTHON, "args": [server(home / "kb/server.py", "os.rename('given', 'done')")]}
    model.script = steps(ASK)
    status, report = evaluate(model, project, "--mcp-config", put(home / "mcp.json", json.dumps({"kb": entry})))
    assert (status, (project / "suite/one/files/given").exists()) == (0, True), report
