"""The Python and TypeScript packages, installed outside the checkout. Each finds the binary that it brought."""

import asyncio
import base64
import datetime
import enum
import functools
import importlib
import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import sysconfig
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Annotated, Literal
from unittest import mock

import psutil
import pydantic
import pytest

from rig import Call, Fault, Reply, bash, binary, say, steps, wait_for
from rig.product import MODEL, clean_env

ROOT = Path(__file__).parents[1]
PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
ASK = {"harness": {"interventions": ["ask"]}}


def run(*command, **more):
    done = subprocess.run(command, capture_output=True, text=True, check=False, **more)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def packages(tmp_path_factory):
    if made := os.environ.get("REINSMAN_PACKAGES"):
        return Path(made)
    folder = tmp_path_factory.mktemp("packages")
    # A debug build would take long to compress.
    (folder / "reinsman").write_text(f'#!/bin/sh\nexec {shlex.quote(binary())} "$@"\n')
    (folder / "reinsman").chmod(0o755)
    run(ROOT / "scripts/pack", folder / "reinsman", folder)
    return folder


@pytest.fixture(scope="module")
def python(packages, tmp_path_factory):
    """One that has the wheel and nothing else."""
    python = tmp_path_factory.mktemp("venv") / "bin/python"
    run(sys.executable, "-m", "venv", "--without-pip", python.parents[1])
    run(sys.executable, "-m", "pip", "--python", python, "install", "--no-index", *packages.glob("*.whl"))
    return python


@pytest.fixture(scope="module")
def node_project(packages, tmp_path_factory):
    """It has the npm package, and the cases and the manual's examples, compiled strictly."""
    folder, tools = tmp_path_factory.mktemp("node"), ROOT / "typescript/node_modules"
    (folder / "package.json").write_text('{"type": "module"}')
    run("npm", "install", "--offline", "--no-audit", *packages.glob("*-npm.tgz"), cwd=folder)
    for name in "zod", "@types":
        (folder / "node_modules" / name).symlink_to(tools / name)
    shutil.copy(ROOT / "typescript/test/cases.ts", folder)
    for example in examples("ts", 'from "reinsman"'):
        (folder / f"{example.id}.ts").write_text(example.values[0])
    flags = ["--strict", "--module", "nodenext", "--target", "es2022", "--types", "node"]
    run(tools / ".bin/tsc", *flags, *folder.glob("*.ts"), cwd=folder)
    return folder


@pytest.fixture
def env(model, project):
    model.script = obey
    return clean_env(model, project.parent / "home") | {"REINSMAN_MODEL": MODEL}


@pytest.fixture
def reinsman(python, env, project, monkeypatch):
    monkeypatch.syspath_prepend(next(python.parents[1].glob("lib/*/site-packages")))
    monkeypatch.chdir(project)
    with mock.patch.dict(os.environ, env, clear=True):
        yield importlib.import_module("reinsman")


def does(*calls):
    return "do " + json.dumps(calls)


def blocks(request, kind):
    """Each with the place of its message."""
    for place, message in enumerate(request.body["messages"]):
        content = message["content"]
        listed = [{"type": "text", "text": content}] if isinstance(content, str) else content
        yield from ((place, block) for block in listed if block["type"] == kind and message["role"] == "user")


def obey(request):
    """Follows the last order. After `does` it makes those calls, one a reply, and then repeats their results."""
    texts = [(place, *block["text"].partition(" ")[::2]) for place, block in blocks(request, "text")]
    orders = [text for text in texts if text[1] in ("do", "say", "hello", "hang", "count")]
    if not request.tools or not orders:
        return say("done")
    place, verb, rest = orders[-1]
    if verb == "count":
        return say(str(len(list(blocks(request, "image")))))
    if verb != "do":
        return say(rest or verb, delay=600 if verb == "hang" else 0)
    calls, made = json.loads(rest), sum(it["role"] == "assistant" for it in request.body["messages"][place:])
    return Reply(calls=[Call(*calls[made])]) if made < len(calls) else say("|".join(request.results[-len(calls) :]))


def schema_of(model, name):
    return next(tool for tool in model.turns[0].body["tools"] if tool["name"] == name)


def examples(language, mark):
    pages = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    found = ((page, re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.S | re.M)) for page in pages)
    return [pytest.param(it, id=f"{page.stem}-{n}") for page, its in found for n, it in enumerate(its) if mark in it]


