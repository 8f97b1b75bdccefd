"""Searching and filtering the list of sessions, and the fields by which it names them, on both databases."""

from contextlib import closing

import pytest

from rig import ASK_FIRST, Call, Fault, Product, Reply, bash, in_turn, message
from rig.cluster import sql


@pytest.fixture(params=["sqlite", "postgres"])
def database(request):
    return request.getfixturevalue("postgres").new_database() if request.param == "postgres" else None


@pytest.fixture
def product(model, tmp_path, database):
    flags = ("--database-url", database, "--blob-url", f"file://{tmp_path}/blobs") if database else ()
    with closing(Product(model, tmp_path, *flags)) as product:
        yield product


def found(product, **params):
    return [it["id"] for it in product.http.get("/v1/sessions", params=params).raise_for_status().json()["data"]]


def test_sessions_are_found_by_their_words_place_and_reason_to_be_idle(product, model, database):
    model.script = in_turn(Fault(400, "invalid_request_error"), bash("true"))
    failed, waiting = product.session(), product.session(product.agent(name="Gärtner", tools=[ASK_FIRST]))
    failed.turn("  Größe\0 100%\n\nof the 梨の木 " + "long " * 100 + "beyond")
    waiting.turn("grow 1000")
    silent = product.session(title="It's a_b!")

    shown = failed.retrieve()
    assert (shown.title, shown.idle_reason, len(shown.first_message)) == (None, "retries_exhausted", 200)
    assert shown.first_message.startswith("Größe 100% of the 梨の木 long")
    assert (silent.retrieve().first_message, silent.retrieve().forked_from) == (None, None)

    def check():
        for search, wanted in {
            "GRÖSSE": [failed],
            "100%": [failed],
            "100 gr": [waiting, failed],
            "の": [failed],
            "GÄRT grow": [waiting],
            "'s A_B!": [silent],
            silent.id[-12:]: [silent],
            "g_ow": [],
            "beyond": [],
            " \0": [silent, waiting, failed],
        }.items():
            assert found(product, search=search) == [it.id for it in wanted], search
        assert found(product, idle_reasons=["requires_action", "paused"]) == [waiting.id]
        assert found(product, environment_id=shown.environment_id) == [failed.id]
        assert found(product, in_directory=True) == []

    check()
    # As when a node of an older version made them.
    if database:
        sql(database, "DELETE FROM headlines")
        product.restart()
        check()

    failed.turn("again")
    product.api.sessions.update(silent.id, title="Renamed")
    assert found(product, idle_reasons="retries_exhausted") == found(product, search="a_b") == []
    assert (found(product, search="renamed"), found(product, search="größe")) == ([silent.id], [failed.id])
    product.api.sessions.delete(failed.id)
    assert found(product, search="größe") == []
    refused = product.http.get("/v1/sessions", params={"search": "x" * 201})
    assert (refused.status_code, refused.json()["error"]["message"].split(":")[0]) == (400, "search")


def test_a_fork_names_its_parent_and_keeps_the_first_message_of_a_long_log(product, model):
    model.script = in_turn(
        *(Reply(calls=[Call("missing", {"n": 100 * step + n}) for n in range(100)]) for step in range(3))
    )
    parent = product.session()
    parent.turn("Graft the medlar")
    event = parent.events()[-1].id
    fork = product.http.post(f"/v1/sessions/{parent.id}/fork", json={"event_id": event}).json()
    for shown in (fork, product.http.get(f"/v1/sessions/{fork['id']}").json()):
        assert shown["forked_from"] == {"session_id": parent.id, "event_id": event}
        assert shown["first_message"] == "Graft the medlar"
    assert found(product, search="medlar") == [fork["id"], parent.id]


def test_the_sessions_of_a_deployment_can_be_searched(product):
    place = {"agent": product.agent().id, "environment_id": product.environment().id}
    deployment = product.api.deployments.create(name="nightly", initial_events=[message()], **place)
    first, _ = (product.api.deployments.run(deployment.id).session_id for _ in range(2))
    assert found(product, deployment_id=deployment.id, search=first) == [first]
