"""Several nodes on a real PostgreSQL and a real S3 server."""

import json
import signal
import time
from contextlib import closing

import pytest

import chaos
from rig import INTERRUPT, Product, Session, bash, in_turn, say, steps, text_of, until_idle, wait_for
from rig.cluster import S3, Cluster
from rig.model import Call, Reply
from test_dreams import TIDIED, TIDY, Past
from test_teams import team


@pytest.fixture(scope="module")
def s3():
    with closing(S3()) as s3:
        yield s3


@pytest.fixture
def cluster(model, tmp_path, postgres, s3):
    with closing(Cluster(model, tmp_path, postgres, s3)) as cluster:
        yield cluster


def through(node, session):
    return Session(node.api, session.id)


def logged(node, session, kind):
    return [it for it in node.http.get(f"/v1/sessions/{session.id}/log").json()["data"] if it["type"] == kind]


def folder(node, session):
    return node.data / "sandboxes" / session.id


def test_any_node_forks_rewinds_and_imports(cluster, model):
    first, second = cluster.node(), cluster.node()
    session = first.session()
    session.run(model, "echo one > f")
    moment, route = {"event_id": session.events()[-1].id}, f"/v1/sessions/{session.id}"
    session.run(model, "echo two > f")
    fork = second.http.post(f"{route}/fork", json=moment).json()["id"]
    export = second.http.get(f"{route}/export?files=true").content
    params = {"agent_id": first.agent().id, "environment_id": first.environment().id}
    imported = second.http.post("/v1/sessions/import", params=params, content=export).json()["id"]
    rewound = second.http.post(f"{route}/rewind", json=moment)
    assert rewound.is_success, rewound.text
    assert session.run(model, "cat f") == "one\n"
    second.http.post(f"{route}/rewind", json={"event_id": rewound.json()["undo_event_id"]}).raise_for_status()
    assert session.run(model, "cat f") == "two\n"
    first.api.sessions.delete(session.id)
    first.close()
    second.close()
    third = cluster.node()
    assert [Session(third.api, it).run(model, "cat f") for it in (fork, imported)] == ["one\n", "two\n"]


def test_a_session_stays_with_its_shell_whichever_node_is_asked(cluster, model):
    first, second = cluster.node(), cluster.node()
    session = first.session()
    session.run(model, "export WORD=kept")
    time.sleep(3.5)  # for the lease to be given up
    model.script = in_turn(bash("echo $WORD"))
    with second.api.sessions.events.stream(session.id) as stream:
        through(second, session).tell()
        assert [text_of(it).strip() for it in until_idle(stream) if it.type == "agent.tool_result"] == ["kept"]
    assert not folder(second, session).exists()


def test_a_call_outlasts_many_leases_and_is_interrupted_from_another_node(cluster, model):
    first, second = cluster.node(), cluster.node()
    model.script = steps(bash("sleep 5; echo slow"), bash("sleep 601"))
    session = first.session()
    session.tell()
    wait_for(lambda: first.runs("sleep 601"), "the second call")
    through(second, session).send(INTERRUPT)
    session.idle()
    assert (session.results()[0].strip(), logged(first, session, "harness.recovered")) == ("slow", [])


def test_files_follow_a_session_there_and_back_and_go_with_it(cluster, model, s3):
    first, second = cluster.node(), cluster.node()
    upload = first.api.files.upload(file=("given.txt", b"given\n"))
    session = first.session(resources=[{"type": "file", "file_id": upload.id, "mount_path": "/given.txt"}])
    moved = through(second, session)
    total = session.run(model, "echo one > note; touch old; head -c 12M /dev/urandom > big; sha256sum big")
    first.close()
    found = moved.run(model, "cat note /mnt/session/uploads/given.txt; sha256sum big; echo two >> note; rm old")
    assert found.split() == ["one", "given", *total.split()]
    first.start()
    second.close()
    assert session.run(model, "cat note; ls").split() == ["one", "two", "big", "note"]
    assert session.errors() == []

    second.start()
    wait_for(lambda: not folder(second, session).exists(), "the old copy to be erased")
    second.api.sessions.delete(session.id)
    wait_for(lambda: not folder(first, session).exists(), "the files to be erased")
    assert len(s3.objects(cluster.blob_url)) == 1