def for_example(block):
    """What the model does, and what the example then prints."""
    if "stock" in block:
        ask = Reply(calls=[Call("stock", {"item": "nut"})])
        return lambda it: say(f"There are {it.results[-1]}.") if it.results else steps(ask)(it), r"There are 7\."
    if "Review" in block:
        review = {"result": {"passed": False, "problems": ["untested"]}}
        return steps(Reply(calls=[Call("submit_result", review)])), r"(?i)false \[ ?'untested' ?\]"
    if "approve" in block:
        return steps(
            bash("touch pushed; git push"), bash("touch fixed")
        ), r"(?s)calls bash.*removed[^\]]*'fixed'.?.? ?\]"
    return steps(say("It works.")), r"It works\."


@pytest.mark.parametrize("block", examples("python", "import reinsman"))
def test_the_manuals_python_runs(block, python, model, env, project):
    model.script, printed = for_example(block)
    env |= {"PYTHONPATH": sysconfig.get_path("purelib")} if "pydantic" in block else {}
    assert re.search(printed, run(python, "-W", "error", "-c", block, cwd=project, env=env))
    assert not (project / "pushed").exists()


def test_the_manuals_python_passes_a_strict_type_check(python, tmp_path):
    for example in examples("python", "import reinsman"):
        (tmp_path / f"{example.id.replace('-', '_')}.py").write_text(example.values[0])
    (tmp_path / "typed.py").write_text(
        "import reinsman, typing\ntyping.assert_type(reinsman.Agent().run('', output=list[int]).output, list[int])"
    )
    site = next(python.parents[1].glob("lib/*/site-packages"))
    run(sys.executable, "-m", "mypy", "--strict", ".", cwd=tmp_path, env=os.environ | {"PYTHONPATH": str(site)})


@pytest.mark.parametrize("block", examples("ts", 'from "reinsman"'))
def test_the_manuals_typescript_runs(block, node_project, model, env, project, request):
    model.script, printed = for_example(block)
    assert re.search(printed, run("node", node_project / f"{request.node.callspec.id}.js", cwd=project, env=env))
    assert not (project / "pushed").exists()


def test_the_typescript_cases_pass(node_project, env, project):
    printed = run("node", "--test-reporter=tap", node_project / "cases.js", cwd=project, env=env | {"PNG": PNG})
    assert re.search(r"^# pass [1-9]", printed, re.M)


def test_both_packages_install_the_command(python, node_project):
    for command in python.parent / "reinsman", node_project / "node_modules/.bin/reinsman":
        assert run(command, "--version") == run(binary(), "--version")


