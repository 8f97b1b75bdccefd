"""Leaving a session and coming back: `run --detach`, `attach`, and the API's view of a directory's sessions."""

import json
import subprocess
from contextlib import closing

import anthropic
import pytest

from rig import ASK_FIRST, INTERRUPT, Fault, Session, bash, binary, confirmation, say, steps, wait_for
from rig.product import clean_env, kill_together, processes_of
from rig.team import Team, writes
from test_evals import task

MODEL = ("--model", "claude-sonnet-4-5")
ASK = ("--interventions", "ask")
# It runs until the test makes the file `go`.
HELD = "echo once >> began; until test -e go; do sleep 0.05; done; echo once >> made"


class User:
    """Runs commands in a project, and leaves what they put in the background running."""

    def __init__(self, model, project):
        self.project, self.data = project, project.parent / "data"
        self.env = clean_env(model, project.parent / "home")

    def start(self, *args, env=None):
        command, pipe = [binary(), *args, "--data-dir", str(self.data)], subprocess.PIPE
        env = {**self.env, **(env or {})}
        return subprocess.Popen(
            command, cwd=self.project, env=env, text=True, stdin=subprocess.DEVNULL, stdout=pipe, stderr=pipe
        )

    def run(self, *args, env=None):
        return finished(self.start(*args, env=env))

    def detach(self, *args):
        status, session, errors = self.run("run", *MODEL, "--detach", *args)
        assert status == 0, errors
        return session.strip()

    def wait_for_file(self, name):
        wait_for((self.project / name).exists, name)

    def wait_until_alone(self):
        wait_for(lambda: not processes_of(self.data), "the background process to end")

    def close(self):
        kill_together(processes_of(self.data))


def finished(process):
    output, errors = process.communicate(timeout=60)
    return process.returncode, output, errors


def until_said(process, text):
    assert any(text in line for line in process.stderr), f"it ended without {text!r}"


def awaited_call(session):
    (call,) = wait_for(lambda: session.events("session.status_idle"), "a question")[-1].stop_reason.event_ids
    return call


@pytest.fixture
def user(model, project):
    with closing(User(model, project)) as user:
        yield user


def test_a_detached_run_goes_on_and_several_can_follow_it(model, user):
    model.script = steps(bash(HELD), say("All done."))
    session = user.detach("go")
    followers = [user.start("attach", session), user.start("attach")]
    for follower in followers:
        until_said(follower, "echo once")
    (user.project / "go").touch()
    for follower in followers:
        assert (follower.stdout.read(), follower.wait()) == ("All done.\n", 0)
        assert "To undo" in follower.stderr.read()
    assert user.run("undo", "--dry-run")[0] == 0
    user.wait_until_alone()
    assert (user.project / "made").read_text() == "once\n"
    assert user.run("attach")[:2] == (0, "All done.\n")
    assert len(model.turns) == 2


@pytest.mark.parametrize(
    ("args", "env", "status", "cause"),
    [
        (["--sandbox", "tent", "go"], {}, 2, "tent"),
        ([" "], {}, 2, "the prompt is empty"),
        (["--json", "go"], {}, 2, "--json"),
        (["go"], {"ANTHROPIC_API_KEY": "", "ANTHROPIC_BASE_URL": ""}, 1, "ANTHROPIC_API_KEY"),
    ],
)
def test_a_mistake_is_shown_before_a_run_detaches(user, args, env, status, cause):
    ended = user.run("run", *MODEL, "--detach", *args, env=env)
    assert ended[:2] == (status, "")
    assert cause in ended[2]
    user.wait_until_alone()


def test_attach_has_the_exit_status_of_the_turn(model, user):
    model.script = steps(bash("true"), bash("true"))
    assert user.run("attach", user.detach("--max-turns", "1", "go"))[0] == 3
    model.script = lambda _: Fault(400, "invalid_request_error", "no such luck")
    status, _, errors = user.run("attach", user.detach("go"))
    assert (status, "no such luck" in errors) == (1, True)


def test_attach_names_what_it_cannot_join(user, product):
    assert "no session has worked in this directory" in user.run("attach")[2]
    assert "--server" in user.run("attach", product.session().id)[2]
    assert "REINSMAN_API_KEY" in user.run("attach", "--server", product.url)[2]
    assert "key is not valid" in user.run("attach", "--server", product.url, env={"REINSMAN_API_KEY": "x"})[2]
    assert "is no URL" in user.run("attach", "--server", "nowhere", env={"REINSMAN_API_KEY": "x"})[2]


def test_the_start_of_an_id_names_a_servers_session_if_no_other_shares_it(user, product):
    first, second = product.session(), product.session()
    first.turn()

    def attach(name):
        return user.run("attach", name, "--server", product.url, env={"REINSMAN_API_KEY": product.key})

    assert attach(first.id[5:-2])[:2] == (0, "done\n")
    status, _, errors = attach(first.id[:7])
    assert (status, first.id in errors, second.id in errors) == (2, True, True)
    assert "there is no session sesn_ffff" in attach("ffff")[2]


def test_no_one_takes_over_from_a_holder_that_was_killed(model, user, product):
    model.script = steps(bash(HELD), say("All done."))
    session = Session(product.api, user.detach("go"))
    user.wait_for_file("began")
    follower = user.start("attach")
    until_said(follower, "echo once")
    kill_together([it for it in processes_of(user.data) if it.pid not in (follower.pid, product.process.pid)])
    assert follower.wait() == 1
    assert f"--resume {session.id}" in follower.stderr.read()
    with pytest.raises(anthropic.BadRequestError, match=r"is not live.*Nothing was sent"):
        session.tell("more")
    assert len(model.turns) == 1
    assert user.run("run", "--resume", session.id)[:2] == (0, "All done.\n")
    assert (user.project / "began").read_text() == "once\n"
    assert "more" not in [event.content[0].text for event in session.events("user.message")]


