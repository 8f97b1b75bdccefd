"""Other harnesses. A small ACP agent always runs; scripts/test-harnesses adds the real Claude Code and OpenCode."""

import json
import os
import shutil
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

import anthropic
import pytest

from rig.definitions import ASK_FIRST, INTERRUPT, QUICK, WEATHER, budget, confirmation, result
from rig.model import Call, Fault, Reply, in_turn, say, steps
from rig.product import MODEL, TOOLSET, Product, cli
from rig.session import Session, text_of, wait_for
from rig.team import Team
from test_evals import evaluate, outcomes, task

SMALL = {"kind": "acp", "command": ["python3", "-c", (Path(__file__).parent / "acp_agent.py").read_text()]}
CLAUDE = {"kind": "claude-code"}
OPENCODE = {
    "kind": "acp",
    "command": "opencode acp",
    "env": {
        **{f"OPENCODE_DISABLE_{it}": "1" for it in ("MODELS_FETCH", "AUTOUPDATE", "DEFAULT_PLUGINS", "LSP_DOWNLOAD")},
        "npm_config_offline": "true",
        "OPENCODE_CONFIG_CONTENT": json.dumps({"permission": "ask", "model": f"anthropic/{MODEL}"}),
    },
}
RAILS = {"guardrails": {"dangerous_bash": True}}
SLOW = 90
real = pytest.mark.skipif(
    not os.environ.get("REINSMAN_TEST_HARNESSES"),
    reason="NOT TESTED with the real Claude Code and OpenCode: run scripts/test-harnesses",
)


@dataclass
class Guest:
    harness: dict
    tool: str = "bash"
    more: dict = field(default_factory=dict)

    def bash(self, command, text=None):
        return Reply(text=text, calls=[Call(self.tool, {"command": command, **self.more})])

    def settings(self, project):
        path = project.parent / "settings.json"
        path.write_text(json.dumps({"model": MODEL, "harness": self.harness}))
        return str(path)

    def session(self, product, harness=None, tools=(TOOLSET,), system=None, **fields):
        return product.session(product.agent({**self.harness, **(harness or {})}, tools=tools, system=system), **fields)


small, claude = Guest(SMALL), Guest(CLAUDE, "Bash")
every = pytest.mark.parametrize(
    "guest",
    [
        pytest.param(small, id="small"),
        pytest.param(claude, id="claude", marks=real),
        pytest.param(Guest(OPENCODE, more={"description": "A step"}), id="opencode", marks=real),
    ],
)


def workspace(product, session):
    return next(product.data.rglob(f"{session.id}/workspace"))


@every
def test_its_work_is_in_the_log_and_its_sandbox_never_has_the_key(product, model, guest):
    model.script = in_turn(
        guest.bash("env; echo made > /mnt/session/outputs/it.txt", "Looking."), say("All done.", thinking="Hm.")
    )
    session = guest.session(product, system="Speak like a pirate.")
    assert session.turn("look around", SLOW).type == "end_turn"
    steps = [kind for kind in session.kinds() if kind.startswith("agent.")]
    assert steps == ["agent.message", "agent.tool_use", "agent.tool_result", "agent.thinking", "agent.message"]
    assert (session.events("agent.tool_use")[0].name, session.answer()) == ("bash", "All done.")
    assert "Speak like a pirate." in model.turns[0].text
    assert {(r.body["model"], r.headers["x-api-key"]) for r in model.requests} == {(MODEL, "model-key-7f3a91")}
    assert not any("type" in tool for tool in model.turns[0].body["tools"])
    assert session.retrieve().usage.output_tokens == 20 * len(model.requests)
    assert [file.filename for file in product.api.files.list(scope_id=session.id)] == ["it.txt"]

    assert session.turn("and now?", SLOW).type == "end_turn"
    assert model.turns[-1].step == 2
    assert "look around" in model.turns[-1].text
    assert [text_of(said) for said in session.events("agent.message")] == ["Looking.", "All done.", "done"]
    assert guest is small or "Hm." in model.turns[-1].text
    assert product.http.get(f"/v1/sessions/{session.id}/egress").json()["data"] == []
    assert "PATH=" in session.results()[0]
    assert product.holders("model-key-7f3a91") == []


@every
def test_a_call_that_policy_forbids_does_not_run(product, model, guest):
    cedar = 'permit(principal, action, resource); forbid(principal, action == Action::"bash", resource) when { context.input.command like "*second*" };'  # noqa: E501
    commands = ["touch first; true | sh", "touch second", "touch third"]
    model.script = in_turn(*map(guest.bash, commands))
    session = guest.session(product, {"guardrails": {"dangerous_bash": True}, "interventions": [{"cedar": cedar}]})
    assert session.turn(seconds=SLOW).type == "end_turn"
    assert [call.evaluated_permission for call in session.events("agent.tool_use")] == ["deny", "deny", "allow"]
    assert [path.name for path in workspace(product, session).iterdir()] == ["third"]
    assert "A guardrail blocked this call" in model.turns[1].text