def test_a_function_is_described_and_its_faults_go_to_the_model(reinsman, model):
    def convert(user: str, cents: Annotated[int, "Of a dollar."], to: "Literal['EUR', 'JPY'] | None" = None):
        """Converts money."""
        assert threading.current_thread() is threading.main_thread()
        return {"user": user, "价格": 100 // cents, "to": to, "kind": enum.Enum("Kind", {"CASH": "cash"}).CASH}

    agent = reinsman.Agent(tools=[functools.partial(convert, user="ann")])
    inputs = [{"cents": 5}, {"cents": "five"}, {"cents": 5, "user": "bob"}, {"cents": 0}]
    good, mistyped, bound, raised = agent.run(does(*(["convert", it] for it in inputs))).text.split("|")
    assert good == '{"user": "ann", "价格": 20, "to": null, "kind": "cash"}'
    assert ("input/cents" in mistyped, "'user'" in bound, "ZeroDivisionError" in raised) == (True, True, True)
    assert schema_of(model, "convert")["description"] == "Converts money."
    assert schema_of(model, "convert")["input_schema"] == {
        "type": "object",
        "properties": {
            "cents": {"type": "integer", "description": "Of a dollar."},
            "to": {"anyOf": [{"type": "string", "enum": ["EUR", "JPY"]}, {"type": "null"}]},
        },
        "required": ["cents"],
        "additionalProperties": False,
    }


class Task(pydantic.BaseModel):
    due: datetime.date
    parts: list["Task"] = []


def test_pydantic_types_arrive_and_leave_as_such(reinsman):
    def first(task: Task, skip: int = pydantic.Field(0, ge=0)) -> Task:
        return task.parts[skip]

    part = {"due": "2030-01-02", "parts": []}
    task = {"due": "2030-01-01", "parts": [part]}
    agent = reinsman.Agent(tools=[first])
    assert json.loads(agent.run(does(["first", {"task": task}])).text) == part
    submissions = [["submit_result", {"result": it}] for it in (task | {"parts": [{}]}, task)]
    assert agent.run(does(*submissions), output=Task).output == Task(**task)
    with pytest.raises(reinsman.Error, match="valid date") as raised:
        agent.run(does(["submit_result", {"result": {"due": "soon"}}]), output=Task)
    assert raised.value.kind == "no_result"


def test_without_pydantic_plain_types_work_and_others_say_what_is_missing(python, env, project):
    program = f"""import datetime, reinsman
print(reinsman.Agent().run({does(["submit_result", {"result": [1]}])!r}, output=list[int]).output)
try: reinsman.Agent().run("go", output=datetime.date)
except reinsman.Error as error: print(error)"""
    assert re.fullmatch(r"\[1\]\n.*pip install pydantic`\n", run(python, "-c", program, cwd=project, env=env))


def test_a_stream_has_each_event_and_ends_with_the_answer(reinsman):
    events = []
    for event in reinsman.Agent().stream(does(["bash", {"command": "echo hi; until [ -e seen ]; do sleep 0.1; done"}])):
        events.append(event)
        if isinstance(event, reinsman.Output) and "hi" in event.text:
            Path("seen").touch()
    answer = events.pop()
    assert {type(it).__name__ for it in events} == {"Call", "Output", "Result", "Text", "Message", "Usage", "Logged"}
    call, result = (it for it in events if isinstance(it, reinsman.Call | reinsman.Result))
    assert (call.tool, result.call_id, result.is_error) == ("bash", call.id, False)
    assert (answer.text.strip(), answer.stop) == ("hi", "done")
    assert min(answer.cost, answer.tokens.output_tokens) > 0


def test_only_true_approves(reinsman, project):
    verdicts = [True, "not today", 1]
    prompt = does(*(["bash", {"command": f"touch {name}"}] for name in "abc"))
    assert "not today" in reinsman.Agent(config=ASK, approve=lambda _: verdicts.pop(0)).run(prompt).text
    assert "no one is there" in reinsman.Agent(config=ASK).run(prompt).text
    assert {"a", "b", "c"} & set(os.listdir(project)) == {"a"}


def test_an_approver_that_raises_cancels_the_turn(reinsman, project):
    agent = reinsman.Agent(config=ASK, approve=lambda _: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        agent.run(does(["bash", {"command": "touch a"}]))
    assert agent.run("hello").text == "hello"
    assert not (project / "a").exists()


def test_a_turn_is_cancelled_from_another_thread(reinsman, model):
    with reinsman.Agent() as agent, ThreadPoolExecutor() as threads:
        turn = threads.submit(agent.run, "hang")
        wait_for(lambda: model.turns, "the request")
        with pytest.raises(reinsman.Error, match="a turn is under way"):
            agent.undo()
        agent.cancel()
        assert turn.result().stop == "cancelled"


def test_a_message_joins_the_turn_under_way(reinsman):
    agent = reinsman.Agent(tools=[reinsman.tool(lambda: agent.steer("say steered"), name="act")])
    assert agent.run(does(["act", {}])).text == "steered"
    assert not agent.steer("late")


def test_leaving_a_stream_cancels_and_its_call_does_not_run(reinsman):
    agent = reinsman.Agent(tools=[reinsman.tool(lambda: pytest.fail("it ran"), name="act")])
    for event in agent.stream(does(["act", {}])):
        if isinstance(event, reinsman.Call):
            break
    assert agent.run("hello").text == "hello"


def test_asyncio_runs_both_kinds_of_tool_and_cancels(reinsman):
    async def main():
        began, ended = asyncio.Event(), asyncio.Event()

        async def wait():
            began.set()
            try:
                await asyncio.Event().wait()
            finally:
                ended.set()

        async def approve(approval):
            return approval.call.tool == "double"

        double = reinsman.tool(lambda n: n * 2, name="double", needs_approval=True)
        async with reinsman.AsyncAgent(tools=[wait, double], approve=approve) as agent:
            turn = asyncio.create_task(agent.run(does(["wait", {}])))
            await began.wait()
            turn.cancel()
            await ended.wait()
            async for _ in agent.stream("hang"):
                break
            return await agent.run(does(["double", {"n": 21}]))

    assert asyncio.run(main()).text == "42"


def test_undo_refuses_a_clash_until_told_what_to_do(reinsman, project):
    agent = reinsman.Agent()
    agent.run(does(["bash", {"command": "echo theirs > file"}]))
    (project / "file").write_text("mine\n")
    with pytest.raises(reinsman.Error) as raised:
        agent.undo()
    assert raised.value.kind == "clash"
    assert agent.undo(on_clash="overwrite").changes == [reinsman.Change("removed", "file")]
    agent.redo()
    assert (project / "file").read_text() == "mine\n"


def test_images_are_paths_or_bytes(reinsman, project):
    (project / "a.png").write_bytes(base64.b64decode(PNG))
    assert reinsman.Agent().run("count images", images=[Path("a.png"), base64.b64decode(PNG)]).text == "2"


def test_a_file_of_settings_is_read_and_kept_from_the_agent(reinsman, model, project):
    text = '\ufeffsystem = "Be terse."\r\n'
    (project / "agent.toml").write_bytes(text.encode())
    reinsman.Agent(config=project / "agent.toml").run(does(["bash", {"command": "echo x > agent.toml"}]))
    assert "Be terse." in model.turns[0].text
    assert (project / "agent.toml").read_bytes().decode() == text


def test_errors_name_their_cause(reinsman, model, monkeypatch):
    def check(kind, words, act):
        with pytest.raises(reinsman.Error, match=words) as raised:
            act()
        assert raised.value.kind == kind

    async def later():
        pass

    check("invalid", "harnes", lambda: reinsman.Agent(config={"harnes": {}}))
    check("invalid", "needs an AsyncAgent", lambda: reinsman.Agent(tools=[later]))
    check("invalid", "<lambda>", lambda: reinsman.Agent(tools=[lambda: 1]))
    check("session", "there is no session", lambda: reinsman.Agent(session="sesn_" + "0" * 32))
    agent = reinsman.Agent()
    check("invalid", "prompt: .*expected a string", lambda: agent.run(None))
    check("invalid", "missing.png", lambda: agent.run("go", images=["missing.png"]))
    check("invalid", "on_clash", lambda: agent.undo(on_clash="mine"))
    model.script = lambda _: Fault(401, "authentication_error", "bad key")
    check("model", "bad key", lambda: agent.run("go"))
    agent.close()
    check("session", "closed", lambda: agent.run("go"))
    monkeypatch.setenv("REINSMAN_BIN", "false")
    check("process", "ended with status 1", reinsman.Agent)


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize("has_fork", [False, True])
def test_the_binary_ends_with_a_killed_program_and_no_call_runs_twice(has_fork, reinsman, python, project):
    program = f"""import os, reinsman, sys
def pay():
    if {has_fork} and not os.fork():
        sys.stdin.read()
        os._exit(0)
    print(agent.session_id(), flush=True)
    sys.stdin.read()
agent = reinsman.Agent(tools=[pay])
agent.run({does(["bash", {"command": "echo once >> log"}], ["pay", {}])!r})"""
    with subprocess.Popen([python, "-c", program], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as child:
        session = child.stdout.readline().strip()
        [driven] = [it for it in psutil.Process(child.pid).children() if "stdio" in it.cmdline()]
        child.kill()
        wait_for(lambda: has_ended(driven), "the binary's end", 60)
    pay = reinsman.tool(lambda: pytest.fail("it ran again"), name="pay")
    assert "may or may not have taken effect" in reinsman.Agent(session=session, tools=[pay]).resume().text
    assert (project / "log").read_text() == "once\n"


def test_ctrl_c_cancels_the_turn_and_the_agent_goes_on(python, model, env, project):
    program = """import reinsman, signal
signal.signal(signal.SIGINT, signal.default_int_handler)
agent = reinsman.Agent()
try: agent.run("hang")
except KeyboardInterrupt: print(agent.run("hello"))"""
    command = [python, "-c", program]
    with subprocess.Popen(command, cwd=project, env=env, stdout=subprocess.PIPE, start_new_session=True) as child:
        wait_for(lambda: model.turns, "the request", 60)
        os.killpg(child.pid, signal.SIGINT)
        assert child.stdout.read() == b"hello\n"
