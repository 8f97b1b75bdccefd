"""The web console, in Chromium."""

import json
import re
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import httpx2
from playwright.sync_api import expect

from rig import ASK_FIRST, QUICK, WEATHER, Call, Fault, Reply, bash, cli, in_turn, say, steps
from rig.team import Team, writes
from test_evals import task

MODEL = "claude-sonnet-4-5"


def unfinished(text):
    """A reply whose text comes, and whose end never does."""
    return say(text, hang=True, frames=lambda frames: frames[:-3])


def write(path, content):
    return Reply(calls=[Call("write", {"file_path": path, "content": content})])


def test_the_quick_start_runs_a_first_agent_and_its_code_does_the_same(console, model, product, project):
    model.script = steps(bash("echo $((6 * 7))"), say("It is **42**."))
    console.open("/")
    console.fill({"Name": 'My "first"'})
    console.click("Create agent")
    console.click("Create environment")
    console.fill({"Task": "Multiply"})
    console.click("Start session")
    expect(console.rows).to_contain_text(["Multiply", re.compile(r"bash.*42"), "It is 42."])
    code = console.region("SDK code").locator("pre").inner_text()
    console.follow("Open the session")
    expect(console.page.get_by_role("heading", level=1)).to_have_text("Multiply")

    env = {"REINSMAN_API_KEY": product.key}
    done = subprocess.run([sys.executable, "-c", code], env=env, capture_output=True, text=True, check=False)
    assert done.stdout == "It is **42**.\n", done.stderr
    by_code, by_console = ((it.name, it.model, it.system, it.tools) for it in product.api.agents.list())
    assert by_code == by_console
    by_code, by_console = (it.config for it in product.api.environments.list())
    assert by_code == by_console
    suggested = model.turns[0].body["model"]
    cli(model, project, "run", "go")
    assert model.turns[-1].body["model"] == suggested


def test_calls_wait_for_an_approval_a_denial_or_a_result(console, model, product):
    forecast = Reply(calls=[Call("weather", {"city": "Oslo"})])
    model.script = steps(bash("echo first"), bash("touch second"), forecast, say("Finished."))
    session = product.session(product.agent(tools=[ASK_FIRST, WEATHER]))
    console.open(f"/sessions/{session.id}")
    console.say("go")
    expect(console.region("Approval")).to_contain_text("echo first")
    assert session.results() == []
    console.follow("Sessions")
    expect(console.page.get_by_role("row", name="go")).to_contain_text("Waiting for you")
    console.follow("go")
    console.click("Allow")
    expect(console.region("Approval")).to_contain_text("touch second")
    console.fill({"Why not, if you deny it": "not that file"})
    console.click("Deny")
    console.fill({"The tool's result": "sleet"})
    console.click("Send result")
    expect(console.rows).to_contain_text(["go", "Approved", "Denied", "sleet", "Finished."])
    allowed, denied, answered = model.turns[-1].results
    assert (allowed.strip(), "not that file" in denied, answered) == ("first", True, "sleet")


def test_text_shows_as_it_is_written_and_an_interrupt_drops_it(console, model, product):
    model.script = in_turn(say("Ready."), unfinished("Half a thought"))
    session = product.session()
    with console.page.expect_response(re.compile("/events/stream")):
        console.open(f"/sessions/{session.id}")
    console.say("one")
    console.shows("Ready.")
    console.say("two")
    console.shows("Half a thought")
    console.click("Interrupt")
    expect(console.rows).to_have_text(["one", "Ready.", "two", "Interrupted"])
    expect(console.region("Transcript")).not_to_contain_text("Half a thought")


def test_a_paused_session_resumes_and_can_be_renamed_exported_and_archived(console, model, product):
    model.script = steps(bash("true"), say("Went on."))
    session = product.session(product.agent(harness={"pause_after": ["tools"]}))
    session.turn()
    console.open("/sessions")
    console.shows("Paused")
    console.follow("go")
    console.click("Resume")
    console.shows("Went on.", "Idle")
    console.click("Edit session")
    console.fill({"Title": "Renamed"})
    console.confirm("Save")
    with console.page.expect_download() as saved:
        console.click("Export session")
    assert "Went on." in saved.value.path().read_text()
    console.click("Archive session")
    console.confirm("Archive")
    console.shows("Renamed", "This session is archived")


