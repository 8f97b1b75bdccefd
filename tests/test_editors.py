"""`reinsman acp`, driven by the protocol's official client library."""

import asyncio
import base64
import json
import subprocess
import sys
from contextlib import asynccontextmanager
from pathlib import Path

import acp
import pytest
from acp import schema

from rig import Call, Fault, Reply, Session, bash, binary, cli, confirmation, in_turn, say, steps, wait_for
from rig.product import clean_env, kill_together, processes_of

PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
MCP_SERVER = """
import json, os, sys
for line in sys.stdin:
    asked = json.loads(line)
    results = {
        "initialize": {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}},
                       "serverInfo": {"name": "s", "version": "1"}},
        "tools/list": {"tools": [{"name": "word", "inputSchema": {"type": "object"}}]},
        "tools/call": {"content": [{"type": "text", "text": os.environ["WORD"]}]},
    }
    if "id" in asked:
        known = asked["method"] in results
        answer = {"result": results[asked["method"]]} if known else {"error": {"code": -32601, "message": ""}}
        print(json.dumps({"jsonrpc": "2.0", "id": asked["id"], **answer}), flush=True)
"""


class Editor:
    def __init__(self):
        self.updates, self.questions, self.choices = [], [], []
        self.news = asyncio.Event()

    async def session_update(self, session_id, update, **_):
        self.updates.append(update)
        self.news.set()

    async def request_permission(self, session_id, tool_call, options, **_):
        self.questions.append(tool_call)
        self.news.set()
        if not self.choices:
            await asyncio.Event().wait()
        kind = self.choices.pop(0)
        chosen = next(option.option_id for option in options if option.kind == kind)
        return schema.RequestPermissionResponse(outcome=schema.AllowedOutcome(outcome="selected", option_id=chosen))

    def of(self, kind):
        return [update for update in self.updates if update.session_update == kind]

    def text(self, kind="agent_message_chunk"):
        return "".join(update.content.text for update in self.of(kind))

    async def until(self, condition):
        while not condition():
            self.news.clear()
            await self.news.wait()

    async def say(self, *blocks):
        prompt = [
            schema.TextContentBlock(type="text", text=block) if isinstance(block, str) else block for block in blocks
        ]
        return (await self.agent.prompt(session_id=self.session, prompt=prompt)).stop_reason


@pytest.fixture
def in_editor(model, project):
    """Runs a coroutine function with an editor, which has opened a session or loaded `session`."""
    data = project.parent / "data"

    @asynccontextmanager
    async def opened(flags, session, servers):
        editor = Editor()
        command = (binary(), "acp", "--model", "claude-sonnet-4-5", *flags, "--data-dir", str(data))
        env = clean_env(model, project.parent / "home")
        async with acp.spawn_agent_process(editor, *command, env=env, cwd="/") as (editor.agent, _):
            assert (await editor.agent.initialize(protocol_version=1)).agent_capabilities.load_session
            place = {"cwd": str(project), "mcp_servers": list(servers)}
            if session:
                await editor.agent.load_session(session_id=session, **place)
            editor.session = session or (await editor.agent.new_session(**place)).session_id
            yield editor

    def run(work, *flags, session=None, servers=()):
        async def whole():
            async with opened(flags, session, servers) as editor:
                return await work(editor), editor

        return asyncio.run(asyncio.wait_for(whole(), 90))

    yield run
    kill_together(processes_of(data))


def image(data):
    return schema.ImageContentBlock(type="image", data=data, mime_type="image/png")


def call(tool, **arguments):
    return Reply(calls=[Call(tool, arguments)])


def test_an_editor_sees_text_calls_diffs_and_the_plan(in_editor, model, project):
    (project / "a.txt").write_text("old\n")
    model.script = in_turn(
        call("todo_write", todos=[{"content": "Edit it", "status": "in_progress"}]),
        call("edit", file_path="a.txt", old_string="old", new_string="new"),
        bash("echo '```'; false"),
        say("It is done."),
    )
    stop, editor = in_editor(lambda editor: editor.say("go"))
    assert (stop, editor.text(), (project / "a.txt").read_text()) == ("end_turn", "It is done.", "new\n")
    assert [(it.content, it.status) for it in editor.of("plan")[0].entries] == [("Edit it", "in_progress")]
    edit, command = editor.of("tool_call")
    [diff] = edit.content
    assert (edit.kind, diff.path, diff.old_text, diff.new_text) == ("edit", str(project / "a.txt"), "old", "new")
    edited, ran = editor.of("tool_call_update")
    assert (edited.tool_call_id, edited.status, edited.content) == (edit.tool_call_id, "completed", None)
    assert (command.kind, ran.status) == ("execute", "failed")
    assert ran.content[0].content.text == "````\n```\n[exit code 1]\n````"


def test_a_call_runs_only_if_the_editor_allows_it(in_editor, model, project):
    (project / "a.txt").write_text("old\n")
    model.script = in_turn(call("write", file_path="a.txt", content="new\n"), bash("touch made"), say("Done."))

    def work(editor):
        editor.choices = ["reject_once", "allow_once"]
        return editor.say("go")

    _, editor = in_editor(work, "--interventions", "ask")
    assert ((project / "a.txt").read_text(), (project / "made").exists()) == ("old\n", True)
    assert (editor.questions[0].content[0].old_text, editor.questions[0].content[0].new_text) == ("old\n", "new\n")
    assert "touch made" in editor.questions[1].content[0].content.text


