"""Code mode: a model calls its tools from JavaScript, and reads only what that prints."""

import json
import re

import psutil

from rig import (
    ASK_FIRST,
    INTERRUPT,
    WEATHER,
    Call,
    Reply,
    cli,
    confirmation,
    in_turn,
    result,
    say,
    steps,
    text_of,
    wait_for,
)
from test_hooks import answering, hook
from test_mcp import PYTHON, RUN, server


def script(*sources):
    return Reply(calls=[Call("run_script", {"script": source}) for source in sources])


def start(product, model, *sources, harness=None, **fields):
    model.script = steps(script(*sources))
    session = product.session(product.agent({"scripts": True, **(harness or {})}, **fields))
    session.tell()
    return session


def engines(product):
    """The processes of the scripts that are alive."""

    def is_engine(child):
        try:
            return child.cmdline()[:1] == ["reinsman-engine"]
        except psutil.Error:
            return False

    return list(filter(is_engine, product.process.children()))


def test_calls_are_ordinary_events_and_the_model_reads_only_what_is_printed(product, model):
    source = """
        await tools.write({file_path: "list", content: "hidden-" + 6 * 7});
        const found = await Promise.all(Array.from({length: 40}, () => tools.grep({pattern: "hidden", path: "list"})));
        console.log("found", found.length, {in: new Set(found.map(it => typeof it))});
        await tools.read({file_path: "absent"}).catch(error => console.log("threw", error instanceof Error));
        tools.bash({command: "echo not waited for > late"});
    """
    session = start(product, model, source, 'console.log(await tools.bash({command: "cat late"}))')
    assert session.idle().type == "end_turn"
    first, second = model.turns[-1].results
    assert (first, second.strip()) == ('found 40 {"in":["string"]}\nthrew true\n', "not waited for")
    assert "hidden-42" not in model.turns[-1].text
    calls = session.events("agent.tool_use")
    assert [call.name for call in calls] == [*["run_script"] * 2, "write", *["grep"] * 40, "read", "bash", "bash"]
    assert {it.tool_use_id for it in session.events("agent.tool_result")} == {call.id for call in calls}
    wait_for(lambda: not engines(product), "the engines to end")


def test_the_model_is_told_when_a_script_got_only_a_part_of_a_result(product, model):
    source = """
        await tools.bash({command: "touch {1..201}.py; seq 99999 >long; printf %0200000d 0 >wide"});
        for (const file_path of ["wide", "long"]) await tools.read({file_path});
        await tools.glob({pattern: "*.py"});
        await tools.bash({command: "cat long"});
        await tools.grep({pattern: "1", path: "long"});
    """
    start(product, model, source).idle()
    [printed] = model.turns[-1].results
    assert re.findall(r"only a part of a result of (\w+)", printed) == ["read", "glob", "bash", "grep"]
    assert "200 of 201 matches" in printed


def test_a_script_has_no_world_of_its_own_and_its_mistakes_are_named(product, model):
    cases = {
        "console.log(typeof require, typeof fetch, typeof process, typeof std, typeof os, typeof performance, "
        "typeof setTimeout, typeof WeakRef, typeof agent)": "^(undefined ?){9}\n$",
        "await import('os')": "failed: .*os",
        "Date.now()": "no clock",
        "new (new Date(0).constructor)()": "no clock",
        "console.log(new Date('2020-01-02T03:04:05').toISOString())": "^2020-01-02T03:04:05.000Z",
        "Math.random()": "no random numbers",
        "console.log('so far')\n\nnull.x": r"^so far\nThe script failed: TypeError.*\(line 3\)$",
        "let = = 1": "SyntaxError",
        "async function main() { await tools.glob({pattern: '*'}); throw new Error('late') } main()": "Error: late",
        "await new Promise(() => {})": "nothing will settle",
        "\nawait tools.nothing({})": r"there is no tool `nothing`.*\(line 2\)$",
        "await tools.bash('ls')": "must be an object",
        "await tools.run_script({script: ''})": "do not nest",
        "console.log('\\ud800 \\\\ud800 é')": r"^\ufffd \\ud800 é",
        "let a = {}; for (let n = 0; n < 100; n++) a = {a}; await tools.bash(a)": "nested more than 64",
        "for (;;) tools.glob({pattern: '*'})": "more than 1000 calls",
        "(function f() { f() })()": "RangeError",
        "const all = []; for (;;) all.push('x'.repeat(1e6) + all.length)": "memory",
        "for (let n = 0; n < 1e3; n++) console.log('x'.repeat(1e3))": "too much to keep",
        "1 + 1": "printed nothing",
    }
    assert start(product, model, *cases).idle(60).type == "end_turn"
    for (source, expected), told in zip(cases.items(), model.turns[-1].results, strict=True):
        assert re.search(expected, told), (source, told[:300])


def test_a_script_that_never_ends_is_confined_and_stopped(product, model):
    session = start(product, model, "for (;;) try { for (;;); } catch {}")
    [engine] = wait_for(lambda: engines(product), "the engine")
    wait_for(lambda: engine.cpu_times().user > 0.2, "the script to run")
    with open(f"/proc/{engine.pid}/status") as status:
        assert "Seccomp:\t2" in status.read()
    assert (engine.environ(), engine.num_fds()) == ({"TZ": "UTC0"}, 3)
    assert session.idle(120).type == "end_turn"
    assert model.turns[-1].results == ["The script failed: it used its 5 seconds of processor time"]