def test_an_approval_waits_for_the_api_and_runs_with_the_holders_settings(model, user, product):
    model.script = steps(bash("echo $FRUIT >> made"), say("All done."))
    session = Session(product.api, user.detach(*ASK, "--env", "FRUIT=quince", "go"))
    follower = user.start("attach")
    until_said(follower, "waits for approval")
    call = awaited_call(session)
    # A server that starts meanwhile leaves it alone too.
    product.restart()
    session.send(confirmation(call))
    with pytest.raises(anthropic.BadRequestError):
        session.send(confirmation(call, "deny"))
    assert (follower.stdout.read(), follower.wait()) == ("All done.\n", 0)
    assert (user.project / "made").read_text() == "quince\n"


def test_the_api_steers_and_interrupts_a_live_session(model, user, product):
    def script(request):
        if "mind the quinces" in request.text:
            return bash("touch second; sleep 600")
        return bash(f"sleep 0.1 # {request.step}" if request.step else HELD)

    model.script = script
    session = Session(product.api, user.detach("go"))
    user.wait_for_file("began")
    with product.api.sessions.events.stream(session.id) as stream:
        session.tell("and mind the quinces")
        (user.project / "go").touch()
        assert any(event.type == "agent.tool_result" for event in stream)
    user.wait_for_file("second")
    with pytest.raises(anthropic.BadRequestError, match=r"no user\.define_outcome"):
        session.send({"type": "user.define_outcome", "description": "x", "rubric": {"type": "text", "content": "y"}})
    session.send(INTERRUPT)
    assert user.run("attach")[0] == 130


def test_a_steered_turn_is_shown_and_undone_whole(model, user, product):
    model.script = steps(bash(HELD), bash("touch second"), say("All done."))
    session = Session(product.api, user.detach("go"))
    user.wait_for_file("began")
    session.tell("and mind the quinces")
    (user.project / "go").touch()
    user.wait_for_file("second")
    shown = user.run("attach")[2]
    assert ("echo once" in shown, "touch second" in shown) == (True, True)
    wait_for(lambda: user.run("undo")[0] == 0, "the undo")
    assert not any((user.project / name).exists() for name in ("began", "second"))


def test_only_the_operator_sees_a_directorys_sessions_and_cannot_change_them(model, user, product):
    model.script = steps(bash("echo 1 > made"), say("All done."))
    assert user.run("run", *MODEL, "go")[0] == 0
    (listed,) = product.api.sessions.list()
    assert listed.model_extra["directory"] == str(user.project)
    session, path = Session(product.api, listed.id), f"/v1/sessions/{listed.id}"
    assert session.answer() == "All done."
    assert "made" in [change["path"] for change in product.http.get(f"{path}/diff").json()["data"]]
    moment = {"event_id": session.events()[0].id}
    changes = [("POST", "", {"title": "x"}), ("POST", "/archive", {}), ("DELETE", "", None)]
    for method, route, body in [*changes, ("POST", "/fork", moment), ("POST", "/rewind", moment)]:
        refusal = product.http.request(method, path + route, json=body).json()["error"]
        assert refusal["details"]["error_code"] == "session_in_directory"
    assert (user.project / "made").exists()

    other = {"x-api-key": product.command("keys", "create", "red", "--workspace", "red").stdout.split()[-1]}
    assert product.http.get("/v1/sessions", headers=other).json()["data"] == []
    for route in ("", "/events", "/events/stream", "/log", "/state", "/diff", "/tree", "/export", "/threads"):
        assert product.http.get(path + route, headers=other).status_code == 404
    assert product.http.post(f"{path}/events", json={"events": [INTERRUPT]}, headers=other).status_code == 404


def test_the_api_lists_a_sprints_sessions_and_steers_the_one_at_work(model, user, product):
    model.script = Team(writes(9.5))
    sprint = user.start("sprint", *MODEL, "--json", "write a report")
    status, output, errors = finished(sprint)
    assert status == 0, errors
    ran = {json.loads(line).get("session_id") for line in output.splitlines()} - {None}
    assert len(ran) == 3
    listed = [it.id for it in product.api.sessions.list(limit=1)]
    assert listed == [it.id for it in product.api.sessions.list()]
    assert ran <= set(listed)

    model.script = Team(steps(bash(HELD), say("done")), steps(bash("true")))
    user.start("sprint", *MODEL, "write another")
    user.wait_for_file("began")
    generator = Session(product.api, product.api.sessions.list(statuses=["running"]).data[0].id)
    generator.tell("and mind the quinces")
    (user.project / "go").touch()
    wait_for(lambda: any("mind the quinces" in request.text for request in model.turns), "the message to be read")


def test_the_api_shows_an_evals_session(model, user, product):
    task(user.project, "touch")
    model.script = steps(bash("touch done"), say("Touched."))
    assert user.run("eval", "suite", *MODEL, "--repeats", "1")[0] == 0
    said = [
        event for it in product.api.sessions.list() for event in Session(product.api, it.id).events("agent.message")
    ]
    assert [event.content[0].text for event in said] == ["Touched."]


def test_attach_follows_a_servers_session_through_a_restart(model, user, product):
    model.script = steps(bash("echo 42"), say("All done."))
    session = product.session(product.agent(tools=[ASK_FIRST]))
    session.turn()
    follower = user.start("attach", "--server", product.url, env={"REINSMAN_API_KEY": product.key})
    until_said(follower, "waits for approval")
    product.restart()
    session.send(confirmation(awaited_call(session)))
    assert (follower.stdout.read(), follower.wait()) == ("All done.\n", 0)