def test_the_model_and_the_client_are_told_of_files_that_could_not_follow(cluster, model):
    first, second = cluster.node(), cluster.node()
    session = first.session(first.agent({"snapshots": False}))
    session.run(model, "touch note")
    first.close()
    moved = through(second, session)
    assert "note" not in moved.run(model, "ls")
    assert ["its files are gone" in error.message for error in moved.errors()] == [True]
    assert "its files are gone" in model.turns[-2].text

    first.start()
    wait_for(lambda: list(first.data.glob(f"left-behind/{session.id}/*/*/workspace/note")), "the only copy to be kept")


def test_a_node_that_was_paused_stops_the_call_that_it_has_lost(cluster, model):
    first, second = cluster.node(), cluster.node()
    model.script = steps(bash("sleep 602"), say("fresh"))
    session = first.session()
    session.tell()
    wait_for(lambda: first.runs("sleep 602"), "the call")
    first.process.send_signal(signal.SIGSTOP)
    through(second, session).idle()
    first.process.send_signal(signal.SIGCONT)
    wait_for(lambda: not first.runs("sleep 602"), "the call to be stopped")
    assert (["may have partly run" in it for it in session.results()], session.answer()) == ([True], "fresh")


def test_a_node_that_comes_straight_back_collects_its_call(cluster, model):
    cluster.lease = 5
    first, _ = cluster.node(), cluster.node()
    model.script = steps(bash("sleep 2.5; echo built"))
    session = first.session()
    session.tell()
    wait_for(lambda: first.runs("sleep 2.5"), "the call")
    first.restart()
    session.idle()
    assert session.results()[0].strip() == "built"


@pytest.mark.parametrize(("seconds", "outcome"), [("2.1", "finished"), ("603", "may have partly run")])
def test_a_node_that_is_told_to_stop_hands_over_with_no_wait_for_its_lease(cluster, model, seconds, outcome):
    cluster.lease = 600
    first, second = cluster.node("--drain-seconds", "3"), cluster.node()
    model.script = steps(bash(f"echo kept > note; sleep {seconds}; echo finished"), bash("cat note"))
    session = first.session()
    session.tell()
    wait_for(lambda: first.runs(f"sleep {seconds}"), "the call")
    first.process.terminate()
    assert first.process.wait(20) == 0
    moved = through(second, session)
    moved.idle()
    cut, read = moved.results()
    assert (outcome in cut, read.strip(), len(model.turns), moved.errors()) == (True, "kept", 3, [])


def test_a_call_and_a_stream_ride_out_a_crash_of_the_database(cluster, model, postgres):
    first, second = cluster.node(), cluster.node()
    model.script = steps(bash("sleep 1.5; echo unharmed"))
    session = first.session()
    with second.api.sessions.events.stream(session.id) as stream:
        session.tell()
        wait_for(lambda: first.runs("sleep 1.5"), "the call")
        postgres.crash()
        time.sleep(cluster.lease + 1)
        postgres.start()
        assert [text_of(it).strip() for it in until_idle(stream) if it.type == "agent.tool_result"] == ["unharmed"]
    assert logged(first, session, "harness.recovered") == []


def test_an_installation_moves_to_a_cluster_and_is_backed_up_from_there(cluster, model, tmp_path):
    with closing(Product(model, tmp_path / "alone")) as alone:
        key = alone.command("keys", "create", "ci").stdout.strip()
        session = alone.session()
        session.run(model, "echo one > note; echo out > /mnt/session/outputs/report")
        alone.env |= cluster.env
        assert "stop it first" in alone.command("migrate").stderr
        alone.close()
        assert alone.command("migrate").returncode == 0
        assert "not empty" in alone.command("migrate").stderr
    node = cluster.node()
    files = node.sdk.with_options(api_key=key).beta.files
    assert [files.download(it.id).read() for it in files.list(scope_id=session.id)] == [b"out\n"]
    assert through(node, session).run(model, "echo two >> note; cat note").split() == ["one", "two"]

    assert node.command("backup", str(tmp_path / "restored/data")).returncode == 0
    with closing(Product(model, tmp_path / "restored")) as restored:
        assert through(restored, session).run(model, "cat note").split() == ["one", "two"]