@every
def test_approvals_are_awaited_and_survive_a_restart(product, model, guest):
    model.script = in_turn(*(guest.bash(f"echo {word} >> words") for word in ("one", "two", "three")))
    session = guest.session(product, tools=[ASK_FIRST])
    session.send(confirmation(*session.turn(seconds=SLOW).event_ids))
    session.send(confirmation(*session.idle(SLOW).event_ids, "deny", deny_message="Not that."))
    (third,) = session.idle(SLOW).event_ids
    product.restart()
    session.send(confirmation(third))
    assert session.idle(SLOW).type == "end_turn"
    assert (workspace(product, session) / "words").read_text() == "one\nthree\n"
    assert len(session.events("agent.tool_use")) == 3
    assert "echo three" in model.turns[-1].text


@every
def test_an_interrupt_stops_its_command_and_the_next_turn_goes_on(product, model, guest):
    model.script = in_turn(guest.bash("sleep 617"))
    session = guest.session(product)
    session.tell("the first task")
    wait_for(lambda: product.runs("sleep 617"), "the command", SLOW)
    session.send(INTERRUPT)
    assert session.idle().type == "end_turn"
    assert "interrupted" in session.results()[0]
    wait_for(lambda: not product.runs("sleep 617"), "the command to end")
    assert session.turn("the second task", SLOW).type == "end_turn"
    assert "the first task" in model.turns[-1].text
    assert session.answer() == "done"


@pytest.mark.parametrize(
    ("reason", "cause"), [("max_tokens", "token limit"), ("max_turn_requests", "requests"), ("refusal", "refused")]
)
def test_an_agent_that_stops_short_has_failed(product, reason, cause):
    session = small.session(product, {"env": {"STOP_REASON": reason}})
    assert session.turn().type == "retries_exhausted"
    assert cause in session.errors()[-1].message


@every
def test_a_limit_ends_the_turn_and_a_budget_pauses_it(product, model, guest):
    model.script = lambda request: guest.bash("echo again") if request.tools else say("A title")
    session = guest.session(product, {"limits": {"turns": 3}})
    stop = session.turn(seconds=SLOW)
    assert (stop.type, stop.limit, len(model.requests)) == ("budget_reached", "turns", 3)
    assert set(map(str.strip, session.results())) == {"again"}

    model.script = in_turn(guest.bash("echo paid"))
    session = guest.session(product, budget=budget(1))
    assert session.turn("costly " * 3000, SLOW).type == "budget_reached"
    assert not session.events("agent.message")
    product.api.sessions.update(session.id, budget=budget(1000))
    wait_for(lambda: session.events("agent.message") and session.retrieve().status == "idle", "the end", SLOW)
    assert (session.answer(), len(session.results())) == ("done", 1)


@every
@pytest.mark.parametrize("lost", ["sandbox", "server"])
def test_it_goes_on_from_the_log_alone_and_repeats_nothing(product, model, guest, lost):
    model.script = in_turn(guest.bash("echo $((6 * 7))"), say("Noted."), guest.bash("echo ran >> runs; sleep 618"))
    session = guest.session(product)
    session.turn("remember the walrus", SLOW)
    session.tell("the second task")
    wait_for(lambda: product.runs("sleep 618"), "the command", SLOW)
    for entry in [it for kept in ("home", "tmp") for it in (workspace(product, session).parent / kept).iterdir()]:
        shutil.rmtree(entry) if entry.is_dir() else entry.unlink()
    product.kill_sandboxes() if lost == "sandbox" else product.restart()
    assert session.idle(SLOW).type == "end_turn"
    assert all(known in model.turns[-1].text for known in ("walrus", "42", "the second task", "may have partly run"))
    assert guest is not claude or model.turns[-1].results[0].startswith("42")
    assert (workspace(product, session) / "runs").read_text() == "ran\n"
    assert not product.runs("sleep 618")


@every
def test_a_failing_model_is_retried_and_then_named(product, model, guest):
    model.script = in_turn(Fault(529, "overloaded_error"), say("At last."))
    session = guest.session(product, QUICK)
    assert (session.turn(seconds=SLOW).type, session.answer()) == ("end_turn", "At last.")
    model.script = lambda _: Fault(401, "authentication_error", "model-key-7f3a91 is not a key")
    assert session.turn(seconds=SLOW).type == "retries_exhausted"
    assert "ANTHROPIC_API_KEY" in session.errors()[-1].message
    assert product.holders("model-key-7f3a91") == []