def test_a_server_killed_in_mid_turn_costs_no_event_and_doubles_none(console, model, product):
    model.script = in_turn(bash("echo before"), unfinished("Cut short"), bash("echo after"), say("Whole."))
    session = product.session()
    with console.page.expect_response(re.compile("/events/stream")):
        console.open(f"/sessions/{session.id}")
    console.say("go")
    console.shows("Cut short")
    product.kill()
    console.shows("Reconnecting")

    # The rest of the turn is logged while the page cannot hear it.
    console.page.context.set_offline(True)
    product.start()
    session.idle()
    console.page.context.set_offline(False)
    expect(console.rows).to_contain_text(["go", "echo before", "restarted", "echo after", "Whole."])
    expect(console.rows).to_have_count(5)
    expect(console.page.get_by_role("main")).not_to_contain_text(re.compile("Cut short|Reconnecting"))
    console.follow("Log")
    console.shows(f"{len(product.http.get(f'/v1/sessions/{session.id}/log').json()['data'])} events")


def test_an_event_has_its_prompt_and_files_and_can_be_forked_or_rewound_to(console, model, product):
    edit = Reply(calls=[Call("edit", {"file_path": "fruit", "old_string": "quince", "new_string": "medlar"})])
    model.script = in_turn(write("fruit", "quince\n"), say("Planted."), edit, say("Grafted."))
    session = product.session(product.agent(system="Mind the orchard."), title="Orchard")
    session.turn("plant")
    session.turn("graft")
    console.open(f"/sessions/{session.id}")
    expect(console.rows.filter(has_text="edit")).to_contain_text("-quince+medlar")

    inspector = console.inspect("Planted.")
    expect(inspector).to_contain_text(re.compile("Mind the orchard.*plant.*quince", re.DOTALL))
    expect(inspector).not_to_contain_text("graft")
    console.click("Files")
    inspector.get_by_role("button", name="fruit").click()
    expect(console.region("File")).to_contain_text("quince")
    with console.page.expect_download() as saved:
        console.click("Download")
    assert saved.value.path().read_text() == "quince\n"

    console.click("Fork")
    console.confirm("Fork")
    console.shows("Fork of Orchard")
    model.script = in_turn(bash("cat fruit"))
    console.say("look")
    expect(console.rows).to_contain_text(["plant", "write", "Planted.", "new branch", "look", "quince", "done"])
    assert "graft" not in model.turns[-1].text
    assert session.run(model, "cat fruit").strip() == "medlar"

    console.page.set_viewport_size({"width": 1280, "height": 1200})
    console.visit(f"/sessions/{session.id}")
    console.inspect("Planted.")
    console.click("Rewind")
    console.confirm("Rewind")
    expect(console.rows.last).to_contain_text("Rewound")
    expect(console.rows.nth(-2)).to_have_text("done")
    expect(console.page.get_by_role("button", name="Latest")).to_be_hidden()
    expect(console.rows.filter(has_text="Grafted.")).to_have_attribute("data-undone", "true")
    expect(console.rows.filter(has_text="Planted.")).not_to_have_attribute("data-undone", "true")
    assert session.run(model, "cat fruit").strip() == "quince"

    # No stream tells of another client's rewind.
    console.shows("cat fruit", "Idle")
    grafted = session.events("agent.message")[1]
    product.http.post(f"/v1/sessions/{session.id}/rewind", json={"event_id": grafted.id}).raise_for_status()
    expect(console.rows.last).to_contain_text("Rewound")


def test_hostile_text_is_shown_as_text_and_loads_nothing(console, model, product):
    # The model's own address stands for another site.
    markup = f'<img src="{model.url}/a" onerror="document.title=1"><script>document.title=1</script>'
    markdown = f"![leak]({model.url}/b) [run](javascript:alert(1)) [fine]({model.url}/c) <iframe src=/healthz>"
    calls = [
        Call("write", {"file_path": "<b>.html", "content": markup}),
        Call("bash", {"command": "cat *.html # \u202egnp.exe"}),
        Call("todo_write", {"todos": [None, {"content": {"toString": 1}}]}),
    ]
    model.script = steps(
        Reply(markup, calls, thinking=markup), Reply("> " * 3000 + "deep", bash("true").calls), say(markdown)
    )
    session = product.session(product.agent(name=markup, harness={"todos": True}), title=markup)
    picture = {"type": "image", "source": {"type": "url", "url": f"{model.url}/d"}}
    session.send({"type": "user.message", "content": [{"type": "text", "text": markup}, picture]})
    session.idle()

    def is_inert(*texts):
        console.shows(*texts)
        expect(console.page.locator("main :is(img, script, iframe, a[href^=javascript])")).to_have_count(0)

    console.page.set_viewport_size({"width": 1400, "height": 2000})
    console.open(f"/sessions/{session.id}")
    is_inert("[image: leak]", "<iframe src=/healthz>", r"\u{202e}gnp.exe", "deep", "toString")
    expect(console.rows.filter(has_text=markup)).to_have_count(4)
    expect(console.page.get_by_role("link", name="fine")).to_have_attribute("rel", "noopener noreferrer")
    expect(console.inspect("[image: leak]")).to_contain_text(markup)
    is_inert()
    for view, text in (("Files", "<b>.html"), ("Timeline", "cat *.html"), ("Log", "<script>"), ("Sessions", markup)):
        console.follow(view)
        is_inert(text)