def test_a_key_is_revoked_on_every_node(cluster):
    first, second = cluster.node(), cluster.node()
    made = json.loads(first.command("keys", "create", "ci", "--json").stdout)

    def status():
        return second.http.get("/v1/agents", headers={"x-api-key": made["key"]}).status_code

    assert status() == 200
    first.command("keys", "revoke", made["id"])
    wait_for(lambda: status() == 401, "the refusal")


@pytest.mark.parametrize(
    ("name", "value", "named"),
    [
        ("REINSMAN_VAULT_KEY", None, "REINSMAN_VAULT_KEY"),
        ("AWS_SECRET_ACCESS_KEY", "wrong-secret", "--blob-url"),
        ("REINSMAN_DATABASE_URL", "{}_missing?password=wrong-secret", "does not exist"),
        ("REINSMAN_DATABASE_URL", "{}?sslmode=require", "TLS"),
    ],
)
def test_a_node_that_is_set_up_wrongly_does_not_start(cluster, product, name, value, named):
    product.env |= cluster.env
    del product.env[name]
    product.env |= {name: value.format(cluster.database_url)} if value else {}
    done = product.command("serve", "--listen", "127.0.0.1:0")
    assert (done.returncode > 0, named in done.stderr, "wrong-secret" in done.stderr) == (True, True, False), done


def test_a_short_run_of_chaos(tmp_path, postgres, s3):
    chaos.run(tmp_path, postgres, s3, sessions=10, seconds=30, pace=0.3, seed=1)


def test_an_extra_environment_moves_with_its_session(cluster, model):
    first = cluster.node()
    session = first.session(
        extra_body={"extra_environments": [{"name": "lab", "environment_id": first.environment().id}]}
    )
    look = [Reply(calls=[Call("bash", {"command": "ls; touch f", "environment": "lab"})]) for _ in range(3)]
    model.script = steps(look[0], say("One."), look[1], say("Two."), look[2])
    session.turn()
    session = through(cluster.node(), session)
    session.turn()
    assert session.results()[-1] == "f\n", "it stays with its files"
    first.kill()
    session.turn()
    assert (session.results()[-1], session.errors()) == ("f\n", [])


def test_a_node_that_stops_hands_over_large_files_modes_the_home_and_what_a_job_wrote(cluster, model):
    first, second = cluster.node(), cluster.node()
    session = first.session()
    make = "truncate -s 120M large; chmod 2750 large; echo home > ~/note; mkfifo go; (cat go; echo job > late) &"
    session.run(model, make)
    (folder(first, session) / "workspace/go").write_text("now")
    wait_for((folder(first, session) / "workspace/late").exists, "the job")
    first.process.terminate()
    assert first.process.wait(60) == 0
    moved = through(second, session)
    assert moved.run(model, "stat -c '%s %a' large; cat ~/note late").split() == [str(120 << 20), "2750", "home", "job"]
    assert moved.errors() == []


def test_a_node_fetches_only_the_moment_that_it_needs(cluster, model):
    first, second = cluster.node(), cluster.node()
    session = first.session()
    for _ in range(8):
        total = session.run(model, "head -c 2M /dev/urandom > f; sha256sum f")
    first.close()
    assert through(second, session).run(model, "sha256sum f") == total
    assert sum(it.stat().st_size for it in second.data.rglob("objects.db*")) < 8 << 20


def test_a_workspace_s_spend_on_one_node_counts_on_the_others(cluster, model):
    first, second = cluster.node(), cluster.node()
    model.script = lambda _: Reply("word " * 1000, [Call("bash", {"command": "true"})])
    team(first, "red", "--monthly-spend", "0.02").session().turn()
    paid, late = len(model.requests), team(second, "red").session()
    late.turn()
    assert ([error.type for error in late.errors()], len(model.requests)) == (["billing_error"], paid)


def test_a_dream_starts_once_and_ends_on_another_node_when_its_own_is_lost(cluster, model):
    first, second = cluster.node(), cluster.node()
    past = Past(second, model)
    model.script = steps(say("Reading.", delay=600))
    dream = first.api.dreams.create(model="claude-sonnet-4-5", inputs=past.inputs())
    wait_for(lambda: len(model.turns) == 2, "the dream's request")
    model.script = steps(bash(TIDY))
    past.api = cluster.node().api
    past.dreams = past.api.dreams
    first.close()
    second.close()
    assert past.notes(past.ended(dream).outputs[0].memory_store_id) == TIDIED
    assert len(list(past.api.memory_stores.list())) == 2
