"""What the console says of a session is true, whatever has happened to it, and each job on its page can be finished."""

import json
import re

from playwright.sync_api import expect

from rig import ASK_FIRST, QUICK, WEATHER, Call, Fault, Reply, bash, budget, cli, in_turn, say, steps, wait_for
from rig.product import TOOLSET
from test_attach import MODEL, user
from test_console import unfinished, write

__all__ = ["user"]

ASK_TO_WRITE = {**TOOLSET, "configs": [{"name": "write", "permission_policy": {"type": "always_ask"}}]}
PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
AT_END = "it => it.scrollTop > 5000 && it.scrollHeight - it.scrollTop - it.clientHeight < 40"
PHONE = {"width": 375, "height": 700}


def listed(console):
    return console.page.get_by_role("main").locator("tbody tr")


def status(console):
    return console.page.locator(".heading .badge")


def test_sessions_are_named_searched_filtered_and_found_again_on_going_back(console, model, product, project):
    model.script = lambda r: Fault(400, "invalid_request_error") if "plums" in r.text else say("done")
    agent, environment = product.agent(name="picker"), product.environment()
    product.session(agent, environment).turn("Count the plums")
    cli(model, project, "run", *MODEL, "Prune the hedge", beside=product)
    for number in range(20):
        product.session(agent, environment, title=f"Crate {number}")
    product.session().turn("Weigh the\nquinces")

    console.open("/sessions")
    expect(listed(console).first).to_contain_text("Weigh the quinces")
    expect(listed(console).filter(has_text="Prune the hedge")).to_contain_text(str(project))
    console.follow("Count the plums")
    console.shows(f"Environment {environment.name}")
    console.page.go_back()
    expect(console.page.get_by_role("link", name="Count the plums")).to_be_in_viewport()
    expect(console.page.get_by_role("link", name="Count the plums")).to_be_focused()

    console.page.keyboard.type("/THE quin")
    expect(listed(console)).to_contain_text(["Weigh the quinces"])
    expect(listed(console)).to_have_count(1)
    console.fill({"Search the sessions": "the"})
    console.page.get_by_label("Order").select_option("Oldest first")
    expect(listed(console)).to_have_text([re.compile(it) for it in ("plums", "hedge", "quinces")])
    console.page.get_by_label("Place").select_option("In a directory")
    expect(listed(console)).to_have_text([re.compile("hedge")])
    console.page.get_by_label("Place").select_option(environment.name)
    console.click("Failed")
    console.page.reload()
    expect(listed(console)).to_have_text([re.compile("plums.*Failed")])


def test_rewinds_and_forks_keep_the_transcript_and_the_figures_true(console, model, product):
    model.script = in_turn(bash("echo ripe"), say("It is ripe."), say("Picked."))
    session = product.session(title="Orchard")
    session.turn("look")
    session.turn("pick")
    console.open(f"/sessions/{session.id}")
    call = console.rows.filter(has_text="echo ripe")

    started = next(it for it in product.http.get(f"/v1/sessions/{session.id}/log").json()["data"] if "call" in it)
    product.http.post(f"/v1/sessions/{session.id}/rewind", json={"event_id": started["id"]}).raise_for_status()
    expect(call).to_contain_text("Interrupted")
    console.inspect("It is ripe.")
    console.click("Rewind")
    console.confirm("Rewind")
    expect(console.rows.last).to_be_in_viewport()
    expect(call).to_contain_text(re.compile("echo ripe.*ripe"))
    expect(call).not_to_contain_text(re.compile("Failed|Interrupted"))
    console.rows.last.get_by_role("button", name="Inspect event").click()
    inspector = console.page.get_by_role("complementary")
    expect(inspector).to_contain_text(re.compile("look.*It is ripe", re.DOTALL))
    expect(inspector).not_to_contain_text("pick")

    console.follow("Timeline")
    steps_taken = console.region("Steps").get_by_role("button")
    expect(steps_taken).to_have_count(4)
    parents = steps_taken.all_text_contents()[:3]
    console.follow("Transcript")
    console.inspect("It is ripe.")
    console.click("Fork")
    console.confirm("Fork")
    console.shows("Fork of Orchard")
    console.follow("Timeline")
    expect(steps_taken).to_have_text(parents)
    console.follow("Usage")
    tokens = sum(it.model_usage.output_tokens for it in session.events("span.model_request_end")[:2])
    console.shows(f"Tokens out{tokens}Cache")

    console.follow("Compare")
    expect(console.region("Session A")).to_contain_text("Picked.")
    expect(console.region("Session B")).to_contain_text("It is ripe.")
    console.click("Figures")
    console.shows("Requests32−1")  # noqa: RUF001
    console.page.go_back()
    console.follow("Fork of Orchard")
    assert f"/sessions/{session.id}?event=" in console.page.url