@pytest.mark.parametrize("flags", [(), ("--interventions", "ask")], ids=["a command", "a question"])
def test_a_cancel_ends_the_turn_and_the_session_goes_on(in_editor, model, flags):
    model.script = lambda _: bash("sleep 600")

    async def work(editor):
        turn = asyncio.create_task(editor.say("go"))
        await editor.until(lambda: editor.questions if flags else editor.of("tool_call"))
        await editor.agent.cancel(session_id=editor.session)
        stop = await turn
        model.script = lambda _: say("Again.")
        return stop, await editor.say("more")

    assert in_editor(work, *flags)[0] == ("cancelled", "end_turn")


def test_a_session_of_the_terminal_is_loaded_with_what_was_said(in_editor, model, project):
    model.script = in_turn(bash("echo quince"), say("First."))
    done = cli(model, project, "run", "--model", "claude-sonnet-4-5", "--json", "one")
    model.script = lambda _: say("Second.")
    _, editor = in_editor(lambda it: it.say("two"), session=json.loads(done.stdout.splitlines()[0])["session_id"])
    assert (editor.text("user_message_chunk"), editor.text()) == ("one", "First.Second.")
    assert editor.of("tool_call_update")[0].raw_output == "quince\n"
    assert "quince" in model.turns[-1].text


def test_images_and_files_reach_the_model(in_editor, model):
    notes = schema.TextResourceContents(uri="file:///notes.md", text="The word is medlar.")
    attached = schema.EmbeddedResourceContentBlock(type="resource", resource=notes)
    in_editor(lambda editor: editor.say("Compare ", attached, image(PIXEL)))
    assert "The word is medlar." in model.turns[0].text
    assert PIXEL in json.dumps(model.turns[0].body)


def test_the_editors_mcp_servers_are_used(in_editor, model, project):
    script = project.parent / "server.py"
    script.write_text(MCP_SERVER)
    env = [schema.EnvVariable(name="WORD", value="quince")]
    server = schema.McpServerStdio(name="words", command="/usr/bin/python3", args=[str(script)], env=env)
    model.script = lambda it: say("Done.") if it.results else call(next(n for n in it.tools if n.endswith("word")))
    in_editor(lambda editor: editor.say("go"), servers=[server])
    assert model.turns[-1].results == ["quince"]


def test_mistakes_are_errors_that_name_their_cause(in_editor, model):
    model.script = lambda _: Fault(401, "authentication_error")

    async def work(editor):
        not_an_image = image(base64.b64encode(b"text").decode())
        attempts = {
            "not a PNG": editor.say(not_an_image),
            "is empty": editor.say(" "),
            "model: ": editor.say("go"),
            "/nowhere": editor.agent.new_session(cwd="/nowhere"),
            "additionalDirectories": editor.agent.new_session(cwd="/tmp", additional_directories=["/srv"]),
            "is not open": editor.agent.prompt(session_id="other", prompt=[]),
        }
        for cause, attempt in attempts.items():
            with pytest.raises(acp.RequestError, match=cause):
                await attempt

    in_editor(work)


PROGRAM = """
import sys, threading, reinsman
config = {"harness": {"interventions": ["ask"]}}
never = lambda _: threading.Event().wait()
agent = reinsman.Agent(model="claude-sonnet-4-5", data_dir=sys.argv[1], config=config, approve=never)
print(agent.session_id(), flush=True)
agent.run("go")
"""


def test_one_session_goes_from_python_through_a_terminal_and_the_api_to_an_editor(in_editor, model, project, product):
    model.script = steps(bash("echo first >> ran; sleep 600"), bash("echo second >> ran"), say("All done."))
    env = clean_env(model, project.parent / "home")
    place = {"cwd": project, "stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "text": True}
    in_python = {"PYTHONPATH": str(Path(__file__).parents[1] / "python"), "REINSMAN_BIN": binary()}
    with subprocess.Popen([sys.executable, "-c", PROGRAM, product.data], env=env | in_python, **place) as program:
        try:
            session = Session(product.api, program.stdout.readline().strip())
            wait_for(lambda: model.turns, "the first request")
            command = [binary(), "attach", session.id, "--data-dir", product.data]
            with subprocess.Popen(command, env=env, stderr=subprocess.PIPE, **place) as terminal:
                assert any("waits for approval" in line for line in terminal.stderr)
                (call,) = session.events("session.status_idle")[-1].stop_reason.event_ids
                session.send(confirmation(call))
                wait_for(lambda: (project / "ran").exists() and (project / "ran").read_text(), "the command")
                kill_together(
                    [it for it in processes_of(product.data) if it.pid not in (terminal.pid, product.process.pid)]
                )
                assert terminal.wait(60) == 1
        finally:
            program.kill()

    def finish(editor):
        editor.choices = ["allow_once"]
        return editor.say("Finish it.")

    stop, editor = in_editor(finish, session=session.id)
    assert (stop, editor.text(), (project / "ran").read_text()) == ("end_turn", "All done.", "first\nsecond\n")
    assert session.answer() == "All done."
