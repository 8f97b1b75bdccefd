"""What each released version stored, this one opens whole and goes on with. `fixtures/make.py` says what is in it."""

import json
import subprocess
from contextlib import closing
from pathlib import Path

import pytest

from fixtures.make import MANUAL, SECRET, on_postgres, printed, replies
from rig import Product, Session, confirmation
from rig.services import Host

# These are worked out from the present time.
UNSTORED = {"duration_seconds", "upcoming_runs_at"}


def each_with(file):
    found = sorted(path.parent for path in Path(__file__).parent.glob(f"fixtures/*/{file}"))
    return pytest.mark.parametrize("version", found, ids=lambda path: path.name)


@pytest.fixture
def upgraded(version, model, tmp_path, request):
    # Newer Pythons would refuse the absolute links in a sandbox's root.
    subprocess.run(["tar", "-xf", version / "data.tar.xz", "-C", tmp_path], check=True)
    env = {}
    if (dump := tmp_path / "database.sql").exists():
        database = request.getfixturevalue("postgres").new_database()
        subprocess.run(["psql", "-Xq", "-vON_ERROR_STOP=1", "-f", dump, database], check=True)
        env = on_postgres(database, tmp_path)
    with closing(Product(model, tmp_path, env=env)) as product:
        yield product


def titled(product, title):
    [id] = [session.id for session in product.api.sessions.list() if session.title == title]
    return Session(product.api, id)


def assert_has(now, then, path):
    """A later version may add fields, and nothing else."""
    if isinstance(then, dict):
        for name in then.keys() - UNSTORED:
            assert name in now, f"{path}.{name}"
            assert_has(now[name], then[name], f"{path}.{name}")
    elif isinstance(then, list):
        assert len(now) == len(then), path
        for index, item in enumerate(then):
            assert_has(now[index], item, f"{path}[{index}]")
    else:
        assert now == then, path


@each_with("replies.json")
def test_everything_reads_as_it_did_and_goes_on(version, upgraded, model):
    then = json.loads((version / "replies.json").read_text())
    assert_has(replies(upgraded, list(then)), then, "/v1")
    assert_goes_on(upgraded, model)
    running = titled(upgraded, "running")
    if version.name == "0.1-backup":
        # That release logged a call's snapshot only with the model's next reply.
        assert "changed in files is lost" in running.errors()[0].message
    else:
        assert running.run(model, "cat count").count("once") == 1


@each_with("printed.json")
def test_commands_show_what_they_did_and_a_run_has_its_files(version, upgraded, tmp_path):
    then = json.loads((version / "printed.json").read_text())
    assert_has(printed(upgraded, list(then)), then, "reinsman")
    [run] = [command.split()[-1] for command in then if command.startswith("sessions show")]
    assert "-removed by the run" in upgraded.command("sessions", "diff", run).stdout
    upgraded.command("sessions", "fork", run, "--dir", str(tmp_path / "fork")).check_returncode()
    assert sorted(path.name for path in (tmp_path / "fork").iterdir()) == [".gitignore", "src", "suite"]
    made = tmp_path / "fork/src/made"
    assert (made.read_text(), made.stat().st_mode & 0o100) == ("1\n2\n3\n", 0o100)


def assert_goes_on(upgraded, model):
    """With all that `populate` made."""
    assert_sessions_are_found_by_their_first_message_and_by_why_they_are_idle(upgraded)
    assert_a_turn_an_approval_and_a_deployment_go_on(upgraded, model)
    assert_a_session_has_its_past_files_mounts_and_secret(upgraded, model)


def assert_sessions_are_found_by_their_first_message_and_by_why_they_are_idle(upgraded):
    def titles(**query):
        return [it.title for it in upgraded.api.sessions.list(extra_query=query)]

    assert "idle" in titles(search="THE FIRST TURN")
    assert titles(idle_reasons="requires_action") == titles(search="waiting") == ["waiting"]


def assert_a_session_has_its_past_files_mounts_and_secret(upgraded, model):
    session = titled(upgraded, "idle")
    mounts = (
        "/mnt/session/uploads/given.txt /mnt/memory/notes/* /mnt/session/outputs/report /workspace/skills/*/SKILL.md"
    )
    with Host() as host:
        seen = session.run(model, f'cat link {mounts}; curl -so /dev/null -H "token: $TOKEN" {host.url}')
    assert seen.endswith("one\ntwo\nan upload\na memory\nlearnt\nreport\n" + MANUAL.decode())
    assert host.hits[0].headers["token"] == SECRET
    assert all(text in model.turns[-1].text for text in ("The second version.", "the first turn", "A file first."))

    first_turn = session.events("session.status_idle")[0].id
    upgraded.http.post(f"/v1/sessions/{session.id}/rewind", json={"event_id": first_turn}).raise_for_status()
    assert session.run(model, "cat link").split() == ["one"]


def assert_a_turn_an_approval_and_a_deployment_go_on(upgraded, model):
    running, waiting = titled(upgraded, "running"), titled(upgraded, "waiting")
    assert running.idle().type == "end_turn"
    waiting.send(confirmation(*waiting.idle().event_ids))
    assert (waiting.idle().type, waiting.results()[0].strip()) == ("end_turn", "approved")
    [deployment] = upgraded.api.deployments.list()
    assert Session(upgraded.api, upgraded.api.deployments.run(deployment.id).session_id).idle().type == "end_turn"


@each_with("export.jsonl")
def test_an_export_is_imported_with_its_conversation_and_files(version, product, model):
    params = {"agent_id": product.agent().id, "environment_id": product.environment().id}
    reply = product.http.post("/v1/sessions/import", params=params, content=(version / "export.jsonl").read_bytes())
    session = Session(product.api, reply.raise_for_status().json()["id"])
    assert session.run(model, "cat link /mnt/session/outputs/report").split() == ["one", "two", "report"]
    assert all(text in model.turns[-1].text for text in ("the first turn", "The first turn is done.", "exit 3"))