def test_each_call_is_under_its_usual_policy_across_a_restart(product, model):
    source = """
        const tried = await Promise.allSettled([tools.bash({command: "echo yes"}), tools.bash({command: "echo no"})]);
        console.log(tried.map(it => it.status).join(), tried[1].reason.message, await tools.weather({city: "Oslo"}));
    """
    session = start(product, model, source, tools=[ASK_FIRST, WEATHER])
    allowed, denied = session.idle().event_ids
    product.restart()
    session.send(confirmation(allowed), confirmation(denied, "deny", deny_message="not that"))
    [weather] = session.idle().event_ids
    session.send(result(weather))
    assert session.idle().type == "end_turn"
    assert model.turns[-1].results == ["fulfilled,rejected The user denied this call: not that mild\n"]


def test_guardrails_judges_and_hooks_see_the_calls_of_a_script(product, model):
    source = """
        for (const call of [() => tools.write({file_path: "a", content: ""}), () => tools.bash({command: "echo x"}),
                            () => tools.grep({pattern: "x"}), () => tools.glob({pattern: "*"})])
          console.log(JSON.stringify(await call().catch(error => "threw " + error.message)));
    """
    hooks = [
        hook("PreToolUse", "echo no grep >&2; exit 2", matcher="grep"),
        {**answering("PostToolUse", updatedToolOutput="replaced"), "matcher": "glob"},
    ]
    harness = {"guardrails": {"blocked_tools": ["write"]}, "interventions": [{"rule": "Take care."}], "hooks": hooks}
    session = product.session(product.agent({"scripts": True, **harness}))
    agent = steps(script(source))
    model.script = lambda r: agent(r) if r.tools else say("GUIDE: mind it" if "The call: bash" in r.text else "ALLOW")
    session.turn()
    blocked, advice, ran, hooked, replaced = model.turns[-1].results[0].splitlines()
    assert "guardrail blocked" in blocked
    assert (advice, json.loads(ran).strip(), replaced) == ("[mind it]", "x", '"replaced"')
    assert re.match('"threw .*no grep', hooked)


def test_a_killed_server_goes_on_with_the_script_and_repeats_no_command(product, model):
    source = """
        for (let n = 0; n < 5; n++) await tools.bash({command: `echo ${n} >> done; ` + (n == 3 ? "sleep 1.5" : "")});
        console.log((await tools.bash({command: "cat done"})).trim().split("\\n").join());
    """
    session = start(product, model, source)
    wait_for(lambda: product.runs("sleep 1.5"), "the fourth command")
    product.kill()
    product.start()
    assert session.idle().type == "end_turn"
    assert model.turns[-1].results == ["0,1,2,3,4\n"]


def test_one_engine_serves_all_steps_until_an_interrupt_ends_it(product, model):
    source = 'for (const command of ["sleep 98", "sleep 99", "touch never"]) await tools.bash({command}).catch(() => 0)'
    session = start(product, model, source)
    wait_for(lambda: product.runs("sleep 98"), "the first command")
    [engine] = engines(product)
    [sleep] = [it for it in product.sandboxes() if it.cmdline() == ["sleep", "98"]]
    sleep.kill()
    wait_for(lambda: product.runs("sleep 99"), "the second command")
    assert engines(product) == [engine]
    session.send(INTERRUPT)
    session.idle()
    wait_for(lambda: not engines(product) and not product.runs("sleep 99"), "the script and its command to end")
    assert "may have partly run" in text_of(session.events("agent.tool_result")[-1])
    assert "never" not in session.run(model, "ls")


def test_run_offers_scripts_which_reach_mcp_tools(model, project, tmp_path):
    settings = tmp_path / "settings.json"
    settings.write_text(
        json.dumps({"mcp_servers": {"kb": {"command": PYTHON, "args": [server(tmp_path / "kb/s.py")]}}})
    )
    model.script = in_turn(script("console.log((await tools.mcp__kb__ask()).toUpperCase())"))
    done = cli(model, project, *RUN, "--config", str(settings), "go")
    assert (done.returncode, model.turns[-1].results) == (0, ["FINE\n"]), done.stderr


def test_a_session_with_a_script_is_exported_replayed_and_imported(model, project):
    model.script = in_turn(script("for (const n of [1, 2]) await tools.bash({command: `echo ${n} | tee -a made`})"))
    session = re.search(r"sesn_\w+", cli(model, project, *RUN, "go").stderr)[0]
    export = project.parent / "session.jsonl"
    export.write_text(cli(model, project, "sessions", "export", session).stdout)
    replayed = cli(model, project, "sessions", "replay", str(export))
    assert (replayed.returncode, "2 calls" in replayed.stdout + replayed.stderr) == (0, True), replayed.stderr
    imported = cli(model, project, "sessions", "import", str(export)).stdout.strip()
    assert cli(model, project, *RUN, "--resume", imported, "again").returncode == 0
    assert model.turns[-1].results == ["The script printed nothing."]


def test_scripts_are_off_until_asked_for(product, model):
    product.session().turn()
    assert not {"run_script", "run_workflow"} & set(model.turns[-1].tools)


def test_a_script_cannot_fill_the_server_s_memory_or_its_log(product, model):
    wide = "await tools.nothing({a: Array(2e5).fill(0)})"
    long = "const a = 'x'.repeat(9e6); for (;;) await tools.nothing({a}).catch(() => {})"
    start(product, model, wide, long).idle(60)
    values, size = model.turns[-1].results
    assert "more than 100000 values" in values
    assert "more than 32 MiB in all" in size
    assert "It had made 3 calls" in size