def test_a_message_is_kept_until_it_is_taken_runs_once_and_shows_while_queued(console, model, product):
    model.script = in_turn(bash("sleep 600"))
    session = product.session()
    session.tell("first")
    wait_for(lambda: product.runs("sleep 600"), "the command")
    console.open(f"/sessions/{session.id}")
    box = console.page.get_by_label("Message", exact=True)
    box.fill("second")
    console.page.reload()
    expect(box).to_have_value("second")

    console.lose_reply(f"/sessions/{session.id}/events")
    box.press("Enter")
    expect(console.page.get_by_role("alert")).to_contain_text("safe to try again")
    box.press("Enter")
    expect(box).to_have_value("")
    console.page.reload()
    expect(console.page.locator(".queued")).to_have_text(["secondQueued"])

    console.click("Interrupt")
    expect(box).to_be_focused()
    expect(console.rows).to_contain_text(["first", re.compile("sleep 600Interrupted"), "second", "done"])
    expect(console.page.locator(".queued")).to_have_count(0)
    assert len(session.events("user.message")) == 2


def test_a_failed_turn_and_a_spent_budget_are_told_and_recovered_from(console, model, product):
    model.script = in_turn(Fault(400, "invalid_request_error", "no such fruit"), say("Costly."), say("Recovered."))
    session = product.session(product.agent(harness=QUICK), budget=budget(1))
    console.open(f"/sessions/{session.id}")
    console.say("one")
    console.shows("no such fruit", "A new message tries again")
    expect(status(console)).to_have_text("Failed")
    console.say("two " * 5000)
    console.shows("Costly.")
    expect(status(console)).not_to_have_text(re.compile("Failed|Running"))
    console.say("three")
    expect(console.page.get_by_role("alert")).to_contain_text("budget")
    product.api.sessions.update(session.id, budget=budget(500))
    expect(console.page.get_by_role("alert")).to_be_hidden()
    console.click("Send")
    console.shows("Recovered.")

    product.kill()
    console.say("four")
    expect(console.page.get_by_role("alert")).to_contain_text("could not be reached")
    product.start()
    expect(console.page.get_by_role("alert")).to_be_hidden()
    expect(console.page.get_by_label("Message", exact=True)).to_have_value("four")

    product.api.sessions.delete(session.id)
    console.shows("cannot be shown")
    console.page.clock.install()
    asked = []
    console.page.on("request", lambda request: asked.append(request.url))
    console.page.clock.run_for(60_000)
    assert console.page.evaluate("fetch('/healthz').then(it => it.ok)")
    assert asked == [f"{product.url}/healthz"]


def test_long_text_streams_after_thinking_and_pictures(console, model, product):
    essay = "".join(f"## Part {number}\n\n{'Pears ripen from within. ' * 20}\n\n" for number in range(200))
    picture = bash(f"echo {PIXEL} | base64 -d > dot.png; printf '\\033[31mred\\033[0m'")
    look = Reply(thinking='Is it "ripe"?', calls=[Call("read", {"file_path": "dot.png"})])
    model.script = in_turn(picture, look, unfinished(essay + "So far."), say(essay + "The end."))
    session = product.session()
    with console.page.expect_response(re.compile("/events/stream")):
        console.open(f"/sessions/{session.id}")

    def shows_its_end(text):
        console.shows(text)
        wait_for(lambda: console.region("Transcript").evaluate(AT_END), "the end to be in view")

    image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": PIXEL}}
    session.send({"type": "user.message", "content": [{"type": "text", "text": "Describe"}, image]})
    shows_its_end("So far.")

    console.region("Transcript").evaluate("it => it.scrollTo(0, 0)")
    console.click("Thinking")
    console.page.get_by_role("button", name="read dot.png").click()
    console.shows('Is it "ripe"?')
    expect(console.rows.get_by_role("img", name="Attached")).to_have_count(2)
    expect(console.rows.locator(".output")).to_have_text(["red"])
    console.click("Interrupt")
    console.say("Again")
    shows_its_end("The end.")
    expect(console.region("Transcript")).not_to_contain_text("So far.")
    console.follow("Log")
    console.fill({"Search the log": 'it "ripe"'})
    expect(console.region("Raw log").get_by_role("button")).to_have_text([re.compile("agent.thinking")])


