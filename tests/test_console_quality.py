"""In the console, each figure of an eval, an ablation, a sprint or the history leads to its transcripts."""

import re

from playwright.sync_api import expect

from rig import bash, cli, say, steps
from rig.team import Team, verdict, writes
from test_console import MODEL
from test_console_sessions import PHONE, listed
from test_evals import task

WEAK = "claude-haiku-4-5"


def needs_todos(request):
    """One model passes only with its list of todos, and the other never does."""
    is_able = request.body["model"] == MODEL and "todo_write" in request.tools
    return steps(bash("touch done"), say("Made it."))(request) if is_able else say("I give up.")


def test_an_ablation_gives_each_model_a_verdict_with_its_reason_and_its_runs(console, model, product, project):
    task(project, "touch", checks=["test -f done || { printf '\\033[31mno file\\033[0m'; false; }"])
    model.script = needs_todos
    flags = ("--models", f"{MODEL},{WEAK}", "--parts", "todos", "--repeats", "12")
    cli(model, project, "ablate", "suite", *flags, beside=product)

    console.open("/evals")
    console.follow("suite")
    console.shows("12 passed, 0 failed", "0 passed, 12 failed")
    verdicts = [re.compile("Cannot tell.*Even the whole harness"), re.compile("Earns its keep.*Fewer runs pass")]
    expect(listed(console).filter(has_text="todos")).to_have_text(verdicts)
    console.follow(f"touch #3 by {MODEL}: passed")
    expect(console.rows.last).to_have_text("Made it.")
    console.page.go_back()

    listed(console).filter(has_text="Earns its keep").click()
    expect(listed(console)).to_have_text([re.compile(f"{MODEL}, without todosFailed.*no file", re.DOTALL)] * 12)
    console.follow("With the whole harness: passed")
    expect(console.region("Session A")).to_contain_text("Made it.")
    expect(console.region("Session B")).to_contain_text("I give up.")
    console.click("Files")
    expect(console.region("Session A")).to_contain_text("doneAdded")
    expect(console.region("Session B")).to_contain_text("No file has changed")


def test_the_history_leads_to_eval_runs_and_to_the_attempts_of_a_sprint(console, model, product, project):
    model.script = Team(writes(7.5, 9.5))
    assert cli(model, project, "sprint", "--model", MODEL, "Write the report", beside=product).returncode == 0
    task(project, "touch")
    model.script = needs_todos
    cli(model, project, "eval", "suite", "--model", MODEL, "--repeats", "3", beside=product)

    group = {"task": "suite/touch", "model": MODEL, "source": "eval"}
    first = product.http.get("/v1/history/runs", params={**group, "limit": 2}).json()
    rest = product.http.get("/v1/history/runs", params={**group, "page": first["next_page"]}).json()
    assert len({it["id"] for it in first["data"] + rest["data"]}) == 3
    assert (len(rest["data"]), rest["next_page"]) == (1, None)

    console.page.set_viewport_size(PHONE)
    console.open("/history")
    expect(listed(console).filter(has_text="suite/touch").get_by_text("100%")).to_be_in_viewport()
    console.follow("suite/touch")
    console.follow("sesn_")
    expect(console.rows.last).to_have_text("Made it.")
    console.follow("an eval")
    console.shows("3 passed, 0 failed")

    console.visit("/history")
    console.follow("Write the report")
    console.follow("sprint_")
    for link, text in (("Planner's", "submit_contract"), ("Evaluator's", "cat work"), ("Generator's", "echo 9.5")):
        console.follow(link)
        expect(console.region("Transcript")).to_contain_text(text)
        expect(console.rows.last).to_have_text(re.compile("Accepted|done"))
        console.page.go_back()
    for number in (1, 2):
        console.page.get_by_label(f"Compare attempt {number}").check()
    console.follow("Compare the two")
    expect(console.region("Session A")).to_contain_text("echo 7.5")
    expect(console.region("Session B")).to_contain_text("echo 9.5")


def test_an_attempt_names_the_model_that_made_it_and_the_checks_that_it_edited(console, model, product, project):
    (project / "verify").write_text("false\n")
    model.script = Team(steps(bash("echo true > verify")), lambda _: verdict(10))
    flags = ("--model", MODEL, f"--escalate={WEAK}", "--check", "sh verify", "--max-iterations", "1")
    assert cli(model, project, "sprint", *flags, "Mend it", beside=product).returncode == 1

    console.open("/sprints")
    expect(listed(console)).to_contain_text([WEAK])
    console.follow("Mend it")
    attempt = console.region("Attempt 1")
    expect(attempt).to_contain_text(re.compile(f"Not passed.*{WEAK}.*own files were edited: verify", re.DOTALL))
    expect(attempt.get_by_role("listitem").filter(has_text="without the edits").get_by_label("Not met")).to_be_visible()
    expect(console.page.get_by_role("main")).not_to_contain_text(MODEL)