def test_only_a_key_signs_in_and_other_sites_get_nothing(console, model, product):
    console.sign_in("/agents", key="wrong")
    expect(console.page.get_by_role("alert")).to_contain_text("not valid")
    key = json.loads(product.command("keys", "create", "console", "--json").stdout)
    console.sign_in("/agents", key=key["key"])
    console.shows("No agents yet")
    assert console.page.context.cookies() == []
    assert console.page.evaluate("localStorage.length") == 0

    with closing(console.page.context.new_page()) as other:
        assert other.goto(f"{product.url}/v1/agents").status == 401
    with closing(console.page.context.browser.new_page()) as site:
        site.goto(model.url)
        with site.expect_console_message(lambda it: "frame-ancestors" in it.text):
            site.set_content(f'<iframe src="{product.url}/console/"></iframe>')

    product.command("keys", "revoke", key["id"])
    console.page.get_by_role("link", name="Sessions").click()
    expect(console.page.get_by_label("API key")).to_be_visible()


def test_its_files_need_no_key_and_are_sent_only_when_they_change(product):
    assert f"{product.url}/console/" in (product.root / "server.log").read_text()
    with httpx2.Client(base_url=product.url, verify=False) as http:
        page = http.get("/", follow_redirects=True)
        assert "default-src 'none'" in page.headers["content-security-policy"]
        assert http.get("/console/sessions/any").text == page.text
        script = http.get("/console/console.js")
        assert script.headers["content-type"].startswith("text/javascript")
        assert http.get(script.url, headers={"if-none-match": script.headers["etag"]}).status_code == 304
        assert http.get(script.url, headers={"if-none-match": page.headers["etag"]}).status_code == 200
        assert http.post("/console/").status_code == 405


def test_a_session_shows_its_time_usage_threads_changes_and_egress(console, model, product):
    def script(request):
        if "count the pears" in json.dumps(request.body["messages"][0]):
            return say("Seven pears.")
        return main(request)

    subagent = Reply(calls=[Call("subagent", {"task": "count the pears"})])
    refused = bash(f"echo ripe > 'a pear'; curl -s --noproxy '' {model.url}")
    main, model.script = in_turn(Fault(529, "overloaded_error"), refused, subagent, say("Counted.")), script
    session = product.session(product.agent(harness={**QUICK, "subagents": {"depth": 1}}))
    session.turn()
    console.open(f"/sessions/{session.id}")
    console.shows("the turn goes on", "Counted.")
    console.follow("Timeline")
    expect(console.region("Steps").get_by_role("button")).to_contain_text([MODEL, "Waiting to retry", "bash", MODEL])
    console.follow("Usage")
    usage = session.retrieve().usage
    console.shows(f"Tokens in{usage.input_tokens:,}Tokens out{usage.output_tokens:,}")
    console.follow("Files")
    expect(console.region("a pear")).to_contain_text("+ripe")
    console.follow("Egress")
    console.shows(model.url.removeprefix("http://"), "Blocked")
    console.follow("Threads")
    console.follow("count the pears")
    expect(console.rows).to_contain_text(["count the pears", "Seven pears."])