def test_an_agent_that_never_asks_is_never_given_a_forbidden_call(product, model):
    model.script = in_turn(small.bash("touch first; cat /dev/null | sh"), small.bash("touch second"))
    session = small.session(product, {"command": [*SMALL["command"], "--rash"], **RAILS})
    assert session.turn().type == "end_turn"
    assert [path.name for path in workspace(product, session).iterdir()] == ["second"]


def test_a_request_sent_again_is_made_once_and_a_message_waits_for_the_turns_end(product, model):
    model.script = in_turn(Reply(calls=small.bash("echo once").calls, delay=1), say("One."), say("Two."))
    session = small.session(product, {"command": [*SMALL["command"], "--impatient"]})
    session.tell("the first task")
    wait_for(lambda: model.requests, "the request")
    session.turn("the second task")
    assert ["the second task" in request.text for request in model.requests] == [False, False, True]
    assert (session.results(), session.answer()) == (["once"], "Two.")


def test_an_agent_with_a_model_of_its_own_is_judged_when_it_asks(product, model):
    session = small.session(product, {"command": [*SMALL["command"], "--alone"], **RAILS}, tools=[ASK_FIRST])
    (call,) = session.turn("touch first; true | sh\necho fine").event_ids
    session.send(confirmation(call))
    assert (session.idle().type, session.answer(), model.requests) == ("end_turn", "All obeyed.", [])
    assert "A guardrail blocked" in session.results()[0]
    assert session.results()[1] == "fine"
    assert list(workspace(product, session).iterdir()) == []

    (call,) = session.turn("touch late").event_ids
    product.restart()
    session.send(confirmation(call))
    assert session.idle().type == "end_turn"
    assert "before this call ran" in session.results()[2]


def test_an_agent_that_neither_asks_nor_uses_our_model_is_stopped_at_a_breach(product):
    session = small.session(product, {"command": [*SMALL["command"], "--alone", "--rash"], **RAILS})
    assert session.turn("echo fine\ntrue | sh\nsleep 619").type == "retries_exhausted"
    assert session.results()[0] == "fine"
    assert "ran without asking" in session.errors()[0].message
    wait_for(lambda: not product.runs("sleep 619"), "the command to end")


def test_a_guest_gets_no_tool_that_is_off_and_no_place_in_a_team(product, model):
    model.script = in_turn(small.bash("touch made"))
    off = {**TOOLSET, "configs": [{"name": "bash", "enabled": False}]}
    session = small.session(product, tools=[off])
    assert session.turn().type == "end_turn"
    assert "bash" not in model.turns[0].tools
    assert "switched off" in model.turns[1].results[0]
    assert list(workspace(product, session).iterdir()) == []
    assert product.http.post(f"/v1/sessions/{session.id}/compact").status_code == 400
    with pytest.raises(anthropic.BadRequestError, match="native harness"):
        product.agent(multiagent={"type": "coordinator", "agents": [product.agent(SMALL).id]})
    with pytest.raises(anthropic.BadRequestError, match="native harness"):
        product.agent(SMALL, multiagent={"type": "coordinator", "agents": [product.agent().id]})


@pytest.mark.parametrize(
    ("command", "said"),
    [("no-such-agent --acp", "was not found"), (["sh", "-c", "echo no login >&2; exit 3"], "3: no login")],
)
def test_a_program_that_cannot_run_is_named(product, command, said):
    session = product.session(product.agent({"kind": "acp", "command": command}))
    assert session.turn().type == "retries_exhausted"
    assert said in session.errors()[0].message


@pytest.mark.parametrize(
    ("harness", "named"),
    [
        ({"kind": "acp"}, "harness.command"),
        ({"kind": "acp", "command": " "}, "harness.command"),
        ({"command": "claude"}, "harness.command"),
        ({"kind": "own"}, "harness.kind"),
        ({**CLAUDE, "todos": True}, "harness.todos"),
        ({**CLAUDE, "context": {"strategy": "recent"}}, "harness.context"),
        ({**CLAUDE, "env": {"A=B": ""}}, "harness.env"),
        ({**CLAUDE, "env": {"ANTHROPIC_BASE_URL": ""}}, "harness.env"),
    ],
)
def test_what_cannot_apply_is_refused_by_name(shared, harness, named):
    with pytest.raises(anthropic.BadRequestError, match=named):
        shared.agent(harness)


@every
def test_run_uses_it_in_the_current_directory(model, project, guest):
    model.script = in_turn(guest.bash("echo hello > greeting"), say("Greeted."))
    flags = ["--model", MODEL, "--harness", "claude-code"] if guest is claude else ["--config", guest.settings(project)]
    done = cli(model, project, "run", "greet", *flags)
    assert (done.returncode, done.stdout.strip()) == (0, "Greeted."), done.stderr
    assert (project / "greeting").read_text() == "hello\n"


