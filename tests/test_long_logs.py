"""A log of many pages is forked, imported and deleted a page at a time, and is all there afterwards."""

import json
import sqlite3
from contextlib import closing

import pytest

from rig import Session, bash, message, steps, wait_for
from test_history import fork, import_

NOTES = 1500


@pytest.fixture
def long_session(product):
    session = product.session()
    for batch in range(NOTES // 50):
        product.api.sessions.events.send(session.id, events=[message(f"note {batch}.{n}") for n in range(50)])
        wait_for(lambda: session.retrieve().status == "idle", "the turn to end")
    return session


def notes_of(session):
    return [event.content[0].text for event in session.events("user.message")]


def rows(product, table):
    with closing(sqlite3.connect(product.data / "reinsman.db")) as database:
        return database.execute(f"SELECT count(*) FROM {table}").fetchone()[0]


def test_a_fork_and_an_import_have_the_whole_log_and_outlive_its_deletion(product, model, long_session):
    notes = notes_of(long_session)
    export = product.http.get(f"/v1/sessions/{long_session.id}/export").content
    copies = [fork(product, long_session), Session(product.api, import_(product, export).json()["id"])]
    product.api.sessions.delete(long_session.id)
    for copy in copies:
        assert notes_of(copy) == notes
        copy.turn("and now")
        assert notes[0] in model.turns[-1].text
        product.api.sessions.delete(copy.id)
    wait_for(lambda: rows(product, "entries") == rows(product, "sessions") == 0, "the logs to be erased")


def test_an_export_that_is_damaged_near_its_end_leaves_nothing(product, long_session):
    lines = product.http.get(f"/v1/sessions/{long_session.id}/export").text.splitlines()
    before = rows(product, "entries")
    lines[-3] = json.dumps({"type": "nonsense"})
    refused = import_(product, "\n".join(lines))
    assert (refused.status_code, f"line {len(lines) - 2}" in refused.text) == (400, True)
    assert (rows(product, "entries"), rows(product, "sessions")) == (before, 1)


def test_a_thread_s_usage_is_summed_over_many_pages(product, model):
    session = product.session()
    model.script = steps(*[bash("true")] * 130)
    session.turn(seconds=90)
    (thread,) = product.api.sessions.threads.list(session.id)
    assert (thread.status, thread.usage.output_tokens) == ("idle", session.retrieve().usage.output_tokens)
