"""What each released version stored, this one opens whole and goes on with. `fixtures/make.py` says what is in it."""

import json
import shutil
from contextlib import closing
from pathlib import Path

import pytest

from fixtures.make import MANUAL, SECRET
from rig import Product, Session, confirmation
from rig.services import Host

VERSIONS = sorted(path.parent for path in Path(__file__).parent.glob("fixtures/*/data.tar.xz"))
# These are worked out from the present time.
UNSTORED = {"duration_seconds", "upcoming_runs_at"}

pytestmark = pytest.mark.parametrize("version", VERSIONS, ids=lambda path: path.name)


@pytest.fixture
def upgraded(version, model, tmp_path):
    shutil.unpack_archive(version / "data.tar.xz", tmp_path)
    with closing(Product(model, tmp_path)) as product:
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


def test_everything_reads_as_it_did(version, upgraded):
    for route, reply in json.loads((version / "replies.json").read_text()).items():
        assert_has(upgraded.http.get(f"/v1/{route}").raise_for_status().json(), reply, route)


def test_old_sessions_are_found_by_their_first_message_and_by_why_they_are_idle(upgraded):
    def titles(**query):
        return [it.title for it in upgraded.api.sessions.list(extra_query=query)]

    assert "idle" in titles(search="THE FIRST TURN")
    assert titles(idle_reasons="requires_action") == titles(search="waiting") == ["waiting"]


def test_a_session_goes_on_with_its_past_files_mounts_and_secret(upgraded, model):
    titled(upgraded, "running").idle()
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


def test_a_turn_an_approval_and_a_deployment_go_on(upgraded, model):
    running, waiting = titled(upgraded, "running"), titled(upgraded, "waiting")
    assert running.idle().type == "end_turn"
    assert running.run(model, "cat count").count("once") == 1
    waiting.send(confirmation(*waiting.idle().event_ids))
    assert (waiting.idle().type, waiting.results()[0].strip()) == ("end_turn", "approved")
    [deployment] = upgraded.api.deployments.list()
    assert Session(upgraded.api, upgraded.api.deployments.run(deployment.id).session_id).idle().type == "end_turn"


def test_an_export_is_imported_with_its_conversation_and_files(version, product, model):
    params = {"agent_id": product.agent().id, "environment_id": product.environment().id}
    reply = product.http.post("/v1/sessions/import", params=params, content=(version / "export.jsonl").read_bytes())
    session = Session(product.api, reply.raise_for_status().json()["id"])
    assert session.run(model, "cat link /mnt/session/outputs/report").split() == ["one", "two", "report"]
    assert all(text in model.turns[-1].text for text in ("the first turn", "The first turn is done.", "exit 3"))