def test_a_program_on_the_servers_path_is_lent_to_the_sandbox(model, tmp_path, monkeypatch):
    program = tmp_path / "elsewhere/agent.py"
    program.parent.mkdir()
    program.write_text("#!/usr/bin/env python3\n" + SMALL["command"][2])
    program.chmod(0o755)
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/my-agent").symlink_to(program)
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}:{os.environ['PATH']}")
    with closing(Product(model, tmp_path / "server")) as product:
        session = product.session(product.agent({"kind": "acp", "command": "my-agent"}))
        assert (session.turn().type, session.answer()) == ("end_turn", "done")


@every
def test_it_gets_the_clients_tools_and_our_advice_with_any_provider(product, model, guest):
    weather = Reply(calls=[Call("weather", {"city": "Oslo"}), *guest.bash("true | sh").calls])
    model.script = in_turn(weather)
    rails = {"guardrails": {"dangerous_bash": True, "action": "warn"}}
    agent = product.agent({**guest.harness, **rails}, tools=[TOOLSET, WEATHER], model="openai-chat/gpt-4o")
    session = product.session(agent)
    session.send(result(*session.turn(seconds=SLOW).event_ids, "sleet"))
    assert session.idle(SLOW).type == "end_turn"
    assert session.events("agent.custom_tool_use")[0].input == {"city": "Oslo"}
    told = model.turns[1]
    assert "sleet" in told.results
    assert "Oslo" in told.text
    assert "Guardrail warning" in told.text


@every
def test_it_is_the_generator_of_a_sprint_and_the_contestant_of_an_eval(model, project, guest):
    model.script = Team(steps(guest.bash("echo 10 > work")))
    done = cli(model, project, "sprint", "--config", guest.settings(project), "write a report")
    assert done.returncode == 0, done.stderr
    assert (project / "work").read_text() == "10\n"

    task(project, "one")
    model.script = steps(guest.bash("touch done"))
    status, report = evaluate(model, project, "--config", guest.settings(project))
    assert (status, set(outcomes(report))) == (0, {"passed"})


@real
def test_claude_code_compacts_when_the_provider_says_too_long(product, model):
    model.script = in_turn(claude.bash("echo one"), say("One."))
    session = claude.session(product)
    session.turn("the first task", SLOW)
    too_long = Fault(400, "invalid_request_error", "prompt is too long: 200100 tokens > 200000 maximum")
    model.script = in_turn(too_long, say("<summary>A walrus was counted.</summary>"))
    assert (session.turn("the second task", SLOW).type, session.answer()) == ("end_turn", "done")
    assert "A walrus was counted" in model.turns[-1].text
    assert "echo one" not in model.turns[-1].text


@real
def test_claude_codes_subagents_and_reads_are_judged_too(product, model):
    task = {"description": "Look", "prompt": "Look around.", "subagent_type": "general-purpose"}
    read = Reply(calls=[Call("Read", {"file_path": "/etc/hosts"})])
    model.script = in_turn(Reply(calls=[Call("Agent", task)]), read, claude.bash("echo inner"), say("Seen."))
    session = claude.session(product, {"guardrails": {"paths": ["."]}})
    assert session.turn("/clear @/etc/hosts", SLOW).type == "end_turn"
    calls = [(call.name, call.evaluated_permission) for call in session.events("agent.tool_use")]
    assert calls == [("Agent", "allow"), ("read", "deny"), ("bash", "allow")]
    assert "/clear @/etc/hosts" in model.turns[0].text
    assert not any("localhost sandbox" in r.text for r in model.requests)
    assert [text_of(said) for said in session.events("agent.message")] == ["Seen.", "done"]


@every
def test_a_fork_has_the_files_and_the_talk_of_its_moment(product, model, guest):
    model.script = in_turn(guest.bash("echo early > note"), say("One."), guest.bash("echo late > note"), say("Two."))
    session = guest.session(product)
    session.turn("the first task", SLOW)
    moment = session.events()[-1].id
    session.turn("the second task", SLOW)
    forked = product.http.post(f"/v1/sessions/{session.id}/fork", json={"event_id": moment})
    product.http.post(f"/v1/sessions/{session.id}/rewind", json={"event_id": moment}).raise_for_status()
    for copy in (Session(product.api, forked.json()["id"]), session):
        model.script = in_turn(guest.bash("cat note"))
        copy.turn("the third task", SLOW)
        assert copy.results()[-1].strip() == "early"
        assert "the first task" in model.turns[-1].text
        assert "the second task" not in model.turns[-1].text