def test_a_long_session_draws_only_what_is_in_view_and_takes_the_keyboard(console, model, product):
    reads = [Reply(calls=[Call("glob", {"pattern": f"{step}-{n}"}) for n in range(100)]) for step in range(3)]
    model.script = steps(*reads, say("The end."))
    session = product.session()
    session.turn("The start.")

    # Its end shows and takes a message while the history is held back, and the reader's place outlasts its coming.
    held = []
    console.page.route(re.compile(r"/log\?from=0&to=\d\d"), lambda route: held.append(route), times=1)
    console.open(f"/sessions/{session.id}")
    expect(console.rows.last).to_have_text("The end.")
    console.shows("Reading the log")
    console.say("Early.")
    expect(console.rows.last).to_have_text("done")
    console.shows("Idle")
    console.region("Transcript").evaluate("it => it.scrollBy(0, -300)")
    expect(console.page.get_by_role("button", name="Latest")).to_be_visible()
    held.pop().continue_()
    expect(console.page.get_by_role("main")).not_to_contain_text("Reading the log")
    expect(console.rows.filter(has_text="2-92")).to_be_in_viewport()
    expect(console.rows.filter(has_text="Early.")).not_to_be_in_viewport()
    assert console.rows.count() < 60

    console.region("Transcript").focus()
    for key in "kkkkkj":
        console.page.keyboard.press(key)
    expect(console.rows.and_(console.page.locator("[aria-current=true]"))).to_contain_text("2-99")
    console.page.keyboard.press("Escape")
    expect(console.page.get_by_role("complementary")).to_be_hidden()
    console.follow("Log")
    console.fill({"Search the log": "the START"})
    expect(console.region("Raw log").get_by_role("button")).to_have_text([re.compile("user.message.*The start")])
    console.region("Raw log").get_by_role("button").click()
    console.follow("Transcript")
    expect(console.rows.filter(has_text="The start.")).to_be_in_viewport()
    session.turn("More.")
    console.shows(f"{session.retrieve().usage.output_tokens} out")
    expect(console.rows.filter(has_text="The start.")).to_be_in_viewport()
    console.click("Latest")
    expect(console.rows.filter(has_text="More.")).to_be_in_viewport()
    console.page.keyboard.type("ga")
    expect(console.page.get_by_role("heading", level=1)).to_have_text("Agents")


def test_an_edit_of_an_agent_is_a_version_with_a_diff(console, product):
    agent = product.agent(
        system="Be brief.\nBe kind.", tools=[ASK_FIRST, WEATHER], metadata={"team": "a"}, description="Old"
    )
    console.open(f"/agents/{agent.id}")
    console.fill({"System prompt": "Be brief.\nBe exact."})
    console.page.get_by_label("bash").select_option("Off")
    console.click("JSON")
    definition = json.loads(console.page.get_by_label("Definition").input_value())
    console.fill({"Definition": json.dumps({**definition, "harness": {"todoes": True}})})
    console.click("Save as a new version")
    expect(console.page.get_by_role("alert")).to_contain_text("todoes")
    del definition["metadata"], definition["description"]
    console.fill({"Definition": json.dumps(definition)})
    console.click("Save as a new version")
    console.shows("Version 2")
    saved = product.api.agents.retrieve(agent.id)
    assert (saved.system, saved.metadata, saved.tools[1]) == ("Be brief.\nBe exact.", {}, agent.tools[1])
    assert saved.description is None
    assert [(it.name, it.enabled) for it in saved.tools[0].configs] == [("bash", False)]

    console.follow("Versions")
    expect(console.region("Changes")).to_contain_text(re.compile(r"- *Be kind\.\+ *Be exact\."))
    console.page.get_by_role("button", name="Version 1").click()
    console.click("Restore")
    console.confirm("Restore")
    restored = product.api.agents.retrieve(agent.id)
    assert (restored.version, restored.system, restored.tools) == (3, agent.system, agent.tools)


