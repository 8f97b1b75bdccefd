"""The last release is at work, and this version takes over. `scripts/test-upgrade` runs it; CI has no such binary."""

import json
import os
import re
import signal
import subprocess
from contextlib import closing
from unittest.mock import patch

import pytest

from fixtures.make import on_postgres, populate, printed, replies, work_in
from rig import Product, Session, bash, cli, in_turn, message, say, steps, wait_for
from rig.product import MODEL
from rig.services import Host
from rig.team import Team, role, writes
from rig.webhooks import Receiver
from test_command_line import lines, only_session, started
from test_evals import outcomes, task
from test_teams import team
from test_upgrade import assert_goes_on, assert_has, titled

RUN = ("run", "--model", MODEL)


def released():
    """What the rig starts meanwhile is the release."""
    return patch.dict(os.environ, REINSMAN_BIN=os.environ["REINSMAN_OLD_BIN"])


@pytest.fixture(autouse=True)
def _no_conformance(monkeypatch):
    """Two versions answer, and each has its own /openapi.json."""
    monkeypatch.setattr(Product, "observers", [])


@pytest.fixture(params=["sqlite", "postgres"])
def server(request, model, tmp_path):
    """The release's. Once it has ended, `start` starts this version in its place."""
    env = {}
    if request.param == "postgres":
        env = on_postgres(request.getfixturevalue("postgres").new_database(), tmp_path)
        env |= {"REINSMAN_LEASE_SECONDS": "3", "REINSMAN_DRAIN_SECONDS": "1"}
    with released():
        product = Product(model, tmp_path, env=env)
    with closing(product):
        yield product


def stop(server, sign=signal.SIGTERM):
    server.sandboxes()
    server.process.send_signal(sign)
    server.process.wait(60)


def succeeds(model, project, *words):
    done = cli(model, project, *words)
    assert done.returncode == 0, done.stderr
    return done


def files(directory):
    return {path.name: path.read_text() for path in directory.iterdir() if path.is_file()}


each_stop = pytest.mark.parametrize("sign", [signal.SIGTERM, signal.SIGKILL], ids=lambda sign: sign.name)


@each_stop
def test_everything_reads_as_it_did_and_goes_on(server, model, sign):
    routes, _ = populate(server, model)
    before = replies(server, routes)
    stop(server, sign)
    model.script = steps()
    server.start()
    assert_has(replies(server, routes), before, "/v1")
    assert_goes_on(server, model)
    assert titled(server, "running").run(model, "cat count").count("once") == 1


@each_stop
def test_a_running_call_is_ended_and_reported_once_and_its_files_stay(server, model, sign):
    model.script = steps(bash("echo earlier > kept"), bash("echo began >> count; sleep 605"), bash("cat kept count"))
    session = server.session(initial_events=[message()])
    wait_for(lambda: server.runs("sleep 605"), "the call")
    stop(server, sign)
    server.start()
    assert session.idle().type == "end_turn"
    _, lost, after = session.results()
    assert "partly" in lost
    assert after.split()[-2:] == ["earlier", "began"]
    wait_for(lambda: not server.runs("sleep 605"), "the old sandbox to end")


def test_a_call_that_ended_while_no_server_ran_is_not_run_again(server, model):
    model.script = steps(
        bash("until [ -e go ]; do sleep 0.06; done; echo ran >> count; echo result"), bash("cat count")
    )
    session = server.session(initial_events=[message()])
    wait_for(lambda: server.runs("sleep 0.06"), "the call")
    server.kill()
    workspace = server.data / "sandboxes" / session.id / "workspace"
    (workspace / "go").touch()
    wait_for((workspace / "count").exists, "the call to end")
    server.start()
    assert session.idle().type == "end_turn"
    lost, after = session.results()
    assert ("partly" in lost, after.count("ran")) == (True, 1)


def test_keys_keep_their_workspaces_and_limits(server, model):
    with released():
        search, revoked = team(server, "search", "--running-sessions", "3"), team(server, "search")
        server.command("keys", "revoke", revoked.key_id).check_returncode()
        before = printed(server, ["keys list", "workspaces list"])
    session = search.session()
    session.run(model, "echo theirs > note")
    stop(server)
    server.start()
    assert_has(printed(server, list(before)), before, "reinsman")
    assert session.run(model, "cat note").endswith("theirs\n")
    assert (revoked.http.get("/v1/agents").status_code, list(server.api.sessions.list())) == (401, [])


def test_a_delivery_that_was_owed_arrives_with_the_same_signing_secret(server):
    status = [503]
    with Host(lambda hit: (status[0], {}, b"")) as host:
        receiver = Receiver(server, host, "agent.created")
        agent = server.agent()
        wait_for(lambda: receiver.endpoint()["failing_since"], "the first attempt")
        server.kill()
        status[0], failed = 200, len(host.hits)
        server.start()
        assert receiver.events(failed + 1)[-1].data.id == agent.id