def test_a_write_shows_what_it_replaces_and_every_changed_file_can_be_read(console, model, product):
    made = "seq 100 > list; ln -s f1 link; touch f{1..60}; printf '\\0' > blob; echo sum > /mnt/session/outputs/report"
    model.script = steps(bash(made), write("/workspace/list", "1\n2\nnew\n"), write("link", "through\n"))
    session = product.session(product.agent(tools=[ASK_TO_WRITE]))
    session.turn()
    console.open(f"/sessions/{session.id}")
    expect(console.region("Approval")).to_contain_text(re.compile(r"-3-4.*-100\+new"))
    console.click("Allow")
    expect(console.region("Approval")).to_contain_text("replaces whatever the file holds")
    console.click("Allow")
    expect(console.rows.filter(has_text="/workspace/list")).to_contain_text("-3-4")
    console.shows("Idle")

    console.follow("Files")
    expect(console.region("blob")).to_contain_text("binary")
    console.page.get_by_role("button", name="Show more of").click()
    expect(console.region("/mnt/session/outputs/report")).to_contain_text("+sum")
    console.click("All files")
    console.page.get_by_role("button", name="report").click()
    expect(console.region("File").get_by_text("sum")).to_be_in_viewport()

    console.page.set_viewport_size({"width": 900, "height": 800})
    console.follow("Transcript")
    console.inspect("done")
    console.follow("Log")
    console.page.get_by_label("Search the log").click()


def test_questions_are_read_whole_on_a_phone_and_answered_by_keyboard(console, model, product):
    long = bash(f"echo {'harmless ' * 150}; echo the-end")
    forecast = Reply(calls=[Call("weather", {"city": "Oslo"})])
    model.script = steps(long, bash("true"), forecast, bash("echo never"))
    session = product.session(product.agent(tools=[ASK_FIRST, WEATHER]))
    session.turn()
    console.page.set_viewport_size(PHONE)
    console.open(f"/sessions/{session.id}")
    keys = console.page.keyboard
    console.shows("There is more below")
    console.region("Input").press("End")
    expect(console.region("Approval")).not_to_contain_text("There is more below")
    for key in ("Tab", "Tab", "Tab", "Enter"):
        keys.press(key)
    for asked, answer in (("Allow bash?true", "not now"), ("Oslo", "sleet")):
        console.shows(asked)
        keys.press("Tab")
        keys.type(answer + "\n")
    console.shows("Allow bash?echo never")
    allowed, denied, answered = model.turns[-1].results
    assert ("the-end" in allowed, "not now" in denied, answered) == (True, True, "sleet")

    product.api.sessions.archive(session.id)
    expect(console.rows.last).to_contain_text("Never answered")
    expect(status(console)).to_have_text("Archived")
    expect(console.region("Approval")).to_be_hidden()


def test_subagents_are_told_apart_by_their_tasks_and_by_how_they_ended(console, model, product):
    def script(request):
        task = json.dumps(request.body["messages"][0])
        if "weigh the plums" in task:
            return Fault(400, "invalid_request_error", "no scales")
        if "count the pears" in task:
            return steps(bash("echo 7"), say("Seven."))(request)
        return steps(Reply(calls=[Call("subagent", {"task": it}) for it in ("count the pears", "weigh the plums")]))(
            request
        )

    model.script = script
    asks = {**TOOLSET, "configs": [{"name": "bash", "permission_policy": {"type": "always_ask"}}]}
    session = product.session(product.agent({"subagents": {"depth": 1}}, tools=[asks]))
    session.turn()
    console.open(f"/sessions/{session.id}")
    expect(console.region("Approval")).to_contain_text("Asked by subagent count the pears")
    console.click("Allow")
    console.shows("its model failed", "Idle")
    console.follow("Threads")
    expect(listed(console)).to_contain_text(["Idle", "count the pearsFinished", "weigh the plumsFailed"])
    console.follow("weigh the plums")
    console.shows("no scales")
    console.say("Thanks")
    expect(console.rows.filter(has_text="Thanks")).to_be_in_viewport()


def test_a_run_whose_process_was_killed_is_not_shown_as_running(console, model, product, user):
    model.script = steps(bash("touch began; sleep 600"))
    product.kill()
    session = user.detach("Wait for me")
    user.wait_for_file("began")
    user.close()
    product.start()
    console.open("/sessions")
    expect(listed(console)).to_contain_text(["Cut off"])
    console.follow("Wait for me")
    console.shows("No result", f"reinsman --resume {session}")
    expect(status(console)).to_have_text("Cut off")


def test_a_write_in_a_directory_shows_what_it_replaced(console, model, product, project):
    (project / "notes").write_bytes(b"kept\r\nold\r\n")
    read = Reply(calls=[Call("read", {"file_path": "notes"})])
    model.script = steps(read, write(f"{project}/notes", "kept\nnew\n"), write("new/file", "fresh\n"))
    cli(model, project, "run", *MODEL, "Rewrite", beside=product)
    console.open("/sessions")
    console.follow("Rewrite")
    expect(console.rows.locator(".diff")).to_have_text([" kept-old+new", "+fresh"])
