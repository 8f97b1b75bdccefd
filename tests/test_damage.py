"""A row of the database is damaged. Only its own session may notice, and that can still be stopped and deleted."""

import sqlite3
from contextlib import closing

import anthropic
import pytest

from rig import Session, bash, in_turn, wait_for
from rig.definitions import INTERRUPT
from rig.services import Host
from rig.webhooks import Receiver

# Each harms the session that was made first.
DAMAGE = {
    "an entry": "UPDATE entries SET body = '{\"type\":' WHERE slot = (SELECT min(slot) + 2 FROM entries)",
    "a lost entry": "DELETE FROM entries WHERE slot = (SELECT min(slot) + 2 FROM entries)",
    "the first entry": "UPDATE entries SET body = '[]' WHERE slot = (SELECT min(slot) FROM entries)",
}
CACHES = {
    "the summary": "UPDATE sessions SET summary = 'x' WHERE key = (SELECT min(key) FROM sessions)",
    "the definition": "UPDATE definitions SET body = '{}' WHERE key = (SELECT min(key) FROM sessions)",
}


def restart_with(product, statement):
    product.kill()
    with closing(sqlite3.connect(product.data / "reinsman.db")) as database, database:
        assert database.execute(statement).rowcount == 1
    product.start()


def is_idle(session):
    return session.retrieve().status == "idle"


def last_error(product, session):
    errors = product.api.sessions.events.list(session.id, types=["session.error"], order="desc", limit=1)
    return errors.data[0].error.message


@pytest.mark.parametrize("damage", [*DAMAGE, *CACHES])
def test_a_running_session_with_a_damaged_row_can_be_listed_stopped_and_deleted(product, model, damage):
    harmed, other = product.session(), product.session()
    model.script = in_turn(bash("sleep 733"))
    harmed.tell()
    wait_for(lambda: product.runs("sleep 733"), "the call to start")
    restart_with(product, (DAMAGE | CACHES)[damage])

    assert {listed.id for listed in product.api.sessions.list()} == {harmed.id, other.id}
    assert other.run(model, "echo fine").strip() == "fine"
    product.api.sessions.events.send(harmed.id, events=[INTERRUPT])
    wait_for(lambda: is_idle(harmed), "the session to come to rest")
    wait_for(lambda: not product.runs("sleep 733"), "its command to end")
    if damage in DAMAGE:
        assert last_error(product, harmed).startswith(f"store: the log of {harmed.id} is damaged at position")
    product.api.sessions.delete(harmed.id)
    assert [listed.id for listed in product.api.sessions.list()] == [other.id]


def test_a_message_to_a_damaged_session_is_answered_with_the_cause(product, model):
    session = product.session()
    session.turn()
    restart_with(product, DAMAGE["an entry"])
    product.api.sessions.events.send(
        session.id, events=[{"type": "user.message", "content": [{"type": "text", "text": "go"}]}]
    )
    wait_for(lambda: is_idle(session), "the session to come to rest")
    assert "damaged at position 2" in last_error(product, session)
    assert len(model.turns) == 1


def test_a_fork_from_before_the_damage_goes_on(product, model):
    session = product.session()
    session.run(model, "echo kept > file")
    sound = session.events()[-1].id
    session.turn("lost")
    restart_with(product, "UPDATE entries SET body = '' WHERE body LIKE '%\"lost\"%'")
    with pytest.raises(anthropic.InternalServerError, match="damaged"):
        session.events()
    forked = product.http.post(f"/v1/sessions/{session.id}/fork", json={"event_id": sound}).raise_for_status()
    assert Session(product.api, forked.json()["id"]).run(model, "cat file").strip() == "kept"


def damage_record(product, record):
    restart_with(product, f"UPDATE records SET body = '{{' WHERE id = '{record}'")


def test_a_damaged_webhook_holds_up_no_session_and_can_be_deleted(product, model):
    with Host() as host:
        Receiver(product, host, "session.status_idled")
        [made] = product.http.get("/v1/webhooks").json()["data"]
        damage_record(product, made["id"])
        assert product.session().run(model, "echo fine").strip() == "fine"
    assert product.http.get("/v1/webhooks").json()["data"] == []
    product.http.delete(f"/v1/webhooks/{made['id']}").raise_for_status()


def test_a_damaged_credential_stops_neither_the_server_nor_a_list(product):
    vault, credentials = product.api.vaults.create(display_name="keys"), product.api.vaults.credentials
    auth = {"type": "static_bearer", "token": "a-token"}
    harmed, sound = (
        credentials.create(vault.id, auth={**auth, "mcp_server_url": f"https://example.invalid/{path}"})
        for path in "ab"
    )
    damage_record(product, harmed.id)
    assert [listed.id for listed in credentials.list(vault.id)] == [sound.id]