def test_a_session_is_forked_rewound_and_exported_across_the_upgrade(server, model):
    session = server.session()
    session.run(model, "echo one > note; git init -q; echo ignored > .gitignore; echo private > ignored")
    session.run(model, "echo two >> note; echo mine > ~/own")
    first_turn = {"event_id": session.events("session.status_idle")[0].id}
    path = f"/v1/sessions/{session.id}"
    exported = server.http.get(f"{path}/export?files=true").raise_for_status().content
    stop(server)
    server.start()

    def post(route, **request):
        return server.http.post(route, **request).raise_for_status().json()

    def seen(id):
        return (
            Session(server.api, id)
            .run(model, "echo; cat note ignored 2>/dev/null; git rev-parse")
            .split("\n\n")[-1]
            .split()
        )

    session.run(model, "echo three >> note")
    assert seen(post(f"{path}/fork", json=first_turn)["id"]) == ["one", "private"]
    rewound = post(f"{path}/rewind", json=first_turn)
    assert seen(session.id) == ["one", "private"]
    assert session.run(model, "cat ~/own").endswith("mine\n"), "the release saved no home, so a rewind leaves it"
    post(f"{path}/rewind", json={"event_id": rewound["undo_event_id"]})
    assert seen(session.id) == ["one", "two", "three", "private"]
    params = {"agent_id": server.agent().id, "environment_id": server.environment().id}
    assert seen(post("/v1/sessions/import", params=params, content=exported)["id"]) == ["one", "two", "private"]
    both = server.http.get(f"{path}/export?files=true").raise_for_status().content
    assert seen(post("/v1/sessions/import", params=params, content=both)["id"]) == ["one", "two", "three"]


def test_a_backup_is_served_and_moves_to_postgres(server, model, postgres, tmp_path):
    routes, _ = populate(server, model)
    before = replies(server, routes)
    for name in ("served", "moved"):
        (tmp_path / name).mkdir()
        with released():
            server.command("backup", str(tmp_path / name / "data")).check_returncode()
    server.close()
    cluster = on_postgres(postgres.new_database(), tmp_path / "cluster")
    urls = ("--database-url", cluster["REINSMAN_DATABASE_URL"], "--blob-url", cluster["REINSMAN_BLOB_URL"])
    (tmp_path / "moved/project").mkdir()
    succeeds(model, tmp_path / "moved/project", "migrate", *urls)
    for root, env in (("served", {}), ("cluster", cluster)):
        model.script = steps()
        with closing(Product(model, tmp_path / root, env=env)) as restored:
            assert_has(replies(restored, routes), before, "/v1")
            assert_goes_on(restored, model)


def test_the_release_refuses_upgraded_data_and_harms_none(server, model):
    session = server.session()
    session.run(model, "echo kept > note")
    stop(server)
    server.start()
    stop(server)
    with released():
        refused = server.command("serve", "--listen", "127.0.0.1:0")
    assert (refused.returncode, "newer" in refused.stderr) == (1, True), refused.stderr
    server.start()
    assert session.run(model, "cat note").endswith("kept\n")


def test_what_commands_made_reads_as_it_did(model, project, tmp_path):
    with released():
        product = Product(model, tmp_path)
    with closing(product):
        with released():
            routes, commands = work_in(project, product, model)
            before = replies(product, routes), printed(product, commands)
        product.restart()
        assert_has([replies(product, routes), printed(product, commands)], list(before), "")


@pytest.fixture
def repository(project):
    """With what the release's snapshots left out."""
    for name, text in {".gitignore": ".env\n", ".env": "private\n", "note": "one\n"}.items():
        (project / name).write_text(text)
    commit = "git init -q && git add . && git -c user.name=a -c user.email=a@example.com commit -qm first"
    subprocess.run(commit, shell=True, cwd=project, check=True)
    return project


def assert_is_whole(repository):
    assert (repository / ".env").read_text() == "private\n"
    subprocess.run(["git", "cat-file", "-e", "HEAD:note"], cwd=repository, check=True)


def old_run(model, project):
    """Returns the words of the command that it printed to undo it."""
    # As with a real model, the call's snapshot is logged before the turn ends.
    model.script = steps(bash("echo two >> note; echo new > made"), say("Done.", delay=1))
    with released():
        return re.search(r"To undo: reinsman (.*) --data-dir", succeeds(model, project, *RUN, "go").stderr)[1].split()


def test_the_command_that_a_run_printed_undoes_it(model, repository):
    before = files(repository)
    succeeds(model, repository, *old_run(model, repository))
    assert files(repository) == before
    assert_is_whole(repository)