def test_an_environment_and_a_vault_made_here_serve_a_session_made_here(console, model, product):
    product.agent()
    console.open("/environments/new")
    console.fill({"Name": "narrow", "Allowed hosts": "https://example.com"})
    console.click("Create environment")
    expect(console.page.get_by_role("alert")).to_contain_text("“https://example.com”")
    console.fill({"Allowed hosts": "example.com"})
    console.click("Create environment")
    expect(console.page.get_by_role("heading", level=1)).to_have_text("narrow")
    console.fill({"Allowed hosts": "example.com\n*.example.org\n"})
    console.click("Save")
    console.shows("Saved.")
    (environment,) = product.api.environments.list()
    assert environment.config.networking.allowed_hosts == ["example.com", "*.example.org"]

    console.visit("/vaults")
    console.click("New vault")
    console.fill({"Name": "CI"})
    console.confirm("Create vault")
    console.click("Add credential")
    console.fill({"Variable": "TOKEN", "Secret": "hush-1234", "Hosts that get it": "example.com"})
    console.confirm("Save")
    console.click("Edit credential")
    console.fill({"Hosts that get it": "api.example.org"})
    console.confirm("Save")
    console.shows("TOKEN", "api.example.org")
    assert "hush-1234" not in console.page.content()
    for kind, more in (
        ("MCP bearer token", {}),
        ("MCP OAuth token", {"Refresh token": "again", "Token endpoint": "https://example.com/t", "Client id": "id"}),
    ):
        console.click("Add credential")
        console.page.get_by_label("Kind").select_option(kind)
        console.fill({"MCP server's URL": f"https://example.com/{len(more)}", "Secret": "hush-5678", **more})
        console.confirm("Save")
        console.shows(kind)

    console.visit("/sessions")
    console.click("New session")
    console.page.get_by_label("CI", exact=True).check()
    for name in ("agent", "narrow"):
        expect(console.page.get_by_role("dialog")).to_contain_text(name)
    console.confirm("Create session")
    model.script = steps(bash("echo ${TOKEN:+is set}"))
    console.say("go")
    expect(console.rows).to_contain_text(["go", re.compile("is set$"), "done"])
    console.shows("Idle")
    console.click("Delete session")
    console.confirm("Delete")
    console.shows("No sessions yet")


def test_sprints_evals_and_their_history_are_charted(console, model, product, project):
    model.script = Team(writes(7.5, 9.5))
    assert cli(model, project, "sprint", "--model", MODEL, "Write the report", beside=product).returncode == 0
    task(project, "touch")
    model.script = steps(bash("touch done"))
    cli(model, project, "ablate", "suite", "--model", MODEL, "--parts", "todos", "--repeats", "2", beside=product)

    console.open("/sprints")
    console.follow("Write the report")
    expect(console.page.get_by_role("button", name="Attempt 1 scored 7.5")).to_be_visible()
    console.shows("the findings are ranked", "feedback on 9.5")
    console.visit("/evals")
    console.follow("suite")
    expect(console.page.get_by_role("row", name="todos")).to_contain_text("Too few runs to tell")
    expect(console.page.get_by_role("img", name="100%, likely")).to_be_visible()
    console.visit("/history")
    expect(console.page.get_by_role("img", name="Scores: 9.5")).to_be_visible()
    printed = json.loads(product.command("history", "--json").stdout)
    assert product.http.get("/v1/history").json() == printed

    key = json.loads(product.command("keys", "create", "other", "--workspace", "other", "--json").stdout)["key"]
    assert product.http.get("/v1/sprints", headers={"x-api-key": key}).json()["data"] == []
    assert product.http.get("/v1/history", headers={"x-api-key": key}).json()["groups"] == []


def test_every_page_fits_a_phone_and_says_when_it_has_nothing(console, product):
    console.page.set_viewport_size({"width": 375, "height": 700})
    console.open("/start")
    for place in (
        "Sessions",
        "Deployments",
        "Agents",
        "Environments",
        "Vaults",
        "Memory",
        "Skills",
        "Uploads",
        "Webhooks",
        "Sprints",
        "Evals",
        "History",
    ):
        console.click("Menu")
        console.page.get_by_role("link", name=place).click()
        expect(console.page.get_by_role("heading", level=1)).to_have_text(place)
        expect(console.page.get_by_role("heading", name=re.compile("^No "))).to_be_visible()
        assert console.page.get_by_role("main").evaluate("it => it.scrollWidth <= it.clientWidth"), place
    for path, text in (("/nowhere", "no such page"), ("/agents/agent_0", "Not found"), ("/sessions/x", "cannot be")):
        console.visit(path)
        console.shows(text)

    console.page.keyboard.press("?")
    console.click("Close")
    console.click("Menu")
    console.click("Theme: system")
    console.click("Theme: light")
    console.visit("/sessions")
    expect(console.page.locator("html")).to_have_css("color-scheme", "dark")
    console.shows("No sessions yet")
    product.kill()
    console.click("Running")
    expect(console.page.get_by_role("alert")).to_contain_text("cannot be reached")
    product.start()
    console.shows("No session matches")


def test_the_form_for_an_agent_has_every_built_in_tool(product):
    form = (Path(__file__).parents[1] / "console/src/agents/AgentForm.tsx").read_text()
    offered = json.loads(re.search(r"BUILT_IN = (\[.*?\])", form, re.DOTALL)[1])
    assert offered == product.http.get("/openapi.json").json()["components"]["schemas"]["Builtin"]["enum"]