def test_undo_takes_back_a_run_and_leaves_what_you_did_since(model, repository):
    before = files(repository)
    session = old_run(model, repository)[2]
    (repository / "yours").write_text("later\n")
    after = files(repository)
    assert succeeds(model, repository, "sessions", "diff", session, "--names").stdout.split()[1::2] == ["made", "note"]
    succeeds(model, repository, "undo")
    assert files(repository) == before | {"yours": "later\n"}
    assert_is_whole(repository)
    succeeds(model, repository, "undo", "--redo")
    assert files(repository) == after


@pytest.mark.parametrize("way", ["undo", "rewind"])
def test_a_run_goes_on_and_is_then_taken_back_to_its_start(model, repository, way):
    before = files(repository)
    rewind = old_run(model, repository)
    model.script = in_turn(bash("echo three >> note"))
    succeeds(model, repository, "run", "--continue", "more")
    assert (files(repository)["note"], "echo two" in model.turns[-1].text) == ("one\ntwo\nthree\n", True)
    for words in [rewind] if way == "rewind" else [["undo"]] * 2:
        succeeds(model, repository, *words)
    assert files(repository) == before
    assert_is_whole(repository)


def test_a_run_that_was_killed_in_a_call_is_resumed(model, project):
    model.script = steps(bash("echo began >> count; sleep 606"), bash("cat count"), say("Finished."))
    with released(), started(model, project, *RUN, "go"):
        wait_for((project / "count").exists, "the call")
    done = succeeds(model, project, "run", "--resume", only_session(model, project)["id"])
    lost, after = model.turns[-1].results
    assert (done.stdout.strip(), "partly" in lost, after.count("began")) == ("Finished.", True, 1)


def test_a_runs_export_is_imported_and_replayed(model, project, tmp_path):
    (project / "note").write_text("one\n")
    session, export = old_run(model, project)[2], tmp_path / "export.jsonl"
    with released():
        export.write_text(succeeds(model, project, "sessions", "export", session, "--files").stdout)
    (tmp_path / "elsewhere").mkdir()
    succeeds(model, tmp_path / "elsewhere", "sessions", "import", str(export))
    assert files(tmp_path / "elsewhere") == {"note": "one\ntwo\n", "made": "new\n"}
    for source in (session, str(export)):
        succeeds(model, project, "sessions", "replay", source)


@pytest.mark.parametrize("candidates", ["1", "2"])
@pytest.mark.parametrize("victim", ["planner", "generator", "evaluator"])
def test_a_sprint_that_was_killed_is_finished_and_restored(model, repository, victim, candidates):
    first, waiting = Team(writes(4, 4, 4, 4)), []

    def until_the_victim(request):
        if role(request) == victim and (victim == "planner" or request.step):
            waiting.append(request)
            return say("never", delay=600)
        return first(request)

    before, model.script = files(repository), until_the_victim
    sprint = ("sprint", "--model", MODEL, "--check", "test -s work", "--candidates", candidates, "go")
    with released(), started(model, repository, *sprint):
        wait_for(lambda: waiting, f"the {victim}")
    model.script = Team(writes(10, 10, 10, 10))
    result = lines(succeeds(model, repository, "sprint", "--resume", "--json").stdout)[-1]
    assert (result["passed"], files(repository)["work"]) == (True, "10\n")
    assert_is_whole(repository)
    succeeds(model, repository, "sprint", "--restore", "--to", "start")
    assert files(repository) == before
    assert_is_whole(repository)


def test_an_eval_that_was_killed_is_finished_and_a_report_is_a_baseline(model, project):
    task(project, "one")
    model.script, evaluate = steps(bash("touch done")), ("eval", "suite", "--model", MODEL, "--jobs", "1")
    with released():
        (project / "baseline.json").write_text(succeeds(model, project, *evaluate, "--json").stdout)
        late = len(model.turns) + 4
        model.script = lambda r: say("never", delay=600) if len(model.turns) == late else steps(bash("touch done"))(r)
        with started(model, project, *evaluate) as process:
            wait_for(lambda: len(model.turns) == late, "the second run")
            process.kill()
            [name] = set(re.findall(r"--resume (\w+)", process.stderr.read()))
    compared = json.loads(succeeds(model, project, *evaluate, "--json", "--baseline", "baseline.json").stdout)
    assert outcomes(compared) == ["passed"] * 3
    resume = (*evaluate, "--json", "--resume", name)
    assert "`harness` is not what it began with" in cli(model, project, *resume).stderr
    (project / "reinsman.toml").write_text("[harness]\nscripts = false\nworkflows = false\n")
    resumed = json.loads(succeeds(model, project, *resume).stdout)
    assert outcomes(resumed) == ["passed"] * 3
